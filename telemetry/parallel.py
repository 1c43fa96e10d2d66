"""Running independent jobs on several cores or a cluster. Results never depend on where a job ran."""

import gc
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from telemetry.errors import InputError, format_install_hint
from telemetry.status_output import track_progress

TIMING_SAMPLE_S = 0.3
MIN_PARALLEL_WORK_S = 3.0  # each takes about two seconds to import numba and load compiled code
MIN_PARALLEL_WORK_WITH_POOL_S = 0.5
IDLE_WORKER_S = 60
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
CONNECT_TIMEOUT_S = 10
PARENT_CHECK_S = 0.5

_on_cluster = ContextVar("on_cluster", default=False)
_workers_running = threading.Event()


def run_jobs[Job, Result](
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    description: str,
    cores: int | None = None,
    *,
    reads_files: bool = False,
) -> Iterable[Result]:
    """Return `function(job)` for each job, in order. `function` must be picklable. `cores=None` uses all.

    With `reads_files`, the jobs stay on this machine, since a cluster may not see its files.
    """
    if _on_cluster.get() and not reads_files:
        return track_progress(_run_on_cluster(function, jobs), description, len(jobs))
    return track_progress(_run_locally(function, jobs, cores), description, len(jobs))


def _run_locally[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], cores: int | None
) -> Iterator[Result]:
    """Run jobs in this process, and start workers once the measured rate shows that they would save time."""
    done_count, cpu_time_s = 0, 0.0
    while done_count < len(jobs):
        remaining_count = len(jobs) - done_count
        threshold_s = MIN_PARALLEL_WORK_WITH_POOL_S if _workers_running.is_set() else MIN_PARALLEL_WORK_S
        if (
            remaining_count > 1
            and cpu_time_s > TIMING_SAMPLE_S
            and cpu_time_s / done_count * remaining_count > threshold_s
            and _count_usable_cores(cores) > 1
        ):
            break
        started_s = time.thread_time()
        result = run_single_threaded(function, jobs[done_count])
        if done_count or _workers_running.is_set():  # the first job's time includes loading code
            cpu_time_s += time.thread_time() - started_s
        done_count += 1
        yield result
    if done_count < len(jobs):
        yield from _run_with_workers(function, jobs[done_count:], _count_usable_cores(cores) - 1)


@cache
def _count_usable_cores(cores: int | None) -> int:
    from joblib import cpu_count

    available_count: int = cpu_count()  # within a container's quota
    return min(cores or available_count, available_count)


def _run_on_cluster[Job, Result](function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    from joblib import Parallel, delayed

    warnings.filterwarnings("ignore", r"\d+ tasks ", UserWarning, "joblib")  # that Ctrl-C cancelled them
    try:
        results = Parallel(-1, return_as="generator")(
            delayed(run_single_threaded)(function, job) for job in jobs
        )
    except TimeoutError as error:
        raise InputError("The Dask scheduler has no workers. Start some with `dask worker`.") from error
    yield from results


def _run_with_workers[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], worker_count: int
) -> Iterator[Result]:
    """This process runs a job whenever the workers' queue is full, which saves starting one worker."""
    from joblib.externals.loky import get_reusable_executor

    pool = get_reusable_executor(
        worker_count,
        timeout=IDLE_WORKER_S,
        initializer=_start_worker,
        initargs=(os.getpid(),),
        env=SINGLE_THREAD_ENVIRONMENT,
    )
    _workers_running.set()
    futures: deque[Future[Result]] = deque()
    try:
        for index, job in enumerate(jobs):
            # Each worker has its next job waiting, but not so near the end that it would finish last.
            max_pending_count = min(2 * worker_count, len(jobs) - index - 1)
            if sum(not future.done() for future in futures) < max_pending_count:
                with nullcontext() if index else _ignore_sigint():  # the first job starts them
                    futures.append(pool.submit(run_single_threaded, function, job))
            else:
                futures.append(Future())
                futures[-1].set_result(run_single_threaded(function, job))
            while futures and futures[0].done():
                yield futures.popleft().result()
        while futures:
            yield futures[0].result()
            futures.popleft()
    except BrokenExecutor as error:
        raise InputError("A worker was killed, perhaps for lack of memory. Try --jobs 1.") from error
    finally:
        if not all(future.done() for future in futures):
            _workers_running.clear()
            pool.shutdown(kill_workers=True)


def _start_worker(parent_pid: int) -> None:
    """Exit when the parent dies, since an orphaned worker would hold a core and participants' data."""
    gc.set_threshold(100_000)  # as for a command, since it loads the same libraries

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_CHECK_S)
        os._exit(1)

    threading.Thread(target=watch_parent, daemon=True).start()


@contextmanager
def _ignore_sigint() -> Iterator[None]:
    """Workers that start here inherit this, and so print no traceback. Their parent stops them."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def prefetch_results[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job]
) -> Iterator[Future[Result]]:
    """Run the next job in a thread while the caller uses a result. `function` should release the GIL."""
    with ThreadPoolExecutor(1) as executor:
        futures = (executor.submit(function, job) for job in jobs)
        next_future = next(futures, None)
        while future := next_future:
            next_future = None if future.exception() else next(futures, None)  # most callers stop at an error
            yield future
            next_future = next_future or next(futures, None)


def run_single_threaded[Job, Result](function: Callable[[Job], Result], job: Job) -> Result:
    """BLAS threads only slow down matrices this small, and their number would change the order of sums."""
    with _get_thread_pools().limit(limits=1):
        return function(job)


@cache
def _get_thread_pools() -> Any:
    return ThreadpoolController()


@contextmanager
def use_cluster(scheduler: str | None) -> Iterator[None]:
    """Within this context, jobs run on the Dask cluster at the address `scheduler`, unless that is None."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError(f"--scheduler needs Dask. {format_install_hint('cluster')}") from error
    from joblib import parallel_config

    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Give the address that `dask scheduler` printed."
        ) from error
    token = _on_cluster.set(True)
    try:
        with client, parallel_config(backend="dask"):
            yield
    finally:
        _on_cluster.reset(token)
