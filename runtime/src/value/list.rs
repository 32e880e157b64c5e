//! A List's items, which count against the memory budget as a matrix's elements do.

use std::ops::Deref;
use std::sync::Arc;

use crate::base::Result;
use crate::memory::{self, ALLOCATION_BYTES, Reservation};
use crate::value::Value;

#[derive(Clone, Debug, Default)]
pub struct List(Arc<Items>);

#[derive(Clone, Debug, Default)]
struct Items {
    values: Vec<Value>,
    held: Reservation,
}

/// What an item takes that it does not count by itself, as matrices and Lists do.
fn footprint(item: &Value) -> usize {
    size_of::<Value>()
        + match item {
            Value::Tuple(items) => ALLOCATION_BYTES + items.iter().map(footprint).sum::<usize>(),
            Value::String(text) => ALLOCATION_BYTES + text.len(),
            Value::List(_) => 2 * ALLOCATION_BYTES + size_of::<Items>(),
            _ => 0,
        }
}

impl List {
    fn own(&mut self) -> Result<&mut Items> {
        if Arc::strong_count(&self.0) > 1 {
            memory::ensure_room(self.0.held.bytes() as f64, || format!("a copy of a List of {} items", self.len()))?;
        }
        Ok(Arc::make_mut(&mut self.0))
    }

    pub(crate) fn push(&mut self, item: Value) -> Result<()> {
        let (Items { values, held }, bytes) = (self.own()?, footprint(&item));
        memory::ensure_room(bytes as f64, || format!("going on after {} items or rounds", values.len()))?;
        held.resize(held.bytes() + bytes);
        // Most Lists stay short, and a Vec would start with room for four.
        values.reserve_exact(usize::from(values.is_empty()));
        values.push(item);
        Ok(())
    }

    pub(crate) fn set(&mut self, position: usize, item: Value) -> Result<()> {
        let Items { values, held } = self.own()?;
        let [old, new] = [&values[position], &item].map(footprint);
        memory::ensure_room(new.saturating_sub(old) as f64, || "this item".into())?;
        held.resize((held.bytes() + new).saturating_sub(old));
        values[position] = item;
        Ok(())
    }

    /// For changes that leave each item of the kind that it is.
    pub(crate) fn items_mut(&mut self) -> Result<&mut [Value]> {
        Ok(&mut self.own()?.values)
    }
}

impl From<Vec<Value>> for List {
    fn from(values: Vec<Value>) -> List {
        List(Items { held: Reservation::new(values.iter().map(footprint).sum()), values }.into())
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.values
    }
}
