"""A task that scores a net by the scrambles that it solves, and the settings of that."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import nn

from cubing.cube import cube_named
from cubing.search import Guess, blind, guided_by, solve, think
from ptan2.run import Count, Task, TaskConfig

__all__ = ["CubeConfig", "CubeTask"]


@dataclass
class CubeConfig(TaskConfig):
    env: str = "2x2"
    """The cube: 2x2 or 3x3."""
    steps: Count = 2_000_000  # The budget, in scrambled states that are learned from.
    eval_every: Count = 500_000  # States between evaluations.
    eval_episodes: Count = 100  # Scrambles in an evaluation.
    scramble: Count = 10  # The length of each of those scrambles, in quarter and half turns.
    search: Count = 5000  # The most states that a search may look at.

    unused: ClassVar = "video eval_from"


class CubeTask(Task[CubeConfig]):
    """Its score is the share of fresh scrambles that the net's search solves."""

    def __init__(self, config: CubeConfig, device: torch.device) -> None:
        super().__init__(config, device)
        self.cube = cube_named(config.env)

    def score(self, net: nn.Module, seed: int, final: bool) -> list[float]:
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

    def show(self, net: nn.Module) -> dict[str, str | None]:
        config = self.config
        scramble = self.cube.scramble(config.scramble, np.random.default_rng(config.seed))
        solution = solve(self.cube, scramble, guided_by(net), config.search)
        print(f"Scramble: {scramble}\nSolution: {'none found' if solution is None else solution}")
        return {"scramble": scramble, "solution": solution}

    def _without_search(self, net: nn.Module, scrambles: list[str]) -> float:
        states = np.array([self.cube.after(one) for one in scrambles])
        done = self.cube.is_solved(states)
        for _ in range(4 * self.config.scramble):
            states = self.cube.turn(states, think(net, states)[1].argmax(dim=1).cpu().numpy())
            done |= self.cube.is_solved(states)
        return float(done.mean())
