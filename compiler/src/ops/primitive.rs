//! What the compiler knows of an operator that no pass takes apart. The runtime has the list, and the kernels.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::{Conduct, Operands};
use crate::base::diagnostic::Fault;
use crate::base::facts::{Facts, Shape};
use crate::base::structure::Structure;
use crate::base::types::Type;
use crate::layout::Method;

/// Finds a primitive by its name.
pub type Primitives = fn(&str) -> Option<&'static Primitive>;

pub struct Primitive {
    /// Standard modules call it as `_name`.
    pub name: &'static str,
    pub operands: &'static [Kind],
    pub result: Kind,
    /// The checker and the planner both ask it, so an error reads the same before the run and during it.
    pub shape: fn(&mut Operands) -> Result<Facts, Fault>,
    /// From the first operand, if that is a matrix, and the number of elements that the result stores.
    pub flops: fn(&Shape, f64) -> f64,
    pub on_blocks: BlockForm,
    /// With this it always runs in a stage, which also takes care of blocks.
    pub strips: Option<Strips>,
    pub derivative: Derivative,
    pub numbers: Numbers,
    /// Of the result, or of each of a tuple's, from the operands. A triangle counts only if it is square.
    pub structure: fn(&[&Facts]) -> &'static [Structure],
    /// A position in its tuple, and what makes that item alone in less time, from the first operand. The others must be left out.
    pub alone: Option<(usize, &'static Primitive)>,
    /// What makes only the first few elements of its result, as a row: from a row, their count, and the second operand.
    pub leading: Option<&'static Primitive>,
    pub conduct: &'static [Conduct],
    /// The operands that name files which it reads.
    pub paths: &'static [usize],
}

impl Primitive {
    /// What holds of a primitive that does not say otherwise: a pure function from a matrix to a matrix.
    pub const PLAIN: Primitive = Primitive {
        name: "",
        operands: &[Kind::Matrix],
        result: Kind::Matrix,
        shape: |_| Ok(Facts::Unknown),
        flops: |_, _| 0.0,
        on_blocks: BlockForm::Gather,
        strips: None,
        derivative: Derivative::Refused(&[0]),
        numbers: Numbers::Data,
        structure: |_| &[],
        alone: None,
        leading: None,
        conduct: &[],
        paths: &[],
    };
}

/// From a primitive's settings: the stage's rows in a batch, and how many of those are best kept in one strip.
type BatchRows = fn(&[usize]) -> [usize; 2];

/// How a primitive works on a strip of rows. Its operands are dense matrices, and then *settings*: Ints and Bools whose
/// values its shape rule asks for.
///
/// The stage's rows are those of the streamed operands, or else of the result. Any other matrix is a stack of *batches*, such
/// as images or sequences, and a strip meets only the batch that it lies in. Without `batch`, it meets all of that matrix.
#[derive(Clone, Copy)]
pub struct Strips {
    /// How many of the operands, from the first on, come a strip at a time.
    pub streamed: usize,
    /// Whether a strip gives rows of the result, rather than adding into its batch.
    pub yields_rows: bool,
    pub batch: Option<BatchRows>,
    /// The last matrix, if it holds positions or marks, which come in f64 and may be refused. The others come in the precision of the widest.
    pub positions: Option<usize>,
    /// From the first operand and the result.
    pub flops: fn(&Shape, &Shape) -> f64,
}

impl Strips {
    /// Each row of the result follows from that of the first operand.
    pub const ROW_BY_ROW: Strips =
        Strips { streamed: 1, yields_rows: true, batch: None, positions: None, flops: |a, _| a.cells() };
}

/// The type of an operand or a result.
#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Nothing,
    Bool,
    Int,
    Float,
    String,
    Matrix,
    Graph,
    List(&'static Kind),
    Tuple(&'static [Kind]),
    /// An operand that may be left out, and is then nothing.
    Optional(&'static Kind),
    /// An operand whose type the kernel looks at.
    Any,
}

impl Kind {
    pub fn ty(self) -> Type {
        match self {
            Kind::Nothing | Kind::Any => Type::Nothing,
            Kind::Bool => Type::Bool,
            Kind::Int => Type::Int,
            Kind::Float => Type::Float,
            Kind::String => Type::String,
            Kind::Matrix => Type::Matrix,
            Kind::Graph => Type::Graph,
            Kind::List(item) => Type::List(item.ty().into()),
            Kind::Tuple(items) => Type::Tuple(items.iter().map(|item| item.ty()).collect(), None),
            Kind::Optional(given) => given.ty(),
        }
    }

    pub fn admits(self, ty: &Type) -> bool {
        matches!((self, ty), (Kind::Any, _) | (Kind::Optional(_), Type::Nothing)) || ty.widens_to(&self.ty())
    }
}

/// How it runs when an operand is in blocks, or its result should be.
#[derive(Clone, Copy)]
pub enum BlockForm {
    /// Its operands come to the driver.
    Gather,
    /// The kernel makes each tile of the result from the same tile of the first operand, or from a rule.
    EachTile,
    /// Each tile of the result comes from the parts of the first operand that hold the same elements.
    Reshapes,
    /// In many rounds of tasks, by the method that this gives for the first operand and for the second as a count.
    /// Without a method it gathers.
    Rounds(fn(&Shape, Option<usize>) -> Option<Method>),
    /// The nodes read their own parts of the files.
    Reads,
    /// The nodes write their own parts of the second operand, where the format allows.
    Writes,
    /// The first operand is a graph in parts, or the matrix in blocks of which one is made.
    OnParts,
}

impl BlockForm {
    pub const BY_EXCHANGE: BlockForm = BlockForm::Rounds(|_, _| Some(Method::Exchange));
    pub const IN_PASSES: BlockForm = BlockForm::Rounds(|_, _| Some(Method::Passes));
}

/// What `grad` does at it. Each list has the operands whose small changes can change the result.
#[derive(Clone, Copy, Debug)]
pub enum Derivative {
    /// The result is a position or a count, or there is none.
    Flat,
    /// `stdlib/derivatives.marlin` has a rule `name_position` for each.
    Rules(&'static [usize]),
    Refused(&'static [usize]),
}

impl Derivative {
    pub fn follows(self, position: usize) -> bool {
        matches!(self, Derivative::Rules(operands) | Derivative::Refused(operands) if operands.contains(&position))
    }
}

/// What the result's numbers are, which tells whether a script may mean an index as a mask.
#[derive(Clone, Copy, Debug)]
pub enum Numbers {
    Data,
    Positions,
    /// The first operand's own.
    Moved,
    /// Some of the first operand's own, and zeros.
    MovedOrZero,
    /// Positions if the first operand's are, and otherwise data.
    Derived,
}

impl PartialEq for Primitive {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Primitive {}

impl Hash for Primitive {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// Without addresses, since a checkpoint knows its program by this text.
impl fmt::Debug for Primitive {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name)
    }
}
