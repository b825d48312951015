"""What a run does for speed with no flag: bfloat16, compiling, and fewer evaluations."""

import json
from dataclasses import dataclass

import pytest
import torch
from torch import nn

import ptan2
from ptan2 import evaluate, nets, optim
from ptan2.run import Run, SpeedOptions, _speed, make_config
from tests.commands import outcome, part, result, rows
from tests.commands import ptan2 as command
from tests.optim.builds import count_builds
from tests.run import tiny

pytestmark = pytest.mark.filterwarnings(
    "error:The update runs uncompiled", "ignore:An episode was cut"
)

BRIEF = dict(warmup=40, eval_episodes=1, eval_max_steps=5, progress=False, device="cpu")
WIDE = dict(BRIEF, batch_size=64)


@dataclass
class Config(SpeedOptions, tiny.Config):
    pass


@pytest.fixture
def cpu_with_bfloat16(monkeypatch):
    monkeypatch.setattr(_speed, "fast_dtype", lambda device: torch.bfloat16)


@pytest.mark.parametrize(
    ("settings", "steps_per_update", "wait"),
    [
        (dict(steps=9999, stop_early=False), 1, None),
        (dict(steps=10_000, stop_early=False), 1, 0),
        (dict(steps=10_000, env="MountainCar-v0", env_kwargs={"goal_velocity": 1}), 1, 0),
        (dict(steps=79_999, stop_early=False), 8, None),
        (dict(steps=19_999), 1, None),
        (dict(steps=20_000), 1, 10_000),
        (dict(minutes=1), 1, None),
        (dict(minutes=5, stop_early=False), 1, 10_000),
        (dict(steps=10**6), None, None),
        (dict(steps=10**6, env="Pong"), 1, None),
        (dict(steps=10**6, compile=False), 1, None),
        (dict(steps=10, compile=True), None, 0),
    ],
)
def test_a_run_compiles_only_if_its_budget_repays_that(
    settings, steps_per_update, wait, monkeypatch
):
    monkeypatch.setattr(optim, "Update", lambda *args, **options: options)
    with Run.from_settings(Config, **settings) as run:
        options = run.make_update(None, None, steps_per_update)
    assert (options["compile"], options["compile_after"]) == (wait is not None, wait or 0)


@pytest.mark.parametrize(
    ("flags", "value"),
    [("", None), ("--compile", True), ("--no-compile", False), ("--compile None", None)],
)
def test_compile_is_a_switch_that_may_be_left_open(flags, value):
    with Run.from_flags(Config, args=flags.split()) as run:
        assert run.config.compile is value
    assert make_config(Config, no_compile=True).compile is False


def test_help_shows_that_switch_with_no_default(capsys):
    with pytest.raises(SystemExit):
        command("train Pendulum-v1 --agent sac --help")
    text = " ".join(capsys.readouterr().out.replace("│", " ").split())
    assert "--compile, --no-compile Compile" in text
    assert "will be repaid. (default" not in text


@pytest.mark.parametrize("stop", [4, 16])
def test_a_resumed_run_begins_to_compile_at_the_same_update(stop, monkeypatch, tmp_path):
    monkeypatch.setattr(_speed, "_UPDATES_THAT_REPAY", 10)
    builds = count_builds(monkeypatch)
    settings = dict(BRIEF, steps=60, hidden=8, n_envs=1, steps_per_update=1, pass_mark=100.0)
    settings |= dict(eval_every=4)
    ptan2.train("CartPole-v1", "dqn", out=tmp_path / "a", **settings)
    (whole,) = [build.runs for build in builds]
    builds.clear()
    ptan2.train("CartPole-v1", "dqn", out=tmp_path / "b", **settings | dict(steps=40 + stop))
    ptan2.train(resume=tmp_path / "b", steps=60)
    assert sum(build.runs for build in builds) == whole > 5
    assert outcome(tmp_path / "a") == outcome(tmp_path / "b")


def test_without_a_compiler_two_updates_say_so_once(monkeypatch, tmp_path, recwarn):
    def build(*args):
        raise optim._compiled.CannotCompile("there is no C++ compiler")

    count_builds(monkeypatch)
    monkeypatch.setattr(optim._compiled, "build", build)
    monkeypatch.setattr(_speed, "_UPDATES_THAT_REPAY", 5)
    settings = dict(BRIEF, steps=50, hidden=8, batch_size=8, stop_early=False)
    ptan2.train("Pendulum-v1", "td3", out=tmp_path / "auto", **settings)
    ptan2.train("Pendulum-v1", "td3", out=tmp_path / "eager", compile=False, **settings)
    said = [one for one in recwarn if "no C++ compiler" in str(one.message)]
    assert len({(str(one.message), one.filename, one.lineno) for one in said}) == 1
    assert outcome(tmp_path / "auto") == outcome(tmp_path / "eager")


@pytest.mark.parametrize(
    ("env", "agent", "settings", "by_itself"),
    [
        ("Pendulum-v1", "sac", WIDE, True),
        ("Pendulum-v1", "td3", WIDE, True),
        ("CartPole-v1", "rainbow", dict(WIDE, hidden=(256, 256), n_envs=1), True),
        (
            "CartPole-v1",
            "ppo",
            dict(hidden=(256, 256), rollout=8, eval_episodes=0, progress=False, device="cpu"),
            False,
        ),
    ],
)
def test_bfloat16_is_the_default_only_of_methods_that_hold_in_it(
    env, agent, settings, by_itself, cpu_with_bfloat16, tmp_path
):
    for precision in ("auto", "float32", "bfloat16"):
        out = tmp_path / precision
        ptan2.train(env, agent, precision=precision, steps=56, out=out, **settings)
    auto, exact, quick = (outcome(tmp_path / name)[1] for name in ("auto", "float32", "bfloat16"))
    assert exact != quick
    assert auto == (quick if by_itself else exact)
    assert torch.bfloat16 not in {one.dtype for one in part(out, "net").values()}


