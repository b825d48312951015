"""`ptan2 train`: every DQN agent, from the same public parts as the samples."""

from collections.abc import Sequence
from typing import Any

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, collect, envs, ignite, losses, nets, replay, schedules
from ptan2.cli._settings import AGENTS, TrainConfig
from ptan2.records import Batch
from ptan2.run import DQNRun

_DESCRIPTION = "ptan2 train ENV --agent NAME: train a DQN agent on any env with discrete actions."


def train_from_flags(args: Sequence[str]) -> None:
    if args and not args[0].startswith("-"):
        args = ["--env", *args]
    elif len(args) > 2 and args[0] == "--agent" and not args[2].startswith("-"):
        args = [*args[:2], "--env", *args[2:]]
    with DQNRun.from_flags(TrainConfig, _DESCRIPTION, args, script="ptan2 train") as run:
        train(run)


def train(run: DQNRun[TrainConfig]) -> None:
    cfg, features = run.config, AGENTS[run.config.agent]
    net = _make_net(run).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = (
        actions.ArgmaxActionSelector() if features.noisy else actions.EpsilonGreedyActionSelector()
    )
    player = agent.RandomWarmup(
        agent.DQNAgent(net, selector, run.device), run.action_space, cfg.warmup, cfg.warmup_hold
    )
    env = envs.ignore_terminations(run.make_envs()) if cfg.ignore_terminations else run.make_envs()
    source = collect.ExperienceSourceFirstLast(
        env, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed, one_step=cfg.one_step_weight > 0
    )
    buffer = replay.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())
    if features.prioritized:
        buffer = replay.PrioritizedReplayBuffer(
            source, cfg.replay_size, cfg.alpha, storage=run.make_storage()
        )
    batches = run.make_batches(
        buffer,
        beta=schedules.Linear(cfg.beta, 1.0, cfg.beta_steps) if cfg.importance_weights else 0.0,
    )
    penalty = losses.huber if cfg.loss == "huber" else losses.squared

    @torch.no_grad()
    def targets_for(rewards: Tensor, discounts: Tensor, next_states: Any) -> Tensor:
        frozen = target.target_model
        next_out = frozen.logits(next_states) if features.categorical else frozen(next_states)
        chooser = net(next_states) if cfg.double else None
        if features.categorical:
            return losses.categorical_target(rewards, discounts, next_out, net.support, chooser)
        if chooser is None:
            return losses.q_target(rewards, discounts, next_out)
        return losses.double_q_target(rewards, discounts, chooser, next_out)

    def losses_and_priorities(out: Tensor, taken: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        if features.categorical:
            divergences = losses.categorical_loss(out, taken, targets)
            return divergences, divergences
        errors = losses.td_error(out, taken, targets)
        return penalty(errors), errors.abs()

    def update(engine: Engine, batch: Batch) -> Tensor:
        targets = targets_for(batch.rewards, batch.discounts, batch.next_states)
        out = net.logits(batch.states) if features.categorical else net(batch.states)
        sample_losses, priorities = losses_and_priorities(out, batch.actions, targets)
        if cfg.one_step_weight:
            first = [batch.extras[f"one_step_{x}"] for x in ("reward", "discount", "next_state")]
            one_step, _ = losses_and_priorities(out, batch.actions, targets_for(*first))
            sample_losses = sample_losses + cfg.one_step_weight * one_step
        loss = (batch.weights * sample_losses).mean()
        optimizer.zero_grad()
        loss.backward()
        if cfg.grad_clip is not None:
            nn.utils.clip_grad_norm_(net.parameters(), cfg.grad_clip)
        optimizer.step()
        if isinstance(buffer, replay.PrioritizedReplayBuffer):
            buffer.update_priorities(batch.indices, priorities)
        return loss.detach()

    engine = Engine(update)
    if cfg.tau is None:
        ignite.TargetSync(target, cfg.target_period).attach(engine)
    else:
        ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    if not features.noisy:
        ignite.Scheduler(selector, "epsilon", _epsilon_schedule(cfg), source).attach(engine)
    if features.categorical:
        ignite.SupportWatch(net).attach(engine)
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


def _make_net(run: DQNRun[TrainConfig]) -> Any:
    cfg, features = run.config, AGENTS[run.config.agent]
    encoder = run.make_encoder()

    def linear(outputs: int) -> nn.Module:
        outputs *= cfg.atoms if features.categorical else 1
        if features.noisy:
            return nets.NoisyLinear(encoder.out_features, outputs, cfg.sigma0)
        return nn.Linear(encoder.out_features, outputs)

    count = run.action_count
    head: nn.Module
    if features.dueling:
        head = nets.Dueling(value=linear(1), advantage=linear(count))
    else:
        head = linear(count)
    body = nn.Sequential(encoder, head)
    if features.categorical:
        return nets.Categorical(body, cfg.atoms, *run.support(cfg.v_min, cfg.v_max))
    return body


def _epsilon_schedule(cfg: TrainConfig) -> schedules.Schedule:
    if cfg.eps_schedule == "piecewise":
        knee = (cfg.eps_knee_steps or cfg.eps_steps / 5, cfg.eps_knee)
        return schedules.Piecewise((0, cfg.eps_start), knee, (cfg.eps_steps, cfg.eps_final))
    kind = schedules.Linear if cfg.eps_schedule == "linear" else schedules.Exponential
    return kind(cfg.eps_start, cfg.eps_final, cfg.eps_steps)
