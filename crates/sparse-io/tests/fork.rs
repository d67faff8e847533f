//! Reading in the child of a fork, in a binary of its own so that no other test holds a lock.

#![cfg(target_os = "linux")]

use sparse_io::{Conversion, Source};

#[test]
fn the_child_of_a_fork_reads_and_writes() {
    let folder = tempfile::tempdir().unwrap();
    let round_trip = || {
        let mut source = Source::new("poisson2d:40").unwrap();
        for path in ["a.mtx", "a.npz"].map(|name| folder.path().join(name)) {
            Conversion::read(&source, &path).unwrap().write(|_, _| {}).unwrap();
            source = Source::new(path).unwrap();
        }
        source.read_csr::<f64>().unwrap()
    };
    let (expected, mut status) = (round_trip(), -1);
    // SAFETY: only idle threads are cut off, and the child ends in `_exit`.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(20);
            libc::_exit(i32::from(round_trip() != expected));
        }
        assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
    }
    assert_eq!(status, 0);
}
