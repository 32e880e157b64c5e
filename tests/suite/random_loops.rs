//! Loops give the same results and errors whether they are planned, run directly, compiled, shared among threads or on blocks.
//! The variables of `random_programs` choose the seeds here too.

use marlin::{Script, Value};

use crate::loop_generator::LoopGenerator;
use crate::{count, seeds};

/// The two columns of results, or the error's message and place.
fn outcome(script: Script) -> Result<Vec<[f64; 2]>, String> {
    let outputs = script.output("both").run().map_err(|error| error.to_string().lines().take(2).collect::<String>())?;
    let Value::Matrix(both) = &outputs["both"] else { panic!("a dense matrix is expected") };
    Ok(both.rows().into_iter().map(|row| [row[0], row[1]]).collect())
}

fn check(seed: u64) -> Result<(), String> {
    let mut generator = LoopGenerator::new(seed);
    let (body, result) = generator.program();
    // The second time, the loops are hot.
    let source = format!("val runs = list(2, run => {{\n{body}\n{result}\n}})\nval both = [runs[0], runs[1]]");
    let complain = |what: String| Err(format!("loop program {seed}: {what}\n{source}\n"));
    let in_order = source.replace("list(2, run => {", "{\nvar all = list(0, i => zeros(0, 0))\nfor run in 0..2 {");
    let in_order = in_order.replace(&format!("{result}\n}})"), &format!("all = append(all, {result})\n}}\nall\n}}"));
    let script =
        Script::new(if seed.is_multiple_of(4) { &source } else { &in_order }).threads(count(1 + seed as usize % 3));
    let (optimized, as_written) = (outcome(script.clone()), outcome(script.clone().optimize(false)));
    if let Err(error) = &as_written
        && !error.contains("outside")
    {
        return complain(error.clone());
    }
    if let Some(pair) = optimized.iter().flatten().find(|pair| pair[0].to_bits() != pair[1].to_bits()) {
        return complain(format!("hot loops give {}, and cold ones {}", pair[1], pair[0]));
    }
    let in_blocks = seed.is_multiple_of(10).then(|| outcome(script.split(count(2))));
    for got in [optimized].into_iter().chain(in_blocks) {
        // Rounding errors grow from round to round, so inexact programs are compared only with themselves.
        match (&got, &as_written) {
            (Ok(got), Ok(wanted)) if got == wanted || !generator.is_exact => {}
            (Err(got), Err(wanted)) if got == wanted => {}
            _ => return complain(format!("{:?} in place of {:?}", got.err(), as_written.err())),
        }
    }
    Ok(())
}

#[test]
fn optimized_loops_agree_with_loops_as_written() {
    let failures: Vec<String> = seeds(600).filter_map(|seed| check(seed).err()).take(3).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
