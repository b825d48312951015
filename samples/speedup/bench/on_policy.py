"""Rollouts beside a loop that keeps nothing, and PPO beside stable-baselines3's."""

import functools
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import torch
from torch.distributions import Categorical

import ptan2
from bench.harness import Options, cartpole_net, check, compare, installed, quiet
from ptan2 import agent, checkpoint, experience
from ptan2.recipes.ppo import Config as PPO

ENVS, STEPS = 64, 128


def rollouts(options: Options) -> None:
    count, net, last_states = options.size(40), cartpole_net(), []

    def policy(states: torch.Tensor) -> Categorical:
        return Categorical(logits=net(states), validate_args=False)

    def ours(env: Any) -> None:
        source = experience.RolloutSource(
            env, agent.DistributionAgent(policy), 0.99, STEPS, env_seed=0
        )
        for _ in islice(source, count):
            source.pop_total_rewards()

    @torch.no_grad()
    def bare(env: Any) -> None:
        states, _ = env.reset(seed=0)
        for _ in range(count * STEPS):
            states, *_ = env.step(policy(torch.from_numpy(states)).sample().numpy())

    def per_step(play: Callable[[Any], None]) -> float:
        env: Any = gym.make_vec("CartPole-v1", ENVS)
        torch.manual_seed(0)
        started = time.perf_counter()
        play(env)
        seconds = time.perf_counter() - started
        last_states.append(float(env.state.sum()))
        check(play.__name__, "the sum of the last states", last_states[-1], last_states[0])
        return seconds / (count * STEPS) * 1e6

    rounds = {
        "ptan2": functools.partial(per_step, ours),
        "bare loop": functools.partial(per_step, bare),
    }
    compare(
        f"Rollouts of {ENVS} native CartPoles", "µs per step of all envs", rounds, options.repeats
    )


def ppo(options: Options) -> None:
    """`ptan2.train` from start to end, with its evaluations. The peer makes none."""
    steps = options.size(200) * PPO.n_envs * PPO.rollout
    for env in ("CartPole-v1", "Pendulum-v1"):
        rounds = {"ptan2": functools.partial(our_ppo, env, steps)}
        if installed("stable_baselines3"):
            rounds["stable_baselines3"] = functools.partial(their_ppo, env, steps)
        compare(f"PPO on {env}", "µs per step", rounds, options.repeats)


def our_ppo(env: str, steps: int) -> float:
    with tempfile.TemporaryDirectory() as folder, quiet():
        started = time.perf_counter()
        ptan2.train(
            env, "ppo", steps=steps, stop_early=False, device="cpu", out=folder, progress=False
        )
        seconds = time.perf_counter() - started
        optimizer = checkpoint.read(Path(folder, "checkpoint.ptan2"))["parts"]["optimizer"]
    check_updates("ptan2", optimizer["state"][0]["step"], steps)
    return seconds / steps * 1e6


def their_ppo(env: str, steps: int) -> float:
    """With our default settings, which include its own nets, and with `VecNormalize`."""
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    started = time.perf_counter()
    model = stable_baselines3.PPO(
        "MlpPolicy", VecNormalize(make_vec_env(env, PPO.n_envs, seed=0)), learning_rate=PPO.lr,
        n_steps=PPO.rollout, batch_size=PPO.batch_size, n_epochs=PPO.epochs, gae_lambda=PPO.lam,
        device="cpu", seed=0,
    ).learn(steps)  # fmt: skip
    seconds = time.perf_counter() - started
    state = next(iter(model.policy.optimizer.state.values()))
    check_updates("stable_baselines3", state["step"], steps)
    return seconds / steps * 1e6


def check_updates(who: str, count: torch.Tensor, steps: int) -> None:
    check(who, "the update count", float(count), steps * PPO.epochs / PPO.batch_size)
