"""Distributional DDPG, or D4PG (Barth-Maron et al. 2018).

The critic predicts a distribution of returns, as in C51, from n-step records, and the actor climbs
its mean. Plain Gaussian noise does as well as Ornstein-Uhlenbeck's. The paper's prioritized replay
and many actors are left out.
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import agent, experience, ignite, losses, nets, noise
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
    noise: NonNegative = 0.3
    """The spread of the noise, where the bounds are ±1."""
    n_steps: Count = 3
    """Steps in a record."""
    atoms: Count = 51
    """Returns in the support."""
    v_min: float | None = None
    """The lowest of them. By default, from γ and the rewards of some random play."""
    v_max: float | None = None
    """The highest of them."""


def main(run: ReplayRun[Config]) -> None:
    cfg = run.config
    run.require_continuous()
    support = run.support(cfg.v_min, cfg.v_max)
    actor = run.make_actor()
    critic = nets.Categorical(run.make_critic(cfg.atoms), cfg.atoms, *support).to(run.device)
    both = nn.ModuleDict({"actor": actor, "critic": critic})
    target = agent.TargetNet(both)
    slow = target.target_model
    actor_optimizer = torch.optim.Adam(actor.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    critic_optimizer = torch.optim.Adam(critic.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DeterministicAgent(
        actor, run.action_space, noise.Gaussian(cfg.noise), run.device
    )
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())

    def update(engine: Engine, batch: experience.Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            next_pairs = batch.next_states, slow.actor(batch.next_states)
            probs = slow.critic.logits(next_pairs).squeeze(1).softmax(dim=1)
            targets = losses.categorical_projection(
                probs, batch.rewards, batch.discounts, critic.support
            )
        logits = critic.logits((batch.states, batch.actions)).squeeze(1)
        loss = losses.categorical_divergence(logits, targets).mean()
        critic_optimizer.zero_grad()
        loss.backward()
        critic_optimizer.step()

        q = critic((batch.states, actor(batch.states))).squeeze(1)
        actor_optimizer.zero_grad()
        losses.deterministic_policy_loss(q).mean().backward(inputs=list(actor.parameters()))
        actor_optimizer.step()
        return {"loss": loss.detach(), "q": q.detach().mean()}

    engine = Engine(update)
    ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    ignite.SupportWatch(critic, actor=actor).attach(engine)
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
