//! Pruning whole checkpoints.

use safetensors::{Dtype as Stored, SafeTensors};
use sparse_format::{Bsr, TwoFour, f16};
use sparse_io::{Checkpoint, Pattern, PruneOptions, PrunedTensor, Pruning};
use tile_layout::{DenseLayout, DenseRef};

use crate::checkpoints::{Tensor, bitmask_form, file, misaligned, tensor};
use crate::{message, on_threads, with_file};

const BLOCKS: Pattern = Pattern::Blocks { block_size: 8, density: 0.3 };

/// The new file, what was pruned, and what was left alone.
fn prune(bytes: &[u8], pattern: Pattern) -> (Vec<u8>, Vec<PrunedTensor>, Vec<String>) {
    with_file("m.safetensors", bytes, |path| {
        let include = |name: &str| name != "excluded.weight";
        let job = Pruning::new(Checkpoint::open(&path).unwrap(), &path, pattern, include).unwrap();
        let left = job.left_alone().map(|(name, reason)| format!("{name}: {reason}")).collect();
        let mut shares = Vec::new();
        let pruned = job.write(|done, total| shares.push(done as f64 / total as f64)).unwrap();
        assert!(shares.is_sorted() && shares.ends_with(&[1.0]), "{shares:?}");
        (std::fs::read(path).unwrap(), pruned, left)
    })
}

#[test]
fn a_weight_of_many_bands_is_pruned_as_a_whole() {
    let (rows, cols, mut random) = (333, 1004, fastrand::Rng::with_seed(2));
    let weight: Vec<_> = (0..rows * cols).map(|_| f16::from_f32(random.f32() - 0.5)).collect();
    let view = DenseRef::new(&weight, DenseLayout::row_major(rows, cols)).unwrap();
    let two_four = TwoFour::prune(&view).unwrap().to_dense().unwrap();
    let blocks = Bsr::prune(&view, 8, 0.3).unwrap().to_dense().unwrap();
    let squares = |values: &[f16]| values.iter().map(|value| value.to_f64().powi(2)).sum::<f64>();

    let input = file(&[tensor("w", Stored::F16, &[rows, cols], &weight)]);
    for (pattern, expected) in
        [(Pattern::TwoFour, &two_four), (Pattern::TwoFourBitmask, &two_four), (BLOCKS, &blocks)]
    {
        let output = on_threads(1, || prune(&input, pattern));
        assert!(output == on_threads(3, || prune(&misaligned(&input), pattern)), "{pattern:?}");
        let read = with_file("p.safetensors", &output.0, |path| {
            Checkpoint::open(path)?.read_dense::<f16>("w")
        });
        assert!(read.unwrap().values() == expected, "{pattern:?}");
        let error = (1.0 - squares(expected) / squares(&weight)).sqrt();
        assert!((output.1[0].relative_error() - error).abs() < 1e-9, "{:?}", output.1);
    }
}

#[test]
fn all_else_is_copied_and_every_tensor_is_aligned() {
    let ones = [1.0_f32; 12];
    let mut tensors = vec![
        tensor("conv.weight", Stored::F32, &[1, 3, 4], &ones),
        tensor("empty.weight", Stored::F32, &[0, 4], &ones[..0]),
        tensor("excluded.weight", Stored::F32, &[3, 4], &ones),
        tensor("half", Stored::F16, &[3], &[f16::NAN; 3]),
        tensor("ids.weight", Stored::I64, &[1, 4], &[1_i64; 4]),
        tensor("odd.weight", Stored::F32, &[2, 6], &ones),
        tensor("scalar", Stored::F64, &[], &[2.0]),
        tensor("taken.weight_bitmask", Stored::U8, &[1], &[1_u8]),
        tensor("taken.weight", Stored::F32, &[3, 4], &ones),
    ];
    let copied = tensors.len();
    tensors.push(tensor("l.weight", Stored::F32, &[1, 12], &ones));
    let input = file(&tensors);
    let (output, pruned, left_alone) = prune(&input, Pattern::TwoFourBitmask);
    assert_eq!(pruned.iter().map(PrunedTensor::name).collect::<Vec<_>>(), ["l.weight"]);
    assert_eq!(
        left_alone,
        [
            "conv.weight: it has 3 dimensions, not 2",
            "empty.weight: it has no elements",
            "ids.weight: its type is I64, not F64, F32, F16, BF16, F8_E4M3 or I8",
            "odd.weight: its 6 inputs are not a multiple of 4",
            "taken.weight: its compressed form needs the name \"taken.weight_bitmask\", which is taken",
        ]
    );

    tensors.truncate(copied);
    tensors.extend([
        tensor("l.weight", Stored::F32, &[1, 3, 2], &ones[..6]),
        tensor("l.weight_bitmask", Stored::U8, &[1, 2], &[0x33_u8, 0x03]),
    ]);
    let written = SafeTensors::deserialize(&output).unwrap();
    assert_eq!(written.len(), tensors.len());
    for (name, stored, shape, bytes) in &tensors {
        let found = written.tensor(name).unwrap();
        assert_eq!((found.dtype(), found.shape(), found.data()), (*stored, &shape[..], &bytes[..]));
        let offset = found.data().as_ptr().addr() - output.as_ptr().addr();
        assert!(offset.is_multiple_of(stored.bitsize() / 8), "{name} is at {offset}");
    }
    let metadata = |bytes| SafeTensors::read_metadata(bytes).unwrap().1.metadata().clone();
    assert_eq!(metadata(&output), metadata(&input));

    let (again, _, left_alone) = prune(&output, Pattern::TwoFourBitmask);
    assert!(left_alone.contains(&"l.weight: it is already compressed".to_owned()));
    assert!(again == output);
}

