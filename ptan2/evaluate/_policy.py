"""A trained net with what is needed to use it: its architecture, and how to make its env."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

from gymnasium import spaces
from torch import nn

from ptan2 import checkpoint, envs, nets
from ptan2._util._files import PathLike, check_version
from ptan2.agent import BaseAgent, GreedyAgent, RecurrentAgent
from ptan2.devices import Device, pick_device
from ptan2.envs._wrapped import numbered_from, own_action_space, warn_of_statistics
from ptan2.errors import InputError
from ptan2.evaluate._actions import NUMBERED, InSpace, compound_head, first_action, may_leave
from ptan2.evaluate._guard import refuse_code_in_options
from ptan2.evaluate._spaces import describe_space, space_from

POLICY_FILE = "policy.ptan2"
"""The name of the file in a run folder that holds its best policy."""

_NEWEST_VERSION = 2
# Release 0.1.0 would hand these keywords of `envs.make` on to the env.
_NEW_ENV_OPTIONS = {"env_kwargs", "wrapper", "masks", "protocol"}


class Policy:
    """Acts as a `GreedyAgent` with a copy of `net`, in eval mode and without noise.

    Args:
        action_space: The env's own. The net numbers discrete actions from 0, and the policy from
            that space's `start`. For a Box, the policy keeps its actions within the bounds. For a
            MultiDiscrete the net has a head from `nets.policy_for`, or gives scores of
            [B, choices, parts], padded with -inf.
        observation_space: What the net takes. It is saved, so that `export` needs no env.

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
        continuous: bool = False,
        action_space: spaces.Space[Any] | None = None,
        observation_space: spaces.Space[Any] | None = None,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.net = nets.plain_copy(net).to(pick_device(device)).eval()
        nets.set_noise(self.net, False)
        recurrent = self.net if isinstance(self.net, nets.Recurrent) else None
        acting = self.net if recurrent is None else recurrent.head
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

    def __call__(self, observation: Any) -> Any:
        """The action for one observation: an int, an array, or a dict or tuple of them."""
        actions, self._agent_states = self.agent([observation], self._agent_states)
        if self._compound:
            return actions[0]
        return actions[0, ...] if self._continuous else actions[0].tolist()

    def agent_for(self, action_space: spaces.Space[Any]) -> BaseAgent:
        """`agent` for an env that may number its actions otherwise, as `envs.make` does."""
        agent = self.agent
        return agent.numbered_as(action_space) if isinstance(agent, InSpace) else agent

    def make_env(self, render_mode: str | None = None) -> Any:
        """The env that it was trained on, which takes the actions that this policy gives."""
        if self.env_options is None:
            raise InputError("No id can make this policy's env. Use --play with its script.")
        if self._folder is not None:
            refuse_code_in_options(self._folder, self.env_options)
        env = envs.make(**self.env_options, render_mode=render_mode)
        warn_of_statistics(env)
        return numbered_from(env, self._space.start) if isinstance(self._space, NUMBERED) else env

    def _spaces(self) -> tuple[Any, Any]:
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
        acting: Any = "continuous" if self._continuous else "greedy"
        new_env = not _NEW_ENV_OPTIONS.isdisjoint(self.env_options or {})
        if self._space is not None or new_env or nets.version_needed(self.net, blueprint) > 1:
            # The version goes here, as release 0.1.0 then asks its user to upgrade.
            space = None if self._space is None else describe_space(self._space)
            inputs = nets.version_needed(self.net)
            acting = {"version": 2, "kind": acting, "action_space": space, "inputs": inputs}
        if blueprint is not None and self.observation_space is not None:
            # Here, release 0.1.0 passes over them, and so can still read the file.
            blueprint["spaces"] = {
                "observation": describe_space(self.observation_space),
                "action": describe_space(self.action_space),
            }
        saved = {
            "acting": acting,
            "blueprint": blueprint,
            "weights": self.net.state_dict(),
            "env": self.env_options,
        }
        checkpoint.write(path, saved)


