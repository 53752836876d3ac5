import pickle
import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import vectorize_graph

from bayesobs.ops.kernel_op import KernelOp, apply, run
from bayesobs.ops.shapes import unit_mixtures
from bayesobs.ops.two_tone import two_tone_logp

ROWS = np.array([[0.3, 0.2, 0.1, 1.0, 0.0, 1.5, 0.05, 0.02], [0.5, 0.1, 0.0, 0.7, 0.2, 1.0, 0.0, 0.1]])
DATA = np.array([[0.1, -0.4, 0.3, 0.9, 0.0], [0.2, -0.5, 0.1, 1.0, 0.3], [1.0, 0.0, 0.0, 1.0, 0.0]])
FIXED = (np.empty(0), DATA, np.array([4, 0, 2, 1, 3]), np.array([0, 2, 5]))
WEIGHTS = np.array([0.5, -1.0, 2.0, 0.0, 1.5])
BATCH = np.array([ROWS, 1.1 * ROWS, 0.8 * ROWS])


def expected(rows, weights):
    return run(two_tone_logp, rows, *FIXED, weights)


@pytest.fixture
def graph():
    rows = pt.matrix("rows")
    return rows, apply(two_tone_logp, rows, *FIXED)


def test_a_sum_and_its_gradient_run_the_kernel_once(graph):
    rows, values = graph
    function = pytensor.function([rows], [values.sum(), pt.grad(values.sum(), rows)])
    assert sum(isinstance(node.op, KernelOp) for node in function.maker.fgraph.apply_nodes) == 1
    for copy in (function, pickle.loads(pickle.dumps(function))):
        total, gradient = copy(np.asfortranarray(ROWS))
        assert total == pytest.approx(expected(ROWS, [1.0])[0].sum())
        np.testing.assert_allclose(gradient, expected(ROWS, [1.0])[1])
    with pytest.raises(ValueError, match="no longer match"):
        function(ROWS[:1])


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
def test_a_vectorised_graph_has_each_members_values_and_gradient(graph, mode):
    if mode == "JAX":
        pytest.importorskip("jax")
    rows, values = graph
    batch = pt.tensor3("batch")
    many = vectorize_graph(values, {rows: batch})
    found = pytensor.function([batch], [many, pt.grad((many * WEIGHTS).sum(), batch)], mode=mode)(BATCH)
    for part in range(2):
        np.testing.assert_allclose(found[part], [expected(member, WEIGHTS)[part] for member in BATCH])


@pytest.mark.parametrize("weights", [WEIGHTS, np.full(5, -2.0)])
def test_jax_differentiates_the_op_under_vmap_and_pmap(graph, weights):
    jax = pytest.importorskip("jax")
    from pymc.sampling.jax import get_jaxified_graph

    values = get_jaxified_graph([graph[0]], [graph[1]])
    gradient = jax.grad(lambda rows: values(rows)[0] @ weights)
    wanted = np.array([expected(member, weights)[1] for member in BATCH])
    np.testing.assert_allclose(jax.jit(gradient)(ROWS), wanted[0], rtol=1e-12)
    np.testing.assert_allclose(jax.jit(jax.vmap(gradient))(BATCH), wanted, rtol=1e-12)
    np.testing.assert_allclose(jax.pmap(gradient)(BATCH[:1]), wanted[:1], rtol=1e-12)


def test_jax_runs_a_kernel_that_has_no_data():
    pytest.importorskip("jax")
    skew = pt.scalar("skew")
    mixture = unit_mixtures(skew, 1.0)
    found, slope = pytensor.function([skew], [mixture, pt.grad(mixture[0, 2], skew)], mode="JAX")(0.4)
    np.testing.assert_allclose(found, unit_mixtures(0.4, 1.0))
    rise = unit_mixtures(0.4 + 1e-6, 1.0) - unit_mixtures(0.4 - 1e-6, 1.0)
    assert slope == pytest.approx(rise[0, 2] / 2e-6, rel=1e-6)


NUMPYRO_RUN = """
import sys
import pymc as pm
from bayesobs.ops.shapes import unit_mixtures

with pm.Model() as model:
    skew = pm.Uniform("skew", -1, 1)
    w1, w2, m1, m2, s1, s2 = unit_mixtures(skew, 1.0)[0]
    pm.Normal("third", w1 * m1 * (m1**2 + 3 * s1**2) + w2 * m2 * (m2**2 + 3 * s2**2), 0.05, observed=0.4)
    assert "jax" not in sys.modules
    result = pm.sample(200, tune=100, chains=2, nuts_sampler="numpyro", progressbar=False, random_seed=1)
print(float(result.posterior["skew"].mean()), float(result.posterior["skew"].std()))
"""


def test_numpyro_samples_a_model_built_before_jax_was_imported():
    pytest.importorskip("numpyro")
    done = subprocess.run([sys.executable, "-c", NUMPYRO_RUN], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert [float(word) for word in done.stdout.split()[-2:]] == pytest.approx([0.4, 0.05], abs=0.015)
