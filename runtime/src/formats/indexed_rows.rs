//! Lines such as `3:0.5,1,2`: a row's number, then its elements. Each row from 0 up must come once, in any order.

use marlin_compiler::facts::Element;
use marlin_compiler::fault;

use super::Strips;
use super::lines::{number, parse_each, whole_number};
use super::output::{Output, push_row, write_lines};
use crate::base::Result;
use crate::matrix::Dense;
use crate::memory::Array;

fn split(line: &str) -> Result<(&str, impl Iterator<Item = &str>)> {
    let (row, elements) = line.split_once(':').ok_or_else(|| fault!("the row's number and its `:` are missing"))?;
    Ok((row.trim(), elements.trim_end_matches(',').split(',').map(str::trim)))
}

pub fn read(text: &str) -> Result<Dense> {
    let Some(first) = text.split(['\n', '\r']).find(|line| !line.trim().is_empty()) else {
        return Dense::zeros(0, 0, Element::F64);
    };
    let cols = split(first.trim()).map_or(0, |(_, elements)| elements.count());
    let parts = parse_each(text, text, |(rows, values): &mut (Array<usize>, Array<f64>), line| {
        let (row, mut elements) = split(line)?;
        let before = values.len();
        rows.push(whole_number(row)?)?;
        elements.try_for_each(|element| values.push(number(element)?))?;
        match values.len() - before {
            count if count == cols => Ok(()),
            count => Err(fault!("it has {count} elements, but the first line has {cols}")),
        }
    })?;
    let count = parts.iter().map(|(rows, _)| rows.len()).sum();
    let (mut dense, mut seen) = (Dense::scratch(count, cols, Element::F64)?, vec![false; count]);
    for (&row, values) in parts.iter().flat_map(|(rows, values)| rows.iter().zip(values.chunks_exact(cols))) {
        match seen.get_mut(row).map(|seen| std::mem::replace(seen, true)) {
            Some(false) => dense.as_mut_slice::<f64>()[row * cols..][..cols].copy_from_slice(values),
            Some(true) => return Err(fault!("row {row} comes twice")),
            None => {
                return Err(fault!(
                    "it has a row {row}, but only {count} lines: rows are missing, or do not count from 0"
                ));
            }
        }
    }
    Ok(dense)
}

pub fn write(out: &mut Output, strips: &dyn Strips) -> Result<()> {
    strips.visit(0, &mut |first, matrix| {
        write_lines(out, matrix.rows(), matrix.cols(), |line, row| {
            *line += &format!("{}:", first + row);
            push_row(line, matrix, row, ',');
        })
    })
}
