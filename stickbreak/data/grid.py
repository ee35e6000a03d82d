"""Rows of text cells to a table: find the header, type the columns, set totals aside."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import batched, chain, islice
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stickbreak.data.cells import require_unique, show, show_all
from stickbreak.data.columns import SURE_ID_NAME, has_padded_codes, is_id_name, plain_name
from stickbreak.data.numerals import NUMBER, as_text, read_numbers
from stickbreak.data.totals import data_rows
from stickbreak.errors import InputError

logger = logging.getLogger(__name__)

#: How many rows and columns are looked at to settle a file's layout.
SAMPLE_ROWS, SAMPLE_COLUMNS = 100, 200

_SKIP_ADVICE = "Give the number of lines above the header with the skip option (--skip N)."


class Line(NamedTuple):
    """One row of a file, and the line on which it starts."""

    number: int
    cells: list[str]


def tabulate(
    lines: Iterable[Line],
    *,
    separator: str | None,
    decimal: str | None,
    skip: int | None,
    header: bool | None,
    text: Collection[str] | bool,
    missing: list[str],
) -> pd.DataFrame:
    """Return the table in ``lines``. ``separator`` is None for the rows of a spreadsheet."""
    empty: list[int] = []
    filled = _filled(lines, empty)
    head = [
        Line(number, [cell.strip() for cell in cells])
        for number, cells in islice(filled, SAMPLE_ROWS)
    ]
    if not head:
        raise InputError("It is empty.")
    width = _width(head, separator)
    start = 0 if skip is not None else _count_titles(head, width)
    first, body = head[start], head[start + 1 :]
    if skip is None and len(body) > 1:
        stands_apart = body[1].number - 1 == body[0].number > first.number + 1
        if stands_apart and not any(map(NUMBER.fullmatch, body[0].cells)):
            raise InputError(f"Line {first.number} may be a title or the header. {_SKIP_ADVICE}")
    guessed = header is None
    if header is None:
        header = _is_header(first, body, width)
    if start:
        if not header or any(map(NUMBER.fullmatch, first.cells)):
            raise InputError(
                f"Line {head[0].number} is narrower than line {first.number}, so the header is "
                f"unclear. {_SKIP_ADVICE} For one column with decimal commas, use --sep ';'."
            )
        logger.info("Skipped the title above the header on line %d.", first.number)
    if header:
        names = _names(first.cells, body, width)
    else:
        names, body = [""] * width, [first, *body]
    if not body:
        raise InputError(f"It has a header ({show_all(first.cells)}) but no rows.")
    columns = _columns(chain(body, filled), names, header, separator, missing)
    if empty := sorted(number for number in empty if number > first.number):
        logger.info(
            "Skipped %s (%s). Row numbers skip empty lines too, so join results to the file by "
            "an id, not by position.",
            f"{len(empty):,} empty line{'s' * (len(empty) > 1)}",
            show_all(empty, 20),
        )
    if header and guessed and len(columns) == 1:
        ((name, cells),) = columns.items()
        if pc.index(cells, name).as_py() >= 0:  # it recurs further down, so it is a label
            header = False
            columns = {"column_1": pa.concat_arrays([pa.array([name], cells.type), cells])}
        elif not _names_column(name, [line.cells[0] for line in body]):
            logger.info("Took %s as the header. If it is data, use --no-header.", show(name))
    if not header:
        logger.info("There is no header, so the columns are called column_1, column_2, ...")
    return _typed_without_totals(columns, decimal, separator, text)


def _filled(lines: Iterable[Line], empty: list[int]) -> Iterator[Line]:
    """Yield the rows that are not blank, without the notes that stand apart below a table.

    ``empty`` receives the numbers of the blank lines, except bare line ends after the last row.
    """
    notes: list[Line] = []
    bare: list[int] = []
    last, apart = Line(0, []), False
    for line in lines:
        if not any(map(str.strip, line.cells)):
            apart = len(_used([last])) > 2
            (empty if line.cells else bare).append(line.number)
        elif apart and _used([line]) == [0] and " " in line.cells[0].strip():
            notes.append(line)
        else:
            yield from notes
            yield line
            empty += bare
            notes, bare, last, apart = [], [], line, False
    if notes:
        logger.info("Skipped the notes below the table, from line %d.", notes[0].number)


def _width(head: list[Line], separator: str | None) -> int:
    lengths = [len(line.cells) for line in head]
    if separator is None:
        return max(lengths)
    times = Counter(lengths)
    return max(times, key=lambda length: (times[length], length))


def _used(lines: list[Line]) -> list[int]:
    """Return the positions at which any of ``lines`` has something."""
    return sorted({i for line in lines for i, cell in enumerate(line.cells) if cell})


def _count_titles(head: list[Line], width: int) -> int:
    """Count the leading lines that are too sparse to be the header."""
    used = [i for i in _used(head[len(head) // 2 :]) if i < width]
    has_numbers = any(map(NUMBER.fullmatch, head[-1].cells))
    for start, line in enumerate(head[: len(head) // 2 + 1]):
        present = _used([line])
        names_all_but_ids = set(used[1:]) <= set(present)
        lacks_id_name = len(line.cells) == len(present) == width - 1 > 1
        if names_all_but_ids or lacks_id_name or len(present) > max(2, len(used) / 2):
            return start
        if len(line.cells) >= width and NUMBER.fullmatch(line.cells[0]):
            return start  # a row of numbers with gaps
        if len(line.cells) == width and len(present) > 1 and not has_numbers:
            return start  # with no numbers, a header that lacks a name looks like any other row
    return 0


def _is_header(first: Line, body: list[Line], width: int) -> bool:
    """Tell names from data: names are words above numbers, and are not seen again below."""
    width = min(width, SAMPLE_COLUMNS)
    below = [[line.cells[i] for line in body if i < len(line.cells)] for i in range(width)]
    pairs = [(cell, column) for cell, column in zip(first.cells, below, strict=False) if cell]
    numbers = [(cell, column) for cell, column in pairs if NUMBER.fullmatch(cell)]
    words = [(cell, column) for cell, column in pairs if not NUMBER.fullmatch(cell)]
    if not numbers:
        above_numbers = any(_names_column(cell, column) for cell, column in words)
        recurs = [cell in column for cell, column in words]
        if not above_numbers and any(recurs) and not all(recurs):
            raise _unclear_header(first)
        return above_numbers or not all(recurs)
    corner_is_blank = not first.cells[0] and bool(body) and all(below[0])
    if corner_is_blank or any(_names_column(cell, column) for cell, column in words):
        return True
    if _may_be_names(numbers) and not any(cell in column for cell, column in words):
        raise _unclear_header(first)
    return False


def _unclear_header(first: Line) -> InputError:
    return InputError(
        f"Line {first.number} ({show_all(first.cells, 4)}) may be the header or data. "
        "Say which with the header option (--header or --no-header)."
    )


def _names_column(word: str, column: list[str]) -> bool:
    n_numbers = sum(map(bool, map(NUMBER.fullmatch, column)))
    is_gap = word.lower() in ("na", "nan", "?")
    return not is_gap and (is_id_name(word) or n_numbers > len(column) / 2)


def _may_be_names(numbers: list[tuple[str, list[str]]]) -> bool:
    """Tell whether numbers could name columns: 0, 1, 2, a rising scale, years or long codes."""
    values = pd.to_numeric([cell for cell, _ in numbers], errors="coerce")
    steps = np.diff(values)
    if len(values) > 4 and (steps > 0).all():
        return True
    longer = all(column and len(cell) > max(map(len, column)) for cell, column in numbers)
    return all(cell.isdecimal() for cell, _ in numbers) and bool(
        ((steps == 1).all() and (len(values) > 1 or values[0] == 0))
        or ((values >= 1800) & (values <= 2100)).all()
        or (longer and len(values) > 1)
    )


def _names(cells: list[str], body: list[Line], width: int) -> list[str]:
    names = [normalize("NFC", cell) for cell in cells]
    if len(names) == width - 1 and all(len(line.cells) == width for line in body):
        last_is_used = any(line.cells[-1] for line in body)
        if last_is_used and len({line.cells[0] for line in body}) == len(body):
            return ["", *names]  # R writes no name above its row names
    return names


def _columns(
    lines: Iterator[Line], names: list[str], header: bool, separator: str | None, missing: list[str]
) -> dict[str, pa.Array]:
    """Return each column's trimmed cells, with nulls for blanks and ``missing`` words."""
    width, chunks = len(names), []
    for batch in batched(lines, max(1, 4000 // width), strict=False):
        rows = (x.cells if len(x.cells) == width else _fit(x, width, separator) for x in batch)
        chunks.append(pa.array(list(chain.from_iterable(rows)), pa.large_string()))
    cells = pc.utf8_trim(pc.utf8_trim_whitespace(pa.concat_arrays(chunks)), "\0")
    cells = pc.if_else(pc.is_in(cells, pa.array(["", *missing])), None, cells)
    columns: list[tuple[str, pa.Array]] = []
    height = len(cells) // width
    cells = cells.take(np.arange(len(cells)).reshape(height, width).T.ravel())
    for position, name in enumerate(names):
        column = cells.slice(position * height, height)
        if name or column.null_count < len(column):
            is_corner = header and not columns and "id" not in names
            columns.append((name or ("id" if is_corner else f"column_{position + 1}"), column))
    require_unique(pd.Index([name for name, _ in columns]), "column")
    return dict(columns)


def _fit(line: Line, width: int, separator: str | None) -> list[str]:
    """Pad or trim a row whose length differs only by empty cells, or refuse it."""
    if separator is None and len(line.cells) < width:
        return line.cells + [""] * (width - len(line.cells))
    if len(line.cells) > width and not any(map(str.strip, line.cells[width:])):
        return line.cells[:width]
    remedy = "use --sep tab to keep lines whole" if width == 1 else "see --sep and --skip"
    raise InputError(
        f"Line {line.number} ({show((separator or ' ').join(line.cells))}) has a width of "
        f"{len(line.cells)}, but the table has a width of {width}. Fix or remove that line, "
        f"quote cells that contain the separator, or {remedy}."
    )


def numeric_columns(
    columns: dict[str, pa.Array],
    decimal: str | None,
    separator: str | None,
    text: Collection[str] | bool,
) -> dict[str, NDArray[Any]]:
    """Convert the columns of numbers, except ``text`` ones and ids such as 1.10 or 2e5."""
    if text is True:
        return {}
    kept = set(map(plain_name, text or ()))
    free = {name: cells for name, cells in columns.items() if plain_name(name) not in kept}
    ids = {
        name
        for name, cells in free.items()
        if SURE_ID_NAME.fullmatch(name) and not pc.all(pc.ascii_is_decimal(cells)).as_py()
    }
    free = {name: cells for name, cells in free.items() if name not in ids}
    numbers = read_numbers(free, decimal, separator)
    unpadded = {
        name: pc.replace_substring_regex(cells, r"^0(\d+)$", r"\1")
        for name, cells in free.items()
        if name not in numbers
        and pc.any(pc.match_substring_regex(cells, r"^0\d+$")).as_py()
        and not has_padded_codes(as_text(cells).rename(name))
    }
    return read_numbers(free | unpadded, decimal, separator) if unpadded else numbers


def _typed_without_totals(
    columns: dict[str, pa.Array],
    decimal: str | None,
    separator: str | None,
    text: Collection[str] | bool,
) -> pd.DataFrame:
    """Type the columns, leaving out rows that sum or average the others."""

    def typed(rows: slice) -> pd.DataFrame:
        part = {name: cells[rows] for name, cells in columns.items()}
        numbers = numeric_columns(part, decimal, separator, text)
        return pd.DataFrame(
            {name: numbers[name] if name in numbers else as_text(part[name]) for name in part}
        )

    table = typed(slice(None))
    rows = data_rows(table)
    if rows == slice(None):
        return table
    logger.info("Left out the totals or averages %s the table.", "above" if rows.start else "below")
    return typed(rows)
