"""The settings of Deep Reinforcement Learning Hands-On (3rd edition), for each sample."""

from collections.abc import Mapping
from typing import Any

from ptan2._util._checks import did_you_mean
from ptan2.errors import InputError

# Pong and the Nature DQN's net. The book's runs have no budget, so ours is meant to be ample.
BOOK_PONG: Mapping[str, Any] = dict(
    env="PongNoFrameskip-v4", frame_size=84, pixels="conv", hidden=(512,), clip_reward=True,
    episodic_life=True, gamma=0.99, steps=10_000_000,
)  # fmt: skip

# What the DQNs of its chapters 8 and 9 have in common.
BOOK_PONG_DQN: Mapping[str, Any] = dict(
    BOOK_PONG, steps=2_000_000, n_envs=1, store="frames", lr=1e-4, adam_eps=1e-8, batch_size=32,
    replay_size=100_000, warmup=10_000, steps_per_update=1, updates_per_collect=1,
    target_period=1000,
)  # fmt: skip

_RAW_UNITS = dict(normalize_states=False, normalize_rewards=False)

_BY_SAMPLE: Mapping[str, Mapping[str, Any]] = {
    "actor_critic/01": dict(
        BOOK_PONG, tanh=False, rollout=4, lam=1.0, lr=1e-3, adam_eps=1e-3, entropy=0.01,
        value_weight=1.0, grad_clip=0.1, n_envs=50, **_RAW_UNITS,
    ),
    "actor_critic/02": dict(
        BOOK_PONG, tanh=False, rollout=4, lam=1.0, lr=1e-3, adam_eps=1e-3, entropy=0.01,
        value_weight=1.0, grad_clip=0.1, n_envs=8, workers=4,
    ),
    "black_box/01": dict(
        pass_mark=199.0, tanh=False, sigma=0.001, pairs=100, lr=0.001, normalize_states=False,
    ),
    "black_box/02": dict(
        pass_mark=199.0, tanh=False, sigma=0.01, population=50, parents=10, normalize_states=False,
    ),
    "black_box/03": dict(
        env="HalfCheetah-v5", steps=100_000_000, hidden=(64,), trial_steps=1000, stop_early=False,
        workers=6, sigma=0.001, pairs=60, lr=0.001, normalize_states=False,
    ),
    "black_box/04": dict(
        env="HalfCheetah-v5", steps=100_000_000, hidden=(64,), trial_steps=1000, stop_early=False,
        workers=6, sigma=0.01, population=2000, parents=10, normalize_states=False,
    ),
    "continuous/01": dict(
        env="HalfCheetah-v5", n_envs=16, rollout=2, lam=1.0, hidden=(128,), tanh=False, lr=5e-5,
        entropy=1e-4, value_weight=1.0, **_RAW_UNITS,
    ),
    "continuous/02": dict(
        env="HalfCheetah-v5", steps=1_000_000, gamma=0.99, lr=1e-4, batch_size=64, warmup=10_000,
        tau=0.001, hidden=(400, 300), **_RAW_UNITS,
    ),
    "continuous/03": dict(
        env="HalfCheetah-v5", steps=1_000_000, gamma=0.99, lr=1e-4, batch_size=64, warmup=10_000,
        tau=0.001, hidden=(400, 300), n_steps=5, **_RAW_UNITS,
    ),
    "cross_entropy/01": dict(
        n_envs=1, lr=0.01, episodes=16, normalize_states=False,
    ),
    "cross_entropy/02": dict(n_envs=1, episodes=16),
    "cross_entropy/03": dict(
        steps=20_000_000, n_envs=1, gamma=0.9, lr=1e-3, episodes=100, elite=0.7, max_elite=500,
    ),
    "cross_entropy/04": dict(
        steps=1_000_000, n_envs=1, gamma=0.9, lr=1e-3, episodes=100, elite=0.7, max_elite=500,
    ),
    "exploration/02": dict(
        steps=2_000_000, bonus="none", n_envs=1, hidden=(128,), layer_norm=False, lr=1e-4,
        batch_size=32, warmup=100, steps_per_update=1, eps_steps=100_000, n_steps=4, **_RAW_UNITS,
    ),
    "exploration/03": dict(
        steps=10_000_000, pass_mark=-130.0, bonus="none", n_envs=1, hidden=(64,), tanh=False,
        **_RAW_UNITS, lam=0.95, rollout=2048, lr=1e-4, epochs=10,
        batch_size=32, entropy=0.1,
    ),
    "policy_gradient/01": dict(
        hidden=(128,), gamma=0.99, lr=0.01, episodes=4, normalize_states=False,
    ),
    "policy_gradient/02": dict(
        hidden=(128,), gamma=0.99, lr=0.01, episodes=4, normalize_states=False,
    ),
    "policy_gradient/03": dict(
        n_envs=1, lr=1e-3, n_steps=10, batch_size=8, normalize_states=False,
    ),
    "q_learning/01": dict(gamma=0.9, epsilon=1.0, lr=0.2),
    "q_learning/02": dict(
        BOOK_PONG, steps=2_000_000, pass_mark=19.0, n_envs=1, lr=1e-4, adam_eps=1e-8, batch_size=32,
        replay_size=10_000, warmup=10_000, steps_per_update=1, target_period=1000, eps_final=0.01,
        eps_steps=150_000,
    ),
    "rainbow/01": dict(
        BOOK_PONG_DQN, lr=9.93e-5, gamma=0.98, eps_final=0.02, eps_steps=100_000,
    ),
    "rainbow/02": dict(
        BOOK_PONG_DQN, lr=3.97e-5, gamma=0.98, n_steps=3, eps_final=0.02, eps_steps=100_000,
    ),
    "rainbow/03": dict(
        BOOK_PONG_DQN, lr=8.53e-5, gamma=0.98, eps_final=0.02, eps_steps=100_000,
    ),
    "rainbow/04": dict(BOOK_PONG_DQN, lr=7.14e-5, sigma0=0.1),
    "rainbow/05": dict(
        BOOK_PONG_DQN, lr=8.84e-5, eps_final=0.02, eps_steps=100_000, alpha=0.6, beta=0.4,
        beta_steps=100_000,
    ),
    "rainbow/06": dict(
        BOOK_PONG_DQN, hidden=(256,), eps_final=0.02, eps_steps=100_000,
    ),
    "rainbow/07": dict(
        BOOK_PONG_DQN, eps_final=0.02, eps_steps=100_000, atoms=51, v_min=-10.0, v_max=10.0,
    ),
    "rainbow/08": dict(
        BOOK_PONG_DQN, hidden=(256,), lr=8.09e-5, gamma=0.98, n_steps=3, sigma0=0.1, alpha=0.6,
        beta=0.4, beta_steps=100_000, atoms=51, v_min=-10.0, v_max=10.0,
    ),
    "speedup/01": dict(
        BOOK_PONG_DQN, n_steps=1, eps_final=0.02, eps_steps=100_000,
    ),
    "speedup/02": dict(
        BOOK_PONG_DQN, n_envs=3, batch_size=96, steps_per_update=3, n_steps=1, eps_final=0.02,
        eps_steps=100_000,
    ),
    "speedup/03": dict(
        BOOK_PONG_DQN, n_envs=3, batch_size=96, steps_per_update=3, n_steps=1, eps_final=0.02,
        eps_steps=100_000,
    ),
    "speedup/04": dict(
        BOOK_PONG_DQN, n_steps=1, eps_final=0.02, eps_steps=100_000,
    ),
    "trust_region/01": dict(
        env="HalfCheetah-v5", steps=10_000_000, eval_every=100_000, std=1.0, normalize_states=False,
        normalize_rewards=False, n_envs=1, rollout=2048, lr=1e-4,
    ),
    "trust_region/02": dict(
        env="HalfCheetah-v5", steps=10_000_000, eval_every=100_000, std=1.0, normalize_states=False,
        normalize_rewards=False, n_envs=1, rollout=2048,
    ),
    "trust_region/03": dict(
        env="HalfCheetah-v5", steps=10_000_000, eval_every=100_000, std=1.0, normalize_states=False,
        normalize_rewards=False, n_envs=16, rollout=5, lam=1.0, max_kl=0.001, damping=0.01,
    ),
    "trust_region/04": dict(
        env="HalfCheetah-v5", steps=1_000_000, gamma=0.99, lr=1e-4, batch_size=64, warmup=10_000,
        tau=0.001, hidden=(64, 64), temperature=1.0, **_RAW_UNITS,
    ),
    "value_iteration/01": dict(gamma=0.9, epsilon=1.0, collect=100, sweeps=1),
    "value_iteration/02": dict(gamma=0.9, epsilon=1.0, collect=100, sweeps=1),
}  # fmt: skip


def book_preset(sample: str) -> dict[str, Mapping[str, Any]]:
    """The `named_presets` that give `--preset book` to a sample, such as "rainbow/01"."""
    if sample not in _BY_SAMPLE:
        raise InputError(f"The book has no {sample!r}.{did_you_mean(sample, _BY_SAMPLE)}")
    return {"book": _BY_SAMPLE[sample]}
