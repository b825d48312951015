"""CQL on soft actor-critic, for continuous actions (Kumar et al. 2020).

The penalty's sum over actions becomes an integral. It is estimated from actions that are drawn
uniformly, and from the actor at this state and the next, each divided by its density. The target
has no entropy term here: the actor alone is paid for its entropy.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import agent, experience, ignite, losses, nets, offline
from ptan2.run import Count, CQLConfig, OfflineRun


@dataclass
class Config(CQLConfig):
    env: str = "Pendulum-v1"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    proposals: Count = 3
    """Actions that are drawn for each state, from each of the three distributions."""


def main(run: OfflineRun[Config]) -> None:
    cfg, space = run.config, run.require_continuous()
    encoder = run.make_encoder()
    head = nets.SquashedPolicy(encoder.out_features, space.low, space.high)
    actor = nn.Sequential(encoder, head).to(run.device)
    critics = nn.ModuleList([run.make_critic(), run.make_critic()])
    target = agent.TargetNet(critics)
    weight = offline.PenaltyWeight(cfg.cql_weight, cfg.cql_budget).to(run.device)
    log_temperature = torch.zeros((), device=run.device, requires_grad=True)
    target_entropy = float(np.sum(np.log((space.high - space.low) / 2) - 1))
    actor_weights = [*actor.parameters(), log_temperature]
    critic_weights = [*critics.parameters(), *weight.parameters()]
    optimizer = torch.optim.Adam(
        actor_weights + critic_weights, cfg.lr, eps=cfg.adam_eps, fused=True
    )
    batches = run.load_batches(cfg.n_steps)

    def lower_q(judges: nn.ModuleList, states: Any, actions: Tensor) -> Tensor:
        return torch.minimum(*(judge((states, actions)) for judge in judges))

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Any]:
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
        return {"loss": loss.detach(), **shown}

    engine = Engine(update)
    ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    parts = dict(critics=critics, target=target, weight=weight, optimizer=optimizer)
    run.train(engine, batches, batches, actor, temperature={"log": log_temperature}, **parts)


if __name__ == "__main__":
    with OfflineRun.from_flags(Config, __doc__) as run:
        main(run)
