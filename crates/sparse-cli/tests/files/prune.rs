//! `sparse prune`, run as a user runs it.

use std::fs;

use insta::assert_snapshot;
use serde_json::json;
use sparse_io::Checkpoint;
use tempfile::TempDir;

use crate::{sparse, stdout};

const UP: [f32; 8] = [1.0, -4.0, 2.0, 2.0, 0.0, 3.0, 0.0, 4.0];

/// A folder holding `m.safetensors`.
fn folder() -> TempDir {
    let tensors: [(&str, &[usize], &[f32]); 4] = [
        ("embed.weight", &[1, 4], &[1.0; 4]),
        ("mlp.up.weight", &[2, 4], &UP),
        ("mlp.up.bias", &[4], &[1.0; 4]),
        ("mlp.odd\u{1b}.weight", &[1, 3], &[1.0; 3]),
    ];
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, shape, values) in tensors {
        let offsets = [data.len(), data.len() + size_of_val(values)];
        header[name] = json!({"dtype": "F32", "shape": shape, "data_offsets": offsets});
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }
    let header = header.to_string();
    let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("m.safetensors"), bytes).unwrap();
    folder
}

fn read(folder: &TempDir, file: &str, tensor: &str) -> Vec<f32> {
    let checkpoint = Checkpoint::open(folder.path().join(file)).unwrap();
    checkpoint.read_dense(tensor).unwrap().values().to_vec()
}

#[test]
fn the_report_gives_each_error_and_what_was_left() {
    let text = stdout(sparse(&folder(), "prune m.safetensors --pattern 2:4 --out p.safetensors"));
    assert_snapshot!(text, @r"
    weight                   shape  type  relative error
    embed.weight             1 x 4  f32   0.7071
    mlp.up.weight            2 x 4  f32   0.3162
    left alone mlp.odd\u{1b}.weight: its 3 columns are not a multiple of 4
    wrote p.safetensors: 2 weights pruned, 1 left alone
    ");
}

#[test]
fn only_included_weights_change_even_in_place() {
    let two_four = [0.0, -4.0, 2.0, 0.0, 0.0, 3.0, 0.0, 4.0];
    for (options, expected) in [
        ("2:4", two_four),
        ("2:4 --compressed", two_four),
        ("bsr:30000 --density 1", UP),
        ("BSR:2 --density .5", [1.0, -4.0, 0.0, 0.0, 0.0, 3.0, 0.0, 0.0]),
    ] {
        for out in ["p.safetensors", "m.safetensors"] {
            let folder = folder();
            let prune = r"prune m.safetensors --include up\.|x";
            stdout(sparse(&folder, &format!("{prune} --out {out} --pattern {options}")));
            assert_eq!(read(&folder, out, "mlp.up.weight"), expected, "{options}");
            assert_eq!(read(&folder, out, "mlp.up.bias"), [1.0; 4]);
            assert_eq!(read(&folder, out, "embed.weight"), [1.0; 4]);
        }
    }
}

#[test]
fn mistakes_name_their_cause_and_write_nothing() {
    for (arguments, code, cause) in [
        ("m.safetensors --pattern csr", 2, "the choices are 2:4, and bsr:B"),
        ("m.safetensors --pattern bsr:0 --density 0.5", 2, "the choices are 2:4, and bsr:B"),
        ("m.safetensors --pattern bsr:4", 2, "bsr:B needs --density"),
        ("m.safetensors --pattern bsr:4 --density 25", 2, "a number from 0 to 1"),
        ("m.safetensors --pattern bsr:4 --density nan", 2, "a number from 0 to 1"),
        ("m.safetensors --pattern bsr:4 --density 0.5 --compressed", 2, "cannot hold blocks"),
        ("m.safetensors --pattern 2:4 --density 0.25", 2, "--density is for bsr:B"),
        ("m.safetensors --pattern 2:4 --include (", 2, "--include"),
        ("m.safetensors --pattern 2:4 --include attn", 1, "weights are \"embed.weight\", "),
        ("m.safetensors --pattern bsr:3000000000 --density 1", 1, "more than the limit"),
        ("absent.safetensors --pattern 2:4", 1, "absent.safetensors: "),
        (". --pattern 2:4", 1, "is a folder"),
    ] {
        let folder = folder();
        let output = sparse(&folder, &format!("prune {arguments} --out p.safetensors"));
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{arguments}");
        assert!(message.starts_with("error: ") && message.contains(cause), "{message}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "{arguments}");
    }
}
