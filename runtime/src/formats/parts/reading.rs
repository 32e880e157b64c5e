//! Divides a `read` into parts, and reads one of them.

use std::ops::Range;
use std::sync::OnceLock;

use marlin_compiler::facts::Shape;
use marlin_compiler::layout::{Cluster, Window, even_cuts, ranges};
use serde::{Deserialize, Serialize};

use super::text::{Head, line_ranges};
use super::{Plain, Version};
use crate::base::Result;
use crate::formats::arguments::ReadOptions;
use crate::formats::input::{self, io_fault, is_gzip};
use crate::formats::partitions::Partition;
use crate::formats::table::{self, Levels, Table};
use crate::formats::{self, Format, Listing, delimited, in_file, matrix_market, npy, parquet};
use crate::matrix::Matrix;
use crate::storage::{self, Source};
use crate::value::Value;

/// Of many objects, the headers of only so many are fetched to guess at the size of all.
const SAMPLED_OBJECTS: usize = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    is_libsvm: bool,
    args: Vec<Plain>,
    pub files: Vec<Version>,
    /// Those of each file.
    partitions: Vec<Vec<Partition>>,
    /// The names of each category, which all parts must code alike.
    levels: Option<Vec<Vec<String>>>,
    /// The number of entries that a Matrix Market header promises.
    promised: Option<usize>,
    /// Whether cuts keep out of quoted cells, which takes a look at the whole file.
    pub minds_quotes: bool,
    /// A generous guess at the size of the matrix.
    pub most_bytes: f64,
}

/// The number of a file, and a range of its bytes or of its row groups.
#[derive(Clone, Copy)]
pub struct Part(pub [i64; 3]);

impl Part {
    /// The call's region of the only file.
    pub const WINDOW: Part = Part([-2, 0, 0]);
    const FILES: i64 = -1;

    /// These files, in full.
    pub fn files(numbers: Range<usize>) -> Part {
        Part([Part::FILES, numbers.start as i64, numbers.end as i64])
    }
}

pub enum Division {
    Whole,
    /// Any window of the matrix can be read by itself.
    Windows(Shape),
    /// The parts' rows follow each other.
    Rows(Vec<Part>),
    /// The parts add up.
    Entries(Shape, Vec<Part>),
}

/// What a part has in it that concerns the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    names: Option<Vec<String>>,
    has_rows: bool,
    cols: usize,
    levels: Vec<Vec<String>>,
    entries: usize,
    sides: [bool; 2],
}

fn most_bytes(files: &[Version], format: Option<&str>) -> f64 {
    let bytes = |_, path: &Source| {
        Ok(match Format::of(path, format) {
            Ok(Format::Npy) => input::open(path).and_then(npy::shape).ok().map(|shape| shape.bytes()),
            Ok(Format::Parquet) => parquet::outline(path).ok().map(|(_, cells)| 8.0 * cells),
            _ => None,
        })
    };
    let mut sample: Vec<&Version> = files.iter().collect();
    if files[0].tag.is_some() {
        sample.sort_by_key(|file| std::cmp::Reverse(file.length));
        sample.truncate(SAMPLED_OBJECTS);
    }
    let sources: Vec<Source> = sample.iter().map(|file| file.source()).collect();
    let stated = storage::read_each(&sources, false, bytes).unwrap_or_else(|_| vec![None; sample.len()]);
    let guess = |(file, stated): (&&Version, Option<f64>)| {
        stated.unwrap_or(file.length as f64 * if is_gzip(&file.path) { 20.0 } else { 4.0 })
    };
    let share = sample.iter().map(|file| file.length).sum::<u64>().max(1) as f64
        / files.iter().map(|file| file.length).sum::<u64>().max(1) as f64;
    sample.iter().zip(stated).map(guess).sum::<f64>() / share
}

impl Reading {
    /// `None` unless all the files are regular ones. Other processes need `absolute` paths.
    pub fn of(is_libsvm: bool, args: &[Value], listing: &Listing, absolute: bool) -> Result<Option<Reading>> {
        let options = if is_libsvm { ReadOptions::default() } else { ReadOptions::of_read(args)? };
        let Some(files) = Version::all_of(listing, absolute) else { return Ok(None) };
        let levels =
            options.levels_from.map(|path| formats::levels_in(path, &options)).transpose()?.map(|levels| levels.names);
        Ok(Some(Reading {
            is_libsvm,
            most_bytes: most_bytes(&files, options.format),
            args: args.iter().map(Plain::of).collect(),
            files,
            partitions: listing.files.iter().map(|file| file.partitions.clone()).collect(),
            levels,
            promised: None,
            minds_quotes: false,
        }))
    }

