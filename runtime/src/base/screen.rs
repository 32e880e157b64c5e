//! What a notebook can show beyond printed text.

use std::fmt::Debug;

#[derive(Debug)]
pub enum Shown {
    Text(String),
    Warning(String),
    /// A matrix as it is printed, below a line with its shape.
    Table(String),
    /// The bytes of an SVG or a PNG file.
    Chart {
        is_svg: bool,
        bytes: Vec<u8>,
    },
}

pub trait Screen: Debug + Send + Sync {
    fn show(&self, shown: Shown);
}
