//! Goes through a program once with facts in place of values, planning each segment on the way.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::edge_loops::EdgeLoop;
use super::{Expected, Forecast, Gather, Known, Probe, Section, cost_of, layouts};
use crate::base::facts::{Constant, Element, Facts, MatrixFacts};
use crate::base::structure::Structure;
use crate::base::types::Type;
use crate::blocks::is_worth_gathering;
use crate::layout::Choice;
use crate::ops::{Conduct, Op, infer};
use crate::plan::{End, Guard, Inputs, NodeId, Options, Recipe, plan, structures};
use crate::program::{Apply, Block, Collect, Collection, Jump, Program, Push, Segment, SiteId, Statement, ValueId};

/// Stands in for a size that only the run can tell. It is large, and unlikely to equal a real one.
pub const GUESSED_SIZE: usize = 10_007;

pub fn walk(program: &Program, options: Options, probe: Probe) -> Forecast {
    let (facts, guessed, found, files, structures, recipes) = Default::default();
    let known_sizes = [0, 1].into_iter().collect();
    let mut walk = Walk {
        program,
        options,
        probe,
        facts,
        guessed,
        known_sizes,
        is_certain: true,
        found,
        files,
        structures,
        recipes,
    };
    walk.block(&program.body);
    walk.found
}

struct Walk<'a> {
    program: &'a Program,
    options: Options,
    probe: Probe<'a>,
    /// What each value is when it is first made.
    facts: FxHashMap<ValueId, Facts>,
    /// The values whose facts rest on a guess.
    guessed: FxHashSet<ValueId>,
    /// Every size that has been met and that is not a guess.
    known_sizes: FxHashSet<usize>,
    /// Whether every run that gets this far comes here, and with these sizes.
    is_certain: bool,
    found: Forecast,
    /// How each value that comes from a file is read.
    files: FxHashMap<ValueId, (Op, Vec<Constant>)>,
    structures: FxHashMap<ValueId, Structure>,
    recipes: FxHashMap<ValueId, Arc<Recipe>>,
}

impl Inputs for Walk<'_> {
    fn facts(&self, value: ValueId) -> Facts {
        match (completed(self.known(value)), self.program.ty(value)) {
            (Facts::Unknown, Type::Int) => Facts::Constant(Constant::Int(GUESSED_SIZE as i64)),
            (Facts::Unknown, Type::Float) => Facts::Constant(Constant::Float(1.0)),
            (Facts::Unknown, Type::Bool) => Facts::Constant(Constant::Bool(false)),
            (facts, _) => facts,
        }
    }

    fn structure(&self, value: ValueId) -> Structure {
        match self.files.get(&value) {
            Some((op, args)) => (self.probe.structure)(op, args),
            None => self.structures.get(&value).copied().unwrap_or_default(),
        }
    }

    fn recipe(&self, value: ValueId) -> Option<Arc<Recipe>> {
        self.recipes.get(&value).cloned()
    }

    fn has_blocks(&self) -> bool {
        self.found.expected.values.values().any(|expected| expected.layout.is_some())
    }
}

fn completed(facts: Facts) -> Facts {
    match facts {
        Facts::Matrix(matrix) => Facts::Matrix(MatrixFacts {
            rows: matrix.rows.or(Some(GUESSED_SIZE)),
            cols: matrix.cols.or(Some(GUESSED_SIZE)),
            element: matrix.element.or(Some(Element::F64)),
            sparse: matrix.sparse.or(Some(false)),
            ..matrix
        }),
        Facts::Tuple(items) => Facts::Tuple(items.into_iter().map(completed).collect()),
        other => other,
    }
}

