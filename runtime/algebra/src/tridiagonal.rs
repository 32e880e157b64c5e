//! The eigenvalues of a symmetric tridiagonal matrix, by the QL iteration of Pal, Walker and Kahan. It works on squares, and so
//! spares the root in each rotation that takes most of faer's time.

/// A square below this is nothing beside entries near 1.
const NEGLIGIBLE: f64 = 1e-70;
const MOST_SWEEPS_PER_VALUE: usize = 30;

/// Ascending. `squares` are those of the entries beside the diagonal.
pub fn values(mut diagonal: Vec<f64>, mut squares: Vec<f64>) -> Option<Vec<f64>> {
    let (size, mut first) = (diagonal.len(), 0);
    let mut sweeps_left = MOST_SWEEPS_PER_VALUE * size;
    while first + 1 < size {
        let splits = |at: &usize| {
            squares[*at] <= (0.25 * f64::EPSILON.powi(2) * (diagonal[*at] * diagonal[at + 1]).abs()).max(NEGLIGIBLE)
        };
        match (first..size - 1).find(splits).unwrap_or(size - 1) {
            last if last == first => first += 1,
            last => {
                sweeps_left = sweeps_left.checked_sub(1)?;
                squares.get_mut(last).into_iter().for_each(|square| *square = 0.0);
                sweep(&mut diagonal[first..=last], &mut squares[first..last]);
            }
        }
    }
    diagonal.sort_unstable_by(f64::total_cmp);
    Some(diagonal)
}

/// One step, shifted by the value of the leading 2×2 block that is nearer its corner.
fn sweep(diagonal: &mut [f64], squares: &mut [f64]) {
    let (last, beside) = (squares.len(), squares[0].sqrt());
    let gap = (diagonal[1] - diagonal[0]) / (2.0 * beside);
    let shift = diagonal[0] - beside / (gap + gap.hypot(1.0).copysign(gap));
    // The cosine, the sine and the pivot are held as their squares.
    let (mut cosine, mut sine, mut carried) = (1.0, 0.0, diagonal[last] - shift);
    let mut pivot = carried * carried;
    for at in (0..last).rev() {
        let (square, earlier_cosine, earlier) = (squares[at], cosine, carried);
        let length = pivot + square;
        squares.get_mut(at + 1).into_iter().for_each(|next| *next = sine * length);
        (cosine, sine) = (pivot / length, square / length);
        carried = cosine * (diagonal[at] - shift) - sine * earlier;
        diagonal[at + 1] = earlier + (diagonal[at] - carried);
        pivot = if cosine == 0.0 { earlier_cosine * square } else { carried * carried / cosine };
    }
    (squares[0], diagonal[0]) = (sine * pivot, shift + carried);
}
