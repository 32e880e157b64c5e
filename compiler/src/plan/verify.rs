//! Checks all that the runtime's unsafe code relies on in a stage. It runs for each plan and each task, in every build.

use super::stage::{Fold, Home, Lane, LaneId, Stage, StageStep, StripCall};
use crate::base::diagnostic::Fault;
use crate::base::facts::{Precision, Shape};
use crate::fault;
use crate::ops::{Axis, Formula, Term};

/// What is wrong.
type Checked<T = ()> = Result<T, &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// `operands` has `None` for a scalar.
pub fn verify(stage: &Stage, operands: &[Option<Shape>]) -> Result<(), Fault> {
    let lives = vec![Life::default(); stage.lanes.len()];
    let mut verifier = Verifier { stage, operands, lives, made: vec![0; stage.results.len()], step: 0, moment: 0 };
    verifier.all().map_err(|flaw| {
        fault!("internal error: a stage is malformed: {flaw}")
            .help("this is a fault in Marlin; `--no-optimize` may avoid it")
    })
}

/// A step, and the moment within the stage. Each term of a formula, and each other step, is one moment.
type Time = (usize, usize);

#[derive(Clone, Copy, Default)]
struct Life {
    written: Option<Time>,
    last_read: Time,
    /// Whether each element is written only after the same element of the moment's operands has been read.
    by_formula: bool,
}

struct Verifier<'a> {
    stage: &'a Stage,
    operands: &'a [Option<Shape>],
    lives: Vec<Life>,
    /// How many lanes and folds make each result.
    made: Vec<usize>,
    step: usize,
    moment: usize,
}

