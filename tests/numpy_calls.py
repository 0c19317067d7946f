"""Calls of every NumPy function and keyword that Values support.

x and y have three entries, M is 3×3, C is 2×3×3 and s is one number; c is plain data.
"""

from micrograd_bp.arrays import ufuncs
from micrograd_bp.arrays.scientific import distributions
from micrograd_bp.engine import special


def calls(names, *patterns):
    return [f"np.{name}({pattern})" for name in names.split() for pattern in patterns]


REDUCING = "M", "M, 0", "s", "C, axis=(0, 2), keepdims=True", "M, axis=1, where=M > 0.25"
COMPILING = [
    *calls("append", "x, y", "M, M, axis=1", "x, s"),
    *calls("array_split split hsplit vsplit", "M, 3"),
    *calls("dsplit", "C, 3"),
    *calls("atleast_1d atleast_2d atleast_3d ravel squeeze transpose flip copy", "s", "M"),
    *calls("block", "[[M, x[:, None]], [y, 1.0]]"),
    *calls("broadcast_arrays", "x, M", "x, c, subok=True"),
    *calls("broadcast_to tile", "x, (2, 3)", "s, 2"),
    *calls("choose", "[0, 1, 0], [x, y]", "[0, 3, 0], (x, c), mode='wrap'"),
    *calls("column_stack concatenate dstack hstack vstack stack", "[x, y]", "(x, c)"),
    *calls("concatenate", "[M, M], 1", "[M, x], axis=None", "[x, y], dtype=float, casting='safe'"),
    *calls("stack", "[s, x[1], 2]", "[x, y], axis=1"),
    *calls("compress extract", "c > 0.3, x"),
    *calls("copyto", "x, y", "x, s, where=c > 0.3"),
    *calls("delete take repeat roll", "x, 1", "M, 2, axis=0"),
    *calls("diag diagflat tril triu", "x", "M, k=1"),
    *calls("diagonal trace", "M", "C, offset=1, axis1=1, axis2=2"),
    *calls("expand_dims rollaxis", "M, 1"),
    *calls("rollaxis", "C, 2, start=1"),
    *calls("fill_diagonal", "M, s", "M, 2, wrap=True"),
    *calls("fliplr flipud matrix_transpose rot90 unstack fft.fftshift fft.ifftshift", "M"),
    *calls("insert put", "x, 1, s"),
    *calls("meshgrid", "x, y", "x, c, indexing='ij', sparse=True, copy=False"),
    *calls("moveaxis swapaxes", "C, 0, 2"),
    *calls("place putmask", "x, c > 0.3, y"),
    *calls("put_along_axis", "x, np.array([2]), s, 0"),
    *calls("reshape resize", "M, (9, 1)"),
    *calls("ravel", "M, order='F'"),
    *calls("transpose", "C, axes=(1, 0, 2)"),
    *calls("take_along_axis", "x, np.array([2, 0]), 0"),
    *calls("lib.stride_tricks.sliding_window_view", "x, 2", "x, 2, writeable=True"),
    *calls("real imag isreal iscomplex isneginf isposinf angle sinc", "x", "s"),
    *calls("real_if_close", "x, tol=10"),
    *calls("angle", "x - 0.5, deg=True"),
    *calls("sum prod mean var std any all nansum nanprod nanmean nanvar nanstd", *REDUCING),
    *calls("max min amax amin nanmax nanmin ptp count_nonzero", *REDUCING[:-1]),
    *calls("max min nanmax sum", "M, 1, initial=0.5, where=M > 0.25"),
    *calls("sum mean var prod", "M, dtype=np.float64", "M, 0, float, y"),
    *calls("cumsum", "x, 0, np.float64, y"),
    *calls("var std nanstd", "M, ddof=1", "M, 1, correction=1", "x, mean=s"),
    *calls("apply_along_axis", "np.sum, 0, M", "np.roll, 1, M, shift=1"),
    *calls("apply_over_axes", "np.max, C, (0, 1)"),
    *calls("average", "x", "M, 1, weights=y, returned=True", "c, weights=x"),
    *calls("clip", "x, 0.4, 0.7", "s, 0, y", "c, None, s", "x, a_min=0.4, a_max=None"),
    *calls("convolve correlate", "x, y", "x, c, mode='same'"),
    *calls("cross linalg.cross inner outer linalg.outer kron vdot dot", "x, y", "x, c"),
    *calls("cross", "M, M * M, axisa=0, axisb=1, axisc=0"),
    *calls("cumsum cumprod nancumsum nancumprod", "M", "M, axis=1"),
    *calls("cumulative_sum cumulative_prod", "x, include_initial=True"),
    *calls("diff", "x", "M, n=2, axis=0", "x, prepend=0, append=s"),
    *calls("ediff1d", "M", "x, to_begin=1.0, to_end=y"),
    *calls("einsum", "'ij,j', M, x", "'ii', M", "'aij,j,i->a', C, c, y, optimize=True"),
    *calls("dot", "M, x", "x, M", "M, M", "s, x", "C, x", "M, C", "C, M"),
    *calls("matmul linalg.matmul", "M, x", "x, M", "x, y", "C, M", "x, C", "C, x"),
    *calls("vecdot linalg.vecdot", "M, x", "M, M, axis=0"),
    *calls("matvec", "C, x", "C, M[:2]"),
    *calls("vecmat", "x, C"),
    *calls("tensordot", "M, M", "C, x, axes=1"),
    *calls("poly polyder polyint", "x"),
    *calls("polyder", "x, m=2"),
    *calls("polyadd polysub polyval", "x, y", "c, x"),
    *calls("polynomial.polynomial.polyval2d polynomial.polynomial.polygrid2d", "x, y, M"),
    *calls("trapezoid", "x", "x, x=y", "M, dx=s, axis=0"),
    *calls("vander", "x", "x, N=4, increasing=True"),
    *calls("linalg.matrix_power", "M, 3"),
    *calls("linalg.multi_dot", "[M, M, x]"),
    *calls("linalg.norm", "C", "M, 'fro'", "M, axis=1, keepdims=True", "s"),
    *calls("linalg.norm", *(f"{a}, {n}" for a in "xM" for n in (1, -1, "np.inf", "-np.inf"))),
    *calls("linalg.norm linalg.vector_norm", "x, ord=0", "x, ord=2", "x, ord=3"),
    *calls("linalg.matrix_norm", "C"),
    *calls("diag_indices_from tril_indices_from triu_indices_from", "M"),
    *calls("iscomplexobj isrealobj ndim shape size", "M", "s"),
    *calls("may_share_memory shares_memory", "x, M", "x, c"),
    *calls("where", "x > 0.5, x, y", "s > 0.5, x, 2", "c > 0.3, s, c", "x, y, 1"),
    *calls("select", "[x > 0.7, x > 0.4], [x, 2 * y], s"),
    *calls("nan_to_num", "x", "s", "M, nan=1, posinf=2, neginf=-3", "x, copy=False"),
    *calls("isclose", "x, y", "M, M.T, atol=0.2, equal_nan=True"),
    *calls("linspace", "0, s", "x, y, 4, endpoint=False, retstep=True, axis=1", "s, 2, 1"),
    *calls("logspace", "0, s, 3, base=2"),
    *calls("pad", "x, 1", "M, (1, 2), 'reflect'", "x, 2, constant_values=s", "x, 1, 'wrap'"),
    *calls("zeros_like ones_like", "M", "x, dtype=float, shape=2", "x, int", "s"),
    *calls("full_like", "x, s", "x, 2", "M, y"),
    *calls("zeros ones eye identity tri arange", "3, like=x"),
    *calls("array asarray asanyarray", "[s, 1], like=x"),
    *calls("full", "2, s, like=x"),
    "np.empty_like(M).shape, np.empty(3, like=x).shape",
    *(f"np.{name}(x)" for name in ufuncs.NUMBERS | ufuncs.CONDITIONS if name not in ufuncs.SPECIAL),
    *calls("add.reduce maximum.reduce logaddexp.reduce logical_or.reduce", "M", "C, (1, 2)"),
    *calls("add.accumulate maximum.accumulate minimum.accumulate", "x", "M, axis=1"),
    *calls("subtract.outer less.outer", "x, y"),
    *calls("add.reduceat", "M, [0, 2], axis=1"),
    *calls("add.at", "x, [0, 0, 2], y"),
    *calls("add", "x, s, out=y", "c, c, out=y", "x, s, out=y, where=c > 0.3", "x, y, order='C'"),
    *(f"M.{m}" for m in ["max(1)", "mean(0)", "std()", "var(ddof=1)", "dot(x)", "trace()"]),
    *(f"M.{m}" for m in ["clip(0.4, 0.7)", "real", "imag", "conj()", "astype(bool)", "tolist()"]),
    *calls("sort argmax nanargmin", "x", "M, axis=0", "M, axis=None"),
    *calls("argmin nanargmax", "M, 1, keepdims=True"),
    *calls("argsort", "x, kind='stable'", "M, axis=None, stable=True"),
    *calls("median nanmedian", "M[:2]", "M, axis=1, keepdims=True"),
    *calls("quantile", "M, 0.3", "M, [0.1, 0.5], 1, method='nearest'"),
    *calls("nanquantile", "M, 0.3"),
    *calls("percentile nanpercentile", "M, 30"),
    *calls("searchsorted", "[0.4, 0.7], x", "np.sort(y), x, side='right'"),
    *calls("round around", "9 * x", "s, 1", "90 * x, decimals=-1"),
    *calls("gradient", "x", "M, 2, edge_order=2", "M, np.cumsum(c), axis=1"),
    *calls("interp", "M, [0.25, 0.6, 0.9], c", "s, [0, 0.1], c[1:], left=2, right=s"),
    *calls("astype", "x, float"),
    *calls("i0", "np.clip(x, 0, 9)"),
    *(f"M.{m}" for m in ["sort()", "argmax()", "argsort(0, stable=True)", "round(2)"]),
    "M.sum(dtype=np.float64), M.cumsum(1), M.prod(), M.any(), M.item(4)",
]
# These need the numbers, to find a shape or NumPy's own order.
EAGER_ONLY = [
    *calls("nanquantile", "M, [0.1, 0.5], 1, method='nearest'"),
    *calls("partition argpartition", "x, 1"),
    *calls("argwhere flatnonzero nonzero where linalg.matrix_rank", "x"),
    *calls("trim_zeros", "x, trim='f'"),
    *calls("allclose array_equal array_equiv isin", "x, y", "x, x"),
    *calls("digitize", "x, [0.4, 0.7]"),
    *calls("histogram", "x, [0, 0.4, 1]", "M, 2, (0, 1)"),
    *calls("lexsort", "M"),
    *calls("unique", "M", "x, return_index=True, return_inverse=True, return_counts=True"),
    *calls("unique", "x, equal_nan=False", "x, sorted=True"),
    *calls("unique_all unique_counts unique_inverse", "x"),
    "np.sort(np.unique_values(x))",
    *calls("intersect1d setdiff1d setxor1d union1d", "x, M[:2]"),
    *calls("piecewise", "x, [x > 0.5], [np.sin, 1]"),
    *calls("polymul", "x, y"),
    *calls("emath.arccos emath.arcsin emath.arctanh emath.sqrt", "x"),
    *calls("emath.log emath.log2 emath.log10", "x"),
    *calls("emath.logn emath.power", "x, y"),
    *(f"M.{m}" for m in ["nonzero()", "partition(1)"]),
]

