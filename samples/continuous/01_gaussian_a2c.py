"""A2C for continuous actions.

The policy is a Gaussian: the net gives its mean, and its spread is learned too, so exploration
fades by itself. The loss is the same as ever, since it needs only a log-probability. The env gets
each draw clipped to its bounds, and the loss gets the draw.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, diagnostics, experience, losses, nets, optim, returns
from ptan2.presets import ON_POLICY_PRESETS, book_preset
from ptan2.run import ActorCriticOptions, Count, Fraction, GymConfig, NonNegative, Positive, Run


@dataclass
class Config(ActorCriticOptions, GymConfig):
    env: str = "InvertedPendulum-v5"  # A Gymnasium id or module:Id.
    steps: Count = 1_000_000  # The budget in env steps, over all envs.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.95  # GAE's λ: 0 trusts the critic after one step, 1 only at the end.
    rollout: Count = 16  # Steps of each env between updates.
    lr: Positive = 0.002  # Adam's learning rate.
    entropy: NonNegative = 0.001  # The weight of the entropy bonus.
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.
    grad_clip: Positive = 0.5  # The largest norm that a gradient may have.

    presets: ClassVar = ON_POLICY_PRESETS.plus(
        {"InvertedPendulum-v5": dict(pass_mark=900.0, pass_margin=90)}
    )
    named_presets: ClassVar = book_preset("continuous/01")


def main(run: Run[Config]) -> None:
    cfg = run.config
    space = run.require_continuous(bounded=False)
    encoder = run.encoder(cfg.hidden)
    actor = nets.GaussianPolicy(encoder.out_features, space.low, space.high, cfg.std)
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
        optim.clip_gradient(net.parameters(), cfg.grad_clip)
        optimizer.step()
        if run.updates % 10 == 0:
            run.log(kl=diagnostics.policy_kl(net, steps.states, steps.actions, log_probs))
        net.track_states(steps.states)
        run.log(loss=loss, value_loss=value_loss, entropy=entropy)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
