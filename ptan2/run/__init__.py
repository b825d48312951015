"""What every training script shares: flags, a run folder, evaluation, resuming and plots.

A script subclasses a config with its algorithm's settings, and hands its loop's batches to a `Run`.
A `Script` has only flags and a folder. The names from `_shells` are there for scripts of 0.1.0.
"""

from ptan2._runs._folder import read_config, read_episodes
from ptan2._runs._plots import plot, plot_logged
from ptan2._util._checks import import_extra
from ptan2.run._config import DatasetConfig, PixelConfig, RunConfig, ScriptConfig, TaskConfig
from ptan2.run._flags import command_line, quote_path
from ptan2.run._peek import Peek, peek
from ptan2.run._precedence import make_config
from ptan2.run._ranges import Count, Fraction, NonNegative, Positive, PositiveFraction, Whole
from ptan2.run._run import Run
from ptan2.run._script import Script
from ptan2.run._shells import (
    BlackBoxConfig,
    BonusConfig,
    CQLConfig,
    DQNConfig,
    DQNRun,
    NetConfig,
    NetRun,
    OfflineConfig,
    OfflineRun,
    OnPolicyConfig,
    OnPolicyRun,
    ReplayConfig,
    ReplayRun,
    TableConfig,
    TableRun,
    TaskRun,
    make_curiosity,
)
from ptan2.run._values import read_settings

__all__ = [
    "BlackBoxConfig",
    "BonusConfig",
    "CQLConfig",
    "Count",
    "DQNConfig",
    "DQNRun",
    "DatasetConfig",
    "Fraction",
    "NetConfig",
    "NetRun",
    "NonNegative",
    "OfflineConfig",
    "OfflineRun",
    "OnPolicyConfig",
    "OnPolicyRun",
    "Peek",
    "PixelConfig",
    "Positive",
    "PositiveFraction",
    "ReplayConfig",
    "ReplayRun",
    "Run",
    "RunConfig",
    "Script",
    "ScriptConfig",
    "TableConfig",
    "TableRun",
    "TaskConfig",
    "TaskRun",
    "Whole",
    "command_line",
    "import_extra",
    "make_config",
    "make_curiosity",
    "peek",
    "plot",
    "plot_logged",
    "quote_path",
    "read_config",
    "read_episodes",
    "read_settings",
]
