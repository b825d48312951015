"""A source plays an agent in envs, and yields what happened as records, without end."""

import argparse
from itertools import islice
from typing import Any

import gymnasium as gym

from ptan2 import agent, experience


class FourSteps(gym.Env[Any, Any]):
    """Observations 0 to 4 and rewards 1 to 4. It ends for real, or by a time limit."""

    observation_space = gym.spaces.Discrete(5)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, time_limit: bool = False) -> None:
        self.time_limit = time_limit

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        self.t = 0
        return self.t, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.t += 1
        over = self.t == 4
        return self.t, float(self.t), over and not self.time_limit, over and self.time_limit, {}


class Idle(agent.BaseAgent):
    def __call__(self, states: Any, agent_states: list[Any]) -> tuple[list[int], list[Any]]:
        return [0] * len(states), agent_states


def main() -> None:
    chains = experience.ExperienceSource(FourSteps(), Idle(), steps_count=2)
    print("chains:", [[step.state for step in chain] for chain in islice(chains, 4)])

    # A record's target is always reward + discount * value(next_state). See the last two.
    for time_limit in (False, True):
        print("by a time limit:" if time_limit else "terminated:")
        source = experience.ExperienceSourceFirstLast(FourSteps(time_limit), Idle(), 0.5, 2)
        for e in islice(source, 4):
            print(f"  V({e.state}) <- {e.reward} + {e.discount} * V({e.next_state})")

    vector = gym.vector.SyncVectorEnv([FourSteps] * 2)
    source = experience.ExperienceSourceFirstLast(vector, Idle(), gamma=0.5)
    print("two envs:", [int(e.state) for e in islice(source, 10)])
    print("finished:", source.pop_rewards_steps())


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
