"""Pong from pixels in minutes on two cores: one acts while the other learns.

The agent is a double, dueling, n-step DQN with prioritized replay, which needs fewer steps.
It plays with a running average of the weights: a learning rate that is quick also makes the net
jitter, and at each moment the jitter loses a few rallies. The actor packs each screen into its
changed patches, so the learner's `nets.PatchEncoder` does not look for them again at each replay.
Nothing in it knows the game: try --env Breakout.
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, distributed, experience, ignite, losses, nets, schedules
from ptan2.run import Count, DQNConfig, DQNRun, Fraction, NonNegative


@dataclass
class Config(DQNConfig):
    env: str = "Pong"
    """An Atari game, or any other env with discrete actions."""
    n_steps: Count = 3
    """Steps of real reward before the bootstrap."""
    eps_final: Fraction = 0.02
    """The share of random actions, once it has fallen from 1."""
    eps_steps: Count = 20_000
    """Env steps over which it falls."""
    alpha: NonNegative = 0.5
    """How strongly priorities count."""
    beta: Fraction = 0.5
    """How much of the sampling bias the weights undo."""
    weight_decay: NonNegative = 0.3
    """AdamW's. It wears away what was learned by heart from a few games."""
    keep: Fraction = 0.96
    """The share of the average that is kept when, every 8 updates, the net is blended in."""


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nets.Dueling(
        value=nn.Linear(encoder.out_features, 1),
        advantage=nn.Linear(encoder.out_features, run.action_count),
    )
    net = nn.Sequential(encoder, head).to(run.device)
    target, average = agent.TargetNet(net), agent.TargetNet(net)
    optimizer = torch.optim.AdamW(
        net.parameters(), cfg.lr, eps=cfg.adam_eps, weight_decay=cfg.weight_decay, fused=True
    )

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(average.target_model, selector, run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = distributed.ActorSource(
        run.make_envs, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed, restarts=0
    )
    buffer = experience.PrioritizedReplayBuffer(
        source, cfg.replay_size, cfg.alpha, storage=run.make_storage()
    )
    batches = run.make_batches(buffer, beta=cfg.beta)

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            choosing_q = net(batch.next_states)
            targets = losses.double_q_target(batch.rewards, batch.discounts, choosing_q, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        loss = (batch.weights * losses.huber(errors)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        buffer.update_priorities(batch.indices, errors.abs())
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    ignite.TargetSync(average, every=8, alpha=cfg.keep).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    parts = {"learner": net, "target": target, "optimizer": optimizer}
    run.train(engine, batches, source, average.target_model, **parts)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
