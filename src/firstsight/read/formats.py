"""The registry. The first format that recognises a file reads it."""

from firstsight.errors import InputError
from firstsight.read import argus, csv_table, parquet, zeek, zeek_json
from firstsight.read.format import Format, Reader
from firstsight.read.stream import Stream

BINARY: tuple[Format, ...] = (parquet.recognise,)
TEXT: tuple[Format, ...] = (
    zeek_json.recognise,
    zeek.recognise,
    argus.recognise,
    csv_table.recognise,
)


class UnknownFormat(InputError):
    """The file can be opened, but holds neither flows nor a table."""


def identify(stream: Stream) -> Reader:
    for recognise in BINARY if stream.fault else BINARY + TEXT:
        if reader := recognise(stream):
            return reader
    known = "a Zeek conn log, Argus flows, Parquet, or a table with a header row"
    raise UnknownFormat(stream.name, stream.fault or f"is not {known}")
