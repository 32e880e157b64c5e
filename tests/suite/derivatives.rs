//! First and second derivatives of every function that has them, against central differences.

use marlin::Script;

use crate::{count, failure, output, printed, words};

/// Matrices that depend on the 3×3 `A`, whose elements are apart from each other and lie between 0.2 and 0.9.
const MATRICES: &[&str] = &[
    "-A",
    "abs(A - 0.5)",
    "sqrt(A)",
    "exp(A)",
    "log(A)",
    "log1p(A)",
    "sin(A)",
    "cos(A)",
    "tanh(A)",
    "sigmoid(A)",
    "erf(A)",
    "lgamma(A)",
    "lgamma(20 * A - 9.03)",
    "relu(A - 0.5)",
    "softplus(A - 0.5)",
    "clamp(A, 0.3, 0.7)",
    "A + round(A) + sign(A)",
    "A + B",
    "expm(A)",
    "expm(A - 4 * A.t) * 1e6",
    "expm(triu(A))",
    "B - A",
    "A .* A.t",
    "A ./ A.t",
    "A % 0.17",
    "B % A",
    "A .^ 3",
    "B .^ A",
    "A .^ A.t",
    "2 .^ A",
    "min(A, B)",
    "max(B, A)",
    "where(A > 0.5, A .^ 2, -A)",
    "where(A > 0.5, sqrt(A - 0.5), 0)",
    "A .* A[0, ..]",
    "B - A[.., 1]",
    "B ./ A[0..1, 0..1]",
    "B * A[1, 2]",
    "B / sum(A)",
    "fill(2, 2, A[0, 1])",
    "f64(A)",
    "dense(sparse(A))",
    "sparse(B .* (B > 0.5)) * A",
    "sparse(B .* (B > 0.5)) .* A",
    "map(A, x => if x > 0.5 { x^2 } else { exp(x) })",
    "map(B, x => x * A[0, 0])",
    "map(A, x => x * A[int(3 * x), 0])",
    "outer(A[.., 0], A[1, ..], (x, y) => x * sin(y))",
    "stack(3, i => i * A[i, ..] .^ 2)",
    "stack(2, i => A[i, i]^2)",
    "[sum(A), mean(A), min(A), max(A), variance(A), std(A), norm(A), trace(A), dot(A[0, ..], A[.., 1])]",
    "[row_sum(A), row_mean(A), row_min(A), row_max(A), row_variance(A), row_std(A), row_norm(A)]",
    "[col_sum(A); col_mean(A); col_min(A); col_max(A); col_variance(A); col_std(A); col_norm(A)]",
    "col_mean([A; nan, 1, nan], skip_nan = true)",
    "[variance([A; nan, 1, nan], skip_nan = true), max([A; nan, 0, 0], skip_nan = true)]",
    "A * B",
    "B * A",
    "A.t * A",
    "A * A * A[.., 0]",
    "multiply(A, A, strategy = \"cpmm\")",
    "cache(partition(A, 2, 2))",
    "reshape(A, 1, 9)",
    "diagonal(A[..2, ..])",
    "diag(A[.., 0], 1)",
    "diag(A[0, ..], -2)",
    "tril(A)",
    "triu(A, 1)",
    "cumsum(A)",
    "cummax(A)",
    "cumprod([A; B])",
    "{ var H = [A; B]; for k in 1..6 { H[k, ..] = tanh(H[k - 1, ..] * A) + H[k, 0]; H[0, 1] *= H[k, 2] }; H }",
    "{ var H = A; for k in 0..9 { if k == 1 { continue }; H[k % 3, ..] += sin(H[0, ..]); if k == 4 { break }; H[1, 1] = H[k % 2, 2] ^ 2 }; H }",
    "{ var (H, K) = (A, B); for j in 0..2 { for k in 0..H.rows { K[.., k] = H[k, ..].t .* K[.., 0]; H[k, ..] = K[k, ..] * A } }; H + K }",
    "{ var (H, K) = (A, B); for k in 0..3 { val old = H; H[k, ..] = H[0, ..] * A; K = K + old[k, 1] * H[k, 0] }; K }",
    "{ var (H, K) = (A, B); for k in 0..3 { H[k, ..] = H[0, ..] * K; K = H }; H .* K }",
    "{ var L = list(2, k => A[k, ..]); for k in 0..4 { L = append(L, tanh(L[length(L) - 1] * A) .* L[k]) }; [L[0]; L[3]; L[5]] }",
    "{ var (L, s) = (list(1, k => A[0, 0]), 0.0); while s < 9 { L = append(L, L[0] * A[1, 1]); s += 4 + L[1]; if s > 8 { break }; L = append(L, s) }; [s] }",
    "diag(A[.., 0], 2) * [B; A[..2, ..]] * B",
    "{ val S = A[0, 0] * sparse(tril(B)) ./ A[1, 1]; var x = B; for k in 0..2 { x = S * x + S[k, 2] + exp(dense(S)) }; x }",
    "{ val S = A .* sparse(triu(B)); var x = A; for k in 0..2 { x = tanh(S.t * x) }; x + S }",
    "{ val S = from_entries([0; 2; 0], [1; 1; 1], A[.., 0], 3, 3); stack(3, k => B[k, ..] * S * S + A[k, ..] * (S + 1)) }",
    "roll(A, 1) + roll(A, -1, 5)",
    "linspace(A[0, 0], A[1, 2], 4)",
    "A[2..-1 by -1, 0..3 by 2]",
    "max(A, B, 0.4)",
    "sort(A[.., 0])",
    "sort(A[1, ..], descending = true)",
    "A[[2; 0; 2], ..]",
    "A[1.., [1; 1]]",
    "A[B[.., 0] > 0.5, ..]",
    "[A, B; 1, A[0, ..], A[2, 2], 2]",
    "{ var M = B; M[0, ..] = A[1, ..]; M }",
    "{ var M = A; M[1, 1] = M[0, 0]^2; M }",
    "{ var M = A; M[[1; 1], ..] = A[..2, ..] .^ 2; M }",
    "{ var M = A; M[[1; 1], ..] -= A[..2, ..] .^ 2; M }",
    "{ var M = A; M[1.., ..] = A[0, 0]; M }",
    "solve(A + eye(3), B)",
    "solve(B + eye(3), A)",
    "inverse(A + eye(3))",
    "[det(A), logdet(A)]",
    "cholesky(A * A.t + eye(3))",
    "from_entries([0; 2; 0], [1; 0; 1], A[0, ..], 3, 2)",
    "[det([A[..2, ..]; 2 * A[0, ..] + A[2, ..] - at[2, ..]])]",
    "where([1; 0] > 0, [1, 2, 3; nan, inf, 1] * A, 0)",
    "where([0, 1] > 0, A * [nan, 1; 1, 2; 3, 4], 0)",
    "[mean((A - [1, nan, 2]) .^ 2, skip_nan = true)]",
    "row_min(A .* [1, inf, 1])",
    "row_std([A; 1, 1, 1])",
    "1 ./ (1 + exp(2000 * (A - 0.44)))",
    "map(sparse(B .* (B > 0.5)), x => if x < 0.7 { x + A[0, 0] - 0.41 } else { x })",
    "{ val (_, d) = grad(M => (2 * M)[0, 0]^2 + trace(M * M)^2, A - at); d }",
    "softmax(A)",
    "log_softmax(A)",
    "row_logsumexp(A)",
    "layer_norm(A, A[0, ..], A[1, ..])",
    "gelu(A - 0.5)",
    "{ val (best, _) = row_top(A, 2); best .* row_pick(A, [0, 0; 2, 1; 1, 1]) }",
    "[cross_entropy(A, [2; 0; 2])]",
    "patches(reshape(A, 1, 9), 3, 3, 2, stride = 2, pad = 1) .^ 2",
    "tanh(add_channels(conv2d([A, A * B, sin(A), B], [A; A * A; B][..8, ..2], 2, 3, pad = 1), A[0, ..2]))",
    "max_pool([A, sin(3 * A), A .^ 2, cos(A)], 2, 3, stride = 1) .^ 2",
    "max_pool([A, A], 2, 3) .^ 2 + mean_pool([A, A .^ 2], 3, 2) .^ 3",
    "head_mix(sin(head_products([A, B], [B * A, A], heads = 2)), [A, A * A], heads = 2)",
    "attention([A; B], [A * A; A], [A, B; B, sin(A)], heads = 3, length = 3)",
    "attention(A[..2, ..], A, A .^ 2, causal = true, keys = [0; 1; 1])",
    "{ var M = A; for k in 0..2 { M += attention(M, M, M * A, causal = true) }; M }",
    "{ val (G, H) = ([A, B, A * A] * randn(9, 24, seed = 2), B * [A, A, A][.., ..8]); tanh(G[.., ..8]) .* G[.., 8..16] + G[.., 16..] .* H }",
    "{ val (W, _, _) = adam(List((w = A)), List((w = A .^ 2)), List((w = A)), List((w = B)), 2, rate = 0.5); W[0].w }",
    "{ val p = each((a, b) => a * b, (L = List(A, B), W = A), (L = List(B, A), W = A)); p.L[1] .* p.W + p.L[0] }",
    "{ var p = (W = A, inner = (s = 1.0)); for k in 0..3 { p.inner.s *= p.W[k, 0]; p.W[k, 1] = p.inner.s }; p.W }",
    "[sum_each(W => sum(W .^ 3), (a = A, rest = List((b = A * B), (b = A.t * A))))]",
    "A + zeros_like(A) + stop_gradient(round(A))",
    "A * auc([0; 1; 1], A[.., 0]) + confusion(round(A[.., 0]), round(A[.., 1]), 3)",
    "[cross_entropy(A, softmax(B))]",
    "if A[0, 0] > 0.1 { A .^ 2 } else { A }",
    "if A[0, 0] > 5 { A .^ 2 } else { B }",
    "{ var M = B; for i in 0..3 { M = tanh(M * A) }; M }",
    "{ var (s, t, u) = (A[0, 0], 0.0, 1.0); for i in 0..3 { s += A[i, 1]; t -= u; u = t + A[i, 2] }; [s, t * u] }",
    "{ var (s, t) = (A[0, 0], 0.0); for i in 0..3 { s += A[i, 1]; t += s * s }; [t] }",
    "{ var M = A; while sum(M) < 50 { M += M .* A }; M }",
    "{ var M = A; for i in 0..9 { if i == 1 { continue }; if i == 4 { break }; M = sin(M) .* A }; M }",
    "{ var s = 0.0; for i in 0..3 { for j in 0..i { s += s * A[i, j] + A[j, i] } }; [s] }",
    "{ var M = A[.., 0]; for i in 0..3 { M = [M; dot(M, M)] }; M }",
    "{ val f = x => { if x > 0.5 { return x^2 }; 3 * x }; [f(A[0, 0]), f(A[0, 1]), f(A[1, 1])] }",
    "{ var L = list(2, i => i * A); L[0] = L[1] * A; L = append(L, L[0] .^ 2); L[0] + L[2] }",
    "{ var L = list(2, i => (A, A[i, i])); val (M, x) = L[1]; M * x }",
    "{ val (_, d) = grad(M => sum(sin(M * A)), A); d }",
    "[float(A[0, 0]), scalar(A[1..2, 1..2])]",
    "f64(f32(B)) .* A",
    "adjacency(reverse(graph(A))) .^ 2",
    "{ val G = if A[0, 0] > 0 { graph(A) } else { graph(B) }; adjacency(G) .^ 2 }",
    "{ val G = graph(A); var y = out_degree(G); push (u, v) in G { y[v] += 1 }; y .* A }",
    "[tan(A), asin(A), acos(A), atan(A), sinh(A), cosh(A), expm1(A), log2(A), log10(A), erfc(A)]",
    "[digamma(A), digamma(-A), atan2(A, B), atan2(-B, A - 0.5)]",
    "[row_sort(A), row_sort(A, descending = true), row_cumsum(A)] .^ 2",
    "[quantile(A, 0.3), quantile([A, [nan; 1; 2]], A[0, 0], skip_nan = true)] .^ 2",
    "[col_quantile(A, 0.3), col_quantile([A; nan, 1, 2], A[0, 0], skip_nan = true)] .^ 2",
    "{ val (re, im) = fft(A); [re .^ 2, im] }",
    "{ val (re, im) = ifft(A, A .^ 2); [re .^ 2, im] }",
    "kron(A[..2, ..], A[.., ..2] .^ 2)",
    "kron(A, eye(2)) .^ 2",
    "lstsq([A; B], [B; A .^ 2])",
    "lstsq([A, B], A .^ 2)",
    "lstsq([A; B][.., ..2] * A[..2, ..], [B; A])",
    "[pinv([A; B]), pinv(A[.., ..2] * A[..2, ..]), pinv([A, B]).t]",
    "{ val (Q, R) = qr([A; B]); [Q; R] .^ 2 }",
    "{ val (Q, R) = qr([A, A .^ 2]); [Q, R] .^ 2 }",
    "{ val (U, s, V) = svd([A; B]); [U; s.t; V] .^ 2 }",
    "{ val (U, s, V) = svd([A, B]); [U; s.t; V] .^ 2 }",
    "{ val (U, s, V) = svd([A; B], 2); [U; s.t; V] .^ 2 }",
    "{ val (_, s, _) = svd(A); s }",
    "{ val (values, V) = eigh(A + A.t); [values, V .^ 2] }",
    "{ val (values, V) = eigh(A + A.t, 2); [values.t; V .^ 2] }",
    "{ val (values, V) = eigh(A + A.t, 1, largest = false); [values; V .^ 2] }",
    "{ val (W, b) = linear_regression([A; B], [B; A .^ 2], alpha = A[0, 0]); [W; b] }",
    "{ val (components, variances, _) = pca([A; B], 2); [components, variances] }",
    "dropout(A .^ 2, 0)",
    "{ val (W, m, v) = adam(A, A .^ 2, A, B .* A, 2, rate = 0.5); [W, m, v] }",
    "[cross_entropy(B, A)]",
    "conjugate_gradient(A * A.t + eye(3), A)",
    "conjugate_gradient(P => A * (A.t * P) + P, B)",
    "{ val (Z, center, scale) = standardize(A); [Z; center; scale] }",
    "{ val (W, b) = logistic_regression(A, [0; 1; 1], C = 5); [W; b] }",
    "{ val (W, b) = logistic_regression([A; B], [0; 1; 2; 2; 0; 1], C = 9 * A[0, 0]); [W; b] }",
    "{ val (centers, _, inertia) = kmeans([A; B], 2, init = B[..2, ..]); centers * inertia }",
];

