//! `as_text`: the String of some Unicode numbers.

use marlin_compiler::facts::Facts;
use marlin_compiler::fault;
use marlin_compiler::ops::text::float_text;
use marlin_compiler::ops::{Derivative, Kind, Primitive};

use super::Entry;
use crate::base::Result;
use crate::kernels::positions;
use crate::value::Value;

pub static AS_TEXT: Entry = Entry::new(
    Primitive {
        name: "as_text",
        result: Kind::String,
        shape: |operands| operands.length(0).map(|_| Facts::Unknown),
        derivative: Derivative::Flat,
        ..Primitive::PLAIN
    },
    |mut call| {
        let character = |&code: &f64| {
            let found = positions::within(code, u32::MAX as usize).and_then(|code| char::from_u32(code as u32));
            found.ok_or_else(|| fault!("no character has the number {}", float_text(code)))
        };
        let text = call.only().to_f64()?.as_slice().iter().map(character).collect::<Result<String>>()?;
        Ok(Value::String(text.into()))
    },
);
