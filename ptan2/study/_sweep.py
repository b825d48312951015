"""Running every job of a study, a few at a time."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from ptan2 import distributed
from ptan2._runs._folder import hold
from ptan2._util import _sizes
from ptan2._util._files import PathLike
from ptan2.errors import InputError
from ptan2.study._plan import Job, Study, read_study
from ptan2.study._process import RayRunner
from ptan2.study._workspace import Workspace


@dataclass
class Summary:
    """How a sweep went. Runs go by the names of their folders.

    Attributes:
        finished: The runs that this call has brought to their end.
        skipped: Those that had finished before it.
        failed: The cause, for each run that failed. Its whole output is in logs/NAME.log.
    """

    finished: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        counts = (
            f"Runs: {len(self.finished):,} finished, {len(self.skipped):,} skipped as finished "
            f"before, {len(self.failed):,} failed."
        )
        return "\n".join([counts, *(f"  {name}: {why}" for name, why in self.failed.items())])


def sweep(
    study: Study | PathLike,
    out: PathLike,
    jobs: int | None = None,
    *,
    ray: str | None = None,
    progress: bool = True,
) -> Summary:
    """Check every run of a study, and then carry each out in a folder below `out`.

    Called again, it skips the runs that have finished and resumes the rest. A run that fails does
    not stop the others.

    Args:
        study: A `Study`, or the path of its file.
        jobs: Runs at a time. By default one, or on Ray as many as the cluster has room for.
        ray: The HOST:PORT of a running Ray cluster, or "auto". Its nodes must share `out`.
    """
    planned = (study if isinstance(study, Study) else read_study(study)).jobs()
    if jobs is not None:
        _sizes.limited("--jobs", jobs, _sizes.PROCESSES)
    workspace, summary, waiting = Workspace(Path(out)), Summary(), []
    for job in planned:
        if workspace.is_finished(job):
            summary.skipped.append(job.name)
        else:
            waiting.append(job)
    cluster = None if ray is None else RayRunner(distributed.join_cluster(ray))
    workspace.check(waiting)

    def carry_out(job: Job) -> str | None:
        try:
            command = workspace.begin(job, stopping)
            if cluster is None:
                return workspace.end(job, command.run(stopping.is_set))
            return workspace.end(job, cluster.run(command, stopping, min(at_a_time, len(waiting))))
        except (InputError, OSError) as error:
            return str(error)

    at_a_time = jobs or (min(cluster.cpus, _sizes.PROCESSES) if cluster else 1)
    bar = tqdm(total=len(planned), initial=len(summary.skipped), unit="run", disable=not progress)
    with bar, hold(workspace.path), threads(at_a_time) as (pool, stopping):
        futures = {pool.submit(carry_out, job): job.name for job in waiting}
        for future in as_completed(futures):
            if (cause := future.result()) is None:
                summary.finished.append(futures[future])
            else:
                summary.failed[futures[future]] = cause
                bar.set_postfix(failed=len(summary.failed), refresh=False)
            bar.update()
    return summary


@contextlib.contextmanager
def threads(count: int) -> Iterator[tuple[ThreadPoolExecutor, threading.Event]]:
    """A pool, and an event that tells its work to stop. That is set on leaving, as after Ctrl-C."""
    pool, stopping = ThreadPoolExecutor(count), threading.Event()
    try:
        yield pool, stopping
    except KeyboardInterrupt:
        tqdm.write("Stopping once the runs have saved. The same command goes on.", sys.stderr)
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        stopping.set()
        pool.shutdown()
