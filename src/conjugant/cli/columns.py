"""The command that shows how a table is read."""

from conjugant.cli.application import command
from conjugant.cli.reading import DataArgument, Reading
from conjugant.cli.showing import AsJson, emit
from conjugant.presentation.printing import as_json


@command
def columns(
    data: DataArgument,
    reading: Reading,
    json: AsJson = False,
) -> None:
    """Show what each column holds and how it is read, with its missing cells and an example."""
    with reading.open(data) as source:
        schema = source.schema
    emit(as_json(schema.to_dict()) if json else str(schema))
