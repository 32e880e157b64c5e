//! A stretch of a segment as a list of nodes, which serves for any sizes.

use std::sync::Arc;

use marlin_compiler::facts::{Element, Precision};
use marlin_compiler::ops::{Axis, Cell, Index, Reduction, Update};
use marlin_compiler::program::SiteId;
use smallvec::{SmallVec, smallvec};

use crate::machine::scalar::{Scalar, Word};
use crate::matrix::Matrix;
use crate::value::Value;

/// A position in [`Piece::nodes`].
pub type Id = usize;

#[derive(Default)]
pub struct Piece {
    /// What each cell that was looked at held. The piece serves while they hold the like.
    pub expects: Vec<(usize, Content)>,
    /// Operands come first, and updates are in the script's order.
    pub nodes: Vec<Node>,
    /// Each with its cell, and whether it is changed in place.
    pub inputs: Vec<(Id, usize, bool)>,
    /// The cells whose values it uses up.
    pub spent: Vec<usize>,
    /// Each with its cell.
    pub outputs: Vec<(Id, usize)>,
    /// The first statement that it does not cover.
    pub end: usize,
    /// Whether it assigns to a window, or has sizes that change from round to round. A plan does worse then, at any size.
    pub writes_windows: bool,
    pub changes_size: bool,
    /// Whether it has no product, so that a plan could not save it a pass over an operand.
    pub is_flat: bool,
    /// Whether a plan might fuse its last results with what follows it.
    pub is_cut_short: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    Dense(Element),
    Sparse(Element),
    Other,
}

impl Content {
    #[inline]
    pub fn of(value: &Value) -> Content {
        match value {
            Value::Matrix(Matrix::Dense(dense)) => Content::Dense(dense.element()),
            Value::Matrix(Matrix::Sparse(sparse)) => Content::Sparse(sparse.element()),
            Value::Truths(_) => Content::Dense(Element::Mask),
            _ => Content::Other,
        }
    }
}

pub struct Node {
    pub kind: Kind,
    pub element: Element,
    pub site: SiteId,
    /// Whether the script's value is sparse. It is held densely, which serves only where it is added to a dense one.
    pub is_sparse: bool,
    /// Whether something needs its elements. The others are only measured.
    pub is_live: bool,
    /// The last node that reads its elements, or `usize::MAX` if it outlives the piece.
    pub last_reader: Id,
    /// The node whose memory it has taken over by updates in place, or else itself.
    pub origin: Id,
    pub waste: Waste,
}

/// When a plan could do without the node's work.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waste {
    Never,
    /// If it is neither a row nor a column.
    AsMatrix,
    Always,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Arg {
    Node(Id),
    Float(Word),
    /// An Int or a Bool.
    Whole(Word),
    /// The bits of a Float.
    Number(u64),
}

impl Arg {
    pub fn node(self) -> Option<Id> {
        if let Arg::Node(id) = self { Some(id) } else { None }
    }

    #[inline]
    pub fn number(self, words: &[u64]) -> f64 {
        match self {
            Arg::Float(word) => f64::from_bits(words[word]),
            Arg::Whole(word) => words[word] as i64 as f64,
            Arg::Number(bits) => f64::from_bits(bits),
            Arg::Node(_) => unreachable!("a matrix is no number"),
        }
    }
}

/// The positions that an index picks along one side.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Span {
    All,
    /// With the operands of a [`Index::One`], [`Index::Range`] or [`Index::From`].
    Plain(Index, [Word; 2]),
    /// Those of an `arange`.
    Stepped(Id),
}

/// Another way to look at a node's elements.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Look {
    Grid(Span, Span),
    Along(Span),
    Transposed,
    AsColumn,
    OrientedLike(Id),
    /// The node itself, which must be square.
    Square,
}

/// The size of element-wise work.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Size {
    OfOperands,
    Like(Id),
    /// The rows of its operand, and the columns of this node.
    Across(Id),
    Given([Word; 2]),
}