impl Walk<'_> {
    fn known(&self, value: ValueId) -> Facts {
        self.facts.get(&value).unwrap_or(&self.program.values[value].facts).clone()
    }

    fn is_distributed(&self, value: ValueId) -> bool {
        self.found.expected.layout_of(value).is_some()
    }

    fn is_guess(&self, value: ValueId) -> bool {
        let lacks_a_size =
            |facts: &Facts| facts.matrix().is_some_and(|matrix| matrix.rows.is_none() || matrix.cols.is_none());
        self.guessed.contains(&value)
            || match self.known(value) {
                Facts::Unknown => self.program.ty(value).is_scalar(),
                Facts::Tuple(items) => items.iter().any(lacks_a_size),
                facts => lacks_a_size(&facts),
            }
    }

    fn set(&mut self, value: ValueId, facts: Facts, is_guess: bool) {
        let checked = &self.program.values[value].facts;
        let facts = if facts == Facts::Unknown { checked.clone() } else { facts };
        let sure = if is_guess { checked } else { &facts };
        self.known_sizes.extend(if let Facts::Graph(graph) = sure { Some(graph.vertices) } else { None });
        self.known_sizes.extend(sure.matrix().into_iter().flat_map(|matrix| [matrix.rows, matrix.cols]).flatten());
        self.guessed.extend(
            (is_guess && sure.matrix().is_none_or(|matrix| matrix.rows.and(matrix.cols).is_none())).then_some(value),
        );
        self.facts.insert(value, facts);
    }

    fn block(&mut self, block: &Block) {
        for statement in &block.statements {
            match statement {
                Statement::Apply(apply) => self.apply(apply),
                Statement::Segment(segment) => self.segment(segment),
                Statement::Loop { enter, body, .. } => {
                    self.rounds(enter, body);
                    continue;
                }
                Statement::Push(push) => self.push(push),
                Statement::Collect(collect) => self.set(collect.index, Facts::Constant(Constant::Int(0)), false),
                _ => {}
            }
            let was_certain = std::mem::replace(&mut self.is_certain, false);
            statement.blocks().for_each(|inner| self.block(inner));
            if let Statement::Collect(collect) = statement {
                self.collected(collect);
            }
            let merges = matches!(statement, Statement::If { after, .. } | Statement::Region { after, .. } if !self.program.receivers[*after].is_empty());
            self.is_certain = was_certain && !merges;
        }
        block.exit.iter().for_each(|exit| self.jump(exit, false));
    }

    fn push(&mut self, push: &Push) {
        let graph = if let Facts::Graph(graph) = self.known(push.graph.value) { Some(graph) } else { None };
        let repeats = self.program.values[push.changed].depth > 0;
        let (cluster, strips) = (self.options.cluster, self.found.expected.layout_of(push.graph.value).cloned());
        let own = EdgeLoop::of(
            &push.body,
            graph,
            push.frontier.is_some(),
            repeats || strips.is_some(),
            push.site,
            &self.options,
        );
        self.found.edge_loops.push(EdgeLoop { is_in_parts: strips.is_some(), ..own });
        if strips.is_none() {
            push.operands.iter().chain(&push.frontier).for_each(|operand| self.gather(operand.value, push.site));
        }
        let layout = strips.filter(|strips| cluster.keeps_by_vertex(8.0 * strips.size()[0] as f64));
        for (&result, operand) in push.results.iter().zip(&push.operands) {
            self.set(result, self.known(operand.value), self.guessed.contains(&operand.value));
            self.found.expected.values.insert(result, Expected::likely(layout.clone()));
        }
    }

    /// Notes that a value comes to the driver, if it is elsewhere.
    fn gather(&mut self, value: ValueId, site: SiteId) {
        let bytes = self.known(value).stored_shape().filter(|_| !self.is_guess(value)).map(|shape| shape.bytes());
        if self.is_distributed(value)
            && !self.found.gathers.iter().any(|known| (known.value, known.site) == (value, site))
        {
            self.found.gathers.push(Gather { site, value, bytes });
        }
    }

    /// Its rounds run on the driver, and a large result goes to the nodes strip by strip.
    fn collected(&mut self, collect: &Collect) {
        let count =
            self.known(collect.count).constant().and_then(Constant::int).and_then(|count| usize::try_from(count).ok());
        let mut tables = Vec::new();
        collect.body.for_each_block(&mut |block| {
            let applies = block.statements.iter().flat_map(Statement::applies);
            tables.extend(applies.filter(|apply| apply.op == Op::Element).map(|apply| apply.args[0].value));
        });
        for table in tables {
            let bytes = self.known(table).stored_shape().map_or(0.0, |shape| shape.bytes());
            if count.is_none_or(|count| is_worth_gathering(bytes, count)) {
                self.gather(table, collect.site);
            }
        }
        if collect.kind != Collection::Rows {
            return;
        }
        let item = self.program.receivers[collect.item][0];
        let row = self.known(item).matrix().copied().unwrap_or(MatrixFacts::doubles(Some(1), Some(1)));
        let (cluster, checked) = (self.options.cluster, self.known(collect.result).matrix().copied());
        if let (Some(checked), Some(_)) = (checked, count.and(row.cols)) {
            let whole = MatrixFacts { element: checked.element.or(row.element), ..row.sized(count, row.cols) };
            let layout =
                whole.shape().filter(|shape| cluster.spreads(shape.bytes())).map(|shape| cluster.row_strips(&shape));
            self.set(collect.result, whole.into(), self.is_guess(collect.count) || self.guessed.contains(&item));
            self.found.expected.values.insert(collect.result, Expected::likely(layout));
        }
    }

    /// A matrix that enters a loop on the driver may come round on the nodes. Later rounds are then the ones shown.
    fn rounds(&mut self, enter: &Jump, body: &Block) {
        let carried = &self.program.receivers[enter.label];
        let distributed = |walk: &Self| carried.iter().filter(|&&value| walk.is_distributed(value)).count();
        self.jump(enter, true);
        let (shown, edge_loops, at_entry) = (self.found.sections.len(), self.found.edge_loops.len(), distributed(self));
        self.block(body);
        if distributed(self) > at_entry {
            self.found.sections.truncate(shown);
            self.found.edge_loops.truncate(edge_loops);
            self.block(body);
        }
        let distributed: Vec<ValueId> = carried.iter().copied().filter(|&value| self.is_distributed(value)).collect();
        for value in distributed {
            let bytes =
                Inputs::facts(self, value).matrix().and_then(MatrixFacts::shape).map_or(0.0, |shape| shape.bytes());
            self.found.loop_states.push((bytes, self.program.values[value].origin));
        }
    }

    /// The first jump to a label decides. Where that is not the way that a run takes, sizes may differ.
    fn jump(&mut self, jump: &Jump, enters_loop: bool) {
        for (&receiver, given) in self.program.receivers[jump.label].iter().zip(&jump.values) {
            let layout = self.found.expected.layout_of(given.value).cloned();
            let expected = self.found.expected.values.entry(receiver).or_default();
            (expected.layout, expected.is_estimate) = (layout.or(expected.layout.take()), true);
            if let Some(recipe) = self.recipes.get(&given.value).filter(|_| !self.facts.contains_key(&receiver)) {
                self.recipes.insert(receiver, recipe.clone());
            }
            if !self.facts.contains_key(&receiver) && self.program.ty(receiver) == self.program.ty(given.value) {
                // A scalar that comes out of a loop or a branch is whatever the run makes it.
                let is_open = !enters_loop && self.program.ty(receiver).is_scalar();
                self.set(receiver, self.known(given.value), is_open || self.guessed.contains(&given.value));
            }
        }
    }

    fn probed(&mut self, apply: &Apply) -> Option<Facts> {
        apply.op.is(Conduct::SizedByFile).then_some(())?;
        let constants: Option<Vec<Constant>> =
            apply.args.iter().map(|arg| self.known(arg.value).constant().cloned()).collect();
        let (op, constants) = self.files.entry(apply.result).insert_entry((apply.op.clone(), constants?)).into_mut();
        (self.probe.facts)(op, constants)
    }

    fn apply(&mut self, apply: &Apply) {
        let args: Vec<Facts> = apply.args.iter().map(|arg| self.known(arg.value)).collect();
        let inferred = || infer(&apply.op, &args.iter().collect::<Vec<_>>()).ok().map(|inferred| inferred.facts);
        let facts = self.probed(apply).or_else(inferred).unwrap_or(Facts::Unknown);
        let gathered = layouts::place_unplanned(apply, &args, &facts, &self.options.cluster, &mut self.found.expected);
        gathered.into_iter().for_each(|arg| self.gather(apply.args[arg].value, apply.site));
        self.set(apply.result, facts, apply.args.iter().any(|arg| self.guessed.contains(&arg.value)));
    }

    fn build(&mut self, value: ValueId) {
        let Some(recipe) = self.recipes.remove(&value) else { return };
        let plan = recipe.plan(self.options);
        // Its loads and its result are numbered by themselves.
        let values = (0..plan.loads.len()).map(|leaf| (leaf, Expected::default())).collect();
        let mut expected = Known { values, vertices: None };
        let placed = layouts::place_steps(&plan, &self.options.cluster, &|_| Facts::Unknown, true, &mut expected);
        self.found.expected.values.extend(expected.values.remove(&0).map(|built| (value, built)));
        let known_sizes = self.guessed.contains(&value).then(Vec::new);
        self.found.sections.push(Section {
            plan,
            placed,
            as_written: [0.0; 2],
            loop_depth: 0,
            is_certain: false,
            known_sizes,
        });
    }

    fn segment(&mut self, segment: &Segment) {
        let mut start = 0;
        while start < segment.applies.len() {
            let [planned, as_written] = [self.options.optimize, false]
                .map(|optimize| plan(self.program, segment, start, self, Options { optimize, ..self.options }));
            if let End::Build(value) = planned.end {
                self.build(value);
                continue;
            }
            let is_guess =
                planned.guards.iter().any(|guard| matches!(guard, Guard::Facts(value, _) if self.is_guess(*value)));
            let end = if let End::Resume(end) = planned.end { end } else { segment.applies.len() };
            for apply in &segment.applies[start..end] {
                let facts = self.probed(apply).unwrap_or(Facts::Unknown);
                self.set(apply.result, facts, false);
            }
            let known = structures(&as_written.dag, |value| self.structures.get(&value).copied().unwrap_or_default());
            self.structures.extend(as_written.dag.outputs.iter().map(|&(id, value)| (value, known[id.index()])));
            for &(id, value) in
                planned.dag.outputs.iter().filter(|output| !planned.dag[output.0].op.is(Conduct::SizedByFile))
            {
                let recipe = if let Op::Unbuilt(number) = planned.dag[id].op {
                    Some(planned.dag.recipes[number].clone())
                } else {
                    None
                };
                let facts = recipe
                    .as_ref()
                    .map_or(planned.dag[id].facts.clone(), |recipe| Facts::Matrix(recipe.shape().into()));
                self.set(value, facts, is_guess);
                self.recipes.extend(recipe.map(|recipe| (value, recipe)));
            }
            let mut expected = std::mem::take(&mut self.found.expected);
            let read = |id: NodeId| planned.dag[id].value.map_or(Facts::Unknown, |value| Inputs::facts(self, value));
            let placed = layouts::place_steps(&planned, &self.options.cluster, &read, is_guess, &mut expected);
            self.found.expected = expected;
            if segment.depth > 0 && self.options.optimize {
                let is_on_driver = |id| {
                    placed
                        .iter()
                        .flat_map(|step| &step.products)
                        .all(|product| product.0 != id || product.1 == Choice::LOCAL)
                };
                self.found.edge_loops.extend(EdgeLoop::of_products(&planned, is_on_driver, &self.options));
            }
            let shapes = planned.dag.ids().filter_map(|id| planned.dag[id].shape);
            let sizes =
                shapes.flat_map(|shape| [shape.rows, shape.cols]).filter(|size| self.known_sizes.contains(size));
            let known_sizes = is_guess.then(|| sizes.collect());
            self.found.sections.push(Section {
                plan: planned,
                placed,
                as_written: cost_of(&as_written),
                loop_depth: segment.depth,
                is_certain: self.is_certain && !is_guess,
                known_sizes,
            });
            start = end;
        }
    }
}
