//! Waves from a point source in a lossy square: a complex system, solved by BiCGSTAB with ILU(0).
//!
//! `cargo run --release -p sparse-dispatch --features complex --example helmholtz -- 300`

use std::time::Instant;

use sparse_dispatch::{Complex, Coo, Cpu, Plan, PlanOptions, Preconditioner, Result, Shift};

type Number = Complex<f64>;

fn main() -> Result<()> {
    let side: usize = std::env::args().nth(1).and_then(|side| side.parse().ok()).unwrap_or(30);
    let (cpu, size) = (Cpu::new(), side * side);
    let mut a = Coo::empty((size, size))?;
    (0..size).try_for_each(|node| a.push(node, node, Number::from(4.0)))?;
    for node in 0..size {
        for (next, is_inside) in
            [(node + 1, (node + 1) % side > 0), (node + side, node + side < size)]
        {
            if is_inside {
                a.push(node, next, Number::from(-1.0))?;
                a.push(next, node, Number::from(-1.0))?;
            }
        }
    }
    let mut plan = Plan::new(&cpu, &a, PlanOptions::new().changing_values(true))?;
    let mut factors = Preconditioner::ilu0(&cpu, &a, Shift::None)?;
    println!("product: {}\nsolves:  {}", plan.decision(), factors.decision());

    let mut source = vec![Number::default(); size];
    source[side / 2 * side + side / 2] = 1.0.into();
    // Only the diagonal changes with the frequency, so both plans are kept.
    for wavenumber in [0.2, 0.4, 0.6_f64] {
        let start = Instant::now();
        a.values_mut()[..size].fill(4.0 - wavenumber.powi(2) * Number::new(1.0, 0.5));
        plan.set_values(a.values())?;
        factors.refactor(a.values(), Shift::None)?;
        let (field, steps) = solve(&plan, &factors, &source)?;
        let mut back = vec![Number::default(); size];
        plan.spmv(&field, &mut back)?;
        assert!(back.iter().zip(&source).all(|(back, own)| (back - own).l1_norm() < 1e-7));
        println!("wavenumber {wavenumber}: {steps} steps in {:.1?}", start.elapsed());
    }
    Ok(())
}

fn solve(
    a: &Plan<Number>,
    m: &Preconditioner<Number>,
    b: &[Number],
) -> Result<(Vec<Number>, usize)> {
    let dot = |left: &[Number], right: &[Number]| {
        left.iter().zip(right).map(|(l, r)| l.conj() * r).sum::<Number>()
    };
    let add = |to: &mut [Number], by: Number, own: &[Number]| {
        to.iter_mut().zip(own).for_each(|(to, own)| *to += by * own)
    };
    let [mut x, mut z, mut v, mut t] = [(); 4].map(|()| vec![Number::default(); b.len()]);
    // A point source makes a poor shadow residual.
    let shadow = Vec::from_iter((0..b.len()).map(|at| Number::new((at as f64).cos(), 1.0)));
    let (mut r, mut p, mut rho, mut steps) = (b.to_vec(), b.to_vec(), dot(&shadow, b), 0);
    while dot(&r, &r).re > 1e-16 && steps < 1000 {
        m.solve(&p, &mut z)?;
        a.spmv(&z, &mut v)?;
        let alpha = rho / dot(&shadow, &v);
        add(&mut x, alpha, &z);
        add(&mut r, -alpha, &v);
        m.solve(&r, &mut z)?;
        a.spmv(&z, &mut t)?;
        let omega = dot(&t, &r) / dot(&t, &t);
        add(&mut x, omega, &z);
        add(&mut r, -omega, &t);
        let next = dot(&shadow, &r);
        let beta = next / rho * alpha / omega;
        p.iter_mut().zip(&r).zip(&v).for_each(|((p, r), v)| *p = r + beta * (*p - omega * v));
        (rho, steps) = (next, steps + 1);
    }
    Ok((x, steps))
}
