//! Single CPU kernels: `cargo bench -p sparse-benches -- [FILTER]`.

use std::sync::Arc;

use criterion::{Criterion, Throughput};
use sparse_benches::inputs::{Operands, random};
use sparse_dispatch::{Cpu, Csr, Element, MatrixLayout, Plan, PlanOptions};
use sparse_io::Generator;

const FAMILIES: [&str; 4] = ["poisson3d:32", "fem:12", "powerlaw:50000", "longrows:50000"];

fn generate<T: Element>(spec: &str) -> Arc<Csr<T>> {
    Arc::new(spec.parse::<Generator>().unwrap().generate().unwrap())
}

fn every_kernel<T: Element>(criterion: &mut Criterion, width: usize) {
    let mut group = criterion.benchmark_group(format!("width-{width}/{}", T::DTYPE));
    for spec in FAMILIES {
        let a = generate::<T>(spec);
        let operands = Operands::<T>::new(a.shape(), width, MatrixLayout::RowMajor);
        let mut y = operands.blank_y::<T>();
        group.throughput(Throughput::Elements(a.nnz() as u64));
        for kernel in ["csr-simd", "csr-wide", "sell-8"] {
            let options = PlanOptions::new().kernel(kernel);
            let plan = Plan::new(&Cpu::new(), Arc::clone(&a), options).unwrap();
            let name = format!("{spec}/{kernel}");
            group.bench_function(name, |bencher| bencher.iter(|| operands.multiply(&plan, &mut y)));
        }
    }
}

/// Small products on one thread, on our pool, and on rayon's, which a call from inside it uses.
fn threads(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("threads");
    for spec in ["random:500", "random:1000", "random:2000", "random:8000"] {
        let a = generate::<f64>(spec);
        let (x, mut y) = (random::<f64>(a.shape().cols()), vec![0.0; a.shape().rows()]);
        let plan = |cpu| Plan::new(&cpu, Arc::clone(&a), PlanOptions::new()).unwrap();
        let (serial, threaded) = (plan(Cpu::new().with_threads(1).unwrap()), plan(Cpu::new()));
        group.bench_function(format!("{spec}/one"), |bencher| {
            bencher.iter(|| serial.spmv(&x, &mut y).unwrap());
        });
        group.bench_function(format!("{spec}/ours"), |bencher| {
            bencher.iter(|| threaded.spmv(&x, &mut y).unwrap());
        });
        group.bench_function(format!("{spec}/rayon"), |bencher| {
            bencher.iter(|| rayon::scope(|_| threaded.spmv(&x, &mut y).unwrap()));
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    every_kernel::<f64>(&mut criterion, 1);
    every_kernel::<f32>(&mut criterion, 1);
    every_kernel::<f32>(&mut criterion, 32);
    threads(&mut criterion);
    criterion.final_summary();
}
