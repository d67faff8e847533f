//! `sparse multiply`, `inspect` and `doctor`, run as a user runs them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use insta::assert_snapshot;
use serde_json::Value;
use sparse_dispatch::{DenseLayout, DenseRef};
use sparse_io::{read_npy, write_npy_matrix, write_npy_vector};
use tempfile::TempDir;

const DEVICES: &[&str] = if cfg!(feature = "cuda") { &["cpu", "cuda"] } else { &["cpu"] };

/// A folder holding `a.mtx`, which is [[1, 2, 0], [0, 0, 3]].
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let text = "%%MatrixMarket matrix coordinate real general\n2 3 3\n1 1 1\n1 2 2\n2 3 3\n";
    fs::write(folder.path().join("a.mtx"), text).unwrap();
    folder
}

fn sparse(folder: impl AsRef<Path>, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sparse"));
    command.current_dir(&folder).args(arguments.split(' ')).output().unwrap()
}

fn stdout(folder: impl AsRef<Path>, arguments: &str) -> String {
    let output = sparse(folder, arguments);
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn json(folder: impl AsRef<Path>, arguments: &str) -> Value {
    serde_json::from_str(&stdout(folder, &format!("multiply {arguments} --json"))).unwrap()
}

fn failure(folder: &TempDir, arguments: &str, code: i32) -> String {
    let output = sparse(folder, arguments);
    assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{arguments}");
    String::from_utf8(output.stderr).unwrap().lines().next().unwrap().to_owned()
}

#[test]
fn the_report_says_what_ran_and_why() {
    let text = stdout(folder(), "multiply poisson3d:8 --repeat 100 --format sell --check");
    let labels: Vec<_> = text.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_snapshot!(labels.join(" "), @"matrix product device format kernel why read plan run speed error");
    assert!(text.contains("poisson3d:8: 512 x 512, 3,200 entries, f64"), "{text}");
    assert!(text.contains("kernel   sell-8") && text.contains("within the bound"), "{text}");
}

#[test]
fn json_has_the_promised_fields_on_every_device_and_type() {
    for device in DEVICES {
        for dtype in ["f64", "f32", "f16", "bf16"] {
            let options = format!("--device {device} --dtype {dtype} --format sell --threads 3");
            let report = json(folder(), &format!("a.mtx {options} --check"));
            assert_eq!(
                [&report["rows"], &report["cols"], &report["nnz"], &report["threads"]],
                [2, 3, 3, 3]
            );
            assert_eq!(
                [&report["dtype"], &report["device"], &report["format"]],
                [dtype, device, "sell"]
            );
            assert!(report["kernel"].as_str().unwrap().starts_with("sell"));
            assert!(report["reason"].is_string() && report["check"]["passed"] == true);
            assert!(report["read_seconds"].is_f64() && report["plan_seconds"].is_f64());
            let is_emulated = report["device_description"].as_str().unwrap().contains("emulated");
            assert_eq!(report["run_seconds"].is_null(), is_emulated);
        }
    }
}

#[test]
fn y_has_the_rank_of_x_in_either_order() {
    let folder = folder();
    let result = |arguments: &str| {
        stdout(&folder, &format!("multiply a.mtx --out y.npy --check {arguments}"));
        let y = read_npy::<f64>(folder.path().join("y.npy")).unwrap();
        let view = DenseRef::new(y.values(), y.layout()).unwrap();
        let row = |row| (0..y.layout().cols()).map(|col| *view.get(row, col).unwrap()).collect();
        (y.is_vector(), (0..y.layout().rows()).map(row).collect::<Vec<Vec<_>>>())
    };
    write_npy_vector(folder.path().join("v.npy"), &[1.0_f32, 10.0]).unwrap();
    let x = DenseRef::new(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], DenseLayout::col_major(3, 2)).unwrap();
    write_npy_matrix(folder.path().join("m.npy"), &x).unwrap();
    for device in DEVICES {
        let result = |arguments| result(&format!("--device {device}{arguments}"));
        assert_eq!(result(""), (true, vec![vec![3.25], vec![3.75]]));
        assert_eq!(result(" --width 1"), (false, vec![vec![3.25], vec![3.75]]));
        assert_eq!(result(" --width 0"), (false, vec![vec![], vec![]]));
        assert_eq!(
            result(" --x v.npy --transpose"),
            (true, vec![vec![1.0], vec![2.0], vec![30.0]])
        );
        assert_eq!(result(" --x m.npy"), (false, vec![vec![5.0, 14.0], vec![9.0, 18.0]]));
    }
}

