use std::thread;

use super::*;
use crate::api::contexts::*;
use crate::api::device::cuDeviceGetName;
use crate::api::memory::cuMemFree_v2;
use crate::controls::{sparse_emulator_fail_allocation, sparse_emulator_live_allocations};
use crate::failure::Status::{ContextIsDestroyed, OutOfMemory, Success};

fn allocate() -> Status {
    cuMemAlloc_v2(Some(&mut MaybeUninit::uninit()), 4)
}

#[test]
fn the_chosen_allocation_fails_and_no_other() {
    let _rig = Rig::new(1, 1, 1);
    sparse_emulator_fail_allocation(2);
    thread::spawn(|| drop([Rig::new(1, 1, 1), Rig::new(1, 1, 1)])).join().unwrap();
    assert_eq!([allocate(), allocate(), allocate()], [Success, OutOfMemory, Success]);
    assert_eq!(cuMemAlloc_v2(None, usize::MAX), OutOfMemory);
}

#[test]
fn a_leak_shows_in_the_count() {
    let rig = Rig::new(1, 1, 1);
    succeeds(allocate());
    assert_eq!(sparse_emulator_live_allocations(), 2);
    succeeds(cuMemFree_v2(rig.data));
    assert_eq!(sparse_emulator_live_allocations(), 1);
}

#[test]
fn the_primary_context_lasts_until_its_last_release() {
    let _rig = Rig::new(1, 1, 1);
    let [first, second] = [(); 2].map(|()| ask(|out| cuDevicePrimaryCtxRetain(out, 0)));
    assert_eq!(first, second);
    succeeds(cuCtxPushCurrent_v2(first));
    succeeds(cuDevicePrimaryCtxRelease_v2(0));
    succeeds(allocate());
    succeeds(cuDevicePrimaryCtxRelease_v2(0));
    fails(allocate(), ContextIsDestroyed, &[]);
    assert_eq!(ask(|out| cuCtxPopCurrent_v2(out)), first);
    succeeds(allocate());
}

#[test]
fn the_device_says_that_it_is_emulated() {
    let _rig = Rig::new(1, 1, 1);
    let mut name = [1; 9];
    // SAFETY: `name` has the stated room.
    succeeds(unsafe { cuDeviceGetName(name.as_mut_ptr(), 9, 0) });
    assert_eq!(&name, b"emulated\0");
}
