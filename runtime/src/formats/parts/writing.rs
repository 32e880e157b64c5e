//! Outputs that several tasks write at once. They write into a draft, which the driver then commits.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use marlin_compiler::facts::Element;
use serde::{Deserialize, Serialize};

use super::Plain;
use crate::base::{Context, Result};
use crate::formats::input::io_fault;
use crate::formats::write::filling;
use crate::formats::{RowLabels, Strips, manifest, npy, output};
use crate::matrix::Matrix;
use crate::storage::{self, Receipt, Upload, Uploads};
use crate::value::Value;

/// Where all the strips of a matrix go.
pub enum Plan<'a> {
    /// The elements start after `header` bytes.
    Npy { path: PathBuf, header: u64 },
    /// `args` are the operands of `write`. On S3, the parts have a mark and are uploads.
    Folder {
        path: &'a Path,
        ending: &'a str,
        args: &'a [Value],
        labels: Option<&'a RowLabels<'a>>,
        uploads: Option<(&'a str, &'a Uploads<'a>)>,
    },
}

/// Where one strip goes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Writing(Destination);

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Destination {
    Npy { path: PathBuf, header: u64 },
    Part { args: Vec<Plain>, upload: Option<Upload> },
}

impl Plan<'_> {
    pub fn has_labels(&self) -> bool {
        matches!(self, Plan::Folder { labels: Some(_), .. })
    }

    pub fn for_rows(&self, rows: Range<usize>) -> Result<Writing> {
        Ok(Writing(match *self {
            Plan::Npy { ref path, header } => Destination::Npy { path: path.clone(), header },
            Plan::Folder { path, ending, args, labels, uploads } => {
                let text = |text: &str| Value::String(text.to_string().into());
                let path = path.join(manifest::part_name(rows.start, uploads.map_or("", |own| own.0), ending));
                let own_labels = |labels: &RowLabels| Value::Tuple(rows.map(|row| text(&labels.of(row))).collect());
                let (path_text, labels) = (text(&path.to_string_lossy()), labels.map(own_labels).unwrap_or_default());
                let args = [&path_text, &Value::Nothing, &args[2], &args[3], &labels].map(Plain::of).into();
                Destination::Part { args, upload: uploads.map(|own| own.1.to(&path)).transpose().map_err(io_fault)? }
            }
        }))
    }
}

impl Writing {
    /// Writes whole rows, from the one with the number `first` on. Doing it again changes nothing.
    pub fn part(&self, context: &Context, first: usize, matrix: &Matrix) -> Result<Receipt> {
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
                file.sync_all().map(|()| Receipt::new()).map_err(io_fault)
            }
            Destination::Part { args, upload } => {
                let args: Vec<Value> = args.iter().map(Plain::value).collect();
                let fill = filling(&args, matrix)?;
                match upload {
                    Some(upload) => output::stage(context, upload, fill),
                    None => output::replace(context, args[0].text().as_ref(), fill).map(|()| Receipt::new()),
                }
            }
        }
    }
}

pub fn write_npy(context: &Context, path: &Path, strips: &dyn Strips) -> Result<()> {
    output::replace_by_draft(context, path, |mut file, draft| {
        let header = npy::header_of(strips.shape().element, &strips.shape().size())?;
        file.write_all(&header).and_then(|()| file.sync_all()).map_err(io_fault)?;
        let plan = Plan::Npy { path: storage::absolute(draft).map_err(io_fault)?, header: header.len() as u64 };
        strips.write_in_parts(context, &plan).map(drop)
    })
}
