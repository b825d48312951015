"""An agent playing envs: the base of every source."""

import contextlib
import warnings
from collections.abc import Callable, Iterable
from operator import add
from typing import Any, cast

import numpy as np

from ptan2._data._protocols import State
from ptan2._data._state import RESTART_WARNING, pack, restore, state_of, unpack
from ptan2._util import _checks, _nest
from ptan2._util._gym_types import Action, Observation
from ptan2.agent import BaseAgent
from ptan2.collect._env_data import BadData, DataCheck, action_space_of
from ptan2.collect._step import Step, VectorStep
from ptan2.collect._steppers import Envs, GymStepper, Stepper
from ptan2.collect._vector_steppers import stepper_for
from ptan2.errors import DivergedError, InputError

Shaper = Callable[[Observation, Action, np.ndarray, Observation], np.ndarray]
"""A function for reward shaping, which a source takes as `shaper=`.

It is given the (states, actions, rewards, next states) of B steps, and returns the B rewards that
the learner is to see in place of the env's.
"""


class EpisodeLog:
    """Holds the scores and lengths of finished games until a handler or your loop asks for them.

    A game is one episode, unless the env ends an episode at each lost life. Derive from this class
    for a source that does its own playing, and count its steps in `env_steps`.
    """

    def __init__(self) -> None:
        self.total_rewards: list[float] = []
        self.total_steps: list[int] = []

    def log_episodes(self, episodes: Iterable[tuple[float, int]]) -> None:
        """Report the (score, length) of some games that have finished."""
        for reward, steps in episodes:
            self.total_rewards.append(reward)
            self.total_steps.append(steps)

    def pop_total_rewards(self) -> list[float]:
        """The scores of the games that have finished since the last pop."""
        rewards, self.total_rewards, self.total_steps = self.total_rewards, [], []
        return rewards

    def pop_rewards_steps(self) -> list[tuple[float, int]]:
        """The (score, length) of each game that has finished since the last pop."""
        episodes = list(zip(self.total_rewards, self.total_steps, strict=True))
        self.total_rewards, self.total_steps = [], []
        return episodes


