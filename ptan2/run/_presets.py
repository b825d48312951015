"""Tuned settings for each family of methods. A script takes those that it has fields for."""

from ptan2.run._config import Presets

CONTROL_PRESETS: Presets = {
    "Pendulum-v1": dict(steps=60_000, eval_every=1000, gamma=0.98, v_min=-700.0, v_max=0.0),
    # Good play earns far more here than the random play that a support is guessed from.
    "MountainCarContinuous-v0": dict(v_min=-10.0, v_max=100.0),
    "InvertedPendulum-v5": dict(v_min=0.0, v_max=100.0),
    "Hopper-v5": dict(v_min=0.0, v_max=500.0),
    "HalfCheetah-v5": dict(v_min=-100.0, v_max=1200.0),
}

ON_POLICY_PRESETS: Presets = {
    "CartPole-v1": dict(pass_margin=20),
    "InvertedPendulum-v5": dict(pass_margin=45),
    "Hopper-v5": dict(pass_mark=2000.0, pass_margin=400, eval_every=50_000),
    "atari": dict(
        steps=10_000_000, eval_every=250_000, n_envs=16, clip_reward=True, episodic_life=True,
        frame_size=75, pixels="patches", hidden=(256,), tanh=False, normalize_rewards=False,
    ),
    "pong": dict(pass_mark=18.0, pass_margin=0.7),
    "ram": dict(pixels="conv", hidden=(256, 256)),
}  # fmt: skip

BLACK_BOX_PRESETS: Presets = {
    "CartPole-v1": dict(pass_margin=20),
    "HalfCheetah-v5": dict(
        hidden=(), trial_steps=200, eval_every=100_000, pass_mark=500.0, pass_margin=500
    ),
}

BONUS_PRESETS: Presets = {
    # A reward is ±1 and may come once in a hundred steps, while the bonus comes at every one.
    "atari": dict(bonus_scale=0.01, bonus_lr=3e-4, bonus_every=64, bits=64),
}

DQN_PRESETS: Presets = {
    "ptan2/CartPoleNoVelocity-v1": dict(
        steps=200_000, pass_margin=90, eval_every=4000, n_envs=8, lr=2e-3, batch_size=128,
        hidden=(64,), steps_per_update=8, target_period=50, eps_steps=20_000, n_steps=3,
        layer_norm=True, burn_in=2, v_min=0.0, v_max=100.0,
    ),
    "CartPole-v1": dict(
        steps=150_000, pass_margin=20, eval_every=2000, n_envs=4, lr=1e-3, batch_size=128,
        steps_per_update=4, target_period=50, eps_steps=10_000, v_min=0.0, v_max=100.0,
    ),
    "Acrobot-v1": dict(
        steps=200_000, pass_margin=12, n_envs=4, lr=1e-3, batch_size=128, steps_per_update=4,
        target_period=100, eps_steps=15_000, v_min=-100.0, v_max=0.0,
    ),
    "MountainCar-v0": dict(
        steps=400_000, pass_mark=-120.0, pass_margin=12, n_envs=4, lr=1e-3, batch_size=128,
        steps_per_update=4, target_period=100, eps_steps=20_000, n_steps=5, v_min=-100.0, v_max=0.0,
        warmup=20_000, warmup_hold=20,
    ),
    "LunarLander-v3": dict(
        steps=600_000, pass_margin=35, eval_every=10_000, eval_from=50.0, n_envs=8, lr=1e-3,
        batch_size=128, steps_per_update=4, target_period=200, eps_steps=30_000, n_steps=8,
        gamma=0.995, layer_norm=True, v_min=-200.0, v_max=250.0,
    ),
    "atari": dict(
        steps=1_000_000, eval_every=50_000, n_envs=8, clip_reward=True, episodic_life=True,
        frame_size=75, pixels="patches", store="patches",
        hidden=(256,), lr=7e-4, adam_eps=1e-5,
        batch_size=64, warmup=3000, steps_per_update=4, updates_per_collect=2, target_period=100,
        eps_steps=15_000, eps_final=0.002, n_steps=5, alpha=0.5, beta=0.5, beta_steps=1_000_000,
        sigma0=0.1, atoms=51, v_min=-10.0, v_max=10.0,
    ),
    "pong": dict(
        steps=600_000, pass_mark=18.0, pass_margin=0.7, eval_every=15_000, eval_from=15.0,
        atoms=11, v_min=-2.5, v_max=2.5,
    ),
    "ram": dict(pixels="conv", hidden=(256, 256)),
}  # fmt: skip
