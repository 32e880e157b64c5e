//! What kernels need of f32 and f64 alike.

use std::ops::{AddAssign, Neg};

use marlin_compiler::facts::{Element, Precision};

use super::Block;

pub trait Real:
    ndarray::LinalgScalar
    + marlin_algebra::Multiply
    + bytemuck::Pod
    + Neg<Output = Self>
    + AddAssign
    + PartialOrd
    + Send
    + Sync
{
    type Block: Block<Lane = Self>;
    const ELEMENT: Element;
    const PRECISION: Precision;
    const ZERO: Self;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    /// `self * factor + addend`, in one rounding if `fused`. Without the instruction, that would be a slow call.
    fn times_plus(self, factor: Self, addend: Self, fused: bool) -> Self;
}

macro_rules! implement_real {
    ($float:ty, $name:ident) => {
        impl Real for $float {
            type Block = [$float; 64 / size_of::<$float>()];
            const ELEMENT: Element = Element::$name;
            const PRECISION: Precision = Precision::$name;
            const ZERO: Self = 0.0;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $float
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn times_plus(self, factor: Self, addend: Self, fused: bool) -> Self {
                if fused { self.mul_add(factor, addend) } else { self * factor + addend }
            }
        }
    };
}

implement_real!(f32, F32);
implement_real!(f64, F64);

/// Evaluates an expression with a type name standing for the float of a precision.
macro_rules! with_real {
    ($precision:expr, $name:ident => $body:expr) => {
        match $precision {
            marlin_compiler::facts::Precision::F32 => {
                type $name = f32;
                $body
            }
            marlin_compiler::facts::Precision::F64 => {
                type $name = f64;
                $body
            }
        }
    };
}
pub(crate) use with_real;
