//! The load of the CUDA kernels that multiply by tiles: 2:4, blocks and dense.

use sparse_format::Format;

use super::Sizes;
use super::cuda_card::{Card, Load};
use crate::select::Offer;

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
}

pub(super) fn load(offer: Offer, sizes: Sizes, bytes: f64, card: &Card) -> Load {
    let Sizes { rows, cols, stored, width, element, .. } = sizes;
    let Tiling { tile: (height, breadth), cluster, rate, splits } = tiling(offer, sizes, card);
    let (down, across) = ((rows / height).ceil().max(1.0), (width / breadth).ceil());
    let tiles = down * across;
    let wanted_splits = (card.multiprocessors / tiles).floor().min(cols / SHORTEST_SPLIT);
    let pieces = if splits { wanted_splits.floor().max(1.0) } else { 1.0 };
    // The last wave of blocks takes as long as a full one.
    let waves = tiles * pieces / card.multiprocessors;
    let busy = if offer.format == Format::TwoFour { waves / waves.ceil() } else { waves.min(1.0) };
    let x_rows = match offer.format {
        Format::Bsr(size) => {
            let density = (stored / (rows * cols).max(1.0)).min(1.0);
            cols * (1.0 - (1.0 - density).powf((height / size as f64).max(1.0)))
        }
        _ => cols,
    };
    let x_bytes = down / cluster * x_rows * across * breadth * element;
    let partial_sums = if pieces > 1.0 { 8.0 * pieces * rows * width } else { 0.0 };
    let padded_rows = (down * height / rows.max(1.0)).min(2.0);
    // A kernel for any block size reads its values one at a time, where the others read 16 bytes.
    let waste = if offer.kernel.name().contains("general") { 2.0 } else { 1.0 };
    Load {
        launches: if pieces > 1.0 { 2.0 } else { 1.0 },
        streamed: waste * bytes / busy.sqrt(),
        reread: ((across - 1.0) * waste * bytes + x_bytes + partial_sums) / busy,
        arithmetic_seconds: stored * padded_rows * across * breadth / rate / busy,
        threads: f64::INFINITY,
        longest_chain: 8.0 + sizes.longest_row / pieces / 256.0,
    }
}

fn tiling(Offer { kernel, format }: Offer, sizes: Sizes, card: &Card) -> Tiling {
    let (name, has) = (kernel.name(), |part| kernel.name().contains(part));
    let named_tile = name.split('-').find_map(|part| {
        let (rows, cols) = part.split_once('x')?;
        Some((rows.parse().ok()?, cols.parse().ok()?))
    });
    let side = if let Format::Bsr(size) = format { size as f64 } else { 64.0 };
    // Sparse tensor cores do as many useful multiply-adds as dense ones, and bytes go twice as fast.
    let tensor_rate = card.tensor_rate * if sizes.element == 1.0 { 2.0 } else { 1.0 };
    // `mma.sp` is reported at 0.62 times dense cuBLAS on Hopper, and about 1.4 times before it.
    let mma_share = match (card.is_hopper, format) {
        (true, Format::TwoFour) => 0.25,
        (true, _) => 0.45,
        (false, _) => 0.6,
    };
    let rate = match sizes.element <= 2.0 {
        _ if has("wgmma") => tensor_rate * if has("registers") { 0.8 } else { 0.75 },
        true if !has("general") => tensor_rate * mma_share * (side / 16.0).min(1.0),
        _ if has("general") || has("narrow") => 0.15 * card.plain_rate,
        _ if format == Format::TwoFour => 0.3 * card.plain_rate,
        _ => 0.6 * card.plain_rate,
    };
    let tile = named_tile.unwrap_or(match sizes.element <= 2.0 {
        _ if has("general") => (side, sizes.width.min(8.0)),
        true if has("narrow") => (side.max(16.0), 16.0),
        false if has("narrow") => (16.0, sizes.width.min(4.0)),
        _ => (64.0, if side <= 16.0 { 64.0 } else { 128.0 }),
    });
    Tiling { tile, cluster: if has("cluster") { 2.0 } else { 1.0 }, rate, splits: !has("wgmma") }
}
