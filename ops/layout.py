"""How one estimation observer is laid out in a kernel's row.

A row holds `COLUMNS`; then the noise, likelihood and loss mixtures, each as weights, means and SDs in
units of its own `*_sd` column; then the prior's log weights, which need not be normalised.
"""

import math
from typing import NamedTuple

from bayesobs.ops.jit import Floats, inline, step
from bayesobs.ops.mapping import Mapping, lattice, make_mapping

COLUMNS = (
    "mapping_scale",
    "mapping_exponent",
    "loss_scale",
    "loss_exponent",
    "noise_sd",
    "likelihood_sd",
    "loss_sd",
    "report_sd",
    "report_weber",
    "report_shift",
    "report_gain",
    "lapse",
    "outlier",
    "measurement",  # Added to every x whose estimate is asked for, which gives that estimate a slope in x.
    "prior_low",
    "prior_high",
    "prior_reach",
    "prior_margin",
)
SCALE, EXPONENT, LOSS_SCALE, LOSS_EXPONENT, NOISE_SD, LIKELIHOOD_SD, LOSS_SD = range(7)
REPORT_SD, REPORT_WEBER, SHIFT, REPORT_GAIN, LAPSE, OUTLIER, MEASUREMENT, EXTENT = range(7, 15)
MIXTURES = len(COLUMNS)
MAX_COMPONENTS = 1032  # Of the expected loss: prior × likelihood × loss. Not a power of two, for the cache's sake.


class Structure(NamedTuple):
    """What every row of one call shares. With the quantity asked for, these are the kernel's settings."""

    low: float
    high: float
    noise_components: int = 1
    likelihood_components: int = 1
    loss_components: int = 1
    has_prior: bool = True
    has_loss_mapping: bool = False
    refinement: float = 1.0


class Span(NamedTuple):
    """Where a mixture lies in a row."""

    sd_column: int
    start: int
    size: int


class Cell(NamedTuple):
    """What follows from a row."""

    mapping: Mapping
    loss_mapping: Mapping
    noise: Span
    likelihood: Span
    loss: Span
    weights_start: int
    lattice_size: int
    first: float
    spacing: float
    log_total_weight: float
    low: float
    high: float
    has_prior: bool
    has_loss_mapping: bool
    refinement: float


@step
def read_cell(row: Floats, settings: Floats) -> Cell:
    low, high = settings[0], settings[1]
    noise = Span(NOISE_SD, MIXTURES, int(settings[2]))
    likelihood = Span(LIKELIHOOD_SD, noise.start + 3 * noise.size, int(settings[3]))
    loss = Span(LOSS_SD, likelihood.start + 3 * likelihood.size, int(settings[4]))
    start = loss.start + 3 * loss.size
    mapping = make_mapping(row[SCALE], row[EXPONENT], low, high)
    first, spacing = lattice(mapping, row[EXTENT:MIXTURES], len(row) - start)
    largest, total = -math.inf, 0.0
    for m in range(start, len(row)):
        largest = max(largest, row[m])
    for m in range(start, len(row)):
        total += math.exp(row[m] - largest)
    return Cell(
        mapping,
        make_mapping(row[LOSS_SCALE], row[LOSS_EXPONENT], low, high),
        noise,
        likelihood,
        loss,
        start,
        len(row) - start,
        first,
        spacing,
        largest + math.log(total),
        low,
        high,
        settings[5] > 0.0,
        settings[6] > 0.0,
        settings[7],
    )


@step
def is_observer(row: Floats, cell: Cell) -> bool:
    """Whether a row describes an observer. A sampler's first steps can propose anything."""
    valid = 0.0 <= row[LAPSE] <= 1.0 and 0.0 <= row[OUTLIER] <= 1.0 and 1e-9 < cell.spacing < 1e9
    valid &= 2 <= cell.lattice_size * cell.likelihood.size * cell.loss.size <= MAX_COMPONENTS
    valid &= math.isfinite(cell.log_total_weight + cell.mapping.floor + cell.loss_mapping.floor)
    valid &= row[EXPONENT] > 0.0 and row[LOSS_EXPONENT] > 0.0
    for column in range(NOISE_SD, LOSS_SD + 1):
        valid &= 1e-12 < row[column] < 1e12
    for column in range(REPORT_SD, cell.weights_start):
        valid &= abs(row[column]) < 1e100
    return valid


@inline
def log_prior_weight(row: Floats, cell: Cell, m: int) -> float:
    return max(row[cell.weights_start + m] - cell.log_total_weight, -1e6)


@inline
def component(row: Floats, span: Span, i: int) -> tuple[float, float, float]:
    """The weight, mean and SD of a mixture's component."""
    scale, at = row[span.sd_column], span.start + i
    return row[at], scale * row[at + span.size], scale * row[at + 2 * span.size]


@step
def component_pullback(
    row: Floats, gradient: Floats, span: Span, i: int, d_log_weight: float, d_mean: float, d_sd: float
) -> None:
    scale, at = row[span.sd_column], span.start + i
    gradient[at] += d_log_weight / row[at]
    gradient[at + span.size] += scale * d_mean
    gradient[at + 2 * span.size] += scale * d_sd
    gradient[span.sd_column] += row[at + span.size] * d_mean + row[at + 2 * span.size] * d_sd
