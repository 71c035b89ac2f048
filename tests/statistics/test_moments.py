"""The kernel, on each of its paths, against centred Householder QR and against mpmath."""

import threading
import tracemalloc

import mpmath
import numpy as np
import pytest
import threadpoolctl

import conjugant as cj
from conjugant.linalg import invert_upper
from conjugant.statistics import Cells, Moments, NotFiniteError, Rows, kernel, reduce_rows
from conjugant.support import parallel


def assert_moments_of(moments, columns, weights=None, tolerance=1e-11):
    weights = np.ones(len(columns)) if weights is None else weights
    long = columns.astype(np.longdouble)
    mean = np.average(long, axis=0, weights=weights)
    centred = ((long - mean) * np.sqrt(weights)[:, None]).astype(float)
    products = centred.T @ centred
    norms = np.sqrt(np.diag(products)) + 1e-3
    assert moments.weight == pytest.approx(weights.sum(), rel=1e-12)
    np.testing.assert_allclose(moments.mean, mean.astype(float), rtol=1e-12, atol=1e-12)
    assert np.abs((moments.factor.T @ moments.factor - products) / np.outer(norms, norms)).max() < tolerance
    assert not np.tril(moments.factor, -1).any()


@pytest.mark.parametrize(("rows", "width"), [(1, 3), (4, 9), (50, 4), (30_000, 4), (300_001, 8), (3000, 130)])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_path_gives_the_moments(rows, width, weighted):
    rng = np.random.default_rng(rows)
    columns = rng.normal(size=(rows, width)) * rng.lognormal(size=width) + 100 * rng.normal(size=width)
    weights = rng.choice([0.0, 0.5, 3.0], rows) + (np.arange(rows) == 0) if weighted else None
    parts = [np.ascontiguousarray(columns[:, :-1]), columns[:, -1:]]
    assert_moments_of(reduce_rows(Rows(parts, weights)), columns, weights)


@pytest.mark.parametrize("rows", [40, 20_000])
def test_cells_give_the_moments_of_their_dense_columns(rows):
    rng = np.random.default_rng(1)
    dense, weights = rng.normal(size=(rows, 3)) + 50, rng.uniform(0.5, 2, rows)
    first, second = np.arange(rows) % 4, rng.integers(3, size=rows)
    nested = first // 2
    cells = [Cells(first, 4, (0, 1)), Cells(second, 3), Cells(nested, 2), Cells(0 * first, 1, (1,))]
    columns = [dense]
    for each in cells:
        sources = np.column_stack([np.ones(rows), dense[:, list(each.slopes)]])
        columns += [sources * (each.codes == cell)[:, None] for cell in range(each.count)]
    assert_moments_of(reduce_rows(Rows([dense], weights, cells)), np.hstack(columns), weights, 1e-9)


@pytest.mark.parametrize("closeness", [1e-2, 1e-4, 1e-7, 1e-10])
def test_the_guard_keeps_the_digits_that_cross_products_lose(closeness):
    rng = np.random.default_rng(2)
    base = rng.normal(size=(6000, 3))
    columns = np.column_stack([base, base @ [1, -2, 3] + closeness * rng.normal(size=6000)])
    assert columns.size > kernel._DIRECT_CELLS
    with mpmath.workdps(50):
        exact = [[mpmath.mpf(1)] * 6000, *([mpmath.mpf(value) for value in column] for column in columns.T)]
        pivot = float(
            mpmath.cholesky(mpmath.matrix([[mpmath.fdot(a, b) for a in exact] for b in exact]))[4, 4]
        )
    found = abs(reduce_rows(Rows([columns])).factor[-1, -1])
    assert found == pytest.approx(pivot, rel=max(1e-10, 1e-16 / closeness))


