"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from firstsight.cli import (
    defend,
    demo,
    detect,
    evaluate,
    flows,
    learn,
    refresh,
    reproduce,
    score,
    serve,
    synthesize,
    tune,
    verdict,
    watch,
)
from firstsight.cli.screen import complain
from firstsight.errors import FirstsightError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo.demo, flows.flows, learn.learn, score.score, detect.detect):
    app.command()(command)
for command in (watch.watch, serve.serve, verdict.verdict, refresh.refresh):
    app.command()(command)
for command in (evaluate.evaluate, tune.tune, synthesize.synthesize, reproduce.reproduce):
    app.command()(command)
app.add_typer(defend.app, name="defend")


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"firstsight {version('firstsight')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Learn what is normal on a network, and find attacks that no signature knows yet."""


def main() -> None:
    # OpenMP threads that spin while they wait make learning ten times slower on a busy sensor.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # Importing the libraries makes many objects and no garbage: these save 0.2 s a command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Leaving by an exception removes the temporary files that hold traffic.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="firstsight")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except FirstsightError as error:
        complain(str(error))
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        complain("out of memory")
