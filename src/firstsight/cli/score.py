from pathlib import Path
from typing import Annotated

import typer

from firstsight.cli import options
from firstsight.cli.screen import working


def score(
    inputs: options.Inputs,
    model: Annotated[Path, typer.Option(metavar="DIR", help="A model from `learn`.")],
    output: options.Output = "-",
    timezone: options.Timezone = "UTC",
    date_order: options.DateOrder = None,
    decimal: options.Decimal = None,
) -> None:
    """Give every flow or table row a score, and say whether it is an alert."""
    from firstsight.pipeline.scoring import score_chunks
    from firstsight.read import ReadOptions
    from firstsight.write import write

    options.keep_inputs(inputs, output)
    reading = ReadOptions(timezone=timezone, date_order=date_order, decimal=decimal)
    with working():
        write(score_chunks(inputs, model, reading), output)
