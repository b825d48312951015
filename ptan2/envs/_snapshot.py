"""Saving an env in the middle of an episode, where that can be done exactly.

Being picklable is not enough: ALE, Box2D and MuJoCo envs pickle without complaint and come back
as new. So each layer of an env must have `state_dict`, or be known to keep its state in the
attributes that are listed here.
"""

import functools
import hashlib
import json
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium.vector import SyncVectorEnv, VectorWrapper

from ptan2._data import _migrations
from ptan2._data._protocols import State
from ptan2._data._state import pack, unpack
from ptan2._util import _checks
from ptan2._util._gym_types import Space
from ptan2.envs._elsewhere import Elsewhere
from ptan2.envs._info_log import Watched

_CLASSIC = "gymnasium.envs.classic_control"
_TEXT = "gymnasium.envs.toy_text"
_ATTRIBUTES = {
    f"{_CLASSIC}.acrobot.AcrobotEnv": "state",
    f"{_CLASSIC}.cartpole.CartPoleEnv": "state steps_beyond_terminated",
    f"{_CLASSIC}.cartpole.CartPoleVectorEnv": "state steps prev_done low high",
    f"{_CLASSIC}.continuous_mountain_car.Continuous_MountainCarEnv": "state",
    f"{_CLASSIC}.mountain_car.MountainCarEnv": "state",
    f"{_CLASSIC}.pendulum.PendulumEnv": "state last_u",
    f"{_TEXT}.blackjack.BlackjackEnv": (
        "dealer player dealer_top_card_suit dealer_top_card_value_str"
    ),
    f"{_TEXT}.cliffwalking.CliffWalkingEnv": "s lastaction",
    f"{_TEXT}.frozen_lake.FrozenLakeEnv": "s lastaction",
    f"{_TEXT}.taxi.TaxiEnv": "s lastaction fickle_step taxi_orientation",
    "gymnasium.vector.sync_vector_env.SyncVectorEnv": "_env_obs _autoreset_envs",
    "gymnasium.wrappers.common.OrderEnforcing": "_has_reset",
    "gymnasium.wrappers.common.PassiveEnvChecker": "checked_reset checked_step checked_data_reuse",
    "gymnasium.wrappers.common.TimeLimit": "_elapsed_steps",
    "gymnasium.wrappers.transform_observation.FlattenObservation": "",
    "ptan2.envs._hidden.CartPoleNoVelocity": "state steps_beyond_terminated",
    "ptan2.envs._wrappers.ClipActions": "",
    "ptan2.envs._wrappers.ClipReward": "",
    "ptan2.envs._wrappers.ImageToPyTorch": "",
    "ptan2.envs._wrappers.ZeroBasedActions": "",
    "ptan2.envs._wrappers._NoTerminations": "",
    "ptan2.envs._wrappers._NoVectorTerminations": "",
}
# What those envs are made with. A checkpoint has a hash of each, to notice an env that was made
# with other arguments, or at random, as a FrozenLake without a map is.
_SETTINGS = """
    desc P initial_state_distrib fickle_passenger fickle_probability natural sab
    gravity masscart masspole length force_mag tau kinematics_integrator _sutton_barto_reward
    theta_threshold_radians x_threshold g m l dt max_speed max_torque
    force power min_position max_position goal_position goal_velocity
    LINK_LENGTH_1 LINK_LENGTH_2 LINK_MASS_1 LINK_MASS_2 torque_noise_max book_or_nips
    max_episode_steps _max_episode_steps
"""


