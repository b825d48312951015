"""Action selectors turn a net's scores, one row per env, into one action per env."""

import argparse

import numpy as np

from ptan2 import actions


def main() -> None:
    q_values = np.array([[1.0, 3.0, 2.0], [5.0, 0.0, 0.0]])
    print("argmax:", actions.ArgmaxActionSelector()(q_values))

    # A random action may happen to be the best one, so that has 1 - ε + ε/3 of the picks.
    many = np.tile(q_values[0], (100_000, 1))
    selector = actions.EpsilonGreedyActionSelector(epsilon=0.3, seed=0)
    print("epsilon 0.3:", (np.bincount(selector(many)) / len(many)).round(1))

    # Under Ignite, `ignite.Scheduler` does this. PTAN calls an env step a frame.
    tracker = actions.EpsilonTracker(selector, eps_start=1.0, eps_final=0.1, eps_frames=100)
    for frame in (0, 50, 100, 200):
        tracker.frame(frame)
        print(f"epsilon at frame {frame}: {selector.epsilon:.2f}")

    probabilities = np.tile([0.7, 0.0, 0.3], (100_000, 1))
    drawn = actions.ProbabilityActionSelector(seed=0)(probabilities)
    print("by probability:", (np.bincount(drawn) / len(drawn)).round(1))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
