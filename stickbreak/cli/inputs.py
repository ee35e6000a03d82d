"""A command's file as validated data, with an account of what was used and left out."""

import logging
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass, field
from logging.handlers import BufferingHandler
from typing import Any

import pandas as pd

from stickbreak.cli.terminal import fold
from stickbreak.data.answers import as_answers
from stickbreak.data.cells import is_unlabelled, show, show_all
from stickbreak.data.columns import (
    Kind,
    find_columns,
    holds_answers,
    id_column,
    require_numbers,
    set_aside,
)
from stickbreak.data.files import read_table
from stickbreak.data.measurements import as_measurements
from stickbreak.errors import InputError

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass
class Account:
    """How a file was read."""

    file: str
    size: str = ""
    id: Any = None
    columns: list[Any] = field(default_factory=list)
    left_out: dict[Any, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = list(self.notes)
        if self.id is not None:
            lines.append(f"Rows are named by {show(self.id)}.")
        if self.columns:
            # Ids and totals stand at the ends, so a long list shows both.
            names = list(map(show, self.columns))
            if len(names) > 30:
                names[10:-10] = [f"{len(names) - 20:,} more"]
            lines.append(f"Columns used: {', '.join(names)}.")
        by_reason = defaultdict(list)
        for name, reason in self.left_out.items():
            by_reason[reason].append(name)
        if by_reason:
            parts = (f"{show_all(names, 20)} ({reason})" for reason, names in by_reason.items())
            lines.append(f"Left out: {'; '.join(parts)}.")
        return "\n".join([f"Read {self.file}: {self.size}.", *map(fold, lines)])


def refuse(options: Namespace, names: str, where: str) -> None:
    """Refuse any of the options in ``names`` that was given, since it does not apply here."""
    for name in names.split():
        value = getattr(options, name, None)
        if value is not None and value is not False and value != []:
            raise InputError(f"--{name.replace('_', '-')} does not apply {where}.")


def open_table(options: Namespace, account: Account, text: list[str | None]) -> pd.DataFrame:
    """Read the command's file, with rows numbered from 1 and the ``text`` columns as written."""
    conditions = [_condition(entry) for entry in options.where]
    reader = logging.getLogger("stickbreak.data")
    heard = BufferingHandler(capacity=100)
    reader.addHandler(heard)
    reader.setLevel(logging.INFO)
    try:
        table = read_table(
            options.file,
            sep=_SEPARATOR_NAMES.get(options.sep, options.sep),
            decimal=options.decimal,
            encoding=options.encoding,
            skip=options.skip,
            header=options.header,
            quotes=not options.no_quotes,
            sheet=options.sheet,
            text=[name for name in text if name is not None] + [x for x, _ in conditions],
            missing=getattr(options, "missing", ()),
        )
    finally:
        reader.removeHandler(heard)
    account.notes += [record.getMessage() for record in heard.buffer]
    table = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))
    for name, value in conditions:
        cells = table[find_column(table, name)].map(as_written)
        if not (cells == value).any():
            raise InputError(
                f"No row has {show(value)} in {show(cells.name)}, only {show_all(cells.unique())}."
            )
        table = table[cells == value].drop(columns=cells.name)
        account.notes.append(f"Kept {len(table):,} of {len(cells):,} lines: {name}={value}.")
    return table


def _condition(entry: str) -> tuple[str, str]:
    name, equals, value = entry.partition("=")
    if not equals:
        raise InputError(f"--where {entry} must look like COLUMN=VALUE.")
    return name, value


def find_column(table: pd.DataFrame, name: str | None) -> Any:
    """Return the column that an option names, or None if the option was not given."""
    return None if name is None else find_columns(table, [name])[0]


def name_rows(
    table: pd.DataFrame, chosen: str | None, account: Account, reserved: list[Any]
) -> pd.DataFrame:
    """Index a table by the ``chosen`` column, or by an evident id that is not ``reserved``."""
    account.id = find_column(table, chosen)
    if chosen is None:
        account.id = id_column(table.drop(columns=reserved))
    return table if account.id is None else table.set_index(account.id)


def listed_columns(table: pd.DataFrame, names: list[str]) -> list[Any]:
    """Return the columns named by an option, which may separate them by spaces or commas."""
    whole = set(map(str, table.columns))
    return find_columns(
        table, [part for name in names for part in ([name] if name in whole else name.split(","))]
    )


