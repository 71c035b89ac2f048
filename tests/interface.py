"""What every fit of every family must do. A family subclasses `FitContract` for each prior worth trying.

`test_families.py` runs it on every class of fit, with the tests that need doing only once for a class.
"""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.axes import Axes

import conjugant as cj


def spelled(name):
    """A row of a summary as an expression names it: (group, coefficient) is `coefficient[group]`."""
    return f"`{name[1]}[{name[0]}]`" if isinstance(name, tuple) else f"`{name}`"


class FitContract:
    # Sampled fits agree only to their Monte Carlo error: this many posterior sds.
    tolerance = 1e-8
    plots = ()

    def table(self):
        """A pandas frame of at least 60 rows."""
        raise NotImplementedError

    def fit(self, data):
        raise NotImplementedError

    def update(self, fit, data):
        return fit.update(data)

    @pytest.fixture
    def data(self):
        return self.table()

    @pytest.fixture
    def fitted(self, data):
        return self.fit(data)

    def assert_same(self, first, second):
        assert first.rows == second.rows
        expected = second.summary()
        found = first.summary().loc[expected.index]
        for column in ("mean", "sd", "lower", "upper"):
            assert ((found[column] - expected[column]).abs() <= self.tolerance * expected["sd"]).all(), column

    def test_summary_has_the_shared_columns_and_follows_the_level(self, fitted):
        wide, narrow = fitted.summary(), fitted.summary(level=0.5)
        assert list(wide.columns[:4]) == ["mean", "sd", "lower", "upper"]
        assert ((wide["lower"] < narrow["lower"]) & (narrow["upper"] < wide["upper"])).all()
        with pytest.raises(cj.InputError, match="level"):
            fitted.summary(95)

    def test_estimate_prob_and_sample_agree_with_the_summary(self, fitted):
        name, row = next(fitted.summary().iterrows())
        estimate = fitted.estimate(spelled(name), rng=0)
        assert estimate.mean() == pytest.approx(row["mean"], abs=0.05 * row["sd"])
        assert estimate.std() == pytest.approx(row["sd"], rel=0.05)
        assert fitted.prob(f"{spelled(name)} > {row['upper']}", rng=0) == pytest.approx(0.025, abs=0.01)
        draws = fitted.sample(4000, rng=1)
        assert len(draws) == 4000
        assert draws[name].mean() == pytest.approx(row["mean"], abs=0.1 * row["sd"])
        pd.testing.assert_frame_equal(draws, fitted.sample(4000, rng=1))

    def test_an_unknown_name_is_refused(self, fitted):
        with pytest.raises(cj.FormulaError, match="nonesuch"):
            fitted.prob("nonesuch > 0")

    def test_update_and_merge_equal_the_batch_fit(self, data, fitted):
        first = self.fit(data.iloc[:35])
        before = first.summary()
        self.assert_same(self.update(first, data.iloc[35:]), fitted)
        self.assert_same(first.merge(self.fit(data.iloc[35:])), fitted)
        pd.testing.assert_frame_equal(first.summary(), before)

    def test_column_order_does_not_matter_to_an_update(self, data, fitted):
        self.assert_same(self.update(self.fit(data.iloc[:35]), data.iloc[35:, ::-1]), fitted)

    def test_the_input_is_neither_changed_nor_kept(self, data):
        original = data.copy(deep=True)
        fit = self.fit(data)
        before = fit.summary()
        pd.testing.assert_frame_equal(data, original)
        data.iloc[:] = original.iloc[[0] * len(data)].to_numpy()
        pd.testing.assert_frame_equal(fit.summary(), before)

    def test_a_saved_or_copied_fit_is_the_same(self, fitted, tmp_path):
        fitted.save(tmp_path / "fit.cj")
        for twin in (cj.load(tmp_path / "fit.cj"), pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)):
            assert type(twin) is type(fitted)
            assert twin.prior == fitted.prior
            assert repr(twin) == repr(fitted)
            pd.testing.assert_frame_equal(twin.summary(), fitted.summary())

    def test_a_file_is_counted_once(self, data, tmp_path):
        data.to_csv(tmp_path / "rows.csv", index=False)
        fit = self.fit(tmp_path / "rows.csv")
        with pytest.raises(cj.MergeError, match="again"):
            fit.update(tmp_path / "rows.csv")
        assert fit.update(tmp_path / "rows.csv", again=True).rows == 2 * fit.rows

    def test_the_printed_result_states_the_prior_and_the_rows(self, fitted):
        for text in (repr(fitted), fitted._repr_html_()):
            assert type(fitted.prior).__name__ in text
            assert f"{fitted.rows:,} used" in text

    def test_every_plot_draws_something(self, fitted):
        for kind in (None, *self.plots):
            axes = np.ravel(fitted.plot(kind))
            assert all(isinstance(each, Axes) for each in axes)
            assert any(each.has_data() for each in axes)
            if kind is not None or not self.plots:  # The default is one of the named kinds.
                axes[0].figure.canvas.draw()
        with pytest.raises(cj.InputError, match="no plot"):
            fitted.plot("nonesuch")
