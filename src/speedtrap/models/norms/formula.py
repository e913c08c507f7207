"""The algebra of the formulas that an RMS norm passes through, in whatever order it is written."""

from dataclasses import dataclass, replace

from speedtrap.models.norms import NotProved


@dataclass(frozen=True)
class Formula:
    """`scale * X**x * (offset + WEIGHT)**weight * (mean(X²) + eps)**variance`, the mean along each
    row."""

    scale: float = 1.0
    x: float = 0
    weight: float = 0
    variance: float = 0
    eps: float = 0.0
    offset: float = 0.0

    def __mul__(self, other: "Formula") -> "Formula":
        if self.variance and other.variance:
            raise NotProved("it multiplies two statistics of a row")
        return Formula(
            self.scale * other.scale,
            self.x + other.x,
            self.weight + other.weight,
            self.variance + other.variance,
            self.eps + other.eps,
            self.offset + other.offset,
        )

    def __pow__(self, power: float) -> "Formula":
        # sqrt(x²) is not x, and x / x is not 1 at zero: only the variance is always positive.
        if power not in (1, 2) and (self.x or self.weight or self.scale <= 0 or not power):
            raise NotProved(f"it raises its input or weight to the power {power}")
        powers = (self.x * power, self.weight * power, self.variance * power)
        return Formula(self.scale**power, *powers, self.eps, self.offset)

    def __add__(self, other: "Formula") -> "Formula":
        for term, constant in ((self, other), (other, self)):
            if term._is_multiple_of(Formula(variance=1)) and constant._is_multiple_of(ONE):
                return replace(term, eps=constant.scale / term.scale)
            if (term, constant) == (WEIGHT, ONE):
                return replace(term, offset=1.0)
        raise NotProved("it adds more than an epsilon to the mean square, or 1 to its weight")

    def row_mean(self) -> "Formula":
        if not self._is_multiple_of(Formula(x=2)):
            raise NotProved("it takes the mean of something other than the input's square")
        return Formula(self.scale, variance=1)

    def _is_multiple_of(self, other: "Formula") -> bool:
        return replace(self, scale=other.scale) == other


ONE, INPUT, WEIGHT = Formula(), Formula(x=1), Formula(weight=1)


def normalised(eps: float, weighted: bool, offset: float = 0.0) -> Formula:
    return Formula(x=1, weight=int(weighted), variance=-0.5, eps=eps, offset=offset)
