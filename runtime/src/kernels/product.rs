//! Dense products: the choice between thin loops, the packed kernel, faer or OpenBLAS, and how many threads.

use marlin_algebra::{Backend, ProductCall, Region, Store};
use marlin_compiler::structure::Structure;
use ndarray::{ArrayView2, ArrayViewMut2, Axis, s};

use super::structure;
use crate::base::{Context, Result, parallel};
use crate::matrix::{Dense, Real, with_real};
use crate::simd::{Level, few, packed, small, thin, vectorized};

/// Each thread must get this many multiply-adds: faer would go parallel much earlier, and lose.
const WORK_PER_THREAD: usize = 1 << 20;
/// Below this many elements of the result, there is too little of it to share out, so the inner size is cut.
const SMALL_RESULT: usize = 64 * 64;
/// With a shorter side than this, threads have no packing to share.
const SMALLEST_SHARED: usize = 48;
/// Operands of up to this many elements are multiplied where they lie.
const SMALL_OPERAND: usize = 1 << 15;
/// A product that overwrites its operand goes this many rows at a time, and packs the other operand for each block.
const OVERWRITTEN_ROWS: usize = 1000;
/// The multiply-adds that one thread does in about a second, and the inner size that a product needs for its full speed.
const UNINTERRUPTED_WORK: usize = 1 << 35;
const SHORTEST_STRETCH: usize = 512;
/// The terms that a product with a triangle takes at a time.
const TRIANGLE_STRETCH: usize = 128;
/// Below this size, computing half of a symmetric result saves nothing.
const SMALLEST_SYMMETRIC: usize = 48;

/// For a result of which only the lower triangle is needed. `is_gram` says that one operand is the other's transpose.
pub fn lower_region(is_gram: bool, size: usize) -> Region {
    match is_gram {
        _ if size < SMALLEST_SYMMETRIC => Region::All,
        true => Region::LowerOfSymmetric,
        false => Region::Lower,
    }
}

/// `factor * a * b`, for operands of one precision.
pub fn product(context: &Context, a: &Dense, b: &Dense, factor: f64) -> Result<Dense> {
    if is_symmetric(a, b) {
        mirrored(lower_product(context, a, b, factor)?)
    } else {
        part(context, a, b, factor, Region::All)
    }
}

/// The same, with anything above the diagonal.
pub fn lower_product(context: &Context, a: &Dense, b: &Dense, factor: f64) -> Result<Dense> {
    part(context, a, b, factor, lower_region(is_symmetric(a, b), a.rows()))
}

pub fn add_lower_product(context: &Context, a: &Dense, b: &Dense, factor: f64, total: Dense) -> Result<Dense> {
    let (mut total, region) = (total.row_major()?, lower_region(is_symmetric(a, b), a.rows()));
    add_in_region(context, a, b, factor, region, &mut total).map(|()| total)
}

fn add_in_region(
    context: &Context,
    a: &Dense,
    b: &Dense,
    factor: f64,
    region: Region,
    total: &mut Dense,
) -> Result<()> {
    total.make_own()?;
    let threads = (total.cells().saturating_mul(a.cols()) / WORK_PER_THREAD).clamp(1, context.threads);
    let call = ProductCall { backend: context.backend, threads, store: Store::Add, region, factor };
    with_real!(total.precision(), T => in_stretches::<T>(context, call, a.view(), b.view(), total.view_mut()))
}

fn part(context: &Context, a: &Dense, b: &Dense, factor: f64, region: Region) -> Result<Dense> {
    let mut result = Dense::scratch(a.rows(), b.cols(), a.element().max(b.element()).numeric())?;
    with_real!(result.precision(), T => product_into::<T>(context, a.view(), b.view(), factor, region, result.view_mut()))?;
    Ok(result)
}

