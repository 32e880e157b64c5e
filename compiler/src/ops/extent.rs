//! How small and how large a matrix's elements are, in one Float, so that an ordinary reduction can find it.

/// Powers of two that enclose the magnitudes of all finite elements other than zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    /// Infinite if there is no such element, and `high` is then minus infinity.
    pub low: f64,
    pub high: f64,
    /// Whether there is neither an inf nor a nan.
    pub is_finite: bool,
}

/// An exponent is packed as this much more, which leaves 0 for a matrix of zeros.
const BIAS: f64 = 2048.0;
const BASE: f64 = 2.0 * BIAS;

impl Extent {
    pub const ONE: Extent = Extent { low: 0.0, high: 0.0, is_finite: true };

    /// `greatest` is 0 if there is no finite element other than zero.
    pub fn between(least: f64, greatest: f64, is_finite: bool) -> Extent {
        if greatest == 0.0 {
            return Extent { low: f64::INFINITY, high: f64::NEG_INFINITY, is_finite };
        }
        let [low, high] = [least, greatest].map(|magnitude| f64::from(libm::ilogb(magnitude)));
        Extent { low, high: high + 1.0, is_finite }
    }

    pub fn of(number: f64) -> Extent {
        let magnitude = if number.is_finite() { number.abs() } else { 0.0 };
        Extent::between(magnitude, magnitude, number.is_finite())
    }

    pub fn is_zero(self) -> bool {
        self.high == f64::NEG_INFINITY
    }

    pub fn packed(self) -> f64 {
        let digits = if self.is_zero() { 0.0 } else { (self.low + BIAS) * BASE + self.high + BIAS };
        if self.is_finite { digits } else { -digits }
    }

    pub fn unpacked(packed: f64) -> Extent {
        let (digits, is_finite) = (packed.abs() as u32, packed.is_sign_positive());
        if digits == 0 {
            return Extent::between(0.0, 0.0, is_finite);
        }
        let [low, high] = [digits / BASE as u32, digits % BASE as u32].map(|digit| f64::from(digit) - BIAS);
        Extent { low, high, is_finite }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_loses_nothing() {
        for extent in
            [0.0, f64::NAN, 5e-324, f64::MAX].map(Extent::of).into_iter().chain([Extent::between(0.3, 9.0, false)])
        {
            assert_eq!(Extent::unpacked(extent.packed()), extent);
        }
        assert_eq!(Extent::between(0.3, 9.0, true), Extent { low: -2.0, high: 4.0, is_finite: true });
    }
}
