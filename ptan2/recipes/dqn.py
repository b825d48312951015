"""DQN and its descendants, up to Rainbow and Munchausen-IQN, for any env with discrete actions.

The agent's name picks the parts: noisy_iqn+per+munchausen is an implicit quantile net with noisy
layers, prioritized replay and the Munchausen target. To change what is learned, edit `batch_loss`.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Literal

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import (
    actions,
    agent,
    collect,
    envs,
    experience,
    ignite,
    losses,
    masks,
    nets,
    offline,
    optim,
    replay,
    schedules,
    values,
)
from ptan2.presets import DQN_RECIPE_PRESETS
from ptan2.recipes import DQNFeatures, check_dqn_outputs, check_dqn_settings
from ptan2.run import (
    BonusOptions,
    Count,
    CustomOptions,
    DemoOptions,
    Fraction,
    LogOptions,
    NetOptions,
    NonNegative,
    Positive,
    PositiveFraction,
    ReplayOptions,
    Run,
    RunConfig,
    SpeedOptions,
    UnitOptions,
    Whole,
)

__all__ = ["Config", "main"]

# In a short game, an n-step return would charge a move for the blunders of exploration after it.
# Old records tell of weaker opponents than the pool now has.
SELF_PLAY = dict(n_steps=1, replay_size=15_000, eps_steps=10_000, eps_final=0.1, average=300)


@dataclasses.dataclass(kw_only=True)
class Config(
    UnitOptions, NetOptions, ReplayOptions, BonusOptions, LogOptions, DemoOptions, SpeedOptions,
    CustomOptions, RunConfig,
):  # fmt: skip
    agent: str = "rainbow"
    """[noisy_][dueling] and dqn, c51, qr or iqn, and then any of +per, +soft, +munchausen,
    +memory and +her. Or a paper's name: rainbow, qrdqn, soft_dqn, mdqn, miqn or drqn."""
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    layer_norm: bool = True  # Normalise each dense layer.

    gamma: Fraction = 0.99  # The discount per step.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    double: bool = False
    """The online net picks the next action, and the target net values it. Soft agents pick none."""
    loss: Literal["huber", "squared"] = "huber"
    """The penalty on the TD error, for agents that learn mean returns."""
    one_step_weight: NonNegative = 0.0  # Add this much of the 1-step loss to the n-step loss.
    ignore_terminations: bool = False  # Bootstrap at every ending, as if it were a time limit.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    tau: PositiveFraction | None = None
    """A soft target: the net's share in each update's blend. It replaces --target-period."""
    lr: Positive = 1e-3  # Adam's learning rate.
    weight_decay: NonNegative = 0.0  # AdamW's. It wears away what was learned by heart.
    grad_clip: Positive | None = None  # Clip the gradient to this norm.
    average: Whole = 0
    """The policy is a running average of the weights over about this many gradient steps. It
    jitters less than the net that learns, which at 0 is the policy itself."""

    batch_size: Count = 128  # Records in an update.
    steps_per_update: Positive = 8  # The training frequency: env steps per gradient step.
    act_ahead: bool | None = None
    """Choose actions before the update, so that Atari is emulated during it, or envs step while a
    GPU learns. By default it does so on CUDA. Not with +memory."""

    eps_schedule: Literal["linear", "exponential", "piecewise"] = "linear"
    """How ε falls. piecewise is two straight lines, fast and then slow, and the point where they
    meet is called the knee."""
    eps_start: Fraction = 1.0  # ε at the start.
    eps_final: Fraction = 0.02  # ε at the end.
    eps_steps: Count = 30_000  # Env steps until ε is final.
    eps_knee: Fraction = 0.1  # piecewise: ε where the fast fall ends and the slow one begins.
    eps_knee_steps: Count | None = None
    """piecewise: env steps that the fast fall takes. By default, a fifth of --eps-steps."""
    search_steps: Whole = 40_000
    """Until rewards first differ, half the envs hold random actions, for at most so many steps."""
    sigma0: NonNegative = 0.25  # Noisy agents: the noise that a layer starts with.
    noisy_eps: Fraction | None = None
    """Noisy agents: a fixed ε, in place of the schedule. At 0 only the noise explores, as in the
    paper. That settles on the least costly action before it has found a reward that is far away."""
    noisy_encoder: bool = False
    """Noisy agents: the encoder's dense layers are noisy too, as in the paper."""
    stream_layers: Whole = 0
    """Dueling agents: each stream has its own copy of the last this many hidden layers."""

    alpha: NonNegative = 0.5  # +per: how strongly priorities count. 0 is uniform replay.
    beta: Fraction = 0.4
    """+per: how much of the sampling bias the weights undo at first. It rises to 1."""
    beta_steps: Count = 100_000  # +per: env steps until β is 1.
    importance_weights: bool = True  # +per: weight each sample's loss to undo the sampling bias.

    atoms: Count = 51  # c51: returns in the support.
    v_min: float | None = None
    """c51: the lowest return, in the env's units. By default it follows the rewards seen so far."""
    v_max: float | None = None  # c51: the highest return. Room for a bonus is added.
    first_spread: Positive | None = None
    """c51: the new net expects returns within about this much of 0. By default it finds every atom
    equally likely, and bootstrapping takes many target updates to narrow so wide a guess."""

    quantiles: Count = 8  # qr, iqn: quantiles for each action.
    choice_quantiles: Whole = 32
    """iqn, if soft or with --no-double: other fractions to choose the next action by."""
    kappa: NonNegative = 1.0
    """qr, iqn: errors below this cost their square. 0 is plain quantile regression."""

    temperature: NonNegative = 0.03
    """+soft, +munchausen: what entropy is worth. At 0 the target is the plain one."""
    munchausen: Fraction = 0.9
    """+munchausen: the share of temperature · log π(action) that is added to the reward."""

    memory: Count = 64  # +memory: the size of the memory.
    unroll: Count = 8
    """+memory: steps in a sequence. --batch-size and --replay-size count steps, not sequences."""
    burn_in: Whole = 4
    """+memory: earlier steps that refresh a sequence's stored memory, and are not learned from."""

    her_goals: Count = 4
    """+her: copies of each step that are replayed with a goal that its episode reached later."""

    cql_weight: NonNegative | None = None
    """--dataset: the weight of CQL's penalty, by default 1. At 0 there is none."""
    cql_budget: float | None = None
    """--dataset: tune the weight, as a Lagrange multiplier, to hold the mean penalty at this."""
    cql_temperature: Positive = 1.0
    """With logs: the softness of the penalty's maximum over actions."""

    presets: ClassVar = DQN_RECIPE_PRESETS  # Settings for other envs, and pass marks.
    named_presets: ClassVar = {"self-play": SELF_PLAY}  # For --preset.
    learns_in_bfloat16: ClassVar = True
    handles_masks: ClassVar = True
    handles_games: ClassVar = True

    @property
    def features(self) -> DQNFeatures:
        return DQNFeatures.of(self.agent)

    def check(self) -> None:
        super().check()
        check_dqn_settings(self)


