"""Tables and text from files, as people save them."""

import csv
import json
import logging
import lzma
import math
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, TextIO, cast
from zipfile import BadZipFile

import pandas as pd
import pyarrow as pa
from pandas.io.common import get_handle

from stickbreak.data.cells import as_frame, is_unlabelled, show, show_all
from stickbreak.data.grid import SAMPLE_ROWS, Line, numeric_columns, tabulate
from stickbreak.data.numerals import NUMBER
from stickbreak.errors import InputError
from stickbreak.limits import require_memory, whole_number

logger = logging.getLogger(__name__)

type FilePath = str | PathLike[str]

COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "excel"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}

#: Candidate separators. Where two fit equally well the earlier wins, as commas may be decimal.
_SEPARATORS = "\t;|,"


def read_table(
    path: FilePath,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    skip: int | None = None,
    header: bool | None = None,
    quotes: bool = True,
    sheet: str | None = None,
    text: Collection[str] | bool = (),
    missing: Collection[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, JSON Lines, JSON or Parquet file. Text formats may be compressed.

    A column of numbers and gaps becomes numeric. Any other stays text, so ``NA`` among words
    is a word and ``007`` keeps its zeros. Blank rows, a title above the header and a last row
    of totals are left out. Where the file can be read in two ways, the error names the option
    that settles it.

    Parameters
    ----------
    path
        The file. Its extension gives the format; an unknown one means delimited text.
    sep
        The character between cells. By default a tab, semicolon, bar, comma or space.
    decimal
        The decimal mark, ``"."`` or ``","``. The other is then a thousands mark. In JSON and
        Parquet it also turns numbers that are stored as text into numbers.
    encoding
        How the text is encoded, such as ``"cp1252"`` or ``"utf-16"``.
    skip
        The number of lines above the table.
    header
        Whether the table's first row names the columns.
    quotes
        False if quotation marks are ordinary characters, as in some TSV files.
    sheet
        The name of a workbook's sheet. By default the first.
    text
        Columns to keep as text even if they hold numbers, or True for all.
    missing
        Cells that mark a gap in any column, such as ``"-999"``.
    """
    path, kind = Path(path).expanduser(), table_format(path) or "delimited"
    layout: dict[str, Any] = {"decimal": decimal, "skip": skip, "header": header}
    layout["missing"] = [missing] if isinstance(missing, str) else list(map(str, missing))
    layout["text"] = [text] if isinstance(text, str) else text
    given = {"sep": sep, "decimal": decimal, "skip": skip, "header": header, "sheet": sheet}
    typing = decimal, layout["text"], layout["missing"]
    _check_options(kind, {name: value for name, value in given.items() if value is not None})
    with _reading(path):
        require_memory(4.0 * path.stat().st_size, "It", "Use a part of it.")
        if kind == "parquet":
            return _retyped(_parquet_table(path), *typing)
        if kind == "excel":
            lines = _sheet_lines(path, sheet, skip or 0, decimal or ".")
            return tabulate(lines, separator=None, **layout)
        with _open(path, encoding) as stream:
            if kind == "json":
                return _retyped(_json_table(stream, _extension(path) != ".json"), *typing)
            sep, lines = _delimited_lines(stream, sep, skip or 0, quotes)
            return tabulate(lines, separator=sep, **layout)


def table_format(path: FilePath) -> str | None:
    """Return "delimited", "excel", "json" or "parquet" by a file's extension, or else None."""
    return _FORMATS.get(_extension(Path(path)))


@contextmanager
def open_text(path: FilePath, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Open a text file, which may be compressed. Any fault in reading it is an `InputError`."""
    with _reading(Path(path)), _open(Path(path).expanduser(), encoding) as stream:
        yield stream


def _extension(path: Path) -> str:
    return (Path(path.stem) if path.suffix.lower() in COMPRESSED else path).suffix.lower()


@contextmanager
def _open(path: Path, encoding: str) -> Iterator[TextIO]:
    encoding = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    try:
        # Made absolute, the path cannot be mistaken for an address on the web.
        handles = get_handle(path.absolute(), "r", encoding=encoding, compression="infer")
    except (LookupError, ValueError, ImportError) as error:
        raise InputError(f"{error}.") from error
    with handles:
        stream = cast(Any, handles.handle)
        stream.reconfigure(newline=None)
        yield stream


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one error that names it."""
    try:
        yield
    except InputError as error:
        if str(path) in str(error):
            raise
        raise InputError(f"Cannot read {path}: {error}") from error
    except UnicodeError as error:
        raise InputError(
            f"Cannot read {path}: {error}. Name its encoding with the encoding option "
            "(such as --encoding cp1252 or --encoding utf-16), or save it as UTF-8."
        ) from error
    except (OSError, EOFError, BadZipFile, lzma.LZMAError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot read {path}: {cause}.") from error


def _check_options(kind: str, given: dict[str, Any]) -> None:
    applies = {"delimited": ("sep", "skip", "header"), "excel": ("skip", "header", "sheet")}
    for name in given:
        if name not in ("decimal", *applies.get(kind, ())):
            raise InputError(f"The {name} option does not apply to {kind} files.")
    if given.get("decimal", ".") not in (".", ","):
        raise InputError(f"decimal must be '.' or ',', not {given['decimal']!r}.")
    if len(given.get("sep", ",")) != 1 or given.get("sep", ",") in '"\r\n':
        raise InputError(f"sep must be one character, such as ';', not {given['sep']!r}.")
    whole_number("skip", given.get("skip", 0), 0)


def _delimited_lines(
    stream: TextIO, sep: str | None, skip: int, quotes: bool
) -> tuple[str, Iterator[Line]]:
    """Return the separator, and the rows that it gives."""
    csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document
    head = list(islice(stream, skip, skip + SAMPLE_ROWS))
    if head and (declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE)):
        sep, head[0] = sep or declared[1], "\n"
    if head and head[0].startswith("```"):
        raise InputError("It starts with a Markdown code fence (```). Remove the fence lines.")
    if sep is None:
        # Spaces separate only numbers. In a column of text they belong to the cells.
        last = "".join(head).strip().rpartition("\n")[2].split()
        is_numeric = sum(map(bool, map(NUMBER.fullmatch, last))) > len(last) / 2
        candidates = _SEPARATORS + " " * is_numeric
        sep = max(candidates, key=lambda candidate: _regularity(head, candidate, quotes))
    return sep, _split(chain(head, stream), sep, skip, quotes)


def _reader(lines: Iterable[str], sep: str, quotes: bool, strict: bool) -> Any:
    quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=sep, quoting=quoting, skipinitialspace=True, strict=strict)


def _regularity(head: list[str], sep: str, quotes: bool) -> float:
    """Return the share of rows that ``sep`` splits into one same number of cells, if most."""
    widths = [len(cells) for cells in _reader(head, sep, quotes, strict=False) if cells]
    times = Counter(width for width in widths if width > 1)
    share = max(times.values()) / len(widths) if times else 0.0
    # A table of one column has no separator. It is read by commas, as its quoting expects.
    return share if share >= 0.5 else 0.1 * (sep == ",")


def _split(lines: Iterable[str], sep: str, skip: int, quotes: bool) -> Iterator[Line]:
    reader, number = _reader(lines, sep, quotes, strict=True), skip + 1
    try:
        for cells in reader:
            yield Line(number, cells)
            number = skip + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"The quotation marks on line {number} do not enclose a whole cell ({error}). "
            "If they are ordinary text, turn the quotes option off (--no-quotes)."
        ) from error


def _sheet_lines(path: Path, sheet: str | None, skip: int, decimal: str) -> Iterator[Line]:
    from openpyxl import load_workbook

    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        raise InputError("Only .xlsx workbooks can be read. Save it as .xlsx or CSV.")
    try:
        book = load_workbook(path, read_only=True, data_only=True)
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"It is not an Excel workbook, or is damaged ({error}).") from error
    with closing(book):
        pages = {page.title: page for page in book.worksheets if page.sheet_state == "visible"}
        for page in book.worksheets:
            page.reset_dimensions()  # some programs record them wrongly
        if sheet is None:
            sheet = _first_sheet(pages)
        elif sheet not in book.sheetnames:
            raise InputError(f"It has no sheet {show(sheet)}, only {show_all(book.sheetnames)}.")
        rows = book[sheet].iter_rows(values_only=True)
        for number, row in islice(enumerate(rows, 1), skip, None):
            yield Line(number, [_spelled(cell, decimal) for cell in row])


