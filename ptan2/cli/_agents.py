"""What each agent name of `ptan2 train` stands for."""

import difflib
from itertools import product
from typing import NamedTuple

from ptan2.errors import InputError


class Features(NamedTuple):
    noisy: bool
    dueling: bool
    values: str
    """dqn for mean returns, c51 for a categorical distribution, and qr or iqn for quantiles."""
    prioritized: bool
    soft: bool
    munchausen: bool
    memory: bool


_VALUES = ("dqn", "c51", "qr", "iqn")
_BASES = {
    f"{noisy}{dueling}{values}".replace("duelingdqn", "dueling"): (
        bool(noisy),
        bool(dueling),
        values,
    )
    for noisy, dueling, values in product(("", "noisy_"), ("", "dueling"), _VALUES)
}
_ADDITIONS = ("per", "soft", "munchausen", "memory")
_KNOWN_AS = {
    "rainbow": "noisy_duelingc51+per",
    "qrdqn": "qr",
    "soft_dqn": "dqn+soft",
    "mdqn": "dqn+munchausen",
    "miqn": "iqn+munchausen",
    "drqn": "dqn+memory",
}


def features_of(name: str) -> Features:
    """A name is a base or a paper's name, and then any additions: `noisy_iqn+per+munchausen`."""
    first, *added = name.split("+")
    base, *implied = _KNOWN_AS.get(first, first).split("+")
    if base not in _BASES:
        raise _unknown(f"There is no agent called {first!r}.", first, [*_BASES, *_KNOWN_AS])
    for word in added:
        if word in _VALUES:
            raise InputError(
                f"A net describes its returns in one way, so {word} cannot be added to {first}. "
                f"Start the name with {word}."
            )
        if word not in _ADDITIONS:
            raise _unknown(f"There is no addition called {word!r}.", word, list(_ADDITIONS))
    per, soft, munchausen, memory = (word in (*implied, *added) for word in _ADDITIONS)
    features = Features(*_BASES[base], per, soft or munchausen, munchausen, memory)
    if features.soft and features.values == "c51":
        raise InputError(
            "Soft and Munchausen targets shift returns by amounts that depend on the policy, which "
            "c51's fixed support would clip. Use qr or iqn, which have no support."
        )
    return features


def _unknown(message: str, word: str, choices: list[str]) -> InputError:
    close = difflib.get_close_matches(word, choices, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."
    return InputError(f"{message} {hint}")
