use super::*;
use crate::api::memory::{cuMemFree_v2, cuMemsetD32_v2};
use crate::failure::Status::{IllegalAddress, InvalidValue, LaunchFailed, MisalignedAddress};

#[test]
fn a_store_past_the_end_names_its_kernel_block_and_thread() {
    assert_eq!(Rig::new(96, 3, 32).result("store_at", 0), Vec::from_iter(0..96));
    let expected = [
        "kernel store_at, block (2, 0, 0), thread (31, 0, 0)",
        "store of 4 bytes at offset 384 of a global allocation of 384 bytes",
    ];
    fails(Rig::new(96, 3, 32).run("store_at", 1), IllegalAddress, &expected);
}

#[test]
fn loads_outside_an_allocation_are_caught() {
    let run = |kernel, n| Rig::new(7, 1, 1).run(kernel, n);
    succeeds(run("load_at", 6));
    fails(run("load_at", 7), IllegalAddress, &["load of 4 bytes at offset 28"]);
    fails(run("load_at", -1), IllegalAddress, &["load of 4 bytes at offset -4"]);
    fails(run("load_at", 1 << 50), IllegalAddress, &["far from any allocation"]);
    // Only the unused half of the pair is outside.
    succeeds(run("ldg_pair_at", 4));
    fails(run("ldg_pair_at", 6), IllegalAddress, &["load of 8 bytes at offset 24"]);
}

#[test]
fn a_freed_allocation_is_out_of_bounds() {
    let rig = Rig::new(8, 1, 1);
    succeeds(cuMemFree_v2(rig.data));
    ask(|out| cuMemAlloc_v2(out, 32));
    fails(cuMemFree_v2(rig.data), InvalidValue, &["no allocation starts at"]);
    fails(rig.run("load_at", 0), IllegalAddress, &["of a freed allocation"]);
}

#[test]
fn a_misaligned_vector_is_caught() {
    let run = |kernel, n| Rig::new(16, 1, 1).run(kernel, n);
    succeeds(run("vector_at", 4));
    fails(run("vector_at", 2), MisalignedAddress, &["kernel vector_at", "multiple of 16"]);
    fails(run("ldg_pair_at", 1), MisalignedAddress, &["multiple of 8"]);
}

#[test]
fn a_static_shared_array_cannot_overrun_into_the_next() {
    assert_eq!(Rig::new(32, 1, 32).result("static_shared_at", 0), [3; 32]);
    for (n, thread, offset) in [(1, "thread (31,", "offset 128"), (-1, "thread (0,", "offset -4")] {
        let expected = [thread, offset, "of a shared allocation of 128 bytes"];
        fails(Rig::new(32, 1, 32).run("static_shared_at", n), IllegalAddress, &expected);
    }
}

#[test]
fn dynamic_shared_memory_ends_where_the_launch_says() {
    let mut rig = Rig::new(1, 1, 1);
    rig.shared_bytes = 40;
    assert_eq!(rig.result("dynamic_shared_at", 9), [7]);
    let expected = ["offset 40 of a shared allocation of 40 bytes"];
    fails(rig.run("dynamic_shared_at", 10), IllegalAddress, &expected);
}

#[test]
fn copies_and_fills_stay_within_their_allocation() {
    let rig = Rig::new(4, 1, 1);
    fails(cuMemsetD32_v2(rig.data, 0, 5), InvalidValue, &["20 bytes at offset 0"]);
    let mut words = [0; 4];
    // SAFETY: `words` has room for the copy.
    let status =
        unsafe { cuMemcpyDtoH_v2(words.as_mut_ptr().expose_provenance(), rig.data + 4, 16) };
    fails(status, InvalidValue, &["16 bytes at offset 4"]);
}

#[test]
fn fresh_global_memory_is_nan_in_every_float_type() {
    assert_eq!(Rig::new(4, 1, 1).result("count_nans", 0), [4, POISON, POISON, POISON]);
}

#[test]
fn shared_memory_is_poisoned_for_every_block() {
    assert_eq!(Rig::holding(&[0; 3], 3, 1).result("unwritten_shared", 0), [POISON; 3]);
}

#[test]
fn dividing_by_zero_is_a_fault_and_not_a_signal() {
    assert_eq!(Rig::holding(&[6], 1, 1).result("divide", 2), [3]);
    fails(Rig::holding(&[6], 1, 1).run("divide", 0), LaunchFailed, &["division by zero"]);
}

#[test]
fn a_fault_fails_all_later_work_in_its_context() {
    let rig = Rig::new(1, 1, 1);
    fails(rig.run("load_at", 1), IllegalAddress, &[]);
    assert_eq!(rig.launch("load_at", 0), IllegalAddress);
    assert_eq!(cuCtxSynchronize(), IllegalAddress);
}
