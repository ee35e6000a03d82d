"""The entry point: run a command, and turn what goes wrong into one line and an exit code."""

import os
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from stickbreak.cli.parser import build_parser
from stickbreak.cli.terminal import say
from stickbreak.errors import InputError

INTERNAL_FAULT, BAD_INPUT, CHECK_FAILED, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit code."""
    argv = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ["MPLBACKEND"] = "agg"  # pictures are only ever saved
    try:
        return _run(argv)
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would try the pipe again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (Exception, KeyboardInterrupt) as error:
        if "--debug" in argv:
            raise
        code, message = _explain(error)
        say(f"stickbreak: error: {' '.join(message.splitlines())}", aside=True)
        if "--json" in argv:
            say({"error": message, "exit_code": code})
        return code


def _run(argv: list[str]) -> int:
    parser = build_parser()
    options = parser.parse_args(argv)
    if options.version:
        from importlib.metadata import version

        say(f"stickbreak {version('stickbreak')}")
    elif options.command is None:
        parser.print_help()
    else:
        from stickbreak.cli.commands import run

        fits = run(options)
        if not all(fit.complete for fit in fits) and options.command not in ("report", "predict"):
            return INTERRUPTED
        if any(fit.verdict.status == "failed" for fit in fits):
            return CHECK_FAILED
    return 0


def _explain(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, "Interrupted."
    if isinstance(error, InputError | OSError):
        return BAD_INPUT, str(error)
    if isinstance(error, MemoryError):
        return BAD_INPUT, "There is not enough memory. Use less data, or fewer draws or chains."
    return INTERNAL_FAULT, (
        f"{type(error).__name__}: {error}. This is a fault in stickbreak; --debug shows where."
    )
