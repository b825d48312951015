"""Many copies of an Atari game, emulated and preprocessed in ALE's C++ threads."""

import inspect
from typing import Any, cast

import numpy as np
from ale_py import Action
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode, VectorWrapper
from numpy.typing import ArrayLike

from ptan2._util import _sizes
from ptan2._util._gym_types import Info, ResetResult, VecStepResult
from ptan2.envs._atari import FRAME_SKIP, steps_to_fire
from ptan2.envs._scores import LIFE_LOST, RAW_REWARD, SENT_ACTION, SHAPED_REWARD
from ptan2.errors import InputError

# ALE takes 32-bit seeds and gives env i the seed + i.
_SEED_LIMIT = 2**31 - 2**16
_SET_HERE = {"batch_size", "autoreset_mode", "reward_clipping", "life_loss_info"}


class AtariGames(VectorWrapper):
    """`AtariVectorEnv` with reward clipping and life loss done here, so that scores stay real.

    ALE's own clipping hides the raw reward, and its `episodic_life` restarts the whole game.
    Here a lost life ends the learner's episode only. The step after it is FIRE, in games that
    have it, as some wait for that for ever; `fire_after_life` does so even without `episodic_life`.
    With sticky actions, which can swallow a press, FIRE lasts a few steps and opens each game too.
    Records hold the action that was sent. Other arguments go to `AtariVectorEnv`.
    """

    def __init__(
        self,
        game: str,
        num_envs: int,
        episodic_life: bool = True,
        clip_reward: bool = True,
        *,
        fire_after_life: bool = True,
        **ale_options: Any,
    ) -> None:
        known = inspect.signature(AtariVectorEnv).parameters.keys() - _SET_HERE
        if unknown := sorted(ale_options.keys() - known):
            raise InputError(f"The Atari vector env takes no argument {unknown[0]!r}.")
        env = AtariVectorEnv(
            game,
            _sizes.limited("num_envs", num_envs, _sizes.ENVS),
            batch_size=0,
            autoreset_mode=AutoresetMode.SAME_STEP,
            reward_clipping=False,
            episodic_life=False,
            life_loss_info=False,
            **ale_options,
        )
        super().__init__(env)
        self._episodic_life, self._clip_reward = episodic_life, clip_reward
        actions = list(env.ale.get_action_set())
        self._fire = actions.index(Action.FIRE) if Action.FIRE in actions else None
        self._lives = np.zeros(num_envs, int)
        sticky = ale_options.get("repeat_action_probability", 0.0)
        fires = steps_to_fire(sticky, ale_options.get("frameskip", FRAME_SKIP))
        self._fires_per_life = fires if fire_after_life or episodic_life else 0
        # ALE opens a game with one frame of FIRE, which is enough only without sticky actions.
        again = sticky > 0 and ale_options.get("use_fire_reset", True)
        self._fires_per_game = fires if again else 0
        self._fires_due = np.zeros(num_envs, int)
        self._ale = env
        # While a step is being emulated: the actions asked for, and the info on those sent.
        self._begun: tuple[np.ndarray, Info] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, object] | None = None
    ) -> ResetResult:
        self._drop_begun_step()
        seed = seed % _SEED_LIMIT if isinstance(seed, int) else seed
        observations, info = self.env.reset(seed=seed, options=options)
        self._lives = info["lives"].copy()
        self._fires_due[:] = self._fires_per_game
        return observations, info

    def begin_step(self, actions: ArrayLike) -> None:
        """Start to emulate a step, and return at once. `step` must follow, with the same actions.

        The caller is free to learn in between, while ALE's threads work on other cores.
        """
        if self._begun is not None:
            raise InputError("These games are in mid-step already. Call step() first.")
        asked = actions = np.array(actions)
        sent = {}
        if self._fire is not None and self._fires_due.any():
            forced = self._fires_due > 0
            actions = np.where(forced, self._fire, actions)
            sent = {SENT_ACTION: actions, f"_{SENT_ACTION}": forced}
            self._fires_due -= forced
        # Noted first, as Ctrl-C may come as `send` returns. ALE crashes on a reset in mid-step.
        self._begun = asked, sent
        try:
            self._ale.send(actions)
        except Exception:  # It has refused the actions.
            self._begun = None
            raise

    def step(self, actions: ArrayLike) -> VecStepResult:
        if self._begun is None:
            self.begin_step(actions)
        asked, sent = cast(tuple[np.ndarray, Info], self._begun)
        if not np.array_equal(actions, asked):
            raise InputError("step() was given other actions than begin_step() began with.")
        self._begun = None
        observations, raw, terminated, truncated, info = self._ale.recv()
        raw = raw.astype(np.float64)
        rewards = raw.clip(-1, 1) if self._clip_reward else raw.copy()
        over = terminated | truncated
        life_lost = (info["lives"] < self._lives) & ~over
        self._lives = info["lives"].copy()
        self._fires_due[life_lost] = self._fires_per_life
        self._fires_due[over] = self._fires_per_game
        info = {**info, **sent, RAW_REWARD: raw, SHAPED_REWARD: rewards.copy()}
        if self._episodic_life and life_lost.any():
            final = observations.copy()
            if over.any():
                final[over] = info["final_obs"][over]
            info |= {"final_obs": final, LIFE_LOST: life_lost}
            terminated = terminated | life_lost
        return observations, rewards, terminated, truncated, info

    def close(self, **kwargs: object) -> None:
        self._drop_begun_step()
        super().close(**kwargs)

    def _drop_begun_step(self) -> None:
        if self._begun is not None:
            self._begun = None
            self._ale.recv()
