"""Steppers for vector envs, which differ in when they reset an env and where its last step goes.

NEXT_STEP  the ending step returns the last observation; the step after it is only a reset
SAME_STEP  the ending step returns the new episode's observation, and the last is in `info`
DISABLED   the ending step returns the last observation, and resetting is left to us
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
from gymnasium import spaces
from gymnasium.vector import (
    AutoresetMode,
    SyncVectorEnv,
    VectorActionWrapper,
    VectorEnv,
    VectorWrapper,
)
from gymnasium.vector.utils import iterate

from ptan2._data._spaces import bytes_of, is_made_of_arrays
from ptan2._util._gym_types import Action, Observation
from ptan2._util._nest import map_leaves, snapshot, stack
from ptan2.collect._env_data import DataCheck, declared_space, name_of
from ptan2.collect._step import Step, VectorStep, as_step
from ptan2.collect._steppers import EnvLike, Envs, GymStepper, ListStepper
from ptan2.envs import LIFE_LOST, RAW_REWARD, SENT_ACTION, SHAPED_REWARD, score_of
from ptan2.errors import InputError


def stepper_for(env: Envs) -> GymStepper:
    if not isinstance(env, VectorEnv):
        return ListStepper(env)
    partial = getattr(env.unwrapped, "batch_size", env.num_envs) < env.num_envs
    return _PartialStepper(env) if partial else VectorStepper(env)


class _Outcome(NamedTuple):
    reached: Observation
    finals: dict[int, Observation]
    """The last observations of the envs whose place in `reached` is their next episode's."""
    rewards: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray
    scores: np.ndarray
    life_lost: np.ndarray
    info: dict[str, Any]


