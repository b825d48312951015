import math

import gymnasium as gym
import pytest
import torch
from gymnasium import spaces

from ptan2.evaluate import load_policy
from ptan2.recipes import ppo
from ptan2.run import Run
from tests.commands import median_passes, part, result, rows, run_script, sample, words
from tests.optim.builds import count_builds
from tests.recipes import ppo_tasks
from tests.toys import plain

pytestmark = pytest.mark.filterwarnings(
    "error:The update runs uncompiled", "ignore:An episode was cut"
)

SMALL = "--n-envs 2 --rollout 16 --batch-size 12 --epochs 2 --hidden 8 8 --eval-episodes 2"
SMALL += " --eval-max-steps 20 --no-progress --device cpu"
QUICK = "--n-envs 4 --rollout 32 --batch-size 128 --epochs 6 --lr 0.02 --hidden 16 --eval-every 256"
QUICK += " --steps 6000 --no-progress --device cpu"
MEMORY = "--agent ppo+memory --memory 16 --unroll 4"


def train(*args):
    with Run.from_flags(ppo.Config, args=words(*args)) as run:
        ppo.main(run)
    return run


def mean_score(policy, env, episodes=30, masked=False):
    """Play as a user would, on an env that the library has not wrapped."""
    total = 0.0
    for seed in range(episodes):
        policy.reset()
        (observation, info), over = env.reset(seed=seed), False
        while not over:
            seen = {"observation": observation, **info} if masked else observation
            observation, reward, over, _, info = env.step(policy(seen))
            total += reward
    return total / episodes


@pytest.mark.parametrize(
    "flags",
    [
        "--env CartPole-v1 --entropy 0.02",
        "--env Pendulum-v1",
        "--env tests.toys:Match-image-v0 --entropy 0 --no-normalize-states --layer-norm",
    ],
)
def test_it_learns_the_same_weights_as_the_sample(flags, tmp_path):
    flags = f"{flags} {SMALL} --lr 3e-3 --lam 0.95 --steps 160 --out"
    run_script(sample("trust_region/01"), flags, tmp_path / "sample")
    train("--noise-memory 0", flags, tmp_path / "recipe")
    recipe, script = (
        {name.replace("shared.second.", "normalizer."): value for name, value in saved.items()}
        for saved in (part(tmp_path / "recipe", "net"), part(tmp_path / "sample", "net"))
    )  # The recipe keeps the observations' statistics inside its encoder.
    torch.testing.assert_close(recipe, script, atol=0, rtol=0)
    assert rows(tmp_path / "recipe") == rows(tmp_path / "sample")


