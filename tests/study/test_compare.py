import csv
import json
import shutil

import pytest

from ptan2 import study
from ptan2.errors import InputError
from ptan2.study._picture import draw
from tests.commands import ROOT, ptan2


def write_runs(root, scores, steps_done=1000, **settings):
    """A folder for each score, with seeds from 0. Its best policy scores 100 more than its last."""
    settings = {"env": "CartPole-v1", "agent": "dqn", "steps": 1000, "lr": 0.1, **settings}
    for seed, score in enumerate(scores):
        folder = root / f"run-{len(list(root.glob('run-*')))}"
        folder.mkdir(parents=True)
        config = {"script": "ptan2 train", "settings": {**settings, "seed": seed}}
        result = {"steps": steps_done, "last_eval_mean": score, "eval_mean": score + 100}
        for name, content in (("config", config), ("result", result)):
            (folder / f"{name}.json").write_text(json.dumps({"format_version": 1, **content}))
        (folder / "evaluations.csv").write_text(f"step,reward,seconds\n500,0,1\n1000,{score},2\n")
    return folder


def notes(folder):
    return "\n".join(study.compare(folder).notes)


def test_the_command_prints_a_row_for_each_group_of_seeds(tmp_path, capsys):
    write_runs(tmp_path / "a", [1, 2, 3, 100])
    write_runs(tmp_path / "b" / "deeper", [2, 5, 6, 7], lr=0.2, device="cuda")
    ptan2("compare", tmp_path, tmp_path / "a", "--json")
    best, other = json.loads(capsys.readouterr().out)
    assert (best["group"], best["runs"], best["iqm"]) == ("dqn, lr=0.2", 4, 5.5)
    assert (other["group"], other["runs"], other["iqm"]) == ("dqn, lr=0.1", 4, 2.5)
    assert best["low"] < 2 < 7 < best["high"]  # Four seeds say little.
    assert best["probability_of_improvement"] == {"dqn, lr=0.1": 10.5 / 16}
    assert [row["iqm"] for row in study.compare(tmp_path, "best").rows] == [105.5, 102.5]


def test_a_folder_of_the_first_release_gives_its_best_score_and_says_so():
    comparison = study.compare(ROOT / "tests/fixtures/run-v1")
    ((row),) = comparison.rows
    assert (row["iqm"], row["low"], row["policy"]) == (8.5, None, "best")
    assert "only the best policy's score" in study.as_markdown(comparison)


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ([500] * 3, [9] * 3, 'too few to tell "dqn" from "ppo", whatever the scores'),
        ([3, 5, 7, 9, 11], [2, 4, 6, 8, 10], 'too few to tell "dqn" from "ppo": the lead may be'),
        ([6, 7, 8, 9, 10], [1, 2, 3, 4, 5], '"dqn" is better than "ppo"'),
    ],
)
def test_it_says_whether_the_seeds_can_tell_two_groups_apart(tmp_path, first, second, verdict):
    write_runs(tmp_path, first)
    write_runs(tmp_path, second, agent="ppo")
    assert verdict in notes(tmp_path)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"steps": 2000}, "budgets differ: steps is 1000 and 2000"),
        ({"eval_episodes": 5}, "evaluation settings differ: eval_episodes"),
        ({"steps_done": 400}, "from 400 to 1,000 steps"),
        ({"agent": "dqn"}, "repeat a seed of their group, and are left out"),
    ],
)
def test_it_says_when_a_comparison_is_unfair(tmp_path, change, note):
    write_runs(tmp_path, [1, 2])
    assert note not in notes(tmp_path)
    write_runs(tmp_path, [1, 2], **{"agent": "ppo", **change})
    assert note in notes(tmp_path)


def test_a_method_is_pooled_over_envs_though_their_presets_differ(tmp_path):
    for agent, lead in (("dqn", 0), ("ppo", 1)):
        write_runs(tmp_path, [lead] * 4, agent=agent)
        write_runs(tmp_path, [8 + lead] * 4, agent=agent, env="Acrobot-v1", lr=0.5)
    *apart, ppo, dqn = study.compare(tmp_path).rows
    assert [row["runs"] for row in apart] == [4] * 4
    assert (dqn["env"], dqn["runs"]) == ("Acrobot-v1, CartPole-v1", 8)
    assert (dqn["low"], dqn["iqm"], dqn["high"]) == (None, 4, None)  # No seed differs.
    assert ppo["probability_of_improvement"] == {"dqn": 1}


