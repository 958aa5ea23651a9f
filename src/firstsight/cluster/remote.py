"""Workers behind a Dask scheduler. However the cluster fails, the user gets one line."""

import asyncio
import logging
import operator
import pkgutil
import re
import time
import uuid
import warnings
from array import array
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import distributed
from dask import config
from dask.task_spec import Task
from distributed.versions import VersionMismatchWarning

from firstsight import progress
from firstsight.cluster import task
from firstsight.cluster.local import Workers
from firstsight.errors import FirstsightError

CONNECT_SECONDS = 5
WORKER_SECONDS = 30
ANSWER_SECONDS = 60
_LOOK_SECONDS = 1
_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[\w:.%]+\]):(\d{1,5})", re.ASCII)
_SETTINGS = {
    # Items are data that only the client can read, and few are under way at once.
    "distributed.admin.large-graph-warning-threshold": "1 PB",
    "distributed.diagnostics.computations.nframes": 0,
}


@contextmanager
def connected(address: str) -> Iterator["Remote"]:
    """The workers of the scheduler at `address`, once there is one and all have been checked."""
    if not (match := _ADDRESS.fullmatch(address)) or not 0 < int(match[1]) < 65536:
        raise FirstsightError(
            f"{address!r} is not a Dask scheduler's address, like tcp://127.0.0.1:8786"
        )
    with ExitStack() as stack:
        stack.enter_context(config.set(_SETTINGS))
        for name in ("distributed", "distributed.client", "tornado.application", "asyncio"):
            logger = logging.getLogger(name)
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        client = _connect(address)
        stack.callback(_close, client)
        workers = Remote(client, address)
        workers.check()
        yield workers


def _connect(address: str) -> Any:
    progress.report(f"connecting to {address}")
    client: Any = distributed.Client
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # a server of another kind can make Dask raise anything
        cause = " ".join(str(error.__cause__ or error).split()) or "no answer"
        raise FirstsightError(f"cannot reach a Dask scheduler at {address}: {cause}") from error


def _close(client: Any) -> None:
    with suppress(OSError):
        client.close(timeout=2)


class Remote(Workers):
    """Each task carries its item, so that Dask can run it again if its worker dies."""

    remote = True

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._sent: dict[int, tuple[Any, Any]] = {}
        self._threads, self._looked = 0, time.monotonic()
        self._session = client.scheduler_comm  # Dask replaces it when it loses the scheduler

    def check(self) -> None:
        """Wait for a worker, and refuse any that would compute something else than we do."""
        self._look()
        for name, ours in zip(task.MUST_MATCH, task.versions(), strict=True):
            found = self._ask(self._client.run, version, name, on_error="return")
            for worker, theirs in found.items():
                if isinstance(theirs, PackageNotFoundError):
                    raise FirstsightError(f"the worker {worker} lacks {name}; install {ours} there")
                if isinstance(theirs, str) and theirs != ours:
                    raise FirstsightError(
                        f"the worker {worker} has {name} {theirs}; install {ours} there, as here"
                    )

    def _window(self) -> int:
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            self._look()
        return 2 * self._threads + 1

    def _start(
        self, function: Callable[..., Any], item: Any, shared: tuple[Any, ...]
    ) -> Future[Any]:
        runner = Task(None, pkgutil.resolve_name, f"{task.__name__}:run")
        arguments = " ".join(task.versions()), task.pack((function, item))
        name = getattr(function, "__name__", "task").strip("_<>")
        started = self._submit(name, operator.call, runner, *arguments, *map(self._share, shared))
        return self._later(started.result)

    def _later(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Future[Any]:
        """Call a method of Dask's on the client's own loop, where it does not block."""

        async def call() -> Any:
            return await method(*arguments, **options)

        return asyncio.run_coroutine_threadsafe(call(), self._client.loop.asyncio_loop)

    def _share(self, value: Any) -> Any:
        """A task's result is made again when its worker dies; scattered data would be lost."""
        if id(value) not in self._sent:  # the value is kept, so that no other takes its id
            self._sent[id(value)] = value, self._submit("shared", array, "B", task.pack(value))
        return self._sent[id(value)][1]

    def _submit(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._client.scheduler_comm is not self._session:
            raise self._lost()
        return self._client.submit(function, *arguments, key=f"{name}-{uuid.uuid4().hex}")

    def _take(self, running: Future[Any]) -> Any:
        try:
            while not wait([running], _LOOK_SECONDS).done:
                self._look()
            outcome = running.result()
        except distributed.KilledWorker as error:
            raise FirstsightError(
                f"each worker that tried one task died, last {error.last_worker.address}; "
                "see its log, and whether it has enough memory"
            ) from error
        except CancelledError as error:
            raise self._lost() from error
        except ImportError as error:
            self.check()
            raise FirstsightError(f"a worker is not installed like this client: {error}") from error
        except OSError:
            self._look()
            raise
        finally:
            running.cancel()
        result, failure, notes = task.unpack(outcome)
        for name, level, text in notes:
            logging.getLogger(name).log(level, "%s", text)
        if failure:
            raise failure
        return result

    def _look(self) -> None:
        """Count the workers' threads. With none, wait a while for one to start or restart."""
        deadline = time.monotonic() + WORKER_SECONDS
        while not (threads := sum(self._ask(self._client.nthreads).values())):
            if time.monotonic() > deadline:
                what = "lost all its workers" if self._threads else "has no worker"
                raise FirstsightError(
                    f"the cluster at {self._address} {what}, and none came in {WORKER_SECONDS} "
                    f"seconds; start one with `dask worker {self._address}`"
                )
            progress.report(f"waiting up to {WORKER_SECONDS} seconds for a worker")
            time.sleep(0.2)
        self._threads, self._looked = threads, time.monotonic()

    def _ask(self, question: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """The scheduler's answer, unless it is lost first or stays silent."""
        deadline, client = time.monotonic() + ANSWER_SECONDS, self._client
        if client.scheduler_comm is not self._session:
            raise self._lost()
        answer = self._later(question, *arguments, **options)
        try:
            while not wait([answer], 0.1).done:
                if client.scheduler_comm is not self._session or time.monotonic() > deadline:
                    raise self._lost()
            return answer.result()
        except OSError as error:
            raise self._lost() from error
        finally:
            answer.cancel()

    def _lost(self) -> FirstsightError:
        return FirstsightError(f"the Dask scheduler at {self._address} stopped answering")
