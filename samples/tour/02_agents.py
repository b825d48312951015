"""An agent maps a list of observations to actions. Most are a net and a selector."""

import argparse

import numpy as np

from ptan2 import actions, agent


class Alternating(agent.BaseAgent):
    """An agent may keep a state for each env. Sources reset it with that env's episode."""

    def initial_state(self) -> int:
        return 0

    def __call__(self, states: agent.States, turns: list[int]) -> tuple[list[int], list[int]]:
        return [turn % 2 for turn in turns], [turn + 1 for turn in turns]


def main() -> None:
    observations = [np.array([0.0, 50.0]), np.array([50.0, 0.0])]

    # Any callable is a model. This one takes the observation for its scores.
    greedy = agent.DQNAgent(lambda x: x, actions.ArgmaxActionSelector())
    print("DQNAgent:", greedy(observations)[0])

    sampling = agent.PolicyAgent(lambda x: x, apply_softmax=True)
    print("PolicyAgent:", sampling(observations)[0])

    turns = [0, 1]
    for _ in range(2):
        chosen, turns = Alternating()(observations, turns)
        print("Alternating:", chosen, "with the next states", turns)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
