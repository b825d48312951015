"""A DQN that trades, with 1-D convolutions over time.

The feed-forward net must learn a pattern once for each place in the window where it can turn up.
A convolution uses the same weights in every place.
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from market.config import TradingConfig
from market.run import TradingRun
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, schedules
from ptan2.errors import InputError
from ptan2.run import Count


@dataclass
class Config(TradingConfig):
    filters: int = 16
    """The channels of each convolution."""
    kernel: int = 3
    """The bars that each one spans."""
    hidden: tuple[int, ...] = (32,)
    steps: Count = 100_000
    lr_steps: int = 100_000

    def check(self) -> None:
        super().check()
        if min(self.filters, self.kernel) < 1 or self.window < 2 * self.kernel - 1:
            raise InputError(
                "--filters and --kernel must be at least 1, and --window at least 2 * kernel - 1."
            )


def main(run: TradingRun[Config]) -> None:
    cfg = run.config
    rows, window = run.observation_space.shape or (0, 0)
    convolutions = nn.Sequential(
        nn.Conv1d(rows, cfg.filters, cfg.kernel),
        nn.ReLU(),
        nn.Conv1d(cfg.filters, cfg.filters, cfg.kernel),
        nn.ReLU(),
        nn.Flatten(),
    )
    features = convolutions(torch.zeros(1, rows, window)).shape[1]
    encoder = nets.MLP(features, cfg.hidden, layer_norm=cfg.layer_norm, tanh=cfg.tanh)
    head = nets.Dueling(
        value=nn.Linear(encoder.out_features, 1),
        advantage=nn.Linear(encoder.out_features, run.action_count),
    )
    net = nn.Sequential(convolutions, encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.AdamW(
        net.parameters(), cfg.lr, eps=cfg.adam_eps, weight_decay=cfg.weight_decay, fused=True
    )
    # The rewards are mostly noise, which only small steps average out.

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector, run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())
    batches = run.make_batches(buffer)

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            choosing_q = net(batch.next_states)
            targets = losses.double_q_target(batch.rewards, batch.discounts, choosing_q, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        # Not Huber's loss, which discounts the rare large moves that a mean profit depends on.
        loss = losses.squared(errors).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    rate = schedules.Linear(cfg.lr, cfg.lr_final, cfg.lr_steps)
    ignite.Scheduler(optimizer, "lr", rate, source).attach(engine)
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with TradingRun.from_flags(Config, __doc__) as run:
        main(run)
