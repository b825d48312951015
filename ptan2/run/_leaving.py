"""Telling a `break` from an error that ends a script's loop, which a generator is not told."""

import gc
import inspect
from collections.abc import Generator, Iterator
from types import TracebackType
from typing import TypeVar

Item = TypeVar("Item")


class Loop(Iterator[Item]):
    """The items of a generator, which stays open when a `for` statement over this one is left.

    Attributes:
        left_by_error: Whether an exception ended the latest such statement.
    """

    def __init__(self, items: Generator[Item, None, None]) -> None:
        self.items, self.left_by_error = items, False

    @property
    def under_way(self) -> bool:
        return inspect.getgeneratorstate(self.items) == inspect.GEN_SUSPENDED

    def __next__(self) -> Item:
        return next(self.items)

    def __iter__(self) -> Iterator[Item]:
        self.left_by_error = False
        try:
            for item in self.items:  # noqa: UP028  (`yield from` would close them.)
                yield item
        except GeneratorExit:  # The statement has let go of this generator.
            self.left_by_error = _is_unwinding()
            raise


def _is_unwinding() -> bool:
    """Whether an exception is passing through the script. Its traceback then holds that frame."""
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame and frame.f_code.co_flags & inspect.CO_GENERATOR:  # Ours, or one such as tqdm's.
        frame = frame.f_back
    return any(isinstance(holder, TracebackType) for holder in gc.get_referrers(frame))
