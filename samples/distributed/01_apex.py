"""Ape-X (Horgan et al. 2018): many actors fill one prioritized buffer for one learner.

Each actor keeps its own ε for good, so some explore while others play their best. It also works
out each record's first TD error, so the learner need not replay a record to learn its worth.
The actors are local processes, or with --ray on a cluster that you have started.

In the paper the learner and the actors run freely. Here it learns at a fixed training frequency.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from ptan2 import actions, agent, distributed, experience, losses, nets, replay
from ptan2.presets import DQN_PRESETS
from ptan2.run import (
    Count,
    Fraction,
    NetOptions,
    NonNegative,
    Positive,
    Run,
    RunConfig,
    UnitOptions,
    Whole,
)


@dataclass
class Config(UnitOptions, NetOptions, RunConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    n_envs: Count = 4  # Envs that each actor plays side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    store: replay.Store = "frames"  # How the buffer keeps Atari screens.
    warmup: Whole = 1000  # Learning starts after this many steps. Each actor plays with its own ε.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    updates_per_collect: Count = 1  # Gradient steps in a row, between two collections.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    stream_layers: Whole = 1  # Each stream has its own copy of the last this many hidden layers.
    alpha: NonNegative = 0.6  # How strongly priorities count. 0 is uniform replay.
    beta: Fraction = 0.4  # The share of the sampling bias that the weights undo.
    actors: Count = 4  # Processes that play.
    sync_every: Count = 256  # Records that an actor makes between new weights.
    ray: str | None = None  # The HOST:PORT of a Ray cluster, or auto. Give it again with --resume.
    kill_at: Count | None = None  # Kill an actor at this step, to see it replaced.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs than CartPole, and the pass marks.
    adjustable: ClassVar = "actors sync_every"
    transient: ClassVar = "ray kill_at"


def main(run: Run[Config]) -> None:
    cfg = run.config
    split = max(len(cfg.hidden) - cfg.stream_layers, 0)
    shared, own = cfg.hidden[:split], cfg.hidden[split:]
    encoder = run.encoder(shared)

    def stream(outputs: int) -> nn.Module:
        return nets.dense_layers(encoder.out_features, own, outputs, cfg.layer_norm, cfg.tanh)

    head = nets.Dueling(value=stream(1), advantage=stream(run.action_count))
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

    # The learner's batches come with their rewards scaled, and an actor scales its own.
    scale = run.standardize(net, target).reward_normalizer

    def first_errors(batch: experience.Batch) -> Tensor:
        return td_errors(batch if scale is None else replace(batch, rewards=scale(batch.rewards)))

    source = distributed.ActorSource(
        run.make_envs,
        agent.DQNAgent(net, actions.EpsilonGreedyActionSelector()),
        cfg.gamma,
        cfg.n_steps,
        env_seed=run.env_seed,
        actors=cfg.actors,
        ray=cfg.ray,
        epsilons=distributed.epsilon_ladder(cfg.actors),
        priority=first_errors,
        sync_every=cfg.sync_every,
    )
    buffer = experience.PrioritizedReplayBuffer(
        source, cfg.replay_size, cfg.alpha, storage=run.storage()
    )
    batches = replay.BatchStream(
        buffer,
        cfg.batch_size,
        warmup=cfg.warmup,
        steps_per_update=cfg.steps_per_update,
        updates_per_collect=cfg.updates_per_collect,
        beta=cfg.beta,
        device=run.device,
    )

    source.attach(run.engine)  # It adds the actors' figures to the logs.
    for batch in run.loop(batches, source, net, target=target, optimizer=optimizer):
        errors = td_errors(batch)
        loss = (batch.weights * losses.huber(errors)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        buffer.update_priorities(batch.indices, errors.abs())
        if run.updates % cfg.target_period == 0:
            target.sync()
        if cfg.kill_at is not None and source.env_steps >= cfg.kill_at:
            cfg.kill_at = None
            source.kill(0)
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
