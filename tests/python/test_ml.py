"""The `ml` module against scikit-learn, on the real data that it ships."""

import marlin
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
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
