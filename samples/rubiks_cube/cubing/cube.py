"""A cube as the colours of its stickers, and its moves as permutations worked out from geometry."""

import re

import numpy as np

from ptan2.errors import InputError

__all__ = ["Cube", "cube_named"]

_SIZES = {"2x2": 2, "3x3": 3}
# A colour is the number of the face that it starts on, so opposite ones are 3 apart.
_FACES = "URFDLB"
_NORMALS = np.array([(0, 1, 0), (1, 0, 0), (0, 0, 1), (0, -1, 0), (-1, 0, 0), (0, 0, -1)])
# Slices and rotations turn as these faces do.
_FOLLOWS = {"M": "L", "E": "D", "S": "F", "x": "R", "y": "U", "z": "F"}
_MOVE = re.compile(r"([URFDLB]w?|[urfdlbMESxyz])(2?)(['’′]?)")


class Cube:
    """The 2×2 or 3×3 cube. A state is a row of colours, and methods take many rows at once.

    Attributes:
        moves: The quarter turns that a solver uses. A 2×2 needs only those of three faces, since
            turning the opposite one is the same but for how the cube is held.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        cubies = np.indices((size,) * 3).reshape(3, -1).T * 2 - (size - 1)
        on_faces = [cubies[cubies @ normal == size - 1] for normal in _NORMALS]
        self._cubies = np.concatenate(on_faces)
        self.solved = np.arange(6, dtype=np.uint8).repeat(size**2)
        self._stickers = self._cubies + _NORMALS[self.solved]
        self.faces = _FACES[:3] if size == 2 else _FACES
        self.moves = [face + way for face in self.faces for way in ("", "'")]
        self._turns = np.array([self.permutation(move) for move in self.moves])

    def permutation(self, notation: str) -> np.ndarray:
        """For each place, where its sticker was before moves such as `R U2 F' M x`."""
        if stray := _MOVE.sub(" ", notation).split():
            raise InputError(
                f"{stray[0]!r} is not part of a move. Write moves such as R U' F2 Rw M x."
            )
        sources = np.arange(len(self.solved))
        for layers, twice, back in _MOVE.findall(notation):
            for _ in range(2 if twice else 3 if back else 1):
                sources = sources[self._quarter_turn(layers)]
        return sources

    def after(self, notation: str) -> np.ndarray:
        """The state that these moves make of a solved cube."""
        state: np.ndarray = self.solved[self.permutation(notation)]
        return state

    def is_solved(self, states: np.ndarray) -> np.ndarray:
        """Whether each face is of one colour, however the cube is held."""
        faces = states.reshape(*states.shape[:-1], 6, -1)
        return np.asarray((faces == faces[..., :1]).all(axis=(-1, -2)))

    def children(self, states: np.ndarray) -> np.ndarray:
        """What each of `moves` leads to. [B, stickers] → [B, moves, stickers]."""
        return states[:, self._turns]

    def turn(self, states: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """One of `moves`, by its number, for each state."""
        return np.take_along_axis(states, self._turns[moves], axis=1)

    def upright(self, state: np.ndarray) -> np.ndarray:
        """Rename the colours so that the stickers that `moves` never move have their first ones."""
        fixed = (self._turns == np.arange(len(state))).all(axis=0)
        names = np.zeros(6, np.uint8)
        for opposite in (0, 3):
            names[(state[fixed] + opposite) % 6] = (self.solved[fixed] + opposite) % 6
        return np.asarray(names[state])

    def scramble(self, length: int, random: np.random.Generator) -> str:
        """Quarter and half turns, as in a contest: never the same face twice in a row."""
        count = len(self.faces)
        faces = (random.integers(count) + random.integers(1, count, length).cumsum()) % count
        return " ".join(self.faces[face] + random.choice(["", "'", "2"]) for face in faces)

    def _quarter_turn(self, name: str) -> np.ndarray:
        """Clockwise, as seen from outside the face."""
        axis = _NORMALS[_FACES.index(_FOLLOWS.get(name, name[0].upper()))]
        depths = (self.size - 1 - self._cubies @ axis) // 2
        if name in "MES" and self.size == 2:
            raise InputError(f"A 2×2 cube has no middle layer for {name} to turn.")
        if name in "xyz":
            turning = depths >= 0
        elif name in "MES":
            turning = depths == 1
        else:
            turning = depths <= (0 if name in _FACES else 1)
        # Turning each place back by a quarter finds the sticker that will land on it.
        along = (self._stickers @ axis)[:, None] * axis
        origins = np.where(turning[:, None], along + np.cross(axis, self._stickers), self._stickers)
        sources: np.ndarray = (origins[:, None] == self._stickers).all(axis=2).argmax(axis=1)
        return sources


def cube_named(name: str) -> Cube:
    if name not in _SIZES:
        raise InputError(f"The cube must be 2x2 or 3x3, not {name!r}.")
    return Cube(_SIZES[name])
