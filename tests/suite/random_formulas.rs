//! Formulas give the same results planned as a whole, on blocks, and as written.
//! The variables of `random_programs` choose the seeds here too.

use marlin::ndarray::Array2;
use marlin::{Script, Value};

use crate::formula_generator::FormulaGenerator;
use crate::{count, seeds};

fn check(seed: u64) -> Result<(), String> {
    let mut generator = FormulaGenerator::new(seed);
    let source = generator.program();
    let complain = |what: String| format!("formula {seed}: {what}\n{source}\n");
    let run = |script: Script| -> Result<Array2<f64>, String> {
        match &script.output("result").run().map_err(|error| complain(error.to_string()))?["result"] {
            Value::Matrix(result) => Ok(result.clone()),
            other => Err(complain(format!("{other:?} is not a dense matrix"))),
        }
    };
    let script = Script::new(&source).threads(count(1 + seed as usize % 3));
    let (wanted, planned) = (run(script.clone().optimize(false))?, run(script.clone())?);
    let size = wanted.iter().fold(1.0, |most: f64, number| most.max(number.abs()));
    let tolerance = size * if generator.is_single { 1e-3 } else { 1e-10 };
    let in_blocks = seed.is_multiple_of(4).then(|| run(script.split(count(2)))).transpose()?;
    for got in [planned].into_iter().chain(in_blocks) {
        if let Some((got, wanted)) = got
            .iter()
            .zip(&wanted)
            .find(|(got, wanted)| (*got - *wanted).abs().partial_cmp(&tolerance).is_none_or(|order| order.is_gt()))
        {
            return Err(complain(format!("{got} in place of {wanted}")));
        }
    }
    Ok(())
}

#[test]
fn planned_formulas_agree_with_formulas_as_written() {
    let failures: Vec<String> = seeds(600).filter_map(|seed| check(seed).err()).take(3).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
