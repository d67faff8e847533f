//! The GPU's model. It counts bytes, operations and threads; no constant in it was fitted on a card.

use sparse_format::Format;
use sparse_format::internal::check_padding;
use sparse_kernels::DeviceInfo;
use sparse_kernels::internal::Kind;

use super::cuda_card::{Card, Load};
use super::cuda_tiles::Tiles;
use super::{Estimate, Sizes, Workload, miss_share, scatter};
use crate::select::Offer;

const WARP: f64 = 32.0;
/// The least that a read from the L2 cache moves.
const SECTOR: f64 = 32.0;
const UPLOAD_RATE: f64 = 10e9;
/// Conversions run on one core of the host, at about this many stored positions a second.
const CONVERSION_RATE: f64 = 200e6;
/// The size of the blocks that hold a dense matrix.
const DENSE_BLOCK: f64 = 64.0;
/// What a thread takes of a kernel that shares work out by entries.
const ENTRIES_PER_THREAD: f64 = 8.0;

pub(super) fn estimate(
    offer: Offer,
    workload: &Workload<'_>,
    sizes: Sizes,
    device: &DeviceInfo,
) -> Estimate {
    let (stats, format) = (workload.stats, offer.format);
    let card = Card::of(device, stats.dtype());
    let (sizes, bytes) = match format {
        Format::Sell => sliced(workload, sizes),
        _ => (sizes, sizes.plain_bytes(format, stats)),
    };
    let mut load = load(offer, workload, sizes, bytes, &card);
    let operands = (sizes.rows + sizes.cols) * sizes.width * sizes.element;
    load.streamed += operands;
    if sizes.has_fill {
        // The scan of X, and the exact product that it gates off.
        load.launches += 3.0;
        load.streamed += sizes.cols * sizes.width * sizes.element;
    }
    let converts = format != stats.format() || Kind::of(offer.kernel) == Kind::CsrStaged;
    let conversion = if converts { (sizes.nnz + sizes.stored) / CONVERSION_RATE } else { 0.0 };
    Estimate {
        bytes,
        plan_seconds: conversion + bytes / UPLOAD_RATE,
        run_seconds: card.seconds(&load, bytes + operands),
        converts,
        fits: format != Format::Sell
            || check_padding(
                format,
                stats.nnz(),
                sizes.stored as usize,
                4 + sizes.element as usize,
            )
            .is_ok(),
        terms: Default::default(),
    }
}

/// Tiles have their own counts. The other kernels read X through an index for each entry or block.
fn load(
    Offer { kernel, format }: Offer,
    workload: &Workload<'_>,
    sizes: Sizes,
    bytes: f64,
    card: &Card,
) -> Load {
    let (stats, kind) = (workload.stats, Kind::of(kernel));
    let Sizes { rows, cols, nnz, longest_row, stored, width, element, .. } = sizes;
    let (scattered, reach) = scatter(stats);
    let has_contiguous_rows = workload.operand.has_contiguous_rows;
    // A column of a row-major X has each element in a sector of its own.
    let scattered_in_column = if width > 1.0 && has_contiguous_rows { 1.0 } else { scattered };
    let gathered = nnz * (scattered_in_column * SECTOR + (1.0 - scattered_in_column) * element);
    let far = miss_share(reach * width * element, card.l2_bytes / 2.0);
    // `waste` is the reads and instructions that it spends, over those that it needs.
    let by_column = |launches, threads: f64, longest_chain, waste: f64| Load {
        launches,
        streamed: width * (bytes + gathered * far),
        reread: width * (gathered + bytes * (waste - 1.0)),
        arithmetic_seconds: width * stored * waste * 8.0 / card.plain_rate,
        threads: threads * width,
        longest_chain,
    };
    let by_entries = |launches, waste| {
        by_column(launches, (nnz + rows) / ENTRIES_PER_THREAD, 2.0 * ENTRIES_PER_THREAD, waste)
    };
    let side = if let Format::Bsr(size) = format { size as f64 } else { DENSE_BLOCK };
    let tiles = Tiles { format, side, sizes, bytes, card };
    match kind {
        Kind::Ell | Kind::Sell => by_column(1.0, rows, longest_row, 1.0),
        Kind::Hyb => {
            let threads = rows.max(nnz * stats.structure.overflow_share / ENTRIES_PER_THREAD);
            by_column(2.0, threads, stats.structure.median_row as f64 + ENTRIES_PER_THREAD, 1.1)
        }
        Kind::Csr5 => by_entries(2.0, 1.3),
        Kind::BlockSpmv => {
            let load = by_column(1.0, 4.0 * rows, longest_row / 4.0, 1.0);
            Load { reread: load.reread / side, ..load }
        }
        Kind::CsrMerge => by_entries(2.0, 1.6),
        Kind::CsrWide | Kind::CsrStaged => {
            let row_bytes = (width * element / SECTOR).ceil() * SECTOR;
            // Staging reads a panel of X once for many rows, but all of it.
            let reads =
                if kind == Kind::CsrStaged { (rows / 64.0).ceil() * cols + nnz / 4.0 } else { nnz };
            let transposed = if has_contiguous_rows { 0.0 } else { 2.0 * cols * row_bytes };
            Load {
                launches: if has_contiguous_rows { 2.0 } else { 3.0 },
                streamed: bytes + transposed + reads * row_bytes * scattered * far,
                reread: reads * row_bytes + bytes,
                arithmetic_seconds: 2.0 * nnz * width / card.plain_rate,
                threads: (nnz + rows) / WARP * (row_bytes / 16.0),
                longest_chain: WARP / 2.0,
            }
        }
        Kind::CsrLanes(lanes) => {
            let (lanes, mean) = (f64::from(lanes), stats.mean_row().max(1.0));
            // A warp waits for its longest row, idles past each row's end, and sums across lanes.
            let waits = if lanes < WARP {
                stats.row_deviation() * (WARP / lanes).log2().sqrt()
            } else {
                0.0
            };
            let slots = mean + waits + lanes / 2.0 + lanes * lanes.log2() / 8.0;
            // Lanes that cover less than a sector leave the rest to be fetched again.
            let refetches = (mean.min(SECTOR / 4.0) / lanes).max(1.0).sqrt();
            by_column(1.0, rows * lanes, (longest_row / lanes).ceil(), slots / mean * refetches)
        }
        Kind::Narrow => tiles.narrow(),
        Kind::GroupedBlocks => tiles.grouped(),
        Kind::GeneralBlocks => tiles.general(),
        Kind::TwoFourFma => tiles.fma(),
        Kind::TwoFourMma { tile, .. } => tiles.mma(tile),
        Kind::Wgmma { tile, cluster, has_a_in_registers } => {
            tiles.wgmma(tile, cluster, has_a_in_registers)
        }
    }
}

/// `sell-32` pads each 32 rows to their longest, and shortens or drops the indices where it can.
fn sliced(workload: &Workload<'_>, sizes: Sizes) -> (Sizes, f64) {
    let (stats, structure) = (workload.stats, &workload.stats.structure);
    // The greatest of 32 draws lies about two deviations above their mean.
    let padded_row = (stats.mean_row() + 2.0 * stats.row_deviation()).min(sizes.longest_row);
    let stored = (sizes.rows * padded_row).max(WARP * sizes.longest_row).max(sizes.nnz);
    let index = if structure.reach > f64::from(u16::MAX) { 4.0 } else { 2.0 };
    let bytes =
        stored * (sizes.element + index * (1.0 - structure.diagonal_share)) + sizes.rows / 2.0;
    (Sizes { stored, ..sizes }, bytes)
}
