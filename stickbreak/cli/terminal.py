"""Printing, such that users' text cannot drive the terminal."""

import json
import re
import sys
import textwrap
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def fold(line: str) -> str:
    """Return a line wrapped to 100 characters, with names and options kept whole."""
    return textwrap.fill(
        line, 100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )


def say(message: str | dict[str, Any], aside: bool = False) -> None:
    """Print text, or a dict as JSON. An ``aside`` goes to standard error."""
    if isinstance(message, dict):
        message = json.dumps(message, indent=2, default=str)
    visible = _CONTROL.sub(lambda found: repr(found[0])[1:-1], message)
    print(visible, file=sys.stderr if aside else sys.stdout, flush=True)
