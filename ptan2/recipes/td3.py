"""Twin delayed DDPG, or TD3 (Fujimoto et al. 2018), for continuous actions with bounds.

A deterministic actor climbs a critic's slope, and so seeks out its errors. Three things guard
against that: targets use the lower of two critics, noise on the target's action smooths narrow
peaks away, and the actor learns less often than the critics.

With a --dataset it is ReBRAC (Tarasov et al. 2023). Nothing then corrects the value of an action
that the logs lack, so the distance from the logged one costs the actor, and lowers the targets.
The paper tunes the actor's cost for each dataset. Here it follows from how noisy the logs are.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from ptan2 import agent, experience, losses, nets, noise, offline, replay
from ptan2.errors import InputError
from ptan2.presets import Presets
from ptan2.run import (
    Count,
    CustomOptions,
    DemoOptions,
    Fraction,
    GymConfig,
    LogOptions,
    NonNegative,
    Positive,
    PositiveFraction,
    ReplayOptions,
    Run,
    SpeedOptions,
    UnitOptions,
)

__all__ = ["Config", "main"]

PRESETS = Presets({
    "Pendulum-v1": dict(steps=60_000, eval_every=1000),
    "Ant-v5": dict(lr=3e-4, warmup=10_000),
    "--dataset": dict(steps=10_000, eval_every=2500, layer_norm=True, n_steps=10),
    "--demos": dict(warmup=0, layer_norm=True, n_steps=3),  # The logs replace random play.
})  # fmt: skip


@dataclass(kw_only=True)
class Config(
    UnitOptions, ReplayOptions, LogOptions, DemoOptions, SpeedOptions, CustomOptions, GymConfig
):
    agent: str = "td3"
    """td3, or td3+her for hindsight replay on a goal env, which has a compute_reward method."""
    env: str = "Pendulum-v1"  # A Gymnasium id, module:Class or module:function.

    hidden: tuple[int, ...] = (256, 256)  # The sizes of the dense layers.
    layer_norm: bool = False  # Normalise each dense layer.
    tanh: bool = False  # Use tanh in the dense layers, and not ReLU.

    gamma: Fraction = 0.99  # The discount per step.
    n_steps: Count = 1  # Steps of real reward before the bootstrap.
    tau: PositiveFraction = 0.005  # Each net's share in the blend with its target.
    policy_delay: Count = 2  # Updates of the critics for each one of the actor and the targets.
    noise: NonNegative = 0.1  # The spread of the noise that explores, where the bounds are ±1.
    theta: Fraction = 1.0  # The share of it that fades at each step. Below 1 it pushes on one way.
    target_noise: NonNegative = 0.2  # The spread of the noise on a target's action.
    noise_clip: NonNegative = 0.5  # The largest size of that noise.
    lr: Positive = 1e-3  # Adam's learning rate.
    adam_eps: Positive = 1e-8  # Adam's ε.
    grad_clip: Positive | None = None  # Clip each gradient to this norm.

    batch_size: Count = 256  # Records in an update.
    replay_size: Count | None = None  # type: ignore[assignment]
    """Records in the buffer, +her's included. By default a million, or as many as fit in 2 GB."""
    her_goals: Count = 4  # +her: further records of each step, with goals that its episode reached.

    imitation: NonNegative = 10.0
    """--demos: the cost of leaving their actions. The actor first strays by about 0.5 / this."""
    leeway: Positive = 0.3
    """--dataset: how far the actor may stray, in multiples of the noise in the logged actions."""
    target_imitation: NonNegative = 0.01  # --dataset: the share of a reward that straying costs.

    presets: ClassVar = PRESETS  # Settings for other envs.
    learns_in_bfloat16: ClassVar[bool] = True
    acts_continuously: ClassVar[bool] = True
    unused: ClassVar[str] = "store"  # That replay option is for Atari games.

    def check(self) -> None:
        super().check()
        if self.agent not in ("td3", "td3+her"):
            raise InputError(f"--agent must be td3 or td3+her here, not {self.agent!r}.")
        if self.agent == "td3" and self.her_goals != Config.her_goals:
            raise InputError("--her-goals needs --agent td3+her.")
        if self.agent == "td3+her" and (self.dataset or self.demos):
            raise InputError("+her has no new goals for logged records. Use --agent td3.")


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
    dataset = None if cfg.dataset is None else run.load_dataset()
    encoder = run.encoder(cfg.hidden, normalize=cfg.normalize_states, text=True)
    head = nets.DeterministicPolicy(encoder.out_features, space.low, space.high)
    actor = nn.Sequential(encoder, head).to(run.device)
    critics = nn.ModuleList([make_critic(run), make_critic(run)]).to(run.device)
    target = agent.TargetNet(nn.ModuleDict({"actor": actor, "critics": critics}))
    slow = target.target_model
    actor_optimizer = torch.optim.Adam(actor.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    critic_optimizer = torch.optim.Adam(critics.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    source: experience.ExperienceSource | offline.Batches
    batches: Iterable[experience.Batch]
    if dataset is None:
        exploring = noise.OrnsteinUhlenbeck(cfg.noise, cfg.theta)
        source, batches = make_data(run, agent.DeterministicAgent(actor, space, exploring))
    else:  # Nothing plays, so the batches are also the source that counts the steps.
        buffer = run.buffer_of(dataset, cfg.gamma, cfg.n_steps, next_action=True)
        source = batches = offline.Batches(buffer, cfg.batch_size, device=run.device)
    distance = partial(offline.action_distance, radius=head.radius)

    def blur(actions: Tensor) -> Tensor:
        shift = cfg.target_noise * torch.randn_like(actions)
        shift = head.radius * shift.clamp(-cfg.noise_clip, cfg.noise_clip)
        return (actions + shift).clamp(head.low, head.high)

    def critic_loss(batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            ahead = blur(slow.actor(batch.next_states))
            next_q = torch.minimum(*(critic((batch.next_states, ahead)) for critic in slow.critics))
            if cfg.dataset:
                weight = cfg.target_imitation * batch.rewards.abs().mean()
                next_q -= weight * distance(ahead, batch.extras["next_action"])
            targets = losses.value_target(batch.rewards, batch.discounts, next_q)
        values = torch.stack([critic((batch.states, batch.actions)) for critic in critics])
        return losses.squared(targets - values).mean()

    def actor_loss(batch: experience.Batch) -> tuple[Tensor, Tensor]:
        chosen = actor(batch.states)
        q = critics[0]((batch.states, chosen))
        costs = losses.deterministic_policy_loss(q)
        if cfg.dataset or cfg.demos:
            distances = distance(chosen, batch.actions)
            if cfg.demos:
                weights = cfg.imitation * batch.extras["imitation"]
            else:
                weights = offline.leeway_weight(distances, cfg.leeway)
            slope = offline.critic_slope(critics[0], batch.states, chosen, head.radius)
            costs = costs + weights * slope * distances
        return costs.mean(), q.mean()

    # Each computes its loss and the gradient of its own optimizer's weights, and makes a step.
    period, clip = cfg.steps_per_update if dataset is None else 1, cfg.grad_clip
    update_critics = run.make_update(critic_loss, critic_optimizer, period, clip)
    update_actor = run.make_update(actor_loss, actor_optimizer, period * cfg.policy_delay, clip)

    parts = dict(
        critics=critics,
        target=target,
        actor_optimizer=actor_optimizer,
        critic_optimizer=critic_optimizer,
    )
    policy, followers = actor, [target]
    if cfg.dataset:  # No evaluation may pick a good moment, so average the actor's jitter away.
        average = agent.TargetNet(actor)
        policy, followers = average.target_model, [target, average]
        parts |= {"learner": actor, "average": average}
    run.standardize(actor, *followers, critics=critics)  # So that the env's units do not matter.
    for batch in run.loop(batches, source, policy, **parts):
        run.log(loss=update_critics(batch))
        if run.updates % cfg.policy_delay == 0:
            _, q = update_actor(batch)
            for follower in followers:
                follower.alpha_sync(1 - cfg.tau)
            run.log(q=q)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
