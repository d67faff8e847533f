//! `sparse convert`, and files too large for any command, run as a user runs them.

use std::fs;

use crate::{check_refused, sparse, stdout};

const BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";

#[test]
fn a_matrix_goes_round_every_format_and_multiplies() {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("{BANNER}2 3 3\n1 1 0.1\n1 3 0\n2 2 -0.0\n");
    fs::write(folder.path().join("a.mtx"), &text).unwrap();
    assert_eq!(stdout(sparse(&folder, "convert a.mtx b.npz")), "wrote b.npz: 2 x 3, 3 entries\n");
    for step in ["b.npz b.npz", "b.npz c.mtx.gz", "c.mtx.gz d.mtx"] {
        stdout(sparse(&folder, &format!("convert {step}")));
    }
    assert_eq!(fs::read_to_string(folder.path().join("d.mtx")).unwrap(), text);
    assert!(stdout(sparse(&folder, "multiply b.npz --check --json")).contains("\"nnz\":3"));
}

#[test]
fn a_tensor_is_converted_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let header = br#"{"a":{"dtype":"I8","shape":[1,1],"data_offsets":[0,1]},
                      "b":{"dtype":"I8","shape":[1,2],"data_offsets":[1,3]}}"#;
    let bytes = [&(header.len() as u64).to_le_bytes()[..], header, &[1, 0, 0xFD]].concat();
    fs::write(folder.path().join("m.safetensors"), bytes).unwrap();
    check_refused(sparse(&folder, "convert m.safetensors b.mtx"), "name the tensor");
    stdout(sparse(&folder, "convert m.safetensors b.mtx --tensor b"));
    let text = fs::read_to_string(folder.path().join("b.mtx")).unwrap();
    assert_eq!(text, "%%MatrixMarket matrix coordinate integer general\n1 2 1\n1 2 -3\n");
}

#[test]
fn mistakes_name_their_cause_and_write_nothing() {
    let folder = tempfile::tempdir().unwrap();
    for (arguments, cause) in [
        ("absent.mtx a.csv", "\".csv\"; the choices are .mtx, .mtx.gz, .mm, .mm.gz, .npz"),
        ("absent.npz a.mtx", "absent.npz: "),
        ("poisson2d:2 absent/a.mtx", "absent/a.mtx: "),
    ] {
        check_refused(sparse(&folder, &format!("convert {arguments}")), cause);
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
mod capped {
    use std::process::Output;

    use tempfile::TempDir;

    use super::*;

    fn sparse_after(setup: &str, folder: &TempDir, arguments: &str) -> Output {
        crate::shell(folder, &format!("{setup}; exec \"$0\" {arguments}"))
    }

    #[test]
    fn under_any_cap_on_memory_a_command_works_or_says_so() {
        let folder = tempfile::tempdir().unwrap();
        stdout(sparse(&folder, "convert poisson2d:150 a.mtx"));
        let weight = ("w", "F32", &[256, 1024][..], crate::bytes_of(&[1.0; 256 * 1024]));
        crate::write_checkpoint(&folder.path().join("m.safetensors"), &[weight]);
        let capped = |mib: usize, command: &str| {
            let setup = format!("ulimit -v {}; export RAYON_NUM_THREADS=64", mib << 10);
            sparse_after(&setup, &folder, command)
        };
        // Below this, the system cannot load the program.
        let least = (8..1024).step_by(2).find(|&mib| capped(mib, "--version").status.success());
        for command in [
            "multiply a.mtx --threads 64",
            "convert a.mtx b.npz",
            "prune m.safetensors --pattern unstructured --density 0.5 --out p.safetensors",
        ] {
            for mib in [1, 2, 3, 4, 6, 8, 12, 16].map(|more| least.unwrap() + more) {
                let output = capped(mib, command);
                if !output.status.success() {
                    check_refused(output, "");
                }
            }
            stdout(capped(least.unwrap() + 900, command));
        }
    }

    #[test]
    fn a_failed_write_leaves_its_own_input_intact() {
        for name in ["a.mtx", "a.mtx.gz", "a.npz"] {
            let folder = tempfile::tempdir().unwrap();
            stdout(sparse(&folder, &format!("convert random:2000 {name}")));
            let before = fs::read(folder.path().join(name)).unwrap();
            let again = format!("convert {name} {name}");
            check_refused(sparse_after("trap '' XFSZ; ulimit -f 8", &folder, &again), name);
            assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
            // Without the trap, a signal kills it in the middle of the write.
            assert_eq!(
                sparse_after("ulimit -c 0; ulimit -f 8", &folder, &again).status.code(),
                None
            );
            assert!(fs::read(folder.path().join(name)).unwrap() == before);
        }
    }

    #[test]
    fn a_header_too_large_for_memory_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        // The last one is just within the cap, but not within what is left of it.
        for sizes in ["2000000000 1 0", "9 9 2000000000", "535000000 1 0"] {
            fs::write(folder.path().join("a.mtx"), format!("{BANNER}{sizes}\n")).unwrap();
            for command in ["multiply a.mtx", "convert a.mtx b.npz"] {
                check_refused(sparse_after("ulimit -v 2097152", &folder, command), "of memory");
            }
        }
        // Here the matrix fits, but X and Y do not.
        fs::write(folder.path().join("a.mtx"), format!("{BANNER}200000000 200000000 0\n")).unwrap();
        check_refused(sparse_after("ulimit -v 2097152", &folder, "multiply a.mtx"), "of memory");
    }
}
