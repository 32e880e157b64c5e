//! Writes delimited text.

use crate::base::Result;
use crate::formats::Strips;
use crate::formats::arguments::Names;
use crate::formats::cells::headings::may_number_columns;
use crate::formats::cells::records::{FORMULA_STARTS, Separator};
use crate::formats::input::io_fault;
use crate::formats::lines::parse_number;
use crate::formats::output::{Output, push_row, write_lines};
use crate::matrix::Matrix;

pub fn write(out: &mut Output, strips: &dyn Strips, separator: char, names: &Names) -> Result<()> {
    if let Some(columns) = &names.columns {
        write_lines(out, 1, 1, |line, _| {
            for (col, name) in columns.iter().enumerate() {
                line.extend((col > 0).then_some(separator));
                // The quotes tell `read` that a number is a name.
                push_text(line, name, parse_number(name).is_some());
            }
        })?;
    }
    let push_line = |line: &mut String, first: usize, matrix: &Matrix, row: usize| {
        if let Some(labels) = &names.labels {
            push_text(line, &labels.of(first + row), false);
            line.extend((matrix.cols() > 0).then_some(separator));
        }
        push_row(line, matrix, row, separator);
    };
    // How the file's first line is written depends on the second.
    let (mut opening, wanted) =
        (Vec::new(), if names.columns.is_none() && strips.shape().cols > 0 { strips.shape().rows.min(2) } else { 0 });
    strips.visit(0, &mut |first, matrix| {
        let held = matrix.rows().min(wanted - opening.len());
        for row in 0..held {
            let mut line = String::new();
            push_line(&mut line, first, matrix, row);
            opening.push(line);
        }
        if held > 0 && opening.len() == wanted {
            write_opening(out, &opening, separator)?;
        }
        write_lines(out, matrix.rows() - held, matrix.cols(), |line, row| push_line(line, first, matrix, held + row))
    })
}

/// A point in the first row keeps `read` from doubting whether `0,1,2` is a header.
fn write_opening(out: &mut Output, lines: &[String], separator: char) -> Result<()> {
    let cells: Vec<Vec<&str>> = lines.iter().map(|line| line.split(separator).collect()).collect();
    let below: Vec<&[&str]> = cells[1..].iter().map(Vec::as_slice).collect();
    let point = if may_number_columns(Separator::given(&separator.to_string()), &cells[0], &below) { ".0" } else { "" };
    writeln!(out, "{}{point}", lines[0]).map_err(io_fault)?;
    lines[1..].iter().try_for_each(|line| writeln!(out, "{line}")).map_err(io_fault)
}

/// An apostrophe keeps a spreadsheet from running text as a formula; `read` takes it off again.
fn push_text(line: &mut String, text: &str, needs_quotes: bool) {
    let is_formula = text.trim_start_matches('\'').starts_with(FORMULA_STARTS)
        && parse_number(text).is_none_or(|number| !number.is_finite());
    let guard = if is_formula { "'" } else { "" };
    if needs_quotes
        || matches!(text, "" | "NA")
        || text.starts_with('#')
        || text.contains(|c: char| c.is_whitespace() || ",;|\"".contains(c))
    {
        line.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
    } else {
        line.extend([guard, text]);
    }
}
