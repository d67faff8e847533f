//! The figures that a kernel counts its work from. The planner measures them.

use crate::{Dtype, Format};

/// One product: a matrix as a format would hold it, and a kind of X.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Profile<'a> {
    pub dtype: Dtype,
    /// The type of X.
    pub input: Dtype,
    /// The bytes of an element of the matrix.
    pub element: f64,
    pub rows: f64,
    pub cols: f64,
    pub nnz: f64,
    pub longest_row: f64,
    pub row_deviation: f64,
    /// How many rows differ in length from the one above.
    pub length_changes: f64,
    pub structure: &'a Structure,
    /// The share of the entries whose row of X has to be fetched anew.
    pub scattered: f64,
    /// How many rows of X those spread over.
    pub reach: f64,
    /// The kernel's format.
    pub format: Format,
    /// The positions that it holds, fill included. Sliced ELL's padding is each kernel's own.
    pub stored: f64,
    /// Its size in its plain form, with 32-bit indices.
    pub bytes: f64,
    /// The columns of X.
    pub width: f64,
    /// Whether X is row-major.
    pub has_contiguous_rows: bool,
}

/// What a sample of the entries shows.
///
/// All shares are of the entries. The default stands for a matrix that was not sampled.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct Structure {
    pub median_row: usize,
    /// The share that lie past the median row's length.
    pub overflow_share: f64,
    /// The share in rows long enough to fill SIMD lanes by themselves.
    pub long_row_share: f64,
    /// The share in eight adjacent rows of which each is the last shifted by one, as in a stencil.
    pub diagonal_share: f64,
    /// The share that are also in diagonals that keep one value.
    pub constant_share: f64,
    /// The share in short rows, off diagonals, that have a neighbour just left or right.
    pub paired_share: f64,
    /// The share whose column is in a nearby row that resembles theirs, as in finite elements.
    pub shared_share: f64,
    /// The share in long rows that meet most tiles of X and find it uncached: a graph's hubs.
    pub hub_share: f64,
    /// How many tiles of X the hubs' rows meet, per entry of the matrix.
    pub hub_tiles: f64,
    /// The share in long rows' runs of adjacent columns.
    pub run_share: f64,
    /// The share with no neighbour just left or above, which would have brought x into the cache.
    pub scattered_share: f64,
    /// How many columns the scattered entries of neighbouring rows spread over.
    pub reach: f64,
    /// Whether the values seem to be all the same, as in an unweighted graph.
    pub has_one_value: bool,
    pub blocks: Vec<BlockFill>,
}

impl Structure {
    /// The fill of blocks of this size, if it was worth measuring.
    pub fn block_fill(&self, size: usize) -> Option<f64> {
        self.blocks.iter().find(|blocks| blocks.size == size).map(|blocks| blocks.fill)
    }
}

/// The share of the touched blocks' positions that hold an entry.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct BlockFill {
    pub size: usize,
    pub fill: f64,
}

/// The share of random reads across `spread` bytes that a cache of this size does not hold.
pub fn miss_share(spread: f64, cache_bytes: f64) -> f64 {
    (1.0 - cache_bytes / spread.max(1.0)).max(0.0)
}
