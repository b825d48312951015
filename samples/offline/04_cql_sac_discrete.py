"""CQL on soft actor-critic with discrete actions (Christodoulou 2019).

The penalty is CQL-DQN's, on each of two critics. An actor takes the place of the maximum, and as
the actions can be listed, each expectation under it is an exact sum. SAC's entropy has a
temperature of its own, which is learned and has nothing to do with the penalty's.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from ignite.engine import Engine
from torch import nn

from ptan2 import agent, experience, ignite, losses, offline
from ptan2.run import CQLConfig, Fraction, OfflineRun


@dataclass
class Config(CQLConfig):
    entropy_share: Fraction = 0.3
    """The actor's target entropy, as a share of a uniform policy's."""


def main(run: OfflineRun[Config]) -> None:
    cfg = run.config
    target_entropy = cfg.entropy_share * math.log(run.action_count)
    actor = run.make_policy()
    critics = nn.ModuleList([run.make_actor(), run.make_actor()])  # A value for each action.
    target = agent.TargetNet(critics)
    weight = offline.PenaltyWeight(cfg.cql_weight, cfg.cql_budget).to(run.device)
    log_temperature = torch.zeros((), device=run.device, requires_grad=True)
    learned = [*actor.parameters(), *critics.parameters(), *weight.parameters(), log_temperature]
    optimizer = torch.optim.Adam(learned, cfg.lr, eps=cfg.adam_eps, fused=True)
    batches = run.load_batches(cfg.n_steps)

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Any]:
        with torch.no_grad():
            temperature = log_temperature.exp()
            next_q = torch.minimum(*(judge(batch.next_states) for judge in target.target_model))
            targets = losses.discrete_sac_target(
                batch.rewards, batch.discounts, next_q, actor(batch.next_states).logits, temperature
            )
        values = [critic(batch.states) for critic in critics]
        errors = torch.stack([losses.td_error(q, batch.actions, targets) for q in values])
        first, second = (losses.cql_penalty(q, batch.actions, cfg.cql_temperature) for q in values)
        penalty = (first + second) / 2
        critic_losses = losses.huber(errors).mean(dim=0) + weight(penalty)

        policy, q = actor(batch.states), torch.minimum(*values).detach()
        actor_losses = losses.discrete_sac_policy_loss(q, policy.logits, temperature)
        tuning = losses.temperature_loss(log_temperature, -policy.entropy(), target_entropy)
        optimizer.zero_grad()
        (critic_losses + actor_losses + tuning).mean().backward()  # They share no weights.
        optimizer.step()
        loss, penalty = critic_losses.detach().mean(), penalty.detach().mean()
        return {"loss": loss, "penalty": penalty, "weight": weight.value}

    engine = Engine(update)
    ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    parts = dict(critics=critics, target=target, weight=weight, optimizer=optimizer)
    run.train(engine, batches, batches, actor, temperature={"log": log_temperature}, **parts)


if __name__ == "__main__":
    with OfflineRun.from_flags(Config, __doc__) as run:
        main(run)
