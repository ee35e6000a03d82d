"""What every picture shares: settings, actions, and a live and a still display."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, wraps
from importlib.util import find_spec
from typing import TYPE_CHECKING, Concatenate
from xml.etree.ElementTree import Element, tostring

import numpy as np

from stickbreak.errors import InputError
from stickbreak.plots.palette import INK
from stickbreak.processes.arguments import Seed
from stickbreak.widgets import svg
from stickbreak.widgets.controls import Button, Slider

if TYPE_CHECKING:
    from stickbreak.widgets.live import LiveView


def action[P: "Picture", **A](
    method: Callable[Concatenate[P, A], None],
) -> Callable[Concatenate[P, A], None]:
    """Mark a method as one that the page may call, and after which live views are redrawn."""

    @wraps(method)
    def act(picture: P, /, *args: A.args, **kwargs: A.kwargs) -> None:
        method(picture, *args, **kwargs)
        if "widget" in vars(picture):
            picture.widget.redraw()

    vars(act)["is_action"] = True
    return act


class Picture(ABC):
    """A drawing with sliders and buttons. Make it the last line of a notebook cell to show it.

    All state and mathematics are in Python, so whatever a click does, a method does too. Without
    a running kernel or without anywidget, the notebook shows the same drawing as a still.

    Attributes
    ----------
    settings : dict
        The sliders' values. Change them with :meth:`set`.
    """

    _height: int
    _sliders: dict[str, Slider]
    _buttons: tuple[Button, ...]

    def __init__(self, random_seed: Seed, **settings: float) -> None:
        self._rng = np.random.default_rng(random_seed)
        self.settings: dict[str, float] = {}
        self.set(**settings)

    @abstractmethod
    def _draw(self) -> list[Element]:
        """Return the shapes of the present state."""

    @property
    @abstractmethod
    def caption(self) -> str:
        """The present state in one line."""

    @action
    def set(self, **settings: float) -> None:
        """Move sliders, as in ``picture.set(alpha=5)``."""
        if unknown := sorted(settings.keys() - self._sliders.keys()):
            known = ", ".join(self._sliders)
            raise InputError(f"{type(self).__name__} has no {unknown[0]!r}. It has: {known}.")
        self.settings |= {
            name: self._sliders[name].accept(name, value) for name, value in settings.items()
        }

    def to_svg(self) -> str:
        """Return the present state as a self-contained SVG image."""
        height = self._height + 32
        shapes = [
            svg.rect(0, 0, svg.WIDTH, height, "white"),
            *self._draw(),
            svg.line(16, self._height, svg.WIDTH - 16, self._height),
            svg.text(16, self._height + 16, self.caption),
        ]
        image = svg.node(
            "svg",
            shapes,
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {svg.WIDTH} {height}",
            width=svg.WIDTH,
            height=height,
            font_family="Helvetica, Arial, sans-serif",
            fill=INK,
        )
        return tostring(image, encoding="unicode")

    @cached_property
    def widget(self) -> LiveView:
        """The anywidget behind the live display, for ipywidgets layouts."""
        from stickbreak.widgets.live import LiveView

        return LiveView(self, self._sliders, self._buttons)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if find_spec("anywidget") is None:
            display(svg.still(self.to_svg(), repr(self)), raw=True)
            advice = 'This is a still. To make it live, install "stickbreak[notebooks]".'
            display({"text/plain": advice}, raw=True)
            return
        # The still is an output of its own, which the live view hides. As a fallback within the
        # widget's output it would never show: JupyterLab prefers even a dead widget to an image.
        display(self.widget)
        display(svg.still(self.to_svg(), repr(self), self.widget.still_class), raw=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}: {self.caption}"
