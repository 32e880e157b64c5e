//! A checked program: values that are assigned once, and control flow with explicit carried values.

mod places;

use std::sync::Arc;

use marlin_grammar::Span;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::base::diagnostic::{Diagnostic, Fault};
use crate::base::facts::{Constant, Facts, MatrixFacts};
use crate::base::sources::Sources;
use crate::base::structure::Structure;
use crate::base::types::Type;
pub use crate::base::{SiteId, ValueId};
use crate::edges::Body;
use crate::ops::Op;
pub use places::{Fingerprint, Place, Places};

/// A place that control can jump to; [`Program::receivers`] lists the values that a jump sets.
pub type Label = usize;

#[derive(Debug, Default)]
pub struct Program {
    pub body: Block,
    pub values: Vec<ValueInfo>,
    pub sites: Vec<Site>,
    pub receivers: Vec<Vec<ValueId>>,
    pub segment_count: usize,
    pub is_resumable: bool,
    pub places: Places,
    /// The matrices that only plans read, so that they need not be built where they are defined.
    pub may_wait: FxHashMap<ValueId, Wait>,
    /// What is known of some values from the primitives that make them, and cannot be seen in one pass.
    pub structures: FxHashMap<ValueId, Structure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// Its work would move across `now()`.
    IfItHasNoRoom,
    Freely,
}

/// A value with constant facts has no statement that defines it.
#[derive(Debug)]
pub struct ValueInfo {
    pub ty: Type,
    pub facts: Facts,
    pub origin: SiteId,
    /// The first name that the script gave it.
    pub name: Option<Arc<str>>,
    /// How many loops enclose its definition.
    pub depth: usize,
    /// How many of the enclosing loops, outermost first, can change it.
    pub varies_to: usize,
}

/// A place in the user's own code. Work inside a standard module belongs to the call that led there.
#[derive(Debug, Default)]
pub struct Site {
    pub span: Span,
    pub operands: SmallVec<[(Span, ValueId); 2]>,
    /// The call of the user's function that holds this place.
    pub caller: Option<SiteId>,
    /// The standard function that is called here.
    pub standard_callee: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub value: ValueId,
    /// Whether nothing reads the value afterwards, so that its memory can be taken over.
    pub last: bool,
}

impl From<ValueId> for Operand {
    fn from(value: ValueId) -> Self {
        Operand { value, last: false }
    }
}

#[derive(Clone, Debug)]
pub struct Apply {
    pub op: Op,
    pub args: SmallVec<[Operand; 3]>,
    pub result: ValueId,
    pub result_unused: bool,
    pub site: SiteId,
}

/// Straight-line matrix work, which is planned as a whole once its shapes are known.
#[derive(Clone, Debug)]
pub struct Segment {
    pub id: usize,
    pub applies: Vec<Apply>,
    /// How many loops enclose it.
    pub depth: usize,
    /// Through how many of those loops, innermost first, work that does not change may be kept.
    pub reach: usize,
}

/// Sets the label's receivers, widening each value to its receiver's type, and goes on there.
#[derive(Debug)]
pub struct Jump {
    pub label: Label,
    pub values: Vec<Operand>,
}

#[derive(Debug, Default)]
pub struct Block {
    pub statements: Vec<Statement>,
    /// `None` if the end is never reached, or is the end of the program.
    pub exit: Option<Jump>,
}

#[derive(Debug)]
pub enum Statement {
    Apply(Apply),
    Segment(Segment),
    /// Frees values that nothing reads any more.
    Release(Vec<ValueId>),
    If {
        condition: ValueId,
        then: Block,
        otherwise: Block,
        after: Label,
    },
    /// The body of a function that may `return` early.
    Region {
        body: Block,
        after: Label,
    },
    /// A jump to the label of `enter` starts a round.
    Loop {
        enter: Jump,
        body: Block,
        after: Label,
        course: Option<Course>,
    },
    Collect(Collect),
    Push(Box<Push>),
}

/// What tells how far a loop has come.
#[derive(Clone, Copy, Debug)]
pub struct Course {
    pub line: usize,
    /// The start, the end and the step of a `for`.
    pub range: Option<[ValueId; 3]>,
    /// The number of the place at which each round starts.
    pub place: Option<usize>,
}

/// A loop over a graph's edges.
#[derive(Clone, Debug)]
pub struct Push {
    pub body: Body,
    pub graph: Operand,
    pub frontier: Option<Operand>,
    /// The updated vectors, and then whatever else the body reads.
    pub operands: Vec<Operand>,
    /// The new value of each updated vector.
    pub results: Vec<ValueId>,
    pub changed: ValueId,
    pub changed_unused: bool,
    pub site: SiteId,
}

