//! Bounds on the numbers inside regrouped products, from the extents of their operands. All are powers of two.

use rustc_hash::FxHashMap;

use crate::base::facts::{Constant, Element, Precision};
use crate::ops::{Axis, Cell, Extent, Op, Reduction};
use crate::plan::dag::{Dag, NodeId};
use crate::plan::excerpt::reached;

/// A scalar above this power of two may be there to keep a product from vanishing.
const HARMLESS_FACTOR: f64 = 8.0;

#[derive(Debug, Default)]
pub struct Watch {
    /// The scalars and the reductions that it looks at.
    pub nodes: Vec<NodeId>,
    /// Each may refer to earlier ones by position.
    terms: Vec<Term>,
    /// The terms that must hold neither inf nor nan.
    finite: Vec<usize>,
    /// The watched nodes that must be 0.
    doubts: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Term {
    One,
    /// By their positions among the watched nodes.
    Scalar(usize),
    Matrix(usize),
    Reciprocal(usize),
    /// Numbers of any size up to those of a term.
    UpTo(usize),
    /// Sums of up to 2^`count` products.
    Times {
        operands: [usize; 2],
        count: f64,
        precision: Precision,
    },
    Plus {
        operands: [usize; 2],
        precision: Precision,
    },
    /// Nothing is known of an inverse, so the solution itself is looked at. `made` is the term that bounds `sides`.
    Solved {
        made: usize,
        sides: usize,
        solution: usize,
        precision: Precision,
    },
}

/// The exponents of the least and the greatest normal number, and the digits.
fn limits(precision: Precision) -> [f64; 3] {
    match precision {
        Precision::F32 => [f32::MIN_EXP - 1, f32::MAX_EXP - 1, f32::MANTISSA_DIGITS as i32 - 1],
        Precision::F64 => [f64::MIN_EXP - 1, f64::MAX_EXP - 1, f64::MANTISSA_DIGITS as i32 - 1],
    }
    .map(f64::from)
}

impl Watch {
    /// Adds to the DAG what must be seen in order to trust a value.
    pub fn of(dag: &mut Dag, value: NodeId) -> Watch {
        let exposed = reached(dag, value, |id| dag[id].exposure > 0);
        let mut builder = Builder { dag, watch: Watch::default(), bounds: FxHashMap::default() };
        for id in exposed {
            for (_, doubt) in builder.dag.doubts.clone().into_iter().filter(|doubt| doubt.0 == id) {
                let watched = builder.watched(doubt);
                builder.watch.doubts.push(watched);
            }
            if builder.dag.must_be_finite.contains(&id) {
                let term = builder.measure(id);
                builder.watch.finite.push(term);
            }
            if builder.dag[id].risks.regrouped {
                builder.bound(id);
            }
            if builder.dag[id].risks.ignores_zeros {
                builder.require_finite(id);
            }
        }
        builder.watch
    }

    /// Whether a guarded rule has lost too many digits.
    pub fn has_doubts(&self, seen: impl Fn(usize) -> f64) -> bool {
        self.doubts.iter().any(|&node| seen(node) != 0.0)
    }

    pub fn passes(&self, seen: impl Fn(usize) -> f64) -> bool {
        let mut extents: Vec<Extent> = Vec::with_capacity(self.terms.len());
        for term in &self.terms {
            extents.push(match *term {
                Term::One => Extent::ONE,
                Term::Scalar(node) => Extent::of(seen(node)),
                Term::Matrix(node) => Extent::unpacked(seen(node)),
                Term::Reciprocal(of) if extents[of].is_zero() => extents[of],
                Term::Reciprocal(of) => Extent { low: -extents[of].high, high: -extents[of].low, ..extents[of] },
                Term::UpTo(of) => Extent { low: f64::NEG_INFINITY, ..extents[of] },
                Term::Times { operands, count, .. } => {
                    let [a, b] = operands.map(|term| extents[term]);
                    Extent { low: a.low + b.low, high: a.high + b.high + count, ..Extent::ONE }
                }
                Term::Plus { operands, .. } => {
                    let [a, b] = operands.map(|term| extents[term]);
                    Extent { low: a.low.min(b.low), high: a.high.max(b.high) + 1.0, ..Extent::ONE }
                }
                Term::Solved { solution, .. } => extents[solution],
            });
        }
        self.finite.iter().all(|&term| extents[term].is_finite) && self.stays_in_range(&extents)
    }

    /// What vanishes on the way matters only if later factors would have brought it back among the normal numbers.
    fn stays_in_range(&self, extents: &[Extent]) -> bool {
        let mut gains = vec![0.0_f64; self.terms.len()];
        self.terms.iter().enumerate().rev().all(|(position, term)| {
            let (own, gain) = (extents[position], gains[position]);
            let mut pass_on = |operand: usize, more: f64| gains[operand] = gains[operand].max(gain + more);
            match *term {
                Term::Times { operands: [a, b], precision, .. } => {
                    for (operand, other) in [(a, b), (b, a)] {
                        let is_scalar = matches!(self.terms[other], Term::Scalar(_) | Term::Reciprocal(_));
                        let high = extents[other].high;
                        pass_on(operand, if is_scalar && high > HARMLESS_FACTOR { f64::INFINITY } else { high });
                    }
                    let [least, greatest, digits] = limits(precision);
                    own.high <= greatest && (own.low >= least || gain <= digits)
                }
                Term::Plus { operands, precision } => {
                    operands.into_iter().for_each(|operand| pass_on(operand, 0.0));
                    own.high <= limits(precision)[1]
                }
                Term::Solved { made, sides, precision, .. } => {
                    pass_on(made, f64::INFINITY);
                    let ([least, _, digits], sides) = (limits(precision), extents[sides]);
                    let has_vanished = !sides.is_zero() && own.high < least + digits;
                    !sides.is_finite || own.is_finite && !has_vanished
                }
                _ => true,
            }
        })
    }
}

struct Builder<'a> {
    dag: &'a mut Dag,
    watch: Watch,
    bounds: FxHashMap<NodeId, usize>,
}

