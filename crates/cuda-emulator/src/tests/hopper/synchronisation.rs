use super::*;

#[test]
fn order_passes_along_a_chain_of_barriers_and_no_further() {
    needs_hopper!();
    in_every_order(|| {
        assert_eq!(rig(&[0], 1, 96).result("relay", 0), [7]);
        for mistake in [1, 2] {
            fails(rig(&[0], 1, 96).run("relay", mistake), LaunchFailed, &["missing barrier"]);
        }
    });
}

#[test]
fn a_named_barrier_needs_its_count() {
    needs_hopper!();
    let run = |count| rig(&[0], 1, 64).run("named_barrier_of", count);
    succeeds(run(64));
    fails(run(96), LaunchFailed, &["deadlock", "32 more threads at barrier 1"]);
    fails(run(48), LaunchFailed, &["whole warps"]);
    fails(rig(&[0], 1, 96).run("relay", 3), LaunchFailed, &["but another warp counts"]);
}

#[test]
fn an_mbarrier_needs_its_count() {
    needs_hopper!();
    let run = |count| rig(&[0], 1, 32).run("arrivals", count);
    succeeds(run(32));
    fails(run(33), LaunchFailed, &["deadlock", "32 of 33 arrivals"]);
    fails(run(1), LaunchFailed, &["too many arrivals"]);
    fails(run(0), LaunchFailed, &["cannot count 0"]);
}

#[test]
fn setmaxnreg_shares_only_the_registers_of_the_launch() {
    needs_hopper!();
    in_every_order(|| {
        succeeds(rig(&[0], 1, 384).run("registers_within_budget", 0));
        let status = rig(&[0], 1, 384).run("registers_past_budget", 0);
        fails(status, LaunchFailed, &["deadlock", "64 more registers", "only 56"]);
    });
}

#[test]
fn the_blocks_of_a_cluster_run_together_with_their_own_shared_memory() {
    needs_hopper!();
    in_every_order(|| {
        assert_eq!(rig(&[0; 6], 6, 1).result("places", 0), [3020, 3021, 3120, 3121, 3220, 3221]);
    });
    fails(rig(&[0; 3], 3, 1).launch("places", 0), Status::InvalidClusterSize, &["(2, 1, 1)"]);
}
