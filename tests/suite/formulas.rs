//! Whole formulas: what their plans cost, and that guarded rules lose no digits on inputs that are made to break them.

use marlin::Script;

use crate::{count, failure, output, plan, printed};

/// The operands are made before a `now()`, so only the formula's FLOPs differ between the two plans.
fn flops(operands: &str, formula: &str) -> f64 {
    let planned = |source: &str| plan(source)["as_planned"]["flops"].as_f64().unwrap();
    let start = format!("{operands}\nassert(now() >= 0)\n");
    planned(&format!("{start}{formula}\nprint(norm(result))")) - planned(&start)
}

#[test]
fn textbook_formulas_take_no_more_flops_than_an_expert_needs() {
    let operands = "
        def definite(n) { val M = randn(n, 1); M * M.t + eye(n) }
        val (P, R, H, X, S) = (definite(900), definite(600), randn(600, 900), randn(9000, 300), randn(900, 100))
        val (x, y, d) = (randn(900, 1), randn(9000, 1), rand(9000, 1))
        val Z = rand(9000, 9000, density = 0.001)";
    for (formula, expert) in [
        ("val K = P * H.t * inverse(H * P * H.t + R); val result = (eye(900) - K * H) * P", 2.3e9),
        ("val result = inverse(S.t * inverse(P) * S) * S.t * inverse(P) * x", 3.4e8),
        ("val result = diagonal(X * inverse(X.t * X) * X.t)", 1.65e9),
        ("val result = row_sum((H * inverse(P)) .* H)", 7.4e8),
        (
            "val E = S * inverse(S.t * P * S) * S.t; val result = E + (eye(900) - E * P) * (P .* P) * (eye(900) - P * E)",
            5.8e8,
        ),
        ("val result = X.t * diag(d) * X", 8.2e8),
        ("val result = solve(diag(d) + X * X.t, y)", 1e9),
        ("val result = solve(eye(9000) + X * P[..300, ..300] * X.t, y)", 1e9),
        ("val result = solve(eye(600) + H * (S * S.t / 99) * H.t, R[.., 0])", 1.2e8),
        ("val C = eye(900) - ones(900, 900) / 900; val result = [trace(P * C * (P .* P) * C)]", 1.2e7),
        ("val result = kron(H[..10, ..10], P) * y", 1.7e7),
        ("val result = (Z - col_mean(Z)).t * y", 1e6),
        ("val result = [sum((Z - X * X.t) .^ 2)]", 1.7e9),
        ("val result = [logdet(P + triu(P)); solve(P + triu(P), x)]", 4.9e8),
        ("val (_, result) = grad(w => sum((kron(H[..10, ..10], P) * w) .^ 2), y)", 3.4e7),
    ] {
        let planned = flops(operands, formula);
        assert!(planned <= 1.1 * expert, "{formula} takes {planned:e} FLOPs");
    }
}

#[test]
fn forms_outlive_loops_branches_and_calls_within_a_small_budget() {
    let within_budget = |source: &str| printed(&Script::new(source).memory(200_000_000)).unwrap();
    let kronecker = "
        val (A, B) = (rand(300, 200), rand(100, 400))
        def operator(flip) { if flip { return kron(B, A) }; kron(A, B) }
        val K = operator(A[0, 0] < 0)
        var x = ones(K.cols, 1)
        assert(now() >= 0)
        for round in 0..3 { x = K.t * (K * x) / 1e8 }
        var X = ones(200, 400)
        for round in 0..3 { X = A.t * A * X * B.t * B / 1e8 }
        print(norm(x - reshape(X, 80_000, 1)) < 1e-12 * norm(X))";
    let low_rank = "
        val (U, b) = (randn(100_000, 5), randn(100_000, 2))
        val M = 3 * eye(100_000) + U * U.t
        val Minv = inverse(M)
        for round in 0..2 { assert(norm(M * (Minv * b) - b) < 1e-9 && norm(M * solve(M, b) - b) < 1e-9) }
        val even = 0.5 * ones(100_000, 100_000) + 0.5 * eye(100_000)
        assert(norm(even * solve(even, b + 9) - (b + 9)) < 1e-5)
        print(abs(logdet(M) - logdet(eye(5) + U.t * U / 3) - 100_000 * log(3)) < 1e-6)";
    let centred = "
        val X = [sparse(1e9 + rand(200_000, 1)), rand(200_000, 30_000, density = 1e-5)]
        val (C, y) = (X - col_mean(X), rand(200_000, 1))
        val first = dense(X[.., 0])
        if y[0] >= 0 { print(abs((C.t * y)[0] - dot(first - col_mean(X)[0], y)) < 1e-9) }";
    for source in [kronecker, low_rank, centred] {
        assert_eq!(within_budget(source), "true\n", "{source}");
    }
}

