//! The shape of plans: a lost fusion fails here, where a timing could not be trusted.

use marlin::{ExplainFormat, Script};
use serde_json::json;

use crate::plan;

const DATA: &str = "
    val (X, y) = (randn(20_000, 100), rand(20_000, 1))
    var (w, W, V) = (randn(100, 1), randn(100, 300), randn(300, 10))
    assert(now() >= 0)
";

/// How many stages go over the rows of the data.
fn passes(statements: &str) -> usize {
    plan(&format!("{DATA}{statements}"))["stages"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|stage| stage["rows"] == 20_000)
        .count()
}

#[test]
fn row_pipelines_read_their_data_once() {
    assert_eq!(passes("print(X.t * (sigmoid(X * w) - y))"), 1);
    assert_eq!(passes("print((y.t - sigmoid(w.t * X.t)) * X)"), 1);
    assert_eq!(passes("val E = exp(X - row_max(X)); val P = E ./ row_sum(E); print(sum(P .* log(P)))"), 1);
    assert_eq!(passes("print(sum(X)); print(max(abs(X))); print(col_mean(X))"), 1);
    assert_eq!(
        passes("val P = one_hot(row_argmin(col_sum(W .^ 2) - 2 * X * W), 300); print(P.t * X ./ col_sum(P).t)"),
        1
    );
    let network = "
        val h = tanh(X * W)
        val d = h * V - y
        print(norm(h.t * d), norm(X.t * ((d * V.t) .* (1 - h .^ 2))))";
    assert_eq!(passes(network), 1);
}

#[test]
fn work_that_needs_a_finished_sum_takes_a_second_pass_and_nothing_is_repeated() {
    let stages = plan(&format!("{DATA}val E = exp(X); print(max(E / sum(E)))"))["stages"].to_string();
    assert_eq!(stages.matches("exp(").count(), 1);
    assert_eq!(passes("val E = exp(X); print(max(E / sum(E)))"), 2);
}

#[test]
fn a_large_product_is_not_cut_into_strips() {
    let stages = plan("val A = randn(3000, 3000); print(sum(tanh(exp(A) * A)))")["stages"].to_string();
    assert!(stages.contains("tanh(") && !stages.contains(" * "), "{stages}");
}

#[test]
fn unused_values_are_not_computed() {
    assert_eq!(crate::output("val huge = ones(1_000_000, 1) * ones(1, 1_000_000)\nprint(huge.rows)"), "1000000");
}

#[test]
fn json_gives_each_product_and_null_for_sizes_that_only_the_run_knows() {
    let report = plan("val A = randn(50, 7)\nprint(A.t * randn(50, 3))\nprint(A[A[.., 0] > 0, ..] * randn(7, 2))");
    let product = |line, m, k, n| json!({"line": line, "m": m, "k": k, "n": n, "strategy": "local", "split": [1, 1, 1], "bytes_moved": 0});
    assert_eq!(report["products"], json!([product(2, json!(7), 50, 3), product(3, json!(null), 7, 2)]));
}

#[test]
fn the_page_and_the_graph_show_rewrites_stages_and_costs() {
    let script = Script::new(
        "val X = randn(10_000, 200)\nvar w = zeros(200, 1)\nfor i in 0..9 {\n  w -= 0.1 * X.t * X * w\n}\nprint(w)",
    );
    insta::assert_snapshot!(script.explain(ExplainFormat::Text).unwrap());
    insta::assert_snapshot!(script.explain(ExplainFormat::Dot).unwrap());
}

#[test]
fn a_loop_is_planned_once_for_each_shape_that_it_meets() {
    let plans_made = |source: &str| {
        let stats = Script::new(source).stats(true).run().unwrap().stats.unwrap();
        stats.split_whitespace().rev().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let batches = "val X = rand(10030, 400)\nfor i in 0..10030 by 100 { assert(sum(tanh(X[i..min(i + 100, 10030), ..] * X[..400, ..])) > 0) }";
    assert_eq!(plans_made(batches), 3);
    // Only the line before the loop is planned.
    assert_eq!(plans_made("val X = rand(500, 90)\nfor i in 0..500 { assert(sum(X[..i + 1, ..] * i) >= 0) }"), 1);
}
