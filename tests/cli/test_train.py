import json
from functools import partial
from math import exp, log

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ptan2 import train
from ptan2.agent import DQNAgent
from ptan2.evaluate import load_policy
from ptan2.nets import PatchEncoder
from ptan2.recipes import DQNFeatures
from ptan2.recipes.dqn import Config
from tests.commands import (
    learned,
    median_passes,
    outcome,
    part,
    ptan2,
    result,
    reward_scale,
    rows,
    run_script,
    sample,
)
from tests.toys import DEVICES, plain

pytestmark = pytest.mark.filterwarnings("ignore:.*has no effect here")

TOY = "--steps 4000 --warmup 200 --eval-every 200 --hidden 32 --lr 3e-3 --batch-size 32"
TOY += " --target-period 20 --eps-steps 500 --n-steps 1 --gamma 0.5 --no-progress --device cpu"
TOY += " --n-envs 1 --steps-per-update 2"
BASES = [
    noisy + base for noisy in ("", "noisy_") for base in ("dqn", "dueling", "c51", "duelingc51")
]
AGENTS = [*BASES, *(f"{base}+per" for base in BASES), "rainbow"]
AGENTS += ["qr", "iqn", "noisy_duelingqr+per", "noisy_duelingiqn+per"]


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("rainbow", "noisy_duelingc51+per"),
        ("miqn+per", "iqn+per+soft+munchausen"),
        ("drqn+munchausen", "mdqn+memory"),
    ],
)
def test_a_papers_name_stands_for_its_parts(short, long):
    assert DQNFeatures.of(short) == DQNFeatures.of(long) != DQNFeatures.of("dqn")


@pytest.mark.parametrize("name", AGENTS)
def test_each_agent_learns_the_right_values_with_its_own_parts(name, tmp_path):
    ptan2(
        "train Match-vector-v0", TOY, "--steps 1400 --pass-mark 9 --agent", name, "--out", tmp_path
    )
    assert result(tmp_path)["eval_mean"] == 1
    net = load_policy(tmp_path).net
    # The reward is one step away from the first two states, and due in the next two.
    worth = net(torch.eye(6)[:4]).amax(1) / reward_scale(tmp_path)
    assert worth.tolist() == pytest.approx([0.5, 0.5, 1, 1], abs=0.15)
    made_of = repr(net).lower() + part(tmp_path, "buffer")["kind"]
    marks = {"noisy": "noisy", "dueling": "dueling", "c51": "categorical", "per": "prioritized"}
    marks |= {"qr": "quantiles(\n  (body", "iqn": "implicit"}
    for word, mark in marks.items():
        assert (mark in made_of) == (word in name.replace("rainbow", "noisy dueling c51 per"))


