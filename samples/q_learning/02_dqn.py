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
from torch import nn

from ptan2 import agent, devices, experience
from ptan2.presets import DQN_PRESETS, book_preset
from ptan2.run import Count, Fraction, NetOptions, Positive, Run, RunConfig, UnitOptions, Whole


@dataclass
class Config(UnitOptions, NetOptions, RunConfig):
    n_envs: Count = 4  # Envs that are played side by side.
    hidden: tuple[int, ...] = (128, 128)  # The sizes of the dense layers.
    gamma: Fraction = 0.99  # The discount per step.
    lr: Positive = 1e-3  # Adam's learning rate.
    batch_size: Count = 128  # Records in a batch.
    replay_size: Count = 100_000  # Records in the replay buffer.
    warmup: Whole = 1000  # Learning starts after this many steps.
    steps_per_update: Count = 4  # The training frequency: env steps per gradient step.
    target_period: Count = 50  # Gradient steps between copies to the target net.
    eps_final: Fraction = 0.02  # The share of random actions, once it has fallen from 1.
    eps_steps: Count = 10_000  # Env steps over which that share falls.

    presets: ClassVar = DQN_PRESETS  # Settings for other envs than CartPole, and the pass marks.
    named_presets: ClassVar = book_preset("q_learning/02")
    learns_in_bfloat16: ClassVar = True  # So wide layers use it, on a CPU that is quicker so.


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


def main(run: Run[Config]) -> None:
    cfg = run.config
    encoder = run.encoder(cfg.hidden)
    net = nn.Sequential(encoder, nn.Linear(encoder.out_features, run.action_count)).to(run.device)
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

    envs = run.make_envs()
    source = experience.ExperienceSourceFirstLast(
        envs, EpsilonGreedy(), cfg.gamma, env_seed=run.env_seed
    )
    buffer = ReplayBuffer(cfg.replay_size)

    standardize = run.standardize(net)  # So that the env's units do not matter.
    parts = dict(target=target_net, optimizer=optimizer, buffer=buffer)
    for step in run.loop(source, source, net, **parts):
        buffer.add(step)
        if buffer.added >= cfg.warmup and buffer.added % cfg.steps_per_update == 0:
            batch = experience.Batch.from_records(buffer.sample(cfg.batch_size), run.device)
            standardize(batch)
            q = net(batch.states).gather(1, batch.actions.unsqueeze(1)).squeeze(1)
            with torch.no_grad():  # The discount is γ, or 0 if the episode terminated.
                targets = batch.rewards + batch.discounts * target_net(batch.next_states).amax(
                    dim=1
                )
            loss = nn.functional.huber_loss(q, targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            run.log(loss=loss)
        if buffer.added % (cfg.target_period * cfg.steps_per_update) == 0:
            target_net.load_state_dict(net.state_dict())


if __name__ == "__main__":
    with Run.from_flags(Config, __doc__) as run:
        main(run)
