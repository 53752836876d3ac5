import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_observers import random_observer, simulated

from bayesobs import ops
from bayesobs.models.components import Mapping
from bayesobs.ops import estimation, layout, responses
from bayesobs.ops.kernel_op import run
from bayesobs.ops.weber import weber_units

RNG = np.random.default_rng(0)
FIXED = {"stimulus_range": (0.5, 12.0), "refinement": 3.0}  # So that finite differences see no quadrature error.
FREE = {
    "mapping_scale": 0.5,
    "mapping_exponent": 1.2,
    "noise_sd": 0.2,
    "likelihood_sd": 0.25,
    "loss_sd": 0.6,
    "report_sd": 0.3,
    "report_weber": 0.15,
    "report_shift": 0.05,
    "report_gain": 0.95,
    "lapse": 0.05,
    "outlier": 0.01,
    "prior_weights": RNG.dirichlet(np.full(15, 2.0)),
}
VARIANTS = {
    "gaussian": {},
    "shapes": {"noise_shape": (0.5, 1.0), "loss_shape": (-0.3, 2.0), "likelihood_shape": (0.2, -0.2)},
    "narrow loss": {"loss_sd": 0.05},
    "loss mapping": {"loss_scale": 5.0, "loss_exponent": 0.9, "loss_shape": (0.3, 1.0)},
    "no prior": {"prior_weights": None, "noise_shape": (0.5, 1.0)},
    "no prior, task loss": {"prior_weights": None, "loss_scale": np.inf},
}
STIMULUS = RNG.uniform(0.5, 12, 30)
RESPONSE, X = STIMULUS * RNG.lognormal(0, 0.2, 30), RNG.uniform(-1.6, 1.5, 9)


def make_grid(windowed):
    abscissae, widths = np.polynomial.legendre.leggauss(25)
    stimuli, nodes = np.repeat([0.5, 1.0, 4.0, 7.0, 12.0], 25), np.tile(6.5 + 6 * abscissae, 5)
    return np.array([stimuli, nodes, np.exp(-np.abs(nodes - stimuli)), windowed * np.tile(6 * widths, 5)])


QUANTITIES = {
    "estimate": (estimation.ESTIMATE, X[None]),
    "trials": (estimation.LOG_DENSITY, np.array([STIMULUS, RESPONSE])),
    "grid": (estimation.EXPECTED_LOG_DENSITY, make_grid(False)),
    "window": (estimation.EXPECTED_LOG_DENSITY, make_grid(True)),
}
generators = st.integers(0, 2**32).map(np.random.default_rng)


def evaluate(observer, data, weights=(1.0,), quantity=estimation.LOG_DENSITY, rows=None):
    rows, count = observer.rows if rows is None else rows, len(data[0])
    return run(estimation.observe, rows, observer.asking(quantity), data, np.arange(count), [0, count], weights)


def central_differences(function, point, step=1e-6):
    return np.array([function(point + h) - function(point - h) for h in step * np.eye(len(point))]) / (2 * step)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("name", QUANTITIES)
def test_the_kernels_gradient(variant, name):
    observer, (quantity, data) = ops.observers(**FIXED, **FREE | VARIANTS[variant]), QUANTITIES[name]
    weights = np.random.default_rng(1).random(data.shape[1])
    found = evaluate(observer, data, weights, quantity)[1][0]
    expected = central_differences(
        lambda row: evaluate(observer, data, (), quantity, row[None])[0] @ weights, observer.rows[0]
    )
    expected[layout.EXTENT : layout.MIXTURES] = 0.0  # The lattice's extent is not a parameter.
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=2e-4)


def objective(vector, **changes):
    """Every public function at once, on arrays or tensors."""
    names = [name for name in FREE if name != "prior_weights"]
    free = {name: vector[i] for i, name in enumerate(names)}
    free |= {"noise_shape": (vector[11], vector[12]), "loss_shape": (vector[13], vector[14])}
    observer = ops.observers(**FIXED, **free | {"prior_weights": vector[17:]} | changes)
    return (
        (np.linspace(0.5, 2, 30) * ops.response_logp(observer, RESPONSE, STIMULUS)).sum()
        + ops.expected_logp(observer, make_grid(True), [0, 125]).sum()
        + 10 * ops.optimal_estimate(observer, vector[15:17]).sum()
    )


