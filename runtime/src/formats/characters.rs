//! A text as the Unicode numbers of its characters.

use marlin_compiler::fault;

use super::{arguments, in_file, input};
use crate::base::Result;
use crate::matrix::Dense;
use crate::memory::Array;
use crate::storage::Source;
use crate::value::Value;

/// `(path, encoding)`
pub fn read(args: &[Value]) -> Result<Dense> {
    let (path, encoding) = (&Source::at(args[0].text()), arguments::encoding(&args[1])?);
    let codes = |text: &str| {
        input::expect_text(text)?;
        if let Some(line) = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(input::minding_encoding(fault!(
                "line {} has a character that cannot be decoded: `�`",
                line + 1
            )));
        }
        let characters = || text.split("\r\n").flat_map(|part| ['\n'].into_iter().chain(part.chars())).skip(1);
        Array::collect(characters().count(), characters().map(|character| u32::from(character).into()))
    };
    in_file(path, || input::with_text(path, encoding, codes)).map(Dense::column)
}
