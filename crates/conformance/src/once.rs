//! Single products on borrowed arrays, of each index type and orientation.

use anyhow::{Context, Result};
use fastrand::Rng;
use sparse_dispatch::{
    Cpu, CscRef, CsrRef, Element, Format, Shape, SparseIndex, bf16, f16, multiply,
};

use crate::Scale;
use crate::changing::listed;
use crate::operands::{Arrangement, Operand, Operands};
use crate::patterns;
use crate::properties::small_integer;
use crate::subject::check_exact;

/// Checks [`multiply`] on unsorted arrays with duplicates.
///
/// # Errors
/// Names the check and the first wrong result.
pub fn check_single_products(cpu: &Cpu, scale: Scale) -> Result<()> {
    let check = || {
        products::<f64, usize, usize>(cpu, scale)?;
        products::<f32, i32, i32>(cpu, scale)?;
        products::<f32, u32, i64>(cpu, scale)?;
        products::<f16, i64, u32>(cpu, scale)?;
        products::<bf16, u64, isize>(cpu, scale)
    };
    check().with_context(|| format!("a single product on {cpu:?}"))
}

fn products<T: Element, O, I>(cpu: &Cpu, scale: Scale) -> Result<()>
where
    O: SparseIndex + TryFrom<usize>,
    I: SparseIndex + TryFrom<usize>,
{
    fn narrowed<N: TryFrom<usize>>(number: usize) -> N {
        N::try_from(number).ok().expect("the patterns are small")
    }
    let random = &mut Rng::with_seed(T::DTYPE as u64);
    for pattern in patterns::all(Format::Csr, scale, random) {
        let list = listed(&pattern.with_values::<T>(|| small_integer(random)), random)?;
        let (a, shape) = (list.to_csr()?, list.shape());
        for by_columns in [false, true] {
            let lane = |&(row, col, _): &(usize, usize, T)| {
                if by_columns { (col, row) } else { (row, col) }
            };
            let mut entries: Vec<_> = list.triplets().collect();
            entries.sort_by_key(|entry| lane(entry).0);
            let lanes = 0..=if by_columns { shape.cols() } else { shape.rows() };
            let start = |first| narrowed(entries.partition_point(|entry| lane(entry).0 < first));
            let offsets: Vec<O> = lanes.map(start).collect();
            let indices: Vec<I> = entries.iter().map(|entry| narrowed(lane(entry).1)).collect();
            let values: Vec<_> = entries.iter().map(|entry| entry.2).collect();
            for &width in if pattern.is_small() { &[0, 1, 2, 3, 19, 64][..] } else { &[1, 8] } {
                let is_transposed = random.bool();
                let applied = if is_transposed { shape.transposed() } else { shape };
                let arrangement = Arrangement::random(random);
                let x = Operand::new(Shape::new(applied.cols(), width), arrangement, || {
                    small_integer(random)
                });
                let operands = Operands::<T>::random(random, applied.rows(), x, small_integer);
                let operands = if is_transposed { operands.transposing() } else { operands };
                let y = operands.run(cpu, |product| {
                    Ok(match by_columns {
                        true => multiply(
                            cpu,
                            &CscRef::new(shape, &offsets, &indices, &values)?,
                            product,
                        ),
                        false => multiply(
                            cpu,
                            &CsrRef::new(shape, &offsets, &indices, &values)?,
                            product,
                        ),
                    }?)
                });
                y.and_then(|y| check_exact(&y, &a, &operands)).with_context(|| {
                    format!("{} on {:?}, by columns: {by_columns}", T::DTYPE, pattern.name)
                })?;
            }
        }
    }
    Ok(())
}
