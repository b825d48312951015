"""From an env id to an env that is ready for learning."""

import functools
import inspect
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.env import AtariEnv
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ptan2._util import _checks, _sizes
from ptan2._util._gym_types import Env, Observation, VecEnv
from ptan2._util._modules import module_of, why_hidden
from ptan2.envs._atari import FRAME_SKIP, wrap_atari
from ptan2.envs._atari_vector import AtariGames
from ptan2.envs._games import FoundGame, in_natural_form, is_game
from ptan2.envs._info_log import InfoLog
from ptan2.envs._minatar import register_minatar
from ptan2.envs._named import names_in_module, unregistered_maker, wrap_by_name
from ptan2.envs._wrappers import ClipActions, ClipReward, MapObservations, ZeroBasedActions
from ptan2.errors import InputError
from ptan2.masks import ActionMasks

_ALE = "ale_py.env:AtariEnv"
_LONGEST_GAME = 108_000
# What ALE's own ids say, or leave at its default. `atari_options` reports only what differs.
_USUAL_SETTINGS = {
    "mode": None,
    "difficulty": None,
    "full_action_space": False,
    "continuous": False,
    "sound_obs": False,
    "max_num_frames_per_episode": _LONGEST_GAME,
}
# ALE's vector env does not have these, so a game with one of them is played on single envs.
_SINGLE_ENV_ONLY = {"mode", "difficulty", "render_mode", "max_episode_steps", "obs_type"}
# Machado et al. 2018. Sticky actions make games differ, so they need no idle frames at the start.
_STANDARD_PROTOCOL = {
    "repeat_action_probability": 0.25,
    "max_num_frames_per_episode": _LONGEST_GAME,
    "noop_max": 0,
}


def is_atari(env_id: str) -> bool:
    """Whether this is a game's bare name (`Pong`) or one of ALE's ids (`ALE/Pong-v5`)."""
    return atari_options(env_id) is not None


def atari_options(env_id: str) -> dict[str, Any] | None:
    """ALE's `game` and `repeat_action_probability` for an Atari id, or None for any other id.

    A registered id keeps its own sticky actions. A game's bare name, such as `Pong`, has none.
    An id of your own adds the settings in which it differs from ALE's ids, such as its `mode`.
    One that is registered with wrappers has its own preprocessing, and counts as any other id.
    """
    env_id = env_id.removeprefix("ale_py:")
    spec = gym.registry.get(env_id) or gym.registry.get(f"ALE/{env_id}-v5")
    if spec is None or spec.entry_point != _ALE or spec.additional_wrappers:
        return None
    given = spec.kwargs
    if "game" not in given:
        raise InputError(f"The env {env_id!r} is registered without a game.")
    sticky = given.get("repeat_action_probability", 0.25) if spec.id == env_id else 0.0
    options = {"game": given["game"], "repeat_action_probability": sticky}
    for name, usual in _USUAL_SETTINGS.items():
        if given.get(name) not in (None, usual):
            options[name] = given[name]
    if given.get("obs_type") == "ram":
        options["obs_type"] = "ram"
    # ALE's ids skip 1, 4 or a random number of frames, and all are played at four to an action.
    skip = given.get("frameskip")
    skip = skip if isinstance(skip, int) else FRAME_SKIP
    if skip not in (1, FRAME_SKIP):
        options["frameskip"] = skip
    if spec.max_episode_steps:
        longest = options.get("max_num_frames_per_episode", _LONGEST_GAME)
        options["max_num_frames_per_episode"] = min(spec.max_episode_steps * skip, longest)
    return options


