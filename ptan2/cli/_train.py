"""`ptan2 train`: every DQN agent, from the same public parts as the samples."""

from collections.abc import Sequence
from typing import Any

import torch
from ignite.engine import Engine
from torch import nn

from ptan2 import actions, agent, collect, envs, ignite, losses, replay, schedules
from ptan2.cli._learner import Loss, make_net
from ptan2.cli._settings import TrainConfig
from ptan2.records import Batch
from ptan2.run import DQNRun, make_curiosity

_DESCRIPTION = "ptan2 train ENV --agent NAME: train a DQN agent on any env with discrete actions."


def train_from_flags(args: Sequence[str]) -> None:
    if args and not args[0].startswith("-"):
        args = ["--env", *args]
    elif len(args) > 2 and args[0] == "--agent" and not args[2].startswith("-"):
        args = [*args[:2], "--env", *args[2:]]
    with DQNRun.from_flags(TrainConfig, _DESCRIPTION, args, script="ptan2 train") as run:
        train(run)


def train(run: DQNRun[TrainConfig]) -> None:
    cfg, features = run.config, run.config.features
    net = make_net(run).to(run.device)
    target = agent.TargetNet(net)
    frozen = target.target_model
    q_net = net.head if features.memory else net
    loss_of = Loss(cfg, q_net, frozen.head if features.memory else frozen)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = (
        actions.ArgmaxActionSelector() if features.noisy else actions.EpsilonGreedyActionSelector()
    )
    policy: agent.BaseAgent = agent.DQNAgent(q_net, selector, run.device)
    if features.memory:
        policy = agent.RecurrentAgent(net, policy, run.device)
    curiosity = make_curiosity(run)
    source = _make_source(run, policy, curiosity)
    batches = _make_batches(run, source)

    def update(engine: Engine, batch: Batch) -> dict[str, Any]:
        steps = frozen_steps = batch
        if features.memory:
            steps, frozen_steps = net.unroll(batch), frozen.unroll(batch)
            engine.state.batch = frozen_steps  # SupportWatch looks at single steps.
        sample_losses, priorities = loss_of(steps, frozen_steps)
        loss = (steps.weights * sample_losses).mean()
        optimizer.zero_grad()
        loss.backward()
        if cfg.grad_clip is not None:
            nn.utils.clip_grad_norm_(net.parameters(), cfg.grad_clip)
        optimizer.step()
        if isinstance(batches.buffer, replay.PrioritizedReplayBuffer):
            if features.memory:
                priorities = losses.sequence_priority(priorities, batch.extras["mask"])
            batches.buffer.update_priorities(batch.indices, priorities)
        return {"loss": loss.detach(), "bonus": curiosity and curiosity.mean_bonus}

    engine = Engine(update)
    if cfg.tau is None:
        ignite.TargetSync(target, cfg.target_period).attach(engine)
    else:
        ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    if not features.noisy:
        ignite.Scheduler(selector, "epsilon", _epsilon_schedule(cfg), source).attach(engine)
    if features.values == "c51":
        ignite.SupportWatch(q_net).attach(engine)
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


def _make_source(
    run: DQNRun[TrainConfig], policy: agent.BaseAgent, shaper: collect.Shaper | None
) -> collect.ExperienceSource:
    cfg = run.config
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    env = envs.ignore_terminations(run.make_envs()) if cfg.ignore_terminations else run.make_envs()
    options: dict[str, Any] = dict(steps_count=cfg.n_steps, env_seed=run.env_seed, shaper=shaper)
    if cfg.features.memory:
        return collect.SequenceSource(
            env, player, cfg.gamma, cfg.unroll, burn_in=cfg.burn_in, **options
        )
    return collect.ExperienceSourceFirstLast(
        env, player, cfg.gamma, one_step=cfg.one_step_weight > 0, **options
    )


def _make_batches(run: DQNRun[TrainConfig], source: Any) -> replay.BatchStream:
    cfg = run.config
    length = cfg.unroll if cfg.features.memory else 1
    size, storage = max(cfg.replay_size // length, 1), run.make_storage()
    if not cfg.features.prioritized:
        uniform = replay.ExperienceReplayBuffer(source, size, storage=storage)
        return run.make_batches(uniform, length=length)
    buffer = replay.PrioritizedReplayBuffer(source, size, cfg.alpha, storage=storage)
    beta = schedules.Linear(cfg.beta, 1.0, cfg.beta_steps) if cfg.importance_weights else 0.0
    return run.make_batches(buffer, beta, length)


def _epsilon_schedule(cfg: TrainConfig) -> schedules.Schedule:
    if cfg.eps_schedule == "piecewise":
        knee = (cfg.eps_knee_steps or cfg.eps_steps / 5, cfg.eps_knee)
        return schedules.Piecewise((0, cfg.eps_start), knee, (cfg.eps_steps, cfg.eps_final))
    kind = schedules.Linear if cfg.eps_schedule == "linear" else schedules.Exponential
    return kind(cfg.eps_start, cfg.eps_final, cfg.eps_steps)
