//! The columns and values of sparse matrices, which take 32 bits each where that loses nothing.

use std::fmt::Debug;
use std::ops::Range;

use bytemuck::Pod;

use crate::base::{Result, parallel};
use crate::memory::{Array, Held};

/// A column or a value, in either width.
pub trait Stored: Pod + PartialOrd + Debug + Send + Sync {
    type Full: Stored<Full = Self::Full>;

    fn full(self) -> Self::Full;
    fn stored(full: Self::Full) -> Self;
}

macro_rules! implement_stored {
    ($($stored:ty: $full:ty),*) => {$(
        impl Stored for $stored {
            type Full = $full;

            #[inline(always)]
            fn full(self) -> $full {
                self as $full
            }

            #[inline(always)]
            fn stored(full: $full) -> Self {
                full as $stored
            }
        }
    )*};
}

implement_stored!(u32: usize, usize: usize, f32: f64, f64: f64);

#[derive(Clone, Copy, Debug)]
pub enum Width<N, W> {
    Narrow(N),
    Wide(W),
}

pub type Columns = Width<Held<u32>, Held<usize>>;
pub type Values = Width<Held<f32>, Held<f64>>;
pub type ColumnRoom = Width<Array<u32>, Array<usize>>;
pub type ValueRoom = Width<Array<f32>, Array<f64>>;
pub type ColumnRun<'a> = Width<&'a [u32], &'a [usize]>;
pub type ValueRun<'a> = Width<&'a [f32], &'a [f64]>;
pub type ColumnRunMut<'a> = Width<&'a mut [u32], &'a mut [usize]>;
pub type ValueRunMut<'a> = Width<&'a mut [f32], &'a mut [f64]>;

/// Evaluates an expression for whichever width it is. With `map`, the result has the same width.
macro_rules! either_width {
    (map $width:expr, $items:pat => $body:expr) => {
        match $width {
            $crate::matrix::Width::Narrow($items) => $crate::matrix::Width::Narrow($body),
            $crate::matrix::Width::Wide($items) => $crate::matrix::Width::Wide($body),
        }
    };
    ($width:expr, $items:pat => $body:expr) => {
        match $width {
            $crate::matrix::Width::Narrow($items) => $body,
            $crate::matrix::Width::Wide($items) => $body,
        }
    };
}
pub(crate) use either_width;

/// Whether positions below this size take 32 bits. The limit is SciPy's, so that its arrays serve as they are.
pub fn is_narrow(size: usize) -> bool {
    size <= i32::MAX as usize
}

impl<N, W> Width<N, W> {
    pub fn is_narrow(&self) -> bool {
        matches!(self, Width::Narrow(_))
    }
}

impl<'a, N: Stored<Full = W>, W: Stored<Full = W>> Width<&'a [N], &'a [W]> {
    #[inline(always)]
    pub fn len(self) -> usize {
        either_width!(self, items => items.len())
    }

    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn at(self, position: usize) -> W {
        either_width!(self, items => items[position].full())
    }

    #[inline(always)]
    pub fn get(self, position: usize) -> Option<W> {
        either_width!(self, items => items.get(position).map(|item| item.full()))
    }

    #[inline(always)]
    pub fn within(self, range: Range<usize>) -> Self {
        either_width!(map self, items => &items[range])
    }

    #[inline(always)]
    pub fn iter(self) -> impl DoubleEndedIterator<Item = W> + ExactSizeIterator + Clone {
        (0..self.len()).map(move |position| self.at(position))
    }

    /// How many items of an ascending run are less than this.
    #[inline]
    pub fn count_below(self, bound: W) -> usize {
        either_width!(self, items => items.partition_point(|item| item.full() < bound))
    }

    /// Where an ascending run has this item.
    #[inline]
    pub fn find(self, wanted: W) -> Option<usize> {
        Some(self.count_below(wanted)).filter(|&position| self.get(position) == Some(wanted))
    }

    pub fn bytes(self) -> &'a [u8] {
        either_width!(self, items => bytemuck::cast_slice(items))
    }

    pub fn widened(self) -> Result<Array<W>> {
        either_width!(self, items => Array::from_fn(items.len(), |position| items[position].full()))
    }

    /// In full width, for which a narrow run is copied into `spare`.
    pub fn widened_in<'b>(self, spare: &'b mut Vec<W>) -> &'b [W]
    where
        'a: 'b,
    {
        match self {
            Width::Wide(items) => items,
            Width::Narrow(items) => {
                spare.clear();
                spare.extend(items.iter().map(|item| item.full()));
                spare
            }
        }
    }
}

