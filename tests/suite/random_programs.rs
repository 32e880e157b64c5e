//! Neither the optimizer nor a block plan may change what a program computes. `MARLIN_PROGRAMS=100000` makes this a long run, and
//! `MARLIN_FIRST_PROGRAM` picks the seed that it starts from.

use std::num::NonZeroUsize;

use marlin::ndarray::Array2;
use marlin::{Outputs, Script, Strategy, Value};

use crate::program_generator::{Flavour, Generator};

fn numbers(value: &Value) -> Array2<f64> {
    match value {
        Value::Matrix(matrix) => matrix.clone(),
        Value::MatrixF32(matrix) => matrix.mapv(f64::from),
        Value::Mask(matrix) => matrix.mapv(f64::from),
        Value::Sparse(sparse) => {
            let mut matrix = Array2::zeros((sparse.rows, sparse.cols));
            sparse.entries.iter().for_each(|&(row, col, value)| matrix[[row, col]] = value);
            matrix
        }
        other => panic!("{other:?} is not a matrix"),
    }
}

fn difference(got: &Outputs, wanted: &Outputs, tolerance: f64, same_kinds: bool) -> Option<String> {
    wanted.values.iter().find_map(|(name, wanted)| {
        let (a, b) = (numbers(&got[name]), numbers(wanted));
        if a.dim() != b.dim() || same_kinds && std::mem::discriminant(&got[name]) != std::mem::discriminant(wanted) {
            return Some(format!("{name} is of another kind or shape"));
        }
        let differs = |(a, b): &(&f64, &f64)| {
            !(a == b || a.is_nan() && b.is_nan() || (*a - *b).abs() <= tolerance * (1.0 + b.abs()))
        };
        a.iter().zip(&b).find(differs).map(|(a, b)| format!("{name} has {a} in place of {b}"))
    })
}

fn check(seed: u64) -> Result<(), String> {
    let mut generator = Generator::new(seed);
    let (source, outputs) = generator.program();
    let complain = |what: String| format!("program {seed}: {what}\n{source}\n");
    let count = |count: u64| NonZeroUsize::new(count as usize).unwrap();
    let run_script =
        |script: Script| outputs.iter().fold(script, Script::output).run().map_err(|error| complain(error.to_string()));
    let run = |source: &str, optimize: bool, threads: u64| {
        run_script(Script::new(source).optimize(optimize).threads(count(threads)))
    };
    let as_written = run(&source, false, 1)?;
    let tolerance = if generator.flavour == Flavour::Smooth { 1e-6 } else { 0.0 };
    let mut found = difference(&run(&source, true, 1 + seed % 3)?, &as_written, tolerance, true);
    if found.is_none() {
        let in_blocks = Script::new(&source).threads(count(1 + seed % 3)).split(count(2 + seed % 4));
        let strategy = Strategy::NAMES.get(seed as usize % 11).map(|entry| entry.0);
        found = difference(
            &run_script(strategy.into_iter().fold(in_blocks, Script::multiply))?,
            &as_written,
            tolerance,
            true,
        );
    }
    // Among finite numbers sparseness changes no value, so the dense kernels can vouch for the sparse ones.
    if found.is_none() && generator.flavour == Flavour::Exact && source.contains("sparse(") {
        found = difference(&run(&source.replace("sparse(", "dense("), false, 1)?, &as_written, 0.0, false);
    }
    found.map_or(Ok(()), |what| Err(complain(what)))
}

#[test]
fn optimized_runs_agree_with_runs_as_written() {
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = setting("MARLIN_FIRST_PROGRAM", 0);
    let failures: Vec<String> =
        (first..first + setting("MARLIN_PROGRAMS", 1000)).filter_map(|seed| check(seed).err()).take(5).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
