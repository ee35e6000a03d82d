"""The prior and the posterior of three shares, on the simplex."""

from collections.abc import Sequence
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from scipy.special import betaincinv

from stickbreak.errors import InputError
from stickbreak.limits import whole_number
from stickbreak.plots.palette import GREY, INK, colour
from stickbreak.processes.arguments import Floats, Seed
from stickbreak.processes.dirichlet import dirichlet_mean
from stickbreak.widgets import svg
from stickbreak.widgets.controls import Button, Slider, whole_number_up_to
from stickbreak.widgets.luck import Luck
from stickbreak.widgets.picture import Picture, action

_CORNERS = np.array([[0, 190.5], [220, 190.5], [110, 0]])
_N_DOTS = 300
_AXIS = 170


def _three(name: str, values: Any) -> list[Any]:
    if np.shape(values) != (3,):
        raise InputError(f"{name} must hold three values, one for each corner, not {values!r}.")
    return list(values)


class Simplex(Picture):
    """Move α, add observations, and watch Dir(α) become Dir(α + n).

    Each dot is one draw of three shares. Its sliders are ``alpha_0``, ``alpha_1`` and ``alpha_2``.

    Parameters
    ----------
    alpha : float or three floats
        The pseudo-count of each category, from 0.001 to 1000.
    counts : three ints
        The observations so far.
    categories : three labels
    random_seed : int, optional
    """

    _height = 300

    def __init__(
        self,
        alpha: float | Sequence[float] = 1.0,
        counts: Sequence[int] = (0, 0, 0),
        categories: Sequence[object] = ("A", "B", "C"),
        *,
        random_seed: Seed = None,
    ) -> None:
        self._names = [svg.short(name, 12) for name in _three("categories", categories)]
        self._sliders = {
            f"alpha_{k}": Slider(f"α {name}", 0.001, 1000) for k, name in enumerate(self._names)
        }
        self._buttons = (
            *(
                Button(f"+{n} {name}", "observe", (k, n))
                for n in (1, 10)
                for k, name in enumerate(self._names)
            ),
            Button("Clear", "clear"),
        )
        self.counts = np.array([whole_number("A count", n, 0) for n in _three("counts", counts)])
        alphas = _three("alpha", np.full(3, alpha) if np.ndim(alpha) == 0 else alpha)
        super().__init__(random_seed, **dict(zip(self._sliders, alphas, strict=True)))
        self._luck = Luck(self._rng, _N_DOTS, 3)

    @property
    def prior(self) -> Floats:
        """The prior's parameters, α."""
        return np.array([self.settings[name] for name in self._sliders])

    @property
    def posterior(self) -> Floats:
        """The posterior's parameters, α + n."""
        return self.prior + self.counts

    @action
    def observe(self, category: int, times: int = 1) -> None:
        """Add observations of category 0, 1 or 2."""
        category = whole_number_up_to("category", category, 0, 2)
        self.counts[category] += whole_number("times", times)

    @action
    def clear(self) -> None:
        """Forget the observations."""
        self.counts[:] = 0

    @property
    def caption(self) -> str:
        """How much of the posterior mean is owed to the data."""
        n, total = self.counts.sum(), self.prior.sum()
        return (
            f"Observations: {n:,}. Pseudo-counts: {total:g}. "
            f"The data carry {n / (n + total):.0%} of the weight in the posterior mean."
        )

    def _triangle(self, title: str, alpha: Floats, fill: str) -> list[Element]:
        outline = " ".join(f"{x:g},{y:g}" for x, y in _CORNERS)
        dots = [svg.circle(x, y, 2.2) for x, y in self._luck.dirichlet(alpha) @ _CORNERS]
        places = [(-6, 205, "start"), (226, 205, "end"), (110, -13, "middle")]
        corners = [
            svg.text(x, y, name, anchor=anchor)
            for (x, y, anchor), name in zip(places, self._names, strict=True)
        ]
        x, y = dirichlet_mean(alpha) @ _CORNERS
        return [
            svg.heading(110, -38, f"{title} Dir({', '.join(f'{a:g}' for a in alpha)})", "middle"),
            svg.node("polygon", points=outline, fill="#FAFAFA", stroke=GREY),
            svg.node("g", dots, fill=fill, fill_opacity=0.45),
            svg.circle(x, y, 4.5, fill="white", stroke=INK, stroke_width=2),
            *corners,
        ]

    def _intervals(self) -> list[Element]:
        shapes = [svg.heading(_AXIS / 2, -38, "Means and 89% intervals", "middle")]
        for tick in (0, 0.5, 1):
            shapes.append(svg.line(tick * _AXIS, 186, tick * _AXIS, 191, GREY))
            shapes.append(svg.note(tick * _AXIS, 205, tick, "middle"))
        shapes.append(svg.line(0, 186, _AXIS, 186, GREY))
        means = dirichlet_mean(self.posterior)
        for k, name in enumerate(self._names):
            shapes.append(svg.text(0, 62 * k, f"{name}: {means[k]:.3f}"))
            shapes.append(svg.note(_AXIS, 62 * k, f"n = {self.counts[k]}", "end"))
            for y, alpha, fill in ((18, self.prior, GREY), (32, self.posterior, colour(0))):
                low, high = _AXIS * betaincinv(alpha[k], alpha.sum() - alpha[k], [0.055, 0.945])
                shapes.append(svg.rect(low, 62 * k + y - 3, high - low, 6, fill))
                middle = _AXIS * dirichlet_mean(alpha)[k]
                shapes.append(svg.circle(middle, 62 * k + y, 3.5, fill="white", stroke=INK))
        return shapes

    def _draw(self) -> list[Element]:
        posterior = self._triangle("Posterior", self.posterior, colour(0))
        if self.counts.any():
            x, y = self.counts / self.counts.sum() @ _CORNERS
            cross = [svg.line(-5, s, 5, -s, colour(5), stroke_width=2.5) for s in (-5, 5)]
            posterior.append(svg.group(cross, x, y))
        return [
            svg.group(self._triangle("Prior", self.prior, GREY), 28, 58),
            svg.group(posterior, 296, 58),
            svg.group(self._intervals(), 566, 58),
            svg.note(272, 286, "dots: draws · ring: mean · cross: observed shares", "middle"),
        ]
