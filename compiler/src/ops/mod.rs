//! The operators. Those that passes take apart are variants of [`Op`], with a shape rule in [`infer`], a cost in
//! [`cost`] and a [`Conduct`]. Each of the others is a [`Primitive`], which says all of that by itself.

mod cell;
mod cheaper;
mod conduct;
pub mod cost;
mod extent;
mod formula;
mod infer;
mod infer_cells;
mod infer_selection;
mod int;
mod primitive;
mod selection;
pub mod text;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::ValueId;
use crate::base::facts::{Constant, Element};
use crate::base::types::Type;
pub use cell::Cell;
pub use cheaper::{Part, by_squaring, cheaper_form, exact_reciprocal};
pub use conduct::Conduct;
pub use extent::Extent;
pub use formula::{Formula, FormulaOutput, Sampled, Source, Term};
pub use infer::{Inferred, Operands, addressable, agree, all_hold, infer};
pub use infer_cells::working_element;
pub use int::{IntOp, to_index, to_int};
pub use primitive::{BlockForm, Derivative, Kind, Numbers, Primitive, Primitives, Strips};
pub use selection::{Flags, Index, Selection, Update, misfit, one_index_fault};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    // Leaves of a plan's DAG.
    Load(ValueId),
    Constant(Constant),

    // Scalars, strings, lists and tuples.
    /// On Floats, or on every element of matrices.
    Cell(Cell),
    Int(IntOp),
    /// `(condition, a, b)` for scalars of one type.
    Choose,
    /// To a wider type, or from Float to Int by truncation.
    Cast(Type),
    /// A whole Float as an Int.
    ToIndex,
    Format(Arc<[text::Piece]>),
    /// `(rows, cols, is_sparse)`: the line that the REPL adds above a matrix that does not show its own shape.
    Heading,
    /// -1, 0 or 1 as the first String sorts before, with or after the second.
    CompareStrings,
    Pack,
    Field(usize),
    EmptyList,
    ListLength,
    /// `(list, i)`
    ListGet,
    /// `(list, item, i)`
    ListSet,
    ListAppend,
    /// `(actual, expected)`; the text says what is being counted, with `{}` for the expected number.
    ExpectSize(Arc<str>),

    // Effects.
    /// A second operand says that the text is the table of a matrix.
    Print,
    Warn,
    /// `(condition, message)`
    Assert,
    Now,
    /// The key of the next random call. With an operand, the key that this seed pins.
    RandomKey,
    /// How many random calls there have been. With an operand, it goes back or forth to that many.
    RandomPosition,
    /// The run's input with this number.
    Input(usize),
    /// Hands a top-level binding to the caller.
    Output(Arc<str>),
    /// Keeps its operands, where they are, as the inputs of the next run.
    Keep,
    /// The run may be saved here, at the place with this number.
    Place(usize),

    // Questions about a matrix.
    Rows,
    Cols,
    IsSparse,
    /// `(A, i, j)`, or `(x, i)`
    Element,
    /// `(A, skip_nan)`
    Reduce(Reduction, Axis),

    // Making matrices.
    /// `(rows, cols, value)`
    Fill,
    /// `(x, k)`
    Diag,
    /// `(labels, classes)`
    OneHot,
    /// The items of a literal. `all_truth` says that its scalars are all Bools.
    Join {
        row_lengths: Arc<[usize]>,
        all_truth: bool,
    },

    // Changing form.
    Transpose,
    /// A row or a column as a column.
    AsColumn,
    /// `(b, a)`: b, transposed if the two are vectors that lie different ways. Their shapes must then agree.
    OrientLike,
    /// `(Y, model)`: Y if it is as wide as the model, and otherwise a 1 in the column that each of its numbers names.
    ChancesLike,
    /// `(column, row)`: the column, repeated once for each element of the row.
    Spread,
    /// `(A, model)`: A, summed along each side on which the model was broadcast to it.
    SumLike,
    Convert(Element),
    /// `(A, model)`: A in f32 if the model is, unless A is a mask.
    PrecisionLike,
    Densify,
    Sparsify,
    /// `(index, size)`: an index that may be meant as a mask, for a dimension of that size.
    AsIndex(Flags),
    /// `(A, indices...)`
    Select(Selection),
    /// `(A, value, indices...)`
    Assign(Selection, Update),
    /// `(A, value, i, j)`, or `(x, value, i)`
    SetElement,
    Diagonal,

    // Computing.
    /// A formula on each element, in f64: its matrices, then its scalars.
    Map(Arc<Formula>),
    /// `(A, B)`, or in a plan `(A, B, factor)`
    Product,
    /// A product in which a zero gives 0 even against inf and nan, as the chain rule needs.
    ZeroWinsProduct,

    /// `(value)`: while a `push` is checked, an update of the vector with this number.
    EdgeUpdate(usize, End),
    /// While a function is given to `grad`, the code with this number, which derivatives do not enter. Its operands are
    /// what it reads from outside, after its argument if it is linear.
    Sealed(usize, Seal),

    // Steering the plan. No rewrite looks through these.
    /// `(A, B, strategy)`, or `(A, B, strategy, mb, kb, nb)`
    SteeredProduct,
    /// `(A, row_blocks, col_blocks)`
    Partition,
    Cache,
    /// Its operand, on the driver.
    Gather,

    // Factoring and solving.
    Factor,
    /// `(factors, B)`
    Solve,
    /// `(factors, B)`: a solve with the transpose of the factored matrix.
    SolveTransposed,
    /// Of factors.
    Inverse,

    // Made only by the planner.
    /// `(rows, cols, S...)`: a mask of where any of the sparse operands, broadcast to that shape, has an entry.
    Pattern,
    /// `(pattern, operands...)`: a formula at the pattern's entries only.
    Sampled(Arc<Sampled>),
    /// `(A, B)` or `(A, B, factor)`: the dense `A.t * B`. If B is A, only half of it is computed.
    Cross,
    /// `(labels, X, classes)`: `one_hot(labels, classes).t * X`.
    Scatter(Labels),
    /// `(table, factor, values, index, values, index, ...)`: the table plus or minus a slope times or over the factor.
    /// The slope is zeros with each of the values added to the rows of its index. Only those rows are touched.
    UpdateRows {
        update: Update,
        scaling: Cell,
    },
    /// `(value, watched..., leaves...)`: the value, unless the plan's rescue with this number has to compute it again.
    Rescue(usize),
    /// The factors of a matrix that is given in this way, for solves and determinants. If it is singular, only the
    /// [`Op::Factor`] that follows fails.
    Decompose(Route),
    /// `(factors, B)`: a solve for each column of B, or for each row.
    Substitute {
        part: Solving,
        by_rows: bool,
    },
    /// A symmetric matrix from its lower triangle, of which nothing else need be computed.
    Mirror,
    /// The lower triangle of a [`Op::Cross`] or a [`Op::Product`].
    Lower {
        crosses: bool,
    },
    /// `(total, A, B, factor)`: the same, added to a total.
    AddLower {
        crosses: bool,
    },
    /// `(A, B, X)`: `kron(A, B) * X`.
    KronProduct,
    /// `(A, B, mask)`, all sparse: `A * B`, right only where the mask has entries.
    MaskedProduct,
    /// `(X, row)`: the sparse `X - row`, which stays as it is where the row has zeros.
    Centre,
    /// `(leaves...)`: the matrix that the plan's recipe with this number would make of them.
    Unbuilt(usize),
    /// One of the leaves of a matrix that is not built.
    Leaf(usize),

    /// A task names its primitive instead. A variant that is left out must come last, or those after it would shift.
    #[serde(skip)]
    Call(&'static Primitive),
    /// The one number that this random primitive makes of its operands.
    #[serde(skip)]
    Draw(&'static Primitive),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
    Variance,
    /// The root of the variance, also where that itself is out of range.
    Deviation,
    Norm,
    Argmin,
    Argmax,
    /// The number of non-zeros.
    Count,
    /// A packed [`Extent`], which only the planner asks for.
    Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Route {
    /// `(A)`, dense.
    Whole,
    /// The same, known to be symmetric but for rounding.
    Symmetric,
    /// `(S, U, V, c)` or `(S, U, V, c, C)`: the sparse S plus `c * U * C * V.t`.
    LowRank,
    /// `(A, B)`, both square: their Kronecker product.
    Kronecker,
}

/// `X.t * inverse(S) * Y` is the first half of X, transposed, times both halves of Y. With Cholesky's factors the second
/// half does nothing, and with any others the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Solving {
    Whole,
    Transposed,
    FirstHalf,
    SecondHalf,
}

/// What the script calls the labels of a scatter, which an error must say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Labels {
    Classes,
    Rows,
}