@pytest.mark.parametrize("name", ["soft_dqn", "qr+soft", "mdqn", "miqn+per"])
def test_soft_agents_learn_their_papers_fixed_points(name, tmp_path):
    flags = "--steps 1800 --eval-every 9999 --eps-final 1 --temperature 0.5 --munchausen 0.5"
    flags += " --no-normalize-rewards"
    ptan2("train Match-vector-v0", TOY, flags, "--agent", name, "--out", tmp_path)
    # The last step pays 1 or 0. Munchausen lowers both by α · the scaled log-policy, whose gap
    # is Q's own: gap = 1 + gap / 2, unless the clip at -1 holds it.
    right, wrong = (1 + 0.25 * log(0.95), -0.5) if name.startswith("m") else (1, 0)
    net = load_policy(tmp_path).net
    assert net(torch.eye(6)[2:3]).tolist() == [pytest.approx([right, wrong], abs=0.1)]
    if not name.startswith("m"):
        first = [0.5 * 0.5 * log(exp(2) + 1), 0.5 * 0.5 * log(2)]
        assert net(torch.eye(6)[:1]).tolist() == [pytest.approx(first, abs=0.1)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dqn", "drqn", "rainbow+memory", "duelingiqn+munchausen+memory"])
def test_only_an_agent_with_a_memory_recalls_a_cue(name, tmp_path):
    flags = "--unroll 2 --burn-in 1 --memory 16 --eval-episodes 40"
    flags += " --n-steps 3 --gamma 0.9"
    ptan2("train tests.toys:Recall-v0", TOY, flags, "--agent", name, "--out", tmp_path)
    assert result(tmp_path)["passed"] == (name != "dqn")


@pytest.mark.parametrize(
    "flags",
    [
        "dqn --cql-budget 0.1",
        "dqn --cql-budget 0.1 --weight-decay 0.1 --average 5",
        "dqn --weight-decay 0.1",
        "duelingc51+per --one-step-weight 1",
        "miqn",
        "qr --cql-weight 0",
    ],
)
def test_cql_shuns_the_action_that_a_dataset_lacks(flags, tmp_path):
    # The data holds only action 0, which costs 1. Nothing says that action 1 is worse.
    seen = np.eye(6)[np.arange(60) % 6]
    columns = dict(actions=np.zeros(60, int), rewards=-np.ones(60), terminals=np.ones(60, bool))
    np.savez(data := tmp_path / "data.npz", observations=seen, next_observations=seen, **columns)
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    start = (
        "train Match-vector-v0",
        TOY,
        "--eval-from 9 --lr 0.01 --dataset",
        data,
        "--agent",
        flags,
    )
    ptan2(*start, "--steps 200 --out", whole)
    ptan2(*start, "--steps 50 --out", cut)
    ptan2("train --steps 200 --resume", cut)
    assert outcome(cut) == outcome(whole)
    assert (rows(whole), len(rows(whole, "evaluations.csv"))) == ([], 1)
    chosen = load_policy(whole).net(torch.eye(6)).argmax(dim=1)
    assert chosen.tolist() == [int("weight 0" in flags)] * 6
    # Without decay there is one group, as in the checkpoints of 0.1.0, which must still load.
    decays = [group["weight_decay"] for group in part(whole, "optimizer")["param_groups"]]
    assert decays == ([0.1, 0] if "decay" in flags else [0])


@pytest.mark.slow
@pytest.mark.parametrize("bonus", ["none", "counts", "rnd", "icm"])
def test_only_an_agent_with_a_bonus_opens_a_lock(bonus, tmp_path):
    flags = "--agent dqn --steps 9000 --n-envs 4 --steps-per-update 8 --gamma 0.9 --n-steps 3"
    flags += " --eps-final 0.1 --eval-episodes 1 --bonus-scale 0.1 --bonus-every 16"
    flags += " --search-steps 0 --bonus"
    ptan2("train tests.toys:Lock-v0", TOY, flags, bonus, "--out", tmp_path)
    assert any(float(reward) for _, _, reward, _ in rows(tmp_path)) == (bonus != "none")


@pytest.mark.parametrize("bonus", ["counts", "rnd", "icm"])
def test_a_bonus_changes_learning_only_when_asked_and_is_logged_apart(bonus, tmp_path):
    def run(name, flags):
        small = "--steps 220 --warmup 10 --hidden 8 --batch-size 8 --steps-per-update 2 --n-envs 1"
        ptan2("train --agent dqn --eval-episodes 1", small, flags, "--out", tmp_path / name)
        assert all(reward == length for _, _, reward, length in rows(tmp_path / name))
        return plain(part(tmp_path / name, "net"))

    modes = ("task", "both", "curiosity")
    task, both, alone = (run(mode, f"--bonus {bonus} --learn-from {mode}") for mode in modes)
    assert run("none", "") == task != both != alone != task
    board = EventAccumulator(str(tmp_path / "task")).Reload()
    assert board.Scalars("train/bonus")[0].value > 0


@pytest.mark.parametrize("kind", ["discrete", "image", "dict", "tuple", "shifted"])
def test_any_kind_of_space_is_learned_and_played(kind, tmp_path, capsys):
    ptan2(f"train tests.toys:Match-{kind}-v0", TOY, "--n-envs 3 --out", tmp_path)
    assert result(tmp_path)["steps"] < 4000
    ptan2("play", tmp_path, "--episodes 3")
    assert "Scores: 1, 1, 1." in capsys.readouterr().out


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "flags",
    [
        "--bonus rnd",
        "--ram --bonus icm",
        pytest.param("--pixels conv --store compressed", marks=pytest.mark.slow),
        pytest.param("--agent miqn+memory --unroll 1 --bonus counts", marks=pytest.mark.slow),
    ],
)
def test_atari_trains_resumes_and_plays(flags, device, tmp_path, capsys):
    small = "--steps 300 --warmup 260 --n-envs 2 --batch-size 4 --eval-episodes 1 --no-progress"
    ptan2("train Breakout", small, flags, "--device", device, "--out", tmp_path)
    before = plain(part(tmp_path, "net"))
    with pytest.warns(UserWarning, match="open episodes restart"):
        ptan2("train --steps 340 --resume", tmp_path)
    assert part(tmp_path, "buffer")["writes"] > 320
    assert plain(part(tmp_path, "net")) != before
    ptan2("play", tmp_path)
    assert "Scores: " in capsys.readouterr().out


