//! Reading quantised weights.

use safetensors::Dtype as Stored;
use sparse_format::{Dtype, E4m3, Element, bf16};
use sparse_io::{Checkpoint, Fault, Source};

use crate::checkpoints::{Tensor, file, tensor};
use crate::{message, with_file};

fn read(tensors: &[Tensor], config: &str, name: &str) -> Result<Vec<f64>, String> {
    with_file("m.safetensors", file(tensors), |path| {
        if !config.is_empty() {
            std::fs::write(path.with_file_name("config.json"), config).unwrap();
        }
        let source = Source::new(&path).unwrap().applying_scales(true).with_tensor(name);
        let matrix = source.read_csr::<f64>().map_err(|error| message(&error, &path))?;
        Ok(matrix.to_dense().unwrap())
    })
}

fn e4m3_ones(rows: usize, cols: usize) -> Tensor {
    let ones = vec![E4m3::from_f64(1.0); rows * cols];
    tensor("l.weight", Stored::F8_E4M3, &[rows, cols], &ones)
}

fn integers() -> Tensor {
    tensor("l.weight", Stored::I8, &[2, 4], &[1_i8, 0, -2, 0, 0, 3, 0, 4])
}

fn floats(name: &'static str, shape: &[usize], values: &[f32]) -> Tensor {
    tensor(name, Stored::F32, shape, values)
}

#[test]
fn scales_apply_by_tensor_channel_or_group() {
    let scale = |shape: &[usize], values: &[f32]| floats("l.weight_scale", shape, values);
    let zero_point = tensor("l.weight_zero_point", Stored::I8, &[2, 1], &[1_i8, 0]);
    let by_channel = [2.0, 0.0, -4.0, 0.0, 0.0, 30.0, 0.0, 40.0];
    for (beside, expected) in [
        (vec![scale(&[], &[0.5])], [0.5, 0.0, -1.0, 0.0, 0.0, 1.5, 0.0, 2.0]),
        (vec![scale(&[1], &[0.5])], [0.5, 0.0, -1.0, 0.0, 0.0, 1.5, 0.0, 2.0]),
        (vec![scale(&[2], &[2.0, 10.0])], by_channel),
        (vec![scale(&[2, 1], &[2.0, 10.0]), floats("l.input_scale", &[], &[9.0])], by_channel),
        (vec![floats("l.SCB", &[2], &[254.0, 1270.0])], by_channel),
        (vec![scale(&[2, 2], &[1.0, 2.0, 3.0, 4.0])], [1.0, 0.0, -4.0, 0.0, 0.0, 9.0, 0.0, 16.0]),
        (
            vec![scale(&[2, 1], &[2.0, 10.0]), zero_point],
            [0.0, -2.0, -6.0, -2.0, 0.0, 30.0, 0.0, 40.0],
        ),
        (
            vec![floats("other.weight_scale", &[], &[9.0])],
            [1.0, 0.0, -2.0, 0.0, 0.0, 3.0, 0.0, 4.0],
        ),
    ] {
        let tensors = [vec![integers()], beside].concat();
        assert_eq!(read(&tensors, "", "l.weight").unwrap(), expected, "{}", tensors[1].0);
    }
    let exponents = tensor("l.weight_scale", Stored::U8, &[1, 2], &[126_u8, 130]);
    let values = read(&[e4m3_ones(1, 4), exponents], "", "l.weight");
    assert_eq!(values.unwrap(), [0.5, 0.5, 8.0, 8.0]);
}

#[test]
fn blocks_at_the_edge_are_short_and_a_doubtful_size_is_never_guessed() {
    let config = r#"{"limit": Infinity, "quantization_config": {"weight_block_size": [128, 128]}}"#;
    for (rows, cols, config, is_known) in
        [(129, 256, "", true), (200, 256, "", false), (200, 130, config, true)]
    {
        let scales = floats("l.weight_scale_inv", &[2, 2], &[1.0, 2.0, 3.0, 4.0]);
        let values = read(&[e4m3_ones(rows, cols), scales], config, "l.weight");
        if is_known {
            let scale = |at: usize| (1 + at / cols / 128 * 2 + at % cols / 128) as f64;
            assert!(values.unwrap().into_iter().eq((0..rows * cols).map(scale)), "{rows} x {cols}");
        } else {
            assert!(values.unwrap_err().contains("no config.json beside it gives the size"));
        }
    }
}

