//! How each back end gets rows of an operand to the host's memory, where MPI reads them, and back.

use sparse_dispatch::{Backend, Cpu, DenseMut, DenseRef, Field, PlanOptions, Result};

/// A back end that a rank can multiply on: `Cpu`, or `Cuda` with the `cuda` feature.
pub trait Staging: private::Stage {}

impl<B: private::Stage> Staging for B {}

pub(crate) mod private {
    use super::*;

    /// Each `packed` view is row-major with no gaps, and has a row for each selected one.
    pub trait Stage: Backend {
        /// Whether it works in the host's memory. A product that has been checked then cannot fail.
        const IS_HOST: bool;

        /// Some rows of an operand, in any order and with repeats.
        type Selection<T: Field>;

        fn on_cores(&self, cores: usize) -> Result<Self>;

        fn select<T: Field>(
            &self,
            rows: Vec<u32>,
            of: usize,
            usage: &PlanOptions,
        ) -> Result<Self::Selection<T>>;

        fn gather_rows<T: Field>(
            rows: &Self::Selection<T>,
            x: DenseRef<'_, T, Self::Space>,
            packed: DenseMut<'_, T, Self::Space>,
        ) -> Result<()>;

        fn scatter_add<T: Field>(
            rows: &Self::Selection<T>,
            packed: DenseRef<'_, T, Self::Space>,
            y: DenseMut<'_, T, Self::Space>,
        ) -> Result<()>;

        /// Where the host sees a buffer. Off the host that is `copy`.
        fn on_host<'a, T: Field>(buffer: &'a mut Self::Buffer<T>, copy: &'a mut [T])
        -> &'a mut [T];

        /// Makes the start of a buffer the same in its copy.
        fn copy_out<T: Field>(&self, buffer: &Self::Buffer<T>, copy: &mut [T]) -> Result<()>;

        /// The reverse.
        fn copy_in<T: Field>(&self, copy: &[T], buffer: &mut Self::Buffer<T>) -> Result<()>;
    }
}

impl private::Stage for Cpu {
    const IS_HOST: bool = true;

    type Selection<T: Field> = Vec<u32>;

    fn on_cores(&self, cores: usize) -> Result<Self> {
        Ok(self.clone().with_threads(self.threads().min(cores))?)
    }

    fn select<T: Field>(&self, rows: Vec<u32>, _: usize, _: &PlanOptions) -> Result<Vec<u32>> {
        Ok(rows)
    }

    fn gather_rows<T: Field>(
        rows: &Vec<u32>,
        x: DenseRef<'_, T>,
        mut packed: DenseMut<'_, T>,
    ) -> Result<()> {
        let width = x.layout().cols();
        if let (1, Some(x), Some(packed)) = (width, x.column_slice(0), packed.column_slice_mut(0)) {
            packed.iter_mut().zip(rows).for_each(|(own, &row)| *own = x[row as usize]);
            return Ok(());
        }
        let mut packed = packed.transposed();
        for (place, &row) in rows.iter().enumerate() {
            for (col, own) in packed.column_slice_mut(place).into_iter().flatten().enumerate() {
                *own = *x.get(row as usize, col).expect("X was checked");
            }
        }
        Ok(())
    }

    fn scatter_add<T: Field>(
        rows: &Vec<u32>,
        packed: DenseRef<'_, T>,
        mut y: DenseMut<'_, T>,
    ) -> Result<()> {
        let width = y.layout().cols();
        if let (1, Some(packed), Some(y)) = (width, packed.column_slice(0), y.column_slice_mut(0)) {
            packed.iter().zip(rows).for_each(|(&own, &row)| y[row as usize] += own);
            return Ok(());
        }
        let packed = packed.transposed();
        for (place, &row) in rows.iter().enumerate() {
            for (col, &own) in packed.column_slice(place).into_iter().flatten().enumerate() {
                *y.get_mut(row as usize, col).expect("Y was checked") += own;
            }
        }
        Ok(())
    }

    fn on_host<'a, T: Field>(buffer: &'a mut Vec<T>, _: &'a mut [T]) -> &'a mut [T] {
        buffer
    }

    fn copy_out<T: Field>(&self, _: &Vec<T>, _: &mut [T]) -> Result<()> {
        Ok(())
    }

    fn copy_in<T: Field>(&self, _: &[T], _: &mut Vec<T>) -> Result<()> {
        Ok(())
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use sparse_dispatch::sparse_format::backend::zeroed;
    use sparse_dispatch::{Csr, Cuda, Device, DeviceBuffer, Element, Plan, Product};

    use super::*;

    impl private::Stage for Cuda {
        const IS_HOST: bool = false;

        /// A matrix with a one in each row.
        type Selection<T: Field> = Plan<T::Part, Cuda, T>;

        fn on_cores(&self, _: usize) -> Result<Self> {
            Ok(self.clone())
        }

        fn select<T: Field>(
            &self,
            rows: Vec<u32>,
            of: usize,
            usage: &PlanOptions,
        ) -> Result<Self::Selection<T>> {
            let (mut offsets, mut ones) = (zeroed(rows.len() + 1)?, zeroed(rows.len())?);
            offsets.iter_mut().zip(0..).for_each(|(offset, row)| *offset = row);
            ones.fill(T::Part::from_f64(1.0));
            let matrix = Csr::new((rows.len(), of), offsets, rows, ones)?;
            // Each product gathers by one selection and scatters by the other.
            Plan::mixed(self, matrix, usage.clone().expected_transposed_runs(usize::MAX))
        }

        fn gather_rows<T: Field>(
            rows: &Self::Selection<T>,
            x: DenseRef<'_, T, Device>,
            mut packed: DenseMut<'_, T, Device>,
        ) -> Result<()> {
            rows.spmm(&x, &mut packed)
        }

        fn scatter_add<T: Field>(
            rows: &Self::Selection<T>,
            packed: DenseRef<'_, T, Device>,
            mut y: DenseMut<'_, T, Device>,
        ) -> Result<()> {
            rows.multiply(Product::new(&packed, &mut y).with_transposed_a().with_beta(T::one()))
        }

        fn on_host<'a, T: Field>(_: &'a mut DeviceBuffer<T>, copy: &'a mut [T]) -> &'a mut [T] {
            copy
        }

        fn copy_out<T: Field>(&self, buffer: &DeviceBuffer<T>, copy: &mut [T]) -> Result<()> {
            Ok(self.download_into(buffer, copy)?)
        }

        fn copy_in<T: Field>(&self, copy: &[T], buffer: &mut DeviceBuffer<T>) -> Result<()> {
            Ok(self.upload_into(copy, buffer)?)
        }
    }
}
