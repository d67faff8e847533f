//! Models in folders, sharded or not.

use std::fs;
use std::path::Path;

use safetensors::Dtype as Stored;
use serde_json::{Value, json};
use sparse_io::{Checkpoint, Error, Pattern, Pruning, Source};
use tempfile::TempDir;

use crate::checkpoints::{file, tensor};

const INDEX: &str = "model.safetensors.index.json";
const SHARDS: [&str; 2] = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];

/// A folder holding `m`, in which `b.weight` and its scale are in different shards.
fn model() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    let first = [
        tensor("a.weight", Stored::F32, &[1, 4], &[1.0_f32, 2.0, 3.0, 4.0]),
        tensor("b.weight_scale", Stored::F32, &[], &[0.5_f32]),
    ];
    let second = [tensor("b.weight", Stored::I8, &[1, 4], &[8_i8, 6, 4, 2])];
    let map = json!({"a.weight": SHARDS[0], "b.weight_scale": SHARDS[0], "b.weight": SHARDS[1]});
    let index = json!({"metadata": {"total_size": 24, "note": 1}, "weight_map": map});
    for (name, bytes) in [
        (SHARDS[0], file(&first)),
        (SHARDS[1], file(&second)),
        (INDEX, index.to_string().into()),
        ("config.json", br#"{"model_type": "llama"}"#.into()),
        ("tokenizer.json", b"tokens".into()),
        ("1_Pooling/config.json", b"pooling".into()),
        ("pytorch_model.bin", b"old weights".into()),
        ("onnx/model.onnx", b"old weights".into()),
        (".git/config", b"private".into()),
    ] {
        let path = root.path().join("m").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    root
}

fn read(path: &Path, name: &str) -> Result<Vec<f32>, Error> {
    Ok(Source::new(path)?.applying_scales(true).with_tensor(name).read_dense()?.into_values())
}

#[test]
fn a_tensor_and_its_scale_are_found_in_any_shard() {
    let root = model();
    let folder = root.path().join("m");
    for path in [folder.clone(), folder.join(INDEX)] {
        assert_eq!(read(&path, "b.weight").unwrap(), [4.0, 3.0, 2.0, 1.0]);
    }
    assert_eq!(read(&folder.join(SHARDS[0]), "a.weight").unwrap(), [1.0, 2.0, 3.0, 4.0]);
    let error = read(&folder.join(SHARDS[1]), "b.weight").unwrap_err().to_string();
    assert!(error.contains("\"b.weight_scale\" is in another shard"), "{error}");
}

#[test]
fn a_folder_is_pruned_into_a_folder_with_all_but_its_old_weights() {
    for (pattern, tensors, bytes) in [(Pattern::TwoFour, 3, 24), (Pattern::TwoFourBitmask, 5, 16)] {
        let root = model();
        let (input, output) = (root.path().join("m"), root.path().join("p"));
        let job =
            |output| Pruning::new(Checkpoint::open(&input).unwrap(), output, pattern, |_| true);
        let pruning = job(&output).unwrap();
        assert!(pruning.left_out().eq(["onnx", "pytorch_model.bin"].map(Path::new)));
        pruning.write(|_, _| {}).unwrap();

        assert_eq!(read(&output, "a.weight").unwrap(), [0.0, 0.0, 3.0, 4.0]);
        assert_eq!(read(&output, "b.weight").unwrap(), [4.0, 3.0, 0.0, 0.0]);
        let index: Value = serde_json::from_slice(&fs::read(output.join(INDEX)).unwrap()).unwrap();
        assert_eq!(index["metadata"], json!({"total_size": bytes, "note": 1}));
        assert_eq!(index["weight_map"].as_object().unwrap().len(), tensors);
        assert_eq!(index["weight_map"]["b.weight"], SHARDS[1]);
        for name in ["config.json", "tokenizer.json", "1_Pooling/config.json"] {
            assert_eq!(fs::read(output.join(name)).unwrap(), fs::read(input.join(name)).unwrap());
        }
        assert_eq!(fs::read_dir(&output).unwrap().count(), 6);

        for taken in [&input, &output] {
            let error = job(taken).unwrap().write(|_, _| {}).unwrap_err();
            assert!(error.to_string().contains("already exists"), "{error}");
        }
        assert_eq!(read(&input, "a.weight").unwrap(), [1.0, 2.0, 3.0, 4.0]);
    }
}

#[test]
fn a_folder_that_is_no_model_says_why() {
    let index = |map: Value| Some(json!({"weight_map": map}).to_string().into_bytes());
    let packed = file(&[tensor("a.qweight", Stored::I32, &[1, 4], &[1_i32; 4])]);
    let compressed =
        br#"{"quantization_config": {"sparsity_config": {"format": "sparse-24-bitmask"}}}"#;
    let again = file(&[tensor("a.weight", Stored::U8, &[], &[0_u8])]);
    for (changes, cause) in [
        (vec![(SHARDS[1], None)], "00002.safetensors: No such file"),
        (vec![(SHARDS[1], Some(again))], "\"a.weight\" is also in"),
        (vec![(INDEX, None)], "shards without an index"),
        (vec![(INDEX, None), (SHARDS[0], None), (SHARDS[1], None)], "has no .safetensors file"),
        (vec![(INDEX, Some(b"{".into()))], "not valid JSON"),
        (vec![(INDEX, Some(b"[]".into()))], "expected a \"weight_map\""),
        (vec![(INDEX, index(json!({"c": SHARDS[0]})))], "the index lists \"c\""),
        (vec![(INDEX, index(json!({"a": "../a.safetensors"})))], "the index's own folder"),
        (vec![("config.json", Some(b"{".into()))], "config.json beside the weights cannot be read"),
        (vec![("config.json", Some(compressed.into()))], "prune the original model"),
        (vec![("model.safetensors", Some(packed))], "\"a.qweight\" cannot, because it is packed"),
    ] {
        let root = model();
        let (input, output) = (root.path().join("m"), root.path().join("p"));
        for (name, bytes) in changes {
            let path = input.join(name);
            bytes.map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
        }
        let job = Checkpoint::open(&input)
            .and_then(|model| Pruning::new(model, &output, Pattern::TwoFour, |_| true));
        let message = job.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
