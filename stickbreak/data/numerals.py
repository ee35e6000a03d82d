"""Columns of text to columns of numbers, where that can be done without a guess."""

import re
from collections.abc import Mapping

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stickbreak.data.cells import show
from stickbreak.errors import InputError

#: What marks a gap among numbers. In any other column these are words.
GAP_WORDS = pa.array(["na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-"])

# Only 0 itself starts with a zero, so that an id such as 007 is no number.
_WHOLE = r"[-+]?(0|[1-9]\d{0,17})"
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
) -> dict[str, pa.Array]:
    """Return, converted, those of ``columns`` that hold only numbers and gaps.

    ``separator`` is that of a delimited file, whose numbers may have decimal commas and
    thousands marks. A spreadsheet has none, and stores its numbers plainly.
    """
    numbers, rest = {}, {}
    for name, cells in columns.items():
        if not _all_match(cells, _WHOLE):
            gaps = pc.is_in(pc.ascii_lower(cells), GAP_WORDS)
            cells = pc.if_else(gaps, None, cells)
            if cells.null_count == len(cells):
                continue
            if not _all_match(cells, _WHOLE):
                rest[name] = cells
                continue
        numbers[name] = pc.ascii_ltrim(cells, "+").cast(pa.int64())

    marks = "." if separator is None else decimal or ".,"
    readable = {
        mark: [
            name
            for name, cells in rest.items()
            if _all_match(cells, _pattern(mark, grouped=separator is not None))
            and not _all_match(cells, r"\d+")  # too long for an integer, so an id
        ]
        for mark in marks
    }
    mark = marks if len(marks) == 1 else _decimal_mark(rest, readable, separator)
    return numbers | {name: _convert(rest[name], mark) for name in readable[mark]}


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
    for name in (name for name in readable["."] if name in readable[","]):
        cells = columns[name].filter(pc.match_substring_regex(columns[name], doubtful))
        if len(cells):
            raise InputError(
                f"{show(cells[0].as_py())} in column {show(name)} may have a decimal mark or a "
                "thousands mark. Name the file's decimal mark with the decimal option "
                "(--decimal . or --decimal ,)."
            )
    return needed[0] if needed else "."


def _convert(cells: pa.Array, decimal: str) -> pa.Array:
    if not _all_match(cells, r"[-+.\deE]*" if decimal == "." else r"[-+\d]*"):
        cells = pc.replace_substring_regex(cells, f"{_GROUPS}|[{_thousands(decimal)}]", "")
        cells = pc.replace_substring(pc.replace_substring(cells, decimal, "."), "−", "-")
        if _all_match(cells, _WHOLE):
            return pc.ascii_ltrim(cells, "+").cast(pa.int64())
    return cells.cast(pa.float64())


def _all_match(cells: pa.Array, pattern: str) -> bool:
    """Tell whether every cell that is not a gap matches. The first few usually settle it."""
    parts = (cells[:50], cells) if len(cells) > 5000 else (cells,)
    return all(
        pc.all(pc.match_substring_regex(part, f"^(?:{pattern})$"), min_count=0).as_py()
        for part in parts
    )
