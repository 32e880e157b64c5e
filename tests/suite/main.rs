//! Tests of the whole product, in one binary so that it is linked once.

mod api;
mod block_forms;
mod blocks;
mod checkpoints;
mod command_line;
mod derivatives;
mod diagnostics;
mod edge_loops;
mod examples;
mod executables;
mod files;
mod forecasts;
mod formula_generator;
mod formulas;
mod fuzz_inputs;
mod graphs;
mod language_server;
mod large;
mod layers;
mod limits;
mod loop_generator;
mod loops;
mod manual;
mod mesh;
mod models;
mod networks;
mod plans;
mod plots;
mod primitives;
mod program_generator;
mod random_formulas;
mod random_loops;
mod random_programs;
mod records;
mod repl;
mod rewrites;
mod scripts;

use marlin::Script;

/// What a script prints, or its error.
fn printed(script: &Script) -> Result<String, marlin::Error> {
    let mut bytes = Vec::new();
    script.run_printing_to(&mut bytes)?;
    Ok(String::from_utf8(bytes).unwrap())
}

/// What a source prints, with runs of white space as single spaces.
fn output(source: &str) -> String {
    words(&printed(&Script::new(source)).unwrap())
}

/// The report of a source that must fail.
fn failure(source: &str) -> String {
    let error = printed(&Script::new(source)).expect_err(source);
    assert_eq!(error.kind(), marlin::ErrorKind::Script, "{error}");
    error.to_string()
}

fn count(count: usize) -> std::num::NonZeroUsize {
    count.try_into().unwrap()
}

/// The seeds of random programs.
fn seeds(usual_count: u64) -> std::ops::Range<u64> {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("MARLIN_FIRST_PROGRAM", 0);
    first..first + setting("MARLIN_PROGRAMS", usual_count)
}

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn plan(source: &str) -> serde_json::Value {
    serde_json::from_str(&Script::new(source).explain(marlin::ExplainFormat::Json).unwrap()).unwrap()
}
