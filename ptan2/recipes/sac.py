"""Soft actor-critic, or SAC (Haarnoja et al. 2018), for continuous actions with bounds.

The policy is random and is paid for being so: its entropy counts as reward, at an exchange rate
called the temperature, which is learned to hold the entropy at a target. Two critics are trained,
since the actor seeks out their errors.

It learns from fewer steps than the paper's form, which samples/trust_region/04_sac.py keeps. Each
critic predicts a distribution of returns, from n-step records. Every layer is normalised, and
weight decay keeps it from growing stiff (Lee et al. 2025, Palenicek et al. 2025).
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ptan2 import agent, experience, losses, nets, offline, replay, values
from ptan2.errors import InputError
from ptan2.presets import Presets
from ptan2.run import (
    Count,
    CustomOptions,
    DemoOptions,
    Fraction,
    GymConfig,
    NonNegative,
    Positive,
    PositiveFraction,
    ReplayOptions,
    Run,
    SpeedOptions,
    UnitOptions,
    Whole,
)

__all__ = ["Config", "main"]

PRESETS = Presets({
    "Pendulum-v1": dict(steps=60_000, eval_every=1000),
    "HalfCheetah-v5": dict(n_steps=1),  # It never falls, so a second step only adds bias.
    "--demos": dict(warmup=0, imitation_steps=200),  # The logs replace random play.
})  # fmt: skip
# For envs whose steps are cheap: a small update for each step of eight envs. It takes more steps,
# and a fraction of the time.
QUICK = dict(
    n_envs=8, steps_per_update=8, hidden=(128, 128), atoms=51, batch_size=128, lr=2e-3, tau=0.03,
)  # fmt: skip
# Longer returns carry rewards back in fewer updates. They also hold stored actions, which in many
# dimensions lie too far from those that the actor would take now.
NAMED_PRESETS = {"quick": QUICK | dict(n_steps=5), "quick-robot": QUICK}


@dataclass(kw_only=True)
class Config(UnitOptions, ReplayOptions, DemoOptions, SpeedOptions, CustomOptions, GymConfig):
    agent: str = "sac"
    """sac, or sac+her for hindsight replay on a goal env, which has a compute_reward method."""
    env: str = "Pendulum-v1"  # A Gymnasium id, module:Class or module:function.

    hidden: tuple[int, ...] = (256, 256)  # The sizes of the dense layers.
    layer_norm: bool = True  # Normalise each dense layer.
    tanh: bool = False  # Use tanh in the dense layers, and not ReLU.
    atoms: Whole = 101  # Returns in each critic's support. With 0 a critic learns only their mean.

    gamma: Fraction = 0.99  # The discount per step.
    n_steps: Count = 2  # Steps of real reward before the bootstrap.
    policy_delay: Count = 2  # Updates of the critics for each one of the actor.
    pessimism: Fraction | None = None
    """At 1 the lower critic is believed, and at 0 their mean. By default it is 0 until an episode
    terminates, and then 1: caution pays where a mistake ends the episode, and is slow elsewhere."""
    tau: PositiveFraction = 0.01  # Each critic's share in the blend with its target, each update.
    temperature: Positive = 0.01  # What entropy is worth at the start.
    tune_temperature: bool = True  # Learn the temperature, to hold the entropy at its target.
    target_entropy: float = -0.5  # The target for each number in an action, if its bounds were ±1.
    lr: Positive = 1e-3  # Adam's learning rate.
    weight_decay: NonNegative = 0.1  # AdamW's.
    adam_eps: Positive = 1e-8  # Adam's ε.
    grad_clip: Positive | None = None  # Clip each gradient to this norm.

    batch_size: Count = 256  # Records in an update.
    warmup: Whole = 2500  # Learning starts after this many random steps.
    warmup_hold: Count | None = None  # type: ignore[assignment]
    """Each of those random actions lasts this many steps, on average. By default 8, which finds
    distant rewards. With over two action dimensions it is 1, as long pushes tip a robot over."""
    replay_size: Count | None = None  # type: ignore[assignment]
    """Records in the buffer, +her's included. By default a million, or as many as fit in 2 GB."""
    her_goals: Count = 4  # +her: further records of each step, with goals that its episode reached.

    imitation: NonNegative = 10.0
    """--demos: the cost of leaving their actions. The actor first strays by about 0.5 / this."""

    presets: ClassVar = PRESETS  # Settings for some envs, and for --demos.
    named_presets: ClassVar = NAMED_PRESETS  # For --preset.
    learns_in_bfloat16: ClassVar[bool] = True
    unused: ClassVar[str] = "store"  # That replay option is for Atari games.

    def check(self) -> None:
        super().check()
        if self.agent not in ("sac", "sac+her"):
            raise InputError(f"--agent must be sac or sac+her here, not {self.agent!r}.")
        if self.agent == "sac" and self.her_goals != Config.her_goals:
            raise InputError("--her-goals needs --agent sac+her.")
        if self.agent == "sac+her" and self.demos:
            raise InputError("+her has no new goals for the records of --demos. Use --agent sac.")
        if not -np.inf < self.target_entropy < np.log(2):
            raise InputError(
                "--target-entropy must be finite and below 0.693, which a uniform policy has."
            )


