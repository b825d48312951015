"""Dueling DQN (Wang et al. 2016).

Split Q into the state's value and each action's advantage. The value then learns from every
sample, whichever action it took. Each of the two streams has a hidden layer of its own.

The paper also uses double Q-learning, clips the gradient, and scales it by 1/√2 where the streams
part. Those are left out, to show one idea.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, replay, schedules
from ptan2.presets import DQN_PRESETS, book_preset
from ptan2.run import Count, Fraction, Positive, QConfig, QWatch, Run, Whole


@dataclass
class Config(QConfig):
    n_envs: Count = 4  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    steps_per_update: Positive = 4  # The training frequency: env steps per gradient step.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.02  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 10_000  # Env steps over which that share falls.
    stream_layers: Whole = 1  # Each stream has its own copy of the last this many hidden layers.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs than CartPole, and the pass marks.
    named_presets: ClassVar = book_preset("rainbow/06")


def main(run: Run[Config]) -> None:
    cfg = run.config
    split = max(len(cfg.hidden) - cfg.stream_layers, 0)
    shared, own = cfg.hidden[:split], cfg.hidden[split:]
    encoder = run.encoder(shared)

    def stream(outputs: int) -> nn.Module:
        return nets.dense_layers(encoder.out_features, own, outputs, cfg.layer_norm, cfg.tanh)

    head = nets.Dueling(value=stream(1), advantage=stream(run.action_count))
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(envs, player, cfg.gamma, env_seed=run.env_seed)
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.storage())
    batches = replay.BatchStream(buffer, cfg.batch_size, device=run.device, **cfg.pace)

    def update(engine: Engine, batch: experience.Batch) -> Tensor:
        with torch.no_grad():
            next_q = target.target_model(batch.next_states)
            targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        errors = losses.td_error(net(batch.states), batch.actions, targets)
        loss = losses.huber(errors).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    engine = Engine(update)
    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    epsilon = schedules.Linear(1.0, cfg.eps_final, cfg.eps_steps)
    ignite.Scheduler(selector, "epsilon", epsilon, source).attach(engine)
    QWatch(run, net).attach(engine)
    run.standardize(net, target)  # So that the env's units do not matter.
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
