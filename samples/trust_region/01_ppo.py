"""Proximal policy optimization, or PPO (Schulman et al. 2017).

Learn from each rollout many times over. That is safe while the policy stays near the one that
played, so the loss stops rewarding a change in an action's probability beyond a fixed share.

Scaling observations, rewards and advantages, and clipping the gradient, are not in the paper. They
are in its authors' code, and matter (Engstrom et al. 2020).
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, diagnostics, experience, ignite, losses, nets, optim, returns, schedules
from ptan2.presets import ON_POLICY_PRESETS, book_preset
from ptan2.run import ActorCriticOptions, Count, Fraction, NonNegative, Positive, Run, RunConfig


@dataclass
class Config(ActorCriticOptions, RunConfig):
    env: str = "InvertedPendulum-v5"  # A Gymnasium id or module:Id.
    steps: Count = 1_000_000  # The budget in env steps, over all envs.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.95  # GAE's λ: 0 trusts the critic after one step, 1 only at the end.
    rollout: Count = 256  # Steps of each env between updates.
    lr: Positive = 3e-4  # Adam's learning rate.
    lr_steps: Count | None = None  # Lower that rate steadily to 0 over this many env steps.
    epochs: Count = 10  # Passes over each rollout.
    batch_size: Count = 64  # Records in a gradient step.
    clip: Positive = 0.2  # The loss stops rewarding a probability that moves by this share.
    entropy: NonNegative = 0.0  # The weight of the entropy bonus.
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.
    grad_clip: Positive = 0.5  # The largest norm that a gradient may have.

    presets: ClassVar = ON_POLICY_PRESETS  # Settings for other envs, and each env's pass mark.
    named_presets: ClassVar = book_preset("trust_region/01")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    actor = nets.policy_for(run.action_space, encoder.out_features, cfg.std)
    critic = nn.Linear(encoder.out_features, 1)
    scaler = nets.RewardNormalizer() if cfg.normalize_rewards else None
    net = nets.ActorCritic.from_encoder(encoder, actor, critic, cfg.normalize_states, scaler)
    net.to(run.device)
    weights = list(net.parameters())
    optimizer = torch.optim.Adam(weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()
    source = experience.RolloutSource(
        envs, player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )
    if cfg.lr_steps is not None:
        rate = schedules.Linear(cfg.lr, 0.0, cfg.lr_steps)
        ignite.Scheduler(optimizer, "lr", rate, source).attach(run.engine)

    for rollout in run.loop(source, source, net, optimizer=optimizer):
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
        kl = diagnostics.policy_kl(net, steps.states, steps.actions, steps.extras["log_probs"])
        net.track_states(steps.states)
        run.log(loss=loss, value_loss=value_losses.mean(), entropy=losses.entropy(policy).mean())
        run.log(kl=kl)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
