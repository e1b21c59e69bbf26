"""Runs jobs in worker processes or on a Dask cluster, and yields each job's result."""

import importlib
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from eye_detection_ros.errors import ConfigError
from eye_detection_ros.replay.job import Job, JobResult, run_job

_CONNECT_TIMEOUT_S = 15


def run_in_processes(jobs: Sequence[Job], process_count: int) -> Iterator[tuple[Job, JobResult]]:
    """Run each job in its own process, so that a crash in a codec fails only that job."""
    # A forked process inherits the imported libraries, which saves half a second for each recording.
    for job in jobs:
        job.recording.preload_libraries()
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing
    queued_jobs = deque(jobs)
    running: dict[Connection, tuple[Job, BaseProcess]] = {}
    try:
        while queued_jobs or running:
            while queued_jobs and len(running) < process_count:
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_run_worker, args=(queued_jobs[0], sender), daemon=True)
                process.start()
                running[receiver] = queued_jobs.popleft(), process
                sender.close()
            ready = wait(list(running))
            for receiver in [connection for connection in running if connection in ready]:
                job, worker = running.pop(receiver)
                yield job, _receive_result(job, receiver, worker)
    finally:
        for _, worker in running.values():
            worker.terminate()
            worker.join()


def _run_worker(job: Job, sender: Connection) -> None:
    # A terminal signals the whole process group. Only the parent reacts, and sends SIGTERM to its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    sender.send(run_job(job))


def _receive_result(job: Job, receiver: Connection, worker: BaseProcess) -> JobResult:
    with receiver:
        try:
            result: JobResult | None = receiver.recv()
        except EOFError:
            result = None
    worker.join()
    return result or JobResult(error=f"{job.recording.name}: its process died with status {worker.exitcode}")


def run_on_cluster(jobs: Sequence[Job], address: str) -> Iterator[tuple[Job, JobResult]]:
    """Submit `jobs` to the Dask scheduler at `address`. The workers read and write the same absolute paths.

    Raises:
        ConfigError: If Dask is not installed or the scheduler is unreachable.
    """
    try:
        distributed = importlib.import_module("distributed")
    except ImportError as error:
        raise ConfigError(
            "--scheduler needs the Python package distributed: install this package with its `dask` extra"
        ) from error
    try:
        # A client with an invalid address hangs when it is garbage-collected.
        distributed.comm.resolve_address(address)
        client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        if not client.nthreads():
            print(f"waiting for a worker to join {address}", file=sys.stderr)
        futures = {client.submit(run_job, job, pure=False): job for job in jobs}
        for future in distributed.as_completed(futures, loop=client.loop):
            job = futures[future]
            try:
                result = future.result()
            except Exception as error:  # A worker died, or lacks this package.
                result = JobResult(error=f"{job.recording.name} failed on the cluster: {error!r}")
            yield job, result
