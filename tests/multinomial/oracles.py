"""Slow, plain answers in 40-digit arithmetic. They share no code and no special function with the library."""

from functools import cache
from itertools import pairwise

import mpmath as mp

mp.mp.dps = 40


def _continued_fraction(term):
    """1 / (1 + term(1) / (1 + term(2) / ...)), by Lentz's method."""
    value, front, back, index = mp.mpf(1), mp.mpf(1), mp.mpf(0), 0
    while True:
        index += 1
        each = term(index)
        back, front = 1 / (1 + each * back), 1 + each / front
        value *= front * back
        if abs(front * back - 1) < 1e-24 and index % 2:
            return 1 / value


@cache
def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(mp.mpf(a) + b)


def beta_cdf(a, b, share, rest=None):
    a, b, share = mp.mpf(a), mp.mpf(b), mp.mpf(share)
    rest = 1 - share if rest is None else rest
    if share <= 0 or rest <= 0:
        return mp.mpf(share > 0)
    if share > (a + 1) / (a + b + 2) + 1e-30:
        return 1 - beta_cdf(b, a, rest, share)

    def term(index):
        half = index // 2
        top = -(a + half) * (a + b + half) if index % 2 else half * (b - half)
        return top * share / ((a + index - 1) * (a + index))

    return mp.exp(a * mp.log(share) + b * mp.log(rest) - log_beta(a, b)) / a * _continued_fraction(term)


def beta_above_beta(first, second):
    """P(X > Y) as a finite sum, for a whole first shape of X."""
    (a, b), (c, d) = first, second
    b, c, d = map(mp.mpf, (b, c, d))
    term, total = mp.exp(log_beta(c, d + b) - log_beta(c, d)), 0
    for index in range(int(a)):
        total += term
        term *= (b + index) * (c + index) / ((index + 1) * (b + c + d + index))
    return total


def over_beta(a, b, function, kinks=(), reach=12):
    """E function(X, 1 - X) for X ~ Beta(a, b), over its log odds. `kinks` are awkward values of X."""
    a, b = mp.mpf(a), mp.mpf(b)
    mode, scale = mp.log(a / b), min(mp.sqrt(1 / a + 1 / b), 1)

    def log_density(point):
        return -a * mp.log1p(mp.exp(-point)) - b * mp.log1p(mp.exp(point)) - log_beta(a, b)

    def integrand(point):
        return mp.exp(log_density(point)) * function(1 / (1 + mp.exp(-point)), 1 / (1 + mp.exp(point)))

    kinks, marks = [mp.log(kink / (1 - kink)) for kink in map(mp.mpf, kinks) if 0 < kink < 1], [mode]
    for sign in (-1, 1):
        distance = 3
        while True:
            marks.append(mode + sign * distance * scale)
            if log_density(marks[-1]) < log_density(mode) - reach**2 / 2:
                break
            distance += 3 if distance < 40 else 2 * distance
    inside = [kink for kink in kinks if min(marks) < kink < max(marks)]
    return quadrature(integrand, sorted(marks + inside), inside)


def quadrature(integrand, marks, kinks=()):
    # mpmath's tolerance is absolute, so a small integral is first brought to a size near 1.
    size = max(integrand((left + right) / 2) * (right - left) for left, right in pairwise(marks)) or 1
    with mp.workdps(12):
        return size * mp.fsum(
            mp.quad(
                lambda point: _precisely(integrand, point) / size,
                ends,
                method="tanh-sinh" if set(ends) & set(kinks) else "gauss-legendre",
            )
            for ends in pairwise(marks)
        )


def _precisely(function, point):
    with mp.workdps(40):
        return function(point)
