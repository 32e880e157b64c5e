//! Checks names, types and shapes, and builds the [`Program`] as it goes, with every call inlined.

mod assign;
mod branch;
mod call;
mod emit;
mod entry;
mod expr;
mod flags;
mod flatten;
mod grad;
mod hints;
mod imports;
mod index;
mod lift;
mod limits;
mod looping;
mod names;
pub mod notes;
mod operators;
mod params;
mod places;
mod precision;
mod primitives;
mod push;
mod records;
mod scope;
mod session;
mod statement;
pub mod symbols;
mod uncalled;
mod value;

use std::rc::Rc;
use std::sync::Arc;

use marlin_grammar::{FileId, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::base::diagnostic::{Diagnostic, Fault};
use crate::base::facts::{Constant, Facts, MatrixFacts};
use crate::base::sources::Sources;
use crate::base::types::Type;
use crate::load::modules::Modules;
use crate::load::params::ParamValue;
use crate::ops::Primitives;
use crate::program::{Block, Program, Site, SiteId, ValueId};
use branch::Target;
pub use entry::{Argument, Entry};
use notes::{FileProbe, Notes};
use scope::{Scope, Slot};
pub use session::{Ending, Environment, Input, Named};
use symbols::Symbols;
use value::Val;

/// What the caller of the compiler supplies and wants back.
#[derive(Clone, Debug)]
pub struct Request {
    pub primitives: Primitives,
    pub params: Vec<(String, ParamValue)>,
    /// Top-level bindings to hand over at the end of the run.
    pub outputs: Vec<String>,
    /// Lets required params stay unset. The program can then be examined, but not run.
    pub allow_unset_params: bool,
    /// Marks the places at which a run can be saved.
    pub is_resumable: bool,
}

impl Request {
    pub fn new(primitives: Primitives) -> Request {
        Request { primitives, params: Vec::new(), outputs: Vec::new(), allow_unset_params: false, is_resumable: false }
    }
}

const MOST_ERRORS: usize = 20;

pub fn check(modules: &Modules, sources: &Sources, request: &Request) -> Result<Program, Vec<Diagnostic>> {
    check_with(modules, sources, request, &[], Checker::script).map(|(program, ())| program)
}

pub fn check_input<'a>(
    modules: &Modules<'a>,
    sources: &Sources,
    earlier: &Environment<'a>,
    input: &Input,
) -> Result<(Program, Ending<'a>), Vec<Diagnostic>> {
    check_with(modules, sources, &input.request, &earlier.names(), |checker| checker.input(earlier, input))
}

/// `sources` gain the call's own text.
pub fn check_entry(
    modules: &Modules,
    sources: &mut Sources,
    earlier: &Environment,
    input: &Input,
    entry: &Entry,
) -> Result<Program, Vec<Diagnostic>> {
    let spelled;
    (spelled, *sources) = entry.spelled(sources);
    let checked =
        check_with(modules, sources, &input.request, &[], |checker| checker.enter(earlier, &input.kept, &spelled));
    checked.map(|(program, ())| program)
}

fn check_with<'a, T>(
    modules: &Modules<'a>,
    sources: &Sources,
    request: &Request,
    earlier: &[Named],
    top_level: impl Fn(&mut Checker<'a>) -> T,
) -> Result<(Program, T), Vec<Diagnostic>> {
    let errors = names::check(modules, sources, earlier, None);
    let (mut checker, result) = settled(modules, sources, request, None, top_level);
    let places = std::mem::take(&mut checker.program.places);
    match checker.all_errors(errors) {
        errors if errors.is_empty() => Ok((Program { body: checker.block, places, ..checker.program }, result)),
        errors => Err(errors),
    }
}

/// Checks a script for what it can tell an editor.
pub fn examine<'a>(
    modules: &Modules<'a>,
    sources: &Sources,
    request: &Request,
    probe: FileProbe<'a>,
) -> (Vec<Diagnostic>, Symbols, Notes<'a>) {
    let mut symbols = Symbols::default();
    let errors = names::check(modules, sources, &[], Some(&mut symbols));
    let (mut checker, ()) = settled(modules, sources, request, Some(Notes::new(probe)), Checker::script);
    (checker.all_errors(errors), symbols, checker.notes.unwrap_or(Notes::new(probe)))
}

fn settled<'a, T>(
    modules: &Modules<'a>,
    sources: &Sources,
    request: &Request,
    notes: Option<Notes<'a>>,
    top_level: impl Fn(&mut Checker<'a>) -> T,
) -> (Checker<'a>, T) {
    // A var that is ever assigned a Float is one from the start, so finding one means starting over. So does finding
    // that an index is meant as a mask.
    let (mut var_types, mut indexing, mut effort) = Default::default();
    loop {
        let notes = notes.as_ref().map(Notes::afresh);
        let mut checker = Checker { effort, indexing, notes, ..Checker::new(modules, sources, request, var_types) };
        let result = top_level(&mut checker);
        if checker.effort.gave_up || !checker.var_types_changed && !checker.find_flags() {
            break (checker, result);
        }
        (var_types, indexing, effort) =
            (checker.var_types, flags::Indexing::knowing(checker.indexing.known), checker.effort);
    }
}

/// A place in the source, within one chain of calls.
type Instance = (u64, Span);

#[derive(Clone)]
struct Binding<'a> {
    name: Arc<str>,
    value: Val<'a>,
    /// For a `var`, where it was declared.
    var: Option<Instance>,
}

