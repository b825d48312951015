"""Deep deterministic policy gradient, or DDPG (Lillicrap et al. 2016).

Q-learning needs the best action, and among continuous ones a max cannot find it. So an actor learns
to give it, by climbing the critic's slope. It is off-policy, with replay and target nets as in DQN.
A deterministic actor explores nothing, so Ornstein-Uhlenbeck noise is added.

The paper's batch normalisation and weight decay are left out, as later work has found no need for
them, and the action joins the critic at its first layer.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ptan2 import agent, experience, losses, nets, noise, replay
from ptan2.presets import CONTROL_PRESETS, book_preset
from ptan2.run import (
    Count,
    Fraction,
    GymConfig,
    NetOptions,
    NonNegative,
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
    tau: Fraction = 0.01  # The share of each net that is blended into its target at each step.
    noise: NonNegative = 0.2  # The size of the noise's steps, where the bounds are ±1.
    theta: Fraction = 0.15  # The share of the noise that fades at each step.

    presets: ClassVar = CONTROL_PRESETS.plus(gamma=0.99)  # Settings for other envs, and pass marks.
    named_presets: ClassVar = book_preset("continuous/02")


def main(run: Run[Config]) -> None:
    cfg = run.config
    space = run.require_continuous()
    encoder = run.encoder(cfg.hidden)
    head = nets.DeterministicPolicy(encoder.out_features, space.low, space.high)
    actor = nn.Sequential(encoder, head).to(run.device)
    encoder = run.encoder(cfg.hidden, with_actions=True)
    critic = nn.Sequential(encoder, nn.Linear(encoder.out_features, 1), nn.Flatten(0))
    critic.to(run.device)
    both = nn.ModuleDict({"actor": actor, "critic": critic})
    target = agent.TargetNet(both)
    slow = target.target_model
    actor_optimizer = torch.optim.Adam(actor.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DeterministicAgent(actor, space, noise.OrnsteinUhlenbeck(cfg.noise, cfg.theta))
    player = agent.RandomWarmup(policy, space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(envs, player, cfg.gamma, env_seed=run.env_seed)
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)

    def critic_loss(batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_pairs = batch.next_states, slow.actor(batch.next_states)
            targets = losses.value_target(batch.rewards, batch.discounts, slow.critic(next_pairs))
        return losses.squared(targets - critic((batch.states, batch.actions))).mean()

    def actor_loss(states: Any) -> tuple[Tensor, Tensor]:
        q = critic((states, actor(states)))
        return losses.deterministic_policy_loss(q).mean(), q.mean()

    # Each computes its loss and the gradient of its own optimizer's weights, and makes a step.
    update_critic = run.make_update(critic_loss, critic_optimizer, cfg.steps_per_update)
    update_actor = run.make_update(actor_loss, actor_optimizer, cfg.steps_per_update)

    parts = dict(
        critic=critic,
        target=target,
        actor_optimizer=actor_optimizer,
        critic_optimizer=critic_optimizer,
    )
    run.standardize(actor, target, critics=critic)  # So that the env's units do not matter.
    for batch in run.loop(batches, source, actor, **parts):
        loss = update_critic(batch)
        _, q = update_actor(batch.states)
        target.alpha_sync(1 - cfg.tau)
        run.log(loss=loss, q=q)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
