"""Proximal policy optimization, or PPO (Schulman et al. 2017), with or without a memory.

Play a rollout, and learn from it many times over. That is safe while the policy stays near the one
that played, so the loss stops rewarding a change in an action's probability beyond a fixed share.

Actions may be Discrete, Box, MultiDiscrete or MultiBinary, or dicts and tuples that mix them.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from gymnasium import spaces
from torch import Tensor, nn

from ptan2 import (
    agent,
    collect,
    experience,
    losses,
    masks,
    nets,
    offline,
    optim,
    returns,
    schedules,
)
from ptan2.errors import InputError
from ptan2.presets import ON_POLICY_PRESETS
from ptan2.run import (
    Count,
    CustomOptions,
    DemoOptions,
    Fraction,
    NetOptions,
    NonNegative,
    Positive,
    Run,
    RunConfig,
    SpeedOptions,
)

Net = nets.ActorCritic | nets.RecurrentActorCritic | nets.ByTeam

# Long runs do better with small, careful steps than with the defaults, which are made to be quick.
MUJOCO = dict(rollout=256, batch_size=64, lr=3e-4, epochs=10, lam=0.95, noise_memory=0.0)
PRESETS = ON_POLICY_PRESETS.plus({
    "ptan2/CartPoleNoVelocity-v1": dict(pass_margin=90),
    "LunarLander-v3": dict(
        pass_margin=40, eval_every=20_000, eval_from=50.0, rollout=256, gamma=0.999, lam=0.98,
        lr=1e-3, epochs=10,
    ),
    "Hopper-v5": MUJOCO,
    "HalfCheetah-v5": MUJOCO,
    "Walker2d-v5": MUJOCO,
    "Ant-v5": MUJOCO,
    "atari": dict(epochs=4, lr=2.5e-4, clip=0.1, lam=0.95),
    "--demos": dict(std=0.25, rollout=64, epochs=10, demo_updates=3000),
})  # fmt: skip


@dataclass(kw_only=True)
class Config(NetOptions, DemoOptions, SpeedOptions, CustomOptions, RunConfig):
    agent: str = "ppo"
    """ppo, or ppo+memory for an env in which one observation does not tell the whole state."""
    steps: Count = 1_000_000  # The budget in env steps, over all envs.
    eval_every: Count | None = None  # type: ignore[assignment]
    """Env steps between evaluations. By default 10,000, and later a fifth of the steps so far."""
    n_envs: Count = 8  # Envs that are played side by side.

    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    tanh: bool = True  # Use tanh in the dense layers, and not ReLU.
    std: Positive = 0.5  # The first spread of continuous actions, where the bounds are ±1.
    noise_memory: Fraction = 0.8
    """A Box of actions: the correlation of one step's noise with the next. Not with +memory."""
    normalize_states: bool = True  # Scale observations by their running mean and spread.
    normalize_rewards: bool = True  # Scale rewards by the size of their returns.
    memory: Count = 64  # +memory: the size of the memory, which follows the first dense layer.
    unroll: Count = 32  # +memory: steps in a sequence, which is as far as a gradient reaches back.

    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.9  # GAE's λ: 0 trusts the critic after one step, 1 only at the end.
    rollout: Count = 128  # Steps of each env between updates.
    epochs: Count = 5  # Passes over each rollout.
    batch_size: Count = 256  # Env steps in a gradient step.
    lr: Positive = 3e-3  # Adam's learning rate.
    lr_steps: Count | None = None  # Lower the rate steadily to --lr-final over this many env steps.
    lr_final: NonNegative = 0.0  # The rate from --lr-steps on.
    clip: Positive = 0.2  # The loss stops rewarding a probability that moves by this share.
    target_kl: Positive | None = None
    """Stop learning from a rollout once the policy has moved by this KL divergence."""
    entropy: NonNegative | None = None
    """The weight of the entropy bonus. By default it is 0.01, but 0 for a Box of actions."""
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.
    grad_clip: Positive = 0.5  # The largest norm that a gradient may have.

    imitation: NonNegative = 0.3  # --demos: the weight of staying near their actions.

    presets: ClassVar = PRESETS  # Settings for some envs, and their pass marks.
    # For --preset. With less entropy it would settle on one line of play.
    named_presets: ClassVar = {"self-play": dict(entropy=0.1)}
    handles_masks: ClassVar[bool] = True
    handles_games: ClassVar[bool] = True

    @property
    def recurrent(self) -> bool:
        return self.agent == "ppo+memory"

    def check(self) -> None:
        super().check()
        if self.agent not in ("ppo", "ppo+memory"):
            raise InputError(f"--agent must be ppo or ppo+memory here, not {self.agent!r}.")
        if not self.recurrent and (self.memory, self.unroll) != (Config.memory, Config.unroll):
            warnings.warn("--memory and --unroll need --agent ppo+memory.", stacklevel=1)
        if self.recurrent and self.demos:
            raise InputError("--demos has none of the agent's memories, which ppo+memory needs.")
        if self.memory > nets.Recurrent.LARGEST_SIZE:
            raise InputError(f"--memory can be at most {nets.Recurrent.LARGEST_SIZE:,}.")
        if self.n_envs * self.rollout < 2:
            raise InputError(
                "PPO compares the steps of a rollout with each other, so it learns nothing from "
                "one. Raise --rollout or --n-envs."
            )
        if self.lr_final and self.lr_steps is None:
            raise InputError("--lr-final needs --lr-steps, which says when the rate reaches it.")


