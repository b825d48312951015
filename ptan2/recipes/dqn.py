"""DQN and its descendants, up to Rainbow and Munchausen-IQN, for any env with discrete actions.

The agent's name picks the parts: noisy_iqn+per+munchausen is an implicit quantile net with noisy
layers, prioritized replay and the Munchausen target.
"""

import dataclasses
import difflib
import functools
import math
import warnings
from collections.abc import Sequence
from itertools import product
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import (
    actions,
    agent,
    collect,
    envs,
    exploration,
    ignite,
    losses,
    masks,
    nets,
    offline,
    optim,
    replay,
    schedules,
)
from ptan2.errors import InputError
from ptan2.presets import BONUS_PRESETS, DQN_PRESETS
from ptan2.records import Batch
from ptan2.run import Count, Fraction, NonNegative, PixelConfig, Positive, Run, Whole

__all__ = ["Config", "main"]

ATARI_SUPPORT = dict(atoms=26, v_min=-5.0, v_max=20.0)
PRESETS = DQN_PRESETS.plus(BONUS_PRESETS.by_env).plus({
    # The best play averages -6.5 and a failure costs 15, so the mark is nine successes in ten.
    "ptan2/BitFlipping-v0": dict(
        steps=50_000, pass_mark=-7.35, pass_margin=0.5, eval_episodes=100, n_envs=8, hidden=(256,),
        lr=1e-3, batch_size=128, gamma=0.9, n_steps=1, steps_per_update=4, target_period=100,
        eps_steps=10_000, eps_final=0.1, v_min=-10.0, v_max=0.0,
    ),
    # One set for every game. It is made for half an hour on two cores, of which one emulates a
    # step of each env while the other makes one update.
    "atari": dict(
        steps=2_000_000, eval_every=500_000, checkpoint_seconds=300.0, n_envs=16,
        steps_per_update=16, updates_per_collect=1, act_ahead=True, replay_size=200_000,
        lr=1e-3, weight_decay=0.1, average=200, target_period=200, double=False,
        stream_layers=0, noisy_encoder=False, sigma0=0.5, noisy_eps=0.01, first_spread=1.0,
        **ATARI_SUPPORT,
    ),
    # Pong keeps its pass mark and its evaluations, but not the samples' narrower support.
    "pong": dict(steps=2_000_000, **ATARI_SUPPORT),
})  # fmt: skip


