//! Loops at the sizes where a release build compiles them, shares their rounds, and takes their matrices in parts.

use marlin::Script;

use crate::{count, failure, output, printed, words};

/// With every digit, on any number of threads, and as written.
fn assert_exact_everywhere(source: &str) {
    let as_written = printed(&Script::new(source).optimize(false)).unwrap();
    for threads in [1, 2, 5] {
        assert_eq!(printed(&Script::new(source).threads(count(threads))).unwrap(), as_written, "{threads}: {source}");
    }
}

#[test]
fn stencils_in_bands_and_recurrences_in_tiles_keep_their_bits() {
    let digest = "print(\"{sum(floor(A * 1e9) % 1000)} {sum(floor(B * 1e9) % 1000)}\")";
    for body in [
        "A[1..n - 1, 1..n - 1] = (A[..n - 2, 1..n - 1] + A[2.., 1..n - 1] + A[1..n - 1, 2..] - B[1..n - 1, ..n - 2]) / 3.1\n\
         A[0, ..] = A[1, ..]\nA[.., n - 1] = step / 100",
        "B[2.., ..] = 0.4 * A[..n - 2, ..] + 0.5 * A[2.., ..]\n(A, B) = (B, A)",
        "(A, B) = (where(A < B, A + 0.01 * step, A .* B), 0.5 * (A + B) .^ 2 ./ (1 + (A + B) .^ 2))",
    ] {
        assert_exact_everywhere(&format!(
            "val n = 181\nvar A = rand(n, n)\nvar B = rand(n, n)\nfor step in 0..45 {{\n{body}\n}}\n{digest}"
        ));
    }
}

#[test]
fn shared_rounds_and_turned_matrices_keep_their_bits() {
    for body in [
        "for i in 0..n { for j in 1..n { A[i, j] = (A[i, j - 1] + A[i, j]) / 1.9 } }",
        "for i in 0..n { for j in 0..n - 1 { A[i, j] = 0.3 * A[i, j + 1] - A[i, j]^2 } }",
        "for j in 1..n { A[.., j] = 0.7 * A[.., j - 1] - A[.., j] }\nfor i in 1..n { A[i, 1..] += A[i - 1, ..n - 1] / 3 }",
        "for k in 0..40 { for i in k + 1..n { A[i, k..] -= A[i, k] / (A[k, k] + n) * A[k, k..] } }",
        "for i in 0..n { A[i, ..] = A[i, ..] - A[7, ..] }",
        "A[.., 0] = stack(n, i => max(A[i, ..i + 1]))",
    ] {
        assert_exact_everywhere(&format!("val n = 500\nvar A = rand(n, n)\n{body}\nprint(sum(floor(A * 1e9) % 1000))"));
    }
}

#[test]
fn a_loop_gives_the_same_bits_before_and_after_it_is_compiled() {
    let source = "val L = rand(300, 300)\nval picks = floor(rand(300, 1) * 300)\nvar first = zeros(0, 0)\n\
        for run in 0..60 {\nvar (x, P) = (ones(300, 1), rand(3, 3, seed = 1))\nfor i in 1..300 {\n\
        x[i] = tanh(dot(L[i, ..i], x[picks[..i]]) / i + norm(P))\nP = inverse(exp(-P * P.t) + 3 * eye(3)) * x[i]\n}\n\
        if run == 0 { first = x }\nassert(all(x == first))\n}\nprint(first.rows)";
    assert_eq!(output(source), "300");
}

