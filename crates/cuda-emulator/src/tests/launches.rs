use std::thread;

use super::*;
use crate::api::contexts::cuCtxSetCurrent;
use crate::failure::Status::*;

#[test]
fn grids_and_blocks_past_their_limits_are_refused() {
    let mut rig = Rig::new(1, 1, 1);
    for grid in [[0, 1, 1], [1 << 31, 1, 1], [1, 65536, 1], [1, 1, 65536]] {
        rig.grid = grid;
        fails(rig.launch("load_at", 0), InvalidValue, &["kernel load_at: a grid of"]);
    }
    rig.grid = [1, 65535, 1];
    succeeds(rig.run("load_at", 0));
    rig.grid = [1, 1, 1];
    for block in [[0, 1, 1], [1025, 1, 1], [1, 1, 65]] {
        rig.block = block;
        fails(rig.launch("load_at", 0), InvalidValue, &["a block of ("]);
    }
    rig.block = [129, 2, 1];
    fails(rig.launch("load_at", 0), InvalidValue, &["258 threads", "limit of 256"]);
    rig.block = [128, 2, 1];
    succeeds(rig.run("load_at", 0));
}

#[test]
fn shared_memory_past_48_kib_needs_opting_in_and_has_a_limit() {
    const STATIC_BYTES: u32 = 256;
    let mut rig = Rig::new(32, 1, 32);
    let function = rig.function("static_shared_at");
    // A family with dynamic shared memory pads each kernel's static part to its alignment.
    let static_bytes = ask(|out| cuFuncGetAttribute(out, 1, function));
    assert!((STATIC_BYTES..=1024).contains(&static_bytes), "{static_bytes}");

    rig.shared_bytes = 48 * 1024 - static_bytes;
    succeeds(rig.run("static_shared_at", 0));
    rig.shared_bytes += 1;
    fails(rig.launch("static_shared_at", 0), InvalidValue, &["without opting in"]);

    let opt_in = |bytes| cuFuncSetAttribute(function, MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes);
    rig.shared_bytes = architecture().max_shared_bytes() - static_bytes;
    fails(opt_in(rig.shared_bytes + 1), InvalidValue, &["kernel static_shared_at", "exceed the"]);
    succeeds(opt_in(rig.shared_bytes));
    succeeds(rig.run("static_shared_at", 0));
}

#[test]
fn arguments_of_the_wrong_size_are_refused() {
    let rig = Rig::holding(&[6], 1, 1);
    let arguments = [rig.data as i64, 2, 0];
    for (count, phrase) in [(1, "given 8"), (3, "given 24")] {
        let expected = ["kernel divide: takes 16 bytes", phrase];
        fails(rig.launch_with("divide", &arguments[..count]), LaunchOutOfResources, &expected);
    }
    succeeds(rig.launch_with("divide", &arguments[..2]));
    assert_eq!(rig.read(), [3]);
}

#[test]
fn a_kernel_for_another_architecture_is_missing() {
    let rig = Rig::new(1, 1, 1);
    for version in Architecture::ALL.map(Architecture::version) {
        let kernel = format!("only_on_sm_{version}");
        if version == architecture().version() {
            assert_eq!(rig.result(&kernel, 0), [version as i32]);
        } else {
            fails(rig.find(None, &kernel), NotFound, &[&kernel, "not in the fatbin"]);
        }
    }
}

#[test]
fn only_a_fatbin_with_the_architecture_loads() {
    let _rig = Rig::new(1, 1, 1);
    // SAFETY: each image is a whole fatbin, or else at least four bytes long.
    let load = |image: &[u8]| unsafe { cuModuleLoadData(None, image.as_ptr()) };
    fails(load(b".version 8.0\0"), InvalidImage, &["no fatbin"]);
    let empty = [&FATBINS["faulty"][..8], &[0; 8]].concat();
    fails(load(&empty), NoBinaryForGpu, &["no machine code for sm_"]);
}

#[test]
fn each_host_thread_needs_its_own_current_context() {
    let rig = Rig::holding(&[6], 1, 1);
    thread::scope(|scope| {
        scope.spawn(|| {
            fails(rig.launch("divide", 2), InvalidContext, &["no current context"]);
            fails(cuMemAlloc_v2(None, 4), InvalidContext, &["no current context"]);
            succeeds(cuCtxSetCurrent(rig.context));
            assert_eq!(rig.result("divide", 2), [3]);
        });
    });
    let _other = Rig::new(1, 1, 1);
    fails(rig.launch("divide", 2), InvalidHandle, &["no such function"]);
}
