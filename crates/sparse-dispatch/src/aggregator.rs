//! Aggregations, and products with one call's values, planned once for a pattern.

use sparse_format::assembly::Given;
use sparse_format::backend::{PackedRows, check_vector};
use sparse_format::{Aggregation, Element, Format, Product, Reduction, Shape};
use tile_layout::AsDense;

use crate::matrix::value_order;
use crate::workspace::Spares;
use crate::{Backend, Cpu, Error, IntoMatrix, Result};

/// Reduces each row's terms by sum, mean, maximum or minimum, with the matrix's own values or with
/// those of one call. That is how a graph network gathers its neighbours, and attends over its edges.
///
/// Like a [`Plan`](crate::Plan), it runs through `&self` and gives the same bits every time.
///
/// ```
/// use sparse_dispatch::{Aggregation, Aggregator, Coo, Cpu, Product, Reduction};
///
/// let edges = Coo::from_triplets((2, 3), [(0, 2, 1.0), (0, 0, 1.0)])?;
/// let graph = Aggregator::new(&Cpu::new(), edges)?;
/// let (x, mut y, mut argmax) = ([4.0, 9.0, 6.0], [0.0; 2], [0; 2]);
///
/// let largest = Aggregation::new(Reduction::Max, Product::new(&x, &mut y));
/// graph.aggregate(largest.with_argmax(&mut argmax))?;
/// assert_eq!((y, argmax), ([6.0, 0.0], [2, -1]));
///
/// graph.multiply(&[0.5, 0.25], Product::new(&x, &mut y))?; // A value for each edge, as listed.
/// assert_eq!(y, [4.0, 0.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
pub struct Aggregator<T: Element, B: Backend = Cpu> {
    backend: B,
    rows: PackedRows<T, B>,
    values: CallValues<B>,
    /// Each has room for one call's sorted values, if those need any.
    spares: Spares<(B::Scratch, B::Buffer<T>)>,
}

/// What is done with the values of one call.
enum CallValues<B: Backend> {
    Used,
    Sorted { count: usize, map: B::ValueMap },
    Refused(Format),
}

impl<T: Element, B: Backend> Aggregator<T, B> {
    /// Keeps the matrix as CSR, with duplicates summed.
    ///
    /// # Errors
    /// If `T` is not a float of 16 bits or more, or memory runs out.
    pub fn new(backend: &B, matrix: impl IntoMatrix<T>) -> Result<Self> {
        let Given { matrix, order } = matrix.into_given(true)?;
        let rows = PackedRows::new(backend, &matrix).map_err(Into::into)?;
        let values = match value_order(matrix.format(), order) {
            Err(format) => CallValues::Refused(format),
            Ok(Some(map)) => CallValues::Sorted { count: map.count, map: backend.value_map(&map)? },
            Ok(None) => CallValues::Used,
        };
        let spares = Spares::new(None, |(scratch, _)| B::scratch_footprint(scratch));
        Ok(Self { backend: backend.clone(), rows, values, spares })
    }

    /// The shape of the matrix.
    pub fn shape(&self) -> Shape {
        self.rows.shape()
    }

    /// The product of the pattern with these values: a sum [with values](Aggregation::with_values).
    ///
    /// # Errors
    /// As [`aggregate`](Self::aggregate).
    pub fn multiply<'a>(
        &self,
        values: &'a (impl AsDense<T, B::Space> + ?Sized),
        product: Product<'a, T, B::Space>,
    ) -> Result<()> {
        self.aggregate(Aggregation::new(Reduction::Sum, product).with_values(values))
    }

    /// Computes Y, and the argmax if that is asked for. On CUDA it returns once the work is queued.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, memory runs out, or the device fails. Also if it is given
    /// values for a matrix that came in blocks or packed, since those have two likely orders.
    pub fn aggregate(&self, mut aggregation: Aggregation<'_, T, B::Space>) -> Result<()> {
        let (width, nnz) = (aggregation.product.width(), self.rows.nnz());
        let unsorted = match (&self.values, aggregation.values) {
            (&CallValues::Refused(format), Some(_)) => {
                return Err(Error::AmbiguousPackedOrder { format });
            }
            (CallValues::Sorted { count, map }, Some(values)) => {
                check_vector("values", *count, values.layout())?;
                aggregation.values.take().map(|values| (values, map))
            }
            _ => None,
        };
        let make = |aggregation: &Aggregation<'_, T, B::Space>| {
            aggregation.check(self.shape(), nnz)?;
            let room = if matches!(self.values, CallValues::Sorted { .. }) { nnz } else { 0 };
            Ok((self.rows.scratch(width).map_err(Into::into)?, self.backend.zeros(room)?))
        };
        let fits = |(scratch, _): &_| self.rows.fits(scratch, width);
        self.spares.lend(fits, (aggregation, [width, 0]), make, |aggregation, (scratch, sorted)| {
            let aggregation = match unsorted {
                Some((values, map)) => {
                    self.backend.gather(values, map, sorted)?;
                    aggregation.with_values(&*sorted)
                }
                None => aggregation,
            };
            self.rows.aggregate(aggregation, scratch).map_err(Into::into)
        })
    }
}

impl<T: Element, B: Backend> std::fmt::Debug for Aggregator<T, B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Aggregator").field("shape", &self.shape()).finish_non_exhaustive()
    }
}