@dataclasses.dataclass(kw_only=True)
class Config(PixelConfig):
    agent: str = "rainbow"
    """[noisy_][dueling] and dqn, c51, qr or iqn, and then any of +per, +soft, +munchausen,
    +memory and +her. Or a paper's name: rainbow, qrdqn, soft_dqn, mdqn, miqn or drqn."""
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    layer_norm: bool = False  # Normalise each dense layer.
    tanh: bool = False  # Use tanh in the dense layers, and not ReLU.

    gamma: Fraction = 0.99  # The discount per step.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    double: bool = True
    """The online net picks the next action, and the target net values it. Soft agents pick none."""
    loss: Literal["huber", "squared"] = "huber"
    """The penalty on the TD error, for agents that learn mean returns."""
    one_step_weight: NonNegative = 0.0  # Add this much of the 1-step loss to the n-step loss.
    ignore_terminations: bool = False  # Bootstrap at every ending, as if it were a time limit.
    target_period: Count = 200  # Gradient steps between copies to the target net.
    tau: Fraction | None = None
    """A soft target: the net's share in each update's blend. It replaces --target-period."""
    lr: Positive = 5e-4  # Adam's learning rate.
    adam_eps: Positive = 1e-8  # Adam's ε.
    weight_decay: NonNegative = 0.0  # AdamW's. It wears away what was learned by heart.
    grad_clip: Positive | None = None  # Clip the gradient to this norm.
    average: Whole = 0
    """The policy is a running average of the weights over about this many gradient steps. It
    jitters less than the net that learns, which at 0 is the policy itself."""
    compile: bool = False  # Compile the update. That takes up to a minute, and makes it quicker.

    batch_size: Count = 64  # Records in an update.
    replay_size: Count = 100_000  # Records in the buffer.
    store: replay.Store = "frames"
    """What replay keeps of Atari screens. patches, for --pixels patches, is quickest on a CPU."""
    warmup: Whole = 1000  # Learning starts after this many random steps.
    warmup_hold: Count = 1  # Steps that each of those random actions is kept for, on average.
    steps_per_update: Positive = 2  # The training frequency: env steps per gradient step.
    updates_per_collect: Count = 1  # Gradient steps in a row, between collections.
    act_ahead: bool = False
    """Choose actions before the update, so that Atari is emulated during it. Not with +memory."""

    eps_schedule: Literal["linear", "exponential", "piecewise"] = "linear"
    """How ε falls. piecewise is two straight lines, fast and then slow, and the point where they
    meet is called the knee. Noisy agents have no schedule."""
    eps_start: Fraction = 1.0  # ε at the start.
    eps_final: Fraction = 0.02  # ε at the end.
    eps_steps: Count = 20_000  # Env steps until ε is final.
    eps_knee: Fraction = 0.1  # piecewise: ε where the fast fall ends and the slow one begins.
    eps_knee_steps: Count | None = None
    """piecewise: env steps that the fast fall takes. By default, a fifth of --eps-steps."""
    sigma0: NonNegative = 0.5  # Noisy agents: the noise that a layer starts with.
    noisy_eps: Fraction = 0.0
    """Noisy agents: a fixed ε, which keeps them exploring if they learn to drop their noise."""
    noisy_encoder: bool = True
    """Noisy agents: the encoder's dense layers are noisy too, as in the paper."""
    stream_layers: Whole = 1
    """Dueling agents: each stream has its own copy of the last this many hidden layers."""

    alpha: NonNegative = 0.5  # +per: how strongly priorities count. 0 is uniform replay.
    beta: Fraction = 0.4
    """+per: how much of the sampling bias the weights undo at first. It rises to 1."""
    beta_steps: Count = 100_000  # +per: env steps until β is 1.
    importance_weights: bool = True  # +per: weight each sample's loss to undo the sampling bias.

    atoms: Count = 51  # c51: returns in the support.
    v_min: float | None = None
    """c51: the lowest return. By default, from γ and the rewards of some random play."""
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

    bonus: Literal["none", "counts", "rnd", "icm"] = "none"
    """A reward for reaching what is new. Reported scores never include it."""
    learn_from: Literal["task", "both", "curiosity"] = "both"
    """With a bonus: learn from the task's reward, from both, or from the bonus alone."""
    bonus_scale: Positive = 1.0
    """The bonus of a first visit, or for rnd and icm of an average step at the start."""
    bins: Count = 20
    """counts: the parts that each dimension of a small, bounded observation is cut into."""
    bits: Count = 32  # counts: the length of the hash that any other observation is counted by.
    bonus_lr: Positive = 1e-3  # rnd, icm: the model's learning rate.
    bonus_every: Count = 32  # rnd, icm: env steps between the model's updates.

    dataset: str | None = None
    """Learn only from this Minari dataset, or HDF5 or NPZ file. Steps are then gradient steps."""
    cql_weight: NonNegative | None = None
    """--dataset: the weight of CQL's penalty, by default 1. At 0 there is none."""
    cql_budget: float | None = None
    """--dataset: tune the weight, as a Lagrange multiplier, to hold the mean penalty at this."""
    cql_temperature: Positive = 1.0
    """--dataset: the softness of the penalty's maximum over actions."""

    # On their envs, these replace the defaults above.
    presets: ClassVar = {env: dict(settings) for env, settings in PRESETS.by_env.items()}
    adjustable: ClassVar[str] = "dataset compile"
    handles_masks: ClassVar = True

    @property
    def features(self) -> "Features":
        return Features.of(self.agent)

    def check(self) -> None:
        super().check()
        if self.features.memory and self.one_step_weight:
            raise InputError(
                "A sequence holds only n-step rewards, so --one-step-weight must be 0."
            )
        if self.features.hindsight and (
            self.features.memory or self.dataset or self.bonus != "none"
        ):
            raise InputError(
                "+her asks the env for the rewards of single steps under new goals, so it cannot "
                "go with +memory, a --dataset or a --bonus."
            )
        self._check_offline()
        self._warn_of_idle_settings()
        if self.tau == 0:
            raise InputError("--tau must be above 0, or the target net would never move.")
        if self.eps_knee_steps is not None and self.eps_knee_steps >= self.eps_steps:
            raise InputError("--eps-knee-steps must be below --eps-steps.")

    def _check_offline(self) -> None:
        if self.dataset is None:
            if self.cql_weight is not None or self.cql_budget is not None:
                raise InputError(
                    "CQL needs a --dataset. Online, it would only keep the agent from exploring."
                )
        elif self.features.noisy or self.bonus != "none":
            raise InputError(
                "A dataset leaves nothing to explore, so a bonus or a noisy agent such as rainbow "
                "makes no sense. Try --agent dueling."
            )
        elif self.features.memory:
            raise InputError("+memory replays the agent's stored memories, which a dataset lacks.")
        elif self.ignore_terminations:
            raise InputError(
                "--ignore-terminations wraps the training env, and a dataset has none."
            )

    def _warn_of_idle_settings(self) -> None:
        """A flag such as --munchausen looks as if it would turn its method on."""
        features, online = self.features, self.dataset is None
        needs = {
            "an agent with c51": ("first_spread", features.values == "c51"),
            "an agent with qr or iqn": ("quantiles kappa", features.values in ("qr", "iqn")),
            "an agent with iqn": ("choice_quantiles", features.values == "iqn"),
            "a dueling agent": ("stream_layers", features.dueling),
            "a noisy agent": ("noisy_eps noisy_encoder", features.noisy),
            "an agent with +soft": ("temperature", features.soft),
            "an agent with +munchausen": ("munchausen", features.munchausen),
            "an agent with +memory": ("memory unroll burn_in", features.memory),
            "an agent without +memory": ("act_ahead", not features.memory),
            "an agent with +her": ("her_goals", features.hindsight),
            "a --bonus": ("bonus_scale bins bits bonus_lr bonus_every", self.bonus != "none"),
            "a --dataset": ("cql_temperature", not online),
            "a run with no --dataset": (
                "n_envs warmup replay_size steps_per_update eps_start eps_final eps_steps",
                online,
            ),
        }
        usual = self.for_env(self.env, ram=self.ram)
        for need, (names, met) in needs.items():
            for name in () if met or self.resume or self.play else names.split():
                if getattr(self, name) != getattr(usual, name):
                    flag = name.replace("_", "-")
                    warnings.warn(f"--{flag} has no effect here. It needs {need}.", stacklevel=1)


