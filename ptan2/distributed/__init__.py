"""Playing in other processes, or on other machines, while this one learns."""

from ptan2.distributed._ray import join_cluster
from ptan2.distributed._source import ActorSource, epsilon_ladder
from ptan2.distributed._trials import Trials
from ptan2.distributed._worker_source import WorkerSource

__all__ = [
    "ActorSource",
    "Trials",
    "WorkerSource",
    "epsilon_ladder",
]
