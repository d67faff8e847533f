//! Encoding the maps that TMA loads through.

use std::slice;

use crate::Architecture;
use crate::driver::call;
use crate::failure::{Status, require};
use crate::tensor_map::{Arguments, MAX_RANK, TensorMap};

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuTensorMapEncodeTiled(
    map: *mut [u8; TensorMap::BYTES],
    data_type: u32,
    rank: u32,
    address: u64,
    dimensions: *const u64,
    strides: *const u64,
    box_dimensions: *const u32,
    element_strides: *const u32,
    interleave: u32,
    swizzle: u32,
    l2_promotion: u32,
    fill: u32,
) -> Status {
    call("cuTensorMapEncodeTiled", |driver| {
        let architecture = driver.architecture;
        driver.current()?;
        require!(architecture == Architecture::Hopper, NotSupported, "{architecture} has no TMA");
        require!(
            !map.is_null() && map.addr().is_multiple_of(TensorMap::ALIGNMENT),
            InvalidValue,
            "the map's address {map:p} is null or not a multiple of {}",
            TensorMap::ALIGNMENT
        );
        require!(
            (1..=MAX_RANK).contains(&rank),
            InvalidValue,
            "the rank {rank} is outside 1 to {MAX_RANK}"
        );
        let lists =
            [dimensions.addr(), strides.addr(), box_dimensions.addr(), element_strides.addr()];
        require!(!lists.contains(&0), InvalidValue, "a list of sizes is null");
        let rank = rank as usize;
        // SAFETY: `cuda.h` asks the caller for lists of these lengths, and for room for the map.
        unsafe {
            let arguments = Arguments {
                data_type,
                address,
                dimensions: slice::from_raw_parts(dimensions, rank),
                strides: slice::from_raw_parts(strides, rank - 1),
                box_dimensions: slice::from_raw_parts(box_dimensions, rank),
                element_strides: slice::from_raw_parts(element_strides, rank),
                interleave,
                swizzle,
                l2_promotion,
                fill,
            };
            map.write(arguments.encode()?);
        }
        Ok(())
    })
}
