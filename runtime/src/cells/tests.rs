use marlin_compiler::facts::Element;
use marlin_compiler::ops::{Cell, Formula, FormulaOutput, Term};
use rand::{Rng, SeedableRng};

use super::{Kernel, Mode, loops};
use crate::matrix::Real;
use crate::simd::Level;
use crate::simd::math::Elementary;

#[rustfmt::skip]
const EDGES: [f64; 30] = [
    0.0, f64::NAN, f64::INFINITY, f64::MAX, f64::MIN_POSITIVE, 5e-324, 1e-310, 1e-300, 1e-45, 1e-40, 1.1754944e-38,
    3.4028235e38, 1e-20, 1e-8, 0.5, 1.0, 1.5, 2.5, 0.9999999999999999, 1.0000000000000002, 9.01, 19.06, 20.0,
    87.4, 88.72, 103.9, 708.4, 709.78, 709.79, 745.13,
];

fn edges() -> impl Iterator<Item = f64> {
    EDGES.into_iter().flat_map(|edge| [edge, -edge])
}

/// Edge cases, every magnitude, and dense samples of the ranges where the functions curve.
fn arguments() -> Vec<f64> {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(1);
    let mut all: Vec<f64> = edges().collect();
    for _ in 0..std::env::var("MARLIN_SAMPLES").map_or(50_000, |count| count.parse().unwrap()) {
        all.extend([f64::from_bits(random.random()), f32::from_bits(random.random()).into()]);
        all.extend([1e-3, 1.0, 2.0, 25.0, 110.0, 760.0, 2e6].map(|reach| random.random_range(-reach..reach)));
        // Where a sine or a cosine is nearly 0.
        all.push(f64::from(random.random_range(0..1_100_000)) * std::f64::consts::FRAC_PI_2);
    }
    all
}

fn assert_within_two_ulp<T: Elementary + std::fmt::Debug>(cell: Cell, reference: fn(T) -> T, place: fn(T) -> i64) {
    let inputs: Vec<T> = arguments().into_iter().map(T::of).collect();
    for level in Level::available() {
        let mut outputs = inputs.clone();
        // SAFETY: both vectors have the given length, and are apart.
        unsafe { loops::apply(level, cell, [inputs.as_ptr(); 3], outputs.as_mut_ptr(), inputs.len()) };
        for (&input, &got) in inputs.iter().zip(&outputs) {
            let (wanted, mut alone) = (reference(input), input);
            // By itself an ordinary argument takes the short way, which must give the same bits.
            // SAFETY: one element each.
            unsafe { loops::apply(level, cell, [&raw const input; 3], &raw mut alone, 1) };
            assert!(place(alone) == place(got) || got.wide().is_nan(), "{cell:?}({input:?}) depends on its neighbours");
            let agrees = match wanted.wide() {
                nan if nan.is_nan() => got.wide().is_nan(),
                infinite if infinite.is_infinite() => got == wanted,
                _ => place(got).abs_diff(place(wanted)) <= 2,
            };
            assert!(agrees, "{cell:?}({input:?}) at {level:?} is {got:?}, not {wanted:?}");
        }
    }
}

/// The results for all pairs, at every level, beside those of the scalar operator.
fn beside_scalars<T: Elementary>(cell: Cell, pairs: &[[f64; 2]]) -> Vec<([f64; 2], f64, f64)> {
    let [a, b]: [Vec<T>; 2] = [0, 1].map(|side| pairs.iter().map(|pair| T::of(pair[side])).collect());
    let at_level = |level| {
        let mut got = a.clone();
        // SAFETY: the vectors have the given length, and the result is apart from the operands.
        unsafe { loops::apply(level, cell, [a.as_ptr(), b.as_ptr(), a.as_ptr()], got.as_mut_ptr(), a.len()) };
        let operands = a.iter().zip(&b).map(|(a, b)| [a.wide(), b.wide()]);
        operands.zip(got).map(move |([a, b], got)| ([a, b], got.wide(), T::of(cell.apply(a, b, 0.0)).wide()))
    };
    Level::available().into_iter().flat_map(at_level).collect()
}

