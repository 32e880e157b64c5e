//! Arithmetic on Ints. A Bool takes part as 0 or 1.

use serde::{Deserialize, Serialize};

use super::Cell;
use super::text::float_text;
use crate::base::diagnostic::Fault;
use crate::fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum IntOp {
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    Remainder,
    Power,
    Min,
    Max,
    /// Advances a loop's counter; it stops at the largest or smallest Int, which is past any end.
    Advance,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl IntOp {
    const TWINS: [(IntOp, Cell); 14] = [
        (Self::Add, Cell::Add),
        (Self::Subtract, Cell::Subtract),
        (Self::Multiply, Cell::Multiply),
        (Self::FloorDivide, Cell::FloorDivide),
        (Self::Remainder, Cell::Remainder),
        (Self::Power, Cell::Power),
        (Self::Min, Cell::Min),
        (Self::Max, Cell::Max),
        (Self::Equal, Cell::Equal),
        (Self::NotEqual, Cell::NotEqual),
        (Self::Less, Cell::Less),
        (Self::LessOrEqual, Cell::LessOrEqual),
        (Self::Greater, Cell::Greater),
        (Self::GreaterOrEqual, Cell::GreaterOrEqual),
    ];

    /// The operator that does on Ints what `cell` does on Floats.
    pub fn like(cell: Cell) -> Option<IntOp> {
        Self::TWINS.iter().find(|twins| twins.1 == cell).map(|twins| twins.0)
    }

    /// The operator that does the same on Floats.
    pub fn on_floats(self) -> Cell {
        Self::TWINS.iter().find(|twins| twins.0 == self).map_or(Cell::Add, |twins| twins.1)
    }

    pub fn is_comparison(self) -> bool {
        self as u8 >= Self::Equal as u8
    }

    pub fn can_fail(self) -> bool {
        self as u8 <= Self::Power as u8
    }

    /// `None` on overflow or division by zero; [`IntOp::fault`] then says which.
    #[inline(always)]
    pub fn apply(self, a: i64, b: i64) -> Option<i64> {
        let rounds_down = |rest: i64| rest != 0 && (rest < 0) != (b < 0);
        Some(match self {
            Self::Add => a.checked_add(b)?,
            Self::Subtract => a.checked_sub(b)?,
            Self::Multiply => a.checked_mul(b)?,
            Self::FloorDivide => a.checked_div(b)? - i64::from(rounds_down(a % b)),
            Self::Remainder if b == -1 => 0,
            Self::Remainder => a.checked_rem(b)? + if rounds_down(a % b) { b } else { 0 },
            Self::Power => a.checked_pow(b.try_into().ok()?)?,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::Advance => a.saturating_add(b),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::Greater => (a > b).into(),
            Self::GreaterOrEqual => (a >= b).into(),
        })
    }

    #[cold]
    pub fn fault(self, a: i64, b: i64) -> Fault {
        let formula = match self {
            Self::FloorDivide => format!("div({a}, {b})"),
            _ => format!("{a} {} {b}", self.on_floats().name().trim_start_matches('.')),
        };
        if b == 0 {
            return fault!("division by zero in {formula}");
        }
        fault!("Int overflow: {formula} does not fit in 64 bits").help("compute with Floats: `float(x)`, or `1.0`")
    }
}

/// Truncates towards zero.
#[inline]
pub fn to_int(value: f64) -> Result<i64, Fault> {
    if (i64::MIN as f64..i64::MAX as f64).contains(&value) {
        Ok(value as i64)
    } else {
        Err(fault!("{} cannot become an Int", float_text(value)))
    }
}

#[inline]
pub fn to_index(value: f64) -> Result<i64, Fault> {
    let whole = value as i64;
    if whole as f64 == value {
        Ok(whole)
    } else {
        Err(fault!("the index {} is not a whole number", float_text(value))
            .help_if(value.is_finite(), "round it with `floor`, or divide with `div(a, b)`"))
    }
}
