//! Reads runs of an edge list's lines apart, each with the layout that the file's head shows, and unites their labels.

use std::ops::Range;

use marlin_compiler::fault;
use marlin_compiler::layout::Cluster;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::layout::{COMMENT_MARKS, Layout};
use super::parse::Numbered;
use super::{Arguments, Source, in_file, number, numbering};
use crate::base::Result;
use crate::formats::Listing;
use crate::formats::arguments::ReadOptions;
use crate::formats::cells::SAMPLE;
use crate::formats::input::{self, io_fault, is_gzip};
use crate::formats::parts::{Head, Plain, Version, line_ranges};
use crate::graph::{Labels, Repeats};
use crate::matrix::Dense;
use crate::memory::Array;
use crate::value::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EdgeReading {
    args: Vec<Plain>,
    /// Those of edges, and then any of vertices.
    pub files: Vec<Version>,
    edge_files: usize,
    /// Whether all labels are taken as text, because some part has met one that is no Int.
    keeps_spelling: bool,
    /// The marks of comments with which some part has seen a label start.
    marks: Vec<char>,
}

/// Ascending, and distinct.
#[derive(Serialize, Deserialize)]
pub enum LabelsOfPart {
    /// A header has fixed the first number and the count.
    Counted(i64, usize),
    Numbers(Vec<i64>),
    Texts(Vec<String>),
    /// Numbers that only their spelling can keep.
    Long,
}

/// The labels of all parts.
#[derive(Default)]
pub struct Union {
    counted: Option<(i64, usize)>,
    numbers: Array<i64>,
    texts: Vec<String>,
    has_long: bool,
    /// How many of the numbers or texts were distinct when they were last sorted.
    distinct: usize,
}

impl Union {
    pub fn add(&mut self, labels: LabelsOfPart) -> Result<()> {
        match labels {
            LabelsOfPart::Counted(first, count) => self.counted = Some((first, count)),
            LabelsOfPart::Numbers(numbers) => self.numbers.extend(&numbers)?,
            LabelsOfPart::Texts(texts) => self.texts.extend(texts),
            LabelsOfPart::Long => self.has_long = true,
        }
        if self.numbers.len() + self.texts.len() > 2 * self.distinct {
            self.sort();
        }
        Ok(())
    }

    fn sort(&mut self) {
        self.numbers.par_sort_unstable();
        self.numbers.dedup();
        self.texts.par_sort_unstable();
        self.texts.dedup();
        self.distinct = self.numbers.len() + self.texts.len();
    }
}

impl LabelsOfPart {
    /// The vertex that each is in the whole graph, or a number to add to the part's own.
    pub fn numbers_in(&self, all: &Labels) -> Result<Value> {
        let numbers: Vec<f64> = match (self, all) {
            (LabelsOfPart::Numbers(own), Labels::CountedFrom(first)) => {
                own.iter().map(|label| (label - first) as f64).collect()
            }
            (LabelsOfPart::Numbers(own), Labels::Numbers(all)) => {
                own.par_iter().map(|own| all.partition_point(|label| label < own) as f64).collect()
            }
            (LabelsOfPart::Texts(own), _) => {
                own.par_iter().map(|text| numbering::number_of(text, all) as f64).collect()
            }
            _ => return Ok(Value::Int(0)),
        };
        Ok(Dense::column(Array::copy_of(&numbers)?).into())
    }
}

impl EdgeReading {
    /// `None` unless all the files are regular ones. Other processes need `absolute` paths.
    pub fn of(args: &[Value], edges: &Listing, absolute: bool) -> Result<Option<EdgeReading>> {
        let vertices = args[4].given().map(|path| Listing::of(path.text())).transpose()?;
        let files: Option<Vec<_>> =
            [edges].into_iter().chain(&vertices).map(|listing| Version::all_of(listing, absolute)).collect();
        let (args, edge_files) = (args.iter().map(Plain::of).collect(), edges.files.len());
        Ok(files.map(|files| EdgeReading {
            args,
            files: files.concat(),
            edge_files,
            keeps_spelling: false,
            marks: Vec::new(),
        }))
    }

    /// Of the graph's matrix, in which an edge takes about as much as its line does.
    pub fn likely_bytes(&self) -> f64 {
        self.files.iter().map(|file| file.length as f64 * if is_gzip(&file.path) { 5.0 } else { 1.5 }).sum()
    }

    fn asking<T>(&self, work: impl FnOnce(&Arguments) -> Result<T>) -> Result<T> {
        work(&Arguments::of(&self.args.iter().map(Plain::value).collect::<Vec<_>>())?)
    }

    pub fn direction_and_repeats(&self) -> Result<(bool, Repeats)> {
        self.asking(|asked| Ok((asked.directed, asked.repeats)))
    }

    /// Works on what the first lines of a file of edges show.
    fn with_head<T>(&self, file: usize, work: impl FnOnce(&Head, &Source) -> Result<T>) -> Result<T> {
        let own = &self.files[file];
        self.asking(|asked| {
            let options = ReadOptions { encoding: asked.encoding, ..ReadOptions::default() };
            let head = in_file(&own.path, || own.with_path(|path| Head::of(path, &options)))?;
            work(&head, &asked.source(&own.path, &head.text(), self.files.len() == 1, None)?.surveyed(SAMPLE)?)
        })
    }