class Features(NamedTuple):
    """What an agent's name stands for."""

    noisy: bool
    dueling: bool
    values: str  # dqn for mean returns, c51 for their distribution, qr or iqn for quantiles.
    prioritized: bool
    soft: bool
    munchausen: bool
    memory: bool
    hindsight: bool

    @classmethod
    def of(cls, name: str) -> "Features":
        """A name is a base or a paper's name, and then any additions."""
        first, *added = name.split("+")
        base, *implied = PAPERS.get(first, first).split("+")
        if base not in BASES:
            raise unknown_name("agent", first, [*BASES, *PAPERS])
        for word in added:
            if word in VALUES:
                raise InputError(
                    f"A net describes its returns in one way, so {word} cannot be added to "
                    f"{first}. Start the name with {word}."
                )
            if word not in ADDITIONS:
                raise unknown_name("addition", word, ADDITIONS)
        per, soft, munchausen, memory, her = (word in (*implied, *added) for word in ADDITIONS)
        features = cls(*BASES[base], per, soft or munchausen, munchausen, memory, her)
        if features.soft and features.values == "c51":
            raise InputError(
                "Soft and Munchausen targets shift returns by amounts that depend on the policy, "
                "which c51's fixed support would clip. Use qr or iqn, which have no support."
            )
        return features


VALUES = ("dqn", "c51", "qr", "iqn")
BASES = {
    (noisy + dueling + values).replace("duelingdqn", "dueling"): (
        bool(noisy),
        bool(dueling),
        values,
    )
    for noisy, dueling, values in product(("", "noisy_"), ("", "dueling"), VALUES)
}
ADDITIONS = ("per", "soft", "munchausen", "memory", "her")
PAPERS = {
    "rainbow": "noisy_duelingc51+per",
    "qrdqn": "qr",
    "soft_dqn": "dqn+soft",
    "mdqn": "dqn+munchausen",
    "miqn": "iqn+munchausen",
    "drqn": "dqn+memory",
}


