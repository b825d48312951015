"""Everyday decisions among a few choices, in their natural units. Each comes with a good rule."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Readings = dict[str, Any]
Step = tuple[Readings, float, bool, bool, dict[str, Any]]


def amount(low: float = 0.0, high: float = np.inf) -> spaces.Box:
    return spaces.Box(low, high, (1,), np.float32)


def reading(value: float) -> np.ndarray:
    return np.array([value], np.float32)


class Simulator(gym.Env[Readings, Any]):
    """A subclass says how an episode starts, what a step does, and what can be seen."""

    length: int
    """The steps in an episode. Its end is a time limit, unless it has only one step."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Readings, dict[str, Any]]:
        super().reset(seed=seed)
        self.time = 0
        self.start()
        return self.observe(), {}

    def step(self, action: Any) -> Step:
        reward = float(self.advance(action))
        self.time += 1
        return self.observe(), reward, self.length == 1, self.time >= self.length > 1, {}

    def start(self) -> None:
        raise NotImplementedError

    def advance(self, action: Any) -> float:
        """Take the action, and return its reward."""
        raise NotImplementedError

    def observe(self) -> Readings:
        raise NotImplementedError

    @staticmethod
    def rule(seen: Readings) -> Any:
        """What someone who knows the trade would do."""
        raise NotImplementedError


class Inventory(Simulator):
    """Order up to five pallets of 100 units a day. They arrive the day after. Rewards are euros."""

    length = 60
    DEMAND = (150, 150, 180, 200, 300, 380, 100)

    def __init__(self) -> None:
        self.action_space = spaces.Discrete(6)
        self.observation_space = spaces.Dict(
            stock=amount(), on_order=amount(), weekday=spaces.Discrete(7)
        )

    def start(self) -> None:
        self.stock, self.on_order = int(self.np_random.integers(100, 500)), 0

    def advance(self, action: int) -> float:
        self.stock = min(self.stock + self.on_order, 2000)
        self.on_order = 100 * int(action)
        sold = min(self.stock, int(self.np_random.poisson(self.DEMAND[self.time % 7])))
        self.stock -= sold
        return 25 * sold - 15 * self.on_order - 1.5 * self.stock

    def observe(self) -> Readings:
        stock, on_order = reading(self.stock), reading(self.on_order)
        return {"stock": stock, "on_order": on_order, "weekday": self.time % 7}

    @staticmethod
    def rule(seen: Readings) -> int:
        today, tomorrow = (Inventory.DEMAND[(seen["weekday"] + days) % 7] for days in (0, 1))
        left = max(seen["stock"][0] + seen["on_order"][0] - today, 0)
        return int(np.clip(round((tomorrow + 50 - left) / 100), 0, 5))


class Pricing(Simulator):
    """Quote one of nine prices to a customer, whose budget follows from their income."""

    length = 1
    PRICES = np.linspace(400, 2000, 9)

    def __init__(self) -> None:
        self.action_space = spaces.Discrete(len(self.PRICES))
        self.observation_space = spaces.Dict(income=amount(), age=amount(18, 99))

    def start(self) -> None:
        self.income = self.np_random.uniform(20_000, 100_000)
        self.age = self.np_random.uniform(18, 80)

    def advance(self, action: int) -> float:
        budget = self.income / 50 * self.np_random.uniform(0.9, 1.1)
        return self.PRICES[action] - 300 if self.PRICES[action] <= budget else 0.0

    def observe(self) -> Readings:
        return {"income": reading(self.income), "age": reading(self.age)}

    @staticmethod
    def rule(seen: Readings) -> int:
        chances = np.clip((1.1 - Pricing.PRICES * 50 / seen["income"][0]) / 0.2, 0, 1)
        return int(np.argmax(chances * (Pricing.PRICES - 300)))


class Queue(Simulator):
    """Stop a server, keep them all or start one, each minute. Rewards are costs in dollars."""

    length = 120

    def __init__(self) -> None:
        self.action_space = spaces.Discrete(3)
        self.observation_space = spaces.Dict(
            waiting=amount(), arrivals_per_minute=amount(), servers=amount(1, 12)
        )

    def start(self) -> None:
        self.waiting, self.servers, self.phase = 0, 6, self.np_random.uniform(0, 2 * np.pi)

    @property
    def rate(self) -> float:
        return float(3000 + 1800 * np.sin(self.phase + self.time / 15))

    def advance(self, action: int) -> float:
        self.servers = min(max(self.servers + int(action) - 1, 1), 12)
        jobs = self.waiting + int(self.np_random.poisson(self.rate))
        self.waiting = min(max(jobs - 500 * self.servers, 0), 20_000)
        return -0.002 * self.servers - 2e-6 * self.waiting

    def observe(self) -> Readings:
        return {
            "waiting": reading(self.waiting),
            "arrivals_per_minute": reading(self.rate),
            "servers": reading(self.servers),
        }

    @staticmethod
    def rule(seen: Readings) -> int:
        needed = round((seen["arrivals_per_minute"][0] + seen["waiting"][0]) / 500)
        return int(np.sign(needed - seen["servers"][0])) + 1


class Maintenance(Simulator):
    """Run a pump for another day, or service it. A breakdown is rare, and costs far more."""

    length = 100

    def __init__(self) -> None:
        self.action_space = spaces.Discrete(2)
        self.observation_space = spaces.Dict(
            vibration_metres=amount(), bearing_kelvin=amount(), pressure_pascals=amount()
        )

    def start(self) -> None:
        self.wear = self.np_random.uniform(0, 0.5)

    def advance(self, action: int) -> float:
        if action == 1:
            self.wear = 0.0
            return -2000
        self.wear += self.np_random.exponential(0.05)
        if self.wear > 1:
            self.wear = 0.0
            return -30_000
        return 800

    def observe(self) -> Readings:
        noise = self.np_random.normal(size=3)
        return {
            "vibration_metres": reading(2e-5 * (1 + self.wear + 0.02 * noise[0])),
            "bearing_kelvin": reading(330 + 15 * self.wear + 2 * noise[1]),
            "pressure_pascals": reading(4e5 + 1e4 * noise[2]),
        }

    @staticmethod
    def rule(seen: Readings) -> int:
        return int(seen["vibration_metres"][0] > 2e-5 * 1.7)
