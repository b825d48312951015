"""Running statistics as layers, so that they are saved, copied and exported with their net.

They change only in `update`, and not in eval mode, so playing never moves them.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ptan2._data import _migrations
from ptan2._util import _checks
from ptan2._util._gym_types import Observation
from ptan2._util._modes import Acting
from ptan2.errors import InputError
from ptan2.nets._layer import Layer
from ptan2.records import LONGEST_HORIZON, Batch, Rollout

_ROWS_FOR_QUARTILES = 64
_LARGEST = torch.finfo(torch.float32).max


class Normalizer(Layer):
    """(x - mean) / std over all the rows that `update` has seen, clipped to ±`clip`.

    Shifting or scaling a feature changes nothing that it gives. Four rules keep that useful:

    - A wild value counts as if it lay `clip` standard deviations from its batch's median.
    - A feature that rarely moves, such as a contact force, has a standard deviation far below the
      size of its moves. It is divided by more, so that a typical move comes out near 3.
    - A feature that has never moved gives 0.
    - An infinite value, such as a lidar's miss, gives ±`clip`, and counts as the mean so far.

    Attributes:
        deviation: The mean distance from the mean.
        scale: What a centred value is multiplied by.
    """

    mean: Tensor
    mean_remainder: Tensor
    std: Tensor
    deviation: Tensor
    scale: Tensor
    count: Tensor

    def __init__(self, features: int, clip: float = 10.0) -> None:
        super().__init__()
        self.out_features = _checks.count("features", features)
        self._clip = _checks.positive("clip", clip)
        # Not every device can hold float64, so the mean's further digits are kept apart.
        for name in ("mean", "mean_remainder"):
            self.register_buffer(name, torch.zeros(self.out_features))
        for name in ("std", "deviation", "scale"):
            self.register_buffer(name, torch.ones(self.out_features))
        self.register_buffer("count", torch.tensor(0))

    @property
    def variance(self) -> Tensor:
        return self.std.square()

    def forward(self, x: Tensor) -> Tensor:
        centred = (x - self.mean).clamp(-_LARGEST, _LARGEST)
        return (centred * self.scale).clamp(-self._clip, self._clip)

    @torch.no_grad()
    def update(self, x: Tensor) -> None:
        """Take in rows of [B, features], by the pairwise formula of Chan et al. 1979."""
        if x.shape[1:] != self.mean.shape:
            raise InputError(f"Expected rows of [B, {self.out_features}], not {list(x.shape)}.")
        if not (self.training and len(x)):
            return
        exact = torch.float32 if x.device.type == "mps" else torch.float64
        rows = self._tamed(torch.where(x.isinf(), self.mean, x.to(exact)))
        self.count += len(rows)
        share = len(rows) / self.count.to(exact)

        old_mean = self.mean.to(exact) + self.mean_remainder
        batch_variance, batch_mean = torch.var_mean(rows, dim=0, correction=0)
        mean = old_mean.lerp(batch_mean, share)
        variance = self.std.to(exact).square().lerp(batch_variance, share)
        variance += share * (1 - share) * (batch_mean - old_mean).square()
        deviation = self.deviation.to(exact).lerp((rows - mean).abs().mean(dim=0), share)
        # For rare moves of one size, variance / deviation is half of that size. For a bell curve
        # this floor lies below the standard deviation.
        spread = torch.maximum(variance.sqrt(), variance / deviation / 1.5)

        self.mean.copy_(mean)
        self.mean_remainder.copy_(mean - self.mean)
        self.std.copy_(variance.sqrt())
        self.deviation.copy_(deviation)
        self.scale.copy_((1 / spread).float().nan_to_num(nan=0.0, posinf=0.0))

    def _tamed(self, rows: Tensor) -> Tensor:
        """The rows, with each wild value moved in towards the median."""
        ordered = rows[:: max(len(rows) // _ROWS_FOR_QUARTILES, 1)].sort(dim=0).values
        quarter = len(ordered) // 4
        median, middle_half = ordered[len(ordered) // 2], ordered[-1 - quarter] - ordered[quarter]
        known = self.count > 0
        width = torch.where(
            middle_half > 0, middle_half.maximum(self.std * known), 1 / (self.scale * known)
        )  # It is infinite for the first move of a feature, which has nothing to be wild against.
        return rows.clamp(median - self._clip * width, median + self._clip * width)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        _migrations.normalizer(state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)


class InputNormalizer(Normalizer):
    """A `Normalizer` whose features lie along `dim`, so an image has one for each channel."""

    def __init__(self, features: int, dim: int = 1) -> None:
        super().__init__(features)
        self._dim = dim

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:
            return super().forward(x)
        return super().forward(x.movedim(self._dim, -1).float()).movedim(-1, self._dim)

    def update(self, x: Tensor) -> None:
        super().update(x.movedim(self._dim, -1).flatten(0, -2))


def track_inputs(net: nn.Module, states: Observation) -> None:
    """Run `net` on `states`, and update each `Normalizer` in it with what that is given."""
    track_during(net, lambda: net(states))


@torch.no_grad()
def track_during(net: nn.Module, work: Callable[[], object]) -> None:
    """Do the `work`, if `net` has any `Normalizer`. Each takes in what passes through it."""
    if normalizers := _normalizers_in(net):
        with Acting(net, greedy=True), contextlib.ExitStack() as hooks:
            for one in normalizers:
                hook = one.register_forward_pre_hook(lambda layer, args: layer.update(*args))
                hooks.callback(hook.remove)
            work()


def lacks_statistics(net: nn.Module) -> bool:
    """Whether `net` has a `Normalizer` that has never been updated."""
    return not all(normalizer.count for normalizer in _normalizers_in(net))


def limit_scales(copy: nn.Module, net: nn.Module) -> None:
    """Keep a lagging `copy` of `net` from magnifying any input over twice as much as `net` does.

    An early batch can make a feature look nearly still, and give it a huge scale. Later batches
    soon correct the net's. A target net that kept it would be given inputs far beyond those that
    its weights are learned on, and bootstrapping from its values would diverge.
    """
    for lagging, current in zip(_normalizers_in(copy), _normalizers_in(net), strict=True):
        lagging.scale.clamp_(max=2 * current.scale)


def _normalizers_in(net: nn.Module) -> list[Normalizer]:
    return [layer for layer in net.modules() if isinstance(layer, Normalizer)]


class RewardNormalizer(Layer):
    """Scales rewards so that a typical return has a size near 5, whatever their units.

    It subtracts no mean, as that would change whether ending an episode is good or bad, and it
    clips nothing. The size of a return follows from the rewards and discounts of single records,
    so these may come in any order. Batches' sizes are averaged in logarithms, which one wild reward
    hardly moves.

    Args:
        n_envs: If it is given, a rollout from any other number of envs is refused.
    """

    TYPICAL_RETURN = 5.0

    scale: Tensor
    count: Tensor

    def __init__(self, n_envs: int | None = None) -> None:
        super().__init__()
        self._n_envs = None if n_envs is None else _checks.count("n_envs", n_envs)
        self.register_buffer("scale", torch.tensor(1.0))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, rewards: Tensor) -> Tensor:
        return rewards * self.scale

    @torch.no_grad()
    def update(self, steps: Rollout | Batch) -> None:
        """Take in a rollout, or a batch from replay. One with no rewards changes nothing."""
        if isinstance(steps, Rollout):
            if self._n_envs is not None and steps.rewards.shape[1:] != (self._n_envs,):
                shape = list(steps.rewards.shape)
                raise InputError(f"Expected a rollout of [time, {self._n_envs}], not {shape}.")
            weights = steps.valid
        else:
            weights = steps.extras["mask"] if steps.rewards.dim() == 2 else steps.weights
        if self.training:
            size = _size_of_returns(steps.rewards, steps.discounts, weights / weights.sum())
            self.count += size > 0
            nearer = self.scale.log().lerp((self.TYPICAL_RETURN / size).log(), 1 / self.count)
            self.scale.copy_(nearer.exp().where(size > 0, self.scale))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        _migrations.reward_normalizer(state, prefix)
        super()._load_from_state_dict(state, prefix, *rest)


def _size_of_returns(rewards: Tensor, discounts: Tensor, shares: Tensor) -> Tensor:
    """The root mean square of a return whose steps are drawn from these, each by its share."""
    largest = rewards.abs().max()  # Squares of the rewards themselves could overflow.
    rewards = rewards / largest
    mean = (shares * rewards).sum()
    variance = (shares * (rewards - mean).square()).sum()
    horizon, squared_horizon = (
        1 / (1 - (shares * carried).sum()).clamp(min=1 / LONGEST_HORIZON)
        for carried in (discounts, discounts.square())
    )
    size: Tensor = largest * ((mean * horizon).square() + variance * squared_horizon).sqrt()
    return size
