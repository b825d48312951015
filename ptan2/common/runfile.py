"""An INI file of settings that can be edited while a run goes on."""

import logging
import os
from configparser import ConfigParser
from pathlib import Path

from ptan2._util._files import read_text

__all__ = ["RunFile"]


class RunFile(ConfigParser):
    """With `tweak_file = true` under `[defaults]`, a `tweak.ini` is merged in once and deleted."""

    TWEAK_FILE = "tweak.ini"
    logger = logging.getLogger("RunFile")

    def __init__(self, file_name: str | os.PathLike[str]) -> None:
        super().__init__()
        self.file_name = file_name
        self.mtime = os.path.getmtime(file_name)
        self.read_dict(_parse(file_name))

    @property
    def cuda_enabled(self) -> bool:
        return self.getboolean("defaults", "cuda", fallback=False)

    @property
    def tweak_file_enabled(self) -> bool:
        return self.getboolean("defaults", "tweak_file", fallback=False)

    def check_and_reload(self) -> list[tuple[str, str]]:
        """Read the file again if it has changed. Return each (section, option) that was tweaked."""
        mtime = os.path.getmtime(self.file_name)
        if mtime != self.mtime:
            settings = _parse(self.file_name)  # First, so that a typo loses no settings.
            self.clear()
            self.read_dict(settings)
            self.mtime = mtime
        if not (self.tweak_file_enabled and os.path.exists(self.TWEAK_FILE)):
            return []
        tweaked = []
        for section, options in _parse(self.TWEAK_FILE).items():
            for option, value in options.items():
                if self.has_option(section, option):
                    self[section][option] = value
                    tweaked.append((section, option))
                else:
                    self.logger.warning("Ignoring the unknown tweak [%s] %s", section, option)
        os.remove(self.TWEAK_FILE)
        return tweaked


def _parse(path: str | os.PathLike[str]) -> ConfigParser:
    parser = ConfigParser(interpolation=None)
    parser.read_file(read_text(Path(path)).splitlines(), os.fspath(path))
    return parser
