"""The same ways to explore, under PPO: --bonus none, counts, rnd or icm, and --noisy.

With none, PPO explores only by drawing from its policy. A bonus needs no change to the method,
as it is part of the rewards that the source yields.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from ignite.engine import Engine, Events

from ptan2 import agent, experience, losses, nets, optim, returns
from ptan2.run import (
    BonusConfig,
    Count,
    NonNegative,
    OnPolicyConfig,
    OnPolicyRun,
    Positive,
    make_curiosity,
)


@dataclass
class Config(BonusConfig, OnPolicyConfig):
    env: str = "MountainCar-v0"
    """A Gymnasium id, module:Id, or an Atari game such as Pong. A known one brings its preset."""
    bonus: Literal["none", "counts", "rnd", "icm"] = "counts"
    """A reward for reaching what is new. Reported scores never include it."""
    noisy: bool = False
    """Put noise into the policy's weights, one draw for each rollout."""
    sigma0: NonNegative = 0.5
    """The noise that a layer starts with."""
    lr: Positive = 0.001
    """Adam's learning rate."""
    rollout: Count = 128
    """Steps of each env between updates."""
    epochs: Count = 4
    """Passes over each rollout."""
    batch_size: Count = 256
    """Records in an update."""
    clip: Positive = 0.2
    """The share by which an action's probability may move before the loss stops rewarding it."""
    entropy: NonNegative = 0.0
    """The weight of the entropy bonus."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's loss."""
    grad_clip: Positive = 0.5
    """The longest that a gradient may be."""

    presets: ClassVar = {
        # The greedy form of an all but random policy can reach the flag by luck, so evaluation
        # waits until training episodes do.
        "MountainCar-v0": dict(
            pass_mark=-150.0, pass_margin=20, steps=500_000, eval_every=10_000, eval_from=-195.0,
            n_envs=16, lam=0.98,
        ),
        "atari": dict(lr=5e-4, entropy=0.01, clip=0.1),
    }  # fmt: skip


def main(run: OnPolicyRun[Config]) -> None:
    cfg = run.config

    def noisy_head(features: int) -> nets.DiscretePolicy:
        return nets.DiscretePolicy(features, run.action_count, cfg.sigma0)

    net = run.make_actor_critic(noisy_head if cfg.noisy else None)
    weights = list(net.parameters())
    optimizer = torch.optim.Adam(weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net, run.device)
    curiosity = make_curiosity(run)
    source = experience.RolloutSource(
        run.make_envs(),
        player,
        cfg.gamma,
        cfg.rollout,
        env_seed=run.env_seed,
        device=run.device,
        shaper=curiosity,
    )

    def update(engine: Engine, rollout: experience.Rollout) -> dict[str, Any]:
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)
        with torch.no_grad():
            steps.extras["log_probs"] = net(steps.states).log_prob(steps.actions)
        steps.advantages = returns.standardize(steps.advantages)
        for _ in range(cfg.epochs):
            for batch in steps.minibatches(cfg.batch_size):
                policy, values = net.both(batch.states)
                new, old = policy.log_prob(batch.actions), batch.extras["log_probs"]
                policy_losses = losses.ppo_clip(new, old, batch.advantages, cfg.clip)
                value_losses = losses.squared(batch.returns - values)
                loss = (policy_losses + cfg.value_weight * value_losses).mean()
                if cfg.entropy:
                    loss = loss - cfg.entropy * losses.entropy(policy).mean()
                optimizer.zero_grad()
                loss.backward()
                optim.clip_gradient(weights, cfg.grad_clip)
                optimizer.step()
        net.track_states(steps.states)
        return {"loss": loss.detach(), "bonus": curiosity and curiosity.mean_bonus}

    engine = Engine(update)
    engine.add_event_handler(Events.GET_BATCH_STARTED, nets.hold_noise, net)
    run.train(engine, source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with OnPolicyRun.from_flags(Config, __doc__) as run:
        main(run)
