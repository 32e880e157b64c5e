//! What a graph's vertices are called. Vertices are numbered in ascending order of their labels.

use crate::memory::Array;

#[derive(Debug)]
pub enum Labels {
    /// Consecutive numbers.
    CountedFrom(i64),
    Numbers(Array<i64>),
    /// Whole numbers of which some need more than an Int.
    Huge(Vec<i128>),
    Names(Vec<String>),
}

impl Labels {
    pub fn of(&self, vertex: usize) -> String {
        match self {
            Labels::CountedFrom(first) => (first + vertex as i64).to_string(),
            Labels::Numbers(numbers) => numbers[vertex].to_string(),
            Labels::Huge(numbers) => numbers[vertex].to_string(),
            Labels::Names(names) => names[vertex].clone(),
        }
    }

    /// For consecutive numbers, the result may be past the last vertex.
    pub fn find(&self, label: &str) -> Option<usize> {
        match self {
            Labels::CountedFrom(first) => label.parse::<i64>().ok()?.checked_sub(*first)?.try_into().ok(),
            Labels::Numbers(numbers) => numbers.binary_search(&label.parse().ok()?).ok(),
            Labels::Huge(numbers) => numbers.binary_search(&label.parse().ok()?).ok(),
            Labels::Names(names) => names.binary_search_by(|name| name.as_str().cmp(label)).ok(),
        }
    }
}
