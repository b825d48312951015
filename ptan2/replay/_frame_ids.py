"""Numbering distinct frames, for the storages on the host and on a device."""

from collections.abc import Iterable

# The key of an id that no frame has. It is saved with a `FrameStorage`.
FREE = b"-"


class FrameIds:
    """Gives each distinct frame a small number, and takes it back when no record uses the frame.

    A frame is known by a key, which is its bytes or a digest of them.

    Args:
        keys: For each id that has been given out so far, the key of its frame.
        uses: For each of those ids, how often the records show it. With 0 it is free.
    """

    def __init__(self, keys: Iterable[bytes] = (), uses: Iterable[int] = ()) -> None:
        self.keys, self.uses = list(keys), list(uses)
        self.by_key = {key: index for index, key in enumerate(self.keys) if self.uses[index]}
        self._free = [index for index, count in enumerate(self.uses) if not count]

    def __len__(self) -> int:
        return len(self.by_key)

    def enter(self, key: bytes) -> int:
        """Give an id to a frame that has none. It must then be acquired."""
        if not self._free:
            self._free.append(len(self.keys))
            self.keys.append(FREE)
            self.uses.append(0)
        index = self.by_key[key] = self._free.pop()
        self.keys[index] = key
        return index

    def acquire(self, keys: Iterable[bytes]) -> list[int]:
        """The id of each of these frames, which counts as one more use of it."""
        ids, known, uses = [], self.by_key.get, self.uses
        for key in keys:
            index = known(key)
            if index is None:
                index = self.enter(key)
            uses[index] += 1
            ids.append(index)
        return ids

    def release(self, ids: Iterable[int]) -> None:
        """Undo `acquire`."""
        uses = self.uses
        for index in ids:
            uses[index] -= 1
            if not uses[index]:
                del self.by_key[self.keys[index]]
                self.keys[index] = FREE
                self._free.append(index)
