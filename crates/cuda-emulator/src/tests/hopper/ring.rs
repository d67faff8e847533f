//! Plants the classic mistakes of a pipelined kernel, one at a time.

use super::*;
use crate::tests::fragments::{VALID_NIBBLES, half_bits};

/// Mirrors `test-kernels/hopper_ring.cuh`.
#[derive(Clone, Copy, Debug)]
enum Mistake {
    None,
    ZeroMetadata,
    EqualAdvance,
    MapsSwizzleNumber,
    UnshiftedAdvance,
    UnalignedTile,
    FreeBeforeWait,
    NeverAccumulate,
    StaleSums,
    NoLastCommit,
    ParityPerTile,
    LaneExits,
    ReadBeforeWait,
    OneMetadataRegister,
    NoFence,
    FenceBeforeMetadata,
    TooFewBytes,
    TooManyBytes,
    ConsumerParity,
    ProducerParity,
    NoInitFence,
    NoClusterBarrier,
    IgnorePeersReads,
    ExitBeforePeer,
    MulticastPastCluster,
}

/// Six steps of 64 columns.
const DEPTH: usize = 384;
const KEPT: usize = DEPTH / 2;
/// The words of its `Problem`, which A and B follow.
const Y: usize = 64 + 6 * 128;
const A: usize = Y + 3 * 128 * 32;
const B: usize = A + 128 * KEPT / 2;

/// Whether Y is right, if the kernel does not fault.
fn run(mistake: Mistake) -> Result<bool, Status> {
    let mut random = fastrand::Rng::with_seed(3);
    let [a, b] = [128 * KEPT, 32 * DEPTH]
        .map(|count| Vec::from_iter((0..count).map(|_| random.i32(-9..=9))));
    // Each step has one nibble throughout.
    let mut words = vec![0; 64];
    words.extend(VALID_NIBBLES.iter().flat_map(|nibble| [nibble.wrapping_mul(0x1111_1111); 128]));
    words.resize(A, 0);
    words.extend(pack_halves(a.iter().chain(&b).map(|&value| half_bits(value, "f16"))));
    let rig = rig(&words, 2, 160);
    let a_map = encode(rig.data + 4 * A, [KEPT as u64, 128], KEPT as u64, [32, 64], 2).1;
    let b_map = encode(rig.data + 4 * B, [DEPTH as u64, 32], DEPTH as u64, [64, 16], 3).1;
    rig.write(&[a_map, b_map].concat());
    let status = rig.run("ring", mistake as i64);
    if status != Status::Success {
        return Err(status);
    }
    Ok(rig.read()[Y..A].iter().enumerate().all(|(index, &found)| {
        let (tile, row, col) = (index / 4096, index / 32 % 128, index % 32);
        let term = |k: usize| {
            let position = VALID_NIBBLES[k / 32] as usize >> (k % 2 * 2) & 3;
            a[row * KEPT + k] * b[col * DEPTH + k / 2 * 4 + position]
        };
        let kept = [0..KEPT / 2, 0..0, KEPT / 2..KEPT][tile].clone();
        f32::from_bits(found as u32) == kept.map(term).sum::<i32>() as f32
    }))
}

/// The fault must have one of the phrases. Which one may depend on the order.
#[track_caller]
fn check_faults(cases: &[(Mistake, &[&str])]) {
    in_every_order(|| {
        for &(mistake, phrases) in cases {
            assert_eq!(run(mistake), Err(LaunchFailed), "{mistake:?}");
            let message = last_message();
            assert!(
                phrases.iter().any(|phrase| message.contains(phrase)),
                "{mistake:?}: {message}"
            );
        }
    });
}

#[test]
fn the_sound_kernel_is_right() {
    needs_hopper!();
    in_every_order(|| assert_eq!(run(Mistake::None), Ok(true), "{}", last_message()));
}

#[test]
fn mistakes_of_arithmetic_give_wrong_sums() {
    needs_hopper!();
    for mistake in [Mistake::EqualAdvance, Mistake::NeverAccumulate, Mistake::StaleSums] {
        assert_eq!(run(mistake), Ok(false), "{mistake:?}");
    }
}

#[test]
fn mistakes_in_operands_are_faults() {
    needs_hopper!();
    check_faults(&[
        (Mistake::ZeroMetadata, &["metadata 0x0 is undefined"]),
        (Mistake::MapsSwizzleNumber, &["past the end of a swizzled row of 32"]),
        (Mistake::UnalignedTile, &["not aligned to 512"]),
        (Mistake::LaneExits, &["thread (77, 0, 0) exited"]),
    ]);
    assert_ne!(run(Mistake::UnshiftedAdvance), Ok(true));
}

#[test]
fn what_a_product_uses_must_be_fenced_and_left_alone() {
    needs_hopper!();
    check_faults(&[
        (Mistake::FreeBeforeWait, &["races with a wgmma"]),
        (Mistake::NoLastCommit, &["reads the sums", "races with a wgmma"]),
        (Mistake::ReadBeforeWait, &["reads the sums"]),
        (Mistake::OneMetadataRegister, &["writes the metadata"]),
        (Mistake::NoFence, &["missing wgmma fence: none"]),
        (Mistake::FenceBeforeMetadata, &["missing wgmma fence: the metadata"]),
    ]);
}

#[test]
fn wrong_counts_and_phases_are_faults() {
    needs_hopper!();
    check_faults(&[
        (Mistake::TooFewBytes, &["wrong byte count", "races with a bulk copy"]),
        (Mistake::TooManyBytes, &["8704 of 8720 bytes"]),
        (Mistake::ParityPerTile, &["wrong phase", "deadlock"]),
        (Mistake::ConsumerParity, &["races with", "deadlock", "metadata 0x"]),
        (Mistake::ProducerParity, &["deadlock"]),
    ]);
}

#[test]
fn a_block_must_wait_for_its_peer() {
    needs_hopper!();
    check_faults(&[
        (Mistake::NoInitFence, &["fence.mbarrier_init"]),
        (Mistake::NoClusterBarrier, &["may not be initialised"]),
        (Mistake::IgnorePeersReads, &["its copy to block", "wrong byte count"]),
        (Mistake::ExitBeforePeer, &["early exit"]),
        (Mistake::MulticastPastCluster, &["no block of rank 2"]),
    ]);
}
