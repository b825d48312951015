"""The actor-critic with demonstrations, which now reads the instruction too.

The dialog has three buttons, and only the instruction says which to click. Its words choose which
of the page's features matter, so one picture gives a different map for each instruction.
"""

from dataclasses import dataclass
from typing import Any

import torch
from clicking.nets import PixelsAndWords, clicker
from clicking.run import DemonstrationConfig, WebRun
from ignite.engine import Engine

from ptan2 import agent, experience, losses, optim, returns
from ptan2.run import Count


@dataclass
class Config(DemonstrationConfig):
    env: str = "click-dialog-2"
    """A MiniWoB task that clicks can solve, such as click-tab or click-color."""
    scripted: Count = 20
    """How many scripted demonstrations to play first, if there is no --dataset."""
    eval_every: Count = 128
    """Clicks between evaluations."""


def main(run: WebRun[Config]) -> None:
    cfg, demonstrations = run.config, run.demonstrations()
    encoder = PixelsAndWords(cfg.channels)
    net = clicker(encoder).to(run.device)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, fused=True)
    player = agent.DistributionAgent(net, run.device)
    source = experience.RolloutSource(
        run.make_env(), player, cfg.gamma, cfg.rollout, env_seed=run.env_seed, device=run.device
    )

    def update(engine: Engine, rollout: experience.Rollout) -> dict[str, Any]:
        steps = returns.estimate(rollout, net.value, cfg.lam)
        encoder.track_words(steps.states)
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
        return {"loss": loss.detach(), "entropy": entropy.detach()}

    run.train(Engine(update), source, source, net, optimizer=optimizer, shown=demonstrations)


if __name__ == "__main__":
    with WebRun.from_flags(Config, __doc__) as run:
        main(run)
