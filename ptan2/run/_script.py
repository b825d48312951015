"""`Script`: flags and a folder, for training of any kind."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Generic, Self

import torch

from ptan2._runs import _folder
from ptan2._runs._sources import Sources, sources_in, with_more
from ptan2._util._modules import import_if_here
from ptan2.devices import pick_device
from ptan2.run import _provenance
from ptan2.run._command import command_line
from ptan2.run._given import read_flags
from ptan2.run._help import print_help
from ptan2.run._origin import continued_folder, conventions_of
from ptan2.run._precedence import Config, resolve, step_limit
from ptan2.run._presets import describe_presets

BUILT_IN = "ptan2 train"
"""The script of a run that is none of the user's."""


class Script(Generic[Config]):
    """Checked settings, a device, and a folder that --resume can find them in again."""

    def __init__(self, config: Config, script: str = "python") -> None:
        config.check()
        self.config = config
        self.device = pick_device(config.device)
        self._script = script
        self._conventions = conventions_of(config)
        self._code = {} if script == BUILT_IN else _provenance.of_script(config)
        if config.out and not continued_folder(config):
            _folder.refuse_if_used(Path(config.out))
        torch.set_num_threads(config.threads)
        self._announce()

    @classmethod
    @contextlib.contextmanager
    def from_flags(
        cls,
        config_type: type[Config],
        description: str | None = None,
        args: Sequence[str] | None = None,
        script: str | None = None,
    ) -> Iterator[Self]:
        """Parse the command line. Inside the block, bad input exits with one line of text."""
        with command_line():
            yield cls(*parse(config_type, description, args, script))

    @property
    def step_limit(self) -> int | None:
        """--steps, unless --minutes has lifted it."""
        return step_limit(self.config)

    @contextlib.contextmanager
    def folder(self) -> Iterator[Path]:
        """Hold the folder against other processes, and write the settings there."""
        with contextlib.closing(self._open_folder(None)) as folder:
            self._write_config(folder)
            yield folder.path

    def choose_folder(self, label: str | None = None) -> Path:
        """--resume's, --out's, or a new one under runs/, for a script that fills it by itself.

        With --dry-run, the program ends here.
        """
        if self.config.dry_run:
            print("The settings are in order. Nothing was written, as this is a dry run.")
            raise SystemExit(0)
        config, label = self.config, label or Path(self._script).stem
        return Path(config.resume or config.out or _folder.new_path(label, config.env))

    def _announce(self) -> None:
        config = self.config
        if not config.resume and (line := describe_presets(type(config), vars(config))):
            print(line, file=sys.stderr)

    def _open_folder(self, label: str | None) -> _folder.Folder:
        return _folder.Folder(self.choose_folder(label), not self.config.resume)

    def _write_config(
        self, folder: _folder.Folder, env_from_function: bool = False, **digests: Mapping[str, str]
    ) -> None:
        """`digests` are added to the folder's sources. One that began without any gets none."""
        sources: Sources | None = {}
        if (folder.path / "config.json").exists() and not _folder.is_unsaved(folder.path):
            sources = sources_in(_folder.read_config(folder.path))
        if sources is not None:
            sources = with_more(sources, folder.path, script=self._code, **digests)
        # The settings of a --config file are all here.
        settings = dataclasses.asdict(self.config) | {"resume": None, "out": None, "config": None}
        conventions = dataclasses.asdict(self._conventions)
        folder.write_config(
            self._script,
            settings,
            env_from_function=env_from_function,
            sources=sources,
            **conventions,
        )


def parse(
    kind: type[Config], description: str | None, args: Sequence[str] | None, script: str | None
) -> tuple[Config, str]:
    """The config that a command line gives, and the script's name. With --help it exits."""
    script = script or Path(sys.argv[0]).name
    flags = read_flags(sys.argv[1:] if args is None else args)
    wants_help = flags.pop("help", None) is not None
    config = resolve(kind, script, flags)
    if wants_help:
        print_help(config, script, description or "")
    import_if_here(config.env)  # It may have come from a file.
    return config, script
