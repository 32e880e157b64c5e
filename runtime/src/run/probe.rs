//! What an operator on files would give, for a forecast.

use std::path::Path;

use marlin_compiler::facts::{Constant, Facts, GraphFacts};
use marlin_compiler::ops::Op;
use marlin_compiler::structure::Structure;

use super::Runtime;
use crate::apply::apply;
use crate::kernels::structure;
use crate::memory::Account;
use crate::primitives::entry_of;
use crate::value::Value;

/// Only for the files whose header tells.
pub fn facts_in_header(op: &Op, args: &[Constant]) -> Option<Facts> {
    let Op::Call(primitive) = op else { return None };
    let shape = (entry_of(primitive).header)(&args.iter().map(Value::from).collect::<Vec<_>>())?;
    Some(Facts::Matrix(shape.into()))
}

impl Runtime {
    /// Formats without sizes in a header are read in full.
    pub fn probe(&self, op: &Op, args: &[Constant]) -> Option<Facts> {
        facts_in_header(op, args).or_else(|| {
            self.look_at(op, args, |value| match value {
                Value::Graph(graph) => {
                    Facts::Graph(GraphFacts { traits: graph.traits().ok(), ..graph.outline().facts })
                }
                Value::Matrix(matrix) => Facts::Matrix(matrix.exact_shape().into()),
                other => other.facts(),
            })
        })
    }

    pub fn probe_structure(&self, op: &Op, args: &[Constant]) -> Structure {
        let notice =
            |value| if let Value::Matrix(matrix) = value { structure::notice(&matrix) } else { Structure::NONE };
        self.look_at(op, args, notice).unwrap_or_default()
    }

    fn look_at<T: Send>(&self, op: &Op, args: &[Constant], look: impl FnOnce(Value) -> T + Send) -> Option<T> {
        let read = || {
            let mut args: Vec<Value> = args.iter().map(Value::from).collect();
            let path = Path::new(args[0].text());
            // A pipe can be read only once.
            (!path.exists() || path.is_file() || path.is_dir()).then_some(())?;
            apply(&self.own_run().context(), op, &mut args).ok().map(look)
        };
        self.on_threads(&Account::new(self.settings.memory), read).ok()?
    }
}
