//! LIBSVM's lines: a label, then `feature:value` pairs. LIBSVM counts features from 1, and scikit-learn from 0.

use std::path::PathBuf;

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::ops::addressable;

use super::in_file;
use super::lines::{number, parse_each, quoted, whole_number};
use crate::base::Result;
use crate::matrix::{Csr, Dense, Matrix, Sparse};
use crate::memory::Array;
use crate::value::Value;

#[derive(Default)]
struct Part {
    labels: Array<f64>,
    /// Each entry's row within the part, and its feature; ascending.
    positions: Array<[usize; 2]>,
    values: Array<f64>,
    pairs: Vec<(usize, f64)>,
    has_feature_0: bool,
    last_feature: Option<usize>,
}

/// The lines of one file.
pub struct Examples {
    parts: Vec<Part>,
    /// As far as the argument or the file itself tells.
    zero_based: Option<bool>,
}

/// What scikit-learn's opening comment says.
fn stated_zero_based(text: &str) -> Option<bool> {
    let mut comments = text.lines().take_while(|line| line.starts_with('#'));
    comments.find_map(|line| match line.trim_end().strip_prefix("# Column indices are ")? {
        "zero-based" => Some(true),
        "one-based" => Some(false),
        _ => None,
    })
}

impl Examples {
    pub fn of(text: &str, zero_based: Option<bool>) -> Result<Examples> {
        let zero_based = zero_based.or_else(|| stated_zero_based(text));
        let parts = parse_each(text, text, |part: &mut Part, line| part.add(line, zero_based))?;
        Ok(Examples { zero_based: zero_based.or(parts.iter().any(|part| part.has_feature_0).then_some(true)), parts })
    }
}

/// `(X, y)` of all files. One that does not tell where its features start counts like the others.
pub fn stack(files: Vec<(PathBuf, Examples)>, given_cols: Option<usize>) -> Result<Value> {
    let any_is_zero_based = files.iter().any(|(_, examples)| examples.zero_based == Some(true));
    let (mut labels, mut placed, mut cols) = (Array::default(), Vec::new(), given_cols.unwrap_or(0));
    for (path, examples) in &files {
        let base = usize::from(!examples.zero_based.unwrap_or(any_is_zero_based));
        let last = examples.parts.iter().filter_map(|part| part.last_feature).max();
        if let Some(last) = last.filter(|last| last - base >= cols) {
            if given_cols.is_some() {
                return in_file(path, || Err(fault!("the feature {last}, counted from {base}, is beyond `cols`")));
            }
            cols = last - base + 1;
        }
        for part in &examples.parts {
            placed.push((part, labels.len(), base));
            labels.extend(&part.labels)?;
        }
    }
    addressable(cols)?;
    let entries = placed.iter().flat_map(|&(part, first, base)| {
        part.positions
            .iter()
            .zip(part.values.iter())
            .map(move |(&[row, feature], &value)| (first + row, feature - base, value))
    });
    let csr = Csr::from_sorted(labels.len(), cols, placed.iter().map(|(part, ..)| part.values.len()).sum(), entries)?;
    Ok(Value::tuple([Matrix::from(Sparse::new(csr, Element::F64)), Dense::column(labels).into()]))
}

impl Part {
    fn add(&mut self, line: &str, zero_based: Option<bool>) -> Result<()> {
        let mut words = line.split('#').next().unwrap_or("").split_whitespace();
        let Some(label) = words.next() else { return Ok(()) };
        self.pairs.clear();
        for word in words.filter(|word| !word.starts_with("qid:")) {
            let (feature, value) =
                word.split_once(':').ok_or_else(|| fault!("{} is not a `feature:value` pair", quoted(word)))?;
            self.pairs.push((whole_number(feature)?, number(value)?));
        }
        self.pairs.sort_by_key(|pair| pair.0);
        if let Some(twice) = self.pairs.windows(2).find(|pairs| pairs[0].0 == pairs[1].0) {
            return Err(fault!("the feature {} comes twice", twice[0].0));
        }
        self.has_feature_0 |= self.pairs.first().is_some_and(|pair| pair.0 == 0);
        if self.has_feature_0 && zero_based == Some(false) {
            return Err(fault!("it has a feature 0, but its features are said to count from 1")
                .help("give `zero_based = true`"));
        }
        self.last_feature = self.last_feature.max(self.pairs.last().map(|pair| pair.0));
        for &(feature, value) in &self.pairs {
            self.positions.push([self.labels.len(), feature])?;
            self.values.push(value)?;
        }
        self.labels.push(number(label)?)
    }
}
