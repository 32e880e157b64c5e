//! The blocks that one node holds.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::link::Name;
use crate::base::Result;
use crate::blocks::spill::{Kept, Spill};
use crate::matrix::Matrix;
use crate::memory;

pub struct Shelf {
    spill: Spill,
    /// Blocks stay in memory until this many bytes are in use.
    room: f64,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    /// Those that the driver counts on. One that could not be kept fails whoever asks for it.
    own: FxHashMap<Name, Result<Kept>>,
    /// Of other nodes' blocks, so that what a loop reads again moves once. They make way for its own.
    copies: FxHashMap<Name, Matrix>,
}

impl Shelf {
    pub fn new(spill: Spill, room: f64) -> Shelf {
        Shelf { spill, room, contents: Mutex::default() }
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_full(&self) -> bool {
        memory::in_use() as f64 > self.room
    }

    pub fn keep(&self, name: Name, matrix: Result<Matrix>) -> Result<()> {
        if self.is_full() {
            self.contents().copies.clear();
        }
        let kept = matrix.and_then(|matrix| self.spill.keep(matrix.detached()?, self.room));
        self.contents().own.insert(name, kept.clone());
        kept.map(drop)
    }

    pub fn keep_copy(&self, name: Name, matrix: &Matrix) {
        if !self.is_full() {
            self.contents().copies.insert(name, matrix.clone());
        }
    }

    /// `None` if it is not here.
    pub fn find(&self, name: Name) -> Option<Result<Kept>> {
        let contents = self.contents();
        contents.own.get(&name).cloned().or_else(|| Some(Ok(Kept::Resident(contents.copies.get(&name)?.clone()))))
    }

    pub fn forget(&self, name: Name) {
        let mut contents = self.contents();
        contents.own.remove(&name);
        contents.copies.remove(&name);
    }

    pub fn clear(&self) {
        *self.contents() = Contents::default();
    }
}
