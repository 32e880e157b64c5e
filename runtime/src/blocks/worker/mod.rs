//! A task: calls of one kernel on parts of its inputs. It is pure, so running it again gives the same bits.

mod kernels;
mod mosaic;
mod routines;
mod saved;
mod shares;

use std::path::PathBuf;

use marlin_algebra::Backend;
use marlin_compiler::blocks::{Kernel, Merge};
use marlin_compiler::facts::{Constant, Shape};
use marlin_compiler::layout::Window;
use serde::{Deserialize, Serialize};

use super::wire;
use crate::base::{Cancel, Context, Result};
use crate::formats::parts::{Findings, Reading, Writing};
use crate::linalg::panels::Panel;
use crate::matrix::Matrix;
use crate::value::Value;
use mosaic::{Fetch, Inputs};
pub use mosaic::{Mosaic, Piece};
pub use routines::{Bound, Built, Routine, Routing};
pub use shares::Finish;
use shares::Slot;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    Kernel(Kernel),
    Read(Reading),
    Write(Writing),
    /// Keeps its operand in a file, from which `Load` gives it back.
    Save(PathBuf),
    Load(PathBuf),
    Panel(Panel),
    Routine(Routine),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Argument {
    Scalar(Constant),
    Matrix(Mosaic),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TaskCall {
    pub region: Window,
    pub arguments: Vec<usize>,
    /// Where each result goes. Results in one slot are merged, in the order of the calls.
    pub slots: Vec<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    pub slot: usize,
    /// `None` for all of it.
    pub window: Option<Window>,
    pub finish: Option<Finish>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Task {
    pub(super) work: Work,
    pub(super) threads: usize,
    pub(super) backend: Backend,
    pub(super) arguments: Vec<Argument>,
    pub(super) calls: Vec<TaskCall>,
    pub(super) slots: Vec<Option<Merge>>,
    pub(super) outputs: Vec<Output>,
}

/// What the driver learns of a finished task without fetching its outputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub(super) shapes: Vec<Shape>,
    pub(super) findings: Vec<Findings>,
    /// What routines have to say, encoded.
    pub(super) remarks: Vec<Vec<u8>>,
}

impl Task {
    pub fn output_count(&self) -> usize {
        self.outputs.len()
    }

    /// Whether it is only the right side of products, which can take it in strips. A sparse left side may join those
    /// after all, which must not happen twice.
    fn may_stay_in_strips(&self, argument: usize) -> bool {
        let is_dense = |left: usize| matches!(&self.arguments[left], Argument::Matrix(left) if !left.sparse);
        let lefts = || self.calls.iter().map(|call| call.arguments[0]);
        matches!(self.work, Work::Kernel(Kernel::Product))
            && lefts().all(|left| left != argument)
            && (self.calls.len() == 1 || lefts().all(is_dense))
    }

    /// Whether it does so much with each input that making that again is in proportion.
    pub(super) fn is_pipeline(&self) -> bool {
        matches!(
            self.work,
            Work::Kernel(Kernel::Stage(_) | Kernel::Summarize(..))
                | Work::Routine(Routine::Sample | Routine::Route(_) | Routine::Total(_))
        )
    }

    pub(super) fn takes_part_of(&self, input: usize) -> bool {
        let is_part = |piece: &Piece| piece.input == input && piece.window.is_some();
        self.arguments
            .iter()
            .any(|argument| matches!(argument, Argument::Matrix(mosaic) if mosaic.pieces.tiles.iter().any(is_part)))
    }

    /// Whether an output is the whole result of a single call.
    pub(super) fn makes_alone(&self, output: usize) -> bool {
        self.slots[self.outputs[output].slot].is_none() && self.outputs[output].window.is_none()
    }

    /// Makes one such output of a task without inputs again.
    pub(super) fn run_for(&self, output: usize, cancel: &Cancel) -> Result<Matrix> {
        Ok(self
            .run_some(0, &|_| unreachable!("it has no inputs"), &self.outputs[output..=output], cancel)?
            .0
            .swap_remove(0))
    }

    /// Runs on the present threads.
    pub fn run(&self, inputs: Vec<Matrix>, cancel: &Cancel) -> Result<(Vec<Matrix>, Report)> {
        self.run_fetching(inputs.len(), &|input| Ok(inputs[input].clone()), cancel)
    }

    /// Holds each of its `count` inputs only from the first call that needs it to the last.
    pub(super) fn run_fetching(&self, count: usize, fetch: Fetch, cancel: &Cancel) -> Result<(Vec<Matrix>, Report)> {
        self.run_some(count, fetch, &self.outputs, cancel)
    }

    fn run_some(
        &self,
        count: usize,
        fetch: Fetch,
        outputs: &[Output],
        cancel: &Cancel,
    ) -> Result<(Vec<Matrix>, Report)> {
        let is_needed = |call: &&TaskCall| outputs.len() == self.outputs.len() || call.slots.contains(&outputs[0].slot);
        let context = &Context { threads: self.threads, backend: self.backend, cancel };
        let mut uses = vec![0; self.arguments.len()];
        self.calls.iter().flat_map(|call| &call.arguments).for_each(|&argument| uses[argument] += 1);
        let mut assembled = vec![Value::Nothing; self.arguments.len()];
        let mut slots: Vec<Slot> = self.slots.iter().map(|&merge| Slot::new(merge)).collect();
        let mosaics = self
            .arguments
            .iter()
            .filter_map(|argument| if let Argument::Matrix(mosaic) = argument { Some(mosaic) } else { None });
        let (mut inputs, mut findings, mut remarks) = (Inputs::new(count, fetch, mosaics), Vec::new(), Vec::new());
        for call in self.calls.iter().filter(is_needed) {
            context.check_cancelled()?;
            let mut args = Vec::with_capacity(call.arguments.len());
            for &argument in &call.arguments {
                let value = match (std::mem::take(&mut assembled[argument]), &self.arguments[argument]) {
                    (Value::Nothing, Argument::Scalar(constant)) => constant.into(),
                    (Value::Nothing, Argument::Matrix(mosaic)) => {
                        let pieces = inputs.pieces_of(mosaic)?;
                        if self.may_stay_in_strips(argument) && mosaic.has_deep_strips() {
                            mosaic.strips(pieces)?
                        } else {
                            mosaic.assemble(pieces)?.into()
                        }
                    }
                    (known, _) => known,
                };
                uses[argument] -= 1;
                if uses[argument] > 0 {
                    assembled[argument] = value.clone();
                }
                args.push(value);
            }
            let results = match &self.work {
                Work::Kernel(Kernel::Product) => kernels::product(context, &args, slots[call.slots[0]].dense_total())?,
                Work::Kernel(kernel) => kernels::run(context, kernel, &call.region, &mut args)?,
                Work::Read(reading) => reading.part(&call.region, &args).map(|(results, found)| {
                    findings.push(found);
                    results
                })?,
                Work::Write(writing) => {
                    remarks.push(wire::encode(&writing.part(context, args[1].size(), args[0].matrix())?)?);
                    Vec::new()
                }
                Work::Save(path) => saved::save(context, path, args[0].take_matrix()).map(|()| Vec::new())?,
                Work::Panel(step) => {
                    step.run(context, &mut args.iter_mut().map(Value::take_matrix).collect::<Vec<_>>())?
                }
                Work::Routine(routine) => routine.run(context, &mut args, &mut remarks)?,
                Work::Load(path) => vec![saved::load(path)?],
            };
            drop(args);
            results.into_iter().zip(&call.slots).try_for_each(|(result, &slot)| slots[slot].add(result))?;
        }
        let totals = slots.into_iter().map(Slot::total).collect::<Result<Vec<_>>>()?;
        let output = |Output { slot, window, finish }: &Output| match (window, finish) {
            (Some(window), _) => mosaic::window_of(&totals[*slot], window),
            (_, Some(finish)) => finish.apply(&totals[*slot]),
            _ => Ok(totals[*slot].clone()),
        };
        let outputs = outputs.iter().map(output).collect::<Result<Vec<_>>>()?;
        let shapes = outputs.iter().map(Matrix::exact_shape).collect();
        Ok((outputs, Report { shapes, findings, remarks }))
    }
}
