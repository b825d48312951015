import runpy
from math import e, exp, log
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from ptan2.evaluate import load_policy
from ptan2.recipes import btr
from ptan2.run import CustomOptions, Run, make_config
from tests.commands import outcome, ptan2, result, run_script, sample

SAMPLE = sample("beyond_rainbow/07")
TINY = (
    "--channels 2 2 --hidden 8 --n-envs 2 --warmup 20 --batch-size 4 --steps-per-update 4"
    " --target-period 3 --replay-size 100 --eval-episodes 1 --no-progress --device cpu"
)


class Walk(gym.Env):
    """A dot on a picture goes down a row at each step, and is paid for moving to the right."""

    observation_space, action_space = spaces.Box(0, 1, (1, 8, 8)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row = self.column = 0
        return self.picture(), {}

    def step(self, action):
        self.row, self.column = self.row + 1, self.column + int(action)
        return self.picture(), float(action), self.row == 7, False, {}

    def picture(self):
        picture = np.zeros((1, 8, 8), np.float32)
        picture[0, self.row, self.column] = 1
        return picture

    def state_dict(self):
        return {"row": self.row, "column": self.column}

    def load_state_dict(self, state):
        vars(self).update(state)


gym.register("PictureWalk-v0", Walk)


def test_atari_gets_the_authors_settings_in_the_recipe_and_the_sample():
    published = dict(
        steps=50_000_000, n_envs=64, steps_per_update=64, batch_size=256, replay_size=2**20,
        warmup=200_000, gamma=0.997, n_steps=3, lr=1e-4, adam_eps=1.95e-5, grad_clip=10,
        target_period=500, alpha=0.2, beta=0.2, quantiles=8, temperature=0.03, munchausen=0.9,
        sigma0=0.5, protocol="standard", episodic_life=False, clip_reward=True, frame_size=84,
    )  # fmt: skip
    ours = vars(make_config(btr.Config, env="Pong"))
    assert {name: ours[name] for name in published} == published
    shown = vars(make_config(runpy.run_path(str(SAMPLE))["Config"], env="Pong"))
    assert shown | vars(CustomOptions()) | {"agent": "btr"} == ours


def test_the_net_for_18_actions_has_the_papers_weights_besides_its_noise():
    net = btr.make_q_net(Run(btr.Config(device="cpu")))
    sizes = {name: weight.numel() for name, weight in net.named_parameters()}
    noise = sum(size for name, size in sizes.items() if "sigma" in name)
    encoder, embedding, streams = 389_024, 65 * 2304, 2 * 2305 * 512 + 513 * (1 + 18)
    assert noise == streams
    # The paper has 2.91 million, of which 2.52 million are in linear layers.
    assert sum(sizes.values()) - noise == encoder + embedding + streams == 2_908_851


def test_epsilon_decays_and_is_switched_off_halfway():
    found = [btr.epsilon_at(btr.Config(), n) for n in (0, 2_000_000, 24_999_999, 25_000_000)]
    assert found == pytest.approx([1, 0.01 + 0.99 / e, 0.01, 0], abs=1e-5)


@pytest.mark.parametrize("masked", [False, True])
def test_the_loss_and_priority_of_one_record(masked):
    def net_of(*quantiles):  # With masks there is a third action, which is tempting and illegal.
        returns = torch.tensor([[*quantiles, *[[99.0, 99.0]] * masked]])
        return SimpleNamespace(quantiles=lambda _: (returns, torch.tensor([[0.25, 0.75]])))

    states = {"observation": None, "action_mask": torch.tensor([[1, 1, 0]])}
    numbers = dict(actions=0, rewards=4.0, discounts=0.5, weights=0.5)
    columns = {name: torch.tensor([number]) for name, number in numbers.items()}
    batch = SimpleNamespace(states=states, next_states=states, **columns)
    config = btr.Config(temperature=1.0, masks=masked)
    online, frozen = net_of([-1.0, 1.0], [0.5, 0.5]), net_of([2.0, 2.0], [2.0, 2.0])
    loss, priority = btr.batch_loss(config, online, frozen, batch)
    target = 4 + 0.9 * log(1 / (1 + exp(0.5))) + 0.5 * (2 + log(2))
    errors = target + 1, target - 1  # Both are past the bend of Huber's loss.
    assert priority.item() == pytest.approx(sum(errors))
    assert loss.item() == pytest.approx(0.5 * (0.25 * (errors[0] - 0.5) + 0.75 * (errors[1] - 0.5)))


def test_on_images_it_resumes_exactly_equals_the_sample_and_plays(tmp_path, capsys):
    flags = "--env PictureWalk-v0", TINY
    ptan2("train --agent btr", *flags, "--steps 80 --out", tmp_path / "whole")
    ptan2("train --agent btr", *flags, "--steps 45 --out", tmp_path / "cut")
    halfway = outcome(tmp_path / "cut")
    ptan2("train --steps 80 --resume", tmp_path / "cut")
    run_script(SAMPLE, *flags, "--steps 80 --out", tmp_path / "sample")
    assert halfway != outcome(tmp_path / "cut") == outcome(tmp_path / "whole")
    assert outcome(tmp_path / "sample") == outcome(tmp_path / "whole")
    capsys.readouterr()
    ptan2("play", tmp_path / "cut")
    assert "Scores: " in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:An episode was cut")
def test_it_trains_on_atari_and_its_policy_loads(tmp_path):
    ptan2("train Pong --agent btr", TINY, "--steps 32 --eval-max-steps 3 --out", tmp_path)
    assert result(tmp_path)["steps"] == 32
    assert load_policy(tmp_path)(np.zeros((4, 84, 84), np.uint8)) in range(6)


@pytest.mark.slow
def test_it_learns_cartpole(tmp_path):
    ptan2("train CartPole-v1 --agent btr --steps 12000 --no-progress --out", tmp_path)
    assert result(tmp_path)["eval_mean"] > 150  # Random play scores about 22.
