use std::collections::BTreeSet;
use std::thread;

use super::*;

fn record_order() -> Vec<i32> {
    Rig::holding(&[0; 1 + 7 * 4], 7, 4).result("record_order", 0).split_off(1)
}

#[test]
fn a_missing_barrier_changes_the_result_by_default() {
    for distance in [1, 32] {
        let results = |kernel| -> BTreeSet<_> {
            (0..5).map(|_| Rig::holding(&[-1; 128], 1, 64).result(kernel, distance)).collect()
        };
        assert_eq!(results("with_barrier").len(), 1);
        assert!(results("without_barrier").len() > 1);
    }
}

#[test]
fn a_missing_barrier_on_shared_memory_is_a_fault_in_every_order() {
    let run = |kernel, distance| {
        let mut rig = Rig::new(64, 2, 64);
        rig.shared_bytes = 256;
        rig.run(kernel, distance)
    };
    for order in [c"ascending", c"descending", c"7"] {
        set_order(order);
        succeeds(run("shared_with_barrier", 32));
        succeeds(run("shared_with_syncwarp", 1));
        for (kernel, distance) in [("shared_with_syncwarp", 32), ("shared_without_barrier", 1)] {
            fails(run(kernel, distance), Status::LaunchFailed, &[kernel, "races with thread"]);
        }
        assert_eq!(Rig::new(1, 2, 64).result("shared_bytes_and_atomics", 0), [64]);
    }
}

#[test]
fn a_test_can_choose_the_order() {
    set_order(c"ascending");
    assert_eq!(record_order(), Vec::from_iter(0..28));
    set_order(c"descending");
    assert_eq!(record_order(), Vec::from_iter((0..28).rev()));
    set_order(c"7");
    assert_eq!(record_order(), record_order());
    // SAFETY: the argument is a C string.
    fails(unsafe { sparse_emulator_set_order(c"up".as_ptr()) }, Status::InvalidValue, &["`up`"]);
}

#[test]
fn the_default_orders_differ_but_repeat_from_run_to_run() {
    let run = || thread::spawn(|| [(); 5].map(|()| record_order())).join().unwrap();
    let orders = run();
    assert_eq!(orders, run());
    assert_eq!(BTreeSet::from(orders.clone()).len(), 5);
    let blocks = orders.map(|order| Vec::from_iter(order.chunks(4).map(|block| block[0] / 4)));
    assert!(BTreeSet::from(blocks).len() > 2);
}

#[test]
fn every_thread_of_a_three_dimensional_grid_runs_once() {
    for _ in 0..3 {
        let mut rig = Rig::holding(&[0; 24 * 30], 1, 1);
        (rig.grid, rig.block) = ([2, 3, 4], [5, 3, 2]);
        assert_eq!(rig.result("coordinates", 0), [1; 24 * 30]);
    }
}
