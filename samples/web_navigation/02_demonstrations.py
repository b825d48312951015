"""The same actor-critic, helped by demonstrations.

Alone, it learns nothing until a random click happens to solve the task. So each update also makes
some demonstrated clicks likelier. Those are scripted, unless --dataset names a recorded folder.
"""

from dataclasses import dataclass

import torch
from clicking.nets import CellPolicy, PageValue, Pixels
from clicking.task import WebConfig, WebTask

from ptan2 import agent, experience, losses, nets, optim, returns
from ptan2.run import Count, Fraction, NonNegative, Positive, Run


@dataclass
class Config(WebConfig):
    channels: Count = 16  # The features that the net computes for each cell.
    gamma: Fraction = 0.5  # The discount per step. A low one makes a wasted click costly.
    lam: Fraction = 0.0  # GAE's λ. With 0, a miss gets no credit for a hit that follows it.
    rollout: Count = 16  # Clicks in a rollout, which is learned from as one batch.
    lr: Positive = 4e-3  # Adam's learning rate.
    epochs: Count = 8  # Gradient steps on each rollout.
    clip: Positive = 0.5  # The loss stops rewarding a probability that moves by this share.
    entropy: NonNegative = 0.01  # The weight of the entropy bonus.
    value_weight: NonNegative = 0.5  # The weight of the critic's loss.
    grad_clip: Positive = 0.5  # The largest norm that a gradient may have.
    dataset: str | None = None  # A folder of demonstrations from 04_record_demonstrations.py.
    scripted: Count = 5  # With no --dataset, a script first plays this many demonstrations.
    batch_size: Count = 16  # Demonstrated clicks in each gradient step.
    imitation: NonNegative = 1.0  # The weight of the loss on those clicks.


def main(run: Run[Config, WebTask]) -> None:
    cfg = run.config
    demonstrations = run.task.demonstrations(cfg.dataset, cfg.scripted, cfg.gamma, run.env_seed + 1)
    encoder = Pixels(cfg.channels)
    critic = PageValue(cfg.channels)
    actor = CellPolicy(cfg.channels)
    net = nets.ActorCritic(encoder, actor, critic).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)
    player = agent.DistributionAgent(net)
    envs = run.make_envs()  # A clicking.env.ClickEnv.
    source = experience.RolloutSource(
        envs, player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    for rollout in run.loop(source, source, net, optimizer=optimizer, shown=demonstrations):
        steps = returns.estimate(rollout, net.value, cfg.lam)
        with torch.no_grad():
            old = net(steps.states).log_prob(steps.actions)
        for _ in range(cfg.epochs):
            policy, values = net.both(steps.states)
            new = policy.log_prob(steps.actions)
            policy_loss = losses.ppo_clip(new, old, steps.advantages, cfg.clip).mean()
            value_loss = losses.squared(steps.returns - values).mean()
            entropy = losses.entropy(policy).mean()
            loss = policy_loss + cfg.value_weight * value_loss - cfg.entropy * entropy
            shown = demonstrations.sample_batch(cfg.batch_size, run.device)
            imitation_loss = -net(shown.states).log_prob(shown.actions).mean()
            loss = loss + cfg.imitation * imitation_loss
            optimizer.zero_grad()
            loss.backward()
            optim.clip_gradient(net.parameters(), cfg.grad_clip)
            optimizer.step()
        run.log(loss=loss, entropy=entropy)


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__, task=WebTask) as run:
        main(run)
