//! Matrices without a precision of their own: `eye`, `one_hot`, and what is made of those, masks and scalars alone.
//!
//! They are f64, until they meet another matrix. The program then has them converted, so no later pass need know of them.

use smallvec::SmallVec;

use super::Checker;
use crate::base::facts::Element;
use crate::base::types::Type;
use crate::ops::Op;
use crate::program::ValueId;

impl Checker<'_> {
    fn element(&self, value: ValueId) -> Option<Element> {
        self.facts(value).matrix()?.element
    }

    fn has_a_precision(&self, value: ValueId) -> bool {
        self.facts(value).matrix().is_some()
            && !self.adaptable.contains(&value)
            && self.element(value) != Some(Element::Mask)
    }

    /// Gives the adaptable operands the precision of another.
    pub(super) fn adapted(&mut self, op: &Op, args: &[ValueId]) -> SmallVec<[ValueId; 4]> {
        let (deciding, mut adapted) = (op.deciding_precision(args.len()), SmallVec::from(args));
        let models = || args[deciding.clone()].iter().copied().filter(|&arg| self.has_a_precision(arg));
        let is_double = models().any(|model| self.element(model) == Some(Element::F64));
        if let Some(model) = models().next().filter(|_| !is_double) {
            for arg in &mut adapted[deciding.clone()] {
                if self.adaptable.contains(arg) {
                    *arg = self.emit_total(Op::PrecisionLike, &[*arg, model], Type::Matrix);
                }
            }
        }
        adapted
    }

    pub(super) fn note_if_adaptable(&mut self, op: &Op, args: &[ValueId], result: ValueId) {
        let is_adaptable = match op {
            Op::OneHot => true,
            Op::Cell(_) | Op::Map(_) => {
                !args[op.deciding_precision(args.len())].iter().any(|&arg| self.has_a_precision(arg))
            }
            Op::Transpose | Op::Select(_) | Op::Densify | Op::Sparsify | Op::AsColumn | Op::OrientLike | Op::Spread => {
                self.adaptable.contains(&args[0])
            }
            _ => op.calls("reshape") && self.adaptable.contains(&args[0]),
        };
        if is_adaptable && self.has_a_precision(result) {
            self.adaptable.insert(result);
        }
    }
}
