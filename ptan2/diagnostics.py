"""Numbers that show how learning is going, for `run.log` or any other logger.

None of these changes a net, a gradient or a random generator, so a run that logs them trains
exactly as one that does not. They keep no state. They return plain floats, which on a GPU waits for
the device, so call them every so often and not at each update.

`states` is a list of observations, or a batch of tensors such as `batch.states`.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor, nn

from ptan2 import losses, nets, returns
from ptan2._data._random import separate_globals
from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Observation
from ptan2._util._modes import Acting
from ptan2.agent import default_states_preprocessor
from ptan2.devices import to_tensors
from ptan2.errors import InputError
from ptan2.records import Rollout

__all__ = [
    "gradient_size",
    "gradient_variance",
    "mean_q",
    "policy_kl",
    "q_and_returns",
    "return_distribution",
    "return_quantiles",
    "signal_to_noise",
    "value_and_advantage",
]


def mean_q(net: nn.Module, states: Observation) -> float:
    """The best action's Q-value, averaged over the states. Mnih et al. 2015.

    On the same held-out states each time, it is a far smoother sign of progress than the score.
    """
    return _q_values(net, states).amax(dim=1).mean().item()


def q_and_returns(net: nn.Module, episodes: Rollout) -> dict[str, float]:
    """What the net expected of the actions in `episodes`, and the discounted returns they earned.

    If the net played them greedily, `predicted_return` above `real_return` means that it overrates
    itself (van Hasselt et al. 2016). Beyond a time limit or the rollout's last step nothing was
    seen, so the net's own value stands in for the rest of the return there.
    """
    episodes = episodes.to(_device_of(net))
    q = _q_values(net, episodes.flat(episodes.states))
    taken = q.gather(1, episodes.flat(episodes.actions).long().unsqueeze(1))
    next_q = _q_values(net, episodes.flat(episodes.next_states))
    next_values = torch.zeros_like(episodes.rewards)
    next_values[episodes.valid] = next_q.amax(dim=1).to(next_values.dtype)
    real = returns.discounted(episodes.rewards, episodes.discounts, episodes.ended, next_values)
    return {
        "predicted_return": taken.mean().item(),
        "real_return": episodes.flat(real).mean().item(),
    }


def value_and_advantage(net: nn.Module, states: Observation) -> dict[str, float]:
    """The states' mean `value`, and the mean `advantage` of their best actions. Wang et al. 2016.

    A state's value is the mean of its Q-values, which is just what the value stream of a `Dueling`
    head gives. So this works on any Q-net, and the two add up to `mean_q`.
    """
    q = _q_values(net, states)
    values = q.mean(dim=1)
    return {"value": values.mean().item(), "advantage": (q.amax(dim=1) - values).mean().item()}


def signal_to_noise(net: nn.Module) -> dict[str, float]:
    """For each `NoisyLinear`, the root mean square of its weights' means over that of their σ.

    The names are `snr_1`, `snr_2` and so on, in the order of `net.modules()`. A ratio that rises
    shows a layer that explores less. With no noise at all it is infinite.
    """
    layers = _noisy_layers(net)
    if not layers:
        raise InputError("This net has no NoisyLinear layer, so it has no noise to measure.")
    return {
        f"snr_{number}": (layer.weight.norm() / layer.sigma_weight.norm()).item()
        for number, layer in enumerate(layers, start=1)
    }


def return_distribution(net: nets.Categorical, state: Observation) -> Tensor:
    """For one observation, each action's probability of each return in `net.support`: [A, Z]."""
    if not isinstance(net, nets.Categorical):
        raise InputError(f"This needs a nets.Categorical, not a {type(net).__name__}.")
    with _observing(net):
        return net.logits(_batch_for(net, [state]))[0].softmax(dim=1)


def return_quantiles(
    net: nets.Categorical, state: Observation, levels: Sequence[float] = (0.1, 0.5, 0.9)
) -> dict[str, float]:
    """The best action's `return_distribution` as a few numbers, such as `return_q50`, its median.

    Each is the lowest return of the support that has that share of the probability at or below it.
    """
    probs = return_distribution(net, state)
    so_far = probs[(probs @ net.support).argmax()].cumsum(dim=0)
    quantiles = {}
    for level in levels:
        # The last sum may be rounded to just under 1, so it is left out of the count.
        atom = (so_far[:-1] < _checks.fraction("A level", level)).sum()
        quantiles[f"return_q{100 * level:g}"] = net.support[atom].item()
    return quantiles


