"""A progress bar that also hears Ctrl-C."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

from tqdm import tqdm

from stickbreak.inference.runner import Settings


@contextmanager
def noting_interrupt(stop: threading.Event) -> Iterator[None]:
    """Make Ctrl-C set ``stop``, and interrupt only if that is set already."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def request_stop(number: int, frame: FrameType | None) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    previous = signal.signal(signal.SIGINT, request_stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


class Progress:
    """The ``tick`` that a long job calls after each step. It returns True when the job should stop.

    The bar appears in a terminal or a notebook, and only once the job has taken half a second.
    """

    def __init__(self, settings: Settings, total: int) -> None:
        in_notebook = "ipykernel" in sys.modules
        self.stop = threading.Event()
        self._bar = tqdm(
            desc=settings.method,
            total=total,
            unit="step",
            delay=0.5,
            leave=False,
            file=sys.stdout if in_notebook else sys.stderr,
            disable=not (settings.progressbar and (in_notebook or sys.stderr.isatty())),
        )

    def __call__(self, steps: int = 1) -> bool:
        self._bar.update(steps)
        return self.stop.is_set()

    def close(self) -> None:
        """Remove the bar, and tell any job that is still running to stop."""
        self.stop.set()
        self._bar.close()

    def stopping_on_interrupt(self) -> AbstractContextManager[None]:
        """Turn the first Ctrl-C into a request to stop. A second one interrupts as usual."""
        return noting_interrupt(self.stop)
