//! Outputs that several tasks write at once. They write into a draft, which one rename then commits.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use marlin_compiler::facts::{Constant, Element};
use marlin_compiler::fault;
use serde::{Deserialize, Serialize};

use super::Plain;
use crate::base::{Context, Draft, Result};
use crate::formats::input::io_fault;
use crate::formats::links::Target;
use crate::formats::{self, FORMATS, Format, RowLabels, Strips, npy, output};
use crate::matrix::Matrix;
use crate::value::Value;

const PART: &str = "part-";
/// A part is named after its first row. Spark and Hadoop use fewer digits, so their parts are never taken for these.
const ROW_DIGITS: usize = 15;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Writing(Destination);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Destination {
    /// The elements start after `header` bytes.
    Npy { path: PathBuf, header: u64 },
    /// `args` are the operands of `write`.
    Folder { path: PathBuf, ending: String, args: Vec<Plain> },
}

impl Writing {
    /// The same for one part alone, which is given only its own `labels`.
    pub fn for_rows(&self, rows: Range<usize>, labels: Option<&RowLabels>) -> Writing {
        let mut own = self.clone();
        if let (Destination::Folder { args, .. }, Some(labels)) = (&mut own.0, labels) {
            args[4] = Plain::Several(rows.map(|row| Plain::One(Constant::String(labels.of(row).into()))).collect());
        }
        own
    }

    /// Writes whole rows, from the one with the number `first` on. Doing it again changes nothing.
    pub fn part(&self, context: &Context, first: usize, matrix: &Matrix) -> Result<()> {
        match &self.0 {
            Destination::Npy { path, header } => {
                let width = if matrix.element() == Element::Mask { 1 } else { matrix.element().precision().bytes() };
                let mut file = File::options().write(true).open(path).map_err(|error| {
                    io_fault(error)
                        .within("a node cannot open it")
                        .help("files must be on storage that all nodes share")
                })?;
                file.seek(SeekFrom::Start(header + (first * matrix.cols() * width) as u64)).map_err(io_fault)?;
                npy::write_elements(&mut file, &matrix.to_dense()?)?;
                file.sync_all().map_err(io_fault)
            }
            Destination::Folder { path, ending, args } => {
                let mut args: Vec<Value> = args.iter().map(Plain::value).collect();
                args[0] = (&Constant::String(
                    path.join(format!("{PART}{:0ROW_DIGITS$}.{ending}", first)).to_string_lossy().into(),
                ))
                    .into();
                formats::write_file(context, &args, matrix)
            }
        }
    }
}

pub fn write_npy(context: &Context, path: &Path, strips: &dyn Strips) -> Result<()> {
    output::replace_by_draft(context, path, |mut file, draft| {
        let header = npy::header_of(strips.shape().element, &strips.shape().size())?;
        file.write_all(&header).and_then(|()| file.sync_all()).map_err(io_fault)?;
        strips.write_in_parts(
            context,
            Writing(Destination::Npy {
                path: std::path::absolute(draft).map_err(io_fault)?,
                header: header.len() as u64,
            }),
            None,
        )
    })
}

/// The format is the one given, or that of the folder's own ending, or else NumPy's or SciPy's.
pub fn write_folder(context: &Context, args: &[Value], labels: Option<&RowLabels>, strips: &dyn Strips) -> Result<()> {
    let given = std::path::absolute(args[0].text()).map_err(io_fault)?;
    let Target::Path(target) = Target::of(&given).map_err(io_fault)? else {
        return Err(fault!("it is an open file, not a folder"));
    };
    let target = target.canonicalize().unwrap_or(target);
    let (own, packed) = formats::ending_of(&given);
    let own = Some(own.as_str()).filter(|ending| FORMATS.iter().any(|format| format.0 == *ending));
    let format = args[2].given().map(Value::text).or(own).unwrap_or(if strips.shape().sparse { "npz" } else { "npy" });
    let ending = format!("{format}{packed}");
    let is_old = target.exists();
    if is_old {
        let entries =
            fs::read_dir(&target).and_then(|entries| entries.collect::<io::Result<Vec<_>>>()).map_err(io_fault)?;
        let is_part = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let row = name.strip_prefix(PART).and_then(|rest| rest.split_once('.')).map_or("", |parts| parts.0);
            path.is_file() && row.len() == ROW_DIGITS && row.parse::<u64>().is_ok() && Format::of(path, None).is_ok()
        };
        if let Some(other) = entries.iter().find(|entry| !is_part(&entry.path())) {
            return Err(fault!("the folder holds {}, which would be lost", other.file_name().display())
                .help("a path that ends in `/` replaces the whole folder with the matrix's parts"));
        }
    }
    let (draft, ()) = Draft::beside(context.cancel, &target, |path| fs::create_dir(path)).map_err(io_fault)?;
    let (path, args) = (draft.path.clone(), args[..4].iter().chain([&Value::Nothing]).map(Plain::of).collect());
    strips.write_in_parts(context, Writing(Destination::Folder { path, ending, args }), labels)?;
    draft.commit(|draft| if is_old { exchange(draft, &target) } else { fs::rename(draft, &target) }).map_err(io_fault)
}

/// Leaves the old folder where the draft was.
fn exchange(draft: &Path, target: &Path) -> io::Result<()> {
    fs::set_permissions(draft, fs::metadata(target)?.permissions())?;
    #[cfg(target_os = "linux")]
    if rustix::fs::renameat_with(rustix::fs::CWD, draft, rustix::fs::CWD, target, rustix::fs::RenameFlags::EXCHANGE)
        .is_ok()
    {
        return Ok(());
    }
    // Network file systems cannot exchange two folders.
    let old = draft.with_extension("old");
    fs::rename(target, &old)?;
    match fs::rename(draft, target) {
        Ok(()) => fs::rename(&old, draft),
        Err(error) if fs::rename(&old, target).is_ok() => Err(error),
        Err(error) => Err(io::Error::other(format!("{error}; the old folder is now {}", old.display()))),
    }
}
