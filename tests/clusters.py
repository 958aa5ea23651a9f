"""A real Dask scheduler and worker processes on loopback.

    with clusters.running(tmp_path) as cluster:
        with cluster.killing_one():
            work(cluster.address)

Workers run in a folder of their own, and can import only what is installed: give them functions
of firstsight, lambdas or nested functions.
"""

import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the cluster did not get there"
        time.sleep(0.02)
    return found


class Cluster:
    def __init__(self, folder, protocol):
        self.folder, self.protocol = folder, protocol
        self.processes, self.workers, self.client = [], {}, None

    def start(self):
        from distributed import Client

        file = self.folder / "scheduler.json"
        self.scheduler = self._dask(
            "scheduler", "--port=0", f"--scheduler-file={file}", "--dashboard-address=127.0.0.1:0"
        )
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_workers(self, count=1, threads=1, **environment):
        """Start workers, and wait until they have joined."""
        for _ in range(count):
            name = f"worker{len(self.processes)}"
            options = [f"--name={name}", f"--nthreads={threads}", "--memory-limit=0"]
            options += ["--no-nanny", "--dashboard-address=127.0.0.1:0"]
            self.workers[name] = self._dask("worker", self.address, *options, **environment)
        until(lambda: len(self.client.nthreads()) == len(self.workers))

    def kill(self, name):
        _kill(self.workers.pop(name))

    @contextmanager
    def killing_one(self, after=0):
        """SIGKILL a worker in the middle of a task, once `after` others have been seen running.

        A new worker takes its place when the block ends.
        """
        over, killed, seen = threading.Event(), [], set()

        def running(dask_worker):
            keys = [task.key for task in dask_worker.state.executing]
            return dask_worker.name, [key for key in keys if not key.startswith("shared")]

        def hunt():
            while not over.wait(0.005):
                for name, keys in self.client.run(running).values():
                    seen.update(keys)
                    if keys and len(seen) > after:
                        self.kill(name)
                        return killed.append(name)

        hunter = threading.Thread(target=hunt)
        hunter.start()
        try:
            yield
        finally:
            over.set()
            hunter.join()
            self.add_workers(len(killed))
        assert killed, "the work ended before a worker was caught at a task"

    def stop(self):
        if self.client:
            with suppress(OSError):
                self.client.close(timeout=1)
        for process in self.processes:
            _kill(process)

    def _dask(self, *arguments, **environment):
        command = [sys.executable, "-m", "dask", *arguments, "--host=127.0.0.1", "--no-dashboard"]
        with (self.folder / f"{len(self.processes)}.log").open("w") as log:
            process = subprocess.Popen(
                [*command, f"--protocol={self.protocol}"],
                cwd=self.folder,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | environment,
                stdout=log,
                stderr=log,
            )
        self.processes.append(process)
        return process


def _kill(process):
    process.kill()
    process.wait()


@contextmanager
def running(folder, workers=2, threads=1, protocol="tcp"):
    cluster = Cluster(folder / "cluster", protocol)
    cluster.folder.mkdir()
    try:
        cluster.start()
        cluster.add_workers(workers, threads)
        yield cluster
    finally:
        cluster.stop()
