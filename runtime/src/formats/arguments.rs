//! The arguments of `read`, `levels` and `write`, checked.

use std::borrow::Cow;

use encoding_rs::Encoding;
use marlin_compiler::facts::Shape;
use marlin_compiler::fault;

use super::Format;
use super::partitions::Partition;
use crate::base::Result;
use crate::graph::Labels;
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Column<'a> {
    Named(&'a str),
    Numbered(usize),
}

#[derive(Clone, Default)]
pub struct ReadOptions<'a> {
    pub format: Option<&'a str>,
    pub columns: Option<Vec<Column<'a>>>,
    pub categories: Vec<Column<'a>>,
    pub levels_from: Option<&'a str>,
    pub header: Option<bool>,
    pub separator: Option<&'a str>,
    pub skip: Option<usize>,
    pub decimal: Option<char>,
    pub keeps_empty_rows: Option<bool>,
    pub encoding: Option<&'static Encoding>,
    /// Of an array in an archive, or of a sheet.
    pub name: Option<&'a str>,
    /// Those of the file that is being read.
    pub partitions: &'a [Partition],
}

pub fn count(value: &Value, argument: &str) -> Result<usize> {
    value.int().try_into().map_err(|_| fault!("`{argument}` cannot be negative, but is {}", value.int()))
}

/// A single value, or the items of a tuple or a List.
pub fn one_or_more(value: &Value) -> &[Value] {
    if let Value::Tuple(_) | Value::List(_) = value { value.items() } else { std::slice::from_ref(value) }
}

pub fn columns<'a>(value: &'a Value, argument: &str) -> Result<Vec<Column<'a>>> {
    let column = |item: &'a Value| match item {
        Value::String(name) => Ok(Column::Named(name)),
        Value::Int(_) => count(item, argument).map(Column::Numbered),
        _ => Err(fault!("`{argument}` takes a name or an Int, or a tuple or List of those")),
    };
    one_or_more(value).iter().map(column).collect()
}

pub fn encoding(value: &Value) -> Result<Option<&'static Encoding>> {
    let named = |name: &str| {
        Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
            fault!("there is no encoding `{name}`")
                .help("`encoding` takes the names used on the web, such as \"windows-1252\", \"latin1\", \"shift_jis\" or \"utf-16le\"")
        })
    };
    value.given().map(Value::text).map(named).transpose()
}

pub fn separator(value: &Value) -> Result<Option<&str>> {
    match value.given().map(Value::text) {
        Some(separator) if separator.is_empty() || separator.contains(['\n', '\r', '"']) => {
            Err(fault!("`separator` cannot be empty, or hold a quote or a line break"))
        }
        separator => Ok(separator),
    }
}

/// Whether a String argument is the first of its two choices.
fn choice(value: &Value, argument: &str, [first, second]: [&str; 2]) -> Result<Option<bool>> {
    match value.given().map(Value::text) {
        Some(text) if text != first && text != second => {
            Err(fault!("`{argument}` must be \"{first}\" or \"{second}\""))
        }
        text => Ok(text.map(|text| text == first)),
    }
}

impl<'a> ReadOptions<'a> {
    /// From the operands after the path that `read` and `levels` share.
    fn shared(args: &'a [Value]) -> Result<Self> {
        Ok(ReadOptions {
            format: args[1].given().map(Value::text),
            header: args[2].given().map(Value::holds),
            separator: separator(&args[3])?,
            skip: args[4].given().map(|skip| count(skip, "skip")).transpose()?,
            keeps_empty_rows: choice(&args[5], "empty_rows", ["keep", "skip"])?,
            ..ReadOptions::default()
        })
    }

    pub fn of_read(args: &'a [Value]) -> Result<Self> {
        let options = ReadOptions {
            columns: args[6].given().map(|value| columns(value, "columns")).transpose()?,
            categories: args[7].given().map_or(Ok(Vec::new()), |value| columns(value, "categories"))?,
            levels_from: args[8].given().map(Value::text),
            decimal: choice(&args[9], "decimal", [",", "."])?.map(|is_comma| if is_comma { ',' } else { '.' }),
            encoding: encoding(&args[10])?,
            name: args[11].given().map(Value::text),
            ..Self::shared(args)?
        };
        if options.levels_from.is_some() && options.categories.is_empty() {
            return Err(fault!("`levels_from` needs `categories` to say which columns are coded"));
        }
        Ok(options)
    }

