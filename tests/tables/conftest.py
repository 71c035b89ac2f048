from pathlib import Path

import numpy as np
import pytest

from conjugant.tables import Labels, open_source, read
from conjugant.tables.formats import decoding


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a new file, and gives its path."""

    def save(content, name="data.csv", encoding="utf-8") -> Path:
        path = tmp_path / name
        path.write_bytes(content.encode(encoding) if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def load():
    """Reads data into plain lists with None for missing, in its own kinds unless others are given."""

    def load(data, wanted=None, **options):
        source = open_source(read(data, **options) if options else data)
        wanted = {name: source.kind(name) for name in source.default_names} if wanted is None else wanted
        columns = {name: [] for name in wanted}
        for batch in source.batches(wanted):
            for name, column in batch.columns.items():
                if isinstance(column, Labels):
                    assert len(set(column.levels)) == len(column.levels)
                    values = [(*column.levels, None)[code] for code in column.codes]
                else:
                    assert column.dtype == np.float64
                    values = [None if np.isnan(value) else value for value in column.tolist()]
                assert len(values) == batch.rows
                columns[name] += values
        return columns

    return load


@pytest.fixture
def small_blocks(monkeypatch):
    """Makes a small file span many blocks, as a large one does."""
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 512)
