from math import log

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

from ptan2 import collect, nets
from ptan2.errors import DivergedError, InputError
from ptan2.exploration import ICM, RND, Counts, Curiosity, Grid, SimHash, Surprise
from tests.toys import DEVICES, ENV_KINDS, Always, Match, Toy, many, plain, take

LINE = spaces.Box(-1, 1, (1,))


def tens(states, actions, next_states):
    return 10.0 * next_states


def encoder(space=LINE):
    return nets.encoder_for(space, (32, 32))


def novelty_of(name, env, device="cpu"):
    torch.manual_seed(0)
    space = env.observation_space
    if name == "counts":
        return Counts()
    model = (
        RND(encoder(space), encoder(space))
        if name == "rnd"
        else ICM(encoder(space), env.action_space)
    )
    return Surprise(model, every=4, batch_size=8, seed=0, device=device)


def fill(module, value):
    for weight in module.parameters():
        weight.data.fill_(value)


# The toy's rewards are 1 to 4, and its bonuses here 5 to 20.
MODES = [("task", [1, 2, 3, 4]), ("both", [6, 12, 18, 24]), ("curiosity", [5, 10, 15, 20])]


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize(("mode", "rewards"), MODES)
def test_each_steps_bonus_enters_the_n_step_sum_and_never_the_score(kind, mode, rewards):
    shaper = Curiosity(tens, 0.5, mode)
    source = collect.ExperienceSourceFirstLast(many(kind, [Toy]), Always(), 0.5, 2, shaper=shaper)
    sums = [now + 0.5 * later for now, later in zip(rewards, [*rewards[1:], 0], strict=True)]
    assert [record.reward for record in take(source, 8)] == sums * 2
    assert source.pop_rewards_steps() == [(10, 4)] * 2
    assert shaper.mean_bonus == pytest.approx(12.5)


@pytest.mark.parametrize("kind", ENV_KINDS)
@pytest.mark.parametrize(("mode", "rewards"), MODES)
def test_rollouts_get_the_same_rewards(kind, mode, rewards):
    shaper = Curiosity(tens, 0.5, mode)
    source = collect.RolloutSource(many(kind, [Toy, Toy]), Always(), 0.5, 9, shaper=shaper)
    (rollout,) = take(source, 1)
    assert rollout.rewards[rollout.valid[:, 1], 1].tolist()[:8] == rewards * 2
    assert source.pop_rewards_steps() == [(10, 4)] * 4
    source = collect.EpisodeSource(many(kind, [Toy]), Always(), 0.5, 1, shaper=shaper)
    assert take(source, 1)[0][0].rewards.tolist() == rewards


def test_counts_give_one_over_the_root_of_the_visits_to_the_state_reached():
    counts, reached = Counts(), np.array([7, 8, 7, 7, 7])
    assert counts(None, None, reached) == pytest.approx([1, 1, 2**-0.5, 3**-0.5, 0.5])
    assert len(counts) == 2


def test_a_grid_puts_near_states_into_one_cell_and_keeps_the_bounds_inside():
    grid = Grid(spaces.Box(np.float32([0, -1]), np.float32([10, 1])), bins=5)
    states = np.array([[0, -1], [1.9, -0.7], [2.1, 0.1], [10, 1], [12, -3]])
    assert grid(states).tolist() == [[0, 0], [0, 0], [1, 2], [4, 4], [4, 0]]
    with pytest.raises(InputError, match="Use SimHash"):
        Grid(gym.make("CartPole-v1").observation_space)


def test_a_hash_differs_by_more_bits_the_further_states_are_apart():
    torch.manual_seed(0)
    hashing = SimHash(encoder(), np.linspace(-1, 1, 200)[:, None], bits=64)
    bits = np.unpackbits(hashing(np.array([[0.1], [0.1001], [0.3], [0.9]])), axis=1)
    same, near, far = (bits[1:] != bits[0]).sum(axis=1)
    assert same == 0 < near < far


