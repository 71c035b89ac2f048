"""What users pass as `cluster=`: a column's name, or beside a matrix a label for each row."""

from typing import Any, cast

import numpy as np

from conjugant.errors import DataError, InputError
from conjugant.regression.statistics.matrices import index_of
from conjugant.rows.weighting import refuse_shuffled
from conjugant.tables import Labels, Source, open_source
from conjugant.tables.batches import end_to_end


def cluster_column(cluster: Any, source: Source) -> str:
    """Return the name of the clusters' column as the table spells it."""
    if isinstance(cluster, list | tuple) and len(cluster) == 1:
        (cluster,) = cluster
    if not isinstance(cluster, str):
        raise InputError(
            'cluster must be the name of one column, such as cluster="state". Where groups are nested, name '
            "the widest. Where they cross, name the one that the predictors vary least within, and make the "
            "other a term of the formula."
        )
    return source.names[source.position(cluster)]


def cluster_labels(cluster: Any, data: Any, matrix: Any) -> Labels | None:
    """Return the label of each row of a `matrix`, which was made from `data`."""
    if np.shape(cluster) != matrix.shape[:1]:
        raise DataError(f"cluster must have one label for each of X's {matrix.shape[0]:,} rows.")
    refuse_shuffled("cluster", cluster, index_of(data, matrix))
    batches = open_source({"cluster": cluster}, for_fitting=False).batches({"cluster": "text"})
    columns = [batch.columns["cluster"] for batch in batches]
    return cast(Labels, end_to_end(columns)) if columns else None