pub fn product_into<T: Real>(
    context: &Context,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    factor: f64,
    region: Region,
    mut result: ArrayViewMut2<T>,
) -> Result<()> {
    let is_thin = a.nrows() == 1 || b.ncols() == 1;
    let work = result.len().saturating_mul(a.ncols()).saturating_mul(if is_thin { 32 } else { 1 });
    let threads = (work / WORK_PER_THREAD).clamp(1, context.threads);
    let call = ProductCall { backend: context.backend, threads, store: Store::Replace, region, factor };
    if threads > 1 {
        touch_pages(result.as_slice_mut().unwrap_or_default());
    }
    // Each thread then has the same stored lines as in element-wise work on the matrix, and finds them in its cache.
    let lines = if b.ncols() == 1 { a.view() } else { b.t() };
    let has_dots = is_thin && thin::suits(&lines) && result.len() >= 16 * threads;
    match threads {
        2.. if result.len() < SMALL_RESULT && !has_dots => split_inner(call, a, b, result),
        2.. if is_thin => {
            in_bands(call, a, b, result);
            Ok(())
        }
        _ if let Some(sides) = triangular_sides(a, b) => by_triangles(context, call, sides, a, b, result),
        _ => in_stretches(context, call, a, b, result),
    }
}

/// The operands' triangles, if leaving out their zeros is worth it, and changes nothing: 0 times inf is nan.
fn triangular_sides<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>) -> Option<[Structure; 2]> {
    (a.ncols() >= 2 * TRIANGLE_STRETCH && a.nrows().min(b.ncols()) >= SMALLEST_SYMMETRIC).then_some(())?;
    let sides = [structure::triangles(a), structure::triangles(b)];
    let is_safe = |side: Structure, other| !side.is_triangular() || structure::is_finite(other);
    (sides.iter().any(|side| side.is_triangular()) && is_safe(sides[0], b.view()) && is_safe(sides[1], a.view()))
        .then_some(sides)
}

/// Each stretch of the inner size meets only some rows of a triangle on the left, and some columns of one on the right.
fn by_triangles<T: Real>(
    context: &Context,
    call: ProductCall,
    [left, right]: [Structure; 2],
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut destination: ArrayViewMut2<T>,
) -> Result<()> {
    let bands = destination.axis_chunks_iter_mut(Axis(0), parallel::rows_per_task(b.ncols()));
    parallel::for_each(bands.collect(), |mut band| band.fill(T::ZERO));
    let length = TRIANGLE_STRETCH * if a.ncols() > 16 * TRIANGLE_STRETCH { 2 } else { 1 };
    for first in (0..a.ncols()).step_by(length) {
        context.check_cancelled()?;
        let end = a.ncols().min(first + length);
        let met =
            |side: Structure, all: usize| (if side.lower { first } else { 0 })..if side.upper { end } else { all };
        let (rows, cols) = (met(left, a.nrows()), met(right.transposed(), b.ncols()));
        let call =
            ProductCall { store: Store::Add, region: if rows == cols { call.region } else { Region::All }, ..call };
        let (a, b) = (a.slice(s![rows.clone(), first..end]), b.slice(s![first..end, cols.clone()]));
        multiply(call, a, b, destination.slice_mut(s![rows, cols]));
    }
    Ok(())
}

/// A long product goes through its inner size in parts, and looks for Ctrl-C between them.
fn in_stretches<T: Real>(
    context: &Context,
    mut call: ProductCall,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut destination: ArrayViewMut2<T>,
) -> Result<()> {
    let length = (UNINTERRUPTED_WORK * call.threads / destination.len().max(1)).max(SHORTEST_STRETCH);
    for first in (0..a.ncols().max(1)).step_by(length) {
        context.check_cancelled()?;
        let inner = first..a.ncols().min(first + length);
        multiply(call, a.slice(s![.., inner.clone()]), b.slice(s![inner, ..]), destination.view_mut());
        call.store = Store::Add;
    }
    Ok(())
}

fn is_symmetric(a: &Dense, b: &Dense) -> bool {
    a.address() == b.address() && a.rows() == b.cols() && a.strides() == b.clone().transposed().strides()
}

/// Adds `factor * a * b` to a row-major total.
pub fn add_product(context: &Context, a: &Dense, b: &Dense, factor: f64, total: &mut Dense) -> Result<()> {
    if is_symmetric(a, b) || a.rows().min(b.cols()) <= SMALL_RESULT.isqrt() {
        return add_to(total, product(context, a, b, factor)?);
    }
    add_in_region(context, a, b, factor, Region::All, total)
}