def load_policy(path: PathLike, device: Device = "cpu", net: nn.Module | None = None) -> Policy:
    """The best policy of a run folder, or the one in a policy file.

    The net is rebuilt from the file if it is made of ptan2's layers, torch's common ones, or
    `nets.Layer`s of your own that you have imported. For any other net, pass a `net` to load the
    weights into.
    """
    path = Path(path)
    if path.is_dir():
        path /= POLICY_FILE
        if not path.exists():
            raise InputError(
                f"{path.parent} has no {POLICY_FILE}: no run has saved a policy there."
            )
    saved = _read(path)
    inputs, kind, space = _acting_in(path, saved["acting"])
    net = _rebuild(path, saved) if net is None else net
    try:
        nets.load_weights(net, saved["weights"], inputs=inputs)
    except InputError as error:
        raise InputError(f"The weights in {path} do not match this net: {error}") from error
    observation_space, action_space = _spaces_in(path, saved["blueprint"])
    policy = Policy(
        net,
        saved["env"],
        device,
        continuous=kind == "continuous",
        action_space=action_space if space is None else space,
        observation_space=observation_space,
    )
    policy._folder = path.parent.resolve()
    return policy


def _read(path: Path) -> dict[str, Any]:
    saved = checkpoint.read(path)
    if not isinstance(saved, dict) or saved.keys() != {"acting", "blueprint", "weights", "env"}:
        raise InputError(f"{path} is a ptan2 file, but not a policy.")
    weights, env = saved["weights"], saved["env"]
    if not (isinstance(weights, dict) and all(isinstance(name, str) for name in weights)):
        raise InputError(f"{path} is damaged: its weights have no names.")
    if not (env is None or (isinstance(env, dict) and isinstance(env.get("env_id"), str))):
        raise InputError(f"{path} is damaged: its env has no id.")
    if env is not None:
        wrappers = env.get("wrapper", ())
        if not (isinstance(wrappers, list | tuple) and all(isinstance(w, str) for w in wrappers)):
            raise InputError(f"{path} is damaged: its env's wrappers are not a list of names.")
    return saved


def _acting_in(path: Path, acting: Any) -> tuple[int, str, Any]:
    """The version of the net's inputs, the way in which its net acts, and any action space."""
    fields = acting if isinstance(acting, dict) else {"version": 1, "kind": acting}
    check_version(path, fields.get("version"), _NEWEST_VERSION)
    kind, space = fields.get("kind"), fields.get("action_space")
    if not isinstance(kind, str) or kind not in ("greedy", "continuous"):
        raise InputError(f"{path} acts in an unknown way, {kind!r}. Upgrade ptan2.")
    return fields.get("inputs", 1), kind, _space_in(path, space, "action")


def _spaces_in(path: Path, blueprint: Any) -> list[Any]:
    """The observation space and the action space, or None for one that was not saved."""
    saved = blueprint.get("spaces", {}) if isinstance(blueprint, dict) else {}
    if not isinstance(saved, dict):
        raise InputError(f"{path} is damaged: its spaces cannot be read.")
    return [_space_in(path, saved.get(name), name) for name in ("observation", "action")]


def _space_in(path: Path, saved: Any, name: str) -> Any:
    try:
        return None if saved is None else space_from(saved)
    except (AssertionError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged: its {name} space cannot be read.") from error


def _rebuild(path: Path, saved: dict[str, Any]) -> nn.Module:
    if saved["blueprint"] is None:
        raise InputError(
            f"The net in {path} has layers of its own. Use --play with the script that trained "
            "it, or pass net= to load_policy. A file can rebuild only a nets.Layer whose "
            "arguments are plain values or other such layers."
        )
    try:
        net = nets.from_blueprint(saved["blueprint"], saved["weights"])
    except InputError as error:
        raise InputError(f"The net in {path} cannot be rebuilt. {error}") from error
    if not isinstance(net, nn.Module):
        raise InputError(f"{path} is damaged: its blueprint is not a net.")
    return net
