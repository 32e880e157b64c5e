//! What a script is given: the files that it imports, and its params.

pub mod modules;
pub mod params;