def main(run: Run[Config]) -> None:
    cfg, features = run.config, run.config.features
    run.require_discrete("DQN")
    dataset = None if cfg.dataset is None else run.load_dataset()
    kind = value_kind(run)
    net = playing = run.for_each_team(lambda: make_net(run, kind)).to(run.device)
    target = agent.TargetNet(net)
    parts: dict[str, object] = {"target": target}
    if cfg.average:
        average = agent.TargetNet(net)
        playing = average.target_model
        parts |= {"learner": net, "average": average}
    cql = None
    if dataset is not None:
        weight = 1.0 if cfg.cql_weight is None else cfg.cql_weight
        parts["weight"] = cql = offline.PenaltyWeight(weight, cfg.cql_budget).to(run.device)
    optimizer, grad_clip = make_optimizer(cfg, net, cql)
    loss_of = partial(batch_loss, cfg, features, kind, net, target.target_model, cql)
    period = cfg.steps_per_update if dataset is None else 1
    learn = run.make_update(loss_of, optimizer, None if features.memory else period, grad_clip)

    fixed_epsilon = cfg.noisy_eps if features.noisy else None
    selector: actions.ActionSelector = actions.ArgmaxActionSelector()
    if fixed_epsilon != 0:
        selector = actions.EpsilonGreedyActionSelector(fixed_epsilon or 0.0)
    policy: agent.BaseAgent
    if isinstance(playing, nets.Recurrent):
        policy = agent.RecurrentAgent(playing, agent.DQNAgent(playing.head, selector))
    else:
        policy = agent.DQNAgent(playing, selector)
    if cfg.search_steps:
        policy = agent.RandomSearch(
            policy, run.action_space, cfg.search_steps, hold=16, masks=cfg.masks
        )
    curiosity = run.curiosity(lambda: run.encoder(cfg.hidden, text=True))
    source, batches = (
        played_data(run, policy, curiosity) if dataset is None else logged_data(run, dataset)
    )
    buffer: Any = batches.buffer

    def update(engine: Engine, batch: experience.Batch) -> dict[str, object]:
        loss, priorities = learn(batch)
        if isinstance(policy, agent.RandomSearch):
            policy.notice(batch)
        if features.prioritized and len(batch.indices):
            if features.memory:
                priorities = losses.sequence_priority(priorities, batch.extras["mask"])
            # Records of --demos come last in a batch, and have no indices.
            buffer.update_priorities(batch.indices, priorities[: len(batch.indices)])
        return {"loss": loss, "bonus": curiosity and curiosity.mean_bonus}

    engine = Engine(update)
    if cfg.tau is None:
        ignite.TargetSync(target, cfg.target_period).attach(engine)
    else:
        ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    if cfg.average:
        ignite.TargetSync(average, alpha=1 - 1 / cfg.average).attach(engine)
    if fixed_epsilon is None and dataset is None:
        ignite.Scheduler(selector, "epsilon", epsilon_schedule(cfg), source).attach(engine)
    run.standardize(net, target, *([average] if cfg.average else []))
    if features.values == "c51":
        ignite.SupportWatch(net).attach(engine)
    with run.attach(engine, batches, source, playing, **parts, optimizer=optimizer) as data:
        engine.run(data)


