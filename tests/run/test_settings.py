"""Where a setting's value comes from: presets, the protocol, a file, flags, or Python."""

import dataclasses
import enum
import json
import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pytest

from ptan2.errors import InputError
from ptan2.presets import Presets
from ptan2.run import Count, Positive, Run, RunConfig, Script, make_config, peek, read_config
from tests.commands import outcome
from tests.dials import DIAL, PLUS_ONE, TIMES_TEN, Dial
from tests.run import tiny


@dataclass
class Config(RunConfig):
    agent: str = "plain"
    a: int = 0
    b: int = 0
    c: int = 0
    d: int = 0
    e: int = 0
    lr: Positive = 0.5
    hidden: tuple[int, ...] = (8,)
    loss: Literal["huber", "squared"] = "huber"
    batch_size: Count = 4

    presets: ClassVar = Presets({"atari": dict(b=1, c=1, d=1, e=1, episodic_life=True)})
    named_presets: ClassVar = {
        "quick": dict(c=2, d=2, e=2, episodic_life=True, eval_max_steps=9),
        "breakout": dict(env="Breakout", protocol="standard"),
    }
    unused: ClassVar = "clip_reward"


def parsed(*args, kind=Config):
    with Script.from_flags(kind, args=[str(arg) for arg in args], script="python") as script:
        return script.config


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "c.toml").write_text(text, "utf-8")
        return tmp_path / "c.toml"

    return write


def test_each_layer_beats_those_before_it_from_flags_and_from_python(file):
    path = file('env = "Pong"\npreset = "quick"\nd = 3\ne = 3\n')
    config = parsed("--config", path, "--e", 4)
    assert (config.a, config.b, config.c, config.d, config.e) == (0, 1, 2, 3, 4)
    assert config == make_config(Config, config=path, e=4)


@pytest.mark.parametrize(
    ("text", "flags", "life", "limit"),
    [
        ("seed = 1", "", True, 9),
        ("seed = 1", "--protocol standard", False, None),
        ('protocol = "standard"', "", False, None),
        ('protocol = "standard"', "--protocol default", True, 9),
        ("episodic-life = true", "--protocol standard", True, None),
        ("episodic-life = true", "--protocol standard --no-episodic-life", False, None),
    ],
)
def test_the_protocol_lies_between_a_named_preset_and_the_file(text, flags, life, limit, file):
    config = parsed("Pong", "--preset", "quick", "--config", file(text), *flags.split())
    assert (config.episodic_life, config.eval_max_steps) == (life, limit)


def test_a_named_preset_may_choose_the_env_and_the_protocol():
    config = parsed("--preset", "breakout")
    assert (config.env, config.b, config.episodic_life) == ("Breakout", 1, False)


def test_the_env_of_a_flag_picks_the_preset_and_not_that_of_the_file(file):
    assert parsed("CartPole-v1", "--config", file('env = "Pong"')).b == 0


def test_a_run_says_what_each_preset_changed(capsys):
    parsed("Pong", "--preset", "quick", "--d", 5, "--protocol", "standard")
    assert capsys.readouterr().err.splitlines() == [
        "The preset for Pong changed b 0 -> 1.",
        "The preset quick changed c 0 -> 2, e 0 -> 2.",
    ]


def test_an_unknown_preset_lists_the_known():
    with pytest.raises(InputError, match=r"Did you mean quick\? Choose from quick, breakout"):
        make_config(Config, preset="quik")
    with pytest.raises(InputError, match="This script has none"):
        make_config(RunConfig, preset="quick")


def test_a_file_is_read_as_people_write_it(file):
    path = file(
        "\ufeffsteps = 1e5\r\nlr = 1\r\nhidden = 64\r\nno-progress = true\r\neval_episodes = 3\r\n"
        f'pass-mark = "None"\r\nwrapper = "{PLUS_ONE}"\r\n[env-kwargs]\r\nmap-name = "é"\r\n'
    )
    config = parsed("Pendulum-v1", "--config", path)
    assert [repr(value) for value in (config.steps, config.lr)] == ["100000", "1.0"]
    assert (config.hidden, config.progress, config.eval_episodes) == ((64,), False, 3)
    assert (config.pass_mark, config.wrapper) == (None, (PLUS_ONE,))
    assert config.env_kwargs == {"map-name": "é"}
    assert parsed("--config", path, "--wrapper", TIMES_TEN).wrapper == (TIMES_TEN,)