def test_gradients_through_pytensor():
    def both(vector):
        return objective(vector) + objective(vector, prior_weights=None, loss_scale=10 * vector[0])

    vector = pt.vector(shape=(32,))
    total = both(vector)
    function = pytensor.function([vector], [total, pt.grad(total, vector)], mode="NUMBA")
    *scalars, weights = FREE.values()
    for moments in ([0.5, 1.0, -0.3, 2.0], [0.0, 1e-3, 0.0, -1e-3], [1e-3, -1e-3, -1e-3, 1e-3]):
        point = np.array([*scalars, *moments, -0.4, 0.7, *weights])
        value, gradient = function(point)
        assert value == pytest.approx(both(point), rel=1e-10)
        np.testing.assert_allclose(gradient, central_differences(both, point), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("windowed", [False, True])
def test_the_expected_log_density_is_the_trials_weighted_sum(windowed):
    observer, grid = ops.observers(**FIXED, **FREE), make_grid(windowed)
    logp = ops.response_logp(observer, grid[1], grid[0]).reshape(5, 25)
    if windowed:
        logp -= np.log((np.exp(logp) * grid[3].reshape(5, 25)).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(ops.expected_logp(observer, grid, [0, 125]), grid[2] * logp.ravel(), atol=1e-4)


def test_each_trial_goes_to_its_cells_observer():
    sds, cell = np.array([0.1, 0.2, 0.4]), np.arange(30) % 2 * 2
    found = ops.response_logp(ops.observers(**FIXED, **FREE | {"noise_sd": sds}), RESPONSE, STIMULUS, cell)
    for c in (0, 2):
        own = ops.observers(**FIXED, **FREE | {"noise_sd": sds[c]})
        np.testing.assert_allclose(found[cell == c], ops.response_logp(own, RESPONSE[cell == c], STIMULUS[cell == c]))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(generators)
def test_refinement_changes_little_and_gradients_are_finite(rng):
    observer = random_observer(rng)
    response, stimulus = simulated(observer, rng, 1000)
    response[:3] = -1e9, 0.0, 1e200
    results = []
    for refinement in (1.0, 2.5):
        form = observer.kernel_form
        form = ops.Observers(form.rows, np.array(layout.Structure(*form.settings)._replace(refinement=refinement)))
        results.append(evaluate(form, [stimulus, response]))
    assert all(np.isfinite(part).all() for result in results for part in result)
    assert abs(results[0][0].sum() - results[1][0].sum()) < 0.1


@pytest.mark.parametrize("quantity", [estimation.LOG_DENSITY, estimation.EXPECTED_LOG_DENSITY])
@pytest.mark.parametrize("wild", [-40.0, 1e9])
def test_a_response_that_nothing_explains_pulls_on_nothing(quantity, wild):
    observer = ops.observers(**FIXED, **FREE | {"outlier": 0.0, "report_weber": 0.0})
    data = np.array([[2.0, 2.0], [2.5, wild], [1.0, 1.0], [0.0, 0.0]])
    with_it, without = (evaluate(observer, data, [1.0, weight], quantity)[1][0] for weight in (1.0, 0.0))
    np.testing.assert_allclose(np.delete(with_it - without, layout.OUTLIER), 0, atol=1e-6)


def path_defect(rng, loss_sd):
    """The change in log likelihood between two nearby observers, less the gradient's line integral."""
    place = np.linspace(-1.5, 1.5, 15)
    free = FREE | {"prior_weights": np.exp(-8 * (np.abs(place) - 0.7) ** 2), "loss_sd": loss_sd}
    shapes = {"noise_shape": (0.4, 2.0)} if rng.random() < 0.5 else {}

    def nearby():
        moved = {
            name: value * rng.lognormal(0, 0.5 if np.ndim(value) else 0.1, np.shape(value))
            for name, value in free.items()
        }
        return ops.observers(stimulus_range=(0.5, 12.0), **moved, **shapes)

    start, end = nearby(), nearby()
    stimulus = rng.choice([0.5, 1, 2, 4, 8, 12.0], 500)
    data = [stimulus, responses.arranged_draws(start, rng, stimulus, np.arange(500), [0, 500])]
    step, (abscissae, widths) = end.rows - start.rows, np.polynomial.legendre.leggauss(24)
    slopes = [np.vdot(evaluate(start, data, rows=start.rows + u * step)[1], step) for u in (abscissae + 1) / 2]
    return evaluate(end, data)[0].sum() - evaluate(start, data)[0].sum() - widths @ slopes / 2


def test_the_gradient_integrates_to_the_change_along_a_path():
    rng = np.random.default_rng(0)
    defects = np.abs([path_defect(rng, loss_sd) for loss_sd in np.geomspace(0.05, 1.5, 200)])
    assert np.mean(defects < 0.02) >= 0.99


def test_weber_units_and_their_gradient():
    rows, weights = np.array([[0.35, 1.0], [4.0, 0.7]]), np.array([1.0, -2.0])
    where = np.array([0.5, 12.0, 2.0])
    np.testing.assert_allclose(weber_units(rows, where), [Mapping((0.5, 12), *row).weber_unit(2.0) for row in rows])
    symbol = pt.matrix()
    slope = pt.grad(weber_units(symbol, where) @ weights, symbol).eval({symbol: rows}, mode="FAST_COMPILE")
    expected = central_differences(lambda v: weber_units(v.reshape(2, 2), where) @ weights, rows.ravel())
    np.testing.assert_allclose(slope.ravel(), expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise_sd": -0.1}, "noise_sd must lie between"),
        ({"lapse": [0.1, np.nan]}, "lapse must lie between"),
        ({"report_sd": "small"}, "report_sd must be an array of numbers"),
        ({"prior_weights": [0.0, 0.0]}, "prior_weights"),
        ({"prior_weights": [1.0, -1.0]}, "prior_weights"),
        ({"prior_range": (3.0, 1.0)}, "prior_range"),
        ({"loss_shape": [0.5, 1.0]}, "loss_shape must be a tuple"),
        ({"noise_shape": (2.0, 1.0)}, "noise_shape skew"),
        ({"noise_sd": [0.1, 0.2], "loss_sd": [1.0, 2.0, 3.0]}, "one entry per cell"),
        ({"noise_sd": [0.1, 0.2]}, "pass cell="),
    ],
)
def test_bad_parameters_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        ops.response_logp(ops.observers(**FIXED, **FREE | changes), RESPONSE, STIMULUS)


def test_a_ragged_grid_is_refused():
    with pytest.raises(ValueError, match="same responses"):
        ops.expected_logp(ops.observers(**FIXED, **FREE), make_grid(False)[:, :-1], [0, 124])


def test_the_namespace_loads_nothing_until_used():
    script = "import sys, bayesobs.ops; sys.exit('bayesobs.ops.responses' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    assert all(callable(getattr(ops, name)) for name in ops.__all__)