/// What belongs to the function being inlined.
#[derive(Clone, Default)]
struct Frame<'a> {
    /// A hash of the chain of calls that led here.
    chain: u64,
    call_depth: usize,
    caller: Option<SiteId>,
    /// Bindings before this slot belong to other functions.
    first_slot: Slot,
    return_target: Option<usize>,
    innermost_loop: Option<looping::LoopTargets<'a>>,
    /// The standard function that needs this code to have no effects.
    pure_for: Option<Arc<str>>,
}

struct Checker<'a> {
    modules: Modules<'a>,
    sources: Sources,
    request: Rc<Request>,
    program: Program,
    errors: Vec<Diagnostic>,

    bindings: Vec<Binding<'a>>,
    scope: Scope,
    prelude_scope: Scope,
    /// The first slot that is not the prelude's.
    first_own: Slot,
    module_scopes: FxHashMap<FileId, Scope>,
    origins: imports::Origins,
    uncalled: uncalled::Uncalled<'a>,
    indexing: flags::Indexing,
    /// The matrices that take the precision of those that they meet.
    adaptable: FxHashSet<ValueId>,
    frame: Frame<'a>,
    targets: Vec<Target<'a>>,
    edge_loop: Option<push::EdgeLoop>,
    /// How many calls of `grad` enclose this code.
    grad_depth: usize,
    sealed: Vec<Rc<grad::Sealed>>,

    block: Block,
    /// Whether the code being checked is known not to run.
    dead: bool,
    site: SiteId,
    loop_depth: usize,
    constants: FxHashMap<Constant, ValueId>,
    computed: emit::Computed,
    /// The operands of each sum of Ints, so that the length of `a..a + n` is known to be n.
    sums: FxHashMap<ValueId, [ValueId; 2]>,

    var_types: FxHashMap<Instance, Type>,
    var_types_changed: bool,
    /// What holds of a loop's carried matrices in every round, by their position.
    loop_facts: FxHashMap<(Instance, usize), MatrixFacts>,
    effort: limits::Effort,
    /// Whether `computed` may hold factors, which must not be shared across `now()`.
    has_factors: bool,
    trail: places::Trail<'a>,
    notes: Option<Notes<'a>>,
}

impl<'a> Checker<'a> {
    fn new(modules: &Modules<'a>, sources: &Sources, request: &Request, var_types: FxHashMap<Instance, Type>) -> Self {
        Checker {
            modules: modules.clone(),
            sources: sources.clone(),
            request: request.clone().into(),
            program: Program { sites: vec![Site::default()], ..Program::default() },
            errors: Vec::new(),
            bindings: Vec::new(),
            scope: Scope::default(),
            prelude_scope: Scope::default(),
            first_own: 0,
            module_scopes: FxHashMap::default(),
            origins: FxHashMap::default(),
            uncalled: uncalled::Uncalled::default(),
            indexing: flags::Indexing::default(),
            adaptable: FxHashSet::default(),
            frame: Frame::default(),
            targets: Vec::new(),
            edge_loop: None,
            grad_depth: 0,
            sealed: Vec::new(),
            block: Block::default(),
            dead: false,
            site: 0,
            loop_depth: 0,
            constants: FxHashMap::default(),
            computed: emit::Computed::default(),
            sums: FxHashMap::default(),
            var_types,
            var_types_changed: false,
            loop_facts: FxHashMap::default(),
            effort: limits::Effort::default(),
            has_factors: false,
            trail: places::Trail::default(),
            notes: None,
        }
    }

    /// With those of the functions that nothing calls, in the order of the text.
    fn all_errors(&mut self, mut errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
        self.check_uncalled();
        errors.append(&mut self.errors);
        let mut seen = FxHashSet::default();
        errors.retain(|error| seen.insert((error.span, error.message.clone())));
        errors.sort_by_key(|error| (error.span.file, error.span.start));
        errors.truncate(MOST_ERRORS);
        errors
    }

    fn is_standard(&self, span: Span) -> bool {
        self.sources.get(span.file).standard
    }

    /// Makes `span` the site of what is emitted next, unless it lies in a standard module.
    fn enter_site(&mut self, span: Span, operands: &[(Span, &Val)]) {
        if self.is_standard(span) {
            return;
        }
        let operands = operands.iter().filter_map(|(span, value)| Some((*span, value.data()?))).collect();
        self.program.sites.push(Site { span, operands, caller: self.frame.caller, standard_callee: None });
        self.site = self.program.sites.len() - 1;
    }

    /// Reports a fault at the current site. The result stands in for the value, and causes no further errors.
    fn fail_here(&mut self, fault: Fault) -> Val<'a> {
        self.errors.push(self.program.diagnose(fault, self.site, &[]));
        Val::Poison
    }

    fn fail(&mut self, span: Span, fault: Fault) -> Val<'a> {
        let site = self.site;
        self.enter_site(span, &[]);
        self.fail_here(fault);
        self.site = site;
        Val::Poison
    }

    fn bind(&mut self, name: &Arc<str>, value: Val<'a>, var: Option<Instance>) {
        self.scope.declare(name, self.bindings.len());
        self.bindings.push(Binding { name: name.clone(), value, var });
        self.hold_name(self.bindings.len() - 1);
    }

    fn in_scope<T>(&mut self, scope: Scope, check: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, held) = (std::mem::replace(&mut self.scope, scope), self.held_count());
        let result = check(self);
        self.drop_held(held);
        self.scope = outer;
        result
    }

    fn facts(&self, value: ValueId) -> &Facts {
        &self.program.values[value].facts
    }

    fn ty(&self, value: ValueId) -> &Type {
        self.program.ty(value)
    }
}