    pub fn of_levels(args: &'a [Value]) -> Result<Self> {
        let categories = columns(&args[6], "column")?;
        if categories.len() != 1 {
            return Err(fault!("`levels` takes one column"));
        }
        Ok(ReadOptions {
            categories,
            keeps_empty_rows: Some(false),
            encoding: encoding(&args[7])?,
            name: args[8].given().map(Value::text),
            ..Self::shared(args)?
        })
    }

    /// Whether it names a column that only a header can hold.
    pub fn names_a_column(&self) -> bool {
        let is_partition = |name: &str| self.partitions.iter().any(|partition| partition.name == name);
        let mut columns = self.columns.iter().flatten().chain(&self.categories);
        columns.any(|column| matches!(column, Column::Named(name) if !is_partition(name)))
    }

    /// Whether reading takes all of a file's bytes.
    pub(super) fn needs_all_of(&self, path: &std::path::Path) -> bool {
        self.columns.is_none() || !matches!(self.format_of(path), Ok(Format::Parquet))
    }

    /// The file's format, if all the arguments that were given are meant for it.
    pub(super) fn format_of(&self, path: &std::path::Path) -> Result<Format> {
        let format = Format::of(path, self.format)?;
        let delimited = (matches!(format, Format::Delimited(_)), "delimited text");
        let text = (delimited.0 || matches!(format, Format::MatrixMarket | Format::IndexedRows), "text");
        let cells = (delimited.0 || format == Format::Workbook, "delimited text and `.xlsx` files");
        let arguments = [
            ("header", self.header.is_some(), cells),
            ("separator", self.separator.is_some(), delimited),
            ("skip", self.skip.is_some(), cells),
            ("decimal", self.decimal.is_some(), cells),
            ("encoding", self.encoding.is_some(), text),
            (
                "name",
                self.name.is_some(),
                (
                    matches!(format, Format::Npz | Format::Safetensors | Format::Workbook),
                    "`.npz`, `.safetensors` and `.xlsx` files",
                ),
            ),
        ];
        match arguments.into_iter().find(|&(_, is_given, (applies, _))| is_given && !applies) {
            Some((argument, _, (_, formats))) => Err(fault!("`{argument}` is only for {formats}")),
            None => Ok(format),
        }
    }
}

/// The text that `write` puts beside the numbers. With labels, the first of the columns names theirs.
pub struct Names<'a> {
    pub columns: Option<Vec<&'a str>>,
    pub labels: Option<RowLabels<'a>>,
}

pub enum RowLabels<'a> {
    Listed(Vec<&'a str>),
    OfGraph(&'a Labels),
}

impl RowLabels<'_> {
    pub fn of(&self, row: usize) -> Cow<'_, str> {
        match self {
            RowLabels::Listed(texts) => texts[row].into(),
            RowLabels::OfGraph(labels) => labels.of(row).into(),
        }
    }
}

impl<'a> Names<'a> {
    pub fn is_empty(&self) -> bool {
        self.columns.is_none() && self.labels.is_none()
    }

    pub fn of_write(args: &'a [Value], &Shape { rows, cols, .. }: &Shape) -> Result<Self> {
        let strings = |value: &'a Value, argument: &str, needed: usize| {
            let text = |item: &'a Value| if let Value::String(text) = item { Some(text.as_str()) } else { None };
            match one_or_more(value).iter().map(text).collect::<Option<Vec<_>>>() {
                Some(texts) if texts.len() == needed => Ok(texts),
                Some(texts) => Err(fault!("`{argument}` has {} names, but {needed} are needed", texts.len())),
                None => Err(fault!("`{argument}` takes Strings")),
            }
        };
        let labels = |labels: &'a Value| match labels {
            Value::Graph(_) | Value::Parts(_) => match labels.outline() {
                graph if graph.facts.vertices == rows => Ok(RowLabels::OfGraph(graph.labels)),
                graph => Err(fault!("`labels` has {} names, but {rows} are needed", graph.facts.vertices)),
            },
            _ => strings(labels, "labels", rows).map(RowLabels::Listed),
        };
        let labels = args[4].given().map(labels).transpose()?;
        let columns =
            args[3].given().map(|names| strings(names, "columns", cols + usize::from(labels.is_some()))).transpose()?;
        Ok(Names { columns, labels })
    }
}