/// The same at awkward points. `Z` is `A - at`, so that each of its elements is exactly 0 and still moves.
const AWKWARD: &[&str] = &[
    // Zeros.
    "A + Z .^ 2 + Z .^ 3 + Z .^ 1 + Z .^ 0",
    "A + (Z .* Z) .^ (B + 2)",
    "(1 + A) .^ Z",
    "A + [0, 1, 2] .^ (A + 1)",
    "A * norm(Z)^2 + row_norm(Z) .^ 2 + A",
    "A + std(Z)^2 + col_variance(Z)",
    "A + sqrt(row_sum((Z - Z) .^ 2))",
    "A + where(abs(Z) < 1, 0.5 * abs(Z) .^ 2, abs(Z) - 0.5)",
    "A + sqrt([0, 0, 0; B[1.., ..]] * A)",
    "softplus(Z) + tanh(Z) + sigmoid(Z) + erf(Z) + log1p(Z)",
    "{ val r = sqrt(3 * outer(A[.., 0], A[.., 0], (a, b) => (a - b)^2) / A[0, 1]); (1 + r) .* exp(-r) + exp(-r) }",
    "[cross_entropy(A, Z + dense(eye(3)))]",
    // Infinities.
    "exp(-A .* [inf, 2, 3])",
    "A ./ [inf, 1, 2] + sigmoid(A .* [1, inf, -inf]) + tanh(A ./ [0, 1, 1])",
    "sigmoid([inf, 1, 2; B] * A)",
    "softmax(A + [-inf, 0, 0])",
    "[cross_entropy(A + [-inf, 0, 0], [zeros(3, 1), B[.., 1..]])]",
    "min(A .* [inf, 1, 1], 2)",
    // Ties that hold as the point moves.
    "[max(A, A), min(A, A), row_max([A, A]), sort([A[.., 0]; A[.., 0]])[..3]]",
    "[cummax([A; A]); col_min([A; A])]",
    "softmax(Z)",
    "cumprod([A; Z; A])",
    // Clipped values.
    "sqrt(max(A - 0.5, 0))",
    "sqrt(clamp(A - 0.5, 0, 0.3)) + relu(A - 0.5) .^ 0.5",
    "sqrt(row_max([A - 0.7, zeros(3, 1)]))",
    "sqrt(tril(A)) + sqrt(A .* (B > 0.5))",
    "exp(log(relu(A - 0.5)))",
    "A + row_norm(relu(A - 0.7))",
    // Rows and columns that are left out.
    "([nan, 1, 2; B] * A)[1.., ..]",
    "{ val r = [B; 1, nan, inf] * A[.., 0]; r[!is_nan(r)] .^ 2 }",
    "[([nan, 1, 2; B] * A * A)[1, 1]]",
    "tanh(tanh([nan, 1, 2; B] * A) * A)[[1; 3], ..]",
    "{ var M = [nan, 1, 2; B] * A; M[0, ..] = 0; M .^ 2 }",
    "{ var s = A; for i in 0..2 { s += ([nan, 1, 2; B] * s)[1.., ..] }; s }",
    "(sparse([nan, 0, 2; B]) * A)[1.., ..] .^ 2",
    "(A .* [nan, 1, 1] + A ./ [1, 0, 1])[.., 2] .^ 2",
    "solve(A + eye(3), [B, [nan; 1; 2]])[.., ..3]",
    "diagonal(log(A - (1 - dense(eye(3)))))",
    "[col_norm([A, [nan; 1; 2]]); col_std([A, [nan; 1; 2]])][.., ..3]",
    // Singular and badly scaled matrices.
    "[det(Z + [1, 2, 3; 4, 5, 6; 7, 8, 9])]",
    "[det(Z + [1, 2, 3; 2, 4, 6; 3, 6, 9]), det(Z), det(Z[..1, ..1]), det(Z[..2, ..2])]",
    "[det([1e100; 1; 1e-100] .* A .* [1e-150, 1e150, 1]), logdet([1e100; 1; 1e-100] .* A)]",
    "[det([1e18; 1; 1] .* (Z + [1, 2, 3; 4, 5, 6; 7, 8, 9])) / 1e18]",
    "solve([1e90; 1; 1e-90] .* (A + eye(3)), [1e90; 1; 1e-90] .* B)",
    "inverse([1e90; 1; 1e-90] .* (A + eye(3))) .* [1e90, 1, 1e-90]",
    "cholesky([1e50; 1; 1] .* (A * A.t + eye(3)) .* [1e50, 1, 1]) ./ [1e50; 1; 1]",
    // Iterations that start at their answer, or reach it at once.
    "conjugate_gradient(B * B.t + eye(3), Z)",
    "conjugate_gradient(eye(3) + Z + Z.t, ones(3, 1) + Z[.., 0])",
    "{ val (W, b) = logistic_regression([Z[.., 0]; Z[0, 1]] + [-1; -1; 1; 1], [0; 1; 0; 1]); [W; b] }",
    "{ val (centers, _, _) = kmeans([Z; Z + 5], 2, init = [0, 0, 0; 5, 5, 5]); centers }",
    "{ val (Z, _, _) = standardize([A, ones(3, 1)]); Z }",
];

