//! Files with named columns: picking columns, and coding text.

use std::path::PathBuf;

use marlin_compiler::diagnostic::{Fault, closest};
use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::ops::addressable;
use marlin_compiler::units::counted;
use rustc_hash::FxHashMap;

use super::arguments::{Column, ReadOptions};
use super::in_file;
use super::lines::quoted;
use super::partitions::{Added, Partition};
use crate::base::Result;
use crate::kernels::positions::Positions;
use crate::kernels::select::{Sharing, select};
use crate::matrix::{Dense, Matrix};
use crate::memory::Array;

/// The picked columns of one file.
pub struct Table {
    pub names: Option<Vec<String>>,
    pub matrix: Matrix,
    pub coded: Vec<Coded>,
}

/// A text column whose cells, in some of the rows, hold positions in a list of names in order of appearance.
pub struct Coded {
    pub col: usize,
    pub rows: std::ops::Range<usize>,
    /// Which of the `categories` it is.
    pub category: usize,
    pub names: Vec<String>,
}

/// Gives each text its position in order of appearance.
#[derive(Default)]
pub struct Dictionary {
    positions: FxHashMap<String, usize>,
    pub names: Vec<String>,
}

impl Dictionary {
    pub fn code(&mut self, text: &str) -> Result<f64> {
        if let Some(&position) = self.positions.get(text) {
            return Ok(position as f64);
        }
        if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(garbled(text));
        }
        self.positions.insert(text.into(), self.names.len());
        self.names.push(text.into());
        Ok((self.names.len() - 1) as f64)
    }
}

fn garbled(text: &str) -> Fault {
    // Only the start of a long text is quoted.
    let before = text.chars().take_while(|&c| c != char::REPLACEMENT_CHARACTER).count();
    let shown: String = text.chars().skip(before.saturating_sub(30)).collect();
    fault!("{} is not UTF-8 text", quoted(&shown))
}

/// A column of the result.
#[derive(Clone, Copy)]
pub struct Pick {
    /// Its position in the file.
    pub source: usize,
    /// Which of the `categories` it is, if it is text.
    pub category: Option<usize>,
}

pub struct Picks {
    pub own: Vec<Pick>,
    pub added: Vec<Added>,
}

/// The columns that the options ask for, from a file with this many and from its partitions, which follow them.
/// An index is left out unless it is asked for.
pub fn picks(
    names: Option<&[String]>,
    width: usize,
    is_index: impl Fn(usize) -> bool,
    options: &ReadOptions,
) -> Result<Picks> {
    // Polars keeps a partition's column in the files as well.
    let is_new = |partition: &&Partition| names.is_none_or(|names| !names.contains(&partition.name));
    let partitions: Vec<&Partition> = options.partitions.iter().filter(is_new).collect();
    // `None` for a name that repeats.
    let mut sources: FxHashMap<&str, Option<usize>> = FxHashMap::default();
    for (source, name) in names.unwrap_or_default().iter().enumerate() {
        sources.entry(name).and_modify(|only| *only = None).or_insert(Some(source));
    }
    sources.extend(partitions.iter().enumerate().rev().map(|(number, one)| (&*one.name, Some(width + number))));
    let find = |column: &Column| match column {
        Column::Named(name) if let Some(&Some(source)) = sources.get(name) => Ok(source),
        _ => position(*column, names, width + partitions.len()),
    };
    let positions = |columns: &[Column]| columns.iter().map(find).collect::<Result<Vec<_>>>();
    let (given, categories) = (options.columns.as_deref().map(positions).transpose()?, positions(&options.categories)?);
    let is_wanted = |source: &usize| *source >= width || !is_index(*source) || categories.contains(source);
    let mut picks = Picks { own: Vec::new(), added: Vec::new() };
    for source in given.unwrap_or_else(|| (0..width + partitions.len()).filter(is_wanted).collect()) {
        let category = categories.iter().position(|&coded| coded == source);
        match source.checked_sub(width) {
            Some(number) => {
                picks.added.push(Added { partition: partitions[number].clone(), after: picks.own.len(), category })
            }
            None => picks.own.push(Pick { source, category }),
        }
    }
    Ok(picks)
}

