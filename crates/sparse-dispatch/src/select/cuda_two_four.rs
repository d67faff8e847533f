//! The CUDA 2:4 kernels, best first.
//!
//! These thresholds come from counting bytes and blocks, not from timing a card.

use sparse_kernels::{DeviceInfo, Kernel};

use super::{Preference, Workload};

const NARROW_TENSOR_WIDTH: usize = 16;
/// Up to this much of a row of Y, most of a `2:4-fma` tile would be wasted.
const NARROW_ROW_BYTES: usize = 128;
/// The largest tile loads a third less for each product, which is taken to be worth this much time.
const LARGEST_TILE_GAIN: f64 = 1.15;
/// A tile's work is split no finer than this many columns of A.
const SHORTEST_SPLIT: usize = 512;

pub(super) fn preferences(workload: &Workload<'_>, device: &DeviceInfo) -> Vec<Preference> {
    let (dtype, width) = (workload.stats.dtype(), workload.operand.width);
    let has_tensor_cores = dtype.size() == 2;
    let limit =
        if has_tensor_cores { NARROW_TENSOR_WIDTH } else { NARROW_ROW_BYTES / dtype.size() };
    let narrow = Preference {
        kernel: "2:4-narrow",
        reason: format!("up to {limit} columns, the time goes on reading the weights"),
    };
    let wide = if has_tensor_cores {
        tensor_core_tile(workload, device)
    } else {
        let reason = format!("X is wide, and sparse tensor cores do not take {dtype}");
        Preference { kernel: "2:4-fma", reason }
    };
    if width <= limit { vec![narrow, wide] } else { vec![wide, narrow] }
}

fn tensor_core_tile(workload: &Workload<'_>, device: &DeviceInfo) -> Preference {
    let (shape, width) = (workload.stats.shape(), workload.operand.width);
    let multiprocessors = device.multiprocessors().max(1);
    let tiles = |rows| shape.rows().div_ceil(rows) * width.div_ceil(128);
    let busiest_rows = |rows| (tiles(rows).div_ceil(multiprocessors) * rows) as f64;
    let splits = (shape.cols() / SHORTEST_SPLIT).max(1);
    // The width is rounded, so it cannot say how full the last of many waves is.
    let is_uneven = tiles(256) < 2 * multiprocessors
        && busiest_rows(256) > LARGEST_TILE_GAIN * busiest_rows(128);

    let (kernel, why) = if width <= 64 {
        ("2:4-mma-128x64", "64 columns hold all of it".to_owned())
    } else if 2 * tiles(128) * splits <= multiprocessors {
        ("2:4-mma-128x64", format!("larger tiles cannot fill {multiprocessors} multiprocessors"))
    } else if is_uneven {
        (
            "2:4-mma-128x128",
            format!("larger tiles would load {multiprocessors} multiprocessors unevenly"),
        )
    } else if !Kernel::all()
        .any(|kernel| kernel.name() == "2:4-mma-256x128" && kernel.runs_on(device))
    {
        ("2:4-mma-128x128", "larger tiles need more shared memory than the device has".to_owned())
    } else {
        ("2:4-mma-256x128", format!("the largest tiles fill {multiprocessors} multiprocessors"))
    };
    Preference { kernel, reason: format!("sparse tensor cores suit a wide X, and {why}") }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use sparse_format::{Dtype, Shape};

    use super::*;
    use crate::{PlanOptions, Stats, Target, select};

    fn says(device: DeviceInfo, dtype: Dtype, shape: (usize, usize), width: usize) -> String {
        let stats = Stats::of_two_four(dtype, Shape::from(shape));
        let options = PlanOptions::new().expected_width(width);
        select(&stats, &Target::Cuda(device), &options).unwrap().to_string()
    }

    #[test]
    fn two_four_tiles_grow_with_the_product() {
        let h100 = |shape, width| says(DeviceInfo::h100(), Dtype::Bf16, shape, width);
        assert_snapshot!(h100((4096, 4096), 16), @"2:4 (2:4-narrow): up to 16 columns, the time goes on reading the weights");
        assert_snapshot!(h100((4096, 4096), 17), @"2:4 (2:4-mma-128x64): sparse tensor cores suit a wide X, and 64 columns hold all of it");
        assert_snapshot!(h100((1536, 576), 128), @"2:4 (2:4-mma-128x64): sparse tensor cores suit a wide X, and larger tiles cannot fill 132 multiprocessors");
        assert_snapshot!(h100((14336, 4096), 128), @"2:4 (2:4-mma-128x128): sparse tensor cores suit a wide X, and larger tiles would load 132 multiprocessors unevenly");
        assert_snapshot!(h100((4096, 4096), 1024), @"2:4 (2:4-mma-256x128): sparse tensor cores suit a wide X, and the largest tiles fill 132 multiprocessors");
    }

    #[test]
    fn two_four_tiles_fit_a_device_with_99_kib() {
        let mut device = serde_json::to_value(DeviceInfo::a100()).unwrap();
        device["shared_memory_per_block"] = (99 << 10).into();
        let device = serde_json::from_value(device).unwrap();
        assert_snapshot!(says(device, Dtype::F16, (4096, 4096), 8192), @"2:4 (2:4-mma-128x128): sparse tensor cores suit a wide X, and larger tiles need more shared memory than the device has");
    }

    #[test]
    fn two_four_in_f32_and_f64_runs_on_cuda_cores() {
        let a100 = |dtype| says(DeviceInfo::a100(), dtype, (4096, 4096), 32);
        assert_snapshot!(a100(Dtype::F32), @"2:4 (2:4-narrow): up to 32 columns, the time goes on reading the weights");
        assert_snapshot!(a100(Dtype::F64), @"2:4 (2:4-fma): X is wide, and sparse tensor cores do not take f64");
    }
}
