"""The Chinese restaurant, one customer at a time."""

import math
from xml.etree.ElementTree import Element

import numpy as np

from stickbreak.errors import InputError
from stickbreak.plots.palette import GREY, INK, colour
from stickbreak.processes.arguments import Floats, Seed
from stickbreak.processes.restaurant import expected_tables, seating_probabilities
from stickbreak.widgets import svg
from stickbreak.widgets.controls import DISCOUNT, TOTAL_ALPHA, Button, whole_number_up_to
from stickbreak.widgets.picture import Picture, action

MAX_CUSTOMERS = 100
_CELL = (120, 130)
_ROOM = (728, 260)
_RING = 25


class Restaurant(Picture):
    """Seat customers by clicking a table or at random, and see each table's probability.

    Parameters
    ----------
    alpha : float
        The total concentration, from 0.01 to 100.
    discount : float
        Pitman-Yor's discount, from 0 to 0.9.
    n_customers : int
        How many are already seated, at random. There is room for 100.
    random_seed : int, optional

    Attributes
    ----------
    tables : list of int
        Each customer's table, in order of arrival.
    """

    _height = 340

    def __init__(
        self,
        alpha: float = 1.0,
        discount: float = 0.0,
        n_customers: int = 12,
        *,
        random_seed: Seed = None,
    ) -> None:
        self._sliders = {"alpha": TOTAL_ALPHA, "discount": DISCOUNT}
        self._buttons = (
            Button("Seat one", "seat_at_random"),
            Button("Seat ten", "seat_at_random", (10,)),
            Button("Play", "seat_at_random", repeat=True),
            Button("Clear", "clear"),
        )
        super().__init__(random_seed, alpha=alpha, discount=discount)
        self.tables: list[int] = []
        self.seat_at_random(whole_number_up_to("n_customers", n_customers, 0, MAX_CUSTOMERS))

    @property
    def sizes(self) -> list[int]:
        """The number of customers at each occupied table."""
        return np.bincount(np.array(self.tables, int)).tolist()

    @property
    def probabilities(self) -> Floats:
        """The next customer's chance of each table and, last, of a new one."""
        alpha, discount = self.settings["alpha"], self.settings["discount"]
        return seating_probabilities(self.sizes, alpha, discount=discount)

    def _seat(self, table: int) -> None:
        if len(self.tables) == MAX_CUSTOMERS:
            raise InputError(f"The picture is full at {MAX_CUSTOMERS} customers. Clear it.")
        self.tables.append(table)

    @action
    def seat(self, table: int) -> None:
        """Seat one customer at this table. The number after the last opens a new one."""
        self._seat(whole_number_up_to("table", table, 0, len(self.sizes)))

    @action
    def seat_at_random(self, n: int = 1) -> None:
        """Let ``n`` customers choose their tables."""
        for _ in range(whole_number_up_to("n", n, 0, MAX_CUSTOMERS)):
            chances = self.probabilities
            self._seat(int(self._rng.choice(len(chances), p=chances)))

    @action
    def clear(self) -> None:
        """Empty the restaurant."""
        self.tables.clear()

    @property
    def caption(self) -> str:
        """The number of tables, beside the number expected."""
        alpha, discount = self.settings["alpha"], self.settings["discount"]
        expected = expected_tables(len(self.tables), alpha, discount=discount)
        return (
            f"Customers: {len(self.tables)}. Tables: {len(self.sizes)}. "
            f"With α = {alpha:g} and d = {discount:g}, the mean number of tables is {expected:.1f}."
        )

    def _table(self, table: int, size: int, chance: float) -> Element:
        customers = []
        for seat in range(size):
            ring, place = divmod(seat, _RING)
            angle = 2 * math.pi * place / min(max(size, 8), _RING)
            x, y = (31 + 6 * ring) * math.sin(angle), -(31 + 6 * ring) * math.cos(angle)
            latest = table == self.tables[-1] and seat == size - 1
            dot = 5 if size <= 16 else 3
            customers.append(svg.circle(x, y, dot, fill=INK if latest else colour(table)))
        look = {"fill": colour(table), "stroke": colour(table)}
        if size == 0:
            look = {"fill": "white", "stroke": GREY, "stroke_dasharray": "4 3"}
        shapes = [
            svg.circle(0, 0, 24, fill_opacity=0.25, stroke_width=2, **look),
            svg.text(0, 0, size or "new", 15, "middle"),
            svg.text(0, 48 + 4 * (size // _RING), f"{chance:.3f}", 14, "middle"),
            svg.group(customers),
        ]
        return svg.clickable(svg.group(shapes), f"Seat at table {table}", "seat", table)

    def _draw(self) -> list[Element]:
        chances, sizes = self.probabilities, [*self.sizes, 0]
        scale, columns = max(
            (min(1.5, _ROOM[0] / _CELL[0] / c, _ROOM[1] / _CELL[1] / -(-len(sizes) // c)), c)
            for c in range(4, 20)
        )
        top = 8 + (_ROOM[1] - -(-len(sizes) // columns) * _CELL[1] * scale) / 2
        tables = []
        for table, (size, chance) in enumerate(zip(sizes, chances, strict=True)):
            row, column = divmod(table, columns)
            x = 16 + (column + 0.5) * _ROOM[0] / columns
            y = top + (row + 0.44) * _CELL[1] * scale
            tables.append(svg.group([self._table(table, size, chance)], x, y, scale))
        colours = [*map(colour, range(len(sizes) - 1)), svg.FAINT]
        rule = "a table of n with probability (n − d) / (N + α), or else a new one (grey)"
        return [
            svg.group(tables),
            svg.note(16, 280, f"After N customers, the next picks {rule}."),
            svg.share_bar(16, 294, _ROOM[0], chances, colours),
        ]
