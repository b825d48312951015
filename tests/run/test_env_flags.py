"""--env-kwargs, --wrapper, --masks and --info-keys, and an env that a function makes."""

import json
import sys
from dataclasses import dataclass

import gymnasium as gym
import pytest
from torch import nn

from ptan2 import agent, checkpoint, envs, evaluate, experience
from ptan2.errors import InputError
from ptan2.run import Run, peek, read_episodes
from tests.commands import outcome, ptan2, result, run_script, sample
from tests.dials import DIAL, PLUS_ONE, TIMES_TEN, Dial, PlusOne
from tests.run.tiny import Config, by_flags, by_settings, main, points

KWARGS = '{"size": 3, "pay": 2}'
TINY = "--steps 12 --eval-episodes 1 --no-progress"


def rewards(folder):
    return read_episodes(folder)["reward"].tolist()


@pytest.mark.parametrize(
    ("flags", "score"),
    [
        ([], 3 * 2),
        (["--wrapper", PLUS_ONE, "--wrapper", TIMES_TEN], 3 * (2 + 1) * 10),
        ([f"--wrapper={TIMES_TEN}", PLUS_ONE], 3 * (2 * 10 + 1)),
    ],
)
def test_they_reach_training_evaluation_a_resume_and_the_saved_policy(flags, score, tmp_path):
    by_flags(DIAL, "--env-kwargs", KWARGS, *flags, "--out", tmp_path)
    assert by_flags("--resume", tmp_path, "--steps", 18)["eval_mean"] == score
    assert rewards(tmp_path) == [score] * 6
    assert by_flags("--play", tmp_path) == {"scores": [score]}
    policy = evaluate.load_policy(tmp_path)
    assert evaluate.play_episodes(envs.make(**policy.env_options), policy, 1) == [score]


def test_a_policy_names_none_of_them_unless_they_are_used(tmp_path):
    by_flags(DIAL, "--out", tmp_path)
    assert checkpoint.read(tmp_path / "policy.ptan2")["env"].keys() == {"env_id", "ram", "size"}


@pytest.mark.parametrize(
    "script", ["speedup/01", "speedup/02", "speedup/06", "black_box/01", "offline/02"]
)
def test_they_reach_the_samples_that_make_envs_in_their_own_way(script, tmp_path):
    flags = [DIAL, "--env-kwargs", '{"size":3,"pay":2}', "--wrapper", PLUS_ONE, TINY]
    if script == "offline/02":  # Its teacher knows only some envs.
        flags = ["CartPole-v1 --data-steps 50 --env-kwargs", '{"max_episode_steps":3}', *flags[3:]]
    run_script(sample(script), *flags, "--out", tmp_path)
    if script == "offline/02":
        assert result(tmp_path)["eval_mean"] == result(tmp_path)["pass_mark"] == 3 * (1 + 1)
    else:
        assert {*rewards(tmp_path), result(tmp_path)["eval_mean"]} == {3 * (2 + 1)}
        assert rewards(tmp_path)


@pytest.mark.slow
def test_they_reach_actors_whose_info_is_only_evaluated(tmp_path):
    flags = ("--actors 1 --info-keys depth --wrapper", TIMES_TEN, TINY, "--out", tmp_path)
    with pytest.warns(UserWarning, match="--info-keys is only evaluated here"):
        run_script(sample("distributed/01"), f"tests.dials:{DIAL}", *flags)
    assert set(rewards(tmp_path)) == {20}
    assert result(tmp_path)["figures"] == {"is_success": 1, "depth": 20}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--env-kwargs", "{size: 3}"], "JSON has double quotes"),
        (["--env-kwargs", "[3]"], "--env-kwargs cannot be [3]. Input should be an object"),
        (["--env-kwargs", '{"size":', "3}"], "one JSON object in quotes"),
        (["--env-kwargs", '{"sise": 3}'], "takes no argument 'sise'"),
        (["--env-kwargs", '{"size": "big"}'], "cannot be made with {'size': 'big'}"),
        (["--wrapper", "gymnasium.wrappers.ClipAction"], "Write module:Class"),
        (["--wrapper", "no_such_module:Wrapper"], "No module named 'no_such_module'"),
        (["--wrapper", "tests.dials:PlusOn"], "Did you mean PlusOne?"),
        (["--wrapper", "builtins:print"], "must be a subclass of gymnasium.Wrapper"),
        (["--wrapper", "tests.dials:Dial"], "must be a subclass of gymnasium.Wrapper"),
        (["--wrapper", "gymnasium.wrappers:TimeLimit"], "must take the env alone"),
        (["--wrapper", "gymnasium.wrappers:ClipAction"], "does not fit this env"),
        (["--masks"], "does not honour action masks"),
        (["--protocol", "standard"], "is for Atari games"),
    ],
)
def test_a_bad_one_is_refused_in_a_line_before_there_is_a_folder(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        by_flags(DIAL, *flags, "--out", tmp_path / "run")
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "run").exists()


def test_a_resume_cannot_change_the_env(tmp_path):
    by_settings(env=DIAL, env_kwargs={"pay": 2}, wrapper=PlusOne, out=tmp_path)
    by_settings(env_kwargs={"pay": 2}, wrapper=[PLUS_ONE], resume=tmp_path, steps=14)
    for change in ({"env_kwargs": {"pay": 3}}, {"wrapper": []}):
        with pytest.raises(InputError, match="cannot change"):
            by_settings(resume=tmp_path, **change)