/// For matrices of one shape and precision.
pub fn add_to(total: &mut Dense, more: Dense) -> Result<()> {
    total.make_own()?;
    with_real!(total.precision(), T => {
        let (mut totals, more) = (total.view_mut::<T>(), more.view::<T>());
        match (totals.as_slice_mut(), more.as_slice()) {
            (Some(totals), Some(more)) => vectorized!(totals.iter_mut().zip(more).for_each(|(total, more)| *total += *more)),
            _ => totals += &more,
        }
    });
    Ok(())
}

/// `factor * a * b`, written over `a` if nothing else holds it, and it is tall and of the result's shape.
/// That halves the memory, and spares the system finding and clearing as many fresh pages.
pub fn product_over_left(context: &Context, mut a: Dense, b: &Dense, factor: f64) -> Result<Dense> {
    let (rows, cols, element) = (a.rows(), a.cols(), a.element().max(b.element()).numeric());
    if !a.is_sole_owner()
        || !a.is_row_major()
        || b.cols() != cols
        || rows < 4 * OVERWRITTEN_ROWS.max(cols)
        || a.cells() < 1 << 22
    {
        return product(context, &a, b, factor);
    }
    let call = ProductCall {
        backend: context.backend,
        threads: context.threads,
        store: Store::Replace,
        region: Region::All,
        factor,
    };
    let block_rows = OVERWRITTEN_ROWS.max((1 << 20) / cols);
    let mut block = Dense::scratch(block_rows, cols, element)?;
    with_real!(a.precision(), T => {
        touch_pages(block.as_mut_slice::<T>());
        for first in (0..rows).step_by(block_rows) {
            context.check_cancelled()?;
            let height = block_rows.min(rows - first);
            multiply(call, a.view::<T>().slice(s![first..first + height, ..]), b.view(), block.view_mut().slice_mut(s![..height, ..]));
            a.copy_into_window((first, 0), &block.clone().window(0..height, 0..cols));
        }
    });
    Ok(a.relabelled(element))
}

/// The threads of a product share rows of the result, so each would meet every fresh page and clear it for itself.
fn touch_pages<T: Real>(elements: &mut [T]) {
    const PAGE: usize = 4 << 10;
    const PIECE: usize = 8 << 20;
    parallel::for_each_piece(elements, PIECE / size_of::<T>(), |_, piece| {
        piece.iter_mut().step_by(PAGE / size_of::<T>()).for_each(|element| *element = T::ZERO);
    });
}

fn split_inner<T: Real>(
    call: ProductCall,
    a: ArrayView2<T>,
    b: ArrayView2<T>,
    mut destination: ArrayViewMut2<T>,
) -> Result<()> {
    let size = destination.raw_dim();
    let parts = parallel::map(parallel::even_ranges(a.ncols(), call.threads), |inner| {
        let mut part = ndarray::Array2::zeros(size);
        multiply(
            ProductCall { threads: 1, ..call },
            a.slice(s![.., inner.clone()]),
            b.slice(s![inner, ..]),
            part.view_mut(),
        );
        Ok(part)
    })?;
    destination.fill(T::ZERO);
    parts.iter().for_each(|part| destination += part);
    Ok(())
}

