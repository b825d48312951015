"""Things to control by a dial, in their natural units. Each comes with a good rule."""

import numpy as np
from gymnasium import spaces

from unseen.operations import Readings, Simulator, amount, reading


class Battery(Simulator):
    """Charge or discharge 2,000 kWh at up to 500 kW, by the hour's price. Rewards are euros."""

    length = 72

    def __init__(self) -> None:
        self.action_space = amount(-500, 500)
        self.observation_space = spaces.Dict(
            charge_kwh=amount(0, 2000), euros_per_mwh=amount(-np.inf), hour=amount(0, 23)
        )

    def start(self) -> None:
        self.charge, self.price = self.np_random.uniform(0, 1000), 90.0

    def advance(self, action: np.ndarray) -> float:
        stored = float(np.clip(action[0], -self.charge, 2000 - self.charge))
        self.charge += stored
        bought = stored / 0.95 if stored > 0 else stored * 0.95
        cost = bought * self.price / 1000
        self.price = 90 - 50 * np.sin((self.time + 1) * np.pi / 12) + self.np_random.normal(0, 5)
        return -cost

    def observe(self) -> Readings:
        return {
            "charge_kwh": reading(self.charge),
            "euros_per_mwh": reading(self.price),
            "hour": reading(self.time % 24),
        }

    @staticmethod
    def rule(seen: Readings) -> np.ndarray:
        hour = seen["hour"][0]
        return reading(500 if 4 <= hour < 8 else -500 if 16 <= hour < 20 else 0)


class Dosing(Simulator):
    """Choose the grams of chlorine for one tank of water. The reward is a percentage of purity."""

    length = 1

    def __init__(self) -> None:
        self.action_space = amount(0, 400)
        self.observation_space = spaces.Dict(litres=amount(), grams_per_litre=amount())

    def start(self) -> None:
        self.litres = self.np_random.uniform(20_000, 80_000)
        self.need = self.np_random.uniform(0.001, 0.004)

    def advance(self, action: np.ndarray) -> float:
        return float(100 - abs(action[0] - self.litres * self.need) / 20)

    def observe(self) -> Readings:
        return {"litres": reading(self.litres), "grams_per_litre": reading(self.need)}

    @staticmethod
    def rule(seen: Readings) -> np.ndarray:
        return reading(seen["litres"][0] * seen["grams_per_litre"][0])


class Thermostat(Simulator):
    """Heat a room with up to 6,000 watts, for a quarter of an hour at a time."""

    length = 96

    def __init__(self) -> None:
        self.action_space = amount(0, 6000)
        self.observation_space = spaces.Dict(
            inside_kelvin=amount(), outside_kelvin=amount(), wanted_kelvin=amount()
        )

    def start(self) -> None:
        self.inside, self.outside, self.wanted = self.np_random.uniform(
            (286, 268, 290), (296, 286, 296)
        )

    def advance(self, action: np.ndarray) -> float:
        watts = float(action[0])
        self.inside += (watts - 150 * (self.inside - self.outside)) / 3000
        self.outside += self.np_random.normal(0, 0.2)
        return float(-abs(self.inside - self.wanted) - watts / 50_000)

    def observe(self) -> Readings:
        return {
            "inside_kelvin": reading(self.inside),
            "outside_kelvin": reading(self.outside),
            "wanted_kelvin": reading(self.wanted),
        }

    @staticmethod
    def rule(seen: Readings) -> np.ndarray:
        inside, outside, wanted = (seen[f"{one}_kelvin"] for one in ("inside", "outside", "wanted"))
        watts: np.ndarray = np.clip(150 * (inside - outside) + 3000 * (wanted - inside), 0, 6000)
        return watts


class Reservoir(Simulator):
    """Release up to 60 m³/s for a day. A full lake gives more power, and a flood costs dearly."""

    length = 100
    FULL = 5e7  # Cubic metres.
    DAY = 86_400  # Seconds.

    def __init__(self) -> None:
        self.action_space = amount(0, 60)
        self.observation_space = spaces.Dict(volume=amount(0, self.FULL), inflow=amount())

    def start(self) -> None:
        self.volume, self.inflow = self.np_random.uniform(0.3, 0.9) * self.FULL, 25.0

    def advance(self, action: np.ndarray) -> float:
        self.volume += self.inflow * self.DAY
        released = min(float(action[0]) * self.DAY, self.volume)
        spilled = max(self.volume - released - self.FULL, 0)
        self.volume -= released + spilled
        self.inflow = 25 * (self.inflow / 25) ** 0.8 * self.np_random.lognormal(0, 0.2)
        return 0.02 * released * (0.3 + 0.7 * self.volume / self.FULL) - 0.1 * spilled

    def observe(self) -> Readings:
        return {"volume": reading(self.volume), "inflow": reading(self.inflow)}

    @staticmethod
    def rule(seen: Readings) -> np.ndarray:
        surplus = (seen["volume"] - 0.95 * Reservoir.FULL) / Reservoir.DAY
        release: np.ndarray = np.clip(seen["inflow"] + surplus, 0, 60)
        return release
