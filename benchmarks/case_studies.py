"""How the timing study's ranking depends on what the paper leaves open, for docs/case-studies.md."""

import warnings
from dataclasses import replace

import numpy as np
from scipy import ndimage

import bayesobs as bo
from bayesobs.analyses.case_studies import speed_designs, timing_designs

SHORT_CHAINS = {"seed": 1, "chains": 2, "tune": 150, "draws": 300, "progressbar": False}


def changed(design, window=None, blur=0.0):
    """With another window, or with priors blurred by so many lattice spacings."""
    conditions = dict(design.conditions)
    for name, condition in conditions.items() if blur else ():
        prior = condition.observer.prior
        prior = replace(prior, weights=ndimage.gaussian_filter1d(np.array(prior.weights), blur))
        conditions[name] = replace(condition, observer=replace(condition.observer, prior=prior))
    return bo.Design(conditions, protocol="paper", window=window, known=design.assumptions.known, prior_by="condition")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bo.ConvergenceWarning)
    readings = {
        "literal units": lambda name: timing_designs("literal")[name],
        "all responses": lambda name: changed(timing_designs()[name], window=False),
        "smoother priors": lambda name: changed(timing_designs()[name], blur=1.5),
    }
    for reading, design in readings.items():
        results = {name: bo.identify(design(name), **SHORT_CHAINS) for name in ("BSL", "SRT", "MAP", "MTR")}
        print(reading, bo.compare_designs(results, prior="Short").round(2), sep="\n", flush=True)
    speed = {f"{name}, literal units": design for name, design in speed_designs("literal").items()}
    uncoupled = speed_designs()["UNC"]
    wider = uncoupled.assumptions.parameters | {"prior_weights": bo.Param(bounds=(np.exp(-24), 1.0))}
    speed["UNC, log weights from -24"] = bo.Design(uncoupled.conditions, protocol="paper", **wider)
    for name, design in speed.items():
        table = bo.design_report(bo.identify(design, **SHORT_CHAINS)).parameters
        shown = table.filter(regex="prior_power|prior_knee|mapping_scale|likelihood_sd", axis=0)
        print(name, shown[["reference", "median", "lower", "upper"]].round(2), sep="\n", flush=True)