/// Other loaders take the old form for a model without weights, so no output holds it.
#[test]
fn the_old_compressed_form_is_read_and_never_written() {
    let dense = [0.0_f32, 1.0, 2.0, 0.0, 0.0, 0.0, 0.0, 4.0];
    let kept_or_not = |name: &'static str| {
        let mut parts = bitmask_form();
        parts.iter_mut().for_each(|part| part.0 = part.0.replacen('l', name, 1).leak());
        parts
    };
    let input = file(&[kept_or_not("l"), kept_or_not("excluded"), kept_or_not("lm_head")].concat());
    for (pattern, shape, tensors) in
        [(Pattern::TwoFour, &[1, 8][..], 3), (Pattern::TwoFourBitmask, &[1, 2, 2], 6)]
    {
        let (output, ..) = prune(&input, pattern);
        let written = SafeTensors::deserialize(&output).unwrap();
        assert_eq!(written.len(), tensors);
        for name in ["l.weight", "excluded.weight", "lm_head.weight"] {
            assert_eq!(written.tensor(name).unwrap().shape(), shape);
            assert_eq!(values(&output, name), dense);
        }
    }
}

fn values(file: &[u8], name: &str) -> Vec<f32> {
    let read = |path| Checkpoint::open(path)?.applying_scales(false).read_dense(name);
    with_file("p.safetensors", file, read).unwrap().into_values()
}

fn prune_by_scores(scores: Tensor, pattern: Pattern) -> Result<Vec<f32>, String> {
    let weight = tensor("w", Stored::F32, &[2, 4], &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]);
    with_file("m.safetensors", file(&[weight]), |path| {
        let scores_path = path.with_file_name("s.safetensors");
        std::fs::write(&scores_path, file(&[scores])).unwrap();
        let options = PruneOptions::new(pattern).scores(Checkpoint::open(scores_path).unwrap());
        let job = Pruning::with_options(Checkpoint::open(&path).unwrap(), &path, options);
        job.and_then(|job| job.write(|_, _| {})).map_err(|error| message(&error, &path))?;
        Ok(values(&std::fs::read(path).unwrap(), "w"))
    })
}

#[test]
fn scores_rank_with_their_signs_in_every_pattern() {
    let scores = [0.0, -1.0, -9.0, -2.0, 1.0 + 1e-12, -7.0, 1.0, 1.0];
    let blocks = |block_size, density| Pattern::Blocks { block_size, density };
    for (pattern, expected) in [
        (Pattern::TwoFour, [1.0, 2.0, 0.0, 0.0, 5.0, 0.0, 7.0, 0.0]),
        (Pattern::TwoFourBitmask, [1.0, 2.0, 0.0, 0.0, 5.0, 0.0, 7.0, 0.0]),
        (blocks(1, 0.125), [0.0, 0.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0]),
        (blocks(1, 0.625), [1.0, 2.0, 0.0, 0.0, 5.0, 0.0, 7.0, 8.0]),
        (blocks(1, 1.0), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]),
        (blocks(2, 0.5), [1.0, 2.0, 0.0, 0.0, 5.0, 6.0, 0.0, 0.0]),
    ] {
        let pruned = prune_by_scores(tensor("w", Stored::F64, &[2, 4], &scores), pattern);
        assert_eq!(pruned.unwrap(), expected, "{pattern:?}");
    }
    let mask = tensor("w", Stored::BOOL, &[2, 4], &[0_u8, 1, 1, 0, 1, 0, 0, 1]);
    let masked = prune_by_scores(mask, Pattern::TwoFour);
    assert_eq!(masked.unwrap(), [0.0, 2.0, 3.0, 0.0, 5.0, 0.0, 0.0, 8.0]);
}

