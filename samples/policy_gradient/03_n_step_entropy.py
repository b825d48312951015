"""Policy gradient on n-step returns, with an entropy bonus.

Rewards far ahead are discounted to little, so n of them can stand for the return, and learning need
not wait for an episode's end. The baseline is the batch's mean, and its spread sets the scale. The
bonus keeps the policy from growing certain too soon.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ptan2 import agent, diagnostics, experience, losses, nets, returns
from ptan2.presets import Presets, book_preset
from ptan2.run import (
    Count,
    Fraction,
    InputOptions,
    NetOptions,
    NonNegative,
    Positive,
    Run,
    RunConfig,
)


@dataclass
class Config(InputOptions, NetOptions, RunConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    steps: Count = 500_000  # The budget in env steps, over all envs.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128,)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 0.003  # Adam's learning rate.
    n_steps: Count = 50  # Rewards in a return.
    batch_size: Count = 256  # Records in a batch.
    entropy: NonNegative = 0.01  # The weight of the entropy bonus.

    presets: ClassVar = Presets({"CartPole-v1": dict(pass_mark=450.0, pass_margin=40)})
    named_presets: ClassVar = book_preset("policy_gradient/03")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    head = nets.policy_for(run.action_space, encoder.out_features)
    net = nn.Sequential(encoder, head).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(
        envs, player, cfg.gamma, cfg.n_steps, env_seed=run.env_seed
    )

    def batches() -> Iterator[experience.Batch]:
        while True:
            records = list(itertools.islice(source, cfg.batch_size))
            yield experience.Batch.from_records(records, run.device)

    run.standardize(net)  # So that the env's units do not matter.
    for batch in run.loop(batches(), source, net, optimizer=optimizer):
        policy = net(batch.states)
        advantages = returns.standardize(batch.rewards)
        entropy = losses.entropy(policy).mean()
        log_probs = policy.log_prob(batch.actions)
        loss = losses.policy_gradient(log_probs, advantages).mean()
        loss = loss - cfg.entropy * entropy
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log(loss=loss, entropy=entropy)
        if run.updates % 10 == 0:
            run.log(**diagnostics.gradient_size(net.parameters()))
            run.log(kl=diagnostics.policy_kl(net, batch.states, batch.actions, log_probs))


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
