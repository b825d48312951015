"""SAC on HalfCheetah: 256×256 nets, and one update of each on 256 records for each env step."""

import contextlib
import functools
import importlib
import io
import os
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import gymnasium as gym
from ignite.engine import Events

from bench.harness import Options, check, clock, compare, installed
from ptan2 import checkpoint
from ptan2.run import Run

SAC = Path(__file__).parents[2] / "trust_region" / "04_sac.py"
ENV, HIDDEN, BATCH, CAPACITY = "HalfCheetah-v5", (256, 256), 256, 100_000
GAMMA, RATE, TAU, WARMUP = 0.99, 3e-4, 0.005, 300
# Whoever compiles does so in these first updates, before the clock starts.
UNTIMED = 10
# The actor's, the two critics' and the temperature.
WEIGHTS = 73_484 + 2 * 72_193 + 1


def run(options: Options) -> None:
    if not installed("mujoco"):
        print('\nSAC is left out, as it needs MuJoCo: pip install ".[mujoco]"')
        return
    updates, device = options.size(1000, 5), options.device
    rounds = {
        "ptan2, compiled": functools.partial(ours, updates, device, compile=True),
        "ptan2": functools.partial(ours, updates, device),
    }
    if installed("sbx") and device == "cpu":
        rounds["sbx"] = functools.partial(with_sbx, updates)
    if installed("stable_baselines3"):
        rounds["stable_baselines3"] = functools.partial(with_sb3, updates, device)
    compare(f"SAC on HalfCheetah, on {device}", "µs per step", rounds, options.repeats)


def ours(updates: int, device: str, compile: bool = False) -> float:
    """The sample itself, with its logs, but without evaluations."""
    sys.path.append(str(SAC.parent))
    sample, times = importlib.import_module(SAC.stem), []  # torch.compile needs a real module.
    steps = WARMUP + UNTIMED + updates
    with tempfile.TemporaryDirectory() as folder:
        config = sample.Config(
            env=ENV, hidden=HIDDEN, batch_size=BATCH, replay_size=CAPACITY, gamma=GAMMA, lr=RATE,
            tau=TAU, warmup=WARMUP, steps=steps, eval_every=2 * steps, eval_episodes=1,
            eval_max_steps=1, checkpoint_seconds=3600, device=device, compile=compile, out=folder,
            progress=False,
        )  # fmt: skip
        training = Run(config)
        ends = Events.ITERATION_COMPLETED(once=[UNTIMED, UNTIMED + updates])
        training.engine.add_event_handler(ends, lambda: times.append(clock(device)))
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("error", "The update runs uncompiled")  # It would be hidden.
            sample.main(training)
        parts = checkpoint.read(Path(folder, "checkpoint.ptan2"))["parts"]
    optimizers = parts["actor_optimizer"], parts["critic_optimizer"]
    states = [state for optimizer in optimizers for state in optimizer["state"].values()]
    check("ptan2", "the weight count", sum(state["exp_avg"].numel() for state in states), WEIGHTS)
    check("ptan2", "the update count", min(state["step"] for state in states), UNTIMED + updates)
    return (times[1] - times[0]) / updates * 1e6


def with_sb3(updates: int, device: str) -> float:
    from stable_baselines3 import SAC

    model, cost = time_peer(SAC, updates, device)
    nets = model.actor, model.critic
    weights = sum(weight.numel() for net in nets for weight in net.parameters())
    check("stable_baselines3", "the weight count", weights + 1, WEIGHTS)
    return cost


def with_sbx(updates: int) -> float:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    from sbx import SAC

    model, cost = time_peer(SAC, updates, "cpu")
    nets = model.policy.actor_state.params, model.policy.qf_state.params
    check("sbx", "the weight count", sum(leaf.size for leaf in jax.tree.leaves(nets)) + 1, WEIGHTS)
    return cost


def time_peer(algorithm: Any, updates: int, device: str) -> tuple[Any, float]:
    """SBX has stable-baselines3's interface."""
    model = algorithm(
        "MlpPolicy",
        gym.make(ENV),
        learning_rate=RATE,
        buffer_size=CAPACITY,
        learning_starts=WARMUP,
        batch_size=BATCH,
        tau=TAU,
        gamma=GAMMA,
        policy_kwargs={"net_arch": list(HIDDEN)},
        device=device,
    )
    model.learn(WARMUP + UNTIMED)
    started = clock(device)
    model.learn(updates, reset_num_timesteps=False)
    seconds = clock(device) - started
    check(algorithm.__module__, "the update count", model._n_updates, UNTIMED + updates)
    return model, seconds / updates * 1e6
