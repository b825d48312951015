"""The settings of a run on a cube, its training states, and its score."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cubing.cube import Cube
from cubing.search import Guess, blind, guided_by, search, think
from ptan2.errors import InputError
from ptan2.run import Count, Positive, TaskConfig, TaskRun

__all__ = ["CubeConfig", "CubeRun", "Scrambles", "cube_named", "solve"]

_SIZES = {"2x2": 2, "3x3": 3}


def cube_named(name: str) -> Cube:
    if name not in _SIZES:
        raise InputError(f"The cube must be 2x2 or 3x3, not {name!r}.")
    return Cube(_SIZES[name])


def solve(cube: Cube, scramble: str, guess: Guess, budget: int) -> str | None:
    """A solution, checked by applying it after the scramble to a solved cube."""
    moves = search(cube, cube.after(scramble), guess, budget)
    if moves is None:
        return None
    solution = " ".join(moves)
    if not cube.is_solved(cube.after(f"{scramble} {solution}")):
        raise RuntimeError(f"The search's answer {solution} does not solve {scramble}.")
    return solution


@dataclass
class CubeConfig(TaskConfig):
    env: str = "2x2"
    """2x2 or 3x3."""
    steps: Count = 2_000_000
    """The budget, in scrambled states that are learned from."""
    eval_every: Count = 500_000
    """States between evaluations."""
    eval_episodes: Count = 100
    """Scrambles in an evaluation."""
    scramble: Count = 10
    """Their length, in quarter and half turns."""
    search: Count = 5000
    """The states that a search may look at."""
    depth: Count = 14
    """Training states are up to this many quarter turns from solved."""
    walks: Count = 32
    """Random walks of that length in a batch."""
    hidden: tuple[int, ...] = (256, 256)
    """The sizes of the fully connected layers."""
    lr: Positive = 2e-3
    """Adam's learning rate."""

    unused: ClassVar = "video eval_from"
    presets: ClassVar = {
        "2x2": dict(pass_mark=0.9, pass_margin=0.06),
        "3x3": dict(depth=12, scramble=7, search=10_000, eval_every=1_000_000),
    }


class Scrambles:
    """Endless (states, quarter turns that made each), along random walks away from solved."""

    def __init__(self, cube: Cube, walks: int, depth: int, seed: int) -> None:
        self._cube, self._walks, self._depth = cube, walks, depth
        self._random = np.random.default_rng(seed)
        self.env_steps = 0

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        count = len(self._cube.moves)
        while True:
            states = [np.tile(self._cube.solved, (self._walks, 1))]
            moves = self._random.integers(count, size=self._walks)
            for _ in range(self._depth):
                # A move's inverse is its neighbour in the list. Take any other.
                moves = ((moves ^ 1) + self._random.integers(1, count, self._walks)) % count
                states.append(self._cube.turn(states[-1], moves))
            self.env_steps += self._walks * self._depth
            yield np.concatenate(states[1:]), np.arange(1, self._depth + 1).repeat(self._walks)

    def pop_rewards_steps(self) -> list[tuple[float, int]]:
        """Nothing is played, so there are no episodes to report."""
        return []

    def state_dict(self) -> dict[str, Any]:
        return {"env_steps": self.env_steps, "random": self._random.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env_steps, self._random.bit_generator.state = state["env_steps"], state["random"]


class CubeRun(TaskRun[CubeConfig]):
    """Its score is the share of fresh scrambles that the net's search solves."""

    def __init__(self, config: CubeConfig, script: str = "python") -> None:
        super().__init__(config, script)
        self.cube = cube_named(config.env)

    def score(self, net: Any, seed: int, final: bool) -> list[float]:
        config, random = self.config, np.random.default_rng(seed)
        scrambles = [
            self.cube.scramble(config.scramble, random) for _ in range(config.eval_episodes)
        ]

        def solved(guess: Guess) -> list[float]:
            solutions = (solve(self.cube, one, guess, config.search) for one in scrambles)
            return [float(solution is not None) for solution in solutions]

        if final:
            self.figures["Blind search"] = float(np.mean(solved(blind)))
            self.figures["The policy alone"] = self._without_search(net, scrambles)
        return solved(guided_by(net))

    def show(self, net: Any) -> dict[str, Any]:
        config = self.config
        scramble = self.cube.scramble(config.scramble, np.random.default_rng(config.seed))
        solution = solve(self.cube, scramble, guided_by(net), config.search)
        print(f"Scramble: {scramble}\nSolution: {'none found' if solution is None else solution}")
        return {"scramble": scramble, "solution": solution}

    def _without_search(self, net: Any, scrambles: list[str]) -> float:
        states = np.array([self.cube.after(one) for one in scrambles])
        done = self.cube.is_solved(states)
        for _ in range(4 * self.config.scramble):
            states = self.cube.turn(states, think(net, states)[1].argmax(dim=1).cpu().numpy())
            done |= self.cube.is_solved(states)
        return float(done.mean())
