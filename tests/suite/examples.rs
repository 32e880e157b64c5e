//! Each example, with no arguments and from another folder.

use crate::command_line::marlinc;

pub fn path(name: &str) -> String {
    format!("{}/examples/{name}.marlin", env!("CARGO_MANIFEST_DIR"))
}

fn run(name: &str) -> String {
    let (status, out, errors) = marlinc(&["run", &path(name)]);
    assert_eq!((status, &*errors), (0, ""));
    out
}

fn last_number(text: &str) -> f64 {
    text.split_whitespace().rev().find_map(|word| word.parse().ok()).unwrap()
}

#[test]
fn both_networks_learn_the_digits() {
    for out in ["dnn", "deep"].map(run) {
        assert!(last_number(&out) > 0.93, "{out}");
    }
}

#[test]
fn pagerank_ranks_as_networkx_does() {
    assert!(run("pagerank").starts_with("77 vertices, 254 edges\n0.075430 Valjean\n0.042779 Myriel\n"));
}

#[test]
fn the_recommender_comes_near_the_noise() {
    let out = run("recommender");
    assert!(last_number(&out) < 0.6, "{out}");
}

#[test]
fn the_regression_explains_as_much_as_scikit_learns() {
    assert_eq!(last_number(&run("regression")), 0.4915);
}

#[test]
fn the_product_is_right_and_would_be_cut_three_ways() {
    assert!(last_number(&run("product")) < 1e-13);
    assert!(marlinc(&["explain", &path("product"), "n=100000", "--nodes", "64", "--cores", "16"]).1.contains("crmm"));
}
