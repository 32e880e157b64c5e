//! Who sends which rows to whom. Each sender has its rows in the order of their receivers.

use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Exchange {
    /// For each sender, where each receiver's rows start, and then their end.
    starts: Vec<Vec<usize>>,
}

impl Exchange {
    /// From each sender's number of rows for each receiver.
    pub fn new<C: IntoIterator<Item = usize>>(counts: impl IntoIterator<Item = C>) -> Exchange {
        let starts = |counts: C| {
            let totals = counts.into_iter().scan(0, |total, count: usize| {
                *total += count;
                Some(*total)
            });
            [0].into_iter().chain(totals).collect()
        };
        Exchange { starts: counts.into_iter().map(starts).collect() }
    }

    pub fn receivers(&self) -> usize {
        self.starts.first().map_or(0, |starts| starts.len() - 1)
    }

    /// The rows that each sender has for a receiver.
    pub fn rows_for(&self, receiver: usize) -> impl Iterator<Item = Range<usize>> {
        self.starts.iter().map(move |starts| starts[receiver]..starts[receiver + 1])
    }

    /// For replies with a row for each row that was received.
    pub fn reversed(&self) -> Exchange {
        Exchange::new((0..self.receivers()).map(|receiver| self.rows_for(receiver).map(|rows| rows.len())))
    }
}