#[test]
fn wide_intermediates_never_exist_whole() {
    let operands =
        "import nn\nval (Q, K, V) = (randn(20_000, 64), randn(30_000, 64), randn(30_000, 32))\nassert(now() >= 0)\n";
    for formula in [
        "softmax(Q * K.t / 8) * V",
        "exp(2 * Q * K.t - row_sum(Q .^ 2) - row_sum(K .^ 2).t).t * Q",
        "row_min(row_sum(K .^ 2).t - 2 * K * K.t)",
        "Q.t * tanh(Q * K.t)",
        "{ val E = exp(Q * K.t); row_sum((E ./ col_sum(E)) .^ 2) }",
        "{ val (_, slope) = grad(K => norm(softmax(Q * K.t) * V), K); slope }",
    ] {
        let peak = plan(&format!("{operands}print(norm({formula}))"))["as_planned"]["peak_bytes"].as_f64().unwrap();
        assert!(peak < 2e8, "{formula} holds {peak:e} bytes");
    }
}

/// Each line that a source prints is an error against a reference. The planned form's may not be much larger.
fn assert_as_accurate(source: &str) {
    let errors = |optimize: bool| -> Vec<f64> {
        let text = printed(&Script::new(source).optimize(optimize)).unwrap_or_else(|error| panic!("{source}\n{error}"));
        text.split_whitespace().map(|number| number.parse().unwrap()).collect()
    };
    let (planned, as_written) = (errors(true), errors(false));
    assert!(!planned.is_empty() && planned.len() == as_written.len());
    for (own, written) in planned.iter().zip(&as_written) {
        assert!(
            *own <= 16.0 * written.max(4e-16) || own.is_nan() && written.is_nan(),
            "{planned:?} against {as_written:?} in {source}"
        );
    }
}

#[test]
fn woodbury_is_as_accurate_as_the_whole_matrix() {
    // Whole numbers, so that the right sides are exact.
    let system = |base: &str, scale: &str, other: &str, precision: &str| {
        format!(
            "val (U, W) = (round(3 * randn(400, 6)), round(3 * randn(400, 6)))
            val (V, d, c) = ({other}, {base}, {scale})
            val x = [round(9 * randn(400, 1)), U[.., 0]]
            val b = d .* x + c * (U * (V.t * x))
            assert(now() >= 0)
            val M = diag({precision}(d)) + c * {precision}(U) * {precision}({other}).t
            print(col_norm(solve(M, {precision}(b)) - x) ./ col_norm(x))"
        )
    };
    for scale in ["1", "2^10", "2^20", "2^30", "2^34", "-2^20"] {
        assert_as_accurate(&system("ones(400, 1)", scale, "U", "f64"));
    }
    for scale in ["1", "2^10", "-2^20"] {
        assert_as_accurate(&system("ones(400, 1)", scale, "W", "f64"));
    }
    for base in
        ["[2^-40; ones(399, 1)]", "[0; ones(399, 1)]", "2 .^ round(rand(400, 1, -15, 15))", "sign(randn(400, 1))"]
    {
        assert_as_accurate(&system(base, "1", "U", "f64"));
        assert_as_accurate(&system(base, "1", "W", "f64"));
    }
    assert_as_accurate(&system("ones(400, 1)", "2", "U", "f32"));
    let lopsided = system("[2^-40; ones(399, 1)]", "1", "W", "f64")
        .replace("f64(U) * f64(W).t", "(U .* scales) * (W ./ scales).t");
    assert_as_accurate(&format!("val scales = 2 .^ [30, -30, 0, 0, 0, 0]\n{lopsided}"));
    for core in ["diag(2 .^ [20, 10, 0, 0, -10, -20])", "tril(ones(6, 6))", "ones(6, 6)"] {
        let with_core = system("ones(400, 1)", "1", "U", "f64")
            .replace("U * (V.t", "U * core * (V.t")
            .replace("f64(U) * f64(U).t", "U * core * U.t");
        assert_as_accurate(&format!("val core = {core}\n{with_core}"));
    }
    let tiny = "val (U, d) = (randn(400, 6), [1e-14; ones(399, 1)])
        print(abs(logdet(diag(d) + U * U.t) / logdet(cache(diag(d) + U * U.t)) - 1) > 1e-13)";
    assert_eq!(output(tiny), "false");
}

