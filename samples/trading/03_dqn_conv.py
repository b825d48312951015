"""A DQN that trades, with 1-D convolutions over time.

The feed-forward net must learn a pattern once for each place in the window where it can turn up.
A convolution uses the same weights in every place. All else is as in 02_dqn_feed_forward.py.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from market.config import TradingConfig
from market.task import TradingTask
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, replay, schedules
from ptan2.errors import InputError
from ptan2.presets import Presets
from ptan2.run import Count, Fraction, NonNegative, Positive, Run, Whole


@dataclass
class Config(TradingConfig):
    steps: Count = 50_000  # The budget in env steps, over all envs.
    n_envs: Count = 50  # Envs that are played side by side.
    filters: Count = 16  # The channels of each convolution.
    kernel: Count = 3  # The bars that each convolution spans.
    hidden: tuple[int, ...] = (32,)  # The sizes of the dense layers.
    stream_layers: Whole = 1  # Each stream has its own copy of the last this many hidden layers.
    gamma: Fraction = 0.8  # The discount per step.
    lr: Positive = 1e-2  # AdamW's learning rate at the start.
    lr_final: NonNegative = 2e-4  # The learning rate, once it has fallen.
    lr_steps: Count = 50_000  # Env steps over which it falls.
    weight_decay: NonNegative = 0.7  # AdamW's weight decay. Without it the net memorises noise.
    batch_size: Count = 384  # Records in a batch.
    replay_size: Count = 200_000  # Records in the replay buffer.
    steps_per_update: Positive = 50  # The training frequency: env steps per gradient step.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.3  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 20_000  # Env steps over which that share falls.

    # The made-up prices have far more bars, so they are trained on for longer.
    presets: ClassVar = Presets(
        {env: dict(steps=100_000, lr_steps=100_000) for env in ("Planted-v0", "RandomWalk-v0")}
    )

    def check(self) -> None:
        super().check()
        if self.window < 2 * self.kernel - 1:
            raise InputError("The two convolutions need a --window at least 2 * kernel - 1 long.")


def main(run: Run[Config, TradingTask]) -> None:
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
    split = max(len(cfg.hidden) - cfg.stream_layers, 0)
    shared, own = cfg.hidden[:split], cfg.hidden[split:]
    encoder = nets.MLP(features, shared, layer_norm=cfg.layer_norm, tanh=cfg.tanh)

    def stream(outputs: int) -> nn.Module:
        return nets.dense_layers(encoder.out_features, own, outputs, cfg.layer_norm, cfg.tanh)

    head = nets.Dueling(value=stream(1), advantage=stream(run.action_count))
    net = nn.Sequential(convolutions, encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.AdamW(
        net.parameters(), cfg.lr, eps=cfg.adam_eps, weight_decay=cfg.weight_decay, fused=True
    )

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()  # Each is a market.env.TradingEnv on the training dates.
    source = experience.ExperienceSourceFirstLast(envs, player, cfg.gamma, env_seed=run.env_seed)
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)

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
    # The rewards are mostly noise, which only a small learning rate averages out.
    rate = schedules.Linear(cfg.lr, cfg.lr_final, cfg.lr_steps)
    ignite.Scheduler(optimizer, "lr", rate, source).attach(engine)
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=TradingTask) as run:
        main(run)
