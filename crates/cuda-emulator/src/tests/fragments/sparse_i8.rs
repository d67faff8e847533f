//! The model of `mma.sp` for `i8`.

use super::*;

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn sparse_i8_mma_follows_the_tables() {
    let mut random = fastrand::Rng::with_seed(3);
    let [a, b]: [[[i8; 32]; 64]; 2] = from_fn(|_| from_fn(|_| from_fn(|_| random.i8(..))));
    let c: [[i32; 8]; 16] = from_fn(|_| from_fn(|_| random.i32(..)));
    let nibbles: [[i32; 16]; 16] = from_fn(|_| from_fn(|_| random.choice(VALID_NIBBLES).unwrap()));

    let mut lanes = [[0; LANE_WORDS]; 32];
    for (name, field, tile) in [("a", A, a), ("b", B, b)] {
        for [lane, register, byte, row, col] in table(&format!("mmasp_m16n8k64_8bit_{name}")) {
            lanes[lane][field + register] |= i32::from(tile[row][col] as u8) << (8 * byte);
        }
    }
    for [_, lane, nibble, row, group] in table("mmasp_m16n8k64_8bit_meta") {
        lanes[lane][METADATA] |= nibbles[row][group] << (4 * nibble);
    }
    let sums = table("mmasp_m16n8k64_8bit_c");
    for &[lane, register, _, row, col] in &sums {
        lanes[lane][SUMS + register] = c[row][col];
    }

    let found = Rig::holding(lanes.as_flattened(), 1, 32).result("mma_sparse_i8", 0);
    assert_eq!(sums.len(), 16 * 8);
    for [lane, register, _, row, col] in sums {
        let b_row = |k: usize| k / 2 * 4 + (nibbles[row][k / 2] as usize >> (k % 2 * 2)) % 4;
        let terms = (0..32).map(|k| i32::from(a[row][k]) * i32::from(b[b_row(k)][col]));
        let expected = c[row][col].wrapping_add(terms.sum());
        assert_eq!(found[lane * LANE_WORDS + SUMS + register], expected, "({row}, {col})");
    }
}

#[test]
fn sparse_i8_mma_rejects_undefined_metadata_in_any_lane() {
    succeeds(run_on(quiet_lanes(), "mma_sparse_i8", 0));
    for lane in [0, 5, 18, 31] {
        let mut lanes = quiet_lanes();
        lanes[lane][METADATA] = 0x4404_4444;
        let cause = format!("0x0 is undefined: nibble 5 of lane {lane}");
        fails(run_on(lanes, "mma_sparse_i8", 0), LaunchFailed, &[&cause]);
    }
}
