//! Files of matrices and graphs, and which format each has.

mod arguments;
mod cells;
mod characters;
mod coding;
mod delimited;
mod edges;
mod idx;
mod indexed_rows;
mod input;
mod libsvm;
mod lines;
mod links;
mod listing;
mod manifest;
mod matrix_market;
mod named;
mod npy;
mod npz;
mod output;
mod parquet;
mod partitions;
pub mod parts;
mod plot;
mod probe;
mod read;
mod safetensors;
mod table;
mod tree;
mod workbook;
mod write;

use std::path::Path;

use marlin_compiler::diagnostic::quoted_list;
use marlin_compiler::fault;

use crate::base::Result;
pub use arguments::RowLabels;
pub use characters::read as read_characters;
pub use edges::read as read_graph;
pub use input::io_fault;
pub use listing::{Listing, root_of};
pub use named::write_record;
pub use npy::{extent as npy_extent, header_for as npy_header_for, read_window as read_npy_window};
pub use output::replace as replace_file;
pub use plot::plot;
pub use probe::{shape_in_header, versions};
use read::{coded_and_stacked, in_file, levels_in, read_file, read_libsvm_files};
pub use read::{levels, names, read, read_libsvm, read_listed};
pub use write::{Strips, write};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    /// With the separator that `write` uses.
    Delimited(char),
    MatrixMarket,
    Npy,
    Npz,
    Safetensors,
    Parquet,
    Idx,
    IndexedRows,
    Workbook,
}

/// What may follow a text's last row. Old Windows programs end a file with Ctrl-Z.
const BLANK_AT_END: [char; 4] = [' ', '\r', '\n', '\x1a'];

/// The names for `format =`, which are also the files' endings.
const FORMATS: [(&str, Format); 12] = [
    ("csv", Format::Delimited(',')),
    ("tsv", Format::Delimited('\t')),
    ("txt", Format::Delimited(' ')),
    ("dat", Format::Delimited(' ')),
    ("mtx", Format::MatrixMarket),
    ("npy", Format::Npy),
    ("npz", Format::Npz),
    ("safetensors", Format::Safetensors),
    ("parquet", Format::Parquet),
    ("idx", Format::Idx),
    ("rows", Format::IndexedRows),
    ("xlsx", Format::Workbook),
];

/// In lower case, and without the `.gz` that is given beside it.
fn ending_of(path: &Path) -> (String, &'static str) {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let (name, packed) = name.strip_suffix(".gz").map_or((&*name, ""), |name| (name, ".gz"));
    (if name.ends_with("-ubyte") { "idx" } else { name.rsplit_once('.').map_or("", |parts| parts.1) }.into(), packed)
}

impl Format {
    fn of(path: &Path, given: Option<&str>) -> Result<Format> {
        let (ending, _) = ending_of(path);
        let ending = ending.as_str();
        let wanted = given.map_or(ending.into(), str::to_lowercase);
        FORMATS.iter().find(|format| format.0 == wanted).map(|format| format.1).ok_or_else(|| {
            let formats = format!("`format =` takes {}", quoted_list(FORMATS.map(|format| format.0)));
            match (given, ending) {
                (Some(given), _) => fault!("there is no format `{given}`").help(formats),
                (_, "xls" | "xlsb" | "ods") => {
                    fault!("this kind of spreadsheet is not supported").help("save it as `.xlsx` or CSV")
                }
                (_, "libsvm" | "svm") => fault!("this is a LIBSVM file").help("write `val (X, y) = read_libsvm(path)`"),
                _ => fault!("the file's ending does not tell its format").help(formats),
            }
        })
    }
}

/// Runs another crate's decoder, which may panic over a damaged file.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(decode))
        .unwrap_or_else(|_| Err(fault!("the file is corrupt")))
}