def unknown_name(kind: str, word: str, choices: Sequence[str]) -> InputError:
    close = difflib.get_close_matches(word, choices, n=1)
    hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(choices)}."
    return InputError(f"There is no {kind} called {word!r}. {hint}")


def main(run: Run[Config]) -> None:
    cfg, features = run.config, run.config.features
    run.require_discrete("DQN")
    dataset = None if cfg.dataset is None else run.load_dataset()
    net = make_net(run).to(run.device)
    target = agent.TargetNet(net)
    loss = Loss(cfg, net, target.target_model)
    parts: dict[str, Any] = {"target": target}
    playing = net
    if cfg.average:
        average = agent.TargetNet(net)
        playing = average.target_model
        parts |= {"learner": net, "average": average}
    groups: list[dict[str, Any]] = [{"params": list(net.parameters())}]
    if dataset is not None:
        weight = 1.0 if cfg.cql_weight is None else cfg.cql_weight
        parts["weight"] = loss.cql = offline.PenaltyWeight(weight, cfg.cql_budget).to(run.device)
        if cfg.weight_decay:  # A tuned penalty weight must not decay.
            groups.append({"params": [], "weight_decay": 0.0})
        groups[-1]["params"] += loss.cql.parameters()
    adam = torch.optim.AdamW if cfg.weight_decay else torch.optim.Adam
    optimizer = adam(groups, cfg.lr, eps=cfg.adam_eps, weight_decay=cfg.weight_decay, fused=True)
    grad_clip = cfg.grad_clip
    if grad_clip is not None and cfg.cql_budget is not None:
        # The optimizer also tunes the penalty's weight, whose gradient is not to be clipped.
        clip = functools.partial(optim.clip_gradient, list(net.parameters()), grad_clip)
        optimizer.register_step_pre_hook(lambda *_: clip())
        grad_clip = None
    learn = optim.Update(loss, optimizer, compile=cfg.compile, grad_clip=grad_clip)

    selector: actions.ActionSelector = actions.ArgmaxActionSelector()
    if cfg.noisy_eps or not features.noisy:
        selector = actions.EpsilonGreedyActionSelector(cfg.noisy_eps)
    policy: agent.BaseAgent
    if features.memory:
        on_memory = agent.DQNAgent(playing.head, selector, run.device)
        policy = agent.RecurrentAgent(playing, on_memory, run.device)
    else:
        policy = agent.DQNAgent(playing, selector, run.device)
    curiosity = make_curiosity(run)
    source, batches = make_data(run, dataset, policy, curiosity)

    def update(engine: Engine, batch: Batch) -> dict[str, Any]:
        mean_loss, priorities, single_steps = learn(batch)
        if features.prioritized:
            if features.memory:
                priorities = losses.sequence_priority(priorities, batch.extras["mask"])
            batches.buffer.update_priorities(batch.indices, priorities)
        if features.values == "c51":  # SupportWatch reads neither sequences nor masks.
            steps = single_steps if features.memory else batch
            state: Any = engine.state
            state.batch = dataclasses.replace(
                steps, next_states=loss.observation(steps.next_states)
            )
        return {"loss": mean_loss, "bonus": curiosity and curiosity.mean_bonus}

    engine = Engine(update)
    if cfg.tau is None:
        ignite.TargetSync(target, cfg.target_period).attach(engine)
    else:
        ignite.TargetSync(target, alpha=1 - cfg.tau).attach(engine)
    if cfg.average:
        ignite.TargetSync(average, alpha=1 - 1 / cfg.average).attach(engine)
    if not features.noisy and dataset is None:
        ignite.Scheduler(selector, "epsilon", epsilon_schedule(cfg), source).attach(engine)
    if features.values == "c51":
        ignite.SupportWatch(loss.online).attach(engine)
    with run.attach(engine, batches, source, playing, **parts, optimizer=optimizer) as data:
        engine.run(data)