def policy_kl(net: nn.Module, states: Observation, actions: object, old_log_probs: Tensor) -> float:
    """How far an update has moved the policy: KL(old ‖ new), by `losses.kl_estimate`.

    Call it after the update, with actions that the old policy drew and their log-probabilities
    from before. `net` gives a distribution. Its noisy layers, if any, must hold their noise.
    """
    with _observing(net, keep_noise=True):
        log_probs = net(_batch_for(net, states)).log_prob(actions)
    return losses.kl_estimate(log_probs, old_log_probs).mean().item()


def gradient_size(parameters: Iterable[Tensor]) -> dict[str, float]:
    """The gradient's L2 norm, `grad_norm`, and the size of its largest entry, `grad_max`.

    Call it after `backward`, and before any clipping.
    """
    gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
    if not gradients:
        raise InputError("None of these parameters has a gradient. Call backward first.")
    return {
        "grad_norm": nn.utils.get_total_norm(gradients).item(),
        "grad_max": nn.utils.get_total_norm(gradients, math.inf).item(),
    }


def gradient_variance(
    sample_losses: Iterable[Tensor], parameters: Iterable[Tensor]
) -> dict[str, float]:
    """How much the gradient differs between independent samples, such as episodes or batches.

    `grad_variance` is the sample variance, summed over the weights, and is NaN for one sample.
    `grad_mean_norm` is the length of the mean gradient. Each loss is one number and costs a
    backward pass. Their graphs are kept, so call this before your own `backward`.
    """
    weights = [parameter for parameter in parameters if parameter.requires_grad]
    # Welford's method, which holds one gradient at a time however many samples there are.
    count, mean, squares = 0, torch.zeros(()), 0.0
    for count, loss in enumerate(sample_losses, start=1):
        pieces = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
        change = torch.cat([piece.flatten() for piece in pieces]) - mean
        mean = mean + change / count
        squares += change.square().sum().item() * (count - 1) / count
    if not count:
        raise InputError("There are no losses to take gradients of.")
    return {
        "grad_mean_norm": mean.norm().item(),
        "grad_variance": squares / (count - 1) if count > 1 else math.nan,
    }


def _q_values(net: nn.Module, states: Observation) -> Tensor:
    with _observing(net):
        q = net(_batch_for(net, states))
    if not (isinstance(q, Tensor) and q.dim() == 2):
        found = list(q.shape) if isinstance(q, Tensor) else f"a {type(q).__name__}"
        raise InputError(f"The net must give Q-values of [B, A], not {found}.")
    return q


def _batch_for(net: nn.Module, states: Observation) -> Observation:
    if isinstance(states, list):
        if not states:
            raise InputError("There are no states to measure on.")
        states = default_states_preprocessor(states)
    batch = to_tensors(states, _device_of(net))
    if next(net.parameters()).dtype is not torch.float64:
        return batch
    return _nest.map_leaves(lambda leaf: leaf.double() if leaf.is_floating_point() else leaf, batch)


def _device_of(net: nn.Module) -> torch.device:
    return next(net.parameters()).device


def _noisy_layers(net: nn.Module) -> list[nets.NoisyLinear]:
    return [layer for layer in net.modules() if isinstance(layer, nets.NoisyLinear)]


@contextlib.contextmanager
def _observing(net: nn.Module, keep_noise: bool = False) -> Iterator[None]:
    """Run the net as an evaluation does. Whatever it still draws, as IQN does, is drawn apart."""
    # Not nets.set_noise, which would forget a draw that is being held.
    silenced = [] if keep_noise else [layer for layer in _noisy_layers(net) if layer.noisy]
    for layer in silenced:
        layer.noisy = False
    try:
        with torch.no_grad(), separate_globals(0), Acting(net, greedy=True):
            yield
    finally:
        for layer in silenced:
            layer.noisy = True
