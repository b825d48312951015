"""CQL on soft actor-critic, for continuous actions (Kumar et al. 2020).

The penalty's sum over actions becomes an integral. It is estimated from actions that are drawn
uniformly, and from the actor at this state and the next, each divided by its density. The target
has no entropy term here: the actor alone is paid for its entropy.

The penalty holds the actor's values below the data's by about its own temperature, and each backup
passes that gap on as if it were a cost. So the temperature must be small beside one step's scaled
reward, or the actor learns to shrink the gap and ignores the rewards.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ptan2 import agent, losses, nets, offline
from ptan2.presets import OFFLINE_PRESETS
from ptan2.run import (
    Count,
    DatasetConfig,
    Fraction,
    NetOptions,
    NonNegative,
    Positive,
    PositiveFraction,
    Run,
    UnitOptions,
)


@dataclass
class Config(UnitOptions, NetOptions, DatasetConfig):
    env: str = "Pendulum-v1"  # A Gymnasium id or module:Id.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.98  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    n_steps: Count = 1  # Steps of real reward before the bootstrap.
    tau: PositiveFraction = 0.02
    """The share of each net that is blended into its target at each step."""
    temperature: Positive = 0.05  # What entropy is worth at the start, beside the scaled rewards.
    cql_weight: NonNegative = 0.3  # The weight of the penalty. 0 is the same method without CQL.
    cql_budget: float | None = None  # Tune the weight to hold the mean penalty at this.
    cql_temperature: Positive = 0.03  # The softness of the penalty's maximum over actions.
    proposals: Count = 3  # Actions drawn for each state, from each of the three distributions.

    presets: ClassVar = OFFLINE_PRESETS.plus(hidden=(128, 128), gamma=0.99)
    unused: ClassVar = "ram frame_size protocol"  # These are for Atari games.


def main(run: Run[Config]) -> None:
    cfg, space = run.config, run.require_continuous()
    dataset = run.load_dataset()
    encoder = run.encoder(cfg.hidden)
    head = nets.SquashedPolicy(encoder.out_features, space.low, space.high)
    actor = nn.Sequential(encoder, head).to(run.device)

    def make_critic() -> nn.Module:
        encoder = run.encoder(cfg.hidden, with_actions=True)
        return nn.Sequential(encoder, nn.Linear(encoder.out_features, 1), nn.Flatten(0))

    critics = nn.ModuleList([make_critic(), make_critic()]).to(run.device)
    target = agent.TargetNet(critics)
    weight = offline.PenaltyWeight(cfg.cql_weight, cfg.cql_budget).to(run.device)
    log_temperature = torch.tensor(cfg.temperature, device=run.device).log().requires_grad_()
    target_entropy = float(np.sum(np.log((space.high - space.low) / 2) - 1))
    actor_weights = [*actor.parameters(), log_temperature]
    critic_weights = [*critics.parameters(), *weight.parameters()]
    optimizer = torch.optim.Adam(
        actor_weights + critic_weights, cfg.lr, eps=cfg.adam_eps, fused=True
    )

    buffer = run.buffer_of(dataset, cfg.gamma, cfg.n_steps)
    batches = offline.Batches(buffer, cfg.batch_size, device=run.device)

    def lower_q(judges: nn.ModuleList, states: Any, actions: Tensor) -> Tensor:
        return torch.minimum(*(judge((states, actions)) for judge in judges))

    parts = dict(critics=critics, target=target, weight=weight, optimizer=optimizer)
    run.standardize(actor, target, critics=critics)  # So that the env's units do not matter.
    for batch in run.loop(batches, batches, actor, temperature={"log": log_temperature}, **parts):
        policy, temperature = actor(batch.states), log_temperature.detach().exp()
        with torch.no_grad():
            next_policy = actor(batch.next_states)
            next_q = lower_q(target.target_model, batch.next_states, next_policy.sample())
            targets = losses.value_target(batch.rewards, batch.discounts, next_q)
        values = [critic((batch.states, batch.actions)) for critic in critics]
        critic_losses = losses.squared(targets - torch.stack(values)).mean(dim=0)
        shown = {"q": values[0].detach().mean(), "weight": weight.value}
        if cfg.cql_weight:  # It is most of the work, so skip it when it counts for nothing.
            tried, densities = offline.propose_actions([policy, next_policy], space, cfg.proposals)
            for critic, q in zip(critics, values, strict=True):
                tried_q = offline.value_each(critic, batch.states, tried)
                penalty = losses.continuous_cql_penalty(q, tried_q, densities, cfg.cql_temperature)
                critic_losses = critic_losses + weight(penalty) / 2
            shown["penalty"] = penalty.detach().mean()

        drawn = policy.rsample()
        q, log_probs = lower_q(critics, batch.states, drawn), policy.log_prob(drawn)
        actor_losses = losses.sac_policy_loss(q, log_probs, temperature)
        tuning = losses.temperature_loss(log_temperature, log_probs, target_entropy)
        loss = critic_losses.mean()
        optimizer.zero_grad()
        loss.backward()
        (actor_losses + tuning).mean().backward(inputs=actor_weights)
        optimizer.step()
        target.alpha_sync(1 - cfg.tau)
        run.log(loss=loss, **shown)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