def _spelled(cell: Any, decimal: str) -> str:
    """Return a typed cell as text, with any number in the convention of the text cells."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(cell).replace(".", decimal)
    return "" if cell is None else str(cell)


def _retyped(
    table: pd.DataFrame, decimal: str | None, text: Collection[str] | bool, missing: list[str]
) -> pd.DataFrame:
    """Apply the options for gaps and numbers to a table whose file has types of its own."""
    if missing:
        codes = pd.to_numeric(pd.Series(missing), errors="coerce").dropna()
        is_number = table.dtypes.map(lambda dtype: dtype.kind in "iuf").to_numpy(bool)
        gaps = table.astype(str).isin(missing).to_numpy(copy=True)
        gaps[:, is_number] = table.loc[:, is_number].isin(list(codes))
        table = table.mask(gaps).infer_objects()
    if decimal is None:
        return table
    words = {
        str(name): pa.array([_spelled(cell, decimal).strip() or None for cell in cells], "str")
        for name, cells in table.items()
        if cells.dtype.kind == "O"
    }
    return table.assign(**numeric_columns(words, decimal, None, text))


def _first_sheet(pages: dict[str, Any]) -> str:
    """Return the first sheet's name, unless it looks like notes ahead of the data."""
    first, *others = pages
    if others:
        sizes = {
            name: sum(cell is not None for row in islice(page.values, SAMPLE_ROWS) for cell in row)
            for name, page in pages.items()
        }
        if 3 * sizes[first] < max(sizes.values()):
            raise InputError(
                f"Its first sheet is much smaller than another. Choose among {show_all(pages)} "
                "with the sheet option (--sheet NAME)."
            )
        logger.info("Read the sheet %s, not %s.", show(first), show_all(others))
    return first


