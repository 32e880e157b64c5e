//! Takes one strip of rows through all the steps of a stage.

use std::cell::Cell;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use marlin_algebra::{ProductCall, Region, Store};
use marlin_compiler::facts::Precision;
use marlin_compiler::fault;
use marlin_compiler::ops::Axis;
use marlin_compiler::plan::stage::{Fold, Home, Lane, LaneId, StageStep};
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder};
use smallvec::SmallVec;

use super::calls::{self, Destination};
use super::dots::Dot;
use super::folds::Accumulator;
use super::{Job, StepKernel, reduce_rows, tiles};
use crate::base::Result;
use crate::cells::{PARTIAL_SUMS, TILE};
use crate::kernels::product;
use crate::matrix::{self, Dense, Real, expand_rows, with_real};
use crate::memory::Array;
use crate::simd::Level;
use crate::value::truths;

/// Rows narrower than this are packed together if they lie apart, since loops over them would be too short.
const NARROW: usize = 64;
/// The elements of a part of a wide strip.
const PART_ELEMENTS: usize = 1 << 13;
/// A thread keeps scratch space of up to this many f64s for the next stage.
const KEPT_SCRATCH: usize = 1 << 14;

/// Where the rows of a lane are. Strides count elements.
#[derive(Clone, Copy)]
pub struct Place {
    pub address: *mut u8,
    pub cols: usize,
    pub row_stride: usize,
    pub col_stride: usize,
    pub precision: Precision,
}

impl Place {
    pub fn of(dense: &Dense) -> Place {
        let [row_stride, col_stride] = if dense.is_row_major() { [dense.cols(), 1] } else { dense.strides() };
        let col_stride = if dense.cols() == 1 { 1 } else { col_stride };
        Place { address: dense.address(), cols: dense.cols(), row_stride, col_stride, precision: dense.precision() }
    }

    pub fn unset(lane: &Lane) -> Place {
        Place {
            address: std::ptr::null_mut(),
            cols: lane.cols,
            row_stride: lane.cols,
            col_stride: 1,
            precision: lane.precision,
        }
    }

    pub fn at(&self, row: usize, col: usize) -> *mut u8 {
        self.address.wrapping_add((row * self.row_stride + col * self.col_stride) * self.precision.bytes())
    }

    pub fn is_contiguous(&self) -> bool {
        self.row_stride == self.cols && self.col_stride == 1
    }

    /// # Safety
    /// The place must have this many rows, which nothing writes while the view lives.
    pub unsafe fn view<'a, T: Real>(&self, rows: usize) -> ArrayView2<'a, T> {
        assert_eq!(self.precision, T::PRECISION);
        let strides = if self.cols == 0 { (0, 0) } else { (self.row_stride, self.col_stride) };
        // SAFETY: promised by the caller.
        unsafe { ArrayView2::from_shape_ptr((rows, self.cols).strides(strides), self.address.cast()) }
    }

    /// # Safety
    /// The place must have this many rows, which nothing else touches while the slice lives.
    unsafe fn slice_mut<'a, T: Real>(&self, rows: usize) -> &'a mut [T] {
        assert!(self.precision == T::PRECISION && self.is_contiguous());
        // SAFETY: promised by the caller.
        unsafe { std::slice::from_raw_parts_mut(self.address.cast(), rows * self.cols) }
    }

    /// # Safety
    /// As for [`Place::slice_mut`].
    unsafe fn view_mut<'a, T: Real>(&self, rows: usize) -> ArrayViewMut2<'a, T> {
        // SAFETY: promised by the caller; the slice has the shape's length.
        unsafe { ArrayViewMut2::from_shape_ptr((rows, self.cols), self.slice_mut::<T>(rows).as_mut_ptr()) }
    }
}

/// One thread's state while it works through a chunk.
pub struct Worker<'a> {
    job: &'a Job<'a>,
    /// The present strip of each lane.
    places: SmallVec<[Place; 8]>,
    /// For each lane that is packed before use, the place of the packed strip.
    packed: SmallVec<[Option<Place>; 8]>,
    tiles: *mut f64,
    /// The most rows that element-wise work takes at a time.
    part_rows: usize,
    /// The streams and then the outputs of the present formula.
    operands: SmallVec<[Place; 8]>,
    /// The partial sums of each row, for each product that a formula has taken over, by the product's step.
    sums: Vec<Vec<[f64; PARTIAL_SUMS]>>,
}

thread_local! {
    static SCRATCH: Cell<Array<f64>> = Cell::default();
}