impl Verifier<'_> {
    fn all(&mut self) -> Checked {
        let stage = self.stage;
        require(!stage.lanes.is_empty() && stage.strip_rows > 0, "it has no lanes or no strip")?;
        stage.lanes.iter().try_for_each(|lane| self.home(lane))?;
        for step in &stage.steps {
            self.one_step(step)?;
            (self.step, self.moment) = (self.step + 1, self.moment + 1);
        }
        require(self.made.iter().all(|&count| count == 1), "a result is not made exactly once")?;
        self.flatness()?;
        self.scratch()?;
        (0..stage.lanes.len()).try_for_each(|lane| self.overwrites(lane))
    }

    fn matrix(&self, arg: usize) -> Checked<Shape> {
        self.operands.get(arg).copied().flatten().ok_or("an operand is not a matrix")
    }

    fn scalars<'s>(&self, mut args: impl Iterator<Item = &'s usize>) -> Checked {
        require(args.all(|&arg| self.operands.get(arg) == Some(&None)), "an operand is not a scalar")
    }

    fn result(&mut self, result: usize) -> Checked<Option<Shape>> {
        *self.made.get_mut(result).ok_or("a result does not exist")? += 1;
        Ok(self.stage.results[result].shape)
    }

    fn home(&mut self, lane: &Lane) -> Checked {
        let (shape, rows) = match lane.home {
            Home::Rows { arg } => (Some(self.matrix(arg)?), self.stage.rows),
            Home::Repeated { arg } => (Some(self.matrix(arg)?), 1),
            Home::Result { result } => (self.result(result)?, self.stage.rows),
            Home::Strip { offset } => {
                let end = offset.checked_add(lane.cols);
                return require(
                    end.is_some_and(|end| end <= self.stage.scratch_cols),
                    "a lane is outside the scratch space",
                );
            }
        };
        require(is_dense(shape, [rows, lane.cols], lane.precision), "a lane differs from its matrix")
    }

    fn read(&mut self, id: LaneId) -> Checked<Lane> {
        let lane = *self.stage.lanes.get(id).ok_or("a lane does not exist")?;
        let is_written = self.lives[id].written.is_some_and(|(step, _)| step < self.step);
        require(is_written || is_operand(&lane), "a lane is read before it is written")?;
        self.lives[id].last_read = (self.step, self.moment);
        Ok(lane)
    }

    fn write(&mut self, id: LaneId, by_formula: bool) -> Checked<Lane> {
        let lane = *self.stage.lanes.get(id).ok_or("a lane does not exist")?;
        require(!is_operand(&lane) && self.lives[id].written.is_none(), "an operand or a finished lane is written")?;
        let now = (self.step, self.moment);
        self.lives[id] = Life { written: Some(now), last_read: now, by_formula };
        Ok(lane)
    }

    fn one_step(&mut self, step: &StageStep) -> Checked {
        match step {
            StageStep::Cells { formula, streams, scalar_args, outputs } => {
                self.scalars(scalar_args.iter())?;
                self.cells(formula, streams, scalar_args.len(), outputs)
            }
            &StageStep::Densify { arg, output } => {
                let (sparse, output) = (self.matrix(arg)?, self.write(output, false)?);
                require(
                    sparse.sparse && sparse.size() == [self.stage.rows, output.cols],
                    "a sparse operand does not fit",
                )
            }
            &StageStep::ReduceRows { input, output, .. } => {
                self.read(input)?;
                require(self.write(output, false)?.cols == 1, "a reduction of rows is not one column")
            }
            &StageStep::Multiply { left, right_arg, factor_arg, output } => {
                self.scalars(factor_arg.iter())?;
                let (left, right, output) = (self.read(left)?, self.matrix(right_arg)?, self.write(output, false)?);
                let fits = is_dense(Some(right), [left.cols, output.cols], output.precision);
                require(fits && left.precision == output.precision, "the sides of a product do not fit")
            }
            StageStep::Columns { parts, output } => {
                let inputs = parts.iter().map(|part| self.read(part.0)).collect::<Checked<Vec<_>>>()?;
                let output = self.write(*output, false)?;
                let fits = inputs
                    .iter()
                    .zip(parts)
                    .all(|(input, part)| part.1.end <= input.cols && input.precision == output.precision);
                require(
                    fits && parts.iter().map(|part| part.1.len()).sum::<usize>() == output.cols,
                    "some columns do not fit",
                )
            }
            StageStep::Call { call, output } => {
                self.call(call, None)?;
                self.write(*output, false).map(drop)
            }
            StageStep::Fold { fold, result } => {
                let result = self.result(*result)?;
                self.fold(fold, result)
            }
        }
    }

    /// The kernel checks the widths and precisions of what it is given.
    fn call(&mut self, call: &StripCall, total: Option<Shape>) -> Checked {
        call.streams.iter().try_for_each(|&lane| self.read(lane).map(drop))?;
        let stacks = call.batch_args.iter().map(|&arg| self.matrix(arg)).collect::<Checked<Vec<_>>>()?;
        let count = |rows: usize| self.stage.rows.checked_div(rows).filter(|count| count * rows == self.stage.rows);
        let batches = call.batch_rows.map_or(Some(1), count);
        let divides = |stack: &Shape| {
            !stack.sparse && batches.is_some_and(|count| count == 0 || stack.rows.is_multiple_of(count))
        };
        require(stacks.iter().chain(&total).all(divides), "a matrix is no stack of whole batches")
    }

    fn fold(&mut self, fold: &Fold, result: Option<Shape>) -> Checked {
        let fits = match *fold {
            Fold::Reduce { axis, input, .. } => {
                let cols = self.read(input)?.cols;
                axis != Axis::EachRow
                    && result.map(|result| result.size()) == (axis == Axis::EachColumn).then_some([1, cols])
            }
            Fold::Cross { left, right, factor_arg, is_lower } => {
                self.scalars(factor_arg.iter())?;
                let (left, right) = (self.read(left)?, self.read(right)?);
                (!is_lower || left.cols == right.cols)
                    && left.precision == right.precision
                    && is_dense(result, [left.cols, right.cols], left.precision)
            }
            Fold::Batches(ref call) => self.call(call, result).map(|()| result.is_some())?,
            Fold::Scatter { labels, values, .. } => {
                let (labels, values) = (self.read(labels)?, self.read(values)?);
                let size = [result.map_or(0, |result| result.rows), values.cols];
                let are_double = [labels, values].iter().all(|lane| lane.precision == Precision::F64);
                labels.cols == 1 && are_double && is_dense(result, size, Precision::F64)
            }
        };
        require(fits, "a fold does not fit its result")
    }

    fn cells(&mut self, formula: &Formula, streams: &[LaneId], scalars: usize, outputs: &[LaneId]) -> Checked {
        let are_counted = formula.stream_count() == streams.len() && formula.outputs.len() == outputs.len();
        let are_terms = formula.outputs.iter().all(|output| output.term < formula.terms.len());
        require(are_counted && are_terms, "a formula has other streams or outputs than its step")?;
        let width =
            outputs.first().and_then(|&first| self.stage.lanes.get(first)).ok_or("a formula has no output")?.cols;
        for (position, term) in formula.terms.iter().enumerate() {
            let used = match term {
                Term::Stream(stream, precision) => {
                    let lane = self.read(*streams.get(*stream).ok_or("a stream does not exist")?)?;
                    require(lane.precision == *precision && [1, width].contains(&lane.cols), "a stream does not fit")?;
                    &[][..]
                }
                Term::Scalar(scalar) => require(*scalar < scalars, "a scalar does not exist").map(|()| &[][..])?,
                Term::Apply(cell, args, _) => {
                    let is_ready = args.len() == cell.arity() && args.iter().all(|&arg| arg < position);
                    require(is_ready, "a term lacks an operand").map(|()| &args[..])?
                }
            };
            for &arg in used {
                if let Term::Stream(stream, _) = formula.terms[arg] {
                    self.read(streams[stream])?;
                }
            }
            for (output, &lane) in formula.outputs.iter().zip(outputs).filter(|(output, _)| output.term == position) {
                let lane = self.write(lane, true)?;
                require((lane.cols, lane.precision) == (width, output.element.precision()), "an output does not fit")?;
            }
            self.moment += 1;
        }
        Ok(())
    }

    fn flatness(&self) -> Checked {
        require(!self.stage.flat || self.stage.may_be_flat(), "it is flat, but needs its rows")
    }

    /// Lanes that share columns of the scratch space must not meet in any step, unless a formula writes one over the other.
    fn scratch(&self) -> Checked {
        let place = |(lane, life): (&Lane, &Life)| match (lane.home, life.written) {
            (Home::Strip { offset }, Some(written)) if lane.cols > 0 => Some((offset, written, *lane, *life)),
            _ => None,
        };
        let mut places: Vec<_> = self.stage.lanes.iter().zip(&self.lives).filter_map(place).collect();
        places.sort_unstable_by_key(|place| (place.0, place.1));
        let are_apart = places.array_windows().all(|&[(offset, _, old, last), (next, written, new, life)]| {
            let follows = life.by_formula && old.precision == new.precision && last.last_read.1 <= written.1;
            if next == offset {
                new.cols == old.cols && (last.last_read.0 < written.0 || follows)
            } else {
                offset + old.cols <= next
            }
        });
        require(are_apart, "two lanes overlap in the scratch space")
    }

    fn overwrites(&self, id: LaneId) -> Checked {
        let (output, life) = (&self.stage.lanes[id], self.lives[id]);
        let Home::Result { result } = output.home else { return Ok(()) };
        let written = life.written.ok_or("a result is never written")?.1;
        for &arg in &self.stage.results[result].may_overwrite {
            let is_finished = |(lane, read): (&Lane, &Life)| {
                lane.home != Home::Repeated { arg }
                    && (lane.home != Home::Rows { arg } || read.last_read.1 < written + usize::from(life.by_formula))
            };
            let fits = is_dense(Some(self.matrix(arg)?), [self.stage.rows, output.cols], output.precision);
            let is_free = self.stage.lanes.iter().zip(&self.lives).all(is_finished) && !self.stage.reads_whole(arg);
            require(fits && is_free, "a result may overwrite an operand that is still needed")?;
        }
        Ok(())
    }
}

