"""An env of your own, with dict observations, solved by a plain loop over a source.

Registered in a module of yours, it also works as `ptan2 train your_module:Corridor-v0`.
"""

import argparse
from itertools import islice
from typing import Any

import gymnasium as gym
import torch
from gymnasium import spaces

from ptan2 import actions, agent, evaluate, experience, losses, nets, replay

Observation = dict[str, int]


class Corridor(gym.Env[Any, Any]):
    """Walk from the middle of seven cells to the end that is the goal, for 1 point."""

    observation_space = spaces.Dict(cell=spaces.Discrete(7), goal=spaces.Discrete(2))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, Any]:
        super().reset(seed=seed)
        self.cell, self.goal = 3, int(self.np_random.integers(2))
        return {"cell": self.cell, "goal": self.goal}, {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self.cell = min(max(self.cell + (1 if action else -1), 0), 6)
        arrived = self.cell == 6 * self.goal
        return {"cell": self.cell, "goal": self.goal}, float(arrived), arrived, False, {}

    # With these two, a checkpoint can resume in the middle of an episode.
    def state_dict(self) -> Observation:
        return {"cell": self.cell, "goal": self.goal}

    def load_state_dict(self, state: Observation) -> None:
        self.cell, self.goal = state["cell"], state["goal"]


gym.register("Corridor-v0", lambda **options: Corridor(), max_episode_steps=20)


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    env = gym.make("Corridor-v0")
    net = torch.nn.Sequential(nets.encoder_for(env.observation_space, [64]), torch.nn.Linear(64, 2))
    optimizer = torch.optim.Adam(net.parameters(), 1e-3)

    # Q-learning can learn the best policy from one that is wholly random.
    explorer = agent.DQNAgent(net, actions.EpsilonGreedyActionSelector(1.0, seed=0))
    source = experience.ExperienceSourceFirstLast(env, explorer, gamma=0.8, env_seed=0)
    buffer = experience.ExperienceReplayBuffer(source, 5000, storage=replay.ArrayStorage(), seed=0)
    for batch in islice(replay.BatchStream(buffer, 64), 2000):
        targets = losses.q_target(batch.rewards, batch.discounts, net(batch.next_states))
        loss = losses.huber(losses.td_error(net(batch.states), batch.actions, targets)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    values = net({"cell": torch.arange(6), "goal": torch.ones(6)}).amax(dim=1)
    print("values on the way to cell 6:", [round(value, 2) for value in values.tolist()])
    greedy = agent.DQNAgent(net, actions.ArgmaxActionSelector())
    print("scores:", evaluate.play_episodes(env, greedy, episodes=5))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
