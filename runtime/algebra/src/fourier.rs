//! The discrete Fourier transform, by RustFFT.

use std::cell::RefCell;
use std::sync::Arc;

use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftDirection, FftPlanner};

/// Unscaled transforms of one length, with the space that they need.
pub struct Transform {
    plan: Arc<dyn Fft<f64>>,
    numbers: Vec<Complex64>,
    scratch: Vec<Complex64>,
}

thread_local!(static LAST: RefCell<[Option<Transform>; 2]> = RefCell::default());

impl Transform {
    /// Planning takes longer than transforming, so a thread keeps its last transform in each direction.
    pub fn with<R>(len: usize, backwards: bool, work: impl FnOnce(&mut Transform) -> R) -> R {
        LAST.with_borrow_mut(|last| {
            let own = &mut last[usize::from(backwards)];
            own.take_if(|transform| transform.numbers.len() != len);
            work(own.get_or_insert_with(|| Transform::new(len, backwards)))
        })
    }

    #[inline(never)]
    fn new(len: usize, backwards: bool) -> Transform {
        let plan =
            FftPlanner::new().plan_fft(len, if backwards { FftDirection::Inverse } else { FftDirection::Forward });
        let [numbers, scratch] = [len, plan.get_inplace_scratch_len()].map(|len| vec![Complex64::ZERO; len]);
        Transform { plan, numbers, scratch }
    }

    /// Each number is its real part and its imaginary one.
    pub fn of(&mut self, numbers: impl Iterator<Item = [f64; 2]>) -> impl Iterator<Item = [f64; 2]> {
        self.numbers.iter_mut().zip(numbers).for_each(|(slot, [re, im])| *slot = Complex64 { re, im });
        self.run();
        self.numbers.iter().map(|number| [number.re, number.im])
    }

    #[inline(never)]
    fn run(&mut self) {
        self.plan.process_with_scratch(&mut self.numbers, &mut self.scratch);
    }
}
