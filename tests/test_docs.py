"""The Python blocks of each page run as one script, and the flags in its commands exist."""

import contextlib
import io
import re
import runpy
import shlex
import sys
from collections import defaultdict

import pytest

from ptan2.cli import main
from tests.commands import ROOT, run_script

RECIPES = ("dqn", "btr", "pqn", "ppo", "sac", "td3", "bc")
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for pattern in ("README.md", "docs/*.md", "samples/**/README.md")
    for path in sorted(ROOT.glob(pattern))
}
CODE = {
    name: re.findall(r"^```python\n(.*?)^```", text, re.M | re.S) for name, text in PAGES.items()
}
for page in ("docs/ignite.md", "docs/offline.md", "docs/speed.md"):  # These replace its loop.
    CODE[page].insert(0, CODE["README.md"][0].partition("scores = []")[0])


def solves_cartpole(scores, **_):
    assert sum(scores[-5:]) / 5 >= 475


def reaches_every_weight(loss, net, **_):
    loss.backward()
    assert all(weight.grad.any() for weight in net.parameters())


def has_the_bonus_in_records_alone(scores, records, **_):
    assert scores == [-200, -200]
    assert records[0].reward > -(1 + 0.99 + 0.99**2)


def beats_its_data(scores, data, **_):
    assert sum(scores) / len(scores) > data.mean_return


def follows_the_how_to(scores, door, pixels, result, **_):
    assert (scores, door, pixels.shape, result["steps"]) == ([1] * 20, 2, (32, 4, 84, 84), 1500)


def has_first_priorities(buffer, **_):
    assert len(set(buffer.priorities)) > 300


def fits_a_line_and_learns_from_the_device_buffer(line, buffer, optimizer, selector, **_):
    assert selector.epsilon == pytest.approx(1 - 0.99 * 0.11, abs=0.001)
    assert line.weight.item() == pytest.approx(3, abs=0.05)
    assert len(buffer) == 1100
    assert {int(state["step"]) for state in optimizer.state.values()} == {100}


def keeps_the_bootstrap(last, **_):
    assert (last.last_state, last.discount) == (None, 0.9)


def uses_each_part_of_its_own(player, net, policy, batch, steps, sarsa, **_):
    assert set(player([[0.0] * 4] * 100)[0]) == {0, 1}
    assert type(policy.net[1]) is type(net[1])
    assert policy.net[1].body[1].weight.equal(net[1].body[1].weight)
    assert batch.states.shape == (32, 4)
    assert [(step.state, step.reward, step.discount) for step in steps] == [
        (0, 0, 0.9),
        (0, 0, 0.9),
        (1, 0, 0.9),
        (1, 0, 0.9),
        (2, 1, 0),
        (2, 1, 0),
    ]
    assert sarsa == [(0, 1, 0, 1, 1), (1, 1, 0, 2, 1), (2, 1, 1, 3, None)]


def never_breaks_a_rule(batch, loss, **_):
    assert batch.rewards.min() == -1  # An illegal pick-up or drop-off costs 10.
    assert loss.isfinite()


def has_hindsight_and_resumes(buffer, result, **_):
    assert (len(buffer), result["steps"]) == (750, 1040)
    assert sum(record.reward == 0 for record in buffer) > 100


def finds_that_an_untrained_net_underrates_itself(engine, **_):
    assert engine.state.metrics["predicted_return"] < 1 < engine.state.metrics["real_return"]


def covers_the_highest_return(net, standardize, **_):
    assert net.support[-1] / standardize.reward_scale == pytest.approx(100, rel=0.01)


def climbs_its_curriculum(curriculum, **_):
    assert curriculum.level == 2


def copies_the_controller(valve, **_):
    assert valve == pytest.approx([60], abs=2)


def has_a_policy_for_each_team(scores, word, **_):
    assert (len(scores), word in range(3)) == (3, True)


