//! Checks the tensor-core models against layouts that other libraries give, never against the
//! kernels that use them.

mod sparse_i8;

use std::array::from_fn;

use super::*;
use crate::failure::Status::{LaunchFailed, MisalignedAddress};

/// The words of `Lane` in `test-kernels/fragments.cuh`, and where each field starts.
const LANE_WORDS: usize = 13;
const SUMS: usize = 0;
const A: usize = 4;
const B: usize = 8;
const METADATA: usize = 12;

pub const VALID_NIBBLES: [i32; 6] = [0x4, 0x8, 0x9, 0xC, 0xD, 0xE];

/// The rows of one table, without its header.
pub fn table<const COLUMNS: usize>(name: &str) -> Vec<[usize; COLUMNS]> {
    let data = env::var_os("SPARSE_TEST_DATA").expect("SPARSE_TEST_DATA is set");
    let text = fs::read_to_string(Path::new(&data).join(format!("fragments/{name}.csv"))).unwrap();
    let parse = |line: &str| {
        let cells: Vec<usize> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
        cells.try_into().unwrap()
    };
    text.lines().skip(1).map(parse).collect()
}

/// A small integer's bits as f16 or bf16.
pub fn half_bits(value: i32, dtype: &str) -> i32 {
    let bits = (value as f32).to_bits();
    let rebiased = || ((bits >> 16) & 0x8000) | (((bits & 0x7FFF_FFFF) >> 13) - (112 << 10));
    (if dtype == "bf16" || value == 0 { bits >> 16 } else { rebiased() }) as i32
}

/// Multiplies random tiles, laid out by the tables `<tables>_a`, `_b` and `_c`. A has `kept`
/// columns, and `b_row` gives the row of B that each of its elements meets.
fn check_product(
    kernel: &str,
    tables: &str,
    (kept, depth): (usize, usize),
    (metadata, selector): ([i32; 32], usize),
    b_row: impl Fn(usize, usize) -> usize,
) {
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b, c]: [[[i32; 16]; 32]; 3] =
        from_fn(|_| from_fn(|_| from_fn(|_| random.i32(-100..=100))));
    let sums = table(&format!("{tables}_c"));
    for dtype in ["f16", "bf16"] {
        let mut lanes = [[0; LANE_WORDS]; 32];
        for (name, field, tile, registers) in [("a", A, a, kept / 4), ("b", B, b, depth / 8)] {
            for [lane, register, half, row, col] in table(&format!("{tables}_{name}")) {
                if register < registers {
                    lanes[lane][field + register] |=
                        half_bits(tile[row][col], dtype) << (16 * half);
                }
            }
        }
        for &[lane, register, _, row, col] in &sums {
            lanes[lane][SUMS + register] = (c[row][col] as f32).to_bits() as i32;
            lanes[lane][METADATA] = metadata[lane];
        }
        let rig = Rig::holding(lanes.as_flattened(), 1, 32);
        let found = rig.result(&format!("{kernel}_{dtype}"), selector as i64);
        assert_eq!(sums.len(), 16 * 8);
        for &[lane, register, _, row, col] in &sums {
            let product: i32 = (0..kept).map(|k| a[row][k] * b[b_row(row, k)][col]).sum();
            let found = f32::from_bits(found[lane * LANE_WORDS + SUMS + register] as u32);
            assert_eq!(found, (c[row][col] + product) as f32, "{kernel}, {dtype}: ({row}, {col})");
        }
    }
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn ldmatrix_follows_the_tables() {
    for count in [1, 2, 4] {
        for name in [format!("ldmatrix_x{count}"), format!("ldmatrix_x{count}_trans")] {
            let found = Rig::new(32 * LANE_WORDS, 1, 32).result(&name, 0);
            let halves = table(&name);
            assert_eq!(halves.len(), 64 * count);
            for [lane, register, half, addressing_lane, element] in halves {
                let found = (found[lane * LANE_WORDS + A + register] >> (16 * half)) & 0xFFFF;
                assert_eq!(found as usize, 8 * addressing_lane + element, "{name}, lane {lane}");
            }
        }
    }
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn mma_follows_the_tables() {
    check_product("mma_k16", "mma_m16n8k16_f16", (16, 16), ([0; 32], 0), |_, k| k);
    // It has no tables of its own: its registers are those of the longer form's first half.
    check_product("mma_k8", "mma_m16n8k16_f16", (8, 8), ([0; 32], 0), |_, k| k);
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn sparse_mma_follows_the_tables() {
    let mut random = fastrand::Rng::with_seed(2);
    for selector in [0, 1] {
        let nibbles: [[i32; 8]; 16] =
            from_fn(|_| from_fn(|_| random.choice(VALID_NIBBLES).unwrap()));
        // The other lanes keep nibbles of zero, which must go unread.
        let mut metadata = [0; 32];
        for [listed, lane, nibble, row, group] in table("mmasp_m16n8k32_f16_meta") {
            if listed == selector {
                metadata[lane] |= nibbles[row][group] << (4 * nibble);
            }
        }
        let b_row =
            |row: usize, k: usize| k / 2 * 4 + (nibbles[row][k / 2] as usize >> (k % 2 * 2)) % 4;
        check_product("mma_sparse", "mmasp_m16n8k32_f16", (16, 32), (metadata, selector), b_row);
    }
}

/// Zeros, with valid metadata in every lane.
fn quiet_lanes() -> [[i32; LANE_WORDS]; 32] {
    [from_fn(|word| if word == METADATA { 0x4444_4444 } else { 0 }); 32]
}

fn run_on(lanes: [[i32; LANE_WORDS]; 32], kernel: &str, n: i64) -> Status {
    Rig::holding(lanes.as_flattened(), 1, 32).run(kernel, n)
}

#[test]
fn sparse_mma_rejects_undefined_metadata_in_the_selected_lanes() {
    for nibble in 0..16 {
        let mut lanes = quiet_lanes();
        lanes[7][METADATA] = 0x4404_4444 | (nibble << 20);
        succeeds(run_on(lanes, "mma_sparse_f16", 0));
        let status = run_on(lanes, "mma_sparse_f16", 1);
        if VALID_NIBBLES.contains(&nibble) {
            succeeds(status);
        } else {
            fails(
                status,
                LaunchFailed,
                &[&format!("0x{nibble:X} is undefined: nibble 5 of lane 7")],
            );
        }
    }
}

#[test]
fn sparse_mma_rejects_undefined_selectors() {
    for selector in [2, 3] {
        fails(run_on(quiet_lanes(), "mma_sparse_bf16", selector), LaunchFailed, &["0 or 1"]);
    }
}

#[test]
fn mma_needs_the_whole_warp_at_one_line() {
    succeeds(run_on(quiet_lanes(), "mma_in_two_branches", 32));
    fails(run_on(quiet_lanes(), "mma_in_two_branches", 5), LaunchFailed, &["mma.m16n8k16"]);
}

#[test]
fn ldmatrix_needs_aligned_rows() {
    succeeds(run_on(quiet_lanes(), "ldmatrix_x1", 0));
    fails(run_on(quiet_lanes(), "ldmatrix_x1", 4), MisalignedAddress, &["multiple of 16"]);
}
