"""Trust region policy optimization, or TRPO (Schulman et al. 2015).

Measure a step by how far it moves the policy, as a KL divergence, and not by how far it moves the
weights. Take one step for each rollout, the best within a fixed divergence. The critic learns by
plain regression.

The paper has no critic. Its advantages here are those of its sequel (Schulman et al. 2016).
"""

import functools
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, kl_divergence

from ptan2 import agent, experience, losses, nets, optim, returns
from ptan2.errors import InputError
from ptan2.presets import ON_POLICY_PRESETS, book_preset
from ptan2.run import ActorCriticOptions, Count, Fraction, Positive, Run, RunConfig


@dataclass
class Config(ActorCriticOptions, RunConfig):
    env: str = "InvertedPendulum-v5"  # A Gymnasium id or module:Id.
    steps: Count = 1_000_000  # The budget in env steps, over all envs.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.95  # GAE's λ: 0 trusts the critic after one step, 1 only at the end.
    rollout: Count = 256  # Steps of each env between updates.
    lr: Positive = 0.001  # The critic's learning rate.
    max_kl: Positive = 0.01  # The KL divergence of a step.
    damping: Positive = 0.1  # Added to the Fisher matrix's diagonal.
    epochs: Count = 5  # The critic's passes over each rollout.
    batch_size: Count = 128  # Records in one of the critic's gradient steps.

    presets: ClassVar = ON_POLICY_PRESETS  # Settings for other envs, and each env's pass mark.
    named_presets: ClassVar = book_preset("trust_region/02")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    actor = nets.policy_for(run.action_space, encoder.out_features, cfg.std)
    critic = nn.Linear(encoder.out_features, 1)
    scaler = nets.RewardNormalizer() if cfg.normalize_rewards else None
    net = nets.ActorCritic.from_encoder(encoder, actor, critic, cfg.normalize_states, scaler)
    net.to(run.device)
    if list(net.shared.parameters()):
        raise InputError("TRPO's actor and critic cannot share an encoder, so it takes no images.")
    optimizer = torch.optim.Adam(net.critic.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()
    source = experience.RolloutSource(
        envs, player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    def loss_and_kl(steps: returns.Estimates, old_policy: Distribution) -> tuple[Tensor, Tensor]:
        policy = net(steps.states)
        new, old = policy.log_prob(steps.actions), steps.extras["log_probs"]
        loss = losses.surrogate(new, old, steps.advantages)
        return loss.mean(), kl_divergence(old_policy, policy).mean()

    for rollout in run.loop(source, source, net, optimizer=optimizer):
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)
        steps.advantages = returns.standardize(steps.advantages)
        with torch.no_grad():
            old_policy = net(steps.states)
            steps.extras["log_probs"] = old_policy.log_prob(steps.actions)
        measure = functools.partial(loss_and_kl, steps, old_policy)
        kl = optim.trust_region_step(net.actor.parameters(), measure, cfg.max_kl, cfg.damping)
        for _ in range(cfg.epochs):
            for batch in steps.minibatches(cfg.batch_size):
                loss = losses.squared(batch.returns - net.value(batch.states)).mean()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        net.track_states(steps.states)
        run.log(loss=loss, kl=kl)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
