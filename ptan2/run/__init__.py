"""What every training script shares: flags, a run folder, evaluation, resuming and plots."""

from ptan2.run._config import RunConfig
from ptan2.run._dqn import DQNConfig, DQNRun
from ptan2.run._folder import read_episodes
from ptan2.run._plot import plot
from ptan2.run._run import Run

__all__ = ["DQNConfig", "DQNRun", "Run", "RunConfig", "plot", "read_episodes"]
