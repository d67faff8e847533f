//! The arithmetic of one `wgmma`, and the layout of its registers.

use std::array::from_fn;

use super::tile::Extent;
use crate::architecture::WARPGROUP_SIZE;
use crate::failure::{Result, require};
use crate::grid::races::CHUNK_BYTES;
use crate::memory::pointer;

const M: usize = 64;
const MAX_N: usize = 256;
const MAX_K: usize = 64;
/// Of a row of A, without its dropped columns.
const A_ROW_BYTES: usize = 32;
/// Sums that stay in the host's registers along K.
const STRIP: usize = 32;
/// By Microsoft's MMA-Sim, Hopper keeps this many fraction bits while it adds e4m3 products.
const E4M3_SUM_BITS: u32 = 13;
const LEAST_NORMAL_E4M3: f32 = 1.0 / 64.0;

/// Mirrors `Input` in `cuda/ptx/wgmma_forms.cuh`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[expect(dead_code, reason = "the host build makes these")]
enum Input {
    F16,
    Bf16,
    S8,
    E4m3,
}

/// One thread's operands. Registers are the addresses of its variables, or 0 if there are none.
#[repr(C)]
pub struct Operands {
    pub sums: usize,
    pub a: usize,
    pub metadata: usize,
    pub form: Form,
}

/// What all threads of the warpgroup must agree on.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Form {
    pub a_tile: u64,
    pub b_tile: u64,
    input: Input,
    pub n: u32,
    selector: u32,
    a_is_mn_major: bool,
    b_is_mn_major: bool,
    pub accumulates: bool,
}

impl Form {
    fn element_bytes(&self) -> usize {
        if matches!(self.input, Input::F16 | Input::Bf16) { 2 } else { 1 }
    }

    pub fn a_extent(&self) -> Extent {
        let (element_bytes, is_mn_major) = (self.element_bytes(), self.a_is_mn_major);
        Extent { mn: M, k: A_ROW_BYTES / element_bytes, element_bytes, is_mn_major }
    }

    pub fn b_extent(&self, is_sparse: bool) -> Extent {
        let a = self.a_extent();
        Extent {
            mn: self.n as usize,
            k: a.k << u8::from(is_sparse),
            is_mn_major: self.b_is_mn_major,
            ..a
        }
    }

    /// Passes on the elements of a chunk, which are exact as `f32`.
    #[inline]
    fn widen(&self, bytes: [u8; CHUNK_BYTES], take: impl FnOnce(&[f32])) {
        let halves: [u32; 8] =
            from_fn(|at| u16::from_le_bytes([bytes[2 * at], bytes[2 * at + 1]]).into());
        match self.input {
            Input::F16 => take(&halves.map(widen_f16)),
            Input::Bf16 => take(&halves.map(|bits| f32::from_bits(bits << 16))),
            Input::S8 => take(&bytes.map(|bits| bits.cast_signed().into())),
            Input::E4m3 => take(&bytes.map(|bits| widen_e4m3(bits.into()))),
        }
    }
}

/// Moves the fields into place, then corrects the exponent's bias, which also serves subnormals.
#[inline]
fn widen_f16(bits: u32) -> f32 {
    let moved = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
    let special = if bits & 0x7C00 == 0x7C00 { 0x7F80_0000 } else { 0 };
    f32::from_bits(moved | special) * f32::from_bits((127 + 112) << 23)
}

#[inline]
fn widen_e4m3(bits: u32) -> f32 {
    let moved = (bits & 0x80) << 24 | (bits & 0x7F) << 20;
    let special = if bits & 0x7F == 0x7F { 0x7F80_0000 } else { 0 };
    f32::from_bits(moved | special) * f32::from_bits((127 + 120) << 23)
}

/// A or B, indexed by K first.
pub struct Matrix(Vec<[f32; MAX_N]>);

impl Default for Matrix {
    fn default() -> Self {
        Self(vec![[0.0; MAX_N]; MAX_K])
    }
}

impl Matrix {
    /// Takes in the chunk of a tile that starts at element (`mn`, `k`).
    #[inline]
    pub fn put(
        &mut self,
        form: &Form,
        extent: Extent,
        (mn, k): (usize, usize),
        chunk: [u8; CHUNK_BYTES],
    ) {
        form.widen(chunk, |values| {
            if extent.is_mn_major {
                self.0[k][mn..][..values.len()].copy_from_slice(values);
            } else {
                self.0[k..].iter_mut().zip(values).for_each(|(row, &value)| row[mn] = value);
            }
        });
    }

    /// Takes in an A that is in registers.
    ///
    /// # Safety
    /// The registers of all operands must be live variables.
    pub unsafe fn gather(&mut self, threads: &[&Operands]) {
        for (thread, Operands { a, form, .. }) in threads.iter().enumerate() {
            let (row, t) = (thread / 32 * 16 + thread % 32 / 4, thread % 4);
            // SAFETY: the caller's promise.
            form.widen(unsafe { pointer(*a).cast::<[u8; CHUNK_BYTES]>().read() }, |values| {
                let packed = values.len() / 4;
                for (r, register) in values.chunks(packed).enumerate() {
                    for (e, &value) in register.iter().enumerate() {
                        self.0[packed * t + e + 4 * packed * (r / 2)][row + 8 * (r % 2)] = value;
                    }
                }
            });
        }
    }
}

/// The thread and nibble whose metadata describe a group of a row.
fn nibble_of(form: &Form, row: usize, group: usize) -> (usize, usize) {
    let (quad, half) = (first_thread_of(row), row % 16 / 8);
    if form.element_bytes() == 2 {
        (quad + 2 * form.selector as usize + group / 4, 4 * half + group % 4)
    } else {
        (quad + 2 * (group / 8) + half, group % 8)
    }
}

