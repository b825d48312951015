"""What a run learns of an env before it trains: from a look at one, and from a trial of two."""

import contextlib
import dataclasses
import functools
import inspect
from dataclasses import dataclass

from ptan2._data._random import separate_globals
from ptan2._util._gym_types import Env, Space
from ptan2.envs._copies import known_to_be_independent, try_copies
from ptan2.envs._elsewhere import apply_to
from ptan2.envs._stand_in import StandIn
from ptan2.envs._wrapped import (
    differs_from_its_id,
    own_action_space,
    registered_threshold,
    running_statistics,
    time_limit_of,
)
from ptan2.errors import InputError
from ptan2.run import _provenance
from ptan2.run._envs import EnvMaker, close_spare

_ONE_AT_A_TIME = "If only one can exist at a time, give --n-envs 1 --eval-episodes 0."


@dataclass(frozen=True)
class EnvFacts:
    """What a look at one env shows.

    Attributes:
        actions: As training has them, with discrete ones numbered from 0.
        own_actions: As the env itself numbers them.
        statistics: What is wrong with it, if a wrapper keeps running statistics.
        sources: Digests of its code.
    """

    observations: Space
    actions: Space
    own_actions: Space
    time_limit: int | None
    threshold: float | None
    independent: bool
    statistics: str | None
    sources: dict[str, str]


def look_at(maker: EnvMaker, keep: bool = False) -> EnvFacts:
    """With `keep` the env is left open, for training to take."""
    # Making an env may draw from the global generators, which were just seeded for training.
    with separate_globals(0):
        (env,) = maker.in_workers(1, 1, numbered=False) if maker.workers else [maker.make_one()]
        try:
            return apply_to(env, functools.partial(_facts_of, maker))
        finally:
            maker.keep_as_spare(env) if keep else env.close()


def _facts_of(maker: EnvMaker, env: Env) -> EnvFacts:
    _require_gymnasiums_reset(env)
    options, threshold = maker.options, registered_threshold(env)
    from_function = maker.make_own or options.get("make_env")
    if threshold is not None and from_function and differs_from_its_id(env):
        threshold = None
    if options.get("masks") and not isinstance(env, StandIn):
        env.reset(seed=0)  # An env with no mask is refused before there is a folder.
    named = [options["env_id"], *options.get("wrapper", ())]
    return EnvFacts(
        env.observation_space,
        maker.numbered(env).action_space,
        env.action_space if maker.make_own else own_action_space(env),
        time_limit_of(env),
        threshold,
        known_to_be_independent(env),
        running_statistics(env),
        _provenance.of_env(env, named, options.get("make_env")),
    )


def _require_gymnasiums_reset(env: Env) -> None:
    core = getattr(env, "unwrapped", env)
    keywords = {"seed": 0} if core is env else {"seed": 0, "options": None}  # As wrappers call it.
    try:
        inspect.signature(core.reset).bind(**keywords)
    except TypeError:
        raise InputError(
            f"The env {type(core).__name__} must have Gymnasium's "
            "reset(self, *, seed=None, options=None)."
        ) from None


def workers_needed(maker: EnvMaker, has_flags: bool) -> tuple[int, str | None]:
    """How many processes keep the envs from disturbing each other, and their behaviour's digest.

    `has_flags` says whether the script has --workers, for a message to name.
    """
    close_spare()
    name, apart = maker.options["env_id"], maker.workers >= maker.count
    try:
        probe = try_copies(functools.partial(distinct_copies, maker))
    except InputError:
        raise
    except Exception as error:
        cause = str(error).strip().rpartition("\n")[2] or type(error).__name__
        each = f"If it needs a process to itself, give --workers {maker.count}. "
        advice = each * (has_flags and not apart) + _ONE_AT_A_TIME
        raise InputError(
            f"A second {name} cannot be made: {cause.rstrip('.')}. {advice}"
        ) from error
    if not probe.interfere:
        return maker.workers, probe.behaviour
    if apart:
        raise InputError(
            f"Copies of {name} disturb each other, even in separate processes. Give each its own "
            f"simulator, file or port. {_ONE_AT_A_TIME}"
        )
    return workers_needed(dataclasses.replace(maker, workers=maker.count), has_flags)


def distinct_copies(maker: EnvMaker, count: int) -> list[Env]:
    copies = maker.for_a_trial(count)
    if not maker.workers and len({id(getattr(c.env, "unwrapped", c.env)) for c in copies}) < count:
        with contextlib.closing(copies[0]):
            raise InputError(
                "The function gave the same env twice. It must make a new one at each call, since "
                f"training and evaluation play several at once. {_ONE_AT_A_TIME}"
            )
    return copies
