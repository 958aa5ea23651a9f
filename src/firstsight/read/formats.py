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
    raise UnknownFormat(stream.name, stream.fault or csv_table.objection(stream) or "is unreadable")
