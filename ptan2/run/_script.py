"""`Script`: flags and a folder, for training of any kind."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, Self

import torch

from ptan2._runs import _folder
from ptan2.devices import pick_device
from ptan2.envs._modules import import_if_here
from ptan2.errors import InputError
from ptan2.run import _flags
from ptan2.run._built_in import built_in, has_built_in
from ptan2.run._config import describe_preset
from ptan2.run._precedence import Config, step_limit


class Script(Generic[Config]):
    """Checked settings, a device, and a folder that --resume can find them in again."""

    def __init__(self, config: Config, script: str = "python") -> None:
        config.check()
        self.config = config
        self.device = pick_device(config.device)
        self._script = script
        folder = config.resume or getattr(config, "play", None)
        if not folder and (start := built_in(config, "init_from")):
            _folder.read_config(start)  # Refuse at once what is no run's folder.
        self._inputs = _inputs_in(folder or built_in(config, "init_from"))
        if config.out and not folder:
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
        with _flags.command_line():
            script = script or Path(sys.argv[0]).name
            args = sys.argv[1:] if args is None else args
            config = _flags.parse(config_type, args, script, description)
            import_if_here(config.env)  # It may have come from a file, or with no --env.
            yield cls(config, script)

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
        if built_in(self.config, "dry_run"):
            print("The settings are in order. Nothing was written, as this is a dry run.")
            raise SystemExit(0)
        config, label = self.config, label or Path(self._script).stem
        return Path(config.resume or config.out or _folder.new_path(label, config.env))

    def _announce(self) -> None:
        if not self.config.resume and (line := describe_preset(self.config)):
            print(line, file=sys.stderr)

    def _open_folder(self, label: str | None) -> _folder.Folder:
        return _folder.Folder(self.choose_folder(label), not self.config.resume)

    def _write_config(self, folder: _folder.Folder, **more: Any) -> None:
        settings = dataclasses.asdict(self.config) | {"resume": None, "out": None}
        if has_built_in(type(self.config), "config"):
            settings["config"] = None  # The file's settings are all here.
        folder.write_config(self._script, settings, inputs=self._inputs, **more)


def check_env_function(folder: Path, make_env: Callable[..., Any] | None) -> None:
    """A run whose env came from a function needs it again, and any other run must not get one."""
    saved = _folder.read_config(folder)
    if saved.get("env_from_function") and make_env is None:
        raise InputError(
            f"The env of the run in {folder} was made by a function, {saved['settings']['env']}. "
            "Give that function again, from Python."
        )
    if make_env is not None and not saved.get("env_from_function"):
        raise InputError(
            f"The run in {folder} is on {saved['settings']['env']}, so it takes no function that "
            "makes an env."
        )


def _inputs_in(folder: str | None) -> str:
    """What a run's encoders scale by. Release 0.1.0 went by the dtype, and noted nothing."""
    if not (folder and Path(folder, "config.json").is_file()):
        return "bounds"
    inputs: str = _folder.read_config(folder).get("inputs", "dtype")
    if inputs not in ("bounds", "dtype"):
        raise InputError(f"The config.json in {folder} is damaged: inputs cannot be {inputs!r}.")
    return inputs
