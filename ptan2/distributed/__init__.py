"""Playing in other processes while this one learns."""

from ptan2.distributed._gradients import GradientSource
from ptan2.distributed._source import ProcessSource
from ptan2.distributed._trials import Trials

__all__ = ["GradientSource", "ProcessSource", "Trials"]
