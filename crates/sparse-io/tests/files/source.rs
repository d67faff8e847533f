//! Matrices named on a command line.

use sparse_format::Dtype;
use sparse_io::command::check_room;
use sparse_io::{Fault, Source};

use crate::{checkpoints, npy, npz, packed, with_file};

#[test]
fn generators_and_text_are_f64() {
    let source = Source::new("poisson2d:2").unwrap();
    assert_eq!((source.to_string(), source.dtype().unwrap()), ("poisson2d:2".into(), Dtype::F64));
    assert_eq!(source.read_csr::<f32>().unwrap().nnz(), 12);

    with_file("A b.MTX", "%%MatrixMarket matrix array real general\n1 1\n7", |path| {
        let source = Source::new(&path).unwrap();
        assert_eq!(source.to_string(), path.display().to_string());
        assert_eq!(source.dtype().unwrap(), Dtype::F64);
        assert_eq!(source.read_csr::<f32>().unwrap().values(), [7.0]);
    });
}

#[test]
fn a_dense_matrix_drops_zeros_and_keeps_nan() {
    for (fortran, data) in
        [("False", [0.0, f32::NAN, 2.0, -0.0]), ("True", [0.0, 2.0, f32::NAN, -0.0])]
    {
        let bytes =
            npy::file("'<f4'", fortran, "(2, 2)", data.map(f32::to_le_bytes).as_flattened());
        with_file("a.Npy", bytes, |path| {
            let source = Source::new(&path).unwrap();
            assert_eq!(source.dtype().unwrap(), Dtype::F32);
            let triplets: Vec<_> = source.read_csr::<f64>().unwrap().triplets().collect();
            assert_eq!(format!("{triplets:?}"), "[(0, 1, NaN), (1, 0, 2.0)]");
        });
    }
}

#[test]
fn a_vector_or_an_oversized_array_is_not_a_matrix() {
    for (shape, cause) in [("(0,)", "expected a 2-D array"), ("(3000000000, 0)", "rows are more")] {
        let error = with_file("a.npy", npy::file("'<f4'", "False", shape, &[]), |path| {
            Source::new(&path).unwrap().read_csr::<f64>().unwrap_err()
        });
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[test]
fn mistakes_say_what_is_supported() {
    for (argument, cause) in [
        ("a.xls", "a.xls: unknown file extension \".xls\"; the choices are .mtx, .mtx.gz"),
        ("a.npy.gz", "\".npy.gz\"; the choices are .mtx, .mtx.gz"),
        ("folder/random:4", "folder/random:4: No such file"),
        // This exists in the crate's folder, so it is not taken for a generator.
        ("LICENSE-MIT", "LICENSE-MIT: unknown file extension (none)"),
        ("poison3d:4", "generator \"poison3d:4\": unknown name"),
        ("random:1.5", "expected whole numbers from 1 up in poisson2d:N, "),
    ] {
        let message = Source::new(argument).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn an_unknown_name_and_its_choices_are_held_as_they_are() {
    let error = Source::new("a.xls").unwrap_err();
    let Fault::UnknownName { name, choices, .. } = error.fault() else { panic!("{error}") };
    assert_eq!([name, &choices[0], &choices[1]], [".xls", ".mtx", ".mtx.gz"]);
}

#[test]
fn room_for_operands_is_checked_from_the_header() {
    let check = |source: Source| {
        check_room(&source, |_| 0).unwrap();
        let mut seen = None;
        let refusal = check_room(&source, |shape| {
            seen = Some((shape.rows(), shape.cols()));
            u64::MAX
        });
        assert!(refusal.unwrap_err().to_string().contains("of memory"), "{source}");
        seen.unwrap()
    };
    assert_eq!(check(Source::new("poisson2d:3").unwrap()), (9, 9));
    let weight = checkpoints::tensor("w", safetensors::Dtype::U8, &[2, 4], &[0_u8; 8]);
    for (name, bytes) in [
        ("a.mtx", b"%%MatrixMarket matrix array real general\n2 4\nunread".to_vec()),
        (
            "a.tar",
            packed::tar("m_b.mtx *m.mtx", "%%MatrixMarket matrix array real general\n2 4\nunread"),
        ),
        ("a.npy", npy::file("'<f4'", "False", "(2, 4)", &[])),
        ("a.npz", npz::file(&npz::layouts()[0].0, zip::CompressionMethod::Stored)),
        ("a.safetensors", checkpoints::file(&[weight])),
    ] {
        let shape = with_file(name, bytes, |path| check(Source::new(&path).unwrap()));
        assert_eq!(shape, (2, 4), "{name}");
    }
}

#[test]
fn other_formats_are_named_with_a_way_to_convert_them() {
    for (name, format, line) in [
        ("a.rua", "Harwell-Boeing", r#"io.mmwrite("a.rua.mtx", io.hb_read("a.rua"))"#),
        ("a.RB.gz", "Rutherford-Boeing", r#"io.hb_read(gzip.open("a.RB.gz", "rt"))"#),
        ("a.rsa", "Harwell-Boeing", r#"Matrix::readHB("a.rsa")"#),
        ("a.pse.gz", "Harwell-Boeing", "download the Matrix Market form"),
        ("a.mat", "MATLAB", r#"io.loadmat("a.mat", simplify_cells=True)"#),
    ] {
        let message = Source::new(name).unwrap_err().to_string();
        assert!(message.contains(format) && message.contains(line), "{message}");
    }
}

fn read_dense(name: &str, bytes: impl AsRef<[u8]>) -> String {
    with_file(name, bytes, |path| match Source::new(&path).unwrap().read_dense::<f32>() {
        Ok(x) => format!("{} {} {:?}", x.is_vector(), x.layout().cols(), x.values()),
        Err(error) => error.to_string(),
    })
}

#[test]
fn a_dense_operand_keeps_every_value() {
    let text = |rest| format!("%%MatrixMarket matrix {rest}");
    let vector = text("array real general\n3 1\n-0\nnan\n2");
    assert_eq!(read_dense("x.mtx.bz2", packed::bzip2(vector)), "true 1 [-0.0, NaN, 2.0]");
    let matrix = text("array integer general\n2 2\n1\n2\n3\n4");
    assert_eq!(read_dense("x.mtx", matrix), "false 2 [1.0, 3.0, 2.0, 4.0]");
    let listed = text("coordinate real symmetric\n2 2 1\n2 1 -0");
    assert_eq!(read_dense("x.mtx", listed), "false 2 [0.0, -0.0, -0.0, 0.0]");
    assert_eq!(
        read_dense("x.npy", npy::file("'|u1'", "False", "(2, 1)", &[1, 2])),
        "false 1 [1.0, 2.0]"
    );
    let tensor = checkpoints::tensor("w", safetensors::Dtype::U8, &[1, 2], &[1_u8, 0]);
    assert_eq!(read_dense("x.safetensors", checkpoints::file(&[tensor])), "false 2 [1.0, 0.0]");

    let huge = text("coordinate real general\n2000000000 2000000000 1\nunread");
    assert!(read_dense("x.mtx", huge).contains("of memory"));
    assert!(read_dense("x.txt", "0 1\n1 0").contains("not a dense operand"));
}

#[test]
fn an_array_saved_with_no_type_gets_the_way_out() {
    for stored in ["'<V2'", "'|V2'", "'<V1'", "'<f1'"] {
        let message = read_dense("x.npy", npy::file(stored, "False", "(0,)", &[]));
        assert!(message.contains("NumPy saved no type") && message.contains("astype"), "{message}");
    }
}