def make_net(run: Run[Config]) -> Any:
    """An encoder, perhaps a memory, and a Q-net. With masks, `Masked` goes around the Q-net."""
    cfg, features = run.config, run.config.features
    split = max(len(cfg.hidden) - (cfg.stream_layers if features.dueling else 0), 0)
    shared, own = cfg.hidden[:split], cfg.hidden[split:]
    if features.memory or features.values == "iqn":
        shared = cfg.hidden  # A GRU and a fraction's embedding both need features to work on.
    encoder = make_encoder(run, shared, features.noisy and cfg.noisy_encoder)
    if features.memory:
        net = make_q_net(run, nn.Sequential(), cfg.memory, own)
    else:
        net = make_q_net(run, encoder, encoder.out_features, own)
    if cfg.masks:
        net = masks.Masked(net)
    return nets.Recurrent(encoder, cfg.memory, net) if features.memory else net


def make_encoder(run: Run[Config], hidden: Sequence[int], noisy: bool = False) -> Any:
    cfg = run.config
    space = masks.inner_space(run.observation_space) if cfg.masks else run.observation_space
    options = hidden, cfg.layer_norm, run.patch_encoder(), cfg.tanh
    return nets.encoder_for(space, *options, noisy=noisy, sigma0=cfg.sigma0, text=True)


def make_q_net(run: Run[Config], encoder: nn.Module, width: int, own: Sequence[int]) -> nn.Module:
    """`encoder` gives `width` features, and `own` is the hidden layers of each dueling stream."""
    cfg, features = run.config, run.config.features

    def stream(outputs: int) -> nn.Module:
        outputs *= {"c51": cfg.atoms, "qr": cfg.quantiles}.get(features.values, 1)
        return nets.dense_layers(
            width, own, outputs, cfg.layer_norm, cfg.tanh, noisy=features.noisy, sigma0=cfg.sigma0
        )

    head = value = stream(1 if features.dueling else run.action_count)
    if features.dueling:
        head = nets.Dueling(value=value, advantage=stream(run.action_count))
    body = nn.Sequential(encoder, head)
    match features.values:
        case "c51":
            net = nets.Categorical(body, cfg.atoms, *support_range(run))
            if cfg.first_spread is not None:
                expect_small_returns(value, net.support, cfg.first_spread)
            return net
        case "qr":
            return nets.Quantiles(body, cfg.quantiles)
        case "iqn":
            return nets.ImplicitQuantiles(encoder, width, head, cfg.quantiles)
    return body


@torch.no_grad()
def expect_small_returns(stream: nn.Module, support: Tensor, spread: float) -> None:
    """Set the last bias so that an atom's probability falls by e for each `spread` from 0."""
    *_, last = (one for one in stream.modules() if isinstance(one, nn.Linear | nets.NoisyLinear))
    last.bias.view(-1, len(support)).copy_(-(support.abs() / spread).clamp(max=10))


def support_range(run: Run[Config]) -> tuple[float, float]:
    """The task's returns, and on top of them a full bonus at every step of γ's horizon."""
    cfg = run.config
    if cfg.bonus == "none" or cfg.learn_from == "task":
        return run.support(cfg.v_min, cfg.v_max)
    low, high = (0, 0) if cfg.learn_from == "curiosity" else run.support(cfg.v_min, cfg.v_max)
    return low, high + cfg.bonus_scale / max(1 - cfg.gamma, 1e-3)


