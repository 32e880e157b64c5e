//! A program that is ready to run, and what its calls keep for each other.

use std::sync::{Mutex, PoisonError};

use marlin_compiler::edges::EdgeOptions;
use marlin_compiler::ops::Op;
use marlin_compiler::program::{Collect, Collection, Program, Statement};

use super::code::Code;
use super::direct::Pieces;
use super::hot_loop::Heat;
use super::lower::lower;
use super::segment::Plans;
use crate::push::EdgeLoops;
use crate::value::Value;

pub struct Module {
    pub program: Program,
    pub(super) code: Code,
    /// Whether a run can move the random stream on.
    pub(crate) draws: bool,
    idle: Mutex<Vec<Workspace>>,
}

/// Each call under way has its own. Between calls it holds plans, compiled loops and constants.
pub struct Workspace {
    pub(super) words: Vec<u64>,
    pub(super) cells: Vec<Value>,
    pub(super) plans: Plans,
    pub(super) pieces: Pieces,
    pub(super) loops: Vec<Heat>,
    pub(super) edge_loops: EdgeLoops,
}

impl Module {
    pub fn new(program: Program) -> Module {
        let is_stack =
            |statement: &Statement| matches!(statement, Statement::Collect(Collect { kind: Collection::Rows, .. }));
        let draws = program.body.any(&is_stack) || program.body.applies(&Op::RandomKey);
        Module { code: lower(&program), program, draws, idle: Mutex::default() }
    }

    pub(crate) fn workspace(&self, edges: EdgeOptions) -> Workspace {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        idle.unwrap_or_else(|| {
            let (program, code) = (&self.program, &self.code);
            let (mut words, mut cells) = (vec![0; code.word_count], vec![Value::Nothing; code.cell_count]);
            for (value, constant) in
                (0..program.values.len()).filter_map(|value| Some((value, program.constant(value)?)))
            {
                super::store(program, code, &mut words, &mut cells, value, constant.into());
            }
            let loops = code.loops.iter().map(|_| Heat::default()).collect();
            Workspace {
                words,
                cells,
                plans: Plans::default(),
                pieces: Pieces::default(),
                loops,
                edge_loops: EdgeLoops::new(edges),
            }
        })
    }

    /// Its plans suit only the runtime that made them.
    pub(crate) fn keep(&self, mut workspace: Workspace) {
        // A `return` leaves a loop without dropping what that has kept, which may be an argument on loan.
        self.code.loops.iter().for_each(|own| workspace.plans.forget_for(own));
        workspace.pieces.free_memory();
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(workspace);
    }
}
