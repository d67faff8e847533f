use super::*;
use crate::failure::Status::LaunchFailed;

fn run(kernel: &str, n: i64) -> Status {
    Rig::holding(&[0; 64], 1, 64).run(kernel, n)
}

#[test]
fn a_thread_that_exits_before_a_barrier_is_named() {
    succeeds(run("exit_before_barrier", 64));
    let expected = [
        "kernel exit_before_barrier, block (0, 0, 0), thread (0, 0, 0)",
        "__syncthreads at faulty.cu:",
        "thread (40, 0, 0) exited",
    ];
    fails(run("exit_before_barrier", 40), LaunchFailed, &expected);
}

#[test]
fn barriers_on_different_lines_do_not_meet() {
    succeeds(run("barrier_in_branches", 64));
    fails(run("barrier_in_branches", 32), LaunchFailed, &["deadlock", "waits at __syncthreads"]);
}

#[test]
fn a_shuffle_needs_every_lane_of_its_mask() {
    succeeds(run("exit_before_shuffle", 64));
    let expected = ["thread (32, 0, 0)", "__shfl_down_sync", "thread (45, 0, 0) exited"];
    fails(run("exit_before_shuffle", 45), LaunchFailed, &expected);
    let partial_warp = |mask| Rig::new(8, 1, 8).run("shuffle_with_mask", mask);
    succeeds(partial_warp(0xff));
    fails(partial_warp(0x1ff), LaunchFailed, &["past the end of the block"]);
    fails(partial_warp(0xf7), LaunchFailed, &["thread (3, 0, 0)", "leaves out the calling lane"]);
}

#[test]
fn a_warp_split_between_a_shuffle_and_a_barrier_deadlocks() {
    succeeds(run("shuffle_against_barrier", 32));
    let expected = ["deadlock", "__shfl_sync", "__syncthreads"];
    fails(run("shuffle_against_barrier", 16), LaunchFailed, &expected);
}

#[test]
fn spinning_ends_in_any_order_unless_nobody_raises_the_flag() {
    for order in [c"ascending", c"descending"] {
        set_order(order);
        succeeds(run("spin_on_flag", 63));
    }
    fails(run("spin_on_flag", 64), LaunchFailed, &["deadlock: it polls"]);
}

/// The expected values follow the CUDA Programming Guide's description of each function.
#[test]
fn warp_functions_respect_widths_and_masks() {
    let expected: [fn(i32) -> i32; 10] = [
        |lane| lane / 8 * 8 + 3,
        |lane| if lane % 8 < 3 { lane } else { lane - 3 },
        |lane| if lane % 16 > 12 { lane } else { lane + 3 },
        // A group may read an earlier one, but not a later one.
        |lane| if lane & 8 == 0 { lane } else { lane ^ 9 },
        |lane| if lane == 15 { POISON } else { (lane + 1).min(31) },
        |lane| if lane < 16 { 0x1111 } else { 0x1111_0000 },
        |lane| if lane < 16 { 1 } else { 2 },
        |lane| if lane < 16 { 120 } else { 376 },
        |lane| 0xff << (lane / 8 * 8),
        |_| 5,
    ];
    for _ in 0..3 {
        let found = Rig::new(32 * expected.len(), 1, 32).result("warp_functions", 0);
        for (row, (found, expected)) in found.chunks(32).zip(expected).enumerate() {
            assert_eq!(found, Vec::from_iter((0..32).map(expected)), "row {row}");
        }
    }
}

#[test]
fn a_model_can_span_a_warpgroup() {
    let rig = Rig::new(256, 1, 256);
    assert_eq!(rig.result("reverse_in_warpgroups", 256), Vec::from_iter((0..256).map(|i| i ^ 127)));
    let expected = ["thread (128, 0, 0): it waits at reverse", "thread (200, 0, 0) exited"];
    fails(rig.run("reverse_in_warpgroups", 200), LaunchFailed, &expected);
}

#[test]
fn bit_functions_match_cudas_even_at_zero() {
    let result = |bits| Rig::new(6, 1, 1).result("bit_functions", bits);
    assert_eq!(result(0), [0, 0, 32, 0, 0x0055_0088, 0]);
    assert_eq!(result(0x0100_2230), [5, 5, 7, 0x0C44_0080, 0x3055_2288, 0x0010_0223]);
}
