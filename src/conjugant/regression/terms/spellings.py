"""Calls as people type them from R and patsy. Each becomes ours, or is refused with our spelling."""

from collections.abc import Callable
from typing import NoReturn

from conjugant.errors import FormulaError
from conjugant.expressions import Call, Constant, Name, Node, rewrite, unparse

# The foreign functions that take no column after their first comma.
FOREIGN_WITH_OPTIONS = ("factor", "relevel", "ns", "Treatment")

_SYNONYMS = {
    **dict.fromkeys(["as.numeric", "as.double"], "I"),
    **dict.fromkeys(["pmax", "maximum"], "max"),
    **dict.fromkeys(["pmin", "minimum"], "min"),
}
_ADVICE = {
    **dict.fromkeys(["ordered", "as.ordered"], "For levels in an order, write C(x, levels=['low', 'high'])."),
    **dict.fromkeys(["ifelse", "where"], "A comparison is 0 or 1, so write I(x > 5) or I((x > 5) * z)."),
    **dict.fromkeys(["cr", "rcs"], "For a natural cubic spline with 4 columns, write spline(x, 4)."),
    **dict.fromkeys(["te", "ti"], "For a surface, write spline(x, 4) * spline(z, 4)."),
    "cc": "For a curve that repeats, write fourier(x, period, 3).",
    "cut": "For a curve, write spline(x, 4); for steps, I(x > 5) + I(x > 10).",
    "interaction": "For every combination of two factors, write a:b.",
    "standardize": "Write scale(x), whose sd divides by n - 1.",
    "mi": "To impute a column's missing cells, write it plainly and pass missing='impute'.",
    "Q": "Put a name with spaces or signs in backticks.",
    "Error": "For repeated measures, write a multilevel term such as (1 | subject).",
}
_TREATMENT = ("Treatment", "contr.treatment")


def in_our_spelling(node: Node) -> Node:
    """Return a variable with each of R's and patsy's calls replaced by the one that means the same here."""
    return rewrite(node, _translated)


def events_and_trials(response: Node) -> tuple[Node, str | None]:
    """Return `k` and the column `n` for the response `cbind(k, n - k)`. Any other response has no trials."""
    match response:
        case Call("cbind", (events, Call("+", (Name(trials), Call("-", (subtracted,))))), ()) if (
            events == subtracted
        ):
            return events, trials
        case Call("cbind"):
            _refuse(
                response,
                "For events and failures, give the rows a column n that is their sum, and write k ~ ... with "
                "family='binomial' and trials='n'. For several responses, fit each by itself.",
            )
    return response, None


def _translated(node: Node) -> Node:
    if not isinstance(node, Call):
        return node
    if node.function in _ADVICE:
        _refuse(node, _ADVICE[node.function])
    if node.function in _SYNONYMS:
        return Call(_SYNONYMS[node.function], node.arguments, node.keywords)
    return _TRANSLATIONS[node.function](node) if node.function in _TRANSLATIONS else node


def _refuse(call: Call, advice: str) -> NoReturn:
    raise FormulaError(f"{unparse(call)} is not understood here. {advice}")


def _bound(call: Call, advice: str, *places: str, named: tuple[str, ...] = ()) -> dict[str, Node]:
    """Return a call's arguments by name. The first of its `places` must be filled."""
    given, keywords = dict(zip(places, call.arguments, strict=False)), dict(call.keywords)
    is_known = len(call.arguments) <= len(places) and set(keywords) <= {*places, *named} - set(given)
    if not is_known or places[0] not in given | keywords:
        _refuse(call, advice)
    return given | keywords


def _factor(call: Call) -> Node:
    options = _bound(call, "Write C(x), or C(x, levels=['low', 'high']) to order its levels.", "x", "levels")
    return _as_factor(options.pop("x"), options)


def _as_factor(inner: Node, options: dict[str, Node]) -> Node:
    if isinstance(inner, Call) and inner.function == "C":
        return Call("C", inner.arguments, tuple((dict(inner.keywords) | options).items()))
    return Call("C", (inner,), tuple(options.items()))


def _relevel(call: Call) -> Node:
    advice = "Name the reference level in quotes, as in C(x, reference='b')."
    options = _bound(call, advice, "x", "ref")
    # R takes a number for a position among the levels, which people mistake for a label.
    if not isinstance(reference := options.get("ref"), Constant) or not isinstance(reference.value, str):
        _refuse(call, advice)
    return _as_factor(options["x"], {"reference": reference})


def _coded_factor(call: Call) -> Node:
    """Return `C(x, Treatment("a"))` as `C(x, reference="a")`. Our own options stay as they are."""
    options, arguments = dict(call.keywords), call.arguments
    coding = options.pop("contrast", None)
    if coding is None and len(arguments) == 2:
        coding, arguments = arguments[1], arguments[:1]
    name = coding.name if isinstance(coding, Name) else coding.function if isinstance(coding, Call) else "c"
    if name in ("c", "[]"):
        return call
    advice = (
        "Each level is compared with a reference, as in C(x, reference='b'). For other comparisons, use the "
        "fit's means and contrasts."
    )
    if name not in _TREATMENT or len(arguments) != 1:
        _refuse(call, advice)
    if isinstance(coding, Call) and (coding.arguments or coding.keywords):
        if name != "Treatment":
            _refuse(call, advice)
        options |= _bound(coding, advice, "reference")
    return _as_factor(arguments[0], options)


def _spline(call: Call) -> Node:
    ours = "spline" if call.function == "ns" else "bs"
    advice = f"Write {ours}(x, 4), or {ours}(x, knots=[2, 7], range=(0, 10))."
    places = ("x", "df", "knots") if ours == "spline" else ("x", "df", "knots", "degree")
    constants, bounds = ("intercept", "include_intercept"), ("lower_bound", "upper_bound")
    options = _bound(call, advice, *places, named=("range", "Boundary.knots", *constants, *bounds))
    if any(options.pop(name, Constant(False)) != Constant(False) for name in constants):
        _refuse(call, f"A basis has no constant, since the formula has the intercept. {advice}")
    if all(name in options for name in bounds):
        options["Boundary.knots"] = Call("[]", tuple(map(options.pop, bounds)))
    # Given the ends alone, they put the knots at quantiles, and we would space them evenly.
    if options.keys() & set(bounds) or ("Boundary.knots" in options and "knots" not in options):
        _refuse(call, f"Give both ends, and the knots between them. {advice}")
    if "Boundary.knots" in options:
        options["range"] = options.pop("Boundary.knots")
    if ours == "spline" and not options.keys() & {"df", "knots"}:
        options["df"] = Constant(1.0)
    return Call(ours, (options.pop("x"),), tuple(options.items()))


def _logarithm(call: Call) -> Node:
    if len(call.arguments) == 1 and not call.keywords:
        return call
    options = _bound(call, "Write log(x), log2(x) or log10(x).", "x", "base")
    # NumPy's second argument is no base, but nobody types one in a formula.
    logs = tuple(Call("log", (options[name],)) for name in ("x", "base") if name in options)
    return Call("/", logs) if len(logs) == 2 else logs[0]


def _power(call: Call) -> Node:
    if len(call.arguments) != 2 or call.keywords:
        _refuse(call, "Write I(x ** 2).")
    return Call("**", call.arguments)


_TRANSLATIONS: dict[str, Callable[[Call], Node]] = {
    **dict.fromkeys(["factor", "as.factor", "as.character"], _factor),
    **dict.fromkeys(["ns", "bs"], _spline),
    "relevel": _relevel,
    "C": _coded_factor,
    "log": _logarithm,
    "power": _power,
}