@pytest.mark.parametrize(
    "saved", [{"wrapper": ["planted:Wrapper"]}, {"env_kwargs": {"kinds": ["planted.Car"]}}]
)
def test_a_folder_cannot_name_its_own_files(saved, tmp_path, monkeypatch):
    by_settings(env=DIAL, out=tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    config["settings"] |= saved
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "planted.py").write_text("open('ran', 'w').close()")
    monkeypatch.chdir(tmp_path)
    for attempt in (lambda: by_settings(resume="."), lambda: peek(["--play", "."]).make_env()):
        with pytest.raises(InputError, match="inside the run folder"):
            attempt()
    assert not (tmp_path / "ran").exists()


def test_a_wrapper_may_be_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])
    (tmp_path / "local_wrappers.py").write_text("from tests.dials import TimesTen")
    assert by_flags(DIAL, "--wrapper", "local_wrappers:TimesTen")["eval_mean"] == 20


def test_masks_go_around_the_wrappers_and_keep_the_envs_own_action_numbers(tmp_path):
    flags = ("--agent dqn --masks --env-kwargs", '{"start":5}', "--wrapper", TIMES_TEN)
    ptan2("train", DIAL, *flags, TINY, "--out", tmp_path)
    policy = evaluate.load_policy(tmp_path)
    env = policy.make_env()
    first = policy(env.reset()[0])
    observation, reward, *_ = env.step(first)
    assert (first, policy(observation), reward) == (5, 6, 10)


def test_a_script_that_makes_its_envs_from_the_bare_id_refuses_them(tmp_path):
    with Run.from_settings(Config, env=DIAL, wrapper=PLUS_ONE, out=tmp_path / "run") as run:
        player = agent.RandomAgent(run.action_space)
        source = experience.ExperienceSourceFirstLast(gym.make(DIAL), player, 1.0)
        with pytest.raises(InputError, match="--wrapper would not reach them"):
            next(run.loop(source, source, nn.Linear(2, 2)))


def test_a_run_with_its_own_make_env_refuses_them_but_logs_info(tmp_path):
    class Own(Run):
        def make_env(self, render_mode=None):
            return Dial()

    with pytest.raises(InputError, match="no use for --env-kwargs"):
        Own.from_settings(Config, env_kwargs={"size": 3})
    with Own.from_settings(Config, info_keys="depth", steps=2, out=tmp_path) as run:
        player = agent.RandomAgent(run.action_space)
        source = experience.ExperienceSourceFirstLast(run.make_envs(), player, 1.0)
        list(run.loop(source, source, nn.Linear(2, 2)))
    assert points(tmp_path, "episodes/info/depth") == [(2, 20)]


def test_success_and_chosen_keys_are_logged_and_evaluated(tmp_path):
    # One env plays all 30 episodes, and every fourth succeeds, from the first on.
    figures = by_settings(env=DIAL, info_keys=["depth"], eval_episodes=30, out=tmp_path)["figures"]
    assert figures == {"is_success": pytest.approx(8 / 30), "depth": 20}
    successes = [(2, 1), (4, 0), (6, 0), (8, 0), (10, 1), (12, 0)]
    assert points(tmp_path, "episodes/info/is_success") == successes
    assert points(tmp_path, "episodes/info/depth") == [(step, 20) for step, _ in successes]
    assert points(tmp_path, "evaluation/info/depth") == [(6, 20), (12, 20)]


def test_an_env_that_reports_no_success_has_no_such_figure(tmp_path):
    assert by_settings(out=tmp_path, steps=60)["figures"] == {}
    with pytest.raises(KeyError):
        points(tmp_path, "episodes/info/is_success")


def test_a_misspelt_key_lists_the_real_ones_and_text_is_refused(tmp_path):
    with pytest.warns(UserWarning, match="no 'dept' in its info.*are: depth, is_success"):
        by_settings(env=DIAL, info_keys="dept", out=tmp_path / "a")
    with pytest.raises(InputError, match=r"info\['label'\] must be one number"):
        by_settings(env=DIAL, info_keys="label", out=tmp_path / "b")


def test_a_functions_run_resumes_exactly_with_it_and_its_policy_loads_without(tmp_path):
    def make(size):
        return Dial(size, start=5)

    settings = dict(make_env=make, env_kwargs={"size": 3}, wrapper=PlusOne)
    by_settings(**settings, steps=18, out=tmp_path / "whole")
    by_settings(**settings, steps=6, out=(cut := tmp_path / "cut"))
    with pytest.raises(InputError, match=r"made by a function, make\(\)"):
        by_settings(resume=cut)
    assert by_settings(make_env=make, resume=cut, steps=18)["eval_mean"] == 6
    assert outcome(cut) == outcome(tmp_path / "whole")
    assert by_settings(make_env=make, play=cut) == {"scores": [6]}
    policy = evaluate.load_policy(cut)
    assert policy.env_options is None
    assert evaluate.play_episodes(make(3), policy, 1) == [3]


def test_a_functions_env_gets_no_preset_of_the_default_env():
    @dataclass
    class Swing(Config):
        env: str = "Pendulum-v1"

    assert Run.from_settings(Swing).pass_mark == -200
    assert Run.from_settings(Swing, make_env=Dial).pass_mark is None


SHARED = Dial()


@pytest.mark.parametrize(
    ("make_env", "cause"),
    [
        (SHARED, "must be a function"),
        (lambda: SHARED, "the same env twice"),
        (lambda: gym.make_vec("CartPole-v1", 2), "must return one Gymnasium env"),
    ],
)
def test_a_function_that_makes_no_new_env_is_refused(make_env, cause):
    with pytest.raises(InputError, match=cause):
        main(Run.from_settings(Config, make_env=make_env))
