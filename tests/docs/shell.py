"""Runs the manual's shell examples in bash, with `firstsight` answered by this process.

Bash does the patterns, pipes and redirections, and the libraries are imported only once.
"""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import httpx
import pytest

from firstsight.cli.commands import app

TOOLS = ("cat", "cp", "curl", "env", "grep", "head", "ls", "mkdir", "mkfifo", "mktemp", "openssl")
"""All that an example can start, so that one with `pip`, `sudo` or `ssh` fails and does nothing."""
SHORTER = {
    "watch": "--once",
    "tune": "--budget 3 --folds 2",
    "defend simulate": "--networks 1 --seeds 2 --steps 20",
}
"""Added to commands that would run for long, or for ever."""

_PRELUDE = r"""
set -euo pipefail
. "$KEPT"; trap 'export -p > "$KEPT"' EXIT
date() { echo 2026-03-08; }  # the last day of the logs
firstsight() {
    local call=$(mktemp -d)
    printf '%s\0' "$@" > $call/words; env -0 > $call/env; cat > $call/in; mkfifo $call/out
    echo $call > $CALLS
    cat $call/out
}
"""


class Shell:
    """One reader's terminal. Exported variables, and a console, last from block to block."""

    def __init__(self, scratch):
        self.scratch, self.console, self.port = scratch, None, _free_port()
        (scratch / "bin").mkdir()
        (scratch / "kept").touch()
        for tool in filter(shutil.which, TOOLS):
            (scratch / "bin" / tool).symlink_to(shutil.which(tool))

    def run(self, script):
        lacking = [tool for tool in ("bash", *TOOLS) if not shutil.which(tool)]
        if any(re.search(rf"\b{tool}\b", f"bash {_PRELUDE} {script}") for tool in lacking):
            pytest.skip(f"needs {lacking}")
        script = re.sub(r"\S*bin/firstsight\b", "firstsight", script)
        script = re.sub(r"(?<![\w./:])/(opt|var|etc)/", r"\1/", script)
        script = script.replace(":8471", f":{self.port}")
        calls, caller = os.pipe()
        environment = {
            "PATH": self.scratch / "bin",
            "TMPDIR": self.scratch,
            "KEPT": self.scratch / "kept",
        }
        with subprocess.Popen(
            [shutil.which("bash"), "-c", f"CALLS=/dev/fd/{caller}{_PRELUDE}{script}"],
            env=environment,
            stdin=subprocess.DEVNULL,
            pass_fds=[caller],
        ) as bash:
            os.close(caller)
            faults = []
            with os.fdopen(calls) as lines:
                for call in map(Path, map(str.strip, lines)):
                    with (call / "out").open("wb") as out:
                        try:
                            out.write(self._answer(call))
                        except BrokenPipeError:
                            pass
                        except Exception as fault:  # bash must still be let to the end
                            faults.append(fault)
        if faults:
            raise faults[0]
        assert bash.returncode == 0, script

    def _answer(self, call):
        words = (call / "words").read_text().split("\0")[:-1]
        print("$ firstsight", *words)
        if words[0] == "serve":
            shells = dict(v.split("=", 1) for v in (call / "env").read_text().split("\0")[:-1])
            self.close()
            self.console = serve(words, self.port, os.environ | shells)
            return b""
        words += (SHORTER.get(words[0]) or SHORTER.get(" ".join(words[:2]), "")).split()
        # Real files, since some commands use the descriptors.
        with (
            (call / "in").open() as stdin,
            (call / "printed").open("w") as stdout,
            patch.multiple(sys, stdin=stdin, stdout=stdout),
        ):
            assert not app(words, standalone_mode=False)
        return (call / "printed").read_bytes()

    def close(self):
        if self.console:
            self.console.kill()
            self.console.wait()


def serve(words, port, environment):
    """Start a console in a process of its own, and wait until it answers."""
    command = [sys.executable, "-m", "firstsight", *words, "--port", str(port)]
    console = subprocess.Popen(command, env=environment)
    while console.poll() is None:
        try:
            httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
        except httpx.TransportError:
            time.sleep(0.1)
        else:
            return console
    raise AssertionError(f"{words} ended with status {console.returncode}")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
