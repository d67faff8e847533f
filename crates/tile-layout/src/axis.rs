//! Axis names, and how lists of them print.

use std::fmt;

/// The name of a logical axis. The first three print as `M`, `N` and `K`, the others as `(3)`.
#[derive(
    Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(transparent)]
pub struct Axis(u8);

impl Axis {
    /// Axis 0: the rows of a product.
    pub const M: Self = Self(0);
    /// Axis 1: the columns of a product.
    pub const N: Self = Self(1);
    /// Axis 2: the axis that a product sums over.
    pub const K: Self = Self(2);

    /// The axis with this number.
    pub const fn new(number: u8) -> Self {
        Self(number)
    }

    /// This axis's number.
    pub const fn number(self) -> u8 {
        self.0
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::M => f.write_str("M"),
            Self::N => f.write_str("N"),
            Self::K => f.write_str("K"),
            Self(number) => write!(f, "({number})"),
        }
    }
}

impl fmt::Debug for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

pub(crate) fn axes_of(pairs: &[(Axis, usize)]) -> impl Iterator<Item = Axis> + Clone {
    pairs.iter().map(|&(axis, _)| axis)
}

/// Where `axis` first stands among `pairs`.
pub(crate) fn position_of(axis: Axis, pairs: &[(Axis, usize)]) -> Option<usize> {
    axes_of(pairs).position(|other| other == axis)
}

pub(crate) fn has_repeats(axes: impl IntoIterator<Item = Axis>) -> bool {
    let mut seen = [false; 1 << u8::BITS];
    axes.into_iter().any(|axis| std::mem::replace(&mut seen[usize::from(axis.0)], true))
}

/// Prints `items` with `separator` between them.
pub(crate) fn joined<I>(items: I, separator: &str) -> impl fmt::Display
where
    I: IntoIterator<Item: fmt::Display> + Clone,
{
    fmt::from_fn(move |f| {
        items.clone().into_iter().enumerate().try_for_each(|(index, item)| {
            write!(f, "{}{item}", if index == 0 { "" } else { separator })
        })
    })
}

/// Prints pairs as `N4 K32`.
pub(crate) fn spelled(pairs: &[(Axis, usize)]) -> impl fmt::Display {
    let spell = |&(axis, count): &(Axis, usize)| fmt::from_fn(move |f| write!(f, "{axis}{count}"));
    joined(pairs.iter().map(spell), " ")
}
