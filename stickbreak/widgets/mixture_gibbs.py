"""Collapsed Gibbs sampling for a Dirichlet process mixture, one point at a time."""

from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import softmax

from stickbreak.components.gaussian import Gaussian
from stickbreak.errors import InputError
from stickbreak.plots.palette import GREY, INK, colour
from stickbreak.processes.arguments import Floats, Seed, as_floats, require_all
from stickbreak.processes.restaurant import seating_probabilities
from stickbreak.widgets import svg
from stickbreak.widgets.controls import TOTAL_ALPHA, Button, whole_number_up_to
from stickbreak.widgets.picture import Picture, action

MAX_POINTS = 12
_SIDE = 320
_THREE_GROUPS = (
    *((-1.52, -0.61), (-1.04, -1.13), (-0.93, -0.47), (-0.38, -0.74)),
    *((1.41, -0.32), (0.97, -0.85), (1.58, -0.96), (0.66, -0.23)),
    *((-0.27, 1.39), (0.34, 1.18), (-0.12, 0.83), (0.21, 0.42)),
)


class MixtureGibbs(Picture):
    """Step through a DP mixture's collapsed Gibbs sampler: seating × likelihood.

    The ringed point has left its table. Its chance of each table is the restaurant's seating
    probability times the predictive density of the points there. Click any point to lift it.

    Parameters
    ----------
    points : array of shape (n, 2), optional
        From 2 to 12 points, which are standardised. The default has three loose groups.
    alpha : float
        The total concentration, from 0.01 to 100.
    random_seed : int, optional

    Attributes
    ----------
    points : array of shape (n, 2)
    component : Gaussian
        The fixed prior of each cluster.
    tables : array of int
        Each point's table.
    position : int
        The ringed point.
    """

    position: int
    _height = _SIDE + 32
    component = Gaussian(mean=[0, 0], mean_precision=0.1, dof=5, scale=[[0.4, 0], [0, 0.4]])

    def __init__(
        self, points: ArrayLike | None = None, alpha: float = 1.0, *, random_seed: Seed = None
    ) -> None:
        self._sliders = {"alpha": TOTAL_ALPHA}
        self._buttons = (
            Button("Reseat this point", "step"),
            Button("Sweep", "sweep"),
            Button("Play", "step", repeat=True),
            Button("Shuffle", "shuffle"),
        )
        super().__init__(random_seed, alpha=alpha)
        points = as_floats("points", _THREE_GROUPS if points is None else points)
        if points.shape[1:] != (2,):
            raise InputError(f"points must have two columns, not shape {points.shape}.")
        whole_number_up_to("The number of points", len(points), 2, MAX_POINTS)
        require_all("points", points, np.isfinite(points), "finite")
        spread = points.std(axis=0)
        require_all("The columns' sd", spread, spread > 0, "positive")
        self.points = (points - points.mean(axis=0)) / spread
        self._data = self.component.prepare(self.points)
        self._resolved = self.component.resolve(self._data)
        self._log_marginals: dict[frozenset[int], float] = {frozenset(): 0.0}
        self.shuffle()

    def _log_marginal(self, members: frozenset[int]) -> float:
        if members not in self._log_marginals:
            rows = self._data.take(np.array(sorted(members)))
            self._log_marginals[members] = self._resolved.log_marginal(rows)
        return self._log_marginals[members]

    def _options(self) -> dict[int, frozenset[int]]:
        """Return who sits at each table without the ringed point, and last an empty table."""
        others = np.delete(np.arange(len(self.points)), self.position)
        seated = self.tables[others]
        empty = min(set(range(len(self.points))).difference(seated))
        return {int(k): frozenset(others[seated == k]) for k in [*np.unique(seated), empty]}

    def _factors(self) -> tuple[Floats, Floats]:
        """Return each option's seating probability and log predictive density."""
        options = list(self._options().values())
        seating = seating_probabilities([len(m) for m in options[:-1]], self.settings["alpha"])
        gains = [self._log_marginal(m | {self.position}) - self._log_marginal(m) for m in options]
        return seating, np.array(gains)

    @property
    def probabilities(self) -> Floats:
        """The ringed point's chance of each occupied table and, last, of a new one."""
        seating, log_densities = self._factors()
        return softmax(np.log(seating) + log_densities)

    def _reseat(self) -> None:
        options, chances = list(self._options()), self.probabilities
        choice = self._rng.choice(len(options), p=chances)
        self.tables[self.position] = options[choice]
        where = "a new table" if choice == len(options) - 1 else f"table {options[choice]}"
        self._last = f" Point {self.position} drew {where} (probability {chances[choice]:.2f})."
        self.position = (self.position + 1) % len(self.points)

    @action
    def select(self, position: int) -> None:
        """Lift this point from its table."""
        self.position = whole_number_up_to("position", position, 0, len(self.points) - 1)
        self._last = ""

    @action
    def step(self) -> None:
        """Draw the ringed point's table from its conditional, and lift the next point."""
        self._reseat()

    @action
    def sweep(self) -> None:
        """Reseat every point once."""
        for _ in self.points:
            self._reseat()

    @action
    def shuffle(self) -> None:
        """Seat the points at random, at up to three tables."""
        n = len(self.points)
        self.tables: NDArray[np.int64] = self._rng.integers(min(n, 3), size=n)
        self.position, self._last = 0, ""

    @property
    def caption(self) -> str:
        """Which point is being reseated, and what the last one drew."""
        alpha = self.settings["alpha"]
        return f"α = {alpha:g}. Point {self.position} has left its table.{self._last}"

    def _scatter(self) -> list[Element]:
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        scale = 0.86 * _SIDE / max(high - low)
        places = _SIDE / 2 + (self.points - (low + high) / 2) * [scale, -scale]
        options = self._options()
        spokes, dots = [], []
        for i, ((x, y), table) in enumerate(zip(places, self.tables, strict=True)):
            lifted = i == self.position
            to_x, to_y = (x, y) if lifted else places[list(options[table])].mean(axis=0)
            spokes.append(svg.line(x, y, to_x, to_y, colour(table), stroke_width=1.5))
            look = {"fill": "white", "stroke": INK} if lifted else {"fill": colour(table)}
            shapes = [
                svg.circle(x, y, 10, stroke_width=2.5, **look),
                svg.text(
                    x, y, "?" if lifted else table, 11, "middle", fill=INK if lifted else "white"
                ),
            ]
            dots.append(svg.clickable(svg.group(shapes), f"Lift point {i}", "select", i))
        frame = svg.rect(0, 0, _SIDE, _SIDE, "#FAFAFA", stroke=svg.FAINT)
        return [frame, svg.group(spokes), svg.group(dots)]

    def _rule(self) -> list[Element]:
        titles = {0: "table", 84: "seating", 150: "× likelihood", 240: "∝ probability"}
        shapes = [svg.heading(x, 0, title) for x, title in titles.items()]
        rows = zip(self._options().items(), *self._factors(), self.probabilities, strict=True)
        for row, ((table, members), seating, log_density, chance) in enumerate(rows):
            y, fill = 28 + 24 * row, colour(table) if members else GREY
            shapes += [
                svg.circle(6, y, 6, fill=fill),
                svg.text(17, y, f"{table} (n = {len(members)})" if members else "new"),
                svg.text(94, y, f"{seating:.3f}"),
                svg.text(162, y, f"{np.exp(log_density):.3g}"),
                svg.text(254, y, f"{chance:.3f}"),
                svg.rect(294, y - 8, 96 * chance, 16, fill),
            ]
        return shapes

    def _draw(self) -> list[Element]:
        return [svg.group(self._scatter(), 16, 16), svg.group(self._rule(), 356, 26)]
