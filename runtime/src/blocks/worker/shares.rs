//! Merges the shares of a result, in the order in which they are given.

use marlin_compiler::blocks::Merge;
use marlin_compiler::facts::Element;
use marlin_compiler::ops::Reduction;
use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::kernels::product::add_to;
use crate::kernels::sparse;
use crate::kernels::summary::Summary;
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

pub struct Slot {
    merge: Option<Merge>,
    /// Only sparse shares wait to be merged, since each sum of those is built anew.
    shares: Vec<Matrix>,
}

impl Slot {
    pub fn new(merge: Option<Merge>) -> Slot {
        Slot { merge, shares: Vec::new() }
    }

    pub fn dense_total(&mut self) -> Option<&mut Dense> {
        if let Some(Matrix::Dense(total)) = self.shares.first_mut() { Some(total) } else { None }
    }

    pub fn add(&mut self, share: Matrix) -> Result<()> {
        match (self.merge, self.dense_total(), share) {
            (Some(Merge::Add), Some(total), Matrix::Dense(share)) => add_to(total, share)?,
            (Some(Merge::Summaries(reduction)), Some(total), Matrix::Dense(share)) => {
                total.make_own()?;
                let totals: &mut [Summary] = bytemuck::cast_slice_mut(total.as_mut_slice::<f64>());
                let pairs = totals.iter_mut().zip(bytemuck::cast_slice(share.as_slice::<f64>()));
                pairs.for_each(|(total, share)| total.merge_placed(reduction, *share));
            }
            (.., share) => self.shares.push(share),
        }
        Ok(())
    }

    pub fn total(mut self) -> Result<Matrix> {
        match self.shares.len() {
            // Its call was not needed this time.
            0 => Ok(Dense::zeros(0, 0, Element::F64)?.into()),
            1 => Ok(self.shares.remove(0)),
            _ => Ok(sparse::sum(&self.shares)?.into()),
        }
    }
}

/// Turns merged summaries into the numbers that they stand for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Finish {
    pub reduction: Reduction,
    pub size: [usize; 2],
    pub element: Element,
}

impl Finish {
    pub fn apply(&self, summaries: &Matrix) -> Result<Matrix> {
        let numbers = summaries.to_f64()?;
        let summaries: &[Summary] = bytemuck::cast_slice(numbers.as_slice::<f64>());
        let results = Array::collect(summaries.len(), summaries.iter().map(|summary| summary.finish(self.reduction)))?;
        Ok(Dense::from_array(self.size[0], self.size[1], results).converted(self.element)?.into())
    }
}
