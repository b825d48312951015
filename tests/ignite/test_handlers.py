import itertools
import random
import signal
import threading
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from ignite.engine import Engine, Events
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from ptan2 import actions, agent, experience, ignite, masks, nets, replay, schedules
from ptan2.errors import DivergedError, InputError
from ptan2.experience import Batch, ExperienceSourceFirstLast
from ptan2.ignite import EpisodeEvents, EvaluationEvents, PeriodEvents
from tests.toys import Always, Toy, record


class Scores:
    """A stranger's source, which finishes one episode per iteration."""

    def __init__(self, *scores):
        self.scores = list(scores)

    def pop_rewards_steps(self):
        return [(self.scores.pop(0), 10)] if self.scores else []


def engine_with(*handlers, process=lambda engine, batch: 0.5):
    engine = Engine(process)
    for handler in handlers:
        handler.attach(engine)
    return engine


def note(engine, event, what=lambda state: state.episode):
    seen = []
    engine.add_event_handler(event, lambda engine: seen.append(what(engine.state)))
    return seen


def run(engine, iterations):
    return engine.run(i for i in range(iterations))


def test_episodes_become_state_metrics_and_events():
    engine = engine_with(ignite.EndOfEpisodeHandler(Scores(8, 0, 16, 4), 0.75, bound_avg_reward=8))
    averages = note(engine, EpisodeEvents.EPISODE_COMPLETED, lambda s: s.metrics["avg_reward"])
    bound = note(engine, EpisodeEvents.BOUND_REWARD_REACHED)
    best = note(engine, EpisodeEvents.BEST_REWARD_REACHED)
    second = note(engine, EpisodeEvents.EPISODE_COMPLETED(every=2))
    state = run(engine, 6)
    assert (averages, bound, best, second) == ([8, 6, 8.5, 7.375], [1, 3], [3], [2, 4])
    assert (state.episode, state.episode_reward, state.episode_steps) == (4, 4, 10)
    assert state.metrics == {"reward": 4, "steps": 10, "avg_reward": 7.375, "avg_steps": 10}


def test_one_lucky_episode_cannot_solve_a_run():
    episodes = ignite.EndOfEpisodeHandler(Scores(9, 9, 9, 9), bound_avg_reward=5, min_episodes=3)
    stopper = ignite.Stopper(on_bound=True)
    assert (run(engine_with(stopper, episodes), 9).episode, stopper.reason) == (3, "bound")


def test_episode_events_can_be_subsampled():
    engine = engine_with(ignite.EndOfEpisodeHandler(Scores(*range(7)), subsample_end_of_episode=3))
    seen = note(engine, EpisodeEvents.EPISODE_COMPLETED)
    run(engine, 7)
    assert seen == [3, 6]


