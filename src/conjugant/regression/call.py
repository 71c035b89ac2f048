"""The call that makes a fit, as Python code."""

from typing import Any

from conjugant.presentation.export import call_text
from conjugant.regression.fit import Regression


def regress_call(
    fit: Regression, formula: str | None = None, data: str | None = None, /, **changes: Any
) -> str:
    """Return the call, with any other `formula`, code for the `data`, or options. None leaves an option out.

    What was given as an array is not kept, so its option's name stands for it.
    """
    model, weighting = fit.model, fit.model.weighting
    columns = {model.weights_option: weighting.weights}
    columns |= {"frequencies": weighting.frequencies, "cluster": model.cluster}
    options: dict[str, Any] = {"intercept": fit.design.intercept} if model.is_matrix else {}
    options |= {"prior": fit.prior, "family": model.family if model.likelihood else None, **columns}
    if model.imputing and fit.imputation_count:
        options |= {"missing": "impute", **model.imputing}
    options |= {"robust": model.robust or None, **changes}
    arrays = [name for name in columns if options[name] is True]
    rest = call_text("", **{name: value for name, value in options.items() if name not in arrays})[1:-1]
    first = [data or "X, y"] if model.is_matrix else [repr(formula or fit.formula), data or "data"]
    arguments = filter(None, [*first, rest, *(f"{name}={name}" for name in arrays)])
    return f"cj.{'regress_arrays' if model.is_matrix else 'regress'}({', '.join(arguments)})"
