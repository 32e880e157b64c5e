//! Work that does not fit in `--memory`. A budget holds for a whole process, so each run has its own.

use crate::command_line::marlinc;

fn run(source: &str, options: &[&str]) -> String {
    let (status, out, errors) = marlinc(&[&["run", "-e", source], options].concat());
    assert_eq!((status, &*errors), (0, ""), "{source}");
    out
}

#[test]
fn a_small_budget_changes_nothing_but_rounding() {
    let folder = tempfile::tempdir().unwrap();
    let here = folder.path().to_str().unwrap();
    for source in [
        "val X = randn(300_000, 60)\nprint(\"{norm(X.t * X):.6e} {mean(X[X[.., 0] > 0, ..]):.9}\")".into(),
        "val (A, B) = (randn(3000, 1500), randn(1500, 3000))\nprint(\"{sum(sin(A * B)):.4}\")".into(),
        "val A = randn(1800, 1800)\nval (S, b) = (A * A.t + eye(1800), ones(1800, 1))\n\
            print(\"{sum(solve(A, b)):.4} {logdet(S):.6} {sum(cholesky(S)):.5}\")"
            .into(),
        "val x = round(1e6 * rand(2_700_000, 1))\nval (sorted, order) = (sort(x), argsort(x))\n\
            print(all(x[order] == sorted), sum(cumsum(sorted) % 7), unique(x).rows, quantile(x, 0.3), sum(find(x < 9)))\n\
            print(sum(col_max(reshape(x, 9, 300_000))), sum(x .* stack(x.rows, i => i % 3)), sum(stack(x.rows, i => i)))"
            .into(),
        "var (x, ranks) = (round(99 * randn(3_000_000, 1)), zeros(3_000_000, 1))\nranks[argsort(x)] = arange(0, x.rows)\n\
            x[x < 0] = 0\nx[floor(ranks / 9)] += 1\nprint(sum(x .* (ranks % 7)))"
            .into(),
        format!(
            "import graph\nwrite(\"{here}/x.csv\", floor(100_000 * rand(1_200_000, 2) .^ 3))\n\
            val G = read_graph(\"{here}/x.csv\")\n\
            print(G, \"{{norm(pagerank(G, tol = 1e-3)):.9}}\", sum(min(bfs(G, 0), 99)), sum(components(G)))"
        ),
        "val X = randn(200_000, 50)\nprint(\"{sum(lstsq(X, sin(X[.., 0]))):.9}\")".into(),
        ["npy", "csv", "parquet"]
            .map(|ending| {
                format!(
                    "write(\"{here}/x.{ending}\", round(9 * randn(250_000, 40)))\nval X = read(\"{here}/x.{ending}\")\n\
            write(\"{here}/x.{ending}\", [1])\nfor i in 0..2 {{ print(sum(X .* (X + i))) }}\n"
                )
            })
            .concat(),
    ] {
        assert_eq!(run(&source, &["--memory", "70MB", "--scratch", here]), run(&source, &[]), "{source}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 3);
}

#[test]
fn what_has_no_block_form_and_does_not_fit_is_refused_before_the_run() {
    let (status, out, errors) =
        marlinc(&["run", "-e", "print(1)\nprint(sum(kron(rand(2_000_000, 10), [1, 2]) .^ 2.5))", "--memory", "100MB"]);
    assert!(
        status == 1 && out.is_empty() && errors.contains("<code>:2:") && errors.contains("160 MB"),
        "{out}{errors}"
    );
}

#[test]
fn factorizations_in_blocks_are_as_good_as_whole_ones_and_refuse_the_same() {
    let source = "val (A, T, B) = (randn(131, 131), randn(400, 17), randn(131, 40))
        val (S, K) = (A * A.t, tril(A) + 20 * eye(131))
        val ((L, U, P), (Q, R), (u, s, v), C) = (lu(A), qr(T), svd(T.t), cholesky(S))
        val W = rand(700, 500, density = 0.05)
        val (left, values, right) = svd(W, 2)
        def gap(a, b) = norm(a - b) / norm(b)
        val gaps = [gap(L * U, P * A), gap(Q * R, T), gap(Q.t * Q, eye(17)), gap(u * diag(s) * v.t, T.t), gap(C * C.t, S),
          gap(A * solve(A, B), B) / 100, gap(B.t * inverse(A) * A, B.t) / 100, gap(K * solve(K, B), B), gap(K.t * solve(K.t, B), B),
          gap(lstsq(T, T * B[..17, ..]), B[..17, ..]), gap(W * right, left .* values.t), abs(2 * logdet(A) / logdet(S) - 1) / 100]
        print(max(gaps) < 1e-13, max(abs(L)), norm(triu(C, 1)), det([0, 1, 0; 1, 0, 0; 0, 0, 2]), det(ones(5, 5)))";
    for split in ["1", "2", "7"] {
        assert_eq!(run(source, &["--split", split]), "true 1.0 0.0 -2.0 0.0\n");
    }
    let extreme = "val (x, M) = (rand(400, 1), [1, 2; 3, 4] * 1e-310)
        val (A, (L, _, _)) = (f32([x, x + 1e-5 * randn(400, 1)]), lu(M))
        print(lstsq(A, f64(A) * [1; 3]).t, lstsq(f32(fill(12, 1, 2e38)), f32(fill(12, 1, 2e38))), det(M), \"{logdet(M):.1} {L[1, 0]:.3}\")
        print(\"{logdet([1, 1; -1, 1] * 1e308):.1}\")";
    for options in [&[][..], &["--split", "3"]] {
        assert_eq!(run(extreme, options), "1 3 1 -0.0 -1426.9 0.333\n1419.1\n");
    }
    let plan = marlinc(&["explain", "-e", source, "--split", "3"]).1;
    assert!(["by panels", "by a reduction tree"].iter().all(|method| plan.contains(method)), "{plan}");
    for call in [
        "solve(ones(4, 4) + 0 * rand(4, 4), ones(4, 1))",
        "cholesky(rand(5, 5))",
        "cholesky(-dense(eye(4)))",
        "inverse(rand(3, 3) / 0)",
        "lu(rand(3, 3) / 0)",
    ] {
        let source = format!("print({call})");
        let refusal = marlinc(&["run", "-e", &source]);
        assert_eq!((1, marlinc(&["run", "-e", &source, "--split", "3"])), (refusal.0, refusal));
    }
}

#[test]
fn a_large_entry_hides_no_asymmetry() {
    for matrix in [
        "[1e10, 0, 0; 0, 4, 3; 0, -3, 4]",
        "[1e300, 0, 0; 0, 4, 3; 0, -3, 4]",
        "[1e20, 5e9, 5e9; 5e9, 4, 3; 5e9, -3, 4]",
        "[1e20, 1e9; -1e9, 1]",
        "[0, 1e12, 0, 0; 1e12, 0, 0, 0; 0, 0, 0, 1; 0, 0, 2, 0]",
        "f32([1e10, 5e4, 0; 5e4, 4, 1; 0, 0, 4])",
        "sparse([4, 3, 0; 2.99, 4, 0; 0, 0, 1e10])",
    ] {
        for (function, options) in [("cholesky", &[][..]), ("cholesky", &["--split", "3"]), ("eigh", &[])] {
            let source = format!("print({function}({matrix}))");
            let (status, _, errors) = marlinc(&[&["run", "-e", &source], options].concat());
            assert!(status == 1 && errors.contains("not symmetric"), "{source} {options:?}: {errors}");
        }
    }
}

#[test]
fn pivots_may_grow_under_a_budget() {
    let source = "val n = 1500
        val W = [dense(eye(n) - tril(ones(n, n), -1))[.., ..n - 1], ones(n, 1)].t
        val x = sin(arange(0, n))
        print(max(abs(solve(W, W * x) - x)) < 1e-9, \"{logdet(W) / log(2):.6}\")";
    assert_eq!(run(source, &["--memory", "70MB"]), "true 1499.000000\n");
}

#[test]
fn the_budget_counts_the_fill_in_of_sparse_factors() {
    for call in ["solve(R + R.t + 20 * eye(n), b)", "solve(R + 20 * eye(n), b)", "logdet(R + 20 * eye(n))"] {
        let source = format!("val n = 13_000\nval (R, b) = (rand(n, n, density = 6 / n), ones(n, 1))\nprint({call})");
        let (status, _, errors) = marlinc(&["run", "-e", &source, "--memory", "64MB"]);
        assert!(status == 1 && errors.contains("the fill-in of factoring a sparse 13000×13000"), "{call}: {errors}");
    }
    // Other pivots could fill all of this arrow, but its own fill nothing.
    let arrow = "val n = 20_000
        val (edge, x) = (sparse(rand(n, 1)) / n, sin(arange(0, n + 1)))
        val A = [2 * eye(n), edge; 3 * edge.t, eye(1)]
        print(max(abs(solve(A, A * x) - x)) < 1e-12, max(abs(solve(A.t, A.t * x) - x)) < 1e-12, round(logdet(A) / log(2)))";
    assert_eq!(run(arrow, &["--memory", "64MB"]), "true true 20000.0\n");
}

#[test]
fn a_large_sparse_fit_works_in_any_units() {
    let source = "val (A, x) = ([eye(3000); rand(9000, 3000, density = 0.001)], rand(3000, 1))
        def fits(a, b) = norm(lstsq(cache(a * A), b * cache(A * x)) * (a / b) - x) < 1e-9
        print(fits(1, 1e200), fits(1, 1e-200), fits(1e200, 1), fits(1e-200, 1e-200))";
    assert_eq!(run(source, &[]), "true true true true\n");
}

#[test]
fn calibration_is_kept_and_explain_says_so() {
    let home = tempfile::tempdir().unwrap();
    let marlinc = |args: &[&str]| {
        let done = std::process::Command::new(env!("CARGO_BIN_EXE_marlinc"))
            .args(args)
            .env("XDG_STATE_HOME", home.path())
            .output();
        String::from_utf8(done.unwrap().stdout).unwrap()
    };
    let is_calibrated = || marlinc(&["explain", "-e", "print(rand(9, 9) * rand(9, 9))"]).contains("calibrate");
    assert!(!is_calibrated());
    assert!(marlinc(&["calibrate"]).contains("FLOP/s dense"));
    assert!(is_calibrated());
}

#[test]
fn the_budget_counts_small_matrices_and_what_grad_keeps() {
    for source in [
        "print(length(list(2_000_000, i => fill(4, 4, i))))",
        "print(grad(a => { var h = 0.0; for step in 0..20_000_000 { h = a * h + 1 }; h }, 0.5))",
    ] {
        let (status, _, errors) = marlinc(&["run", "-e", source, "--memory", "64MB"]);
        assert!(status == 1 && errors.contains("memory"), "{source}: {errors}");
    }
    assert_eq!(
        run(
            "var s = 0.0\nfor i in 0..50 { s += length(list(40_000, k => fill(4, 4, k + i))) }\nprint(s)",
            &["--memory", "64MB"]
        ),
        "2000000.0\n"
    );
}

#[test]
fn a_derivative_keeps_only_what_each_round_reads_of_a_matrix_or_a_list_that_it_fills() {
    let source = "def last(a) {
        var (H, L) = (zeros(5000, 8), list(1, i => 0.0))
        for i in 1..5000 { H[i, ..] = a * H[i - 1, ..] + 1; L = append(L, a * L[i - 1] + 1) }
        sum(H[4999, ..]) + L[4999]
    }
    val (value, slope) = grad(last, 0.5)
    print(\"{value:.6} {slope:.6}\")";
    assert_eq!(run(source, &["--memory", "64MB"]), "18.000000 36.000000\n");
}