    /// The number of a file and a range of its bytes, for each part. A file's empty range is all of it.
    pub fn divide(&self, cluster: &Cluster) -> Result<Vec<[usize; 3]>> {
        let total: u64 = self.files.iter().map(|file| file.length).sum();
        let (wanted, mut parts) = (cluster.strip_count(self.likely_bytes(), usize::MAX) as f64, Vec::new());
        for (number, file @ Version { path, length, .. }) in self.files.iter().enumerate() {
            let (count, length) = ((wanted * *length as f64 / total as f64).round() as usize, *length as usize);
            let cut = |head: &Head, source: &Source| match head.allows_cuts() && source.layout.lines().next().is_some()
            {
                true => {
                    line_ranges(&file.source(), head.start_of(source.layout.body).min(length)..length, count, false)
                        .map_err(io_fault)
                }
                false => Ok(Vec::new()),
            };
            let mut ranges = if count > 1 && number < self.edge_files && !is_gzip(path) {
                self.with_head(number, cut)?
            } else {
                Vec::new()
            };
            ranges.extend(ranges.is_empty().then_some(0..0));
            parts.extend(ranges.into_iter().map(|range| [number, range.start, range.end]));
        }
        Ok(parts)
    }

    /// Gives edges between vertices of its own, their labels, and how many lines had an edge.
    pub fn part(&self, file: usize, range: Range<usize>) -> Result<(Numbered, LabelsOfPart, usize)> {
        let own = &self.files[file];
        let read = |source: Source| {
            let are_names = self.keeps_spelling || self.asking(|asked| Ok(asked.options.are_names))?;
            let (pieces, labels, count) = number(std::slice::from_ref(&source), are_names)?;
            self.marks.iter().try_for_each(|&mark| numbering::refuse_labels_as_comments(&source, mark, true))?;
            let labels = match labels {
                Labels::CountedFrom(first) if source.layout.matrix.is_some() => LabelsOfPart::Counted(first, count),
                Labels::CountedFrom(first) => {
                    LabelsOfPart::Numbers((0..count as i64).map(|vertex| first + vertex).collect())
                }
                Labels::Numbers(numbers) => LabelsOfPart::Numbers(numbers.to_vec()),
                Labels::Names(names) => LabelsOfPart::Texts(names),
                Labels::Huge(_) => LabelsOfPart::Long,
            };
            let edges = Numbered { pieces };
            let listed = edges.listed();
            Ok((edges, labels, listed))
        };
        if range.is_empty() {
            let bytes = in_file(&own.path, || own.with_path(input::contents))?;
            // A list of vertices is read in parts only if its labels are numbers, which no header is among.
            let edges = (file >= self.edge_files).then_some("");
            return self.asking(|asked| {
                let whole = input::decode(&bytes, asked.encoding);
                read(asked.source(&own.path, &whole, self.files.len() == 1, edges)?.surveyed(SAMPLE)?)
            });
        }
        self.with_head(file, |head, Source { path, layout, .. }| {
            let lines = |whole: &str| read(Source { path, whole, layout: Layout { body: whole, ..layout.clone() } });
            own.with_path(|path| head.with_lines(path, &range, lines))
        })
    }

    /// Gives whether the parts must be read again, with what only all their labels together show.
    pub fn learns_from(&mut self, union: &Union) -> bool {
        // Beside names, even a number is known by its spelling.
        let keeps_spelling =
            self.keeps_spelling || union.has_long || !union.numbers.is_empty() && !union.texts.is_empty();
        let starts_a_label = |mark: &char| union.texts.iter().any(|text| text.starts_with(*mark));
        let marks: Vec<char> = COMMENT_MARKS.into_iter().filter(starts_a_label).collect();
        let is_new = keeps_spelling != self.keeps_spelling || marks.len() > self.marks.len();
        (self.keeps_spelling, self.marks) = (keeps_spelling, marks);
        is_new
    }

    pub fn check_count(&self, listed: usize) -> Result<()> {
        self.with_head(0, |_, source| source.check_count(listed))
    }

    /// And their count. `None` if a look at the whole text might decide otherwise about them or the header.
    pub fn labels_of(&self, mut union: Union) -> Result<Option<(Labels, usize)>> {
        union.sort();
        if let Some((first, count)) = union.counted {
            return Ok(Some((Labels::CountedFrom(first), count)));
        }
        if union.texts.is_empty() {
            return Ok(Some((numbering::labels_of_numbers(Array::copy_of(&union.numbers)?), union.numbers.len())));
        }
        let names: Vec<&str> = union.texts.iter().map(String::as_str).collect();
        let (are_names, has_header) = self.asking(|asked| Ok((asked.options.are_names, asked.options.header)))?;
        let (has_words, is_damaged) = numbering::judge(&names, are_names);
        if is_damaged {
            return Err(fault!(
                "cannot `read_graph` {}: a few labels are not whole numbers",
                self.files[0].path.display()
            )
            .help("mend their lines, or read all labels as names with `labels = \"text\"`"));
        }
        // A line whose names come again is no header.
        let names_a_vertex = |_: &Head, Source { whole, layout, .. }: &Source| {
            let above = whole[..whole.len() - layout.body.len()].lines().filter(|line| !layout.is_comment(line));
            let mut words = above.flat_map(|line| line.split(|c: char| c.is_whitespace() || ",;|\"".contains(c)));
            Ok(has_header.is_none() && words.any(|word| names.binary_search(&word).is_ok()))
        };
        for file in 0..self.files.len() {
            if file >= self.edge_files || self.with_head(file, names_a_vertex)? {
                return Ok(None);
            }
        }
        Ok(Some(numbering::labels_of_text(&names, has_words)))
    }
}
