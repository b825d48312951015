"""Keeping the `info` of each env's latest step, which a source does not hand on."""

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium.vector import VectorEnv, VectorWrapper

from ptan2._util._gym_types import Info, StepResult, VecStepResult
from ptan2.envs._infos import reported_number


class LatestInfos:
    """Play `env` in place of the original, and ask `number` about the step that was just taken."""

    def __init__(self, env: Any) -> None:
        self.env: Any
        if isinstance(env, VectorEnv):
            self.env = _VectorTap(env)
        else:
            self.env = [_Tap(one) for one in (env if isinstance(env, Sequence) else [env])]

    def number(self, env: int, key: str) -> float:
        """That env's `info[key]`, or NaN if it has none."""
        if isinstance(self.env, _VectorTap):
            return reported_number(key, self.env.value_for(env, key))
        return reported_number(key, self.env[env].latest_info.get(key))


class _Tap:
    """Not a `gym.Wrapper`, since an env may be any object with `reset` and `step`."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.latest_info: Mapping[str, object] = {}

    def __getattr__(self, name: str) -> object:
        return getattr(self._env, name)

    def step(self, action: object) -> StepResult:
        result: StepResult = self._env.step(action)
        self.latest_info = dict(result[-1] or {})  # The reset that follows may reuse the dict.
        return result


class _VectorTap(VectorWrapper):
    _info: Info

    def step(self, actions: object) -> VecStepResult:
        result = self.env.step(actions)
        self._info = result[-1]
        return result

    def value_for(self, env: int, key: str) -> object:
        info = self._info
        if "env_id" in info and "_env_id" not in info:  # ALE may return only some of its envs.
            env = info["env_id"].tolist().index(env)
        if "_final_info" in info and info["_final_info"][env]:  # It has been reset already.
            info = info["final_info"]
        given = key in info and (f"_{key}" not in info or info[f"_{key}"][env])
        if not given:
            return None
        return info[key] if isinstance(info[key], Mapping) else info[key][env]
