"""How any buffer takes its records from a source."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from ptan2._data._columns import Block, BlockIterator
from ptan2.errors import InputError


class FedBuffer:
    """The base of the buffers, which holds their source."""

    # It has a default for PTAN subclasses, which often set their attributes without `__init__`.
    _endless_source: Iterable[object] | None = None

    def __init__(self, experience_source: Iterable[object] | None) -> None:
        self.experience_source_iter: Iterator[Any] | None = (
            None if experience_source is None else iter(experience_source)
        )
        # A second loop over a source goes on from where it is. Over a list it would start again.
        if hasattr(experience_source, "pop_total_rewards"):
            self._endless_source = experience_source

    def _feed(
        self,
        count: int,
        add_record: Callable[[Any], None],
        add_block: Callable[[Block], None] | None,
    ) -> None:
        """Hand on the source's next `count` records, in blocks if both ends can deal in those."""
        records = self.experience_source_iter
        if records is None:
            raise InputError("This buffer has no source to populate from. Use add(record).")
        many = isinstance(count, int | np.integer) and count > 1
        if many and add_block is not None and isinstance(records, BlockIterator):
            items = records.take(int(count))
        else:
            items = islice(records, count)
        added = 0
        try:
            for item in items:
                if type(item) is Block and add_block is not None:
                    add_block(item)
                    added += len(item)
                else:
                    add_record(item)
                    added += 1
        except BaseException:
            if self._endless_source is not None:  # A generator is finished by an exception.
                self.experience_source_iter = iter(self._endless_source)
            raise
        if added < count:
            raise _SourceEnded(f"The source ended after {added} of {count} records.")


class _SourceEnded(InputError, StopIteration):
    """PTAN lets the source's StopIteration through, and programs catch that."""
