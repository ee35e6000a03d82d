"""Files, folders and iterators as blocks of documents, each small enough for memory."""

import csv
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import batched, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from pandas.api import types

from stickbreak.data import corpus_files as files
from stickbreak.data.cells import require_columns, require_unique, show
from stickbreak.data.files import open_text, table_format
from stickbreak.data.grid import numeric_columns
from stickbreak.data.numerals import as_text
from stickbreak.data.stream_counting import Options
from stickbreak.errors import InputError

#: The characters of text in a block.
BLOCK_SIZE = 2**24
#: How many characters a word in a list, and a document as such, count for.
_PER_WORD, _PER_DOCUMENT = 8, 100
#: The rows of a table that are parsed at a time.
TABLE_ROWS = 1000


def _gathered[T](items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    block, size = [], 0
    for item in items:
        block.append(item)
        size += size_of(item) + _PER_DOCUMENT
        if size >= BLOCK_SIZE:
            yield block
            block, size = [], 0
    if block:
        yield block


def is_block(item: Any) -> bool:
    """Say whether an item holds many documents: a matrix, a table or a Series."""
    if isinstance(item, str | list):
        return False
    is_matrix = sp.issparse(item) or (isinstance(item, np.ndarray) and item.ndim == 2)
    return is_matrix or isinstance(item, pd.DataFrame | pd.Series) or hasattr(item, "to_pandas")


def _size(document: Any) -> int:
    if isinstance(document, str):
        return len(document)
    return _PER_WORD * len(document) if types.is_list_like(document) else 0


def from_iterable(documents: Any) -> Iterator[Any]:
    """Yield documents, or blocks of them, in blocks that `Corpus` could take."""
    if is_block(documents):
        documents = [documents]
    if isinstance(documents, Mapping) or not types.is_list_like(documents, allow_sets=False):
        raise InputError(
            f"Expected a path or a stream of documents, not {type(documents).__name__}."
        )
    for are_blocks, items in groupby(documents, is_block):
        whole = (list(item) if isinstance(item, Iterator) else item for item in items)
        yield from whole if are_blocks else _gathered(whole, _size)


def _line_blocks(path: Path, encoding: str) -> Iterator[list[tuple[int, str]]]:
    return _gathered(files.numbered_lines(path, encoding), lambda line: len(line[1]))


def _uci(path: Path, encoding: str) -> Iterator[sp.csr_array]:
    """Yield whole documents, holding back the last one read, since its lines may go on."""
    first, held = 0, None
    for cells in files.uci_cells(path, encoding):
        if cells.row.min() < first:
            raise InputError(f"To be streamed, the lines of {path} must be in order of document.")
        matrix = cells.tocsr() if held is None else held + cells
        last = int(cells.row.max())
        yield matrix[first:last]
        first, held = last, sp.vstack([sp.csr_array((last, cells.shape[1])), matrix[last:]], "csr")
    if held is not None:
        yield held[first:]


def _json_lines(path: Path, encoding: str) -> Iterator[pd.DataFrame]:
    def record(number: int, line: str) -> dict[str, Any]:
        with suppress(ValueError):
            if isinstance(found := json.loads(line), dict):
                return found
        raise InputError(f"Line {number:,} of {path} is not a JSON object: {show(line)}.")

    for lines in _line_blocks(path, encoding):
        yield pd.DataFrame([record(*line) for line in lines])


def _parquet(path: Path, columns: list[Any] | None) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path.absolute()) as table:
            require_columns(pd.Index(table.schema_arrow.names), columns or ())
            for rows in table.iter_batches(TABLE_ROWS, columns=columns):
                yield rows.to_pandas(ignore_metadata=True)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _separator(path: Path) -> str:
    return "\t" if files.uncompressed(path).suffix.lower() in (".tsv", ".tab") else ","


