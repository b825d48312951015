"""The agents that the study compares. Each trains on one core, and gives back its way to act."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import torch
from gymnasium import spaces

import ptan2
from ptan2.evaluate import load_policy
from ptan2.run import import_extra
from unseen.suite import Actor, Problem

SECONDS = 20
"""What ptan2 gets when it chooses the agent itself. A peer gets twice as long."""

# Those of our PPO, which do better here than stable-baselines3's own.
_PPO_SETTINGS = dict(n_steps=128, batch_size=256, learning_rate=1e-3)


class Trained(NamedTuple):
    act: Actor
    steps: int


def train_ptan2(problem: Problem, solved: float, seed: int, **settings: Any) -> Trained:
    """Beyond its budget, the run is told only what counts as solved, and how to measure that."""
    quiet = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(quiet),
        contextlib.redirect_stderr(quiet),
    ):
        result = ptan2.train(
            problem.make,
            seed=seed,
            pass_mark=float(solved),
            eval_episodes=problem.episodes,
            device="cpu",
            progress=False,
            out=folder,
            **settings,
        )
        return Trained(load_policy(folder), result["steps"])


def train_sb3(name: str, problem: Problem, solved: float, seed: int) -> Trained:
    """With `VecNormalize`, on flattened observations. It spends no time on evaluations."""
    sb3 = import_extra("stable_baselines3", "A peer", "peers")
    vec_env = sb3.common.vec_env
    torch.set_num_threads(1)
    with problem.make() as env:
        space, discrete = env.observation_space, isinstance(env.action_space, spaces.Discrete)
    makers = [lambda: gym.wrappers.FlattenObservation(problem.make())] * (8 if name == "PPO" else 1)
    envs = vec_env.VecNormalize(vec_env.DummyVecEnv(makers))
    settings: dict[str, Any] = {
        "PPO": _PPO_SETTINGS | {"ent_coef": 0.01 if discrete else 0.0},
        # Its ε falls over a tenth of the steps, so these are about as many as it has time for.
        "DQN": dict(learning_rate=1e-3, batch_size=128, target_update_interval=250),
        "SAC": dict(learning_rate=1e-3),
    }[name]
    model = getattr(sb3, name)("MlpPolicy", envs, seed=seed, device="cpu", **settings)
    deadline = time.monotonic() + 2 * SECONDS
    steps = 150_000 if name == "DQN" else 10**9
    model.learn(steps, callback=lambda *_: time.monotonic() < deadline)
    envs.close()

    def act(seen: Any) -> Any:
        inputs = envs.normalize_obs(spaces.flatten(space, seen))
        action, _ = model.predict(inputs, deterministic=True)
        return int(action) if discrete else action

    return Trained(act, model.num_timesteps)


class Contender(NamedTuple):
    train: Callable[..., Trained]
    actions: type[spaces.Space[Any]]


CONTENDERS = {
    "default": Contender(partial(train_ptan2, minutes=SECONDS / 60), spaces.Space),
    "rainbow": Contender(partial(train_ptan2, agent="rainbow", steps=150_000), spaces.Discrete),
    "sac": Contender(partial(train_ptan2, agent="sac", steps=40_000), spaces.Box),
    "sb3-ppo": Contender(partial(train_sb3, "PPO"), spaces.Space),
    "sb3-dqn": Contender(partial(train_sb3, "DQN"), spaces.Discrete),
    "sb3-sac": Contender(partial(train_sb3, "SAC"), spaces.Box),
}
