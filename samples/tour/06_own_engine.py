"""DQN on your own Ignite Engine, with our handlers attached one at a time.

Everything above `run.train` is ordinary library use. That last call attaches the handlers for
episodes, evaluation, stopping and checkpoints, and runs the engine. docs/ignite.md does it by hand.
"""

import torch
from ignite.engine import Engine

from ptan2 import actions, agent, experience, ignite, losses, nets, schedules
from ptan2.run import DQNConfig, DQNRun


def main(run: DQNRun[DQNConfig]) -> None:
    cfg = run.config
    encoder = run.make_encoder()
    head = nets.MLP(encoder.out_features, [], run.action_count)
    net = torch.nn.Sequential(encoder, head).to(run.device)
    target = agent.TargetNet(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps)

    selector = actions.EpsilonGreedyActionSelector()
    policy = agent.DQNAgent(net, selector, run.device)
    player = agent.RandomWarmup(policy, run.action_space, cfg.warmup, cfg.warmup_hold)
    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), player, cfg.gamma, steps_count=3, env_seed=run.env_seed
    )
    buffer = experience.ExperienceReplayBuffer(source, cfg.replay_size, storage=run.make_storage())
    batches = run.make_batches(buffer)

    @Engine
    def engine(engine: Engine, batch: experience.Batch) -> dict[str, float]:
        """What it returns goes to TensorBoard."""
        q, next_q = net(batch.states), target.target_model(batch.next_states)
        targets = losses.q_target(batch.rewards, batch.discounts, next_q)
        loss = losses.huber(losses.td_error(q, batch.actions, targets)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return {"loss": loss.item(), "q": q.mean().item()}

    ignite.TargetSync(target, every=cfg.target_period).attach(engine)
    ignite.Scheduler(selector, "epsilon", schedules.Linear(1, 0.02, 10_000), source).attach(engine)
    ignite.EpisodeFPSHandler(fps_mul=cfg.steps_per_update).attach(engine)

    @engine.on(ignite.EpisodeEvents.EPISODE_COMPLETED(every=50))
    def report(engine: Engine) -> None:
        metrics = engine.state.metrics
        print(f"step {source.env_steps}: mean reward {metrics['avg_reward']:.0f}")

    run.train(engine, batches, source, net, target=target, optimizer=optimizer)


if __name__ == "__main__":
    with DQNRun.from_flags(DQNConfig, __doc__) as run:
        main(run)