/// What depends on `A` in a way that `grad` refuses to follow.
const REFUSED: &[&str] = &[
    "{ val ((re, _), _) = eig(A); re }",
    "unique(A)",
    "arange(0, A[0, 0], 0.1)",
    "rand(2, 2, max = A[0, 0])",
    "{ val (_, _, values) = entries(A); values }",
    "{ val (_, U, _) = lu(A); U }",
    "adjacency(undirected(graph(A), repeats = \"sum\"))",
    "shortest_paths(graph(A), 0)",
    "pagerank(graph(A), weighted = true)",
    "pagerank_delta(graph(B), damping = A[0, 0])",
    "{ var y = zeros(3, 1); push (u, v, w) in graph(A) { y[v] += w }; y }",
    "{ write(\"a.npy\", A); read(\"a.npy\") }",
    "{ val (_, d) = grad(M => { val (_, e) = grad(N => det(N), M); sum(e .^ 2) }, A); d }",
    "{ val (U, V) = als(A, 2); U * V.t }",
    "{ val (W, H) = nmf(A, 2); W * H }",
];

/// The functions whose results count, tell positions, or depend on no Float.
const CONSTANT: &str = "print grad rows cols int is_sparse assert warn now script_folder names levels read_libsvm read_characters as_text plot length one_hot \
    randn sample floor ceil is_finite div nnz any all argmin argmax row_argmin row_argmax col_argmin col_argmax argsort find \
    read_graph vertex_count edge_count row_argsort search_sorted histogram rank in_degree vertex label xavier bfs components triangles betweenness";

