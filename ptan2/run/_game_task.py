"""`GameTask`: a PettingZoo env, which a recipe then plays as it would any other."""

import math
from collections.abc import Callable
from typing import Any

import torch
from gymnasium import spaces
from torch import nn

from ptan2 import envs, nets
from ptan2._util._gym_types import Env, Space
from ptan2.collect._game_stepper import GameStepper
from ptan2.collect._lineup import Lineup
from ptan2.envs._games import Cast
from ptan2.envs._stand_in import StandIn
from ptan2.errors import InputError
from ptan2.evaluate import Evaluation, Policy
from ptan2.evaluate._games import Referee
from ptan2.run import _provenance
from ptan2.run._config import flag_of
from ptan2.run._env_task import Config
from ptan2.run._envs import MakeEnv, by_name, env_arguments
from ptan2.run._facts import EnvFacts
from ptan2.run._fine_tuning import refuse_other_spaces
from ptan2.run._gym_task import GymTask, Net
from ptan2.run._opponents import OpponentPool

_NEED_GYMNASIUM = (
    "workers", "wrapper", "eval_env", "eval_env_kwargs", "eval_wrapper", "info_keys", "clip_reward",
    "dataset", "demos", "ignore_terminations",
)  # fmt: skip


class GameTask(GymTask[Config]):
    """A step is one action of one member that learns, and an episode is one member's life.

    Args:
        game: A first copy, which it keeps for evaluation.
    """

    def __init__(
        self, config: Config, device: torch.device, game: Any, make_env: MakeEnv | None
    ) -> None:
        self._game, self._options = game, env_arguments(config, make_env)
        _refuse_settings(config)
        self._cast = cast = Cast(game, config.masks)
        self._lineup = Lineup(cast.teams, config.masks)
        self._referee = Referee(game, cast, config.eval_max_steps)
        super().__init__(config, device)
        self.sources = _provenance.of_env(game.unwrapped, [config.env], make_env)
        # Beating a weak rival more often is no sign of playing better.
        self.prefers_latest = rivals = self._referee.has_rivals
        self.may_compile = len(cast.teams) == 1
        self._pool: OpponentPool | None = None
        if cast.turn_based:
            self._pool = OpponentPool(self.action_space, self.policy, rivals)
        self.remarks.append(_describe(cast))
        if rivals:
            self.remarks.append("The agents are rivals, so scores are against random play.")

    def _refuse_idle_settings(self) -> None:
        """The game is made with its arguments, and its teams apply the masks."""

    def make_env(self, render_mode: str | None = None) -> Env:
        both = self._lineup.observation_space, self._lineup.action_space
        return StandIn(*both, "This needs a Gymnasium env, and cannot go with a PettingZoo one.")

    @property
    def make_envs(self) -> Callable[..., Any]:
        """Call it for a stepper of as many copies of the game as it takes to seat `--n-envs`."""
        return self._make_stepper

    def _make_stepper(self, count: int | None = None) -> GameStepper:
        self._gave_out_envs, cast = True, self._cast
        copies = math.ceil((count or self.config.n_envs) / (1 if self._pool else cast.starters))
        games = [envs.make_game(**self._options) for _ in range(copies)]
        if len({id(game.unwrapped) for game in (self._game, *games)}) <= copies:
            raise InputError("The function gave the same env twice. It must make a new one.")
        return GameStepper(games, cast, self._lineup, self._pool)

    def for_each_team(self, make_net: Callable[[], Net]) -> Net | nets.ByTeam:
        if len(self._cast.teams) == 1:
            return make_net()
        joint, made = (self.observation_space, self.action_space), nn.ModuleList()
        for team in self._cast.teams.values():
            self.observation_space, self.action_space = team.observation_space, team.action_space
            made.append(make_net())
        self.observation_space, self.action_space = joint
        if isinstance(made[0], nets.Recurrent):
            raise InputError("+memory takes an env with one team, and this one has several.")
        return nets.ByTeam(list(self._cast.teams), made)

    def saved_parts(self, net: nn.Module) -> dict[str, object]:
        if self._pool is None:
            return {}
        self._pool.net = net
        return {"opponents": self._pool}

    def policy(self, net: nn.Module) -> Policy:
        observations, actions = self._spaces_of_policy()
        return Policy(
            net,
            by_name(self._options),
            self.device,
            continuous=False,
            observation_space=observations,
            action_space=actions,
            max_steps=self.config.eval_max_steps,
        )

    def _spaces_of_policy(self) -> tuple[Space, Space]:
        """The one team's, or dicts with each team's."""
        teams = self._cast.teams
        observations = spaces.Dict([(name, one.observation_space) for name, one in teams.items()])
        actions = spaces.Dict([(name, one.own_actions) for name, one in teams.items()])
        first, *others = teams
        return (observations, actions) if others else (observations[first], actions[first])

    def _take_spaces(self, facts: EnvFacts) -> None:
        refuse_other_spaces(self.config, *self._spaces_of_policy())
        self.observation_space, self.action_space = facts.observations, facts.actions

    def _measure(self, policy: Policy, episodes: int, seed: int) -> Evaluation:
        pool = self._pool.agents if self._pool else ()
        return self._referee.score(policy.agents_for(self._cast), episodes, seed, pool)

    def _make_shown(self, render_mode: str | None) -> Any:
        return envs.make_game(**self._options, render_mode=render_mode)

    def close(self) -> None:
        self._game.close()


def _refuse_settings(config: Any) -> None:
    if not config.handles_games or "+her" in getattr(config, "agent", ""):
        raise InputError(
            f"{config.env} is a PettingZoo env. Of the agents of ptan2 train, ppo and the DQN "
            "agents take it, without +her."
        )
    given = [name for name in _NEED_GYMNASIUM if getattr(config, name, None)]
    if given := given + ["bonus"] * (getattr(config, "bonus", "none") != "none"):
        raise InputError(f"{flag_of(given[0])} needs a Gymnasium env, and not a PettingZoo one.")


def _describe(cast: Cast) -> str:
    if cast.turn_based:
        return "One net learns every seat, by playing with its earlier selves."
    if len(cast.teams) == 1:
        return "All agents are one team, and share a net."
    return f"Each of these teams has a net of its own: {', '.join(cast.teams)}."
