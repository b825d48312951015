"""MinAtar (Young and Tian 2019): five Atari games in miniature, on boards of 10×10 cells."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ptan2._util import _checks
from ptan2._util._gym_types import Info

_GAMES = {
    "Asterix": "asterix",
    "Breakout": "breakout",
    "Freeway": "freeway",
    "Seaquest": "seaquest",
    "SpaceInvaders": "space_invaders",
}
_CELL_PIXELS = 24


def register_minatar() -> None:
    """Register the package's usual ids, but for any that a program has registered itself."""
    for name, game in _GAMES.items():
        for version, minimal in (("v0", False), ("v1", True)):
            if (env_id := f"MinAtar/{name}-{version}") not in gym.registry:
                settings = {"game": game, "use_minimal_action_set": minimal}
                gym.register(env_id, f"{__name__}:MinAtar", kwargs=settings)


class MinAtar(gym.Env[np.ndarray, np.int64]):
    """One game. An observation is [C, 10, 10], with a plane of booleans for each kind of object.

    The package has a Gymnasium env too, which does not suit us in three ways. Its planes come last,
    and Seaquest's ten could not be told from its rows. Its frames are floats, which no video takes.
    And a sticky action can outlast its reset, so a seed does not fix an episode.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        game: str,
        use_minimal_action_set: bool = False,
        sticky_action_prob: float = 0.1,
        difficulty_ramping: bool = True,
        render_mode: str | None = None,
    ) -> None:
        minatar = _checks.import_extra("minatar", "A MinAtar game", "minatar")
        sticky = _checks.fraction("sticky_action_prob", sticky_action_prob)
        self._game = minatar.Environment(game, sticky, difficulty_ramping)
        every_action = range(self._game.num_actions())
        self._actions = self._game.minimal_action_set() if use_minimal_action_set else every_action
        self.action_space = spaces.Discrete(len(self._actions))
        self.observation_space = spaces.Box(0, 1, self._observe().shape, np.bool_)
        self.render_mode = render_mode

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        if seed is not None:
            self._game.seed(seed % 2**32)
        self._game.last_action = 0
        self._game.reset()
        return self._observe(), {}

    def step(self, action: int | np.int64) -> tuple[np.ndarray, float, bool, bool, Info]:
        reward, terminated = self._game.act(self._actions[action])
        return self._observe(), float(reward), bool(terminated), False, {}

    def render(self) -> Any:
        """Each kind of object has a colour of its own, on black."""
        from matplotlib import colormaps  # It is slow to import.

        frame = np.zeros((10, 10, 3), np.uint8)
        for kind, plane in enumerate(self._observe()):
            frame[plane] = colormaps["tab10"](kind, bytes=True)[:3]
        return frame.repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)

    def _observe(self) -> np.ndarray:
        return np.ascontiguousarray(self._game.state().transpose(2, 0, 1), dtype=bool)
