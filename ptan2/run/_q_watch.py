"""`QWatch`: a handler that logs the diagnostics of a Q-net."""

import functools
from typing import Any

from ignite.engine import Engine, Events
from torch import nn

from ptan2 import diagnostics, nets
from ptan2.run._run import Run

_LOOK_EVERY = 100  # Gradient steps.


class QWatch:
    """Logs what `diagnostics` can say of this kind of net, on states of random play.

    Those states are never learned from. Watching changes nothing in the run.
    """

    def __init__(self, run: Run[Any], net: nn.Module) -> None:
        self._run, self._net = run, net
        self._held_out = functools.cache(run.sample_states)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED(every=_LOOK_EVERY), self.look)
        if every := self._run.config.returns_every:
            engine.add_event_handler(Events.ITERATION_COMPLETED(every=every), self.check_returns)

    def look(self) -> None:
        net, states = self._net, self._held_out()
        self._log_values({"mean_q": diagnostics.mean_q(net, states)})
        if self._has(nets.NoisyLinear):
            self._run.log(**diagnostics.signal_to_noise(net))
        if self._has(nets.Dueling):
            self._log_values(diagnostics.value_and_advantage(net, states))
        if isinstance(net, nets.Categorical):
            self._log_values(diagnostics.return_quantiles(net, states[0]))

    def check_returns(self) -> None:
        episodes = self._run.sample_episodes(self._net, self._run.config.gamma)
        episodes.rewards *= self._run.reward_scale
        self._log_values(diagnostics.q_and_returns(self._net, episodes))

    def _log_values(self, values: dict[str, float]) -> None:
        """In the env's units."""
        self._run.log(**{name: value / self._run.reward_scale for name, value in values.items()})

    def _has(self, kind: type[nn.Module]) -> bool:
        return any(isinstance(layer, kind) for layer in self._net.modules())
