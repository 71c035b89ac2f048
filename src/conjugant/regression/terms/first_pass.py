"""Fix a formula's design for some data, reading it first where a term has something to learn."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import repeat

from conjugant.errors import DataError, FormulaError
from conjugant.expressions import Call, Constant, Name, Node, names_in, rewrite, unparse, walk
from conjugant.expressions.tree import LIST
from conjugant.regression.terms.bases import BASES, SmoothBasis
from conjugant.regression.terms.design import Design
from conjugant.regression.terms.events import two_labels
from conjugant.regression.terms.formula import Formula, WrittenBar, expand
from conjugant.regression.terms.groupings import Bar, Grouping
from conjugant.regression.terms.histogram import Histogram
from conjugant.regression.terms.spellings import in_our_spelling
from conjugant.regression.terms.variables import (
    STANDARDISERS,
    WITH_OPTIONS,
    Variable,
    is_smooth,
    name_of,
    numbers,
    options_of,
)
from conjugant.rows.cleaning import clean_batches
from conjugant.rows.weighting import Weighting
from conjugant.statistics import Moments, Rows, reduce_rows
from conjugant.support.arrays import Floats
from conjugant.tables import Kind, Source, parse_date

_ROWS_AT_ONCE = 2**22
_PI = (Name("pi"), Name("np.pi"), Name("math.pi"))


def design_for(
    text: str,
    source: Source,
    weighting: Weighting,
    by: Sequence[str] = (),
    takes_labels: bool = False,
    auxiliary: Sequence[str] = (),
) -> Design:
    """Return the design of a formula.

    Ranges, knots, means and sds come from all the rows that the fit will use. `by` are the columns that name
    a row's group. A response that `takes_labels` may be two of them. `auxiliary` columns only help to impute,
    so `.` leaves them out.
    """
    taken = {*weighting.columns, *(source.names[source.position(name)] for name in (*by, *auxiliary))}
    formula = expand(text, source.default_names, sorted(taken))
    if formula.trials and not (
        takes_labels and isinstance(weighting.weights, str) and weighting.weights == formula.trials
    ):
        raise FormulaError(
            f"cbind() makes {formula.trials} the trials, so it needs family='binomial' and no other trials=."
        )
    all_terms = [*formula.terms, *(term for bar in formula.bars for term in bar.terms)]
    written = list(dict.fromkeys([formula.response, *(node for term in all_terms for node in term)]))
    arguments = [call.arguments[0] for call in formula.offsets]
    offsets = [Call("I", (reduce(_sum, arguments),))] if arguments else []
    nodes = [_with_pi(in_our_spelling(node), source) for node in (*written, *offsets)]
    kinds = _kinds([*nodes, *(_as_factor(node) for bar in formula.bars for node in bar.factors)], source)
    if "date" in kinds.values():
        nodes = [rewrite(node, partial(_with_dates, kinds)) for node in nodes]
    offset_names = [" + ".join(map(unparse, formula.offsets))] if offsets else []
    names = [*map(name_of, written), *offset_names]
    # These refuse a mistake before any pass over the data.
    unlearned = dict(zip([*written, *offsets], map(Variable.of, nodes, repeat(kinds), names), strict=True))
    labels: tuple[str, ...] = ()
    if takes_labels and (response := unlearned[formula.response]).factor and response.column:
        labels = two_labels(response, source)
        nodes[0], kinds[response.column] = Call("==", (response.argument, Constant(labels[1]))), "text"
        unlearned[formula.response] = Variable.of(nodes[0], kinds, names[0])
    _check_response(formula, unlearned[formula.response])
    _check_smooths(formula, unlearned)
    _check_heights(formula, unlearned)
    numbering = {node: index for index, node in enumerate(written[1:])}
    groupings = _groupings(formula.bars, numbering, kinds, source)

    # A term such as spline(scale(x), 4) learns from the inside out, one pass a layer.
    while pending := [part for node in nodes for part in walk(node) if _ready_to_learn(part)]:
        read: dict[str, Kind] = {**dict.fromkeys(by, "text"), **kinds}
        work = partial(_tally, pending, read, weighting)
        tallies = source.fold([*read, *weighting.columns_in(source)], work, _merge_tallies)
        learned = {call: tally.fill(call) for call, tally in tallies.items()}
        nodes = [rewrite(node, lambda part, learned=learned: learned.get(part, part)) for node in nodes]  # type: ignore[misc]

    response, *variables = map(Variable.of, nodes, repeat(kinds), names)
    offset = variables.pop() if offsets else None
    terms = tuple(tuple(numbering[node] for node in term) for term in formula.terms)
    return Design(
        " ".join(text.split()),
        kinds,
        response,
        tuple(variables),
        terms,
        formula.intercept,
        groupings,
        offset=offset,
        labels=labels,
    )


def _sum(first: Node, second: Node) -> Node:
    return Call("+", (first, second))


def _as_factor(node: Node) -> Node:
    node = in_our_spelling(node)
    return node if isinstance(node, Call) and node.function == "C" else Call("C", (node,))


def _groupings(
    bars: Sequence[WrittenBar], numbering: dict[Node, int], kinds: dict[str, Kind], source: Source
) -> tuple[Grouping, ...]:
    """Return one grouping for each set of factors that stands after a bar. No term may vary with it twice."""
    by_factors: dict[frozenset[Node], list[WrittenBar]] = {}
    for bar in bars:
        by_factors.setdefault(frozenset(bar.factors), []).append(bar)
    groupings = []
    for members in by_factors.values():
        factors = tuple(Variable.of(_as_factor(node), kinds, name_of(node)) for node in members[0].factors)
        numbered = tuple(
            Bar(
                tuple(tuple(map(numbering.__getitem__, term)) for term in bar.terms),
                bar.intercept,
                bar.correlated,
            )
            for bar in members
        )
        held = tuple(source.kind(factor.column) if factor.column else "number" for factor in factors)
        groupings.append(Grouping(factors, numbered, held))
        terms = [frozenset(term) for bar in members for term in bar.terms]
        terms += [frozenset() for bar in members if bar.intercept]
        if twice := [term for term, count in Counter(terms).items() if count > 1]:
            name, term = groupings[-1].name, ":".join(sorted(map(unparse, twice[0])))
            advice = f"Each bar has an intercept unless it begins with 0 +, as in (0 + x | {name})."
            raise FormulaError(
                f"{term or 'The intercept'} varies with {name} twice, and the rows cannot tell the "
                f"two spreads apart. {'Write it once.' if term else advice}"
            )
    return tuple(groupings)


def _check_smooths(formula: Formula, variables: dict[Node, Variable]) -> None:
    """Refuse a product of two smooths, and a smooth whose height nothing sets."""
    for term in formula.terms:
        if sum(map(is_smooth, term)) > 1:
            raise FormulaError(
                f"{':'.join(map(unparse, term))} multiplies two smooths. Add them with + instead."
            )
    has_height = formula.intercept or any(
        all(variables[node].factor for node in term) for term in formula.terms
    )
    if not has_height and any(len(term) == 1 and is_smooth(term[0]) for term in formula.terms):
        raise FormulaError("A smooth needs the intercept, or its curve would be forced to start at zero.")


def _with_pi(node: Node, source: Source) -> Node:
    if isinstance(node, Name) or "pi" in source.names:
        return node
    return rewrite(node, lambda part: Constant(math.pi) if part in _PI else part)


def _with_dates(kinds: dict[str, Kind], node: Node) -> Node:
    """Return an operation on dates with each quoted text in it as a date too: a number of days."""
    if not isinstance(node, Call) or node.function in WITH_OPTIONS:
        return node
    if set(map(kinds.get, names_in(node))) & {"date", "text"} != {"date"}:
        return node

    def in_days(part: Node) -> Node:
        match part:
            case Constant(str() as text):
                return Constant(parse_date(text))
            case Call("-", (inner,)):
                return Call("-", (in_days(inner),))
        return part

    return Call(node.function, tuple(map(in_days, node.arguments)), node.keywords)


def _kinds(nodes: list[Node], source: Source) -> dict[str, Kind]:
    """Return how to read each column.

    One that only ever stands in C() is read as labels, whatever it holds.
    """
    kinds: dict[str, Kind] = {}
    for node in nodes:
        match node:
            case Call("C", (Name(name), *_)):
                kinds.setdefault(name, "text")
            case Call(function, (argument, *_)) if function == "C" or function in BASES:
                kinds |= {name: source.kind(name) for name in names_in(argument)}
            case _:
                kinds |= {name: source.kind(name) for name in names_in(node)}
    return kinds


def _check_response(formula: Formula, response: Variable) -> None:
    if response.factor or response.basis:
        problem = "holds text" if isinstance(formula.response, Name) else "is several columns"
        advice = " For two labels, use family='binomial'." if response.factor else ""
        raise FormulaError(f"The response must be one number a row, and {response.name} {problem}.{advice}")


def _check_heights(formula: Formula, variables: dict[Node, Variable]) -> None:
    """Refuse `spline(x, 3):g` without `g`.

    A basis has no constant, so without that term the curves are forced to meet, at a point that the
    rows' range decides. Subtracting the term from the formula says that they are meant to.
    """
    for term in (term for term in formula.terms if len(term) > 1):
        for curve in term:
            basis, rest = variables[curve].basis, frozenset(term) - {curve}
            if basis is None or not basis.needs_range or rest in formula.subtracted:
                continue
            # A number's slope is then zero at the lower end of a range that the user chose.
            if basis.range is not None and not any(variables[node].factor for node in rest):
                continue
            # An interaction with further factors spans the term as well.
            wider = (set(other) - rest for other in formula.terms if rest <= set(other))
            if not any(all(variables[node].factor for node in more) for more in wider):
                lacking = ":".join(unparse(node) for node in term if node != curve)
                whole = " * ".join(map(unparse, term))
                raise FormulaError(
                    f"Without the term {lacking}, the curves of {':'.join(map(unparse, term))} cannot differ "
                    f"in height, and are forced to meet. Write {whole}. If they are meant to meet, write "
                    f"{whole} - {lacking}."
                )


def _unlearned(node: Node) -> list[str]:
    """Return the options of this call that must come from the data."""
    if isinstance(node, Call) and node.function in STANDARDISERS:
        options = vars(options_of(node, STANDARDISERS[node.function]))
        return [name for name, value in options.items() if value is None]
    if isinstance(node, Call) and node.function in BASES:
        basis = options_of(node, BASES[node.function])
        if isinstance(basis, SmoothBasis):
            return [] if basis.range else ["knots"]
        if basis.needs_range and basis.range is None:
            return ["range", "knots"] if basis.unplaced_knots else ["range"]
    return []


def _ready_to_learn(node: Node) -> bool:
    return bool(_unlearned(node)) and sum(bool(_unlearned(part)) for part in walk(node)) == 1


@dataclass
class _Tally:
    """The ends of one expression over the rows seen so far, and its moments or histogram if needed."""

    least: float = math.inf
    greatest: float = -math.inf
    moments: Moments = field(default_factory=lambda: Moments.empty(1))
    histogram: Histogram | None = None

    @classmethod
    def of(cls, call: Call, values: Floats, frequencies: Floats | None) -> "_Tally":
        tally = cls(values.min(), values.max())
        if call.function in STANDARDISERS:
            tally.moments = reduce_rows(Rows([values[:, None]], frequencies))
        elif "knots" in _unlearned(call):
            tally.histogram = Histogram.of(values, frequencies)
        return tally

    def merge(self, other: "_Tally") -> "_Tally":
        if self.least > self.greatest or other.least > other.greatest:
            return other if self.least > self.greatest else self
        return _Tally(
            min(self.least, other.least),
            max(self.greatest, other.greatest),
            self.moments.merge(other.moments),
            self.histogram and other.histogram and self.histogram.merge(other.histogram),
        )

    def fill(self, call: Call) -> Call:
        """Return `call` with its learned options written in."""
        wanted = _unlearned(call)
        if self.least > self.greatest or (self.least == self.greatest and call.function in BASES):
            cause = (
                "there are no usable rows" if self.least > self.greatest else f"every value is {self.least:g}"
            )
            raise DataError(
                f"{unparse(call)} cannot learn its {wanted[0]}, since {cause}. Pass {wanted[0]}=."
            )
        count, spread = float(self.moments.weight), float(self.moments.spread[0])
        options: dict[str, Node] = {
            "range": Call(LIST, (Constant(float(self.least)), Constant(float(self.greatest)))),
            "mean": Constant(float(self.moments.mean[0])),
            # A constant column stays constant, and the fit then names it as not identified.
            "sd": Constant(spread / math.sqrt(count - 1) if spread and count > 1 else 1.0),
        }
        if self.histogram:
            if is_smooth(call):
                knots = self.histogram.spread_knots(SmoothBasis.KNOTS)
            else:
                knots = self.histogram.knots(options_of(call, BASES[call.function]).unplaced_knots + 1)
            options["knots"] = Call(LIST, tuple(map(Constant, knots.tolist())))
        return Call(
            call.function, call.arguments, (*call.keywords, *((name, options[name]) for name in wanted))
        )


def _tally(
    calls: list[Node], kinds: dict[str, Kind], weighting: Weighting, source: Source
) -> dict[Call, _Tally]:
    tallies = {call: _Tally() for call in calls if isinstance(call, Call)}
    for batch, clean, _ in clean_batches(source, kinds, weighting, _ROWS_AT_ONCE, rereadable=True):
        for call, tally in tallies.items() if batch.rows else ():
            tallies[call] = tally.merge(_Tally.of(call, numbers(call.arguments[0], batch), clean.frequencies))
    return tallies


def _merge_tallies(first: dict[Call, _Tally], second: dict[Call, _Tally]) -> dict[Call, _Tally]:
    return {call: tally.merge(second[call]) for call, tally in first.items()}
