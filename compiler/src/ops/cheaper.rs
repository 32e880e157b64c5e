//! Cheaper forms of an element-wise operator whose second operand is a known number.

use super::Cell;

#[derive(Clone, Copy)]
pub enum Part<N> {
    Made(N),
    Number(f64),
}

/// `cell(x, number)` by way of `make`, which applies an operator. `None` if there is no cheaper form.
pub fn cheaper_form<N: Copy>(
    cell: Cell,
    x: N,
    number: f64,
    may_be_negative: bool,
    make: &mut impl FnMut(Cell, &[Part<N>]) -> Option<N>,
) -> Option<N> {
    use Part::{Made, Number};
    if cell == Cell::Divide {
        return make(Cell::Multiply, &[Made(x), Number(exact_reciprocal(number)?)]);
    }
    let is_simple = cell == Cell::Power && [1.0, 0.5, 1.5, 2.5, -1.0, -2.0, -3.0, -0.5, -1.5].contains(&number);
    (is_simple || cell.is_repeated_product(number)).then_some(())?;
    // The positive power could overflow where its reciprocal is still a number.
    if number < -1.0 {
        let reciprocal = make(Cell::Divide, &[Number(1.0), Made(x)])?;
        return match number {
            -1.5 => cheaper_form(cell, reciprocal, 1.5, may_be_negative, make),
            _ => (1..-number as u32).try_fold(reciprocal, |power, _| make(Cell::Divide, &[Made(power), Made(x)])),
        };
    }
    let whole = number.abs().floor();
    let mut power = by_squaring(x, (whole as u32).max(1), &mut |a, b| make(Cell::Multiply, &[Made(a), Made(b)]))?;
    if whole != number.abs() {
        let root = make(Cell::Sqrt, &[Made(x)])?;
        power = if whole == 0.0 { root } else { make(Cell::Multiply, &[Made(power), Made(root)])? };
    }
    if whole != number.abs() && may_be_negative {
        // Unlike roots, such powers are 0 at -0 and inf at -inf.
        let magnitude = make(Cell::Abs, &[Made(power)])?;
        let is_lowest = make(Cell::Equal, &[Made(x), Number(f64::NEG_INFINITY)])?;
        power = make(Cell::Where, &[Made(is_lowest), Number(f64::INFINITY), Made(magnitude)])?;
    }
    if number < 0.0 { make(Cell::Divide, &[Number(1.0), Made(power)]) } else { Some(power) }
}

/// Of a power of two for which it is exact, also in f32.
pub fn exact_reciprocal(number: f64) -> Option<f64> {
    (number.to_bits() << 12 == 0 && (1e-30..1e30).contains(&number.abs())).then(|| 1.0 / number)
}

/// The exponent must be positive.
#[inline]
pub fn by_squaring<N: Copy>(base: N, exponent: u32, times: &mut impl FnMut(N, N) -> Option<N>) -> Option<N> {
    (0..exponent.ilog2()).rev().try_fold(base, |power, bit| {
        let square = times(power, power)?;
        if exponent >> bit & 1 == 1 { times(square, base) } else { Some(square) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_agrees_with_the_operator_also_at_the_edges() {
        let mut make = |cell: Cell, parts: &[Part<f64>]| {
            let [a, b, c] = [0, 1, 2].map(|at| parts.get(at).map_or(0.0, |&(Part::Made(x) | Part::Number(x))| x));
            Some(cell.apply(a, b, c))
        };
        let mut found = 0;
        for (cell, halves) in [Cell::Power, Cell::Divide].into_iter().flat_map(|cell| (-9..18).map(move |n| (cell, n)))
        {
            for x in [0.0, 0.3, 1.0, 7.0, 1e-40, 1e160, 1e206, 1e300, f64::INFINITY, f64::NAN]
                .into_iter()
                .flat_map(|x| [x, -x])
            {
                let number = f64::from(halves) / 2.0;
                let Some(got) = cheaper_form(cell, x, number, x.is_sign_negative(), &mut make) else { continue };
                let wanted = if cell == Cell::Power { x.powf(number) } else { x / number };
                let agrees = got.is_nan() && wanted.is_nan() || got.to_bits().abs_diff(wanted.to_bits()) <= 4;
                assert!(agrees, "{cell:?} of {x} and {number} is {got}, not {wanted}");
                found += 1;
            }
        }
        assert_eq!(found, 25 * 20);
    }
}
