//! The variables that limit the default number of threads. This test is alone in its program, since
//! it changes the environment.

use sparse_cpu::Cpu;

fn cpu_under(omp: Option<&str>, rayon: Option<&str>) -> Cpu {
    for (name, value) in [("OMP_NUM_THREADS", omp), ("RAYON_NUM_THREADS", rayon)] {
        // SAFETY: no other thread uses the environment meanwhile.
        unsafe {
            match value {
                Some(value) => std::env::set_var(name, value),
                None => std::env::remove_var(name),
            }
        }
    }
    Cpu::new()
}

#[test]
fn the_least_limit_holds_unless_the_program_names_a_number() {
    let cores = std::thread::available_parallelism().unwrap().get().min(1024);
    assert_eq!(cpu_under(None, None).threads(), cores);
    for one in ["1", " 1 ", "1,4"].map(Some) {
        for other in [None, Some("2"), Some("0"), Some("many")] {
            assert_eq!(cpu_under(one, other).threads(), 1, "{one:?} and {other:?}");
            assert_eq!(cpu_under(other, one).threads(), 1, "{other:?} and {one:?}");
        }
    }
    for no_limit in ["", "0", "-1", "1.5", "many", ",1", "5000", "5000,1"].map(Some) {
        assert_eq!(cpu_under(no_limit, no_limit).threads(), cores, "{no_limit:?}");
    }
    assert_eq!(cpu_under(Some("1"), Some("1")).with_threads(3).unwrap().threads(), 3);
}
