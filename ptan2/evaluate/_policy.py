"""A trained net with what is needed to use it: its architecture, and how to make its env."""

import functools
import sys
import warnings
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np
from gymnasium import spaces
from torch import nn

from ptan2 import checkpoint, envs, nets
from ptan2._data._random import separate_globals
from ptan2._data._saved_spaces import describe_space, fits
from ptan2._runs._folder import CHECKPOINT, read_config
from ptan2._util import _nest
from ptan2._util._files import PathLike
from ptan2._util._gym_types import Env, Observation, Space
from ptan2._util._named import find_named
from ptan2.agent import BaseAgent, GreedyAgent, RecurrentAgent
from ptan2.devices import Device, pick_device
from ptan2.envs._games import Cast
from ptan2.envs._wrapped import numbered_from, own_action_space, warn_of_statistics
from ptan2.errors import DivergedError, InputError
from ptan2.evaluate._actions import (
    NUMBERED,
    InSpace,
    compound_head,
    ends_in_an_action,
    first_action,
    may_leave,
)
from ptan2.evaluate._guard import refuse_code_in_options, refuse_imports
from ptan2.evaluate._policy_file import (
    INPUTS_BY_BOUNDS,
    INPUTS_BY_DTYPE,
    VERSION,
    SavedPolicy,
    read_policy,
    spaces_in,
)
from ptan2.nets._by_dtype import scale_by_dtype, scales_by_bounds
from ptan2.nets._own import encoders_named_in

POLICY_FILE = "policy.ptan2"
"""The name of the file in a run folder that holds its best policy."""
POLICY_FILES = {"best": POLICY_FILE, "last": "policy-last.ptan2"}

Which = Literal["best", "last"]


