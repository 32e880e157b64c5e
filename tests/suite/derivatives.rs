//! Each rule of `grad` against central differences.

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
    "[cross_entropy(A, softmax(B))]",
    "if A[0, 0] > 0.1 { A .^ 2 } else { A }",
    "if A[0, 0] > 5 { A .^ 2 } else { B }",
    "{ var M = B; for i in 0..3 { M = tanh(M * A) }; M }",
    "{ var M = A; while sum(M) < 50 { M += M .* A }; M }",
    "{ var M = A; for i in 0..9 { if i == 1 { continue }; if i == 4 { break }; M = sin(M) .* A }; M }",
    "{ var s = 0.0; for i in 0..3 { for j in 0..i { s += s * A[i, j] + A[j, i] } }; [s] }",
    "{ var M = A[.., 0]; for i in 0..3 { M = [M; dot(M, M)] }; M }",
    "{ val f = x => { if x > 0.5 { return x^2 }; 3 * x }; [f(A[0, 0]), f(A[0, 1]), f(A[1, 1])] }",
    "{ var L = list(2, i => i * A); L[0] = L[1] * A; L = append(L, L[0] .^ 2); L[0] + L[2] }",
    "{ var L = list(2, i => (A, A[i, i])); val (M, x) = L[1]; M * x }",
    "{ val (_, d) = grad(M => sum(sin(M * A)), A); d }",
];

const CHECK: &str = "import nn
val B = [0.93, 0.24, 0.61; 0.37, 0.78, 0.46; 0.55, 0.29, 0.83]
val at = [0.41, 0.66, 0.27; 0.87, 0.33, 0.59; 0.22, 0.74, 0.48]
def f(A) {
  val M = MATRIX
  sum(M .* (1 + rand(M.rows, M.cols, seed = 1)))
}
val (value, slope) = grad(f, at)
var error = abs(value - f(at))
for k in 0..9 {
  var h = zeros(3, 3)
  h[div(k, 3), k % 3] = 1e-6
  error = max(error, abs((f(at + h) - f(at - h)) / 2e-6 - slope[div(k, 3), k % 3]))
}
print(error / max(1, norm(slope)) < 1e-6 && any(slope) == MOVES)";

#[test]
fn every_rule_agrees_with_finite_differences() {
    let mut failures = Vec::new();
    for matrix in MATRICES {
        let script =
            Script::new(CHECK.replace("MATRIX", matrix).replace("MOVES", &(!matrix.ends_with("{ B }")).to_string()));
        for (setting, script) in
            [script.clone(), script.clone().optimize(false), script.split(count(2))].iter().enumerate()
        {
            let text = printed(script).unwrap_or_else(|error| error.to_string());
            failures.extend((words(&text) != "true").then(|| format!("{matrix} (setting {setting}): {text}")));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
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
        ("grad(A => { val (s, _) = eigh(A); s[0] }, eye(2))", "cannot pass through `eigh`"),
        ("grad(A => sum(lstsq(A, A)), eye(2))", "cannot pass through `lstsq`"),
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
