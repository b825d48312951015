"""Telling the library's newer settings from an older script's own ones of the same names.

A script for 0.1.0 may have declared a `wrapper` or a `config`, which then means what the script
says. So the library reads each of `ADDED_SETTINGS` through `built_in`.
"""

import inspect
from typing import Any, get_type_hints

from ptan2._runs._folder import ADDED_SETTINGS


def built_in(config: Any, name: str) -> Any:
    """The setting, or its neutral value if the config lacks it or means something else by it."""
    return getattr(config, name) if has_built_in(type(config), name) else ADDED_SETTINGS[name]


def has_built_in(kind: type, name: str) -> bool:
    """A script may declare it again for a new default, if it keeps the type."""
    owners = [base for base in kind.__mro__ if name in inspect.get_annotations(base)]
    if not owners or owners[-1].__module__ != "ptan2.run._config":
        return False
    if len(owners) == 1:
        return True
    can_have_a_default = {
        "config": False,
        "dry_run": False,
        "init_from": False,
        "preset": bool(getattr(kind, "named_presets", None)),
        "masks": getattr(kind, "handles_masks", False),
    }
    same_type = get_type_hints(kind)[name] == get_type_hints(owners[-1])[name]
    return bool(same_type and can_have_a_default.get(name, True))
