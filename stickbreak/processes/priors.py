"""The prior under which a concentration is learned."""

from dataclasses import dataclass

from stickbreak.limits import positive_number


@dataclass(frozen=True)
class Gamma:
    """A Gamma prior, with density proportional to x^(shape − 1) exp(−rate x).

    Pass it as a concentration to learn that concentration: ``sb.DPMixture(alpha=sb.Gamma(2, 4))``.
    """

    shape: float
    rate: float

    def __post_init__(self) -> None:
        for name in ("shape", "rate"):
            object.__setattr__(self, name, positive_number(f"Gamma's {name}", getattr(self, name)))

    @property
    def mean(self) -> float:
        """The prior mean, shape / rate."""
        return self.shape / self.rate


#: Fixed (a number), learned under a given prior, or learned under the model's default (None).
type Concentration = float | Gamma | None


def as_concentration(name: str, value: object) -> Concentration:
    """Return the setting ``name`` as a concentration, or refuse it."""
    return value if value is None or isinstance(value, Gamma) else positive_number(name, value)
