//! Runs a row pipeline: cuts its rows into chunks for the threads, and each chunk into strips for the cache.

mod bands;
mod calls;
mod columns;
mod counts;
mod dots;
mod folds;
mod logic;
mod reduce_rows;
mod strip;
mod tiles;

use std::ops::Range;
use std::sync::Arc;

use marlin_algebra::Backend;
use marlin_compiler::facts::{Element, Shape};
use marlin_compiler::fault;
use marlin_compiler::plan::stage::{Fold, Home, Lane, Stage, StageResult, StageStep};
use smallvec::{SmallVec, smallvec};

use crate::base::{Context, Result, parallel};
use crate::cells::{Kernel, Mode};
use crate::matrix::{Dense, Matrix, with_real};
use crate::primitives::{self, Entry};
use crate::simd::packed::Packed;
use crate::simd::{Level, lookahead};
use crate::value::Value;
use crate::value::truths::{LEAST_TRUTHS, Truths};
pub use folds::Accumulator;
use strip::{Place, Worker};

/// The strip of a stage that runs as one long column.
const FLAT_STRIP: usize = 2048;
/// A chunk should take at least this long.
const CHUNK_SECONDS: f64 = 40e-6;
/// And this long for each number that it accumulates, so that merging the chunks takes a small share of the time.
const SECONDS_PER_TOTAL: f64 = 0.1e-6;
/// Along rows this long, a column's element is a scalar. For shorter ones it is spread over a tile of several rows.
const LONG_ROW: usize = 128;
/// A stage of one loop takes this many strips at once.
const LONE_STRIPS: usize = 8;
/// A thread's part of a short stage, whose operands may still be in its cache from the last.
const SHORT_SECONDS: f64 = 1e-3;
/// An operand that lies by columns needs strips of this many rows to use whole cache lines.
const TURNED_ROWS: usize = 8;
const WIDEST_TURNED: usize = 1 << 16;
const FEWEST_PACKED_COLS: usize = 32;
/// With this many batches for each thread, chunks are whole batches.
const BATCHES_PER_THREAD: usize = 4;
const MOST_CHUNKS: usize = 256;
/// A larger strip would push the present one out of the second-level cache.
const LOOKAHEAD_BYTES: usize = 1 << 18;

/// The kernel of each step that evaluates a formula.
pub type Kernels = Vec<Option<StepKernel>>;

pub struct StepKernel {
    kernel: Arc<Kernel>,
    /// The products that it has taken over.
    dots: Vec<dots::Dot>,
}

/// Verifies the stage for operands of these shapes, which are the only ones that it may then be run on.
pub fn kernels(stage: &Stage, operands: &[Option<Shape>]) -> Result<Kernels> {
    marlin_compiler::plan::verify(stage, operands)?;
    let kernel = |(position, step): (usize, &StageStep)| {
        let StageStep::Cells { formula, streams, outputs, .. } = step else { return None };
        if stage.lanes[outputs[0]].cols < LONG_ROW {
            return Some(StepKernel { kernel: Kernel::of(formula, Mode::default()), dots: Vec::new() });
        }
        let columns = streams.iter().zip(0..u64::BITS).filter(|(lane, _)| stage.lanes[**lane].cols == 1);
        let dots = dots::of_step(stage, position, operands);
        let mode = Mode { steady: columns.map(|(_, stream)| 1 << stream).sum(), backwards: 0, summed: dots.len() };
        Some(StepKernel { kernel: Kernel::of(&dots::with_products(formula, &dots), mode), dots })
    };
    Ok(stage.steps.iter().enumerate().map(kernel).collect())
}

/// A stage with its operands and the places of its lanes.
struct Job<'a> {
    context: &'a Context<'a>,
    stage: &'a Stage,
    kernels: &'a Kernels,
    args: &'a [Value],
    strip_rows: usize,
    /// Where each lane's first row is. Those in scratch space have no address yet.
    places: SmallVec<[Place; 8]>,
    /// The bytes of each lane that is [`Truths`]. Its strips are in scratch space too.
    bytes: SmallVec<[Option<*mut u8>; 8]>,
    /// The right operands that are packed for all strips, by their steps.
    packed: Vec<(usize, Packed)>,
    /// The primitive of each step that calls one.
    entries: SmallVec<[Option<&'static Entry>; 8]>,
    /// The rows that no chunk may cut.
    unit: usize,
    /// If chunks are whole batches, the results that they add into side by side, by their numbers.
    stacks: Vec<(usize, Dense)>,
}

// SAFETY: the places point into operands and results that outlive the job. Operands are only read, and
// each row of a result is touched only by the one chunk that it belongs to.
unsafe impl Sync for Job<'_> {}