#[test]
fn lists_masks_and_rows_times_columns_in_hot_loops() {
    for body in [
        "var L = list(3, i => 0.5)\nval M = L\nfor i in 0..30000 { s += L[i % length(L)]\nL[i % 3] = s % 7\nif i % 999 == 0 { L = append(L, s) } }\ns += M[0]",
        "var L = list(1, i => 1)\nfor i in 0..30000 { L = append(L, (L[i] * 7 + i) % 101) }\ns = L[30000]",
        "var p = ones(9000, 1) > 0\nfor i in 2..90 { p[i * i..9000 by i] = false }\ns = sum(arange(0, 9000)[p])",
        "val A = floor(rand(150, 150) * 9)\nfor i in 0..150 { for j in 0..150 { s += scalar(A[i, ..j] * A[..j, i]) } }",
    ] {
        assert_exact_everywhere(&format!("var s = 0.0\n{body}\nprint(s)"));
    }
    assert!(
        failure("val L = list(30000, i => i)\nvar s = 0\nfor i in 0..30001 { s += L[i] }\nprint(s)")
            .contains("outside this List")
    );
}

#[test]
fn the_first_error_of_shared_rounds_is_the_one_reported() {
    let source = "val x = rand(1500, 1)\nvar y = zeros(4000, 1)\nfor i in 0..4000 {\nvar total = 0.0\n\
        for k in 0..1000 { total += sqrt(k + i) }\nwhile i > 1500 { total += 1 }\ny[i] = total + x[i]\n}\nprint(sum(y))";
    let report = printed(&Script::new(source).threads(count(3))).unwrap_err().to_string();
    assert!(report.contains("the index 1500 is outside") && report.contains("y[i] = total + x[i]"), "{report}");
    let midway = "var A = zeros(30000, 3)\nfor i in 0..30001 {\nA[i, ..] = [1, 2, 3] * i\n}\nprint(sum(A))";
    assert!(failure(midway).contains("the index 30000 is outside the matrix's 30000 rows"));
}

#[test]
fn a_tally_stays_in_range_and_names_a_bad_index() {
    let start = "var t = fill(2, 1, -1e308)\nvar v = zeros(1000, 1)\nv[..2] = 1e308\n";
    assert_eq!(output(&format!("{start}t[floor(v / 1.5e308)] += v\nprint(t)")), "1e308 -1e308");
    let report = failure(&format!("{start}t[floor(v / 2e307)] += v\nprint(t)"));
    assert!(report.contains("the index 5 is outside the matrix's 2 rows"), "{report}");
}

fn stats_of(source: &str) -> String {
    words(&Script::new(source).stats(true).run().unwrap().stats.unwrap())
}

#[test]
fn a_large_mask_takes_a_byte_for_each_element() {
    let source = "val X = rand(1000, 1000)\nif now() >= 0 {\nval M = X > 0.5\nif now() >= 0 { assert(sum(M .* X) > sum(!M .* X)) }\n}";
    assert!(stats_of(source).contains("8.0 MB 1.0 MB"), "{}", stats_of(source));
    let uses = "val X = rand(600, 500)\nval M = X > 0.5\nvar s = 0.0\nfor i in 0..3 { s += sum(where(M, 1, i)) + M[i, 1] + sum(M.t * ones(600, 1)) }\nprint(s)";
    assert_exact_everywhere(uses);
}

#[test]
fn logic_on_large_masks_follows_its_table_of_truths() {
    let masks = "val (A, B, C) = (rand(701, 300) > 0.5, rand(701, 300) > 0.3, rand(701, 300) > 0.6)";
    for logic in ["!A", "A && B", "A || !B", "A != B", "(A && !B) || C", "A + B + C >= 2", "A - B > C - 0.5", "A > 2"] {
        assert_exact_everywhere(&format!(
            "{masks}\nif now() >= 0 {{\nval M = {logic}\nif now() >= 0 {{ print(sum(M .* floor(rand(701, 300) * 999))) }}\n}}"
        ));
    }
}

#[test]
fn one_small_assignment_does_not_make_a_stretch_hold_all_its_results() {
    let source = format!(
        "var X = rand(1000, 1000)\nif now() >= 0 {{\n{}X[0, ..] = 0\n}}\nprint(X[0, 0])",
        "X = exp(-X / mean(X))\n".repeat(16)
    );
    assert_eq!(words(&printed(&Script::new(source).memory(100_000_000)).unwrap()), "0.0");
}