@pytest.mark.parametrize(
    "flags",
    [
        "--env Pendulum-v1 --lr-steps 150 --lr-final 1e-4",
        "--env Extremes-dict-v0",
        f"--env ptan2/CartPoleNoVelocity-v1 {MEMORY}",
        f"--env CueRecall-masked-parts-v0 --masks {MEMORY}",
    ],
)
def test_a_resumed_run_is_the_unbroken_one(flags, tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    train(flags, SMALL, "--steps 160 --out", whole)
    train(flags, SMALL, "--steps 64 --out", cut)
    early = plain(part(cut, "net"))
    train("--steps 160 --resume", cut)
    assert plain(part(cut, "net")) == plain(part(whole, "net")) != early
    assert rows(cut) == rows(whole)


@pytest.mark.parametrize("kind", ppo_tasks.ACTIONS)
def test_it_learns_every_part_of_an_action_and_its_policy_plays_in_the_envs_space(kind, tmp_path):
    train(f"--env Extremes-{kind}-v0", QUICK, "--out", tmp_path)
    assert mean_score(load_policy(tmp_path), ppo_tasks.Extremes(kind)) > 0.9


@pytest.mark.parametrize(
    ("name", "flags"), [("short", ""), ("masked", "--masks"), ("masked-parts", "--masks")]
)
def test_a_memory_recalls_the_cue_with_or_without_masks(name, flags, tmp_path):
    train(f"--env CueRecall-{name}-v0", flags, MEMORY, QUICK, "--out", tmp_path)
    env = gym.make(f"CueRecall-{name}-v0")
    assert mean_score(load_policy(tmp_path), env, masked=bool(flags)) > 0.9


@pytest.mark.parametrize("agent", ["", MEMORY])
@pytest.mark.parametrize(("name", "legal"), [("masked", 2), ("masked-parts", 2 * 3)])
def test_a_new_policy_has_the_entropy_of_its_legal_actions(agent, name, legal, tmp_path):
    flags = f"--env CueRecall-{name}-v0 --masks {agent} {SMALL} --entropy 50 --steps 64 --out"
    logged = train(flags, tmp_path).engine.state.output
    assert logged["entropy"].item() == pytest.approx(math.log(legal), abs=1e-3)
    assert all(weight.isfinite().all() for weight in part(tmp_path, "net").values())
    assert mean_score(load_policy(tmp_path), gym.make(f"CueRecall-{name}-v0"), masked=True) < 0.9


class Told(ppo_tasks.Extremes):
    observation_space = spaces.Dict(order=spaces.Text(20), noise=spaces.Box(-1, 1, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), *super().step(action)[1:]

    def observe(self):
        noise = self.np_random.uniform(-1, 1, 1).astype("float32")
        return {"order": ["allLampsOff", "allLampsOn"][self.cue], "noise": noise}


gym.register("Told-v0", Told, reward_threshold=0.95, kwargs={"kind": "binary"})


@pytest.mark.parametrize("agent", ["", MEMORY])
def test_it_learns_from_text(agent, tmp_path):
    train("--env Told-v0", agent, QUICK, "--out", tmp_path)
    assert mean_score(load_policy(tmp_path), Told("binary")) == 1


@pytest.mark.parametrize("agent", ["", MEMORY])
@pytest.mark.parametrize("kind", ["discrete", "image", "dict", "tuple"])
def test_any_kind_of_observation_is_tracked_and_played_on(agent, kind, tmp_path):
    train(f"--env tests.toys:Match-{kind}-v0", agent, SMALL, "--steps 64 --out", tmp_path)
    counts = [value for name, value in part(tmp_path, "net").items() if name.endswith(".count")]
    assert len(counts) == (3 if kind in ("dict", "tuple") else 2)  # One is the rewards'.
    assert sorted(counts)[0] > 0
    assert sorted(counts)[1] >= 64
    policy = load_policy(tmp_path)
    assert 0 <= mean_score(policy, policy.make_env(), 2) <= 1


@pytest.mark.parametrize(("flags", "updates"), [("", 2 * 2 * 3), ("--target-kl 1e-12", 2 * 3)])
def test_the_rate_falls_and_a_large_kl_ends_the_passes(flags, updates, tmp_path):
    train(flags, SMALL, "--lr 0.01 --lr-steps 256 --lr-final 0.002 --steps 64 --out", tmp_path)
    optimizer = part(tmp_path, "optimizer")
    assert optimizer["param_groups"][0]["lr"] == pytest.approx(0.008)
    assert optimizer["state"][0]["step"] == updates


@pytest.mark.parametrize(
    "flags", ["--env Extremes-dict-v0", f"--env CueRecall-masked-parts-v0 --masks {MEMORY}"]
)
def test_a_compiled_update_learns_the_same(flags, tmp_path, monkeypatch):
    built = count_builds(monkeypatch)
    for name in ("--compile", "--no-compile"):
        train(flags, SMALL, name, "--batch-size 16 --steps 96 --out", tmp_path / name[2:])
    assert len(built) == 1
    nets = [part(tmp_path / name, "net") for name in ("compile", "no-compile")]
    torch.testing.assert_close(*nets, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--agent ppo+her", "ppo or ppo+memory"),
        ("--lr-final 1e-5", "needs --lr-steps"),
        ("--env tests.toys:Aim-whole-v0", "integer-array"),
        ("--agent ppo+memory --memory 1000000", "at most 8,192"),
    ],
)
def test_what_does_not_fit_is_refused_before_there_is_a_folder(flags, cause, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        train(flags, "--out", tmp_path / "run")
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_size_of_a_memory_does_not_turn_one_on():
    with pytest.warns(UserWarning, match=r"need --agent ppo\+memory"):
        ppo.Config(memory=128).check()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "mark"),
    [
        ("--env CartPole-v1", 475),
        ("--env ptan2/CartPoleNoVelocity-v1 --agent ppo+memory", 400),
        ("--env CueRecall-v0 --agent ppo+memory", 0.95),
    ],
)
def test_the_defaults_reach_the_pass_mark(flags, mark, tmp_path):
    assert median_passes(lambda *more: train(flags, *more), tmp_path)
    assert result(tmp_path / "0")["pass_mark"] == mark


@pytest.mark.slow
def test_without_a_memory_the_cue_is_lost(tmp_path):
    train("--env CueRecall-v0 --steps 10000 --eval-episodes 200 --no-progress --out", tmp_path)
    assert result(tmp_path)["eval_mean"] < 0.5


@pytest.mark.slow
def test_the_defaults_learn_minigrid_from_its_own_observations(tmp_path):
    pytest.importorskip("minigrid")
    flags = "--env minigrid:MiniGrid-Empty-5x5-v0 --steps 30000 --pass-mark 0.9"
    assert median_passes(lambda *more: train(flags, *more), tmp_path)