def make_net(run: Run[Config]) -> Net:
    cfg = run.config
    hidden = cfg.hidden[:1] if cfg.recurrent else cfg.hidden
    encoder = run.encoder(hidden, normalize=cfg.normalize_states, text=True)
    if not cfg.recurrent:
        return add_heads(run, encoder)
    memories = spaces.Box(-1, 1, (cfg.memory,))
    later_layers = nets.encoder_for(memories, cfg.hidden[1:], cfg.layer_norm, tanh=cfg.tanh)
    return nets.RecurrentActorCritic(encoder, cfg.memory, add_heads(run, later_layers))


def add_heads(run: Run[Config], encoder: Any) -> nets.ActorCritic:
    cfg = run.config
    actor = nets.policy_for(run.action_space, encoder.out_features, cfg.std, compound=True)
    critic = nn.Linear(encoder.out_features, 1)
    scaler = nets.RewardNormalizer() if cfg.normalize_rewards else None
    net = nets.ActorCritic.from_encoder(encoder, actor, critic, reward_normalizer=scaler)
    if cfg.masks:
        net.actor = masks.Masked(net.actor)
    return net


def make_source(run: Run[Config], net: Net) -> experience.RolloutSource:
    cfg = run.config
    player: agent.BaseAgent
    if isinstance(net, nets.RecurrentActorCritic):
        choosing = agent.DistributionAgent(net.head)
        player = agent.RecurrentAgent(net, choosing)
    elif cfg.noise_memory and isinstance(run.action_space, spaces.Box):
        player = agent.CorrelatedAgent(net, cfg.noise_memory)
    else:
        player = agent.DistributionAgent(net)
    return experience.RolloutSource(
        run.make_envs(),
        player,
        cfg.gamma,
        cfg.rollout,
        env_seed=run.env_seed,
        device=run.device,
        keep_memory=cfg.recurrent,
        text_as_bytes=True,
    )


