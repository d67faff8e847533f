//! `sparse prune`, run as a user runs it.

use std::fs;

use insta::assert_snapshot;
use sparse_io::Checkpoint;
use tempfile::TempDir;

use crate::{bytes_of, check_refused, multiply, sparse, stdout, write_checkpoint};

const UP: [f32; 8] = [1.0, -4.0, 2.0, 2.0, 0.0, 3.0, 0.0, 4.0];

/// A folder holding `m.safetensors`.
fn folder() -> TempDir {
    let tensors: [(&str, &[usize], &[f32]); 4] = [
        ("embed.weight", &[1, 4], &[1.0; 4]),
        ("mlp.up.weight", &[2, 4], &UP),
        ("mlp.up.bias", &[4], &[1.0; 4]),
        ("mlp.odd\u{1b}.weight", &[1, 3], &[1.0; 3]),
    ];
    let tensors = tensors.map(|(name, shape, values)| (name, "F32", shape, bytes_of(values)));
    let folder = tempfile::tempdir().unwrap();
    write_checkpoint(&folder.path().join("m.safetensors"), &tensors);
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
    mlp.up.weight            2 x 4  f32   0.3162
    left alone embed.weight: it is an embedding
    left alone mlp.odd\u{1b}.weight: its 3 inputs are not a multiple of 4
    --force REGEX prunes embeddings, heads and routers too
    wrote p.safetensors: 1 weight pruned, 2 left alone
    overall relative error of the pruned weights: 0.3162
    ");
}

#[test]
fn only_included_weights_change_even_in_place() {
    let two_four = [0.0, -4.0, 2.0, 0.0, 0.0, 3.0, 0.0, 4.0];
    for (options, expected) in [
        ("2:4", two_four),
        ("2:4 --compressed", two_four),
        ("unstructured --density 0.25", [0.0, -4.0, 0.0, 0.0, 0.0, 0.0, 0.0, 4.0]),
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
        (". --pattern 2:4", 2, "pruned into a folder"),
        ("m.safetensors --pattern unstructured", 2, "unstructured needs --density"),
        ("m.safetensors --pattern 2:4 --scores absent.safetensors", 1, "absent.safetensors: "),
    ] {
        let folder = folder();
        let output = sparse(&folder, &format!("prune {arguments} --out p.safetensors"));
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{arguments}");
        assert!(message.starts_with("error: ") && message.contains(cause), "{message}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "{arguments}");
    }
}

#[test]
fn a_folder_is_pruned_by_scores_and_multiplied() {
    let folder = folder();
    let at = |name| folder.path().join(name);
    fs::create_dir(at("model")).unwrap();
    fs::copy(at("m.safetensors"), at("model/model.safetensors")).unwrap();
    let scores = bytes_of(&[9.0, 0.0, 0.0, 9.0, 9.0, 9.0, 0.0, 0.0]);
    let tensors = [
        ("mlp.up.weight", "F32", &[2, 4][..], scores),
        ("embed.weight", "F32", &[1, 4], bytes_of(&[0.0, 0.0, 1.0, 1.0])),
    ];
    write_checkpoint(&at("s.safetensors"), &tensors);
    let options = "--pattern 2:4 --scores s.safetensors --force embed --out";
    stdout(sparse(&folder, &format!("prune model {options} pruned")));
    assert_eq!(read(&folder, "pruned", "embed.weight"), [0.0, 0.0, 1.0, 1.0]);
    assert_eq!(multiply(&folder, "pruned --tensor mlp.up.weight").1, [3.75, 3.375]);
    stdout(sparse(&folder, "inspect pruned --tensor mlp.up.weight"));
    let over_scores = sparse(&folder, &format!("prune m.safetensors {options} s.safetensors"));
    check_refused(over_scores, "would replace the input");
}

#[test]
fn an_axis_that_nothing_tells_is_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let weight = ("h.0.attn.c_proj.weight", "F32", &[4, 2][..], bytes_of(&UP));
    write_checkpoint(&folder.path().join("m.safetensors"), &[weight]);
    let prune = "prune m.safetensors --pattern 2:4 --out p.safetensors";
    check_refused(sparse(&folder, prune), "--input-axis 0 for GPT-2");
    stdout(sparse(&folder, &format!("{prune} --input-axis 0")));
    let pruned = read(&folder, "p.safetensors", "h.0.attn.c_proj.weight");
    assert_eq!(pruned, [1.0, -4.0, 2.0, 0.0, 0.0, 0.0, 0.0, 4.0]);
}