def make(
    env_id: str,
    *,
    clip_reward: bool = False,
    episodic_life: bool = False,
    ram: bool = False,
    size: int = 84,
    render_mode: str | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    wrapper: Sequence[str] = (),
    masks: bool = False,
    protocol: Literal["default", "standard"] = "default",
    make_env: Callable[..., Env] | None = None,
    info_log: InfoLog | None = None,
    **options: Any,
) -> Env:
    """One env, from a Gymnasium id, an Atari game's name, `module:Id` or `module:Class`.

    A function may stand for the class, and the module may be in the current folder.
    Ids such as `MinAtar/Breakout-v1` need the "minatar" extra, and give boards of [C, 10, 10].

    Atari games get `wrap_atari`, to which `episodic_life`, `ram`, `size` and `noop_max` apply.
    Discrete actions are numbered from 0, and continuous ones are clipped to their bounds. Other
    keywords go to `gymnasium.make`, and one that the env does not take is an error.

    Args:
        env_kwargs: More of those keywords, which may have any names.
        wrapper: Gymnasium wrappers as `module:Class`, innermost first. They see the env's own
            actions and rewards, but an Atari game as `wrap_atari` leaves it.
        masks: Put `masks.ActionMasks` around those.
        protocol: With "standard" an Atari game has sticky actions and at most 108,000 frames,
            and no button is pressed for the agent, as in Machado et al. 2018.
        make_env: Call this function in place of `gymnasium.make`. The id is then only a name.
        info_log: It watches the env.
    """
    if not isinstance(env_kwargs, Mapping | None):
        raise InputError(f"env_kwargs must be a dict, not {env_kwargs!r:.60}.")
    options = {**(env_kwargs or {}), **options}
    if make_env is None and (named := unregistered_maker(env_id)):
        make_env = functools.wraps(named, updated=())(functools.partial(_make_named, env_id, named))
    if render_mode and (make_env is None or _takes(make_env, "render_mode")):
        options["render_mode"] = render_mode
    if atari := _game_options(env_id, protocol, make_env):
        game_options = atari | options
        noop_max = game_options.pop("noop_max", 30)
        steps = game_options.pop("max_episode_steps", None)
        env = wrap_atari(
            _make_atari(env_id, game_options, ram),
            episodic_life=episodic_life,
            clip_reward=clip_reward,
            noop_max=noop_max,
            size=size,
            fire_after_life=protocol != "standard",
            fire_at_start=protocol != "standard",
        )
        env = env if steps is None else gym.wrappers.TimeLimit(env, steps)
    elif ram:
        raise InputError(f"Only Atari games have RAM observations, and {env_id!r} is not one.")
    else:
        env = _make_other(env_id, options, make_env, blame_options=bool(env_kwargs))
    for name in [wrapper] if isinstance(wrapper, str) else wrapper:
        env = wrap_by_name(env, name)
    if masks:
        env = ActionMasks(env)
    if isinstance(env.action_space, spaces.Discrete) and env.action_space.start != 0:
        env = ZeroBasedActions(env)
    if _checks.is_continuous(env.action_space):
        env = ClipActions(env)
    if clip_reward and not atari:
        env = ClipReward(env)
    return env if info_log is None else info_log.watch(env)


def make_game(env_id: str, **options: Any) -> Any:
    """One PettingZoo env, from the arguments of `make`. It gets none of Gymnasium's wrappers."""
    try:
        make(env_id, **options).close()
    except FoundGame as found:
        return found.game
    raise InputError(f"{env_id} is a Gymnasium env, where a PettingZoo env is needed.")


