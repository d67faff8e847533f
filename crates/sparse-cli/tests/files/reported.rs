//! The shared collection of small inputs, each with its right result.

#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;

use sparse_io::{Checkpoint, Source};
use tempfile::TempDir;

use crate::{check_refused, multiply, sparse, stdout};

/// A folder in which `r` is the collection.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let data = Path::new(&std::env::var_os("SPARSE_TEST_DATA").unwrap()).join("reported");
    std::os::unix::fs::symlink(fs::canonicalize(data).unwrap(), folder.path().join("r")).unwrap();
    folder
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn pruning_changes_only_linear_weights() {
    let (folder, weight) = (folder(), "model.layers.0.mlp.up_proj.weight");
    for (model, options, changed, reason) in [
        ("fp8_block", " --include _proj", &[weight][..], "scales or zero points"),
        ("gptq", " --include _proj", &[], "packed by GPTQ"),
        ("llama", "", &[weight], "an output head"),
    ] {
        let files = [format!("r/{model}.safetensors"), "p.safetensors".to_owned()];
        let command = format!("prune {} --pattern 2:4{options} --out {}", files[0], files[1]);
        assert!(stdout(sparse(&folder, &command)).contains(reason), "{model}");
        let [before, after] = files
            .map(|file| Checkpoint::open(folder.path().join(file)).unwrap().applying_scales(false));
        let mut names = before.names();
        names.retain(|name| {
            before.read_dense::<f64>(name).unwrap() != after.read_dense(name).unwrap()
        });
        assert_eq!(names, changed);
    }
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn products_are_right() {
    let folder = folder();
    for (arguments, expected) in [
        ("r/fp8_scaled.safetensors --x r/ones4.npy", &[1.5, 0.625][..]),
        ("r/a_f32.npz --x r/x_f64.npy", &[1.0, 16_777_216.0]),
        ("r/adj_i8.npz --x r/x3.npy", &[3.25, 0.5, 0.5]),
        ("r/ok.mtx --x r/ok_b.mtx", &[2.0, 11.0, 1.5]),
    ] {
        assert_eq!(multiply(&folder, arguments).1, expected, "{arguments}");
    }
    stdout(sparse(&folder, "inspect r/adj_i8.npz"));
    let in_shard = multiply(&folder, "r/sharded/model-00002-of-00002.safetensors").1;
    for model in ["r/sharded", "r/sharded/model.safetensors.index.json"] {
        assert_eq!(multiply(&folder, &format!("{model} --tensor b.weight")).1, in_shard);
    }
    check_refused(sparse(&folder, "multiply r/ok.mtx --x r/x_bf16.npy"), "NumPy saved no type");
    check_refused(sparse(&folder, "multiply r/gptq.safetensors"), "packed by GPTQ");
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn files_are_converted_or_named() {
    let (folder, ok) = (folder(), [2.0, 0.0, 0.0, -1.0, 0.0, 4.0, 0.0, 0.0, 0.5]);
    for (name, expected) in [
        ("float_field.mtx", &[2.0, 0.0, 0.75, 0.0, 0.25, 0.0][..]),
        ("tiny.tar.gz", &ok),
        ("ok.mtx.bz2", &ok),
        ("edges.txt", &[0.0, 1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0]),
    ] {
        stdout(sparse(&folder, &format!("convert r/{name} a.npz")));
        let written = Source::new(folder.path().join("a.npz")).unwrap().read_dense::<f64>();
        assert_eq!(written.unwrap().values(), expected, "{name}");
    }
    check_refused(sparse(&folder, "convert r/tiny.rua a.npz"), "hb_read");
    check_refused(sparse(&folder, "convert r/tiny.mat a.npz"), "loadmat");
}