@pytest.mark.parametrize("protocol", ["standard", None])
def test_only_the_standard_protocol_gives_human_normalised_scores(tmp_path, protocol):
    humans = dict(BattleZone=37187.5, DoubleDunk=-16.4, NameThisGame=8049, Phoenix=7242.6)
    for game, score in {**humans, "Qbert": 13455}.items():
        write_runs(tmp_path, [score] * 2, env=game, protocol=protocol)
    comparison = study.compare(tmp_path)
    pooled = comparison.rows[-1]
    assert f"under the {protocol or 'default'} protocol" in study.as_markdown(comparison)
    if protocol:
        assert [row["human_normalized"] for row in comparison.rows] == pytest.approx([100] * 6)
        assert (pooled["iqm"], pooled["atari_5"]) == pytest.approx((100, 101**0.9653 - 1))
    else:
        assert not {"human_normalized", "atari_5"} & pooled.keys()


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (None, "have not finished"),
        ('{"format_version": 1, "ste', "truncated or damaged"),
        ('{"format_version": 1, "steps": 1, "eval_mean": NaN}', "the score nan"),
        ('{"format_version": 1, "eval_mean": 1}', "it has no 'steps'"),
        ('{"format_version": 1, "steps": [], "eval_mean": 1}', "truncated or damaged"),
        ("[]", "not a JSON object"),
        ('{"format_version": 9}', "Upgrade ptan2"),
    ],
)
def test_a_run_without_a_usable_result_is_named_and_left_out(tmp_path, content, note):
    result = write_runs(tmp_path, [1, 2, 3]) / "result.json"
    result.unlink() if content is None else result.write_text(content)
    assert study.compare(tmp_path).rows[0]["runs"] == 2
    assert note in notes(tmp_path)
    assert "run-2" in notes(tmp_path)


def test_no_runs_is_an_error_and_a_link_is_followed_once(tmp_path):
    with pytest.raises(InputError, match="no finished run"):
        study.compare(tmp_path)
    write_runs(tmp_path / "elsewhere", [1, 2])
    (tmp_path / "links").mkdir()
    for name in "ab":
        (tmp_path / "links" / name).symlink_to(tmp_path)
    assert study.compare(tmp_path / "links").rows[0]["runs"] == 2
    shutil.rmtree(tmp_path / "links")
    with pytest.raises(InputError, match="no folder"):
        study.compare(tmp_path / "links")


@pytest.mark.parametrize("name", ["=1+1", "@A1", "-2", "a|b\n<i>[x](y)$^$"])
def test_names_stay_text_in_every_report(tmp_path, name):
    write_runs(tmp_path / "runs", [-1, -3], name=name)
    files = [tmp_path / f"report.{ending}" for ending in ("csv", "md", "svg")]
    ptan2("compare", tmp_path / "runs", *(word for file in files for word in ("--out", file)))
    with files[0].open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["group"], row["iqm"]) == (name if name[0] == "a" else f"'{name}", "-2.0")
    line = files[1].read_text().splitlines()[4]
    assert line.replace(r"\|", "").count("|") == 7
    assert "<i>" not in line
    assert "](" not in line


def test_the_curve_is_the_iqm_of_the_evaluations_in_its_band(tmp_path):
    write_runs(tmp_path, [1, 2, 3, 100])
    comparison = study.compare(tmp_path)
    _, curves = draw(comparison).axes
    assert curves.lines[0].get_xydata().tolist() == [[500, 0], [1000, 2.5]]
    band = curves.collections[0].get_paths()[0].vertices
    assert band[:, 1].max() == comparison.rows[0]["high"]


def test_many_groups_are_each_compared_with_the_best_alone(tmp_path):
    for lr in range(14):
        write_runs(tmp_path, [lr], lr=lr)
    best, *others = study.compare(tmp_path).rows
    assert [row["probability_of_improvement"] for row in others] == [{best["group"]: 0}] * 13


def test_agents_under_one_name_are_labelled_and_pooled_without_their_defaults(tmp_path):
    for env, gamma in (("CartPole-v1", 0.9), ("Acrobot-v1", 0.8)):
        write_runs(tmp_path, [1, 2], name="small", env=env, gamma=gamma)
        write_runs(tmp_path, [3, 4], name="small", env=env, gamma=gamma / 2, agent="ppo")
    pooled = [(row["group"], row["runs"]) for row in study.compare(tmp_path).rows[4:]]
    assert pooled == [("small, agent=ppo", 4), ("small, agent=dqn", 4)]