def make_many(
    env_id: str,
    count: int,
    *,
    clip_reward: bool = False,
    episodic_life: bool = False,
    ram: bool = False,
    size: int = 84,
    observe: Callable[[np.ndarray], list[Observation]] | None = None,
    num_threads: int = 0,
    env_kwargs: Mapping[str, object] | None = None,
    wrapper: Sequence[str] = (),
    masks: bool = False,
    protocol: Literal["default", "standard"] = "default",
    make_env: Callable[..., Env] | None = None,
    info_log: InfoLog | None = None,
    **ale_options: Any,
) -> list[Env] | VecEnv:
    """`count` envs for a source: `AtariGames` for Atari pixels, else a list made by `make`.

    A game with a wrapper, a `mode` or a `difficulty`, which ALE's vector env lacks, is made by
    `make` too. The arguments that are not described here are those of `make`.

    Args:
        count: At most 4,096.
        observe: Maps each batch of Atari screens to what the source sees, as `PatchEncoder.pack`
            does.
        num_threads: For `AtariGames`, where 0 leaves the choice to ALE. Other envs use none.
        info_log: It watches each env but `AtariGames`, which has no info of a game's last step.
        ale_options: Further keywords for `AtariGames` or for `make`, whatever the env. One that
            the env does not take is an error.
    """
    count = _sizes.limited("The number of envs", count, _sizes.ENVS)
    atari = _game_options(env_id, protocol, make_env)
    if observe is not None and (ram or not atari):
        raise InputError(f"observe is for Atari screens, which {env_id!r} does not give here.")
    learning: dict[str, Any] = {"clip_reward": clip_reward, "episodic_life": episodic_life}
    if atari and not (ram or wrapper or masks):
        atari |= env_kwargs or {}
        if _fits_the_vector_env(atari, ale_options):
            ALEInterface.setLoggerMode(LoggerMode.Error)
            side = _sizes.limited("size", size, _sizes.FRAME_SIDE)
            if protocol == "standard":
                atari |= {"use_fire_reset": False, "fire_after_life": False}
            options = {**atari, "img_height": side, "img_width": side, **ale_options}
            _require_discrete_and_silent(env_id, options)
            games = AtariGames(num_envs=count, num_threads=num_threads, **learning, **options)
            return games if observe is None else MapObservations(games, observe)
    make_one = functools.partial(
        make,
        env_id,
        ram=ram,
        size=size,
        env_kwargs=env_kwargs,
        wrapper=wrapper,
        masks=masks,
        protocol=protocol,
        make_env=make_env,
        info_log=info_log,
        **learning,
        **ale_options,
    )
    if observe is None:
        return [make_one() for _ in range(count)]
    singles = SyncVectorEnv([make_one] * count, autoreset_mode=AutoresetMode.SAME_STEP)
    return MapObservations(singles, observe)


def _game_options(env_id: str, protocol: str, make_env: object) -> dict[str, Any] | None:
    """`atari_options` under a protocol. An env that a function makes is never taken for a game."""
    if not (make_env is None or callable(make_env)):
        raise InputError(f"make_env must be a function that makes the env, not {make_env!r:.60}.")
    atari = atari_options(env_id) if make_env is None else None
    if protocol not in ("default", "standard"):
        raise InputError(f"The protocol must be default or standard, not {protocol!r}.")
    if protocol == "default":
        return atari
    if atari is None:
        raise InputError(f"The standard protocol is for Atari games, and {env_id!r} is not one.")
    return atari | _STANDARD_PROTOCOL


def _fits_the_vector_env(registered: dict[str, object], given: dict[str, object]) -> bool:
    # With its own frame skip a single env pools no frames, and the vector env would. A policy
    # must be trained on the screens that `make` will show it.
    return "frameskip" not in registered and _SINGLE_ENV_ONLY.isdisjoint(registered | given)


def _require_discrete_and_silent(env_id: str, options: dict[str, object]) -> None:
    for name in ("continuous", "sound_obs"):
        if options.get(name):
            raise InputError(
                f"The Atari preprocessing cannot take {name}=True. "
                f"Make {env_id!r} with gymnasium.make, and wrap it yourself."
            )


