//! Reading safetensors files.

use std::path::{Path, PathBuf};

use safetensors::Dtype as Stored;
use safetensors::tensor::TensorView;
use sparse_format::{Dtype, Element, Format, Matrix, TwoFour, bf16, f16};
use sparse_io::{Checkpoint, Error, Source};

use crate::{message, mutate, npy, with_file};

pub(crate) type Tensor = (&'static str, Stored, Vec<usize>, Vec<u8>);

pub(crate) fn tensor<T: bytemuck::Pod>(
    name: &'static str,
    stored: Stored,
    shape: &[usize],
    values: &[T],
) -> Tensor {
    (name, stored, shape.into(), bytemuck::cast_slice(values).into())
}

pub(crate) fn file(tensors: &[Tensor]) -> Vec<u8> {
    let views = tensors.iter().map(|(name, stored, shape, bytes)| {
        (name, TensorView::new(*stored, shape.clone(), bytes).unwrap())
    });
    let metadata = [("format", "pt"), ("note", "\"é\"\n"), ("a", "1"), ("b", "2")];
    safetensors::serialize(
        views,
        Some(metadata.map(|(key, value)| (key.into(), value.into())).into()),
    )
    .unwrap()
}

/// The same file with its data one byte later, as writers that do not pad their header leave it.
pub(crate) fn misaligned(file: &[u8]) -> Vec<u8> {
    let (length, rest) = file.split_first_chunk().unwrap();
    let length = u64::from_le_bytes(*length);
    let (header, data) = rest.split_at(length as usize);
    [&(length + 1).to_le_bytes(), header, b" ", data].concat()
}

fn source(path: &Path, name: Option<&str>) -> Source {
    name.into_iter().fold(Source::new(path.as_os_str()).unwrap(), Source::with_tensor)
}

fn load<T: Element>(bytes: &[u8], name: Option<&str>) -> Result<Matrix<T>, String> {
    with_file("m.safetensors", bytes, |path| {
        source(&path, name).read_matrix().map_err(|error| message(&error, &path))
    })
}

/// `[0, 1, 2, 0, 0, 0, 0, 4]` as `l.weight`, in the form of compressed-tensors.
pub(crate) fn bitmask_form() -> Vec<Tensor> {
    vec![
        tensor("l.compressed", Stored::F32, &[1, 4], &[1.0_f32, 2.0, 0.0, 4.0]),
        tensor("l.bitmask", Stored::U8, &[1, 1], &[0xA6_u8]),
        tensor("l.shape", Stored::I64, &[2, 1], &[1_i64, 8]),
    ]
}

#[test]
fn every_real_type_is_read_at_any_alignment() {
    let cases = [
        (tensor("w", Stored::F64, &[1, 2], &[0.0, -3.0]), Dtype::F64),
        (tensor("w", Stored::F32, &[1, 2], &[0.0_f32, -3.0]), Dtype::F32),
        (tensor("w", Stored::F16, &[1, 2], &[0.0, -3.0].map(f16::from_f32)), Dtype::F16),
        (tensor("w", Stored::BF16, &[1, 2], &[0.0, -3.0].map(bf16::from_f32)), Dtype::Bf16),
        (tensor("w", Stored::I8, &[1, 2], &[0_i8, -3]), Dtype::I8),
        (tensor("w", Stored::F8_E4M3, &[1, 2], &[0_u8, 0xC4]), Dtype::E4m3),
        (tensor("w", Stored::I32, &[1, 2], &[0_i32, -3]), Dtype::F64),
    ];
    for (tensor, dtype) in cases {
        let aligned = file(&[tensor]);
        for bytes in [misaligned(&aligned), aligned] {
            with_file("m.SafeTensors", bytes, |path| {
                let source = source(&path, Some("w"));
                assert_eq!(source.dtype().unwrap(), dtype);
                assert_eq!(source.read_csr::<f32>().unwrap().row(0), (&[1][..], &[-3.0][..]));
                assert_eq!(source.read_csr::<bf16>().unwrap().values(), [bf16::from_f32(-3.0)]);
            });
        }
    }
}

#[test]
fn the_bitmask_form_is_one_weight_by_any_of_its_names() {
    let expected = TwoFour::new((1, 8), vec![0xA6], vec![1.0, 2.0, 0.0, 4.0]).unwrap();
    let bytes = file(&bitmask_form());
    for name in [Some("l.weight"), Some("l"), Some("l.compressed"), Some("l.bitmask"), None] {
        assert_eq!(load::<f64>(&bytes, name).unwrap(), expected.clone().into(), "{name:?}");
    }
    with_file("m.safetensors", bytes, |path| {
        let checkpoint = Checkpoint::open(&path).unwrap();
        assert_eq!(checkpoint.names(), ["l.weight"]);
        assert_eq!(checkpoint.dtype("l.weight").unwrap(), Dtype::F32);
        assert_eq!(
            checkpoint.read_dense::<f64>("l").unwrap().values(),
            expected.to_dense().unwrap()
        );
        assert_eq!(source(&path, None).read_csr::<f64>().unwrap(), expected.to_csr().unwrap());
    });
}

#[test]
fn dense_matrices_come_as_two_four_only_when_most_groups_are_full() {
    let (full, short, crowded) =
        ([1.0_f32, 0.0, -0.0, 2.0], [0.0, 3.0, 0.0, 0.0], [1.0, 2.0, 3.0, 0.0]);
    for (groups, shape, format, nnz) in [
        ([full, full, short], [1, 12], Format::TwoFour, 6),
        ([full, short, short], [3, 4], Format::Csr, 4),
        ([full, full, crowded], [3, 4], Format::Csr, 7),
        ([full, full, full], [2, 6], Format::Csr, 6),
    ] {
        let weight = tensor("w", Stored::F32, &shape, &groups);
        let array =
            npy::file("'<f4'", "False", &format!("({}, {})", shape[0], shape[1]), &weight.3);
        for (name, bytes) in [("a.npy", array), ("a.safetensors", file(&[weight]))] {
            with_file(name, bytes, |path| {
                let matrix = source(&path, None).read_matrix::<f32>().unwrap();
                assert_eq!((matrix.format(), matrix.nnz()), (format, nnz), "{name}: {groups:?}");
                assert!(!source(&path, None).read_csr::<f32>().unwrap().values().contains(&0.0));
            });
        }
    }
}

#[test]
fn a_missing_or_misspelt_name_lists_the_choices() {
    let matrix = |name| tensor(name, Stored::F32, &[1, 1], &[1.0_f32]);
    let bias = tensor("bias", Stored::F32, &[1], &[1.0_f32]);
    let bytes = file(&[matrix("mlp.down.weight"), matrix("mlp.up.weight"), bias]);
    let refusal = |name| load::<f32>(&bytes, name).unwrap_err();
    assert_eq!(
        refusal(None),
        r#"m.safetensors: name the tensor to read; the file has 2 matrices: "mlp.down.weight", "mlp.up.weight""#
    );
    assert!(refusal(Some("mlp.up.wieght")).contains(r#"the nearest names are "mlp.up.weight", "#));
    assert!(refusal(Some("down")).contains(r#"the nearest names are "mlp.down.weight", "#));

    let generator = Source::new("poisson2d:2").unwrap().with_tensor("w");
    for error in [generator.dtype().unwrap_err(), generator.read_csr::<f32>().unwrap_err()] {
        assert!(error.to_string().ends_with("only a .safetensors file has named tensors"));
    }
}

#[test]
fn a_bad_tensor_is_refused_by_name() {
    let with_part = |place: usize, part| {
        let mut parts = bitmask_form();
        parts[place] = part;
        parts
    };
    for (tensors, cause) in [
        (vec![tensor("l", Stored::F32, &[1], &[1.0_f32])], "expected a 2-D array"),
        (vec![tensor("l", Stored::F32, &[1, 1], &[1e6_f32])], "1e6 is too large for f16"),
        (vec![tensor("l", Stored::F8_E5M2, &[1, 1], &[1_u8])], "but found F8_E5M2"),
        (vec![tensor("l", Stored::F32, &[1 << 40, 0], &[0_u8; 0])], "rows are more than the limit"),
        (with_part(1, tensor("l.bitmask", Stored::U8, &[1, 1], &[0xE6_u8])), "row 0, group 1"),
        (with_part(2, tensor("l.shape", Stored::I64, &[2], &[2_i64, 4])), "for M = 2 and K = 4"),
        (with_part(2, tensor("l.shape", Stored::I64, &[2], &[-1_i64, 8])), "a shape of rows and"),
    ] {
        let message = load::<f16>(&file(&tensors), Some("l")).unwrap_err();
        assert!(
            message.starts_with("m.safetensors, tensor \"l\": ") && message.contains(cause),
            "{message}"
        );
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let whole = file(&bitmask_form());
    for (bytes, cause) in [
        (&whole[..whole.len() - 1], "is not as long as its header says"),
        (&whole[..20], "is not as long as its header says"),
        (b"", "not a valid safetensors file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (b"PK\x03\x04\0\0\0\0\0\0", "is a zip archive"),
    ] {
        let message = load::<f32>(bytes, None).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn damage_gives_an_error_or_the_same_shape() {
    let (whole, mut random) = (file(&bitmask_form()), fastrand::Rng::with_seed(5));
    for _ in 0..300 {
        match load::<f32>(&mutate(&whole, b"0189,[]\"\xFF\0", &mut random), Some("l")) {
            Ok(matrix) => assert_eq!(matrix.shape(), (1, 8).into()),
            Err(message) => assert!(message.starts_with("m.safetensors"), "{message}"),
        }
    }
}

fn golden(name: &str) -> PathBuf {
    let data = PathBuf::from(std::env::var_os("SPARSE_TEST_DATA").unwrap());
    data.join("two-four").join(name).with_extension("safetensors")
}

fn check_bitmask_form<T: Element>(name: &str) -> Result<(), Error> {
    let checkpoint = Checkpoint::open(golden(name))?;
    let dense = checkpoint.read_dense::<T>("dense")?;
    let Matrix::TwoFour(theirs) = checkpoint.read_matrix::<T>("weight")? else { panic!("{name}") };
    assert_eq!(theirs.to_dense().unwrap(), dense.values(), "{name}");

    let bytes = std::fs::read(golden(name)).unwrap();
    let bitmask = safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor("bitmask").unwrap();
    assert_eq!(theirs.to_bitmask().unwrap(), bitmask.data(), "{name}");
    // Which zeros a short group keeps is each library's own choice.
    if name.ends_with("exact") {
        assert_eq!(TwoFour::compress(&dense).unwrap(), *theirs, "{name}");
    }
    Ok(())
}

fn check_cutlass_order<T: Element>(name: &str) -> Result<(), Error> {
    let checkpoint = Checkpoint::open(golden(name))?;
    let dense = checkpoint.read_dense::<T>("dense")?;
    let values = checkpoint.read_dense::<T>("cutlass_values")?.values().to_vec();
    let bytes = std::fs::read(golden(name)).unwrap();
    let metadata =
        safetensors::SafeTensors::deserialize(&bytes).unwrap().tensor("cutlass_meta").unwrap();

    let theirs = TwoFour::from_cutlass((64, 128), metadata.data(), values).unwrap();
    assert_eq!(theirs.to_dense().unwrap(), dense.values(), "{name}");
    assert_eq!(theirs.to_cutlass().unwrap(), metadata.data(), "{name}");
    if name.ends_with("exact") {
        assert_eq!(TwoFour::compress(&dense).unwrap(), theirs, "{name}");
    }
    Ok(())
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn pytorch_and_compressed_tensors_agree_with_us() -> Result<(), Error> {
    for name in ["f16_64x128_exact", "f16_64x128_mixed"] {
        check_bitmask_form::<f16>(name)?;
        check_cutlass_order::<f16>(name)?;
    }
    check_bitmask_form::<bf16>("bf16_64x128_mixed")?;
    check_cutlass_order::<bf16>("bf16_64x128_mixed")?;
    check_bitmask_form::<f32>("i8_64x256_exact")?;
    check_bitmask_form::<f32>("i8_64x256_mixed")
}
