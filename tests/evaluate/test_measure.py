import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import checkpoint
from ptan2.envs import InfoLog
from ptan2.errors import InputError
from ptan2.evaluate import Evaluation, Policy, load_policy, measure, play_episodes
from tests.toys import ENV_KINDS, Always, Toy, many


class Reporting(Toy):
    """It lasts `length` steps, and succeeds if that is even. Only long games report a depth."""

    def __init__(self, length):
        super().__init__()
        self.length = length

    def reset(self, **options):
        return super().reset(**options)[0], {"is_success": False, "depth": -1.0}

    def step(self, action):
        self.t += 1
        info = {"is_success": self.t % 2 == 0} | ({"depth": 10.0 * self.t} if self.t > 1 else {})
        return 0, 0.5, self.t == self.length, False, info


@pytest.mark.parametrize("kind", ENV_KINDS)
def test_info_is_read_at_the_last_step_of_each_game(kind):
    env = many(kind, [lambda n=n: Reporting(n) for n in (1, 2, 3)])
    played = measure(env, Always(), 3, info_keys=["depth", "absent"])
    assert (played.scores, played.lengths) == ([0.5, 1, 1.5], [1, 2, 3])
    np.testing.assert_equal(played.info["depth"], [math.nan, 20, 30])
    assert played.success_rate == pytest.approx(1 / 3)
    assert played.info_means == {"depth": 25, "absent": None}
    assert play_episodes(env, Always(), 3) == played.scores


def test_an_env_that_reports_no_success_has_no_rate():
    played = measure(Toy(), Always(), 2)
    assert (played.scores, played.info, played.success_rate) == ([10, 10], {}, None)


def test_a_game_that_does_not_report_success_has_failed():
    assert Evaluation([0] * 4, [1] * 4, {"is_success": [1, math.nan, 0, 1]}).success_rate == 0.5


def test_an_info_value_that_is_no_number_is_named_if_it_was_asked_for():
    env = Toy()
    env.step = lambda action: (0, 0.0, True, False, {"room": "hall", "is_success": [1, 0]})
    assert measure(env, Always(), 1).success_rate is None
    with pytest.raises(InputError, match=r"info\['room'\] must be one number"):
        measure(env, Always(), 1, info_keys=["room"])


@pytest.mark.parametrize(
    ("success", "depth", "expected"),
    [
        (np.True_, np.array([2]), {"is_success": 1, "depth": 2}),
        ([0], [2.5], {"is_success": 0, "depth": 2.5}),
        (torch.tensor(True), torch.ones(1, requires_grad=True), {"is_success": 1, "depth": 1}),
        (math.nan, math.nan, {}),
        ([[True], [True, False]], 2, {"depth": 2}),
    ],
)
def test_training_and_evaluation_read_the_same_numbers_from_an_info(success, depth, expected):
    info = {"is_success": success, "depth": depth}
    log = InfoLog(["depth"])
    log.add(info)
    assert log.pop_means() == expected

    env = Toy()
    env.step = lambda action: (0, 0.0, True, False, info)
    played = measure(env, Always(), 1, info_keys=["depth"])
    assert played.success_rate == expected.get("is_success")
    assert played.info_means == {"depth": expected.get("depth")}


def test_the_interval_is_students():
    # The standard error is √(2.5 / 5), and tables give 2.776 for four degrees of freedom.
    low, high = Evaluation([1, 2, 3, 4, 5], [1] * 5, {}).interval
    assert (low, high) == pytest.approx((3 - 1.963, 3 + 1.963), abs=1e-3)
    assert Evaluation([7, 7], [1, 1], {}).interval is None
    assert Evaluation([7], [1], {}).as_dict()["low"] is None


EVERY_SPACE = spaces.Dict(
    [
        ("z", spaces.Box(np.float64([-1, 0]), np.float64([np.inf, 3]), dtype=np.float64)),
        ("a", spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)])),
        ("m", spaces.MultiDiscrete([[2, 3]], np.int32, start=[[1, 0]])),
        ("b", spaces.MultiBinary([2, 2])),
    ]
)


def test_a_policy_file_keeps_its_spaces(tmp_path):
    options = {"observation_space": EVERY_SPACE, "action_space": spaces.Discrete(2)}
    Policy(nn.Linear(1, 2), **options).save(path := tmp_path / "policy.ptan2")
    policy = load_policy(path)
    assert (policy.observation_space, policy.action_space) == (EVERY_SPACE, spaces.Discrete(2))
    assert list(policy.observation_space.keys()) == ["z", "a", "m", "b"]
    saved = checkpoint.read(path)
    assert saved["acting"]["version"] == 2

    saved["blueprint"]["spaces"]["observation"] = {"items": [3]}
    checkpoint.write(path, saved)
    with pytest.raises(InputError, match="its observation space cannot be read"):
        load_policy(path)


def test_a_space_that_has_no_fixed_shape_is_left_out_of_the_file(tmp_path):
    space = spaces.Dict(cards=spaces.Sequence(spaces.Discrete(5)))
    Policy(nn.Linear(1, 2), observation_space=space).save(tmp_path / "policy.ptan2")
    assert load_policy(tmp_path).observation_space is None