def make_critic(run: Run[Config], kind: values.Kind) -> nn.Module:
    """A Q-net with one output, [B, 1], whose input is a pair (states, actions)."""
    cfg = run.config
    encoder = run.encoder(cfg.hidden, with_actions=True, normalize=cfg.normalize_states, text=True)
    width = encoder.out_features

    def make_head(size: int) -> nn.Module:
        return nets.Wide(nn.Linear(width, size)) if cfg.atoms else nn.Linear(width, size)

    return kind.q_net(encoder, width, make_head)


def make_optimizer(cfg: Config, net: nn.Module, *undecayed: Tensor) -> torch.optim.Optimizer:
    groups: list[dict[str, Any]] = [{"params": [*net.parameters(), *undecayed]}]
    if cfg.weight_decay and undecayed:
        groups = [{"params": net.parameters()}, {"params": undecayed, "weight_decay": 0.0}]
    return torch.optim.AdamW(
        groups, cfg.lr, eps=cfg.adam_eps, weight_decay=cfg.weight_decay, fused=True
    )


def make_data(
    run: Run[Config], policy: agent.BaseAgent
) -> tuple[experience.ExperienceSourceFirstLast, replay.BatchStream]:
    """The source that plays, and batches from the buffer that it fills."""
    cfg = run.config
    env, hindsight = run.make_envs(), None
    if cfg.agent.endswith("+her"):
        hindsight = replay.Hindsight(env, cfg.gamma, cfg.n_steps, goals=cfg.her_goals)
        env = hindsight.envs
    hold = cfg.warmup_hold or (8 if run.require_continuous().low.size <= 2 else 1)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, hold)
    source = experience.ExperienceSourceFirstLast(
        env, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    size = cfg.replay_size or replay.size_for(run.observation_space)
    buffer: experience.ExperienceReplayBuffer | replay.DeviceBuffer
    if on_gpu := hindsight is None and run.replays_on_gpu(size):
        buffer = replay.DeviceBuffer(source, size, device=run.device)
    else:
        buffer = experience.ExperienceReplayBuffer(
            source, size, storage=run.storage(), hindsight=hindsight
        )
    demos = run.demonstrations(cfg.gamma, cfg.n_steps)
    stream = replay.BatchStream if demos is None else partial(offline.GuidedStream, demos)
    return source, stream(buffer, cfg.batch_size, device=run.device, act_ahead=on_gpu, **cfg.pace)


def main(run: Run[Config]) -> None:
    cfg = run.config
    space = run.require_continuous()
    encoder = run.encoder(cfg.hidden, normalize=cfg.normalize_states, text=True)
    head = nets.SquashedPolicy(encoder.out_features, space.low, space.high)
    actor = nn.Sequential(encoder, head).to(run.device)
    kind = values.Mean(losses.squared) if cfg.atoms == 0 else values.Categorical(cfg.atoms)
    critics = nn.ModuleList([make_critic(run, kind), make_critic(run, kind)]).to(run.device)
    target = agent.TargetNet(critics)
    temperature = nn.ParameterDict({"log": torch.tensor(cfg.temperature, device=run.device).log()})
    log_temperature = temperature["log"].requires_grad_(cfg.tune_temperature)
    tuned = [log_temperature] if cfg.tune_temperature else []
    actor_optimizer = make_optimizer(cfg, actor, *tuned)
    critic_optimizer = make_optimizer(cfg, critics)
    source, batches = make_data(run, agent.DistributionAgent(actor))

    # An entropy depends on the actions' units. With scaled rewards, it is that for bounds of ±1.
    log_radii = float(np.log((space.high - space.low) / 2).sum())
    offset = log_radii if run.scales_rewards else 0.0
    target_entropy = cfg.target_entropy * space.low.size + log_radii - offset

    pessimism = torch.tensor(cfg.pessimism or 0.0, device=run.device)

    def draw(states: Any) -> tuple[Tensor, Tensor]:
        """An action for each state, and its log-probability."""
        policy = actor(states)
        drawn = policy.rsample()
        return drawn, policy.log_prob(drawn) + offset

    @torch.no_grad()
    def targets_of(batch: experience.Batch) -> Tensor:
        """The mean of the critics' targets, moved towards that of the one which expects less."""
        drawn, log_probs = draw(batch.next_states)
        rewards = batch.rewards - batch.discounts * log_temperature.exp() * log_probs
        ahead = [kind.predict(one, (batch.next_states, drawn)) for one in target.target_model]
        both = torch.stack([kind.target(rewards, batch.discounts, one) for one in ahead], dim=1)
        lower = torch.cat([one.q for one in ahead], dim=1).argmin(dim=1)
        return both.mean(dim=1).lerp(
            both[torch.arange(len(lower), device=run.device), lower], pessimism
        )

    def critic_loss(batch: experience.Batch) -> Tensor:
        targets, only_output = targets_of(batch), torch.zeros_like(batch.rewards, dtype=torch.long)
        predictions = [kind.predict(critic, (batch.states, batch.actions)) for critic in critics]
        return torch.stack([kind.loss(one, only_output, targets)[0] for one in predictions]).mean()

    def actor_loss(batch: experience.Batch) -> tuple[Tensor, Tensor, Tensor]:
        states, worth = batch.states, log_temperature.detach().exp()
        drawn, log_probs = draw(states)
        both = torch.cat([critic((states, drawn)) for critic in critics], dim=1)
        q = both.mean(dim=1).lerp(both.amin(dim=1), pessimism)
        actor_losses = losses.sac_policy_loss(q, log_probs, worth)
        if cfg.demos:
            slope = offline.critic_slope(critics[0], states, drawn, head.radius)
            weights = cfg.imitation * slope * batch.extras["imitation"]
            actor_losses += weights * offline.action_distance(drawn, batch.actions, head.radius)
        temperature_losses = losses.temperature_loss(log_temperature, log_probs, target_entropy)
        return (actor_losses + temperature_losses).mean(), q.mean(), worth

    # Each computes its loss and the gradient of its own optimizer's weights, and makes a step.
    period, clip = cfg.steps_per_update, cfg.grad_clip
    update_critics = run.make_update(critic_loss, critic_optimizer, period, clip)
    update_actor = run.make_update(actor_loss, actor_optimizer, period * cfg.policy_delay, clip)

    parts: dict[str, object] = dict(
        critics=critics,
        target=target,
        temperature=temperature,
        actor_optimizer=actor_optimizer,
        critic_optimizer=critic_optimizer,
    )
    if cfg.pessimism is None:
        parts["pessimism"] = {"share": pessimism}
    standardizer = run.standardize(actor, target, critics=critics)  # So that units do not matter.
    # The critics' atoms need room for what entropy earns, at most that of a uniform policy.
    most_entropy = max(np.log(2) * space.low.size + log_radii - offset, -target_entropy)
    horizon = 1 / max(1 - cfg.gamma**cfg.n_steps, 1e-3)
    standardizer.extra_return = lambda: log_temperature.exp() * float(most_entropy * horizon)
    for batch in run.loop(batches, source, actor, **parts):
        if cfg.pessimism is None:
            pessimism.masked_fill_((batch.discounts == 0).any(), 1.0)
        run.log(loss=update_critics(batch))
        if run.updates % cfg.policy_delay == 0:
            _, q, worth = update_actor(batch)
            run.log(q=q, temperature=worth)
        target.alpha_sync(1 - cfg.tau)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