const START: &str = "import nn
import ml
import graph
val B = [0.93, 0.24, 0.61; 0.37, 0.78, 0.46; 0.55, 0.29, 0.83]
val at = [0.41, 0.66, 0.27; 0.87, 0.33, 0.59; 0.22, 0.74, 0.48]
def f(A) {
  val Z = A - at
  val M = MATRIX
  sum(M .* (1 + rand(M.rows, M.cols, seed = 1)))
}
val (value, slope) = grad(f, at)
";

/// Prints whether each order is right. The second is checked along one direction that moves every element.
const CHECK: &str = "var error = abs(value - f(at))
for k in 0..9 {
  var h = zeros(3, 3)
  h[div(k, 3), k % 3] = 1e-6
  error = max(error, abs((f(at + h) - f(at - h)) / 2e-6 - slope[div(k, 3), k % 3]))
}
print(error / max(1, norm(slope)) < 1e-6 && any(slope) == MOVES)
def slope_at(A) { val (_, d) = grad(f, A); d }
val (_, bend) = grad(A => dot(slope_at(A), B), at)
val changes = list(2, side => slope_at(at + (side - 0.5) * 2e-6 * B))
print(max(abs((changes[1] - changes[0]) / 2e-6 - bend)) / max(1, norm(bend)) < 1e-5)";