# Of factorisations and SciPy. A is M made regular, and S is positive definite; T is 3×2.
_FACTORS = "inv det slogdet eigvalsh svdvals pinv"
_NORMS = ", ".join(f"np.linalg.norm(T, {order})" for order in (2, -2, "'nuc'"))
_SHAPES = {"binom": "6, s", "nbinom": "4 * y[0], s"}
_KNOWN_SHAPES = {"gamma": "2.5", "beta": "2.5, c", "chi2": "3", "t": "4", "nbinom": "2.5, s"}


def _special(name):
    count, fixed = special.ufunc(name).nin, special.FIXED.get(name, name in ("yn", "kn"))
    operands = [*["2", "c"][:fixed], *["x", "y"][: count - fixed]]
    return f"special.{name.strip('_')}({', '.join(operands)})"


def _distribution(name, family):
    free = _SHAPES.get(name, ", ".join(f"3 * y[{k}]" for k in range(len(family.shapes.split()))))
    at, more = (
        ("np.arange(-1, 8)", "loc=-1") if family.is_discrete else ("x", "loc=s / 3, scale=3 * s")
    )
    for method in distributions.methods(name):
        shapes = free if method.endswith(("pdf", "pmf")) else _KNOWN_SHAPES.get(name, free)
        parameters = f"{shapes}, {more}".lstrip(", ")
        is_frozen = method.endswith("sf")
        yield f"stats.{name}" + (
            f"({parameters}).{method}({at})" if is_frozen else f".{method}({at}, {parameters})"
        )