def snapshot(env: object) -> list[State] | None:
    """The state of an env and its wrappers, or None if any of them cannot be saved exactly.

    Gymnasium's classic control and toy text envs can be, and so can any env or wrapper that has
    `state_dict` and `load_state_dict`.
    """
    layers, remote = _layers_here(env)
    inner = [] if remote is None else remote.snapshot()
    if inner is None or not all(
        _saves_itself(layer) or _name(layer) in _ATTRIBUTES for layer in layers
    ):
        return None
    return [
        {
            "layer": type(layer).__name__,
            "own": pack(layer.state_dict()) if _saves_itself(layer) else None,
            "attributes": pack({k: v for k, v in vars(layer).items() if k in _attributes(layer)}),
            "spaces": pack([space._np_random for space in _action_spaces(layer)]),
            "settings": _settings(layer),
        }
        for layer in layers
    ] + inner


def restore(env: object, states: list[State]) -> None:
    """Put a `snapshot` into an env that was made in the same way."""
    if changed := changed_settings(env, states):
        warnings.warn(f"This env differs from the saved one in {', '.join(changed)}.", stacklevel=2)
    layers, remote = _layers_here(env)
    if remote is not None:
        remote.restore(states[len(layers) :])
    for layer, state in zip(layers, states, strict=False):
        saved = unpack(state["attributes"])
        vars(layer).update({name: saved[name] for name in _attributes(layer) if name in saved})
        for space, generator in zip(_action_spaces(layer), unpack(state["spaces"]), strict=True):
            space._np_random = generator
        if _saves_itself(layer):
            layer.load_state_dict(unpack(state["own"]))
    skip_first_checks(env)


def changed_settings(env: object, states: list[State]) -> list[str]:
    """The settings in which an env differs from the one that a `snapshot` was taken of."""
    layers, remote = _layers_here(env)
    changed: set[str] = set()
    if remote is not None:
        states, inner = states[: len(layers)], states[len(layers) :]
        changed.update(remote.apply(functools.partial(changed_settings, states=inner)))
    names = [type(layer).__name__ for layer in layers]
    _checks.same("the env", [state["layer"] for state in states], names)
    for layer, state in zip(layers, states, strict=True):
        saved = _migrations.env_layer(state)["settings"]
        changed |= {name for name, now in _settings(layer).items() if saved.get(name, now) != now}
    return sorted(name.lstrip("_") for name in changed)


def skip_first_checks(env: object) -> None:
    """Gymnasium compares an env's first steps with its first reset, and fails if it saw none."""
    for layer in _layers(env):
        if isinstance(layer, gym.wrappers.PassiveEnvChecker):
            vars(layer).update(checked_reset=True, checked_step=True, checked_data_reuse=True)


def _settings(layer: object) -> dict[str, str]:
    if _saves_itself(layer):
        return {}
    return {name: _hash(vars(layer)[name]) for name in _SETTINGS.split() if name in vars(layer)}


def _hash(setting: object) -> str:
    text = json.dumps(setting, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _layers_here(env: object) -> tuple[list[Any], Elsewhere | None]:
    """Those in this process, and what stands for the rest. A snapshot is the same either way."""
    layers = list(_layers(env))
    return (layers[:-1], layers[-1]) if isinstance(layers[-1], Elsewhere) else (layers, None)


def _layers(env: object) -> Iterator[Any]:
    if not isinstance(env, Watched):
        yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from _layers(env.env)
    elif isinstance(env, SyncVectorEnv):
        for inner in env.envs:
            yield from _layers(inner)


def _action_spaces(layer: object) -> list[Space]:
    """Agents may draw from their generators, with `env.action_space.sample()`."""
    found = [getattr(layer, name, None) for name in ("action_space", "single_action_space")]
    for space in found:  # It grows by each compound space's items.
        if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
            found += space.values() if isinstance(space, gym.spaces.Dict) else space.spaces
    return [space for space in found if isinstance(space, gym.Space)]


def _name(layer: object) -> str:
    return f"{type(layer).__module__}.{type(layer).__qualname__}"


def _attributes(layer: object) -> list[str]:
    return ["_np_random", *_ATTRIBUTES.get(_name(layer), "").split()]


def _saves_itself(layer: object) -> bool:
    return hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict")