def test_fps_is_frames_over_seconds(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    handlers = (ignite.EpisodeFPSHandler(fps_mul=4), ignite.EndOfEpisodeHandler(Scores(1, 1, 1)))
    engine = engine_with(*handlers, process=lambda *_: now.__setitem__(0, now[0] + 0.5))
    metrics = run(engine, 3).metrics
    assert (metrics["fps"], metrics["avg_fps"], metrics["time_passed"]) == (8, 8, 1.5)


def test_periodic_events():
    engine = engine_with(ignite.PeriodicEvents())
    tens = note(engine, PeriodEvents.ITERS_10_COMPLETED, lambda state: state.iteration)
    hundreds = note(engine, PeriodEvents.ITERS_100_COMPLETED, lambda state: state.iteration)
    run(engine, 205)
    assert (tens, hundreds) == (list(range(10, 201, 10)), [100, 200])


@pytest.mark.parametrize(
    ("options", "values"), [({"every": 2}, [0, 2, 2, 4]), ({"alpha": 0.75}, [0.25, 0.6875])]
)
def test_hard_and_soft_target_sync(options, values):
    net = nn.Linear(1, 1)
    nn.init.zeros_(net.bias)
    target = agent.TargetNet(net)
    engine = engine_with(
        ignite.TargetSync(target, **options), process=lambda *_: net.bias.data.add_(1)
    )
    seen = note(engine, Events.ITERATION_COMPLETED, lambda _: target.target_model.bias.item())
    run(engine, len(values))
    assert seen == values


def test_schedules_follow_env_steps_or_iterations():
    selector, group = actions.EpsilonGreedyActionSelector(), {"lr": 9}
    source = ExperienceSourceFirstLast([Toy() for _ in range(5)], Always(), 1)
    falling = schedules.Linear(1, 0, 10)
    handlers = (
        ignite.Scheduler(selector, "epsilon", falling, source),
        ignite.Scheduler(group, "lr", falling),
    )
    state = engine_with(*handlers).run(itertools.islice(source, 2))
    assert (selector.epsilon, state.metrics["epsilon"], group["lr"]) == (0.5, 0.5, 0.8)
    with pytest.raises(InputError, match="no 'epsilom'"):
        ignite.Scheduler(selector, "epsilom", falling)


def test_the_evaluator_keeps_the_best_weights_and_leaves_the_generators_alone():
    net, scores = nn.Linear(1, 1), iter([1, 5, 2])
    nn.init.zeros_(net.bias)

    def draw():
        return np.random.random(), random.random(), torch.rand(1).item()

    def draws_of_a_run(*handlers):
        np.random.seed(0), random.seed(0), torch.manual_seed(0)
        engine = engine_with(*handlers, process=lambda *_: draw())
        return note(engine, Events.ITERATION_COMPLETED, lambda state: state.output), engine

    expected, engine = draws_of_a_run()
    run(engine, 10)
    evaluator = ignite.Evaluator(lambda: draw() and [next(scores)], 3, net=net)
    actual, engine = draws_of_a_run(evaluator)
    engine.add_event_handler(Events.ITERATION_STARTED, lambda: net.bias.data.add_(1))
    best = note(engine, EvaluationEvents.BEST_EVALUATION_REACHED, lambda state: state.iteration)
    assert run(engine, 10).metrics["eval_reward"] == 2
    assert (best, evaluator.best_reward, evaluator.best_weights["bias"]) == ([3, 6], 5, 6)
    assert actual == expected


@pytest.mark.parametrize(
    ("limit", "iterations"), [({"steps": 7}, 7), ({"eval_reward": 3}, 4), ({"minutes": 1e-9}, 0)]
)
def test_the_stopper_names_its_reason(limit, iterations):
    stopper, scores = ignite.Stopper(**limit), itertools.count(2)
    state = run(engine_with(stopper, ignite.Evaluator(lambda: next(scores), 2)), 99)
    assert (state.iteration, stopper.reason) == (iterations, *limit)


@pytest.mark.parametrize("wrap", [float, torch.tensor, lambda loss: {"loss": loss}])
def test_a_nan_loss_names_its_step(wrap):
    engine = engine_with(ignite.NaNGuard(), process=lambda _, i: wrap(np.nan if i == 4 else 1.0))
    with pytest.raises(DivergedError, match="nan at step 5"):
        run(engine, 9)


@pytest.mark.parametrize(("reward", "count"), [(5.0, 1), (0.1, 0)])
def test_a_clipped_support_gives_one_warning(reward, count, recwarn):
    net = nets.Categorical(nn.Linear(2, 6), 3, -1, 1)
    engine_with(ignite.SupportWatch(net, every=1)).run(
        [Batch.from_records([record(0, reward=reward)])] * 20
    )
    assert ["Widen v_min and v_max" in str(w.message) for w in recwarn] == [True] * count


@pytest.mark.parametrize("memory", [False, True])
def test_a_support_is_watched_through_masks_and_a_memory(memory):
    env = masks.ActionMasks(gym.make("Taxi-v4"))  # A step costs 1, which is far below the support.
    encoder = nets.encoder_for(masks.inner_space(env.observation_space), [4])
    body = nn.Sequential(nn.Identity() if memory else encoder, nn.Linear(4, 6 * 3))
    net = masks.Masked(nets.Categorical(body, 3, -0.1, 0.1))
    player = agent.RandomAgent(env.action_space)
    if memory:
        net = nets.Recurrent(encoder, 4, net)
        source = experience.SequenceSource(env, agent.RecurrentAgent(net, player), 0.9, 4)
    else:
        source = ExperienceSourceFirstLast(env, player, 0.9)
    batch = Batch.from_records(list(itertools.islice(source, 5)))
    with pytest.warns(UserWarning, match="100% of the targets fall outside"):
        engine_with(ignite.SupportWatch(net, every=1)).run([batch] * 3)


def test_event_files_sort_by_age_however_soon_a_run_restarts(tmp_path):
    for _ in range(3):
        run(engine_with(ignite.TensorBoard(tmp_path, every=1), process=lambda *_: 1.0), 1)
    assert len({path.name.split(".")[3] for path in tmp_path.iterdir()}) == 3


def test_the_bar_moves_before_the_first_iteration_and_ends_with_an_error(capsys):
    source, shown = ExperienceSourceFirstLast(Toy(), Always(), 1), []

    def warming_up():
        for _ in itertools.islice(source, 600):
            time.sleep(0.05)
            shown.append(capsys.readouterr().err)
            if "/999" in shown[-1] and " 0/999" not in shown[-1]:
                raise KeyError("the bar has moved")
        yield

    with pytest.raises(KeyError, match="has moved"):
        engine_with(ignite.ProgressBar(source, 999)).run(warming_up())
    assert not [thread for thread in threading.enumerate() if "_draw" in thread.name]


def test_tensorboard_gets_episodes_and_losses_by_env_step(tmp_path):
    source = ExperienceSourceFirstLast(Toy(), Always(), 1)
    handlers = (ignite.TensorBoard(tmp_path, source, every=5), ignite.EndOfEpisodeHandler(source))
    engine_with(*handlers).run(itertools.islice(source, 10))
    log = EventAccumulator(str(tmp_path)).Reload()
    assert [(e.step, e.value) for e in log.Scalars("episodes/reward")] == [(4, 10), (8, 10)]
    assert [(e.step, e.value) for e in log.Scalars("train/loss")] == [(5, 0.5), (10, 0.5)]


def every_handler(source, folder):
    net, selector = nn.Linear(1, 1), actions.EpsilonGreedyActionSelector()
    episodes, evaluator = (
        ignite.EndOfEpisodeHandler(source),
        ignite.Evaluator(lambda: [3.0], 5, source),
    )
    parts = {"episodes": episodes, "evaluator": evaluator}
    return [
        episodes,
        evaluator,
        ignite.EpisodeFPSHandler(),
        ignite.PeriodicEvents(),
        ignite.TargetSync(agent.TargetNet(net)),
        ignite.Scheduler(selector, "epsilon", schedules.Linear(1, 0, 40), source),
        ignite.Stopper(source, steps=20),
        ignite.NaNGuard(),
        ignite.ProgressBar(source),
        ignite.TensorBoard(folder, source),
        ignite.Checkpointer(folder / "state.ptan2", parts),
    ]


@pytest.mark.parametrize("index", range(11))
def test_each_handler_works_alone(index, tmp_path):
    source = ExperienceSourceFirstLast(Toy(), Always(), 1)
    engine = engine_with(every_handler(source, tmp_path)[index], process=lambda *_: "anything")
    assert engine.run(itertools.islice(source, 20)).iteration == 20


@pytest.mark.parametrize("seed", range(8))
def test_handlers_work_in_any_order_and_resume(seed, tmp_path):
    source = ExperienceSourceFirstLast(Toy(), Always(), 1)
    for data in (itertools.islice(source, 9), iter(source)):
        handlers = every_handler(source, tmp_path)
        random.Random(seed).shuffle(handlers)
        state = engine_with(*handlers).run(data)
    assert (state.iteration, state.episode, state.evaluation) == (20, 5, 4)
    assert [state.metrics[name] for name in ("avg_reward", "eval_reward", "epsilon")] == [
        10,
        3,
        0.5,
    ]


def test_a_crashed_runs_later_steps_are_not_logged_twice(tmp_path):
    def make(process):
        handlers = (ignite.TensorBoard(tmp_path, every=1), ignite.Checkpointer(tmp_path / "s", {}))
        return engine_with(*handlers, process=process)

    with pytest.raises(ZeroDivisionError):
        run(make(lambda _, i: 1 / (4 - i)), 9)
    time.sleep(1)  # Event files are ordered by the second in their names.
    run(make(lambda *_: 0.5), 5)
    logged = EventAccumulator(str(tmp_path)).Reload().Scalars("train/loss")
    assert [event.step for event in logged] == [1, 2, 3, 4, 5, 6]


def test_a_run_that_skips_its_completion_is_saved_and_frees_the_signals(tmp_path):
    part, handler = {"last": 0}, signal.getsignal(signal.SIGTERM)
    checkpointer = ignite.Checkpointer(tmp_path / "s", {"part": part})
    engine = engine_with(checkpointer, process=lambda _, i: part.update(last=i))
    engine.add_event_handler(Events.ITERATION_COMPLETED(once=4), lambda: engine.terminate(True))
    run(engine, 9)
    checkpointer.load()
    assert (part["last"], signal.getsignal(signal.SIGTERM)) == (3, handler)


def test_deleting_an_average_restarts_it():
    engine = engine_with(ignite.EndOfEpisodeHandler(Scores(10, 0)))
    engine.add_event_handler(Events.ITERATION_STARTED, lambda: engine.state.metrics.clear())
    assert run(engine, 2).metrics["avg_reward"] == 0


def test_an_optimizers_rate_stays_on_schedule_after_its_state_is_loaded():
    optimizer, engine = torch.optim.SGD([torch.zeros(1)], lr=9), Engine(lambda engine, batch: None)
    ignite.Scheduler(optimizer, "lr", lambda step: 10 - step).attach(engine)
    optimizer.load_state_dict(optimizer.state_dict())
    engine.run(range(3))
    assert optimizer.param_groups[0]["lr"] == 7


@pytest.mark.parametrize("saved_part", ["batches", "buffer"])
def test_saving_only_one_of_a_stream_and_its_buffer_is_warned_of(saved_part, tmp_path):
    buffer = replay.ExperienceReplayBuffer([record(i) for i in range(3)], 3)
    parts = {"buffer": buffer, "batches": replay.BatchStream(buffer, 1, warmup=1)}
    engine = Engine(lambda engine, batch: None)
    ignite.Checkpointer(tmp_path / "run", {saved_part: parts[saved_part]}).attach(engine)
    with pytest.warns(UserWarning, match="both the BatchStream and its buffer"):
        engine.run(parts["batches"])
