"""What a design would and would not measure, parameter by parameter."""

import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from bayesobs.analyses.checks import Diagnosis, diagnose
from bayesobs.analyses.intervals import PROBABILITY, interval
from bayesobs.analyses.narrowing import LEAST_NARROWING, TRADE_OFF, narrowing, trade_offs
from bayesobs.analyses.scalars import Scalars
from bayesobs.models.fitted import Fitted

ERROR = "reconstruction_error"
_WELL_NARROWED, _WORTH_LISTING, _MOST_PAIRS = 0.6, 0.4, 5
_VERDICTS = {
    "unmeasured": "Cannot measure",
    "missed": "Would get wrong (the interval misses the truth)",
    "confounded": "Measures only together with another parameter",
    "weak": "Measures weakly",
    "measured": "Measures",
}


@dataclass(frozen=True, eq=False, repr=False)
class DesignReport:
    """Print it to read it."""

    parameters: pd.DataFrame
    """Each one's `reference`, `median`, interval, `bias`, `narrowing`, closest trade-off and `verdict`."""
    trade_offs: pd.DataFrame
    """The pairs of parameters whose draws are correlated, strongest first."""
    errors: pd.DataFrame
    """Each prior's reconstruction error, and its median under the hyperpriors alone."""
    predictions: pd.DataFrame
    """The outcome's mean and SD for each stimulus: the reference's, and the draws' median and interval."""
    diagnosis: Diagnosis

    @property
    def worst_prediction(self) -> float:
        """The largest gap between the draws' median and the reference, in mean or SD, in SDs."""
        table = self.predictions
        gaps = [(table[moment] - table[f"reference_{moment}"]).abs() for moment in ("mean", "sd")]
        # A choice that is all but certain has almost no SD.
        unit = table["reference_sd"].clip(lower=0.0 if "stimulus" in table else 0.25)
        return float((np.maximum(*gaps) / unit).max())

    def verdicts(self) -> str:
        """The report without its table."""
        lines = [
            f"{words}: {', '.join(names)}."
            for verdict, words in _VERDICTS.items()
            if len(names := self.parameters.index[self.parameters["verdict"] == verdict])
        ]
        if not self.diagnosis.converged:
            lines.insert(0, f"Not to be relied on: {'; '.join(self.diagnosis.convergence.problems())}.")
        if pairs := [f"{a} and {b} ({r:.2f})" for a, b, r in self.trade_offs.head(_MOST_PAIRS).to_numpy()]:
            lines.append(f"Strongest trade-offs: {'; '.join(pairs)}.")
        lines += [
            f"{str(name).replace(ERROR, 'Error of the prior')}: {row['median']:.3g} nat "
            f"({row['lower']:.3g} to {row['upper']:.3g}), against {row['without_data']:.3g} with no data."
            for name, row in self.errors.iterrows()
        ]
        lines.append(f"The draws predict the reference's means and SDs to {self.worst_prediction:.2f} of an SD.")
        return "\n".join(textwrap.fill(line, 110, subsequent_indent="  ") for line in lines)

    def __repr__(self) -> str:
        table = self.parameters.drop(columns="parameter")
        return f"{self.verdicts()}\n\n{table.to_string(float_format='{:.3g}'.format, na_rep='')}"


def identified(result: xr.DataTree) -> Fitted:
    fitted = Fitted(result)
    if "reference" not in result.children:
        raise ValueError("This result has no reference observer. Pass what `identify` returned.")
    return fitted


def beside_reference(fitted: Fitted, names: list[str]) -> tuple[Scalars, np.ndarray]:
    """Variables and their true values, or NaN. A shared value is set beside each of its references."""
    reference = fitted.result["reference"].to_dataset()
    pairs = {n: xr.broadcast(fitted.draws[n], reference.get(n, xr.DataArray(np.nan))) for n in names}
    drawn, true = (Scalars.of(fitted, names, xr.Dataset({n: pair[i] for n, pair in pairs.items()})) for i in (0, 1))
    return drawn, true.values[0, 0]


def design_report(result: xr.DataTree, probability: float = PROBABILITY) -> DesignReport:
    """Each parameter's bias, narrowing and trade-off in a result of `identify`, and its checks."""
    fitted = identified(result)
    pairs = trade_offs(result, _WORTH_LISTING)
    tables = _errors(fitted, probability), _predictions(result, probability)
    return DesignReport(_parameters(fitted, pairs, probability), pairs, *tables, diagnose(result))


def _closest(pairs: pd.DataFrame, fitted: Fitted) -> pd.DataFrame:
    """Each parameter's strongest trade-off. The noise has the same one in both its units."""
    both = pd.concat([pairs, pairs.rename(columns={"one": "other", "other": "one"})], ignore_index=True)
    units = ["noise_sd", "weber_fraction"][:: 1 if "noise_sd" in fitted.sources else -1]
    restated = both[both["one"].str.startswith(units[0])]
    both = pd.concat([both, restated.assign(one=restated["one"].str.replace(*units, n=1))], ignore_index=True)
    closest = both.sort_values("correlation", key=abs).groupby("one").last()
    return closest.rename(columns={"other": "trades_off_with"})


def _parameters(fitted: Fitted, pairs: pd.DataFrame, probability: float) -> pd.DataFrame:
    learnt = narrowing(fitted.result)[["parameter", "narrowing", "shift"]].join(_closest(pairs, fitted))
    names = [name for name in learnt["parameter"].unique() if not name.endswith("_tails")]
    drawn, true = beside_reference(fitted, names)
    lower, median, upper = interval(drawn.pooled, probability)
    table = drawn.labels[["parameter"]].assign(reference=true, median=median, lower=lower, upper=upper)
    own = table.index.where(table.index.isin(learnt.index), table["parameter"])
    learnt = learnt.reindex(own).set_axis(table.index)
    table = table.assign(bias=median - true).join(learnt[["narrowing", "trades_off_with", "correlation"]])
    # An interval cannot hold a truth at the end of what is allowed, such as no lapses, however near it comes.
    missed = np.maximum(lower - true, true - upper) > 0.1 * (upper - lower)
    findings = {
        "unmeasured": ~(table["narrowing"] >= LEAST_NARROWING) & (np.abs(learnt["shift"]) < 2),
        "missed": missed,
        "confounded": table["correlation"].abs() >= TRADE_OFF,
        "weak": table["narrowing"] < _WELL_NARROWED,
    }
    return table.assign(verdict=np.select(list(findings.values()), list(findings), "measured"))


def _errors(fitted: Fitted, probability: float) -> pd.DataFrame:
    if ERROR not in fitted.draws:
        return pd.DataFrame(columns=["median", "lower", "upper", "without_data"])
    after, before = (Scalars.of(each, [ERROR]) for each in (fitted, Fitted(fitted.result, "prior")))
    lower, median, upper = interval(after.pooled, probability)
    columns = {"median": median, "lower": lower, "upper": upper, "without_data": np.median(before.pooled, axis=0)}
    return pd.DataFrame(columns, after.labels.index)


def _predictions(result: xr.DataTree, probability: float) -> pd.DataFrame:
    if "predictive_check" not in result.children:
        raise ValueError("This result has no predictive check. Pass what `identify` returned.")
    check = result["predictive_check"].to_dataset()
    table = check.drop_dims(["chain", "draw"]).to_dataframe().reset_index(drop=True)
    for moment in "mean", "sd":
        lower, median, upper = interval(check[moment].values.reshape(-1, len(table)), probability)
        table = table.assign(**{moment: median, f"{moment}_lower": lower, f"{moment}_upper": upper})
    return table[["condition", *table.columns.drop("condition")]]
