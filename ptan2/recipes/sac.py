"""Soft actor-critic, or SAC (Haarnoja et al. 2018), for continuous actions with bounds.

The policy is random and is paid for being so: its entropy counts as reward, at an exchange rate
called the temperature, which is learned to hold the entropy at a target. Two critics are trained
and the lower is believed, since the actor seeks out their errors.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from ptan2 import agent, experience, losses, nets, optim, replay
from ptan2.errors import InputError
from ptan2.presets import Presets
from ptan2.run import Count, Fraction, GymConfig, Positive, PositiveFraction, ReplayOptions, Run

__all__ = ["Config", "main"]

PRESETS = Presets({
    "Pendulum-v1": dict(
        steps=60_000, eval_every=1000, hidden=(128, 128), normalize_states=False, gamma=0.98,
        lr=0.002, batch_size=128, replay_size=100_000, tau=0.01,
    ),
})  # fmt: skip

# Updates between two that add their batch to the observations' running mean and spread.
TRACK_EVERY = 16


@dataclass(kw_only=True)
class Config(ReplayOptions, GymConfig):
    agent: str = "sac"
    """sac, or sac+her for hindsight replay on a goal env, which has a compute_reward method."""
    env: str = "HalfCheetah-v5"  # A Gymnasium id or module:Id. The defaults are for such robots.

    hidden: tuple[int, ...] = (256, 256)  # The sizes of the dense layers.
    layer_norm: bool = False  # Normalise each dense layer.
    tanh: bool = False  # Use tanh in the dense layers, and not ReLU.
    normalize_states: bool = True  # Scale the nets' inputs by their running mean and spread.

    gamma: Fraction = 0.99  # The discount per step.
    n_steps: Count = 1  # Steps of real reward before the bootstrap.
    tau: PositiveFraction = 0.005  # Each critic's share in the blend with its target, each update.
    temperature: Positive = 1.0  # What entropy is worth at the start.
    tune_temperature: bool = True  # Learn the temperature, to hold the entropy at its target.
    target_entropy: float = -1.0  # The target for each number in an action, if its bounds were ±1.
    lr: Positive = 1e-3  # Adam's learning rate.
    adam_eps: Positive = 1e-8  # Adam's ε.
    grad_clip: Positive | None = None  # Clip each gradient to this norm.
    compile: bool = False  # Compile the updates. That takes up to a minute, and makes them quicker.

    batch_size: Count = 256  # Records in an update.
    replay_size: Count | None = None  # type: ignore[assignment]
    """Records in the buffer, +her's included. By default a million, or as many as fit in 2 GB."""
    her_goals: Count = 4  # +her: further records of each step, with goals that its episode reached.

    presets: ClassVar = PRESETS  # Settings for other envs.
    adjustable: ClassVar[str] = "compile"  # A resumed run may set it anew.
    unused: ClassVar[str] = "store"  # That replay option is for Atari games.

    def check(self) -> None:
        super().check()
        if self.agent not in ("sac", "sac+her"):
            raise InputError(f"--agent must be sac or sac+her here, not {self.agent!r}.")
        if self.agent == "sac" and self.her_goals != Config.her_goals:
            raise InputError("--her-goals needs --agent sac+her.")
        if not -np.inf < self.target_entropy < np.log(2):
            raise InputError(
                "--target-entropy must be finite and below 0.693, which a uniform policy has."
            )


def make_critic(run: Run[Config]) -> nn.Module:
    """A net from a pair (states, actions) to Q-values, [B]."""
    cfg = run.config
    encoder = run.encoder(cfg.hidden, with_actions=True, normalize=cfg.normalize_states, text=True)
    return nn.Sequential(encoder, nn.Linear(encoder.out_features, 1), nn.Flatten(0))


def make_data(
    run: Run[Config], policy: agent.BaseAgent
) -> tuple[experience.ExperienceSourceFirstLast, replay.BatchStream]:
    """The source that plays, and batches from the buffer that it fills."""
    cfg = run.config
    env, hindsight = run.make_envs(), None
    if cfg.agent.endswith("+her"):
        hindsight = replay.Hindsight(env, cfg.gamma, cfg.n_steps, goals=cfg.her_goals)
        env = hindsight.envs
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.ExperienceSourceFirstLast(
        env, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )
    size = cfg.replay_size or replay.size_for(run.observation_space)
    buffer = experience.ExperienceReplayBuffer(
        source, size, storage=run.storage(), hindsight=hindsight
    )
    return source, replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)


def main(run: Run[Config]) -> None:
    cfg = run.config
    space = run.require_continuous()
    encoder = run.encoder(cfg.hidden, normalize=cfg.normalize_states, text=True)
    head = nets.SquashedPolicy(encoder.out_features, space.low, space.high)
    actor = nn.Sequential(encoder, head).to(run.device)
    critics = nn.ModuleList([make_critic(run), make_critic(run)]).to(run.device)
    target = agent.TargetNet(critics)
    temperature = nn.ParameterDict({"log": torch.tensor(cfg.temperature, device=run.device).log()})
    log_temperature = temperature["log"].requires_grad_(cfg.tune_temperature)
    target_entropy = float(np.sum(np.log((space.high - space.low) / 2) + cfg.target_entropy))
    actor_weights = [*actor.parameters(), *([log_temperature] if cfg.tune_temperature else [])]
    actor_optimizer = torch.optim.Adam(actor_weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    critic_optimizer = torch.optim.Adam(critics.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    source, batches = make_data(run, agent.DistributionAgent(actor))

    def try_out(states: Any, judges: nn.ModuleList) -> tuple[Tensor, Tensor]:
        """Draw an action for each state, and return its lower Q-value and its log-probability."""
        policy = actor(states)
        drawn = policy.rsample()
        return torch.minimum(*(judge((states, drawn)) for judge in judges)), policy.log_prob(drawn)

    def critic_loss(batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_q, next_log_probs = try_out(batch.next_states, target.target_model)
            targets = losses.sac_target(
                batch.rewards, batch.discounts, next_q, next_log_probs, log_temperature.exp()
            )
        values = torch.stack([critic((batch.states, batch.actions)) for critic in critics])
        return losses.squared(targets - values).mean()

    def actor_loss(states: Any) -> tuple[Tensor, Tensor, Tensor]:
        worth = log_temperature.detach().exp()
        q, log_probs = try_out(states, critics)
        actor_losses = losses.sac_policy_loss(q, log_probs, worth)
        temperature_losses = losses.temperature_loss(log_temperature, log_probs, target_entropy)
        return (actor_losses + temperature_losses).mean(), q.mean(), worth

    # Each computes its loss and the gradient of its own optimizer's weights, and makes a step.
    options: dict[str, Any] = dict(compile=cfg.compile, grad_clip=cfg.grad_clip)
    update_critics = optim.Update(critic_loss, critic_optimizer, **options)
    update_actor = optim.Update(actor_loss, actor_optimizer, **options)

    parts = dict(
        critics=critics,
        target=target,
        temperature=temperature,
        actor_optimizer=actor_optimizer,
        critic_optimizer=critic_optimizer,
    )
    for batch in run.loop(batches, source, actor, **parts):
        if cfg.normalize_states and run.updates % TRACK_EVERY == 1:
            nets.track_inputs(actor, batch.states)
            for critic in critics:
                nets.track_inputs(critic, (batch.states, batch.actions))
            if run.updates == 1:
                target.sync()  # Blending would take long to bring it to the new scale.
        loss = update_critics(batch)
        _, q, worth = update_actor(batch.states)
        target.alpha_sync(1 - cfg.tau)
        run.log(loss=loss, q=q, temperature=worth)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