CHECKS = {
    "README.md": solves_cartpole,
    "docs/agents.md": has_hindsight_and_resumes,
    "docs/beyond-rainbow.md": reaches_every_weight,
    "docs/diagnostics.md": finds_that_an_untrained_net_underrates_itself,
    "docs/distributed.md": has_first_priorities,
    "docs/exploration.md": has_the_bonus_in_records_alone,
    "docs/extending.md": uses_each_part_of_its_own,
    "docs/games.md": has_a_policy_for_each_team,
    "docs/logs.md": copies_the_controller,
    "docs/masks.md": never_breaks_a_rule,
    "docs/offline.md": beats_its_data,
    "docs/own-parts.md": climbs_its_curriculum,
    "docs/policies.md": solves_cartpole,
    "docs/how-to.md": follows_the_how_to,
    "docs/speed.md": fits_a_line_and_learns_from_the_device_buffer,
    "docs/troubleshooting.md": keeps_the_bootstrap,
    "docs/units.md": covers_the_highest_return,
}


@pytest.fixture
def run_page(tmp_path, monkeypatch):
    def run(code):
        (script := tmp_path / "page.py").write_text(code, "utf-8")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [str(script)])
        return runpy.run_path(str(script), run_name="__main__")

    return run


TESTED_APART = ("docs/ignite.md", "docs/tutorial.md")


@pytest.mark.parametrize("page", [name for name in CODE if CODE[name] and name not in TESTED_APART])
def test_a_pages_code_does_what_it_says(page, run_page):
    CHECKS[page](**run_page("\n".join(CODE[page])))


def test_the_ignite_pages_engine_runs_and_resumes(run_page):
    first_records = []
    for budget in (1500, 2500):
        code = "\n".join(CODE["docs/ignite.md"]).replace("100_000", str(budget))
        names = run_page(code.replace("env_seed=0", f"env_seed={budget}"))
        first_records.append(next(iter(names["buffer"])).state.tolist())
        assert len(names["buffer"]) == 1000 + 4 * names["engine"].state.iteration
        assert budget <= names["source"].env_steps < budget + 8  # Windows hold up to four steps.
    assert first_records[0] == first_records[1]


def test_the_tutorial_leads_from_an_env_to_a_file_that_plays_it(tmp_path, monkeypatch, capsys):
    page = PAGES["docs/tutorial.md"]
    (_, env_file), *blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page, re.M | re.S)
    (tmp_path / "shop.py").write_text(env_file, "utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    try:
        for kind, text in blocks:
            if kind == "sh":
                for line in text.splitlines():
                    main(shlex.split(line)[1:])
            else:
                with monkeypatch.context() as script:  # A script can import its neighbours.
                    script.syspath_prepend(tmp_path)
                    exec(text, names)
    finally:
        sys.modules.pop("shop", None)

    printed, played = capsys.readouterr().out, names["played"]
    assert played.difference.interval[0] > 0
    assert f"difference from it is {played.difference.mean:+.2f}" in printed
    assert len((tmp_path / "days.csv").read_text().splitlines()) == 1 + 2 * 50 * 28
    assert re.search(r"^```text\n(.*?)^```", page, re.M | re.S)[1] in printed
    assert names["crates"].tolist() == pytest.approx([9, 2], abs=1)
    assert "class Config" in (tmp_path / "my_ppo.py").read_text("utf-8")


def flags_of(command):
    """Those that its --help lists, for Atari games too."""
    helps = [["--help"]]
    if command == "ptan2 train":
        helps = [["Pong", "--agent", agent, "--help"] for agent in RECIPES]
    elif command.startswith("samples/") and "from_flags(" in (ROOT / command).read_text("utf-8"):
        helps.append(["--env", "Pong", "--help"])
    text = io.StringIO()
    for words in helps:
        with contextlib.redirect_stdout(text), contextlib.suppress(SystemExit):
            if command.startswith("ptan2"):
                main([command.split()[1], *words])
            else:
                run_script(ROOT / command, *words)
    return set(re.findall(r"--[\w-]+", text.getvalue()))


def test_every_command_names_a_real_script_and_its_flags():
    ours = "train|copy|play|eval|export|plot|sweep|compare|tune"
    command = rf"(?:python (samples/\w+(?:/\w+)?\.py)|(ptan2 (?:{ours}))\b)([^`#\n]*)"
    used = defaultdict(set)
    for script, subcommand, words in re.findall(command, "\n".join(PAGES.values())):
        used[script or subcommand] |= set(re.findall(r"--[\w-]+", words))
    assert len(used) > 30
    assert {name: flags - flags_of(name) for name, flags in used.items()} == {
        name: set() for name in used
    }