def batch_loss(
    cfg: Config,
    features: DQNFeatures,
    kind: values.Kind,
    online: nn.Module,
    frozen: nn.Module,
    cql: offline.PenaltyWeight | None,
    batch: experience.Batch,
) -> tuple[Tensor, Tensor]:
    """The mean loss, and each step's priority. `frozen` is the target net."""
    if isinstance(online, nets.ByTeam):  # Each team's net learns from its own members' records.
        return online.loss(
            lambda own, slow, part: batch_loss(cfg, features, kind, own, slow, cql, part),
            frozen,
            batch,
        )
    steps = frozen_steps = batch
    if isinstance(online, nets.Recurrent) and isinstance(frozen, nets.Recurrent):
        # Sequences become single steps, whose states are each net's own memories.
        steps, frozen_steps = online.unroll(batch), frozen.unroll(batch)
        online, frozen = online.head, frozen.head

    bonuses: Tensor | float = 0.0
    if features.munchausen:
        q = frozen(frozen_steps.states)
        bonuses = losses.munchausen_bonus(q, steps.actions, cfg.temperature, cfg.munchausen)

    @torch.no_grad()
    def targets_of(steps: experience.Batch, frozen_steps: experience.Batch) -> Tensor:
        ahead = kind.predict_next(frozen, frozen_steps.next_states)
        next_online = online(steps.next_states) if cfg.double and not features.soft else None
        return kind.target(steps.rewards + bonuses, steps.discounts, ahead, next_online)

    targets = targets_of(steps, frozen_steps)
    prediction = kind.predict(online, steps.states)
    costs, priorities = kind.loss(prediction, steps.actions, targets)
    if cfg.one_step_weight:
        first = dataclasses.replace(
            steps,
            rewards=steps.extras["one_step_reward"],
            discounts=steps.extras["one_step_discount"],
            next_states=steps.extras["one_step_next_state"],
        )
        one_step_costs, _ = kind.loss(prediction, steps.actions, targets_of(first, first))
        costs = costs + cfg.one_step_weight * one_step_costs
    if cql is not None or cfg.demos:
        penalties = losses.cql_penalty(prediction.q, steps.actions, cfg.cql_temperature)
        if cql is not None:
            costs = costs + cql(penalties)
        else:
            costs = costs + cfg.imitation * steps.extras["imitation"] * penalties
    return (steps.weights * costs).mean(), priorities


