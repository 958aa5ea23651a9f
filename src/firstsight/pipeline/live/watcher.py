"""The loop: read a batch, keep it, and score whenever there is time."""

import errno
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from threading import Event
from typing import TypeVar

from filelock import FileLock, Timeout

from firstsight import progress, words
from firstsight.errors import FirstsightError, InputError
from firstsight.pipeline.live.filing import Filing
from firstsight.pipeline.live.journal import Journal
from firstsight.pipeline.live.options import WatchOptions
from firstsight.pipeline.live.retention import DAY
from firstsight.pipeline.live.silence import Silence
from firstsight.pipeline.outputs import Outputs
from firstsight.read import ReadOptions
from firstsight.read.live.files import Files
from firstsight.read.live.pipe import Pipe
from firstsight.store import Store
from firstsight.store.database import StoreError

log = logging.getLogger(__name__)

T = TypeVar("T")
POLL, RETRY, HEARTBEAT, DRAIN = 0.1, 1.0, 1.0, 10
"""Seconds."""
BACKLOG_REST = 8
"""Behind the input, scoring waits this many times as long as it last took."""
BRIEF = 0.7
"""Caught up, it waits as long as it last took, less these seconds."""


def watch(
    inputs: str | Path | Sequence[str | Path],
    model: str | Path,
    store: str | Path,
    options: WatchOptions | None = None,
    reading: ReadOptions | None = None,
    stop: Event | None = None,
) -> None:
    """Follow logs, folders or pipes into `store`, until `stop` is set or every pipe has ended."""
    options = options or WatchOptions()
    given = [inputs] if isinstance(inputs, str | Path) else inputs
    with ExitStack() as stack:
        kept = stack.enter_context(Store(store))
        try:
            stack.enter_context(FileLock(f"{Path(store).resolve()}.lock", timeout=0))
        except Timeout:
            raise InputError(store, "is in use by another `watch`") from None
        stack.enter_context(_each_note_once())
        outputs = stack.enter_context(
            Outputs(Path(store), options.jsonl, options.syslog, options.webhook)
        )
        watcher = Watcher(given, model, kept, options, reading, stop)
        try:
            with suppress(_Stopped):
                watcher.run()
        finally:
            with suppress(StoreError):
                watcher.beat(live=False)
        outputs.drain(DRAIN)


class _Stopped(Exception):
    pass


