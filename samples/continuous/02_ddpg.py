"""Deep deterministic policy gradient, or DDPG (Lillicrap et al. 2016).

Q-learning needs the best action, and among continuous ones a max cannot find it. So an actor learns
to give it, by climbing the critic's slope. It is off-policy, with replay and target nets as in DQN.
A deterministic actor explores nothing, so Ornstein-Uhlenbeck noise is added.
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import agent, experience, ignite, losses, noise
from ptan2.run import Count, Fraction, NonNegative, Positive, ReplayConfig, ReplayRun


@dataclass
class Config(ReplayConfig):
    env: str = "Pendulum-v1"
    """A Gymnasium id or module:Id. A known one brings its preset."""
    lr: Positive = 0.002
    """Adam's learning rate."""
    batch_size: Count = 128
    """Records in an update."""
    steps_per_update: Positive = 1.0
    """Env steps per update."""
    tau: Fraction = 0.01
    """The share of each net that is blended into its target at each update."""
    noise: NonNegative = 0.2
    """The size of the noise's steps, where the bounds are ±1."""
    theta: Fraction = 0.15
    """The share of the noise that fades at each step."""


def main(run: ReplayRun[Config]) -> None:
    cfg = run.config
    run.require_continuous()
    actor, critic = run.make_actor(), run.make_critic()
    both = nn.ModuleDict({"actor": actor, "critic": critic})
    target = agent.TargetNet(both)
    slow = target.target_model
    actor_optimizer = torch.optim.Adam(actor.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DeterministicAgent(
        actor, run.action_space, noise.OrnsteinUhlenbeck(cfg.noise, cfg.theta), run.device
    )
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            next_pairs = batch.next_states, slow.actor(batch.next_states)
            targets = losses.value_target(batch.rewards, batch.discounts, slow.critic(next_pairs))
        loss = losses.squared(targets - critic((batch.states, batch.actions))).mean()
        critic_optimizer.zero_grad()
        loss.backward()
        critic_optimizer.step()

        q = critic((batch.states, actor(batch.states)))
        actor_optimizer.zero_grad()
        losses.deterministic_policy_loss(q).mean().backward(inputs=list(actor.parameters()))
        actor_optimizer.step()
        return {"loss": loss.detach(), "q": q.detach().mean()}

    engine = Engine(update)
    ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    parts = dict(
        critic=critic,
        target=target,
        actor_optimizer=actor_optimizer,
        critic_optimizer=critic_optimizer,
    )
    run.train(engine, run.make_batches(buffer), source, actor, **parts)


if __name__ == "__main__":
    with ReplayRun.from_flags(Config, __doc__) as run:
        main(run)
