"""The description of a dataset's env from which Minari's `recover_environment` makes it."""

from collections.abc import Mapping

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from ptan2._util._gym_types import Space
from ptan2.envs import is_atari
from ptan2.errors import InputError

_ATARI_ONLY = ("size", "episodic_life", "protocol")
_OFF_IF_EMPTY = ("clip_reward", "ram", "masks", "env_kwargs", "wrapper")


def env_spec(
    env_id: str, options: Mapping[str, object], observation_space: Space
) -> EnvSpec | None:
    """None, if `env_id` does not have the form of an id. No env is made to find the spec.

    Gymnasium's own envs get their registered spec, so that they can be recovered without ptan2.
    Others name `envs.make`, which may have preprocessed their screens or renumbered their actions.
    """
    options = {name: value for name, value in options.items() if name not in _OFF_IF_EMPTY or value}
    if is_atari(env_id):
        shape = observation_space.shape or ()  # A stack of screens, or of RAM's 128 bytes.
        seen = {"size": shape[-1]} if len(shape) == 3 else {"ram": len(shape) == 2}
        options = {**seen, **options}
    elif options.keys() <= set(_ATARI_ONLY):
        spec = gym.registry.get(env_id)
        if spec and str(spec.entry_point).startswith("gymnasium.") and not spec.additional_wrappers:
            return spec
    try:
        # `envs.make` has applied the env's own time limit and checks already.
        spec = EnvSpec(env_id, "ptan2.envs:make", order_enforce=False, disable_env_checker=True)
    except gym.error.Error:
        return None
    spec.kwargs = {"env_id": env_id, **options}
    try:
        spec.to_json()
    except TypeError as error:
        raise InputError(f"The env's options cannot be saved with a dataset: {error}.") from error
    return spec