/// An operand that nothing else holds may be overwritten by a result. `may_narrow` says which results may be [`Truths`].
pub fn run(
    context: &Context,
    stage: &Stage,
    kernels: &Kernels,
    args: &mut [Value],
    may_narrow: &dyn Fn(usize) -> bool,
) -> Result<SmallVec<[Value; 2]>> {
    if let Some(counted) = counts::run(stage, args) {
        return counted;
    }
    if bands::suit(stage, args) {
        return bands::run(context, stage, kernels, args);
    }
    let narrowed = |(number, result): (usize, &StageResult)| {
        let is_large_mask = |shape: &Shape| shape.element == Element::Mask && shape.cells() >= LEAST_TRUTHS as f64;
        result
            .shape
            .filter(|shape| is_large_mask(shape) && may_narrow(number))
            .map(|shape| Truths::scratch(shape.size()))
            .transpose()
    };
    let truths: SmallVec<[Option<Truths>; 2]> =
        stage.results.iter().enumerate().map(narrowed).collect::<Result<_>>()?;
    if let [Some(result)] = &truths[..]
        && logic::run(stage, args, result).is_some()
    {
        return Ok(smallvec![Value::Truths(result.clone())]);
    }
    let mut others = run_into(context, stage, kernels, args, &truths)?.into_iter();
    let result = |(truths, planned): (Option<Truths>, &StageResult)| match truths {
        Some(truths) => Ok(Value::Truths(truths)),
        None => others.next().expect("each other result has an accumulator").finish(planned.shape),
    };
    truths.into_iter().zip(&stage.results).map(result).collect()
}

/// Leaves its reductions open, so that they can be merged with those of other rows.
pub fn run_unfinished(
    context: &Context,
    stage: &Stage,
    kernels: &Kernels,
    args: &mut [Value],
) -> Result<folds::Accumulators> {
    let mut totals = run_into(context, stage, kernels, args, &[])?;
    totals.iter_mut().for_each(Accumulator::settle);
    Ok(totals)
}

/// Gives the results that it does not write into `truths`.
fn run_into(
    context: &Context,
    stage: &Stage,
    kernels: &Kernels,
    args: &mut [Value],
    truths: &[Option<Truths>],
) -> Result<folds::Accumulators> {
    let bytes_of = |lane: &Lane| match lane.home {
        Home::Rows { arg } if let Value::Truths(truths) = &args[arg] => Some(truths.address()),
        Home::Result { result } => truths.get(result)?.as_ref().map(Truths::address),
        _ => None,
    };
    let bytes: SmallVec<[_; 8]> = stage.lanes.iter().map(bytes_of).collect();
    let mut flat = stage.flat;
    for (lane, bytes) in stage.lanes.iter().zip(&bytes) {
        match lane.home {
            Home::Rows { arg } if bytes.is_none() => flat &= args[arg].dense().is_row_major(),
            Home::Repeated { arg } => args[arg] = Matrix::from(args[arg].dense().clone().row_major()?).into(),
            _ => {}
        }
    }
    for dot in kernels.iter().flatten().flat_map(|own| &own.dots) {
        args[dot.vector_arg] = Matrix::from(args[dot.vector_arg].dense().clone().row_major()?).into();
    }
    for &arg in stage.calls().flat_map(|call| &call.batch_args) {
        if Place::of(args[arg].dense()).col_stride != 1 {
            args[arg] = Matrix::from(args[arg].dense().copied()?).into();
        }
    }
    let written = destinations(stage, args, &bytes)?;
    let place = |(lane, bytes): (&Lane, &Option<*mut u8>)| {
        let place = match lane.home {
            _ if bytes.is_some() => Place::unset(lane),
            Home::Rows { arg } => Place::of(args[arg].dense()),
            Home::Repeated { arg } => Place { row_stride: 0, ..Place::of(args[arg].dense()) },
            Home::Result { result } => written[result].as_ref().map_or(Place::unset(lane), Place::of),
            Home::Strip { .. } => Place::unset(lane),
        };
        if flat { Place { cols: 1, row_stride: 1, col_stride: 1, ..place } } else { place }
    };
    let (rows, strip_rows) = if flat { (elements(stage)?, FLAT_STRIP) } else { (stage.rows, stage.strip_rows) };
    let places: SmallVec<[Place; 8]> = stage.lanes.iter().zip(&bytes).map(place).collect();
    let strip_rows = strip_rows.max(if suits_taller_strips(stage, &places) { TURNED_ROWS } else { 0 });
    let mut job = Job {
        context,
        stage,
        kernels,
        args,
        strip_rows: strip_rows.min(rows).max(1),
        places,
        bytes,
        packed: Vec::new(),
        entries: stage.steps.iter().map(|step| primitives::entry(&step.call()?.primitive)).collect(),
        unit: 1,
        stacks: Vec::new(),
    };
    job.cut_by_batches()?;
    job.pack_operands();
    for (step, kernel) in stage.steps.iter().zip(kernels) {
        if let (StageStep::Cells { outputs, .. }, Some(StepKernel { kernel, .. })) = (step, kernel) {
            kernel.expect(rows.saturating_mul(job.places[outputs[0]].cols));
        }
    }
    let is_unpacked =
        |place: &Place| place.col_stride == 1 && (!(2..LONG_ROW).contains(&place.cols) || place.is_contiguous());
    if let Some(Some(StepKernel { kernel, dots })) = kernels.first()
        && kernel.is_one_loop()
        && stage.steps.len() == 1 + dots.len()
        && job.bytes.iter().all(Option::is_none)
        && job.places.iter().all(|place| is_unpacked(place) || place.row_stride == 0)
    {
        // Nothing has to stay in the cache for a later step.
        job.strip_rows = job.strip_rows.saturating_mul(LONE_STRIPS).min(rows).max(1);
    }

    let mut totals = match job.chunk_count(rows) {
        1 => job.run_chunk(0..rows, false)?,
        chunks => {
            let parts = parallel::map_to_and_fro(
                chunks,
                stage.effort.usual_seconds() < SHORT_SECONDS * context.threads as f64,
                |chunk| {
                    let units = parallel::even_range(rows / job.unit, chunks, chunk);
                    job.run_chunk(units.start * job.unit..units.end * job.unit, true)
                },
            )?;
            let mut parts = parts.into_iter();
            let first = parts.next().unwrap_or_default();
            parts.try_fold(first, folds::merge_all)?
        }
    }
    .into_iter();
    let result = |written: Option<Dense>| match written {
        Some(total) => Accumulator::Matrix { total, is_symmetric: false },
        None => totals.next().expect("a result is written by rows, or folded"),
    };
    let is_wide = |&(number, _): &(usize, Option<Dense>)| truths.get(number).is_none_or(Option::is_none);
    Ok(written.into_iter().enumerate().filter(is_wide).map(|pair| pair.1).map(result).collect())
}

