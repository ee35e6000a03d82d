"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stickbreak.errors import InputError


def require_writable(path: str | os.PathLike[str]) -> Path:
    """Return the real path of a file that can be written, or say why it cannot."""
    target = Path(path).expanduser().resolve()
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"Cannot write {path}: it is a folder, a device or read-only.")
        tempfile.TemporaryFile(dir=target.parent).close()
    except FileNotFoundError:
        raise InputError(f"Cannot write {path}: its folder does not exist.") from None
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside ``path``, and move it into place once it is written."""
    target = require_writable(path)
    scratch = target.with_name(f".partial-{secrets.token_hex(4)}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
