//! `run`, with a shell script for a worker, so that crashes, hangs and speeds can be planted.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

const WORKER: &str = r#"#!/bin/sh
entry() { echo "{\"name\":\"$1\",\"side\":\"$2\",\"layout\":\"\",\"verdict\":\"passed\",\"seconds\":$3,\"bytes\":900}"; }
timed() {
    echo "{\"timed\":{\"name\":\"$1\",\"nnz\":1,\"targets\":[[\"copy\",0.85]],\"is_in_mean\":true,
        \"is_unstructured\":true,\"entries\":[$(entry planned planned 1),$(entry sound kernel $3),
        $(entry slow sparse_peer 99),$(entry fast sparse_peer $2)]}}" | tr -d '\n'
    echo
}
case "$*" in
survey*)
    [ "$PLANT" = no-driver ] && { echo "libcuda.so.1: cannot open" >&2; exit 127; }
    [ "$PLANT" = emulator ] && emulated=true || emulated=false
    echo '{"survey":{"device":{"name":"card","compute_capability":[9,0],"multiprocessors":1,"l2_bytes":1,
        "driver_cuda_version":1,"is_emulated":'$emulated'},"timed":["spmv","host","wgmma"],
        "kernels":[["sound","spmv"],["suspect","wgmma"]]}}' | tr -d '\n'
    printf '\n{"bandwidth":1000}\n' ;;
conform\ suspect*)
    [ "$PLANT" = hang ] && sleep 600
    [ "$PLANT" = crash ] && kill -SEGV $$
    echo '{"checked":["",{"verdict":"passed"}]}' ;;
conform*) echo '{"checked":["",{"verdict":"passed"}]}' ;;
time\ wgmma*) ;;
time\ host*)
    echo "{\"timed\":{\"name\":\"host/a\",\"nnz\":1,\"targets\":[],\"is_in_mean\":false,
        \"is_unstructured\":false,\"entries\":[$(entry one host 0.006),$(entry four host 0.002)]}}" | tr -d '\n'
    echo ;;
time*--skip=first*--skip=peer*) timed second 8 0.25 ;;
time*) timed first 2 1; echo '{"started":["peer","sparse_peer"]}'; exit 1 ;;
esac
"#;

/// Returns whether it succeeded, what it printed and its report.
fn run(plant: &str) -> (bool, String, Value) {
    let kit = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let file = |name| kit.path().join(name);
    fs::copy(env!("CARGO_BIN_EXE_gpu-kit"), file("run")).unwrap();
    fs::write(file("gpu-kit-worker"), WORKER).unwrap();
    fs::set_permissions(file("gpu-kit-worker"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut tar = Command::new("tar");
    tar.args(["--remove-files", "-czf", gpu_kit::ARCHIVE_FILE, "gpu-kit-worker"]);
    assert!(tar.current_dir(kit.path()).status().unwrap().success());
    let mut command = Command::new(file("run"));
    command.arg(file("out")).arg("--seconds=40").env("PLANT", plant);
    // No real sanitizer must be found, as the worker is no CUDA program.
    let output =
        command.env("CUDA_HOME", kit.path()).env("PATH", "/usr/bin:/bin").output().unwrap();
    let report = serde_json::from_slice(&fs::read(file("out/report.json")).unwrap()).unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap(), report)
}

/// One test, since a program cannot start while another thread's child holds it open for writing.
#[test]
fn a_fault_costs_only_its_own_results() {
    let (succeeded, table, report) = run("nothing");
    assert!(succeeded, "{table}");
    for line in [
        "2.00x fast  0.90x copy (meets 0.85)",
        "4.00x 2 matrices (meets 1.2)",
        "Regret: geometric mean 2.00, at worst 4.00 in second",
        "Skipped: peer in Timing",
        "one 6000.0 us (1.00x)  four 2000.0 us (3.00x)",
    ] {
        assert!(table.contains(line), "{line} is not in {table}");
    }
    assert_eq!(report["kernels"][1]["verdict"], "passed");

    for (plant, verdict) in [("crash", "failed"), ("hang", "unfinished")] {
        let (succeeded, table, report) = run(plant);
        assert!(!succeeded, "{table}");
        let verdicts = [0, 1].map(|kernel| &report["kernels"][kernel]["verdict"]);
        assert_eq!(json!(verdicts), json!(["passed", verdict]));
        assert_eq!(report["cases"][0]["name"], "first");
        let checks = report["checks"].as_array().unwrap();
        let place = |subject| checks.iter().position(|check| check["subject"] == subject).unwrap();
        assert!(place("peer") < place("suspect"), "a wgmma kernel ran before the others' timing");
    }
    for (plant, cause) in [("no-driver", "libcuda.so.1"), ("emulator", "not a card")] {
        let (succeeded, table, report) = run(plant);
        assert!(!succeeded && table.contains(cause), "{table}");
        assert_eq!(report["cases"], json!([]));
    }
}
