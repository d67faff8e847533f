//! The one description of a kernel.

use std::any::Any;
use std::panic::RefUnwindSafe;

use tile_layout::DenseLayout;

use crate::{Dtype, Format, Kernel};

/// A value whose type only its back end knows.
pub type Erased = dyn Any + Send + Sync + RefUnwindSafe;

/// A line of a back end's catalogue. Kernels are told apart by address, so it must be in a `static`.
pub struct Entry<K: ?Sized> {
    /// What users call it.
    pub name: &'static str,
    /// How it keeps its matrix.
    pub format: Format,
    /// Whether it takes blocks of any size, of which `format` gives one.
    pub any_block: bool,
    /// The element types that it takes.
    pub dtypes: &'static [Dtype],
    /// Which X it can address, if not every one.
    pub takes_only: Option<fn(Dtype, DenseLayout, usize) -> bool>,
    /// See [`Kernel::is_proven`].
    pub is_proven: bool,
    /// See [`Kernel::may_hang`].
    pub may_hang: bool,
    /// Whether it sums `e4m3` in Hopper's tensor cores, which keep fewer bits than an `f32`.
    pub has_short_sums: bool,
    /// Why it suits a matrix, for a plan's reason. `{rows}` stands for a clause on the rows' lengths,
    /// and `{fill}` for one on how many of the format's positions hold an entry.
    pub merit: &'static str,
    /// Kernels that point to the same packer share one copy of the matrix.
    pub packer: &'static Packer,
    /// How it works, in its back end's terms. The cost model has an estimate for each kind.
    pub kind: K,
}

/// A back end's type for how its kernels work.
pub trait KernelKind: Any + Send + Sync + RefUnwindSafe {
    /// Whether the back end's kernels have passed their tests on real hardware.
    const IS_PROVEN: bool;
}

impl<K: KernelKind> Entry<K> {
    /// A kernel for one format, every float of 16 bits or more, and any operands.
    pub const fn new(
        name: &'static str,
        format: Format,
        kind: K,
        packer: &'static Packer,
        merit: &'static str,
    ) -> Self {
        Self {
            name,
            format,
            any_block: false,
            dtypes: Dtype::FLOATS,
            takes_only: None,
            is_proven: K::IS_PROVEN,
            may_hang: false,
            has_short_sums: false,
            merit,
            packer,
            kind,
        }
    }

    /// The handle that users hold.
    pub const fn kernel(&'static self) -> Kernel {
        Kernel(self)
    }
}

/// The kernel's line of its catalogue.
pub fn entry(kernel: Kernel) -> &'static Entry<Erased> {
    kernel.0
}

/// The kernel's kind, if it belongs to the back end whose kinds are `K`.
pub fn kind<K: Any + Copy>(kernel: Kernel) -> Option<K> {
    (&kernel.0.kind as &dyn Any).downcast_ref().copied()
}

/// The function that lays a matrix out, once for each element type. So kernels are compiled in their
/// own crate, and not in each one that calls them.
pub struct Packer(pub &'static [&'static Erased]);

impl Packer {
    /// The function of type `F`, which must be one of them.
    pub fn get<F: Any + Copy>(&self) -> F {
        let found = self.0.iter().find_map(|&each| (each as &dyn Any).downcast_ref());
        *found.expect("a packer has every element type that its kernels take")
    }
}
