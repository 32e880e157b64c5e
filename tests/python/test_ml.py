"""The `ml` module against scikit-learn, on the real data that it ships."""

from fractions import Fraction

import marlin
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn import cluster, datasets, decomposition, linear_model, preprocessing

DIGITS, DIGIT = datasets.load_digits(return_X_y=True)
DIABETES, PROGRESSION = datasets.load_diabetes(return_X_y=True, scaled=False)
IRIS = datasets.load_iris().data


@pytest.fixture(params=["dense", "sparse", "dense blocks", "sparse blocks"])
def fit(request, capfd):
    """Gives the value of a call, which must not warn."""

    def run(call, X, y=IRIS):
        inputs = {"X": sp.csr_array(X) if "sparse" in request.param else X, "y": y}
        options = {"split": 2} if "blocks" in request.param else {}
        value = marlin.run(f"import ml\nparam X: Matrix\nparam y: Matrix\nval r = {call}", inputs, "r", **options)["r"]
        assert capfd.readouterr().err == ""
        return value

    return run


def test_standardize(fit):
    Z, center, scale = fit("standardize(X)", DIGITS)
    scaler = preprocessing.StandardScaler(with_mean=not sp.issparse(Z)).fit(DIGITS)
    assert_allclose(sp.csr_array(Z).toarray(), scaler.transform(DIGITS), atol=1e-10)
    assert_allclose((DIGITS - center) / scale, scaler.transform(DIGITS), atol=1e-10)


@pytest.mark.parametrize(("alpha", "has_intercept"), [(0, True), (30, True), (0, False)])
def test_linear_regression(fit, alpha, has_intercept):
    call = f"linear_regression(X, y, {alpha}, {str(has_intercept).lower()})"
    coef, intercept = fit(call, DIABETES, PROGRESSION)
    model = linear_model.Ridge(alpha, fit_intercept=has_intercept, solver="svd").fit(DIABETES, PROGRESSION)
    assert_allclose(np.append(coef, intercept), np.append(model.coef_, model.intercept_), rtol=1e-7)