def start_from(demos: offline.Demonstrations, net: nets.ActorCritic, cfg: Config) -> None:
    """The actor copies the logged actions, and the critic learns what they earn."""
    for _ in range(200):  # So many that the first rollouts hardly move the statistics.
        net.track_states(demos.draw(1024).states)
    if net.reward_normalizer is not None:
        net.reward_normalizer.update(demos.draw(1024))
    scale = net.reward_normalizer or nn.Identity()

    def loss_of(batch: experience.Batch) -> Tensor:
        policy, values = net.both(batch.states)
        with torch.no_grad():
            ahead = net.value(batch.next_states)
        targets = losses.value_target(scale(batch.rewards), batch.discounts, ahead)
        costs = offline.imitation_loss(policy, batch.actions) + losses.squared(targets - values)
        return costs.mean()

    update = optim.Update(loss_of, torch.optim.Adam(net.parameters(), cfg.lr, fused=True))
    for _ in range(demos.first_updates):
        update(demos.draw(cfg.batch_size))


def main(run: Run[Config]) -> None:
    cfg = run.config
    net = run.for_each_team(lambda: make_net(run)).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    source = make_source(run, net)
    demos = run.demonstrations(cfg.gamma, steps_count=10)
    usual_entropy = 0.0 if isinstance(run.action_space, spaces.Box) else 0.01
    entropy_weight = usual_entropy if cfg.entropy is None else cfg.entropy

    def loss_of(
        states: Any,
        actions: Any,
        old_log_probs: Tensor,
        advantages: Tensor,
        targets: Tensor,
        logged: experience.Batch | None,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        policy, values = net.both(states)
        log_probs = policy.log_prob(actions)
        policy_losses = losses.ppo_clip(log_probs, old_log_probs, advantages, cfg.clip)
        value_losses = losses.squared(targets - values)
        entropy = losses.entropy(policy).mean()
        loss = (policy_losses + cfg.value_weight * value_losses).mean()
        if entropy_weight:
            loss = loss - entropy_weight * entropy
        if logged is not None:
            costs = offline.imitation_loss(net(logged.states), logged.actions)
            loss = loss + cfg.imitation * (logged.extras["imitation"] * costs).mean()
        kl = losses.kl_estimate(log_probs.detach(), old_log_probs).mean()
        return loss, {"value_loss": value_losses.mean(), "entropy": entropy, "kl": kl}

    period = None if cfg.recurrent else cfg.batch_size / cfg.epochs
    update = run.make_update(loss_of, optimizer, period, cfg.grad_clip)

    def learn_once(rollout: experience.Rollout, steps: returns.Estimates) -> Tensor:
        """One pass over the rollout. It returns the mean KL divergence from the policy of play."""
        if cfg.recurrent:
            batches = collect.sequence_minibatches(rollout, steps, cfg.batch_size, cfg.unroll)
        else:
            batches = steps.minibatches(cfg.batch_size)
        divergences = []
        for batch in batches:
            old_log_probs = batch.extras["log_probs"]
            logged = None if demos is None else demos.draw(cfg.batch_size, source.env_steps)
            loss, figures = update(
                batch.states, batch.actions, old_log_probs, batch.advantages, batch.returns, logged
            )
            divergences.append(figures["kl"])
        run.log(loss=loss, **figures)
        return torch.stack(divergences).mean()

    def rollouts() -> Iterator[experience.Rollout]:
        # This begins once any checkpoint has been loaded, so a resumed run does not start again.
        if demos is not None and isinstance(net, nets.ActorCritic) and not source.env_steps:
            start_from(demos, net, cfg)
        yield from source

    parts = {} if demos is None else {"demos": demos}
    for rollout in run.loop(rollouts(), source, net, optimizer=optimizer, **parts):
        if cfg.lr_steps is not None:
            schedule = schedules.Linear(cfg.lr, cfg.lr_final, cfg.lr_steps)
            optimizer.param_groups[0]["lr"] = schedule(source.env_steps)
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)
        steps.advantages = returns.standardize(steps.advantages)
        with torch.no_grad():
            policy, _ = net.both(steps.states)
            steps.extras["log_probs"] = policy.log_prob(steps.actions)
        for _ in range(cfg.epochs):
            kl = learn_once(rollout, steps)
            if cfg.target_kl is not None and kl > cfg.target_kl:
                break
        net.track_states(steps.states)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
