//! The load of the CUDA kernels that multiply by tiles: 2:4, blocks and dense.

use sparse_format::Format;

use super::Sizes;
use super::cuda_card::{Card, Load};

/// Work is split along K no finer than this many columns of A.
const SHORTEST_SPLIT: f64 = 512.0;

/// How a kernel cuts up the product.
struct Tiling {
    /// The rows and columns of Y that a block computes.
    tile: (f64, f64),
    /// How many blocks share each tile of X.
    cluster: f64,
    /// Multiply-adds of stored values a second, for the whole card.
    rate: f64,
    /// Whether it fills idle multiprocessors by splitting K.
    splits: bool,
    /// The bytes of A that it fetches, over those that it needs.
    waste: f64,
}

impl Tiling {
    fn new(tile: (f64, f64), rate: f64) -> Self {
        Self { tile, cluster: 1.0, rate, splits: true, waste: 1.0 }
    }
}

/// A product by tiles. Each public method gives the load of one kind of kernel.
pub(super) struct Tiles<'a> {
    pub format: Format,
    /// The size of a block.
    pub side: f64,
    pub sizes: Sizes,
    pub bytes: f64,
    pub card: &'a Card,
}

impl Tiles<'_> {
    pub fn narrow(&self) -> Load {
        self.load(match self.sizes.element <= 2.0 {
            true => Tiling::new((self.side.max(16.0), 16.0), self.mma_rate()),
            false => Tiling::new((16.0, self.sizes.width.min(4.0)), 0.15 * self.card.plain_rate),
        })
    }

    pub fn grouped(&self) -> Load {
        let is_small = self.sizes.element <= 2.0;
        let rate = if is_small { self.mma_rate() } else { 0.6 * self.card.plain_rate };
        self.load(Tiling::new((64.0, if self.side <= 16.0 { 64.0 } else { 128.0 }), rate))
    }

    /// It reads its values in runs, or one at a time where those do not divide a block.
    pub fn general(&self) -> Load {
        let tile = (self.side, self.sizes.width.min(8.0));
        let run = if self.sizes.element == 8.0 { 2.0 } else { 4.0 };
        let waste = if self.side % run == 0.0 { 1.0 } else { 2.0 };
        self.load(Tiling { waste, ..Tiling::new(tile, 0.15 * self.card.plain_rate) })
    }

    pub fn fma(&self) -> Load {
        self.load(Tiling::new((128.0, 512.0 / self.sizes.element), 0.3 * self.card.plain_rate))
    }

    pub fn mma(&self, (rows, cols): (usize, usize)) -> Load {
        self.load(Tiling::new((rows as f64, cols as f64), self.mma_rate()))
    }

    pub fn wgmma(
        &self,
        (rows, cols): (usize, usize),
        cluster: usize,
        a_in_registers: bool,
    ) -> Load {
        let rate = self.tensor_rate() * if a_in_registers { 0.8 } else { 0.75 };
        let tiling = Tiling::new((rows as f64, cols as f64), rate);
        self.load(Tiling { cluster: cluster as f64, splits: false, ..tiling })
    }

    /// Sparse tensor cores do as many useful multiply-adds as dense ones, and bytes go twice as fast.
    fn tensor_rate(&self) -> f64 {
        self.card.tensor_rate * if self.sizes.element == 1.0 { 2.0 } else { 1.0 }
    }

    /// `mma.sp` is reported at 0.62 times dense cuBLAS on Hopper, and about 1.4 times before it.
    fn mma_rate(&self) -> f64 {
        let share = match (self.card.is_hopper, self.format) {
            (true, Format::TwoFour) => 0.25,
            (true, _) => 0.45,
            (false, _) => 0.6,
        };
        self.tensor_rate() * share * (self.side / 16.0).min(1.0)
    }

    fn load(&self, tiling: Tiling) -> Load {
        let Self { format, sizes, bytes, card, .. } = *self;
        let Sizes { rows, cols, stored, width, element, .. } = sizes;
        let Tiling { tile: (height, breadth), cluster, rate, splits, waste } = tiling;
        let (down, across) = ((rows / height).ceil().max(1.0), (width / breadth).ceil());
        let tiles = down * across;
        let wanted_splits = (card.multiprocessors / tiles).floor().min(cols / SHORTEST_SPLIT);
        let pieces = if splits { wanted_splits.floor().max(1.0) } else { 1.0 };
        // The last wave of blocks takes as long as a full one.
        let waves = tiles * pieces / card.multiprocessors;
        let busy = if format == Format::TwoFour { waves / waves.ceil() } else { waves.min(1.0) };
        let x_rows = match format {
            Format::Bsr(size) => {
                let density = (stored / (rows * cols).max(1.0)).min(1.0);
                cols * (1.0 - (1.0 - density).powf((height / size as f64).max(1.0)))
            }
            _ => cols,
        };
        let x_bytes = down / cluster * x_rows * across * breadth * element;
        let partial_sums = if pieces > 1.0 { 8.0 * pieces * rows * width } else { 0.0 };
        let padded_rows = (down * height / rows.max(1.0)).min(2.0);
        Load {
            launches: if pieces > 1.0 { 2.0 } else { 1.0 },
            streamed: waste * bytes / busy.sqrt(),
            reread: ((across - 1.0) * waste * bytes + x_bytes + partial_sums) / busy,
            arithmetic_seconds: stored * padded_rows * across * breadth / rate / busy,
            threads: f64::INFINITY,
            longest_chain: 8.0 + sizes.longest_row / pieces / 256.0,
        }
    }
}
