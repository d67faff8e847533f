//! What a matrix of over two billion entries goes through, reached by lowering that limit for this process.

use std::fs;

use sparse_dispatch::sparse_format::assembly::set_small_limit;
use sparse_dispatch::{
    Activation, Backend, Coo, Cpu, Csr, CsrRef, DenseLayout, DenseMut, DenseRef, Error, Format,
    IntoMatrix, LargeCsr, Plan, PlanOptions, Product, f16, large, multiply,
};
use sparse_io::{Source, write_matrix_market, write_npz};

const LIMIT: usize = 100;

/// Unsorted arrays with duplicates and empty rows, and one row that is past the limit by itself. Their
/// values are small whole numbers, whose sums are exact in any order.
struct Arrays {
    shape: (usize, usize),
    offsets: Vec<i64>,
    columns: Vec<i64>,
    values: Vec<f32>,
}

impl Arrays {
    fn new(rows: usize, cols: usize, seed: u64) -> Self {
        set_small_limit(LIMIT);
        let (mut random, mut offsets) = (fastrand::Rng::with_seed(seed), vec![0]);
        for row in 0..rows {
            let len = if row == rows / 2 { 3 * LIMIT as i64 } else { random.i64(-5..20).max(0) };
            offsets.push(offsets[row] + len);
        }
        let columns = Vec::from_iter((0..offsets[rows]).map(|_| random.i64(0..cols as i64)));
        let values = Vec::from_iter(columns.iter().map(|_| f32::from(random.u8(1..4))));
        Self { shape: (rows, cols), offsets, columns, values }
    }

    fn view(&self) -> CsrRef<'_, f32> {
        CsrRef::new(self.shape, &self.offsets, &self.columns, &self.values).unwrap()
    }

    fn triplets(&self) -> impl Iterator<Item = (usize, usize, f32)> {
        (0..self.shape.0).flat_map(move |row| {
            let entries = self.offsets[row] as usize..self.offsets[row + 1] as usize;
            entries.map(move |at| (row, self.columns[at] as usize, self.values[at]))
        })
    }

    /// Triplets are never cut into bands.
    fn csr(&self) -> Csr<f32> {
        Coo::from_triplets(self.shape, self.triplets()).unwrap().to_csr().unwrap()
    }

    /// For row-major operands.
    fn times(&self, x: &[f32], width: usize, is_transposed: bool) -> Vec<f32> {
        let mut y = vec![0.0; width * if is_transposed { self.shape.1 } else { self.shape.0 }];
        for (row, col, value) in self.triplets() {
            let (to, from) = if is_transposed { (col, row) } else { (row, col) };
            (0..width).for_each(|k| y[to * width + k] += value * x[from * width + k]);
        }
        y
    }
}

fn numbers(len: usize) -> Vec<f32> {
    (0..len).map(|at| (at % 7) as f32 - 3.0).collect()
}

/// Multiplies both ways, with all that an epilogue can do. `flipped` says that the plan is of `a`'s transpose.
fn check_plan<B: Backend>(backend: &B, plan: &Plan<f32, B>, a: &Arrays, flipped: bool) {
    for (width, is_transposed) in [(1, false), (1, true), (9, false), (9, true)] {
        let shape = if is_transposed { plan.shape().transposed() } else { plan.shape() };
        let [x, old, bias] =
            [shape.cols() * width, shape.rows() * width, shape.rows()].map(numbers);
        let mut expected = a.times(&x, width, is_transposed != flipped);
        for (at, y) in expected.iter_mut().enumerate() {
            *y = (2.0 * *y + 3.0 * old[at] + bias[at / width]).max(0.0);
        }
        let [x, mut y, bias] = [x, old, bias].map(|own| backend.upload(&own).unwrap());
        let x = DenseRef::new(&x, DenseLayout::row_major(shape.cols(), width)).unwrap();
        let mut view = DenseMut::new(&mut y, DenseLayout::row_major(shape.rows(), width)).unwrap();
        let product = Product::new(&x, &mut view).with_alpha(2.0).with_beta(3.0);
        let product = product.with_bias(&bias).with_activation(Activation::Relu);
        plan.multiply(if is_transposed { product.with_transposed_a() } else { product }).unwrap();
        assert_eq!(backend.download(&y).unwrap(), expected, "{width} {is_transposed} {flipped}");
    }
}

fn plans_in_bands<B: Backend>(backend: &B) {
    for (is_by_columns, transpose) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut a = Arrays::new(60, 45, 1);
        let options = PlanOptions::new()
            .transpose(transpose)
            .changing_values(true)
            .expected_transposed_runs(1);
        let mut plan = match is_by_columns {
            true => Plan::new(backend, a.view().transposed(), options),
            false => Plan::new(backend, a.view(), options),
        }
        .unwrap();
        assert!(plan.decision().to_string().contains("bands"), "{}", plan.decision());
        check_plan(backend, &plan, &a, is_by_columns != transpose);

        a.values.reverse();
        assert!(plan.set_values(&backend.upload(&a.values[1..]).unwrap()).is_err());
        plan.set_values(&backend.upload(&a.values).unwrap()).unwrap();
        check_plan(backend, &plan, &a, is_by_columns != transpose);
    }
}

