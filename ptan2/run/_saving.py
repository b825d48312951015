"""What a run's checkpoint has beyond a plain one."""

from collections.abc import Callable
from typing import Any

from ptan2 import ignite
from ptan2._data import _migrations
from ptan2._runs._folder import UNSAVED
from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.run._config import TaskConfig
from ptan2.run._precedence import fixed_settings

STANDARDIZER = "standardizer"
"""The name of the part that `Run.standardize` makes."""

HANDLER = "handler "
"""How the name of a user's handler begins."""


class SameSettings:
    """Another run's checkpoint may well have the same shapes. This part refuses it."""

    def __init__(self, config: TaskConfig) -> None:
        self._settings = fixed_settings(config)

    def state_dict(self) -> dict[str, Any]:
        return self._settings

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            if name in self._settings:
                _checks.same(name, value, self._settings[name])


class RunCheckpointer(ignite.Checkpointer):
    save_first: Callable[[], str]

    def _complete(self, states: dict[str, Any]) -> None:
        for name in states.keys() - self._parts.keys():
            if name.startswith(HANDLER):
                raise InputError(f"This run has saved the state of the {name}. Give it again.")
        for name in self._parts.keys() - states.keys():
            if name.startswith(HANDLER):  # It is new, and begins as it is.
                states[name] = self._parts[name].state_dict()  # type: ignore[union-attr]
        if STANDARDIZER in self._parts:
            states.setdefault(STANDARDIZER, _migrations.standardizer())

    def save(self) -> None:
        outcome = self.save_first()
        try:
            super().save()
        except OSError as error:
            failure = OSError(f"{self.path} was not written ({error.strerror or error}). {outcome}")
            failure.errno = error.errno
            raise failure from error
        self.path.with_name(UNSAVED).unlink(missing_ok=True)
