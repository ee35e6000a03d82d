"""Stick-breaking, one piece at a time."""

from xml.etree.ElementTree import Element

from stickbreak.errors import InputError
from stickbreak.plots.palette import colour
from stickbreak.processes.arguments import Floats, Seed
from stickbreak.processes.sticks import break_parameters, expected_leftover, stick_weights
from stickbreak.widgets import svg
from stickbreak.widgets.controls import DISCOUNT, TOTAL_ALPHA, Button, whole_number_up_to
from stickbreak.widgets.luck import Luck
from stickbreak.widgets.picture import Picture, action

MAX_BREAKS = 200
_ROWS = 8
_LEFT, _LENGTH = 16, 560


class StickBreaking(Picture):
    """Break weights off a unit stick, each a Beta(1 − d, α + k d) fraction of what is left.

    Parameters
    ----------
    alpha : float
        The total concentration, from 0.01 to 100.
    discount : float
        Pitman-Yor's discount, from 0 to 0.9.
    n_breaks : int
        How many pieces are already broken off, up to 200.
    random_seed : int, optional
    """

    _height = 320

    def __init__(
        self,
        alpha: float = 2.0,
        discount: float = 0.0,
        n_breaks: int = 6,
        *,
        random_seed: Seed = None,
    ) -> None:
        self._sliders = {"alpha": TOTAL_ALPHA, "discount": DISCOUNT}
        self._buttons = (
            Button("Break once", "break_off"),
            Button("Break ten times", "break_off", (10,)),
            Button("Play", "break_off", repeat=True),
            Button("New stick", "new_stick"),
        )
        super().__init__(random_seed, alpha=alpha, discount=discount)
        self.new_stick()
        self.break_off(n_breaks)

    @property
    def fractions(self) -> Floats:
        """The fraction of the remaining stick that each break took."""
        parameters = break_parameters(MAX_BREAKS, **self.settings)
        return self._luck.dirichlet(parameters)[: self.n_breaks, 0]

    @property
    def weights(self) -> Floats:
        """The pieces, and last the leftover."""
        return stick_weights(self.fractions)

    @action
    def break_off(self, n_breaks: int = 1) -> None:
        """Break off more pieces."""
        n_breaks = whole_number_up_to("n_breaks", n_breaks, 0, MAX_BREAKS)
        if self.n_breaks == MAX_BREAKS:
            raise InputError(
                f"The picture stops at {MAX_BREAKS} breaks, though the stick does not."
            )
        self.n_breaks: int = min(self.n_breaks + n_breaks, MAX_BREAKS)

    @action
    def new_stick(self) -> None:
        """Start again with a whole stick."""
        self._luck: Luck = Luck(self._rng, MAX_BREAKS, 2)
        self.n_breaks = 0

    @property
    def caption(self) -> str:
        """What is left, beside what is left on average."""
        alpha, discount = self.settings["alpha"], self.settings["discount"]
        expected = expected_leftover(self.n_breaks, alpha, discount=discount)
        return (
            f"Breaks: {self.n_breaks}. Left: {self.weights[-1]:.3g}. "
            f"With α = {alpha:g} and d = {discount:g}, the mean leftover is {expected:.3g}."
        )

    def _draw(self) -> list[Element]:
        fractions, weights = self.fractions, self.weights
        rows = []
        for row, k in enumerate(range(self.n_breaks)[:_ROWS]):
            left = weights[k:].sum()
            start = _LEFT + _LENGTH * (1 - left)
            shapes = [
                svg.rect(start, -7, _LENGTH * left, 14, svg.FAINT),
                svg.rect(start, -7, _LENGTH * weights[k], 14, colour(k)),
                svg.text(592, 0, f"{fractions[k]:.3f} × {left:.3f} = {weights[k]:.3f}"),
            ]
            rows.append(svg.group(shapes, 0, 48 + 24 * row))
        if self.n_breaks > _ROWS:
            rows.append(svg.note(592, 48 + 24 * _ROWS, f"and {self.n_breaks - _ROWS} more"))
        colours = [*map(colour, range(self.n_breaks)), svg.FAINT]
        return [
            svg.heading(_LEFT, 22, "Each break takes a fraction of what is left"),
            svg.note(592, 22, "fraction × left = weight"),
            svg.group(rows),
            svg.heading(_LEFT, 258, "The weights so far, and the unbroken rest in grey"),
            svg.share_bar(_LEFT, 272, _LENGTH, weights, colours),
        ]
