//! Block plans: what the planner picks, and what the embedded engine makes of it.

use marlin::{ExplainFormat, Machines, Script, Strategy};
use serde_json::{Value, json};

use crate::{count, failure, output, printed, words};

/// On nodes of 16 cores and 1 Gbit/s.
fn plan_on(nodes: usize, script: Script) -> Value {
    let script = script.planned_for(Machines { nodes: count(nodes), cores: Some(count(16)), network: Some(125e6) });
    serde_json::from_str(&script.explain(ExplainFormat::Json).unwrap()).unwrap()
}

fn product_of([m, k, n]: [usize; 3]) -> Script {
    Script::new(format!("val A = cache(rand({m}, {k}))\nval B = cache(rand({k}, {n}))\nwrite(\"C.npy\", A * B)"))
}

#[test]
fn each_shape_gets_the_strategy_that_was_measured_as_best_for_it() {
    for (sizes, strategy) in [
        ([1000; 3], "local"),
        ([2000; 3], "local"),
        ([500_000, 1000, 1000], "broadcast"),
        ([500_000, 10_000, 1000], "broadcast"),
        ([10_000; 3], "crmm"),
        ([20_000; 3], "crmm"),
        ([500, 10_000_000, 500], "cpmm"),
        ([200_000, 500, 200_000], "rmm"),
    ] {
        assert_eq!(plan_on(20, product_of(sizes))["products"][0]["strategy"], strategy, "{sizes:?}");
    }
}

#[test]
fn a_huge_product_moves_little_more_than_the_lower_bound() {
    let product = &plan_on(1000, product_of([100_000; 3]))["products"][0];
    assert_eq!((&product["strategy"], &product["split"]), (&json!("crmm"), &json!([10, 10, 10])));
    assert!(product["bytes_moved"].as_f64().unwrap() <= 1.25 * 3.0 * 10.0 * 8e10);
}

#[test]
fn a_forced_strategy_also_holds_for_products_that_would_be_fused() {
    for (strategy, name) in Strategy::NAMES {
        let plan = plan_on(
            8,
            Script::new("val X = rand(1_000_000, 50)\nprint(X.t * exp(X * rand(50, 4)))").multiply(strategy),
        );
        let strategies: Vec<_> =
            plan["products"].as_array().unwrap().iter().map(|product| &product["strategy"]).collect();
        assert_eq!(strategies, [name, name]);
    }
}

#[test]
fn iterative_algorithms_gather_nothing() {
    for source in [
        "val (X, Y) = (rand(4_000_000, 784), rand(4_000_000, 10))
         var (W, V) = (randn(784, 300), randn(300, 10))
         for step in 0..9 {
           val batch = sample(X.rows, 100_000)
           val x = X[batch, ..]
           val h = sigmoid(x * W)
           val d = h * V - Y[batch, ..]
           (W, V) = (W - x.t * ((d * V.t) .* h .* (1 - h)), V - h.t * d)
         }
         print(norm(W))",
        "val X = rand(50_000_000, 50)
         var C = X[0..16, ..]
         for step in 0..9 {
           val P = one_hot(row_argmin(row_sum(C .^ 2).t - 2 * X * C.t), 16)
           C = P.t * X ./ col_sum(P).t
         }
         print(C)",
        "val X = rand(10_000_000, 2_000_000, density = 2e-5)
         var (W, H) = (rand(X.rows, 32), rand(32, X.cols))
         for step in 0..9 {
           H = H .* (W.t * (X ./ (W * H))) ./ col_sum(W).t
           W = W .* ((X ./ (W * H)) * H.t) ./ row_sum(H).t
         }
         print(norm(W) + norm(H))",
        "val A = rand(50_000_000, 50_000_000, density = 4e-7)
         val degree = row_sum(A)
         var rank = fill(A.rows, 1, 1 / A.rows)
         for step in 0..9 {
           rank = 0.85 * A.t * where(degree > 0, rank ./ degree, 0) + (0.15 + 0.85 * dot(rank, degree == 0)) / A.rows
         }
         print(argmax(rank))",
    ] {
        let plan = plan_on(20, Script::new(source));
        assert_eq!(plan["gathers"], json!([]), "{source}");
        assert!(plan["products"].as_array().unwrap().iter().any(|product| product["strategy"] != "local"), "{source}");
    }
}

#[test]
fn an_operator_without_a_block_form_shows_its_gather() {
    let plan = plan_on(4, Script::new("val x = rand(10_000_000, 1)\nprint(kron(x, [1; 2]))"));
    assert_eq!(plan["gathers"], json!([{"line": 2, "bytes": 80_000_000}]));
    let plan = plan_on(4, Script::new("val x = rand(10_000_000, 1)\nprint(map(x, y => int(y) % 2))"));
    assert_eq!(plan["gathers"], json!([{"line": 2, "bytes": 80_000_000}]));
}

