//! Passes over the whole program, in the order in which they run. Work on matrices is optimized later,
//! in `plan`, when its shapes are known.

mod forms;
mod hoist_lookups;
mod lend_items;
mod lifetimes;
mod segments;
mod single_draws;

use crate::program::Program;

pub fn run(program: &mut Program, is_resumable: bool) {
    // A checkpoint holds only the values that the script itself has at a place.
    if !is_resumable {
        hoist_lookups::run(program);
        single_draws::run(program);
    }
    lend_items::run(program);
    segments::form(program, is_resumable);
    lifetimes::mark(program);
    program.is_resumable = is_resumable;
    forms::mark(program);
}
