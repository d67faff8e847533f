//! Starts itself on 1 to 4 ranks, which multiply together. Each knows the whole matrix, and so the answer.

use std::env;
use std::process::Command;

use sparse_dispatch::{
    Complex, Coo, Cpu, Csr, CsrRef, DenseLayout, DenseMut, DenseRef, Field, PlanOptions,
};
use sparse_io::{Source, write_matrix_market, write_npz};
use sparse_mpi::mpi::topology::SimpleCommunicator as Ranks;
use sparse_mpi::mpi::traits::Communicator;
use sparse_mpi::mpi::{self, Threading};
use sparse_mpi::{DistributedPlan, Error, Staging, agree, rank_on_host, read_rows};

const FOLDER_VARIABLE: &str = "SPARSE_RANKS_FOLDER";

fn main() {
    let Some(folder) = env::var_os(FOLDER_VARIABLE) else { return launch() };
    let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).unwrap();
    // Unwinding would wait for the other ranks to finish.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::abort()
    }));
    let world = &universe.world();
    assert_eq!(rank_on_host(world), world.rank() as usize);
    files_are_divided_by_entries(world, folder.as_ref());
    ranks_share_the_cores(world);
    check(world, &Cpu::new());
    #[cfg(feature = "cuda")]
    {
        let cuda = sparse_dispatch::Cuda::new(0).unwrap();
        check(world, &cuda);
        one_gpu_without_a_transposed_copy_stops_every_rank(world, &cuda);
    }
}

fn launch() {
    let folder = tempfile::tempdir().unwrap();
    let a = Source::new("powerlaw:400").unwrap().read_csr::<f64>().unwrap();
    write_matrix_market(folder.path().join("a.mtx"), &a).unwrap();
    write_npz(folder.path().join("a.npz"), &a).unwrap();
    for ranks in ["1", "2", "3", "4"] {
        let mut mpiexec = Command::new("mpiexec");
        mpiexec.args(["-n", ranks]).arg(env::current_exe().unwrap());
        // A hang becomes a failure.
        mpiexec.env(FOLDER_VARIABLE, folder.path()).env("MPIEXEC_TIMEOUT", "600");
        assert!(mpiexec.status().expect("mpiexec is installed").success(), "on {ranks} ranks");
        println!("{ranks} ranks: ok");
    }
}

fn check<B: Staging>(world: &Ranks, backend: &B) {
    for seed in 0..6 {
        products_are_exact::<f64, B>(world, backend, seed);
    }
    products_are_exact::<f32, B>(world, backend, 6);
    products_are_exact::<Complex<f64>, B>(world, backend, 7);
    the_bits_repeat(world, backend);
    errors_reach_every_rank(world, backend);
}

/// Small integers, which sum exactly in any order.
fn integers<T: Field>(random: &mut fastrand::Rng, len: usize) -> Vec<T> {
    let mut part = |is_there: bool| if is_there { random.i8(-4..5).into() } else { 0.0 };
    (0..len).map(|_| T::from_parts([part(true), part(T::DTYPE.is_complex())])).collect()
}

/// Where each rank's share starts. Some have none.
fn random_edges(random: &mut fastrand::Rng, world: &Ranks, len: usize) -> Vec<usize> {
    let mut edges = vec![0, len];
    edges.extend((1..world.size()).map(|_| random.usize(..=len * 5 / 4).min(len)));
    edges.sort();
    edges
}