#[test]
fn steering_that_makes_no_sense_is_refused() {
    for (call, complaint) in [
        ("multiply(A, A, strategy = \"fast\")", "there is no strategy `fast`"),
        ("multiply(A, A, strategy = \"cpmm\", split = (2, 2, 1))", "cannot have the split (2, 2, 1)"),
        ("multiply(A, A, split = (2, 2))", "must be three Ints"),
        ("multiply(A, A, split = (0, 1, 1))", "must be 1 or more"),
        ("partition(A, 2, -1)", "must be 1 or more"),
        ("partition(A, 100_000, 100_000)", "blocks in all"),
    ] {
        let report = failure(&format!("val A = ones(4, 4)\nprint({call})"));
        assert!(report.contains(complaint), "{report}");
    }
}

#[test]
fn random_matrices_do_not_depend_on_their_blocks() {
    for call in [
        "rand(301, 97)",
        "randn(5, 20_011)",
        "rand(9, 8192)",
        "rand(900, 700, density = 0.01)",
        "rand(7, 90_000, density = 0.3)",
    ] {
        let source = format!(
            "val A = {call}\nprint(nnz(A), max(A), A[A.rows - 1, A.cols - 1], sum(round(9 * A) * arange(0, A.cols)))"
        );
        assert_eq!(words(&printed(&Script::new(&source).split(count(4))).unwrap()), output(&source), "{call}");
    }
}

#[test]
fn elements_of_a_large_matrix_in_blocks_are_read_and_set_where_they_lie() {
    let source = "var A = partition(reshape(arange(0, 400_000), 800, 500), 3, 2)
        val B = A
        for i in 0..800 by 100 { A[i, 499] += A[799 - i, 0] }
        print(sum(A - B), A[700, 499], B[700, 499])";
    assert_eq!(output(source), "1796000.0 399999.0 350499.0");
}

#[test]
fn a_folder_of_parts_replaces_only_a_folder_of_parts() {
    let folder = tempfile::tempdir().unwrap();
    let (parts, own) = (folder.path().join("parts.csv"), folder.path().join("own"));
    let names = |path: &std::path::Path| path.read_dir().unwrap().count();
    let write = |path: &std::path::Path, split| {
        let source = format!("val A = rand(9, 2)\nwrite(\"{0}/\", A)\nprint(all(read(\"{0}\") == A))", path.display());
        printed(&Script::new(source).split(count(split)))
    };
    assert_eq!((write(&parts, 4).unwrap().trim(), names(&parts)), ("true", 4));
    assert_eq!((write(&parts, 2).unwrap().trim(), names(&parts)), ("true", 2));
    std::fs::create_dir(&own).unwrap();
    std::fs::write(own.join("part-numbers.csv"), "mine").unwrap();
    assert!(write(&own, 2).unwrap_err().to_string().contains("holds part-numbers.csv"));
    assert_eq!((names(&own), names(folder.path())), (1, 2));
}

#[test]
fn text_that_is_too_large_to_read_whole_is_read_in_parts() {
    let folder = tempfile::tempdir().unwrap();
    let rows = |row: &str| row.repeat(30_000);
    for (contents, arguments, wanted) in [
        (rows("10000000.5\n") + "\n\n", "", "30000 1"),
        (rows("10000000.5\n\n") + "1\n", ", empty_rows = \"keep\"", "60001 1"),
        ("notes\n".repeat(450) + &rows("100000,2000\n"), ", skip = 450", "30000 2"),
        (format!("x,note\n{}", rows("1,\"a\nb\nc\nd\"\n")), ", columns = \"x\"", "30000 1"),
    ] {
        let path = folder.path().join("table.csv");
        std::fs::write(&path, contents).unwrap();
        let code = format!("val X = read(\"{}\"{arguments})\nprint(X.rows, X.cols)", path.display());
        let (_, printed, errors) =
            crate::command_line::marlinc(&["run", "-e", &code, "--split", "7", "--memory", "1.1MB"]);
        assert_eq!(printed.trim(), wanted, "{errors}");
    }
}

#[test]
fn a_product_over_deep_strips_and_a_map_over_a_table_in_blocks_are_right() {
    let source = "val (A, B) = (randn(70, 1100), randn(1100, 80))
        print(norm(multiply(A, partition(B, 2, 1), strategy = \"rmm\", split = (2, 1, 1)) - A * B) < 1e-10)
        val T = partition(reshape(arange(0, 200_000), 2000, 100), 2, 1)
        print(sum(map(arange(0, 2000), i => T[i, 1])))";
    assert_eq!(crate::output(source), "true 199902000.0");
}
