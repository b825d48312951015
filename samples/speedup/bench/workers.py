"""PPO on a slow simulator with more and more workers, beside stable-baselines3's SubprocVecEnv."""

import contextlib
import functools
import io
import tempfile
import time
from collections.abc import Callable
from typing import Any

from gymnasium.envs.classic_control import CartPoleEnv
from ignite.engine import Engine, Events

import ptan2
from bench.harness import Options, check, compare, installed

ENVS, ROLLOUT, STEP_SECONDS = 8, 128, 0.005


class SlowCartPole(CartPoleEnv):
    """Each step waits, as for a simulator elsewhere, or else keeps a core busy."""

    def __init__(self, busy: bool) -> None:
        super().__init__()
        self.busy = busy

    def step(self, action: Any) -> Any:
        until = time.process_time() + STEP_SECONDS
        while self.busy and time.process_time() < until:
            pass
        time.sleep(0 if self.busy else STEP_SECONDS)
        return super().step(action)


class Stopwatch:
    """Notes the time at which each rollout is complete."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def note(self) -> None:
        self.times.append(time.perf_counter())

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self.note)


def ours(workers: int, busy: bool, steps: int, stopwatch: Stopwatch) -> None:
    quiet = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.redirect_stdout(quiet),
        contextlib.redirect_stderr(quiet),
    ):
        make = functools.partial(SlowCartPole, busy)
        ptan2.train(
            make, "ppo", steps=steps, workers=workers, eval_episodes=0, handlers=[stopwatch],
            device="cpu", progress=False, out=folder,
        )  # fmt: skip


def theirs(busy: bool, steps: int, stopwatch: Stopwatch) -> None:
    """With the settings of our PPO."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import SubprocVecEnv

    class Timing(BaseCallback):  # type: ignore[misc]
        def _on_step(self) -> bool:
            return True

        def _on_rollout_end(self) -> None:
            stopwatch.note()

    makers: list[Any] = [functools.partial(SlowCartPole, busy)] * ENVS
    with contextlib.closing(SubprocVecEnv(makers)) as envs:
        model = PPO("MlpPolicy", envs, n_steps=ROLLOUT, batch_size=256, n_epochs=5, device="cpu")
        model.learn(steps, Timing())


def run(options: Options) -> None:
    rollouts = options.size(4, least=2)

    def per_step(train: Callable[[int, Stopwatch], None]) -> float:
        """From the end of the first rollout on, so the start of the processes does not count."""
        train(rollouts * ENVS * ROLLOUT, stopwatch := Stopwatch())
        check("A contender", "the number of rollouts", len(stopwatch.times), rollouts)
        seconds = stopwatch.times[-1] - stopwatch.times[0]
        return seconds / ((rollouts - 1) * ENVS * ROLLOUT) * 1e6

    for busy, counts in ((False, (8, 1)), (True, (2, 1))):
        trainers = {f"ptan2, {n} worker(s)": functools.partial(ours, n, busy) for n in counts}
        if installed("stable_baselines3"):
            trainers["stable_baselines3, 8 processes"] = functools.partial(theirs, busy)
        rounds = {name: functools.partial(per_step, train) for name, train in trainers.items()}
        title = f"8 envs that {'compute' if busy else 'wait'} for 5 ms a step"
        compare(title, "µs per step", rounds, options.repeats)
