"""Distributional DDPG, or D4PG (Barth-Maron et al. 2018).

The critic predicts a distribution of returns, as in C51, from n-step records, and the actor climbs
its mean. Plain Gaussian noise does as well as Ornstein-Uhlenbeck's. The paper's prioritized replay
and many actors are left out.

Its targets are blended in at each step, as in DDPG, where the paper copies them now and then.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ptan2 import agent, experience, ignite, losses, nets, noise, replay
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
    noise: NonNegative = 0.3  # The spread of the noise, where the bounds are ±1.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    atoms: Count = 51  # Returns in the support.
    v_min: float | None = None  # The lowest of them. By default it follows the rewards seen.
    v_max: float | None = None  # The highest of them.

    presets: ClassVar = CONTROL_PRESETS.plus(gamma=0.99)  # Settings for other envs, and pass marks.
    named_presets: ClassVar = book_preset("continuous/03")


def main(run: Run[Config]) -> None:
    cfg = run.config
    space = run.require_continuous()
    support = run.support(cfg.v_min, cfg.v_max)
    encoder = run.encoder(cfg.hidden)
    head = nets.DeterministicPolicy(encoder.out_features, space.low, space.high)
    actor = nn.Sequential(encoder, head).to(run.device)
    encoder = run.encoder(cfg.hidden, with_actions=True)
    body = nn.Sequential(encoder, nn.Linear(encoder.out_features, cfg.atoms))
    critic = nets.Categorical(body, cfg.atoms, *support).to(run.device)
    both = nn.ModuleDict({"actor": actor, "critic": critic})
    target = agent.TargetNet(both)
    slow = target.target_model
    actor_optimizer = torch.optim.Adam(actor.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DeterministicAgent(actor, space, noise.Gaussian(cfg.noise))
    player = agent.RandomWarmup(policy, space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(
        envs, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)

    def critic_loss(batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_pairs = batch.next_states, slow.actor(batch.next_states)
            probs = slow.critic.logits(next_pairs).squeeze(1).softmax(dim=1)
            targets = losses.categorical_projection(
                probs, batch.rewards, batch.discounts, critic.support
            )
        logits = critic.logits((batch.states, batch.actions)).squeeze(1)
        return losses.categorical_divergence(logits, targets).mean()

    def actor_loss(states: Any) -> tuple[Tensor, Tensor]:
        q = critic((states, actor(states))).squeeze(1)
        return losses.deterministic_policy_loss(q).mean(), q.mean()

    # Each computes its loss and the gradient of its own optimizer's weights, and makes a step.
    update_critic = run.make_update(critic_loss, critic_optimizer, cfg.steps_per_update)
    update_actor = run.make_update(actor_loss, actor_optimizer, cfg.steps_per_update)

    ignite.SupportWatch(critic, actor=actor).attach(run.engine)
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