SETTINGS = [
    "--n-envs 2", "--n-steps 2", "--batch-size 9", "--hidden 7 7", "--lr 0.1", "--gamma 0.5",
    "--double", "--tau 0.1", "--target-period 3", "--loss squared", "--no-layer-norm",
    "--eps-schedule exponential", "--eps-schedule piecewise", "--eps-start 0.1", "--warmup 30",
    "--warmup-hold 5", "--steps-per-update 0.5", "--updates-per-collect 8", "--replay-size 20",
    "--alpha 1", "--beta 0.9", "--no-importance-weights", "--one-step-weight 1", "--seed 1",
    "--grad-clip 0.01", "--ignore-terminations", "--clip-reward", "--search-steps 0",
    "--no-normalize-states", "--no-normalize-rewards",
]  # fmt: skip


def test_every_setting_changes_what_is_learned(tmp_path):
    def weights(flags):
        env = "CliffWalking-v1" if "clip-reward" in flags else "CartPole-v1"
        base = "--agent dqn+per --steps 150 --warmup 20 --hidden 8 --eps-steps 100 --lr 0.02"
        base += " --n-envs 4 --steps-per-update 4 --no-stop-early"
        out = tmp_path / str(len(list(tmp_path.iterdir())))
        ptan2("train", env, base, "--eval-episodes 1 --no-progress", flags, "--out", out)
        return plain(part(out, "net"))

    usual = weights("")
    assert weights("--name other --eval-every 40") == usual
    assert weights("--clip-reward") != weights("--no-clip-reward")
    assert [flags for flags in SETTINGS if weights(flags) == usual] == []


def support_in(folder):
    return (part(folder, "net")["support"][[0, -1]] / reward_scale(folder)).tolist()


