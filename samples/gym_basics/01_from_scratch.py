"""All of reinforcement learning's plumbing, with no library: an env, an agent and a loop.

The env shows an observation, takes an action, and answers with a reward. Here the agent hunts
for a hidden number. Each guess costs 1, and finding the number pays 10.
"""

import argparse


class HiddenNumber:
    """The observation is a hint about the last guess. The number itself is never shown."""

    def __init__(self, number: int) -> None:
        self._number = number

    def reset(self) -> str:
        return "start"

    def step(self, guess: int) -> tuple[str, float, bool]:
        """The next observation, the reward, and whether the episode is over."""
        if guess == self._number:
            return "found", 10.0 - 1.0, True
        return "higher" if guess < self._number else "lower", -1.0, False


class Halving:
    """One hint says too little to act on, so this agent remembers the range that is left."""

    def __init__(self, low: int, high: int) -> None:
        self._low, self._high = low, high
        self._guess = low

    def act(self, hint: str) -> int:
        if hint == "higher":
            self._low = self._guess + 1
        elif hint == "lower":
            self._high = self._guess - 1
        self._guess = (self._low + self._high) // 2
        return self._guess


def main() -> None:
    env, agent = HiddenNumber(11), Halving(1, 15)
    observation, score, over = env.reset(), 0.0, False
    while not over:
        action = agent.act(observation)
        observation, reward, over = env.step(action)
        score += reward
        print(f"action {action}: {observation}, reward {reward:+g}")
    print(f"score: {score:g}")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