/// Four consecutive threads hold a row's sums.
fn first_thread_of(row: usize) -> usize {
    row / 16 * 32 + row % 8 * 4
}

/// Updates every thread's sums. Rows of B that the metadata drops have no effect.
///
/// # Safety
/// The registers of all operands must be live variables, of the sizes that their form gives.
pub unsafe fn multiply(threads: &[&Operands], a: &Matrix, b: &Matrix) -> Result {
    assert_eq!(threads.len(), WARPGROUP_SIZE as usize);
    let (form, is_sparse) = (&threads[0].form, threads[0].metadata != 0);
    let (n, kept) = (form.n as usize, form.a_extent().k);
    let mut products = [0.0; MAX_N];
    for row in 0..M {
        let mut terms: [_; A_ROW_BYTES] = from_fn(|k| (a.0[k][row], &b.0[k]));
        for group in 0..if is_sparse { kept / 2 } else { 0 } {
            let (thread, index) = nibble_of(form, row, group);
            // SAFETY: the caller's promise.
            let word = unsafe { pointer(threads[thread].metadata).cast::<u32>().read() };
            let nibble = (word >> (4 * index) & 0xF) as usize;
            require!(
                nibble % 4 < nibble / 4,
                LaunchFailed,
                "wgmma.sp metadata 0x{nibble:X} is undefined: nibble {index} of thread {thread} of \
                 the warpgroup"
            );
            terms[2 * group].1 = &b.0[4 * group + nibble % 4];
            terms[2 * group + 1].1 = &b.0[4 * group + nibble / 4];
        }
        for strip in 0..n.div_ceil(STRIP) {
            products.as_chunks_mut().0[strip] = sum_strip(&terms[..kept], strip);
        }
        for t in 0..4 {
            let sums = pointer(threads[first_thread_of(row) + t].sums).cast::<[u32; 2]>();
            for eighth in 0..n / 8 {
                // SAFETY: the caller's promise: there are n / 2 sums. They are read only when the
                // kernel says that they hold values.
                unsafe {
                    let pair = sums.add(2 * eighth + row % 16 / 8);
                    let old = if form.accumulates { pair.read() } else { [0; 2] };
                    pair.write(from_fn(|e| {
                        let col = 8 * eighth + 2 * t + e;
                        let sum = add(form.input, old[e], products[col]);
                        if form.input != Input::E4m3 || !f32::from_bits(sum).is_finite() {
                            return sum;
                        }
                        let pairs = terms[..kept].iter().map(|(factor, row)| (*factor, row[col]));
                        add_aligned(f32::from_bits(old[e]), pairs).to_bits()
                    }));
                }
            }
        }
    }
    Ok(())
}

/// One instruction's sums of 8-bit integers stay below 2^24, so they are exact too.
#[inline]
fn sum_strip(terms: &[(f32, &[f32; MAX_N])], strip: usize) -> [f32; STRIP] {
    let mut sums = [0.0; STRIP];
    for (factor, row) in terms {
        let values: &[f32; STRIP] = &row.as_chunks().0[strip];
        for (sum, value) in sums.iter_mut().zip(values) {
            *sum += factor * value;
        }
    }
    sums
}

#[inline]
fn add(input: Input, sum: u32, products: f32) -> u32 {
    match input {
        Input::S8 => sum.wrapping_add_signed(products as i32),
        _ => (f32::from_bits(sum) + products).to_bits(),
    }
}

/// Adds finite e4m3 products to a sum. Each is first cut to the bits below the largest exponent, which
/// for a product is the sum of its factors' exponents, subnormal or not. The result is cut again.
#[inline]
fn add_aligned(sum: f32, pairs: impl Iterator<Item = (f32, f32)> + Clone) -> f32 {
    let power = |value: f32| f32::from_bits(value.to_bits() & 0x7F80_0000);
    let raised = |factor: f32| power(factor).max(LEAST_NORMAL_E4M3);
    let pairs = pairs.filter(|&(a, b)| a != 0.0 && b != 0.0);
    let largest = pairs.clone().map(|(a, b)| raised(a) * raised(b)).fold(power(sum), f32::max);
    if largest == 0.0 {
        return 0.0;
    }
    let unit = largest / (1 << E4M3_SUM_BITS) as f32;
    let units: i32 = pairs.map(|(a, b)| a * b).chain([sum]).map(|term| (term / unit) as i32).sum();
    f32::from_bits((units as f32 * unit).to_bits() & !0 << (23 - E4M3_SUM_BITS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subnormal_factor_cuts_off_more_than_its_product_would() {
        let small = [(1.0 / 64.0, 1.875 / 64.0); 31];
        let sum = |first| add_aligned(0.0, [first].into_iter().chain(small));
        assert_eq!(sum((1.0 / 512.0, 256.0)), 0.5);
        assert_eq!(sum((1.0 / 64.0, 32.0)), 0.5 + 31.0 * 7.0 / 16384.0);
        assert_eq!(sum((0.0, 448.0)), 31.0 * 1.875 / 4096.0);
    }

    #[test]
    fn narrow_floats_widen_exactly() {
        let halves = [0x3C00, 0xC100, 0x7BFF, 0x0001, 0xFC00].map(widen_f16);
        assert_eq!(halves, [1.0, -2.5, 65504.0, 1.0 / 16_777_216.0, f32::NEG_INFINITY]);
        assert_eq!([0x38, 0xC2, 0x7E, 0x01].map(widen_e4m3), [1.0, -2.5, 448.0, 1.0 / 512.0]);
        assert!(widen_f16(0x7C01).is_nan() && widen_e4m3(0xFF).is_nan());
    }
}
