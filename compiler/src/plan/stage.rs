//! A row pipeline: operators that take one strip of rows at a time, while it is in the cache.
//!
//! Numbers called `arg` are positions among the step's operands, and `result` among its results.

use std::sync::Arc;

use crate::facts::{Precision, Shape};
use crate::ops::{Axis, Formula, Reduction};

/// A position in [`Stage::lanes`].
pub type LaneId = usize;

#[derive(Debug, Default)]
pub struct Stage {
    pub rows: usize,
    pub strip_rows: usize,
    /// Whether it may treat its matrices as one long column, since no step cares where a row ends.
    pub flat: bool,
    /// The columns of scratch space that its `Strip` lanes take together.
    pub scratch_cols: usize,
    /// The estimated time, in FLOPs of a dense product.
    pub time: f64,
    pub lanes: Vec<Lane>,
    pub steps: Vec<StageStep>,
    pub results: Vec<StageResult>,
}

/// A dense matrix as the steps see it.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    pub cols: usize,
    pub precision: Precision,
    pub home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// The strip's rows of an operand.
    Rows { arg: usize },
    /// An operand of one row, which stands for every row.
    Repeated { arg: usize },
    /// Scratch space, from this column on.
    Strip { offset: usize },
    /// The strip's rows of a result.
    Result { result: usize },
}

#[derive(Debug)]
pub enum StageStep {
    /// A stream of one column stands for every column.
    Cells {
        formula: Arc<Formula>,
        streams: Vec<LaneId>,
        scalar_args: Vec<usize>,
        outputs: Vec<LaneId>,
    },
    Densify {
        arg: usize,
        output: LaneId,
    },
    ReduceRows {
        reduction: Reduction,
        skip_nan: bool,
        input: LaneId,
        output: LaneId,
    },
    Multiply {
        left: LaneId,
        right_arg: usize,
        factor_arg: Option<usize>,
        output: LaneId,
    },
    /// Adds the strip's share into a result.
    Fold {
        fold: Fold,
        result: usize,
    },
}

#[derive(Debug)]
pub enum Fold {
    Reduce {
        reduction: Reduction,
        skip_nan: bool,
        axis: Axis,
        input: LaneId,
    },
    /// `left.t * right`
    Cross {
        left: LaneId,
        right: LaneId,
        factor_arg: Option<usize>,
    },
    /// Adds each row of `values` to the row that its label names.
    Scatter {
        labels: LaneId,
        values: LaneId,
    },
}

#[derive(Debug)]
pub struct StageResult {
    /// `None` for a scalar.
    pub shape: Option<Shape>,
    /// Operands that the stage has finished reading by the time that it writes each element of this result.
    pub may_overwrite: Vec<usize>,
}
