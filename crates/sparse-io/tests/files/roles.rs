//! Which of a model's tensors are pruned, and along which axis.

use std::fs;

use safetensors::Dtype as Stored;
use sparse_format::TwoFour;
use sparse_io::{Checkpoint, Fault, InputAxis, Pattern, PruneOptions, Pruning};
use tile_layout::{DenseLayout, DenseRef};

use crate::checkpoints::{file, tensor};
use crate::with_file;

const LINEAR: &str = "";
const MODEL: [(&str, &str); 30] = [
    ("bert.encoder.layer.0.attention.output.dense.weight", LINEAR),
    ("model.layers.0.mlp.experts.1.gate_proj.weight", LINEAR),
    ("model.layers.0.self_attn.in_proj_weight", LINEAR),
    ("model.layers.0.self_attn.q_proj.weight", LINEAR),
    ("rwkv.blocks.0.attention.output.weight", LINEAR),
    ("multi_modal_projector.linear_1.weight", LINEAR),
    ("bert.embeddings.position_embeddings.weight", "an embedding"),
    ("encoder.block.0.SelfAttention.relative_attention_bias.weight", "an embedding"),
    ("model.embed_tokens.weight", "an embedding"),
    ("shared.weight", "an embedding"),
    ("transformer.wpe.weight", "an embedding"),
    ("classifier.out_proj.weight", "an output head"),
    ("cls.predictions.decoder.weight", "an output head"),
    ("bbox_predictor.layers.2.weight", "an output head"),
    ("class_labels_classifier.layers.0.weight", "an output head"),
    ("head.1.weight", "an output head"),
    ("embed_out.weight", "an output head"),
    ("lm_head.weight", "an output head"),
    ("output.weight", "an output head"),
    ("proj_out.weight", "an output head"),
    ("model.layers.0.block_sparse_moe.gate.weight", "a router"),
    ("model.layers.0.mlp.router.layer.weight", "a router"),
    ("model.layers.0.mlp.shared_expert_gate.weight", "a router"),
    ("backbone.layers.0.mixer.A_log", "not that of a linear"),
    ("decoder.query_feat.weight", "not that of a linear"),
    ("model.layers.0.self_attn.q_norm.weight", "not that of a linear"),
    ("model.layers.1.mlp.up_proj.scales", "scales or zero points"),
    ("model.layers.1.mlp.up_proj.weight_zero_point", "scales or zero points"),
    ("model.layers.2.mlp.up_proj.weight_scale_inv", "scales or zero points"),
    ("model.layers.3.mlp.up_proj.qweight", "packed by GPTQ"),
];

#[test]
fn only_linear_layers_are_pruned_unless_forced_and_nothing_forces_a_scale() {
    let stored = |name: &str| if name.ends_with("qweight") { Stored::I32 } else { Stored::F32 };
    let input = file(&MODEL.map(|(name, _)| tensor(name, stored(name), &[1, 4], &[1.0_f32; 4])));
    for is_forced in [false, true] {
        with_file("m.safetensors", &input, |path| {
            let options = PruneOptions::new(Pattern::TwoFour).force(|_| is_forced);
            let job =
                Pruning::with_options(Checkpoint::open(&path).unwrap(), &path, options).unwrap();
            let reasons: Vec<_> =
                job.left_alone().map(|(name, why)| format!("{name}: {why}")).collect();
            job.write(|_, _| {}).unwrap();
            let output = fs::read(&path).unwrap();
            let output = safetensors::SafeTensors::deserialize(&output).unwrap();
            for (name, why) in MODEL {
                let is_fixed = why.contains("scales") || why.contains("packed");
                let is_pruned = why == LINEAR || (is_forced && !is_fixed);
                assert_eq!(output.tensor(name).unwrap().data()[8..] == [0; 8], is_pruned, "{name}");
                let reason = reasons.iter().find(|line| line.starts_with(&format!("{name}: ")));
                assert_eq!(
                    reason.is_some_and(|line| line.contains(why)),
                    !is_pruned,
                    "{name}: {reason:?}"
                );
            }
        });
    }
}

#[test]
fn groups_run_along_the_inputs_and_an_unknown_axis_is_asked_for() {
    // Tall enough for several bands.
    let (name, rows, cols, mut random) =
        ("h.0.mlp.c_fc.weight", 1204, 36, fastrand::Rng::with_seed(7));
    let weight: Vec<_> = (0..rows * cols).map(|_| random.f32() - 0.5).collect();
    let view = DenseRef::new(&weight, DenseLayout::row_major(rows, cols)).unwrap();
    let by_rows = TwoFour::prune(&view).unwrap().to_dense().unwrap();
    let transpose = TwoFour::prune(&view.transposed()).unwrap().to_dense().unwrap();
    let by_columns: Vec<_> =
        (0..rows * cols).map(|at| transpose[at % cols * rows + at / cols]).collect();
    let input = file(&[tensor(name, Stored::F32, &[rows, cols], &weight)]);
    for (config, axis, expected) in [
        (r#"{"model_type": "gpt2"}"#, None, Some(&by_columns)),
        (r#"{"model_type": "x", "decoder": {"model_type": "gpt2"}}"#, None, Some(&by_columns)),
        (r#"{"model_type": "gpt_bigcode"}"#, None, Some(&by_rows)),
        (r#"{"model_type": "new"}"#, None, None),
        ("{}", Some(InputAxis::First), Some(&by_columns)),
        ("{}", Some(InputAxis::Last), Some(&by_rows)),
    ] {
        for pattern in [Pattern::TwoFour, Pattern::TwoFourBitmask] {
            with_file("m.safetensors", &input, |path| {
                fs::write(path.with_file_name("config.json"), config).unwrap();
                let open = || Checkpoint::open(&path).unwrap();
                let options =
                    axis.into_iter().fold(PruneOptions::new(pattern), PruneOptions::input_axis);
                match (Pruning::with_options(open(), &path, options), expected) {
                    (Ok(job), Some(expected)) => {
                        job.write(|_, _| {}).unwrap();
                        assert!(
                            open().read_dense::<f32>(name).unwrap().values() == expected,
                            "{config}"
                        );
                        let matrix = open().read_matrix::<f32>(name).unwrap().to_csr().unwrap();
                        assert!(&matrix.to_dense().unwrap() == expected, "{config}");
                    }
                    (Err(error), None) => {
                        assert!(matches!(error.fault(), Fault::UnknownAxis { .. }))
                    }
                    (outcome, _) => panic!("{config}: {outcome:?}"),
                }
            });
        }
    }
}
