use super::*;
use crate::api::memory::{cuMemcpyDtoHAsync_v2, cuMemsetD32Async};
use crate::api::streams::*;
use crate::failure::Status::{IllegalAddress, MisalignedAddress};

fn non_blocking_stream() -> Handle {
    ask(|out| cuStreamCreate(out, 1))
}

#[test]
fn cp_async_lands_only_when_its_group_is_waited_for() {
    let landed = |kernel| Rig::holding(&[1, 2, 3], 1, 1).result(kernel, 0);
    assert_eq!(landed("copy_and_wait_2"), [POISON, POISON, POISON]);
    assert_eq!(landed("copy_and_wait_1"), [1, POISON, POISON]);
    assert_eq!(landed("copy_and_wait_0"), [1, 2, POISON]);
}

#[test]
fn cp_async_reads_only_its_source_bytes_and_zeroes_the_rest() {
    let rig = || Rig::holding(&[1, 2, 3, 4, 5, 6], 1, 1);
    assert_eq!(rig().result("copy_with_zero_fill", 4), [5, 6, 0, 0, 5, 6]);
    fails(rig().run("copy_with_zero_fill", 8), IllegalAddress, &["8 bytes at offset 32"]);
    fails(rig().run("copy_with_zero_fill", 2), MisalignedAddress, &["multiple of 16"]);
    fails(rig().run("copy_into_global", 0), IllegalAddress, &["for shared memory has a global"]);
}

#[test]
fn a_copy_to_the_host_lands_at_the_wait() {
    let rig = Rig::holding(&[5], 1, 1);
    let (stream, mut word) = (non_blocking_stream(), 0);
    let word = &raw mut word;
    // SAFETY: the word outlives the wait, and is only reached through this pointer.
    unsafe {
        succeeds(cuMemcpyDtoHAsync_v2(word.expose_provenance(), rig.data, 4, stream));
        assert_eq!(word.read_volatile(), 0);
        succeeds(cuStreamSynchronize(stream));
        assert_eq!(word.read_volatile(), 5);
    }
}

#[test]
fn the_default_stream_waits_for_blocking_streams_only() {
    for (flags, expected) in [(0, 3), (1, 6)] {
        let mut rig = Rig::holding(&[6], 1, 1);
        rig.stream = ask(|out| cuStreamCreate(out, flags));
        succeeds(rig.launch("divide", 2));
        assert_eq!(rig.read(), [expected]);
    }
}

#[test]
fn streams_are_ordered_only_by_events() {
    for (waits, expected) in [(true, 4), (false, 6)] {
        let mut rig = Rig::holding(&[12], 1, 1);
        let (producer, event) = (non_blocking_stream(), ask(|out| cuEventCreate(out, 0)));
        rig.stream = non_blocking_stream();
        succeeds(cuMemsetD32Async(rig.data, 8, 1, producer));
        succeeds(cuEventRecord(event, producer));
        succeeds(cuMemsetD32Async(rig.data, 100, 1, producer));
        if waits {
            succeeds(cuStreamWaitEvent(rig.stream, event, 0));
        }
        succeeds(rig.launch("divide", 2));
        succeeds(cuStreamSynchronize(rig.stream));
        assert_eq!(rig.read(), [expected]);
    }
}
