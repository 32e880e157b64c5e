//! The primitive operators. Each is described here once: its operands, and the facts that passes query.
//! Its shape rule is in [`infer`], and its cost in [`cost`].

mod cell;
pub mod cost;
mod extent;
mod formula;
mod graph;
mod infer;
mod infer_cells;
mod infer_selection;
mod int;
pub mod lanczos;
mod selection;
pub mod text;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use cell::Cell;
pub use extent::Extent;
pub use formula::{Formula, FormulaOutput, Sampled, Source, Term};
pub use graph::GraphOp;
pub use infer::{Inferred, addressable, arange_length, infer};
pub use infer_cells::working_element;
pub use int::{IntOp, to_index, to_int};
pub use selection::{Flags, Index, Selection, Update, misfit, one_index_fault};

use crate::edges::End;
use crate::facts::{Constant, Element};
use crate::program::ValueId;
use crate::types::Type;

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
    /// `(path, format, header, separator, skip, empty_rows, columns, categories, levels_from, decimal, encoding, name)`
    Read,
    /// `(path, format, header, separator, skip, empty_rows, column, encoding)`
    Levels,
    /// `(path)`
    Names,
    /// `(path, cols, zero_based)`
    ReadLibsvm,
    /// `(path, matrix, format, columns, labels)`
    Write,
    /// `(path, Y, x, title)`
    Plot,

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
    /// `(start, end, step)`
    Arange,
    /// `(rows, cols, min, max, density, key)`
    Uniform,
    /// `(rows, cols, key)`
    Normal,
    /// `(n, k, replace, key)`
    Sample,
    /// `(x, k)`
    Diag,
    /// `(labels, classes)`
    OneHot,
    /// `(i, j, v, rows, cols)`
    FromEntries,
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
    /// `(column, row)`: the column, repeated once for each element of the row.
    Spread,
    /// `(A, model)`: A, summed along each side on which the model was broadcast to it.
    SumLike,
    /// `(A, rows, cols)`
    Reshape,
    Convert(Element),
    /// `(A, model)`: A in f32 if the model is, unless A is a mask.
    PrecisionLike,
    Densify,
    Sparsify,
    Entries,
    /// `(S, values)`: S with other values in place of its non-zeros.
    WithNonzeros,
    /// `(index, size)`: an index that may be meant as a mask, for a dimension of that size.
    AsIndex(Flags),
    /// `(A, indices...)`
    Select(Selection),
    /// `(A, value, indices...)`
    Assign(Selection, Update),
    /// `(A, value, i, j)`, or `(x, value, i)`
    SetElement,
    Diagonal,
    /// `(A, k)`
    Triangle(Side),

    // Computing.
    /// A formula on each element, in f64: its matrices, then its scalars.
    Map(Arc<Formula>),
    /// `(A, B)`, or in a plan `(A, B, factor)`
    Product,
    /// A product in which a zero gives 0 even against inf and nan, as the chain rule needs.
    ZeroWinsProduct,
    Kron,
    /// `(operands..., rows, cols)`: the runtime's kernel of this name, which needs its operands whole, and gives a dense
    /// f64 matrix of that size. A size that depends on the data is left out. No pass knows any more about it.
    Kernel(Arc<str>),
    Find,

    Graph(GraphOp),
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
    /// `(A, B)`, and perhaps a row with the norm of each column's rounding.
    LeastSquares,
    Det,
    LogDet,
    Lu,
    Cholesky,
    Qr,
    /// `(A)` or `(A, k)`
    Svd,
    Eigh,

    // Made only by the planner.
    /// `(rows, cols, S...)`: a mask of where any of the sparse operands, broadcast to that shape, has an entry.
    Pattern,
    /// `(pattern, operands...)`: a formula at the pattern's entries only.
    Sampled(Arc<Sampled>),
    /// `(A, B)` or `(A, B, factor)`: the dense `A.t * B`. If B is A, only half of it is computed.
    Cross,
    /// `(labels, X, classes)`: `one_hot(labels, classes).t * X`.
    Scatter,
    /// `(value, watched..., leaves...)`: the value, unless the plan's rescue with this number has to compute it again.
    Rescue(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Reduction {
    Sum,
    Mean,
    Min,
    Max,
    Variance,
    Norm,
    Argmin,
    Argmax,
    /// The number of non-zeros.
    Count,
    /// A packed [`Extent`], which only the planner asks for.
    Extent,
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

/// What a reduction gives one number for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Axis {
    All,
    EachRow,
    EachColumn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Side {
    Lower,
    Upper,
}

impl Reduction {
    pub const NAMES: [(Reduction, &str); 10] = [
        (Self::Sum, "sum"),
        (Self::Mean, "mean"),
        (Self::Min, "min"),
        (Self::Max, "max"),
        (Self::Variance, "variance"),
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
    /// The function that a script calls for it.
    pub fn name(&self) -> String {
        match self {
            Op::Graph(GraphOp::OfMatrix) => "graph".into(),
            Op::Graph(op) => snake_case(op),
            Op::Kernel(name) => name.to_string(),
            Op::Uniform => "rand".into(),
            Op::Normal => "randn".into(),
            Op::Densify => "dense".into(),
            Op::Sparsify => "sparse".into(),
            Op::LeastSquares => "lstsq".into(),
            Op::LogDet => "logdet".into(),
            _ => snake_case(self),
        }
    }

    /// Whether it must happen, once and in program order, even if nothing uses its result.
    pub fn is_effect(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Print | Assert | Now | RandomKey | Output(_) | Read | Levels | Names | ReadLibsvm | Write | ExpectSize(_)
        ) || matches!(self, Warn | Plot | Keep | RandomPosition | Graph(GraphOp::Read) | EdgeUpdate(..))
    }

    /// Whether a file decides the size of its result.
    pub fn reads_a_file(&self) -> bool {
        matches!(self, Op::Read | Op::ReadLibsvm | Op::Graph(GraphOp::Read))
    }

    /// Whether its happening can be seen from outside, so that no error may overtake it.
    pub fn is_visible(&self) -> bool {
        matches!(self, Op::Print | Op::Warn | Op::Assert | Op::Write | Op::Plot | Op::Output(_))
    }

    /// Whether no work may move across it.
    pub fn is_barrier(&self) -> bool {
        matches!(self, Op::Now | Op::RandomPosition | Op::Keep)
    }

    /// Whether it can fail on operands whose shapes are right, other than for lack of memory.
    pub fn can_fail(&self) -> bool {
        use Op::*;
        match self {
            Int(op) => op.can_fail(),
            Cast(ty) => *ty == Type::Int,
            Load(_) | Constant(_) | Cell(_) | Choose | Format(_) | CompareStrings | Pack | Field(_) => false,
            ListLength | ListAppend | RandomKey | Input(_) | Rows | Cols | IsSparse | Fill | Transpose => false,
            EmptyList | Heading | SumLike | Spread | Convert(_) | Densify | Product | Cross => false,
            ZeroWinsProduct | Rescue(_) | Reduce(Reduction::Extent, _) => false,
            _ => true,
        }
    }

    /// Whether it changes its first operand in place when nothing else holds that.
    pub fn updates_in_place(&self) -> bool {
        matches!(self, Op::Assign(..) | Op::SetElement | Op::ListSet | Op::ListAppend)
    }

    /// Whether on blocks it moves or looks at parts of matrices, and computes nothing from them.
    pub fn rearranges(&self) -> bool {
        use Op::*;
        let on_parts = matches!(self, Transpose | Select(_) | Assign(..) | Join { .. } | Partition | Cache);
        on_parts || self.needs_no_plan()
    }

    /// Whether its cost does not depend on any matrix's size, or is the same with or without a plan.
    pub fn needs_no_plan(&self) -> bool {
        use Op::*;
        let reads_little = matches!(self, Rows | Cols | IsSparse | Element | SetElement | Format(_) | Cast(_));
        let moves_values = matches!(self, Input(_) | Pack | Field(_) | ListLength | ListGet | ListSet | ListAppend);
        reads_little || moves_values || matches!(self, Graph(_)) || self.is_effect()
    }
}
