//! A loop as machine code: its scalars, its single elements, and its work on small matrices.
//!
//! Whatever the code does not handle, an error included, it leaves to the interpreter: it stops before that
//! instruction, with every word stored that is still needed, and says where. It gives the interpreter's very bits.

mod as_line;
mod choices;
mod elements;
mod emit;
mod frame;
mod line_calls;
mod lists;
mod live_words;
mod proofs;
mod scalars;
mod small_kernels;
mod unroll;

use std::sync::atomic::AtomicBool;

use marlin_compiler::program::Program;

use super::code::{Address, Code};
use super::direct::Pieces;
use super::sharing::Pace;
use crate::base::Result;
use crate::cells::native::NativeFunction;
use crate::value::Value;
use frame::Frame;

const LONGEST_BODY: usize = 2000;

/// What the code is made for.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub program: &'a Program,
    pub code: &'a Code,
    pub cells: &'a [Value],
    pub pieces: &'a Pieces,
    pub paces: &'a [Pace],
    /// Whether the budget lets pieces run whatever lengths compiled code takes.
    pub has_room_for_lines: bool,
}

pub struct LoopCode {
    /// Returns twice the address to go on at, plus one if a round was finished.
    function: NativeFunction,
    frame: Frame,
}

pub struct Exit {
    pub address: Address,
    pub has_finished_a_round: bool,
}

impl LoopCode {
    pub fn compile(situation: Situation, number: usize) -> Option<LoopCode> {
        (situation.code.loops[number].body.len() <= LONGEST_BODY).then_some(())?;
        let mut frame = Frame::for_loop(situation, number);
        let mut is_sound = false;
        let function = NativeFunction::compile(|builder, arguments| {
            is_sound = emit::function(builder, situation, number, &mut frame, arguments)
        })?;
        is_sound.then_some(LoopCode { function, frame })
    }

    /// Whether code that was made now would be made for other matrices.
    pub fn is_outdated(&self, cells: &[Value]) -> bool {
        self.frame.is_outdated(cells)
    }

    /// `space` is scratch space. `crossed` gets each inner loop that has started or ended. `None` if the code does not suit.
    ///
    /// # Safety
    /// The words and the cells must be those of the program that it was compiled for, at the start of a round.
    pub unsafe fn run(
        &self,
        words: &mut [u64],
        cells: &mut [Value],
        space: &mut Vec<u64>,
        stop: &AtomicBool,
        crossed: impl FnMut(usize),
    ) -> Result<Option<Exit>> {
        let space = self.frame.within(space);
        if self.frame.fill(cells, space).is_none() {
            return Ok(None);
        }
        // SAFETY: the code touches only the program's words, the frame, the flag, and elements within the views' bounds.
        let outcome = unsafe {
            self.function.call(words.as_mut_ptr() as usize, space.as_mut_ptr() as usize, stop.as_ptr() as usize)
        };
        self.frame.empty(cells, space, crossed)?;
        Ok(Some(Exit { address: outcome / 2, has_finished_a_round: outcome % 2 == 1 }))
    }
}
