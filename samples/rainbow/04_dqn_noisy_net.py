"""DQN with noisy nets (Fortunato et al. 2018).

There is no ε. The agent explores because its weights are noisy, and it learns how noisy each
should be. Every dense layer has noise, and an encoder's convolutions have none.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, replay
from ptan2.presets import DQN_PRESETS, book_preset
from ptan2.run import Count, Fraction, NonNegative, Positive, QConfig, QWatch, Run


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
    sigma0: NonNegative = 0.5  # The noise that a layer starts with.
    noisy_encoder: bool = True  # The encoder's dense layers are noisy too, as in the paper.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs than CartPole, and the pass marks.
    named_presets: ClassVar = book_preset("rainbow/04")


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden, noisy=cfg.noisy_encoder, sigma0=cfg.sigma0)
    head = nets.NoisyLinear(encoder.out_features, run.action_count, cfg.sigma0)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DQNAgent(net, actions.ArgmaxActionSelector())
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
    QWatch(run, net).attach(engine)
    run.standardize(net, target)  # So that the env's units do not matter.
    with run.attach(engine, batches, source, net, target=target, optimizer=optimizer) as data:
        engine.run(data)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
