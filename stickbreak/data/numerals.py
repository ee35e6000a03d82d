"""Columns of text to columns of numbers, where that can be done without a guess."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stickbreak.data.cells import show
from stickbreak.errors import InputError

#: What marks a gap among numbers. In any other column these are words.
GAP_WORDS = pa.array(["na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-"])

# Only 0 itself starts with a zero, so that an id such as 007 is no number.
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_GROUPS = "[ \u00a0\u202f'’]"


def _thousands(decimal: str) -> str:
    return "," if decimal == "." else "."


def _pattern(decimal: str, grouped: bool = True) -> str:
    """Return the regular expression of a number, with thousands marks if ``grouped``."""
    whole = r"0|[1-9]\d*"
    if grouped:
        whole += rf"|[1-9]\d{{0,2}}(({_GROUPS}|[{_thousands(decimal)}])\d{{3}})+"
    digits = rf"(({whole})([{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"[-+−]?({digits}([eE][-+]?\d+)?|(?i:inf|infinity))"


#: A number under either convention.
NUMBER = re.compile(f"{_pattern('.')}|{_pattern(',')}")


def read_numbers(
    columns: Mapping[str, pa.Array], decimal: str | None, separator: str | None
) -> dict[str, NDArray[Any]]:
    """Return, converted, those of ``columns`` that hold only numbers and gaps.

    ``separator`` is that of a delimited file, whose numbers may have decimal commas and
    thousands marks. Other files have none, and store their numbers plainly, unless ``decimal``
    says otherwise.
    """
    numbers, rest = _integer_columns(columns), {}
    for name in (name for name in columns if name not in numbers):
        cells = columns[name]
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), GAP_WORDS), None, cells)
        if cells.null_count < len(cells):
            rest[name] = cells
    is_plain = separator is None and decimal is None
    marks = "." if is_plain else decimal or ".,"
    readable = {
        mark: [x for x in rest if _all_match(rest[x], _pattern(mark, grouped=not is_plain))]
        for mark in marks
    }
    mark = marks if len(marks) == 1 else _decimal_mark(rest, readable, separator)
    converted = {name: _convert(rest[name], mark) for name in readable[mark]}
    return numbers | {name: cells for name, cells in converted.items() if cells is not None}


def _integer_columns(columns: Mapping[str, pa.Array]) -> dict[str, NDArray[np.int64]]:
    """Convert the columns of plain integers all at once, since there may be thousands."""
    names = [name for name, cells in columns.items() if _INTEGER.fullmatch(str(cells[0].as_py()))]
    if not names:
        return {}
    cells = pa.concat_arrays([columns[name] for name in names])
    fits = pc.match_substring_regex(cells, f"^{_INTEGER.pattern}$").fill_null(False)
    values = pc.if_else(fits, cells, "0").cast(pa.int64()).to_numpy().reshape(len(names), -1)
    whole = fits.to_numpy(zero_copy_only=False).reshape(len(names), -1).all(axis=1)
    return {names[position]: values[position] for position in np.flatnonzero(whole)}


def as_text(cells: pa.Array) -> pd.Series:
    """Return text with accents composed, so that one word has one spelling."""
    text = pd.Series(cells, dtype="str")
    return text if pc.all(pc.string_is_ascii(cells)).as_py() else text.str.normalize("NFC")


def _decimal_mark(
    columns: Mapping[str, pa.Array], readable: dict[str, list[str]], separator: str | None
) -> str:
    """Choose the mark that some column needs, or refuse numbers that can be read both ways."""
    needed = [mark for mark in ".," if set(readable[mark]) - set(readable[_thousands(mark)])]
    usual = "," if separator == ";" else "."
    if needed == [usual]:
        return usual
    # With no evidence a point is a decimal mark, except in a file that favours decimal commas.
    doubtful = "[.,]" if needed or usual == "," else ","
    either = set(readable[","])
    for name in (name for name in readable["."] if name in either):
        # Whoever writes 950 beside 3.750 does not pad decimals, so that zero marks thousands.
        unpadded = pc.any(pc.utf8_is_digit(columns[name])).as_py()
        pattern = doubtful + r"|\.\d\d0$" * bool(unpadded)
        cells = columns[name].filter(pc.match_substring_regex(columns[name], pattern))
        if len(cells):
            raise InputError(
                f"{show(cells[0].as_py())} in column {show(name)} may have a decimal mark or a "
                "thousands mark. Name the file's decimal mark with the decimal option "
                "(--decimal . or --decimal ,)."
            )
    return needed[0] if needed else "."


def _convert(cells: pa.Array, decimal: str) -> NDArray[Any] | None:
    """Return numbers, or None for digits that a float would round, which are ids."""
    if not _all_match(cells, r"[-.\deE]*" if decimal == "." else r"[-\d]*"):
        cells = pc.replace_substring_regex(cells, f"^[+]|{_GROUPS}|[{_thousands(decimal)}]", "")
        cells = pc.replace_substring(pc.replace_substring(cells, decimal, "."), "−", "-")
    is_whole = _all_match(cells, _INTEGER.pattern)
    if not is_whole and _all_match(cells, r"\d+"):
        return None
    return cells.cast(pa.int64() if is_whole else pa.float64()).to_numpy(zero_copy_only=False)


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """Tell whether every cell that is not a gap matches. The first few usually settle it."""
    parts = (cells[:50], cells) if len(cells) > 5000 else (cells,)
    return all(
        pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py()
        for part in parts
    )