class Policy:
    """Acts as a `GreedyAgent` with a copy of `net`, in eval mode and without noise.

    Args:
        action_space: The env's own. The net numbers discrete actions from 0, and the policy from
            that space's `start`. For a Box, the policy keeps its actions within the bounds. For a
            MultiDiscrete the net has a head from `nets.policy_for`, or gives scores of
            [B, choices, parts], padded with -inf.
        observation_space: What the net takes. It is saved, so that `export` needs no env.
        continuous: Whether the net's output is the action, and not a score for each choice. By
            default that follows from `action_space`, or else from the env, or else from the net.
        max_steps: Where its games are cut when it is scored, if not at the usual limit.

    Attributes:
        agent: The same policy for a source.
        env_options: The arguments of `envs.make` that give the observations it was trained on,
            or None if only its script can make them.
    """

    def __init__(
        self,
        net: nn.Module,
        env_options: dict[str, Any] | None = None,
        device: Device = "cpu",
        *,
        continuous: bool | None = None,
        action_space: Space | None = None,
        observation_space: Space | None = None,
        max_steps: int | None = None,
    ) -> None:
        if continuous is None and action_space is None and env_options is not None:
            action_space = _box_of_actions(env_options)
        self.max_steps, self._device = max_steps, device
        self.observation_space, self.action_space = observation_space, action_space
        self.net = nets.plain_copy(net).to(pick_device(device)).eval()
        nets.set_noise(self.net, False)
        recurrent = self.net if isinstance(self.net, nets.Recurrent) else None
        acting = self.net if recurrent is None else recurrent.head
        if continuous is None and action_space is None:
            continuous = ends_in_an_action(self.net)
        continuous = continuous or isinstance(action_space, spaces.Box)
        greedy = GreedyAgent(acting, device, continuous=continuous)
        agent = greedy if recurrent is None else RecurrentAgent(recurrent, greedy, device)
        self._space = action_space if may_leave(self.net, action_space) else None
        self.agent: BaseAgent = agent
        if self._space is not None:
            self.agent = InSpace(agent, self._space, first_action(self.net))
        self._compound = compound_head(self.net) is not None
        self.env_options, self._continuous = env_options, greedy.continuous
        self._folder: Path | None = None  # Where it was loaded from.
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far. Only a recurrent net needs this, before each episode."""
        self._agent_states = [self.agent.initial_state()]

    def __call__(self, observation: Observation) -> Any:
        """The action for one observation: an int, an array, or a dict or tuple of them.

        Given a batch, and knowing its observation space, it does what `act` does.
        """
        self._require_one_team()
        if _is_batch(observation, self.observation_space):
            return self.act(observation)
        actions = self.act([observation])
        if self._compound:
            return actions[0]
        return actions[0, ...] if self._continuous else actions[0].tolist()

    def act(self, observations: Observation) -> Any:
        """An action for each of a list of observations, or of a batch as a vector env gives it.

        A recurrent net keeps a memory for each place in the batch, until `reset`.
        """
        self._require_one_team()
        is_list = isinstance(observations, list)
        count = len(observations if is_list else _nest.leaves(observations)[0])
        if not count:
            raise InputError("act needs at least one observation.")
        if len(self._agent_states) != count:
            self._agent_states = [self.agent.initial_state() for _ in range(count)]
        batch = _nest.Batched(observations) if type(observations) is tuple else observations
        try:
            actions, self._agent_states = self.agent(batch, self._agent_states)
        except DivergedError:
            leaves = map(np.asarray, _nest.leaves(_nest.stack(batch) if is_list else batch))
            if all(leaf.dtype.kind != "f" or np.isfinite(leaf).all() for leaf in leaves):
                raise
            raise InputError("The observation holds a NaN or an infinite number.") from None
        return actions

    @functools.cached_property
    def teams(self) -> dict[str, "Policy"]:
        """If it is of a game with several teams, a policy for one member of each. Else none."""
        if not isinstance(self.net, nets.ByTeam):
            return {}
        observations, actions = cast(Any, (self.observation_space, self.action_space))
        return {
            name: Policy(
                net,
                device=self._device,
                observation_space=observations[name],
                action_space=actions[name],
            )
            for name, net in zip(self.net.names, self.net.nets, strict=True)
        }

    @property
    def takes_masks(self) -> bool:
        """Whether each observation must come with its action mask."""
        return any(getattr(layer, "takes_masks", False) for layer in self.net.modules())

    def agents_for(self, game: Cast) -> dict[str, BaseAgent]:
        """An agent for each team of a game. A policy for one team plays all of them."""
        agents = {}
        for name, team in game.teams.items():
            if self.teams and name not in self.teams:
                raise InputError(f"This policy has the teams {list(self.teams)}, and not {name!r}.")
            own = self.teams.get(name, self)
            pairs = (
                (own.observation_space, team.observation_space),
                (own.action_space, team.own_actions),
            )
            for trained, found in pairs:
                if trained is not None and not fits(trained, found):
                    raise InputError(
                        f"The policy is for {trained!s:.100}, but {name} has {found!s:.100}."
                    )
            agents[name] = own.agent_for(team.action_space)
        return agents

    def _require_one_team(self) -> None:
        if self.teams:
            raise InputError(
                f"This policy has a net for each of the teams {', '.join(self.teams)}. Choose one, "
                "with --team or as policy.teams[name]."
            )

    def agent_for(self, action_space: Space | None) -> BaseAgent:
        """`agent` for an env that may number its actions otherwise, as `envs.make` does."""
        self._require_one_team()
        if self.action_space is None and isinstance(action_space, spaces.Box):
            return Policy(self.net, None, self._device, action_space=action_space).agent
        agent = self.agent
        return agent.numbered_as(action_space) if isinstance(agent, InSpace) else agent

    def make_env(self, render_mode: str | None = None) -> Env:
        """The env that it was trained on, which takes the actions that this policy gives."""
        if self.env_options is None:
            raise InputError("No id can make this policy's env. Use --play with its script.")
        if self._folder is not None:
            refuse_code_in_options(self._folder, self.env_options)
        env = envs.make(**self.env_options, render_mode=render_mode)
        warn_of_statistics(env)
        return numbered_from(env, self._space.start) if isinstance(self._space, NUMBERED) else env

    def _spaces(self) -> tuple[Space, Space | None]:
        """Of observations and of actions. If it was not given them, they are those of its env."""
        if self.observation_space is not None:
            return self.observation_space, self.action_space
        with closing(self.make_env()) as env:
            actions = own_action_space(env) if self.action_space is None else self.action_space
            return env.observation_space, actions

    def save(self, path: PathLike) -> None:
        """Write a policy file. It warns, and says why, if the file alone cannot rebuild the net."""
        try:
            blueprint = nets.blueprint_of(self.net, strict=True)
        except InputError as error:
            blueprint = None
            warnings.warn(
                f"Only the weights of this net are saved. {error} To load it, use --play with "
                "the script that trained it, or pass net= to load_policy.",
                stacklevel=2,
            )
        if blueprint is not None and self.observation_space is not None:
            blueprint["spaces"] = {
                "observation": describe_space(self.observation_space),
                "action": describe_space(self.action_space),
            }
        saved: SavedPolicy = {
            "acting": {
                "version": VERSION,
                "kind": "continuous" if self._continuous else "greedy",
                "action_space": describe_space(self._space),
                "inputs": INPUTS_BY_BOUNDS if scales_by_bounds(self.net) else INPUTS_BY_DTYPE,
                "max_steps": self.max_steps,
            },
            "blueprint": blueprint,
            "weights": self.net.state_dict(),
            "env": self.env_options,
        }
        checkpoint.write(path, saved)


def load_policy(
    path: PathLike, device: Device = "cpu", net: nn.Module | None = None, policy: Which = "best"
) -> Policy:
    """The best or the last policy of a run folder, or the one in a policy file.

    The net is rebuilt from the file if it is made of ptan2's layers, torch's common ones, or
    `nets.Layer`s of your own that you have imported. For any other net, pass a `net` to load the
    weights into.
    """
    path, saved = read_policy_of(Path(path), policy)
    observation_space, action_space = spaces_in(path, saved)
    net = _rebuild(path, saved) if net is None else net
    acting = saved["acting"]
    by_dtype = acting["inputs"] == INPUTS_BY_DTYPE
    try:
        nets.load_weights(net, saved["weights"])
    except InputError as error:
        message = f"The weights in {path} do not match this net: {error}"
        if by_dtype and scales_by_bounds(net):  # Its images may have their channels elsewhere.
            message += " If 0.1.0 trained it, give encoder_for nets.with_old_inputs(space)."
        raise InputError(message) from error
    if by_dtype:
        scale_by_dtype(net)
    loaded = Policy(
        net,
        saved["env"],
        device,
        continuous=acting["kind"] == "continuous",
        action_space=action_space,
        observation_space=observation_space,
        max_steps=acting["max_steps"] if "max_steps" in acting else _limit_of_run(path.parent),
    )
    loaded._folder = path.parent.resolve()
    return loaded


def read_policy_of(path: Path, which: Which) -> tuple[Path, SavedPolicy]:
    """The file that `path` stands for, and what it holds."""
    if which not in POLICY_FILES:
        raise InputError(f"policy must be best or last, not {which!r}.")
    if not path.is_dir():
        if which != "best":
            raise InputError(f"Only a run's folder has a last policy, and {path} is no folder.")
        return path, read_policy(path)
    file = path / POLICY_FILES[which]
    if file.exists():
        return file, read_policy(file)
    if which == "last" and (path / CHECKPOINT).exists():  # Up to 0.2.0 it was kept only there.
        file, best = read_policy_of(path, "best")
        with suppress(LookupError, TypeError):
            return file, best | {"weights": checkpoint.read(path / CHECKPOINT)["parts"]["net"]}
    raise InputError(f"{path} has no {POLICY_FILES[which]}: no run has saved a policy there.")


def _is_batch(observation: Any, space: Space | None) -> bool:
    """Whether it has one dimension more than the observations of `space`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        if isinstance(observation, list) and observation:
            return isinstance(observation[0], dict if isinstance(space, spaces.Dict) else tuple)
        key: Any = next(iter(space.keys())) if isinstance(space, spaces.Dict) else 0
        with suppress(LookupError, TypeError):
            return _is_batch(observation[key], space[key])
        return False
    shape = getattr(space, "shape", None)
    return shape is not None and np.shape(observation)[1:] == shape and np.ndim(observation) > 0


