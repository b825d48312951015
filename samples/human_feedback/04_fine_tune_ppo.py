"""Step 4: fine-tune the agent with PPO, on the env's reward plus the learned one.

PPO is unchanged. The source takes a `shaper`, which is a function that replaces each step's reward
before the agent learns from it, and this one adds the learned reward. With no flags, the three
steps before this one are run first, with a scripted labeller in a person's place.

Christiano et al. (2017) mostly hide the env's reward, use A2C or TRPO, and ask for new labels while
the agent learns. This keeps the env's reward, uses PPO, and has one round of labels.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from feedback.task import FineTuneConfig, FineTuneTask

from ptan2 import agent, experience, losses, nets, optim, returns
from ptan2.presets import ON_POLICY_PRESETS
from ptan2.run import Count, Fraction, NonNegative, Positive, Run


@dataclass
class Config(FineTuneConfig):
    n_envs: Count = 8  # Envs that are played side by side.
    weight: Positive = 4.0  # The learned reward, which is between 0 and 1, is multiplied by this.
    normalize_rewards: bool = True  # Scale rewards by the size of their returns.
    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.95  # GAE's λ: 0 trusts the critic after one step, 1 only at the end.
    rollout: Count = 256  # Steps of each env between updates.
    lr: Positive = 1e-3  # Adam's learning rate.
    adam_eps: Positive = 1e-8  # Adam's ε.
    epochs: Count = 4  # Passes over each rollout.
    batch_size: Count = 256  # Records in a gradient step.
    clip: Positive = 0.2  # The loss stops rewarding a probability that moves by this share.
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.
    grad_clip: Positive = 0.5  # The largest norm that a gradient may have.

    presets: ClassVar = ON_POLICY_PRESETS  # Settings for other envs.


def main(run: Run[Config, FineTuneTask]) -> None:
    cfg = run.config
    base = run.task.load_base_net()  # It played the clips, and trust_region/01_ppo.py trained it.
    reward = run.task.reward
    # The rewards are on a new scale now, so their normalizer starts afresh.
    scaler = nets.RewardNormalizer() if cfg.normalize_rewards else None
    net = nets.ActorCritic(base.shared, base.actor, base.critic, base.normalizer, scaler)
    net.train().to(run.device)
    weights = list(net.parameters())
    optimizer = torch.optim.Adam(weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)

    def with_feedback(
        states: np.ndarray, actions: np.ndarray, rewards: np.ndarray, reached: np.ndarray
    ) -> np.ndarray:
        return np.asarray(rewards + cfg.weight * reward.bonus(states, actions))

    source = experience.RolloutSource(
        run.make_envs(),
        player,
        cfg.gamma,
        cfg.rollout,
        env_seed=run.env_seed,
        device=run.device,
        shaper=with_feedback,
    )

    for rollout in run.loop(source, source, net, optimizer=optimizer, reward=reward):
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
                optimizer.zero_grad()
                loss.backward()
                optim.clip_gradient(weights, cfg.grad_clip)
                optimizer.step()
        net.track_states(steps.states)
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=FineTuneTask) as run:
        main(run)
