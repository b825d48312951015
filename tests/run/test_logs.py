"""A run's logs on a disk that fills up, and after a person has saved them again."""

import contextlib
import json
import shutil
import threading

import pytest
from ignite.engine import Engine
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from ptan2 import checkpoint, ignite
from ptan2._runs._folder import Folder
from ptan2._util import _files
from ptan2.common import utils
from ptan2.common.runfile import RunFile
from ptan2.errors import InputError
from ptan2.run import read_config, read_episodes
from tests.commands import ROOT, ptan2, rows

FIXTURE = ROOT / "tests/fixtures/run-v1"
LOG = "episodes.csv"


@contextlib.contextmanager
def room_for(size):
    """The system itself writes a file up to this size, and refuses the rest."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, before)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def opened(path, state=None, step=10**9):
    folder = Folder(path, new=False)
    if state is not None:
        folder.load_state_dict(state)
    try:
        folder.rewind(step)
    except InputError:
        folder.close()
        raise
    return folder


def log(folder, *episodes):
    for i in episodes:
        folder.log(LOG, i, 10 * i, -i / 7, 10, i / 4)


def episodes_in(path):
    return read_episodes(path)["episode"].tolist()


@pytest.mark.parametrize("room", [0, 7, 45])
def test_rows_wait_for_room_and_none_is_lost_doubled_or_half_written(tmp_path, room):
    with contextlib.closing(opened(tmp_path)) as folder:
        log(folder, 1)
        size = (tmp_path / LOG).stat().st_size
        with room_for(size + room), pytest.warns(UserWarning, match=LOG) as caught:
            log(folder, 2, 3, 4)
        assert len(caught) == 1
        assert (tmp_path / LOG).read_bytes().endswith(b"\n")
        log(folder, 5)
    assert episodes_in(tmp_path) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("written_later", [False, True])
def test_a_checkpoint_holds_the_rows_that_its_log_had_no_room_for(
    tmp_path, monkeypatch, written_later
):
    monkeypatch.setattr(_files, "FULL_DISK_SECONDS", 0)
    folder = opened(tmp_path)
    with room_for(80) as make_room, pytest.warns(UserWarning, match=LOG):  # noqa: PT031
        log(folder, 1, 2, 3)
        state = folder.state_dict()
        if written_later:
            make_room()
        log(folder, 4)
        folder.close()
    opened(tmp_path, state).close()
    assert episodes_in(tmp_path) == [1, 2, 3]


def test_the_result_waits_for_room_and_else_is_named(tmp_path, monkeypatch):
    with contextlib.closing(opened(tmp_path)) as folder:
        with room_for(5) as make_room:
            threading.Timer(0.3, make_room).start()
            folder.write_json("result.json", {"steps": 1})
        monkeypatch.setattr(_files, "FULL_DISK_SECONDS", 0)
        with room_for(5), pytest.raises(OSError, match=r"result\.json"):
            folder.write_json("result.json", {"steps": 2})
    assert json.loads((tmp_path / "result.json").read_text())["steps"] == 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_failed_summary_writer_of_ones_own_is_named_and_ends_nothing(tmp_path):
    writer = SummaryWriter(tmp_path)
    with (
        room_for(200),
        pytest.warns(UserWarning, match=tmp_path.name),
        utils.RewardTracker(writer) as tracker,
    ):
        means = [tracker.reward(2, frame) for frame in range(50)]
    writer.file_writer.event_writer._async_writer._worker.join()  # Its traceback belongs here.
    assert means[-1] == 2


def by_reward(text):
    header, *lines = text.splitlines(keepends=True)
    return header + "".join(sorted(lines, key=lambda line: float(line.split(",")[2])))


RESAVED = {
    "unchanged": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "no last newline": lambda text: text.strip().encode(),
    "title": lambda text: f"Größe\n\n{text}".encode("cp1252"),
    "sorted": lambda text: by_reward(text).encode(),
    "after a power cut": lambda text: text.encode() + bytes(99) + b"\n",
}


@pytest.mark.parametrize("release", ["0.1.0", "today"])
@pytest.mark.parametrize("way", RESAVED)
def test_a_log_that_was_saved_again_is_cut_at_the_checkpoints_row(tmp_path, way, release):
    path = tmp_path / LOG
    with contextlib.closing(opened(tmp_path)) as folder:
        log(folder, *range(1, 13))
        state = folder.state_dict() if release == "today" else {LOG: path.stat().st_size}
        log(folder, 13, 14, 15)
    whole = path.read_text()
    path.write_bytes(RESAVED[way](whole))
    with contextlib.closing(opened(tmp_path, state, step=125)) as folder:
        assert episodes_in(tmp_path) == list(range(1, 13))
        log(folder, 13, 14, 15)
    assert path.read_bytes() == whole.encode()


def test_rounded_rows_under_a_checkpoint_of_0_1_0_are_cut_by_step(tmp_path):
    with contextlib.closing(opened(tmp_path)) as folder:
        log(folder, 1, 2)
        state = {LOG: (tmp_path / LOG).stat().st_size}
    text = "episode,step,reward,length,seconds\n" + "".join(f"{i},{i}0,0,10,1\n" for i in (1, 2, 3))
    (tmp_path / LOG).write_text(text)
    opened(tmp_path, state, step=25).close()
    assert episodes_in(tmp_path) == [1, 2]


def test_a_persons_own_column_and_deletions_survive_a_resume(tmp_path):
    with contextlib.closing(opened(tmp_path)) as folder:
        log(folder, 1, 2)
        state = folder.state_dict()
    text = "Note;episode;step;reward;length;seconds\ngood, café;2;20;1;10;1\n;3;30;1;10;1\n"
    (tmp_path / LOG).write_text(text, "cp1252")
    with contextlib.closing(opened(tmp_path, state)) as folder:
        log(folder, 3)
    assert episodes_in(tmp_path) == [2, 3]
    assert '2,20,1,10,1,"good, café"' in (tmp_path / LOG).read_text("utf-8")


@pytest.mark.parametrize("row", ["2;20;1,234;10;1.5", "2;1,200;1;10;1", "2;20;1.234,5;10;1"])
def test_a_comma_that_may_mark_thousands_is_refused(tmp_path, row):
    (tmp_path / LOG).write_text(f"episode;step;reward;length;seconds\n{row}\n")
    with pytest.raises(InputError, match="Line 2"):
        read_episodes(tmp_path)


def test_a_folder_of_0_1_0_resumes_after_windows_saved_its_files(tmp_path):
    folder = shutil.copytree(FIXTURE, tmp_path / "run")
    before = rows(folder)
    for name in (LOG, "evaluations.csv", "config.json"):
        (folder / name).write_text((FIXTURE / name).read_text(), "utf-16", newline="\r\n")
    ptan2("train --steps 400 --resume", folder)
    assert rows(folder)[: len(before)] == before
    count = checkpoint.read(folder / "checkpoint.ptan2")["parts"]["episodes"]["episode"]
    assert episodes_in(folder) == list(range(1, count + 1))


WESTERN = ["é", "Größe", "a—b", "€"]
NAMES = [*WESTERN, "试验", "запуск", "🚀", "½×²", "µ°±§", "coding: cp037"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_name_is_read_as_it_was_typed_however_short_the_file(tmp_path, encoding):
    for name in WESTERN if encoding == "cp1252" else NAMES:
        config = {"format_version": 1, "script": "a", "settings": {"env": "E", "name": name}}
        (tmp_path / "config.json").write_text(json.dumps(config, ensure_ascii=False), encoding)
        (tmp_path / "a.ini").write_text(f"[a]\nb={name}", encoding)
        assert read_config(tmp_path)["settings"] == config["settings"]
        assert RunFile(tmp_path / "a.ini")["a"]["b"] == name


def test_bytes_that_are_no_text_are_refused_and_the_log_is_left_alone(tmp_path):
    with contextlib.closing(opened(tmp_path)) as folder:
        log(folder, 1, 2)
        state = folder.state_dict()
    data = (tmp_path / LOG).read_bytes().replace(b"seconds", b"seconds,\x81\x8d")
    (tmp_path / LOG).write_bytes(data)
    with pytest.raises(InputError, match=r"episodes\.csv .* saved as UTF-8"):
        opened(tmp_path, state)
    assert (tmp_path / LOG).read_bytes() == data


@pytest.mark.parametrize(
    ("piece", "times", "cause"),
    [("[", 100_000, "32 levels"), ("[", 40, "32 levels"), (" ", 2**24 + 1, "larger than 16 MB")],
)
def test_a_deep_or_huge_config_is_refused_by_name(tmp_path, piece, times, cause):
    (tmp_path / "config.json").write_text(piece * times + "]" * piece.count("[") * times)
    with pytest.raises(InputError, match=rf"config\.json .*{cause}"):
        read_config(tmp_path)


class Rollouts:
    """It takes 100 steps at a time, and then reports the episodes that ended in them."""

    def __init__(self, *rollouts):
        self.rollouts, self.env_steps = rollouts, 0

    def __iter__(self):
        for rewards in self.rollouts:
            self.latest, self.env_steps = rewards, self.env_steps + 100
            yield

    def pop_rewards_steps(self):
        return [(reward, 10) for reward in self.latest]


def board_of(folder, source):
    engine = Engine(lambda engine, batch: None)
    ignite.EndOfEpisodeHandler(source, alpha=0.5).attach(engine)
    ignite.TensorBoard(folder, source).attach(engine)
    engine.run(iter(source))
    board = EventAccumulator(str(folder)).Reload()
    return lambda name: [(point.step, point.value) for point in board.Scalars(f"episodes/{name}")]


def test_every_episode_of_a_rollout_counts_in_tensorboard(tmp_path):
    points = board_of(tmp_path, Rollouts([1, 2, 9], [], [5], [0, 8]))
    assert points("reward") == [(100, 4), (300, 5), (400, 4)]
    assert points("count") == [(100, 3), (300, 1), (400, 2)]
    assert points("avg_reward")[0] == (100, 5.25)


def test_the_reward_trackers_last_point_at_a_frame_is_the_mean_there(tmp_path):
    with utils.RewardTracker(SummaryWriter(tmp_path)) as tracker:
        for reward, frame in [(1, 5), (2, 5), (9, 5), (7, 6)]:
            tracker.reward(reward, frame)
    points = EventAccumulator(str(tmp_path)).Reload().Scalars("reward")
    assert {point.step: point.value for point in points} == {5: 4, 6: 7}


@pytest.mark.parametrize("odd", [float("inf"), float("nan"), 1e30, -1e30])
@pytest.mark.parametrize("place", [0, 1])
def test_one_absurd_reward_leaves_the_later_averages_alone(tmp_path, odd, place):
    rollouts = [[4], [8], [2]]
    rollouts.insert(place, [odd])
    with pytest.warns(UserWarning, match="not averaged"):
        points = board_of(tmp_path, Rollouts(*rollouts))
    assert points("avg_reward")[1:] == [(200, 4), (300, 6), (400, 4)]
    assert points("reward")[place][1] == pytest.approx(odd, nan_ok=True)
