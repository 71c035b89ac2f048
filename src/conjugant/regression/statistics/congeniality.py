"""Refuse a term that the imputations left out. The filled cells have no trace of it, and would weaken it."""

from collections.abc import Iterator, Sequence
from typing import Any

from conjugant.completion import ImputationModel, known_models
from conjugant.errors import DataError
from conjugant.expressions import Call, Constant, Node, names_in, walk
from conjugant.regression.terms import Design
from conjugant.regression.terms.variables import Variable
from conjugant.tables import Source


def refuse_left_out_terms(design: Design, data: Any, source: Source) -> None:
    """Check the design against each model that the data are known to come from. Other copies are trusted."""
    for model, way_out in known_models(data, source):
        columns = {name: source.names[source.position(name)] for name in design.kinds}
        if model.matters_to(columns.values()) and (fault := next(_faults(design, model, columns), None)):
            (term, advice), share = fault, model.filled_share(columns.values())
            raise DataError(
                f"The imputations left out {term}, and filled up to {share:.0%} of these rows, so its "
                f"effect would come out too weak. Fit the table with its holes, with missing='impute' "
                f"(--missing impute). Or else: {advice} To fit it anyway, {way_out}."
            )


def _faults(design: Design, model: ImputationModel, columns: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield each thing that was left out, with what to do about it. `columns` give the table's spellings."""
    for name in columns.values():
        if name in model.left_out:
            yield (
                f"the column {name!r} ({model.left_out[name]})",
                "Impute with cj.impute or the impute command, which model factors and booleans too, and "
                "name it among the columns= (--columns); or impute each group by itself, with by= (--by).",
            )
    # A column that was added after imputing is the user's to answer for.
    modelled = {name for name, spelled in columns.items() if spelled in model.filled}
    levelled = {name for name in modelled if columns[name] in model.by_level}
    for number, term in enumerate(design.terms):
        variables = [design.variables[index] for index in term]
        parts = [variable for variable in variables if modelled.intersection(names_in(variable.argument))]
        names = [name for name in dict.fromkeys(_names(parts)) if name in modelled]
        # Any function of one factor is a sum of its levels.
        if not names or (len(names) == 1 and names[0] in levelled):
            continue
        title = design.term_name(number)
        if len(parts) > 1 or _multiplies(parts[0].argument, modelled):
            yield f"the product {title}", _product_advice(design, names, levelled)
        elif parts[0].basis:
            yield (
                f"the curve {title}",
                "Add the curve's terms, such as a square and a cube, to the table as columns before "
                "imputing, and use those columns.",
            )
        elif parts[0].factor and not _compares(parts[0].argument):
            yield (
                f"the levels of {title}, which they took as a number",
                f"Make {names[0]!r} a categorical or text before imputing, or impute each of its groups by "
                f"itself, with by={names[0]!r} (--by {names[0]}).",
            )


def _names(variables: Sequence[Variable]) -> Iterator[str]:
    return (name for variable in variables for name in names_in(variable.argument))


def _multiplies(node: Node, modelled: set[str]) -> bool:
    """Return whether an expression multiplies or divides modelled columns, or has a square or more of one."""
    for part in walk(node):
        match part:
            case Call("*" | "/", (left, right)) if all(
                modelled.intersection(names_in(side)) for side in (left, right)
            ):
                return True
            case Call("**", (base, Constant(float() as power))) if power >= 2 and modelled.intersection(
                names_in(base)
            ):
                return True
    return False


def _compares(node: Node) -> bool:
    return isinstance(node, Call) and node.function in ("<", "<=", ">", ">=")


def _product_advice(design: Design, names: Sequence[str], levelled: set[str]) -> str:
    groupers = [name for name in names if name in levelled or design.kinds[name] != "number"][
        : len(names) - 1
    ]
    as_column = "the product to the table as a column before imputing, and use that column."
    if not groupers or len(groupers) < len(names) - 1:
        return f"Add {as_column}"
    option = repr(groupers[0] if len(groupers) == 1 else groupers)
    return (
        f"Impute each group by itself, with cj.impute(..., by={option}) (impute --by {','.join(groupers)} on "
        f"the command line); or add {as_column}"
    )
