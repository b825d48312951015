"""Soft actor-critic, or SAC (Haarnoja et al. 2018).

DDPG with a policy that is random and is paid for being so: its entropy counts as reward, at an
exchange rate called the temperature, which is learned to hold the entropy at a target. Two critics
are trained and the lower is believed, since the actor seeks out their errors.

This is the form of the authors' second paper, "Soft Actor-Critic Algorithms and Applications",
which has no separate net for the state's value.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ptan2 import agent, experience, losses, nets, replay
from ptan2.presets import CONTROL_PRESETS, book_preset
from ptan2.run import (
    Count,
    Fraction,
    GymConfig,
    NetOptions,
    Positive,
    ReplayOptions,
    Run,
    SpeedOptions,
    UnitOptions,
)


@dataclass
class Config(UnitOptions, NetOptions, ReplayOptions, SpeedOptions, GymConfig):
    env: str = "Pendulum-v1"  # A Gymnasium id or module:Id.
    n_envs: Count = 1  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    gamma: Fraction = 0.98  # The discount per step.
    lr: Positive = 0.002  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    steps_per_update: Positive = 1.0  # The training frequency: env steps per gradient step.
    tau: Fraction = 0.01  # The share of each critic that is blended into its target at each step.
    temperature: Positive = 0.02  # What entropy is worth at the start, beside the scaled rewards.

    learns_in_bfloat16: ClassVar = True
    presets: ClassVar = CONTROL_PRESETS.plus(gamma=0.99)  # Settings for other envs, and pass marks.
    named_presets: ClassVar = book_preset("trust_region/04")


def main(run: Run[Config]) -> None:
    cfg = run.config
    space = run.require_continuous()
    encoder = run.encoder(cfg.hidden)
    actor = nn.Sequential(
        encoder, nets.SquashedPolicy(encoder.out_features, space.low, space.high)
    ).to(run.device)

    def make_critic() -> nn.Module:
        encoder = run.encoder(cfg.hidden, with_actions=True)
        return nn.Sequential(encoder, nn.Linear(encoder.out_features, 1), nn.Flatten(0))

    critics = nn.ModuleList([make_critic(), make_critic()]).to(run.device)
    target = agent.TargetNet(critics)
    log_temperature = torch.tensor(cfg.temperature, device=run.device).log().requires_grad_()
    # -1 for each number in an action, if its bounds were ±1.
    target_entropy = float(np.sum(np.log((space.high - space.low) / 2) - 1))
    actor_weights = [*actor.parameters(), log_temperature]
    actor_optimizer = torch.optim.Adam(actor_weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    critic_optimizer = torch.optim.Adam(critics.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    player = agent.RandomWarmup(agent.DistributionAgent(actor), space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(envs, player, cfg.gamma, env_seed=run.env_seed)
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)

    def try_out(states: Any, judges: nn.ModuleList) -> tuple[Tensor, Tensor]:
        """Draw an action for each state, and return its lower Q-value and its log-probability."""
        policy = actor(states)
        drawn = policy.rsample()
        return torch.minimum(*(judge((states, drawn)) for judge in judges)), policy.log_prob(drawn)

    def critic_loss(batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_q, next_log_probs = try_out(batch.next_states, target.target_model)
            targets = losses.sac_target(
                batch.rewards, batch.discounts, next_q, next_log_probs, log_temperature.exp()
            )
        values = torch.stack([critic((batch.states, batch.actions)) for critic in critics])
        return losses.squared(targets - values).mean()

    def actor_loss(states: Any) -> tuple[Tensor, Tensor]:
        temperature = log_temperature.detach().exp()
        q, log_probs = try_out(states, critics)
        actor_losses = losses.sac_policy_loss(q, log_probs, temperature)
        temperature_losses = losses.temperature_loss(log_temperature, log_probs, target_entropy)
        return (actor_losses + temperature_losses).mean(), temperature

    # Each computes its loss and the gradient of its own optimizer's weights, and makes a step.
    update_critics = run.make_update(critic_loss, critic_optimizer, cfg.steps_per_update)
    update_actor = run.make_update(actor_loss, actor_optimizer, cfg.steps_per_update)

    parts = dict(
        critics=critics,
        target=target,
        temperature={"log": log_temperature},
        actor_optimizer=actor_optimizer,
        critic_optimizer=critic_optimizer,
    )
    run.standardize(actor, target, critics=critics)  # So that the env's units do not matter.
    for batch in run.loop(batches, source, actor, **parts):
        loss = update_critics(batch)
        _, temperature = update_actor(batch.states)
        target.alpha_sync(1 - cfg.tau)
        run.log(loss=loss, temperature=temperature)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
