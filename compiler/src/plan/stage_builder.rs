//! Lays out a group of fused nodes as a [`Stage`].

use rustc_hash::{FxHashMap, FxHashSet};

use super::Options;
use super::dag::{Dag, NodeId};
use super::roles::{FEW_SIDE_ELEMENTS, FEWEST_THREAD_ROWS, TALL_STRIP, as_cell, as_columns, role, side_elements};
use super::stage::{Fold, Home, Lane, LaneId, Stage, StageResult, StageStep, StripCall};
use crate::ops::{Axis, Formula, FormulaOutput, Op, Primitive, Term};

/// A strip of this many elements leaves room for a few more in the first-level cache.
const STRIP_ELEMENTS: usize = 2048;
/// Products and column reductions have a cost for each strip that needs this many rows to spread over.
const SHORT_STRIP: usize = 16;
const MOST_STRIP_ELEMENTS: usize = 1 << 19;
/// The height and the size up to which a wide strip grows for the sake of its products.
const WIDE_STRIP: usize = 96;
const MOST_WIDE_STRIP_ELEMENTS: usize = 1 << 22;
/// A strip goes over its batch's matrices, which needs this many rows to spread over, and the fewest even if it is wide.
const BATCHED_STRIP: usize = 96;
const FEWEST_BATCHED_ROWS: usize = 24;
const PASSING_ELEMENTS: usize = 1 << 18;
const WIDE_LANE: usize = 2048;
/// Longer formulas are split, to bound the time of compiling them.
const MOST_TERMS: usize = 48;

/// Returns the stage with its operands and its results.
pub fn build(dag: &Dag, nodes: &[NodeId], outputs: &[bool], options: Options) -> (Stage, Vec<NodeId>, Vec<NodeId>) {
    let rows = role(dag, nodes[0], options).map_or(0, |role| role.rows);
    let mut builder = Builder {
        dag,
        outputs,
        members: nodes.iter().copied().collect(),
        stage: Stage { rows, ..Stage::default() },
        args: Vec::new(),
        results: Vec::new(),
        lanes: FxHashMap::default(),
        uses: Vec::new(),
        moment: 0,
    };
    let ordered = cells_first(dag, nodes);
    let mut rest = &ordered[..];
    while let Some(&first) = rest.first() {
        let width = |id: NodeId| as_cell(dag, id).map(|_| dag.shape(id).cols);
        let cells =
            rest.iter().take(MOST_TERMS).take_while(|&&id| width(id).is_some() && width(id) == width(first)).count();
        let step = if cells > 0 { builder.cells(&rest[..cells]) } else { builder.single(first) };
        builder.stage.steps.push(step);
        builder.moment += 1;
        rest = &rest[cells.max(1)..];
    }
    builder.share_scratch();
    builder.find_overwrites();
    builder.choose_strips(nodes, options.threads);
    (builder.stage, builder.args, builder.results)
}

/// Moves element-wise nodes up to the formula that makes their operands, past a few thin products and reductions.
/// Their operands then stay in registers.
fn cells_first(dag: &Dag, nodes: &[NodeId]) -> Vec<NodeId> {
    const MOST_PASSED: usize = 3;
    let mut ordered: Vec<NodeId> = Vec::with_capacity(nodes.len());
    for &id in nodes {
        let (is_cell, args) = (|other: NodeId| as_cell(dag, other).is_some(), &dag[id].args);
        let passed = ordered
            .iter()
            .rev()
            .take(MOST_PASSED)
            .take_while(|&&other| !is_cell(other) && !args.contains(&other))
            .count();
        let place = ordered.len() - passed;
        let formula = ordered[..place].iter().rev().take(MOST_TERMS).take_while(|&&other| is_cell(other));
        let joins = is_cell(id)
            && formula.into_iter().any(|&other| args.contains(&other) && dag.shape(other).cols == dag.shape(id).cols);
        ordered.insert(if joins { place } else { ordered.len() }, id);
    }
    ordered
}

/// When a lane is written and last read. Each term of a formula and each other step is one moment.
#[derive(Clone, Copy)]
struct Use {
    written: usize,
    last_read: usize,
    /// The step that writes it, and the last that touches it.
    steps: (usize, usize),
    /// Whether a formula writes it, element by element.
    by_formula: bool,
}

struct Builder<'a> {
    dag: &'a Dag,
    outputs: &'a [bool],
    members: FxHashSet<NodeId>,
    stage: Stage,
    args: Vec<NodeId>,
    results: Vec<NodeId>,
    lanes: FxHashMap<NodeId, LaneId>,
    uses: Vec<Use>,
    moment: usize,
}