    fn args(&self) -> Vec<Value> {
        self.args.iter().map(Plain::value).collect()
    }

    pub fn lacks_levels(&self) -> bool {
        self.levels.is_none() && ReadOptions::of_read(&self.args()).is_ok_and(|options| !options.categories.is_empty())
    }

    pub fn take_levels(&mut self, findings: &[Findings]) {
        let mut levels = findings[0].levels.clone();
        for (category, names) in levels.iter_mut().enumerate() {
            names.extend(findings[1..].iter().flat_map(|found| found.levels[category].iter().cloned()));
            names.sort_unstable();
            names.dedup();
        }
        self.levels = Some(levels);
    }

    pub fn is_consistent(&self, findings: &[Findings]) -> bool {
        // As in a whole read, a part without rows has no say beside the others.
        let any_has_rows = findings.iter().any(|found| found.has_rows);
        let counted = || findings.iter().filter(|found| found.has_rows == any_has_rows);
        let names = || counted().filter_map(|found| found.names.as_ref());
        counted().zip(counted().skip(1)).all(|(a, b)| a.cols == b.cols)
            && names().zip(names().skip(1)).all(|(a, b)| a == b)
            && self
                .promised
                .is_none_or(|promised| promised == findings.iter().map(|found| found.entries).sum::<usize>())
            && !(0..2).all(|side| findings.iter().any(|found| found.sides[side]))
    }

    pub fn divide(&mut self, cluster: &Cluster) -> Result<Division> {
        if self.is_libsvm {
            return Ok(Division::Whole);
        }
        let args = self.args();
        let options = ReadOptions::of_read(&args)?;
        let total: u64 = self.files.iter().map(|file| file.length).sum();
        let wanted = cluster.strip_count(self.most_bytes, usize::MAX) as f64;
        // Small files share a part, up to about the size of the others.
        let (mut parts, mut share_of_last) = (Vec::<Part>::new(), 0.0);
        for (number, file) in self.files.iter().enumerate() {
            let share = wanted * file.length as f64 / total.max(1) as f64;
            let options = ReadOptions { partitions: &self.partitions[number], ..options.clone() };
            let ranges = in_file(&file.path, || self.ranges_of(file, share.round() as usize, &options))?;
            match parts.last_mut() {
                _ if !ranges.is_empty() => {}
                Some(Part([Part::FILES, _, end])) if share_of_last + share / 2.0 < 1.0 => {
                    (*end, share_of_last) = (*end + 1, share_of_last + share)
                }
                _ => {
                    parts.push(Part::files(number..number + 1));
                    share_of_last = share;
                }
            }
            parts.extend(ranges.into_iter().map(|range| Part([number, range.start, range.end].map(|int| int as i64))));
        }
        let path = &self.files[0].source();
        let format = Format::of(path, options.format).ok().filter(|_| self.takes_all(&options) && !is_gzip(path));
        let shape = match format {
            Some(Format::Npy) => in_file(path, || npy::shape(input::open(path)?))?,
            Some(Format::MatrixMarket) if parts.len() > 1 => matrix_market::shape(input::open(path)?)?,
            _ => return Ok(if parts.len() > 1 { Division::Rows(parts) } else { Division::Whole }),
        };
        if shape.cells() == 0.0 {
            return Ok(Division::Whole);
        }
        if format == Some(Format::Npy) {
            return Ok(Division::Windows(shape));
        }
        self.promised = matrix_market::body_of(&Head::of(path, &options)?.text())?.1;
        Ok(if self.promised.is_some() { Division::Entries(shape, parts) } else { Division::Whole })
    }