#[test]
fn a_plan_in_bands_multiplies_and_takes_new_values() {
    plans_in_bands(&Cpu::new());
    #[cfg(feature = "cuda")]
    plans_in_bands(&sparse_dispatch::Cuda::new(0).unwrap());
}

#[test]
fn a_plan_in_bands_reads_back_and_counts_every_band() {
    let a = Arrays::new(60, 45, 2);
    fn plan(a: impl IntoMatrix<f32>) -> Plan<f32> {
        Plan::new(&Cpu::new(), a, PlanOptions::new()).unwrap()
    }
    assert_eq!(plan(a.view()).to_csr().unwrap(), a.csr());
    assert_eq!(plan(a.view().transposed()).to_csr().unwrap(), a.csr().transposed().unwrap());
    let mut fixed = plan(a.view());
    assert!(fixed.bytes() > 4 * a.csr().nnz());
    assert!(matches!(fixed.set_values(&a.values), Err(Error::FixedBands { .. })));
}

#[test]
fn sums_across_bands_are_never_rounded_on_the_way() {
    let a = Arrays::new(60, 45, 3);
    let values = Vec::from_iter(a.values.iter().copied().map(f16::from_f32));
    let view = CsrRef::new(a.shape, &a.offsets, &a.columns, &values).unwrap();
    let (plan, x) = (Plan::new(&Cpu::new(), view, PlanOptions::new()).unwrap(), [f16::ONE; 60]);
    let (mut narrow, mut wide) = ([f16::NAN; 45], [f32::NAN; 45]);
    assert!(matches!(plan.multiply_transposed(&x, &mut narrow), Err(Error::RoundedBands { .. })));
    assert!(narrow.iter().all(|y| y.is_nan()));
    plan.multiply_transposed(&x, &mut wide).unwrap();
    assert_eq!(wide[..], a.times(&[1.0; 60], 1, true));
}

#[test]
fn borrowed_arrays_multiply_and_their_faults_are_named_before_anything_is_written() {
    let (cpu, mut a) = (Cpu::new(), Arrays::new(6000, 450, 4));
    for width in [1, 5] {
        let ([x, mut y], layout) =
            ([450, 6000].map(|len| numbers(len * width)), DenseLayout::row_major);
        let mut view = DenseMut::new(&mut y, layout(6000, width)).unwrap();
        let product = |x, rows| DenseRef::new(x, layout(rows, width)).unwrap();
        multiply(&cpu, &a.view(), Product::new(&product(&x, 450), &mut view)).unwrap();
        assert_eq!(y, a.times(&x, width, false));

        let (x, mut y) = (numbers(6000 * width), vec![f32::NAN; 450 * width]);
        let (input, mut view) = (
            DenseRef::new(&x, layout(6000, width)).unwrap(),
            DenseMut::new(&mut y, layout(450, width)).unwrap(),
        );
        multiply(&cpu, &a.view().transposed(), Product::new(&input, &mut view)).unwrap();
        assert_eq!(y, a.times(&x, width, true));
    }
    let refusal = |a: &Arrays| {
        let mut y = [7.0_f32; 6000];
        let error = multiply(&cpu, &a.view(), Product::new(&[1.0; 450], &mut y)).unwrap_err();
        assert_eq!(y, [7.0; 6000]);
        let planning = Plan::new(&cpu, a.view(), PlanOptions::new()).unwrap_err();
        assert_eq!(error.to_string(), planning.to_string());
        error.to_string()
    };
    *a.columns.last_mut().unwrap() = 450;
    assert!(refusal(&a).contains("(5999, 450)"), "{}", refusal(&a));
    a.offsets[5000] = -1;
    assert!(refusal(&a).contains("-1"), "{}", refusal(&a));
}

#[test]
fn sparse_products_take_and_give_wide_offsets() {
    let (cpu, a, b) = (Cpu::new(), Arrays::new(70, 50, 5), Arrays::new(50, 80, 6));
    let check = |found: LargeCsr<f32>, terms: &mut dyn Iterator<Item = (usize, usize, f32)>| {
        assert!(found.nnz() > LIMIT);
        let expected = Coo::from_triplets(found.shape(), terms).unwrap().to_csr().unwrap();
        assert_eq!(Csr::try_from(found).unwrap(), expected);
    };
    let terms = |left: Vec<(usize, usize, f32)>, right: &Arrays| {
        let right = Vec::from_iter(right.triplets());
        let pairs = left.into_iter().flat_map(|left| right.iter().map(move |right| (left, *right)));
        let pairs = pairs.filter(|(left, right)| left.1 == right.0);
        Vec::from_iter(pairs.map(|(left, right)| (left.0, right.1, left.2 * right.2))).into_iter()
    };
    let product = large::multiply_sparse(&cpu, &a.view(), &b.view()).unwrap();
    check(product.clone(), &mut terms(a.triplets().collect(), &b));
    let flipped = || a.triplets().map(|(row, col, value)| (col, row, value)).collect();
    let square = large::multiply_sparse(&cpu, &a.view().transposed(), &a.view()).unwrap();
    check(square, &mut terms(flipped(), &a));
    check(large::gram(&cpu, &a.view()).unwrap(), &mut terms(flipped(), &a));
    let sum = large::add(&cpu, 2.0, &a.view(), 1.0, &a.view()).unwrap();
    check(sum, &mut a.triplets().map(|(row, col, value)| (row, col, 3.0 * value)));

    let top = large::multiply_top(&cpu, &a.view(), &b.view(), 4, None).unwrap();
    for row in 0..70 {
        let [mut kept, mut all] = [&top, &product].map(|matrix| matrix.row(row).1.to_vec());
        [&mut kept, &mut all].into_iter().for_each(|own| own.sort_by(|a, b| b.total_cmp(a)));
        assert_eq!(kept, all[..all.len().min(4)]);
    }
}