def test_merging_keeps_the_spread_of_a_column_with_a_large_offset():
    values = 1e9 + 1e-3 * np.random.default_rng(3).normal(size=(500, 1))
    merged = Moments.empty(1)
    for row in values:
        merged = merged.merge(reduce_rows(Rows([row[None]])))
    assert merged.spread[0] == pytest.approx(np.std(values - 1e9) * np.sqrt(500), rel=1e-12)


def test_groups_merge_along_a_leading_axis():
    columns = np.random.default_rng(4).normal(size=(3, 40, 2))

    def stacked(part):
        each = [vars(reduce_rows(Rows([group]))).values() for group in part]
        return Moments(*map(np.stack, zip(*each, strict=True)))

    merged = stacked(columns[:, :10]).merge(stacked(columns[:, 10:]))
    for group in range(3):
        assert_moments_of(Moments(*(array[group] for array in vars(merged).values())), columns[group])


@pytest.mark.parametrize("rows", [10, 20_000, 300_000])
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_a_value_that_is_not_finite_is_never_reduced_unless_its_row_is_absent(rows, value):
    matrix, response = np.random.default_rng(5).normal(size=(rows, 8)), np.ones((rows, 1))
    matrix[-1, 2] = value
    with pytest.raises(NotFiniteError):
        reduce_rows(Rows([matrix, response]))
    weights = np.r_[np.ones(rows - 1), 0]
    assert_moments_of(reduce_rows(Rows([matrix, response], weights)), np.hstack([matrix, response])[:-1])


def test_the_inverse_of_a_large_triangle():
    factor = np.linalg.qr(np.random.default_rng(6).normal(size=(2, 400, 150)), mode="r")
    np.testing.assert_allclose(
        invert_upper(factor) @ factor, np.broadcast_to(np.eye(150), factor.shape), atol=1e-12
    )


@pytest.mark.parametrize("width", [1, 2, 7, 32])
def test_many_small_triangles_are_inverted_as_lapack_inverts_each(width):
    rng = np.random.default_rng(6)
    factors = np.linalg.qr(rng.normal(size=(3, 500, 40, width)) * np.logspace(-6, 6, width), mode="r")
    expected = np.linalg.inv(factors)
    scales = np.abs(expected).max(axis=-1, keepdims=True)
    np.testing.assert_allclose(invert_upper(factors) / scales, expected / scales, rtol=0, atol=1e-13)


@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_fit_copies_only_blocks(order):
    rng = np.random.default_rng(7)
    matrix, response = np.asarray(rng.normal(size=(600_000, 12)), np.float32, order), rng.normal(size=600_000)
    cj.regress_arrays(matrix, response)
    tracemalloc.start()
    cj.regress_arrays(matrix, response)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5e6 * parallel.core_count()


def test_threads_change_neither_the_answer_nor_the_blas_settings(monkeypatch):
    rng = np.random.default_rng(8)
    matrix, response = rng.normal(size=(40_000, 70)), rng.normal(size=40_000)
    before, answers = threadpoolctl.threadpool_info(), []
    callers = [
        threading.Thread(target=lambda: answers.append(cj.regress_arrays(matrix, response).posterior.mean))
        for _ in range(4)
    ]
    for action in ("start", "join"):
        for caller in callers:
            getattr(caller, action)()
    assert threadpoolctl.threadpool_info() == before
    monkeypatch.setattr(parallel, "core_count", lambda: 1)
    np.testing.assert_allclose(answers, [cj.regress_arrays(matrix, response).posterior.mean] * 4, atol=1e-15)


def test_blas_is_set_back_when_the_first_caller_ends_before_the_second():
    before = threadpoolctl.threadpool_info()
    entered, may_leave = threading.Event(), threading.Event()

    def second_caller():
        with parallel.one_blas_thread():
            entered.set()
            may_leave.wait()

    second = threading.Thread(target=second_caller)
    with parallel.one_blas_thread():
        second.start()
        entered.wait()
        assert {each["num_threads"] for each in parallel._controller().select(user_api="blas").info()} == {1}
    may_leave.set()
    second.join()
    assert threadpoolctl.threadpool_info() == before
