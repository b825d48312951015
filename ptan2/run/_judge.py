"""How a run measures its policy."""

from typing import Any

import torch
from gymnasium import spaces
from torch import nn

from ptan2 import envs
from ptan2.evaluate import Policy, play_episodes
from ptan2.run._config import RunConfig, seed_for

_LONGEST_ATARI_GAME = 27_000
# A greedy agent in a deterministic game can fall into a loop, such as a rally that never ends.
_ATARI_PATIENCE = 1500
# For envs that have no time limit of their own, such as CliffWalking.
_LONGEST_EPISODE = 2000


class Judge:
    """Plays whole games with real rewards, on envs of its own."""

    def __init__(
        self, config: RunConfig, env_options: dict[str, Any], example: Any, device: torch.device
    ) -> None:
        self._config, self._env_options, self._device = config, env_options, device
        self._envs: Any = None
        self._continuous = isinstance(example.action_space, spaces.Box)
        self._patience = _ATARI_PATIENCE if envs.is_atari(config.env) else None
        self.pass_mark = config.pass_mark
        if envs.is_atari(config.env):
            # An emulator is slow to start, so fewer of them play more games each.
            self._count, self.max_steps = 10, _LONGEST_ATARI_GAME
        else:
            self._count, self.max_steps = 20, example.spec.max_episode_steps or _LONGEST_EPISODE
            if self.pass_mark is None:
                self.pass_mark = example.spec.reward_threshold
        # The evaluation that stops a run.
        self.goal = None if self.pass_mark is None else self.pass_mark + config.pass_margin

    def policy(self, net: nn.Module) -> Policy:
        return Policy(net, self._env_options, self._device, self._continuous)

    def scores(self, policy: Policy, purpose: str) -> list[float]:
        """Each `purpose` has its own seeds."""
        episodes, seed = self._config.eval_episodes, seed_for(self._config, purpose)
        if self._envs is None:
            self._envs = envs.make_many(count=min(self._count, episodes), **self._env_options)
        return play_episodes(
            self._envs, policy.agent, episodes, seed, self.max_steps, self._patience
        )

    def close(self) -> None:
        for env in self._envs if isinstance(self._envs, list) else filter(None, [self._envs]):
            env.close()
        self._envs = None
