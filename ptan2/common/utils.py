"""PTAN's small utilities."""

import torch
from torch import Tensor, nn

from ptan2.common._segment_trees import MinSegmentTree, SegmentTree, SumSegmentTree
from ptan2.common._trackers import RewardTracker, SMAQueue, SpeedMonitor, TBMeanTracker

__all__ = [
    "MinSegmentTree",
    "RewardTracker",
    "SMAQueue",
    "SegmentTree",
    "SpeedMonitor",
    "SumSegmentTree",
    "TBMeanTracker",
    "WeightedMSELoss",
]


class WeightedMSELoss(nn.Module):
    """Squared error with a weight per row. With weights, each row's errors are summed first."""

    def __init__(self, size_average: bool = True) -> None:
        super().__init__()
        self.size_average = size_average

    def forward(self, input: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
        errors = torch.square(input - target)
        if weights is not None:
            errors = errors.reshape(len(errors), -1).sum(dim=1) * weights.reshape(len(errors))
        return errors.mean() if self.size_average else errors.sum()
