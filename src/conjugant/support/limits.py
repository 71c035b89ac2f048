"""Limits on input, set above real use and checked before anything is allocated."""

from conjugant.errors import LimitError

FORMULA_LENGTH = 200_000
NESTING = 40
TERMS = 20_000
BASIS_COLUMNS = 1_000
LEVELS = 5_000
LARGE_LEVELS = 1_000_000
# A fit with a large factor holds about six arrays of levels x other features numbers: 400 MB each here.
LEVEL_CELLS = 50_000_000
# A posterior holds a few matrices of features x features numbers: 800 MB each at this limit.
FEATURES = 10_000
STATISTICS_CELLS = 150_000_000
ARMS = 5_000
# A test keeps sums of their products, four at a time.
COVARIATES = 60
CATEGORIES = 1_000_000
COUNT_CELLS = 20_000_000
NORMAL_COLUMNS = 5_000
# A sampled multivariate normal keeps a columns x columns matrix for each draw: 2 GB at this limit.
DRAW_CELLS = 252_000_000
# Means, contrasts and slopes hold a few arrays of answers x coefficients, or x draws: 240 MB each here.
ANSWER_CELLS = 30_000_000
CHAINS = 1_000
# Where rows cannot be folded, a sampler holds rows x (features + 10) numbers: 2 GB at this limit.
SAMPLED_ROW_CELLS = 250_000_000
SAMPLED_COEFFICIENTS = 3_000
# A fit by group holds about six arrays of groups x features² numbers: 480 MB each at this limit.
GROUP_CELLS = 60_000_000
# A worksheet is loaded as the rectangle around its cells, however few they are.
SPARSE_SHEET_CELLS = 10_000_000
LINE_BYTES = 16 * 2**20
MODEL_FILE_BYTES = 2 * 2**30
RECORD_GROWTH_BYTES = 16 * 2**20
PRIOR_FILE_BYTES = 64 * 2**20


def enforce(amount: float, limit: int, what: str, advice: str = "") -> None:
    """Refuse `amount` past `limit`. `what` says what was measured: "The formula's length"."""
    if amount > limit:
        shown = f"{amount:,.0f}" if amount < 1e18 else "over 10^18"
        raise LimitError(f"{what} is {shown}, past the limit of {limit:,}. {advice}".rstrip())
