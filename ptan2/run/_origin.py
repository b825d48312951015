"""What a run takes over from the folder that it resumes, plays or starts from."""

from dataclasses import dataclass
from pathlib import Path

from ptan2._runs._folder import read_config
from ptan2.errors import InputError
from ptan2.run._config import ScriptConfig

UNKNOWN_END = 1e30
"""Stands for an end of a support that is not open, and that comes with weights yet to be loaded."""


@dataclass(frozen=True)
class Conventions:
    """How a run's net sees its data. config.json keeps these, since they must never change.

    Attributes:
        inputs: What encoders scale observations by: the space's "bounds", or its "dtype". With the
            latter, the actions of a script's own env also keep their own numbers.
        uncut_dataset: Whether a dataset's episodes go on beyond the env's time limit.
        standardizes: Whether `UnitOptions` apply, and an end of a support may be open.
        wide_layers: Whether `PrecisionOptions` reach the wide layers, beside a patch encoder.
        began_on_cuda: A buffer that the run has put on that device keeps its kind on any other.
    """

    inputs: str = "bounds"
    uncut_dataset: bool = False
    standardizes: bool = True
    wide_layers: bool = True
    began_on_cuda: bool = False


def continued_folder(config: ScriptConfig) -> Path | None:
    """That of --resume or --play."""
    folder = config.resume or getattr(config, "play", None)
    return Path(folder) if folder else None


def conventions_of(config: ScriptConfig) -> Conventions:
    if folder := continued_folder(config):
        return _saved_conventions(folder) if (folder / "config.json").is_file() else Conventions()
    if start := getattr(config, "init_from", None):
        saved = _saved_conventions(Path(start))
        return Conventions(inputs=saved.inputs, standardizes=saved.standardizes)
    return Conventions()


def check_env_function(folder: Path, has_function: bool) -> None:
    """A run whose env came from a function needs it again, and any other run must not get one."""
    saved = read_config(folder)
    if saved.get("env_from_function") and not has_function:
        raise InputError(
            f"The env of the run in {folder} was made by a function, {saved['settings']['env']}. "
            "Give that function again, from Python."
        )
    if has_function and not saved.get("env_from_function"):
        raise InputError(
            f"The run in {folder} is on {saved['settings']['env']}, so it takes no function that "
            "makes an env."
        )


def _saved_conventions(folder: Path) -> Conventions:
    saved = read_config(folder)
    if (inputs := saved.get("inputs")) not in ("bounds", "dtype"):
        raise InputError(f"The config.json in {folder} is damaged: inputs cannot be {inputs!r}.")
    switches = ("uncut_dataset", "standardizes", "wide_layers", "began_on_cuda")
    return Conventions(inputs, **{name: bool(saved.get(name)) for name in switches})
