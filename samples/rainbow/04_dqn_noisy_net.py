"""DQN with noisy nets (Fortunato et al. 2018).

There is no ε. The agent explores because its weights are noisy, and it learns how noisy each
should be.
"""

from dataclasses import dataclass

import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets
from ptan2.run import DQNConfig, DQNRun, NonNegative


@dataclass
class Config(DQNConfig):
    sigma0: NonNegative = 0.5
    """The noise that a layer starts with."""


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nets.NoisyLinear(encoder.out_features, run.action_count, cfg.sigma0)
    net = nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    policy = agent.DQNAgent(net, actions.ArgmaxActionSelector(), run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())
    batches = run.make_batches(buffer)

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
    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
