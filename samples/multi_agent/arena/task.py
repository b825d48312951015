"""The settings of a MAgent2 world, and a task that scores its teams against random play."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

import torch
from torch import nn

from arena.worlds import make_world
from ptan2 import agent, experience
from ptan2.errors import InputError
from ptan2.evaluate import Video
from ptan2.run import Count, Task, TaskConfig

__all__ = ["ArenaConfig", "ArenaTask"]

QNets = nn.ModuleDict | Mapping[str, nn.Module]


@dataclass
class ArenaConfig(TaskConfig):
    env: str = "forest"
    """The world, which the script sets."""
    steps: Count = 300_000  # The budget, in steps of the agents that learn.
    map_size: int = 32  # The side of the world. The number of agents grows with its area.
    cycles: Count = 200  # An episode is truncated once every agent has had this many steps.
    eval_every: Count = 20_000  # Steps between evaluations.

    unused: ClassVar = "env"


class ArenaTask(Task[ArenaConfig]):
    """Its net is a `ModuleDict` with a Q-net for each team that learns. Others play at random.

    Attributes:
        observation_sizes: For each team, how many numbers one of its members sees.
        action_counts: For each team, how many actions one of its members has.
    """

    def __init__(self, config: ArenaConfig, device: torch.device) -> None:
        super().__init__(config, device)
        with contextlib.closing(self.make_world()) as world:
            members = {name.rpartition("_")[0]: name for name in world.possible_agents}
            views = {team: world.observation_space(one) for team, one in members.items()}
            self._actions = {team: world.action_space(one) for team, one in members.items()}
        self.observation_sizes = {team: int(space.low.size) for team, space in views.items()}
        self.action_counts = {team: int(space.n) for team, space in self._actions.items()}

    def make_world(self, render_mode: str | None = None) -> Any:
        """The config's world, as a PettingZoo parallel env."""
        return make_world(self.config.env, self.config.map_size, self.config.cycles, render_mode)

    def against_random(self, agents: Mapping[str, agent.BaseAgent]) -> dict[str, agent.BaseAgent]:
        """These teams' agents, and random ones for the rest."""
        at_random = {team: agent.RandomAgent(space) for team, space in self._actions.items()}
        return {**at_random, **agents}

    def score(self, net: nn.ModuleDict, seed: int, final: bool) -> list[float]:
        """In a battle, 1 for a win. In the forest, the tigers' return over that of random ones."""
        if self.config.env == "battle":
            return [float(game["red left"] > game["blue left"]) for game in self._games(net, seed)]
        hunts = self._games({"tiger": net["tiger"]}, seed)
        if final and "deer" in net:
            for name, games in (("Random", hunts), ("Trained", self._games(net, seed))):
                self.figures[f"{name} deer's return"] = fmean(game["deer"] for game in games)
        usual = fmean(game["tiger"] for game in self._games({}, seed))
        if not usual:
            raise InputError("Random tigers never bite here, so there is no score. Raise --cycles.")
        self.figures["Random tigers' return"] = usual
        return [game["tiger"] / usual for game in hunts]

    def show(self, net: nn.ModuleDict) -> dict[str, float]:
        config = self.config
        with contextlib.ExitStack() as stack:
            world = stack.enter_context(
                contextlib.closing(self.make_world("rgb_array" if config.video else None))
            )
            source = self._source(world, net, config.seed)
            if config.video:
                video = stack.enter_context(contextlib.closing(Video(config.video, fps=10)))
                scores = source.play_episode(lambda: video.add(world.render()))
            else:
                scores = source.play_episode()
        print("Mean returns:", ", ".join(f"{team} {score:.2f}" for team, score in scores.items()))
        return scores

    def _source(self, world: Any, q_nets: QNets, seed: int) -> experience.MultiAgentSource:
        greedy = {team: agent.GreedyAgent(net) for team, net in q_nets.items()}
        team = list(self._actions)[-1]  # No records are needed, so only one team makes them.
        players = self.against_random(greedy)
        return experience.MultiAgentSource(world, players, 1, teams=[team], env_seed=seed)

    def _games(self, q_nets: QNets, seed: int) -> list[dict[str, float]]:
        """Each team's mean return in each game, and how many of it were left."""
        games = []
        with contextlib.closing(self.make_world()) as world:
            source = self._source(world, q_nets, seed)
            for _ in range(self.config.eval_episodes):
                returns, left = source.play_episode(), map(world.env.get_num, world.handles)
                games.append(returns | {f"{team} left": next(left) for team in self._actions})
        return games
