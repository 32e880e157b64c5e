//! Writes delimited text.

use super::records::FORMULA_STARTS;
use crate::Result;
use crate::formats::Strips;
use crate::formats::arguments::Names;
use crate::formats::lines::parse_number;
use crate::formats::output::{Output, push_row, write_lines};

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
    strips.visit(0, &mut |first, matrix| {
        write_lines(out, matrix.rows(), matrix.cols(), |line, row| {
            if let Some(labels) = &names.labels {
                push_text(line, labels[first + row], false);
                line.extend((matrix.cols() > 0).then_some(separator));
            }
            push_row(line, matrix, row, separator);
        })
    })
}

/// An apostrophe keeps a spreadsheet from running text as a formula; `read` takes it off again.
fn push_text(line: &mut String, text: &str, needs_quotes: bool) {
    let is_formula = text.trim_start_matches('\'').starts_with(FORMULA_STARTS)
        && parse_number(text).is_none_or(|number| !number.is_finite());
    let guard = if is_formula { "'" } else { "" };
    if needs_quotes
        || text.is_empty()
        || text.starts_with('#')
        || text.contains(|c: char| c.is_whitespace() || ",;|\"".contains(c))
    {
        line.extend(["\"", guard, &text.replace('"', "\"\""), "\""]);
    } else {
        line.extend([guard, text]);
    }
}