def test_a_constant_column_is_not_fitted(fit):
    coef, _ = fit("linear_regression(X, y)", np.c_[DIABETES, np.full(442, 0.1)], PROGRESSION)
    assert abs(coef[-1, 0]) < 1e-9


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
def test_logistic_regression_on_unscaled_columns(fit, load):
    X, y = load(return_X_y=True)
    coef, intercept = fit("logistic_regression(X, 2 * y - 1, C = 0.5)", X, y)
    model = linear_model.LogisticRegression(C=0.5, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(coef.T, model.coef_, atol=1e-5)
    assert_allclose(intercept[0], model.intercept_, atol=1e-4)


def test_kmeans_finds_the_best_clusters_of_the_irises(fit):
    centers, labels, inertia = fit("kmeans(X, 3, n_init = 10)", IRIS)
    assert inertia == pytest.approx(cluster.KMeans(3, n_init=10, random_state=0).fit(IRIS).inertia_)
    assert inertia == pytest.approx(((IRIS - centers[labels.ravel().astype(int)]) ** 2).sum())


def test_kmeans_follows_scikit_learn_and_refills_empty_clusters(fit):
    centers, _, _ = fit("kmeans(X, 10, init = dense(X[..10, ..]), tol = 0)", DIGITS)
    assert_allclose(centers, cluster.KMeans(10, init=DIGITS[:10], tol=0).fit(DIGITS).cluster_centers_, atol=1e-9)
    assert len(np.unique(fit("kmeans(X, 3, init = fill(3, 4, 100))", IRIS)[1])) == 3


@pytest.mark.parametrize("X", [DIGITS, np.kron(DIGITS[:60], np.eye(1, 40))], ids=["tall", "wide"])
def test_pca(fit, X):
    components, variances, _ = fit("pca(X, 4)", X)
    model = decomposition.PCA(4, svd_solver="full").fit(X)
    assert_allclose(components, model.components_, atol=1e-6)
    assert_allclose(variances.ravel(), model.explained_variance_)


def test_a_timestamp_among_the_columns_changes_nothing(fit):
    X, labels = np.round(10 * IRIS), np.arange(150) // 50
    far = X + [1.7e9, 0, 0, 0]
    for call, part in [
        ("pca(X, 3)", 1),
        ("kmeans(X, 3)", 2),
        ("linear_regression(X, y)", 0),
        ("logistic_regression(X, y)", 0),
    ]:
        assert_allclose(fit(call, far, labels)[part], fit(call, X, labels)[part], rtol=1e-6)


def correlated(rows=120):
    """Four ordinary columns, and a target that depends on all."""
    random = np.random.default_rng(0)
    Z = random.normal(size=(rows, 4)) @ (np.eye(4) + 0.3 * random.normal(size=(4, 4)))
    return Z, Z @ [1, 2, -1, 0.5] + random.normal(size=rows)


Z, TARGET = correlated()
START, YEAR = 1.7e9 + 1e7 * Z[:, 0], 2000 + 8 * Z[:, 0]
AWKWARD = {
    "shifted": Z + [1.7e9, 0, 1e6, 0],
    "scaled": Z * [1e-6, 1, 1e18, 1e9],
    "start and end": np.c_[START, START + 5 * Z[:, 1], Z[:, 2:]],
    "powers": np.c_[YEAR, YEAR**2, YEAR**3, Z[:, 1]],
    "f32": (Z * [1, 1e-6, 1e8, 1] + [1e5, 0, 0, 2000]).astype(np.float32),
    "huge": Z * 1e150,
    "tiny": Z * 1e-150,
}
awkward = pytest.mark.parametrize("X", AWKWARD.values(), ids=list(AWKWARD))


def exactly_centred(X):
    exact = np.vectorize(Fraction, otypes=[object])(X.astype(float))
    return exact - exact.sum(axis=0) / len(X)


def eliminated(rows):
    """Gauss-Jordan elimination of fractions, and its pivots."""
    rows, pivots = rows.copy(), []
    for step in range(len(rows)):
        pivots.append(rows[step, step])
        scaled = rows[step] / pivots[-1]
        rows -= np.outer(rows[:, step], scaled)
        rows[step] = scaled
    return rows, pivots


@pytest.mark.parametrize("unit", [1e-200, 1e200, 1e307])
def test_standardize_in_any_units(fit, unit):
    _, _, scale = fit("standardize(X)", np.c_[Z * [unit, 1, 1, 1], np.full(120, unit / 3)])
    assert_allclose(scale[0], np.append(Z.std(axis=0) * [unit, 1, 1, 1], 1))


@awkward
@pytest.mark.parametrize("alpha", [0, 2])
def test_linear_regression_on_awkward_columns(fit, X, alpha):
    A = exactly_centred(X)
    solved, _ = eliminated(np.c_[A.T @ A + alpha * np.eye(4, dtype=object), A.T @ exactly_centred(TARGET)])
    coef, _ = fit(f"linear_regression(X, y, {alpha})", X, TARGET)
    assert_allclose(coef.ravel(), solved[:, 4].astype(float), rtol=1e-6)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("empty_columns", [0, 1100])
def test_columns_that_differ_by_rounding_share_their_coefficient(fit, precision, empty_columns):
    X = np.c_[Z[:, 0], Z[:, 0] + 500, 1e-9 * Z[:, 1], Z[:, 2:] + 100, np.zeros((120, empty_columns))]
    coef, _ = fit("linear_regression(X, y)", X.astype(precision), TARGET)
    a, b, c, d = linear_model.LinearRegression().fit(Z, TARGET).coef_
    assert_allclose(coef[:5, 0], [a / 2, a / 2, 1e9 * b, c, d], rtol=1e-3)


def test_tall_f32_data_keeps_its_real_columns(fit):
    tall, target = correlated(600_000)
    X = (np.c_[tall[:, 0], tall[:, 0] + 1e-4 * tall[:, 1], tall[:, 2:]] + [0, 0, 2000, 1e6]).astype(np.float32)
    coef, _ = fit("linear_regression(X, y)", X, target)
    exact = X.astype(float) - X.astype(float).mean(axis=0)
    assert_allclose(coef.ravel(), np.linalg.lstsq(exact, target - target.mean(), rcond=1e-12)[0], rtol=1e-5)


@awkward
def test_logistic_regression_on_awkward_columns(fit, X):
    """At the optimum Newton's step is 0. It is taken in fractions."""
    coef, intercept = fit("logistic_regression(X, y)", X, 1.0 * (TARGET > 0))
    chance = special.expit(X @ coef + intercept).ravel()
    exact = np.vectorize(Fraction, otypes=[object])
    A, penalty = exact(np.c_[X.astype(float), np.ones(120)]), np.diag([1, 1, 1, 1, 0]).astype(object)
    slope = A.T @ exact(chance - (TARGET > 0)) + exact(np.append(coef, 0))
    solved, _ = eliminated(np.c_[(A.T * exact(chance * (1 - chance))) @ A + penalty, slope])
    assert slope @ solved[:, 5] < 1e-6


def test_logistic_regression_shares_a_coefficient_among_large_columns(fit):
    coef, _ = fit("logistic_regression(X, y)", np.c_[1e9 * Z[:, 0], 2e9 * Z[:, 0], Z[:, 1:]], 1.0 * (TARGET > 0))
    assert coef[1, 0] / coef[0, 0] == pytest.approx(2)


def test_logistic_regression_of_separate_classes_in_large_units(fit):
    coef, _ = fit("logistic_regression(X, y)", np.array([[-1e9], [1e9]]), np.array([0.0, 1.0]))
    margin = optimize.brentq(lambda margin: margin - 2e18 * special.expit(-margin), 1, 100)
    assert coef[0, 0] * 1e9 == pytest.approx(margin)


@awkward
@pytest.mark.parametrize("empty_columns", [0, 200, 2100])
def test_pca_of_awkward_columns(fit, X, empty_columns):
    """Each variance is an eigenvalue: the signs of exact pivots count those that lie above a number."""
    components, variances, _ = fit("pca(X, 4)", np.c_[X, np.zeros((120, empty_columns), X.dtype)])
    A = exactly_centred(X)
    covariance = A.T @ A / 119
    for place, variance in enumerate(variances.ravel()):
        for factor, count in [(1 + 1e-5, place), (1 - 1e-5, place + 1)]:
            _, pivots = eliminated(covariance - Fraction(factor * variance) * np.eye(4, dtype=object))
            assert sum(pivot > 0 for pivot in pivots) == count
    assert_allclose(components @ components.T, np.eye(4), atol=1e-6)
    assert_allclose((A.astype(float) @ components[:, :4].T).var(axis=0, ddof=1), variances.ravel(), rtol=1e-5)


@pytest.mark.parametrize("unit", [1, 1e140])
def test_kmeans_parts_close_clusters_far_from_another(fit, unit):
    groups = np.arange(120) % 4
    X = unit * (np.array([[0, 0], [1.7e9, 0], [1.7e9 + 300, 0], [1.7e9, 300]])[groups] + np.maximum(Z[:, :2], 0))
    _, labels, inertia = fit("kmeans(X, 4)", X)
    assert len(set(labels.ravel())) == len(set(zip(labels.ravel(), groups, strict=True))) == 4
    assert inertia == pytest.approx(sum(30 * X[groups == group].var(axis=0).sum() for group in range(4)))


def test_a_distant_cluster_does_not_end_kmeans_early(fit):
    X = np.append(np.arange(101.0), 1e9)[:, None]
    centers, _, _ = fit("kmeans(X, 3, init = [0; 1; 1e9])", X)
    assert_allclose(centers.ravel(), [25, 75, 1e9], atol=1.5)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_nmf_finds_small_topics(fit, unit):
    X = np.kron(np.diag([1000.0, 100, 10, 1]), np.ones((5, 4)))
    W, H = fit("nmf(X, 4)", unit * X)
    assert np.linalg.norm(X - W @ H / unit) < 0.01


@pytest.mark.parametrize("units", [[1e5, 1, 1, 1], 1e-200, 1e200])
def test_als_in_any_units(fit, units):
    X = Z[:, :2] @ [[1, 2, 3, 4], [1, -1, 2, 0.5]]
    U, V = fit("als(X, 2, alpha = 0)", X * units)
    assert_allclose(U @ V.T / units, X, atol=1e-4)


def test_conjugate_gradient_with_unknowns_of_different_scales(fit):
    units = np.array([1e9, 1, 1e-6, 1])
    solution = fit("conjugate_gradient(X, y)", (Z * units).T @ (Z * units), (Z * units).T @ TARGET)
    assert_allclose(solution.ravel() * units, np.linalg.solve(Z.T @ Z, Z.T @ TARGET))


def test_als_with_every_rating_is_the_truncated_svd(fit):
    U, V = fit("als(X, 2, alpha = 0, tol = 1e-12)", IRIS)
    model = decomposition.TruncatedSVD(2, algorithm="arpack")
    assert_allclose(U @ V.T, model.fit_transform(IRIS) @ model.components_, atol=1e-5)


def test_als_ends_at_the_ridge_regression_on_the_known_ratings(fit):
    U, V = fit("als(X, 3, alpha = 0.2)", DIGITS[:200])
    known = DIGITS[:200, 20] != 0
    ridge = linear_model.Ridge(0.2 * known.sum(), fit_intercept=False).fit(U[known], DIGITS[:200][known, 20])
    assert_allclose(V[20], ridge.coef_, rtol=1e-5)


def test_nmf_fits_as_well_as_scikit_learn(fit):
    W, H = fit("nmf(X, 8)", DIGITS)
    assert min(W.min(), H.min()) >= 0
    assert np.linalg.norm(DIGITS - W @ H) < 1.02 * decomposition.NMF(8, max_iter=2000).fit(DIGITS).reconstruction_err_


def test_conjugate_gradient(fit):
    A, B = DIGITS.T @ DIGITS + np.eye(64), DIGITS.T @ np.c_[DIGIT, 0 * DIGIT]
    for operator in ["X", "P => X * P"]:
        assert_allclose(fit(f"conjugate_gradient({operator}, y, tol = 1e-14)", A, B), np.linalg.solve(A, B), atol=1e-7)


@pytest.mark.parametrize(
    "call",
    ["linear_regression(sparse(X), y", "logistic_regression(X, y", "kmeans(X, 9", "als(X, 3", "nmf(X, 3"]
    + ["conjugate_gradient(X.t * X, X.t * y", "pca(sparse(kron(X[..99, ..], eye(40)[..1, ..])), 3"],
)
def test_too_few_iterations_warn(call, capfd):
    source = f"import ml\nparam X: Matrix\nparam y: Matrix\nval r = {call}, max_iter = 2)"
    marlin.run(source, {"X": DIGITS, "y": DIGIT}, "r")
    assert "has not converged after 2 iterations" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("kmeans([1; nan], 1)", "holds nan"),
        ("kmeans([1; 2], 3)", "`n_clusters` must be"),
        ("logistic_regression([1; 2], [1; 1])", "two classes"),
        ("nmf([1, -1], 1)", "negative"),
        ("conjugate_gradient([1, 0; 0, -2], [1; 1])", "not positive definite"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(marlin.Error, match=cause):
        marlin.run(f"import ml\nprint({call})")