#[test]
fn woodbury_refuses_what_the_whole_matrix_would() {
    let start = "var U = ones(400, 1) / 20\n";
    assert!(failure(&format!("{start}print(solve(eye(400) - U * U.t, U))")).contains("singular"));
    assert!(failure(&format!("{start}print(solve(eye(400) + 1e18 * U * U.t, U))")).contains("singular"));
    assert!(
        failure(&format!("{start}U[3] = nan; print(solve(eye(400) + U * U.t, ones(400, 1)))")).contains("nan or inf")
    );
    let sides = "val b = [ones(400, 1), [nan; ones(399, 1)]]; print(col_sum(solve(eye(400) + U * U.t, b)))";
    assert_eq!(output(&format!("{start}{sides}")), "200 nan");
}

#[test]
fn an_expanded_squared_norm_falls_back_where_it_would_cancel() {
    let loss = |residual: &str, precision: &str| {
        format!(
            "val U = {precision}([round(rand(30, 2, 1, 99)); zeros(1470, 2)])
            val X = sparse(U * U.t) + {precision}(from_entries([700], [3], [{residual}], 1500, 1500))
            assert(now() >= 0)
            print(sum((X - U * U.t) .^ 2), norm(X - U * U.t))"
        )
    };
    for precision in ["f64", "f32"] {
        assert_eq!(output(&loss("0", precision)), "0.0 0.0");
        assert_eq!(output(&loss("2^-10", precision)), "9.5367431640625e-7 0.0009765625");
        assert_eq!(output(&loss("nan", precision)), "nan nan");
    }
    let tiny = "val (X, U) = (1e-170 * rand(1500, 1500, density = 0.01), 1e-85 * rand(1500, 2))
        print(abs(norm(X - U * U.t) / norm(cache(X - U * U.t)) - 1) < 1e-12)";
    assert_eq!(output(tiny), "true");
}

#[test]
fn centring_a_sparse_matrix_survives_large_means() {
    for (mean, precision) in [("0", "f64"), ("1e6", "f64"), ("1e14", "f64"), ("1e5", "f32"), ("nan", "f64")] {
        assert_as_accurate(&format!(
            "val X = {precision}([sparse({mean} + round(randn(2048, 2))), round(9 * rand(2048, 600, density = 0.01))])
            val (m, y, w) = (round(col_mean(X)), {precision}(rand(2048, 1)), {precision}(rand(602, 1)))
            val exact = cache(f64(X) - f64(m))
            assert(now() >= 0)
            val C = X - m
            print(max(abs(C.t * y - exact.t * y) ./ (abs(exact).t * y + 1)))
            print(norm(C * w - exact * w) / norm(exact * w), norm(C.t * C - exact.t * exact) / norm(exact.t * exact))"
        ));
    }
}

#[test]
fn josephs_form_keeps_its_digits() {
    // The measurement takes all but 2^-k of some rows away, exactly.
    for k in [1, 3, 20, 40] {
        assert_as_accurate(&format!(
            "val (M, H) = (randn(500, 500), dense(eye(500)[..30, ..]))
            val (P, K) = (M + M.t, H.t * (1 - 2^-{k}))
            val kept = 1 - row_sum(K)
            val exact = kept .* P .* kept.t
            assert(now() >= 0)
            val result = (eye(500) - K * H) * P * (eye(500) - K * H).t
            print(max(row_norm(result - exact) ./ row_norm(exact)))"
        ));
    }
}

