//! No choice of the optimizer, of blocks, of edge loops or of threads may change what a program computes.
//! `MARLIN_PROGRAMS=100000` makes this a long run, and `MARLIN_FIRST_PROGRAM` picks the seed that it starts from.

use std::num::NonZeroUsize;

use marlin::ndarray::Array2;
use marlin::{Outputs, PushKind, Script, Strategy, Value};

use crate::program_generator::{Flavour, Generator};
use crate::seeds;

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
    let run = |source: &str| run_script(Script::new(source).optimize(false).threads(count(1)));
    let (as_written, tolerance) = (run(&source)?, if generator.flavour == Flavour::Smooth { 1e-6 } else { 0.0 });
    let optimized = Script::new(&source).threads(count([1, 2, 3, 7][seed as usize % 4]));
    let forced_kind = PushKind::NAMES.get(seed as usize % 7).map(|entry| entry.0);
    let optimized = forced_kind.into_iter().fold(optimized, |script, kind| script.push(kind).hubs(seed as usize % 5));
    let strategy = Strategy::NAMES.get(seed as usize % 11).map(|entry| entry.0);
    let in_blocks = strategy.into_iter().fold(optimized.clone().split(count(2 + seed % 3)), Script::multiply);
    let mut found = None;
    for script in [optimized, in_blocks] {
        found = found.or(difference(&run_script(script)?, &as_written, tolerance, true));
    }
    // Among finite numbers sparseness changes no value, so the dense kernels can vouch for the sparse ones.
    if found.is_none() && generator.flavour == Flavour::Exact && source.contains("sparse(") {
        found = difference(&run(&source.replace("sparse(", "dense("))?, &as_written, 0.0, false);
    }
    found.map_or(Ok(()), |what| Err(complain(what)))
}

#[test]
fn optimized_runs_agree_with_runs_as_written() {
    let failures: Vec<String> = seeds(1000).filter_map(|seed| check(seed).err()).take(5).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