#[test]
fn scores_that_cannot_rank_a_weight_are_refused() {
    let with_nan = [0.0, 0.0, 0.0, 0.0, 0.0, f32::NAN, 0.0, 0.0];
    for (scores, cause) in [
        (tensor("v", Stored::F32, &[2, 4], &[0.0_f32; 8]), "tensor \"w\": this weight is to be"),
        (tensor("w", Stored::F32, &[4, 2], &[0.0_f32; 8]), "the shape [2, 4], but found [4, 2]"),
        (tensor("w", Stored::F32, &[2, 4], &with_nan), "the one at (1, 1) is NaN"),
    ] {
        let message = prune_by_scores(scores, Pattern::TwoFour).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_quantised_weight_is_ranked_by_its_values_and_keeps_its_scales() {
    let scales = [1.0_f32, 1.0, 1.0, 1.0, 100.0, 100.0, 1.0, 1.0];
    let input = file(&[
        tensor("l.weight", Stored::I8, &[2, 4], &[5_i8, 6, 7, 8, 1, 2, 3, 4]),
        tensor("l.weight_scale", Stored::F32, &[2, 4], &scales),
    ]);
    for (pattern, expected, dropped) in [
        (Pattern::TwoFour, [0.0, 0.0, 7.0, 8.0, 1.0, 2.0, 0.0, 0.0], 86.0),
        (
            Pattern::Blocks { block_size: 1, density: 0.25 },
            [0.0, 0.0, 0.0, 0.0, 1.0, 2.0, 0.0, 0.0],
            199.0,
        ),
    ] {
        let (output, pruned, left_alone) = prune(&input, pattern);
        assert_eq!(values(&output, "l.weight"), expected);
        assert_eq!(values(&output, "l.weight_scale"), scales);
        assert_eq!(left_alone, ["l.weight_scale: it holds scales or zero points"]);
        assert!((pruned[0].relative_error() - f64::sqrt(dropped / 50_199.0)).abs() < 1e-12);
    }
}

#[test]
fn the_overall_error_weighs_each_weight_by_its_norm() {
    let input = file(&[
        tensor("a", Stored::F32, &[1, 4], &[1.0_f32; 4]),
        tensor("b", Stored::F32, &[1, 4], &[0.0_f32, 0.0, 0.0, 2.0]),
    ]);
    assert!((PrunedTensor::overall_error(&prune(&input, Pattern::TwoFour).1) - 0.5).abs() < 1e-15);
}

#[test]
fn the_error_is_finite_for_any_weights() {
    for (row, expected) in [
        ([0.0; 4], 0.0),
        ([f64::NAN, f64::INFINITY, 3.0, 4.0], 1.0),
        ([1e200; 4], 0.5_f64.sqrt()),
        ([1e-200; 4], 0.5_f64.sqrt()),
    ] {
        let (_, pruned, _) =
            prune(&file(&[tensor("w", Stored::F64, &[1, 4], &row)]), Pattern::TwoFour);
        assert!((pruned[0].relative_error() - expected).abs() < 1e-15, "{row:?}: {pruned:?}");
    }
}

#[test]
fn a_file_that_is_shortened_while_open_gives_an_error() {
    let input = file(&[tensor("w", Stored::F32, &[64, 1024], &[1.0_f32; 64 * 1024])]);
    with_file("m.safetensors", input, |path| {
        let (open, out) = (|| Checkpoint::open(&path).unwrap(), path.with_file_name("out"));
        let jobs =
            [Pattern::TwoFour, BLOCKS].map(|it| Pruning::new(open(), &out, it, |_| true).unwrap());
        let checkpoint = open();
        std::fs::write(&path, "").unwrap();
        let pruning = jobs.map(|job| job.write(|_, _| {}).unwrap_err());
        let reading = [
            checkpoint.read_dense::<f64>("w").unwrap_err(),
            checkpoint.read_matrix::<f32>("w").unwrap_err(),
        ];
        for error in pruning.iter().chain(&reading) {
            assert!(
                error.path() == Some(&path) && error.to_string().contains("cut short"),
                "{error}"
            );
        }
        assert!(!out.exists());
    });
}
