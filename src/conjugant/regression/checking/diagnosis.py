"""The tests of a check, in an order in which one fault is seldom named twice.

A wild row bends every residual. Dependent rows pass for a curve, a missed curve for dependent or unequal
noise, and unequal noise for heavy tails and outliers. So each test allows for what the earlier ones found.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import stats

from conjugant.regression.checking import curves, groups, noise, order, outliers
from conjugant.regression.checking.cells import cell_faults
from conjugant.regression.checking.curves import Curves
from conjugant.regression.checking.faults import ALARMS, FEWEST_ROWS, FITTED, Evidence, Fault, mended
from conjugant.regression.checking.group_columns import MOST_COLUMNS, group_columns
from conjugant.regression.checking.mends import Mends
from conjugant.regression.checking.outcome_faults import outcome_faults
from conjugant.regression.checking.rows import CheckedRows, Sample
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.parallel import one_blas_thread

# From the sample's clusters, if it has any, to the curves that are missed.
CurveFinder: TypeAlias = Callable[[Integers | None], Curves]

# Past this mean leverage, fitted values lean so far towards their own rows that they cannot be tested.
_MOST_LEVERAGE = 0.25
_MOST_REFIT_CELLS = 5_000_000
_LEAST_MISCOVERAGE = 0.03
# A series is tested for a curve in at most this many stretches, which are nearly independent.
_MOST_STRETCHES = 40
# A curve that leaves less than this share of the residuals' variance is too clean for even a random walk.
_PLAIN_CURVE = 0.03
# A curve must show in most of the clusters, which among fewer than this is little evidence.
_FEW_CLUSTERS = 30
_NOISE_TESTS = "curves, and dependent, uneven or skewed noise"


@dataclass
class Diagnosis:
    """The `faults` found in some `rows` so far, and what has been left `untested`.

    The noise `is_ordinary` until it is found, or allowed, to be dependent or unequal.
    """

    rows: CheckedRows
    odd: outliers.OddRows
    mends: Mends
    faults: list[Fault] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)
    is_ordinary: bool = True

    @staticmethod
    def of(rows: CheckedRows, sample: Sample, odd: outliers.OddRows, covered: float) -> "Diagnosis":
        """Run all the tests. The 90% intervals have `covered` this share of the rows."""
        diagnosis = Diagnosis(rows, odd, Mends(rows.fit))
        if rows.fit.model.likelihood:
            diagnosis.faults += outcome_faults(rows.fit, rows.table, rows.counts)
        if (tame := diagnosis._tamed(sample)) is not None:
            # Waking BLAS's threads would cost more than these narrow products do.
            with one_blas_thread():
                diagnosis._test_noise(tame)
        diagnosis._add_odd_rows()
        diagnosis._test_coverage(covered)
        return diagnosis

    def _tamed(self, sample: Sample) -> Sample | None:
        """Return the sample as it would be without the worst rows, or None if it cannot be tested."""
        fit, odd = self.rows.fit, self.odd
        can_refit = not fit.model.is_sampled and len(sample.places) * fit.layout.width <= _MOST_REFIT_CELLS
        aside = np.union1d(odd.wild, odd.misleading) if can_refit else odd.wild
        if len(aside):
            sample = sample.take(np.flatnonzero(~np.isin(sample.places, aside)))
        if fit.model.cluster is True:
            self.untested.append(f"{_NOISE_TESTS}, since the fit keeps no array of clusters")
            self.is_ordinary = False
            return None
        if len(sample.places) < FEWEST_ROWS:
            self.untested.append(f"{_NOISE_TESTS}, since there are too few rows")
            return None
        if len(aside) and not self.rows.held_out:
            if not can_refit:
                self.untested.append(f"{_NOISE_TESTS}, since a wild row bends every residual")
                return None
            sample = outliers.refitted(sample, self.rows)
        return sample if np.ptp(sample.scores) else None

    def _test_noise(self, sample: Sample) -> None:
        rows, inputs = self.rows, dict(sample.inputs)
        neighbours, why_not = order.neighbours_in(sample, rows)
        if why_not:
            self.untested.append(f"correlation between neighbouring rows, since {why_not}")
        if rows.parameters > _MOST_LEVERAGE * rows.count:
            self.untested.append("patterns along the fitted values, since there are few rows a coefficient")
            del inputs[FITTED]
        if len(sample.inputs) > curves.MOST_INTERACTING + 1:
            self.untested.append(f"interactions beyond the {curves.MOST_INTERACTING} strongest predictors")
        ranks, reliance = curves.ranks_of(inputs), {} if len(self.odd.wild) else groups.reliance_of(rows)
        find_curves = partial(
            curves.missed_curves, sample, curves.Candidates.of(sample, ranks, rows), rows, self.mends
        )

        missed = self._test_groups(sample, reliance, find_curves)
        if not self.is_ordinary:
            self.faults += missed.faults
            return
        missed, step = self._test_series(sample, neighbours, missed, find_curves)
        self.faults += missed.faults
        if step > 1:
            self.untested.append("uneven or skewed noise, except among a few rows that lie far apart")
            self.is_ordinary, ranks = False, {}
            inputs = {name: values[::step] for name, values in inputs.items()}
        if not rows.are_counts:
            varying, evened = noise.uneven_noise(missed.scores[::step], inputs, ranks)
            self._test_size_and_shape(sample, varying, evened, reliance)

    def _test_groups(self, sample: Sample, reliance: dict[str, Floats], find_curves: CurveFinder) -> Curves:
        """Look for dependence within groups, and return the curves that are missed beyond that."""
        rows, (dependences, allowed) = self.rows, self._dependences(reliance)
        # A lack of fit along a predictor shows in its groups too, so those cannot excuse a curve.
        numbers = {variable.column for variable in rows.fit.design.variables if not variable.factor}
        apart = [dependence for dependence in dependences if dependence.column.name not in numbers]
        clusters = next(
            (dependence.column.codes for dependence in apart if not dependence.is_predictor), allowed
        )
        missed = find_curves(None if clusters is None else clusters[sample.places])
        dependences = apart if missed.faults else dependences
        cells = cell_faults(rows.fit.layout, rows.source, rows.column("score"), rows.counts)
        self.faults += cells or groups.group_faults(dependences, allowed, self.mends)
        if cells or clusters is not None or not all(dependence.is_predictor for dependence in dependences):
            is_few = clusters is not None and clusters.max() < _FEW_CLUSTERS
            what = "all but the plainest curves, and " if is_few else ""
            self.untested.append(f"{what}serial, uneven or skewed noise, since the rows come in groups")
            self.is_ordinary = False
        return missed

    def _test_series(
        self, sample: Sample, neighbours: Booleans | None, missed: Curves, find_curves: CurveFinder
    ) -> tuple[Curves, int]:
        """Look for serial noise. Return the curves beyond that, and the step between independent rows."""
        correlation_in = partial(order.serial_correlation, neighbours=neighbours, rows=self.rows)
        correlation, size = correlation_in(missed), len(sample.places)
        is_doubtful = missed.faults and missed.scores.var() > _PLAIN_CURVE * sample.scores.var()
        if is_doubtful and correlation > 0 and correlation_in(Curves([], sample.scores, 0.0)):
            # A series wanders, which passes for a curve unless whole stretches of it are tested.
            missed = find_curves(np.arange(size) // max(order.spacing(correlation), size // _MOST_STRETCHES))
            correlation = correlation_in(missed)
        self.faults += order.serial_faults(correlation, sample, self.rows, self.mends)
        return missed, min(order.spacing(correlation), math.ceil(size / (3 * FEWEST_ROWS)))

    def _dependences(self, reliance: dict[str, Floats]) -> tuple[list[groups.Dependence], Integers | None]:
        """Return the columns that the rows depend within, and the clusters (n,) that the fit allows for."""
        table, cluster = self.rows.source.table, self.rows.fit.model.cluster
        if table is None:
            self.untested.append("dependence within groups, which takes a table with their column")
            return [], None
        if len(table.names) > MOST_COLUMNS:
            self.untested.append(f"dependence within groups, beyond {MOST_COLUMNS} of the columns")
        columns = group_columns(self.rows, table)
        allowed = next((column.codes for column in columns if column.name == cluster), None)
        if not reliance:
            self.untested.append("dependence within groups, since a wild row bends every residual")
            return [], allowed
        return groups.dependences(self.rows, columns, reliance, allowed), allowed

    def _test_size_and_shape(
        self, sample: Sample, varying: Evidence | None, evened: Floats, reliance: dict[str, Floats]
    ) -> None:
        model = self.rows.fit.model
        # Any other fault makes the residuals of some rows larger.
        louder = (
            None
            if varying or self.faults
            else noise.louder_rows(self.rows, reliance, self.odd.misleading[:1])
        )
        if varying or louder:
            self.is_ordinary = False
            if not model.robust:
                self.faults.append(noise.spread_fault(varying, louder, self.rows, self.mends))
        if not (model.likelihood or louder or (varying and model.robust)):
            self.faults += noise.shape_faults(evened, sample, self.rows, self.mends)

    def _add_odd_rows(self) -> None:
        odd = self.odd
        # Among rows of unequal or shared noise some are bound to look odd, as far ones do beside a curve.
        is_straight = self.is_ordinary and all(fault.kind != "curve" for fault in self.faults)
        outlying = odd.outlying if self.is_ordinary else odd.wild
        misleading = odd.misleading if is_straight else np.intersect1d(odd.misleading, odd.wild)
        faults = outliers.influence_faults(self.rows, misleading, self.mends)
        faults += outliers.outlier_faults(self.rows, outlying[~np.isin(outlying, misleading)], self.mends)
        # Rows that bend the fit come first, unless they are just the far end of a skewed or heavy tail.
        is_first = (len(odd.wild) or len(misleading)) and all(fault.kind != "shape" for fault in self.faults)
        self.faults = faults + self.faults if is_first else self.faults + faults

    def _test_coverage(self, covered: float) -> None:
        count = round(self.rows.count)
        if not self.is_ordinary or not count or abs(covered - 0.9) <= _LEAST_MISCOVERAGE:
            return
        if stats.binomtest(round(covered * count), count, 0.9).pvalue < ALARMS["coverage"]:
            how = "narrow" if covered < 0.9 else "wide"
            text = f"The intervals are too {how}: the 90% ones hold {covered:.0%} of the rows."
            mend = self.mends.with_other_prior()
            self.faults.append(
                mended("coverage", f"{text} Try the default prior", mend) if mend else Fault("coverage", text)
            )
