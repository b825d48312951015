"""What every training script shares: flags, a run folder, evaluation, resuming and plots.

A script subclasses a config with its algorithm's settings, and hands its loop's batches to a `Run`.
The run's `Task` makes the envs and scores the net. A `Script` has only flags and a folder.
"""

from ptan2._runs._folder import read_config, read_episodes
from ptan2._runs._plots import plot, plot_logged
from ptan2._util._checks import import_extra
from ptan2.run._command import command_line, quote_path
from ptan2.run._config import (
    AtariConfig,
    CustomOptions,
    DatasetConfig,
    GymConfig,
    PixelConfig,
    QConfig,
    RunConfig,
    ScriptConfig,
    TaskConfig,
)
from ptan2.run._given import read_settings
from ptan2.run._gym_task import GymTask
from ptan2.run._options import (
    ActorCriticOptions,
    BonusOptions,
    DemoOptions,
    InputOptions,
    LogOptions,
    NetOptions,
    ReplayOptions,
    SpeedOptions,
    UnitOptions,
)
from ptan2.run._peek import Peek, peek
from ptan2.run._precedence import make_config
from ptan2.run._q_watch import QWatch
from ptan2.run._run import Run
from ptan2.run._script import Script
from ptan2.run._task import Task
from ptan2.run._values import Count, Fraction, NonNegative, Positive, PositiveFraction, Whole

__all__ = [
    "ActorCriticOptions",
    "AtariConfig",
    "BonusOptions",
    "Count",
    "CustomOptions",
    "DatasetConfig",
    "DemoOptions",
    "Fraction",
    "GymConfig",
    "GymTask",
    "InputOptions",
    "LogOptions",
    "NetOptions",
    "NonNegative",
    "PixelConfig",
    "Positive",
    "PositiveFraction",
    "QConfig",
    "QWatch",
    "ReplayOptions",
    "Run",
    "RunConfig",
    "Script",
    "ScriptConfig",
    "SpeedOptions",
    "Task",
    "TaskConfig",
    "UnitOptions",
    "Whole",
    "command_line",
    "import_extra",
    "make_config",
    "peek",
    "plot",
    "plot_logged",
    "quote_path",
    "read_config",
    "read_episodes",
    "read_settings",
]
