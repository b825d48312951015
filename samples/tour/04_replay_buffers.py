"""A replay buffer keeps the latest records, and hands them back in random batches."""

import argparse

import numpy as np

from ptan2 import experience, replay


def main() -> None:
    # Any iterable is a source.
    records = [
        experience.ExperienceFirstLast(np.full(3, i), 0, i, np.full(3, i + 1), discount=0.9)
        for i in range(6)
    ]
    buffer = experience.ExperienceReplayBuffer(records, 4, storage=replay.ArrayStorage())
    buffer.populate(6)
    print("rewards by slot:", [int(e.reward) for e in buffer])
    batch = buffer.sample_batch(32)
    print("a batch:", list(batch.states.shape), list(batch.rewards.shape))

    prioritized = experience.PrioritizedReplayBuffer(records, 4, alpha=1.0, seed=0)
    prioritized.populate(4)
    prioritized.update_priorities([0, 1, 2, 3], [1, 2, 3, 4])
    batch = prioritized.sample_batch(50_000, beta=1.0)
    for slot in range(4):
        drawn = batch.indices == slot
        print(f"slot {slot}: {drawn.mean():.1f} of the draws, weight {batch.weights[drawn][0]:.2f}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
