"""Tuned settings for learning from a dataset. A script takes those that it has fields for."""

from ptan2.run._config import Presets

OFFLINE_PRESETS: Presets = {
    "Pendulum-v1": dict(steps=10_000, pass_mark=None, pass_margin=0.0, hidden=(64, 64)),
    "LunarLander-v3": dict(steps=30_000, eval_every=5000, data_steps=50_000),
    "Hopper-v5": dict(steps=30_000, eval_every=5000),
    "atari": dict(
        steps=20_000, eval_every=5000, data_steps=10_000, clip_reward=True, frame_size=75,
        pixels="patches", store="patches", hidden=(256,), lr=7e-4, adam_eps=1e-5, batch_size=64,
        n_steps=5,
    ),
    "ram": dict(pixels="conv", hidden=(256, 256)),
}  # fmt: skip
