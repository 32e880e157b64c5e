//! Files in parts, which tasks read and write side by side.

mod folders;
mod reading;
mod text;
mod version;
mod writing;

use marlin_compiler::facts::Constant;
use serde::{Deserialize, Serialize};

pub use super::edges::{EdgeReading, LabelsOfPart, Union};
use crate::value::Value;
pub use folders::write_folder;
pub use reading::{Division, Findings, Part, Reading};
pub(super) use text::{Head, line_ranges};
pub use version::Version;
pub use writing::{Plan, Writing, write_npy};

/// An argument of `read` or `write`, in a form that can travel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Plain {
    One(Constant),
    Several(Vec<Plain>),
}

impl Plain {
    pub fn of(value: &Value) -> Plain {
        match value {
            Value::List(_) | Value::Tuple(_) => Plain::Several(value.items().iter().map(Plain::of).collect()),
            _ => Plain::One(value.constant().unwrap_or(Constant::Nothing)),
        }
    }

    pub fn value(&self) -> Value {
        match self {
            Plain::One(constant) => constant.into(),
            Plain::Several(items) => Value::Tuple(items.iter().map(Plain::value).collect()),
        }
    }
}
