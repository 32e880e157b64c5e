//! `svd(A, k)` and `eigh(A, k)` of a matrix in blocks. The driver holds the bases, and the nodes do the products.

use marlin_compiler::blocks::{Call, Kernel, Operand, Schedule, Target};
use marlin_compiler::facts::Element;
use marlin_compiler::layout::Window;
use marlin_compiler::ops::{Axis, Op, Reduction, cost};
use marlin_compiler::plan::Work;

use super::Step;
use super::dispatch::Dispatch;
use super::tall::converted;
use crate::apply;
use crate::base::Result;
use crate::linalg::Form;
use crate::linalg::extreme_eigen::{self, outermost};
use crate::linalg::lanczos::Operator;
use crate::linalg::largest_singular::{self, leading_triples};
use crate::matrix::{Dense, Matrix};
use crate::tiles::Blocks;
use crate::value::Value;

impl Dispatch<'_> {
    pub fn largest_singular(&mut self, matrix: &Blocks, count: usize) -> Result<Value> {
        let triples = largest_singular::of_operator(self.context, matrix.size(), self.operator(matrix)?, count)?;
        leading_triples(triples, count, matrix.shape.element).map(Value::tuple)
    }

    pub fn extreme_eigen(&mut self, matrix: &Blocks, count: usize, largest: bool) -> Result<Value> {
        let pairs = extreme_eigen::of_operator(self.context, matrix.shape, self.operator(matrix)?, count, largest)?;
        outermost(pairs, count, largest, matrix.shape.element).map(Value::tuple)
    }

    fn operator<'s>(&'s mut self, matrix: &'s Blocks) -> Result<Operator<'s>> {
        let (least, most) = (self.total(matrix, Reduction::Min)?, self.total(matrix, Reduction::Max)?);
        let (driver, context) = (self.driver, self.context);
        Operator::new(
            crate::linalg::scaling::largest(&[least, most]),
            Box::new(move |form, vectors| {
                let (a, b) = (matrix.transposed_if(form == Form::Transposed), Matrix::from(Dense::from_view(vectors)?));
                let results = [Some(cost::product_shape(&a.shape, &b.shape()))];
                let (mut args, step) = (
                    [converted(&a.into(), Element::F64)?, b.into()],
                    Step { work: &Work::Apply(Op::Product), results: &results, wants_rows: false, reuse: None },
                );
                let image = match driver.run(context, step, &mut args)? {
                    Some(results) => self.gather(&results[0])?,
                    None => apply::apply(context, &Op::Product, &mut args)?.take_matrix(),
                };
                Ok(image.to_f64()?.view().to_owned())
            }),
        )
    }

    /// A reduction of all the elements.
    pub fn total(&mut self, blocks: &Blocks, reduction: Reduction) -> Result<f64> {
        let call = |(region, &node): (Window, &usize)| {
            let operands = vec![Operand::Part(0, region.clone()), Operand::Int(0)];
            Call { node, region, operands, targets: vec![Window::whole([1, 1])] }
        };
        let (kernel, calls) = (Kernel::Summarize(reduction, Axis::All), blocks.layout.iter().map(call).collect());
        Ok(self
            .make(
                Schedule { kernel, calls, results: vec![Target::scalar(self.cluster, reduction)] },
                &[blocks.clone().into()],
            )?
            .float())
    }
}
