//! Hopper's models, through `test-kernels/faulty_hopper.cu`. An emulated sm_80 only refuses it.

mod copies;
mod products;
mod ring;
mod synchronisation;

use super::*;
use crate::api::tensor_maps::cuTensorMapEncodeTiled;
use crate::failure::Status::LaunchFailed;

const FAMILY: &str = "faulty_hopper";

/// Ends a test on a card that lacks the instructions.
macro_rules! needs_hopper {
    () => {
        if architecture() != Architecture::Hopper {
            return;
        }
    };
}
use needs_hopper;

fn rig(words: &[i32], blocks: u32, threads: u32) -> Rig {
    let mut rig = Rig::of_family(FAMILY, words.len(), blocks, threads);
    rig.shared_bytes = 32 << 10;
    rig.write(words);
    rig
}

/// Calls `test` in each kind of order, since a fault must not depend on one.
fn in_every_order(mut test: impl FnMut()) {
    for order in [c"ascending", c"descending", c"1", c"2"] {
        set_order(order);
        test();
    }
}

/// Two 16-bit elements to a word.
fn pack_halves(halves: impl IntoIterator<Item = i32>) -> Vec<i32> {
    Vec::from_iter(halves).chunks(2).map(|pair| pair[0] | pair[1] << 16).collect()
}

#[repr(align(64))]
struct MapBytes([u8; 128]);

/// Maps rows of `size[0]` 16-bit elements that are `pitch` elements apart.
fn encode(
    address: usize,
    size: [u64; 2],
    pitch: u64,
    tile: [u32; 2],
    swizzle: u32,
) -> (Status, Vec<i32>) {
    let (mut map, strides, ones) = (MapBytes([0; 128]), [2 * pitch], [1; 2]);
    let (size, strides, tile, ones) =
        (size.as_ptr(), strides.as_ptr(), tile.as_ptr(), ones.as_ptr());
    // SAFETY: the lists are as long as rank 2 needs.
    let status = unsafe {
        cuTensorMapEncodeTiled(
            &mut map.0,
            1,
            2,
            address as u64,
            size,
            strides,
            tile,
            ones,
            0,
            swizzle,
            0,
            0,
        )
    };
    (status, map.0.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)).collect())
}

#[test]
fn only_hopper_loads_the_family_and_encodes_maps() {
    let _context = Rig::new(1, 1, 1);
    // SAFETY: the image is a whole fatbin.
    let loaded =
        unsafe { cuModuleLoadData(Some(&mut MaybeUninit::uninit()), FATBINS[FAMILY].as_ptr()) };
    let expected = match architecture() {
        Architecture::Hopper => (Status::Success, Status::Success),
        Architecture::Ampere => (Status::NoBinaryForGpu, Status::NotSupported),
    };
    assert_eq!((loaded, encode(256, [8, 8], 8, [8, 8], 0).0), expected);
}
