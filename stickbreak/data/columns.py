"""Which columns of a table are data, and which are ids, labels or totals."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from stickbreak.data.cells import require_columns, show, show_all
from stickbreak.data.numerals import NUMBER
from stickbreak.data.totals import total_columns
from stickbreak.errors import InputError

type Kind = Literal["counts", "measurements", "answers"]

#: Names that only an id has. Those of `_ID_NAME` may also name a measurement.
SURE_ID_NAME = re.compile(
    r"(?i:(.*[ _.#-])?(id|uuid)|id[ _.-].*|subject|participant|patient|respondent"
    r"|(row|sample|subject|participant|patient|respondent|case|serial|record|customer|user"
    r"|student|employee|person|member|account|item|product|order|doc|document)"
    r"[ _.-]?(id|name|no\.?|nr|num|number|key|code))|.*[a-z](Id|ID)"
)
_ID_NAME = re.compile(
    SURE_ID_NAME.pattern
    + r"|(?i:unnamed: \d+|index|row ?(names?)?|#|no\.|nr\.?|obs|name|sample|site|plot)"
)
_LABELS = "label|class|group|cluster|target|category|batch|code|year|month|date|zip|fips"
_LABEL_NAME = re.compile(_LABELS, re.IGNORECASE)
# These may also name a count or a measurement, so they mark a label only if its values repeat.
_MAYBE_LABEL_NAME = re.compile(
    rf"(.*[ _.-])?({_LABELS}|species|type|sex|gender|treatment|condition|replicate|fold)",
    re.IGNORECASE,
)
_TEXT_NAMES = ("text", "body", "content", "document", "abstract", "message", "review", "tokens")

# A number with a unit, a currency sign or separators that the reader did not accept.
_NEARLY_NUMBER = r"[$€£¥<>~]?\s*[-+−]?[.,]?\d[\d.,\s'’]*([eE][-+]?\d+)?\s*(%|[^\d\s]{0,6})"


def plain_name(name: Any) -> str:
    """Return a name without the case and word separators in which spellings of it differ."""
    return " ".join(str(name).replace("_", " ").split()).casefold()


def match_names(names: Iterable[Any], known: Iterable[Any]) -> list[Any]:
    """Return each name as the one ``known`` name that is spelled like it, or else unchanged."""
    spellings: dict[str, list[Any]] = {}
    for name in known:
        spellings.setdefault(plain_name(name), []).append(name)
    alike = ((name, spellings.get(plain_name(name), [])) for name in names)
    return [matches[0] if len(matches) == 1 else name for name, matches in alike]


def find_columns(table: pd.DataFrame, names: Iterable[Any]) -> list[Any]:
    """Return the columns that ``names`` stand for, forgiving case and word separators."""
    names = list(names)
    found = match_names(names, table.columns) if names else []
    require_columns(table.columns, found)
    return found


def is_id_name(name: Hashable) -> bool:
    """Tell whether a column is named as ids usually are."""
    return bool(_ID_NAME.fullmatch(str(name)))


def has_padded_codes(text: pd.Series) -> bool:
    """Tell whether a column has leading zeros that mark codes, unlike the slip in 12, 05, 7."""
    text = text.dropna()
    digits = text[text.str.fullmatch(r"\d+")]
    return bool(digits.str.match(r"0\d").any()) and bool(
        is_id_name(text.name)
        or _MAYBE_LABEL_NAME.fullmatch(str(text.name))
        or digits.str.len().nunique() == 1
        or digits.str.match(r"00\d|0\d{3}").any()
    )


def id_column(table: pd.DataFrame) -> Hashable | None:
    """Return the column that identifies the rows: one named as an id, or unique short text."""
    named = [name for name in table.columns if is_id_name(name)]
    text = [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]
    for name in named + text:
        cells = table[name]
        kind = types.infer_dtype(cells)
        if kind not in ("string", "integer") or cells.hasnans or not cells.is_unique:
            continue
        if name in named or not (_is_prose(cells) or _nearly_numbers(cells)):
            return name
    return None


def holds_answers(table: pd.DataFrame) -> bool:
    """Tell whether a table is a survey: choices that repeat, and no numbers but yes or no."""
    numbers = table.drop(columns=list(set_aside(table, "measurements")))
    if (numbers.nunique() > 2).any():
        return False
    rest = table.drop(columns=list(set_aside(table, "answers")))
    return sum(1 < _n_values(cells) <= len(table) / 2 for _, cells in rest.items()) > 1


def text_column(table: pd.DataFrame) -> Hashable:
    """Return the one column that evidently holds the documents, or ask which does."""
    text = [name for name, dtype in table.dtypes.items() if dtype.kind == "O"]
    named = [name for name in text if str(name).casefold() in _TEXT_NAMES]
    strings = [name for name in text if types.infer_dtype(table[name]) == "string"]
    length = pd.Series({name: table[name].str.len().mean() for name in strings}, dtype=float)
    longest = [name for name in length.index[length > length.max() / 3] if not is_id_name(name)]
    for candidates in (named, longest):
        if len(candidates) == 1:
            return candidates[0]
    raise InputError(
        f"Name the column of documents, out of {show_all(table.columns, 20)} (--text COLUMN)."
    )


def set_aside(table: pd.DataFrame, kind: Kind, keep: Iterable[Any] = ()) -> dict[Any, str]:
    """Return the columns that should not be data of this ``kind``, each with the reason.

    Those in ``keep`` are never among them. A column that is nearly numeric is an error, since
    leaving it out would hide a typing slip.
    """
    reasons, keep = {}, set(keep)
    for name, cells in table.items():
        if name not in keep and (reason := _reason(cells, kind)):
            reasons[name] = reason
    rest = table.drop(columns=list(reasons))
    if rest.shape[1] > 1 and kind == "answers":
        reasons |= dict.fromkeys(_odd_answers(rest), "a label, unlike the other answers")
    elif rest.shape[1] > 1:
        numbers = rest.select_dtypes(["number", "bool"]).astype(float)
        reasons |= dict.fromkeys(total_columns(numbers, kind == "counts"), "a total")
        if kind == "measurements" and len(table) > 1:
            reasons |= dict.fromkeys(_coded_labels(numbers), "a few whole numbers, like a label")
            reasons |= dict.fromkeys(numbers.columns[numbers.nunique() == 1], "constant")
    return {name: reason for name, reason in reasons.items() if name not in keep}


def require_numbers(cells: pd.Series) -> None:
    """Refuse a column of text, naming its first cell that is not a plain number."""
    if cells.dtype.kind != "O" or cells.isna().all():
        return
    text = cells.dropna().astype(str)
    spoiled = pd.to_numeric(text.str.replace(",", "."), errors="coerce").isna().to_numpy()
    first = int(spoiled.argmax())
    cell = f"{show(text.iloc[first])} at row {show(text.index[first])}, column {show(cells.name)}"
    if not spoiled.any() or text.str.fullmatch(NUMBER.pattern).all():
        raise InputError(
            f"{cell} is a number stored as text. To read such text as numbers, name its decimal "
            "mark (--decimal . or --decimal ,). If it is a code, leave the column out (--exclude)."
        )
    raise InputError(
        f"{cell} is not a number. Correct it, with any unit in the header, or leave the column "
        "out (--exclude). --missing, --decimal and --skip deal with words for gaps, decimal "
        "commas and lines above the header."
    )


def _reason(cells: pd.Series, kind: Kind) -> str | None:
    values = cells.to_numpy(float, na_value=np.nan) if cells.dtype.kind in "iuf" else None
    if values is not None:
        values = values[~np.isnan(values)]
    if not (cells.count() if values is None else len(values)):
        return "empty"
    if values is not None and (values != np.round(values)).any():
        return "not answers" if kind == "answers" and cells.nunique() > 20 else None
    if is_id_name(cells.name):
        return "an id"
    if _LABEL_NAME.fullmatch(str(cells.name)) or (
        _MAYBE_LABEL_NAME.fullmatch(str(cells.name)) and _n_values(cells) <= len(cells) / 2
    ):
        return "a label"
    if values is not None:
        steps = np.diff(
            np.sort(values) if len(values) > 11 else values
        )  # long ones may be shuffled
        return "row numbers" if len(values) > 4 and (steps == 1).all() else None
    if cells.dtype.kind == "b":
        return "true or false" if kind == "measurements" else None
    if cells.dtype == object and cells.map(types.is_list_like).any():
        return "not single values"
    if kind == "answers":
        return "not answers" if _n_values(cells) > max(20, len(cells) / 2) else None
    if not isinstance(cells.dtype, pd.CategoricalDtype) and _nearly_numbers(cells):
        require_numbers(cells)
    return "not numbers"


def _coded_labels(numbers: pd.DataFrame) -> pd.Index:
    """Return the columns that take a few whole values, where most others are fractional."""
    is_whole, n_values = ~(numbers % 1 > 0).any(), numbers.nunique()
    few = is_whole & (n_values <= min(10, len(numbers) / 10))
    return numbers.columns[few & (few.mean() <= 0.5) & ~is_whole.all()]


def _odd_answers(answers: pd.DataFrame) -> list[Any]:
    """Return the columns that share no answer with a scale that nearly all others use."""
    levels = {name: frozenset(cells.dropna().unique()) for name, cells in answers.items()}
    scale, times = Counter(levels.values()).most_common(1)[0]
    odd = [name for name, own in levels.items() if not own & scale]
    return odd if times >= 5 * len(odd) else []


def _n_values(cells: pd.Series) -> int:
    return cells.astype(str).nunique()  # a cell from JSON may be a list


def _is_prose(cells: pd.Series) -> bool:
    return cells.str.count(" ").mean() > 4 or cells.str.len().mean() > 200


def _nearly_numbers(cells: pd.Series) -> bool:
    """Tell whether most cells are numbers, with or without a unit, and not codes like 007."""
    text = cells.dropna().head(1000).astype(str).astype(object)
    is_code = text.str.fullmatch(r"\d{16,}|\d+\.\d+\.\d{2}(\d\d)?|\d+(st|nd|rd|th)")
    if is_code.any() or has_padded_codes(text):
        return False
    return text.str.fullmatch(_NEARLY_NUMBER).mean() >= 0.5
