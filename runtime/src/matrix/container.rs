//! Plain data of any type as the bits of a column, so that it is stored, spilled and sent as blocks are.

use std::sync::Arc;

use bytemuck::Pod;

use super::Dense;
use crate::base::Result;
use crate::memory::{Array, Held, Loan};

#[derive(Debug)]
struct Contents(Dense, usize);

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        &bytemuck::cast_slice(self.0.as_slice::<f64>())[..self.1]
    }
}

impl Dense {
    pub fn holding<T: Pod>(items: &[T]) -> Result<Dense> {
        let (bytes, mut words) = (bytemuck::cast_slice(items), Array::<f64>::scratch(size_of_val(items).div_ceil(8))?);
        let (used, rest) = bytemuck::cast_slice_mut::<_, u8>(&mut words).split_at_mut(bytes.len());
        used.copy_from_slice(bytes);
        rest.fill(0);
        Ok(Dense::column(words))
    }

    /// The first items that it is [`Dense::holding`], without a copy.
    pub fn held<T: Pod>(&self, count: usize) -> Result<Held<T>> {
        Held::lent(&(Arc::new(Contents(self.clone(), count * size_of::<T>())) as Loan))
    }
}