/// What stands for the derivative of sealed code.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Seal {
    Constant,
    /// The code itself, which is a symmetric linear map.
    Linear,
    /// An error that names this function.
    Refused(Arc<str>),
}

/// Of an edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum End {
    Source,
    Target,
}

/// What a reduction gives one number for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Axis {
    All,
    EachRow,
    EachColumn,
}

impl Reduction {
    pub const NAMES: [(Reduction, &str); 11] = [
        (Self::Sum, "sum"),
        (Self::Mean, "mean"),
        (Self::Min, "min"),
        (Self::Max, "max"),
        (Self::Variance, "variance"),
        (Self::Deviation, "std"),
        (Self::Norm, "norm"),
        (Self::Argmin, "argmin"),
        (Self::Argmax, "argmax"),
        (Self::Count, "nnz"),
        (Self::Extent, "extent"),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn is_defined_for_nothing(self) -> bool {
        matches!(self, Self::Sum | Self::Norm | Self::Count | Self::Extent)
    }
}

impl Axis {
    pub fn prefix(self) -> &'static str {
        match self {
            Axis::All => "",
            Axis::EachRow => "row_",
            Axis::EachColumn => "col_",
        }
    }

    pub fn transposed(self) -> Axis {
        match self {
            Axis::All => Axis::All,
            Axis::EachRow => Axis::EachColumn,
            Axis::EachColumn => Axis::EachRow,
        }
    }
}

