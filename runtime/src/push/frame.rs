//! The words that a compiled loop is called with, and what it leaves there when a check fails.

use std::ops::Range;

use marlin_compiler::edges::{Effect, Term};
use marlin_compiler::ops::Op;
use marlin_compiler::types::Type;
use smallvec::{SmallVec, smallvec};

use super::spec::Access;
use super::{Failure, Job, Outcome};
use crate::matrix::Matrix;
use crate::value::Value;

/// The words at the start. Then come [`PER_VECTOR`] for each updated vector, and [`PER_OPERAND`] for each operand.
#[derive(Clone, Copy)]
pub enum Word {
    Starts,
    Targets,
    /// How many there are of those.
    Edges,
    Weights,
    List,
    Bitmap,
    /// The script's number of each renumbered vertex.
    Original,
    /// The rank of each vertex by in-degree.
    Position,
    Hubs,
    /// Where the next listed update goes.
    Cursor,
    /// The bits of the two operands of a check that has failed.
    Failed,
}

const FIXED: usize = Word::Failed as usize + 2;
/// The shared accumulator, and the thread's own.
const PER_VECTOR: usize = 2;
/// A scalar's bits; or a dense matrix's address, strides in bytes and columns; or the address of a [`Matrix`].
const PER_OPERAND: usize = 4;

pub fn of_vector(vector: usize) -> usize {
    FIXED + PER_VECTOR * vector
}

pub fn of_operand(vectors: usize, operand: usize) -> usize {
    of_vector(vectors) + PER_OPERAND * operand
}

#[derive(Clone)]
pub struct Frame(pub SmallVec<[usize; 32]>);

impl Job<'_> {
    /// The operands must stay as they are while the frame is used.
    pub fn frame(&self, operands: &[Value]) -> Frame {
        fn address<T>(items: Option<&[T]>) -> usize {
            items.map_or(0, |items| items.as_ptr() as usize)
        }
        let vectors = self.body.vectors.len();
        let mut words: SmallVec<[usize; 32]> = smallvec![0; of_operand(vectors, operands.len())];
        words[..=Word::Hubs as usize].copy_from_slice(&[
            address(Some(&self.lists.starts)),
            address(Some(&self.lists.targets)),
            self.lists.edges(),
            address(self.lists.weights.as_deref()),
            address(self.frontier.list.as_deref()),
            address(self.frontier.bitmap.as_deref()),
            address(self.order.map(|order| &*order.original)),
            address(self.order.map(|order| &*order.position)),
            self.hubs,
        ]);
        for ((words, value), access) in
            words[of_operand(vectors, 0)..].chunks_mut(PER_OPERAND).zip(operands).zip(&self.spec.accesses)
        {
            match (value, access) {
                (Value::Matrix(Matrix::Dense(dense)), Access::Rows { .. }) => {
                    let [down, across] = dense.strides().map(|stride| stride * dense.precision().bytes());
                    words.copy_from_slice(&[dense.address() as usize, down, across, dense.cols()]);
                }
                (Value::Matrix(matrix), _) => words[0] = std::ptr::from_ref(matrix) as usize,
                (Value::Float(number), _) => words[0] = number.to_bits() as usize,
                (whole, _) => words[0] = whole.int() as usize,
            }
        }
        Frame(words)
    }

    /// # Safety
    /// The frame must be this job's, with room for the updates of the chunk, which must be one of the frontier's.
    /// No other thread may use the same chunk, list or own accumulators.
    pub unsafe fn run_chunk(&self, frame: &mut Frame, chunk: Range<usize>, operands: &[Value]) -> Outcome<()> {
        self.context.check_cancelled()?;
        // SAFETY: promised by the caller; the code was generated for this job's spec.
        let failed = unsafe { self.function.call(frame.0.as_mut_ptr() as usize, chunk.start, chunk.end) };
        let Some(Effect::Check(term, site)) = failed.checked_sub(1).map(|action| self.body.actions[action].effect)
        else {
            return Ok(());
        };
        let term = &self.body.terms[term].0;
        let value = |(&input, &bits): (&usize, &usize)| match self.body.terms[input].1 {
            Type::Float => Value::Float(f64::from_bits(bits as u64)),
            _ => Value::Int(bits as i64),
        };
        let mut args: Vec<Value> = term.inputs().iter().zip(&frame.0[Word::Failed as usize..]).map(value).collect();
        let op = match term {
            Term::Apply(op, _) => op,
            Term::Element(operand, _) => {
                args.insert(0, operands[*operand].clone());
                &Op::Element
            }
            _ => unreachable!("only operators and elements are checked"),
        };
        let fault =
            crate::apply::apply(self.context, op, &mut args).expect_err("the kernel fails where the loop's check did");
        Err(Failure { fault, site: Some(site) })
    }
}