def test_a_run_in_bfloat16_resumes_exactly_and_an_older_one_stays_in_float32(
    cpu_with_bfloat16, monkeypatch, tmp_path
):
    def train(name, steps, **settings):
        ptan2.train("Pendulum-v1", "td3", steps=steps, out=tmp_path / name, **WIDE, **settings)
        return tmp_path / name

    ptan2.train(resume=train("cut", 46), steps=52)
    assert outcome(tmp_path / "cut")[1] == outcome(train("whole", 52))[1]

    with monkeypatch.context() as patch:
        patch.setattr(_speed, "fast_dtype", lambda device: torch.float32)
        path = train("old", 46) / "config.json"
    config = json.loads(path.read_text())
    del config["wide_layers"], config["began_on_cuda"]
    path.write_text(json.dumps(config))
    ptan2.train(resume=path.parent, steps=52)
    assert outcome(path.parent)[1] == outcome(train("exact", 52, precision="float32"))[1]


def test_while_a_net_learns_in_bfloat16_its_policy_is_scored_and_exported_in_float32(tmp_path):
    net, x, exact = nets.MLP(4, (256, 256), 2), torch.randn(64, 4), []
    expected = net(x)

    class Checking(Run):
        def score(self, played, seed, final):
            exact.append(torch.equal(played(x), expected))
            return [0.0]

    with Checking.from_settings(Config, precision="bfloat16", out=tmp_path / "run") as run:
        batches, source, _ = tiny.pieces(run)
        for _ in run.loop(batches, source, net):
            assert not torch.equal(net(x), expected)
            if run.updates == 1:
                evaluate.export_policy(run.task.policy(net), tmp_path / "policy.pt2")
    assert set(exact) == {True}
    assert torch.equal(net(x), expected)
    exported = torch.export.load(tmp_path / "policy.pt2").module()
    assert torch.equal(exported(x), expected.argmax(dim=1))


@pytest.mark.parametrize(("agent", "env"), [("sac", "Pendulum-v1"), ("rainbow", "CartPole-v1")])
def test_a_run_that_began_on_cuda_keeps_its_device_buffer(agent, env, monkeypatch, tmp_path):
    settings = dict(BRIEF, hidden=8, batch_size=8, n_envs=1)
    with monkeypatch.context() as patch:
        patch.setattr(Run, "replays_on_gpu", lambda run, records: True)
        for name, steps in (("cut", 56), ("whole", 72)):
            ptan2.train(env, agent, steps=steps, out=tmp_path / name, **settings)
    path = tmp_path / "cut" / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"began_on_cuda": True}))
    ptan2.train(resume=path.parent, steps=72)
    assert "next_actions" in part(path.parent, "source")
    assert outcome(path.parent)[1] == outcome(tmp_path / "whole")[1]


@pytest.mark.parametrize(("mark", "counts"), [(1000.0, [3, 3, 7]), (1.0, [3, 7, 7])])
def test_checks_are_short_unless_they_confirm_a_stop(mark, counts, monkeypatch, tmp_path):
    asked, measure = [], ptan2.evaluate._scorer.Scorer.measure

    def noting(scorer, policy, episodes, *rest):
        played = measure(scorer, policy, episodes, *rest)
        asked.append((episodes, len(scorer._envs)))
        return played

    monkeypatch.setattr(ptan2.evaluate._scorer.Scorer, "measure", noting)
    tiny.by_settings(eval_episodes=7, check_episodes=3, pass_mark=mark, out=tmp_path)
    assert asked == [(count, count) for count in counts]
    assert result(tmp_path)["eval_episodes"] == 7


@pytest.mark.parametrize(("check_episodes", "steps"), [(None, 6), (3, 12)])
def test_a_shortened_evaluation_alone_never_stops_a_run(check_episodes, steps, tmp_path):
    class FailsOnOtherGames(Run):
        def score(self, net, seed, final):
            return [21.0 if seed == self.seed_for("evaluation") else -21.0] * 3

    settings = dict(eval_episodes=6, check_episodes=check_episodes, pass_mark=18.0, out=tmp_path)
    with FailsOnOtherGames.from_settings(tiny.Config, **settings) as run:
        assert tiny.main(run)["steps"] == steps


def test_with_no_period_evaluations_grow_further_apart(tmp_path):
    @dataclass
    class Open(tiny.Config):
        eval_every: int | None = None

    class Leaps(ptan2.collect.EpisodeLog):
        env_steps = 0

        def __iter__(self):
            while True:
                self.env_steps += 5000
                yield None

        def state_dict(self):
            return {}

        def load_state_dict(self, state):
            pass

    with Run.from_settings(Open, steps=200_000, out=tmp_path) as run:
        source = Leaps()
        for _ in run.loop(source, source, nn.Linear(4, 2)):
            pass
    steps = [int(step) // 10_000 for step, _ in rows(tmp_path, "evaluations.csv")]
    assert steps == [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20]
