"""The life of a run: attach the handlers, resume, train, stop, and report."""

import contextlib
import dataclasses
import io
import math
import shutil
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from ignite.engine import Engine
from torch import Tensor, nn

from ptan2 import checkpoint, envs, ignite, nets
from ptan2._data._protocols import ReportsEpisodes
from ptan2._data._random import separate_globals
from ptan2._runs._folder import (
    CHECKPOINT,
    EPISODES,
    EVALUATIONS,
    RESULT,
    UNSAVED,
    Folder,
    is_unsaved,
    versions,
)
from ptan2._util._files import waiting_for_room
from ptan2.errors import DivergedError, InputError, TooLargeError, WorkerError
from ptan2.evaluate import POLICY_FILE, Policy
from ptan2.evaluate._policy import POLICY_FILES
from ptan2.replay import BatchStream
from ptan2.run._command import quote_path
from ptan2.run._config import TaskConfig, protocol_of, seed_for
from ptan2.run._precedence import step_limit
from ptan2.run._presets import describe_presets
from ptan2.run._result import mean_of, print_result
from ptan2.run._saving import RunCheckpointer, SameSettings
from ptan2.run._task import Task
from ptan2.run._trackers import Tracker

Item = TypeVar("Item")

# An evaluation whose episodes never end is slow, so the next one waits until training has taken a
# tenth as many steps as they did.
_ENDLESS_STEPS_PER_STEP = 10
# With no --eval-every, evaluations start this far apart, and then wait for this share of the steps
# so far. At even gaps they would take as long as a quick agent's training.
_FIRST_GAP, _LATER_GAPS = 10_000, 0.2

Score = Callable[[nn.Module, int, bool], Sequence[float]]