/// The name of an enum's variant, as scripts would spell it.
pub fn snake_case(variant: &impl std::fmt::Debug) -> String {
    let text = format!("{variant:?}");
    let letters = text.chars().take_while(char::is_ascii_alphanumeric).enumerate();
    letters
        .flat_map(|(at, c)| (at > 0 && c.is_uppercase()).then_some('_').into_iter().chain(c.to_lowercase()))
        .collect()
}

impl Op {
    /// For any kind of solve: which, and whether its right sides are rows.
    pub fn as_solve(&self) -> Option<(Solving, bool)> {
        match *self {
            Op::Solve => Some((Solving::Whole, false)),
            Op::SolveTransposed => Some((Solving::Transposed, false)),
            Op::Substitute { part, by_rows } => Some((part, by_rows)),
            _ => None,
        }
    }

    /// Of this many operands, those whose widest precision it computes in.
    pub fn deciding_precision(&self, count: usize) -> Range<usize> {
        match self {
            Op::Cell(Cell::Where) => 1..count,
            Op::Cell(_) | Op::Map(_) | Op::Join { .. } | Op::Solve => 0..count,
            Op::Product | Op::ZeroWinsProduct | Op::SteeredProduct => 0..count,
            _ if let Some(strips) = self.strips() => 0..strips.positions.unwrap_or(count),
            _ if self.calls("kron") || self.calls("lstsq") => 0..count,
            _ => 0..0,
        }
    }

    pub fn strips(&self) -> Option<Strips> {
        if let Op::Call(primitive) = self { primitive.strips } else { None }
    }

    /// Whether it is the primitive of this name.
    pub fn calls(&self, name: &str) -> bool {
        matches!(self, Op::Call(primitive) if primitive.name == name)
    }

    /// The function that a script calls for it.
    pub fn name(&self) -> String {
        match self {
            Op::Call(primitive) | Op::Draw(primitive) => primitive.name.into(),
            Op::Densify => "dense".into(),
            Op::Sparsify => "sparse".into(),
            _ => snake_case(self),
        }
    }
}