#[test]
fn a_dense_two_four_matrix_is_recognised_and_any_format_can_be_forced() {
    let folder = folder();
    let dense = [1.0_f32, 0.0, 2.0, 0.0, 0.0, 3.0, 0.0, 4.0];
    let dense = DenseRef::new(&dense, DenseLayout::row_major(2, 4)).unwrap();
    write_npy_matrix(folder.path().join("w.npy"), &dense).unwrap();
    for device in DEVICES {
        for (asked, used) in ["csr", "ell", "sell", "hyb", "csr5", "bsr:4", "bsr:3", "dense"]
            .map(|name| (name, name))
            .into_iter()
            .chain([("auto", "2:4")])
        {
            let report = json(
                &folder,
                &format!("w.npy --device {device} --format {asked} --width 20 --check"),
            );
            assert_eq!([&report["format"], &report["dtype"]], [used, "f32"]);
        }
    }
    assert_snapshot!(failure(&folder, "multiply poisson2d:4 --format 2:4", 1), @"error: the matrix is not 2:4: row 1 has 3 entries in group 0 (columns 0 to 3)");
    assert_snapshot!(failure(&folder, "multiply w.npy --tensor w", 1), @"error: w.npy: only a .safetensors file has named tensors");
}

#[test]
fn eight_bit_products_give_wide_results() {
    let folder = folder();
    let dense = [-128_i8, 0, 127, 0, 0, 3, 0, -4];
    let dense = DenseRef::new(&dense, DenseLayout::row_major(2, 4)).unwrap();
    write_npy_matrix(folder.path().join("w.npy"), &dense).unwrap();
    write_npy_vector(folder.path().join("x.npy"), &[-128_i8, 1, 2, 4]).unwrap();
    for device in DEVICES {
        // In e4m3, 127 rounds to 128.
        for (option, dtype, header, first) in
            [("", "i8", "<i4", 16_638.0), (" --dtype e4m3", "e4m3", "<f4", 16_640.0)]
        {
            let report = json(
                &folder,
                &format!("w.npy --x x.npy --out y.npy --device {device} --check{option}"),
            );
            assert_eq!([&report["dtype"], &report["format"]], [dtype, "2:4"]);
            let path = folder.path().join("y.npy");
            assert!(String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(header));
            assert_eq!(read_npy::<f64>(&path).unwrap().values(), [first, -13.0]);
        }
    }
    assert_snapshot!(failure(&folder, "multiply poisson2d:4 --dtype e4m3", 1), @"error: the matrix is not 2:4: row 1 has 3 entries in group 0 (columns 0 to 3)");
}

#[cfg(feature = "cuda")]
#[test]
fn an_operand_that_wgmma_cannot_address_goes_to_a_kernel_that_is_named() {
    let folder = folder();
    let dense: Vec<_> = (0..64 * 64).map(|index| (index % 2 * (index % 7 + 1)) as f32).collect();
    write_npy_matrix(
        folder.path().join("w.npy"),
        &DenseRef::new(&dense, DenseLayout::row_major(64, 64)).unwrap(),
    )
    .unwrap();
    let options = "w.npy --device cuda --dtype f16 --check";
    let unasked = json(&folder, &format!("{options} --width 64"));
    assert!(!unasked["kernel"].as_str().unwrap().contains("wgmma"));
    if !unasked["device_description"].as_str().unwrap().contains("sm_90") {
        return assert!(
            failure(&folder, &format!("multiply {options} --kernel wgmma"), 1)
                .contains("no cuda kernel")
        );
    }
    for (width, is_addressable) in [(64, true), (63, false)] {
        let report = json(&folder, &format!("{options} --kernel wgmma --width {width}"));
        let kernel = report["kernel"].as_str().unwrap();
        assert!(
            kernel.contains("wgmma") && kernel.ends_with("-copy") != is_addressable,
            "{kernel}"
        );
    }
}

#[test]
fn tuning_says_what_it_timed() {
    for device in DEVICES {
        let report = json(folder(), &format!("poisson2d:30 --device {device} --tune --check"));
        let reason = report["reason"].as_str().unwrap();
        assert!(reason.starts_with("tuning timed"), "{reason}");
        assert_eq!(reason.contains("emulated"), report["run_seconds"].is_null());
    }
}

