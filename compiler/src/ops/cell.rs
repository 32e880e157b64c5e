//! Functions of single Floats. They mean the same on scalars and on each element of a matrix.

use serde::{Deserialize, Serialize};

use super::cheaper::by_squaring;

/// Truth values are 0 and 1 here, and any non-zero is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cell {
    Copy,
    Negate,
    Abs,
    Sign,
    Sqrt,
    Exp,
    Log,
    Log1p,
    Sin,
    Cos,
    Tanh,
    Floor,
    Ceil,
    Round,
    Sigmoid,
    Erf,
    Lgamma,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Expm1,
    Log2,
    Log10,
    Erfc,
    Digamma,
    IsNan,
    IsFinite,
    Not,
    Add,
    Subtract,
    Multiply,
    Divide,
    /// As `Multiply`, but a zero gives 0 even against inf and nan. Derivatives are chained with it.
    ZeroWinsMultiply,
    /// As `Divide`, but 0 for a zero above or an inf below.
    ZeroWinsDivide,
    FloorDivide,
    Remainder,
    Power,
    Atan2,
    Min,
    Max,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Where,
}

impl Cell {
    /// Each with its name or symbol in the language, in the order of declaration.
    pub const NAMES: [(Cell, &str); 52] = [
        (Self::Copy, "copy"),
        (Self::Negate, "-"),
        (Self::Abs, "abs"),
        (Self::Sign, "sign"),
        (Self::Sqrt, "sqrt"),
        (Self::Exp, "exp"),
        (Self::Log, "log"),
        (Self::Log1p, "log1p"),
        (Self::Sin, "sin"),
        (Self::Cos, "cos"),
        (Self::Tanh, "tanh"),
        (Self::Floor, "floor"),
        (Self::Ceil, "ceil"),
        (Self::Round, "round"),
        (Self::Sigmoid, "sigmoid"),
        (Self::Erf, "erf"),
        (Self::Lgamma, "lgamma"),
        (Self::Tan, "tan"),
        (Self::Asin, "asin"),
        (Self::Acos, "acos"),
        (Self::Atan, "atan"),
        (Self::Sinh, "sinh"),
        (Self::Cosh, "cosh"),
        (Self::Expm1, "expm1"),
        (Self::Log2, "log2"),
        (Self::Log10, "log10"),
        (Self::Erfc, "erfc"),
        (Self::Digamma, "digamma"),
        (Self::IsNan, "is_nan"),
        (Self::IsFinite, "is_finite"),
        (Self::Not, "!"),
        (Self::Add, "+"),
        (Self::Subtract, "-"),
        (Self::Multiply, ".*"),
        (Self::Divide, "./"),
        (Self::ZeroWinsMultiply, "times"),
        (Self::ZeroWinsDivide, "over"),
        (Self::FloorDivide, "div"),
        (Self::Remainder, "%"),
        (Self::Power, ".^"),
        (Self::Atan2, "atan2"),
        (Self::Min, "min"),
        (Self::Max, "max"),
        (Self::Equal, "=="),
        (Self::NotEqual, "!="),
        (Self::Less, "<"),
        (Self::LessOrEqual, "<="),
        (Self::Greater, ">"),
        (Self::GreaterOrEqual, ">="),
        (Self::And, "&&"),
        (Self::Or, "||"),
        (Self::Where, "where"),
    ];