def choose_columns(
    table: pd.DataFrame,
    options: Namespace,
    kind: Kind,
    account: Account,
    known: list[Any],
    covariates: list[Any],
) -> pd.DataFrame:
    """Return the columns of data, indexed by id. The ``known`` ones are used in any case."""
    exact, excluded = listed_columns(table, options.columns), listed_columns(table, options.exclude)
    wanted = list(dict.fromkeys([*exact, *known, *listed_columns(table, options.include)]))
    table = name_rows(table, options.id, account, [*wanted, *excluded, *covariates])
    left_out = dict.fromkeys(excluded, "as asked") | dict.fromkeys(covariates, "a covariate")
    rest = table.drop(columns=list(left_out), errors="ignore")
    if exact:
        left_out |= dict.fromkeys(rest.columns.difference(wanted, sort=False), "not asked for")
    else:
        left_out |= set_aside(rest, kind, keep=wanted)
    account.left_out = left_out
    account.columns = [name for name in table.columns if name not in left_out]
    if not account.columns:
        reasons = "; ".join(f"{show(name)} is {why}" for name, why in list(left_out.items())[:8])
        raise InputError(
            f"{options.file} has no column of {kind}: {reasons or 'it holds only ids'}. "
            "Name the columns with --columns, or the separator with --sep."
        )
    chosen = table[account.columns]
    first = chosen.iloc[:, 0]
    rises = first.dtype.kind in "iu" and first.is_monotonic_increasing and first.is_unique
    if rises and len(chosen) > 4 and chosen.shape[1] > 1 and first.name not in wanted:
        account.notes.append(
            f"{show(first.name)} rises in every row, as ids do. If it is not data, use --id or "
            "--exclude."
        )
    if kind != "answers":
        for _, cells in chosen.select_dtypes(exclude=["number", "bool"]).items():
            require_numbers(cells)
    return chosen


def load_rows(options: Namespace, kind: Kind | None, fitted: Any = None) -> tuple[Any, Account]:
    """Read measurements or answers, or with no ``kind`` whichever the file holds.

    New rows need just the columns of the ``fitted`` data.
    """
    account = Account(options.file)
    table = open_table(options, account, [options.id])
    if kind is None:
        offered = listed_columns(table, options.columns) or table.columns.difference(
            listed_columns(table, [*options.exclude, *filter(None, [options.id])]), sort=False
        )
        kind = "answers" if holds_answers(table[offered]) else "measurements"
        if kind == "answers":
            account.notes.append("The columns hold choices, so the component is categorical.")
    if fitted is None:
        frame = choose_columns(table, options, kind, account, [], [])
        data = as_answers(frame) if kind == "answers" else as_measurements(frame)
    else:
        if is_unlabelled(fitted.columns):  # fitted from an array, so matched by position
            frame = choose_columns(table, options, kind, account, [], [])
            frame = frame.set_axis(pd.RangeIndex(frame.shape[1]), axis=1)
        else:
            refuse(options, "columns include exclude", "here: the fit's own columns are used")
            account.columns = find_columns(table, fitted.columns)
            frame = name_rows(table, options.id, account, account.columns)[account.columns]
            frame = frame.set_axis(fitted.columns, axis=1)
        if kind == "answers":
            for name, levels in zip(frame.columns, fitted.levels, strict=False):
                frame[name] = respell(frame[name], levels)
            data = as_answers(frame, fitted.columns, fitted.levels)
        else:
            for _, cells in frame.items():
                require_numbers(cells)
            data = as_measurements(frame, fitted.columns)
    gaps = int(frame.isna().to_numpy().sum())
    account.size = f"{len(frame):,} rows × {frame.shape[1]:,} columns, {gaps:,} gaps"
    return data, account


def as_written(label: Any) -> str:
    """Return a label as a file would spell it."""
    is_whole = isinstance(label, float) and label.is_integer()
    return str(int(label) if is_whole else label)


def respell(labels: pd.Series, known: pd.Index) -> pd.Series:
    """Return labels as the ``known`` ones that print alike, since a file has no types to go by."""
    spelled = {as_written(label): label for label in known}
    return labels.astype(object).map(lambda label: spelled.get(as_written(label), label))
