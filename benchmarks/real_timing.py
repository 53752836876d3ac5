"""Default fits of the public timing data sets, for docs/real-data.md."""

from functools import partial

import kept_fits
import numpy as np

import bayesobs as bo

SHOWN = r"^(?:weber_fraction|report_weber|report_shift|prior_mean|prior_sd|loss_skew)(?:_group)?(?:\[|$)"


def acerbi(arguments, subjects):
    trials = bo.read_trials(arguments.data / "acerbi2012_timing.csv")
    return trials[(trials["analysed"] == 1) & trials["subject"].isin(subjects)]


def fit(label, trials, arguments, prior_by="block", **options):
    model = partial(bo.EstimationModel, trials, prior_by=prior_by, drop_invalid=True, **options)
    result = kept_fits.fit(label, model, arguments)
    table = bo.summary(result, subjects=False).filter(regex=SHOWN, axis=0)
    print(table[["median", "lower", "upper"]].round(3).to_string(header=False), flush=True)
    return result


def subjects(arguments):
    for subject in arguments.only or (1, 5, 11, 17, 20):
        fit(f"acerbi {subject}", acerbi(arguments, [int(subject)]), arguments)


def milliseconds(arguments):
    trials = acerbi(arguments, [11])
    scaled = trials.assign(stimulus=1000 * trials["stimulus"], response=1000 * trials["response"])
    seconds, other = fit("acerbi 11", trials, arguments), fit("acerbi 11 ms", scaled, arguments)
    for name, unit in {"weber_fraction": 1, "prior_mean": 1000, "prior_sd": 1000}.items():
        one, two = seconds.posterior[name], other.posterior[name] / unit
        print(f"{name}: medians differ by {float(np.abs(one.median() - two.median()) / one.std()):.2f} SD")


def first_group(arguments):
    fit("acerbi 1-4", acerbi(arguments, range(1, 5)), arguments)


def skewed_feedback(arguments):
    trials, variants = acerbi(arguments, range(5, 11)), {"default": {}, "skewed": {"loss_skew": "free"}}
    results = {n: fit(f"acerbi 5-10 {n}", trials, arguments, **variants[n]) for n in arguments.only or variants}
    if len(results) > 1:
        kept_fits.rank(results)


def ren(arguments):
    fit("ren", bo.read_trials(arguments.data / "ren2021_timing.csv"), arguments, ["condition", "block"])


if __name__ == "__main__":
    kept_fits.main(__doc__, subjects, milliseconds, first_group, skewed_feedback, ren)