/// Whether it goes through an operand that lies by columns, and [`TURNED_ROWS`] leave it small scratch and several chunks.
fn suits_taller_strips(stage: &Stage, places: &[Place]) -> bool {
    let is_turned = |&(lane, place): &(usize, &Place)| {
        place.col_stride > 1 && stage.steps.iter().any(|step| strip::reads_elements(step, lane))
    };
    let turned: usize = places.iter().enumerate().filter(is_turned).map(|(_, place)| place.cols).sum();
    turned > 0 && turned + stage.scratch_cols <= WIDEST_TURNED && stage.rows >= 2 * TURNED_ROWS
}

fn elements(stage: &Stage) -> Result<usize> {
    let cols = stage.lanes[0].cols;
    let too_large = || fault!("a {}×{cols} matrix has too many elements to go through", stage.rows);
    stage.rows.checked_mul(cols).ok_or_else(too_large)
}

/// The matrix of each result that is written by rows.
fn destinations(stage: &Stage, args: &[Value], bytes: &[Option<*mut u8>]) -> Result<SmallVec<[Option<Dense>; 2]>> {
    let mut written: SmallVec<[Option<Dense>; 2]> = stage.results.iter().map(|_| None).collect();
    for (lane, _) in stage.lanes.iter().zip(bytes).filter(|pair| pair.1.is_none()) {
        let Home::Result { result } = lane.home else { continue };
        let Some(Shape { rows, cols, element, .. }) = stage.results[result].shape else { continue };
        // Once a result shares an operand's buffer, that operand is no longer its sole owner.
        let operands = stage.results[result].may_overwrite.iter().map(|&arg| &args[arg]);
        let mut candidates = operands.filter(|arg| !matches!(arg, Value::Truths(_))).map(Value::dense);
        written[result] = Some(match candidates.find(|operand| operand.is_sole_owner() && operand.is_row_major()) {
            Some(operand) => operand.clone().relabelled(element),
            None => Dense::scratch(rows, cols, element)?,
        });
    }
    Ok(written)
}

