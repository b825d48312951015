"""Best-first search of the tree of moves, led by a net's guess at how far each state is."""

import heapq
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from cubing.cube import Cube

__all__ = ["blind", "guided_by", "search", "solve", "think"]

Guess = Callable[[np.ndarray], np.ndarray]

# Nodes that are opened together, so that the net gets a batch.
_WIDTH = 16
# Below 1, moves already made count for less than moves to go: quicker, but not the shortest way.
_DEPTH_WEIGHT = 0.3


def think(net: nn.Module, states: np.ndarray) -> tuple[Tensor, Tensor]:
    """Each state's value, which is minus its distance, and a logit for each move."""
    colours = torch.from_numpy(states).to(next(net.parameters()).device).long()
    out = net(torch.eye(6, device=colours.device)[colours].flatten(-2))
    return out[..., 0], out[..., 1:]


def guided_by(net: nn.Module) -> Guess:
    return torch.no_grad()(lambda states: -think(net, states)[0].cpu().numpy())


def blind(states: np.ndarray) -> np.ndarray:
    """No guess at all, which makes the search breadth-first."""
    return np.zeros(len(states))


def search(cube: Cube, start: np.ndarray, guess: Guess, budget: int) -> list[str] | None:
    """Moves that solve `start`, or None if they are not among the first `budget` states seen."""
    start = cube.upright(start)
    if cube.is_solved(start):
        return []
    seen = {start.tobytes()}
    frontier: list[tuple[float, list[str], bytes]] = [(0.0, [], start.tobytes())]
    while frontier:
        opened = [heapq.heappop(frontier) for _ in range(min(_WIDTH, len(frontier)))]
        children = cube.children(_states([key for _, _, key in opened]))
        new = []
        for (_, path, _), row, solved in zip(
            opened, children, cube.is_solved(children), strict=True
        ):
            for move, child, done in zip(cube.moves, row, solved, strict=True):
                if (key := child.tobytes()) not in seen:
                    if len(seen) >= budget:
                        return None
                    if done:
                        return [*path, move]
                    seen.add(key)
                    new.append(([*path, move], key))
        distances = guess(_states([key for _, key in new])).tolist() if new else []
        for (path, key), distance in zip(new, distances, strict=True):
            heapq.heappush(frontier, (distance + _DEPTH_WEIGHT * len(path), path, key))
    return None


def solve(cube: Cube, scramble: str, guess: Guess, budget: int) -> str | None:
    """A solution, checked by applying it after the scramble to a solved cube."""
    moves = search(cube, cube.after(scramble), guess, budget)
    if moves is None:
        return None
    solution = " ".join(moves)
    if not cube.is_solved(cube.after(f"{scramble} {solution}")):
        raise RuntimeError(f"The search's answer {solution} does not solve {scramble}.")
    return solution


def _states(keys: list[bytes]) -> np.ndarray:
    return np.frombuffer(bytearray().join(keys), np.uint8).reshape(len(keys), -1)