def test_the_default_support_covers_the_returns(tmp_path):
    flags = "--steps 60 --warmup 40 --gamma 0.9 --eval-episodes 1"
    ptan2("train MountainCar-v0", flags, "--out", tmp_path)
    assert support_in(tmp_path) == pytest.approx([-10, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("mode", "ends"), [("task", [-100, 0]), ("both", [-100, 50]), ("curiosity", [0, 50])]
)
def test_a_support_that_is_given_makes_room_for_a_bonus(mode, ends, tmp_path):
    flags = "--steps 60 --warmup 40 --eval-episodes 1 --v-min -100 --v-max 0"
    bonus = "--bonus counts --bonus-scale 0.5 --learn-from"
    ptan2("train MountainCar-v0", flags, bonus, mode, "--out", tmp_path)
    assert support_in(tmp_path) == pytest.approx(ends, abs=1e-3)


def test_a_setting_of_a_method_that_is_off_warns_and_a_resume_cannot_go_offline(tmp_path, capsys):
    with pytest.warns(UserWarning, match=r"--munchausen has no effect here.*\+munchausen"):
        ptan2("train --agent dqn --munchausen 0.5 --steps 1 --out", tmp_path)
    with pytest.raises(SystemExit, match="2"):
        ptan2("train --dataset a.npz --resume", tmp_path)
    assert "--dataset is None" in capsys.readouterr().err


def test_a_run_folder_is_whole(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ptan2("train CartPole-v1 --steps 1100 --name ../x --lr 0.002")
    (folder,) = (tmp_path / "runs").iterdir()
    config = json.loads((folder / "config.json").read_text())
    assert (config["format_version"], config["settings"]["lr"]) == (2, 0.002)
    assert torch.__version__.startswith(config["versions"]["torch"])
    assert (folder / "episodes.csv").read_text().startswith("episode,step,reward,length,seconds\n")
    episodes = [list(map(float, row)) for row in rows(folder)]
    assert [row[0] for row in episodes] == list(range(1, len(episodes) + 1))
    assert all(reward == length <= step for _, step, reward, length in episodes)
    summary = result(folder)
    assert (summary["eval_episodes"], summary["pass_mark"], summary["passed"]) == (20, 475, False)
    assert 1100 <= summary["steps"] < 1120
    assert list(folder.glob("events.out.tfevents.*"))


def test_a_time_budget_ends_even_a_warm_up(tmp_path):
    ptan2("train CartPole-v1 --minutes 0.01 --warmup 100000000 --out", tmp_path)
    assert result(tmp_path)["steps"] < 10**7


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("Pendulum-v1 --agent dqn", "Choose an agent from sac, td3, ppo"),
        ("--gamma 1.5", "--gamma must be between 0 and 1"),
        ("--gamma high", "--gamma"),
        ("--lr nan", "--lr"),
        ("--device cuda:99", "'cuda:99' is not available"),
        ("--device abacus", "Unknown device"),
        ("--gama 0.9", "Did you mean --gamma"),
        ("--agent rainbo", "Did you mean rainbow"),
        ("--agent dqn+munchhausen", "Did you mean munchausen"),
        ("--agent rainbow+munchausen", "fixed support"),
        ("--agent c51+iqn", "in one way"),
        ("--agent drqn --one-step-weight 1", "only n-step rewards"),
        ("--learn-from curiosity", "needs a --bonus"),
        ("--tau 0", "--tau must be a finite number above 0"),
        ("--eps-knee-steps 30000", "must be below --eps-steps"),
        ("--cql-weight 1", "needs a --dataset"),
        ("--dataset a.npz --agent rainbow", "nothing to explore"),
        ("--dataset a.npz --agent dqn --bonus rnd", "nothing to explore"),
        ("--dataset a.npz --agent drqn", "stored memories"),
        ("--dataset a.npz --agent dqn", "a.npz"),
        ("--temperature -1", "--temperature"),
        ("--v-min 5 --v-max 1", "v_min must be below"),
        ("--hidden 0", "size"),
        ("--steps 0", "--steps"),
        ("--ram", "Only Atari"),
        ("--pixels patches", "uint8 images"),
        ("--resume nowhere", "not a run folder"),
        ("--video a.gif", "--play"),
    ],
)
def test_bad_input_is_one_line_and_leaves_nothing(flags, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        ptan2("train", flags)
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.long
def test_the_preset_passes_mountain_car(tmp_path):
    assert median_passes(partial(ptan2, "train MountainCar-v0 --agent rainbow"), tmp_path)


ON_CARTPOLE = "--n-envs 4 --steps-per-update 4 --eps-steps 10000 --no-layer-norm --search-steps 0"


@pytest.mark.parametrize(
    ("name", "script"),
    [("qr --quantiles 16", "01"), ("soft_dqn", "03"), ("mdqn", "04"), ("miqn", "05")],
)
def test_the_further_agents_are_their_samples_to_the_last_bit(name, script, tmp_path):
    flags = "--steps 400 --warmup 300 --eval-episodes 1 --device cpu --no-progress --out"
    ptan2(
        "train --n-steps 1 --sigma0 0.5", ON_CARTPOLE, "--agent", name, flags, tmp_path / "command"
    )
    run_script(sample(f"beyond_rainbow/{script}"), flags, tmp_path / "sample")
    assert outcome(tmp_path / "command") == outcome(tmp_path / "sample")


AS_THE_SAMPLE = {
    "CartPole-v1": f"{ON_CARTPOLE} --double --stream-layers 1 --noisy-encoder --sigma0 0.5"
    " --noisy-eps 0",
    "Pong": "--n-envs 8 --steps-per-update 4 --updates-per-collect 2 --no-act-ahead --lr 7e-4"
    " --weight-decay 0 --average 0 --target-period 100 --double --stream-layers 1 --noisy-encoder"
    " --sigma0 0.1 --atoms 11 --v-min -2.5 --v-max 2.5 --replay-size 100000 --noisy-eps 0"
    " --first-spread None",
}


@pytest.mark.parametrize("env", AS_THE_SAMPLE)
def test_rainbow_is_the_samples_agent_to_the_last_bit(env, tmp_path):
    flags = "--steps 400 --warmup 300 --eval-episodes 1 --device cpu --no-progress --out"
    ptan2("train", env, AS_THE_SAMPLE[env], flags, tmp_path / "command")
    run_script(sample("rainbow/08"), "--env", env, flags, tmp_path / "sample")
    assert outcome(tmp_path / "command") == outcome(tmp_path / "sample")


def test_every_atari_game_has_the_same_learning_settings():
    pong, other = (vars(Config.for_env(game)) for game in ("Pong", "Seaquest"))
    differing = {name for name in pong if pong[name] != other[name]}
    scoring = {"pass_mark", "pass_margin", "eval_every", "eval_from", "check_episodes"}
    assert differing == {"env", *scoring}


def test_the_policy_is_the_running_average_of_the_net_that_learns(tmp_path):
    settings = dict(hidden=8, n_envs=1, warmup=8, steps_per_update=1, n_steps=1, lr=0.1)
    settings |= dict(agent="dqn", average=4, eval_episodes=1, progress=False)
    train("CartPole-v1", **settings, steps=15, out=tmp_path / "7 updates")
    train("CartPole-v1", **settings, steps=16, out=tmp_path / "8 updates")
    before, latest = part(tmp_path / "7 updates", "net"), part(tmp_path / "8 updates", "learner")
    for name, weight in learned(load_policy(tmp_path / "8 updates").net.state_dict()).items():
        assert not torch.equal(before[name], latest[name])
        torch.testing.assert_close(weight, 0.75 * before[name] + 0.25 * latest[name])


@pytest.mark.parametrize("averages", [(0, 50), (50, 0), (50, 50)])
def test_fine_tuning_starts_the_net_that_learns_from_the_policy(averages, tmp_path):
    settings = dict(hidden=8, warmup=8, steps=80, eval_episodes=1, progress=False)
    first, second = tmp_path / "first", tmp_path / "second"
    train("CartPole-v1", **settings, average=averages[0], out=first)
    settings |= dict(init_from=first, seed=1, lr=1e-12)
    train("CartPole-v1", **settings, average=averages[1], out=second)
    policy = learned(load_policy(first).net.state_dict())
    for name in ("net", "target", "learner" if averages[1] else "net"):
        torch.testing.assert_close(learned(part(second, name)), policy)


@pytest.mark.parametrize("name", ["c51", "rainbow"])
def test_a_first_spread_makes_the_new_net_expect_small_returns(name, tmp_path):
    settings = dict(atoms=26, v_min=-5, v_max=20, steps=4, eval_episodes=1, progress=False)
    train("CartPole-v1", name, **settings, first_spread=1, layer_norm=False, out=tmp_path)
    probabilities = load_policy(tmp_path).net.logits(torch.zeros(1, 4)).softmax(dim=2)[0]
    # Σ exp(-|z|) over the whole numbers is (e + 1) / (e - 1). The random weights add a little.
    near_zero = torch.tensor([exp(-1), 1, exp(-1)]) * (exp(1) - 1) / (exp(1) + 1)
    torch.testing.assert_close(probabilities[:, 4:7], near_zero.expand(2, 3), atol=0.07, rtol=0)


@pytest.mark.parametrize(("epsilon", "share"), [(0, 0), (0.5, 0.25)])
def test_a_noisy_agent_takes_random_actions_only_with_its_own_epsilon(
    epsilon, share, tmp_path, monkeypatch
):
    departures, select = [], DQNAgent.__call__

    def watched(player, states, agent_states=None):
        chosen, agent_states = select(player, states, agent_states)
        best = player.model(torch.as_tensor(np.array(states))).argmax(dim=1)
        departures.extend(np.array(chosen) != best.numpy())
        return chosen, agent_states

    monkeypatch.setattr(DQNAgent, "__call__", watched)
    settings = dict(hidden=8, warmup=0, steps=600, steps_per_update=100, sigma0=0, lr=1e-12)
    settings |= dict(eval_episodes=1, progress=False, device="cpu")
    train("CartPole-v1", "noisy_dqn", **settings, noisy_eps=epsilon, out=tmp_path)
    assert np.mean(departures[:600]) == pytest.approx(share, rel=0.25)


@pytest.mark.filterwarnings("ignore:.*open episodes restart", "ignore:.*cut")
@pytest.mark.parametrize(
    "game", ["ALE/Seaquest-v5", pytest.param("Boxing", marks=pytest.mark.slow)]
)
def test_a_fine_tuned_net_has_the_background_that_its_screens_are_packed_against(
    game, tmp_path, monkeypatch
):
    packed_against, pack = set(), PatchEncoder.pack

    def watched(encoder, images):
        packed_against.add(encoder.background.numpy().tobytes())
        return pack(encoder, images)

    def background_in(folder):
        return part(folder, "net")["body.0.first.background"].numpy().tobytes()

    settings = dict(n_envs=2, steps=4, eval_episodes=1, eval_max_steps=2, progress=False)
    first, second = tmp_path / "first", tmp_path / "second"
    train("Seaquest", **settings, out=first)
    monkeypatch.setattr(PatchEncoder, "pack", watched)
    train(game, **settings, seed=1, init_from=first, out=second)
    assert (background_in(second) == background_in(first)) == ("Seaquest" in game)
    first.rename(tmp_path / "moved")
    train(resume=second, steps=8)
    assert packed_against == {background_in(second)}


def test_weight_decay_shrinks_the_weights_by_its_share_of_the_rate(tmp_path):
    settings = dict(hidden=8, n_envs=1, warmup=8, steps_per_update=1, n_steps=1, steps=9, lr=0.1)
    settings |= dict(agent="dqn", eval_episodes=1, progress=False)
    for decay in (0, 2):
        train("CartPole-v1", **settings, weight_decay=decay, out=tmp_path / str(decay))
    first = part(tmp_path / "0", "target")
    for name, weight in learned(part(tmp_path / "0", "net")).items():
        torch.testing.assert_close(part(tmp_path / "2", "net")[name], weight - 0.2 * first[name])