def _make_atari(env_id: str, options: dict[str, Any], ram: bool) -> Env:
    _require_discrete_and_silent(env_id, options)
    if unknown := sorted(options.keys() - inspect.signature(AtariEnv).parameters.keys()):
        raise InputError(f"The env {env_id!r} takes no argument {unknown[0]!r}.")
    kind = "ram" if ram else "grayscale"
    if (asked := options.pop("obs_type", kind)) != kind:
        raise InputError(
            f"The env {env_id!r} has obs_type={asked!r}. Atari games show grey screens, "
            "or their RAM with ram=True."
        )
    options = {"frameskip": 1, "obs_type": kind, **options}
    ALEInterface.setLoggerMode(LoggerMode.Error)
    try:
        return gym.make("ALE/Pong-v5", **options)
    except (gym.error.Error, RuntimeError) as error:  # Such as a mode that the game lacks.
        raise InputError(f"The env {env_id!r} cannot be made: {error}") from error


def _make_other(
    env_id: str,
    options: dict[str, object],
    make_env: Callable[..., Env] | None,
    blame_options: bool,
) -> Env:
    try:
        env = _make_registered(env_id, options) if make_env is None else make_env(**options)
    except (AssertionError, LookupError, TypeError, ValueError) as error:
        for name in options:
            if f"unexpected keyword argument {name!r}" in str(error):
                raise InputError(f"The env {env_id!r} takes no argument {name!r}.") from error
        if "assert joint_type" in "".join(traceback.format_tb(error.__traceback__)):
            raise InputError(
                f"Gymnasium-Robotics cannot make {env_id!r} with this release of MuJoCo. "
                'It can after: pip install "mujoco<=3.10"'
            ) from error
        if "missing" in str(error) and "required" in str(error) and ":" in env_id:
            raise InputError(f"The env {env_id!r} needs --env-kwargs: {error}.") from error
        if isinstance(error, InputError) or not blame_options:
            raise
        raise InputError(f"The env {env_id!r} cannot be made with {options}: {error!r}") from error
    if is_game(env):
        raise FoundGame(env_id, in_natural_form(env))
    if not isinstance(env, gym.Env):
        raise InputError(f"make_env must return one Gymnasium env, not {env!r:.80}.")
    return env


def _takes(function: Callable[..., object], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(one.name == keyword or one.kind is one.VAR_KEYWORD for one in parameters)


def _make_named(env_id: str, make: Callable[..., Env], /, **options: Any) -> Env:
    """As for an id, `max_episode_steps` adds a time limit, unless the env takes that itself."""
    limit = None
    if "max_episode_steps" not in inspect.signature(make).parameters:
        limit = options.pop("max_episode_steps", None)
    with module_of(env_id):
        env = make(**options)
    if is_game(env) and limit is not None:
        raise InputError("max_episode_steps limits only Gymnasium envs. Use the game's own limit.")
    if not (isinstance(env, gym.Env) or is_game(env)):
        raise InputError(f"{env_id} must give one Gymnasium env, not {env!r:.80}.")
    return env if limit is None else gym.wrappers.TimeLimit(env, limit)


def _make_registered(env_id: str, options: dict[str, Any]) -> Env:
    if not re.fullmatch(r"([A-Za-z_][\w.]*:)?[^:]+", env_id):
        raise InputError(f"{env_id!r} is not an env id. Write Id or module:Id.")
    if env_id.startswith("MinAtar/") and env_id not in gym.registry:
        register_minatar()
    try:
        with module_of(env_id):
            return gym.make(env_id, **options)
    except gym.error.UnregisteredEnv as error:
        names = [*gym.registry, *(name[4:-3] for name in gym.registry if name.startswith("ALE/"))]
        names += names_in_module(env_id)
        hint = _checks.did_you_mean(env_id.rpartition(":")[2], names, "{!r}") + why_hidden(env_id)
        raise InputError(f"There is no env called {env_id!r}.{hint}") from error
    except (gym.error.Error, ImportError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "MUJOCO_GL" not in str(error):
            raise
        if hidden := why_hidden(env_id):
            raise InputError(f"The env {env_id!r} cannot be made ({error}).{hidden}") from error
        raise _checks.explain_missing(error, f"The env {env_id!r}") from error
