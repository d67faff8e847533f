//! The emulated cards, with limits from the CUDA Programming Guide.

use std::fmt;
use std::str::FromStr;

pub(crate) const WARP_SIZE: u32 = 32;
pub(crate) const WARPGROUP_SIZE: u32 = 128;
/// Without opting in to a size that is not portable.
pub(crate) const MAX_BLOCKS_PER_CLUSTER: u64 = 8;
pub(crate) const MAX_THREADS_PER_BLOCK: u32 = 1024;
pub(crate) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub(crate) const REGISTERS_PER_BLOCK: u32 = 64 * 1024;
/// What a block may use without opting in to more.
pub(crate) const DEFAULT_SHARED_BYTES: u32 = 48 * 1024;
/// What the system takes in every block.
pub(crate) const RESERVED_SHARED_BYTES: u32 = 1024;
pub(crate) const MEMORY_BYTES: usize = 8 << 30;
/// Far fewer than on a card, so that a grid sized to the device loops on small inputs.
pub(crate) const MULTIPROCESSORS: u32 = 4;

/// Which card is emulated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Architecture {
    /// `sm_80`, as in an A100.
    Ampere,
    /// `sm_90a`, as in an H100.
    #[default]
    Hopper,
}

impl Architecture {
    /// Every emulated card.
    pub const ALL: [Self; 2] = [Self::Ampere, Self::Hopper];

    /// Ten times the compute capability.
    pub(crate) fn version(self) -> u32 {
        match self {
            Self::Ampere => 80,
            Self::Hopper => 90,
        }
    }

    pub(crate) fn max_shared_bytes(self) -> u32 {
        match self {
            Self::Ampere => 163 * 1024,
            Self::Hopper => 227 * 1024,
        }
    }

    pub(crate) fn l2_bytes(self) -> u32 {
        match self {
            Self::Ampere => 40 << 20,
            Self::Hopper => 50 << 20,
        }
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Ampere => "sm_80",
            Self::Hopper => "sm_90a",
        })
    }
}

impl FromStr for Architecture {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::ALL
            .into_iter()
            .find(|architecture| architecture.to_string() == name)
            .ok_or_else(|| format!("the emulator knows sm_80 and sm_90a, but not `{name}`"))
    }
}
