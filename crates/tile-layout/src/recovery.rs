//! Recovering a partitioning from extents and strides.

use std::cmp::Reverse;

use crate::{Axis, Geometry, List, StorageLevels, StorageMisfit, StoragePartitioning};

#[derive(Clone, Copy)]
struct Dim {
    index: usize,
    axis: Axis,
    extent: usize,
    stride: usize,
    is_tile: bool,
}

impl StoragePartitioning {
    /// Recovers the partitioning of `geometry`, whose last dims are named by `labels`.
    ///
    /// Earlier dims are batch dims, and are ignored, as are broadcast axes. Gaps between dims are
    /// accepted and forgotten.
    ///
    /// # Errors
    /// `TooManyLabels`; `ZeroExtent`; `NotPartitioned` if the dims overlap or do not nest as tiles
    /// do; `Order` unless each labelled axis has exactly one remainder.
    pub fn new(geometry: &Geometry, labels: &[Axis]) -> Result<Self, StorageMisfit> {
        let (rank, logical_rank) = (geometry.dims().len(), geometry.logical_rank());
        let batch_rank = geometry
            .batch_rank(labels)
            .ok_or(StorageMisfit::TooManyLabels { labels: labels.len(), rank })?;
        let mut dims = List::new();
        for (index, &axis) in (batch_rank..).zip(labels) {
            let (extent, stride) = geometry.dims()[index];
            if extent == 0 {
                return Err(StorageMisfit::ZeroExtent { axis });
            }
            let is_tile = index >= logical_rank;
            let is_broadcast = !is_tile && extent > 1 && stride == 0;
            if !is_broadcast {
                dims.push(Dim { index, axis, extent, stride, is_tile });
            }
        }
        dims.sort_unstable_by_key(|dim| (dim.stride, dim.extent > 1, Reverse(dim.index)));
        if !nest(&dims) {
            let (geometry, labels) = (Box::new(geometry.clone()), labels.to_vec());
            return Err(StorageMisfit::NotPartitioned { geometry, labels });
        }
        let tiles = dims.iter().filter(|dim| dim.is_tile).map(|dim| (dim.axis, dim.extent));
        let order = dims.iter().filter(|dim| !dim.is_tile).map(|dim| dim.axis);
        StorageLevels::new(&tiles.collect::<List<_>>()).grid(&order.collect::<List<_>>())
    }
}

/// Whether dims, sorted by stride, could be the pieces of a partitioning.
fn nest(sorted: &[Dim]) -> bool {
    let varying: List<_> = sorted.iter().filter(|dim| dim.extent > 1).collect();
    let encloses = |outer: &Dim, inner: &Dim| {
        inner.extent.checked_mul(inner.stride).is_some_and(|span| span <= outer.stride)
            && (inner.is_tile || !outer.is_tile)
            && (inner.axis != outer.axis || inner.index > outer.index)
    };
    varying.iter().enumerate().all(|(position, outer)| {
        outer.stride > 0 && varying[..position].iter().all(|inner| encloses(outer, inner))
    })
}