class VectorStepper(GymStepper):
    """The agent sees the env's own batch. The steps hold views of a private copy of it."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        name = f"The vector env {name_of(env)}"
        self._check = DataCheck(name, declared_space(env), batched=True)
        self._check_final = DataCheck(name, declared_space(env, "single_observation_space"))
        super().__init__([env], env.num_envs, [self._check, self._check_final])
        self._env, self._space = env, env.observation_space
        self._single_action_space = getattr(env, "single_action_space", None)
        # The attribute comes first: ALE overwrites the metadata that all vector envs share.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        if type(env.unwrapped).metadata is VectorEnv.metadata is env.unwrapped.metadata:
            mode = getattr(env.unwrapped, "autoreset_mode", None)
        self._mode = AutoresetMode(mode or AutoresetMode.NEXT_STEP)
        self.resetting = np.zeros(self.count, bool)
        # `observations`, in dicts and tuples that the agent cannot change.
        self._states: Observation = None
        self._latest_rows: tuple[Observation, list[Observation]] = None, []

    @property
    def observation_bytes(self) -> float:
        """The size that one env declares for an observation. It is infinite for text or objects."""
        space = getattr(self._env, "single_observation_space", None)
        return bytes_of(space) if space is not None and is_made_of_arrays(space) else math.inf

    def reset(self, seed: int | None) -> None:
        observations, info = self._env.reset(seed=seed)
        if isinstance(info, list):
            raise InputError("A vector env's info must be a dict. Leave DictInfoToList out.")
        self._observe(observations)
        self.resetting = np.zeros(self.count, bool)

    def step(self, actions: Action) -> list[Step]:
        return self.split(self.step_all(actions))

    def begin_step(self, actions: Action) -> None:
        """Give the next step's actions early to an env that can work on them in the background."""
        if hasattr(self._env, "begin_step"):
            self._env.begin_step(self._keep_actions(actions)[0])

    def step_all(self, actions: Action) -> VectorStep:
        """Like `step`, but the values stay in the batches in which they came."""
        states, valid = self._states, ~self.resetting
        actions, kept_actions = self._keep_actions(actions)
        outcome = self._move(actions)
        if SENT_ACTION in outcome.info:
            kept_actions = self._as_sent(kept_actions, outcome.info)
        if self._mode is AutoresetMode.NEXT_STEP:
            self.resetting = outcome.ended
        return self._vector_step(states, kept_actions, valid, outcome)

    def split(self, step: VectorStep) -> list[Step]:
        """The `Step` of each env."""
        states = self._rows_of(step.states)
        rewards, reached, terminated, ended, scores, life_lost = self._results(step)
        columns = (states, step.actions, rewards, reached, terminated, ended)
        rows = zip(*columns, self.waiting, step.valid.tolist(), scores, life_lost, strict=True)
        return list(map(as_step, rows))

    def step_arrays(self, actions: Action) -> Step:
        states, valid = self.observations, ~self.resetting
        actions = stack(actions) if isinstance(actions, list) else actions
        kept_actions = snapshot(actions)
        reached, finals, rewards, terminated, ended, scores, life_lost, info = self._move(actions)
        if SENT_ACTION in info:
            kept_actions = self._as_sent(kept_actions, info)
        if finals:
            reached = snapshot(reached)
            for i, final in finals.items():
                map_leaves(lambda column, value, i=i: column.__setitem__(i, value), reached, final)
        if self._mode is AutoresetMode.NEXT_STEP:
            self.resetting = ended
        transition: Any = (states, kept_actions, rewards, reached, terminated, ended)
        return Step._make((*transition, self.waiting, valid, scores, life_lost))

    def load_state_dict(self, state: list[Any]) -> None:
        super().load_state_dict(state)
        self._observe(self.observations)

    def _as_sent(self, actions: Action, info: Mapping[str, Any]) -> Action:
        """The actions that the env took, unless a wrapper numbers them differently from it."""
        env = self._env
        while isinstance(env, VectorWrapper):
            if isinstance(env, VectorActionWrapper):
                return actions
            env = env.env
        return np.where(info[f"_{SENT_ACTION}"], info[SENT_ACTION], actions)

    def _move(self, actions: Action) -> _Outcome:
        observations, rewards, terminated, truncated, info = self._step_env(actions)
        reached = self.observations = self._check.observation(observations)
        rewards, terminated = self._check.reward(np.asarray(rewards)), np.array(terminated, bool)
        ended = np.logical_or(terminated, truncated)
        life_lost, finals = np.zeros(len(ended), bool), {}
        if np.count_nonzero(ended):
            life_lost = _info_column(info, LIFE_LOST, life_lost)
            if self._mode is AutoresetMode.SAME_STEP:
                for i in ended.nonzero()[0]:
                    finals[i] = self._check_final.observation(info["final_obs"][i])
            elif self._mode is AutoresetMode.DISABLED:
                mask = {"reset_mask": ended.copy()}
                self.observations = self._check.observation(self._env.reset(options=mask)[0])
        scores = _scores(rewards, info)
        return _Outcome(reached, finals, rewards, terminated, ended, scores, life_lost, info)

    def _vector_step(
        self, states: Observation, actions: Action, valid: Any, outcome: _Outcome
    ) -> VectorStep:
        """Put the step together, and keep the new observations as the next step's states."""
        batch, finals, rewards, terminated, ended, scores, life_lost, _ = outcome
        reached = self._states = _own_containers(self._space, self.observations)
        if batch is not self.observations:
            reached = _own_containers(self._space, batch)
        return VectorStep(
            states, actions, rewards, reached, finals, terminated, ended, valid, scores, life_lost
        )

    def _results(self, step: VectorStep) -> tuple[list[Any], ...]:
        """Each env's reward, next state, terminated, ended, score and life lost, as lists."""
        reached = self._rows_of(step.reached).copy()
        for i, final in step.finals.items():
            reached[i] = final
        rewards = step.rewards.tolist() if step.rewards.ndim == 1 else list(step.rewards)
        scores = rewards if step.scores is step.rewards else step.score_rows()
        flags = (step.terminated.tolist(), step.ended.tolist())
        return rewards, reached, *flags, scores, step.life_lost.tolist()

    def _rows_of(self, batch: Observation) -> list[Observation]:
        """One step's next states are the following step's states, and stay the same objects."""
        if batch is not self._latest_rows[0]:
            self._latest_rows = batch, _rows(self._space, batch)
        return self._latest_rows[1]

    def _step_env(self, actions: Action) -> Any:
        core: Any = self._env.unwrapped
        if self._mode is not AutoresetMode.SAME_STEP or not isinstance(core, SyncVectorEnv):
            return self._env.step(actions)
        # It resets an env without copying its last observation, which the reset may overwrite.
        envs, core.envs = core.envs, list(map(cast(Any, _CopiesLastObservation), core.envs))
        try:
            return self._env.step(actions)
        finally:
            core.envs = envs

    def _observe(self, observations: Observation) -> None:
        self.observations = self._check.observation(observations)
        self._states = _own_containers(self._space, self.observations)

    def _keep_actions(self, actions: Action) -> tuple[Action, Action]:
        """The actions as the env takes them, and a copy that has a row for each env."""
        kept = snapshot(actions)
        if type(kept) is not np.ndarray:
            kept = _rows(self._env.action_space, kept)
        if len(kept) != len(self.waiting):
            raise InputError(f"The agent gave {len(kept)} actions for {len(self.waiting)} envs.")
        if isinstance(actions, list) and self._env.action_space.shape is not None:
            actions = np.asarray(actions)
        elif isinstance(actions, list) and is_made_of_arrays(self._single_action_space):
            actions = stack(actions)  # A dict or tuple for each env becomes one of arrays.
        return actions, kept