/// Rows or columns that a vector picks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Listed {
    /// A column.
    pub index: Id,
    /// `None` for the one along which a vector lies.
    pub axis: Option<usize>,
    /// Whether an index of only 0 and 1 is refused if it is as long as the side.
    pub is_in_doubt: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Kind {
    Input {
        cell: usize,
    },
    /// It depends on no element, and so is computed while the piece is measured.
    Early(Scalar),
    Side {
        of: Id,
        axis: usize,
        to: Word,
    },
    /// Two words that must be equal, or one that must hold.
    Expect(Word, Option<Word>),
    Late(Scalar),
    View {
        of: Id,
        look: Look,
    },
    Cell {
        cell: Cell,
        args: SmallVec<[Arg; 3]>,
        precision: Precision,
        size: Size,
    },
    Arange([Word; 3]),
    Diag {
        of: Id,
    },
    Join {
        row_lengths: Arc<[usize]>,
        items: Vec<Arg>,
    },
    Gather {
        of: Id,
        listed: Listed,
    },
    /// The only element of a view.
    Read {
        of: Id,
        to: Word,
    },
    /// `to` is for [`Axis::All`].
    Reduce {
        of: Id,
        reduction: Reduction,
        axis: Axis,
        to: Word,
    },
    /// Sums along a side if the model has only one position there.
    SumLike {
        of: Id,
        model: Id,
        axis: usize,
    },
    /// `times` is the multiplication in it.
    Product {
        a: Id,
        b: Id,
        times: Cell,
    },
    /// Without sides, the inverse.
    Solve {
        a: Id,
        sides: Option<Id>,
    },
    /// `part` is a view of the target.
    Assign {
        target: Id,
        part: Id,
        value: Arg,
    },
    Scatter {
        target: Id,
        part: Id,
        listed: Listed,
        update: Update,
        value: Id,
    },
}

impl Kind {
    /// The nodes whose elements it reads.
    pub fn operands(&self) -> SmallVec<[Id; 3]> {
        match *self {
            Kind::Input { .. } | Kind::Early(_) | Kind::Side { .. } | Kind::Expect(..) | Kind::Late(_) => smallvec![],
            Kind::Arange(_) => smallvec![],
            Kind::View { of, .. } | Kind::Diag { of } | Kind::Read { of, .. } => smallvec![of],
            Kind::Reduce { of, .. } | Kind::SumLike { of, .. } => smallvec![of],
            Kind::Cell { ref args, .. } => args.iter().filter_map(|arg| arg.node()).collect(),
            Kind::Join { ref items, .. } => items.iter().filter_map(|arg| arg.node()).collect(),
            Kind::Gather { of, listed } => smallvec![of, listed.index],
            Kind::Product { a, b, .. } => smallvec![a, b],
            Kind::Solve { a, sides } => [a].into_iter().chain(sides).collect(),
            Kind::Assign { target, value, .. } => [target].into_iter().chain(value.node()).collect(),
            Kind::Scatter { target, listed, value, .. } => smallvec![target, listed.index, value],
        }
    }

    /// The node whose memory it changes, if nothing else needs that.
    pub fn target(&self) -> Option<Id> {
        if let Kind::Assign { target, .. } | Kind::Scatter { target, .. } = *self { Some(target) } else { None }
    }

    /// The word that it writes from elements.
    pub fn late_word(&self) -> Option<Word> {
        match *self {
            Kind::Late(scalar) => Some(scalar.words().1),
            Kind::Read { to, .. } | Kind::Reduce { axis: Axis::All, to, .. } => Some(to),
            _ => None,
        }
    }
}

impl Piece {
    /// The cells that it uses up and does not fill again.
    #[inline]
    pub fn released(&self) -> impl Iterator<Item = usize> {
        self.spent.iter().copied().filter(|&cell| self.outputs.iter().all(|output| output.1 != cell))
    }

    /// Whether an update takes over its target's memory.
    #[inline]
    pub fn is_in_place(&self, update: Id) -> bool {
        self.nodes[update].origin != update
    }
}