def test_minutes_lift_a_default_budget_but_not_one_that_was_given(file):
    assert make_config(Config, config=file("minutes = 1")).steps == 10**9
    assert parsed("--config", file("steps = 7"), "--minutes", 1).steps == 7


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("eval_episode = 3", r"no setting eval_episode in .*c.toml. Did you mean eval_episodes\?"),
        ("[training]\nlr = 1", "not under a .heading."),
        ("lr = '0.1'", "lr in .* cannot be '0.1'. Input should be a valid number"),
        ("steps = 1.5", "should be a valid integer"),
        ("steps = inf", "should be a valid integer"),
        ("steps = true", "should be a valid integer"),
        ("progress = 0", "should be a valid boolean"),
        ("hidden = [8, 'x']", "should be a valid integer"),
        ("loss = 'l1'", "'huber' or 'squared'"),
        ("env_kwargs = {day = 2020-01-01}", "not a valid JSON value"),
        ("lr = -1", "--lr must be a finite number above 0"),
        ("lr = nan", "--lr must be a number"),
        ("batch_size = 1e12", "can be at most"),
        ("clip_reward = true", "no use for clip_reward"),
        ("batch-size = 1\nbatch_size = 2", "sets batch_size twice"),
        ("progress = true\nno_progress = true", "both progress and no_progress"),
        ("config = 'c.toml'", "cannot name another file"),
        ("env = Pong", "not valid TOML.*line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 2**21, "over 1 MB"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_with_the_cause(text, cause, file):
    with pytest.raises(InputError, match=cause):
        make_config(Config, config=file(text))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"stpes": 3}, r"There is no setting stpes\. Did you mean steps\?"),
        ({"steps": "3"}, "steps cannot be '3'. Input should be a valid integer"),
        ({"steps": None}, "steps cannot be None"),
        ({"env": Dial()}, "env cannot be <"),
        ({"env_kwargs": {"grid": np.zeros(2)}}, "not a valid JSON value"),
        ({"env_kwargs": {"walls": {1: 2}}}, "should be a valid string"),
        ({"wrapper": type("Local", (), {})}, "cannot be imported by its name"),
        ({"config": "missing.toml"}, "no file of settings called missing.toml"),
        ({"dry_run": True}, "use make_config"),
    ],
)
def test_python_gets_an_input_error_and_no_exit(settings, cause):
    with pytest.raises(InputError, match=cause):
        Run.from_settings(Config, **settings)


def test_python_gives_the_same_run_as_flags_and_a_file(tmp_path, file):
    one, two, three = (tmp_path / name for name in "123")
    tiny.by_flags("Acrobot-v1", "--seed", 3, "--eval-max-steps", 5, "--out", one)
    tiny.by_settings(env="Acrobot-v1", seed=np.int64(3), eval_max_steps=5, out=two)
    path = file('env = "Acrobot-v1"\nseed = 3\neval-max-steps = 5')
    tiny.by_flags("--config", path, "--out", three)
    assert outcome(one) == outcome(two) == outcome(three)
    assert read_config(one) == read_config(two) == read_config(three)


def test_a_resume_needs_no_file_and_takes_one_that_changes_only_what_may_change(tmp_path, file):
    path, out = file(f'env = "{DIAL}"\nseed = 3\nsteps = 4'), tmp_path / "run"
    tiny.by_flags("--config", path, "--out", out)
    assert tiny.by_settings(config=file("seed = 3\nsteps = 6"), resume=out)["steps"] == 6
    with pytest.raises(InputError, match="--seed is 3"):
        tiny.by_settings(config=file("seed = 4"), resume=out)
    path.unlink()
    assert tiny.by_flags("--resume", out, "--steps", 8)["steps"] == 8


def test_ctrl_c_in_python_saves_and_then_interrupts(tmp_path, capsys):
    def interrupted():
        with Run.from_settings(tiny.Config, env=DIAL, out=tmp_path) as run:
            for _ in run.loop(*tiny.pieces(run)):
                signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert f"Saved at step 1. Go on with resume={str(tmp_path)!r}" in capsys.readouterr().err


def test_a_dry_run_builds_everything_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="0"):
        tiny.by_flags(DIAL, "--dry-run")
    assert "in order" in capsys.readouterr().out
    assert os.listdir() == []


def test_peek_merges_the_folder_the_file_and_the_flags(tmp_path, file):
    assert (peek().env, peek().agent, peek().make_env().spec.id) == (None, None, "CartPole-v1")
    path = file(f'env = "{DIAL}"\nagent = "sac"\nunknown = 1\nenv-kwargs = {{size = 5}}')
    found = peek(["--lr", "1", "--config", str(path), "--agent=ppo", "--masks"])
    assert (found.env, found.agent, found.folder) == (DIAL, "ppo", None)
    assert found.make_env().observation_space["observation"].shape == (5,)
    assert peek(["Acrobot-v1", "--config", str(path)]).env == "Acrobot-v1"
    assert peek(make_env=Dial, env_kwargs={"size": 4}, lr=1).make_env().unwrapped.size == 4

    tiny.by_settings(env=DIAL, wrapper=PLUS_ONE, out=(out := tmp_path / "run"))
    found = peek(resume=out)
    assert (found.env, found.folder, found.env_options["wrapper"]) == (DIAL, out, [PLUS_ONE])