#[test]
fn a_program_must_say_whether_it_wants_scales() {
    let tensors = [integers(), floats("l.weight_scale", &[2, 1], &[2.0, 10.0])];
    with_file("m.safetensors", file(&tensors), |path| {
        let open = || Checkpoint::open(&path).unwrap();
        let error = open().read_matrix::<i8>("l.weight").unwrap_err();
        assert!(matches!(error.fault(), Fault::Scaled { .. }), "{error}");
        assert_eq!(open().read_dense::<f32>("l.weight_scale").unwrap().values(), [2.0, 10.0]);
        for (apply, dtype, first) in [(true, Dtype::F32, 2.0), (false, Dtype::I8, 1.0)] {
            let source = Source::new(&path).unwrap().applying_scales(apply);
            assert_eq!(source.dtype().unwrap(), dtype);
            assert_eq!(source.read_matrix::<f32>().unwrap().values()[0], first);
        }
    });
}

#[test]
fn what_cannot_be_undone_is_refused_by_name() {
    let words =
        |name, stored: Stored| tensor(name, stored, &[2, 2], &vec![1_u8; stored.bitsize() / 2]);
    let scale = |name| floats(name, &[2, 1], &[1.0, 1.0]);
    for (tensors, cause) in [
        (
            vec![words("l.qweight", Stored::I32), scale("l.scales")],
            "\"l.qweight\" is packed by GPTQ",
        ),
        (vec![words("l.weight_packed", Stored::I32)], "packed by compressed-tensors"),
        (vec![words("l.W_q", Stored::U8)], "packed by HQQ"),
        (vec![words("l.weight", Stored::BF16), scale("l.weight.absmax")], "packed by bitsandbytes"),
        (vec![words("l.weight", Stored::U32), scale("l.scales")], "packed by MLX"),
        (vec![words("l.weight", Stored::U8), scale("l.weight_scale_2")], "packed by NVFP4"),
        (vec![words("l.weight", Stored::I8), words("l.scale", Stored::U8)], "packed by MXFP4"),
        (vec![words("l.weight", Stored::U8), scale("l.weight_scale")], "several packed values"),
        (vec![integers(), scale("l.weight_scales")], "\"l.weight_scales\" belongs to a method"),
        (vec![integers(), scale("l.weight_scale"), scale("l.weight_g_idx")], "g_idx"),
        (vec![integers(), floats("l.weight_scale", &[4], &[1.0; 4])], "does not fit a weight of"),
        (vec![words("l.weight", Stored::F32), scale("l.weight_scale")], "nothing tells whether"),
    ] {
        for name in ["l.weight", tensors[0].0] {
            let message = read(&tensors, "", name).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}

#[test]
fn scales_saved_beside_the_original_weights_are_not_applied() {
    let weight = tensor("l.weight", Stored::BF16, &[1, 1], &[bf16::ONE]);
    let config = r#"{"quantization_config": {"format": "dense"}}"#;
    let values = read(&[weight, floats("l.weight_scale", &[], &[9.0])], config, "l.weight");
    assert_eq!(values.unwrap(), [1.0]);
}

#[test]
fn the_configuration_settles_the_groups_within_a_row() {
    let tensors = [e4m3_ones(1, 192), floats("l.weight_scale", &[1, 2], &[1.0, 10.0])];
    let sum = |config| read(&tensors, config, "l.weight").map(|row| row.iter().sum::<f64>());
    assert_eq!(sum(r#"{"weights": {"block_structure": [1, 128], "group_size": null}}"#), Ok(768.0));
    assert_eq!(sum(r#"{"weights": {"group_size": 96}}"#), Ok(1056.0));
    assert!(sum("").unwrap_err().contains("no config.json beside it gives the size"));
}
