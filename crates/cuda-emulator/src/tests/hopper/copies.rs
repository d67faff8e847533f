use super::*;
use crate::tests::fragments::table;

/// Where `load_box` puts the box, and where these tests put the tensor.
const BOX: usize = 64;
const TENSOR: usize = BOX + 2048;
const PITCH: usize = 128;

/// Element (x, y) of a tensor of `size` is 1 + its place in rows of `PITCH`.
fn load_box(size: [u64; 2], tile: [u32; 2], swizzle: u32, corner: [i32; 2]) -> (Status, Rig) {
    let mut words = vec![0; TENSOR];
    words.extend(pack_halves(1..=64 * PITCH as i32));
    let rig = rig(&words, 1, 1);
    let (status, map) = encode(rig.data + 4 * TENSOR, size, PITCH as u64, tile, swizzle);
    succeeds(status);
    rig.write(&[&map[..], &corner].concat());
    (rig.run("load_box", (2 * tile[0] * tile[1]).into()), rig)
}

fn half_at(words: &[i32], index: usize) -> usize {
    (words[index / 2] >> (index % 2 * 16) & 0xFFFF) as usize
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn a_box_lands_as_the_tables_say() {
    needs_hopper!();
    for (swizzle, layout) in (0..).zip(["none", "sw32", "sw64", "sw128"]) {
        let width = 8 << swizzle;
        let (status, rig) = load_box([128, 64], [width, 64], swizzle, [0, 0]);
        succeeds(status);
        let (found, mut chunks) = (rig.read(), table(&format!("smem_k_{layout}")));
        chunks.retain(|&[_, k, _]| k < width as usize);
        assert_eq!(chunks.len(), 8 * width as usize);
        for [row, k, offset] in chunks {
            assert_eq!(half_at(&found[BOX..], offset / 2), 1 + row * PITCH + k, "{layout}");
        }
    }
}

#[test]
fn a_box_is_zero_outside_its_tensor() {
    needs_hopper!();
    for corner in [[-8, -1], [8, 2], [64, 0]] {
        let (status, rig) = load_box([13, 3], [32, 4], 0, corner);
        succeeds(status);
        let found = rig.read();
        for index in 0..128 {
            let (x, y) = (corner[0] + index % 32, corner[1] + index / 32);
            let is_inside = (0..13).contains(&x) && (0..3).contains(&y);
            let expected = if is_inside { 1 + y as usize * PITCH + x as usize } else { 0 };
            assert_eq!(half_at(&found[BOX..], index as usize), expected, "({x}, {y})");
        }
    }
}

#[test]
fn a_box_that_a_card_may_refuse_or_misplace_is_a_fault() {
    needs_hopper!();
    fails(load_box([128, 64], [8, 8], 0, [4, 0]).0, LaunchFailed, &["starts at byte 8"]);
    fails(load_box([128, 64], [32, 8], 3, [0, 0]).0, LaunchFailed, &["undocumented"]);
    fails(load_box([128, 65], [8, 8], 0, [0, 60]).0, Status::IllegalAddress, &["out-of-bounds"]);
}

#[test]
fn a_bulk_copy_needs_room_and_a_wait() {
    needs_hopper!();
    let rig = |waits, reads| rig(&[waits, reads, 0, 0, 0, 0, 0, 9], 1, 1);
    assert_eq!(rig(1, 1).result("load_bytes", 16)[0], 9);
    fails(rig(0, 1).run("load_bytes", 16), LaunchFailed, &["its load", "races with a bulk copy"]);
    fails(rig(0, 0).run("load_bytes", 16), LaunchFailed, &["early exit", "still be in flight"]);
    fails(rig(1, 1).run("load_bytes", 48), LaunchFailed, &["overwrites the mbarrier"]);
    fails(rig(1, 1).run("load_bytes", 8), Status::MisalignedAddress, &["multiple of 16"]);
    fails(rig(1, 1).run("load_bytes", 32752), Status::IllegalAddress, &["at offset 32752"]);
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn stmatrix_follows_the_tables() {
    needs_hopper!();
    for count in [1, 2, 4] {
        for name in [format!("stmatrix_x{count}"), format!("stmatrix_x{count}_trans")] {
            let (found, halves) = (rig(&[0; 128], 1, 32).result(&name, 0), table(&name));
            assert_eq!(halves.len(), 64 * count);
            for [lane, register, half, addressing_lane, element] in halves {
                let found = half_at(&found, 8 * addressing_lane + element);
                assert_eq!(found, 8 * lane + 2 * register + half, "{name}");
            }
        }
    }
}

#[test]
fn stmatrix_is_no_barrier() {
    needs_hopper!();
    in_every_order(|| {
        succeeds(rig(&[0; 128], 1, 32).run("stmatrix_x4", 0));
        fails(rig(&[0; 128], 1, 32).run("stmatrix_x4", 1), LaunchFailed, &["missing barrier"]);
    });
}
