"""Actor-critic using a Kronecker-factored trust region, or ACKTR (Wu et al. 2017).

A2C with the natural gradient. TRPO solves for that anew at each step. K-FAC keeps a running
approximation of the Fisher matrix that is cheap to invert, so rollouts can be short. The critic
joins in as a Gaussian of unit variance around its value.
"""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ptan2 import agent, diagnostics, experience, losses, nets, optim, returns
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
    rollout: Count = 32  # Steps of each env between updates.
    lr: Positive = 0.25  # The longest step, as a multiple of the natural gradient.
    max_kl: Positive = 0.002  # The KL divergence that K-FAC predicts for a step.
    damping: Positive = 0.03  # Added to the Fisher matrix's diagonal.
    period: Count = 1  # Updates between new inverses of its factors.
    entropy: NonNegative = 0.001  # The weight of the entropy bonus.
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.

    presets: ClassVar = ON_POLICY_PRESETS.plus({"atari": dict(pixels="conv", period=20)})
    unused: ClassVar = "adam_eps"
    named_presets: ClassVar = book_preset("trust_region/03")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    actor = nets.policy_for(run.action_space, encoder.out_features, cfg.std)
    critic = nn.Linear(encoder.out_features, 1)
    scaler = nets.RewardNormalizer() if cfg.normalize_rewards else None
    net = nets.ActorCritic.from_encoder(encoder, actor, critic, cfg.normalize_states, scaler)
    net.to(run.device)
    optimizer = optim.KFAC(net, cfg.lr, cfg.max_kl, cfg.damping, period=cfg.period)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()
    source = experience.RolloutSource(
        envs, player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    def log_likelihoods(states: Any) -> Tensor:
        policy, values = net.both(states)
        drawn_values = values.detach() + torch.randn_like(values)
        return policy.log_prob(policy.sample()) - losses.squared(drawn_values - values) / 2

    for rollout in run.loop(source, source, net, optimizer=optimizer):
        steps = returns.estimate(net.scale_rewards(rollout), net.value, cfg.lam)
        optimizer.observe(functools.partial(log_likelihoods, steps.states))
        policy, values = net.both(steps.states)
        log_probs = policy.log_prob(steps.actions)
        policy_loss = losses.policy_gradient(log_probs, steps.advantages).mean()
        value_loss = losses.squared(steps.returns - values).mean()
        entropy = losses.entropy(policy).mean()
        loss = policy_loss + cfg.value_weight * value_loss - cfg.entropy * entropy
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if run.updates % 10 == 0:
            run.log(kl=diagnostics.policy_kl(net, steps.states, steps.actions, log_probs))
        net.track_states(steps.states)
        run.log(loss=loss, value_loss=value_loss, entropy=entropy)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