fn is_operand(lane: &Lane) -> bool {
    matches!(lane.home, Home::Rows { .. } | Home::Repeated { .. })
}

fn is_dense(shape: Option<Shape>, size: [usize; 2], precision: Precision) -> bool {
    shape.is_some_and(|shape| !shape.sparse && shape.size() == size && shape.element.precision() == precision)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::facts::Element;
    use crate::ops::{Cell, FormulaOutput, Reduction};
    use crate::plan::stage::StageResult;

    fn dense(rows: usize, cols: usize) -> Option<Shape> {
        Some(Shape { rows, cols, element: Element::F64, sparse: false, density: 1.0 })
    }

    /// `val m = row_max(X); X - m - row_sum(X)`, over X.
    fn sample() -> Stage {
        let lane = |cols, home| Lane { cols, precision: Precision::F64, home };
        let subtract = |args: [usize; 2]| Term::Apply(Cell::Subtract, args.into_iter().collect(), Precision::F64);
        let streams = (0..3).map(|stream| Term::Stream(stream, Precision::F64));
        let terms = streams.chain([subtract([0, 1]), subtract([3, 2])]).collect();
        let formula = Formula { terms, outputs: vec![FormulaOutput { term: 4, element: Element::F64 }] }.into();
        let reduce = |reduction, output| StageStep::ReduceRows { reduction, skip_nan: false, input: 0, output };
        Stage {
            rows: 5,
            strip_rows: 2,
            scratch_cols: 2,
            lanes: vec![
                lane(3, Home::Rows { arg: 0 }),
                lane(1, Home::Strip { offset: 0 }),
                lane(1, Home::Strip { offset: 1 }),
                lane(3, Home::Result { result: 0 }),
            ],
            steps: vec![
                reduce(Reduction::Max, 1),
                reduce(Reduction::Sum, 2),
                StageStep::Cells { formula, streams: vec![0, 1, 2], scalar_args: Vec::new(), outputs: vec![3] },
            ],
            results: vec![StageResult { shape: dense(5, 3), may_overwrite: vec![0] }],
            ..Stage::default()
        }
    }

    #[test]
    fn each_flaw_is_found() {
        assert!(verify(&sample(), &[dense(5, 3)]).is_ok());
        assert!(
            verify(&sample(), &[dense(4, 3)]).is_err_and(|fault| fault.message().contains("differs from its matrix"))
        );
        let reads_again = |stage: &mut Stage| {
            let fold = Fold::Reduce { reduction: Reduction::Sum, skip_nan: false, axis: Axis::All, input: 0 };
            stage.steps.push(StageStep::Fold { fold, result: 1 });
            stage.results.push(StageResult { shape: None, may_overwrite: Vec::new() });
        };
        type Flaw<'a> = &'a dyn Fn(&mut Stage);
        let flaws: [(Flaw, &str); 8] = [
            (&|stage| stage.steps.swap(1, 2), "read before it is written"),
            (&|stage| stage.lanes[2].home = Home::Strip { offset: 0 }, "overlap"),
            (&|stage| stage.scratch_cols = 1, "outside the scratch"),
            (&|stage| stage.lanes[1].precision = Precision::F32, "a stream does not fit"),
            (&|stage| stage.lanes[1].cols = 2, "not one column"),
            (&|stage| stage.flat = true, "needs its rows"),
            (&|stage| drop(stage.steps.pop()), "never written"),
            (&reads_again, "still needed"),
        ];
        for (damage, words) in flaws {
            let mut stage = sample();
            damage(&mut stage);
            let fault = verify(&stage, &[dense(5, 3)]).expect_err(words);
            assert!(fault.message().contains(words), "{}", fault.message());
        }
    }
}
