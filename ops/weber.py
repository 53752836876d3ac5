"""s f′(s), the internal width of one Weber unit: a Weber fraction times this is an SD in internal space."""

from typing import Any

from bayesobs.ops.elementary import log
from bayesobs.ops.jit import Floats, Ints, kernel
from bayesobs.ops.kernel_op import apply_to_each
from bayesobs.ops.mapping import make_mapping, rate, scale_slope


@kernel
def _weber_units(
    rows: Floats,
    settings: Floats,
    data: Floats,
    order: Ints,
    starts: Ints,
    weights: Floats,
    values: Floats,
    gradient: Floats,
) -> None:
    for c in range(len(rows)):
        mapping = make_mapping(rows[c, 0], rows[c, 1], settings[0], settings[1])
        values[c], _, by_scale, by_exponent = rate(mapping, log(settings[2]))
        if len(weights) > 0:
            d_log = weights[c if len(weights) > 1 else 0] * values[c]
            gradient[c, 0] += scale_slope(rows[c, 0], d_log * by_scale)
            gradient[c, 1] += d_log * by_exponent


def weber_units(mappings: Any, settings: Any) -> Any:
    """For rows of (s0, d), arrays or tensors, and settings (low, high, stimulus)."""
    return apply_to_each(_weber_units, mappings, settings)
