//! The items of a tuple or a record.

use std::ops::Deref;
use std::sync::Arc;

use marlin_compiler::types::Fields;

use super::Value;

#[derive(Clone, Debug)]
pub struct Tuple {
    pub items: Arc<[Value]>,
    /// A record has its names only on its way into or out of a script.
    pub fields: Fields,
}

impl Tuple {
    pub(crate) fn with_items(&self, items: Vec<Value>) -> Tuple {
        Tuple { items: items.into(), fields: self.fields.clone() }
    }
}

impl Deref for Tuple {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.items
    }
}

impl FromIterator<Value> for Tuple {
    fn from_iter<I: IntoIterator<Item = Value>>(items: I) -> Tuple {
        Tuple { items: items.into_iter().collect(), fields: None }
    }
}

impl<T: Into<Arc<[Value]>>> From<T> for Tuple {
    fn from(items: T) -> Tuple {
        Tuple { items: items.into(), fields: None }
    }
}
