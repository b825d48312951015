"""Running statistics as layers, so that they are saved, copied and loaded with their net.

They change only in `update`, and not in eval mode, so playing never moves them.
"""

import contextlib

import torch
from torch import Tensor, nn

from ptan2._util import _checks
from ptan2._util._gym_types import Observation
from ptan2._util._modes import Acting
from ptan2.errors import InputError
from ptan2.nets._layer import Layer
from ptan2.records import Rollout


class Normalizer(Layer):
    """(x - mean) / std over all the rows that `update` has seen, clipped to ±`clip`."""

    mean: Tensor
    variance: Tensor
    count: Tensor

    def __init__(self, features: int, clip: float = 10.0) -> None:
        super().__init__()
        self.out_features = _checks.count("features", features)
        self._clip = _checks.positive("clip", clip)
        self.register_buffer("mean", torch.zeros(self.out_features))
        self.register_buffer("variance", torch.ones(self.out_features))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, x: Tensor) -> Tensor:
        return ((x - self.mean) * (self.variance + 1e-8).rsqrt()).clamp(-self._clip, self._clip)

    @torch.no_grad()
    def update(self, x: Tensor) -> None:
        """Take in rows of [B, features], by the pairwise formula of Chan et al. 1979."""
        if x.shape[1:] != self.mean.shape:
            raise InputError(f"Expected rows of [B, {self.out_features}], not {list(x.shape)}.")
        if self.training and len(x):
            self.count += len(x)
            variance, mean = torch.var_mean(x.to(self.mean.dtype), dim=0, correction=0)
            share, shift = len(x) / self.count, mean - self.mean
            self.variance.lerp_(variance, share).add_(share * (1 - share) * shift.square())
            self.mean.add_(share * shift)


class InputNormalizer(Normalizer):
    """A `Normalizer` inside an encoder, which `track_inputs` finds and updates.

    The features lie along `dim`, so an image has one mean and spread for each channel.
    """

    def __init__(self, features: int, dim: int = 1) -> None:
        super().__init__(features)
        self._dim = dim

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            return super().forward(x)
        return super().forward(x.movedim(self._dim, -1).float()).movedim(-1, self._dim)

    def update(self, x: Tensor) -> None:
        super().update(x.movedim(self._dim, -1).flatten(0, -2))


@torch.no_grad()
def track_inputs(net: nn.Module, states: Observation) -> None:
    """Run `net` on `states`, to update the statistics that `encoder_for(normalize=True)` keeps."""
    normalizers = [layer for layer in net.modules() if isinstance(layer, InputNormalizer)]
    if not normalizers:
        return
    with Acting(net, greedy=True), contextlib.ExitStack() as hooks:
        for normalizer in normalizers:
            hook = normalizer.register_forward_pre_hook(lambda layer, args: layer.update(*args))
            hooks.callback(hook.remove)
        net(states)


class RewardNormalizer(Layer):
    """Divides rewards by the standard deviation of the returns, so that values stay near 1.

    It subtracts no mean, as that would change whether ending an episode is good or bad.
    """

    sums: Tensor

    def __init__(self, n_envs: int, clip: float = 10.0) -> None:
        super().__init__()
        self._clip = _checks.positive("clip", clip)
        self.statistics = Normalizer(1)
        self.register_buffer("sums", torch.zeros(_checks.count("n_envs", n_envs)))

    def forward(self, rewards: Tensor) -> Tensor:
        variance = self.statistics.variance[0]
        # While every sum has been the same, there is no spread to go by.
        return (rewards * variance.where(variance > 0, 1).rsqrt()).clamp(-self._clip, self._clip)

    @torch.no_grad()
    def update(self, rollout: Rollout) -> None:
        """Take in the next rollout, of [time, env]."""
        if rollout.rewards.shape[1:] != self.sums.shape:
            shape = list(rollout.rewards.shape)
            raise InputError(f"Expected a rollout of [time, {len(self.sums)}], not {shape}.")
        if self.training:
            sums, carries = rollout.rewards.clone(), rollout.discounts * ~rollout.ended
            for row, carry in zip(sums, carries, strict=True):
                torch.mul(row.add_(self.sums), carry, out=self.sums)
            self.statistics.update(rollout.flat(sums).unsqueeze(1))