def _box_of_actions(env_options: dict[str, Any]) -> Space | None:
    """The env's action space, if that is a Box and the env can be made with no new import."""
    named = [env_options.get("env_id", ""), *env_options.get("wrapper", ())]
    if any(":" in name and name.partition(":")[0] not in sys.modules for name in named):
        return None
    with suppress(InputError), separate_globals(0), closing(envs.make(**env_options)) as env:
        if isinstance(env.action_space, spaces.Box):
            return env.action_space
    return None


def _limit_of_run(folder: Path) -> Any:
    """For a file that does not hold its own. It may lie beside any program's config.json."""
    with suppress(InputError):
        return read_config(folder)["settings"].get("eval_max_steps")
    return None


def _rebuild(path: Path, saved: SavedPolicy) -> nn.Module:
    if saved["blueprint"] is None:
        raise InputError(
            f"The net in {path} has layers of its own, or was changed after it was made. Use "
            "--play with the script that trained it, or pass net= to load_policy. A file can "
            "rebuild only a nets.Layer whose arguments are plain values or other such layers."
        )
    try:
        for name in encoders_named_in(saved["blueprint"]):
            refuse_imports(path.parent, "encoder", [name])
            if not name.startswith("__main__:"):
                find_named(name, "encoder")
        return nets.from_blueprint(saved["blueprint"], saved["weights"])
    except InputError as error:
        raise InputError(f"The net in {path} cannot be rebuilt. {error}") from error
