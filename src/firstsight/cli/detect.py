from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from firstsight.cli import options
from firstsight.cli.screen import working

if TYPE_CHECKING:
    from firstsight.read import ReadOptions


@options.reads
def detect(
    inputs: options.Inputs,
    model: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A model from `learn`. [default: learn the first third]"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a report.")
    ] = None,
    allow: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="An allow-list of known traffic.")
    ] = None,
    incidents_per_day: options.Budget = None,
    home: options.Home = None,
    seed: options.Seed = None,
    *,
    reading: "ReadOptions",
) -> None:
    """List what is unusual, as ranked and explained incidents."""
    from firstsight.pipeline import detecting

    options.keep_inputs([*inputs, str(allow or "-")], report)
    chosen = options.learn_options(incidents_per_day=incidents_per_day, home=home, seed=seed)
    with working():
        findings = detecting.detect(inputs, model, allow, chosen, reading)
    try:  # a closed pipe, as with `| head`, must not lose the report
        if as_json:
            for incident in findings.incidents:
                print(incident.model_dump_json(ensure_ascii=True))
        else:
            from rich.console import Console

            from firstsight.incidents.terminal import show

            show(findings, Console())
    finally:
        if report:
            from firstsight.incidents.report import write_report

            write_report(findings, report)