/// Runs a body for each index below `count`, and gathers what each round passes to `item`.
#[derive(Debug)]
pub struct Collect {
    pub kind: Collection,
    pub count: ValueId,
    pub index: ValueId,
    pub body: Block,
    pub item: Label,
    pub result: ValueId,
    pub site: SiteId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collection {
    /// A List, made in order.
    List,
    /// A matrix with a row from each round. Rounds are independent, and may run side by side.
    Rows,
}

impl Statement {
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Statement::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Statement::Region { body, .. } | Statement::Loop { body, .. } => [Some(body), None],
            Statement::Collect(collect) => [Some(&collect.body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    pub fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = match self {
            Statement::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
            Statement::Region { body, .. } | Statement::Loop { body, .. } => [Some(body), None],
            Statement::Collect(collect) => [Some(&mut collect.body), None],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    pub fn applies(&self) -> &[Apply] {
        match self {
            Statement::Apply(apply) => std::slice::from_ref(apply),
            Statement::Segment(segment) => &segment.applies,
            _ => &[],
        }
    }
}

impl Block {
    /// Calls `visit` on this block and every block inside it.
    pub fn for_each_block<'a>(&'a self, visit: &mut dyn FnMut(&'a Block)) {
        visit(self);
        self.statements.iter().flat_map(Statement::blocks).for_each(|inner| inner.for_each_block(visit));
    }

    /// Whether a statement of it, or of a block inside it, passes the test.
    pub fn any(&self, test: &impl Fn(&Statement) -> bool) -> bool {
        self.statements.iter().any(|statement| test(statement) || statement.blocks().any(|inner| inner.any(test)))
    }

    pub fn applies(&self, op: &Op) -> bool {
        self.any(&|statement| statement.applies().iter().any(|apply| apply.op == *op))
    }

    /// Every value that it or a block inside it reads, with repeats.
    pub fn reads(&self) -> Vec<ValueId> {
        let mut read = Vec::new();
        self.for_each_block(&mut |block| {
            for statement in &block.statements {
                read.extend(statement.applies().iter().flat_map(|apply| &apply.args).map(|arg| arg.value));
                match statement {
                    Statement::If { condition, .. } => read.push(*condition),
                    Statement::Loop { enter, .. } => read.extend(enter.values.iter().map(|given| given.value)),
                    Statement::Collect(collect) => read.push(collect.count),
                    Statement::Push(push) => {
                        let operands = push.operands.iter().chain(&push.frontier).chain([&push.graph]);
                        read.extend(operands.map(|operand| operand.value));
                    }
                    _ => {}
                }
            }
            read.extend(block.exit.iter().flat_map(|exit| &exit.values).map(|given| given.value));
        });
        read
    }
}

impl Program {
    pub fn constant(&self, value: ValueId) -> Option<&Constant> {
        self.values[value].facts.constant()
    }

    pub fn ty(&self, value: ValueId) -> &Type {
        &self.values[value].ty
    }

    /// The line of the script itself that holds a site, or the call that leads to it.
    pub fn script_line(&self, site: SiteId, sources: &Sources) -> usize {
        let mut calls = std::iter::successors(Some(&self.sites[site]), |site| Some(&self.sites[site.caller?]));
        calls.find(|site| site.span.file == sources.script()).map_or(1, |site| sources.line(site.span))
    }

    /// Ties a fault to its site, with the given operands' shapes and where each came from.
    pub fn diagnose(&self, fault: Fault, site: SiteId, operands: &[(ValueId, MatrixFacts)]) -> Diagnostic {
        let place = &self.sites[site];
        let fault = match &place.standard_callee {
            Some(name) if !fault.message().contains(&format!("`{name}`")) => fault.within(format!("in `{name}`")),
            _ => fault,
        };
        let mut diagnostic = fault.at(place.span);
        for &(span, value) in &place.operands {
            let Some((_, shape)) = operands.iter().find(|operand| operand.0 == value) else { continue };
            diagnostic = diagnostic.label(span, shape.to_string());
            let origin = self.sites[self.values[value].origin].span;
            let labelled = diagnostic.labels.iter().any(|label| label.0 == origin);
            if let Some(name) = self.values[value].name.as_ref().filter(|_| !place.span.contains(origin) && !labelled) {
                diagnostic = diagnostic.label(origin, format!("`{name}` comes from here"));
            }
        }
        let callers = std::iter::successors(place.caller, |&site| self.sites[site].caller);
        callers.take(4).fold(diagnostic, |all, caller| all.label(self.sites[caller].span, "in this call"))
    }
}
