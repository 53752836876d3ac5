"""From an estimate to a response: report noise, and the outliers that no observer made."""

import math

from bayesobs.ops.jit import Floats, inline
from bayesobs.ops.layout import REPORT_GAIN, REPORT_SD, REPORT_WEBER, SHIFT, Cell

# Outliers follow Student's t, centred on the stimulus range, with a third of its top as the scale.
OUTLIER_DEGREES = 5.0
_OUTLIER_PEAK = 8.0 / (3.0 * math.pi * math.sqrt(OUTLIER_DEGREES))
# Keeps a density for estimates of exactly zero when ρ0 = 0. In units of the least stimulus.
_LEAST_SD = 1e-6


@inline
def report(row: Floats, cell: Cell, s: float) -> tuple[float, float]:
    """The mean and SD of the response to an estimate s."""
    variance = row[REPORT_SD] ** 2 + (row[REPORT_WEBER] * s) ** 2 + (_LEAST_SD * cell.low) ** 2
    return row[REPORT_GAIN] * s + row[SHIFT], math.sqrt(variance)


@inline
def report_pullback(row: Floats, gradient: Floats, s: float, sd: float, d_mean: float, d_log_sd: float) -> float:
    """Returns the derivative with respect to s."""
    d_half_variance = d_log_sd / (sd * sd)
    gradient[SHIFT] += d_mean
    gradient[REPORT_GAIN] += d_mean * s
    gradient[REPORT_SD] += d_half_variance * row[REPORT_SD]
    gradient[REPORT_WEBER] += d_half_variance * row[REPORT_WEBER] * s * s
    return d_mean * row[REPORT_GAIN] + d_half_variance * row[REPORT_WEBER] ** 2 * s


@inline
def outlier_centre_scale(cell: Cell) -> tuple[float, float]:
    return 0.5 * (cell.low + cell.high), cell.high / 3.0


@inline
def outlier_density(cell: Cell, response: float) -> float:
    centre, scale = outlier_centre_scale(cell)
    z = (response - centre) / scale
    root = 1.0 + z * z / OUTLIER_DEGREES
    return _OUTLIER_PEAK / (scale * root * root * root)