class Training:
    """The handlers that a run puts on an engine. `result` is set once `running` has ended."""

    result: dict[str, Any] | None = None

    def __init__(
        self,
        task: Task[TaskConfig],
        score: Score,
        folder: Folder,
        source: ReportsEpisodes,
        net: nn.Module,
        started: float,
        from_python: bool,
        data: dict[str, str],
    ) -> None:
        """`started` is when the run was made, by `time.monotonic`. `data` has files' digests."""
        config = self._config = task.config
        # Scores compare only while these stay the same, and a resume may change them.
        digests = sorted([*task.sources.values(), *data.values()])
        self._conditions = repr((getattr(config, "eval_max_steps", None), digests))
        self._task, self._score, self._folder = task, score, folder
        self._from_python = from_python
        self._source, self._net = source, net
        # An Atari run is only a few hundred games long, so its average must forget sooner.
        memory = 0.7 if envs.is_atari(config.env) else 0.95
        self._episodes = ignite.EndOfEpisodeHandler(source, alpha=memory)
        self._evaluator = ignite.Evaluator(
            self._evaluate,
            config.eval_every or _FIRST_GAP,
            source,
            net=net,
            when=self._worth_evaluating,
        )
        mark = self._stop_mark = task.pass_mark if task.stops_early and config.stop_early else None
        self._stopper = ignite.Stopper(
            source,
            steps=config.steps,
            minutes=config.minutes,
            eval_reward=None if mark is None else mark + config.pass_margin,
            confirmed=lambda: not self._last_evaluation.get("lucky"),
        )
        self._stopper.load_state_dict({"seconds": time.monotonic() - started})
        self._board = ignite.TensorBoard(folder.path, source, every_steps=2000, also=self._track)
        self._tracker: Tracker | None = None
        self._last_evaluation: dict[str, Any] = {"step": -1}
        self._evaluation_infos: dict[str, float] = {}
        self._failed_between_updates = False

    def attach(self, engine: Engine, batches: Iterable[object], parts: dict[str, object]) -> None:
        """Attach the handlers, and load the folder's checkpoint if it has one."""
        config, source = self._config, self._source
        engine.logger.disabled = True  # It would print each error again.
        guard = ignite.NaNGuard(source, every=1 if next(self._net.parameters()).is_cpu else 100)
        for handler in (guard, self._episodes, self._evaluator, self._stopper, self._board):
            handler.attach(engine)
        if config.progress:
            ignite.ProgressBar(source, step_limit(config)).attach(engine)
        engine.add_event_handler(ignite.EpisodeEvents.EPISODE_COMPLETED, self._log_episode)
        engine.add_event_handler(ignite.EvaluationEvents.EVALUATION_COMPLETED, self._log_evaluation)

        parts = {"settings": SameSettings(config), "net": self._net, **parts, "source": source}
        if isinstance(batches, BatchStream):
            parts |= {"batches": batches, "buffer": batches.buffer}
        parts |= {
            "episodes": self._episodes,
            "evaluator": self._evaluator,
            "last_evaluation": self._last_evaluation,
            "stopper": self._stopper,
            "logs": self._folder,
        }
        path = self._folder.path / CHECKPOINT
        self._is_new = not path.exists()
        if self._is_new and not is_unsaved(self._folder.path) and self._has_results():
            raise InputError(f"{self._folder.path} has lost its {CHECKPOINT}, so it cannot go on.")
        if self._is_new:
            self._forget_saves()
        self._checkpointer = RunCheckpointer(path, parts, config.checkpoint_seconds)
        self._checkpointer.save_first = self._save_policy_and_logs
        self._checkpointer.attach(engine)
        self._set_newer_policy_aside()
        best = ignite.EvaluationEvents.BEST_EVALUATION_REACHED
        engine.add_event_handler(best, self._checkpointer.save_soon)

    @contextlib.contextmanager
    def tracking(self) -> Iterator[None]:
        """With --track, all that TensorBoard is given inside this block goes there too."""
        if name := self._config.track:
            self._tracker = Tracker(name, self._folder, dataclasses.asdict(self._config))
        try:
            yield
        finally:
            if self._tracker is not None:
                self._tracker.close(self.result)

    @contextlib.contextmanager
    def running(self, engine: Engine, batches: Iterable[Item]) -> Iterator[Iterator[Item]]:
        """Give the data to run the engine on, and report once that has been done."""
        self._folder.rewind(self._source.env_steps)
        self._task.begin()
        path, steps = self._folder.path, self._source.env_steps
        resumed = self._config.resume
        _say(f"Resuming {path} at step {steps:,}." if resumed else f"Training in {path}.")
        for remark in self._task.remarks:
            _say(remark)
        if not resumed and (line := describe_presets(type(self._config), vars(self._config))):
            _say(line)
        if protocol_of(self._config) == "modified":
            _say("Other settings override a part of the standard protocol. The result will say so.")
        try:
            yield self._watching_warm_up(engine, batches)
        except DivergedError as error:
            raise DivergedError(
                f"Training diverged at step {self._source.env_steps}. {error} "
                "Any earlier checkpoint is kept."
            ) from error
        except TooLargeError:
            if self._is_new and not self._evaluator.count:  # A resume could not change the size.
                self._forget_saves()
            raise
        except BaseException as error:
            # A worker's failure leaves the learner sound, and so does one while `Trials` plays.
            playing = isinstance(error, WorkerError) or getattr(self._source, "failed", 0) is True
            self._save_what_is_sound(self._failed_between_updates or playing)
            raise
        if self._checkpointer.after_error:  # One of the script's handlers has swallowed it.
            self._save_what_is_sound(self._failed_between_updates)
        if engine.state.dataloader is None:
            raise InputError("Nothing was trained. Call engine.run(data) inside run.attach(...).")
        if stop_signal := self._checkpointer.stop_signal:
            self._say_saved()
            if self._from_python and stop_signal == signal.SIGINT:
                raise KeyboardInterrupt
            raise SystemExit(128 + stop_signal)
        if self._source.env_steps == steps and (reason := self._stopper.reason):
            flag = "pass-mark" if reason == "eval_reward" else reason
            _say(f"This run has reached its --{flag} already. Raise that to train further.")
        elif self._stopper.reason == "eval_reward":
            _say("Stopping early, as an evaluation is --pass-margin above the --pass-mark.")
        if not engine.state.iteration and self._source.env_steps > steps:
            _say("Nothing was learned, as the run ended within its --warmup of random steps.")
        self.result = self._finish(engine)

    def _watching_warm_up(self, engine: Engine, batches: Iterable[Item]) -> Iterator[Item]:
        """The engine fires no events while it waits for its first batch, so stand in for it."""
        with self._between_updates():
            for _ in batches.warm_up() if isinstance(batches, BatchStream) else ():
                self._episodes(engine)
                self._stopper(engine)
                if self._checkpointer.poll() or self._stopper.reason:
                    return
            yield from batches

    @contextlib.contextmanager
    def _between_updates(self) -> Iterator[None]:
        """An exception here, such as an env's, cannot have left an update half done."""
        try:
            yield
        except Exception:
            self._failed_between_updates = True
            raise

    def _save_what_is_sound(self, whole: bool) -> None:
        """After an error. Whatever goes wrong here must not hide that error."""
        try:
            if whole and (self._source.env_steps or self._checkpointer.path.exists()):
                waiting_for_room(self._checkpointer.save)
                self._say_saved()
            elif self._checkpointer.path.exists():
                if self._evaluator.best_weights is not None:
                    self._save_policy()
                _say("The best policy is saved, but the checkpoint is an earlier one.")
            else:
                _say("The run has not lasted until its first checkpoint, so nothing is saved.")
        except Exception as error:
            _say(f"Any earlier checkpoint is kept, as saving failed too: {error}")

    def _forget_saves(self) -> None:
        """Mark the folder as one in which a run may start again."""
        waiting_for_room((self._folder.path / UNSAVED).touch)
        for name in (CHECKPOINT, *POLICY_FILES.values()):
            (self._folder.path / name).unlink(missing_ok=True)

    def _say_saved(self) -> None:
        steps, path = self._source.env_steps, self._folder.path
        how = f"resume={str(path)!r}" if self._from_python else f"--resume {quote_path(path)}"
        _say(f"Saved at step {steps:,}. Go on with {how}")

    def _has_results(self) -> bool:
        path = self._folder.path
        return any((path / name).exists() for name in (POLICY_FILE, RESULT)) or any(
            len((path / log).read_bytes().strip().splitlines()) > 1
            for log in (EPISODES, EVALUATIONS)
            if (path / log).exists()
        )

    def _set_newer_policy_aside(self) -> None:
        """The policy is saved first, so it may be better than any that the checkpoint knows."""
        path = self._folder.path / POLICY_FILE
        with contextlib.suppress(InputError):  # If it is missing or damaged, it is written anew.
            saved = checkpoint.read(path)["weights"]
            known = filter(None, (self._evaluator.best_weights, self._net.state_dict()))
            if not any(_same_weights(saved, weights) for weights in known):
                aside = path.with_stem(f"policy-before-resume-{time.strftime('%Y%m%d-%H%M%S')}")
                shutil.copyfile(path, aside)
                _say(f"The saved policy is not the checkpoint's, so it is kept as {aside}.")

    def _finish(self, engine: Engine) -> dict[str, Any]:
        steps, training_seconds = self._source.env_steps, self._stopper.seconds
        if self._evaluator.count and self._last_evaluation["step"] != steps:
            self._evaluator(engine)  # The last weights may be the best.
            self._board.close()
        best = waiting_for_room(self._save_policy)
        waiting_for_room(self._save_last_policy)
        last = self._score_last_policy()
        scores, figures = self._score_finally(best) if self._config.eval_episodes else ([], {})
        last_scores, last_figures = last or (scores, figures)
        mean, mark = mean_of(scores), self._task.pass_mark
        result = {
            "steps": steps,
            "wall_seconds": round(self._stopper.seconds, 2),
            "training_seconds": round(training_seconds, 2),
            "eval_mean": mean,
            "eval_episodes": len(scores),
            "cut_episodes": self._task.cut_episodes,
            "pass_mark": mark,
            "passed": mark is not None and mean is not None and mean >= mark,
            "figures": figures,
            "last_eval_mean": mean_of(last_scores),
            "last_figures": last_figures,
            "protocol": protocol_of(self._config),
            "versions": versions(),
        }
        self._folder.write_json(RESULT, result)
        print_result(result, last is not None)
        self._task.end(best.net)
        return result

    def _score_last_policy(self) -> tuple[Sequence[float], dict[str, float]] | None:
        """None if it is the best. It goes first, so any report that a script writes is replaced."""
        best = self._evaluator.best_weights
        if best is None or _same_weights(best, self._net.state_dict()):
            return None
        figures = dict(self._task.figures)
        with contextlib.redirect_stdout(io.StringIO()):
            scored = self._score_finally(self._task.policy(self._net))
        self._task.figures = figures
        return scored

    def _score_finally(self, policy: Policy) -> tuple[Sequence[float], dict[str, float]]:
        scores = self._scores(policy, "final")
        figures = self._task.pop_evaluation_infos() | self._task.figures
        return scores, {name: float(value) for name, value in figures.items()}

    def _scores(self, policy: Policy, purpose: str) -> Sequence[float]:
        """Each `purpose` has its own seeds."""
        seed = seed_for(self._config, purpose)
        with separate_globals(seed), torch.no_grad():
            return self._score(policy.net, seed, purpose == "final")

    def _worth_evaluating(self, engine: Engine) -> bool:
        if not self._config.eval_episodes:
            return False
        if self._source.env_steps < self._last_evaluation.get("next_step", 0):
            return False
        floor = self._task.eval_from
        return floor is None or engine.state.metrics.get("avg_reward", -math.inf) >= floor

    def _evaluate(self) -> Sequence[float]:
        """Every candidate for the best policy plays the same games."""
        with self._between_updates():
            if (
                self._evaluator.count
                and self._last_evaluation.get("conditions") != self._conditions
            ):
                scores = self._scores(self._best_policy(), "evaluation")
                self._evaluator.best_reward = float(np.mean(scores))
            scores = self._scores(self._task.policy(self._net), "evaluation")
            self._evaluation_infos = self._task.pop_evaluation_infos()
            if self._task.prefers_latest:
                self._evaluator.best_reward = None
            steps, gap = self._source.env_steps, self._task.endless_steps // _ENDLESS_STEPS_PER_STEP
            if not self._config.eval_every:
                gap = max(gap, int(_LATER_GAPS * steps) - _FIRST_GAP // 2)
            self._last_evaluation.update(
                conditions=self._conditions, next_step=steps + gap, lucky=self._lucky(scores)
            )
        return scores

    def _lucky(self, scores: Sequence[float]) -> bool:
        """Whether scores that would stop the run are not borne out on other games.

        Those are played if the lead over the pass mark is within two standard errors, and always
        after a shortened evaluation, whose few games may have missed a rare failure altogether.
        They are as many as the final evaluation has.
        """
        mark, mean = self._stop_mark, np.mean(scores)
        if mark is None or mean < mark + self._config.pass_margin:
            return False
        best, count = self._evaluator.best_reward, np.size(scores)
        is_best = best is None or mean >= best
        shortened = self._task.shortened
        if not shortened:
            if count < 2:
                return False
            if is_best and mean - 2 * np.std(scores, ddof=1) / math.sqrt(count) >= mark:
                return False
        kept = self._task.policy(self._net) if is_best else self._best_policy()
        self._task.shortened = False
        try:
            return bool(np.mean(self._scores(kept, f"check {self._evaluator.count}")) < mark)
        finally:
            self._task.shortened = shortened

    def _save_policy_and_logs(self) -> str:
        """Before a checkpoint, since a disk may have room for only the policy. Says how it went."""
        self._board.flush()
        sound = all(weight.isfinite().all() for weight in self._net.parameters())
        try:
            if sound or self._evaluator.best_weights is not None:
                self._save_policy()
        except OSError as error:
            warnings.warn(f"Could not save {POLICY_FILE}, and will retry: {error}", stacklevel=1)
            return "Nor is the best policy saved."
        if sound:
            with contextlib.suppress(OSError):  # The checkpoint is about to fail, and to say why.
                self._save_last_policy()
        return "The best policy is saved."

    def _save_policy(self) -> Policy:
        policy = self._best_policy()
        policy.save(self._folder.path / POLICY_FILE)
        return policy

    def _save_last_policy(self) -> None:
        self._task.policy(self._net).save(self._folder.path / POLICY_FILES["last"])

    def _best_policy(self) -> Policy:
        """Before any evaluation it is the latest."""
        policy = self._task.policy(self._net)
        if self._evaluator.best_weights is not None:
            nets.load_weights(policy.net, self._evaluator.best_weights)
        return policy

    def _track(self, point: dict[str, float], step: int) -> None:
        if self._tracker is not None:
            self._tracker.add(point, step)

    def _log_episode(self, engine: Engine) -> None:
        state: Any = engine.state
        if np.ndim(state.episode_reward):
            raise InputError(f"{self._config.env} gives arrays as rewards, not single numbers.")
        row = (state.episode, self._source.env_steps, state.episode_reward, state.episode_steps)
        self._folder.log(EPISODES, *row, round(self._stopper.seconds, 2))
        self._board.write("episodes/info", self._task.pop_training_infos(), row[1])

    def _log_evaluation(self, engine: Engine) -> None:
        step = self._last_evaluation["step"] = self._source.env_steps
        reward = engine.state.metrics["eval_reward"]
        self._folder.log(EVALUATIONS, step, reward, round(self._stopper.seconds, 2))
        self._board.write("evaluation/info", self._evaluation_infos, step)


def _same_weights(first: dict[str, Any], second: dict[str, Any]) -> bool:
    pairs = zip(first.values(), second.values(), strict=False)
    return all(one.equal(other.cpu()) for one, other in pairs if isinstance(one, Tensor))


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # The terminal may have been closed.
        print(text, file=sys.stderr, flush=True)