    /// The whole exponents for which a power is a repeated product.
    pub const REPEATED_POWERS: std::ops::RangeInclusive<f64> = 2.0..=8.0;

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }

    pub fn arity(self) -> usize {
        match self {
            Self::Where => 3,
            _ if self as u8 >= Self::Add as u8 => 2,
            _ => 1,
        }
    }

    /// Whether the result is a truth value.
    pub fn is_predicate(self) -> bool {
        use Cell::*;
        matches!(
            self,
            IsNan | IsFinite | Not | Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual | And | Or
        )
    }

    /// Whether a sparse zero as this operand makes the result zero, whatever the other operand is.
    pub fn keeps_zeros_of(self, operand: usize) -> bool {
        use Cell::*;
        matches!((self, operand), (Multiply | ZeroWinsMultiply | And, _) | (Divide | ZeroWinsDivide, 0))
    }

    /// Whether the processor has instructions for it; the others are calls.
    pub fn is_arithmetic(self) -> bool {
        self.cost() <= 4.0
    }

    /// Whether it is a power that is defined as a few multiplications, which are ten times as fast.
    #[inline(always)]
    pub fn is_repeated_product(self, second: f64) -> bool {
        self == Cell::Power && Self::REPEATED_POWERS.contains(&second) && f64::from(second as u32) == second
    }

    /// What it takes for one element, in FLOPs of a dense product.
    pub fn flops(self) -> f64 {
        3.0 * self.cost()
    }

    /// The work for one element, in additions.
    pub fn cost(self) -> f64 {
        use Cell::*;
        match self {
            Divide | ZeroWinsDivide | Sqrt => 4.0,
            Exp | Log | Log1p | Tanh | Sigmoid | Expm1 | Log2 | Log10 | Sinh | Cosh => 20.0,
            Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Erf | Erfc => 30.0,
            Lgamma | Digamma | FloorDivide | Remainder | Power => 100.0,
            _ => 1.0,
        }
    }

    /// Operands beyond the arity are ignored.
    #[inline(always)]
    pub fn apply(self, a: f64, b: f64, c: f64) -> f64 {
        let truth = |holds: bool| if holds { 1.0 } else { 0.0 };
        let pick = |first: bool| if first { a } else { b };
        match self {
            Self::Copy => a,
            Self::Negate => -a,
            Self::Abs => a.abs(),
            Self::Sign if a > 0.0 => 1.0,
            Self::Sign if a < 0.0 => -1.0,
            Self::Sign => a,
            Self::Sqrt => a.sqrt(),
            Self::Exp => a.exp(),
            Self::Log => a.ln(),
            Self::Log1p => a.ln_1p(),
            Self::Sin => a.sin(),
            Self::Cos => a.cos(),
            Self::Tanh => a.tanh(),
            Self::Floor => a.floor(),
            Self::Ceil => a.ceil(),
            Self::Round => a.round_ties_even(),
            Self::Sigmoid => 1.0 / (1.0 + (-a).exp()),
            Self::Erf => libm::erf(a),
            Self::Lgamma => libm::lgamma(a),
            Self::Tan => a.tan(),
            Self::Asin => a.asin(),
            Self::Acos => a.acos(),
            Self::Atan => a.atan(),
            Self::Sinh => a.sinh(),
            Self::Cosh => a.cosh(),
            Self::Expm1 => a.exp_m1(),
            Self::Log2 => a.log2(),
            Self::Log10 => a.log10(),
            Self::Erfc => libm::erfc(a),
            Self::Digamma => digamma(a),
            Self::Atan2 => a.atan2(b),
            Self::IsNan => truth(a.is_nan()),
            Self::IsFinite => truth(a.abs() < f64::INFINITY),
            Self::Not => truth(a == 0.0),
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::ZeroWinsMultiply if (a == 0.0) | (b == 0.0) => 0.0,
            Self::ZeroWinsMultiply => a * b,
            Self::ZeroWinsDivide if (a == 0.0) | (b.abs() == f64::INFINITY) => 0.0,
            Self::ZeroWinsDivide => a / b,
            Self::FloorDivide => floor_divide(a, b),
            Self::Remainder => remainder(a, b),
            Self::Power if self.is_repeated_product(b) => repeated_product(a, b as u32),
            Self::Power => a.powf(b),
            Self::Min => pick(a < b || a.is_nan()),
            Self::Max => pick(a > b || a.is_nan()),
            Self::Equal => truth(a == b),
            Self::NotEqual => truth(a != b),
            Self::Less => truth(a < b),
            Self::LessOrEqual => truth(a <= b),
            Self::Greater => truth(a > b),
            Self::GreaterOrEqual => truth(a >= b),
            Self::And => truth((a != 0.0) & (b != 0.0)),
            Self::Or => truth((a != 0.0) | (b != 0.0)),
            Self::Where if a != 0.0 => b,
            Self::Where => c,
        }
    }
}

fn repeated_product(base: f64, exponent: u32) -> f64 {
    by_squaring(base, exponent, &mut |a, b| Some(a * b)).unwrap_or(base)
}

/// By reflection below 0, then in steps up to 10, and then by its asymptotic series. The poles are SciPy's.
fn digamma(x: f64) -> f64 {
    use std::f64::consts::PI;
    if x < 0.0 {
        return if x == x.floor() { f64::NAN } else { digamma(1.0 - x) - PI / (PI * (x - x.round())).tan() };
    }
    let (mut x, mut steps) = (x, 0.0);
    while x < 10.0 {
        (x, steps) = (x + 2.0, steps + (2.0 * x + 1.0) / (x * (x + 1.0)));
    }
    let series = [1.0 / 12.0, -691.0 / 32760.0, 1.0 / 132.0, -1.0 / 240.0, 1.0 / 252.0, -1.0 / 120.0, 1.0 / 12.0];
    let inverse = 1.0 / x;
    x.ln() - 0.5 * inverse - series.iter().fold(0.0, |sum, term| (sum + term) * (inverse * inverse)) - steps
}

/// The remainder with the sign of the divisor.
fn remainder(a: f64, b: f64) -> f64 {
    // Whole numbers are the usual case, and the processor divides them far faster than `fmod` does.
    let (whole_a, whole_b) = (a as i32, b as i32);
    if f64::from(whole_a) == a && f64::from(whole_b) == b && whole_b > 0 {
        return whole_a.rem_euclid(whole_b).into();
    }
    match a % b {
        0.0 => 0.0,
        rest if (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    }
}

/// The quotient that goes with [`remainder`]; `floor(a / b)` can be one too high.
fn floor_divide(a: f64, b: f64) -> f64 {
    let quotient = ((a - remainder(a, b)) / b).round();
    if quotient.is_nan() { (a / b).floor() } else { quotient }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_in_the_order_of_declaration() {
        assert!(Cell::NAMES.iter().enumerate().all(|(position, entry)| entry.0 as usize == position));
    }

    #[test]
    fn quotient_and_remainder_agree() {
        assert_eq!((floor_divide(1.0, 0.1), remainder(-7.0, 2.0), remainder(7.5, -2.0)), (9.0, 1.0, -0.5));
        assert_eq!(floor_divide(1.0, 0.0), f64::INFINITY);
    }
}
