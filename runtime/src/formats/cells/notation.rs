//! How a file writes its numbers: which decimal mark, and which columns hold percentages or `True` and `False`.

use marlin_compiler::diagnostic::Fault;
use marlin_compiler::fault;

use super::numbers::{Marks, Reading, reading};
use super::records::Separator;
use super::{before_percent, is_missing, is_number, truth};
use crate::base::Result;
use crate::formats::lines::{at_line, parse_number, quoted};

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    Percent,
    /// Perhaps with a 0 or 1 where a gap was filled.
    Truth,
}

#[derive(Clone)]
pub struct Notation {
    marks: Marks,
    styles: Vec<Style>,
}

impl Notation {
    pub fn plain(columns: usize) -> Notation {
        Notation { marks: Marks::PLAIN, styles: vec![Style::Plain; columns] }
    }

    /// Whether bare numbers such as `1.5` mean what they say in every column.
    pub fn is_plain(&self) -> bool {
        self.marks.decimal == '.' && self.styles.iter().all(|&style| style == Style::Plain)
    }

    pub fn is_all_truth(&self) -> bool {
        !self.styles.is_empty() && self.styles.iter().all(|&style| style == Style::Truth)
    }

    #[inline]
    pub fn number(&self, col: usize, cell: &str) -> Option<f64> {
        match self.styles[col] {
            _ if cell.is_empty() => None,
            Style::Plain => self.marks.parse(cell),
            Style::Truth => truth(cell).map(f64::from).or_else(|| truth_as_number(cell)),
            // Going through text rounds once.
            Style::Percent => match before_percent(cell) {
                Some(number) => parse_number(&format!("{}e-2", self.marks.parse(number)?)),
                None => parse_number(cell).filter(|number| number.is_nan()),
            },
        }
    }

    /// Why a cell is no number here although it would be one elsewhere. `subject` says which cell it is.
    pub fn conflict(&self, col: usize, cell: &str, subject: &str, about_marks: &str) -> Option<Fault> {
        is_number(cell).then_some(())?;
        let unlike = |how: &str| {
            fault!("{subject} {how}, unlike the other numbers of its column")
                .help("write the whole column one way; if the first line is a header, give `header = true`")
        };
        Some(match (self.styles[col], before_percent(cell)) {
            _ if truth(cell).is_some() => unlike("is true or false"),
            (Style::Truth, _) => unlike("is neither true nor false"),
            (Style::Percent, None) => unlike("is no percentage"),
            (Style::Plain, Some(_)) => unlike("is a percentage"),
            _ => fault!(
                "{subject} uses points and commas unlike the file's other numbers, whose decimal mark is `{}`",
                self.marks.decimal
            )
            .help(about_marks),
        })
    }
}

/// `write` and NumPy spell a missing number `nan`.
fn truth_as_number(cell: &str) -> Option<f64> {
    parse_number(cell).filter(|&number| number == 0.0 || number == 1.0 || number.is_nan())
}

/// Gathers what the cells of numeric columns show of their notation. A cell that disagrees with the first of its kind
/// is reported when it is parsed.
pub struct Survey<'t> {
    has_semicolons: bool,
    settled: Option<Marks>,
    has_decimal_comma: bool,
    /// A cell such as `1,234`, and the text from its line on.
    doubt: Option<(String, &'t str)>,
    /// `None` while a column has shown nothing but 0, 1 and gaps.
    styles: Vec<Option<Style>>,
}

impl<'t> Survey<'t> {
    pub fn new(columns: usize, separator: Separator) -> Self {
        let has_semicolons = separator == Separator::Text(";");
        Survey { has_semicolons, settled: None, has_decimal_comma: false, doubt: None, styles: vec![None; columns] }
    }

    pub fn see(&mut self, col: usize, cell: &str, line: &'t str) {
        let percent = before_percent(cell);
        if self.styles[col].is_none() && !is_missing(cell) && truth_as_number(cell).is_none() {
            let unless_truth = if percent.is_some() { Style::Percent } else { Style::Plain };
            self.styles[col] = Some(truth(cell).map_or(unless_truth, |_| Style::Truth));
        }
        // An IP address is no sign that points group thousands.
        if !cell.contains(['.', ',']) || cell.parse::<std::net::Ipv4Addr>().is_ok() {
            return;
        }
        match reading(percent.unwrap_or(cell)) {
            Reading::Only(decimal, grouped) => {
                let marks = self.settled.get_or_insert(Marks { decimal, grouped });
                marks.grouped |= grouped && marks.decimal == decimal;
            }
            // Where semicolons separate cells, commas usually mark decimals, so there it is a point that is in doubt.
            Reading::Ambiguous(',') if self.has_semicolons => self.has_decimal_comma = true,
            Reading::Ambiguous(mark) if mark == ',' || self.has_semicolons => {
                self.doubt.get_or_insert_with(|| (quoted(cell), line));
            }
            _ => {}
        }
    }

    /// `whole` is the text that the lines are from.
    pub fn notation(self, whole: &str, given_decimal: Option<char>) -> Result<Notation> {
        let marks = match (given_decimal, self.settled, self.doubt) {
            (Some(decimal), ..) => Marks { decimal, grouped: true },
            // Beside numbers like 1.5, the comma in 4,000 groups thousands, unless the file is of the kind with semicolons.
            (_, Some(Marks { decimal: '.', .. }), Some(_)) if !self.has_semicolons => {
                Marks { decimal: '.', grouped: true }
            }
            (_, Some(marks), _) => marks,
            _ if self.has_decimal_comma => Marks { decimal: ',', grouped: false },
            (_, None, None) => Marks::PLAIN,
            (_, None, Some((cell, line))) => {
                return Err(at_line(fault!("the mark in {cell} may stand for decimals or for thousands"), whole, line));
            }
        };
        Ok(Notation { marks, styles: self.styles.iter().map(|style| style.unwrap_or(Style::Plain)).collect() })
    }
}

/// Whether a cell would tell a [`Survey`] that points group thousands.
pub fn groups_by_points(cell: &str) -> bool {
    let cell = cell.trim();
    cell.contains(['.', ',']) && reading(before_percent(cell).unwrap_or(cell)) == Reading::Only(',', true)
}