/// Stores or adds a product.
pub fn multiply<T: Real>(call: ProductCall, a: ArrayView2<T>, b: ArrayView2<T>, mut destination: ArrayViewMut2<T>) {
    let (factor, replaces) = (T::of(call.factor), call.store == Store::Replace);
    if destination.is_empty() || a.ncols() == 0 {
        return if replaces {
            destination.fill(T::ZERO)
        };
    }
    if a.nrows() == 1 && b.ncols() > 1 {
        return multiply(call, b.t(), a.t(), destination.reversed_axes());
    }
    // Kernels for vectors apply a factor to an operand, which may overflow or vanish where the product does not.
    if call.factor.abs() != 1.0 && (b.ncols() == 1 || a.ncols() == 1) {
        let plain = ProductCall { factor: 1.0, store: Store::Replace, ..call };
        if replaces {
            multiply(plain, a, b, destination.view_mut());
            return scale(destination, call.factor);
        }
        let mut part = ndarray::Array2::zeros(destination.raw_dim());
        multiply(plain, a, b, part.view_mut());
        return destination.scaled_add(factor, &part);
    }
    if b.ncols() == 1 {
        let (vector, mut result) = (b.column(0), destination.column_mut(0));
        if let Some(vector) = vector.as_slice().filter(|_| thin::suits(&a)) {
            return thin::row_dots(a, vector, |row, dot| {
                result[row] = factor * dot + if replaces { T::ZERO } else { result[row] }
            });
        }
        if let Some(result) = result.as_slice_mut().filter(|_| thin::suits(&a.t())) {
            if replaces {
                result.fill(T::ZERO);
            }
            return thin::add_weighted_rows(a.t(), |row| factor * vector[row], result);
        }
    }
    if call.backend == Backend::Marlin {
        if call.region == Region::All && call.threads > 1 && a.nrows().min(b.ncols()) < SMALLEST_SHARED {
            return in_bands(call, a, b, destination);
        }
        if call.threads == 1 && Level::best().holds_patches() {
            if few::suits(&b.t(), a.nrows(), true) && (a.nrows() <= b.ncols() || a.strides()[1] != 1) {
                return few::multiply(Level::best(), call, b.t(), a, destination.reversed_axes());
            }
            if few::suits(&a, b.ncols(), destination.strides()[1] != 1) {
                return few::multiply(Level::best(), call, a, b.t(), destination);
            }
        }
        let (a, b, destination) = match destination.view_mut() {
            by_columns if call.region == Region::All && by_columns.strides()[1] != 1 => {
                (b.t(), a.t(), by_columns.reversed_axes())
            }
            by_rows => (a.view(), b.view(), by_rows),
        };
        let is_small = a.len().max(b.len()) <= SMALL_OPERAND || !packed::suits(&a, &destination);
        if is_small && call.threads == 1 && call.region == Region::All && small::suits(&a, &destination) {
            return small::multiply(Level::best(), call, a, b, destination);
        }
        if packed::suits(&a, &destination) && packed::multiply(Level::best(), call, a, b, destination).is_some() {
            return;
        }
    }
    T::multiply(call, a, b, destination);
}

/// Each thread takes a part of the result's longer side.
fn in_bands<T: Real>(call: ProductCall, a: ArrayView2<T>, b: ArrayView2<T>, mut destination: ArrayViewMut2<T>) {
    let axis = Axis(usize::from(b.ncols() > a.nrows()));
    let length = destination.len_of(axis).div_ceil(call.threads).next_multiple_of(16);
    let bands = if axis.0 == 0 { a.view() } else { b.view() }.into_axis_chunks_iter(axis, length);
    parallel::for_each(bands.zip(destination.axis_chunks_iter_mut(axis, length)).collect(), |(band, sums)| {
        let (a, b) = if axis.0 == 0 { (band, b.view()) } else { (a.view(), band) };
        multiply(ProductCall { threads: 1, ..call }, a, b, sums)
    });
}

pub fn scale<T: Real>(mut matrix: ArrayViewMut2<T>, factor: f64) {
    let factor = T::of(factor);
    matrix.mapv_inplace(|element| element * factor);
}

/// With what is below the diagonal copied to above it.
pub fn mirrored(square: Dense) -> Result<Dense> {
    let mut square = square.row_major()?;
    square.make_own()?;
    with_real!(square.precision(), T => mirror_lower(square.view_mut::<T>()));
    Ok(square)
}

pub fn mirror_lower<T: Real>(mut square: ArrayViewMut2<T>) {
    let (size, half) = (square.nrows(), square.nrows() / 2);
    if size <= 16 {
        return (0..size).for_each(|row| (0..row).for_each(|col| square[[col, row]] = square[[row, col]]));
    }
    let (top, bottom) = square.split_at(Axis(0), half);
    let ((first, upper), (lower, second)) = (top.split_at(Axis(1), half), bottom.split_at(Axis(1), half));
    crate::matrix::copy_in_parallel(lower.t(), upper);
    if parallel::pays(half * half) {
        parallel::beside(|| mirror_lower(first), || mirror_lower(second));
    } else {
        [first, second].into_iter().for_each(mirror_lower);
    }
}
