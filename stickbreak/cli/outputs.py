"""Tables and pictures written to files. Users' text stays text in a spreadsheet."""

import csv
import json
import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

from stickbreak.errors import InputError
from stickbreak.results.atomic import replacing, require_writable
from stickbreak.results.report.cells import number_text

TABLES = (".csv", ".tsv", ".xlsx", ".parquet")
PICTURES = (".png", ".svg", ".pdf")

#: The most rows and columns of a worksheet.
_SHEET_LIMITS = (1_048_575, 16_384)


def require_outputs(options: Namespace, endings: dict[str, tuple[str, ...]]) -> None:
    """Refuse, before any work, a file that cannot be written or that would replace another.

    ``endings`` gives each option that names an output, with the extensions it allows, if limited.
    """
    sources = [getattr(options, name, None) for name in ("file", "covariates", "vocabulary")]
    fit = getattr(options, "fit", None)
    taken = {Path(path).resolve(): "an input" for path in sources if path is not None}
    for name, allowed in endings.items():
        if (path := getattr(options, name)) is None:
            continue
        if allowed and Path(path).suffix.lower() not in allowed:
            raise InputError(f"--{name} {path} must end in one of {', '.join(allowed)}.")
        if (target := require_writable(path)) in taken:
            raise InputError(f"--{name} {path} would overwrite {taken[target]}.")
        continues_fit = options.command == "resume" and name in ("out", "checkpoint")
        if fit is not None and target == Path(fit).resolve() and not continues_fit:
            raise InputError(f"--{name} {path} would overwrite an input.")
        taken[target] = f"--{name}"


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """Return a table with its row labels as leading columns, and text for column names."""
    columns = [" ".join(map(str, x)) if isinstance(x, tuple) else str(x) for x in table.columns]
    names: list[str] = []
    for name in table.index.names:
        name = "row" if name is None else str(name)
        while name in columns + names:
            name += "_"
        names.append(name)
    return table.set_axis(columns, axis=1).rename_axis(names).reset_index()


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows for JSON, with null for gaps and infinities."""
    return json.loads(flat(table).to_json(orient="records", double_precision=15, date_format="iso"))


def as_text(table: pd.DataFrame) -> str:
    """Return a table for a terminal, folded to 100 characters."""
    return table.to_string(float_format=number_text, line_width=100, max_colwidth=70, na_rep="")


def as_csv(table: pd.DataFrame, sep: str = ",") -> str:
    """Return CSV in which an apostrophe keeps text such as ``=1+1`` from running as a formula."""

    def defused(cell: Any) -> Any:
        is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if is_formula else cell

    table = flat(table).rename(columns=defused)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(defused)
    # Quotes keep a cell whole in a spreadsheet that splits on another character.
    return table.to_csv(sep=sep, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")


def write_table(table: pd.DataFrame, path: str) -> None:
    """Write a table in the format that its extension names."""
    ending = Path(path).suffix.lower()
    with replacing(path) as scratch:
        if ending == ".parquet":
            plain = flat(table)
            mixed = plain.columns[plain.dtypes == "object"]
            plain.astype(dict.fromkeys(mixed, "str")).to_parquet(scratch, index=False)
        elif ending == ".xlsx":
            _write_sheet(flat(table), scratch)
        else:
            text = as_csv(table, "\t" if ending == ".tsv" else ",")
            scratch.write_text(text, encoding="utf-8", newline="")


def write_picture(picture: Any, path: str | Path) -> None:
    """Save a figure and release it."""
    import matplotlib.pyplot as plt

    with replacing(path) as scratch:
        picture.savefig(scratch, dpi=130)
    plt.close(picture)


def _write_sheet(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if any(size > limit for size, limit in zip(table.shape, _SHEET_LIMITS, strict=True)):
        raise InputError(f"A table of shape {table.shape} is too large for .xlsx. Use .csv.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if pd.isna(value) is True:
            return None
        if isinstance(value, int | float) and math.isfinite(value):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        text.data_type = "s"
        return text

    sheet.append(list(map(cell, table.columns)))
    for row in table.itertuples(index=False):
        sheet.append(list(map(cell, row)))
    book.save(path)
