"""Advantage actor-critic, or A2C (Mnih et al. 2016).

A critic learns each state's value. It serves as the baseline, and stands in for the rewards beyond
a short rollout. Replay is not allowed, as the gradient must be of the current policy, so many envs
side by side give the variety that a buffer gave.

The paper has RMSProp and plain n-step returns, which are --lam 1 here. This has Adam and
generalized advantage estimation (Schulman et al. 2016).
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, diagnostics, experience, losses, nets, optim, returns
from ptan2.presets import ON_POLICY_PRESETS, book_preset
from ptan2.run import ActorCriticOptions, Count, Fraction, NonNegative, Positive, Run, RunConfig


@dataclass
class Config(ActorCriticOptions, RunConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    steps: Count = 1_000_000  # The budget in env steps, over all envs.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.95  # GAE's λ: 0 trusts the critic after one step, 1 only at the end.
    rollout: Count = 16  # Steps of each env between updates.
    lr: Positive = 0.002  # Adam's learning rate.
    entropy: NonNegative = 0.01  # The weight of the entropy bonus.
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.
    grad_clip: Positive = 0.5  # The largest norm that a gradient may have.

    presets: ClassVar = ON_POLICY_PRESETS.plus({
        "CartPole-v1": dict(pass_mark=450.0, pass_margin=40),
        "atari": dict(lr=1e-3, adam_eps=1e-6, rollout=8, lam=0.9),
    })  # fmt: skip
    named_presets: ClassVar = book_preset("actor_critic/01")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    actor = nets.policy_for(run.action_space, encoder.out_features, cfg.std)
    critic = nn.Linear(encoder.out_features, 1)
    scaler = nets.RewardNormalizer() if cfg.normalize_rewards else None
    net = nets.ActorCritic.from_encoder(encoder, actor, critic, cfg.normalize_states, scaler)
    net.to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()
    source = experience.RolloutSource(
        envs, player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    for rollout in run.loop(source, source, net, optimizer=optimizer):
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)
        policy, values = net.both(steps.states)
        log_probs = policy.log_prob(steps.actions)
        policy_loss = losses.policy_gradient(log_probs, steps.advantages).mean()
        value_loss = losses.squared(steps.returns - values).mean()
        entropy = losses.entropy(policy).mean()
        loss = policy_loss + cfg.value_weight * value_loss - cfg.entropy * entropy
        optimizer.zero_grad()
        loss.backward()
        if run.updates % 10 == 0:
            run.log(**diagnostics.gradient_size(net.parameters()))
        optim.clip_gradient(net.parameters(), cfg.grad_clip)
        optimizer.step()
        if run.updates % 10 == 0:
            run.log(kl=diagnostics.policy_kl(net, steps.states, steps.actions, log_probs))
        net.track_states(steps.states)
        run.log(loss=loss, value_loss=value_loss, entropy=entropy)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
