//! Sparse matrices.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use marlin_compiler::facts::Element;

use super::compress::compress;
use super::{Csr, Dense, Pattern, Real, Stored as _, ValueRoom, with_real, with_view};
use crate::base::{Result, parallel};
use crate::memory::Held;

#[derive(Clone, Debug)]
pub struct Sparse {
    stored: Arc<Stored>,
    /// Whether the stored rows are this matrix's columns.
    transposed: bool,
    element: Element,
}

#[derive(Debug)]
struct Stored {
    csr: Csr,
    /// Its transpose, made when first needed and kept, since a loop will need it again.
    flipped: OnceLock<Csr>,
    /// What a higher layer has worked out from these entries.
    derived: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl Sparse {
    /// The values must be ones that the element can hold.
    pub fn new(csr: Csr, element: Element) -> Sparse {
        Sparse {
            stored: Stored { csr, flipped: OnceLock::new(), derived: OnceLock::new() }.into(),
            transposed: false,
            element,
        }
    }

    /// Rounds the values to the element's precision.
    pub fn rounded(mut csr: Csr, element: Element) -> Result<Sparse> {
        if element == Element::F32 && !csr.values.is_narrow() {
            csr = in_single_precision(&csr)?;
        }
        Ok(Sparse::new(csr, element))
    }

    pub fn from_dense(dense: Dense) -> Result<Sparse> {
        let element = dense.element();
        Ok(Sparse::new(with_real!(element.precision(), T => compress::<T>(&dense.row_major()?))?, element))
    }

    pub fn size(&self) -> (usize, usize) {
        let pattern = &self.stored.csr.pattern;
        if self.transposed { (pattern.cols, pattern.rows) } else { (pattern.rows, pattern.cols) }
    }

    pub fn element(&self) -> Element {
        self.element
    }

    pub fn nnz(&self) -> usize {
        self.stored.csr.nnz()
    }

    pub fn is_lent(&self) -> bool {
        let Csr { pattern, values } = &self.stored.csr;
        values.is_lent()
            || pattern.columns.is_lent()
            || pattern.row_ids.iter().chain([&pattern.starts]).any(Held::is_lent)
    }

    pub fn copied(&self) -> Result<Sparse> {
        let Csr { pattern, values } = &self.stored.csr;
        let pattern = pattern.with_columns(pattern.columns.copied()?)?;
        Ok(Sparse::new(Csr::new(pattern, values.copied()?), self.element).transposed_if(self.transposed))
    }

    /// The entries as they are stored, and whether that is as this matrix's transpose.
    pub fn as_stored(&self) -> (&Csr, bool) {
        (&self.stored.csr, self.transposed)
    }

    /// A place that lasts until the entries change. All callers must ask for the same type.
    pub(crate) fn derived<T: Any + Default + Send + Sync>(&self) -> &T {
        if self.stored.derived.get().is_none() {
            let _ = self.stored.derived.set(Box::new(T::default()));
        }
        self.stored.derived.get().and_then(|derived| derived.downcast_ref()).expect("it has been set, to this type")
    }

    /// A kernel that rounds otherwise by columns must choose by this, and not by whether [`Self::by_rows`] has left
    /// a copy: a resumed run has none.
    pub fn stored_by_rows(&self) -> Option<&Csr> {
        (!self.transposed).then(|| &self.stored.csr)
    }

    pub fn by_rows(&self) -> Result<&Csr> {
        match self.stored_by_rows().or(self.stored.flipped.get()) {
            Some(ready) => Ok(ready),
            None => self.stored.csr.transposed().map(|flipped| self.stored.flipped.get_or_init(|| flipped)),
        }
    }

    pub fn transposed(self) -> Sparse {
        Sparse { transposed: !self.transposed, ..self }
    }

    pub fn transposed_if(self, transpose: bool) -> Sparse {
        if transpose { self.transposed() } else { self }
    }

    fn find(&self, row: usize, col: usize) -> Option<usize> {
        let pattern = &self.stored.csr.pattern;
        if self.transposed { pattern.find(col, row) } else { pattern.find(row, col) }
    }

    #[inline]
    pub fn get(&self, row: usize, col: usize) -> f64 {
        self.find(row, col).map_or(0.0, |entry| self.stored.csr.values.all().at(entry))
    }

    /// Sets one element, in place where nothing shares the entries. The value must suit the element.
    pub fn set(&mut self, row: usize, col: usize, value: f64) -> Result<()> {
        let found = self.find(row, col);
        if found.is_none() && value == 0.0 {
            return Ok(());
        }
        let (row, col) = if self.transposed { (col, row) } else { (row, col) };
        if let Some(stored) = Arc::get_mut(&mut self.stored)
            && let values = &mut stored.csr.values
            && !values.is_lent()
            && (!values.is_narrow() || f64::from(value as f32).to_bits() == value.to_bits())
        {
            (stored.flipped, stored.derived) = Default::default();
            if let Some(entry) = found.filter(|_| value != 0.0) {
                values.set(entry, value);
                return Ok(());
            }
            if found.is_none()
                && let Some(Pattern { row_ids: None, starts, columns, .. }) = Arc::get_mut(&mut stored.csr.pattern)
                && let (Some(starts), false) = (starts.as_own(), columns.is_lent())
            {
                let position = starts[row] + columns.all().within(starts[row]..starts[row + 1]).count_below(col);
                values.insert(position, value)?;
                columns.insert(position, col)?;
                starts[row + 1..].iter_mut().for_each(|start| *start += 1);
                return Ok(());
            }
        }
        let old = &self.stored.csr;
        let before = old.entries().take_while(|entry| (entry.0, entry.1) < (row, col));
        let after = old.entries().skip_while(|entry| (entry.0, entry.1) <= (row, col));
        let entries = before.chain([(row, col, value)]).chain(after);
        let csr = Csr::from_sorted(old.pattern.rows, old.pattern.cols, old.nnz() + 1, entries)?;
        *self = Sparse::rounded(csr, self.element)?.transposed_if(self.transposed);
        Ok(())
    }

    pub fn converted(self, element: Element) -> Result<Sparse> {
        if element != Element::F32 || self.element != Element::F64 || self.stored.csr.values.is_narrow() {
            return Ok(Sparse { element, ..self });
        }
        Ok(Sparse::new(in_single_precision(&self.stored.csr)?, element).transposed_if(self.transposed))
    }

    pub fn to_dense(&self) -> Result<Dense> {
        let ((rows, cols), csr) = (self.size(), self.by_rows()?);
        let mut dense = Dense::scratch(rows, cols, self.element).map_err(|fault| {
            fault.help("this step fills in the zeros of a sparse matrix; `sparse(A)` keeps an operand sparse")
        })?;
        with_real!(dense.precision(), T => {
            parallel::for_each_piece(dense.as_mut_slice::<T>(), parallel::rows_per_task(cols) * cols, |start, piece| {
                expand_rows(csr, start / cols, piece);
            });
        });
        Ok(dense)
    }
}

fn in_single_precision(Csr { pattern, values }: &Csr) -> Result<Csr> {
    let rounded = |entry| f64::from(values.all().at(entry) as f32);
    Csr::with_values(pattern.clone(), ValueRoom::from_fn(pattern.columns.is_narrow(), pattern.nnz(), rounded)?)
}

/// Writes whole rows, from `first_row` on, with their zeros.
pub fn expand_rows<T: Real>(csr: &Csr, first_row: usize, destination: &mut [T]) {
    let width = csr.pattern.cols;
    destination.fill(T::ZERO);
    let [first, end] = [0, destination.len() / width.max(1)].map(|row| csr.pattern.slot_from(first_row + row));
    with_view!(csr, view => for (row, cols, values) in view.rows_in(first..end) {
        let destination = &mut destination[(row - first_row) * width..][..width];
        cols.iter().zip(values).for_each(|(col, value)| destination[col.full()] = T::of(value.full()));
    })
}
