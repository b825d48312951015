"""Monte Carlo tree search with a tree for each of many boards, so that a net gets batches.

The search knows a game only through a `Model`. AlphaGo Zero, MuZero and plain MCTS differ in that
alone. Silver et al. 2017, Schrittwieser et al. 2020.
"""

from typing import Protocol

import numpy as np

from connect4 import game

__all__ = ["Model", "Nodes", "search"]

Nodes = tuple[np.ndarray, np.ndarray, np.ndarray]
"""States, each move's prior, which is 0 if it is impossible, and the value for the one to move."""

_NOISE_SHAPE = 1.0


class Model(Protocol):
    exploration: float
    """How much a prior counts beside a value."""

    def root(self, boards: np.ndarray) -> Nodes: ...

    def step(self, states: np.ndarray, moves: np.ndarray) -> tuple[Nodes, np.ndarray, np.ndarray]:
        """What the moves lead to, the mover's rewards, and which games are known to be over."""


def search(model: Model, boards: np.ndarray, simulations: int, noise: float = 0.0) -> np.ndarray:
    """The share of the simulations that went through each first move, [B, 7].

    `noise` is the share of the root's prior that is random, so that self-play tries every move.
    """
    games, legal = np.arange(len(boards)), game.legal(boards)
    states, priors, _ = model.root(boards)
    priors = _normalised(np.maximum(priors, 1e-9) * legal)
    if noise:
        priors += noise * (
            _normalised(np.random.gamma(_NOISE_SHAPE, size=legal.shape) * legal) - priors
        )
    trees = _Trees(states, priors, simulations + 1)
    for new in range(1, simulations + 1):
        path, nodes, moves = trees.descend(model.exploration)
        (states, priors, values), rewards, over = model.step(trees.states[nodes, games], moves)
        trees.states[new], trees.priors[new] = states, priors
        trees.rewards[nodes, games, moves] = rewards
        trees.children[nodes, games, moves] = np.where(over, 0, new)
        trees.back_up(path, np.where(over, 0.0, values))
    return _normalised(trees.visits[0])


_Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


class _Trees:
    """Arrays of [node, game, move]. Simulation i adds node i, and a child of 0 means none."""

    def __init__(self, states: np.ndarray, priors: np.ndarray, size: int) -> None:
        self.states = np.empty((size, *states.shape), states.dtype)
        self.priors, self.visits, self.totals, self.rewards = np.zeros((4, size, *priors.shape))
        self.children = np.zeros((size, *priors.shape), np.int64)
        self.states[0], self.priors[0] = states, priors

    def descend(self, exploration: float) -> tuple[list[_Edges], np.ndarray, np.ndarray]:
        """Follow the most promising moves to a leaf. Returns the edges taken, and the last ones."""
        games = np.arange(self.states.shape[1])
        nodes, moves, path = np.zeros_like(games), np.zeros_like(games), []
        while len(games):
            here = nodes[games], games
            visits, priors = self.visits[here], self.priors[here]
            hope = (
                exploration * priors * np.sqrt(1 + visits.sum(axis=1, keepdims=True)) / (1 + visits)
            )
            promise = self.totals[here] / np.maximum(visits, 1) + hope
            moves[games] = np.where(priors > 0, promise, -np.inf).argmax(axis=1)
            path.append(edges := (*here, moves[games]))
            children = self.children[edges]
            games = games[children > 0]
            nodes[games] = children[children > 0]
        return path, nodes, moves

    def back_up(self, path: list[_Edges], values: np.ndarray) -> None:
        """What is good for one player is as bad for the other, so the sign flips at each edge."""
        for edges in reversed(path):
            games = edges[1]
            values[games] = self.rewards[edges] - values[games]
            self.visits[edges] += 1
            self.totals[edges] += values[games]


def _normalised(rows: np.ndarray) -> np.ndarray:
    return np.asarray(rows / rows.sum(axis=1, keepdims=True))
