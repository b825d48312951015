"""An actor-critic that clicks through a web page, from its pixels alone.

The page is a grid of 16×16 cells, and the policy is a map with a logit for each. A click in a real
browser costs far more than an update, so each rollout is learned from many times, under PPO's
clipped loss. The score is the share of episodes solved.
"""

from typing import Any

import torch
from clicking.nets import Pixels, clicker
from clicking.run import WebConfig, WebRun
from ignite.engine import Engine

from ptan2 import agent, experience, losses, optim, returns


def main(run: WebRun[WebConfig]) -> None:
    cfg = run.config
    net = clicker(Pixels(cfg.channels)).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.RolloutSource(
        run.make_env(), player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    def update(engine: Engine, rollout: experience.Rollout) -> dict[str, Any]:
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
            optimizer.zero_grad()
            loss.backward()
            optim.clip_gradient(net.parameters(), cfg.grad_clip)
            optimizer.step()
        return {"loss": loss.detach(), "entropy": entropy.detach()}

    run.train(Engine(update), source, source, net, optimizer=optimizer)


if __name__ == "__main__":
    with WebRun.from_flags(WebConfig, __doc__) as run:
        main(run)