impl Builder<'_> {
    fn arg(&mut self, id: NodeId) -> usize {
        self.args.iter().position(|&arg| arg == id).unwrap_or_else(|| {
            self.args.push(id);
            self.args.len() - 1
        })
    }

    fn result(&mut self, id: NodeId) -> usize {
        self.results.push(id);
        self.stage.results.push(StageResult { shape: self.dag[id].shape, may_overwrite: Vec::new() });
        self.results.len() - 1
    }

    fn new_lane(&mut self, id: NodeId, home: Home) -> LaneId {
        let (shape, step) = (self.dag.shape(id), self.stage.steps.len());
        self.stage.lanes.push(Lane { cols: shape.cols, precision: shape.element.precision(), home });
        let by_formula = as_cell(self.dag, id).is_some();
        self.uses.push(Use { written: self.moment, last_read: self.moment, steps: (step, step), by_formula });
        self.lanes.insert(id, self.uses.len() - 1);
        self.uses.len() - 1
    }

    fn read(&mut self, id: NodeId) -> LaneId {
        let lane = self.lanes.get(&id).copied().unwrap_or_else(|| {
            let arg = self.arg(id);
            self.new_lane(
                id,
                if self.dag.shape(id).rows == self.stage.rows { Home::Rows { arg } } else { Home::Repeated { arg } },
            )
        });
        (self.uses[lane].last_read, self.uses[lane].steps.1) = (self.moment, self.stage.steps.len());
        lane
    }

    fn write(&mut self, id: NodeId) -> LaneId {
        let leaves = self.outputs[id.index()] || self.dag.users(id).any(|user| !self.members.contains(&user));
        let home = if leaves { Home::Result { result: self.result(id) } } else { Home::Strip { offset: 0 } };
        self.new_lane(id, home)
    }

    fn cells(&mut self, nodes: &[NodeId]) -> StageStep {
        let (mut formula, mut streams, mut scalar_args, mut outputs) = (Formula::default(), vec![], vec![], vec![]);
        let mut terms: FxHashMap<NodeId, usize> = FxHashMap::default();
        for (id, (cell, args, precision)) in nodes.iter().filter_map(|&id| Some((id, as_cell(self.dag, id)?))) {
            let mut term_of = |&arg: &NodeId| {
                let lane = (self.dag[arg].shape.is_some() && !nodes.contains(&arg)).then(|| self.read(arg));
                *terms.entry(arg).or_insert_with(|| match lane {
                    Some(lane) => {
                        streams.push(lane);
                        formula.push(Term::Stream(streams.len() - 1, self.stage.lanes[lane].precision))
                    }
                    None => {
                        scalar_args.push(self.arg(arg));
                        formula.push(Term::Scalar(scalar_args.len() - 1))
                    }
                })
            };
            let operands = args.iter().map(&mut term_of).collect();
            let term = formula.push(Term::Apply(cell, operands, precision));
            terms.insert(id, term);
            if self.outputs[id.index()] || self.dag.users(id).any(|user| !nodes.contains(&user)) {
                formula.outputs.push(FormulaOutput { term, element: self.dag.shape(id).element });
                outputs.push(self.write(id));
            }
            self.moment += 1;
        }
        StageStep::Cells { formula: formula.into(), streams, scalar_args, outputs }
    }

    fn single(&mut self, id: NodeId) -> StageStep {
        let (op, args) = (&self.dag[id].op, &self.dag[id].args);
        let fold = match *op {
            Op::Densify => return StageStep::Densify { arg: self.arg(args[0]), output: self.write(id) },
            Op::Reduce(reduction, axis) => {
                let (skip_nan, input) = (self.dag.float(args[1]) == Some(1.0), self.read(args[0]));
                if axis == Axis::EachRow {
                    return StageStep::ReduceRows { reduction, skip_nan, input, output: self.write(id) };
                }
                Fold::Reduce { reduction, skip_nan, axis, input }
            }
            Op::Call(primitive @ &Primitive { strips: Some(strips), .. }) => {
                let settings = self.dag.settings(id);
                let (streams, batches) = args[..args.len() - settings.len()].split_at(strips.streamed);
                let call = StripCall {
                    primitive: primitive.name.into(),
                    streams: streams.iter().map(|&arg| self.read(arg)).collect(),
                    batch_args: batches.iter().map(|&arg| self.arg(arg)).collect(),
                    batch_rows: strips.batch.map(|batch| batch(&settings)[0]),
                    settings,
                };
                if strips.yields_rows {
                    return StageStep::Call { call, output: self.write(id) };
                }
                Fold::Batches(call)
            }
            _ if let Some(parts) = as_columns(self.dag, id) => {
                let parts = parts.into_iter().map(|(arg, cols)| (self.read(arg), cols)).collect();
                return StageStep::Columns { parts, output: self.write(id) };
            }
            Op::Scatter(kind) => Fold::Scatter { kind, labels: self.read(args[0]), values: self.read(args[1]) },
            _ => {
                let (left, factor_arg) = (self.read(args[0]), args.get(2).map(|&factor| self.arg(factor)));
                if *op == Op::Product {
                    return StageStep::Multiply {
                        left,
                        right_arg: self.arg(args[1]),
                        factor_arg,
                        output: self.write(id),
                    };
                }
                Fold::Cross {
                    left,
                    right: self.read(args[1]),
                    factor_arg,
                    is_lower: args[0] == args[1] || self.dag[id].is_half,
                }
            }
        };
        StageStep::Fold { fold, result: self.result(id) }
    }

    /// Gives each `Strip` lane a place, which it takes over from a finished lane of its width if it can.
    fn share_scratch(&mut self) {
        let mut places: Vec<(usize, Lane, Use)> = Vec::new();
        for (lane, &used) in
            self.stage.lanes.iter_mut().zip(&self.uses).filter(|(lane, _)| matches!(lane.home, Home::Strip { .. }))
        {
            // A formula writes over a wide lane as it reads it, which halves what goes through the cache.
            let follows = |old: &Lane, last: &Use| {
                used.by_formula
                    && lane.cols >= WIDE_LANE
                    && old.precision == lane.precision
                    && last.last_read <= used.written
            };
            let free = places.iter().position(|(_, old, last)| {
                old.cols == lane.cols && (last.steps.1 < used.steps.0 || follows(old, last))
            });
            let offset = free.map_or(self.stage.scratch_cols, |place| places.swap_remove(place).0);
            (lane.home, self.stage.scratch_cols) =
                (Home::Strip { offset }, self.stage.scratch_cols.max(offset + lane.cols));
            places.push((offset, *lane, used));
        }
    }

    fn find_overwrites(&mut self) {
        let lanes = || self.stage.lanes.iter().zip(&self.uses);
        for (output, write) in lanes() {
            let Home::Result { result } = output.home else { continue };
            let finished = |(input, read): (&Lane, &Use)| {
                let Home::Rows { arg } = input.home else { return None };
                let in_time = read.last_read < write.written + usize::from(write.by_formula);
                (in_time
                    && (input.cols, input.precision) == (output.cols, output.precision)
                    && !self.stage.reads_whole(arg))
                .then_some(arg)
            };
            self.stage.results[result].may_overwrite = lanes().filter_map(finished).take(8).collect();
        }
    }

    fn choose_strips(&mut self, nodes: &[NodeId], threads: usize) {
        let (dag, stage) = (self.dag, &mut self.stage);
        // The operand of a lone product with a vector passes by once, and need not stay in the cache.
        let wide_args =
            |&id: &NodeId| dag[id].args.iter().filter(move |&&arg| dag[arg].shape.is_some_and(|own| own.cols > 1));
        let only_passes = match nodes.iter().flat_map(wide_args).collect::<Vec<_>>()[..] {
            [only] => {
                !nodes.contains(only)
                    && dag.users(*only).any(|user| nodes.contains(&user) && side_elements(dag, user) > 0)
            }
            _ => false,
        };
        let widest = stage.lanes.iter().map(|lane| lane.cols).max().unwrap_or(1).max(1);
        let unit_of = |id: NodeId| Some(dag[id].op.strips()?.batch?(&dag.settings(id))[1]);
        let wanted_rows = |&id: &NodeId| {
            let is_thin = |&arg: &NodeId| dag[arg].shape.is_some_and(|shape| shape.cols == 1);
            match dag[id].op {
                Op::Product | Op::Cross if dag[id].args.iter().any(is_thin) => SHORT_STRIP / 4,
                Op::Product | Op::Cross if side_elements(dag, id) > FEW_SIDE_ELEMENTS => TALL_STRIP,
                Op::Product | Op::Cross => TALL_STRIP / 2,
                Op::Reduce(_, Axis::EachColumn) => SHORT_STRIP,
                _ if unit_of(id).is_some() => BATCHED_STRIP,
                _ => 1,
            }
        };
        let wanted = nodes.iter().map(wanted_rows).max().unwrap_or(1);
        stage.strip_rows = wanted.min(MOST_STRIP_ELEMENTS / widest).max(STRIP_ELEMENTS / widest).max(1);
        // Each strip goes over all of a product's other matrix, which must take little time beside the strip's own elements.
        let least_rows =
            |&id: &NodeId| (side_elements(dag, id) / widest).next_multiple_of(WIDE_STRIP / 8).min(WIDE_STRIP);
        let least = nodes.iter().map(least_rows).max().unwrap_or(0).min(stage.rows / 4);
        stage.strip_rows = stage.strip_rows.max(least.min((MOST_WIDE_STRIP_ELEMENTS / widest).max(WIDE_STRIP / 8)));
        if only_passes {
            stage.strip_rows = stage.strip_rows.max((PASSING_ELEMENTS / widest).min(stage.rows / (4 * threads)));
        }
        if nodes.iter().any(|&id| dag[id].op == Op::Product && side_elements(dag, id) > FEW_SIDE_ELEMENTS) {
            stage.strip_rows = stage.strip_rows.min(stage.rows.div_ceil(threads).max(FEWEST_THREAD_ROWS));
        }
        if let Some(unit) = nodes.iter().filter_map(|&id| unit_of(id)).max() {
            let rows = stage.strip_rows.max(FEWEST_BATCHED_ROWS);
            stage.strip_rows = if unit <= 2 * rows { (rows / unit).max(1) * unit } else { rows };
        }

        stage.flat = stage.may_be_flat();

        let traffic = self.args.iter().chain(&self.results).map(|&id| dag.pass(id));
        stage.effort = nodes.iter().map(|&id| dag.arithmetic(id)).chain(traffic).sum();
    }
}
