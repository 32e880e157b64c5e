//! Plans whole formulas: the chains of products that pass through sums, inverses and Kronecker products, or that are symmetric.
//!
//! The rules in [`super::rewrite`] see one product at a time, and take what this leaves.

mod emit;
mod forms;
mod reading;
mod search;
mod squares;
mod sums;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Setting;
use super::dag::{Dag, NodeId};
use super::normalize::{converted, densified};
use super::rescue::Rescuer;
use crate::ops::{Op, Route};
use emit::Emitter;
use forms::{Form, FormId, Term};
use reading::Reading;
use search::{Search, Way};

/// Less work than this takes no longer than planning it would. A build with checks plans all, so that the tests meet it.
const LEAST_SECONDS: f64 = if cfg!(debug_assertions) { 0.0 } else { 1e-4 };
/// A guarded form has to be this much faster, since its guard takes time too.
const GUARDED_SHARE: f64 = 0.85;
/// The estimates are rough, so any other has to be a little faster.
const REQUIRED_SHARE: f64 = 0.95;

pub(super) fn is_worth_planning(dag: &Dag, setting: &Setting) -> bool {
    let counts = |&id: &NodeId| {
        matches!(dag[id].op, Op::Product | Op::ZeroWinsProduct | Op::Factor | Op::Solve | Op::Inverse | Op::Call(_))
    };
    let seconds = |id: NodeId| {
        let largest = dag[id].args.iter().chain([&id]).map(|&id| dag.pass(id).usual_seconds()).fold(0.0, f64::max);
        dag.arithmetic(id).usual_seconds() + largest
    };
    setting.options.optimize && dag.ids().filter(counts).map(seconds).sum::<f64>() > LEAST_SECONDS
}

pub(super) fn run(dag: Dag, setting: &Setting) -> Dag {
    if !is_worth_planning(&dag, setting) {
        return dag;
    }
    let dag = Arc::new(dag.without_dead_nodes());
    let mut reading = Reading::of(&dag, setting);
    let is_root = reading.roots();
    let squares: FxHashMap<NodeId, _> =
        dag.ids().filter(|_| setting.may_guard).filter_map(|id| Some((id, squares::operands(&dag, id)?))).collect();
    if !is_root.contains(&true) && squares.is_empty() {
        drop(reading);
        return Arc::into_inner(dag).expect("nothing else holds it");
    }
    let is_spared: Vec<bool> = dag.ids().map(|id| reading.is_spared(id)).collect();
    let factors_symmetric: Vec<bool> = dag.ids().map(|id| reading.factors_symmetric(id)).collect();
    let must_be_finite: Vec<bool> = dag
        .ids()
        .map(|id| is_root[id.index()] && (reading.has_winning_zeros[id.index()] || reading.can_move_nan(id)))
        .collect();
    let Reading { forms, opened, has_cancelled, .. } = reading;
    let roots: Vec<(NodeId, FormId)> =
        dag.ids().filter(|id| is_root[id.index()]).filter_map(|id| Some((id, opened[id.index()]?))).collect();
    let shared = dag.ids().filter(|&id| dag.users(id).nth(1).is_some()).filter_map(|id| opened[id.index()]).collect();
    let mut search = Search::new(forms, &dag, setting);
    let doubtful = decide(&mut search, &dag, &roots, shared, setting);

    let kron = dag.ids().map(|id| &dag[id].op).find(|op| op.calls("kron"));
    let dissolves = |id: NodeId| dag[id].op.calls("kron") || dag[id].op == Op::SolveTransposed || is_spared[id.index()];
    let (mut rescuer, mut emitted) = (Rescuer::new(dag.clone(), dissolves), FxHashMap::default());
    dag.rebuild(|new, old| {
        let written = if factors_symmetric[old.id.index()] {
            let factors = new.add(Op::Decompose(Route::Symmetric), old.args);
            if old.node.op == Op::Factor { new.add(Op::Factor, &[factors]) } else { factors }
        } else {
            new.copy(old.node, old.args)
        };
        let value = match (opened[old.id.index()].filter(|_| is_root[old.id.index()]), squares.get(&old.id)) {
            (Some(form), _) => {
                let mut emitter = Emitter {
                    dag: new,
                    search: &mut search,
                    setting,
                    translated: old.translated,
                    emitted: &mut emitted,
                    kron,
                };
                let (value, is_symmetric) = (emitter.emit(form, false), emitter.search.forms.is_symmetric(form));
                doubtful.get(&form).into_iter().flatten().for_each(|term| emitter.guard(value, term, is_symmetric));
                if value != written {
                    new.note(if has_cancelled[old.id.index()] {
                        "an operand is orthonormal"
                    } else {
                        "formula planned as a whole"
                    });
                }
                new.must_be_finite.extend(must_be_finite[old.id.index()].then_some(value));
                let dense = densified(new, value);
                converted(new, dense, dag.shape(old.id).element)
            }
            (_, Some(&operands)) => squares::expanded(new, old, operands),
            _ => written,
        };
        rescuer.guarded(new, old, value)
    })
}

