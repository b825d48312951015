import contextlib
import dataclasses
import itertools
import signal

import pytest
import torch
from ignite.engine import Engine, Events
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from ptan2 import agent, checkpoint, envs, experience, ignite
from ptan2.errors import DivergedError, InputError
from ptan2.run import GymTask, Run, RunConfig, Task, TaskConfig
from tests.commands import part, result

CONFIG = RunConfig(steps=30, eval_every=10, eval_episodes=1, progress=False, device="cpu")


def make_run(folder, **settings):
    where = {} if {"resume", "play"} & settings.keys() else {"out": str(folder)}
    return Run(dataclasses.replace(CONFIG, **where, **settings))


def pieces(run):
    """A batch is one env step, so a run's updates count its steps."""
    env = envs.make_many(run.config.env, 1, **run.env_options)
    player = agent.RandomAgent(run.action_space)
    source = experience.ExperienceSourceFirstLast(env, player, 1.0, env_seed=run.env_seed)
    return source, source, nn.Linear(4, 2)


def by_loop(run, body):
    total = {"sum": 0}
    for _ in run.loop(*pieces(run), total=total):
        body(total)


def by_engine(run, body):
    total = {"sum": 0}
    engine = Engine(lambda engine, batch: body(total))
    with run.attach(engine, *pieces(run), total=total) as data:
        engine.run(data)


FORMS = pytest.mark.parametrize("form", [by_loop, by_engine])


def add_updates(run):
    return lambda total: total.update(sum=total["sum"] + run.updates)


