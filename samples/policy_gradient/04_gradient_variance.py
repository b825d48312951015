"""Measure what a baseline does to the policy gradient.

Hold a policy still, and work out its gradient from many batches of episodes, with and without the
baseline. Both point the same way on average. They differ in how far one batch strays from that.
"""

from itertools import islice

import gymnasium as gym
import torch
import tyro
from torch import nn

from ptan2 import agent, experience, losses, nets, returns


def main(batches: int = 300, episodes: int = 4, seed: int = 0) -> None:
    torch.manual_seed(seed)
    net = nn.Sequential(nets.MLP(4, hidden=(128,)), nets.DiscretePolicy(128, 2))
    player = agent.DistributionAgent(net)
    source = experience.EpisodeSource(
        gym.make("CartPole-v1"), player, 0.99, episodes, env_seed=seed
    )

    gradients: dict[str, list[torch.Tensor]] = {"None": [], "The mean return": []}
    for batch in islice(source, batches):
        steps = experience.Rollout.join(batch)
        gains = returns.discounted(steps.rewards, steps.discounts, steps.ended)
        for found, weights in zip(gradients.values(), (gains, gains - gains.mean()), strict=True):
            loss = losses.policy_gradient(net(steps.states).log_prob(steps.actions), weights).mean()
            pieces = torch.autograd.grad(loss, list(net.parameters()))
            found.append(torch.cat([piece.flatten() for piece in pieces]))

    print("| Baseline | Length of the mean gradient | Variance, summed over the weights |")
    print("|---|--:|--:|")
    for name, found in gradients.items():
        rows = torch.stack(found)
        print(f"| {name} | {rows.mean(dim=0).norm():.2f} | {rows.var(dim=0).sum():.2f} |")


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