fn assert_agreement(matrices: &[&str]) {
    let mut failures = Vec::new();
    for matrix in matrices {
        let moves = !matrix.ends_with("{ B }");
        let script = Script::new(START.replace("MATRIX", matrix) + &CHECK.replace("MOVES", &moves.to_string()));
        for (setting, script) in
            [script.clone(), script.clone().optimize(false), script.split(count(2))].iter().enumerate()
        {
            let text = printed(script).unwrap_or_else(|error| error.to_string());
            failures.extend(
                (words(&text) != "true true").then(|| format!("{matrix} (setting {setting}): {}", words(&text))),
            );
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn derivatives_agree_with_differences_at_ordinary_points() {
    assert_agreement(MATRICES);
}

#[test]
fn derivatives_agree_with_differences_at_awkward_points() {
    assert_agreement(AWKWARD);
}

#[test]
fn every_function_is_checked_or_refused_or_constant() {
    let tried = [MATRICES, AWKWARD, REFUSED].concat().join(" ") + CONSTANT;
    let tried: Vec<&str> = tried.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let names = marlin_compiler::reference::entries().into_iter().map(|entry| entry.name);
    assert_eq!(names.filter(|name| !tried.contains(&name.as_str())).collect::<Vec<_>>(), [""; 0]);
    for matrix in REFUSED {
        let report = Script::new(START.replace("MATRIX", matrix)).check().expect_err(matrix).to_string();
        assert!(report.contains("`grad` cannot pass through"), "{matrix}: {report}");
    }
}

#[test]
fn corners_have_the_slopes_that_the_manual_gives_them() {
    let slope = |function: &str, at: &str| output(&format!("val (_, d) = grad(x => {function}, {at})\nprint(d)"));
    assert_eq!(slope("sum(relu(x) + abs(x)) + norm(x) + std(x)", "[0, 0]"), "0 0");
    assert_eq!(slope("max(x) + 4 * min(x[0], x[1])", "[1, 1]"), "0.5 4.5");
    assert_eq!(slope("sum(sqrt(x)) + sqrt(x[1])^2", "[0, 4]"), "inf 1.25");
    assert_eq!(slope("sqrt(x)^2", "0"), "1.0");
    // Repeated values matter only to their vectors.
    assert_eq!(slope("{ val (values, _) = eigh(x); sum(values .^ 2) }", "[1, 0; 0, 1]"), "2 0 0 2");
    assert_eq!(slope("{ val (_, s, _) = svd(x); sum(s) }", "[1, 0; 0, 1; 0, 0]"), "1 0 0 1 0 0");
    // What is used still passes its nan on.
    assert_eq!(slope("sum(([nan, 1; 2, 3] * x) .^ 2)", "[1; 1]"), "nan nan");
    assert_eq!(
        slope("det(x)", "[1e8, 1, 0; 0, 1e-8, 3; 0, 0, 1e9]"),
        "10 0 0 -1000000000 100000000000000000 0 3 -300000000 1"
    );
}

#[test]
fn effects_happen_once_and_the_way_back_sees_the_same_random_numbers() {
    let function = "def f(x) { var s = x; for i in 0..3 { if i > 0 { print(i); s = s * scalar(rand(1, 1)) } }; s }\n";
    let plain = output(&format!("{function}val y = f(1.0)\nprint(y, y, rand(1, 1))"));
    assert_eq!(output(&format!("{function}val (y, slope) = grad(f, 1.0)\nprint(y, slope, rand(1, 1))")), plain);
}

#[test]
fn derivatives_have_their_arguments_form() {
    assert_eq!(output("val x = 3.0\nprint(grad((a, b, c) => a * b * x, x, x, [1, 2]))"), "(27.0, 9.0, 9.0, 0 0)");
    let outputs =
        Script::new("val (_, d) = grad(W => sum(ones(2, 2) * W), f32(ones(2, 1)))").output("d").run().unwrap();
    assert!(matches!(outputs["d"], marlin::Value::MatrixF32(_)), "{outputs:?}");
}

#[test]
fn what_has_no_derivative_is_refused_by_name() {
    for (source, cause) in [
        ("grad(A => { val (L, _, _) = lu(A); L[1, 0] }, eye(2))", "cannot pass through `lu`"),
        (
            "grad(x => { for i in 0..2 { write(\"w.csv\", [x]) }; if x > 0 { x * read(\"w.csv\")[0] } else { x } }, now())",
            "also writes",
        ),
        ("grad(A => A, eye(2))", "must give a Float"),
        ("grad(s => 1.0, \"text\")", "needs Floats, matrices"),
    ] {
        let report = failure(&format!("print({source})"));
        assert!(report.contains(cause), "{report}");
    }
}

#[test]
fn positions_are_constants() {
    assert_eq!(crate::output("print(grad(x => quantile(argsort(x), 0.5) * sum(x), [3, 1, 2]))"), "(6.0, 1 1 1)");
}

#[test]
fn derivatives_by_the_entries_of_a_sparse_matrix_never_form_all_of_it() {
    let source = "val n = 300_000
        val at = arange(0, n)
        def smoothed(A) {
          var x = 1 + at % 2
          for step in 0..2 { x = A * x }
          mean(x)
        }
        val (_, by_rate) = grad(rate => smoothed(rate * eye(n)), 3)
        val (_, by_entry) = grad(w => smoothed(from_entries(at, (at + 1) % n, w, n, n)), ones(n, 1))
        val (_, by_band) = grad(w => sum(diag(w, -1) * at), ones(n - 1, 1))
        print(\"{by_rate:.3} {n * by_entry[0]:.3} {by_band[7]}\")";
    assert_eq!(output(source), "9.000 3.000 7.0");
}

#[test]
fn the_derivative_of_running_products_stays_in_range_where_they_do() {
    let extreme = "val (_, g) = grad(a => cumprod(a)[4], [1; 1e-200; 1e200; 1e200; 1e-200])\nprint(g.t)";
    assert_eq!(output(extreme), "1 1e200 1e-200 1e-200 1e200");
    let long =
        "val (y, g) = grad(a => cumprod(a)[1799], [fill(600, 1, 2); fill(1200, 1, 0.5)])\nprint(g[599..601].t / y)";
    assert_eq!(output(long), "0.5 2");
}

/// A copy of the whole derivative in each round would take many minutes.
#[test]
fn a_recurrence_over_rows_changes_one_row_of_its_derivative_in_each_round() {
    let source = "def recurrence(a) {
          var h = a
          for k in 1..a.rows { h[k, ..] = 0.5 * h[k - 1, ..] + a[k, ..] }
          sum(h[a.rows - 1, ..])
        }
        val (_, slope) = grad(recurrence, ones(200_000, 40))
        print(slope[199_997.., 0].t)";
    assert_eq!(crate::words(&crate::output(source)), "0.25 0.5 1");
}
