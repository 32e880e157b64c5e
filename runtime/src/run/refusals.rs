//! Refuses at the start what would stop a run later.

use marlin_compiler::diagnostic::Diagnostic;
use marlin_compiler::forecast::{Forecast, Probe};
use marlin_compiler::program::Program;
use marlin_compiler::structure::Structure;
use marlin_compiler::{fault, units};

use super::{Runtime, probe};
use crate::blocks::driver::MOST_BYTES_THROUGH_DRIVER;
use crate::memory;

impl Runtime {
    pub(super) fn admit(&self, program: &Program) -> Result<(), Box<Diagnostic>> {
        let lacks_scratch = self.settings.engine.as_ref().is_some_and(|engine| engine.scratch().is_none());
        let budget = self.settings.memory.map(|bytes| memory::budget_for(Some(bytes)) as f64);
        if !lacks_scratch && budget.is_none() {
            return Ok(());
        }
        let forecast = Forecast::of(
            program,
            self.options,
            Probe { facts: &probe::facts_in_header, structure: &|_, _| Structure::NONE },
        );
        let (fault, site) = match (forecast.largest_loop_state(), forecast.largest_gather().zip(budget)) {
            (Some((bytes, site)), _) if lacks_scratch && bytes > MOST_BYTES_THROUGH_DRIVER => {
                let fault = fault!(
                    "this loop carries {} on the nodes, which must be saved now and then so that a lost node can be replaced",
                    units::bytes(bytes)
                );
                (fault.help("give `--scratch DIR`, a folder that all nodes share"), site)
            }
            (_, Some(((bytes, site), budget))) if bytes > budget => {
                let [needed, budget] = [bytes, budget].map(units::bytes);
                let fault =
                    fault!("this has no block form, so it needs {needed} of memory, but the budget is {budget}");
                (fault.help("raise `--memory`, or work on parts of the matrix"), site)
            }
            _ => return Ok(()),
        };
        Err(program.diagnose(fault, site, &[]).into())
    }
}
