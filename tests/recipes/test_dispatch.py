"""Choosing a recipe, from the command and from Python, and copying one."""

import ast
import dataclasses
import json
import runpy
import sys

import gymnasium as gym
import nbformat
import numpy as np
import pytest
from gymnasium import spaces
from nbclient import NotebookClient

import ptan2
from ptan2.errors import InputError
from ptan2.evaluate import load_policy
from ptan2.recipes import agents_for, recipe_for
from ptan2.run import make_config, read_config
from tests import commands
from tests.commands import outcome, part, result, run_script
from tests.test_package import private_uses
from tests.toys import Aim, plain

QUICK = "--hidden 8 --eval-episodes 1 --eval-max-steps 5 --no-progress --device cpu"
OFF_POLICY = "--steps 40 --warmup 20 --batch-size 8"
ON_POLICY = "--steps 64 --n-envs 2 --rollout 16 --batch-size 16 --epochs 1"
RUNS = {
    "dqn+per": f"CartPole-v1 {OFF_POLICY}",
    "btr": f"CartPole-v1 {OFF_POLICY}",
    "pqn": f"Acrobot-v1 {ON_POLICY}",
    "ppo": f"CartPole-v1 {ON_POLICY}",
    "ppo+memory": f"Pendulum-v1 {ON_POLICY} --unroll 4",
    "sac": f"Pendulum-v1 {OFF_POLICY}",
    "td3+her": f"ptan2/BitFlippingContinuous-v0 {OFF_POLICY}",
}
SETTINGS = dict(hidden=[8], eval_episodes=1, progress=False, steps=40, warmup=20, batch_size=8)


class Whole(gym.ActionWrapper):
    """Aim with five discrete actions."""

    def __init__(self, env):
        super().__init__(env)
        self.action_space = spaces.Discrete(5)

    def action(self, action):
        return [2.0 + action]


def agent_in(folder):
    return read_config(folder)["settings"]["agent"]


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        ("CartPole-v1", "ppo"),
        ("", "ppo"),
        ("Pong", "rainbow"),
        ("Taxi-v4", "dueling"),
        ("Taxi-v4 --steps 150000", "rainbow"),
        ("Taxi-v4 --atoms 5", "rainbow"),
        ("Taxi-v4 --no-importance-weights", "rainbow"),
        ("CartPole-v1 --steps 150000", "rainbow"),
        ("CartPole-v1 --steps 150001", "ppo"),
        ("CartPole-v1 --minutes 1", "ppo"),
        ("CartPole-v1 --atoms 5", "rainbow"),
        ("CartPole-v1 --steps 10 --clip 0.1", "ppo"),
        ("Pendulum-v1", "sac"),
        ("Pendulum-v1 --steps 100000", "sac"),
        ("Pendulum-v1 --no-tune-temperature", "sac"),
        ("Pendulum-v1 --target-noise 0.1", "td3"),
        ("Pendulum-v1 --steps 9 --wrapper gymnasium.wrappers:ClipAction", "ppo"),  # No bounds.
        ("Aim-multi-v0", "ppo"),
        ("--agent td3", "td3"),
        ("--agent td3 Aim-v0", "td3"),
        ("--seed 1 --agent=td3 Aim-v0", "td3"),
    ],
)
def test_help_shows_the_agent_that_would_run(env, agent, capsys):
    with pytest.raises(SystemExit, match="0"):
        commands.ptan2("train", env, "--help")
    text = " ".join(capsys.readouterr().out.split())
    assert f"the flags of {agent}." in text
    own = {"rainbow": "--kappa", "sac": "--target-entropy", "td3": "--theta", "ppo": "--lam"}
    family = "rainbow" if agent == "dueling" else agent
    assert [name for name, flag in own.items() if flag in text] == [family]


@pytest.mark.parametrize(("dimensions", "n_steps"), [(2, 5), (3, 2)])
def test_the_run_keeps_sacs_returns_short_for_many_action_dimensions(dimensions, n_steps, tmp_path):
    def make_env():
        actions = spaces.Box(-1, 1, (dimensions,))
        return gym.wrappers.TransformAction(gym.make("Pendulum-v1"), lambda a: a[:1], actions)

    ptan2.train(make_env, minutes=0.001, eval_episodes=1, progress=False, out=tmp_path)
    settings = read_config(tmp_path)["settings"]
    assert (settings["agent"], settings["n_envs"], settings["n_steps"]) == ("sac", 8, n_steps)


