"""Two MAgent2 grid worlds, as PettingZoo parallel envs. Each agent sees the cells around it."""

from typing import Any

from ptan2.errors import InputError
from ptan2.run import import_extra

__all__ = ["make_world"]

_SMALLEST = 16


def make_world(name: str, size: int, cycles: int, render_mode: str | None = None) -> Any:
    """`forest` has the teams tiger and deer, and `battle` has red and blue."""
    if size < _SMALLEST:
        raise InputError(f"--map-size must be at least {_SMALLEST}, to hold both teams.")
    options = dict(map_size=size, max_cycles=cycles, render_mode=render_mode)
    if name == "battle":
        return _magent("environments.battle_v4").parallel_env(**options)
    return _forest(**options)


def _magent(module: str) -> Any:
    return import_extra(f"magent2.{module}", "This chapter", "multi-agent")


def _forest(map_size: Any, **options: Any) -> Any:
    """Tigers earn 1 a bite, and starve unless they kill. A bite costs a deer 0.5, and death 1.

    MAgent2's own tiger_deer pays only when two tigers bite one deer at once, which random play
    all but never does.
    """
    grid = _magent("gridworld")
    rules = grid.Config()
    rules.set({"map_width": map_size, "map_height": map_size, "embedding_size": 10})

    def species(name: str, sight: int, reach: int, **traits: float) -> Any:
        ranges = dict(view_range=grid.CircleRange(sight), attack_range=grid.CircleRange(reach))
        body = dict(width=1, length=1, speed=1, **ranges, **traits)
        return grid.AgentSymbol(rules.add_group(rules.register_agent_type(name, body)), index="any")

    deer = species("deer", 2, 0, hp=5, step_recover=0.1, kill_supply=8, dead_penalty=-1)
    tiger = species("tiger", 4, 1, hp=10, step_recover=-0.1, damage=1)
    rules.add_reward_rule(grid.Event(tiger, "attack", deer), receiver=tiger, value=1)
    rules.add_reward_rule(grid.Event(tiger, "attack", deer), receiver=deer, value=-0.5)
    world = grid.GridWorld(rules, map_size=map_size)
    cells, herds = map_size**2, world.get_handles()

    def populate(env: Any) -> None:
        world.add_walls(method="random", n=cells // 25)
        for herd, count in zip(herds, (cells // 20, cells // 100), strict=True):
            world.add_agents(herd, method="random", n=count)

    base = _magent("environments.magent_env").magent_parallel_env
    forest = type("Forest", (base,), {"generate_map": populate, "metadata": {"name": "forest"}})
    plain = dict(minimap_mode=False, extra_features=False, reward_range=(-3, 1))
    return forest(world, herds, ["deer", "tiger"], map_size, **plain, **options)
