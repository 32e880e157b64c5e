//! How pandas and R head their tables, and which columns they add of their own.

use super::is_text;
use super::records::{Cell, Separator};

/// How many columns at the left are a frame's unnamed index. pandas calls one that it has read back `Unnamed: 0`.
pub fn index_width(header: &[impl AsRef<str>]) -> usize {
    let is_unnamed = |name: &str| name.is_empty() || name.split('.').next() == Some("Unnamed: 0");
    header.iter().position(|name| !is_unnamed(name.as_ref())).unwrap_or(0)
}

/// R's `write.table` starts each row with its name in quotes, and gives that column no cell in the header.
pub fn lacks_cell_for_row_names(header: &[Cell], rows: &[&[Cell]]) -> bool {
    header.iter().all(|name| name.is_quoted)
        && rows.iter().all(|row| row.len() == header.len() + 1 && row[0].is_quoted)
        && rows.iter().any(|row| !row[header.len()].is_empty())
}

/// pandas heads columns of two levels, as from `pivot`, with each outer name repeated above its inner ones, which ascend.
pub fn may_have_second_level(header: &[Cell], next: &[Cell]) -> bool {
    let repeats = || (1..header.len()).filter(|&col| !header[col].is_empty() && *header[col] == *header[col - 1]);
    let number = |col: usize| next.get(col)?.parse::<f64>().ok();
    repeats().next().is_some() && repeats().all(|col| number(col - 1).zip(number(col)).is_some_and(|(a, b)| a < b))
}

/// What a first line is, as far as it shows.
#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Header,
    InDoubt,
    Unknown,
}

/// Judges a first line by whether it leaves its corner empty above an index, as in `,0` or `,2023,2024`.
pub fn by_corner(first: &[Cell], rows: &[&[Cell]]) -> Verdict {
    let names = &first[first.iter().position(|cell| !cell.is_empty()).unwrap_or(0)..];
    let has_corner = names.len() < first.len() && names.iter().all(|name| !name.is_empty());
    if !has_corner || rows.iter().any(|row| row[0].is_empty()) {
        return Verdict::Unknown;
    }
    let start = rows.first().map_or(Some(0), |row| row[0].parse::<u32>().ok());
    let is_counted = start.is_some_and(|start| counts_from(start, rows.iter().map(|row| &row[0])));
    let are_names = counts_from(0, names) || names.iter().any(|name| is_text(name));
    let is_index = is_counted && rows.len() > 1 && start <= Some(1) || rows.iter().all(|row| is_text(&row[0]));
    match (are_names, is_counted) {
        (true, true) => Verdict::Header,
        _ if are_names || is_index && !rows.is_empty() => Verdict::InDoubt,
        _ => Verdict::Unknown,
    }
}

fn counts_from<'a, T: AsRef<str> + 'a>(start: u32, cells: impl IntoIterator<Item = &'a T>) -> bool {
    cells.into_iter().zip(u64::from(start)..).all(|(cell, number)| cell.as_ref() == number.to_string())
}

/// A first line that counts up to this many is more likely a header than a row of whole numbers.
const LONG_COUNT: usize = 5;
/// This many rows show the range of a column.
const TELLING_ROWS: usize = 10;

/// Whether a first line may be the `0,1,2` with which pandas heads columns that have no names.
pub fn may_number_columns<T: AsRef<str>>(separator: Separator, first: &[T], rows: &[&[T]]) -> bool {
    let is_whole = |cell: &T| cell.as_ref().parse::<i64>().is_ok();
    let is_far_above = |col: usize| {
        let numbers = || rows.iter().filter_map(|row| row.get(col)?.as_ref().parse::<i64>().ok()).map(i128::from);
        numbers().min().zip(numbers().max()).is_some_and(|(least, most)| 2 * (least - col as i128 - 2) > most - least)
    };
    let is_unlike_first = |row: &&[T]| {
        !row.iter().all(is_whole)
            || first.len() >= LONG_COUNT && !counts_from(first.len() as u32, *row)
            || rows.len() >= TELLING_ROWS && (0..first.len()).all(is_far_above)
    };
    // In a column of fractions, pandas writes a whole number as `1.0`.
    let is_mixed = |col: usize| {
        let cells = || rows.iter().filter_map(|row| row.get(col));
        cells().any(is_whole) && cells().any(|cell| cell.as_ref().contains('.') && !is_text(cell.as_ref()))
    };
    separator != Separator::Spaces
        && counts_from(0, first)
        && rows
            .iter()
            .copied()
            .find(|row| row.iter().all(|cell| !cell.as_ref().is_empty()))
            .is_some_and(|row| is_unlike_first(&row))
        && !(0..first.len()).any(is_mixed)
}
