"""Pure tensor functions. Each returns one value per sample and never waits for the device.

B is the batch size, A the number of actions and Z the number of atoms. Every target is
`reward + discount * value(next_state)`, so endings and n-step windows need no flags.
"""

from ptan2.losses._categorical import (
    categorical_divergence,
    categorical_loss,
    categorical_projection,
    categorical_target,
)
from ptan2.losses._conservative import continuous_cql_penalty, cql_penalty, lagrange_loss
from ptan2.losses._policy import (
    deterministic_policy_loss,
    discrete_sac_policy_loss,
    discrete_sac_target,
    entropy,
    kl_estimate,
    policy_gradient,
    ppo_clip,
    sac_policy_loss,
    sac_target,
    surrogate,
    temperature_loss,
)
from ptan2.losses._quantile import quantile_loss, quantile_priority, quantile_target
from ptan2.losses._soft import munchausen_bonus, soft_q_target, soft_quantile_target
from ptan2.losses._td import (
    action_gap,
    double_q_target,
    huber,
    of_actions,
    q_target,
    sequence_priority,
    squared,
    td_error,
    value_target,
)

__all__ = [
    "action_gap",
    "categorical_divergence",
    "categorical_loss",
    "categorical_projection",
    "categorical_target",
    "continuous_cql_penalty",
    "cql_penalty",
    "deterministic_policy_loss",
    "discrete_sac_policy_loss",
    "discrete_sac_target",
    "double_q_target",
    "entropy",
    "huber",
    "kl_estimate",
    "lagrange_loss",
    "munchausen_bonus",
    "policy_gradient",
    "ppo_clip",
    "q_target",
    "quantile_loss",
    "quantile_priority",
    "quantile_target",
    "sac_policy_loss",
    "sac_target",
    "sequence_priority",
    "soft_q_target",
    "soft_quantile_target",
    "squared",
    "surrogate",
    "td_error",
    "temperature_loss",
    "value_target",
]
