"""Refusing a buffer or a rollout that cannot fit, before any time is spent on filling it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil
import torch

from ptan2.errors import TooLargeError

# The rest is left for Python, the nets and the batches.
_SHARE_FOR_BUFFER = 0.9
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_fits(
    capacity: int,
    bytes_per_record: float,
    device: torch.device | None = None,
    *,
    fixed_bytes: float = 0,
    what: str = "A buffer of {:,} such records",
    advice: str = " Images take least in a FrameStorage(compress=True).",
) -> None:
    """Fail now, not hours later when the buffer has grown into the last free page.

    `fixed_bytes` is what the buffer needs whatever its capacity.
    """
    memory, owner = _memory_of(device)
    needed, room = fixed_bytes + capacity * bytes_per_record, _SHARE_FOR_BUFFER * memory
    if needed > room:
        largest = max(int((room - fixed_bytes) / bytes_per_record), 0)
        largest -= largest % 10 ** max(len(str(largest)) - 2, 0)  # Down to two leading digits.
        raise TooLargeError(
            f"{what.format(capacity)} needs {needed / 1e9:,.1f} GB, but {owner} "
            f"{memory / 1e9:.1f} GB of memory. The largest size that fits is about {largest:,}. "
            f"Start anew with that or less.{advice}"
        )


def _memory_of(device: torch.device | None) -> tuple[int, str]:
    """The bytes that there are, and the words that say whose they are."""
    if device is not None and device.type == "cuda":
        index = device.index  # None means the current one.
        cached = torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)
        return torch.cuda.mem_get_info(index)[0] + cached, "the GPU can spare"
    total = psutil.virtual_memory().total
    limit = min(_container_limits(), default=total)
    return (limit, "this container may use") if limit < total else (total, "this machine has")


def _container_limits() -> Iterator[int]:
    """The memory limits of the Linux control groups that hold this process, in either version."""
    lines = _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else []
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, name = _GROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            # A container sees only some of the groups, and one with no limit says "max".
            with contextlib.suppress(OSError, ValueError):
                yield int((root / folder / name).read_text())
