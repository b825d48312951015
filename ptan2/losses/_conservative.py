"""Conservative Q-learning, or CQL (Kumar et al. 2020).

Offline, nothing corrects the value of an action that the data lacks, and the maximum in the
target seeks out such errors. The penalty is a soft maximum of Q over all actions, minus Q of the
action in the data. A lower temperature makes the maximum harder.
"""

import math

from torch import Tensor

from ptan2._util import _checks
from ptan2.errors import InputError
from ptan2.losses._td import of_actions, one_per_sample


def cql_penalty(q: Tensor, actions: Tensor, temperature: float = 1.0) -> Tensor:
    """τ·log Σ exp(Q/τ) - Q(the data's action), for `q` of [B, A]. It is never negative."""
    if q.dim() != 2:
        raise InputError(f"q must have shape [B, A], not {list(q.shape)}. Pass expected values.")
    return _soft_maximum(q - of_actions(q, actions).unsqueeze(1), 0.0, temperature)


def continuous_cql_penalty(
    data_q: Tensor, sampled_q: Tensor, log_densities: Tensor, temperature: float = 1.0
) -> Tensor:
    """τ·log ∫ exp(Q/τ) - Q(the data's action), with the integral estimated from N draws.

    `data_q` is [B]. `sampled_q` and `log_densities` are [B, N]: each drawn action's Q, and the
    density that it was drawn with. Dividing by that is the importance correction, without
    which the actions that are drawn most often would count for too much.
    """
    one_per_sample(sampled_q, data_q=data_q)
    if sampled_q.dim() != 2 or log_densities.shape != sampled_q.shape:
        raise InputError(
            "sampled_q and log_densities must both have shape [B, N], not "
            f"{list(sampled_q.shape)} and {list(log_densities.shape)}."
        )
    log_weights = -log_densities.detach() - math.log(sampled_q.shape[1])
    return _soft_maximum(sampled_q - data_q.unsqueeze(1), log_weights, temperature)


def lagrange_loss(log_weight: Tensor, penalties: Tensor, budget: float) -> Tensor:
    """Raise the penalty's weight, a scalar, while `penalties`, [B], are above their budget."""
    one_per_sample(penalties, penalties=penalties)
    return -log_weight.exp() * (penalties.detach() - budget)


def _soft_maximum(q: Tensor, log_weights: Tensor | float, temperature: float) -> Tensor:
    temperature = _checks.positive("temperature", temperature)
    return temperature * (q / temperature + log_weights).logsumexp(dim=1)