@pytest.mark.parametrize(
    ("scores", "change", "note"),
    [
        ([1, 2], {"lr": 0.5}, "other settings on each env, perhaps from its preset: lr."),
        ([1, 2, 3], {}, 'count for more in their pooled IQM: "dqn".'),
        ([], {}, 'no runs on some of the envs: "dqn".'),
    ],
)
def test_it_says_what_is_uneven_in_a_pooled_row(tmp_path, scores, change, note):
    for env in ("CartPole-v1", "Acrobot-v1"):
        write_runs(tmp_path, [1, 2], agent="ppo", env=env)
    assert note[:20] not in notes(tmp_path)
    write_runs(tmp_path, [1, 2])
    if scores:
        write_runs(tmp_path, scores, env="Acrobot-v1", **change)
    assert note in notes(tmp_path)


def test_one_envs_scale_gives_no_lead_over_several(tmp_path):
    for env, ours, theirs in (("A", 1, 2), ("B", 1, 2), ("C", 1000, 3)):
        write_runs(tmp_path, [ours] * 10, env=env)
        write_runs(tmp_path, [theirs] * 10, env=env, agent="ppo")
    assert 'Over A, B, C, "ppo" is better than "dqn"' in notes(tmp_path)


def test_notes_give_no_false_cause(tmp_path):
    write_runs(tmp_path, [1], stop_early=False, minutes=2, env_kwargs={"a": 1, "b": 2})
    same = dict(stop_early=False, minutes=2.0, env_kwargs={"b": 2, "a": 1})
    write_runs(tmp_path, [1], steps_done=400, agent="ppo", **same)
    assert "from 400 to 1,000 steps" in notes(tmp_path)
    assert "pass mark" not in notes(tmp_path)
    assert " differ:" not in notes(tmp_path)


def test_a_result_without_its_config_is_named_and_many_are_counted(tmp_path):
    write_runs(tmp_path, range(20))
    for number in range(1, 20):
        (tmp_path / f"run-{number}" / "config.json").unlink()
    found = notes(tmp_path.glob("run-*"))
    assert found.count("has no config.json") == 5
    assert "and 9 more." in found


def test_a_table_of_mixed_protocols_says_which_row_has_which(tmp_path):
    write_runs(tmp_path, [2], env="Pong", protocol="standard")
    write_runs(tmp_path, [1], env="Pong", agent="ppo")
    lines = study.as_markdown(study.compare(tmp_path)).splitlines()
    assert [line.split(" | ")[6] for line in lines[2:6:2]] == ["Protocol", "standard"]


def test_no_name_is_styled_steers_the_terminal_or_breaks_a_file(tmp_path, capsys):
    write_runs(tmp_path / "runs", [1], name="__a_b__ ~c~ &lt; \x1b[2J\udc80")
    files = [tmp_path / f"report.{ending}" for ending in ("csv", "md", "svg")]
    flags = [word for file in files for word in ("--out", file)]
    ptan2("compare --json", tmp_path / "runs", *flags)
    assert r"| \_\_a_b__ \~c\~ \&lt;  [2J  |" in files[1].read_text()
    assert "\x1b" not in capsys.readouterr().err + files[2].read_text()


def test_a_group_keeps_its_colour_and_its_whole_name_in_the_picture(tmp_path):
    name = "a name that is long enough to need a second line in the picture"
    for env, score in (("A", 0), ("B", 2)):
        write_runs(tmp_path, [1], env=env)
        write_runs(tmp_path, [score], env=env, name=name)
    scores, first, _, second, *_ = draw(study.compare(tmp_path)).axes
    colors = [[line.get_color() for line in axes.lines] for axes in (first, second)]
    assert colors == [["C0", "C1"], ["C1", "C0"]]
    assert scores.get_yticklabels()[1].get_text().split() == name.split()
    assert scores.get_title() == "A\nlast policy, default protocol"


def test_a_curve_that_is_left_out_gives_a_warning(tmp_path):
    (write_runs(tmp_path, [1, 2]) / "evaluations.csv").write_text("step,reward,seconds\n")
    with pytest.warns(UserWarning, match="run-1 was never evaluated"):
        draw(study.compare(tmp_path))
