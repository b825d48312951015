"""Hindsight on other packages' goal envs."""

import pytest

import ptan2
from tests.commands import part


@pytest.mark.filterwarnings("ignore:The env gave a reward")  # Parking adds a cost for a crash.
@pytest.mark.parametrize(
    ("package", "env"),
    [
        ("highway_env", "highway_env:parking-v0"),
        ("gymnasium_robotics", "samples._robots:PointMaze_UMaze-v3"),
    ],
)
def test_other_packages_goal_envs_are_relabelled_and_saved(package, env, tmp_path):
    pytest.importorskip(package)
    tiny = dict(hidden=[8], batch_size=8, warmup=10, n_steps=1, eval_episodes=1, progress=False)
    ptan2.train(env, "sac+her", **tiny, steps=15, env_kwargs={"max_episode_steps": 5}, out=tmp_path)
    assert part(tmp_path, "buffer")["writes"] == 15 * 5


@pytest.mark.slow
@pytest.mark.long
def test_a_robot_learns_to_reach(tmp_path):
    pytest.importorskip("gymnasium_robotics")

    def success(agent):
        settings = dict(steps=3200, eval_episodes=30, progress=False, out=tmp_path / agent)
        return ptan2.train("samples._robots:FetchReach-v4", agent, **settings)["figures"][
            "is_success"
        ]

    assert success("sac+her") >= 0.9
    assert success("sac") <= 0.5
