from functools import partial

import pytest
import torch

from ptan2 import returns
from ptan2.evaluate import load_policy
from ptan2.records import Rollout
from tests.commands import learned, median_passes, outcome, ptan2, result

SMALL = "--agent pqn --n-envs 4 --rollout 8 --hidden 32 --batch-size 16 --lr 3e-3 --no-progress"


def test_the_targets_are_pengs_returns():
    # The states are their own best Q-values. An episode terminates at the second step, and the
    # next is cut by a time limit at the fourth.
    rollout = Rollout(
        states=torch.tensor([99.0, 8, 99, 12, 99]),
        actions=torch.zeros(5),
        rewards=torch.tensor([1.0, 2, 3, 4, 5]),
        discounts=torch.tensor([0.5, 0, 0.5, 0.5, 0.5]),
        next_states=torch.tensor([8.0, 77, 12, 20, 6]),
        ended=torch.tensor([False, True, False, True, False]),
        valid=torch.ones(5, dtype=torch.bool),
    )
    expected = [1 + 0.5 * (0.75 * 8 + 0.25 * 2), 2, 3 + 0.5 * (0.75 * 12 + 0.25 * 14), 14, 8]
    assert returns.estimate(rollout, torch.clone, 0.25).returns.tolist() == expected


@pytest.mark.parametrize(("lam", "worth"), [(0, 0.5), (1, 0.25)])
def test_lambda_moves_the_values_from_the_best_policys_to_the_played_ones(lam, worth, tmp_path):
    flags = f"--lam {lam} --gamma 0.5 --eps-final 1 --no-normalize-rewards --eval-every 9999"
    flags += " --n-envs 32 --batch-size 128 --steps 8000"
    ptan2("train Match-vector-v0", SMALL, flags, "--out", tmp_path)
    # A right first answer is worth γ if the second is right too, and random play gets half of it.
    values = load_policy(tmp_path).net(torch.eye(6)[:4]).amax(dim=1)
    assert values.tolist() == pytest.approx([worth, worth, 1, 1], abs=0.1)


@pytest.mark.parametrize("kind", ["image", "dict", "tuple", "shifted"])
def test_any_kind_of_space_is_learned(kind, tmp_path):
    flags = "--steps 3000 --eps-steps 300 --eval-every 300"
    ptan2(f"train Match-{kind}-v0", SMALL, flags, "--out", tmp_path)
    assert result(tmp_path)["eval_mean"] == 1


def test_a_resumed_run_equals_one_that_never_stopped(tmp_path):
    start = "train CartPole-v1", SMALL, "--eps-steps 400 --eval-episodes 2"
    ptan2(*start, "--steps 400 --out", tmp_path / "whole")
    ptan2(*start, "--steps 150 --out", tmp_path / "cut")
    ptan2("train --steps 400 --resume", tmp_path / "cut")
    assert outcome(tmp_path / "cut") == outcome(tmp_path / "whole")


def test_a_run_with_another_number_of_envs_can_start_from_its_weights(tmp_path):
    start = "train CartPole-v1", SMALL, "--steps 1 --eval-episodes 1"
    ptan2(*start, "--out", first := tmp_path / "first")
    ptan2(*start, "--seed 1 --lr 1e-9 --n-envs 3 --init-from", first, "--out", tmp_path / "second")
    weights = [
        learned(load_policy(tmp_path / name).net.state_dict()) for name in ("first", "second")
    ]
    torch.testing.assert_close(*weights)


@pytest.mark.filterwarnings("ignore:An episode was cut")
def test_it_trains_on_a_vector_env_of_screens(tmp_path):
    flags = "--n-envs 2 --epochs 1 --steps 16 --eval-episodes 1 --eval-max-steps 5"
    ptan2("train Breakout", SMALL, flags, "--out", tmp_path)
    assert result(tmp_path)["steps"] == 16


@pytest.mark.slow
def test_it_passes_with_no_flags(tmp_path):
    assert median_passes(partial(ptan2, "train CartPole-v1 --agent pqn"), tmp_path)
