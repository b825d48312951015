"""The parallelised Q-network, or PQN (Gallici et al. 2025), for any env with discrete actions.

It is Q-learning with no replay buffer and no target net. Many envs side by side keep the data
varied, layer normalisation keeps the values stable, and the targets are Q(λ) returns.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, masks, nets, returns, schedules
from ptan2.errors import InputError
from ptan2.presets import Presets
from ptan2.run import (
    Count,
    CustomOptions,
    Fraction,
    NetOptions,
    Positive,
    Run,
    RunConfig,
    SpeedOptions,
    UnitOptions,
)

__all__ = ["Config", "main"]

PRESETS = Presets({
    "CartPole-v1": dict(pass_margin=20),
    "Acrobot-v1": dict(pass_margin=12),
})  # fmt: skip


@dataclass(kw_only=True)
class Config(UnitOptions, NetOptions, SpeedOptions, CustomOptions, RunConfig):
    agent: str = "pqn"  # The algorithm's name.
    steps: Count = 1_000_000  # The budget in env steps, over all envs.
    eval_every: Count = 10_000  # Env steps between evaluations.
    n_envs: Count = 32  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    layer_norm: bool = True  # Normalise each dense layer. It takes the place of a target net.
    gamma: Fraction = 0.99  # The discount per step.
    lam: Fraction = 0.9  # 0 bootstraps after one step, and 1 only at the rollout's end.
    rollout: Count = 32  # Steps of each env between updates.
    epochs: Count = 4  # Passes over each rollout.
    batch_size: Count = 128  # Records in a gradient step.
    lr: Positive = 2.5e-4  # Adam's learning rate.
    grad_clip: Positive = 10.0  # The largest norm that a gradient may have.
    eps_start: Fraction = 1.0  # The share of random actions, ε, at the start.
    eps_final: Fraction = 0.05  # ε at the end.
    eps_steps: Count = 50_000  # Env steps until ε is final.

    presets: ClassVar = PRESETS  # Settings for other envs, and each env's pass mark.
    handles_masks: ClassVar = True

    def check(self) -> None:
        super().check()
        if self.agent != "pqn":
            raise InputError(f"There is no agent called {self.agent!r}. pqn takes no additions.")


def main(run: Run[Config]) -> None:
    cfg = run.config
    run.require_discrete("PQN")
    encoder = run.encoder(cfg.hidden, text=True)
    q_net = nn.Sequential(encoder, nn.Linear(encoder.out_features, run.action_count))
    net = (masks.Masked(q_net) if cfg.masks else q_net).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    player = agent.DQNAgent(net, selector)
    source = experience.RolloutSource(
        run.make_envs(),
        player,
        cfg.gamma,
        cfg.rollout,
        env_seed=run.env_seed,
        device=run.device,
        text_as_bytes=True,
    )
    epsilon = schedules.Linear(cfg.eps_start, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(run.engine)

    def best_values(states: Any) -> Tensor:
        q: Tensor = net(states)
        return q.amax(dim=1)

    def batch_loss(states: Any, taken: Tensor, targets: Tensor) -> Tensor:
        return losses.squared(losses.td_error(net(states), taken, targets)).mean()

    learn = run.make_update(batch_loss, optimizer, cfg.batch_size / cfg.epochs, cfg.grad_clip)
    scaler = nets.RewardNormalizer().to(run.device)
    for rollout in run.loop(source, source, net, optimizer=optimizer, scaler=scaler):
        nets.track_inputs(net, rollout.flat(rollout.states))
        if cfg.normalize_rewards:
            scaler.update(rollout)
            rollout.rewards = scaler(rollout.rewards)
        # With the best Q-value as a state's value, GAE's returns are Peng's Q(λ) returns.
        steps = returns.estimate(rollout, best_values, cfg.lam)
        for _ in range(cfg.epochs):
            for batch in steps.minibatches(cfg.batch_size):
                loss = learn(batch.states, batch.actions, batch.returns)
        run.log(loss=loss)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
