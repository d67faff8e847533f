//! Pruning whole checkpoints.

use safetensors::{Dtype as Stored, SafeTensors};
use sparse_format::{Bsr, TwoFour, f16};
use sparse_io::{Checkpoint, Pattern, PrunedTensor, Pruning};
use tile_layout::{DenseLayout, DenseRef};

use crate::checkpoints::{file, misaligned, tensor};
use crate::{on_threads, with_file};

const BLOCKS: Pattern = Pattern::Blocks { block_size: 8, density: 0.3 };

/// The new file, what was pruned, and what was left alone.
fn prune(bytes: &[u8], pattern: Pattern) -> (Vec<u8>, Vec<PrunedTensor>, Vec<String>) {
    with_file("m.safetensors", bytes, |path| {
        let include = |name: &str| name != "excluded";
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
        tensor("conv", Stored::F32, &[1, 3, 4], &ones),
        tensor("empty", Stored::F32, &[0, 4], &ones[..0]),
        tensor("excluded", Stored::F32, &[3, 4], &ones),
        tensor("half", Stored::F16, &[3], &[f16::NAN; 3]),
        tensor("ids", Stored::I64, &[1, 4], &[1_i64; 4]),
        tensor("odd", Stored::F32, &[2, 6], &ones),
        tensor("scalar", Stored::F64, &[], &[2.0]),
        tensor("taken.shape", Stored::U8, &[1], &[1_u8]),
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
            "conv: it has 3 dimensions, not 2",
            "empty: it has no elements",
            "ids: its type is I64, not F64, F32, F16, BF16, F8_E4M3 or I8",
            "odd: its 6 columns are not a multiple of 4",
            "taken.weight: its compressed form needs the name \"taken.shape\", which is taken",
        ]
    );

    tensors.truncate(copied);
    tensors.extend([
        tensor("l.compressed", Stored::F32, &[1, 6], &ones[..6]),
        tensor("l.bitmask", Stored::U8, &[1, 2], &[0x33_u8, 0x03]),
        tensor("l.shape", Stored::I64, &[2, 1], &[1_i64, 12]),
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
    assert_eq!(
        SafeTensors::deserialize(&again).unwrap().tensor("l.compressed").unwrap().shape(),
        [1, 6]
    );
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
