"""Reads and writes Parquet, a batch at a time, through the optional pyarrow."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from polyseme.data.limits import require_modest, require_narrow
from polyseme.data.records import from_record_parts, with_class_names
from polyseme.data.source import starts_with
from polyseme.data.table import PART_ROWS, Parts, Table, distinct_names
from polyseme.errors import DataError, Error
from polyseme.extras import needing

_VALUE_BYTES = 8
_LARGEST_DICTIONARY = 1 << 26  # bytes of a column in a row group, for it to be read whole and measured


def require_pyarrow(name: object, error: type[Error]) -> Any:
    with needing("parquet", f"{name}: Parquet", error):
        import pyarrow.parquet
    return pyarrow


def is_parquet(file: IO[bytes]) -> bool:
    return starts_with(file, b"PAR1\x15")


def read_parquet(name: str, file: IO[bytes]) -> Parts[Table]:
    arrow = require_pyarrow(name, DataError)

    with _reading(name, arrow):
        _require_modest(name, file, arrow)

    def read_batches() -> Iterator[tuple[int, Any]]:
        with _reading(name, arrow):
            content = arrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            line = 1
            for batch in content.iter_batches(PART_ROWS, use_threads=False):
                yield line, batch.replace_schema_metadata(content.schema_arrow.metadata)
                line += len(batch)
        if line == 1:
            raise DataError(f"{name} is empty. Pass a file with a text in each row.")

    batches = Parts(read_batches)
    tables = from_record_parts(name, "parquet", None, batches.map(lambda part: _records(*part)))
    return Parts(lambda: (replace(table, batches=[batch]) for table, (_, batch) in zip(tables, batches, strict=True)))


@contextmanager
def _reading(name: str, arrow: Any) -> Iterator[None]:
    try:
        yield
    except (arrow.ArrowException, OSError):
        raise DataError(f"{name} is a Parquet file that is damaged or cut short. Copy or save it again.") from None


def _require_modest(name: str, file: IO[bytes], arrow: Any) -> None:
    """A few bytes may stand for any number of rows, or of copies of a long text."""
    packed, metadata = file.seek(0, 2), arrow.parquet.read_metadata(file)
    require_narrow(name, metadata.num_columns)
    columns = range(metadata.num_columns)
    chunks = [(at, metadata.row_group(at).column(each)) for at in range(metadata.num_row_groups) for each in columns]
    size = sum(chunk.total_uncompressed_size + _VALUE_BYTES * chunk.num_values for _, chunk in chunks)
    require_modest(name, packed, size, metadata.num_rows)
    content = arrow.parquet.ParquetFile(file, metadata=metadata, read_dictionary=list(columns), pre_buffer=False)
    for at, chunk in chunks:
        repeats = chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
        if repeats and chunk.total_uncompressed_size <= _LARGEST_DICTIONARY:
            column = content.read_row_group(at, [chunk.path_in_schema], use_threads=False)
            size += sum(_repeated_bytes(array, arrow) for each in column.columns for array in each.chunks)
            require_modest(name, packed, size)


def _repeated_bytes(array: Any, arrow: Any) -> int:
    """What the texts in an array's dictionaries take once each use has its own copy."""
    if arrow.types.is_dictionary(array.type):
        from pyarrow import compute

        return compute.binary_length(array.dictionary).take(array.indices).sum().as_py() or 0
    if arrow.types.is_struct(array.type):
        return sum(_repeated_bytes(field, arrow) for field in array.flatten())
    return _repeated_bytes(array.values, arrow) if arrow.types.is_nested(array.type) else 0


def _records(line: int, batch: Any) -> list[tuple[int, object]]:
    # The datasets library keeps the names of its classes here.
    features = json.loads((batch.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features")
    records = batch.rename_columns(list(distinct_names(batch.schema.names))).to_pylist()
    return [(at, with_class_names(record, features)) for at, record in enumerate(records, line)]


@contextmanager
def parquet_file(path: Path) -> Iterator[Callable[[Sequence[str], Sequence[Sequence[Any]], Sequence[Any]], None]]:
    """Gives a function that takes names, rows, and Arrow batches whose columns come before the rows' own."""
    import pyarrow as arrow
    import pyarrow.parquet

    # A column may hold only None in the first parts, so they wait on disk until every type is known.
    with TemporaryFile(dir=path.parent) as waiting:
        sizes: list[int] = []
        schemas: list[Any] = []

        def add(names: Sequence[str], rows: Sequence[Sequence[Any]], batches: Sequence[Any]) -> None:
            kept = arrow.Table.from_batches(batches) if batches else arrow.table({})
            added = [arrow.array([row[at] for row in rows]) for at in range(len(names) - kept.num_columns)]
            part = arrow.table([*kept.columns, *added], names=list(names), metadata=kept.schema.metadata)
            content = arrow.BufferOutputStream()
            with arrow.ipc.new_stream(content, part.schema) as stream:
                stream.write_table(part)
            sizes.append(waiting.write(content.getvalue()))
            schemas[:] = [arrow.unify_schemas([*schemas, part.schema], promote_options="permissive")]

        yield add
        waiting.seek(0)
        with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schemas[0]) as writer:
            for size in sizes:
                writer.write_table(arrow.ipc.open_stream(waiting.read(size)).read_all().cast(schemas[0]))
