"""Pong from pixels in a few minutes, on two cores: one acts while the other learns.

The agent is a dueling, n-step DQN with prioritized replay. Two things keep its learning steady:

- A running average of the weights plays, and is the target net. A learning rate that is quick
  also makes the net jitter, and at each moment the jitter loses a few rallies.
- Advantage learning (Bellemare et al. 2016) lowers the target of each action but the best. One
  move of the paddle hardly changes a state's value, so small errors would otherwise pick the move.

The actor packs each screen into its changed patches, so the learner's `nets.PatchEncoder` does not
look for them again at each replay. Nothing in the script knows the game: try --env Breakout.

To save work it departs from the papers twice. The dueling streams share their hidden layer, and
advantage learning takes its gaps from the learning net, which has valued those states already.
"""

import functools
from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, distributed, experience, ignite, losses, nets, replay, schedules
from ptan2.presets import ATARI_DQN_PRESETS
from ptan2.run import AtariConfig, Count, Fraction, NonNegative, Positive, Run

# The settings below are tuned on Atari. Other envs get those of a plain double DQN.
PLAIN = dict(
    lr=7e-4, lr_share=1.0, replay_size=100_000, target_period=100, double_q=True, gap_weight=0.0,
    steps_per_update=4, keep=0.96,
)  # fmt: skip


@dataclass
class Config(AtariConfig):
    n_envs: Count = 8  # Envs that are played side by side.
    env_threads: Count = 2  # The emulators' threads. The second takes what the learner leaves.
    block_channels: Count = 32  # The patch encoder's features for each block of patches.
    hidden: tuple[int, ...] = (128,)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1.5e-3  # Adam's learning rate at the start.
    lr_share: Fraction = 0.33  # The share of that rate which is left once it has fallen.
    lr_steps: Count = 120_000  # Env steps over which the rate falls.
    batch_size: Count = 64  # Records in a batch.
    replay_size: Count = 40_000  # Records in the replay buffer.
    store: replay.Store = "patches"  # How the buffer keeps Atari screens.
    steps_per_update: Positive = 6  # The training frequency: env steps per gradient step.
    target_period: Count | None = None
    """Gradient steps between copies to a separate target net. By default the average is that."""
    double_q: bool = False  # The learning net chooses the next action, at the cost of a third pass.
    gap_weight: Fraction = 0.7  # Advantage learning: the share of an action's gap that it loses.
    eps_final: Fraction = 0.002  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 15_000  # Env steps over which that share falls.
    n_steps: Count = 6  # Steps of real reward before the bootstrap.
    alpha: NonNegative = 0.5  # How strongly priorities count. 0 is uniform replay.
    beta: Fraction = 0.5  # The share of the sampling bias that the weights undo.
    weight_decay: NonNegative = 0.3  # AdamW's. It wears away what was learned by heart.
    keep: Fraction = 0.94  # The share of the average that is kept when the net is blended in.

    adjustable: ClassVar = "env_threads"  # A resumed run may set it anew.
    presets: ClassVar = ATARI_DQN_PRESETS.plus({"not atari": PLAIN})  # And each env's pass mark.


def main(run: Run[Config]) -> None:
    cfg = run.config
    if patches := run.patch_encoder(cfg.block_channels):
        space = run.observation_space
        encoder = nets.encoder_for(space, cfg.hidden, cfg.layer_norm, patches, cfg.tanh)
    else:
        encoder = run.encoder(cfg.hidden)
    head = nets.Dueling(
        value=nn.Linear(encoder.out_features, 1),
        advantage=nn.Linear(encoder.out_features, run.action_count),
    )
    net = nn.Sequential(encoder, head).to(run.device)
    average = agent.TargetNet(net)
    target = agent.TargetNet(net) if cfg.target_period else average
    optimizer = torch.optim.AdamW(
        net.parameters(), cfg.lr, eps=cfg.adam_eps, weight_decay=cfg.weight_decay, fused=True
    )

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(average.target_model, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    make_envs = functools.partial(run.make_envs, num_threads=cfg.env_threads)
    source = distributed.ActorSource(
        make_envs, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed, restarts=0
    )
    buffer = experience.PrioritizedReplayBuffer(
        source, cfg.replay_size, cfg.alpha, storage=run.storage()
    )
    batches = replay.BatchStream(
        buffer, cfg.batch_size, beta=cfg.beta, device=run.device, **cfg.pace
    )

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        q = net(batch.states)
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            choosing_q = net(batch.next_states) if cfg.double_q else next_q
            targets = losses.double_q_target(batch.rewards, batch.discounts, choosing_q, next_q)
            targets -= cfg.gap_weight * losses.action_gap(q, batch.actions)
        errors = losses.td_error(q, batch.actions, targets)
        loss = (batch.weights * losses.huber(errors)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        buffer.update_priorities(batch.indices, errors.abs())
        return loss.detach()

    engine = Engine(update)
    if cfg.target_period:
        ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    ignite.TargetSync(average, every=8, alpha=cfg.keep).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    rate = schedules.Linear(cfg.lr, cfg.lr * cfg.lr_share, cfg.lr_steps)
    ignite.Scheduler(optimizer, "lr", rate, source).attach(engine)
    run.standardize(net, target, average)  # So that the env's units do not matter.
    parts = {"learner": net, "target": target, "optimizer": optimizer}
    with run.attach(engine, batches, source, average.target_model, **parts) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
