import json

import numpy as np
import pytest
from PIL import Image

from ptan2._runs._board import GuardedWriter
from ptan2.errors import InputError
from ptan2.run import plot, plot_logged, read_episodes
from tests.commands import ptan2

HEADER = "episode,step,reward,length,seconds\n"


def folder(path, rewards, **settings):
    path.mkdir()
    config = {"format_version": 1, "script": "a.py", "settings": {"env": "E-v0", **settings}}
    (path / "config.json").write_text(json.dumps(config))
    lines = (f"{i},{100 * i},{reward},1,{60 * i}\n" for i, reward in enumerate(rewards, 1))
    (path / "episodes.csv").write_text(HEADER + "".join(lines))
    return path


def test_seeds_share_a_median_line_and_other_settings_do_not(tmp_path):
    runs = [folder(tmp_path / str(s), [0, 2 * s], seed=s, lr=1) for s in (1, 2, 9)]
    runs.append(folder(tmp_path / "other", [5, 7], seed=1, lr=2))
    (axes,) = plot(runs, smooth=2).axes
    assert [text.get_text() for text in axes.get_legend().texts] == ["a, lr=1 (3 seeds)", "a, lr=2"]
    assert [line.get_xydata()[-1].tolist() for line in axes.lines] == [[200, 2], [200, 6]]
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == 9
    assert plot(runs, x="time").axes[0].lines[0].get_xdata()[-1] == 2


def test_evaluations_are_plotted_as_they_are(tmp_path):
    run = folder(tmp_path / "a", [1, 2])
    (run / "evaluations.csv").write_text("step,reward,seconds\n10,-4,1\n30,8,2\n")
    (line,) = plot([run], evaluations=True).axes[0].lines
    assert line.get_xydata()[[0, -1]].tolist() == [[10, -4], [30, 8]]


def test_each_env_has_a_panel(tmp_path):
    runs = [folder(tmp_path / env, [1, 2], env=env) for env in ("A-v0", "B-v0")]
    assert [(a.get_title(), len(a.lines)) for a in plot(runs).axes] == [("A-v0", 1), ("B-v0", 1)]


def test_a_name_that_starts_with_an_underscore_is_in_the_legend(tmp_path):
    (axes,) = plot([folder(tmp_path / "a", [1, 2], name="_trial")]).axes
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_trial"]


def test_the_command_writes_a_picture_whatever_the_runs_name(tmp_path):
    ptan2("plot", folder(tmp_path / "a", [1, 2], name=r"_$\bad{$"), "--out", tmp_path / "c.png")
    with Image.open(tmp_path / "c.png") as picture:
        assert len(picture.getcolors(10**6)) > 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("tail", ["", "\r\n", "2,20,"])
