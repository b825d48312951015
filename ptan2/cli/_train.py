"""`ptan2 train`: every DQN agent, from the same public parts as the samples."""

import functools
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

    selector = actions.EpsilonGreedyActionSelector(epsilon=0.0)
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
    losses_of = _categorical_losses if features.categorical else _td_losses

    def update(engine: Engine, batch: Batch) -> Tensor:
        out = net.logits(batch.states) if features.categorical else net(batch.states)
        against = functools.partial(losses_of, cfg, net, target.target_model, out, batch.actions)
        sample_losses, priorities = against(batch.rewards, batch.discounts, batch.next_states)
        if cfg.one_step_weight:
            first = (
                batch.extras[f"one_step_{name}"] for name in ("reward", "discount", "next_state")
            )
            sample_losses = sample_losses + cfg.one_step_weight * against(*first)[0]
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


def _td_losses(
    cfg: TrainConfig,
    net: nn.Module,
    target_net: nn.Module,
    q: Tensor,
    taken: Tensor,
    rewards: Tensor,
    discounts: Tensor,
    next_states: Any,
) -> tuple[Tensor, Tensor]:
    """Each sample's loss and priority."""
    with torch.no_grad():
        next_q = target_net(next_states)
        chooser = net(next_states) if cfg.double else next_q
        targets = losses.double_q_target(rewards, discounts, chooser, next_q)
    errors = losses.td_error(q, taken, targets)
    return (losses.huber if cfg.loss == "huber" else losses.squared)(errors), errors.abs()


def _categorical_losses(
    cfg: TrainConfig,
    net: nets.Categorical,
    target_net: nets.Categorical,
    logits: Tensor,
    taken: Tensor,
    rewards: Tensor,
    discounts: Tensor,
    next_states: Any,
) -> tuple[Tensor, Tensor]:
    with torch.no_grad():
        chooser = net(next_states) if cfg.double else None
        next_logits = target_net.logits(next_states)
        targets = losses.categorical_target(rewards, discounts, next_logits, net.support, chooser)
    divergences = losses.categorical_loss(logits, taken, targets)
    return divergences, divergences


def _make_net(run: DQNRun[TrainConfig]) -> Any:
    cfg, features = run.config, AGENTS[run.config.agent]
    encoder = run.make_encoder()

    def linear(outputs: int) -> nn.Module:
        outputs *= cfg.atoms if features.categorical else 1
        if features.noisy:
            return nets.NoisyLinear(encoder.out_features, outputs, cfg.sigma0)
        return nn.Linear(encoder.out_features, outputs)

    head = linear(run.action_count)
    body = nn.Sequential(encoder, nets.Dueling(linear(1), head) if features.dueling else head)
    return (
        nets.Categorical(body, cfg.atoms, *run.support(cfg.v_min, cfg.v_max))
        if features.categorical
        else body
    )


def _epsilon_schedule(cfg: TrainConfig) -> schedules.Schedule:
    if cfg.eps_schedule == "piecewise":
        knee = (cfg.eps_knee_steps or cfg.eps_steps / 5, cfg.eps_knee)
        return schedules.Piecewise((0, cfg.eps_start), knee, (cfg.eps_steps, cfg.eps_final))
    kind = schedules.Linear if cfg.eps_schedule == "linear" else schedules.Exponential
    return kind(cfg.eps_start, cfg.eps_final, cfg.eps_steps)