class Loss:
    """The loss of a batch, for a net and its frozen copy.

    Attributes:
        online, frozen: The Q-nets inside those two, without any memory or mask.
        cql: The weight of CQL's penalty, when learning from a dataset.
    """

    def __init__(self, cfg: Config, net: Any, frozen_net: Any) -> None:
        self.cfg, self.features = cfg, cfg.features
        self.net, self.frozen_net = net, frozen_net
        self.online, self.frozen = self.q_net_in(net), self.q_net_in(frozen_net)
        self.cql: offline.PenaltyWeight | None = None

    def __call__(self, batch: Batch) -> tuple[Tensor, Tensor, Batch | None]:
        """The mean loss, each step's priority, and with a memory the sequences' single steps."""
        cfg = self.cfg
        steps = frozen_steps = batch
        if self.features.memory:  # Each net takes its own memories as states.
            steps, frozen_steps = self.net.unroll(batch), self.frozen_net.unroll(batch)
        bonuses = self.munchausen_bonuses(frozen_steps)
        ahead = steps.next_states, frozen_steps.next_states
        targets = self.targets(steps.rewards + bonuses, steps.discounts, *ahead)
        outputs = self.outputs(self.online, steps.states)
        costs, priorities = self.compare(outputs, steps.actions, targets)
        if cfg.one_step_weight:
            rewards, discounts, reached = (
                steps.extras[f"one_step_{name}"] for name in ("reward", "discount", "next_state")
            )
            targets = self.targets(rewards + bonuses, discounts, reached, reached)
            one_step_costs, _ = self.compare(outputs, steps.actions, targets)
            costs = costs + cfg.one_step_weight * one_step_costs
        if self.cql is not None:
            q = self.legal(self.means(outputs), steps.states)
            costs = costs + self.cql(losses.cql_penalty(q, steps.actions, cfg.cql_temperature))
        mean = (steps.weights * costs).mean()
        return mean, priorities, frozen_steps if self.features.memory else None

    @torch.no_grad()
    def targets(self, rewards: Tensor, discounts: Tensor, ahead: Any, frozen_ahead: Any) -> Tensor:
        """The next action is chosen by `q`, and valued by the frozen net's `returns`."""
        cfg, values, soft = self.cfg, self.features.values, self.features.soft
        double = cfg.double and not soft
        if values == "iqn" and not double:
            observations = self.observation(frozen_ahead)
            returns, q = self.frozen.quantiles_and_q(observations, cfg.choice_quantiles)
        else:
            outputs = self.outputs(self.frozen, frozen_ahead)
            returns = outputs[0] if values in ("qr", "iqn") else outputs
            q = self.online(self.observation(ahead)) if double else self.means(outputs)
        q = self.legal(q, ahead)

        if values == "c51":
            support = self.online.support
            return losses.categorical_target(rewards, discounts, returns, support, next_online=q)
        if values == "dqn" and soft:
            return losses.soft_q_target(rewards, discounts, q, cfg.temperature)
        if values == "dqn" and double:
            return losses.double_q_target(rewards, discounts, q, returns)
        if values == "dqn":
            return losses.q_target(rewards, discounts, q)
        if soft:
            temperature = cfg.temperature
            return losses.soft_quantile_target(rewards, discounts, returns, temperature, next_q=q)
        return losses.quantile_target(rewards, discounts, returns, next_online=q)

    def compare(self, outputs: Any, taken: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each step's loss and priority."""
        if self.features.values == "dqn":
            errors = losses.td_error(outputs, taken, targets)
            penalty = losses.huber if self.cfg.loss == "huber" else losses.squared
            return penalty(errors), errors.abs()
        if self.features.values == "c51":
            costs = losses.categorical_loss(outputs, taken, targets)
        else:
            quantiles, fractions = outputs
            costs = losses.quantile_loss(quantiles, fractions, taken, targets, self.cfg.kappa)
        return costs, costs

    def munchausen_bonuses(self, steps: Batch) -> Tensor | float:
        if not self.features.munchausen:
            return 0.0
        q = self.legal(self.frozen(self.observation(steps.states)), steps.states)
        return losses.munchausen_bonus(q, steps.actions, self.cfg.temperature, self.cfg.munchausen)

    def outputs(self, q_net: Any, states: Any) -> Any:
        """Q-values, the logits of c51, or quantiles and their fractions."""
        observations = self.observation(states)
        match self.features.values:
            case "c51":
                return q_net.logits(observations)
            case "qr" | "iqn":
                return q_net.quantiles(observations)
        return q_net(observations)

    def means(self, outputs: Any) -> Any:
        """The Q-values that `outputs` come to."""
        if self.features.values == "c51":
            return outputs.softmax(dim=2) @ self.online.support
        return outputs if self.features.values == "dqn" else outputs[0].mean(dim=2)

    def observation(self, states: Any) -> Any:
        return states["observation"] if self.cfg.masks else states

    def legal(self, q: Tensor, states: Any) -> Tensor:
        return masks.mask_scores(q, states["action_mask"]) if self.cfg.masks else q

    def q_net_in(self, net: Any) -> Any:
        net = net.head if self.features.memory else net
        return net.net if self.cfg.masks else net


def make_curiosity(run: Run[Config]) -> exploration.Curiosity | None:
    cfg = run.config
    return exploration.curiosity_for(
        cfg.bonus,
        run.observation_space,
        run.action_space,
        functools.partial(make_encoder, run, cfg.hidden),
        run.sample_states,
        scale=cfg.bonus_scale,
        learn_from=cfg.learn_from,
        bins=cfg.bins,
        bits=cfg.bits,
        lr=cfg.bonus_lr,
        every=cfg.bonus_every,
        stacked_frames=envs.is_atari(cfg.env),
        masked=cfg.masks,
        device=run.device,
        seed=run.seed_for("bonus"),
    )


def make_data(
    run: Run[Config],
    dataset: offline.Dataset | None,
    policy: agent.BaseAgent,
    shaper: collect.Shaper | None,
) -> tuple[Any, Any]:
    """What counts the run's steps, and its batches."""
    cfg = run.config
    alpha = cfg.alpha if cfg.features.prioritized else None
    beta = schedules.Linear(cfg.beta, 1.0, cfg.beta_steps) if cfg.importance_weights else 0.0
    storage = replay.storage_for(cfg.env, cfg.ram, cfg.store)
    if dataset is not None:
        buffer = dataset.buffer(
            cfg.gamma,
            cfg.n_steps,
            storage=storage,
            alpha=alpha,
            one_step=cfg.one_step_weight > 0,
            clip_reward=cfg.clip_reward,
            observe=run.env_options["observe"],
        )
        batches = offline.Batches(buffer, cfg.batch_size, beta=beta, device=run.device)
        return batches, batches

    env = envs.make_many(cfg.env, cfg.n_envs, **run.env_options)
    if cfg.ignore_terminations:
        env = envs.ignore_terminations(env)
    hindsight = None
    if cfg.features.hindsight:
        hindsight = replay.Hindsight(
            env, cfg.gamma, cfg.n_steps, goals=cfg.her_goals, one_step=cfg.one_step_weight > 0
        )
        env = hindsight.envs
    source = make_source(run, env, policy, shaper)

    # The settings count steps. With a memory, a record is a sequence of `length` of them.
    length = cfg.unroll if cfg.features.memory else 1
    size = max(cfg.replay_size // length, 1)
    options: dict[str, Any] = dict(storage=storage, hindsight=hindsight)
    if alpha is None:
        buffer = replay.ExperienceReplayBuffer(source, size, **options)
    else:
        buffer = replay.PrioritizedReplayBuffer(source, size, alpha, **options)
    return source, replay.BatchStream(
        buffer,
        math.ceil(cfg.batch_size / length),
        warmup=cfg.warmup // length,
        steps_per_update=cfg.steps_per_update / length,
        updates_per_collect=cfg.updates_per_collect,
        beta=(lambda records: beta(records * length)) if callable(beta) else beta,
        device=run.device,
        act_ahead=cfg.act_ahead and not cfg.features.memory,
    )


def make_source(
    run: Run[Config], env: Any, policy: agent.BaseAgent, shaper: collect.Shaper | None
) -> collect.ExperienceSource:
    cfg = run.config
    player = agent.RandomWarmup(
        policy, run.action_space, cfg.warmup, cfg.warmup_hold, masks=cfg.masks
    )
    options: dict[str, Any] = dict(steps_count=cfg.n_steps, env_seed=run.env_seed, shaper=shaper)
    if cfg.features.memory:
        return collect.SequenceSource(
            env, player, cfg.gamma, cfg.unroll, burn_in=cfg.burn_in, **options
        )
    return collect.ExperienceSourceFirstLast(
        env, player, cfg.gamma, one_step=cfg.one_step_weight > 0, **options
    )


def epsilon_schedule(cfg: Config) -> schedules.Schedule:
    if cfg.eps_schedule == "piecewise":
        knee = (cfg.eps_knee_steps or cfg.eps_steps / 5, cfg.eps_knee)
        return schedules.Piecewise((0, cfg.eps_start), knee, (cfg.eps_steps, cfg.eps_final))
    kind = schedules.Linear if cfg.eps_schedule == "linear" else schedules.Exponential
    return kind(cfg.eps_start, cfg.eps_final, cfg.eps_steps)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
