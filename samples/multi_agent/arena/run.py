"""The settings of a run in a MAgent2 world, and its scores against random play."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, ClassVar

from torch import nn

from arena.worlds import make_world
from ptan2 import agent, nets
from ptan2.errors import InputError
from ptan2.evaluate import Video
from ptan2.experience import MultiAgentSource
from ptan2.run import Count, Fraction, Positive, TaskConfig, TaskRun

__all__ = ["ArenaConfig", "ArenaRun"]


@dataclass
class ArenaConfig(TaskConfig):
    env: str = "forest"
    """The world, which the script sets."""
    steps: Count = 300_000
    """The budget, in steps of the agents that learn."""
    map_size: int = 32
    """The side of the world. The number of agents grows with its area."""
    cycles: Count = 200
    """The time limit of an episode."""
    eval_every: Count = 20_000
    """Steps between evaluations."""
    gamma: Fraction = 0.95
    """The discount per step."""
    n_steps: Count = 3
    """Steps of real reward before the bootstrap."""
    hidden: tuple[int, ...] = (128, 64)
    """The sizes of the fully connected layers."""
    lr: Positive = 1e-3
    """Adam's learning rate."""
    batch_size: Count = 128
    """Records in an update."""
    replay_size: Count = 30_000
    """Records in a buffer."""
    warmup: Count = 2000
    """Steps before the first update."""
    steps_per_update: Count = 16
    """Steps per update."""
    target_period: Count = 100
    """Updates between copies to the target net."""
    eps_final: Fraction = 0.05
    """The share of random actions, once it has fallen from 1."""
    eps_steps: Count = 30_000
    """Steps over which it falls."""

    unused: ClassVar = "env"
    presets: ClassVar = {
        "forest": dict(pass_mark=2.0, pass_margin=2),
        "battle": dict(pass_mark=0.8, pass_margin=0.2, map_size=20, cycles=100),
    }


class ArenaRun(TaskRun[ArenaConfig]):
    """Its net is a `ModuleDict` with a Q-net for each team that learns. Others play at random."""

    def __init__(self, config: ArenaConfig, script: str = "python") -> None:
        super().__init__(config, script)
        with contextlib.closing(self.make_world()) as world:
            members = {name.rpartition("_")[0]: name for name in world.possible_agents}
            self._sights = {team: world.observation_space(one) for team, one in members.items()}
            self._actions = {team: world.action_space(one) for team, one in members.items()}

    def make_world(self, render_mode: str | None = None) -> Any:
        return make_world(self.config.env, self.config.map_size, self.config.cycles, render_mode)

    def make_nets(self, *teams: str) -> nn.ModuleDict:
        """For each team one net, which all of its members share."""

        def q_net(team: str) -> nn.Module:
            cells = int(self._sights[team].low.size)
            layers = nets.MLP(cells, self.config.hidden, int(self._actions[team].n))
            return nn.Sequential(nn.Flatten(), layers)

        return nn.ModuleDict({team: q_net(team) for team in teams}).to(self.device)

    def against_random(self, agents: Mapping[str, agent.BaseAgent]) -> dict[str, agent.BaseAgent]:
        """These teams' agents, and random ones for the rest."""
        return {team: agent.RandomAgent(space) for team, space in self._actions.items()} | {
            **agents
        }

    def score(self, net: Any, seed: int, final: bool) -> list[float]:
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

    def show(self, net: Any) -> dict[str, Any]:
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

    def _source(self, world: Any, q_nets: Any, seed: int) -> MultiAgentSource:
        greedy = {team: agent.GreedyAgent(q_nets[team], device=self.device) for team in q_nets}
        team = list(self._actions)[-1]  # Records are not wanted, and one team's cost least.
        return MultiAgentSource(world, self.against_random(greedy), 1, teams=[team], env_seed=seed)

    def _games(self, q_nets: Any, seed: int) -> list[dict[str, float]]:
        """Each team's mean return in each game, and how many of it were left."""
        games = []
        with contextlib.closing(self.make_world()) as world:
            source = self._source(world, q_nets, seed)
            for _ in range(self.config.eval_episodes):
                returns, left = source.play_episode(), map(world.env.get_num, world.handles)
                games.append(returns | {f"{team} left": next(left) for team in self._actions})
        return games
