"""The same ways to explore, under PPO: --bonus none, counts, rnd or icm, and --noisy.

With none, PPO explores only by drawing from its policy. A bonus needs no change to the method,
as it is part of the rewards that the source yields.

The critic's last layer never has noise, since it chooses no action. RND's paper gives the bonus a
critic and a discount of its own. Here one critic learns the sum.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from ignite.engine import Engine, Events
from torch import nn

from ptan2 import agent, experience, losses, nets, optim, returns
from ptan2.presets import BONUS_PRESETS, ON_POLICY_PRESETS, book_preset
from ptan2.run import (
    ActorCriticOptions,
    BonusOptions,
    Count,
    Fraction,
    NonNegative,
    Positive,
    Run,
    RunConfig,
)


@dataclass
class Config(ActorCriticOptions, BonusOptions, RunConfig):
    env: str = "MountainCar-v0"  # A Gymnasium id, module:Id, or an Atari game such as Pong.
    n_envs: Count = 16  # Envs that are played side by side.
    hidden: tuple[int, ...] = (64, 64)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.98  # GAE's λ: 0 trusts the critic after one step, 1 only at the end.
    rollout: Count = 128  # Steps of each env between updates.
    lr: Positive = 0.001  # Adam's learning rate.
    epochs: Count = 4  # Passes over each rollout.
    batch_size: Count = 256  # Records in a gradient step.
    clip: Positive = 0.2  # The loss stops rewarding a probability that moves by this share.
    entropy: NonNegative = 0.0  # The weight of the entropy bonus.
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.
    grad_clip: Positive = 0.5  # The largest norm that a gradient may have.
    noisy: bool = False  # Put noise into the weights, one draw for each rollout.
    noisy_encoder: bool = True  # With --noisy, the encoder's dense layers are noisy too.
    sigma0: NonNegative = 0.5  # The noise that a layer starts with.
    bonus: Literal["none", "counts", "rnd", "icm"] = "counts"  # A reward for what is new.

    presets: ClassVar = ON_POLICY_PRESETS.plus(BONUS_PRESETS.by_env).plus({
        # The greedy form of an all but random policy can reach the flag by luck, so evaluation
        # waits until training episodes do.
        "MountainCar-v0": dict(
            steps=500_000, pass_mark=-150.0, pass_margin=20, eval_every=10_000, eval_from=-195.0
        ),
        "atari": dict(lr=5e-4, entropy=0.01, clip=0.1),
        "not atari": dict(steps=1_000_000),
    }, n_envs=8, lam=0.95)  # fmt: skip
    named_presets: ClassVar = book_preset("exploration/03")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden, noisy=cfg.noisy and cfg.noisy_encoder, sigma0=cfg.sigma0)
    actor = (
        nets.DiscretePolicy(encoder.out_features, run.action_count, cfg.sigma0)
        if cfg.noisy
        else nets.policy_for(run.action_space, encoder.out_features, cfg.std)
    )
    critic = nn.Linear(encoder.out_features, 1)
    scaler = nets.RewardNormalizer() if cfg.normalize_rewards else None
    net = nets.ActorCritic.from_encoder(encoder, actor, critic, cfg.normalize_states, scaler)
    net.to(run.device)
    weights = list(net.parameters())
    optimizer = torch.optim.Adam(weights, cfg.lr, eps=cfg.adam_eps, fused=True)
    player = agent.DistributionAgent(net)
    curiosity = run.curiosity(lambda: run.encoder(cfg.hidden))
    envs = run.make_envs()
    source = experience.RolloutSource(
        envs,
        player,
        cfg.gamma,
        cfg.rollout,
        env_seed=run.env_seed,
        device=run.device,
        shaper=curiosity,
    )

    def update(engine: Engine, rollout: experience.Rollout) -> dict[str, Any]:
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
        net.track_states(steps.states)
        return {"loss": loss.detach(), "bonus": curiosity and curiosity.mean_bonus}

    engine = Engine(update)
    engine.add_event_handler(Events.GET_BATCH_STARTED, nets.hold_noise, net)
    with run.attach(engine, source, source, net, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
