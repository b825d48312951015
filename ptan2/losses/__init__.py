"""Pure tensor functions. Each returns one value per sample and never waits for the device.

B is the batch size, A the number of actions and Z the number of atoms. Every target is
`reward + discount * value(next_state)`, so endings and n-step windows need no flags.
"""

from ptan2.losses._categorical import categorical_loss, categorical_projection, categorical_target
from ptan2.losses._td import double_q_target, huber, of_actions, q_target, squared, td_error

__all__ = [
    "categorical_loss",
    "categorical_projection",
    "categorical_target",
    "double_q_target",
    "huber",
    "of_actions",
    "q_target",
    "squared",
    "td_error",
]
