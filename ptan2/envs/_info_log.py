"""Collecting what training envs say in the `info` of each episode's last step."""

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from gymnasium.envs.registration import EnvSpec

from ptan2._util._gym_types import Env, StepResult, Wrapper
from ptan2.envs._infos import SUCCESS, as_number, reported_number
from ptan2.envs._scores import LIFE_LOST


class InfoLog:
    """The means of `is_success`, and of further `keys`, over the episodes of the envs it watches.

    It takes the `info` of an episode's last step. Once any episode has reported `is_success`, one
    that does not has failed. A copy in another process keeps what it sees to itself.

    Attributes:
        episodes: How many it has seen in all.
    """

    def __init__(self, keys: Sequence[str] = ()) -> None:
        self._keys = [key for key in dict.fromkeys(keys) if key != SUCCESS]
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()
        self._reports_success = False
        self.episodes = 0

    def watch(self, env: Env) -> Env:
        """The env to play in place of this one. It acts and is saved exactly as this one."""
        return Watched(env, self)

    def add(self, info: Mapping[str, object]) -> None:
        """Count an episode that ended with this `info`."""
        success = reported_number(SUCCESS, info.get(SUCCESS))
        if not math.isnan(success):
            self._reports_success = True
            self._sums[SUCCESS] += success != 0
        self._counts[SUCCESS] += 1
        for key in self._keys:
            if not math.isnan(number := reported_number(key, info.get(key))):
                self._sums[key] += number
                self._counts[key] += 1
            elif info.get(key) is None and not self.episodes:
                others = ", ".join(str(name) for name in info if as_number(info[name]) is not None)
                warnings.warn(
                    f"The first episode ended with no {key!r} in its info. "
                    f"The numbers there are: {others or 'none'}.",
                    stacklevel=1,
                )
        self.episodes += 1

    def pop_means(self) -> dict[str, float]:
        """Each key's mean over the episodes that have reported it since the last call."""
        means = {key: self._sums[key] / count for key, count in self._counts.items()}
        if not self._reports_success:
            means.pop(SUCCESS, None)
        self._sums.clear()
        self._counts.clear()
        return means


class Watched(Wrapper):
    """A snapshot passes over it, so a checkpoint fits an env whether it is watched or not."""

    passes_actions = True

    def __init__(self, env: Env, log: InfoLog) -> None:
        super().__init__(env)
        self._log = log

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        return self.env.spec

    def step(self, action: object) -> StepResult:
        result = self.env.step(action)
        # A source names what is wrong with a result of any other form.
        ended = len(result) == 5 and (result[2] or result[3])
        if ended and not (info := result[4] or {}).get(LIFE_LOST):
            self._log.add(info)
        return result
