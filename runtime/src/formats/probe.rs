//! What can be found out about files without reading them.

use marlin_compiler::facts::Shape;

use super::arguments::ReadOptions;
use super::{Format, Listing, input, matrix_market, npy, parts};
use crate::base::Result;
use crate::storage::Source;
use crate::value::Value;

/// What `read` would give, for the formats whose header tells.
pub fn shape_in_header(args: &[Value]) -> Option<Shape> {
    let (path, options) = (&Source::at(args[0].text()), ReadOptions::of_read(args).ok()?);
    match options.format_of(path).ok().filter(|_| path.is_regular() && options.columns.is_none())? {
        Format::Npy => npy::shape(input::open(path).ok()?).ok(),
        Format::MatrixMarket => matrix_market::shape(input::open(path).ok()?).ok(),
        _ => None,
    }
}

/// The regular files that a path stands for, as they are now.
pub fn versions(path: &str) -> Result<Vec<parts::Version>> {
    let listing = Listing::if_there(path)?;
    Ok(listing.iter().flat_map(|own| &own.files).filter_map(|file| parts::Version::of(&file.source, false)).collect())
}
