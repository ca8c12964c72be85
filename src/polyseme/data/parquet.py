"""Reads and writes Parquet, a batch at a time, through the optional pyarrow."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from polyseme.data.records import from_record_parts, with_class_names
from polyseme.data.source import starts_with
from polyseme.data.table import PART_ROWS, Parts, Table, distinct_names
from polyseme.errors import DataError, Error
from polyseme.extras import needing


def require_pyarrow(name: object, error: type[Error]) -> Any:
    with needing("parquet", f"{name}: Parquet", error):
        import pyarrow.parquet
    return pyarrow


def is_parquet(file: IO[bytes]) -> bool:
    return starts_with(file, b"PAR1\x15")


def read_parquet(name: str, file: IO[bytes]) -> Parts[Table]:
    arrow = require_pyarrow(name, DataError)

    def read_batches() -> Iterator[tuple[int, Any]]:
        try:
            content = arrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            line = 1
            for batch in content.iter_batches(PART_ROWS, use_threads=False):
                yield line, batch.replace_schema_metadata(content.schema_arrow.metadata)
                line += len(batch)
        except (arrow.ArrowException, OSError):
            raise DataError(f"{name} is a Parquet file that is damaged or cut short. Copy or save it again.") from None
        if line == 1:
            raise DataError(f"{name} is empty. Pass a file with a text in each row.")

    batches = Parts(read_batches)
    tables = from_record_parts(name, "parquet", None, batches.map(lambda part: _records(*part)))
    return Parts(lambda: (replace(table, batches=[batch]) for table, (_, batch) in zip(tables, batches, strict=True)))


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
