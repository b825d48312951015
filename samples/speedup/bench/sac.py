"""The book's SAC with two hidden layers, and one update of each net for each env step."""

import functools
import os
import subprocess
import sys
from typing import Any, NamedTuple

import gymnasium as gym

from bench import scripts
from bench.harness import Options, check, clock, compare, installed
from bench.scripts import UNTIMED

CAPACITY, GAMMA, RATE, TAU, WARMUP = 100_000, 0.99, 3e-4, 0.005, 300


class Work(NamedTuple):
    """`weights` counts the actor's, the two critics' and the temperature."""

    env: str
    width: int
    batch: int
    weights: int


WIDE = Work("HalfCheetah-v5", 256, 256, 73_484 + 2 * 72_193 + 1)
SMALL = Work("Pendulum-v1", 64, 100, 4546 + 2 * 4545 + 1)

# RLtools brings an MKL of its own, and so refuses to share a process with torch.
_RLTOOLS = """
import time, gymnasium, rltools
def make_env():
    return gymnasium.wrappers.RescaleAction(gymnasium.make({work.env!r}), -1, 1)
run = rltools.SAC(
    make_env, enable_evaluation=False, STEP_LIMIT={capacity}, N_WARMUP_STEPS={warmup},
    ACTOR_HIDDEN_DIM={work.width}, CRITIC_HIDDEN_DIM={work.width}, ACTOR_BATCH_SIZE={work.batch},
    CRITIC_BATCH_SIZE={work.batch},
).State(0)
for _ in range({warmup} + {untimed}):
    run.step()
started = time.process_time()
for _ in range({updates}):
    run.step()
print(time.process_time() - started)
"""


def wide(options: Options) -> None:
    if installed("mujoco"):
        compare_on(WIDE, options.size(1000, 5), options)
    else:
        print('\nSAC on HalfCheetah is left out, as it needs MuJoCo: pip install ".[mujoco]"')


def small(options: Options) -> None:
    compare_on(SMALL, options.size(3000, 5), options)


def compare_on(work: Work, updates: int, options: Options) -> None:
    device = options.device
    ptan2 = functools.partial(ours, updates, device, work)
    rounds = {"ptan2": ptan2, "ptan2 --no-compile": functools.partial(ptan2, compile=False)}
    if work is WIDE:
        rounds["ptan2 --precision float32"] = functools.partial(ptan2, precision="float32")
    if work is SMALL and installed("rltools") and device == "cpu":
        rounds["rltools"] = functools.partial(with_rltools, updates, work)
    if installed("sbx") and device == "cpu":
        rounds["sbx"] = functools.partial(with_sbx, updates, work)
    if installed("stable_baselines3"):
        rounds["stable_baselines3"] = functools.partial(with_sb3, updates, device, work)
    compare(f"SAC on {work.env}, on {device}", "µs per step", rounds, options.repeats)


def ours(updates: int, device: str, work: Work = WIDE, **settings: object) -> float:
    return scripts.per_update(
        scripts.sample("trust_region/04_sac.py"), updates, device, work.weights, env=work.env,
        hidden=(work.width, work.width), batch_size=work.batch, replay_size=CAPACITY, gamma=GAMMA,
        lr=RATE, tau=TAU, warmup=WARMUP, **settings,
    )  # fmt: skip


def with_rltools(updates: int, work: Work) -> float:
    program = _RLTOOLS.format(
        work=work, capacity=CAPACITY, warmup=WARMUP, untimed=UNTIMED, updates=updates
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"rltools failed: {done.stderr}")
    return float(done.stdout.split()[-1]) / updates * 1e6


def with_sb3(updates: int, device: str, work: Work = WIDE) -> float:
    from stable_baselines3 import SAC

    model, cost = time_peer(SAC, updates, device, work)
    nets = model.actor, model.critic
    weights = sum(weight.numel() for net in nets for weight in net.parameters())
    check("stable_baselines3", "the weight count", weights + 1, work.weights)
    return cost


def with_sbx(updates: int, work: Work) -> float:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    from sbx import SAC

    model, cost = time_peer(SAC, updates, "cpu", work)
    nets = model.policy.actor_state.params, model.policy.qf_state.params
    weights = sum(leaf.size for leaf in jax.tree.leaves(nets))
    check("sbx", "the weight count", weights + 1, work.weights)
    return cost


def time_peer(algorithm: Any, updates: int, device: str, work: Work) -> tuple[Any, float]:
    """SBX has stable-baselines3's interface."""
    model = algorithm(
        "MlpPolicy",
        gym.make(work.env),
        learning_rate=RATE,
        buffer_size=CAPACITY,
        learning_starts=WARMUP,
        batch_size=work.batch,
        tau=TAU,
        gamma=GAMMA,
        policy_kwargs={"net_arch": [work.width, work.width]},
        device=device,
    )
    model.learn(WARMUP + UNTIMED)
    started = clock(device)
    model.learn(updates, reset_num_timesteps=False)
    seconds = clock(device) - started
    check(algorithm.__module__, "the update count", model._n_updates, UNTIMED + updates)
    return model, seconds / updates * 1e6
