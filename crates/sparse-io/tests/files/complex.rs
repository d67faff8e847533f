//! Complex values, in each kind of file.

use sparse_format::{Complex, Csr, Dtype};
use sparse_io::{Conversion, Source, read_npy, write_matrix_market, write_npy_vector, write_npz};

use crate::{read_named, with_file};

fn read(text: &str) -> Result<Vec<[f64; 2]>, String> {
    let text = format!("%%MatrixMarket matrix {}\n", text.replace(" / ", "\n"));
    let dense = read_named::<Complex<f64>>("a.mtx", text)?.to_dense().unwrap();
    Ok(dense.into_iter().map(|value| [value.re, value.im]).collect())
}

#[test]
fn each_symmetry_has_its_own_mirror_image() {
    for (symmetry, image) in
        [("symmetric", [3., 4.]), ("hermitian", [3., -4.]), ("skew-symmetric", [-3., -4.])]
    {
        let listed = read(&format!("coordinate complex {symmetry} / 2 2 1 / 2 1 3 4"));
        assert_eq!(listed.unwrap(), [[0.; 2], image, [3., 4.], [0.; 2]]);
    }
    let array = read("array complex hermitian / 2 2 / 1 0 / 3D0\t4.0e0\r / 2 0");
    assert_eq!(array.unwrap(), [[1., 0.], [3., -4.], [3., 4.], [2., 0.]]);
    assert_eq!(read("coordinate real general / 1 1 2 / 1 1 3 / 1 1 4").unwrap(), [[7., 0.]]);
}

#[test]
fn a_value_needs_two_parts_that_fit() {
    for entry in ["3", "3-4", "3 4 5", "3 4i"] {
        let error = read(&format!("coordinate complex general / 1 1 1 / 1 1 {entry}")).unwrap_err();
        assert!(error.starts_with("a.mtx:3") || error.contains("line 3"), "{error}");
    }
    let error = read("coordinate complex general / 1 1 2 / 1 1 0 1e308 / 1 1 0 1e308").unwrap_err();
    assert!(error.contains("the sum of the entries at (1, 1) is too large"), "{error}");
    let text = "%%MatrixMarket matrix coordinate complex general\n1 1 1\n1 1 0 1e39\n";
    assert!(read_named::<Complex<f32>>("a.mtx", text).unwrap_err().contains("too large for cf32"));
}

#[test]
fn what_is_written_reads_back_in_its_type() {
    let values = vec![Complex::new(0.1_f32, -0.0), Complex::new(f32::INFINITY, 1e-40)];
    let a = Csr::new((2, 3), vec![0, 1, 2], vec![2, 0], values).unwrap();
    with_file("a.npz", "", |npz| {
        let [mtx, npy, back] = ["a.mtx.gz", "a.npy", "b.npz"].map(|name| npz.with_file_name(name));
        write_npz(&npz, &a).and_then(|()| write_matrix_market(&mtx, &a)).unwrap();
        Conversion::read(&Source::new(&mtx).unwrap(), &back).unwrap().write(|_, _| {}).unwrap();
        for (path, dtype) in [(npz, Dtype::Cf32), (mtx, Dtype::Cf64), (back, Dtype::Cf64)] {
            let source = Source::new(path).unwrap();
            assert_eq!((source.dtype().unwrap(), source.read_csr().unwrap()), (dtype, a.clone()));
            assert!(source.read_csr::<f64>().is_err());
        }
        write_npy_vector(&npy, a.values()).unwrap();
        assert_eq!(
            read_npy::<Complex<f64>>(&npy).unwrap().values(),
            a.clone().cast::<Complex<f64>>().unwrap().values()
        );
    });
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn other_projects_files_give_their_sums() {
    let folder =
        std::path::PathBuf::from(std::env::var_os("SPARSE_TEST_DATA").unwrap()).join("mtx-cases");
    let table = std::fs::read_to_string(folder.join("EXPECTED.tsv")).unwrap();
    let cases = Vec::from_iter(
        table
            .lines()
            .map(|line| Vec::from_iter(line.split('\t')))
            .filter(|case| case[1] == "complex"),
    );
    assert!(!cases.is_empty());
    for case in cases {
        let a = sparse_io::read_matrix_market::<Complex<f64>>(folder.join(case[0])).unwrap();
        let sum: Complex<f64> =
            a.triplets().map(|(_, col, value)| value * (1.0 + (col % 7) as f64 / 8.0)).sum();
        assert_eq!(
            (a.nnz().to_string(), sum),
            (case[4].into(), case[5].parse().unwrap()),
            "{}",
            case[0]
        );
    }
}
