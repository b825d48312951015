"""Many copies of an Atari game, emulated and preprocessed in ALE's C++ threads."""

from typing import Any

import numpy as np
from ale_py import Action
from ale_py.vector_env import AtariVectorEnv
from gymnasium.vector import AutoresetMode, VectorWrapper

from ptan2 import _checks
from ptan2.envs._scores import LIFE_LOST, RAW_REWARD, SHAPED_REWARD

# ALE takes 32-bit seeds and gives env i the seed + i.
_SEED_LIMIT = 2**31 - 2**16


class AtariGames(VectorWrapper):
    """`AtariVectorEnv` with reward clipping and life loss done here, so that scores stay real.

    ALE's own clipping hides the raw reward, and its `episodic_life` restarts the whole game.
    Here a lost life ends the learner's episode only. The step after it is always FIRE, in
    games that have it, as some wait for that for ever. Other arguments go to `AtariVectorEnv`.
    """

    def __init__(
        self,
        game: str,
        num_envs: int,
        episodic_life: bool = True,
        clip_reward: bool = True,
        **ale_options: Any,
    ) -> None:
        env = AtariVectorEnv(
            game,
            _checks.count("num_envs", num_envs),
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
        self._life_lost = np.zeros(num_envs, bool)

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        seed = seed % _SEED_LIMIT if isinstance(seed, int) else seed
        observations, info = self.env.reset(seed=seed, options=options)
        self._lives = info["lives"].copy()
        self._life_lost[:] = False
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._fire is not None and self._life_lost.any():
            actions = np.where(self._life_lost, self._fire, actions)
        observations, raw, terminated, truncated, info = self.env.step(np.asarray(actions))
        raw = raw.astype(np.float64)
        rewards = raw.clip(-1, 1) if self._clip_reward else raw.copy()
        over = terminated | truncated
        self._life_lost = (info["lives"] < self._lives) & ~over
        self._lives = info["lives"].copy()
        info = {**info, RAW_REWARD: raw, SHAPED_REWARD: rewards.copy()}
        if self._episodic_life and self._life_lost.any():
            final = observations.copy()
            if over.any():
                final[over] = info["final_obs"][over]
            info |= {"final_obs": final, LIFE_LOST: self._life_lost.copy()}
            terminated = terminated | self._life_lost
        return observations, rewards, terminated, truncated, info
