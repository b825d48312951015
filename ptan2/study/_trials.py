"""Optuna's side of tuning: choosing each trial's settings, and giving up on the poor ones."""

import contextlib
import math
import threading
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from ptan2._runs._folder import EVALUATIONS, read_log
from ptan2.errors import InputError
from ptan2.study._plan import Job
from ptan2.study._space import Space, suggest
from ptan2.study._workspace import Workspace

_RANDOM_TRIALS = 8
_TRIALS_BEFORE_PRUNING = 4
_SECONDS_BETWEEN_LOOKS = 1.0


class Search:
    """A search whose trials are runs in `workspace`. Optuna keeps its record there, as JSON lines.

    Args:
        fixed: The settings that all trials share, `steps` and `eval_every` among them.
    """

    def __init__(
        self, optuna: Any, workspace: Workspace, fixed: Mapping[str, Any], space: Space, seed: int
    ) -> None:
        self._workspace, self._fixed, self._space, self._seed = workspace, fixed, space, seed
        self._states, self._asking = optuna.trial.TrialState, threading.Lock()
        journal, path = optuna.storages.journal, str(workspace.path / "optuna.log")
        # The study's folder is held already, so a lock of Optuna's is one that a kill has left.
        (workspace.path / "optuna.log.lock").unlink(missing_ok=True)
        backend = journal.JournalFileBackend(path, journal.JournalFileOpenLock(path))
        try:
            storage = optuna.storages.JournalStorage(backend)
        except (ValueError, KeyError) as error:
            raise InputError(f"{path} is damaged ({error!r}). Choose another --out.") from error
        self._study = optuna.create_study(
            study_name="ptan2",
            storage=storage,
            direction="maximize",
            pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, fixed["steps"] // 3),
            load_if_exists=True,
        )
        # A resumed search must not draw its first settings again.
        fresh = np.random.SeedSequence([seed, len(self._study.trials)]).generate_state(1)[0]
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=int(fresh)
        )
        self._queue_interrupted_trials()

    @property
    def ended(self) -> int:
        """The number of trials that ran to their end, were pruned, or failed."""
        return sum("outcome" in trial.user_attrs for trial in self._over())

    def outcomes(self) -> dict[str, str]:
        """For each trial's folder, "finished", "pruned" or the cause of its failure."""
        ended = [trial.user_attrs for trial in self._over() if "outcome" in trial.user_attrs]
        return {self._name(notes["number"]): notes["outcome"] for notes in ended}

    def best(self) -> tuple[str, dict[str, Any]]:
        """The name and the tuned settings of the best trial that ran to its end."""
        if not self._study.get_trials(deepcopy=False, states=[self._states.COMPLETE]):
            name, cause = list(self.outcomes().items())[-1]
            raise InputError(f"No trial has finished. The last was {name}: {cause}")
        notes = self._study.best_trial.user_attrs
        return self._name(notes["number"]), notes["settings"]

    def run_trial(self, stopping: threading.Event) -> None:
        trial, job = self._next_trial()
        self._workspace.is_finished(job)  # It refuses a folder that was run with other settings.
        reported, next_look, pruned = 0, 0.0, False

        def should_stop() -> bool:
            nonlocal reported, next_look, pruned
            if time.monotonic() >= next_look:
                next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
                reported = self._report(trial, job, reported)
                pruned = trial.should_prune()
            return pruned or stopping.is_set()

        status = self._workspace.begin(job, stopping).run(should_stop)
        failure = self._workspace.end(job, status)
        if failure and stopping.is_set():
            return  # It still counts as running, and so is taken up again.
        self._report(trial, job, reported)
        scores = self._evaluations(job)[1]
        # One evaluation is noisy, and a late collapse should count.
        value = float(scores[len(scores) // 2 :].mean()) if len(scores) else math.nan
        if failure is not None:
            outcome = "pruned" if pruned else failure
        elif math.isfinite(value):
            outcome = "finished"
            trial.set_user_attr("value", value)
        else:
            outcome = f"Its evaluations average {value}." if len(scores) else "It never evaluated."
        trial.set_user_attr("outcome", outcome)
        self._tell(trial.number, trial.user_attrs)

    def _tell(self, number: int, notes: Mapping[str, Any]) -> None:
        """End a trial as its notes say."""
        if notes.get("outcome") == "finished":
            self._study.tell(number, notes["value"])
        else:
            pruned = notes.get("outcome") == "pruned"
            self._study.tell(number, state=self._states.PRUNED if pruned else self._states.FAIL)

    def _next_trial(self) -> tuple[Any, Job]:
        with self._asking:
            trial = self._study.ask()
            settings = suggest(trial, self._space)
            number = trial.user_attrs.get("number", trial.number)
            trial.set_user_attr("settings", settings)
            trial.set_user_attr("number", number)
        # A seed for each trial, or the search would find the settings that suit one seed.
        settings = {**self._fixed, **settings, "seed": self._seed + number}
        return trial, Job(self._name(number), None, settings)

    def _report(self, trial: Any, job: Job, already: int) -> int:
        """Tell Optuna of the new evaluations, and return how many there are in all."""
        steps, scores = self._evaluations(job)
        every = self._fixed["eval_every"]
        periods = steps.astype(int) // every
        for i in range(already, len(steps)):
            if i == 0 or periods[i] > periods[i - 1]:  # A run's end has an evaluation of its own.
                trial.report(float(scores[i]), int(periods[i] * every))
        return max(len(steps), already)

    def _evaluations(self, job: Job) -> tuple[np.ndarray, np.ndarray]:
        with contextlib.suppress(InputError, OSError):  # The run has yet to begin its log.
            log = read_log(self._workspace.folder(job), EVALUATIONS)
            return log["step"], log["reward"]
        return np.empty(0), np.empty(0)

    def _queue_interrupted_trials(self) -> None:
        """Optuna cannot reopen a trial, so a new one takes over its settings and its folder."""
        for trial in self._study.get_trials(states=[self._states.RUNNING]):
            notes = trial.user_attrs
            self._tell(trial.number, notes)
            if "settings" in notes and "outcome" not in notes:
                number = notes.get("number", trial.number)
                self._study.enqueue_trial(trial.params, {"number": number})

    def _over(self) -> list[Any]:
        return [trial for trial in self._study.get_trials(False) if trial.state.is_finished()]

    @staticmethod
    def _name(number: int) -> str:
        return f"trial-{number}"
