"""The sliders and buttons of a picture."""

from numbers import Real
from typing import NamedTuple

from stickbreak.errors import InputError
from stickbreak.limits import whole_number


class Slider(NamedTuple):
    """A setting with its range. One that starts above zero moves on a log scale."""

    label: str
    low: float
    high: float

    def accept(self, name: str, value: object) -> float:
        """Return a value for the setting ``name``, or refuse it."""
        if not isinstance(value, Real) or not self.low <= float(value) <= self.high:
            raise InputError(f"{name} must be from {self.low:g} to {self.high:g}, not {value!r}.")
        return float(value)


class Button(NamedTuple):
    """A call of one of the picture's methods. With ``repeat``, it goes on until pressed again."""

    label: str
    action: str
    arguments: tuple[int, ...] = ()
    repeat: bool = False


DISCOUNT = Slider("discount d", 0, 0.9)
TOTAL_ALPHA = Slider("α (total)", 0.01, 100)
TOPIC_ALPHA = Slider("α (per topic)", 0.01, 100)


def whole_number_up_to(name: str, value: object, minimum: int, maximum: int) -> int:
    """Return the argument ``name`` as an int that the picture has room for, or refuse it."""
    number = whole_number(name, value, minimum)
    if number > maximum:
        raise InputError(f"{name} must be at most {maximum} in this picture, not {number}.")
    return number