impl Job<'_> {
    fn cut_by_batches(&mut self) -> Result<()> {
        let (rows, is_short) = (self.stage.rows, self.stage.effort.usual_seconds() < 2.0 * CHUNK_SECONDS);
        let are_many = |&unit: &usize| is_short || rows / unit >= BATCHES_PER_THREAD * self.context.threads;
        let Some(unit) = self.stage.batch_rows().filter(are_many) else { return Ok(()) };
        self.unit = unit;
        for (number, result) in self.stage.results.iter().enumerate() {
            if let (Some(Fold::Batches(_)), Some(shape)) = (self.stage.fold_into(number), result.shape) {
                self.stacks.push((number, Dense::scratch(shape.rows, shape.cols, shape.element)?));
            }
        }
        Ok(())
    }

    fn pack_operands(&mut self) {
        for (position, step) in self.stage.steps.iter().enumerate() {
            let &StageStep::Multiply { left, right_arg, .. } = step else { continue };
            let right = self.args[right_arg].dense();
            let suits = self.context.backend == Backend::Marlin
                && self.places[left].col_stride == 1
                && right.cols() >= FEWEST_PACKED_COLS;
            if suits && right.rows() > 1 && self.strip_rows >= 6 && self.stage.rows >= 4 * self.strip_rows {
                let packed = with_real!(right.precision(), T => Packed::of(Level::best(), right.view::<T>()));
                self.packed.extend(packed.map(|packed| (position, packed)));
            }
        }
    }

    /// Depends on the shapes and layouts alone, so that sums repeat exactly, unless accumulators are too large to have many.
    fn chunk_count(&self, rows: usize) -> usize {
        let wanted = ((self.stage.effort.usual_seconds() / CHUNK_SECONDS) as usize)
            .clamp(1, MOST_CHUNKS)
            .min(rows.div_ceil(self.strip_rows.max(self.unit)).max(1));
        let own_folds = || self.folds().filter(|&(_, result)| self.stack(result).is_none());
        if own_folds().any(|(fold, _)| matches!(fold, Fold::Batches(_))) {
            return wanted.min(self.context.threads);
        }
        let accumulated: f64 =
            own_folds().map(|(_, result)| self.stage.results[result].shape.map_or(1.0, |shape| shape.cells())).sum();
        let affordable = (self.stage.effort.usual_seconds() / (accumulated * SECONDS_PER_TOTAL)) as usize;
        if affordable >= wanted {
            return wanted;
        }
        let threads = self.context.threads;
        (affordable / threads * threads).max(threads).min(wanted)
    }

    fn stack(&self, result: usize) -> Option<&Dense> {
        self.stacks.iter().find(|stack| stack.0 == result).map(|stack| &stack.1)
    }

    /// Each with the number of its result.
    fn folds(&self) -> impl Iterator<Item = (&Fold, usize)> {
        self.stage.steps.iter().filter_map(|step| match step {
            StageStep::Fold { fold, result } => Some((fold, *result)),
            _ => None,
        })
    }

    /// The memory of the given rows, in the operands that are worth fetching ahead.
    fn operand_ranges(&self, rows: Range<usize>) -> impl Iterator<Item = (*const u8, usize)> {
        // The processor fetches ahead by itself during one loop, which leaves memory idle only for a fold's short time.
        let is_one_stream = match (&self.stage.steps[..], self.kernels.first()) {
            ([_, rest @ ..], Some(Some(own))) if own.kernel.is_one_loop() => match rest {
                [StageStep::Fold { fold: Fold::Cross { right, .. }, .. }] => self.stage.lanes[*right].cols == 1,
                rest => rest.is_empty(),
            },
            _ => false,
        };
        let operands =
            self.places.iter().zip(&self.stage.lanes).filter(|(_, lane)| matches!(lane.home, Home::Rows { .. }));
        let dense_enough = operands.map(|(place, _)| place).filter(|place| {
            !place.address.is_null() && place.col_stride == 1 && place.row_stride <= (2 * place.cols).max(8)
        });
        let ranges = dense_enough.map(move |place| {
            (place.at(rows.start, 0).cast_const(), rows.len() * place.row_stride * place.precision.bytes())
        });
        ranges.filter(move |range| {
            self.stage.effort.usual_seconds() >= CHUNK_SECONDS
                && !is_one_stream
                && (1024..=LOOKAHEAD_BYTES).contains(&range.1)
        })
    }

    fn run_chunk(&self, rows: Range<usize>, is_one_of_many: bool) -> Result<folds::Accumulators> {
        let accumulator = |(fold, result)| match self.stack(result) {
            Some(stack) => Ok(Accumulator::Shared(stack.clone())),
            None => Accumulator::new(fold, self.stage.results[result].shape),
        };
        let mut accumulators = self.folds().map(accumulator).collect::<Result<folds::Accumulators>>()?;
        if self.places.iter().all(|place| place.cols == 0) && self.stacks.is_empty() {
            return Ok(accumulators);
        }
        Worker::with(self, |worker| {
            for start in rows.clone().step_by(self.strip_rows) {
                self.context.check_cancelled()?;
                let end = rows.end.min(start + self.strip_rows);
                lookahead::aim(self.operand_ranges(end..rows.end.min(end + self.strip_rows)));
                worker.run_strip(start..end, &mut accumulators)?;
            }
            for ((fold, _), total) in self.folds().zip(&mut accumulators) {
                if is_one_of_many {
                    total.settle();
                }
                if let Fold::Cross { factor_arg: Some(arg), .. } = fold {
                    total.scale(self.args[*arg].float());
                }
            }
            Ok(accumulators)
        })
    }
}
