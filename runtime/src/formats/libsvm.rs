//! LIBSVM's lines: a label, then `feature:value` pairs with features counted from 1.

use marlin_compiler::facts::Element;
use marlin_compiler::fault;
use marlin_compiler::ops::addressable;

use super::lines::{number, parse_each, quoted, whole_number};
use crate::Result;
use crate::matrix::{Csr, Dense, Matrix, Sparse};
use crate::memory::Array;
use crate::value::Value;

#[derive(Default)]
struct Part {
    labels: Array<f64>,
    /// Each entry's row within the part, and its column; ascending.
    positions: Array<[usize; 2]>,
    values: Array<f64>,
    pairs: Vec<(usize, f64)>,
}

#[derive(Default)]
pub struct Examples(Vec<Part>);

impl Examples {
    pub fn add(&mut self, text: &str, cols: Option<usize>) -> Result<()> {
        self.0.extend(parse_each(text, text, |part: &mut Part, line| part.add(line, cols))?);
        Ok(())
    }

    /// `(X, y)`
    pub fn finish(self, cols: Option<usize>) -> Result<Value> {
        let (mut labels, mut firsts) = (Array::default(), Vec::new());
        for part in &self.0 {
            firsts.push(labels.len());
            labels.extend(&part.labels)?;
        }
        let entries = || {
            let parts = self.0.iter().zip(&firsts);
            parts.flat_map(|(part, first)| {
                part.positions
                    .iter()
                    .zip(part.values.iter())
                    .map(move |(&[row, col], &value)| (first + row, col, value))
            })
        };
        let cols = cols.unwrap_or_else(|| entries().map(|entry| entry.1 + 1).max().unwrap_or(0));
        addressable(cols)?;
        let csr = Csr::from_sorted(labels.len(), cols, self.0.iter().map(|part| part.values.len()).sum(), entries())?;
        Ok(Value::tuple([Matrix::from(Sparse::new(csr, Element::F64)), Dense::column(labels).into()]))
    }
}

impl Part {
    fn add(&mut self, line: &str, cols: Option<usize>) -> Result<()> {
        let mut words = line.split('#').next().unwrap_or("").split_whitespace();
        let Some(label) = words.next() else { return Ok(()) };
        self.pairs.clear();
        for word in words.filter(|word| !word.starts_with("qid:")) {
            let (feature, value) =
                word.split_once(':').ok_or_else(|| fault!("{} is not a `feature:value` pair", quoted(word)))?;
            match whole_number(feature)? {
                0 => {
                    return Err(
                        fault!("it has a feature 0, but features count from 1").help("save it with `zero_based=False`")
                    );
                }
                feature if cols.is_some_and(|cols| feature > cols) => {
                    return Err(fault!("the feature {feature} is beyond `cols`"));
                }
                feature => self.pairs.push((feature - 1, number(value)?)),
            }
        }
        self.pairs.sort_by_key(|pair| pair.0);
        if let Some(twice) = self.pairs.windows(2).find(|pairs| pairs[0].0 == pairs[1].0) {
            return Err(fault!("the feature {} comes twice", twice[0].0 + 1));
        }
        for &(col, value) in &self.pairs {
            self.positions.push([self.labels.len(), col])?;
            self.values.push(value)?;
        }
        self.labels.push(number(label)?)
    }
}