SCIENTIFIC = [
    *calls(" ".join(f"linalg.{name}" for name in _FACTORS.split()), "A", "np.stack([A, S])"),
    *calls("linalg.solve", "A, x", "A, T", "np.stack([A, S]), c", "np.eye(3) + c, y"),
    *calls("linalg.cholesky", "S", "np.stack([S + np.tril(M), S]), upper=True"),
    *calls("linalg.eigh", "A", "np.stack([A, S]), 'U'"),
    *calls("linalg.svd", "A", "T", "T.T", "T, full_matrices=False", "T.T, False, False"),
    *calls("linalg.pinv", "T", "T.T, rtol=1e-10", "np.outer(x, y), 1e-10"),
    *calls("linalg.lstsq", "T, y", "T.T, T[1:], rcond=None", "np.ones((3, 2)), x"),
    *calls("linalg.matrix_power", "A, -2"),
    *calls("linalg.det", "np.block([[A, T], [T.T, T[1:]]])", "np.kron(T, T.T)"),
    *calls("interp", "M, np.cumsum(x) / 2.1, y"),
    *calls("gradient", "y, np.cumsum(x), edge_order=2", "M, s"),
    *calls("sinc", "x / 5"),
    _NORMS,
    "linalg.solve_triangular(A, x), linalg.solve_triangular(A, T, 'T', lower=True)",
    "linalg.solve_triangular(A, x, trans=1, unit_diagonal=True, check_finite=False)",
    "linalg.cho_solve(linalg.cho_factor(S), T), linalg.cho_solve(linalg.cho_factor(S, True), c)",
    "linalg.cholesky(S), linalg.cholesky(S, lower=True), linalg.inv(A), linalg.det(A)",
    "linalg.solve(A, x), linalg.solve(A, x, assume_a='sym'), linalg.solve(S, x, assume_a='pos')",
    "linalg.expm(M), linalg.expm(-9 * T[1:])",
    *map(_special, ufuncs.SPECIAL),
    "special.logsumexp(M), special.logsumexp(M, 0, keepdims=True), special.logsumexp([s, 1])",
    "special.logsumexp(M, axis=1, b=y), special.logsumexp(x, b=-c, return_sign=True)",
    "special.softmax(x), special.softmax(M, axis=0), special.log_softmax(M, 1)",
    "special.polygamma(2, x), special.polygamma([0, 1, 3], s), special.multigammaln(x + 2, 3)",
    "math.lgamma(s), math.gamma(s - 2)",
    *(", ".join(_distribution(*each)) for each in distributions.FAMILIES.items()),
    "stats.multivariate_normal.logpdf(T.T, y, S), stats.multivariate_normal(y, s).pdf(x)",
    "stats.multivariate_normal.logpdf(x, cov=s), FROZEN.logpdf(x), stats.norm(1, 2).logpdf(s)",
    "stats.dirichlet.logpdf(c / c.sum(), x), stats.dirichlet([1, 2, 3]).pdf(x[:2] / 2)",
    "SPARSE @ x, SPARSE.dot(T), y @ SPARSE.T, sparse.csr_matrix(SPARSE) @ c + s",
    "np.vectorize(leaky)(x - 0.5, y), np.vectorize(leaky, otypes=[float])(M, slope=c)",
]
