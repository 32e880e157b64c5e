//! The one measure of cost, and the rates that turn it into seconds.

use std::iter::Sum;
use std::ops::{Add, Mul};

use serde::{Deserialize, Serialize};

use super::facts::Shape;

/// Work for one core.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effort {
    /// Arithmetic, counted in FLOPs of a dense product. Slower kinds count several times.
    pub flops: f64,
    /// Traffic to and from memory.
    pub bytes: f64,
}

impl Effort {
    pub fn arithmetic(flops: f64) -> Effort {
        Effort { flops, bytes: 0.0 }
    }

    /// Reading or writing a matrix once. Both precisions count alike, so that they get the same plans.
    pub fn pass(matrix: &Shape) -> Effort {
        Effort { flops: 0.0, bytes: 8.0 * matrix.stored() }
    }

    /// Rewrites and fusion go by this, so that they are the same on every machine.
    pub fn usual_seconds(self) -> f64 {
        Rates::USUAL.seconds(self)
    }
}

impl Add for Effort {
    type Output = Effort;

    fn add(self, other: Effort) -> Effort {
        Effort { flops: self.flops + other.flops, bytes: self.bytes + other.bytes }
    }
}

impl Mul<f64> for Effort {
    type Output = Effort;

    fn mul(self, times: f64) -> Effort {
        Effort { flops: self.flops * times, bytes: self.bytes * times }
    }
}

impl Sum for Effort {
    fn sum<I: Iterator<Item = Effort>>(parts: I) -> Effort {
        parts.fold(Effort::default(), Add::add)
    }
}

/// How fast the machines are. Only the placement of products goes by measured rates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    /// The FLOP/s of one core in a product with no sparse operand, with one, and with two.
    pub flops: [f64; 3],
    /// The bytes a second that one core reads from memory.
    pub bandwidth: f64,
    /// The bytes a second that one node can receive, and send.
    pub network: f64,
    /// To start a round of tasks and hear back from them.
    pub round_seconds: f64,
}

impl Rates {
    /// Moving one element takes as long as 30 FLOPs of a dense product.
    pub const USUAL: Rates = Rates {
        flops: [50e9, 50e9 / 6.0, 50e9 / 60.0],
        bandwidth: 8.0 * 50e9 / 30.0,
        network: 1.25e9,
        round_seconds: 1e-3,
    };

    pub fn seconds(&self, effort: Effort) -> f64 {
        effort.flops / self.flops[0] + effort.bytes / self.bandwidth
    }
}