def test_peek_takes_only_the_agent_from_a_run_to_start_from(tmp_path):
    with (
        Script.from_flags(Config, args=["Pong", "--out", str(tmp_path)]) as script,
        script.folder(),
    ):
        found = peek(["--init-from", str(tmp_path)])
    assert (found.env, found.agent, found.folder) == (None, "plain", None)
    assert peek(init_from=tmp_path, agent="ppo").agent == "ppo"


def test_an_empty_file_gives_a_warning(file):
    with pytest.warns(UserWarning, match="holds no settings"):
        make_config(Config, config=file(""))


def test_a_script_may_give_the_runs_settings_new_defaults():
    @dataclass
    class Wrapped(RunConfig):
        wrapper: tuple[str, ...] = (TIMES_TEN,)

    config = parsed("--env", DIAL, kind=Wrapped)
    assert Run(config).env_options["wrapper"] == [TIMES_TEN]


def test_a_folder_without_the_newer_settings_resumes_as_it_was_trained(tmp_path):
    @dataclass
    class Wrapped(tiny.Config):
        wrapper: tuple[str, ...] = (TIMES_TEN,)

    tiny.by_settings(env=DIAL, out=tmp_path)
    saved = read_config(tmp_path)
    del saved["settings"]["wrapper"], saved["standardizes"]
    (tmp_path / "config.json").write_text(json.dumps(saved | {"format_version": 1}))
    assert make_config(Wrapped, resume=tmp_path).wrapper == ()


class Colour(enum.StrEnum):
    RED = "red"
    BLUE = "blue"


@pytest.mark.parametrize(
    ("hint", "default", "words", "value"),
    [
        (int | tuple[int, int], 3, "5", 5),
        (int | tuple[int, int], 3, "5 6", (5, 6)),
        (int | tuple[int, ...], 1, "2", 2),
        (float | str, "auto", "0.2", 0.2),
        (float, 0.0, "-1e3", -1000.0),
        (float, 0.0, "-inf", -np.inf),
        (str | None, "a", "None", None),
        (bool | None, None, "True", True),
        (Literal[1, 2, 4], 1, "2", 2),
        (Sequence[int], (1,), "1 2", [1, 2]),
        (tuple[int, ...], (1,), "", ()),
        (tuple[int | None, ...], (), "None 2", (None, 2)),
        (tuple[tuple[int, int], ...], (), "3 4 5 6", ((3, 4), (5, 6))),
        (Colour, Colour.RED, "BLUE", Colour.BLUE),
    ],
    ids=str,
)
def test_a_setting_is_the_same_from_a_flag_from_python_and_from_its_folder(
    hint, default, words, value, tmp_path
):
    kind = dataclasses.make_dataclass("Config", [("x", hint, default)], bases=(RunConfig,))
    args = ["--x", *words.split(), "--out", str(tmp_path)]
    with Script.from_flags(kind, args=args, script="python") as script, script.folder():
        found = [
            script.config.x,
            make_config(kind, x=value).x,
            make_config(kind, resume=tmp_path).x,
        ]
    assert list(map(repr, found)) == [repr(value)] * 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--lr high", "--lr takes float, and not 'high'."),
        ("--seed 1 2", "--seed takes int, and not '1 2'."),
        ("--loss l1", "--loss takes Literal['huber', 'squared'], and not 'l1'."),
        ("--hidden 8 x", "--hidden takes tuple[int, ...], and not '8 x'."),
        ("-s 1", "There is no flag --s. Did you mean --seed?"),
    ],
)
def test_bad_words_are_named_with_their_flag(flags, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        parsed(*flags.split())
    assert capsys.readouterr().err == f"error: {message}\n"


@pytest.mark.parametrize("rest", ["-v", "out.txt", "--masks out.txt"])
def test_peek_passes_over_words_that_are_the_programs_own(rest):
    assert peek(["--env", "Acrobot-v1", *rest.split()]).env == "Acrobot-v1"


def test_help_has_a_scripts_own_flags_first_and_ataris_only_for_a_game(capsys):
    @dataclass
    class Own(RunConfig):
        precision: int = 3  # Digits to keep.
        unused: ClassVar = "clip_reward"

    def flags(*args):
        with pytest.raises(SystemExit, match="0"):
            parsed(*args, "--help", kind=Own)
        return " ".join(capsys.readouterr().out.split())

    plain, game = flags(), flags("Pong")
    assert plain.index("--precision INT Digits to keep.") < plain.index("--n-envs")
    assert ("--frame-size" in plain, "--frame-size" in game) == (False, True)
    assert not any(flag in game for flag in ("--clip-reward", "--masks", "--preset"))
