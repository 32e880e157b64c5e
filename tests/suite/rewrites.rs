//! Each rule fires where it should, and holds back where it would be wrong or slow.

use marlin::Script;

use crate::{plan, printed};

const OPERANDS: &str = "
    val (A, B, C) = (randn(200, 200), randn(200, 200), randn(200, 200))
    val (U, V, x) = (randn(200, 3), randn(200, 3), randn(200, 1))
    val (S, labels) = (rand(200, 200, density = 0.01), sample(5, 200, replace = true))
    val (tiny, moderate) = (1e-200 * (2 + A[0, 0] * 0), 2 + A[0, 0] * 0)
    assert(now() >= 0)
    def show(M) = print(\"{norm(M + 0):.8e}\")
";

/// A rule, a statement on which it fires, and one on which it must not.
const CASES: &[(&str, &str, &str)] = &[
    ("common subexpression", "show(A * B + exp(A * B / 99))", "show(randn(9, 9) .* randn(9, 9))"),
    ("factor of one removed", "show(A .* ones(200, 200))", "show(A .* fill(200, 200, 2))"),
    ("needless reshape removed", "show(reshape(reshape(A, 100, 400), 400, 100))", "show(reshape(A, 100, 400))"),
    (
        "reshape moved out of element-wise work",
        "import nn\nshow(relu(conv2d(A, U[..18, ..], 10, 10)))",
        "show(relu(reshape(A * B, 100, 400)))",
    ),
    (
        "sum with few rows as an update of those",
        "val (_, d) = grad(E => sum(sin(E[labels[..9], ..]) .* E[[3], ..]), A)\nshow(A - moderate * d)",
        "val (_, d) = grad(E => sum(sin(E[labels[..9], ..])), A)\nshow(A - d + d .* d)",
    ),
    (
        "updates of all columns as a join",
        "val (_, d) = grad(M => sum(sin(M[.., ..100]) .* M[.., 100..]), A)\nshow(d .* B)",
        "val (_, d) = grad(M => sum(sin(M[.., ..100]) .* M[.., 99..199]), A)\nshow(d .* B)",
    ),
    ("inverse as a solve", "show(A * inverse(B))", "show(randn(5000, 3) * inverse(U[..3, ..]))"),
    ("double transpose removed", "show(A.t.t)", "show(A.t)"),
    ("transpose moved out of a reduction", "show(row_max(A.t))", "print(argmax(x.t))"),
    ("transpose moved under a selection", "show((U * V.t).t[3, ..])", "show(A.t[3, ..])"),
    ("transpose moved out of element-wise work", "show(A.t .* B.t + x)", "show(A.t .* B)"),
    ("transpose moved out of a product", "show(U.t[.., ..9] * randn(3000, 9).t)", "show(A * B.t)"),
    (
        "product sampled at the non-zeros",
        "show(S .* exp((U * V.t).t - x))",
        "show(rand(200, 200, density = 0.5) .* (U * V.t).t)",
    ),
    ("small power as a product", "show(A .^ 3)", "show(abs(A) .^ 2.25)"),
    ("division by a power of two as a product", "show(A / 8)", "show(A / 6)"),
    ("column times row as element-wise work", "show(A + x * x.t)", "show(A + U * V.t)"),
    (
        "many updates of a small matrix as a scatter",
        "var T = ones(5, 200); T[1 * labels, ..] -= A; show(T)",
        "var T = ones(50, 200); T[1 * labels, ..] -= A; show(T)",
    ),
    ("constant matrix as a scalar", "show(A + ones(200, 200))", "print(sum(f32([0.1]) == fill(1, 1, 0.1)))"),
    ("factor moved out of a product", "show((0.5 * A) * B)", "show((1e-200 * A) * B)"),
    ("factor folded into the product", "show(3 * (A * B))", "show(0 * (A * B))"),
    ("transpose folded into the product", "show(A.t * B)", "show(S.t * B)"),
    ("symmetric product", "show(A.t * A)", "show(A.t * (A + 1))"),
    ("common operand factored out", "show(A * B - A * C)", "show(A * B + C * A)"),
    ("common operand factored out", "show(B * A + C * A)", "show(A * B + A * x)"),
    (
        "common operand factored out",
        "show(U.t * B + U.t * B.t .^ 2 + A[..3, ..] * B + A[3..6, ..] * B); show(A * U + A * V)",
        "show(A * S + A * B)",
    ),
    ("product moved into a solve", "show((solve(A, B) * C)[.., 3])", "show(solve(A, U) * V.t)"),
    ("product chain reordered", "show(A * B * x)", "show(x.t * A * B)"),
    (
        "product chain reordered",
        "val P = U * V.t; show(P * x); show(P.t * x)",
        // Fewer digits than `show`, since an f32 product may round differently in strips.
        "print(\"{norm(f32(A) * f32(B) * x + 0):.4e}\")",
    ),
    ("sum pushed into a product", "print(\"{sum(A * B):.6}\")", "print(\"{sum(A * B, skip_nan = true):.6}\")"),
    ("sum pushed into a product", "show(col_mean(U * V.t / 3))", "show(row_max(U * V.t))"),
    (
        "diagonal pushed into a product",
        "print(\"{trace(A * B / 2):.6}\")",
        "val P = A * B; show(diagonal(P)); assert(now() >= 0); show(P)",
    ),
    ("selection pushed into a product", "show((A * B)[labels, 2..5])", "show((A * B)[1.., ..])"),
    ("selection pushed into element-wise work", "show(exp(A - x)[3, ..])", "show((A - x)[1.., ..])"),
    ("inverse as a solve", "show(inverse(A) * x); show(x.t * inverse(A).t)", "show(inverse(A) .* B)"),
    ("diagonal matrix as scaling", "show(diag(x) * A * diag(x.t))", "show(diag(x[1..], 1) * A)"),
    ("one-hot product as a scatter", "show(one_hot(labels, 5).t * A)", "show(one_hot(labels, 5) * A[..5, ..])"),
    ("one-hot sum as a count", "show(col_sum(one_hot(labels, 5)))", "show(col_max(one_hot(labels, 5)))"),
    ("product sampled at the non-zeros", "show(S ./ exp(U * V.t))", "show(S + U * V.t)"),
    ("product shared with its transpose", "show(A.t * B); show(B.t * A)", "show(A.t * B); show(B * A.t)"),
    ("product distributed over a sum", "show((eye(200) - A * B) * x)", "show((A - B) * C * x)"),
    ("half of a symmetric result", "show(A * (B + B.t) * A.t)", "show(A * B * A.t)"),
    (
        "half a solve on each side of a symmetric inverse",
        "show(B.t * inverse(A + A.t) * B)",
        "show(B.t * inverse(A) * B)",
    ),
    ("an operand is triangular", "show(B * inverse(tril(A / 99 + eye(200))) * x)", "show(B * inverse(A) * x)"),
    ("an operand is orthonormal", "val (Q, _) = qr(A); show(Q.t * (Q * B))", "val (Q, _) = qr(A); show(Q.t * Q)"),
    ("factors shared with a determinant", "show([logdet(A); solve(A, x)])", "show([logdet(B); solve(A, x)])"),
    ("factors shared with the transpose", "show(solve(A, solve(A.t, x)))", "show(solve(A, solve(B.t, x)))"),
    (
        "Kronecker product applied part by part",
        "show(kron(A[..20, ..20], B[..10, ..10]) * C)",
        "show(kron(A, [1, 2]) + 1)",
    ),
    (
        "Kronecker product factored part by part",
        "show(inverse(kron(A[..20, ..20], B[..10, ..10])))",
        "show(inverse(kron(A[..20, ..20], B[..10, ..10]) + C))",
    ),
    (
        "sparse plus low rank solved by Woodbury's identity (guarded by the residual)",
        "show(solve(eye(200) + U * V.t, A))",
        "show(solve(eye(200) + A * B, x))",
    ),
    (
        "sparse matrix centred only in its full columns (guarded against large means)",
        "show((S - x) * A)",
        "show(exp(S - x) * A)",
    ),
    ("sparse product only where its mask has entries", "show((S * S.t) .* S + A * B)", "show((S * S.t) .* A + A * B)"),
    (
        "kept from the loop's first round",
        "for i in 0..3 { show(tanh(A * B) + i) }",
        "for i in 0..3 { show(tanh((A + i) * B)) }",
    ),
    (
        "kept from the loop's first round",
        "for i in 0..3 { show(solve(A, x + i)) }",
        "for i in 0..3 { assert(now() >= 0); show(solve(A, x + i)) }",
    ),
];

fn fires(rule: &str, statement: &str) -> bool {
    let source = format!("{OPERANDS}{statement}");
    let [optimized, as_written] =
        [true, false].map(|optimize| printed(&Script::new(&source).optimize(optimize)).unwrap());
    assert_eq!(optimized, as_written, "{statement}");
    plan(&source)["rewrites"].as_array().unwrap().iter().any(|rewrite| rewrite["rule"] == rule)
}

#[test]
fn each_rule_fires_and_holds_back() {
    let wrong = CASES.iter().flat_map(|&(rule, yes, no)| [(rule, yes, true), (rule, no, false)]);
    let wrong: Vec<_> = wrong.filter(|&(rule, statement, should)| fires(rule, statement) != should).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_factor_known_only_at_run_time_moves_unless_it_is_extreme() {
    let rule = "factor folded into the product";
    assert!(fires(rule, "show((moderate * A) * B)"));
    assert_eq!(crate::output(&format!("{OPERANDS}print(is_finite(sum((tiny * (A * 1e200)) * (B * 1e200))))")), "true");
}

#[test]
fn zeros_of_diagonal_and_one_hot_matrices_still_win_against_inf() {
    assert_eq!(crate::output("print(diag([0; 2]) * [inf, 1; 3, nan])"), "0 0 6 nan");
    assert_eq!(crate::output("print(one_hot([0; 0], 2).t * [inf; 1])"), "inf 0");
    assert_eq!(crate::output("print(sum(one_hot(zeros(500, 1), 2) * [ones(1, 500); fill(1, 500, inf)]))"), "250000.0");
}

#[test]
fn sparse_entries_that_cancel_hide_no_nan() {
    let source = "var A = rand(200, 200); A[0, 0] = nan; val S = sparse(rand(200, 200)); val T = 2 * S / 2; print(sum(A * S - A * T))";
    assert_eq!(crate::output(source), "nan");
}

#[test]
fn a_pushed_sum_does_not_lose_what_the_product_keeps() {
    assert_eq!(crate::output("val t = 1.7e15 + arange(0, 100_000); print(sum([t + 1, t] * [1; -1]))"), "100000.0");
    let single = "val t = f32(1e6 + arange(0, 3001)); print(sum([t + 1, t] * f32([ones(1, 999); -ones(1, 999)])))";
    assert_eq!(crate::output(single), "2997999.0");
}

#[test]
fn rewritten_work_still_reports_its_errors_in_order() {
    assert!(
        crate::failure("print((ones(9, 2) * ones(2, 9))[9, 0])").contains("the index 9 is outside the matrix's 9 rows")
    );
    assert!(crate::failure("val P = one_hot([0; 5], 5)\nprint(P.t * [1; 2])").contains(":1:9"));
    let mut printed = Vec::new();
    let source = "val x = [1; 2]\nprint(sum(x))\nval y = x[[7]]\nprint(max(x))\nprint(y)";
    assert!(Script::new(source).run_printing_to(&mut printed).is_err());
    assert_eq!(printed, b"3.0\n");
}