#[test]
fn derived_functions_are_within_a_few_ulp_of_the_scalar_ones_at_every_level() {
    use Cell::*;
    let numbers = arguments();
    let mixed = numbers.iter().zip(numbers.iter().step_by(7).cycle()).map(|(&a, &b)| [a, b]);
    let pairs: Vec<_> = edges().flat_map(|a| edges().map(move |b| [a, b])).chain(mixed).collect();
    let cells = [Tan, Asin, Acos, Atan, Atan2, Sinh, Cosh, Expm1, Log2, Log10].map(|cell| (cell, 4));
    for (cell, most) in cells.into_iter().chain([(Erfc, 8), (Power, 1), (Remainder, 0), (FloorDivide, 0)]) {
        for (results, spare_bits) in
            [(beside_scalars::<f64>(cell, &pairs), 0), (beside_scalars::<f32>(cell, &pairs), 29)]
        {
            for (operands, got, wanted) in results {
                let bits = |x: f64| if spare_bits == 0 { x.to_bits() } else { (x as f32).to_bits().into() };
                let agrees = if wanted.is_nan() { got.is_nan() } else { bits(got).abs_diff(bits(wanted)) <= most };
                assert!(agrees, "{cell:?} of {operands:?} is {got}, not {wanted}");
            }
        }
    }
}

#[test]
fn powers_and_logarithms_that_are_whole_numbers_are_exact() {
    let powers: Vec<_> = (2..40).flat_map(|base| (0..10).map(move |power| [base.into(), power.into()])).collect();
    let tens: Vec<_> = (0..23).map(|power| [10.0, power.into()]).collect();
    let twos: Vec<_> = (-1000..1000).map(|power| [2.0, power.into()]).collect();
    let raised = |pairs: &[[f64; 2]]| pairs.iter().map(|&[base, power]| [base.powf(power), 0.0]).collect();
    let cases =
        [(Cell::Log10, raised(&tens)), (Cell::Log2, raised(&twos)), (Cell::Power, [powers, tens, twos].concat())];
    for (cell, pairs) in cases {
        beside_scalars::<f64>(cell, &pairs)
            .iter()
            .for_each(|(operands, got, wanted)| assert_eq!(got, wanted, "{operands:?}"));
    }
}

#[test]
fn elementary_functions_are_within_two_ulp_of_the_standard_library_at_every_level() {
    let double = |cell, reference| assert_within_two_ulp::<f64>(cell, reference, |x| x.to_bits() as i64);
    let single = |cell, reference| assert_within_two_ulp::<f32>(cell, reference, |x| x.to_bits().into());
    double(Cell::Exp, f64::exp);
    double(Cell::Log, f64::ln);
    double(Cell::Log1p, f64::ln_1p);
    double(Cell::Tanh, f64::tanh);
    double(Cell::Sin, f64::sin);
    double(Cell::Cos, f64::cos);
    double(Cell::Erf, libm::erf);
    single(Cell::Erf, libm::erff);
    single(Cell::Sin, f32::sin);
    single(Cell::Cos, f32::cos);
    single(Cell::Exp, f32::exp);
    single(Cell::Log, f32::ln);
    single(Cell::Log1p, f32::ln_1p);
    single(Cell::Tanh, f32::tanh);
}

