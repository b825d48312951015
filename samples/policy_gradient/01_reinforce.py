"""REINFORCE (Williams 1992).

Play whole episodes, and make each action likelier in proportion to the discounted return that
followed it. The policy is learned directly: there are no values, no ε and no replay.

As is usual, a step's gradient is not also scaled by γ to the power of its time.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, diagnostics, experience, losses, nets, returns
from ptan2.presets import Presets, book_preset
from ptan2.run import Count, Fraction, InputOptions, NetOptions, Positive, Run, RunConfig


@dataclass
class Config(InputOptions, NetOptions, RunConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    steps: Count = 500_000  # The budget in env steps, over all envs.
    n_envs: Count = 1  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128,)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    episodes: Count = 4  # Episodes in a batch.

    presets: ClassVar = Presets({"CartPole-v1": dict(pass_mark=450.0, pass_margin=40)})
    named_presets: ClassVar = book_preset("policy_gradient/01")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()
    source = experience.EpisodeSource(
        envs, player, cfg.gamma, cfg.episodes, env_seed=run.env_seed, device=run.device
    )

    for episodes in run.loop(source, source, net, optimizer=optimizer):
        steps = experience.Rollout.join(episodes)
        nets.track_inputs(net, steps.states)  # So that the observations' units do not matter.
        gains = returns.discounted(steps.rewards, steps.discounts, steps.ended)
        log_probs = net(steps.states).log_prob(steps.actions)
        step_losses = losses.policy_gradient(log_probs, gains)
        if run.updates % 5 == 0:  # How much the gradient differs from one episode to the next.
            parts = step_losses.split([len(episode) for episode in episodes])
            run.log(**diagnostics.gradient_variance(map(torch.mean, parts), net.parameters()))
        loss = step_losses.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