def test_a_log_is_read_while_it_is_written_or_after_an_editor_saved_it(tmp_path, encoding, tail):
    (tmp_path / "episodes.csv").write_bytes(f"{HEADER}1,10,-2.5,10,1\r\n{tail}".encode(encoding))
    assert read_episodes(tmp_path)["reward"].tolist() == [-2.5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(HEADER + "1,2,x,4,5\n", "Line 2"), ("a,b\n", "no 'episode' column"), (HEADER, "No episode")],
)
def test_a_bad_log_names_its_fault(tmp_path, text, cause):
    (folder(tmp_path / "a", []) / "episodes.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        plot([tmp_path / "a"])


@pytest.mark.parametrize("separator", [";", "\t", " , "])
def test_a_log_is_read_after_a_spreadsheet_saved_it(tmp_path, separator):
    (tmp_path / "episodes.csv").write_text(
        f"{HEADER.title()}1,9,-2.5,9,1\n".replace(",", separator)
    )
    assert read_episodes(tmp_path)["reward"].tolist() == [-2.5]


def evaluated(path, seed, points):
    run = folder(path / str(seed), [], seed=seed)
    lines = "".join(f"{step},{score},{step}\n" for step, score in points)
    (run / "evaluations.csv").write_text("step,reward,seconds\n" + lines)
    return run


def test_seeds_are_compared_evaluation_by_evaluation(tmp_path):
    seeds = [
        [(1000, 500), (2000, 100), (3000, 7)],
        [(1008, 44), (2008, 183)],
        [(1004, 10), (2004, 500), (3004, 9)],
    ]
    runs = [evaluated(tmp_path, seed, points) for seed, points in enumerate(seeds)]
    (line,) = plot(runs, evaluations=True).axes[0].lines
    assert line.get_xydata().tolist() == [[1008, 44], [2008, 183], [3004, 8]]


def test_a_seed_counts_neither_before_its_first_score_nor_after_its_last(tmp_path):
    early = evaluated(tmp_path, 0, [(10, 1), (20, 2), (30, 3)])
    late = evaluated(tmp_path, 1, [(31, 9), (41, 20)])
    (line,) = plot([early, late, early], evaluations=True).axes[0].lines
    assert line.get_xydata().tolist() == [[10, 1], [20, 2], [31, 6], [41, 20]]


@pytest.mark.parametrize("smooth", [1, 2, 7, 1000, 5000])
def test_every_point_of_a_training_curve_is_a_mean_of_the_last_episodes(tmp_path, smooth):
    rewards = np.random.default_rng(smooth).integers(100, size=1000)
    (line,) = plot([folder(tmp_path / "a", rewards)], smooth=smooth).axes[0].lines
    means = [rewards[max(0, end - smooth) : end].mean() for end in range(1, 1001)]
    assert line.get_ydata() == pytest.approx(means)
    assert line.get_xdata().tolist() == list(range(100, 100_001, 100))


@pytest.mark.parametrize("odd", ["inf", "-inf", "nan", "1e30"])
def test_one_absurd_reward_is_named_and_harms_no_later_point(tmp_path, odd):
    run = folder(tmp_path / "a", [1, odd, 3, 5, 7, 9])
    with pytest.warns(UserWarning, match="episodes.csv .* at step 200"):
        (axes,) = plot([run], smooth=2).axes
    assert axes.lines[0].get_xydata()[-3:].tolist() == [[400, 4], [500, 6], [600, 8]]
    assert 0 < axes.get_ylim()[0] < axes.get_ylim()[1] < 9


def logging(run, points, resumed_at=None):
    events = GuardedWriter(run)
    events.purge_step = resumed_at
    for step, values in points.items():
        events.add({f"train/{name}": value for name, value in values.items()}, step)
    events.close()
    return run


def test_a_logged_number_has_a_panel_with_the_median_of_the_seeds_that_logged_it(tmp_path):
    runs = [logging(folder(tmp_path / "plain", [], name="plain"), {10: {"loss": 1}})]
    for seed in (1, 2, 9):
        points = {10: {"kl": 0, "loss": 1}, 20: {"kl": np.nan}, 30: {"kl": 2 * seed}}
        runs.append(logging(folder(tmp_path / str(seed), [], seed=seed), points))
    loss, kl = plot_logged(runs, ["loss", "kl"], smooth=2).axes
    assert (loss.get_ylabel(), len(loss.lines), kl.get_ylabel()) == ("loss", 2, "kl")
    (line,) = kl.lines
    assert line.get_xydata().tolist() == [[10, 0], [30, 2]]
    assert line.get_color() == loss.lines[1].get_color() != loss.lines[0].get_color()


def test_numbers_in_one_panel_have_their_groups_colour_and_dashes_of_their_own(tmp_path):
    runs = [
        logging(folder(tmp_path / name, [], name=name), {10: {"q": q, "real": 1}, 20: {"q": q}})
        for name, q in (("plain", 3), ("double", 2))
    ]
    (axes,) = plot_logged(runs, [["q", "real"]], smooth=1).axes
    legend = [text.get_text() for text in axes.get_legend().get_texts()]
    lines = dict(zip(legend, axes.lines, strict=True))
    assert {
        label: (line.get_ydata()[0], line.get_linestyle()) for label, line in lines.items()
    } == {
        "q of plain": (3, "-"),
        "real of plain": (1, "--"),
        "q of double": (2, "-"),
        "real of double": (1, "--"),
    }
    colours = {label: line.get_color() for label, line in lines.items()}
    assert colours["q of plain"] == colours["real of plain"] != colours["real of double"]
    ptan2("plot", *runs, "--logged", "q,real", "--smooth", "1", "--out", tmp_path / "typed.png")
    plot_logged(runs, [["q", "real"]], tmp_path / "called.png", smooth=1)
    assert (tmp_path / "typed.png").read_bytes() == (tmp_path / "called.png").read_bytes()
    with pytest.raises(InputError, match="At most 4 numbers can share a panel, not 5"):
        plot_logged(runs, [["q"] * 5])


def test_what_a_crashed_run_logged_past_its_checkpoint_is_left_out(tmp_path):
    run = logging(folder(tmp_path / "a", []), {10: {"kl": 1}, 20: {"kl": 7}, 30: {"kl": 7}})
    logging(run, {20: {"kl": 1000}}, resumed_at=11)
    (axes,) = plot_logged(run, "kl", smooth=1).axes
    assert axes.lines[0].get_xydata().tolist() == [[10, 1], [20, 1000]]
    assert axes.get_yscale() == "log"


def test_a_name_that_was_not_logged_is_refused_with_those_that_were(tmp_path):
    run = logging(folder(tmp_path / "a", []), {10: {"kl": 1, r"$\bad{$": 2, "snr": np.inf}})
    with pytest.raises(InputError, match=r"no finite 'snr'\. They have \$.*, kl\."):
        plot_logged([run], ["kl", "snr"])
    ptan2("plot", run, "--logged", r"$\bad{$", "--out", tmp_path / "c.png")
    assert (tmp_path / "c.png").exists()
