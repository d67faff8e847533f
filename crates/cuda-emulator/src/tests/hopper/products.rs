//! Checks `wgmma` against layouts that other libraries give, never against the kernels.

use std::array::from_fn;

use super::*;
use crate::tests::fragments::{VALID_NIBBLES, half_bits, table};

/// The words of `Registers` in `test-kernels/hopper_products.cuh`, and where two fields start.
const THREAD_WORDS: usize = 21;
const A: usize = 16;
const METADATA: usize = 20;
const LAYOUTS: [&str; 8] =
    ["k_none", "k_sw32", "k_sw64", "k_sw128", "mn_none", "mn_sw32", "mn_sw64", "mn_sw128"];

/// Mirrors its `Product`.
struct Product {
    tiles: [u64; 2],
    threads: [[i32; THREAD_WORDS]; 128],
    image: Vec<u8>,
}

impl Product {
    /// Gives each thread's registers afterwards.
    fn run(&self, kernel: &str, flags: i64) -> Vec<i32> {
        let mut words =
            Vec::from_iter(self.tiles.iter().flat_map(|&bits| [bits as i32, (bits >> 32) as i32]));
        words.extend(self.threads.as_flattened());
        words.extend(self.image.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word)));
        rig(&words, 1, 128).result(kernel, flags).split_off(4)
    }
}

#[derive(Clone, Copy, Debug)]
struct Form {
    dtype: &'static str,
    layout: &'static str,
    is_sparse: bool,
    from_registers: bool,
    selector: usize,
}

impl Form {
    fn element_bytes(self) -> usize {
        if self.dtype.ends_with("16") { 2 } else { 1 }
    }

    /// Of an integer from -8 to 8.
    fn bits(self, value: i32) -> i32 {
        match self.dtype {
            "s8" => value & 0xFF,
            "e4m3" => {
                [0, 0x38, 0x40, 0x44, 0x48, 0x4A, 0x4C, 0x4E, 0x50][value.unsigned_abs() as usize]
                    | value & 0x80
            }
            _ => half_bits(value, self.dtype),
        }
    }

    /// The descriptor of a piece that starts at row 0 and 16-bit column `k0`.
    fn descriptor(self, operand: &str, k0: usize) -> u64 {
        let data = env::var_os("SPARSE_TEST_DATA").unwrap();
        let text =
            fs::read_to_string(Path::new(&data).join("fragments/smem_descriptors.csv")).unwrap();
        let kind = if self.is_sparse { "sparse" } else { "dense" };
        let start = format!("{},{kind}_{operand},0,{k0},", self.layout);
        let line = text.lines().find(|line| line.starts_with(&start)).unwrap();
        u64::from_str_radix(&line.split(',').nth(6).unwrap()[2..], 16).unwrap()
    }

