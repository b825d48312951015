"""Deep recurrent Q-learning, or DRQN (Hausknecht and Stone 2015), with R2D2's replay.

This CartPole hides its velocities, so the agent must work them out from what it has seen. Replay
holds sequences, each with the memory that the agent had at its start (Kapturowski et al. 2019).
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, schedules
from ptan2.run import Count, DQNConfig, DQNRun, Fraction, NonNegative, Whole


@dataclass
class Config(DQNConfig):
    env: str = "ptan2/CartPoleNoVelocity-v1"
    """A Gymnasium id, module:Id, or an Atari game such as Pong. A known one brings its preset."""
    eps_final: Fraction = 0.02
    """The share of random actions, once it has fallen from 1."""
    eps_steps: Count = 20_000
    """Env steps over which it falls."""
    n_steps: Count = 3
    """Steps of real reward before the bootstrap."""
    memory: Count = 64
    """The size of the memory."""
    unroll: Count = 8
    """Steps in a sequence. --batch-size and --replay-size count steps, not sequences."""
    burn_in: Whole = 4
    """Earlier steps that refresh a sequence's stored memory, and are not learned from."""
    alpha: NonNegative = 0.5
    """How strongly priorities count. 0 is uniform replay."""


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nn.Linear(cfg.memory, run.action_count)
    net = nets.Recurrent(encoder, cfg.memory, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.RecurrentAgent(net, agent.DQNAgent(head, selector, run.device), run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.SequenceSource(
        run.make_envs(),
        player,
        cfg.gamma,
        cfg.unroll,
        burn_in=cfg.burn_in,
        steps_count=cfg.n_steps,
        env_seed=run.env_seed,
    )
    buffer = experience.PrioritizedReplayBuffer(
        source, max(cfg.replay_size // cfg.unroll, 1), cfg.alpha, storage=run.make_storage()
    )
    batches = run.make_batches(buffer, length=cfg.unroll)

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        steps = net.unroll(batch)  # From here on it is DQN, with memories as states.
        with torch.no_grad():
            next_q = target.target_model.head(target.target_model.unroll(batch).next_states)
            targets = losses.q_target(steps.rewards, steps.discounts, next_q)
        errors = losses.td_error(head(steps.states), steps.actions, targets)
        loss = (steps.weights * losses.huber(errors)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        priorities = losses.sequence_priority(errors, batch.extras["mask"])
        buffer.update_priorities(batch.indices, priorities)
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
