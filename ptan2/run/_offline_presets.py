"""Tuned settings for learning from a dataset. A script takes those that it has fields for."""

from ptan2.run._config import Presets

# The penalty competes with the TD loss, so its weight goes with the size of the env's rewards.
OFFLINE_PRESETS: Presets = {
    "CartPole-v1": dict(steps=6000, hidden=(64, 64)),
    "Pendulum-v1": dict(
        steps=6000, pass_mark=None, pass_margin=0.0, hidden=(64, 64), cql_weight=30.0
    ),
    "LunarLander-v3": dict(steps=20_000, eval_every=4000, data_steps=50_000, cql_weight=0.2),
    "Hopper-v5": dict(steps=15_000, cql_weight=5.0),
    "atari": dict(
        eval_every=5000, data_steps=10_000, clip_reward=True, frame_size=75, pixels="patches",
        store="patches", hidden=(256,), lr=7e-4, adam_eps=1e-5, batch_size=64, n_steps=5,
        cql_weight=0.1,
    ),
    "ram": dict(pixels="conv", hidden=(256, 256)),
}  # fmt: skip