    /// Whether the product of random operands, laid out by the tables and then spoilt, is right.
    /// One tile serves as both A, from its second step on, and B, from its 64th byte of K on.
    fn is_right(self, spoil: impl FnOnce(&mut Product)) -> bool {
        let mut random = fastrand::Rng::with_seed(4);
        let tile: Vec<[i32; 256]> = (0..128).map(|_| from_fn(|_| random.i32(-8..=8))).collect();
        let nibbles: [[i32; 16]; 64] =
            from_fn(|_| from_fn(|_| random.choice(VALID_NIBBLES).unwrap()));
        let (size, is_mn_major) = (self.element_bytes(), self.layout.starts_with("mn"));
        let (kept, old) = (32 / size, |row: usize, col: usize| (32 * row + col) as i32);
        let a = |row: usize, k: usize| tile[row][kept + k];
        let b = |k: usize, col: usize| tile[col][2 * kept + k];

        let tiles = [self.descriptor("a", 16), self.descriptor("b", 32)];
        let mut product =
            Product { tiles, threads: [[0; THREAD_WORDS]; 128], image: vec![0; 16 << 10] };
        for [mn, k, offset] in table(&format!("smem_{}", self.layout)) {
            for (e, bytes) in product.image[offset..][..16].chunks_mut(size).enumerate() {
                let value = if is_mn_major { tile[mn + e][k] } else { tile[mn][k * 2 / size + e] };
                bytes.copy_from_slice(&self.bits(value).to_le_bytes()[..size]);
            }
        }
        let sparse_tables = if size == 2 { "wgmmasp_m64k32_f16" } else { "wgmmasp_m64k64_8bit" };
        let a_tables = if self.is_sparse { sparse_tables } else { "wgmma_m64k16_f16" };
        for [thread, register, e, row, k] in table(&format!("{a_tables}_a")) {
            product.threads[thread][A + register] |= self.bits(a(row, k)) << (8 * size * e);
        }
        // The other threads keep nibbles of zero, which must go unread.
        for [thread, nibble, row, group] in table(&format!("{sparse_tables}_meta")) {
            if size == 1 || thread % 4 / 2 == self.selector {
                product.threads[thread][METADATA] |= nibbles[row][group] << (4 * nibble);
            }
        }
        let sums = table("wgmma_m64n32_d");
        let word = |sum: i32| if self.dtype == "s8" { sum } else { (sum as f32).to_bits() as i32 };
        for &[thread, register, _, row, col] in &sums {
            product.threads[thread][register] = word(old(row, col));
        }

        spoil(&mut product);
        let kernel = format!("{}_{}", if self.is_sparse { "sparse" } else { "dense" }, self.dtype);
        let flags =
            i64::from(self.from_registers) + 2 * i64::from(is_mn_major) + 4 * self.selector as i64;
        let found = product.run(&kernel, flags);
        assert_eq!(sums.len(), 64 * 32);
        sums.into_iter().all(|[thread, register, _, row, col]| {
            let position = |k: usize| k / 2 * 4 + (nibbles[row][k / 2] as usize >> (k % 2 * 2)) % 4;
            let term = |k| a(row, k) * b(if self.is_sparse { position(k) } else { k }, col);
            found[thread * THREAD_WORDS + register]
                == word(old(row, col) + (0..kept).map(term).sum::<i32>())
        })
    }
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn wgmma_follows_the_tables() {
    needs_hopper!();
    let halves =
        ["f16", "bf16"].map(|dtype| [(dtype, false, 0), (dtype, true, 0), (dtype, true, 1)]);
    let kinds = [halves.as_flattened(), &[("s8", true, 0), ("e4m3", true, 0)]].concat();
    for (dtype, is_sparse, selector) in kinds {
        for (layout, from_registers) in
            LAYOUTS.into_iter().flat_map(|name| [(name, false), (name, true)])
        {
            let form = Form { dtype, layout, is_sparse, from_registers, selector };
            // `wgmma_sparse` takes A K-major or from registers.
            let is_mn_allowed = form.element_bytes() == 2 && (from_registers || !is_sparse);
            let is_refused =
                (is_sparse && layout == "k_sw32") || (layout.starts_with("mn") && !is_mn_allowed);
            assert!(is_refused || form.is_right(|_| ()), "{form:?}");
        }
    }
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn mistakes_of_layout_give_wrong_sums() {
    needs_hopper!();
    let form =
        Form { dtype: "s8", layout: "k_sw128", is_sparse: true, from_registers: true, selector: 0 };
    let along_k_first = |product: &mut Product| {
        product.threads.iter_mut().for_each(|thread| thread.swap(A + 1, A + 2));
    };
    assert!(!form.is_right(along_k_first));

    // Each plants metadata by another table of (thread, nibble, row, group).
    let planted = |wrong: Vec<[usize; 4]>| {
        form.is_right(|product| {
            let mut nibbles = [[0; 16]; 64];
            for [thread, nibble, row, group] in table("wgmmasp_m64k64_8bit_meta") {
                nibbles[row][group] = product.threads[thread][METADATA] >> (4 * nibble) & 0xF;
            }
            product.threads.iter_mut().for_each(|thread| thread[METADATA] = 0);
            for [thread, nibble, row, group] in wrong {
                product.threads[thread][METADATA] |= nibbles[row][group] << (4 * nibble);
            }
        })
    };
    assert!(planted(table("wgmmasp_m64k64_8bit_meta")));
    assert!(!planted(table("wgmmasp_m64k32_f16_meta")));
    assert!(!planted((0..1024).map(|at| [at / 8, at % 8, at / 16, at % 16]).collect()));

    let swap_strides = |product: &mut Product| {
        let bits = product.tiles[1];
        product.tiles[1] = bits & 0xFFFF_0000_0000_FFFF
            | (bits >> 16 & 0xFFFF) << 32
            | (bits >> 32 & 0xFFFF) << 16;
    };
    assert!(
        !Form { dtype: "f16", layout: "mn_none", is_sparse: false, ..form }.is_right(swap_strides)
    );
}

/// Adds 32 products of two elements whose bytes are all `byte` to a sum with the bits `old`.
fn add_uniform(kernel: &str, byte: u8, old: u32) -> u32 {
    let thread = from_fn(|word| if word == METADATA { 0x4444_4444 } else { old as i32 });
    Product { tiles: [0; 2], threads: [thread; 128], image: vec![byte; 16 << 10] }.run(kernel, 0)[0]
        as u32
}

#[test]
fn integer_sums_wrap_and_e4m3_terms_are_cut_to_13_fraction_bits() {
    needs_hopper!();
    assert_eq!(add_uniform("sparse_s8", 0x80, i32::MAX as u32), i32::MAX as u32 + 32 * 128 * 128);
    let add_32_to = |old: f32| f32::from_bits(add_uniform("sparse_e4m3", 0x38, old.to_bits()));
    assert_eq!(add_32_to(8192.0), 8224.0);
    assert_eq!(add_32_to(16_384.0), 16_384.0);
}

#[test]
fn operands_that_threads_stage_need_their_fences() {
    needs_hopper!();
    let run = |mistake| rig(&Vec::from_iter(0..512), 1, 128).run("staged_by_threads", mistake);
    in_every_order(|| {
        succeeds(run(0));
        for (mistake, phrase) in (1..).zip([
            "missing fence.proxy.async",
            "missing fence.proxy.async",
            "missing barrier",
            "missing wgmma fence: the A registers",
            "has changed the A registers",
        ]) {
            fails(run(mistake), LaunchFailed, &[phrase]);
        }
        fails(run(6), LaunchFailed, &["its store", "races with"]);
        fails(run(7), LaunchFailed, &["early exit", "wgmma in flight"]);
    });
}