def test_the_env_may_follow_the_agent(tmp_path):
    commands.ptan2("train --agent td3 Aim-v0", QUICK, OFF_POLICY, "--out", tmp_path)
    assert (agent_in(tmp_path), read_config(tmp_path)["settings"]["env"]) == ("td3", "Aim-v0")


@pytest.mark.parametrize("agent", ["dqn", "btr", "pqn", "ppo", "sac", "td3"])
def test_on_its_default_env_a_recipe_learns_as_its_file_shows(agent):
    kind = recipe_for(agent).Config
    shown, used = vars(kind()), vars(make_config(kind))
    of_the_env = {"steps", "pass_mark", "pass_margin", "eval_every", "eval_episodes"}
    assert {name for name in shown if shown[name] != used[name]} <= of_the_env | {"v_min", "v_max"}


def test_the_agents_that_fit_a_space():
    unit, words = spaces.Box(-1, 1, (2,)), spaces.Text(3)
    assert agents_for(unit) == ["sac", "td3", "ppo"]
    for dtype in (np.float32, np.float64):
        largest = np.finfo(dtype).max
        assert agents_for(spaces.Box(-largest, largest, (2,), dtype)) == ["ppo"]
    assert agents_for(spaces.Dict(a=unit, b=spaces.Tuple([spaces.MultiBinary(2)]))) == ["ppo"]
    assert agents_for(words) == agents_for(spaces.Tuple([unit, words])) == []


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("CartPole-v1 --agent sac", "sac cannot take. Choose an agent from rainbow, dqn, ppo, pqn"),
        ("Pendulum-v1 --agent pqn", "Choose an agent from sac, td3, ppo."),
        ("Aim-multi-v0 --agent td3", "Choose an agent from ppo."),
        ("Aim-whole-v0", "no agent can take"),
        ("Aim-whole-v0 --agent ppo", "no agent can take"),
        ("--agent PPO", "Did you mean ppo?"),
        ("--agent td4", "Did you mean td3?"),
        ("--agent a2c", "Choose from ppo, pqn, sac, td3, btr, bc, rainbow"),
        ("--agent sac+hre", "Did you mean sac+her?"),
        ("--agent ppo+her", "Choose ppo or ppo+memory."),
        ("--agent pqn+per", "Choose pqn."),
        ("--agent sac+", "Choose sac or sac+her."),
        ("Pendulum-v1 --kappa 5", "The agent sac has no flag --kappa. It belongs to dqn"),
        ("--agent ppo --warmup=5", "no flag --warmup. It belongs to dqn, sac, td3, btr."),
        ("--agent rainbow --clip 0.1", "rainbow has no flag --clip. It belongs to ppo"),
    ],
)
def test_a_wrong_agent_is_one_line_and_leaves_nothing(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        commands.ptan2("train", flags)
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_a_settings_file_names_the_env_and_the_agent_and_flags_win(tmp_path):
    (file := tmp_path / "c.toml").write_text('env = "Aim-v0"\nagent = "td3"\n')
    commands.ptan2("train", QUICK, OFF_POLICY, "--config", file, "--out", tmp_path / "a")
    ptan2.train(agent="sac", config=file, **SETTINGS, out=tmp_path / "b")
    file.write_text('env = "Aim-v0"\n')
    ptan2.train(config=file, **SETTINGS, out=tmp_path / "c")
    assert [agent_in(tmp_path / name) for name in "abc"] == ["td3", "sac", "sac"]
    assert {read_config(tmp_path / name)["settings"]["env"] for name in "abc"} == {"Aim-v0"}


def test_with_no_env_a_continuous_agent_takes_one_that_needs_no_extra(tmp_path):
    ptan2.train(agent="sac", **SETTINGS, out=tmp_path / "call")
    commands.ptan2("train --agent td3", QUICK, OFF_POLICY, "--out", tmp_path / "command")
    for folder in tmp_path.iterdir():
        assert read_config(folder)["settings"]["env"] == "Pendulum-v1"


def test_the_default_agent_fits_a_functions_env(tmp_path):
    ptan2.train(lambda: Whole(Aim()), **SETTINGS | {"steps": 1}, out=tmp_path)
    assert agent_in(tmp_path) == "rainbow"


def test_a_folder_decides_the_recipe_and_keeps_its_agent(tmp_path, capsys):
    commands.ptan2("train Aim-v0 --agent td3", QUICK, OFF_POLICY, "--out", tmp_path)
    commands.ptan2("train --steps 50 --resume", tmp_path)
    assert result(tmp_path)["steps"] == 50
    with pytest.raises(SystemExit, match="2"):
        commands.ptan2("train --agent sac --resume", tmp_path)
    assert "--agent is 'td3'" in capsys.readouterr().err
    assert len(ptan2.train(play=tmp_path)["scores"]) == 1


@pytest.mark.parametrize("agent", ["sac+her", "td3+her"])
def test_fine_tuning_starts_from_the_same_agent_and_its_critics(agent, tmp_path):
    env, first = "ptan2/BitFlippingContinuous-v0", tmp_path / "first"
    ptan2.train(env, agent, **SETTINGS, out=first)
    ptan2.train(env, **SETTINGS | {"steps": 1}, init_from=first, out=tmp_path / "call")
    commands.ptan2("train", env, QUICK, "--steps 1 --init-from", first, "--out", tmp_path / "flags")
    for folder in (tmp_path / "call", tmp_path / "flags"):
        assert agent_in(folder) == agent
        assert plain(part(folder, "critics")) == plain(part(first, "critics"))


@pytest.mark.parametrize(
    ("env", "agent"), [("BitFlipping", "dqn+her"), ("BitFlippingContinuous", "sac+her")]
)
def test_a_goal_env_gets_hindsight_and_the_run_says_why(env, agent, tmp_path, capsys):
    ptan2.train(f"ptan2/{env}-v0", **SETTINGS, out=tmp_path)
    assert agent_in(tmp_path) == agent
    assert f"The agent is {agent}, since hindsight finds rewards" in capsys.readouterr().err


def test_fine_tuning_keeps_the_shape_of_the_net(tmp_path):
    brief = dict(steps=8, n_envs=2, rollout=4, eval_episodes=1, progress=False)
    ptan2.train("CartPole-v1", "ppo", **brief, hidden=[5], tanh=False, out=tmp_path / "first")
    ptan2.train("CartPole-v1", **brief, init_from=tmp_path / "first", out=tmp_path / "second")
    settings = read_config(tmp_path / "second")["settings"]
    assert (settings["hidden"], settings["tanh"]) == ([5], False)


def test_the_python_call_is_the_command_and_can_be_repeated(tmp_path):
    flags = "--hidden 8 --eval-episodes 1 --no-progress --lr 0.01 --seed 1 --out"
    commands.ptan2("train Pendulum-v1 --agent td3", OFF_POLICY, flags, tmp_path / "command")
    for out in (tmp_path / "first", str(tmp_path / "second")):
        got = ptan2.train("Pendulum-v1", agent="td3", **SETTINGS, lr=0.01, seed=1, out=out)
    assert got == json.loads((tmp_path / "second/result.json").read_text())
    assert outcome(tmp_path / "first") == outcome(tmp_path / "command")
    assert outcome(tmp_path / "second") == outcome(tmp_path / "command")
    assert read_config(tmp_path / "second") == read_config(tmp_path / "command")


IN_A_NOTEBOOK = """
import gymnasium as gym
import ptan2

class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward

settings = dict(agent="ppo", steps=64, n_envs=2, rollout=16, eval_episodes=2, wrapper=Doubled)
found = ptan2.train("CartPole-v1", lr=2e-3, seed=1, **settings)
print(found["eval_mean"])
"""


@pytest.mark.slow
def test_a_notebooks_cell_gives_the_same_run_twice(tmp_path):
    cells = [nbformat.v4.new_code_cell(IN_A_NOTEBOOK) for _ in range(2)]
    notebook = nbformat.v4.new_notebook(cells=cells)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    first, second = (tmp_path / "runs").iterdir()
    assert outcome(first) == outcome(second)
    for cell in notebook.cells:
        printed = "".join(one.text for one in cell.outputs if one.get("name") == "stdout")
        assert float(printed.split()[-1]) == result(first)["eval_mean"]


def test_a_functions_time_limit_holds_in_evaluation_however_long(tmp_path):
    class Endless(gym.Env):
        observation_space = action_space = spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, 1.0, False, False, {}

    got = ptan2.train(
        lambda: gym.wrappers.TimeLimit(Endless(), 2050), "dqn", **SETTINGS, out=tmp_path
    )
    assert got["eval_mean"] == 2050


def test_a_run_of_a_function_resumes_with_it_and_loads_without(tmp_path):
    def make():
        return gym.make("Pendulum-v1", g=1.62, max_episode_steps=15)

    whole, cut = tmp_path / "whole", tmp_path / "cut"
    ptan2.train(make, **SETTINGS, out=whole)
    ptan2.train(make, **SETTINGS | {"steps": 27}, out=cut)
    with pytest.raises(InputError, match="Give that function again"):
        ptan2.train(resume=cut, steps=40)
    ptan2.train(make, resume=cut, steps=40)
    assert outcome(cut) == outcome(whole)
    assert make().action_space.contains(load_policy(cut)(make().reset()[0]))


@pytest.mark.parametrize(
    ("env", "settings", "cause"),
    [
        ("CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("Pendulum-v1", {"gama": 0.9}, "gamma"),
        ("Pendulum-v1", {"agent": "dqn"}, "Choose an agent from sac"),
        (
            "Pendulum-v1",
            {"agent": "sac", "rollout": 8},
            "sac has no setting rollout. It belongs to ppo, pqn",
        ),
        ("Pendulum-v1", {"agent": 3}, "agent"),
        (Aim(), {}, "give a function"),
        (None, {"make_env": Aim}, "comes first"),
        (7, {}, "env"),
    ],
)
def test_python_gets_an_input_error(env, settings, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        ptan2.train(env, **settings, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("agent", RUNS)
def test_a_copy_uses_public_names_and_gives_the_same_run(agent, tmp_path):
    commands.ptan2("copy", agent, script := tmp_path / "new/mine.py")
    source = script.read_text("utf-8")
    assert private_uses(source, "mine.py") == []
    imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
    for node in imports:
        if node.module.startswith("ptan2"):
            assert {alias.name for alias in node.names} <= {*sys.modules[node.module].__all__}
    commands.ptan2("train", RUNS[agent], QUICK, "--agent", agent, "--out", tmp_path / "recipe")
    run_script(script, RUNS[agent], QUICK, "--out", tmp_path / "copy")
    assert outcome(tmp_path / "copy") == outcome(tmp_path / "recipe")
    assert agent_in(tmp_path / "copy") == agent

    ours, theirs = recipe_for(agent).Config, runpy.run_path(str(script))["Config"]
    for env in ("CartPole-v1", "Pendulum-v1", "LunarLander-v3", "Hopper-v5", "Unknown-v0"):
        configs = make_config(ours, env=env, agent=agent), make_config(theirs, env=env)
        assert dataclasses.asdict(configs[0]) == dataclasses.asdict(configs[1])


@pytest.mark.parametrize(
    ("agent", "name", "cause"),
    [
        ("td3", "mine.py", "exists already"),
        ("td3", ".", "exists already"),
        ("td3", "ptan2.py", "import itself"),
        ("td3", "torch.py", "import itself"),
        ("td3", "random.py", "import itself"),
        ("td4", "new.py", "Did you mean td3"),
    ],
)
def test_a_copy_overwrites_nothing(agent, name, cause, tmp_path, capsys):
    (mine := tmp_path / "mine.py").write_text("my work")
    with pytest.raises(SystemExit, match="2"):
        commands.ptan2("copy", agent, tmp_path / name)
    assert cause in capsys.readouterr().err
    assert (list(tmp_path.iterdir()), mine.read_text()) == ([mine], "my work")
