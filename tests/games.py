"""Small PettingZoo envs, written as users write them."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Guessing(ParallelEnv):
    """Each member sees a number, and earns 1 for saying it. A fox must say one more."""

    metadata = {"name": "guessing", "render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, foxes=0, listed=True, own_rng=True, render_mode=None, masks=False):
        self.foxes, self.own_rng, self.masks = [f"fox_{i}" for i in range(foxes)], own_rng, masks
        if listed:
            self.possible_agents = [f"hen_{i}" for i in range(4)] + self.foxes

    def observation_space(self, agent):
        if agent.startswith("fox"):
            return spaces.Box(0, 2, (2,))
        return spaces.Box(0, 2, (1,))

    def action_space(self, agent):
        return spaces.Discrete(5, start=1) if agent.startswith("fox") else spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.rng = np.random.default_rng(seed if self.own_rng else None)
        self.agents, self.time = ["hen_0", "hen_1", *self.foxes], 0
        return self.look(self.agents)

    def look(self, names):
        self.numbers = {name: self.rng.integers(3) for name in names}
        seen = {
            name: np.full(self.observation_space(name).shape, number, np.float32)
            for name, number in self.numbers.items()
        }
        masks = {name: {"action_mask": self.legal(name)} if self.masks else {} for name in names}
        return seen, masks

    def legal(self, name):
        return np.arange(self.action_space(name).n) != (self.numbers[name] + 1) % 3

    def step(self, actions):
        assert set(actions) == set(self.agents)
        for name, action in actions.items():
            space = self.action_space(name)
            assert action in space
            assert not self.masks or self.legal(name)[action - space.start]
        rewards = {
            name: float(action == self.numbers[name] + name.startswith("fox"))
            for name, action in actions.items()
        }
        self.time += 1
        # The first hen leaves after three steps, and two others join after four.
        joining = ["hen_2", "hen_3"] * (self.time == 4)
        names = self.agents + joining
        terminated = {name: name == "hen_0" and self.time == 3 for name in names}
        truncated = dict.fromkeys(names, self.time == 7)
        seen, infos = self.look(names)
        self.agents = [name for name in names if not (terminated[name] or truncated[name])]
        return seen, dict.fromkeys(joining, 0.0) | rewards, terminated, truncated, infos

    def render(self):
        return np.full((16, 16, 3), 30 * self.time, np.uint8)


class Nim(AECEnv):
    """Take one or two of the sticks, for 0.1 each. Whoever takes the last wins 1 from the other."""

    metadata = {"name": "nim"}  # noqa: RUF012
    possible_agents = ("white", "black")

    def __init__(self, sticks=7):
        self.at_first = sticks

    def observation_space(self, agent):
        return spaces.Dict(observation=spaces.Discrete(8), action_mask=spaces.MultiBinary(2))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.sticks = list(self.possible_agents), self.at_first
        self.agent_selection = "white"
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict(self.rewards)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict(self.terminations)
        self.infos = {name: {} for name in self.agents}

    def observe(self, agent):
        legal = np.array([self.sticks > 0, self.sticks > 1], np.int8)
        return {"observation": self.sticks, "action_mask": legal}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            return self._was_dead_step(action)
        other = "black" if mover == "white" else "white"
        assert action < self.sticks
        self.sticks -= action + 1
        won = float(not self.sticks)
        self._cumulative_rewards[mover] = 0.0
        self.rewards = {mover: 0.1 * (action + 1) + won, other: -0.1 * (action + 1) - won}
        self.terminations = dict.fromkeys(self.agents, not self.sticks)
        self.agent_selection = other
        return self._accumulate_rewards()
