//! The layouts that `explain` shows are those that a run finds.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::forecast::{Forecast, Probe};
use marlin_compiler::layout::{Forced, Strategy};
use marlin_compiler::ops::Op;
use marlin_compiler::session::{Input, Session};
use marlin_compiler::sources::Sources;
use marlin_compiler::{Loader, Request, Trees, fault};
use marlin_runtime::{Console, Module, Runtime, Settings, State, primitives};

use crate::program_generator::Generator;

struct NoImports;

impl Loader for NoImports {
    fn load(&self, path: &str, _: &str) -> Result<(String, String), Fault> {
        Err(fault!("there is no {path}"))
    }
}

/// Gives how many of the program's top-level values were sure to be in blocks.
fn check(seed: u64) -> usize {
    let (source, trees) = (Generator::new(seed).program().0, Trees::default());
    let input = Input { request: Request::new(primitives::named), kept: Vec::new(), shows_values: false };
    let compiled =
        Session::default().compile(&trees, &mut Sources::of_script("", &source), &NoImports, &input).unwrap();
    let forced = Forced {
        split: Some(2 + seed as usize % 3),
        multiply: Strategy::NAMES.get(seed as usize % 11).map(|entry| entry.0),
    };
    let (runtime, module) =
        (Runtime::new(Settings { threads: 3, forced, ..Settings::default() }), Module::new(compiled.program));

    let forecast = Forecast::of(
        &module.program,
        runtime.options(),
        Probe { facts: &|_, _| None, structure: &|_, _| Default::default() },
    );
    let console = Console { printed: &mut Vec::new(), warn: &drop };
    let kept = runtime.run(&module, State::new(Vec::new()), console).unwrap().state.values;
    let mut applies = module.program.body.statements.iter().flat_map(|statement| statement.applies());
    let mut in_blocks = 0;
    for (operand, value) in applies.rfind(|apply| apply.op == Op::Keep).unwrap().args.iter().zip(kept) {
        let Some(expected) = forecast.expected.values.get(&operand.value).filter(|expected| !expected.is_estimate)
        else {
            continue;
        };
        let name = &module.program.values[operand.value].name;
        assert_eq!(
            expected.layout.as_ref(),
            value.blocks().map(|blocks| blocks.layout()),
            "{name:?} in program {seed}:\n{source}"
        );
        in_blocks += usize::from(expected.layout.is_some());
    }
    in_blocks
}

#[test]
fn the_forecast_and_the_driver_agree_on_random_programs() {
    let compared: usize = (0..500).map(check).sum();
    assert!(compared > 100, "only {compared} layouts were sure");
}
