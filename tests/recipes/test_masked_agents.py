"""--masks for the agents that learn Q-values."""

import copy
from itertools import islice
from math import exp, log

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from ptan2 import agent, masks
from ptan2.evaluate import load_policy
from ptan2.recipes import dqn
from ptan2.run import Run
from tests.commands import outcome, part, ptan2, result
from tests.optim.builds import count_builds

pytestmark = pytest.mark.filterwarnings("ignore:.*has no effect here")

SMALL = "--masks --hidden 32 --lr 3e-3 --batch-size 32 --gamma 0.5 --no-progress --device cpu"
DQN = f"{SMALL} --warmup 100 --target-period 20 --n-steps 1 --eval-episodes 2"
DQN += " --n-envs 1 --steps-per-update 2 --no-normalize-rewards"
MEMORY = "--memory 16 --unroll 2 --burn-in 1"
ROOMS = np.eye(3, dtype=np.float32)


class Doors(gym.Env):
    """Two doors lead to rooms that look the same, where an action pays its own number.

    Behind door 0 the best action, 2, is illegal. So that door is worth 1 and the other 2, and a
    target that ignores masks finds them equal. An illegal action raises an error.
    """

    observation_space = spaces.Box(0, 1, (3,))

    def __init__(self, start=0):
        self.action_space = spaces.Discrete(4, start=start)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.mask = 0, [1, 1, 0, 0]
        return ROOMS[0], {"action_mask": self.mask}

    def step(self, action):
        action = int(action - self.action_space.start)
        assert self.mask[action]
        self.room += 1
        over = self.room == 2
        self.mask = [0] * 4 if over else [[1, 1, 0, 0], [0, 1, 1, 0]][action]
        return ROOMS[self.room], float(action * over), over, False, {"action_mask": self.mask}

    def state_dict(self):
        return {"room": self.room, "mask": self.mask}

    def load_state_dict(self, state):
        vars(self).update(state)


gym.register("MaskedDoors-v0", Doors)
gym.register("MaskedDoors-shifted-v0", Doors, kwargs={"start": -2})


def first_values(folder):
    net = load_policy(folder).net
    states = {"observation": torch.eye(3)[:1], "action_mask": torch.tensor([[1, 1, 0, 0]])}
    if hasattr(net, "gru"):
        return net.head(net.head_input(states, net(states, torch.zeros(1, net.size))))[0].tolist()
    return net(states)[0].tolist()


@pytest.mark.parametrize(
    "flags",
    [
        f"dqn {DQN}",
        f"rainbow {DQN} --v-min 0 --v-max 2 --sigma0 1",
        f"drqn {DQN} {MEMORY}",
        f"pqn {SMALL} --n-envs 4 --rollout 7 --lam 0 --no-normalize-rewards",
    ],
    ids=lambda flags: flags.split()[0],
)
def test_a_door_is_worth_its_best_legal_action(flags, tmp_path):
    steps = "--steps 900 --eval-every 9999 --eps-final 1"
    ptan2("train MaskedDoors-v0 --agent", flags, steps, "--out", tmp_path)
    assert first_values(tmp_path) == pytest.approx([0.5, 1, -np.inf, -np.inf], abs=0.1)
    assert result(tmp_path)["eval_mean"] == 2


def test_a_soft_value_sums_over_the_legal_actions(tmp_path):
    flags = "--agent qr+soft --temperature 1 --steps 900 --eval-every 9999 --eps-final 1"
    ptan2("train MaskedDoors-v0", DQN, flags, "--out", tmp_path)
    # The terminal state's entropy is not counted.
    expected = [0.5 * log(1 + exp(1)), 0.5 * log(exp(1) + exp(2))]
    assert first_values(tmp_path)[:2] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("double", [True, False])
@pytest.mark.parametrize(
    "name", ["dqn", "c51", "qr", "iqn", "soft_dqn", "mdqn", "miqn", "qr+munchausen+memory"]
)
def test_the_loss_is_blind_to_an_action_that_is_never_legal(name, double):
    settings = dict(agent=name, double=double, masks=True, v_min=-3, v_max=3, warmup=50, n_steps=2)
    settings["one_step_weight"] = float("memory" not in name)
    run = Run(dqn.Config(env="MaskedDoors-v0", hidden=(8,), device="cpu", **settings))
    cfg, kind = run.config, dqn.value_kind(run)
    net = dqn.make_net(run, kind)
    player = agent.DQNAgent(net, lambda scores: scores.argmax(1))
    if "memory" in name:
        player = agent.RecurrentAgent(net, agent.RandomAgent(run.action_space))
    (batch,) = islice(dqn.played_data(run, player, None)[1], 1)

    tempted = copy.deepcopy(net)
    *_, head = (layer for key, layer in tempted.named_modules() if key.endswith((".1", ".head")))
    with torch.no_grad():
        head.bias[-1] += 1000  # The last action's value, last quantile or highest atom.

    def loss_of(net):
        torch.manual_seed(0)
        return dqn.batch_loss(cfg, cfg.features, kind, net, net, None, batch)[0].item()

    assert 0 < loss_of(net) < np.inf
    assert loss_of(tempted) == pytest.approx(loss_of(net), rel=1e-5)


@pytest.mark.parametrize(
    "flags",
    [
        f"noisy_duelingiqn+per+munchausen {DQN} --warmup-hold 4 --n-envs 3",
        f"rainbow+memory {DQN} {MEMORY} --bonus counts",
        f"dueling {DQN} --bonus icm --ignore-terminations",
        f"qr {DQN} --bonus rnd",
        f"pqn {SMALL} --n-envs 3 --rollout 5 --eps-steps 150",
        f"btr {DQN} --n-envs 3",
    ],
    ids=lambda flags: flags.split()[0],
)
def test_a_masked_run_resumes_exactly_and_plays(flags, tmp_path):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    start = "train MaskedDoors-shifted-v0 --agent", flags
    ptan2(*start, "--steps 180 --out", whole)
    ptan2(*start, "--steps 133 --out", cut)
    ptan2("train --steps 180 --resume", cut)
    assert outcome(cut) == outcome(whole)
    ptan2("play", cut)
    policy = load_policy(cut)
    for legal in range(4):
        assert policy({"observation": ROOMS[1], "action_mask": np.eye(4)[legal]}) == legal - 2
    assert masks.inner_space(policy.make_env().observation_space) == Doors.observation_space


@pytest.mark.filterwarnings("error:The update runs uncompiled")
@pytest.mark.parametrize("name", ["rainbow", "qr+munchausen"])
def test_a_compiled_update_reads_each_batchs_own_masks(name, tmp_path, monkeypatch):
    built = count_builds(monkeypatch)
    for mode in ("compile", "no-compile"):
        flags = f"--agent {name} --steps 130 --{mode}"
        ptan2("train MaskedDoors-v0", DQN, flags, "--out", tmp_path / mode)
    assert len(built) == 1
    weights = [part(tmp_path / mode, "net") for mode in ("compile", "no-compile")]
    torch.testing.assert_close(*weights, atol=1e-5, rtol=1e-4)


def test_an_env_without_masks_is_refused_before_anything_is_written(tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        ptan2("train CartPole-v1 --masks --out", tmp_path / "run")
    assert "gives no action mask" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
