"""Ape-X (Horgan et al. 2018): many actors fill one prioritized buffer for one learner.

Each actor keeps its own ε for good, so some explore while others play their best. It also works
out each record's first TD error, so the learner need not replay a record to learn its worth.
The actors are local processes, or with --ray on a cluster that you have started.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from ptan2 import actions, agent, distributed, experience, ignite, losses, nets
from ptan2.run import Count, DQNConfig, DQNRun, Fraction, NonNegative, Whole


@dataclass
class Config(DQNConfig):
    actors: Count = 4
    """Processes that play, each with --n-envs envs."""
    ray: str | None = None
    """The HOST:PORT of a Ray cluster to play on, or auto. Give it again with --resume."""
    sync_every: Count = 256
    """Records that an actor makes between new weights."""
    kill_at: Count | None = None
    """Kill an actor at this step, to see it replaced."""
    warmup: Whole = 1000
    """Steps before the first update. Each actor plays them with its own ε."""
    n_steps: Count = 3
    """Steps of real reward before the bootstrap."""
    alpha: NonNegative = 0.6
    """How strongly priorities count."""
    beta: Fraction = 0.4
    """How much of the sampling bias the weights undo."""

    adjustable: ClassVar = "actors sync_every"
    transient: ClassVar = "ray kill_at"
    unused: ClassVar = "warmup_hold"


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nets.Dueling(
        value=nn.Linear(encoder.out_features, 1),
        advantage=nn.Linear(encoder.out_features, run.action_count),
    )
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    # The actors run this too, on their own copies of both nets.
    def td_errors(batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            choosing_q = net(batch.next_states)
            targets = losses.double_q_target(batch.rewards, batch.discounts, choosing_q, next_q)
        return losses.td_error(net(batch.states), batch.actions, targets)

    source = distributed.ActorSource(
        run.make_envs,
        agent.DQNAgent(net, actions.EpsilonGreedyActionSelector(), run.device),
        cfg.gamma,
        cfg.n_steps,
        env_seed=run.env_seed,
        actors=cfg.actors,
        ray=cfg.ray,
        epsilons=distributed.epsilon_ladder(cfg.actors),
        priority=td_errors,
        sync_every=cfg.sync_every,
    )
    buffer = experience.PrioritizedReplayBuffer(
        source, cfg.replay_size, cfg.alpha, storage=run.make_storage()
    )
    batches = run.make_batches(buffer, beta=cfg.beta)

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        errors = td_errors(batch)
        loss = (batch.weights * losses.huber(errors)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        buffer.update_priorities(batch.indices, errors.abs())
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    source.attach(engine)

    @engine.on(Events.ITERATION_COMPLETED)
    def kill_one() -> None:
        if cfg.kill_at is not None and source.env_steps >= cfg.kill_at:
            cfg.kill_at = None
            source.kill(0)

    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