def _parquet_table(path: Path) -> pd.DataFrame:
    table = as_frame(pd.read_parquet(path.absolute()))
    objects = table.columns[table.dtypes == "object"]
    decimals = [name for name in objects if pd.api.types.infer_dtype(table[name]) == "decimal"]
    return _with_index_as_column(table.astype(dict.fromkeys(decimals, float)))


def _with_index_as_column(table: pd.DataFrame) -> pd.DataFrame:
    return as_frame(table.reset_index(drop=is_unlabelled(table.index), allow_duplicates=True))


def _json_table(stream: TextIO, by_line: bool) -> pd.DataFrame:
    if by_line:
        lines = ((number, line) for number, line in enumerate(stream, 1) if line.strip())
        records = [_parse_json(line.rstrip(), number) for number, line in lines]
        if len(records) == 1 and isinstance(records[0], list):
            records = records[0]
    else:
        records = _parse_json(stream.read(), 1)
    if isinstance(records, dict):
        is_one_row = not any(isinstance(value, list | dict) for value in records.values())
        return _with_index_as_column(as_frame([records] if is_one_row else records))
    if isinstance(records, list) and records and all(isinstance(x, str) for x in records):
        return pd.DataFrame({"text": records})
    if not isinstance(records, list) or not all(isinstance(x, dict) for x in records):
        raise InputError('Each record must be a JSON object, such as {"name": "value"}.')
    return as_frame(records)


def _parse_json(source: str, first_line: int) -> Any:
    try:
        return json.loads(source)
    except json.JSONDecodeError as error:
        raise InputError(
            f"Line {first_line + error.lineno - 1} is not valid JSON ({error.msg}, at character "
            f"{error.colno}). A .jsonl file holds one object a line, and a .json file one array."
        ) from error