pub fn position(column: Column, names: Option<&[String]>, width: usize) -> Result<usize> {
    match (column, names) {
        (Column::Numbered(number), _) if number < width => Ok(number),
        (Column::Numbered(number), _) => {
            Err(fault!("there is no column {number}: it has {}, counted from 0", counted(width, "column")))
        }
        (Column::Named(name), None) => {
            Err(fault!("it has no header in which to find the column `{name}`").help("pick columns by number, from 0"))
        }
        (Column::Named(name), Some(names)) => {
            match (0..names.len()).filter(|&col| names[col] == name).collect::<Vec<_>>()[..] {
                [only] => Ok(only),
                [] => {
                    let mut garbled_names = names.iter().filter(|name| name.contains(char::REPLACEMENT_CHARACTER));
                    if let Some(other) = garbled_names.next().filter(|_| !name.is_ascii()) {
                        return Err(garbled(other).within(format!("there is no column `{name}`")));
                    }
                    let listed = names.iter().take(30).map(|name| quoted(name)).collect::<Vec<_>>().join(", ");
                    let guess =
                        closest(name, names.iter().map(String::as_str)).map(|guess| format!("did you mean `{guess}`?"));
                    Err(fault!("there is no column `{name}`")
                        .help(guess.unwrap_or(format!("its columns are {listed}"))))
                }
                _ => Err(fault!("several columns are called `{name}`").help("pick one by number, from 0")),
            }
        }
    }
}

/// How a message speaks of a column.
pub fn column_title(names: Option<&[String]>, source: usize) -> String {
    names
        .map(|names| &names[source])
        .filter(|name| !name.is_empty())
        .map_or(format!("column {source}"), |name| format!("column {}", quoted(name)))
}

pub fn text_column_help(names: Option<&[String]>, source: usize) -> String {
    let name = names.map(|names| &names[source]).filter(|name| !name.is_empty());
    let argument = name.map_or(source.to_string(), |name| format!("{name:?}"));
    format!("if the whole column is text, code it with `categories = {argument}`, or leave it out with `columns =`")
}

/// From columns of true and false. A mask has no room for a missing value.
pub fn mask_unless_missing(dense: Dense) -> Result<Dense> {
    let has_gaps = dense.view::<f64>().iter().any(|cell| cell.is_nan());
    if has_gaps { Ok(dense) } else { dense.converted(Element::Mask) }
}

impl Table {
    /// From a text that has no header either, and so does not tell its width.
    pub fn without_rows(options: &ReadOptions) -> Result<Table> {
        let cols = options.columns.as_ref().map_or(0, Vec::len);
        Ok(Table { names: None, matrix: Dense::zeros(0, cols, Element::F64)?.into(), coded: Vec::new() })
    }

    /// From a format that holds only numbers.
    pub fn of_numbers(mut matrix: Matrix, options: &ReadOptions) -> Result<Table> {
        addressable(matrix.rows().max(matrix.cols()))?;
        if !options.categories.is_empty() {
            return Err(fault!("this format has no text columns to code"));
        }
        if let Some(columns) = &options.columns {
            let picks =
                columns.iter().map(|&column| position(column, None, matrix.cols())).collect::<Result<Vec<_>>>()?;
            let positions = [Positions::Range(0..matrix.rows()), Positions::Listed(Array::copy_of(&picks)?)];
            matrix = select(&matrix, positions, Sharing::LargePartsOnly)?;
        }
        Ok(Table { names: None, matrix, coded: Vec::new() })
    }
}

/// The sorted names of each of the `categories`, and the file that they come from.
pub struct Levels<'a> {
    pub source: &'a str,
    pub names: Vec<Vec<String>>,
}

pub fn sorted_levels(tables: &[(PathBuf, Table)], categories: usize) -> Vec<Vec<String>> {
    let mut levels = vec![Vec::new(); categories];
    for coded in tables.iter().flat_map(|(_, table)| &table.coded) {
        levels[coded.category].extend_from_slice(&coded.names);
    }
    for names in &mut levels {
        names.sort_unstable();
        names.dedup();
    }
    levels
}

/// Replaces each position in order of appearance by the name's position among the sorted levels.
pub fn code_categories(tables: &mut [(PathBuf, Table)], known: Option<Levels>) -> Result<()> {
    let categories =
        tables.iter().flat_map(|(_, table)| &table.coded).map(|coded| coded.category + 1).max().unwrap_or(0);
    let levels = known.unwrap_or_else(|| Levels { source: "", names: sorted_levels(tables, categories) });
    for (path, table) in tables {
        let Matrix::Dense(dense) = &mut table.matrix else { continue };
        for Coded { col, rows, category, names } in &table.coded {
            let code = |name: &String| {
                levels.names[*category]
                    .binary_search(name)
                    .map_err(|_| fault!("{} does not occur in {}", quoted(name), levels.source))
            };
            let codes: Vec<usize> = in_file(path, || names.iter().map(code).collect())?;
            for cell in dense
                .view_mut::<f64>()
                .slice_mut(ndarray::s![rows.clone(), *col])
                .iter_mut()
                .filter(|cell| !cell.is_nan())
            {
                *cell = codes[*cell as usize] as f64;
            }
        }
    }
    Ok(())
}