class _PartialStepper(VectorStepper):
    """ALE with `batch_size < num_envs`: a step returns whichever envs finished first."""

    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self._sent: dict[int, tuple[Observation, Action]] = {}

    def reset(self, seed: int | None) -> None:
        if self.observations is not None:
            raise InputError("ALE cannot reset envs that are in mid-step. Make a new env.")
        observations, info = self._env.reset(seed=seed)
        self._observe(observations)
        self.waiting = info["env_id"].tolist()

    def step(self, actions: Action) -> list[Step]:
        actions, kept_actions = self._keep_actions(actions)
        sent = zip(self._rows_of(self._states), kept_actions, strict=True)
        self._sent.update(zip(self.waiting, sent, strict=True))
        outcome = self._move(actions)
        self.waiting = outcome.info["env_id"].tolist()
        # The states and actions of the envs that came back are in `_sent`.
        results = self._results(self._vector_step(None, None, None, outcome))
        steps: list[Step] = []
        for i, reward, reached, terminated, ended, score, life_lost in zip(
            self.waiting, *results, strict=True
        ):
            valid = i in self._sent and not self.resetting[i]
            state, action = self._sent.get(i, (None, None))
            self.resetting[i] = ended and self._mode is AutoresetMode.NEXT_STEP
            steps.append(
                Step(state, action, reward, reached, terminated, ended, i, valid, score, life_lost)
            )
        return steps

    def step_arrays(self, actions: Action) -> Step:
        raise InputError("Rollouts need every env to step at once. Leave ALE's batch_size out.")


class _CopiesLastObservation:
    """Wraps an env so that the last observation of each episode is a copy."""

    def __init__(self, env: EnvLike) -> None:
        self._env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, action: Action) -> tuple[object, ...]:
        result = self._env.step(action)
        return (snapshot(result[0]), *result[1:]) if result[2] or result[3] else result


def _rows(space: Any, batch: Any) -> list[Any]:
    return list(batch if isinstance(batch, np.ndarray | list) else iterate(space, batch))


def _own_containers(space: object, batch: Observation) -> Observation:
    """The same arrays in new dicts and tuples, whose keys are in the order of `_rows`."""
    if isinstance(batch, np.ndarray):
        return batch
    if isinstance(space, spaces.Dict) and isinstance(batch, Mapping):
        return {key: _own_containers(part, batch[key]) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple) and isinstance(batch, tuple) and len(batch) == len(space):
        return tuple(map(_own_containers, space.spaces, batch))
    return batch


def _scores(rewards: np.ndarray, info: Mapping[str, Any]) -> np.ndarray:
    """`envs.score_of` for each env of a vector env's step."""
    if RAW_REWARD not in info and RAW_REWARD not in info.get("final_info", ()):
        return rewards
    raw, shaped = (_info_column(info, key, rewards) for key in (RAW_REWARD, SHAPED_REWARD))
    if np.array_equal(rewards, shaped):
        return np.array(raw)
    rows = zip(rewards, raw, shaped, strict=True)
    return np.array([score_of(now, {RAW_REWARD: a, SHAPED_REWARD: b}) for now, a, b in rows])


def _info_column(info: Mapping[str, Any], key: str, default: np.ndarray) -> np.ndarray:
    """A column of a vector env's info. Rows that were reset at once have theirs in `final_info`."""
    column = default
    for part in (info, info.get("final_info", {})):
        if key in part:
            column = np.where(part.get(f"_{key}", True), part[key], column)
    return column
