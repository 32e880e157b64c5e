//! Numbers as they are written in different countries.

use crate::formats::lines::parse_number;

/// How a file's numbers use points and commas.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marks {
    pub decimal: char,
    /// Whether the other mark may group thousands.
    pub grouped: bool,
}

/// Marks that can only group thousands.
const GROUPING_SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

impl Marks {
    pub const PLAIN: Marks = Marks { decimal: '.', grouped: false };

    #[inline]
    pub fn parse(self, cell: &str) -> Option<f64> {
        let plain = (self.decimal == '.' || !cell.contains('.')).then(|| parse_number(cell)).flatten();
        plain.or_else(|| cell.contains(|c: char| c.is_ascii_digit()).then(|| self.parse_marked(cell))?)
    }

    fn parse_marked(self, cell: &str) -> Option<f64> {
        let other = if self.decimal == '.' { ',' } else { '.' };
        let (whole, fraction) =
            cell.split_once(self.decimal).map_or((cell, None), |(whole, fraction)| (whole, Some(fraction)));
        let digits = whole.trim_start_matches(['-', '+', '−']);
        let mut groups = digits.split(|c: char| GROUPING_SPACES.contains(&c) || self.grouped && c == other);
        let first = groups.next()?;
        let is_grouped = first.len() < digits.len();
        let is_group = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
        if is_grouped
            && !((1..=3).contains(&first.len())
                && !first.starts_with('0')
                && groups.all(|group| group.len() == 3 && is_group(group)))
        {
            return None;
        }
        let mut plain = whole[..whole.len() - digits.len()].to_string();
        plain.extend(digits.chars().filter(|c| !is_grouped || c.is_ascii_digit()));
        if !is_group(first) {
            return None;
        }
        plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
        parse_number(&plain)
    }
}

/// How many ways of using the marks a cell allows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Text,
    /// It means the same either way.
    Neutral,
    /// Only with this decimal mark, and with grouping if the flag is set.
    Only(char, bool),
    /// Like `1,234`, with this mark.
    Ambiguous(char),
}

pub fn reading(cell: &str) -> Reading {
    let parse = |decimal, grouped| Marks { decimal, grouped }.parse(cell).is_some();
    match (parse('.', true), parse(',', true)) {
        (false, false) => Reading::Text,
        (true, false) => Reading::Only('.', !parse('.', false)),
        (false, true) => Reading::Only(',', !parse(',', false)),
        (true, true) => cell.chars().find(|c| ['.', ','].contains(c)).map_or(Reading::Neutral, Reading::Ambiguous),
    }
}