impl Builder<'_> {
    fn push(&mut self, term: Term) -> usize {
        self.watch.terms.push(term);
        self.watch.terms.len() - 1
    }

    fn watched(&mut self, node: NodeId) -> usize {
        self.watch.nodes.iter().position(|&known| known == node).unwrap_or_else(|| {
            self.watch.nodes.push(node);
            self.watch.nodes.len() - 1
        })
    }

    /// Looks at a value, without making a matrix that the plan could do without.
    fn measure(&mut self, id: NodeId) -> usize {
        let node = &self.dag[id];
        let is_row_sum = |&user: &NodeId| {
            self.dag[user].op == Op::Reduce(Reduction::Sum, Axis::EachRow)
                && self.dag.float(self.dag[user].args[1]) == Some(0.0)
        };
        let row_sums = node.is_wide.then(|| self.dag.users(id).find(is_row_sum)).flatten();
        let term = match (&node.op, node.shape) {
            (_, None) => Term::Scalar(self.watched(id)),
            (Op::Transpose | Op::Diag | Op::Densify, _) => return self.measure(node.args[0]),
            (Op::Fill, _) => return self.measure(node.args[2]),
            (Op::Cell(Cell::Exp), _) if let Some(sums) = row_sums => Term::UpTo(self.measure(sums)),
            (op, Some(shape)) if *op == Op::OneHot || shape.element == Element::Mask => Term::One,
            _ => {
                let skip_nan = self.dag.constant(Constant::Bool(false));
                let extent = self.dag.add(Op::Reduce(Reduction::Extent, Axis::All), &[id, skip_nan]);
                Term::Matrix(self.watched(extent))
            }
        };
        self.push(term)
    }

    /// The right sides, if the node is a solve or will become one.
    fn sides_of(&self, id: NodeId) -> Option<NodeId> {
        let args = &self.dag[id].args;
        self.dag[id].op.as_solve().map(|_| 1).or_else(|| Some(1 - self.dag.side_of_inverse(id)?)).map(|side| args[side])
    }

    fn bound(&mut self, id: NodeId) -> usize {
        let (id, _) = self.dag.untransposed(id);
        if let Some(&known) = self.bounds.get(&id) {
            return known;
        }
        let term = match &self.dag[id] {
            node if node.risks.regrouped => self.derive(id),
            // A selection may have been pushed in between two products.
            node if node.exposure > 0 && matches!(node.op, Op::Select(_) | Op::Convert(_) | Op::Mirror) => {
                self.bound(node.args[0])
            }
            _ => self.measure(id),
        };
        self.bounds.insert(id, term);
        term
    }

    fn derive(&mut self, id: NodeId) -> usize {
        let (op, args) = (self.dag[id].op.clone(), self.dag[id].args.clone());
        let precision = self.dag[id].shape.map_or(Precision::F64, |shape| shape.element.precision());
        if let Some(sides) = self.sides_of(id) {
            let (made, sides, solution) = (self.bound(sides), self.measure(sides), self.measure(id));
            return self.push(Term::Solved { made, sides, solution, precision });
        }
        if let Op::Scatter(_) = op {
            // A sum that has overflowed stays inf or nan, so the few sums tell as much as their many terms would.
            let sums = self.measure(id);
            self.watch.finite.push(sums);
            return sums;
        }
        if op == Op::KronProduct {
            // Either factor may be applied first.
            let ([outer, inner, x], count) =
                ([0, 1, 2].map(|arg| self.bound(args[arg])), (self.dag.shape(args[2]).rows as f64).log2());
            let mut times = |a, b| self.push(Term::Times { operands: [a, b], count, precision });
            let [one, other] = [times(inner, x), times(outer, x)];
            times(inner, other);
            return times(outer, one);
        }
        let first = self.bound(args[0]);
        let second = if let Op::Reduce(..) = op { self.push(Term::One) } else { self.bound(args[1]) };
        let times = |second, count: f64| Term::Times { operands: [first, second], count: count.log2(), precision };
        let term = match op {
            Op::Product => times(second, self.dag.shape(args[0]).cols as f64),
            Op::Reduce(..) => {
                let results = self.dag[id].shape.map_or(1.0, |shape| shape.cells());
                times(second, self.dag.shape(args[0]).cells() / results)
            }
            Op::Cell(Cell::Multiply) => times(second, 1.0),
            Op::Cell(Cell::Divide) => times(self.push(Term::Reciprocal(second)), 1.0),
            _ => Term::Plus { operands: [first, second], precision },
        };
        self.push(term)
    }

    /// A zero can have met an inf or nan only if the operands hold one, and the result then holds a nan.
    fn require_finite(&mut self, id: NodeId) {
        let node = &self.dag[id];
        let operands: Option<Vec<_>> = node.args.iter().map(|&arg| self.dag[arg].shape).collect();
        let (Op::Product | Op::Cell(Cell::Multiply), Some(operands), Some(result)) = (&node.op, operands, node.shape)
        else {
            return;
        };
        let is_smaller = result.stored() <= operands.iter().map(|operand| operand.stored()).sum();
        for looked_at in if is_smaller || self.sides_of(id).is_some() { vec![id] } else { node.args.to_vec() } {
            let term = self.measure(looked_at);
            self.watch.finite.push(term);
        }
    }
}