def value_kind(run: Run[Config]) -> values.Kind:
    """How the net describes its returns."""
    cfg, features = run.config, run.config.features
    temperature = cfg.temperature if features.soft else 0.0
    match features.values:
        case "c51":
            return values.Categorical(cfg.atoms, *support_range(run), cfg.first_spread)
        case "qr":
            return values.Quantile(cfg.quantiles, cfg.kappa, temperature)
        case "iqn":
            choices = 0 if cfg.double and not features.soft else cfg.choice_quantiles
            return values.Implicit(cfg.quantiles, cfg.kappa, temperature, choices)
    return values.Mean(losses.huber if cfg.loss == "huber" else losses.squared, temperature)


def support_range(run: Run[Config]) -> tuple[float, float]:
    """The task's returns, and on top of them a full bonus at every step of γ's horizon."""
    cfg = run.config
    if cfg.bonus == "none" or cfg.learn_from == "task":
        return run.support(cfg.v_min, cfg.v_max)
    low, high = (0, 0) if cfg.learn_from == "curiosity" else run.support(cfg.v_min, cfg.v_max)
    return low, high + cfg.bonus_scale / max(1 - cfg.gamma, 1e-3)


def make_net(run: Run[Config], kind: values.Kind) -> nn.Module:
    """An encoder, perhaps a memory, and a head. A dueling head has hidden layers of its own."""
    cfg, features = run.config, run.config.features
    split = max(len(cfg.hidden) - (cfg.stream_layers if features.dueling else 0), 0)
    shared, own = cfg.hidden[:split], cfg.hidden[split:]
    if features.memory or features.values == "iqn":
        shared = cfg.hidden  # A GRU and a fraction's embedding both need features to work on.
    noisy_encoder = features.noisy and cfg.noisy_encoder
    encoder = run.encoder(shared, noisy=noisy_encoder, sigma0=cfg.sigma0, text=True)
    width = cfg.memory if features.memory else encoder.out_features

    def stream(outputs: int) -> nn.Module:
        return nets.dense_layers(
            width, own, outputs, cfg.layer_norm, cfg.tanh, noisy=features.noisy, sigma0=cfg.sigma0
        )

    def make_head(size: int) -> nn.Module:
        check_dqn_outputs(cfg, run.action_count, size)
        if features.dueling:
            return nets.Dueling(value=stream(size), advantage=stream(run.action_count * size))
        return stream(run.action_count * size)

    # With a memory the encoder comes before that, and the Q-net reads the memory as it is.
    q_net = kind.q_net(nn.Sequential() if features.memory else encoder, width, make_head)
    net = masks.Masked(q_net) if cfg.masks else q_net
    return nets.Recurrent(encoder, cfg.memory, net) if features.memory else net


def make_optimizer(
    cfg: Config, net: nn.Module, cql: offline.PenaltyWeight | None
) -> tuple[torch.optim.Optimizer, float | None]:
    """Adam, and the norm that `Update` clips to. CQL's tuned weight is not decayed or clipped."""
    weights, tuned = list(net.parameters()), [] if cql is None else list(cql.parameters())
    adam = torch.optim.AdamW if cfg.weight_decay else torch.optim.Adam
    groups: list[dict[str, object]] = [{"params": weights + tuned}]
    if cql is not None and cfg.weight_decay:
        groups = [{"params": weights}, {"params": tuned, "weight_decay": 0.0}]
    optimizer = adam(groups, cfg.lr, eps=cfg.adam_eps, weight_decay=cfg.weight_decay, fused=True)
    if not tuned or cfg.grad_clip is None:
        return optimizer, cfg.grad_clip
    clip = partial(optim.clip_gradient, weights, cfg.grad_clip)
    optimizer.register_step_pre_hook(lambda *_: clip())
    return optimizer, None