fn products_are_exact<T: Field, B: Staging>(world: &Ranks, backend: &B, seed: u64) {
    let (random, rank) = (&mut fastrand::Rng::with_seed(seed), world.rank() as usize);
    // One is diagonal, so that no rank has a neighbour, and one is empty.
    let (rows, cols, per_row) =
        [(90, 90, 6), (70, 41, 5), (33, 120, 9), (50, 50, 1), (3, 3, 2), (0, 0, 0)]
            [seed as usize % 6];
    let mut col = |at: usize| if per_row == 1 { at } else { random.usize(..cols) };
    let columns = Vec::from_iter((0..rows * per_row).map(&mut col));
    let mut values = integers::<T>(random, columns.len());
    let (row_edges, column_edges) =
        (random_edges(random, world, rows), random_edges(random, world, cols));

    let own = row_edges[rank]..row_edges[rank + 1];
    let entries = own.start * per_row..own.end * per_row;
    let offsets = Vec::from_iter((0..=own.len()).map(|row| row * per_row));
    let view = CsrRef::new(
        (own.len(), cols),
        &offsets,
        &columns[entries.clone()],
        &values[entries.clone()],
    );
    let options = PlanOptions::new().changing_values(true).expected_transposed_runs(1);
    let mut plan = match seed % 6 {
        2 => {
            let held = column_edges[rank + 1] - column_edges[rank];
            DistributedPlan::with_columns(world, backend, view.unwrap(), held, options)
        }
        _ => DistributedPlan::new(world, backend, view.unwrap(), options),
    }
    .unwrap();
    assert_eq!((plan.shape(), plan.rows()), ((rows, cols).into(), own.clone()));
    assert!(rows != cols || plan.columns() == own);
    let mut halo = columns[entries.clone()].to_vec();
    halo.retain(|col| !plan.columns().contains(col));
    halo.sort();
    halo.dedup();
    assert_eq!(plan.traffic().received_bytes, halo.len() * size_of::<T>());

    for (form, width) in [("A", 1), ("A", 5), ("T", 1), ("H", 3), ("A", 0), ("A", 2)] {
        let (inputs, outputs) = (plan.columns(), plan.rows());
        let (inputs, outputs) = if form == "A" { (inputs, outputs) } else { (outputs, inputs) };
        let x = integers::<T>(random, rows.max(cols) * width);
        let mut expected = vec![T::zero(); x.len()];
        for (at, (&col, &value)) in columns.iter().zip(&values).enumerate() {
            let (to, from) = if form == "A" { (at / per_row, col) } else { (col, at / per_row) };
            let value = if form == "H" { value.conjugate() } else { value };
            (0..width).for_each(|k| expected[to * width + k] += value * x[from * width + k]);
        }
        // X lies by rows, and Y by columns.
        let x = backend.upload(&x[inputs.start * width..inputs.end * width]).unwrap();
        let mut y = backend.upload(&vec![T::from_f64(f64::NAN); outputs.len() * width]).unwrap();
        let x = DenseRef::new(&x, DenseLayout::row_major(inputs.len(), width)).unwrap();
        let mut view = DenseMut::new(&mut y, DenseLayout::col_major(outputs.len(), width)).unwrap();
        match (form, width) {
            ("A", 1) => plan.spmv(&x, &mut view),
            ("A", _) => plan.spmm(&x, &mut view),
            ("T", _) => plan.multiply_transposed(&x, &mut view),
            _ => plan.multiply_adjoint(&x, &mut view),
        }
        .unwrap();
        let expected = (0..width)
            .flat_map(|k| outputs.clone().map(move |row| row * width + k))
            .map(|at| expected[at]);
        assert_eq!(
            backend.download(&y).unwrap(),
            Vec::from_iter(expected),
            "{seed} {form} {width}"
        );

        values = integers(random, values.len());
        plan.set_values(&values[entries.clone()]).unwrap();
    }
}

fn the_bits_repeat<B: Staging>(world: &Ranks, backend: &B) {
    let own = read_rows::<f32>(world, &Source::new("powerlaw:300").unwrap()).unwrap();
    let run = || {
        let options = PlanOptions::new().expected_transposed_runs(1);
        let mut plan = DistributedPlan::new(world, backend, own.view(), options).unwrap();
        let x = backend.upload(&Vec::from_iter(plan.rows().map(|row| (row as f32).sin()))).unwrap();
        let [mut y, mut z] = [(); 2].map(|()| backend.zeros::<f32>(plan.rows().len()).unwrap());
        plan.spmv(&x, &mut y).unwrap();
        plan.multiply_transposed(&y, &mut z).unwrap();
        Vec::from_iter(backend.download(&z).unwrap().into_iter().map(f32::to_bits))
    };
    assert_eq!(run(), run());
}

/// Each rank has one row, whose one entry lies in the next rank's column.
fn ring(world: &Ranks) -> Csr<f64> {
    let (rank, count) = (world.rank() as usize, world.size() as usize);
    Coo::from_triplets((1, count), [(0, (rank + 1) % count, 2.0)]).unwrap().to_csr().unwrap()
}

