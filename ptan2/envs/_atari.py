"""The standard Atari preprocessing (Mnih et al. 2015), for a single env."""

import math

import numpy as np
from gymnasium import spaces

from ptan2._util import _checks, _sizes
from ptan2._util._gym_types import Env, Info, ResetResult, StepResult, Wrapper
from ptan2.envs._scores import LIFE_LOST, RAW_REWARD, SHAPED_REWARD
from ptan2.envs._wrappers import BufferWrapper, ClipReward

FRAME_SKIP = 4
_NOOP = 0
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CHANCE_OF_A_LOST_FIRE = 1e-6
_LONGEST_FIRE = 60


def steps_to_fire(sticky: float, frames_per_step: int) -> int:
    """For how many steps FIRE must be held, if each frame ignores it with the chance `sticky`."""
    frames = 1
    while sticky**frames > _CHANCE_OF_A_LOST_FIRE and frames < _LONGEST_FIRE:
        frames += 1
    return math.ceil(frames / frames_per_step)


def wrap_atari(
    env: Env,
    stack_frames: int = 4,
    episodic_life: bool = True,
    clip_reward: bool = True,
    noop_max: int = 30,
    size: int = 84,
    fire_after_life: bool = True,
    fire_at_start: bool = True,
) -> Env:
    """An ALE env as DQN sees it. Sources report its whole games and their unclipped scores.

    Each action is held for four frames. Pixels become uint8 [stack_frames, size, size], and
    RAM (`obs_type="ram"`) becomes uint8 [stack_frames, 128].

    Args:
        episodic_life: A lost life ends the learner's episode, without restarting the game.
        noop_max: Each game starts with up to this many idle frames, so that games differ.
        fire_after_life: Press FIRE after a lost life even without `episodic_life`, as some games
            wait for it for ever.
        fire_at_start: Press FIRE to open each game.
    """
    pixels = len(env.observation_space.shape or ()) > 1
    skips_already = getattr(env.unwrapped, "_frameskip", 1) != 1
    repeat = 1 if skips_already else FRAME_SKIP
    env = _Game(env, repeat, noop_max, episodic_life, fire_after_life, fire_at_start, pool=pixels)
    env = _Frame(env, _sizes.limited("size", size, _sizes.FRAME_SIDE) if pixels else None)
    return BufferWrapper(ClipReward(env) if clip_reward else env, stack_frames)


class _Game(Wrapper):
    """The flow of a game: how it starts, how long an action lasts, and what a lost life means."""

    def __init__(
        self,
        env: Env,
        repeat: int,
        noop_max: int,
        episodic_life: bool,
        refire: bool,
        fire_at_start: bool,
        pool: bool,
    ) -> None:
        super().__init__(env)
        self._repeat, self._episodic_life, self._pool = repeat, episodic_life, pool
        noop_max = _checks.count("noop_max", noop_max, minimum=0)
        self._noops = math.ceil(noop_max * repeat / FRAME_SKIP)  # In steps of the inner env.
        meanings: list[str] = getattr(env.unwrapped, "get_action_meanings", list)()
        self._fire = [meanings.index("FIRE")] if "FIRE" in meanings else []
        self._first_fire = self._fire if fire_at_start else []
        self._fire_steps = repeat
        if (ale := getattr(env.unwrapped, "ale", None)) is not None:
            skip = np.min(getattr(env.unwrapped, "_frameskip", 1))  # It may be a range.
            sticky = ale.getFloat("repeat_action_probability")
            self._fire_steps *= steps_to_fire(sticky, repeat * int(skip))
        self._watches_lives = episodic_life or refire
        self._lives = 0
        self._unreported = 0.0  # Points scored by the no-ops and the first FIRE.
        self._next_life: ResetResult | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> ResetResult:
        next_life, self._next_life = self._next_life, None
        if next_life is not None and seed is None:
            return next_life
        # A game can end while it is being started. The last try starts it with no steps at all.
        for may_step in (*[True] * 10, False):
            observation, info = self.env.reset(seed=seed, options=options)
            seed, self._unreported, over = None, 0.0, False
            for action, frames in self._opening() if may_step else ():
                observation, reward, terminated, truncated, info = self._hold(action, frames)
                self._unreported += reward
                if over := terminated or truncated:
                    break
            if not over:
                break
        self._lives = self._lives_in(info)
        return observation, info

    def step(self, action: object) -> StepResult:
        observation, reward, terminated, truncated, info = self._hold(action, self._repeat)
        score, self._unreported, self._next_life = reward + self._unreported, 0.0, None
        over = terminated or truncated
        if self._watches_lives and not over and self._lives_in(info) < self._lives:
            # Start the next life now, to know by this step's end whether the game survives it.
            first, bonus, ended = observation, 0.0, [False, False]
            for fire in self._fire:
                first, bonus, *ended, info = self._hold(fire, self._fire_steps)
                score, over = score + bonus, any(ended)
            if self._episodic_life:
                terminated, self._next_life = True, None if over else (first, info)
            else:
                observation, reward, (terminated, truncated) = first, reward + bonus, ended
        self._lives = self._lives_in(info)
        notes = {
            RAW_REWARD: np.float64(score),
            SHAPED_REWARD: reward,
            LIFE_LOST: self._next_life is not None,
        }
        return observation, reward, terminated, truncated, {**info, **notes}

    def _opening(self) -> list[tuple[int, int]]:
        noops = [(_NOOP, int(self.np_random.integers(self._noops)) + 1)] if self._noops else []
        return noops + [(fire, self._fire_steps) for fire in self._first_fire]

    def _hold(self, action: object, frames: int) -> StepResult:
        total, screens = 0.0, []
        for _ in range(frames):
            screen, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            screens.append(screen)
            if terminated or truncated:
                break
        if self._pool and len(screens) > 1:  # Some sprites are drawn on every other frame only.
            screen = np.maximum(screens[-2], screen)
        return screen, total, terminated, truncated, info

    def _lives_in(self, info: Info) -> int:
        ale = getattr(self.env.unwrapped, "ale", None)
        return int(info.get("lives", 0) if ale is None else ale.lives())


class _Frame(Wrapper):
    """One frame of a stack: the screen in grey at `size`×`size`, or RAM as it is."""

    def __init__(self, env: Env, size: int | None) -> None:
        super().__init__(env)
        shape = env.observation_space.shape or ()
        self._taps = [_area_taps(side, size) for side in shape[:2]] if size else []
        shape = (size, size) if size else shape
        self.observation_space = spaces.Box(0, 255, (1, *shape), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> ResetResult:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._frame(observation), info

    def step(self, action: object) -> StepResult:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._frame(observation), reward, terminated, truncated, info

    def _frame(self, observation: np.ndarray) -> np.ndarray:
        if not self._taps:
            return observation[None]
        image = observation
        for pixels, shares in self._taps:  # Shrink the first axis and swap the two, twice over.
            image = np.einsum("ot,oti...->io...", shares, image[pixels].astype(np.float32))
        if image.ndim == 3:
            image = image.dot(_LUMA) if image.shape[2] == 3 else image[..., 0]
        return image.round().astype(np.uint8)[None]


def _area_taps(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """The source pixels under each target pixel, and the share of it that each covers.

    This is the resizing of ALE's vector env, so a policy trained there can be watched here.
    """
    scale = source / target
    starts = np.arange(target)[:, None] * scale
    pixels = starts.astype(int) + np.arange(math.ceil(scale) + 1)
    overlap = np.minimum(pixels + 1, starts + scale) - np.maximum(pixels, starts)
    return pixels.clip(max=source - 1), (overlap.clip(min=0) / scale).astype(np.float32)
