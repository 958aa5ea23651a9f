from firstsight.cli.options import DateOrder, Decimal, Inputs, Output, Timezone, keep_inputs
from firstsight.cli.screen import working


def flows(
    inputs: Inputs,
    output: Output = "-",
    timezone: Timezone = "UTC",
    date_order: DateOrder = None,
    decimal: Decimal = None,
) -> None:
    """Write the flows of any sensor's files in one schema."""
    from firstsight.pipeline.reading import flow_chunks
    from firstsight.read import ReadOptions
    from firstsight.write import write

    keep_inputs(inputs, output)
    reading = ReadOptions(timezone=timezone, date_order=date_order, decimal=decimal)
    with working():
        write(flow_chunks(inputs, reading), output)