fn errors_reach_every_rank<B: Staging>(world: &Ranks, backend: &B) {
    let (count, last) = (world.size() as usize, world.size() as usize - 1);
    let is_last = world.rank() as usize == last;
    let says = |error: Error, text: &str| assert!(error.to_string().contains(text), "{error}");
    let blames_last = |error: Error, text: &str| {
        assert!(matches!(error, Error::Rank { rank, .. } if rank == last), "{error}");
        says(error, text);
    };
    let plan = |cols: usize, col: usize, options| {
        let columns = [col];
        let view = CsrRef::new((1, cols), &[0, 1], &columns, &[1.0]).unwrap();
        DistributedPlan::new(world, backend, view, options)
    };
    let plain = PlanOptions::new;
    blames_last(
        agree(world, if is_last { Err("no disk") } else { Ok(()) }).unwrap_err(),
        "no disk",
    );
    blames_last(plan(count, if is_last { 77 } else { 0 }, plain()).unwrap_err(), "(0, 77)");
    blames_last(plan(count, 0, plain().transpose(is_last)).unwrap_err(), "multiply_transposed");
    let options = if is_last { plain().kernel("no such") } else { plain() };
    blames_last(plan(count, 0, options).unwrap_err(), "no such");
    let a = ring(world);
    says(
        DistributedPlan::with_columns(world, backend, a.view(), 2, plain()).unwrap_err(),
        "in all",
    );

    let mut good = DistributedPlan::new(world, backend, a.view(), plain()).unwrap();
    let x = backend.upload(&[world.rank().into(), 0.0]).unwrap();
    let mut y = backend.upload(&[-1.0; 2]).unwrap();
    let mut multiply = |plan: &mut DistributedPlan<f64, B>, rows, width| {
        let x = DenseRef::new(&x, DenseLayout::row_major(rows, width)).unwrap();
        let result =
            plan.spmm(&x, &mut DenseMut::new(&mut y, DenseLayout::row_major(1, width)).unwrap());
        (result, backend.download(&y).unwrap()[0])
    };
    let (result, untouched) = multiply(&mut good, 1 + usize::from(is_last), 1);
    blames_last(result.unwrap_err(), "rows");
    assert_eq!(untouched, -1.0);
    says(good.set_values(&[1.0]).unwrap_err(), "changing_values");
    if count > 1 {
        says(plan(count + usize::from(is_last), 0, plain()).unwrap_err(), "the number of columns");
        says(multiply(&mut good, 1, 1 + usize::from(is_last)).0.unwrap_err(), "the width of X");

        // X is tiny, as it repeats one element, but the halo is past any memory.
        let (rows, width) = (usize::from(is_last), 1 << 24);
        let wide = Coo::from_triplets((rows, 1 << 16), (0..rows << 16).map(|col| (0, col, 1.0)));
        let (wide, held) = (wide.unwrap().to_csr().unwrap(), usize::from(world.rank() == 0) << 16);
        let mut wide =
            DistributedPlan::with_columns(world, backend, wide.view(), held, plain()).unwrap();
        let x = DenseRef::new(&x, DenseLayout::strided(held, width, 0, 0)).unwrap();
        let mut y = backend.zeros::<f64>(rows * width).unwrap();
        let mut y = DenseMut::new(&mut y, DenseLayout::row_major(rows, width)).unwrap();
        says(wide.spmm(&x, &mut y).unwrap_err(), "allocate");
    }
    let next = f64::from((world.rank() + 1) % world.size());
    assert_eq!(multiply(&mut good, 1, 1), (Ok(()), 2.0 * next), "it works after its errors");
}

#[cfg(feature = "cuda")]
fn one_gpu_without_a_transposed_copy_stops_every_rank(world: &Ranks, cuda: &sparse_dispatch::Cuda) {
    let options = PlanOptions::new().expected_transposed_runs(world.rank() as usize);
    let mut plan = DistributedPlan::new(world, cuda, ring(world).view(), options).unwrap();
    let (x, mut y) = (cuda.zeros::<f64>(1).unwrap(), cuda.zeros::<f64>(1).unwrap());
    let error = plan.multiply_transposed(&x, &mut y).unwrap_err();
    assert!(matches!(error, Error::Rank { rank: 0, .. }), "{error}");
    plan.spmv(&x, &mut y).unwrap();
}

fn files_are_divided_by_entries(world: &Ranks, folder: &std::path::Path) {
    let whole = Source::new("powerlaw:400").unwrap().read_csr::<f64>().unwrap();
    let longest = (0..400).map(|row| whole.row(row).0.len()).max().unwrap();
    for name in [folder.join("a.mtx"), folder.join("a.npz"), "powerlaw:400".into()] {
        let own = read_rows::<f64>(world, &Source::new(&name).unwrap()).unwrap();
        let plan =
            DistributedPlan::new(world, &Cpu::new(), own.view(), PlanOptions::new()).unwrap();
        assert_eq!((plan.shape(), &own), (whole.shape(), &whole.slice_rows(plan.rows()).unwrap()));
        let share = (whole.nnz() + 400) / world.size() as usize;
        assert!((own.nnz() + own.shape().rows()).abs_diff(share) <= longest + 2, "{name:?}");
    }
    // Only the last rank lacks the file.
    let name = if world.rank() + 1 == world.size() { "missing.mtx" } else { "a.mtx" };
    let read =
        agree(world, Source::new(folder.join(name))).and_then(|own| read_rows::<f64>(world, &own));
    assert!(read.unwrap_err().to_string().contains("missing.mtx"));
}

fn ranks_share_the_cores(world: &Ranks) {
    let cpu = Cpu::new().with_threads(64).unwrap();
    let plan = DistributedPlan::new(world, &cpu, ring(world).view(), PlanOptions::new()).unwrap();
    let cores = std::thread::available_parallelism().unwrap().get();
    let share = (cores / world.size() as usize).clamp(1, 64);
    assert_eq!(plan.backend().threads(), share);
}