/// Decides on a way to each root. Gives the terms that each must be guarded against.
fn decide(
    search: &mut Search,
    dag: &Dag,
    roots: &[(NodeId, FormId)],
    shared: Vec<FormId>,
    setting: &Setting,
) -> FxHashMap<FormId, Vec<Term>> {
    let cores = |search: &Search, forms: &mut dyn Iterator<Item = FormId>| -> Vec<FormId> {
        let single =
            forms.map(|form| search.forms.terms(form)).filter(|terms| terms.len() == 1).map(|terms| terms[0].form);
        single.filter(|&form| matches!(search.forms[form].form, Form::Chain(_))).collect()
    };
    let (needed, shared) =
        (cores(search, &mut roots.iter().map(|root| root.1)), cores(search, &mut shared.into_iter()));
    let all_roots = |search: &mut Search, also_promised: &[FormId]| {
        search.undo(0);
        search.promised = needed.iter().chain(also_promised).copied().collect();
        let mut doubtful = FxHashMap::default();
        let mut seconds = 0.0;
        for &(id, form) in roots {
            search.repeats = !dag[id].invariant;
            let (own, terms) = decide_root(search, form, setting);
            seconds += own;
            doubtful.entry(form).or_insert(terms);
        }
        (seconds, doubtful)
    };
    // Each root by itself may do better without a value that the script shares, and yet all of them together worse.
    let sharing = (roots.len() > 1 && !shared.is_empty()).then(|| all_roots(search, &shared).0);
    let (seconds, doubtful) = all_roots(search, &[]);
    if sharing.is_some_and(|sharing| sharing < seconds) { all_roots(search, &shared).1 } else { doubtful }
}

fn decide_root(search: &mut Search, form: FormId, setting: &Setting) -> (f64, Vec<Term>) {
    if search.decided.contains_key(&form) {
        return (0.0, Vec::new());
    }
    let (before, is_lower, forms) = (search.order.len(), search.forms.is_symmetric(form), &mut search.forms);
    let delicate = sums::delicate(forms, form);
    let (safe, needs_guard) = (sums::with_closed_sums(forms, form, &delicate), !delicate.is_empty());
    let mut choices = vec![(safe, None, false)];
    choices
        .extend(sums::with_common_factors(forms, safe).map(|same| (same, Some("common operand factored out"), false)));
    if setting.may_guard || !needs_guard {
        choices.extend(needs_guard.then_some((form, None, true)));
        let expanded = sums::multiplied_out(forms, form, &delicate);
        let factored = expanded.and_then(|same| sums::with_common_factors(forms, same));
        choices
            .extend(expanded.into_iter().chain(factored).map(|same| (same, Some("sums multiplied out"), needs_guard)));
    }
    let take = |search: &mut Search, (same, rule, is_guarded): (FormId, Option<&'static str>, bool)| {
        search.undo(before);
        let guards = delicate.iter().filter(|_| is_guarded).map(|(_, term)| term.clone()).collect::<Vec<_>>();
        let seconds =
            search.decide(same, is_lower) + guards.iter().map(|term| search.decide(term.form, false)).sum::<f64>();
        if same != form {
            search.decide_as(form, Way::Same(same, rule));
        }
        (seconds, guards)
    };
    let mut weighed = |&choice: &(FormId, Option<&'static str>, bool)| match choice {
        (_, _, true) => take(search, choice).0 / GUARDED_SHARE,
        (_, Some(_), _) => take(search, choice).0 / REQUIRED_SHARE,
        _ => take(search, choice).0,
    };
    let weights: Vec<f64> = if choices.len() > 1 { choices.iter().map(&mut weighed).collect() } else { vec![0.0] };
    let best = (0..choices.len()).min_by(|&a, &b| weights[a].total_cmp(&weights[b])).unwrap_or(0);
    take(search, choices[best])
}
