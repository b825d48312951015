"""A DQN that trades, with a feed-forward net over the latest bars.

Double Q-learning and a dueling head, as in chapter 8. It learns on the early dates, its best
policy is picked on later ones, and that is set beside buy-and-hold on the last. Try
--env Planted-v0, where there is something to find, and --env RandomWalk-v0, where there is not.
"""

import torch
from ignite.engine import Engine
from market.config import TradingConfig
from market.run import TradingRun
from torch import Tensor, nn

from ptan2 import actions, agent, experience, ignite, losses, nets, schedules


def main(run: TradingRun[TradingConfig]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nets.Dueling(
        value=nn.Linear(encoder.out_features, 1),
        advantage=nn.Linear(encoder.out_features, run.action_count),
    )
    net = nn.Sequential(encoder, head).to(run.device)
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
    with TradingRun.from_flags(TradingConfig, __doc__) as run:
        main(run)
