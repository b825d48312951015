"""Iterators that go on after an exception, where a generator would be finished for good."""

import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Owner = TypeVar("Owner")


def resumable(method: Callable[[Owner], Iterator[Item]]) -> Callable[[Owner], Iterator[Item]]:
    """For a generator method that keeps its place in its object, and so can be started again."""

    @functools.wraps(method)
    def iterate(self: Owner) -> Iterator[Item]:
        return _Resuming(functools.partial(method, self))

    return iterate


class _Resuming(Iterator[Item]):
    def __init__(self, start: Callable[[], Iterator[Item]]) -> None:
        self._start, self._items = start, start()

    def __next__(self) -> Item:
        try:
            return next(self._items)
        except StopIteration:
            raise
        except BaseException:
            self._items = self._start()
            raise
