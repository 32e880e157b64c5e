//! Runs a compiled program on this machine's cores, or through an engine on others. Knows nothing of syntax or the command line.

// The layers, from the bottom. Each uses only those before it, and blank lines keep rustfmt from sorting them.
mod base;

pub mod memory;

mod storage;

mod simd;

mod threads;

pub mod matrix;

mod cells;

mod kernels;

mod windows;

mod linalg;

mod graph;

mod tiles;

pub mod value;

mod formats;

pub mod primitives;

mod apply;

mod stage;

mod push;

pub mod blocks;

mod checkpoint;

mod machine;

mod run;

pub use base::{Cancel, Draft, PerProcess, Progress, Result, Screen, Shown, internal_fault, ticking};
pub use machine::{Bindings, Console, Module, Outcome, Settings, State, Stop, stats};
pub use marlin_algebra::Backend;
pub use run::{Runtime, TopLevel, facts_in_header};