    /// About this many ranges of a file that can be read apart, or else none.
    fn ranges_of(&self, file: &Version, count: usize, options: &ReadOptions) -> Result<Vec<Range<usize>>> {
        let path = &file.source();
        let lines = |body_start: &dyn Fn(&Head) -> Result<Option<usize>>| {
            let (head, length) = (Head::of(path, options)?, file.length as usize);
            let start = if head.allows_cuts() { body_start(&head)? } else { None };
            let cut = |start: usize| line_ranges(path, start.min(length)..length, count, self.minds_quotes);
            start.map_or(Ok(Vec::new()), cut).map_err(io_fault)
        };
        Ok(match options.format_of(path)? {
            _ if is_gzip(path) || count <= 1 => Vec::new(),
            Format::Delimited(_) => {
                lines(&|head| Ok(delimited::body_of(&head.text(), options)?.map(|body| head.start_of(body))))?
            }
            Format::MatrixMarket if self.takes_all(options) => {
                lines(&|head| Ok(Some(head.start_of(matrix_market::body_of(&head.text())?.0.trim_start()))))?
            }
            Format::Parquet => ranges(&even_cuts(0..parquet::outline(path)?.0, count)).collect(),
            _ => Vec::new(),
        })
    }

    /// Whether it reads one file as it is.
    fn takes_all(&self, options: &ReadOptions) -> bool {
        let picks = options.columns.is_some() || !options.categories.is_empty();
        self.files.len() == 1 && !picks
    }

    /// `part` holds the numbers of a [`Part`].
    pub fn part(&self, region: &Window, part: &[Value]) -> Result<(Vec<Matrix>, Findings)> {
        let args = self.args();
        if self.is_libsvm {
            let files =
                self.files.iter().map(|file| file.with_path(|path| Ok(path.clone()))).collect::<Result<Vec<_>>>()?;
            let pair = formats::read_libsvm_files(&files, &args)?;
            return Ok((pair.items().iter().map(|item| item.matrix().clone()).collect(), Findings::default()));
        }
        let (options, range) = (ReadOptions::of_read(&args)?, part[1].size()..part[2].size());
        let (is_whole, listed) = (part[0].int() == Part::FILES, OnceLock::new());
        let first = if is_whole { range.start } else { part[0].int().max(0) as usize };
        let files = &self.files[first..if is_whole { range.end } else { first + 1 }];
        let read = |path: &Source, partitions: &[Partition]| {
            let options = ReadOptions { partitions, ..options.clone() };
            let numbers = |matrix: Matrix| Table::of_numbers(matrix, &options);
            match Format::of(path, options.format)? {
                _ if part[0].int() == Part::WINDOW.0[0] => numbers(npy::read_window(path, region)?.into()),
                _ if is_whole => formats::read_file(path, &options),
                Format::Parquet => parquet::read_groups(path, range.clone(), &options),
                Format::MatrixMarket => {
                    let head = Head::of(path, &options)?;
                    let listing = head.with_lines(path, &range, |own| matrix_market::read_lines(&head.text(), own))?;
                    listed.get_or_init(|| (listing.listed, listing.sides));
                    numbers(listing.matrix)
                }
                _ => {
                    let (head, length) = (Head::of(path, &options)?, files[0].length);
                    let ends = |body: &str| [range.start == head.start_of(body), range.end as u64 == length];
                    head.with_lines(path, &range, |own| delimited::read_lines(&head.text(), own, ends, &options))
                }
            }
        };
        let table = |number: usize, fetched: &Source| {
            let (file, read) = (&files[number], |path: &Source| read(path, &self.partitions[first + number]));
            let table = in_file(fetched, || if file.tag.is_some() { read(fetched) } else { file.with_path(read) })?;
            Ok((file.path.clone(), table))
        };
        let sources: Vec<Source> = files.iter().map(Version::source).collect();
        let tables = storage::read_each(&sources, is_whole && options.needs_all_of(&sources[0]), table)?;
        let (entries, sides) = listed.into_inner().unwrap_or_default();
        // Files with rows have the say, and of those the ones with a header.
        let say = |table: &&Table| (table.matrix.rows() > 0, table.names.is_some());
        let Table { names, matrix, .. } =
            tables.iter().map(|table| &table.1).max_by_key(say).expect("a part has a file");
        let (names, has_rows, cols) = (names.clone(), matrix.rows() > 0, matrix.cols());
        let mut findings = Findings { names, has_rows, cols, levels: Vec::new(), entries, sides };
        if self.levels.is_none() {
            findings.levels = table::sorted_levels(&tables, options.categories.len());
        }
        let known = self.levels.clone().map(|names| Levels { source: options.levels_from.unwrap_or(""), names });
        Ok((vec![formats::coded_and_stacked(tables, known, &options)?], findings))
    }
}
