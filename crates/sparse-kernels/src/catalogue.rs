//! The list of kernels.

use std::fmt;

use sparse_format::Format;

/// A CUDA kernel. The [crate documentation](crate#kernels) says what each one suits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kernel {
    name: &'static str,
    format: Format,
    pub(crate) method: Method,
}

/// Which host code lays the matrix out and launches the kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    CsrLanes { lanes: u32 },
    CsrMerge,
    Sell,
}

const CATALOGUE: &[Kernel] = &[
    Kernel { name: "csr-thread", format: Format::Csr, method: Method::CsrLanes { lanes: 1 } },
    Kernel { name: "csr-lanes-2", format: Format::Csr, method: Method::CsrLanes { lanes: 2 } },
    Kernel { name: "csr-lanes-4", format: Format::Csr, method: Method::CsrLanes { lanes: 4 } },
    Kernel { name: "csr-lanes-8", format: Format::Csr, method: Method::CsrLanes { lanes: 8 } },
    Kernel { name: "csr-lanes-16", format: Format::Csr, method: Method::CsrLanes { lanes: 16 } },
    Kernel { name: "csr-warp", format: Format::Csr, method: Method::CsrLanes { lanes: 32 } },
    Kernel { name: "csr-merge", format: Format::Csr, method: Method::CsrMerge },
    Kernel { name: "sell-32", format: Format::Sell, method: Method::Sell },
];

impl Kernel {
    /// Every kernel. Each one takes any matrix and element type.
    pub fn all() -> &'static [Self] {
        CATALOGUE
    }

    /// The kernel's name, which may change between releases.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The format in which the kernel keeps its matrix.
    pub fn format(self) -> Format {
        self.format
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}