impl Worker<'_> {
    pub fn with<R>(job: &Job, work: impl FnOnce(&mut Worker) -> Result<R>) -> Result<R> {
        let stage = job.stage;
        // A multiple of a cache line, so that every lane starts on one.
        let column = if job.strip_rows < 8 { job.strip_rows } else { job.strip_rows.next_multiple_of(8) };
        // In a flat stage, each lane is one column wide whatever its matrix's width.
        let narrowing = (stage.lanes[0].cols / job.places[0].cols.max(1)).max(1);
        let needs_packing = |lane: LaneId| {
            let place = &job.places[lane];
            let is_awkward = place.col_stride != 1 || place.cols < NARROW && !place.is_contiguous();
            job.bytes[lane].is_some()
                || matches!(stage.lanes[lane].home, Home::Rows { .. })
                    && is_awkward
                    && stage.steps.iter().any(|step| reads_elements(step, lane))
        };
        let packed_cols: usize =
            (0..stage.lanes.len()).filter(|&lane| needs_packing(lane)).map(|lane| job.places[lane].cols).sum();
        let tiles_of = |(step, own): (&StageStep, &Option<StepKernel>)| match (step, own) {
            (StageStep::Cells { streams, .. }, Some(own)) => streams.len() + own.dots.len() + own.kernel.temporaries(),
            _ => 0,
        };
        let tile_space = TILE * stage.steps.iter().zip(job.kernels).map(tiles_of).max().unwrap_or(0);
        let mut next_col = stage.scratch_cols / narrowing;
        let needed = (next_col + packed_cols).saturating_mul(column).saturating_add(tile_space);

        let mut scratch = SCRATCH.take();
        if scratch.len() < needed {
            scratch = Array::scratch(needed.max(KEPT_SCRATCH))?;
        }
        let tiles = scratch.as_mut_ptr();
        let in_scratch = |place: Place, col: usize| Place {
            address: tiles.wrapping_add(tile_space + col * column).cast(),
            row_stride: place.cols,
            col_stride: 1,
            ..place
        };
        let mut worker = Worker {
            job,
            places: job.places.clone(),
            packed: SmallVec::new(),
            tiles,
            part_rows: part_rows(job),
            operands: SmallVec::new(),
            sums: Vec::new(),
        };
        for (lane, place) in worker.places.iter_mut().enumerate() {
            if let Home::Strip { offset } = stage.lanes[lane].home {
                *place = in_scratch(*place, offset / narrowing);
            }
            worker.packed.push(needs_packing(lane).then(|| {
                next_col += place.cols;
                in_scratch(*place, next_col - place.cols)
            }));
        }
        let result = work(&mut worker);
        if scratch.len() == KEPT_SCRATCH {
            SCRATCH.set(scratch);
        }
        result
    }

    pub fn run_strip(&mut self, rows: Range<usize>, accumulators: &mut [Accumulator]) -> Result<()> {
        let (job, height) = (self.job, rows.len());
        for (lane, place) in self.places.iter_mut().enumerate() {
            if let Home::Rows { .. } | Home::Result { .. } = job.stage.lanes[lane].home {
                *place = Place { address: job.places[lane].at(rows.start, 0), ..job.places[lane] };
            }
            if let (Some(packed), Some(bytes)) = (self.packed[lane], job.bytes[lane]) {
                *place = packed;
                if let Home::Rows { .. } = job.stage.lanes[lane].home {
                    // SAFETY: the mask has the strip's rows, and the packed place is this worker's own.
                    unsafe {
                        truths::widen(
                            from_raw_parts(bytes.add(rows.start * packed.cols), height * packed.cols),
                            packed.slice_mut(height),
                        )
                    };
                }
            } else if let Some(packed) = self.packed[lane] {
                // SAFETY: the operand has the strip's rows, and the packed place is this worker's own.
                unsafe {
                    with_real!(place.precision, T => matrix::copy(place.view::<T>(height), packed.view_mut::<T>(height)))
                };
                *place = packed;
            }
        }
        if self.part_rows >= height {
            self.run_steps(0..job.stage.steps.len(), rows.clone(), accumulators)?;
        } else {
            self.run_in_parts(rows.clone(), accumulators)?;
        }
        for ((lane, place), bytes) in job.stage.lanes.iter().zip(&self.places).zip(&job.bytes) {
            if let (Home::Result { .. }, Some(bytes)) = (lane.home, bytes) {
                // SAFETY: as above; these rows of the result belong to this worker alone.
                unsafe {
                    truths::narrow(
                        place.slice_mut(height),
                        from_raw_parts_mut(bytes.add(rows.start * place.cols), height * place.cols),
                    )
                };
            }
        }
        Ok(())
    }

    /// Products take the whole strip, and the steps between them a few rows at a time, which the cache holds.
    fn run_in_parts(&mut self, rows: Range<usize>, mut accumulators: &mut [Accumulator]) -> Result<()> {
        let is_product = |step: &StageStep| {
            matches!(step, StageStep::Multiply { .. } | StageStep::Fold { fold: Fold::Cross { .. }, .. })
                || step.call().is_some_and(|call| call.batch_rows.is_some())
        };
        let (whole, mut first) = (self.places.clone(), 0);
        for run in self.job.stage.steps.chunk_by(|a, b| is_product(a) == is_product(b)) {
            let folds = run.iter().filter(|step| matches!(step, StageStep::Fold { .. })).count();
            let own = accumulators.split_off_mut(..folds).unwrap_or_default();
            let height = if is_product(&run[0]) { rows.len() } else { self.part_rows };
            for top in (0..rows.len()).step_by(height) {
                self.places.iter_mut().zip(&whole).for_each(|(place, whole)| place.address = whole.at(top, 0));
                self.run_steps(
                    first..first + run.len(),
                    rows.start + top..rows.end.min(rows.start + top + height),
                    own,
                )?;
            }
            first += run.len();
        }
        self.places = whole;
        Ok(())
    }

    /// The places must be set for these rows, and the accumulators be those of these steps.
    #[inline]
    fn run_steps(&mut self, steps: Range<usize>, rows: Range<usize>, accumulators: &mut [Accumulator]) -> Result<()> {
        let (job, height, mut accumulators) = (self.job, rows.len(), accumulators.iter_mut());
        for (position, (step, kernel)) in
            job.stage.steps.iter().zip(job.kernels).enumerate().take(steps.end).skip(steps.start)
        {
            // SAFETY: each place now has the strip's rows, which belong to this worker alone. `verify` has found
            // each step's output apart from its inputs, except as `Kernel::run` allows.
            unsafe {
                match (step, kernel) {
                    (StageStep::Cells { streams, scalar_args, outputs, .. }, Some(kernel)) => {
                        let scalars: SmallVec<[f64; 8]> =
                            scalar_args.iter().map(|&arg| job.args[arg].float()).collect();
                        let width = self.places[outputs[0]].cols;
                        self.set_operands(kernel, streams, outputs, height);
                        tiles::run(
                            &kernel.kernel,
                            &self.operands,
                            streams.len() + kernel.dots.len(),
                            &scalars,
                            [height, width],
                            self.tiles,
                        );
                    }
                    (&StageStep::Multiply { factor_arg, output, .. }, _)
                        if self.sums.get(position).is_some_and(|sums| !sums.is_empty()) =>
                    {
                        let factor = factor_arg.map_or(1.0, |arg| job.args[arg].float());
                        let results = self.places[output].slice_mut::<f64>(height).iter_mut();
                        results
                            .zip(&self.sums[position])
                            .for_each(|(result, sums)| *result = factor * sums.iter().sum::<f64>());
                    }
                    _ if let Some(call) = step.call() => {
                        let entry = job.entries[position]
                            .ok_or_else(|| fault!("this node's Marlin has no `{}`", call.primitive))?;
                        let to = match step {
                            StageStep::Call { output, .. } => Destination::Lane(self.places[*output]),
                            _ => match accumulators.next() {
                                Some(Accumulator::Shared(stack)) => Destination::Batches(stack, true),
                                Some(Accumulator::Matrix { total, .. }) => Destination::Batches(total, false),
                                _ => unreachable!("batches are added into a matrix"),
                            },
                        };
                        calls::run(job, entry, call, &self.places, rows.clone(), to)?;
                    }
                    (StageStep::Fold { fold, .. }, _) => {
                        accumulators.next().map_or(Ok(()), |total| self.fold(fold, total, height))?;
                    }
                    _ => self.make_rows(position, step, rows.clone())?,
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn set_operands(&mut self, kernel: &StepKernel, streams: &[LaneId], outputs: &[LaneId], height: usize) {
        let (operands, args) = (&mut self.operands, self.job.args);
        let vector = |dot: &Dot| {
            let vector = args[dot.vector_arg].dense();
            Place { cols: vector.rows(), row_stride: 0, ..Place::of(vector) }
        };
        operands.clear();
        streams.iter().for_each(|&lane| operands.push(self.places[lane]));
        operands.extend(kernel.dots.iter().map(vector));
        for (position, &lane) in outputs.iter().enumerate() {
            if kernel.dots.iter().all(|dot| dot.output != position) {
                operands.push(self.places[lane]);
            }
        }
        for dot in &kernel.dots {
            self.sums.resize(self.job.stage.steps.len(), Vec::new());
            let sums = &mut self.sums[dot.step];
            sums.clear();
            sums.resize(height, [0.0; PARTIAL_SUMS]);
            operands.push(Place {
                address: sums.as_mut_ptr().cast(),
                row_stride: PARTIAL_SUMS,
                col_stride: 0,
                ..vector(dot)
            });
        }
    }

    fn call(&self, store: Store, factor_arg: Option<usize>) -> ProductCall {
        let factor = factor_arg.map_or(1.0, |arg| self.job.args[arg].float());
        ProductCall { backend: self.job.context.backend, threads: 1, store, region: Region::All, factor }
    }

    /// # Safety
    /// The places must be set for these rows.
    unsafe fn make_rows(&self, position: usize, step: &StageStep, rows: Range<usize>) -> Result<()> {
        let (places, args, height) = (&self.places, self.job.args, rows.len());
        // SAFETY: promised by the caller.
        unsafe {
            match *step {
                StageStep::Densify { arg, output } => with_real!(places[output].precision, T => {
                    expand_rows(args[arg].sparse().by_rows()?, rows.start, places[output].slice_mut::<T>(height));
                }),
                StageStep::ReduceRows { reduction, skip_nan, input, output } => {
                    with_real!(places[input].precision, T => with_real!(places[output].precision, Out => {
                        reduce_rows::run(reduction, skip_nan, places[input].view::<T>(height), places[output].slice_mut::<Out>(height));
                    }));
                }
                StageStep::Multiply { left, right_arg, factor_arg, output } => {
                    with_real!(places[output].precision, T => {
                        let (call, right) = (self.call(Store::Replace, factor_arg), args[right_arg].dense().view::<T>());
                        let (left, output) = (places[left].view(height), places[output].view_mut(height));
                        match self.job.packed.iter().find(|packed| packed.0 == position) {
                            Some((_, packed)) => packed.multiply(Level::best(), call, left, output),
                            None => product::multiply(call, left, right, output),
                        }
                    })
                }
                StageStep::Columns { ref parts, output } => {
                    let mut first = 0;
                    for (input, cols) in parts {
                        let (input, bytes) = (&places[*input], cols.len() * places[output].precision.bytes());
                        (0..height).for_each(|row| {
                            places[output].at(row, first).copy_from_nonoverlapping(input.at(row, cols.start), bytes)
                        });
                        first += cols.len();
                    }
                }
                StageStep::Cells { .. } | StageStep::Call { .. } | StageStep::Fold { .. } => {}
            }
        }
        Ok(())
    }

    /// # Safety
    /// The places must be set for a strip of this height.
    unsafe fn fold(&self, fold: &Fold, total: &mut Accumulator, height: usize) -> Result<()> {
        let places = &self.places;
        // SAFETY: promised by the caller.
        unsafe {
            match *fold {
                Fold::Reduce { skip_nan, axis, input, .. } => {
                    with_real!(places[input].precision, T => total.reduce(axis, skip_nan, places[input].view::<T>(height)));
                }
                Fold::Cross { left, right, .. } => with_real!(places[left].precision, T => {
                    let call = self.call(Store::Add, None);
                    total.add_product::<T>(call, places[left].view(height).t(), places[right].view(height));
                }),
                Fold::Scatter { kind, labels, values } => {
                    total.scatter(kind, places[labels].view(height), places[values].view(height))?
                }
                Fold::Batches(_) => {}
            }
        }
        Ok(())
    }
}

fn part_rows(job: &Job) -> usize {
    let (lanes, width) = (&job.stage.lanes, job.places.iter().map(|place| place.cols).max().unwrap_or(0));
    if width * job.strip_rows <= 8 * PART_ELEMENTS {
        return usize::MAX;
    }
    // Lanes that take turns in one place must have their rows at the same addresses.
    let clash = |a: &Lane| {
        lanes.iter().any(|b| {
            matches!(a.home, Home::Strip { .. }) && a.home == b.home && (a.precision, a.cols) != (b.precision, b.cols)
        })
    };
    let is_tied = lanes.iter().any(clash) || job.kernels.iter().flatten().any(|own| !own.dots.is_empty());
    let sums_columns = job
        .stage
        .steps
        .iter()
        .any(|step| matches!(step, StageStep::Fold { fold: Fold::Reduce { axis: Axis::EachColumn, .. }, .. }));
    if is_tied || sums_columns { usize::MAX } else { (PART_ELEMENTS / width).max(1) }
}

/// Whether a step goes through a lane element by element. Products take any strides.
pub fn reads_elements(step: &StageStep, lane: LaneId) -> bool {
    match step {
        StageStep::Cells { streams, .. } => streams.contains(&lane),
        StageStep::Columns { parts, .. } => parts.iter().any(|part| part.0 == lane),
        StageStep::ReduceRows { input, .. } | StageStep::Fold { fold: Fold::Reduce { input, .. }, .. } => {
            *input == lane
        }
        StageStep::Fold { fold: Fold::Scatter { values, .. }, .. } => *values == lane,
        _ => step.call().is_some_and(|call| call.streams.contains(&lane)),
    }
}