#[test]
fn inspect_describes_the_matrix_and_agrees_with_multiply() {
    let folder = folder();
    let text = stdout(&folder, "inspect fem:3:2 --spy spy.png");
    assert_snapshot!(text.split("\n\nPredicted").next().unwrap(), @r"
    matrix    fem:3:2: 54 x 54, 1,372 entries, f64
    density   47.1%
    rows      16 to 54 entries; mean 25.41, deviation 9.07, variation 0.357, skew 2.13
    symmetry  in its pattern, but not in its values
    bandwidth 27 below the diagonal, 27 above
    diagonal  0 entries are missing, and 0 are zero
    values    -0.9992 to 0.9999, least magnitude 1.617e-4; 0 zeros, 0 NaNs, 0 infinities
    blocks    2 x 2
    2:4       no
    baseline  the fixed rules would pick bsr:2

                 row length          rows
                   16 to 31            40  ########################################
                   32 to 63            14  ##############
    ");
    assert!(text.lines().nth_back(1).unwrap().starts_with("The planner chooses "), "{text}");
    assert!(text.lines().last().unwrap().starts_with("That plan holds "), "{text}");
    assert!(fs::read(folder.path().join("spy.png")).unwrap().starts_with(b"\x89PNG"));
    for options in
        ["poisson2d:50 --repeat 1", "poisson2d:50 --repeat 500", "random:500 --repeat 9 --width 32"]
    {
        let seen: Value =
            serde_json::from_str(&stdout(&folder, &format!("inspect {options} --json"))).unwrap();
        let ran = json(&folder, options);
        for field in ["rows", "nnz", "format", "kernel", "reason", "plan_bytes"] {
            assert_eq!(seen[field], ran[field], "{options}");
        }
        assert_eq!(seen["candidates"][0]["kernel"], ran["kernel"]);
        assert!(
            seen["candidates"]
                .as_array()
                .unwrap()
                .iter()
                .any(|candidate| candidate["format"] == "csr5")
        );
    }
    assert!(failure(&folder, "inspect poisson2d:4 --dtype e4m3", 1).contains("not 2:4"));
    assert!(failure(&folder, "inspect a.mtx --spy missing/spy.png", 1).contains("spy.png"));
}

#[test]
fn a_file_name_stays_text_in_json() {
    let folder = folder();
    fs::rename(folder.path().join("a.mtx"), folder.path().join("\"\\.mtx")).unwrap();
    assert_eq!(json(&folder, "\"\\.mtx")["matrix"], "\"\\.mtx");
}

#[test]
fn bad_input_exits_1_and_leaves_the_old_output() {
    let folder = folder();
    fs::write(folder.path().join("y.npy"), "old").unwrap();
    write_npy_vector(folder.path().join("short.npy"), &[1.0]).unwrap();
    let error = |arguments| failure(&folder, &format!("multiply {arguments} --out y.npy"), 1);
    assert!(error("missing.mtx").contains("missing.mtx"));
    assert_snapshot!(error("a.mtx --x short.npy"), @"error: A is 2 x 3 and X is 1 x 1, but A X needs an X with 3 rows");
    assert!(
        error("a.mtx --kernel warp").contains(r#"named like "warp"; the choices are csr-simd"#)
    );
    for width in ["a.mtx --width 18446744073709551615", "a.mtx --width 100000000000000000"] {
        assert!(error(width).contains("of memory"));
    }
    // A column takes 40 bytes, and the reference 104 more.
    assert!(error("a.mtx --width 1099511627776").contains("needs 41943041 MiB"));
    assert!(error("a.mtx --width 1099511627776 --check").contains("needs 150994945 MiB"));
    assert_eq!(fs::read(folder.path().join("y.npy")).unwrap(), b"old");
}

#[test]
fn an_output_never_takes_the_name_of_another_kind_of_file() {
    let folder = folder();
    assert_snapshot!(failure(&folder, "multiply a.mtx --out a.mtx", 2), @"error: without --x, this writes a .npy file, not .mtx");
    assert!(failure(&folder, "inspect a.mtx --spy a.MTX", 2).contains("a .png file"));
    stdout(&folder, "multiply a.mtx --out y.draft");
}

#[test]
fn complex_files_multiply_in_a_type_that_holds_them() {
    use sparse_dispatch::Complex;
    let folder = folder();
    let at = |name| folder.path().join(name);
    let text = "%%MatrixMarket matrix coordinate complex hermitian\n3 3 2\n1 1 2 0\n3 1 0.1 1\n";
    fs::write(at("h.mtx"), text).unwrap();
    write_npy_vector(at("x.npy"), &[1.0_f32, 2.0, 3.0].map(|re| Complex::new(re, 1.0))).unwrap();
    for device in DEVICES {
        let run = |arguments| json(&folder, &format!("{arguments} --device {device} --check"));
        assert_eq!(run("a.mtx --x x.npy --out y.npy")["dtype"], "cf64");
        let y = read_npy::<Complex<f64>>(at("y.npy")).unwrap();
        assert_eq!(y.values(), [Complex::new(5.0, 3.0), Complex::new(9.0, 3.0)]);
        assert!(run("h.mtx --width 5 --dtype cf32")["check"]["dtype_error"].as_f64() > Some(0.0));
        run("a.mtx --x h.mtx --out c.npz");
        let c = sparse_io::read_npz::<Complex<f64>>(at("c.npz")).unwrap();
        assert_eq!(
            c.values(),
            [Complex::from(2.0), Complex::new(0.1, -1.0), Complex::new(0.1, 1.0) * 3.0]
        );
    }
    assert!(stdout(&folder, "inspect h.mtx").contains("symmetry  Hermitian"));
    assert!(failure(&folder, "multiply h.mtx --dtype f64", 1).contains("such as cf64"));
    assert!(failure(&folder, "multiply h.mtx --x h.mtx --top 1", 1).contains("no order"));
}

#[test]
fn bad_usage_exits_2() {
    for options in [
        "--repeat 0",
        "--threads 0",
        "--threads 100000",
        "--format coo",
        "--dtype f8",
        "--x x.npy --width 2",
    ] {
        assert!(failure(&folder(), &format!("multiply a.mtx {options}"), 2).starts_with("error:"));
    }
}

#[cfg(not(feature = "cuda"))]
#[test]
fn a_build_without_cuda_says_how_to_get_it() {
    assert!(failure(&folder(), "multiply a.mtx --device cuda", 1).contains("--features cuda"));
}

#[cfg(feature = "cuda")]
#[test]
fn a_machine_without_a_gpu_says_what_is_missing() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sparse"));
    command.args(["multiply", "poisson2d:2", "--device", "cuda"]).env("CUDA_VISIBLE_DEVICES", "");
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("nvidia-smi"));
}

