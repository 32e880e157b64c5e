//! A row pipeline: operators that take one strip of rows at a time, while it is in the cache.
//!
//! Numbers called `arg` are positions among the step's operands, and `result` among its results.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::effort::Effort;
use crate::base::facts::{Precision, Shape};
use crate::ops::{Axis, Formula, Labels, Reduction};

/// A position in [`Stage::lanes`].
pub type LaneId = usize;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stage {
    pub rows: usize,
    pub strip_rows: usize,
    /// Whether it may treat its matrices as one long column, since no step cares where a row ends.
    pub flat: bool,
    /// The columns of scratch space that its `Strip` lanes take together.
    pub scratch_cols: usize,
    pub effort: Effort,
    pub lanes: Vec<Lane>,
    pub steps: Vec<StageStep>,
    pub results: Vec<StageResult>,
}

/// A dense matrix as the steps see it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lane {
    pub cols: usize,
    pub precision: Precision,
    pub home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// Puts ranges of columns side by side.
    Columns {
        parts: Vec<(LaneId, Range<usize>)>,
        output: LaneId,
    },
    Call {
        call: StripCall,
        output: LaneId,
    },
    /// Adds the strip's share into a result.
    Fold {
        fold: Fold,
        result: usize,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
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
        /// Whether the lower triangle, mirrored, will do.
        is_lower: bool,
    },
    /// Adds each row of `values` to the row that its label names.
    Scatter {
        kind: Labels,
        labels: LaneId,
        values: LaneId,
    },
    /// Adds into the rows of the batch that the strip lies in.
    Batches(StripCall),
}

/// A primitive that has [`crate::ops::Strips`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StripCall {
    pub primitive: String,
    pub streams: Vec<LaneId>,
    pub batch_args: Vec<usize>,
    pub settings: Vec<usize>,
    /// The stage's rows in each batch. `None` if each row stands by itself.
    pub batch_rows: Option<usize>,
}

impl StageStep {
    pub fn call(&self) -> Option<&StripCall> {
        match self {
            StageStep::Call { call, .. } | StageStep::Fold { fold: Fold::Batches(call), .. } => Some(call),
            _ => None,
        }
    }

    pub fn call_mut(&mut self) -> Option<&mut StripCall> {
        match self {
            StageStep::Call { call, .. } | StageStep::Fold { fold: Fold::Batches(call), .. } => Some(call),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageResult {
    /// `None` for a scalar.
    pub shape: Option<Shape>,
    /// Operands that the stage has finished reading by the time that it writes each element of this result.
    pub may_overwrite: Vec<usize>,
}

impl Stage {
    /// The columns of its widest matrix.
    pub fn width(&self) -> usize {
        self.lanes.iter().map(|lane| lane.cols).max().unwrap_or(0)
    }

    /// The operands that it takes a strip at a time.
    pub fn streamed_args(&self) -> Vec<usize> {
        let dense =
            self.lanes.iter().filter_map(|lane| if let Home::Rows { arg } = lane.home { Some(arg) } else { None });
        let sparse = self
            .steps
            .iter()
            .filter_map(|step| if let StageStep::Densify { arg, .. } = step { Some(*arg) } else { None });
        dense.chain(sparse).collect()
    }

    pub fn only_streams(&self, arg: usize) -> bool {
        self.lanes.iter().any(|lane| lane.home == Home::Rows { arg }) && !self.reads_whole(arg)
    }

    /// Whether a strip needs more of an operand than its own rows.
    pub fn reads_whole(&self, arg: usize) -> bool {
        self.multiplies_by(arg) || self.calls().any(|call| call.batch_args.contains(&arg))
    }

    pub fn multiplies_by(&self, arg: usize) -> bool {
        self.steps.iter().any(|step| matches!(step, StageStep::Multiply { right_arg, .. } if *right_arg == arg))
    }

    pub fn calls(&self) -> impl Iterator<Item = &StripCall> {
        self.steps.iter().filter_map(StageStep::call)
    }

    /// The operands of which a strip meets only its own batch.
    pub fn stacks(&self) -> impl Iterator<Item = usize> {
        self.calls().filter(|call| call.batch_rows.is_some()).flat_map(|call| call.batch_args.iter().copied())
    }

    /// The fewest rows that are whole batches for every step, if any step has batches.
    pub fn batch_rows(&self) -> Option<usize> {
        self.calls().filter_map(|call| call.batch_rows).reduce(num_integer::lcm)
    }

    /// Whether no step cares where a row ends.
    pub fn may_be_flat(&self) -> bool {
        let ignores_rows = |step: &StageStep| {
            matches!(step, StageStep::Cells { .. } | StageStep::Fold { fold: Fold::Reduce { axis: Axis::All, .. }, .. })
        };
        let width = self.width().max(1);
        self.steps.iter().all(ignores_rows)
            && self.lanes.iter().all(|lane| lane.cols == width && !matches!(lane.home, Home::Repeated { .. }))
    }

    /// `None` for a result that is written by rows.
    pub fn fold_into(&self, wanted: usize) -> Option<&Fold> {
        self.steps.iter().find_map(|step| match step {
            StageStep::Fold { fold, result } if *result == wanted => Some(fold),
            _ => None,
        })
    }

    /// Whether it can work on any block of its matrices, because no step needs a whole row.
    pub fn is_elementwise(&self) -> bool {
        let width = self.width();
        self.steps.iter().all(|step| match step {
            StageStep::Cells { outputs, .. } => self.lanes[outputs[0]].cols == width,
            StageStep::Densify { output: lane, .. }
            | StageStep::Fold { fold: Fold::Reduce { input: lane, .. }, .. } => self.lanes[*lane].cols == width,
            _ => false,
        })
    }
}
