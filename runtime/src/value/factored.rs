//! A factored matrix, wherever its factors are.

use std::sync::OnceLock;

use marlin_compiler::facts::Shape;

use super::Value;
use crate::linalg::Factors;
use crate::linalg::scaling::Scaling;
use crate::tiles::Panels;

#[derive(Debug)]
pub struct Factored {
    pub(crate) place: FactorPlace,
    /// The matrix, if a checkpoint may have to stand it in for the factors.
    pub(crate) original: OnceLock<Value>,
}

#[derive(Debug)]
pub enum FactorPlace {
    Here(Factors),
    /// Of the scaled matrix. Only the driver of block plans can solve with them.
    InBlocks(Shape, Scaling, Panels),
}

impl Factored {
    pub fn shape(&self) -> Shape {
        match &self.place {
            FactorPlace::Here(factors) => factors.shape(),
            FactorPlace::InBlocks(shape, ..) => *shape,
        }
    }

    pub(crate) fn here(&self) -> &Factors {
        let FactorPlace::Here(factors) = &self.place else { unreachable!("the driver solves with these") };
        factors
    }
}

impl From<FactorPlace> for Value {
    fn from(place: FactorPlace) -> Self {
        Value::Factors(Factored { place, original: OnceLock::new() }.into())
    }
}
