"""Scoring a saved policy as its run did, on its own env or on a changed one."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from gymnasium import spaces

from ptan2 import envs
from ptan2._data._random import separate_globals
from ptan2._data._saved_spaces import fits
from ptan2._util import _checks, _sizes
from ptan2._util._files import PathLike
from ptan2._util._gym_types import Env, Space, VecEnv
from ptan2._util._named import name_for
from ptan2.envs._copies import known_to_be_independent
from ptan2.envs._games import FoundGame
from ptan2.envs._wrapped import numbered_from, own_action_space, warn_of_statistics
from ptan2.errors import InputError
from ptan2.evaluate._episodes import Rule, measure
from ptan2.evaluate._guard import refuse_code_in_options
from ptan2.evaluate._policy import Policy
from ptan2.evaluate._results import Evaluation
from ptan2.evaluate._scorer import Scorer
from ptan2.evaluate._trace import tracing

# Envs side by side get consecutive seeds, so seeds 0 and 1 would share all their games but one.
_SEED_SPACING = 1_000_003
_SEED_LIMIT = 2**30


def score_policy(
    policy: Policy | Rule,
    episodes: int = 20,
    seed: int = 0,
    *,
    env: str | Callable[..., Env] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    wrapper: Sequence[str] = (),
    info_keys: Sequence[str] = (),
    max_steps: int | None = None,
    baseline: Rule | None = None,
    trace: PathLike | None = None,
) -> Evaluation:
    """Play the policy's env as its run did to evaluate it.

    The env may be changed, as long as its spaces still fit the policy. Any function from an
    observation to an action may stand for the policy, if `env` is given.

    Args:
        env: Another id, or a class or function that makes the env. The saved wrappers and masks
            stay, and the saved arguments are dropped.
        env_kwargs: Arguments of the env. They are added to the saved ones, and win over them.
        wrapper: Further `module:Class` wrappers, which go around the saved ones.
        max_steps: Cut a game here. By default where its run did, unless `env` is another.
        baseline: Such a function, which plays the same games. See `Evaluation.difference`.
        trace: A CSV file to write each step to.
    """
    episodes = _sizes.limited("episodes", episodes, _sizes.EPISODES)
    seed = _checks.count("seed", seed, minimum=0) * _SEED_SPACING % _SEED_LIMIT
    ours = policy if isinstance(policy, Policy) else None
    options = _changed_options(ours, env, env_kwargs or {}, wrapper)
    if ours and max_steps is None and env in (None, (ours.env_options or {}).get("env_id", env)):
        max_steps = ours.max_steps
    protocol = options.get("protocol", "default") if envs.is_atari(options["env_id"]) else None
    with ExitStack() as stack:
        steps = None if trace is None else stack.enter_context(tracing(Path(trace)))
        with separate_globals(seed):
            try:
                unplayed = [envs.make(**options)]  # Some simulators can be made only once.
            except FoundGame as found:
                stack.callback(found.game.close)
                if baseline or trace or wrapper:
                    raise InputError(
                        "A baseline, a trace and wrappers need a Gymnasium env, and "
                        f"{options['env_id']} is a PettingZoo one."
                    ) from None
                return measure(found.game, policy, episodes, seed, max_steps, None, info_keys)
            stack.callback(lambda: unplayed[0].close() if unplayed else None)
            warn_of_statistics(unplayed[0])
            if ours:
                _require_fit(ours, unplayed[0], options["env_id"])
        # Games that are paired or traced must come in one order.
        is_plain = ours is not None and baseline is None and trace is None
        side_by_side = is_plain and known_to_be_independent(unplayed[0])
        if baseline is not None:  # Each player needs a new env, so find out now if there is one.
            unplayed.pop().close()
            with separate_globals(seed):
                unplayed.append(_make_again(options))

        def play(player: Policy | Rule, name: str) -> Evaluation:
            def make_many(count: int) -> list[Env] | VecEnv:
                if side_by_side:
                    return envs.make_many(count=count, **options)
                one = unplayed.pop() if unplayed else envs.make(**options)
                one = numbered_from(one, getattr(own_action_space(one), "start", 0))
                return [one if steps is None else steps.watch(one, name)]

            scorer = Scorer(make_many, side_by_side, protocol)
            stack.callback(scorer.close)
            return scorer.measure(player, episodes, seed, info_keys, max_steps)

        played = play(_without_a_limit(ours) if ours else policy, "policy")
        return dataclasses.replace(played, baseline=baseline and play(baseline, "baseline"))


def _make_again(options: dict[str, Any]) -> Env:
    try:
        return envs.make(**options)
    except Exception as error:
        raise InputError(
            f"A baseline plays on a new {options['env_id']}, which cannot be made: {error!r}. Give "
            "the rule to evaluate.score_policy in a program of its own. The same seed gives the "
            "same games."
        ) from error


def _without_a_limit(policy: Policy) -> Policy:
    unlimited = copy.copy(policy)
    unlimited.max_steps = None
    return unlimited


def _changed_options(
    policy: Policy | None,
    env: str | Callable[..., Env] | None,
    env_kwargs: Mapping[str, object],
    wrapper: Sequence[str],
) -> dict[str, Any]:
    """The keywords of `envs.make`. Only what the file names is guarded, not what the user does."""
    saved_options = None if policy is None else policy.env_options
    if env is None and saved_options is None:
        raise InputError(
            "No id can make this policy's env. Name one with --env, or give the env itself to "
            "evaluate.measure."
        )
    options = dict(saved_options or {})
    if env is not None and env != options.pop("env_id", None):
        options.pop("env_kwargs", None)
    if policy is not None and policy._folder is not None:
        refuse_code_in_options(policy._folder, options)
    if callable(env):
        options |= {"env_id": name_for(env), "make_env": env}
    elif env is not None:
        options["env_id"] = env
    if policy and saved_options is None and getattr(policy.net, "takes_masks", False):
        options["masks"] = True
    if env_kwargs:
        options["env_kwargs"] = {**options.get("env_kwargs", {}), **env_kwargs}
    saved = list(options.get("wrapper", ()))
    if added := [name for name in wrapper if name not in saved]:
        options["wrapper"] = saved + added
    return options


def _require_fit(policy: Policy, env: Env, name: str) -> None:
    observations, actions = None, policy.action_space
    with suppress(InputError):  # An older file has no spaces, and its own env may be gone.
        observations, actions = policy._spaces()
    if isinstance(actions, spaces.Discrete):  # As `envs.make` numbers them.
        actions = spaces.Discrete(int(actions.n))
    for kind, trained, found in (
        ("observations", observations, env.observation_space),
        ("actions", actions, env.action_space),
    ):
        if trained is not None and not fits(trained, found):
            raise InputError(
                f"The policy is for {kind} of {_in_brief(trained)}, but {name} has "
                f"{_in_brief(found)}."
            )
    if observations is None:
        try:
            policy.agent([env.reset(seed=0)[0]], [policy.agent.initial_state()])
        except (LookupError, RuntimeError, TypeError) as error:
            raise InputError(
                f"The policy cannot take the observations of {name}, which are "
                f"{_in_brief(env.observation_space)}."
            ) from error


def _in_brief(space: Space) -> str:
    """Without the bounds of a Box, which may differ, and take many lines."""
    if isinstance(space, spaces.Dict):
        return f"Dict({', '.join(f'{key}: {_in_brief(item)}' for key, item in space.items())})"
    if isinstance(space, spaces.Tuple):
        return f"Tuple({', '.join(map(_in_brief, space))})"
    return f"Box(shape={space.shape})" if isinstance(space, spaces.Box) else f"{space!s:.100}"
