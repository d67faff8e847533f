//! Reading and writing `i8` and `E4m3`.

use safetensors::Dtype as Stored;
use sparse_format::{Csr, Dtype, E4m3, Element};
use sparse_io::{Checkpoint, Generator, Pattern, Pruning, Source, read_npy, write_npy_vector};

use crate::checkpoints::{file, tensor};
use crate::{read_named, with_file};

fn listed<T: Element>(symmetry: &str, values: &[&str]) -> Result<Vec<f64>, String> {
    let mut text =
        format!("%%MatrixMarket matrix coordinate real {symmetry}\n2 2 {}\n", values.len());
    values.iter().for_each(|value| text += &format!("2 1 {value}      \n"));
    read_named::<T>("a.mtx", text).map(|a| a.values().iter().map(|v| v.to_f64()).collect())
}

#[test]
fn i8_takes_only_what_it_holds_exactly() {
    assert_eq!(listed::<i8>("general", &["-128"]).unwrap(), [-128.0]);
    assert_eq!(listed::<i8>("general", &["100", "1e2", "-73.0"]).unwrap(), [127.0]);
    for (symmetry, values, cause) in [
        ("general", &["128"][..], "line 3: i8 cannot hold \"128\" exactly"),
        ("general", &["0.5"], "i8 cannot hold \"0.5\" exactly"),
        ("general", &["nan"], "i8 cannot hold \"nan\" exactly"),
        ("general", &["100", "28"], "i8 cannot hold the sum of the entries at (2, 1) exactly"),
        ("skew-symmetric", &["-128"], "128, the mirror image of -128,"),
    ] {
        let message = listed::<i8>(symmetry, values).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
    with_file("x.npy", "", |path| {
        write_npy_vector(&path, &[1.0, 1.125]).unwrap();
        let message = read_npy::<i8>(&path).unwrap_err().to_string();
        assert!(message.ends_with("i8 cannot hold 1.125 exactly"), "{message}");
    });
}

#[test]
fn e4m3_rounds_but_does_not_saturate() {
    assert_eq!(listed::<E4m3>("general", &["0.3"]).unwrap(), [0.3125]);
    assert_eq!(listed::<E4m3>("general", &["-464"]).unwrap(), [-448.0]);
    assert!(listed::<E4m3>("general", &["nan"]).unwrap()[0].is_nan());
    for values in [&["465"][..], &["-inf"], &["256", "256"]] {
        let message = listed::<E4m3>("general", values).unwrap_err();
        assert!(message.ends_with("is too large for e4m3"), "{message}");
    }
}

#[test]
fn generated_integers_fill_the_range_and_keep_the_pattern() {
    let generate =
        |spec: &str| -> Csr<i8> { spec.parse::<Generator>().unwrap().generate().unwrap() };
    assert_eq!(generate("poisson2d:2").row(0).1, [4, -1, -1]);
    let a = generate("random:500");
    assert_eq!((a.values().iter().min(), a.values().iter().max()), (Some(&-127), Some(&127)));
    assert!(!a.values().contains(&0));
}

#[test]
fn npy_holds_integers_as_they_are_and_e4m3_as_f32() {
    with_file("y.npy", "", |path| {
        write_npy_vector(&path, &[i32::MIN, i32::MAX]).unwrap();
        assert!(String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains("'<i4'"));
        assert_eq!(read_npy::<f64>(&path).unwrap().values(), [i32::MIN, i32::MAX].map(f64::from));
        write_npy_vector(&path, &[-128_i8, 127]).unwrap();
        assert_eq!(Source::new(&path).unwrap().dtype().unwrap(), Dtype::I8);
        assert_eq!(read_npy::<i8>(&path).unwrap().values(), [-128, 127]);
        write_npy_vector(&path, &[E4m3::from_f64(-448.0)]).unwrap();
        assert_eq!(Source::new(&path).unwrap().dtype().unwrap(), Dtype::F32);
        assert_eq!(read_npy::<f64>(&path).unwrap().values(), [-448.0]);
    });
}

#[test]
fn pruning_keeps_the_type() {
    let weights = [3.0, -128.0, 96.0, 1.0];
    let bytes = file(&[
        tensor("i.weight", Stored::I8, &[1, 4], &weights.map(i8::from_f64)),
        tensor("e.weight", Stored::F8_E4M3, &[1, 4], &weights.map(E4m3::from_f64)),
    ]);
    let blocks = Pattern::Blocks { block_size: 1, density: 0.5 };
    for pattern in [Pattern::TwoFour, Pattern::TwoFourBitmask, blocks] {
        with_file("m.safetensors", &bytes, |path| {
            let job =
                Pruning::new(Checkpoint::open(&path).unwrap(), &path, pattern, |_| true).unwrap();
            job.write(|_, _| {}).unwrap();
            let pruned = Checkpoint::open(&path).unwrap();
            for (name, dtype) in [("i.weight", Dtype::I8), ("e.weight", Dtype::E4m3)] {
                assert_eq!(pruned.dtype(name).unwrap(), dtype);
                assert_eq!(
                    pruned.read_dense::<f64>(name).unwrap().values(),
                    [0.0, -128.0, 96.0, 0.0]
                );
            }
        });
    }
}
