"""Small real envs and agents whose right results can be worked out by hand."""

import zlib
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from ptan2.agent import BaseAgent
from ptan2.records import ExperienceFirstLast

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA")),
    pytest.param(
        "mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS")
    ),
]

TAXI = max(name for name in gym.registry if name.startswith("Taxi-"))


class Toy(gym.Env):
    """Observations 0, 1, 2, 3, 4 and rewards 1, 2, 3, 4. It ends on the fourth step."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(2)

    def __init__(self, ending="terminated"):
        self.ending, self.seeds, self.t = ending, [], 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t += 1
        over = self.t == 4
        terminated, truncated = self.ending != "truncated", self.ending != "terminated"
        return self.observe(), float(self.t), over and terminated, over and truncated, {}

    def observe(self):
        return self.t


class Always(BaseAgent):
    def __init__(self, action=0):
        self.action = action

    def __call__(self, states, agent_states):
        return [self.action] * len(agent_states), agent_states


class Match(gym.Env):
    """Repeat the cue twice for 1 point, which comes at the end. Random play earns 0.25."""

    action_space = spaces.Discrete(2)

    def __init__(self, kind="vector", start=0):
        self.kind, self.action_space = kind, spaces.Discrete(2, start=start)
        self.observation_space = {
            "vector": spaces.Box(0, 1, (6,), np.float64),
            "discrete": spaces.Discrete(6),
            "image": spaces.Box(0, 255, (6, 6, 3), np.uint8),
            "dict": spaces.Dict(cue=spaces.Discrete(2), stage=spaces.Box(0, 2, (1,))),
            "tuple": spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]),
        }[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stage = 0  # 1 after a right first answer, and 2 after a wrong one.
        return self.next_cue(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        right = action - self.action_space.start == self.cue
        over, reward = self.stage > 0, float(right and self.stage == 1)
        self.stage = 1 if right else 2
        return self.next_cue(), reward, over, False, {}

    def next_cue(self):
        self.cue = int(self.np_random.integers(2))
        index = 2 * self.stage + self.cue
        match self.kind:
            case "vector":
                return np.eye(6)[index]
            case "image":
                return np.tile(255 * np.eye(6, dtype=np.uint8)[index, :, None, None], (1, 6, 3))
            case "dict":
                return {"cue": self.cue, "stage": np.array([self.stage], np.float32)}
            case "tuple":
                return self.cue, self.stage
        return index


class Recall(gym.Env):
    """A cue of ±1, and then two blanks. Naming the cue at the last earns 1."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.t = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.cue - 1]), {}

    def step(self, action):
        self.t += 1
        return np.float32([0]), float(self.t == 3 and action == self.cue), self.t == 3, False, {}


class Lock(gym.Env):
    """Ten right digits in a row earn 1, and a wrong one ends the try. Luck takes 59,049 tries."""

    observation_space = spaces.Discrete(11)
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return 0, {}

    def step(self, action):
        if action != int("2010221012"[self.t]):
            return 0, 0.0, True, False, {}
        self.t += 1
        return self.t, float(self.t == 10), self.t == 10, False, {}


class Aim(gym.Env):
    """Name the target, which lies between 2 and 6. The miss is charged a step later.

    Always naming the middle earns -1.
    """

    observation_space = spaces.Box(-10, 10, (2,))
    action_space = spaces.Box(2, 6, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.miss = self.np_random.uniform(-1, 1), None
        return np.float32([self.cue, -1]), {}

    def step(self, action):
        assert self.action_space.contains(action)
        if self.miss is not None:
            return np.float32([0, 9]), -self.miss, True, False, {}
        self.miss = abs(float(action[0]) - (4 + 2 * self.cue))
        return np.float32([0, self.miss]), 0.0, False, False, {}


def _aim_with(action_space):
    env = Aim()
    env.action_space = action_space
    return env


gym.register("Aim-whole-v0", lambda: _aim_with(spaces.Box(2, 6, (1,), np.int64)))
gym.register("Aim-multi-v0", lambda: _aim_with(spaces.MultiDiscrete([2, 2])))
gym.register("Recall-v0", Recall, reward_threshold=1.0)
gym.register("Lock-v0", Lock, reward_threshold=1.0)
gym.register("Aim-v0", Aim, reward_threshold=-0.4)
for _kind in ("vector", "discrete", "image", "dict", "tuple"):
    gym.register(f"Match-{_kind}-v0", Match, reward_threshold=1.0, kwargs={"kind": _kind})
gym.register("Match-shifted-v0", Match, reward_threshold=1.0, kwargs={"start": -1})

ENV_KINDS = ["list", *(mode.name for mode in AutoresetMode)]


def many(kind, makers, **options):
    """The envs as a list, or as a vector env in the named autoreset mode."""
    if kind == "list":
        return [make() for make in makers]
    return SyncVectorEnv(makers, autoreset_mode=AutoresetMode[kind], **options)


def take(source, count):
    return list(islice(source, count))


def row(record):
    return record.state, record.reward, record.next_state, record.discount


def record(i, state=None, **fields):
    state = np.full(2, i, np.float32) if state is None else state
    fields = {"action": i % 2, "reward": float(i), "last_state": state, "discount": 0.5} | fields
    return ExperienceFirstLast(state, **fields)


def plain(value):
    """A value of any of our types as one that `==` compares in full, dtypes included."""
    if isinstance(value, torch.Tensor):
        value = value.numpy(force=True)
    if isinstance(value, np.ndarray):
        large = value.size > 64 and not value.dtype.hasobject
        return (
            str(value.dtype),
            value.shape,
            zlib.crc32(value.tobytes()) if large else value.tolist(),
        )
    if hasattr(value, "__dataclass_fields__"):
        return {name: plain(getattr(value, name)) for name in value.__dataclass_fields__}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value
