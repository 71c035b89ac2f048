"""Runs of small tables that are stored alike, which are quicker to read as one."""

from collections.abc import Iterable, Iterator

from conjugant.tables.table import Table

# A run ends once its tables have this size, in cells or in bytes.
_RUN_SIZE = 2**20


def runs_of_like(tables: Iterable[Table]) -> Iterator[list[Table]]:
    """Yield the tables in order, in runs with equal forms. A table with no form is a run by itself."""
    run: list[Table] = []
    form, size = None, 0
    for table in tables:
        small = table.as_small()
        if run and (small is None or small.form != form or size >= _RUN_SIZE):
            yield run
            run, size = [], 0
        if small is None:
            yield [table]
        else:
            run.append(table)
            form, size = small.form, size + small.size
    if run:
        yield run
