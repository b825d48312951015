"""Deep Q-learning, written out in full (Mnih et al. 2015).

A net takes the table's place. Two things keep it stable: it learns from random old steps, not from
the latest, which are all alike; and its targets come from a copy that seldom changes. The buffer,
agent, copy and loss are all here. `samples/rainbow` uses the library's.
"""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch import Tensor, nn

from ptan2 import agent, devices, experience
from ptan2.run import Count, DQNConfig, DQNRun, Fraction


@dataclass
class Config(DQNConfig):
    steps_per_update: Count = 2
    """Env steps per update."""
    eps_final: Fraction = 0.02
    """The share of random actions, once it has fallen from 1."""
    eps_steps: Count = 20000
    """Env steps over which ε falls."""

    unused: ClassVar = "updates_per_collect warmup_hold store"


class ReplayBuffer:
    """A ring: once it is full, each step overwrites the oldest."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0
        self.steps: list[experience.ExperienceFirstLast] = []

    def add(self, step: experience.ExperienceFirstLast) -> None:
        if self.added < self.capacity:
            self.steps.append(step)
        else:
            self.steps[self.added % self.capacity] = step
        self.added += 1

    def sample(self, count: int) -> list[experience.ExperienceFirstLast]:
        return [self.steps[i] for i in np.random.randint(len(self.steps), size=count)]

    def state_dict(self) -> dict[str, Any]:
        return {"added": self.added, "steps": self.steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.added, self.steps = state["added"], state["steps"]


def main(run: DQNRun[Config]) -> None:
    cfg = run.config
    net = nn.Sequential(
        encoder := run.make_encoder(), nn.Linear(encoder.out_features, run.action_count)
    ).to(run.device)
    target_net = copy.deepcopy(net)
    optimizer = torch.optim.Adam(net.parameters(), cfg.lr, eps=cfg.adam_eps, fused=True)

    class EpsilonGreedy(agent.BaseAgent):
        def __call__(self, states: agent.States, agent_states: list[Any]) -> tuple[Any, list[Any]]:
            with torch.no_grad():
                q = net(devices.to_tensors(agent.default_states_preprocessor(states), run.device))
            epsilon = max(cfg.eps_final, 1 - source.env_steps / cfg.eps_steps)
            explores = np.random.random(len(q)) < epsilon
            random = np.random.randint(run.action_count, size=len(q))
            return np.where(explores, random, q.argmax(dim=1).cpu().numpy()), agent_states

    source = experience.ExperienceSourceFirstLast(
        run.make_envs(), EpsilonGreedy(), cfg.gamma, env_seed=run.env_seed
    )
    buffer = ReplayBuffer(cfg.replay_size)

    def update(engine: Engine, step: experience.ExperienceFirstLast) -> Tensor | None:
        buffer.add(step)
        if buffer.added < cfg.warmup or buffer.added % cfg.steps_per_update:
            return None
        batch = experience.Batch.from_records(buffer.sample(cfg.batch_size), run.device)
        q = net(batch.states).gather(1, batch.actions.unsqueeze(1)).squeeze(1)
        with torch.no_grad():  # The discount is γ, or 0 if the episode terminated.
            targets = batch.rewards + batch.discounts * target_net(batch.next_states).amax(dim=1)
        loss = nn.functional.huber_loss(q, targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    engine = Engine(update)

    @engine.on(Events.ITERATION_COMPLETED(every=cfg.target_period * cfg.steps_per_update))
    def sync() -> None:
        target_net.load_state_dict(net.state_dict())

    run.train(engine, source, source, net, target=target_net, optimizer=optimizer, buffer=buffer)


if __name__ == "__main__":
    with DQNRun.from_flags(Config, __doc__) as run:
        main(run)
