"""Reading documents from files and folders."""

import io
import warnings
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from stickbreak.data.cells import show, show_all
from stickbreak.data.columns import id_column, text_column
from stickbreak.data.corpus_sources import as_vocabulary, numbered_cells
from stickbreak.data.files import open_text, read_table, table_format
from stickbreak.errors import InputError
from stickbreak.limits import require_memory

FORMATS = ("folder", "lines", "table", "uci", "ldac", "mm")

_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_TEXT_FILES = ("", ".txt", ".text", ".md", ".rst")
_BY_SUFFIX = {".mm": "mm", ".mtx": "mm", ".ldac": "ldac", ".lda-c": "ldac", ".dat": "ldac"}


def _plain(path: Path) -> Path:
    """Return the path without a suffix that says how it is compressed."""
    return path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path


def corpus_format(path: str | PathLike[str]) -> str:
    """Return which of ``FORMATS`` a path's name stands for."""
    path = Path(path)
    if path.is_dir():
        return "folder"
    if path.name.startswith("docword.") or _plain(path).suffix.lower() == ".uci":
        return "uci"
    return _BY_SUFFIX.get(_plain(path).suffix.lower(), "table" if table_format(path) else "lines")


def _content(path: Path, encoding: str) -> str:
    with open_text(path, encoding=encoding) as stream:
        return stream.read()


def _lines(path: Path, encoding: str) -> pd.Series:
    """Return the lines that are not blank, by line number."""
    lines = _content(path, encoding).split("\n")
    written = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    if not written:
        raise InputError(f"{path} is empty.")
    return pd.Series(written, dtype=object).rename_axis("line")


def _folder(path: Path, encoding: str) -> pd.DataFrame:
    """Return each text file by its relative path, with the subfolder that it is in."""
    names = sorted(
        name
        for name in (file.relative_to(path) for file in path.rglob("*") if file.is_file())
        if (_plain(name).suffix.lower() in _TEXT_FILES or name.suffix[1:].isdigit())
        and not any(part.startswith(".") for part in name.parts)
    )
    if not names:
        raise InputError(f"{path} holds no text files ({', '.join(_TEXT_FILES[1:])} or no suffix).")
    table = pd.DataFrame(
        {"text": [_content(path / name, encoding) for name in names]},
        index=pd.Index([name.as_posix() for name in names], name="file"),
    )
    if any(len(name.parts) > 1 for name in names):
        table["folder"] = [name.parent.as_posix() for name in names]
    return table


def _require_room(path: Path, n_documents: int) -> None:
    require_memory(
        64.0 * n_documents, f"{path}, with {n_documents:,} documents,", "Check its header."
    )


def _uci(path: Path, encoding: str, vocabulary: pd.Index | None) -> sp.coo_array:
    """Read three header lines (documents, words, cells), then "document word count" from 1."""
    with open_text(path, encoding=encoding) as stream:
        try:
            n_documents, n_words, n_cells = (int(stream.readline()) for _ in range(3))
            # An empty body is reported below, against the header.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                cells = np.loadtxt(stream, dtype=np.int64, ndmin=2)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path} is not in UCI bag-of-words format: {error}") from error
    if cells.shape != (n_cells, 3):
        raise InputError(
            f"{path} should have {n_cells:,} lines of three numbers after its header, "
            f"but has {len(cells):,} lines of {cells.shape[1]}. It may be cut short."
        )
    outside = (cells[:, :2] < 1).any(axis=1) | (cells[:, :2] > (n_documents, n_words)).any(axis=1)
    if outside.any():
        raise InputError(
            f"Line {outside.argmax() + 4:,} of {path} is outside the header's {n_documents:,} "
            f"documents and {n_words:,} words, which are numbered from 1."
        )
    _require_room(path, max(n_documents, n_words))
    return sp.coo_array((cells[:, 2], tuple(cells[:, :2].T - 1)), (n_documents, n_words))


def _ldac(path: Path, encoding: str, vocabulary: pd.Index | None) -> sp.coo_array:
    """Read a document a line: its number of distinct words, then "word:count" from 0."""
    documents = []
    for number, line in _lines(path, encoding).items():
        try:
            values = np.array(line.replace(":", " ").split(), dtype=np.int64)
            if len(values) != 1 + 2 * values[0] or line.count(":") != values[0]:
                raise ValueError("its first number is not its number of word:count pairs")
        except (ValueError, OverflowError, IndexError) as error:
            raise InputError(
                f"Line {number} of {path}, {show(line)}, is not in LDA-C format: {error}. "
                "For one text a line, give the format 'lines'."
            ) from error
        documents.append(values[1:].reshape(-1, 2))
    rows = np.repeat(np.arange(len(documents)), [len(pairs) for pairs in documents])
    columns, counts = np.concatenate(documents).T
    return numbered_cells(rows, columns, counts, len(documents), vocabulary)


def _matrix_market(path: Path, encoding: str, vocabulary: pd.Index | None) -> Any:
    """Read a matrix whose rows are documents."""
    from scipy.io import mminfo, mmread

    content = _content(path, encoding).encode()
    try:
        n_documents, n_words, n_cells = mminfo(io.BytesIO(content))[:3]
        if n_cells > len(content):
            raise ValueError(f"it is too short for the {n_cells:,} cells in its header")
        matrix = mmread(io.BytesIO(content), spmatrix=False)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is not in Matrix Market format: {error}") from error
    _require_room(path, max(n_documents, n_words))
    return matrix


_MATRIX_READERS: dict[str, Callable[[Path, str, pd.Index | None], Any]] = {
    "uci": _uci,
    "ldac": _ldac,
    "mm": _matrix_market,
}


def _vocabulary_beside(path: Path) -> Path | None:
    plain = _plain(path)
    names = [f"{plain.name}.vocab", f"{plain.stem}.vocab"]
    if plain.name.startswith("docword."):
        names.insert(0, plain.name.replace("docword.", "vocab.", 1))
    beside = (path.with_name(name + end) for name in names for end in ("", *_COMPRESSED))
    return next((file for file in beside if file.is_file()), None)


def _read_vocabulary(path: Path, encoding: str) -> list[str]:
    return [line.strip() for line in _content(path, encoding).rstrip().split("\n")]


def read_documents(
    path: str | PathLike[str], format: str | None, vocabulary: Any, encoding: str, options: Any
) -> tuple[Any, dict[str, Any]]:
    """Return a path's documents, and ``options`` with what else ``Corpus`` must be told."""
    path = Path(path)
    format = format or corpus_format(path)
    if format not in FORMATS:
        raise InputError(f"format must be one of {show_all(FORMATS)}, not {show(format)}.")
    if vocabulary is None and format in _MATRIX_READERS:
        vocabulary = _vocabulary_beside(path)
    if isinstance(vocabulary, str | PathLike):
        vocabulary = _read_vocabulary(Path(vocabulary), encoding)
    options = options | {"vocabulary": as_vocabulary(vocabulary)}
    if format in _MATRIX_READERS:
        return _MATRIX_READERS[format](path, encoding, options["vocabulary"]), options
    if format == "lines":
        return _lines(path, encoding), options
    if format == "folder":
        return _folder(path, encoding), options | {"text": "text"}
    named = [name for name in (options.get("text"), options.get("ids")) if isinstance(name, str)]
    table = read_table(path, encoding=encoding, text=named)
    if options.get("text") is None:
        options["text"] = text_column(table)
    if options.get("ids") is None:
        options["ids"] = id_column(table.drop(columns=[options["text"]]))
    return table, options