@FORMS
def test_updates_count_from_one_and_go_on_after_a_resume(form, tmp_path):
    run = make_run(tmp_path)
    form(run, add_updates(run))
    assert part(tmp_path, "total") == {"sum": 30 * 31 // 2}
    assert run.finish() == {k: v for k, v in result(tmp_path).items() if k != "format_version"}
    run = make_run(tmp_path, resume=str(tmp_path), steps=50)
    form(run, add_updates(run))
    assert part(tmp_path, "total") == {"sum": 50 * 51 // 2}


@FORMS
def test_play_shows_the_policy_and_trains_nothing(form, tmp_path):
    form(make_run(tmp_path), lambda total: None)
    run = make_run(tmp_path, play=str(tmp_path))
    form(run, lambda total: pytest.fail("It trained."))
    assert len(run.finish()["scores"]) == 1


@FORMS
def test_logged_values_reach_tensorboard_and_a_nan_loss_stops_the_run(form, tmp_path):
    run = make_run(tmp_path, steps=500)

    def body(total):
        if run.updates % 7 == 0:
            run.log(seen=torch.tensor(float(run.updates), requires_grad=True) * 1)
        run.log(loss=1.0 if run.updates < 250 else float("nan"))

    with pytest.raises(DivergedError, match="diverged at step 250"), run:
        form(run, body)
    points = EventAccumulator(str(tmp_path)).Reload().Scalars("train/seen")
    assert [(point.step, point.value) for point in points] == [(100, 98), (200, 196)]


def test_a_break_saves_and_reports_when_the_block_ends(tmp_path):
    with make_run(tmp_path) as run:
        for _ in run.loop(*pieces(run)):
            if run.updates == 17:
                break
    assert result(tmp_path)["steps"] == part(tmp_path, "engine")["counters"]["iteration"] == 17


def test_a_break_outside_a_block_warns_and_frees_the_folder(tmp_path):
    run, handler = make_run(tmp_path), signal.getsignal(signal.SIGINT)
    loop = run.loop(*pieces(run))
    next(loop), next(loop)
    with pytest.warns(UserWarning, match="left early"):
        loop.close()
    assert signal.getsignal(signal.SIGINT) is handler
    with pytest.raises(InputError, match="no result"):
        run.finish()
    by_loop_again = make_run(tmp_path, resume=str(tmp_path))
    list(by_loop_again.loop(*pieces(by_loop_again)))
    assert result(tmp_path)["steps"] == 30


@FORMS
def test_an_error_in_an_update_saves_no_half_of_it(form, tmp_path):
    run, handler = make_run(tmp_path, checkpoint_seconds=1000), signal.getsignal(signal.SIGINT)

    def body(total):
        total["sum"] += 1
        if run.updates == 5:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError), run:
        form(run, body)
    assert part(tmp_path, "total") == {"sum": 1}
    assert not (tmp_path / "result.json").exists()
    assert signal.getsignal(signal.SIGINT) is handler


@FORMS
def test_ctrl_c_ends_the_update_in_hand_and_saves(form, tmp_path):
    run = make_run(tmp_path)

    def body(total):
        if run.updates == 5:
            signal.raise_signal(signal.SIGINT)
        total["sum"] += 1

    with pytest.raises(SystemExit, match="130"), run:
        form(run, body)
    assert part(tmp_path, "total") == {"sum": 5}


def test_an_engine_that_was_never_run_and_a_second_loop_are_refused(tmp_path):
    run = make_run(tmp_path / "a")
    with pytest.raises(InputError, match=r"engine\.run"), run.attach(run.engine, *pieces(run)):
        pass
    run = make_run(tmp_path / "b")
    list(run.loop(*pieces(run)))
    with pytest.raises(InputError, match="has ended"):
        list(run.loop(*pieces(run)))


def test_a_run_with_no_env_scores_in_its_own_way(tmp_path):
    class Guessing(Run):
        def score(self, net, seed, final):
            return [7.0 if final else 3.0]

    run = Guessing(TaskConfig(env="no such id", steps=5, out=str(tmp_path), progress=False))
    assert len(list(run.loop(*pieces(make_run(tmp_path / "other"))))) == 5
    assert run.finish()["eval_mean"] == 7


def test_a_subclass_may_keep_its_own_things_under_the_names_that_the_task_answers():
    class Own(Run):
        def __init__(self, config):
            self.task, self.action_space = "mine", "its own"
            super().__init__(config)

    run = Own(TaskConfig())
    assert (run.task, run.action_space) == ("mine", "its own")
    assert not hasattr(run, "observation_space")


def test_a_task_scores_and_shows_and_is_told_of_each_stage(tmp_path):
    told = []

    class Guessing(Task):
        def begin(self):
            told.append(("begin", self.path))

        def score(self, net, seed, final):
            self.figures["luck"] = 0.5
            return [7.0 if final else 3.0]

        def show(self, net):
            return {"inputs": net.in_features}

        def end(self, net):
            told.append(("end", result(self.path)["eval_mean"]))

        def close(self):
            told.append("close")

    def outcome(**settings):
        with Run.from_settings(TaskConfig, task=Guessing, progress=False, **settings) as run:
            list(run.loop(*pieces(make_run(tmp_path / "other"))))
            with pytest.raises(InputError, match="has no env"):
                run.make_envs()
        return run.finish()

    assert outcome(steps=5, out=tmp_path)["figures"] == {"luck": 0.5}
    assert told[:3] == [("begin", tmp_path), ("end", 7), "close"]
    assert outcome(play=tmp_path) == {"inputs": 4}


def test_a_task_with_its_own_env_trains_and_scores_on_that():
    class Own(GymTask):
        def make_env(self, render_mode=None):
            return envs.make("Acrobot-v1", max_episode_steps=3)

    run = Run(CONFIG, task=Own)
    assert [env.spec.id for env in run.make_envs(2)] == ["Acrobot-v1"] * 2
    assert (run.action_count, run.score(nn.Linear(6, 3), 0, True)) == (3, [-3])


def test_a_run_with_its_own_env_never_trains_on_another(tmp_path):
    class Own(Run):
        def make_env(self, render_mode=None):
            return envs.make("Acrobot-v1")

    run = Own(CONFIG)
    assert run.make_envs()[0].spec.id == "Acrobot-v1"
    with pytest.raises(InputError, match="make_envs"):
        pieces(run)


@pytest.mark.parametrize("stop_at", [2, 9])
def test_iterate_fires_the_events_that_an_engine_does(stop_at):
    def watched():
        engine, seen = Engine(lambda engine, batch: seen.append(batch)), []
        names = "STARTED EPOCH_STARTED ITERATION_STARTED ITERATION_COMPLETED TERMINATE COMPLETED"
        for name in names.split():
            engine.add_event_handler(
                Events[name], lambda engine, name: seen.append((name, engine.state.iteration)), name
            )
        engine.add_event_handler(Events.ITERATION_COMPLETED(once=stop_at), engine.terminate)
        return engine, seen

    engine, expected = watched()
    engine.run(itertools.islice("abcd", 4))
    engine, seen = watched()
    for letter in ignite.iterate(engine, "abcd"):
        seen.append(letter)
    assert seen == expected


def test_an_error_that_the_script_catches_loses_no_good_checkpoint(tmp_path):
    total = {"sum": 0}
    with make_run(tmp_path, checkpoint_seconds=1000) as run, contextlib.suppress(KeyError):
        for _ in run.loop(*pieces(run), total=total):
            total["sum"] += 1 if run.updates < 5 else 777 + {}["half done"]
    assert checkpoint.read(tmp_path / "checkpoint.ptan2")["parts"]["total"] == {"sum": 1}


@pytest.mark.parametrize("value", [torch.ones(3), "high", [1.0]])
def test_log_takes_only_single_numbers(value):
    with pytest.raises(InputError, match="single numbers, but loss"):
        Run(CONFIG).log(loss=value)


def test_an_infinite_evaluation_does_not_end_a_run_that_has_no_mark():
    engine = Engine(lambda engine, batch: engine.state.metrics.update(eval_reward=float("inf")))
    ignite.Stopper(steps=5).attach(engine)
    assert engine.run(itertools.count()).iteration == 5