#[test]
fn structured_factors_solve_as_well_as_pivoted_ones() {
    for size in [31, 97, 200, 450, 820] {
        let source = format!(
            "val n = {size}
            val (M, x) = (randn(n, n), randn(n, 53))
            val S = M * M.t / n + eye(n)
            val L = cholesky(S)
            var indefinite = S + 0
            indefinite[n - 1, n - 1] = 1e-3
            def error(A) = max(norm(solve(A, A * x) - x), norm(x.t * A * inverse(A) - x.t), norm(cache(inverse(A)) * (A * x) - x))
            assert(now() >= 0)
            print(max(norm(L * L.t - S), error(S), error(L), error(L.t), error(dense(diag(diagonal(S)))), error(indefinite)) < 1e-7)
            print(norm(indefinite * solve(cache(indefinite * 2), x) - x / 2) < 1e-7, abs(logdet(S) - 2 * logdet(L)) < 1e-9)
            print(\"{{sum(solve(S, x)):.17}}\")"
        );
        let [one, three] = [1, 3].map(|threads| printed(&Script::new(&source).threads(count(threads))).unwrap());
        assert!(one.starts_with("true\ntrue true\n"), "{size}: {one}");
        assert!(one == three || cfg!(feature = "openblas"), "{size}: {one} and {three}");
    }
}

#[test]
fn structure_changes_no_error_and_hides_no_nan() {
    let start = "val M = randn(300, 299)\n";
    assert!(failure(&format!("{start}print(solve(M * M.t, M))")).contains("singular"));
    assert!(failure("print(solve(dense(eye(300)) - triu(ones(300, 300), 1), ones(300, 1)))").contains("singular"));
    assert_eq!(
        output(&format!("{start}var B = M; B[299, 0] = inf; print(nnz(is_nan(tril(ones(300, 300)) * B)))")),
        "299"
    );
    let late = format!("{start}val S = cache([M, zeros(300, 1)]); print(det(S)); print(solve(S, M))");
    let mut shown = Vec::new();
    assert!(Script::new(late).run_printing_to(&mut shown).is_err());
    assert_eq!(shown, b"0.0\n");
}

#[test]
fn a_plan_for_a_symmetric_matrix_does_not_serve_another() {
    let source = "
        val (M, H) = (randn(300, 300), randn(200, 300))
        var P = M + M.t
        for outer in 0..3 {
          for round in 0..2 { print(norm(H * P * H.t - cache(H * P) * H.t) < 1e-8) }
          P[0, 299] += if outer == 0 { 1 } else { 0 }
        }";
    assert_eq!(output(source), ["true"; 6].join(" "));
}

#[test]
fn a_centring_matrix_survives_large_means() {
    for mean in ["0", "1e4", "1e8"] {
        assert_as_accurate(&format!(
            "val plain = round(9 * randn(1024, 40))
            val (X, exact) = (plain + {mean}, cache(plain - col_mean(plain)))
            assert(now() >= 0)
            val H = eye(1024) - ones(1024, 1024) / 1024
            val (Z, G) = (H * X, cache(exact.t * exact))
            print(norm(Z.t * Z - G) / norm(G), norm(X.t * H * (X.t * H).t - G) / norm(G), abs(trace(Z.t * Z) / trace(G) - 1))"
        ));
    }
}

#[test]
fn taking_a_formula_apart_moves_no_inf_or_nan() {
    for (special, formula) in [
        ("inf", "(eye(1200) + U * U.t) * w"),
        ("inf", "(Z - col_mean(Z)) * w"),
        ("nan", "kron(eye(30), U[..40, ..] * U[..40, ..].t) * w"),
    ] {
        let source = format!(
            "val (U, Z, w) = (randn(1200, 10), rand(900, 1200, density = 0.01), [{special}; randn(1199, 1)])
            assert(now() >= 0)
            val result = {formula}
            print(sum(is_nan(result)), sum(result == inf))"
        );
        assert_eq!(printed(&Script::new(&source)).unwrap(), printed(&Script::new(&source).optimize(false)).unwrap());
    }
}

#[test]
fn a_determinant_does_not_cancel_in_woodburys_small_matrix() {
    for scale in ["1", "1e3", "1e6"] {
        let source = format!(
            "val (x, y) = (round(randn(200, 1)), {scale} * round(randn(200, 1)))
            print(abs(det(eye(200) + x * (y + x).t - x * y.t) / (1 + dot(x, x)) - 1) < 1e-11)"
        );
        assert_eq!(output(&source), "true", "{source}");
    }
}

#[test]
fn a_nearly_symmetric_f32_matrix_is_solved_as_it_is() {
    let source = "val (M, b) = (f32(eye(200) + 4e-7 * randn(200, 200)), randn(200, 1))
        print(norm(f64(M) * solve(M, b) - b) < 1e-14 * norm(b))";
    assert_eq!(output(source), "true");
}

#[test]
fn a_loop_builds_a_form_only_where_that_pays() {
    let flops = |source: &str| plan(source)["as_planned"]["flops"].as_f64().unwrap();
    let inverse = "val W = randn(2000, 20); val M = inverse(W * W.t + 2 * eye(2000)); var r = rand(2000, 1)
        for round in 0..50 { r = M * (r + 1) }; print(norm(r))";
    assert!(flops(inverse) < 1e8);
    assert!(flops("print(norm(solve(0.5 * ones(2000, 2000) + 0.5 * eye(2000), rand(2000, 1))))") < 1e6);
    let sampled = |density: f64| {
        flops(&format!(
            "val (U, S) = (randn(2000, 200), rand(2000, 2000, density = {density})); val K = U * U.t
            for round in 0..200 {{ print(norm((S * round) .* K)) }}"
        ))
    };
    assert!(sampled(0.001) < 1e7 && sampled(0.1) > 7e8);
}

#[test]
fn an_updated_matrix_is_multiplied_as_it_is_stored() {
    let source = "var (A, y) = (rand(2000, 2000), rand(2000, 1))
        for round in 0..3 { A += y * (y + 1).t / 3; y = A * (A.t * y) / 1e7 }
        print(norm(A))";
    assert!(!plan(source).to_string().contains("distributed over a sum"));
    assert!(plan(source)["as_planned"]["peak_bytes"].as_f64().unwrap() < 4e7);
}
