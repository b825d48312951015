"""The names of the DQN recipe's agents, and which of its settings go together."""

import warnings
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, Protocol, Self

from ptan2._util._checks import did_you_mean
from ptan2.errors import InputError
from ptan2.run._config import flag_of

MOST_OUTPUTS = 250_000
"""Enough for the 4,672 moves of chess, with 51 atoms each."""

_VALUES = ("dqn", "c51", "qr", "iqn")
_ADDITIONS = ("per", "soft", "munchausen", "memory", "her")
_BASES = {
    (noisy + dueling + kind).replace("duelingdqn", "dueling"): (bool(noisy), bool(dueling), kind)
    for noisy, dueling, kind in product(("", "noisy_"), ("", "dueling"), _VALUES)
}
_PAPERS = {
    "rainbow": "noisy_duelingc51+per",
    "qrdqn": "qr",
    "soft_dqn": "dqn+soft",
    "mdqn": "dqn+munchausen",
    "miqn": "iqn+munchausen",
    "drqn": "dqn+memory",
}
DQN_NAMES = (*_PAPERS, *_BASES)
"""What the name of a DQN agent may start with."""


class DQNFeatures(NamedTuple):
    """What the name of a DQN agent stands for: `DQNFeatures.of("rainbow").dueling` is true.

    Attributes:
        values: dqn for mean returns, c51 for their distribution, and qr or iqn for quantiles.
        soft: The target is soft, as it is for +soft and for +munchausen.
    """

    noisy: bool
    dueling: bool
    values: str
    prioritized: bool
    soft: bool
    munchausen: bool
    memory: bool
    hindsight: bool

    @classmethod
    def of(cls, name: str) -> Self:
        """A name is a base or a paper's name, and then any additions. Others are refused."""
        first, *added = name.split("+")
        if first not in DQN_NAMES:
            raise _unknown("agent", first, DQN_NAMES)
        for word in added:
            if word in _VALUES:
                raise InputError(
                    f"A net describes its returns in one way, so {word} cannot be added to "
                    f"{first}. Start the name with {word}."
                )
            if word not in _ADDITIONS:
                raise _unknown("addition", word, _ADDITIONS)
        base, *implied = _PAPERS.get(first, first).split("+")
        per, soft, munchausen, memory, her = (word in (*implied, *added) for word in _ADDITIONS)
        features = cls(*_BASES[base], per, soft or munchausen, munchausen, memory, her)
        if features.soft and features.values == "c51":
            raise InputError(
                "Soft and Munchausen targets shift returns by amounts that depend on the policy, "
                "which c51's fixed support would clip. Use qr or iqn, which have no support."
            )
        return features


class _Settings(Protocol):
    """What the rules read from the recipe's `Config`, or from that of a copy."""

    agent: str
    env: str
    resume: str | None
    play: str | None
    one_step_weight: float
    ignore_terminations: bool
    eps_steps: int
    eps_knee_steps: int | None
    dataset: str | None
    cql_weight: float | None
    cql_budget: float | None

    @property
    def bonus(self) -> str: ...

    @classmethod
    def for_env(cls, env: str, **settings: object) -> Self: ...


def check_dqn_settings(config: _Settings) -> None:
    """Refuse settings of the DQN recipe that cannot go together, and warn of any that is idle."""
    features = DQNFeatures.of(config.agent)
    if features.memory and config.one_step_weight:
        raise InputError("A sequence holds only n-step rewards, so --one-step-weight must be 0.")
    if features.hindsight and (features.memory or config.dataset or config.bonus != "none"):
        raise InputError(
            "+her asks the env for the rewards of single steps under new goals, so it cannot "
            "go with +memory, a --dataset or a --bonus."
        )
    if getattr(config, "demos", None) and (features.memory or features.hindsight):
        raise InputError("--demos has neither memories nor new goals, which +memory and +her need.")
    if config.eps_knee_steps is not None and config.eps_knee_steps >= config.eps_steps:
        raise InputError("--eps-knee-steps must be below --eps-steps.")
    if config.dataset is not None:
        _check_offline(config, features)
    elif config.cql_weight is not None or config.cql_budget is not None:
        raise InputError(
            "CQL needs a --dataset. Online, it would only keep the agent from exploring."
        )
    if not (config.resume or config.play):
        _warn_of_idle_settings(config, features)


def check_dqn_outputs(config: _Settings, actions: int, size: int) -> None:
    """Refuse a new net that would give `size` atoms or quantiles for each of too many actions."""
    if size > 1 and actions * size > MOST_OUTPUTS and not (config.resume or config.play):
        raise InputError(
            f"{size} values for each of {actions:,} actions would take gigabytes. A net can give "
            f"{MOST_OUTPUTS:,} in all, so --atoms or --quantiles can be at most "
            f"{MOST_OUTPUTS // actions}. The agents dueling and ppo need one for each action."
        )


def _check_offline(config: _Settings, features: DQNFeatures) -> None:
    if features.noisy or config.bonus != "none":
        raise InputError(
            "A dataset leaves nothing to explore, so a bonus or a noisy agent such as rainbow "
            "makes no sense. Try --agent dueling."
        )
    if features.memory:
        raise InputError("+memory replays the agent's stored memories, which a dataset lacks.")
    if config.ignore_terminations:
        raise InputError("--ignore-terminations wraps the training env, and a dataset has none.")


def _warn_of_idle_settings(config: _Settings, features: DQNFeatures) -> None:
    """A flag such as --munchausen looks as if it would turn its method on."""
    given, online = vars(config), config.dataset is None
    needs = {
        "an agent with c51": ("first_spread", features.values == "c51"),
        "an agent with qr or iqn": ("quantiles kappa", features.values in ("qr", "iqn")),
        "an agent with iqn": ("choice_quantiles", features.values == "iqn"),
        "a dueling agent": ("stream_layers", features.dueling),
        "a noisy agent": ("noisy_eps noisy_encoder", features.noisy),
        "an agent with +soft": ("temperature", features.soft),
        "an agent with +munchausen": ("munchausen", features.munchausen),
        "an agent with +memory": ("memory unroll burn_in", features.memory),
        "an agent without +memory": ("act_ahead", not features.memory),
        "an agent with +her": ("her_goals", features.hindsight),
        "a --bonus": ("bonus_scale bins bits bonus_lr bonus_every", config.bonus != "none"),
        "a --dataset or --demos": ("cql_temperature", not online or bool(given.get("demos"))),
        "a run with no --dataset": (
            "n_envs warmup replay_size steps_per_update eps_start eps_final eps_steps",
            online,
        ),
    }
    of_env = {name: given[name] for name in ("ram", "env_kwargs", "wrapper")}
    usual = vars(config.for_env(config.env, **of_env))
    for need, (names, met) in needs.items():
        for name in names.split():
            if not met and given.get(name) != usual.get(name):  # A copy may have dropped it.
                warnings.warn(f"{flag_of(name)} has no effect here. It needs {need}.", stacklevel=1)


def _unknown(kind: str, word: str, choices: Sequence[str]) -> InputError:
    hint = did_you_mean(word, choices) or f" Choose from {', '.join(choices)}."
    return InputError(f"There is no {kind} called {word!r}.{hint}")