fn assert_compiled_code_matches<T: Real>(cell: Cell, level: Level) {
    let mut formula = Formula::default();
    let streams: Vec<_> = (0..3).map(|stream| formula.push(Term::Stream(stream, T::PRECISION))).collect();
    let applied = formula.push(Term::Apply(cell, streams[..cell.arity()].into(), T::PRECISION));
    let term = formula.push(Term::Apply(Cell::Copy, [applied][..].into(), T::PRECISION));
    formula
        .outputs
        .push(FormulaOutput { term, element: if T::ELEMENT == Element::F32 { Element::F32 } else { Element::F64 } });
    let kernel = Kernel::new(&formula, Mode::default());
    kernel.compiled.get_or_init(|| super::compile::passes(&kernel.program, level));
    assert!(kernel.is_one_loop());

    let pairs: Vec<_> = edges().flat_map(|a| edges().map(move |b| (T::of(a), T::of(b)))).skip(1).collect();
    let (a, b): (Vec<T>, Vec<T>) = pairs.into_iter().unzip();
    let (c, len) = (vec![T::of(7.0); a.len()], a.len());
    let (mut output, mut temporary) = (vec![T::of(-3.0); len + 1], vec![0.0f64; len]);
    let tiles = [&a, &b, &c].map(|stream| stream.as_ptr().cast_mut().cast::<u8>());
    // SAFETY: three streams, an output and a temporary, all apart and long enough.
    unsafe {
        kernel.run(&[&tiles[..], &[output.as_mut_ptr().cast(), temporary.as_mut_ptr().cast()]].concat(), &[], len)
    };
    for position in 0..len {
        let (got, wanted) =
            (output[position].wide(), T::of(cell.apply(a[position].wide(), b[position].wide(), 7.0)).wide());
        assert!(got.to_bits() == wanted.to_bits() || got.is_nan() && wanted.is_nan(), "{cell:?} at {position}: {got}");
    }
    assert_eq!(output[len].wide(), -3.0, "{cell:?} wrote past the end");
}

#[test]
fn compiled_arithmetic_gives_the_bits_of_the_definition() {
    for level in Level::available() {
        for (cell, _) in Cell::NAMES.into_iter().filter(|entry| super::compile::is_compiled(entry.0, level)) {
            assert_compiled_code_matches::<f64>(cell, level);
            assert_compiled_code_matches::<f32>(cell, level);
        }
    }
}

/// Long formulas run out of registers and pointers, and their last output overwrites a stream.
#[test]
fn random_formulas_give_the_same_bits_compiled() {
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(2);
    let cells: Vec<Cell> = Cell::NAMES.iter().map(|entry| entry.0).filter(|cell| cell.cost() <= 20.0).collect();
    for _ in 0..400 {
        let (mut formula, streams, len) = (Formula::default(), random.random_range(1..24), random.random_range(0..200));
        let scalars: Vec<f64> = (0..random.random_range(0..20)).map(|scalar| f64::from(scalar) - 2.5).collect();
        formula.terms.extend((0..streams).map(|stream| Term::Stream(stream, f64::PRECISION)));
        formula.terms.extend((0..scalars.len()).map(Term::Scalar));
        for left in (0..random.random_range(1..48)).rev() {
            let (cell, known) = (cells[random.random_range(0..cells.len())], formula.terms.len());
            let args = (0..cell.arity()).map(|_| random.random_range(0..known)).collect();
            let term = formula.push(Term::Apply(cell, args, f64::PRECISION));
            if left == 0 || random.random_bool(0.15) {
                formula.outputs.push(FormulaOutput { term, element: Element::F64 });
            }
        }
        // Partial sums need a tile with room for them, and only a stream that runs forwards may be overwritten.
        let summed = if len < 4 { 0 } else { random.random_range(0..=formula.outputs.len().min(3)) };
        let mode = Mode { steady: 0, backwards: random.random::<u64>() & random.random::<u64>() & !1, summed };
        let fixed = streams + formula.outputs.len();
        let numbers: Vec<f64> = (0..(fixed + 64) * len).map(|_| f64::from(random.random_range(-6..7)) / 2.0).collect();
        let outcome = |level: Option<Level>| {
            let (kernel, mut memory) = (Kernel::new(&formula, mode), numbers.clone());
            level.map(|level| kernel.compiled.get_or_init(|| super::compile::passes(&kernel.program, level)));
            let start = memory.as_mut_ptr();
            let mut tiles: Vec<*mut u8> = (0..fixed + 64).map(|tile| start.wrapping_add(tile * len).cast()).collect();
            tiles[fixed - 1] = tiles[if summed == 0 { 0 } else { fixed - 1 }];
            // SAFETY: the tiles are apart and long enough, except that the last term's output is a stream.
            unsafe { kernel.run(&tiles, &scalars, len) };
            memory[..fixed * len].iter().map(|x| if x.is_nan() { 1 } else { x.to_bits() }).collect::<Vec<_>>()
        };
        assert!(Level::available().into_iter().all(|level| outcome(Some(level)) == outcome(None)), "{formula:?}");
    }
}
