"""Random designs, on which the screen is judged."""

from dataclasses import replace

import numpy as np

import bayesobs as bo
from bayesobs.analyses.case_studies import speed_designs, timing_designs
from bayesobs.models.design import Condition, Design

_KNOWN = ([], ["report_sd", "report_weber"], ["loss_sd"], ["mapping_scale", "mapping_exponent", "lapse"])


def varied_design(seed: int, trials: float | None = None) -> Design:
    """A timing or speed design with random noise, loss, frequencies, trials, knowledge and added conditions."""
    rng = np.random.default_rng(seed)
    base = speed_designs()["STD"] if rng.random() < 0.25 else timing_designs()["BSL"]
    first = base.conditions[str(rng.choice(list(base.conditions)))]
    noise, loss = (bo.Shape(shape.sd * 2 ** rng.uniform(-1, 1)) for shape in (first.observer.noise, first.observer.loss))
    observer, stimuli = replace(first.observer, noise=noise, loss=loss), first.stimuli
    conditions = {"main": Condition(observer, stimuli, 500, rng.dirichlet(np.full(len(stimuli), 2.0)))}
    if rng.random() < 0.4:
        conditions["noisy"] = Condition(replace(observer, noise=bo.Shape(min(2 * noise.sd, 0.9))), stimuli, 400)
    if rng.random() < 0.3:
        conditions["control"] = Condition(observer, stimuli[::2], 150, control=True)
    design = Design(
        conditions, protocol=str(rng.choice(["fit", "paper"])), window=False, known=_KNOWN[rng.integers(4)]
    )
    return design.with_trials(trials or round(200 * 25 ** rng.random()))