def _rows(path: Path, encoding: str) -> Iterator[list[str]]:
    """Yield the header and the rows that are not blank, refusing one of another width."""
    csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document
    with open_text(path, encoding) as stream:
        reader = csv.reader(stream, delimiter=_separator(path), skipinitialspace=True, strict=True)
        width = 0
        try:
            for cells in (cells for cells in reader if any(map(str.strip, cells))):
                width = width or len(cells)
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    raise InputError(
                        f"Line {reader.line_num:,} has a width of {len(cells)}, but the header has "
                        f"a width of {width}. Fix it, or quote cells that contain the separator."
                    )
                yield cells[:width]
        except csv.Error as error:
            raise InputError(
                f"The quotation marks by line {reader.line_num:,} do not enclose a whole cell "
                f"({error})."
            ) from error


def _delimited(path: Path, encoding: str, options: Options) -> Iterator[pd.DataFrame]:
    """Yield rows as text, since a block cannot tell a column's type. Only counts are converted."""
    rows = _rows(path, encoding)
    header = [name.strip() for name in next(rows, [])]
    if header and not header[0] and "id" not in header:
        header[0] = "id"
    names = [name or f"column_{number}" for number, name in enumerate(header, 1)]
    require_unique(pd.Index(names), "column")
    for batch in batched(rows, TABLE_ROWS, strict=False):
        table = {}
        for name, column in zip(names, zip(*batch, strict=True), strict=True):
            cells = pc.utf8_trim_whitespace(pa.array(column, pa.large_string()))
            table[name] = pc.if_else(pc.equal(cells, ""), None, cells)
        labels = [str(name) for name in (options.ids, *options.metadata) if name is not None]
        counts = numeric_columns(table, None, _separator(path), options.text is not None or labels)
        yield pd.DataFrame({x: counts[x] if x in counts else as_text(table[x]) for x in names})


def typed_metadata(table: pd.DataFrame, path: Path, format: str) -> pd.DataFrame:
    """Return a file's whole metadata, with the numbers of a delimited one converted."""
    if format != "table" or table_format(path) not in ("delimited", None):
        return table
    columns = {
        str(x): pa.array(cells.to_numpy(object, na_value=None)) for x, cells in table.items()
    }
    columns = {name: cells.cast(pa.large_string()) for name, cells in columns.items()}
    typed = table.copy()
    for name, numbers in numeric_columns(columns, None, _separator(path), ()).items():
        typed[name] = numbers
    return typed


def _table(path: Path, encoding: str, options: Options) -> Iterator[pd.DataFrame]:
    kind, suffix = table_format(path), files.uncompressed(path).suffix.lower()
    labels = [name for name in (options.text, options.ids) if name is not None]
    if kind == "json" and suffix != ".json":
        return _json_lines(path, encoding)
    if kind in ("json", "excel"):
        raise InputError(f"{path} cannot be streamed. Save it as JSON Lines, Parquet or CSV.")
    if kind == "parquet":
        chunks = _parquet(path, None if options.text is None else [*labels, *options.metadata])
    else:
        chunks = _delimited(path, encoding, options)
    groups = _gathered(chunks, lambda rows: int(rows.memory_usage(deep=True).sum()))
    return (pd.concat(group, ignore_index=True) for group in groups)


def from_path(path: Path, format: str, encoding: str, options: Options) -> Iterable[Any]:
    """Return the documents of a file or folder in blocks."""
    if format == "table":
        return _table(path, encoding, options)
    if format == "uci":
        return _uci(path, encoding)
    if format == "mm":
        raise InputError(
            "A Matrix Market file cannot be streamed, as its cells may come in any order. "
            "If gensim wrote it, pass gensim.corpora.MmCorpus(path)."
        )
    if format == "folder":
        groups = _gathered(files.text_files(path), lambda name: (path / name).stat().st_size)
        return (files.files_table(path, names, encoding) for names in groups)
    blocks = _line_blocks(path, encoding)
    if format == "lines":
        return map(files.lines_column, blocks)
    if options.vocabulary is None:
        raise InputError(f"To stream {path}, give its words with vocabulary=.")
    return (files.ldac_cells(path, lines, options.vocabulary) for lines in blocks)
