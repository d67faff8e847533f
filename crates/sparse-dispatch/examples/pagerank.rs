//! Ranks the pages of a small web by power iteration.

use sparse_dispatch::{Coo, Cpu, Plan, PlanOptions, Product, Result};

const PAGES: usize = 1000;
const DAMPING: f64 = 0.85;
/// Each step shrinks the error by `DAMPING` or more.
const STEPS: usize = 200;

/// Pages link to earlier ones, so page 0 is a dead end.
fn links(page: usize) -> Vec<usize> {
    if page == 0 { Vec::new() } else { vec![page - 1, page / 2, page / 7] }
}

fn main() -> Result<()> {
    // A row lists where its page leads, so rank flows through the transpose.
    let shares = (0..PAGES).flat_map(|from| {
        let share = 1.0 / links(from).len() as f64;
        links(from).into_iter().map(move |to| (from, to, share))
    });
    let web = Coo::from_triplets((PAGES, PAGES), shares)?;
    let options = PlanOptions::new().transpose(true).expected_runs(STEPS);
    let plan = Plan::new(&Cpu::new(), web.clone(), options)?;

    // A reader who gets bored, or reaches the dead end, jumps to any page.
    let jumps = |ranks: &[f64]| (1.0 - DAMPING + DAMPING * ranks[0]) / PAGES as f64;
    let (mut ranks, mut next) = (vec![1.0 / PAGES as f64; PAGES], vec![0.0; PAGES]);
    for _ in 0..STEPS {
        next.fill(jumps(&ranks));
        plan.multiply(Product::new(&ranks, &mut next).with_alpha(DAMPING).with_beta(1.0))?;
        std::mem::swap(&mut ranks, &mut next);
    }
    println!("the first pages rank {:.4?}", &ranks[..4]);

    let mut inflow = vec![jumps(&ranks); PAGES];
    web.triplets().for_each(|(from, to, share)| inflow[to] += DAMPING * share * ranks[from]);
    assert!(ranks.iter().zip(&inflow).all(|(rank, inflow)| (rank - inflow).abs() < 1e-12));
    assert!((ranks.iter().sum::<f64>() - 1.0).abs() < 1e-12);
    Ok(())
}