def test_rnds_error_is_against_the_standardised_target():
    def passing():
        return nets.MLP(1, ())

    model = RND(passing(), passing(), features=2)
    fill(model.predictor, 0.5), fill(model.target, 3.0)
    reached = torch.tensor([[1.0], [3.0]])  # Predictions 1 and 2. Targets 6 and 12, or -1 and 1.
    assert model.loss(None, None, reached).tolist() == pytest.approx([4, 1])
    assert model(None, None, reached[:1]).tolist() == pytest.approx([4])


@pytest.mark.parametrize(
    ("space", "action", "inverse"),
    [(spaces.Discrete(4, start=-1), [2], log(4)), (spaces.Box(-9, 9, (2,)), [[1.0, 3.0]], 5)],
)
def test_icms_loss_mixes_its_two_models_and_only_the_inverse_one_shapes_features(
    space, action, inverse
):
    model = ICM(nets.MLP(1, ()), space, features=2, beta=0.2)
    fill(model, 0.0), fill(model.features, 1.0)
    step = torch.tensor([[7.0]]), torch.tensor(action), torch.tensor([[2.0]])
    assert model(*step).tolist() == [(3**2 + 3**2) / 2]
    (loss := model.loss(*step)).backward()
    assert loss.item() == pytest.approx(0.8 * inverse + 0.2 * 9)
    assert not any(weight.grad.any() for weight in model.features.parameters())


@pytest.mark.parametrize("name", ["rnd", "icm"])
def test_surprise_fades_where_the_agent_has_been_and_not_elsewhere(name):
    env = Toy()
    env.observation_space = LINE
    surprise, random = novelty_of(name, env), np.random.default_rng(0)

    def steps(centre):
        states, actions = centre + random.uniform(-0.1, 0.1, (16, 1)), random.integers(2, size=16)
        return states, actions, states + 0.2 * actions[:, None] - 0.1

    assert surprise(*steps(-0.7)).mean() == pytest.approx(1)
    for _ in range(150):
        familiar = surprise(*steps(-0.7)).mean()
    new = surprise(*steps(0.7))
    assert familiar < 0.5
    assert 5 * familiar < new.mean() <= new.max() <= 5


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", ["discrete", "image", "dict", "tuple"])
@pytest.mark.parametrize("name", ["counts", "rnd", "icm"])
def test_any_observation_gets_a_bonus(name, kind, device):
    shaper = Curiosity(novelty_of(name, Match(kind), device), mode="curiosity")
    source = collect.ExperienceSourceFirstLast(
        [Match(kind), Match(kind)], Always(), 0.9, env_seed=0, shaper=shaper
    )
    rewards = [record.reward for record in take(source, 40)]
    assert 0 < np.mean(rewards[-10:]) < np.mean(rewards[:10])


@pytest.mark.parametrize("name", ["counts", "rnd", "icm"])
def test_a_bonus_is_saved_with_its_source(name, tmp_path):
    def make():
        shaper = Curiosity(novelty_of(name, env := gym.make("FrozenLake-v1")))
        return collect.ExperienceSourceFirstLast(env, Always(1), 0.9, env_seed=0, shaper=shaper)

    take(source := make(), 21)
    torch.save(source.state_dict(), tmp_path / "state")
    (other := make()).load_state_dict(torch.load(tmp_path / "state", weights_only=True))
    assert plain(take(other, 20)) == plain(take(source, 20))


def test_bad_parts_say_so():
    with pytest.raises(InputError, match="task, both or curiosity"):
        Curiosity(Counts(), mode="all")
    with pytest.raises(InputError, match="two encoders"):
        RND(one := nn.Linear(1, 1), one)
    with pytest.raises(InputError, match="The shaper gave rewards of"):
        take(collect.ExperienceSource(Toy(), Always(), shaper=lambda *step: 0.0), 1)
    with pytest.raises(DivergedError, match="bonus is nan"):
        Curiosity(tens)(None, None, np.zeros(1), np.array([np.nan]))


def test_an_encoder_without_out_features_is_named():
    with pytest.raises(InputError, match="needs out_features, which Flatten lacks"):
        ICM(torch.nn.Flatten(), spaces.Discrete(2))