#[test]
fn files_are_read_in_bands_and_in_parts() {
    let (a, folder) = (Arrays::new(60, 60, 7), tempfile::tempdir().unwrap());
    let path = |name| folder.path().join(name);
    write_npz(path("a.npz"), &a.csr()).unwrap();
    write_matrix_market(path("a.mtx"), &a.csr()).unwrap();
    let lines = |keep: fn(usize, usize) -> bool, origin| {
        let kept = a.triplets().filter(|own| keep(own.0, own.1));
        Vec::from_iter(
            kept.map(|(row, col, value)| format!("{} {} {value}\n", row + origin, col + origin)),
        )
    };
    let lower = lines(|row, col| row >= col, 1);
    let header =
        format!("%%MatrixMarket matrix coordinate real symmetric\n60 60 {}\n", lower.len());
    fs::write(path("symmetric.mtx"), header + &lower.concat()).unwrap();
    fs::write(path("a.edges"), lines(|_, _| true, 0).concat()).unwrap();

    for name in ["a.npz", "a.mtx", "symmetric.mtx", "a.edges"] {
        let source = Source::new(path(name)).unwrap();
        let whole = source.read_csr::<f32>().unwrap();
        assert!(whole.nnz() > 3 * LIMIT);
        assert_eq!(source.read_large::<f32>().unwrap(), whole.clone().into(), "{name}");
        for count in [1, 3, 100] {
            let parts = source.divide_rows(count).unwrap();
            assert_eq!((parts.len(), parts[0].start, parts[count - 1].end), (count, 0, 60));
            assert!(parts.windows(2).all(|pair| pair[0].end == pair[1].start));
            for rows in parts {
                assert_eq!(
                    source.read_rows::<f32>(rows.clone()).unwrap(),
                    whole.slice_rows(rows).unwrap()
                );
            }
        }
        assert!(source.read_rows::<f32>(50..61).is_err());
    }
}

#[test]
fn a_part_of_an_ambiguous_edge_list_is_refused_as_the_whole_is() {
    let folder = tempfile::tempdir().unwrap();
    let read = |text: &str| {
        fs::write(folder.path().join("a.edges"), format!("# Undirected graph\n{text}")).unwrap();
        Source::new(folder.path().join("a.edges")).unwrap().read_rows::<f32>(0..2)
    };
    assert!(read("0 1\n1 0\n2 3\n").unwrap_err().to_string().contains("only some pairs"));
    assert_eq!(read("0 1\n1 0\n2 3\n3 2\n").unwrap(), read("0 1\n2 3\n").unwrap());
}

#[test]
fn bands_keep_groups_whole_and_change_together() {
    set_small_limit(LIMIT);
    // By columns: of each four, the first two are full.
    let offsets = Vec::from_iter((0..=64_u32).map(|col| 7 * (col / 4 * 2 + (col % 4).min(2))));
    let (rows, ones) = (Vec::from_iter((0..224_u32).map(|at| at % 7)), [1.0_f32; 224]);
    let a = CsrRef::new((64, 7), &offsets, &rows, &ones).unwrap().transposed();
    let (plan, mut y) =
        (Plan::new(&Cpu::new(), a, PlanOptions::new().format(Format::TwoFour)), [0.0_f32; 7]);
    plan.unwrap().spmv(&ones[..64], &mut y).unwrap();
    assert_eq!(y, [32.0; 7]);

    // Each row has one column twice.
    let (offsets, mut values) = (Vec::from_iter((0..=100_u32).map(|row| 2 * row)), [1_i8; 200]);
    let a = CsrRef::new((100, 1), &offsets, &[0_u32; 200], &values).unwrap();
    let options = PlanOptions::new().changing_values(true);
    let mut plan: Plan<i8, Cpu, f32> = Plan::mixed(&Cpu::new(), a, options).unwrap();
    values.fill(2);
    values[..2].fill(100);
    assert!(plan.set_values(&values).is_err());
    assert_eq!(plan.to_csr().unwrap().values(), [2; 100]);
}
