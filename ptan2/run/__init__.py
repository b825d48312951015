"""What every training script shares: flags, a run folder, evaluation, resuming and plots.

Each kind of run has a config of the same name, and adds to the kind on its left:

    Script ─── TaskRun ─── Run ─┬─ TableRun
                                └─ NetRun ─┬─ OnPolicyRun
                                           └─ ReplayRun ─┬─ DQNRun
                                                         └─ OfflineRun

`BlackBoxConfig` goes with a plain `NetRun`, and `CQLConfig` with an `OfflineRun`. `BonusConfig`
mixes into any net's config.
"""

from ptan2._checks import import_extra
from ptan2.run._black_box import BlackBoxConfig
from ptan2.run._bonus import BonusConfig, make_curiosity
from ptan2.run._config import RunConfig, ScriptConfig, TaskConfig
from ptan2.run._dqn import DQNConfig, DQNRun
from ptan2.run._flags import command_line
from ptan2.run._folder import read_config, read_episodes
from ptan2.run._nets import NetConfig, NetRun
from ptan2.run._offline import CQLConfig, OfflineConfig, OfflineRun
from ptan2.run._on_policy import OnPolicyConfig, OnPolicyRun
from ptan2.run._plot import plot
from ptan2.run._ranges import Count, Fraction, NonNegative, Positive, Whole
from ptan2.run._replay import ReplayConfig, ReplayRun
from ptan2.run._run import Run
from ptan2.run._script import Script
from ptan2.run._table import TableConfig, TableRun
from ptan2.run._task import TaskRun

__all__ = [
    "BlackBoxConfig",
    "BonusConfig",
    "CQLConfig",
    "Count",
    "DQNConfig",
    "DQNRun",
    "Fraction",
    "NetConfig",
    "NetRun",
    "NonNegative",
    "OfflineConfig",
    "OfflineRun",
    "OnPolicyConfig",
    "OnPolicyRun",
    "Positive",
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
    "make_curiosity",
    "plot",
    "read_config",
    "read_episodes",
]
