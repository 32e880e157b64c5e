//! The driver's record of a stored matrix, and windows on it.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use marlin_compiler::facts::Shape;
use marlin_compiler::layout::{self, DRIVER, Grid, Window};

use crate::matrix::Matrix;

/// An engine's name for a stored object, which is freed when the last clone is dropped.
pub type Handle = Arc<dyn Any + Send + Sync>;

pub fn held<T: 'static>(handle: &Handle) -> &T {
    handle.downcast_ref().expect("an engine gets back only its own handles")
}

#[derive(Clone, Debug)]
pub enum Input {
    Stored(Handle),
    /// Travels with the task.
    Inline(Matrix),
}

/// Dropping it frees what it stands for.
#[derive(Debug)]
pub struct Block {
    /// Where the plan put it. After a node is lost it may be elsewhere, which changes no plan and so no result.
    pub node: usize,
    shape: OnceLock<Shape>,
    state: Mutex<State>,
}

#[derive(Debug)]
pub struct State {
    pub content: Input,
    pub ancestry: Arc<Ancestry>,
    /// The nodes that are known to have had it.
    pub seen_on: Vec<usize>,
}

/// What an engine must remember in order to make a lost block again.
#[derive(Debug, Default)]
pub struct Ancestry {
    /// The longest chain of tasks.
    pub depth: usize,
    /// The most bytes from the driver that one chain holds on to.
    pub pinned: f64,
    /// The bytes that the last task wrote.
    pub made: f64,
    /// The earlier ancestries, and the files that the last task reads.
    pub keeps: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Block {
    pub fn new(node: usize, content: Input, ancestry: Arc<Ancestry>) -> Arc<Block> {
        Arc::new(Block {
            node,
            shape: OnceLock::new(),
            state: Mutex::new(State { content, ancestry, seen_on: Vec::new() }),
        })
    }

    /// A matrix from the driver, in whatever form it travels.
    pub fn sent(shape: Shape, content: Input) -> Arc<Block> {
        let block = Block::new(DRIVER, content, Arc::new(Ancestry { pinned: shape.bytes(), ..Ancestry::default() }));
        block.finish(shape);
        block
    }

    pub fn on_driver(matrix: Matrix) -> Arc<Block> {
        Block::sent(matrix.exact_shape(), Input::Inline(matrix))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Its matrix, if the driver holds that.
    pub fn at_hand(&self) -> Option<Matrix> {
        if let Input::Inline(matrix) = &self.state().content { Some(matrix.clone()) } else { None }
    }

    pub fn finish(&self, shape: Shape) {
        self.shape.get_or_init(|| shape);
    }

    pub fn shape(&self) -> Shape {
        *self.shape.get().expect("a block is looked at only after its task has reported")
    }
}

#[derive(Clone, Debug)]
pub struct Tile {
    pub block: Arc<Block>,
    /// In the block as it is stored.
    pub window: Window,
    pub is_whole: bool,
    pub transposed: bool,
}

impl Tile {
    pub fn whole(block: Arc<Block>, size: [usize; 2]) -> Tile {
        Tile { block, window: Window::whole(size), is_whole: true, transposed: false }
    }

    /// A block as a matrix of one tile.
    pub fn alone(block: Arc<Block>, size: [usize; 2]) -> Grid<Tile> {
        Grid::single(size, Tile::whole(block, size))
    }

    pub fn size(&self) -> [usize; 2] {
        if self.transposed { self.window.transposed().size() } else { self.window.size() }
    }

    /// The elements that are not left out, if the block's lie evenly.
    pub fn stored(&self) -> f64 {
        self.window.cells() * self.block.shape().density
    }
}

impl layout::Tile for Tile {
    fn part(&self, window: &Window) -> Tile {
        let stored = if self.transposed { window.transposed() } else { window.clone() };
        let is_whole = self.is_whole && stored.size() == self.window.size();
        Tile { window: stored.moved_by(self.window.corner()), is_whole, ..self.clone() }
    }

    fn transposed(&self) -> Tile {
        Tile { transposed: !self.transposed, ..self.clone() }
    }
}
