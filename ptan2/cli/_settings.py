"""The settings of `ptan2 train`, and what each agent name stands for."""

import difflib
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ptan2.errors import InputError
from ptan2.run import DQNConfig


class Features(NamedTuple):
    noisy: bool
    dueling: bool
    categorical: bool
    prioritized: bool


AGENTS = {
    f"{prefix}{base}{suffix}": Features(
        bool(prefix), "dueling" in base, "c51" in base, bool(suffix)
    )
    for suffix in ("", "+per")
    for prefix in ("", "noisy_")
    for base in ("dqn", "dueling", "c51", "duelingc51")
} | {"rainbow": Features(True, True, True, True)}


@dataclass
class TrainConfig(DQNConfig):
    agent: str = "rainbow"
    """dqn, dueling, c51 or duelingc51, each also as noisy_NAME and NAME+per; or rainbow."""
    n_steps: int = 3
    """Steps of real reward before the bootstrap."""
    double: bool = True
    """The online net picks the next action, and the target net values it."""
    loss: Literal["huber", "squared"] = "huber"
    """The penalty on the TD error, for agents that are not categorical."""
    one_step_weight: float = 0.0
    """Add this much of the 1-step loss to the n-step loss."""
    tau: float | None = None
    """A soft target: the net's share in each update's blend. It replaces --target-period."""
    grad_clip: float | None = None
    """Clip the gradient to this norm."""
    ignore_terminations: bool = False
    """Bootstrap at every ending, as if it were a time limit."""

    eps_schedule: Literal["linear", "exponential", "piecewise"] = "linear"
    """How ε falls. piecewise goes fast to a knee, and then slowly. Noisy agents use no ε."""
    eps_start: float = 1.0
    """ε at the start."""
    eps_final: float = 0.02
    """ε at the end."""
    eps_steps: int = 20_000
    """Env steps until ε is final."""
    eps_knee: float = 0.1
    """piecewise: ε at the knee."""
    eps_knee_steps: int | None = None
    """piecewise: env steps until the knee. By default, a fifth of --eps-steps."""
    sigma0: float = 0.5
    """Noisy agents: the noise that a layer starts with."""

    alpha: float = 0.5
    """+per: how strongly priorities count. 0 is uniform replay."""
    beta: float = 0.4
    """+per: how much of the sampling bias the weights undo at first. It rises to 1."""
    beta_steps: int = 100_000
    """+per: env steps until β is 1."""
    importance_weights: bool = True
    """+per: weight each sample's loss to undo the sampling bias."""

    atoms: int = 51
    """c51: returns in the support."""
    v_min: float | None = None
    """c51: the lowest return. By default, from γ and the rewards of some random play."""
    v_max: float | None = None
    """c51: the highest return."""

    def check(self) -> None:
        super().check()
        if self.agent not in AGENTS:
            close = difflib.get_close_matches(self.agent, AGENTS, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(AGENTS)}."
            raise InputError(f"There is no agent called {self.agent!r}. {hint}")
        if self.tau == 0:
            raise InputError("--tau must be above 0, or the target net would never move.")
        if self.eps_knee_steps is not None and self.eps_knee_steps >= self.eps_steps:
            raise InputError("--eps-knee-steps must be below --eps-steps.")
