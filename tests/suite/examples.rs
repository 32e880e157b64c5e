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
fn the_networks_learn_the_digits() {
    for out in ["dnn", "deep", "convnet"].map(run) {
        assert!(last_number(&out) > 0.93, "{out}");
    }
}

#[test]
fn the_transformer_learns_a_text_that_repeats() {
    let (folder, line) = (tempfile::tempdir().unwrap(), "a bad café faced a decade\n");
    let text = folder.path().join("text.txt");
    std::fs::write(&text, line.repeat(30)).unwrap();
    let settings = ["width=32", "context=8", "batch=16", "steps=300", &format!("text={}", text.display())];
    let (status, out, errors) = marlinc(&[&["run", &path("transformer")][..], &settings].concat());
    assert!(status == 0 && out.matches(line).count() >= 4, "{out}{errors}");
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
