"""Observers from anywhere in the region that fits and designs may visit."""

import numpy as np

from bayesobs.models.components import LatticePrior, Mapping, ReportNoise, Shape
from bayesobs.models.observer import Observer
from bayesobs.ops.shapes import least_kurtosis

RANGES = [(0.494, 1.2), (0.5, 12.0), (450.0, 975.0)]


def random_observer(rng, *, least_loss_sd=0.05, plain=False):
    """`plain` keeps a prior, and the loss in internal space."""

    def spread(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def shape(low, high):
        skew = rng.uniform(-1.5, 1.5)
        moments = (skew, rng.uniform(least_kurtosis(skew), 6)) if rng.random() < 0.6 else ()
        return Shape(spread(low, high), *moments)

    def mapping():
        scale = rng.choice([0.0, np.inf, span[1] * spread(1e-3, 10)], p=[0.1, 0.1, 0.8])
        return Mapping(span, scale, spread(0.5, 2) if rng.random() < 0.6 else 1.0)

    span = RANGES[rng.integers(len(RANGES))]
    weights = np.exp(rng.uniform(-rng.choice([1, 12]), 0, rng.choice([15, 25])))
    prior = LatticePrior(weights, span, None if rng.random() < 0.5 else rng.uniform(0.2, 1))
    return Observer(
        mapping=mapping(),
        noise=shape(0.03, 1),
        likelihood=shape(0.03, 1) if rng.random() < 0.3 else None,
        prior=prior if plain or rng.random() < 0.9 else None,
        loss=shape(least_loss_sd, 3),
        loss_mapping=None if plain or rng.random() < 0.8 else mapping(),
        report=ReportNoise(
            span[1] * spread(1e-3, 0.1), rng.uniform(0.01, 0.4), span[0] * rng.normal(0, 0.05), spread(0.8, 1.25)
        ),
        lapse=rng.uniform(0, 0.2),
        outlier=spread(1e-4, 0.05),
    )


def simulated(observer, rng, count):
    """Responses, and their stimuli from across the range."""
    stimulus = np.exp(rng.uniform(*np.log(observer.mapping.stimulus_range), count))
    return observer.simulate(stimulus, rng)["response"].to_numpy(copy=True), stimulus
