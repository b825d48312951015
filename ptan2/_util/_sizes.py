"""The largest sizes that the parts and the flags take. Each is far above real use."""

from ptan2._util import _checks
from ptan2.errors import InputError

ENVS = 4096
FRAME_SIDE = 1024
STACKED_OBSERVATIONS = 10_000
WINDOW_STEPS = 100_000
"""For the n of an n-step return, and for a sequence's length and burn-in."""
ROLLOUT_STEPS = 1_000_000
ROLLOUT_STEPS_OF_ALL_ENVS = 100_000_000
BUFFER_RECORDS = 1_000_000_000
BATCH_RECORDS = 10_000_000
LAYER_WIDTH = 65_536
LAYER_WEIGHTS = 500_000_000
CHANNELS = 2048
STAGES = 16
MEMORY = 8192
QUANTILES = 2048
ATOMS = 10_000
PROCESSES = 1024
EPISODES = 1_000_000

# A script builds its net before most parts see their sizes, so its config checks these at once.
BY_SETTING = {
    "n_envs": ENVS,
    "workers": PROCESSES,
    "frame_size": FRAME_SIDE,
    "rollout": ROLLOUT_STEPS,
    "batch_size": BATCH_RECORDS,
    "replay_size": BUFFER_RECORDS,
    "atoms": ATOMS,
    **dict.fromkeys(["hidden", "bits"], LAYER_WIDTH),
    **dict.fromkeys(["quantiles", "choice_quantiles", "proposals"], QUANTILES),
    "channels": CHANNELS,
    **dict.fromkeys(["threads", "workers", "actors"], PROCESSES),
    **dict.fromkeys(["eval_episodes", "population", "pairs"], EPISODES),
    **dict.fromkeys(["collect", "updates_per_collect", "steps_per_update"], BATCH_RECORDS),
    "sweeps": EPISODES,
    "epochs": EPISODES,
    "data_steps": ROLLOUT_STEPS_OF_ALL_ENVS,
}


def limited(name: str, value: object, limit: float, minimum: int = 1) -> int:
    """A whole number from `minimum` to `limit`."""
    number = _checks.count(name, value, minimum)
    if number > limit:
        raise InputError(f"{name} can be at most {limit:,}, not {number:,}.")
    return number