#[test]
fn the_doctor_passes_every_kernel() {
    let text = stdout(folder(), "doctor");
    let passed = |kernel| text.lines().any(|line| line.contains(kernel) && line.ends_with(" ok"));
    assert!(passed("sell-8") && !text.contains("FAILED"), "{text}");
    assert_eq!(passed("csr-merge"), cfg!(feature = "cuda"), "{text}");
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn real_matrices_pass_the_check_in_each_format() {
    let folder = Path::new(&std::env::var_os("SPARSE_TEST_DATA").unwrap()).join("matrices");
    for name in ["bcsstk16", "BOYD2", "email-Enron", "lp_fit2d"] {
        for device in DEVICES {
            for format in ["auto", "sell", "csr5"] {
                let options = format!("--device {device} --format {format} --check");
                assert_eq!(
                    json(&folder, &format!("{name}.mtx.gz {options}"))["check"]["passed"],
                    true
                );
            }
        }
    }
}

#[test]
fn inspect_tells_what_a_solver_would_ask() {
    let folder = folder();
    let describe = |size: &str, entries: &[&str]| {
        let header =
            format!("%%MatrixMarket matrix coordinate real general\n{size} {}\n", entries.len());
        fs::write(folder.path().join("s.mtx"), header + &entries.join("\n")).unwrap();
        String::from_iter(stdout(&folder, "inspect s.mtx").split_inclusive('\n').skip(3).take(4))
            + "\n"
    };
    let all = [
        describe("3 3", &["1 1 2", "3 1 -1e-9", "1 3 -1e-9", "2 2 0", "2 3 0"]),
        describe("2 2", &["1 2 1234567", "2 1 -1234567"]),
        describe("2 2", &["1 2 nan", "2 1 inf"]),
        describe("2 2", &["1 2 0.12345"]),
        describe("1 2", &[]),
    ];
    assert_snapshot!(all.concat(), @r"
    symmetry  symmetric
    bandwidth 2 below the diagonal, 2 above
    diagonal  1 entry is missing, and 1 is zero
    values    -1.000e-9 to 2, least magnitude 1.000e-9; 2 zeros, 0 NaNs, 0 infinities

    symmetry  skew-symmetric
    bandwidth 1 below the diagonal, 1 above
    diagonal  2 entries are missing, and 0 are zero
    values    -1.235e6 to 1.235e6, least magnitude 1.235e6; 0 zeros, 0 NaNs, 0 infinities

    symmetry  in its pattern, but not in its values
    bandwidth 1 below the diagonal, 1 above
    diagonal  2 entries are missing, and 0 are zero
    values    0 zeros, 1 NaN, 1 infinity

    symmetry  none
    bandwidth 0 below the diagonal, 1 above
    diagonal  2 entries are missing, and 0 are zero
    values    0.1235 to 0.1235, least magnitude 0.1235; 0 zeros, 0 NaNs, 0 infinities

    symmetry  none, as it is not square
    bandwidth 0 below the diagonal, 0 above
    diagonal  1 entry is missing, and 0 are zero
    values    0 zeros, 0 NaNs, 0 infinities
    ");
}

#[test]
fn tuning_shows_each_time_that_it_measured() {
    let folder = folder();
    for command in ["inspect", "multiply"] {
        let line = format!("{command} poisson2d:40 --tune");
        assert!(stdout(&folder, &line).contains("Measured, for each run:"));
        let report: Value = serde_json::from_str(&stdout(&folder, &(line + " --json"))).unwrap();
        let timings = report["timings"].as_array().unwrap();
        assert!(timings.len() > 1 && timings[0]["kernel"] == report["kernel"], "{report}");
        assert!(timings.iter().all(|timing| timing["run_seconds"].as_f64().unwrap() > 0.0));
    }
}

#[test]
fn a_sparse_output_asks_for_a_sparse_product() {
    let folder = folder();
    let read = |name: &str| {
        let source = sparse_io::Source::new(folder.path().join(name)).unwrap();
        source.read_csr::<f64>().unwrap().triplets().collect::<Vec<_>>()
    };
    for device in DEVICES {
        let report = json(
            &folder,
            &format!("a.mtx --x a.mtx --transpose --out c.npz --check --device {device}"),
        );
        assert_eq!(
            read("c.npz"),
            [(0, 0, 1.0), (0, 1, 2.0), (1, 0, 2.0), (1, 1, 4.0), (2, 2, 9.0)]
        );
        assert_eq!(
            (&report["multiplications"], &report["check"]["relative_error"]),
            (&5.into(), &0.0.into())
        );
        let report = json(
            &folder,
            &format!(
                "powerlaw:200 --x random:200:9 --sparse --dtype f32 --check --device {device}"
            ),
        );
        assert!(report["check"]["relative_error"].as_f64().unwrap() < 1e-6, "{report}");
    }
    stdout(
        &folder,
        "multiply c.npz --x a.mtx --transpose-x --top 1 --threshold 6 --out best.mtx.gz",
    );
    assert_eq!(read("best.mtx.gz"), [(1, 0, 10.0), (2, 1, 27.0)]);
    let text = stdout(&folder, "multiply a.mtx --x a.mtx --transpose-x --check");
    assert_snapshot!(text.lines().take(3).collect::<Vec<_>>().join("\n"), @r"
    matrix   a.mtx: 2 x 3, 3 entries, f64
    times    the transpose of a.mtx: 3 x 2, 3 entries, f64
    result   not written: 2 x 2, 2 entries, f64
    ");
}

#[test]
fn a_sparse_product_refuses_what_it_cannot_do() {
    let folder = folder();
    let header = "%%MatrixMarket matrix coordinate";
    fs::write(
        folder.path().join("n.mtx"),
        format!("{header} integer general\n1 1 1\n1 1 100000001\n"),
    )
    .unwrap();
    let refusals = [
        "a.mtx --x a.mtx --out c.npz",
        "a.mtx --x a.mtx --transpose-x --out c.npy",
        "a.mtx --x a.mtx --transpose-x --out a.mtx",
        "a.mtx --x a.mtx --transpose-x --format sell",
        "a.mtx --x a.mtx --transpose-x --dtype bf16",
        "n.mtx --x n.mtx --out c.npz",
    ];
    assert_snapshot!(refusals.map(|line| failure(&folder, &format!("multiply {line}"), 1)).join("\n"), @r"
    error: A is 2 x 3 and B is 2 x 3, but A B needs a B with 3 rows
    error: a sparse product is written as .npz, .mtx or .mtx.gz
    error: writing a.mtx would replace the input a.mtx; choose another name
    error: a sparse product has no choice of format or kernel, so it takes none of --format, --kernel and --tune
    error: a sparse product takes f64, f32, cf64 or cf32, not bf16
    error: a sum in row 0 may be too large for f64 to keep exact; give --dtype f64 to round it
    ");
    assert!(failure(&folder, "multiply a.mtx --out c.npz", 2).contains("without --x"));
    assert!(!folder.path().join("c.npz").exists());
}
