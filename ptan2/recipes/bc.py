"""Behaviour cloning (Pomerleau 1988): make the logged actions likely, and ignore the rewards.

It needs a --dataset, and never plays while it learns. Taking its likeliest action averages the
teacher's noise away, so it can score above the logs. But it copies a bad habit as readily as a good
one. Actions may be Discrete, Box, MultiDiscrete or MultiBinary, or dicts and tuples that mix them.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ptan2 import agent, masks, nets, offline, replay
from ptan2.errors import InputError
from ptan2.presets import Presets
from ptan2.run import (
    Count,
    CustomOptions,
    InputOptions,
    LogOptions,
    NetOptions,
    Positive,
    Run,
    RunConfig,
    SpeedOptions,
)

__all__ = ["Config", "main"]

PRESETS = Presets({"atari": dict(frame_size=75, pixels="patches", store="patches", hidden=(256,))})


@dataclass(kw_only=True)
class Config(InputOptions, NetOptions, LogOptions, SpeedOptions, CustomOptions, RunConfig):
    agent: str = "bc"  # The algorithm's name.
    steps: Count = 10_000  # The budget in gradient steps.
    eval_every: Count = 2000  # Gradient steps between evaluations.

    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in an update.
    average: Count = 100
    """The policy is a running average of the weights over about this many gradient steps."""
    store: replay.Store = "frames"  # How the buffer keeps Atari screens.

    presets: ClassVar = PRESETS  # Settings for Atari games.
    unused: ClassVar[str] = "n_envs episodic_life eval_from clip_reward"
    handles_masks: ClassVar[bool] = True

    def check(self) -> None:
        super().check()
        if self.agent != "bc":
            raise InputError(f"There is no agent called {self.agent!r}. bc takes no additions.")
        if self.dataset is None:
            raise InputError("bc copies logged play, so it needs a --dataset.")


def main(run: Run[Config]) -> None:
    cfg = run.config
    dataset = run.load_dataset(needs_rewards=False)
    encoder = run.encoder(cfg.hidden, text=True)
    head = nets.policy_for(run.action_space, encoder.out_features, compound=True)
    policy = nn.Sequential(encoder, head)
    net = (masks.Masked(policy) if cfg.masks else policy).to(run.device)
    average = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    def loss_of(states: Any, actions: Any) -> Tensor:
        log_probs: Tensor = net(states).log_prob(actions)
        return -log_probs.mean()

    update = run.make_update(loss_of, optimizer, steps_per_update=None)
    # The records have discounts, but cloning never looks at them.
    batches = offline.Batches(run.buffer_of(dataset, gamma=1), cfg.batch_size, device=run.device)
    parts = dict(learner=net, average=average, optimizer=optimizer)
    run.standardize(net, average)  # So that the units of the observations do not matter.
    # Nothing plays, so the batches are also the source that counts the steps.
    for batch in run.loop(batches, batches, average.target_model, **parts):
        run.log(loss=update(batch.states, batch.actions))
        average.alpha_sync(1 - 1 / min(run.updates, cfg.average))


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
