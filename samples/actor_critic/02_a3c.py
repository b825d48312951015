"""Asynchronous advantage actor-critic, or A3C (Mnih et al. 2016).

A2C, where each worker process plays envs of its own and works out its own gradient. This process
only applies them. The others play on while one's gradient is applied, so each gradient is of
weights that are a little out of date. The paper's threads write to shared weights whenever they
finish. Here the workers report in turn, so that a seed fixes the run.

Observations and rewards are scaled by statistics of random play, which all the workers share.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ptan2 import agent, distributed, experience, losses, nets, optim, returns
from ptan2.presets import ON_POLICY_PRESETS, book_preset
from ptan2.run import (
    Count,
    Fraction,
    NetOptions,
    NonNegative,
    Positive,
    Run,
    RunConfig,
    UnitOptions,
)


@dataclass
class Config(UnitOptions, NetOptions, RunConfig):
    env: str = "CartPole-v1"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    steps: Count = 1_000_000  # The budget in env steps, over all envs.
    n_envs: Count = 8  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    tanh: bool = True  # Use tanh in the dense layers, and not ReLU.
    std: Positive = 0.5  # The first spread of continuous actions, where the bounds are ±1.
    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.95  # GAE's λ: 0 trusts the critic after one step, 1 only at the end.
    rollout: Count = 16  # Steps of each env between updates.
    lr: Positive = 0.002  # Adam's learning rate.
    entropy: NonNegative = 0.01  # The weight of the entropy bonus.
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.
    grad_clip: Positive = 0.5  # The largest norm that a gradient may have.
    workers: Count = 2  # Worker processes.

    presets: ClassVar = ON_POLICY_PRESETS.plus({
        "CartPole-v1": dict(pass_mark=450.0, pass_margin=40),
        "atari": dict(lr=1e-3, adam_eps=1e-6, rollout=8, lam=0.9),
    })  # fmt: skip
    named_presets: ClassVar = book_preset("actor_critic/02")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    actor = nets.policy_for(run.action_space, encoder.out_features, cfg.std)
    critic = nn.Linear(encoder.out_features, 1)
    scaler = nets.RewardNormalizer() if run.scales_rewards else None
    net = nets.ActorCritic.from_encoder(encoder, actor, critic, reward_normalizer=scaler)
    random_play = run.sample_batch(cfg.gamma)
    net.to(run.device).track_states(random_play.states)
    if scaler is not None:
        scaler.update(random_play)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)
    make_envs = run.make_envs  # Unlike the whole run, it can be sent to a worker.

    # These two run in the workers, each on its own copy of the net.
    def make_source(local: nets.ActorCritic, seed: int) -> experience.RolloutSource:
        player = agent.DistributionAgent(local)
        return experience.RolloutSource(make_envs(), player, cfg.gamma, cfg.rollout, env_seed=seed)

    def work(local: nets.ActorCritic, rollout: experience.Rollout) -> tuple[Any, Tensor]:
        if local.reward_normalizer is not None:
            rollout.rewards = local.reward_normalizer(rollout.rewards)
        steps = returns.estimate(rollout, local.value, cfg.lam)
        policy, values = local.both(steps.states)
        log_probs = policy.log_prob(steps.actions)
        policy_loss = losses.policy_gradient(log_probs, steps.advantages).mean()
        value_loss = losses.squared(steps.returns - values).mean()
        entropy = losses.entropy(policy).mean()
        loss = policy_loss + cfg.value_weight * value_loss - cfg.entropy * entropy
        return torch.autograd.grad(loss, list(local.parameters())), loss

    source = distributed.WorkerSource(make_source, net, work, cfg.workers, seed=run.env_seed)

    # This process applies each worker's gradients, and the source sends it the newest weights.
    for gradients, loss in run.loop(source, source, net, optimizer=optimizer):
        for weight, gradient in zip(net.parameters(), gradients, strict=True):
            weight.grad = gradient.to(weight.device)
        optim.clip_gradient(net.parameters(), cfg.grad_clip)
        optimizer.step()
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
