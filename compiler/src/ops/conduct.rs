//! What passes and the machine may ask of any operator.

#![deny(clippy::wildcard_enum_match_arm)]

use super::{Op, Reduction};
use crate::base::types::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    /// Its cost does not depend on any matrix's size, or is the same with or without a plan.
    Unplanned,
    /// It must happen, once and in program order, even if nothing uses its result.
    Effect,
    /// Its happening can be seen from outside, so no error may overtake it.
    Visible,
    /// No work may move across it.
    Barrier,
    /// It cannot fail on operands whose shapes are right, other than for lack of memory.
    Total,
    /// It changes its first operand in place when nothing else holds that.
    InPlace,
    /// Its result is another way to look at its operand's memory.
    View,
    /// It is a library's kernel or may wait for a pipe, so it does not notice that the run is cancelled.
    Unstoppable,
    /// It must run on the run's own threads, however small its operands are.
    Threaded,
    /// A file decides the size of its result.
    SizedByFile,
    /// It saves its second operand at the path in its first, where the script may read it again.
    WritesFile,
    /// Its last operand is the key of a random call, which the script does not write.
    Random,
    /// Its operand keeps the result, so asking early costs at most one pass.
    Remembered,
}

impl Op {
    #[inline]
    pub fn is(&self, asked: Conduct) -> bool {
        self.conduct().contains(&asked)
    }

    /// Whether it reads a file, or writes one that could be read.
    pub fn touches_files(&self) -> bool {
        matches!(self, Op::Call(primitive) if !primitive.paths.is_empty()) || self.is(Conduct::WritesFile)
    }

    /// A run that can be saved must see each `read` and `write` by itself.
    pub fn ends_resumable_segment(&self) -> bool {
        self.is(Conduct::Barrier) || self.touches_files()
    }

    #[inline]
    fn conduct(&self) -> &'static [Conduct] {
        use Conduct::*;
        use Op::*;
        match self {
            Call(primitive) => primitive.conduct,

            Print | Warn => &[Unplanned, Effect, Visible, Unstoppable],
            Assert | Output(_) => &[Unplanned, Effect, Visible],
            Now | RandomPosition | Keep | Place(_) => &[Unplanned, Effect, Barrier],
            RandomKey => &[Unplanned, Effect, Total],
            ExpectSize(_) | EdgeUpdate(..) => &[Unplanned, Effect],

            Cast(Type::Int) | Element | ListGet | Draw(_) => &[Unplanned],
            Cast(_) | Rows | Cols | IsSparse | Format(_) | Input(_) | Pack | ListLength => &[Unplanned, Total],
            Field(_) => &[Unplanned, Total, View],
            SetElement | ListSet => &[Unplanned, InPlace],
            ListAppend => &[Unplanned, InPlace, Total],

            Assign(..) | UpdateRows { .. } => &[InPlace],
            Transpose | Rescue(_) => &[Total, View],
            Factor | Solve | SolveTransposed | Substitute { .. } | Inverse => &[Unstoppable],
            Decompose(_) => &[Total, Unstoppable],
            Mirror | Lower { .. } | AddLower { .. } | KronProduct | MaskedProduct | Centre => &[Total],
            Unbuilt(_) | Leaf(_) => &[Total, View],
            Int(op) if op.can_fail() => &[],
            Int(_) | Load(_) | Constant(_) | Cell(_) | Choose | CompareStrings | EmptyList | Heading => &[Total],
            Fill | SumLike | Spread | Convert(_) | Densify | Product | Cross | ZeroWinsProduct => &[Total],
            Reduce(Reduction::Extent, _) => &[Total],
            ToIndex | Reduce(..) | Diag | OneHot | Join { .. } | AsColumn | OrientLike | PrecisionLike => &[],
            Sparsify | AsIndex(_) | Select(_) | Diagonal | Map(_) | Sealed(..) | SteeredProduct | Partition => &[],
            ChancesLike | Cache | Gather | Pattern | Sampled(_) | Scatter(_) => &[],
        }
    }
}