class Watcher:
    """`watch` without its lock and outputs, for a caller that wants to take each `step` itself."""

    def __init__(
        self,
        inputs: Sequence[str | Path],
        model: str | Path,
        store: Store,
        options: WatchOptions,
        reading: ReadOptions | None = None,
        stop: Event | None = None,
    ) -> None:
        self._store, self._model, self._options = store, Path(model), options
        self._stop = stop or Event()
        if not inputs:
            raise FirstsightError("no input was given")
        for given in inputs:
            if given != "-" and not Path(given).exists() and not store.get("began"):
                raise InputError(given, "does not exist")
        self._journal = self._patiently(partial(Journal, store))
        self._filing = Filing(store, self._journal, self._model, options)
        self._patiently(self._begin)
        self._inputs = [self._opened(str(given), reading or ReadOptions()) for given in inputs]
        seconds = 0 if options.once else options.silence * 60
        self._silences = [Silence(store, source.name, seconds) for source in self._inputs]
        self._filed, self._took, self._beat = 0.0, 0.0, 0.0

    def run(self) -> None:
        before = self._journal.flows
        while not self._stop.is_set():
            self.step()
            pipes = [source for source in self._inputs if isinstance(source, Pipe)]
            only_pipes = len(pipes) == len(self._inputs)
            if (self._options.once or only_pipes) and all(pipe.ended for pipe in pipes):
                break
            if not any(source.backlog for source in self._inputs):
                self._stop.wait(POLL)
        self.file()
        log.info("Read %s.", words.count(self._journal.flows - before, "new flow"))

    def step(self) -> None:
        """Read all that is new, and file incidents if it is time to."""
        for source, silence in zip(self._inputs, self._silences, strict=True):
            for batch, position in source.sweep(last=self._options.once):
                flows = self._patiently(partial(self._journal.write, batch, position))
                if len(flows):
                    silence.heard()
                    self._patiently(partial(self._filing.days.add, flows), again=False)
                    progress.report(f"watching: {words.count(self._journal.flows, 'flow')}")
                if source.backlog:
                    self._tend(rest=BACKLOG_REST * max(self._took, BRIEF))
                if self._stop.is_set():
                    return
            if isinstance(source, Files) and source.capturing:
                silence.heard()
            self._patiently(partial(silence.check, self._filing.threshold))
        if not any(source.backlog for source in self._inputs):
            self._tend(rest=self._took - BRIEF)
            self._patiently(self._refresh)

    def file(self) -> None:
        began = time.monotonic()
        if self._patiently(self._filing.look):
            self._patiently(self._filing.file)
            self._filed, self._took = time.monotonic(), time.monotonic() - began

    def beat(self, *, live: bool = True) -> None:
        now = {
            "updated": time.time(),
            "latest": self._journal.latest,
            "flows": self._journal.flows,
            "backlog_bytes": sum(source.backlog for source in self._inputs),
            "live": live,
        }
        earlier = {"drifted": False, "days": {}} | self._store.get("health", {})
        self._store.put("health", earlier | self._filing.health | now)
        self._beat = time.monotonic()

    def _tend(self, rest: float) -> None:
        if time.monotonic() >= self._filed + rest:
            self.file()
        if time.monotonic() >= self._beat + HEARTBEAT:
            self._patiently(self.beat)

    def _begin(self) -> None:
        options = self._options
        given = {"model": self._model, "network": options.network, "allow": options.allow}
        setup = {name: path and str(Path(path).absolute()) for name, path in given.items()}
        with self._store.transaction():
            self._store.put("setup", setup)
            self._store.put("began", self._store.get("began", time.time()))

    def _opened(self, given: str, reading: ReadOptions) -> Files | Pipe:
        journal = self._journal
        if given != "-" and not Path(given).is_fifo():
            # A file's time is coarser than the clock's.
            since = self._store.get("began") - 0.02
            ours = [f"{self._store.path.resolve()}{end}" for end in ("", "-wal", "-shm", ".lock")]
            ours += [str(self._options.jsonl)] if self._options.jsonl else []
            return Files(given, journal.positions, journal.book, reading, since, ours)
        if journal.latest is not None:
            last = datetime.fromtimestamp(journal.latest, UTC)
            log.warning(
                "A pipe cannot be read again. What it carried after the flow of %s UTC, the last "
                "that was kept, until now is missed; give those logs to `watch --once`.",
                f"{last:%Y-%m-%d %H:%M:%S}",
            )
        return Pipe(given, journal.book, reading)

    def _refresh(self) -> None:
        every, store = self._options.refresh_days, self._store
        if every and time.time() >= store.get("refreshed", store.get("began")) + every * DAY:
            from firstsight.pipeline.refreshing import refresh

            store.put("refreshed", time.time())
            try:
                log.info("Refreshing the model. %s", " ".join(refresh(store, self._model).reasons))
            except FirstsightError as error:
                log.warning("The model was not refreshed: %s", error)

    def _patiently(self, work: Callable[[], T], *, again: bool = True) -> T:
        """Wait out a full disk. Nothing more is read meanwhile, so nothing is lost."""
        waited = False
        while True:
            try:
                result = work()
                if waited:
                    log.info("Writing works again.")
                return result
            except (StoreError, sqlite3.OperationalError, OSError) as error:
                if not _will_pass(error):
                    raise
                if not waited:
                    log.warning("Waiting until writing works again: %s", error)
                waited = True
                if self._stop.wait(RETRY):
                    raise _Stopped from error
                if not isinstance(error, StoreError):  # a tally may be half made
                    self._filing.days.reset()
                work = work if again else self._filing.days.reset  # type: ignore[assignment]


def _will_pass(error: BaseException) -> bool:
    """A full disk or a busy store. Waiting would not mend anything else."""
    cause = error.__cause__ or error
    if isinstance(cause, sqlite3.Error):
        codes = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_BUSY)
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in codes
    # By its words, since Polars passes on no error number.
    return any(os.strerror(code) in str(cause) for code in (errno.ENOSPC, errno.EDQUOT))


@contextmanager
def _each_note_once(seconds: float = 3600) -> Iterator[None]:
    """What scoring says once in `detect` would be said on every pass."""
    said: dict[object, float] = {}

    def is_news(record: logging.LogRecord) -> bool:
        if news := time.monotonic() >= said.get(record.msg, 0):
            said[record.msg] = time.monotonic() + seconds
        return news

    names = "pipeline.raising pipeline.live.days incidents.drift features.tally read.sensors.files"
    logs = [logging.getLogger(f"firstsight.{name}") for name in names.split()]
    for one in logs:
        one.addFilter(is_news)
    try:
        yield
    finally:
        for one in logs:
            one.removeFilter(is_news)