def played_data(
    run: Run[Config], policy: agent.BaseAgent, shaper: collect.Shaper | None
) -> tuple[experience.ExperienceSource, replay.BatchStream]:
    """The source that plays, and batches from the buffer that it fills."""
    cfg, features, one_step = run.config, run.config.features, run.config.one_step_weight > 0
    env, hindsight = run.make_envs(), None
    if cfg.ignore_terminations:
        env = envs.ignore_terminations(env)
    if features.hindsight:
        hindsight = replay.Hindsight(
            env, cfg.gamma, cfg.n_steps, goals=cfg.her_goals, one_step=one_step
        )
        env = hindsight.envs
    player = agent.RandomWarmup(
        policy, run.action_space, cfg.warmup, cfg.warmup_hold, masks=cfg.masks
    )
    make_source: Callable[..., experience.ExperienceSource]
    if features.memory:
        make_source = partial(experience.SequenceSource, length=cfg.unroll, burn_in=cfg.burn_in)
    else:
        make_source = partial(experience.ExperienceSourceFirstLast, one_step=one_step)
    source = make_source(
        env, player, cfg.gamma, steps_count=cfg.n_steps, env_seed=run.env_seed, shaper=shaper
    )

    # The settings count steps. With a memory, a record is a sequence of `length` of them.
    length = cfg.unroll if features.memory else 1
    size = max(cfg.replay_size // length, 1)
    buffer: experience.ExperienceReplayBuffer | replay.DeviceBuffer
    is_plain = not (features.memory or features.hindsight)
    on_gpu = is_plain and run.replays_on_gpu(size)
    if on_gpu or (is_plain and cfg.store == "device"):
        alpha, screens = cfg.alpha if features.prioritized else None, envs.is_atari(cfg.env)
        buffer = replay.DeviceBuffer(
            source, size, alpha, device=run.device, stacked_frames=screens and not cfg.ram
        )
    elif features.prioritized:
        buffer = experience.PrioritizedReplayBuffer(
            source, size, cfg.alpha, storage=run.storage(), hindsight=hindsight
        )
    else:
        buffer = experience.ExperienceReplayBuffer(
            source, size, storage=run.storage(), hindsight=hindsight
        )
    demos = run.demonstrations(cfg.gamma, cfg.n_steps, one_step=one_step)
    stream = replay.BatchStream if demos is None else partial(offline.GuidedStream, demos)
    return source, stream(
        buffer,
        math.ceil(cfg.batch_size / length),
        warmup=cfg.warmup // length,
        steps_per_update=cfg.steps_per_update / length,
        updates_per_collect=cfg.updates_per_collect,
        beta=lambda records: beta_at(cfg, records * length),
        device=run.device,
        act_ahead=on_gpu if cfg.act_ahead is None else cfg.act_ahead and not features.memory,
    )


def logged_data(
    run: Run[Config], dataset: offline.Dataset
) -> tuple[offline.Batches, offline.Batches]:
    """Batches from a dataset. They count the run's steps, so they are its source too."""
    cfg = run.config
    alpha, one_step = cfg.alpha if cfg.features.prioritized else None, cfg.one_step_weight > 0
    buffer = run.buffer_of(dataset, cfg.gamma, cfg.n_steps, alpha=alpha, one_step=one_step)
    batches = offline.Batches(buffer, cfg.batch_size, beta=partial(beta_at, cfg), device=run.device)
    return batches, batches


def beta_at(cfg: Config, steps: int) -> float:
    return schedules.Linear(cfg.beta, 1.0, cfg.beta_steps)(steps) if cfg.importance_weights else 0.0


def epsilon_schedule(cfg: Config) -> schedules.Schedule:
    if cfg.eps_schedule == "piecewise":
        knee = (cfg.eps_knee_steps or cfg.eps_steps / 5, cfg.eps_knee)
        return schedules.Piecewise((0, cfg.eps_start), knee, (cfg.eps_steps, cfg.eps_final))
    shape = schedules.Linear if cfg.eps_schedule == "linear" else schedules.Exponential
    return shape(cfg.eps_start, cfg.eps_final, cfg.eps_steps)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