class Player(EpisodeLog):
    """The base of a source. It asks the agent for actions, steps the envs, and keeps the scores.

    To write a source, derive from it and write an `__iter__` that calls `step_envs` and yields
    what you make of the steps. Handlers, buffers and checkpoints then take it as they do ours.

    An exception from an env, or the refusal of what it gave, ends the open episodes of all the
    envs: they count as truncated, and their scores are not reported. An exception from the agent
    leaves them open. After either, the source can be saved, and can go on.

    Args:
        env: An env, a list of envs, a vector env in any autoreset mode, or a `Stepper`.
        env_seed: Env i gets `env_seed + i` at its first reset.
        shaper: A function that replaces the rewards that the learner sees. See `Shaper`.

    Attributes:
        env_steps: Steps taken so far over all envs. A step that only resets an env does not count.
        agent_states: The agent's state for each env.
        open_scores: The score so far of the game that each env is playing.
        open_lengths: The number of steps so far in that game.
        episodes_open: False if the next step will start a new episode in every env. That is so at
            first, after `reset`, after an exception from an env, and after loading a state that
            could not include the envs.
    """

    def __init__(
        self, env: Envs, agent: BaseAgent, env_seed: int | None = None, shaper: Shaper | None = None
    ) -> None:
        super().__init__()
        self.env = env
        if isinstance(env, Stepper):
            self._stepper = env
            self.pool: list[Any] = [env]
            # Our own steppers check each value as they copy it. This is for any other.
            self._own_check: DataCheck | None = DataCheck(f"The stepper {type(env).__name__}")
            self._data_checks = [self._own_check]
        else:
            self._stepper = stepper = stepper_for(env)
            self.pool, self._own_check = stepper.envs, None
            self._data_checks = stepper.checks
        if hasattr(type(agent), "numbered_as"):  # A policy's, whose env may have been renumbered.
            agent = cast(Any, agent).numbered_as(action_space_of(env))
        self.agent, self._shaper = agent, shaper
        self.env_seed = None if env_seed is None else _checks.count("env_seed", env_seed, 0)
        self.env_steps = 0
        self._begin(self.env_seed)

    def reset(self) -> None:
        """Drop the open episodes. The next step resets every env, with `env_seed`."""
        self._begin(self.env_seed)

    def _begin(self, seed: int | None) -> None:
        self._drop_episodes(seed)
        self._interrupted = False

    def _drop_episodes(self, seed: int | None) -> None:
        count = self._stepper.count
        self.agent_states = [self.agent.initial_state() for _ in range(count)]
        self.open_scores: list[float] = [0.0] * count
        self.open_lengths = [0] * count
        self.episodes_open, self._seed = False, seed

    def step_envs(self) -> list[Step]:
        """Ask the agent for actions, step the envs once, and return the valid steps.

        The steps hold the shaper's rewards, if there is a shaper.
        """
        actions = self._act()
        try:
            steps = self._stepper.step(actions)
            if self._own_check is not None:
                self._check_own([step for step in steps if step.valid])
            return self._accept(steps)
        except BaseException as error:
            self._step_failed(error)
            raise

    def _step_failed(self, error: BaseException) -> None:
        """Keep the steps that were whole before the error, and end the open episodes."""
        taken: list[Step] = []
        with contextlib.suppress(Exception):  # A failing shaper must not hide the first error.
            taken = self._accept(self._recover_steps())
        self._cut_episodes(taken)
        self._end_after(error)

    def _accept(self, new_steps: list[Step]) -> list[Step]:
        """Count and score the valid steps, and return them with the shaper's rewards."""
        scores, lengths, steps = self.open_scores, self.open_lengths, []
        for step in new_steps:
            env, ended, score = step.env, step.ended, step.score
            if ended or not step.valid:
                self.agent_states[env] = self.agent.initial_state()
                if not step.valid:
                    continue
            steps.append(step)
            scores[env] = scores[env] + (step.reward if score is None else score)
            lengths[env] += 1
            if ended and not step.life_lost:
                self.finish_game(env)
        self.env_steps += len(steps)
        if self._shaper is not None and steps:
            transitions = [(s.state, s.action, s.reward, s.next_state) for s in steps]
            try:
                rewards = self._shaped(*map(_nest.stack, zip(*transitions, strict=True)))
            except BaseException:
                self.env_steps -= len(steps)  # No record will be made of them.
                raise
            pairs = zip(steps, rewards.tolist(), strict=True)
            return [step._replace(reward=reward) for step, reward in pairs]
        return steps

    def _accept_all(self, step: VectorStep) -> None:
        """`_accept` for a step of a whole vector env, where there is no shaper."""
        valid, life_lost = step.valid.tolist(), step.life_lost.tolist()
        old_scores, scores = self.open_scores, list(map(add, self.open_scores, step.score_rows()))
        self.open_scores, self.open_lengths = scores, list(map(add, self.open_lengths, valid))
        self.env_steps += valid.count(True)
        agent_states, initial_state = self.agent_states, self.agent.initial_state
        for env in (step.ended | ~step.valid).nonzero()[0].tolist():
            agent_states[env] = initial_state()
            if not valid[env]:
                scores[env] = old_scores[env]
            elif not life_lost[env]:
                self.finish_game(env)

    def _shaped(
        self, states: Observation, actions: Action, rewards: np.ndarray, reached: Observation
    ) -> np.ndarray:
        shaped = np.asarray(cast(Shaper, self._shaper)(states, actions, rewards, reached))
        if shaped.shape != rewards.shape:
            raise InputError(
                f"The shaper gave rewards of {shaped.shape}, not {rewards.shape}. "
                "It must return one reward for each step."
            )
        if not np.isfinite(shaped).all():
            bad = shaped[~np.isfinite(shaped)][0]
            raise DivergedError(f"The shaper gave a reward of {bad}. It was not stored.")
        return shaped

    def _require_fixed_shapes(self) -> None:
        """For a source that stacks observations, whatever their space allows."""
        for check in self._data_checks:
            check.fixed_shapes = True

    def _check_own(self, steps: list[Step]) -> None:
        check = cast(DataCheck, self._own_check)
        for step in steps:
            check.reward(step.reward)
            if not (step.next_state is None and np.all(step.terminated)):
                check.inspect(step.next_state)
        check.inspect(self._stepper.observations, same_layout=False)

    def _recover_steps(self) -> list[Step]:
        """The steps that some envs of a list had taken before another one failed."""
        return self._stepper.recover() if isinstance(self._stepper, GymStepper) else []

    def _cut_episodes(self, last_steps: list[Step]) -> None:
        """A source takes these steps, and treats every episode that is then open as truncated."""

    def _end_after(self, error: BaseException) -> None:
        """Start new episodes at the next step. If `error` is a refusal, raise it with its step."""
        if self.episodes_open:  # The envs have had their seeds, and go on from there.
            self._drop_episodes(None)
            self._interrupted = True
        if isinstance(error, BadData):
            raise error.at_step(self.env_steps + 1) from None

    def _open_episodes(self) -> None:
        stepper = self._stepper
        try:
            stepper.reset(self._seed)
            if stepper.observations is None:
                raise InputError(f"{type(stepper).__name__}.reset() must set observations.")
            if self._own_check is not None:
                self._check_own([])
        except BaseException as error:
            self._recover_steps()
            self._end_after(error)
            raise
        self.episodes_open, self._interrupted = True, False

    def _act(self) -> Action:
        if not self.episodes_open:
            self._open_episodes()
        observations, waiting = self._stepper.observations, self._stepper.waiting
        if isinstance(observations, list):
            observations = observations.copy()  # Agents are free to change the list.
        elif type(observations) is tuple:
            observations = _nest.Batched(observations)
        if isinstance(waiting, range):
            actions, states = self.agent(observations, self.agent_states)
            self.agent_states = [None] * len(waiting) if states is None else list(states)
        else:
            actions, states = self.agent(observations, [self.agent_states[i] for i in waiting])
            for i, state in zip(waiting, states, strict=True):
                self.agent_states[i] = state
        return actions

    def finish_game(self, env: int) -> None:
        """Report that env's game, and count its next one from 0. This does not reset the env."""
        self.total_rewards.append(self.open_scores[env])
        self.total_steps.append(self.open_lengths[env])
        self.open_scores[env], self.open_lengths[env] = 0.0, 0

    def state_dict(self) -> State:
        """The open games and the state of the agent, the shaper and, if possible, the envs."""
        stepper = self._stepper
        envs = stepper.state_dict() if self.episodes_open else None
        acting = (stepper.observations, stepper.resetting, self.agent_states)
        return {
            "env_count": stepper.count,
            "env_steps": self.env_steps,
            "finished": pack((self.total_rewards, self.total_steps)),
            "agent": state_of(self.agent),
            **({} if self._shaper is None else {"shaper": state_of(self._shaper)}),
            "started": self.episodes_open or self._interrupted,
            **({"interrupted": True} if self._interrupted else {}),
            "seed": self._seed,
            "envs": envs,
            "open": None if envs is None else pack((*acting, self.open_scores, self.open_lengths)),
        }

    def load_state_dict(self, state: State) -> None:
        _checks.same("an env count of", state["env_count"], self._stepper.count)
        self._begin(state["seed"])
        restart = self._reason_to_restart(state)
        if restart is not None:
            warnings.warn(restart, stacklevel=2)
            # A new seed, so as not to replay the run's first episodes.
            self._seed = None if self.env_seed is None else self.env_seed + state["env_steps"]
        elif state["envs"] is not None:
            observations, resetting, agent_states, scores, lengths = unpack(state["open"])
            self._stepper.observations, self._stepper.resetting = observations, resetting
            self._stepper.load_state_dict(state["envs"])
            self.agent_states, self.open_scores, self.open_lengths = agent_states, scores, lengths
            self.episodes_open = True
        self.env_steps = state["env_steps"]
        self.total_rewards, self.total_steps = unpack(state["finished"])
        restore(self.agent, state["agent"])
        restore(self._shaper, state.get("shaper"))

    def _reason_to_restart(self, state: State) -> str | None:
        if state.get("interrupted"):
            return "This state was saved after an error in an env, so its open episodes restart."
        if state["envs"] is None:
            return RESTART_WARNING if state["started"] else None
        return self._stepper._reason_to_restart(state["envs"])