impl<N: Stored<Full = W>, W: Stored<Full = W>> Width<&mut [N], &mut [W]> {
    #[inline(always)]
    pub fn within(&mut self, range: Range<usize>) -> Width<&mut [N], &mut [W]> {
        either_width!(map self, items => &mut items[range])
    }

    /// Writes from a place on. There must be room for all.
    #[inline(always)]
    pub fn put<S: Stored>(&mut self, place: usize, source: &[S], change: impl Fn(S::Full) -> W) {
        either_width!(self, items => {
            let pairs = items[place..][..source.len()].iter_mut().zip(source);
            pairs.for_each(|(to, from)| *to = Stored::stored(change(from.full())))
        })
    }
}

impl<N: Stored<Full = W>, W: Stored<Full = W>> Width<Array<N>, Array<W>> {
    pub fn scratch(is_narrow: bool, len: usize) -> Result<Self> {
        if is_narrow { Array::scratch(len).map(Width::Narrow) } else { Array::scratch(len).map(Width::Wide) }
    }

    pub fn with_capacity(is_narrow: bool, capacity: usize) -> Result<Self> {
        let mut room = Self::scratch(is_narrow, capacity)?;
        either_width!(&mut room, items => items.truncate(0));
        Ok(room)
    }

    pub fn from_fn(is_narrow: bool, len: usize, item: impl Fn(usize) -> W + Sync) -> Result<Self> {
        match is_narrow {
            true => Array::from_fn(len, |position| N::stored(item(position))).map(Width::Narrow),
            false => Array::from_fn(len, item).map(Width::Wide),
        }
    }

    pub fn of(is_narrow: bool, items: Array<W>) -> Result<Self> {
        if is_narrow { Self::from_fn(true, items.len(), |position| items[position]) } else { Ok(Width::Wide(items)) }
    }

    #[inline]
    pub fn push(&mut self, item: W) -> Result<()> {
        either_width!(self, items => items.push(Stored::stored(item)))
    }

    pub fn extend(&mut self, more: Width<&[N], &[W]>) -> Result<()> {
        match (self, more) {
            (Width::Narrow(items), Width::Narrow(more)) => items.extend(more),
            (Width::Wide(items), Width::Wide(more)) => items.extend(more),
            (items, more) => more.iter().try_for_each(|item| items.push(item)),
        }
    }

    /// Consecutive pieces of these lengths.
    pub fn split(&mut self, lengths: impl Iterator<Item = usize>) -> Vec<Width<&mut [N], &mut [W]>> {
        match self {
            Width::Narrow(items) => parallel::split(items, lengths).into_iter().map(Width::Narrow).collect(),
            Width::Wide(items) => parallel::split(items, lengths).into_iter().map(Width::Wide).collect(),
        }
    }
}

impl<N: Stored<Full = W>, W: Stored<Full = W>> Width<Held<N>, Held<W>> {
    #[inline(always)]
    pub fn all(&self) -> Width<&[N], &[W]> {
        either_width!(map self, items => &items[..])
    }

    pub fn is_lent(&self) -> bool {
        either_width!(self, items => items.is_lent())
    }

    pub fn copied(&self) -> Result<Self> {
        Ok(either_width!(map self, items => Array::copy_of(items)?.into()))
    }

    /// Must not be lent.
    pub fn set(&mut self, position: usize, item: W) {
        either_width!(self, items => items.as_own().expect("it is not lent")[position] = Stored::stored(item))
    }

    /// Must not be lent.
    pub fn insert(&mut self, position: usize, item: W) -> Result<()> {
        either_width!(self, items => {
            let items = items.as_own().expect("it is not lent");
            items.push(Stored::stored(item)).map(|()| items[position..].rotate_right(1))
        })
    }
}

impl<N: Pod, W: Pod> From<Width<Array<N>, Array<W>>> for Width<Held<N>, Held<W>> {
    fn from(room: Width<Array<N>, Array<W>>) -> Self {
        either_width!(map room, items => items.into())
    }
}

macro_rules! implement_from {
    ($($stored:ty => $kept:ident :: $variant:ident),*) => {$(
        impl From<Array<$stored>> for $kept {
            fn from(items: Array<$stored>) -> Self {
                Width::$variant(items.into())
            }
        }
    )*};
}

implement_from!(u32 => Columns::Narrow, usize => Columns::Wide, f32 => Values::Narrow, f64 => Values::Wide);
