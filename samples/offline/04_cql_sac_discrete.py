"""CQL on soft actor-critic with discrete actions (Christodoulou 2019).

The penalty is CQL-DQN's, on each of two critics. An actor takes the place of the maximum, and as
the actions can be listed, each expectation under it is an exact sum. SAC's entropy has a
temperature of its own, which is learned and has nothing to do with the penalty's.

The discrete SAC paper aims at 98% of a uniform policy's entropy, which is close to random play.
This aims lower.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, losses, nets, offline, replay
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
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    store: replay.Store = "frames"  # How the buffer keeps Atari screens.
    n_steps: Count = 1  # Steps of real reward before the bootstrap.
    tau: PositiveFraction = 0.02
    """The share of each net that is blended into its target at each step."""
    temperature: Positive = 0.05  # What entropy is worth at the start, beside the scaled rewards.
    cql_weight: NonNegative = 0.1  # The weight of the penalty. 0 is the same method without CQL.
    cql_budget: float | None = None  # Tune the weight to hold the mean penalty at this.
    cql_temperature: Positive = 0.01  # The softness of the penalty's maximum over actions.
    entropy_share: Fraction = 0.3  # The actor's target entropy, as a share of a uniform policy's.

    presets: ClassVar = OFFLINE_PRESETS.plus(hidden=(128, 128))  # For other envs, and each budget.


def main(run: Run[Config]) -> None:
    cfg = run.config
    target_entropy = cfg.entropy_share * math.log(run.action_count)
    dataset = run.load_dataset()

    def make_net(make_head: Callable[[int, int], nn.Module]) -> nn.Module:
        encoder = run.encoder(cfg.hidden)
        return nn.Sequential(encoder, make_head(encoder.out_features, run.action_count))

    actor = make_net(nets.DiscretePolicy).to(run.device)
    critics = nn.ModuleList([make_net(nn.Linear), make_net(nn.Linear)]).to(run.device)
    target = agent.TargetNet(critics)
    weight = offline.PenaltyWeight(cfg.cql_weight, cfg.cql_budget).to(run.device)
    log_temperature = torch.tensor(cfg.temperature, device=run.device).log().requires_grad_()
    learned = [*actor.parameters(), *critics.parameters(), *weight.parameters(), log_temperature]
    optimizer = torch.optim.Adam(learned, cfg.lr, eps=cfg.adam_eps, fused=True)

    buffer = run.buffer_of(dataset, cfg.gamma, cfg.n_steps)
    batches = offline.Batches(buffer, cfg.batch_size, device=run.device)

    parts = dict(critics=critics, target=target, weight=weight, optimizer=optimizer)
    run.standardize(actor, *critics, target)  # So that the env's units do not matter.
    for batch in run.loop(batches, batches, actor, temperature={"log": log_temperature}, **parts):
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
        target.alpha_sync(1 - cfg.tau)
        run.log(loss=loss, penalty=penalty, weight=weight.value)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
