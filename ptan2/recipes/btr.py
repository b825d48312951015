"""Beyond the Rainbow, or BTR (Clark et al. 2024), for any env with discrete actions.

It is Munchausen IQN with a noisy dueling head and prioritized n-step replay, and for images a
ResNet with spectral normalisation. On Atari it has the authors' settings, which need a GPU. It is
untested on one, and has not been run to the end.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from ptan2 import actions, agent, experience, losses, masks, nets, optim, replay
from ptan2.errors import InputError
from ptan2.presets import BTR_PRESETS
from ptan2.run import (
    Count,
    CustomOptions,
    Fraction,
    NonNegative,
    Positive,
    Run,
    RunConfig,
    UnitOptions,
    Whole,
)

__all__ = ["Config", "main"]


@dataclass(kw_only=True)
class Config(UnitOptions, CustomOptions, RunConfig):
    agent: str = "btr"  # The algorithm's name.
    env: str = "BattleZone"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    steps: Count = 50_000_000  # The budget in env steps, over all envs.
    eval_every: Count = 250_000  # Env steps between evaluations.
    n_envs: Count = 64  # Envs that are played side by side.
    clip_reward: bool = True  # Learn from rewards clipped to ±1. Reported scores stay real.
    protocol: Literal["default", "standard"] = "standard"
    """Atari: standard is sticky actions, no life signal and whole games (Machado et al. 2018)."""

    channels: tuple[int, ...] = (32, 64, 64)  # Images: the channels of each stage of the ResNet.
    spectral_norm: bool = True  # Images: normalise the convolutions of the residual blocks.
    pooled_size: Count = 6  # Images: max-pool the ResNet's output to this many cells a side.
    shared: tuple[int, ...] = ()  # Dense layers at the encoder's end, which vectors need.
    hidden: tuple[int, ...] = (512,)  # The noisy dense layers of each dueling stream.
    sigma0: NonNegative = 0.5  # The noise that a layer starts with.
    quantiles: Count = 8  # Fractions τ that are drawn for each state.

    gamma: Fraction = 0.997  # The discount per step.
    n_steps: Count = 3  # Steps of real reward before the bootstrap.
    temperature: NonNegative = 0.03  # What entropy is worth. At 0 the target is IQN's.
    munchausen: Fraction = 0.9  # The share of temperature · log π(action) added to the reward.
    target_period: Count = 500  # Gradient steps between copies to the target net.
    lr: Positive = 1e-4  # Adam's learning rate.
    adam_eps: Positive = 1.95e-5  # Adam's ε, which is 0.005 over the batch size of 256.
    grad_clip: Positive = 10.0  # The largest norm that a gradient may have.

    batch_size: Count = 256  # Records in a batch.
    steps_per_update: Positive = 64  # The training frequency: env steps per gradient step.
    replay_size: Count = 1_048_576  # Records in the replay buffer. Each Atari screen takes 7 kB.
    store: Literal["frames", "compressed"] = "frames"  # How the buffer keeps Atari screens.
    warmup: Whole = 200_000  # Learning starts after this many random steps.
    alpha: NonNegative = 0.2  # How strongly priorities count. 0 is uniform replay.
    beta: Fraction = 0.2  # How much of the sampling bias the importance weights undo.

    eps_final: Fraction = 0.01  # The share of random actions, ε, falls from 1 towards this.
    eps_steps: Count = 2_000_000  # Env steps in which ε's distance from that shrinks e-fold.
    eps_until: Whole = 25_000_000  # After this many env steps ε is 0, and only the noise explores.

    presets: ClassVar = BTR_PRESETS  # Smaller settings for envs that are not Atari games.
    handles_masks: ClassVar = True

    def check(self) -> None:
        super().check()
        if self.agent != "btr":
            raise InputError(f"There is no agent called {self.agent!r}. btr takes no additions.")


def main(run: Run[Config]) -> None:
    cfg = run.config
    run.require_discrete("BTR")
    q_net = make_q_net(run)
    net = (masks.Masked(q_net) if cfg.masks else q_net).to(run.device)
    target = agent.TargetNet(net)
    frozen = target.target_model.net if cfg.masks else target.target_model
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    loss_of = functools.partial(batch_loss, cfg, q_net, frozen)
    learn = optim.Update(loss_of, optimizer, grad_clip=cfg.grad_clip)

    selector = actions.EpsilonGreedyActionSelector(epsilon_at(cfg, 0))
    policy = agent.DQNAgent(net, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, masks=cfg.masks)
    env = run.make_envs()
    source = experience.ExperienceSourceFirstLast(
        env, player, cfg.gamma, steps_count=cfg.n_steps, env_seed=run.env_seed
    )
    storage = run.storage()
    buffer = experience.PrioritizedReplayBuffer(source, cfg.replay_size, cfg.alpha, storage=storage)
    batches = replay.BatchStream(
        buffer,
        cfg.batch_size,
        warmup=cfg.warmup,
        steps_per_update=cfg.steps_per_update,
        beta=cfg.beta,
        device=run.device,
        act_ahead=run.device.type != "cpu",  # The games are emulated during the update.
    )

    run.standardize(net, target)  # So that the env's units do not matter.
    for batch in run.loop(batches, source, net, target=target, optimizer=optimizer):
        loss, priorities = learn(batch)
        buffer.update_priorities(batch.indices, priorities)
        if run.updates % cfg.target_period == 0:
            target.sync()
        selector.epsilon = epsilon_at(cfg, source.env_steps)
        run.log(loss=loss, epsilon=selector.epsilon)


def make_q_net(run: Run[Config]) -> nets.ImplicitQuantiles:
    cfg = run.config
    resnet = functools.partial(
        nets.ImpalaEncoder,
        channels=cfg.channels,
        spectral_norm=cfg.spectral_norm,
        pooled_size=cfg.pooled_size,
    )
    encoder = run.encoder(cfg.shared, text=True, images=resnet)
    width = encoder.out_features

    def stream(outputs: int) -> nn.Module:
        return nets.dense_layers(width, cfg.hidden, outputs, noisy=True, sigma0=cfg.sigma0)

    head = nets.Dueling(value=stream(1), advantage=stream(run.action_count))
    return nets.ImplicitQuantiles(encoder, width, head, cfg.quantiles)


def batch_loss(
    cfg: Config,
    online: nets.ImplicitQuantiles,
    frozen: nets.ImplicitQuantiles,
    batch: experience.Batch,
) -> tuple[Tensor, Tensor]:
    """The mean loss, and each record's new priority."""

    def observations(states: Any) -> Any:
        return states["observation"] if cfg.masks else states

    def legal_q(quantiles: Tensor, states: Any) -> Tensor:
        q = quantiles.mean(dim=2)
        return masks.mask_scores(q, states["action_mask"]) if cfg.masks else q

    quantiles, fractions = online.quantiles(observations(batch.states))
    with torch.no_grad():
        q = legal_q(quantiles, batch.states)  # The bonus is the online net's.
        bonuses = losses.munchausen_bonus(q, batch.actions, cfg.temperature, cfg.munchausen)
        next_quantiles, _ = frozen.quantiles(observations(batch.next_states))
        targets = losses.soft_quantile_target(
            batch.rewards + bonuses,
            batch.discounts,
            next_quantiles,
            cfg.temperature,
            next_q=legal_q(next_quantiles, batch.next_states),
        )
        priorities = losses.quantile_priority(quantiles, batch.actions, targets)
    costs = losses.quantile_loss(quantiles, fractions, batch.actions, targets)
    return (batch.weights * costs).mean(), priorities


def epsilon_at(cfg: Config, env_steps: int) -> float:
    if env_steps >= cfg.eps_until:
        return 0.0
    return cfg.eps_final + (1 - cfg.eps_final) * math.exp(-env_steps / cfg.eps_steps)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
