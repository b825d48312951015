"""What an engineer brings to a stock agent. None of it is registered."""

import os
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from ignite.engine import Events
from torch import nn

ENGINE = {"started": 0, "running": 0}


class Shop(gym.Env):
    """Five days. Each pays `wage` for saying whether the price is above 1,000."""

    observation_space = spaces.Box(0, 2000, (2,))

    def __init__(self, wage=1.0, continuous=False, start=0, draws="own", log=None):
        self.action_space = (
            spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2, start=start)
        )
        self.wage, self.start, self.draws = wage, start, draws
        if log:
            with open(log, "a") as file:
                print(os.getpid(), file=file)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.observe(), {}

    def step(self, action):
        right = (np.sum(action) > self.start) == (self.price > 1000)
        self.day += 1
        info = {"note": "=1+1", "handle": lambda: self}
        return self.observe(), self.wage * float(right), self.day == 5, False, info

    def observe(self):
        self.price = float((self.np_random if self.draws == "own" else np.random).normal(1000, 50))
        return np.float32([self.price, self.day])

    def state_dict(self):
        return {"day": self.day, "price": self.price}

    def load_state_dict(self, state):
        vars(self).update(state)


def make_shop(wage=3.0):
    return Shop(wage)


def rule(observation):
    return int(observation[0] > 1000)


def rule_from_one(observation):
    return 1 + rule(observation)


def always_yes(observation):
    return 1


class Bonus(gym.RewardWrapper):
    def reward(self, reward):
        return reward + 100


class Payroll(Shop):
    """Each day pays the sum of its attributes."""

    def __init__(self):
        super().__init__()
        self.flat, self.rates, self.extras = 0, {"day": 0}, np.zeros(1)

    def raise_rate(self, amount):
        self.rates["day"] += amount

    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, self.flat + self.rates["day"] + self.extras[0], *rest


class Archive(Shop):
    """It loads a year's data into a global, and each day pays that year."""

    def __init__(self, year=2024):
        super().__init__()
        ENGINE["year"] = year

    def step(self, action):
        seen, _, *rest = super().step(action)
        return seen, ENGINE["year"], *rest


class OncePerProcess(Shop):
    def __init__(self):
        if ENGINE["started"]:
            raise RuntimeError("The engine has been started.")
        ENGINE["started"] += 1
        super().__init__()


class Licensed(Shop):
    """One on the whole machine at a time."""

    def __init__(self, licence):
        self.licence = Path(licence)
        self.licence.touch(exist_ok=False)
        super().__init__()

    def close(self):
        self.licence.unlink(missing_ok=True)


class Failing(Shop):
    """The env with `trouble` has it at its 100th step."""

    def __init__(self, trouble, log):
        super().__init__(log=log)
        self.trouble, self.steps = Path(trouble), 0

    def step(self, action):
        self.steps += 1
        trouble = self.trouble.read_text() if self.steps == 100 else None
        if trouble == "dies":
            os._exit(3)
        if trouble == "hangs":
            time.sleep(600)
        if trouble == "raises":
            raise ZeroDivisionError("The env's own error.")
        return super().step(action)


class Net(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(space.shape[0], 7), nn.GELU())

    def forward(self, x):
        return self.layers(x)


class Panels(nn.Module):
    """For a dict of a picture, a number and a vector."""

    def __init__(self, space):
        super().__init__()
        self.picture, self.number = nn.Conv2d(3, 2, 3, 4), nn.Embedding(space["gear"].n, 3)

    def forward(self, x):
        picture = self.picture(x["camera"].permute(0, 3, 1, 2)).flatten(1)
        return torch.cat([picture, self.number(x["gear"]), x["speed"]], dim=1)


class Curriculum:
    """Raises the wage with each update."""

    def __init__(self):
        self.level = 0

    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.advance)

    def advance(self, engine):
        self.level += 1
        engine.state.metrics["level"] = self.level
        for env in engine.state.envs:
            env.unwrapped.wage = 10.0 * self.level

    def state_dict(self):
        return {"level": self.level}

    def load_state_dict(self, state):
        self.level = state["level"]
