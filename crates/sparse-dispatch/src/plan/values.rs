//! New values for a plan's pattern.

use sparse_format::assembly::Order;
use sparse_format::backend::check_vector;
use sparse_format::{Element, Format, Matrix, Takes};
use tile_layout::{AsDense, DenseRef};

use super::make::{oriented, prepare};
use super::{Plan, Routes};
use crate::{Backend, Error, PlanOptions, Result};

/// How the given matrix's sorted values relate to the prepared matrix's.
pub(super) enum Origin<T: Element, B: Backend> {
    /// The kernels take this many as they are, so the host's copy need not be kept.
    Direct { count: usize },
    /// They are those of a matrix with this pattern, moved into this format. The order, and room for
    /// the result, are made when first needed.
    Reordered {
        given: Matrix<()>,
        count: usize,
        format: Format,
        gather: Option<(B::Indices, B::Buffer<T>)>,
    },
    /// The layout depends on them, so this matrix is converted again.
    Converted { given: Matrix<T> },
}

impl<T: Element, B: Backend> Origin<T, B> {
    pub fn new(
        given: &Matrix<T>,
        has_fill: bool,
        routes: &Routes,
        options: &PlanOptions,
    ) -> Result<Self> {
        let by_rows = |format| matches!(format, Format::Csr | Format::TwoFour | Format::Bitmap);
        let count = given.values().len();
        Ok(match *routes.formats() {
            [(format, _)] if format.takes_new_values() && !has_fill => {
                let keeps_order =
                    format == given.format() || by_rows(format) && by_rows(given.format());
                if keeps_order && !options.transpose {
                    Self::Direct { count }
                } else {
                    Self::Reordered {
                        given: given.refilled(vec![(); count])?,
                        count,
                        format,
                        gather: None,
                    }
                }
            }
            _ => Self::Converted { given: given.clone() },
        })
    }

    fn count(&self) -> usize {
        match self {
            Self::Direct { count } | Self::Reordered { count, .. } => *count,
            Self::Converted { given } => given.values().len(),
        }
    }
}

impl<T: Takes<X>, B: Backend, X: Element> Plan<T, B, X> {
    /// Replaces the values, keeping the pattern and the decisions. Workspaces stay valid, since
    /// their size never depends on the values.
    ///
    /// `values` lie on the back end, and are those of the matrix before any transposition. Under
    /// [`changing_values`](PlanOptions::changing_values) they are in the order of the array that made
    /// the matrix. Otherwise they are in the sorted order of [`Matrix::values`], and are refused if
    /// that array had the same length and another order.
    ///
    /// A block, 2:4 or bitmap plan without fill repacks them where they are, after sorting them on the host
    /// if they need it. Any other plan converts the matrix again on the host, into new memory, so a
    /// CUDA graph that captured it must be captured again.
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length, their order is in doubt, or memory
    /// runs out. The plan is then unchanged.
    pub fn set_values(&mut self, values: &(impl AsDense<T, B::Space> + ?Sized)) -> Result<()> {
        let values = values.as_dense();
        let len = values.layout().rows();
        match self.order {
            Order::Unmapped { count } if count == len => Err(Error::AmbiguousValueOrder { count }),
            Order::Packed { format, count } if count == len => {
                Err(Error::AmbiguousPackedOrder { format })
            }
            Order::Mapped(ref map) => {
                check_vector("values", map.count(), values.layout())?;
                let sorted = self.backend.upload(&map.apply(&self.backend.download(&values)?)?)?;
                self.set_sorted_values(sorted.as_dense())
            }
            _ => self.set_sorted_values(values),
        }
    }

    fn set_sorted_values(&mut self, values: DenseRef<'_, T, B::Space>) -> Result<()> {
        check_vector("values", self.origin.count(), values.layout())?;
        let values = match &mut self.origin {
            Origin::Direct { .. } => values,
            Origin::Reordered { given, count, format, gather } => {
                let (order, gathered) = match gather {
                    Some(made) => made,
                    None => {
                        let order = order(given, *count, *format, &self.options)?;
                        let gathered = self.backend.zeros(order.len())?;
                        gather.insert((self.backend.upload_indices(order)?, gathered))
                    }
                };
                self.backend.gather(values, order, gathered)?;
                (*gathered).as_dense()
            }
            Origin::Converted { given } => {
                let changed = given.with_values(self.backend.download(&values)?)?;
                let matrix = oriented(&changed, &self.options)?;
                let main = matrix.convert(self.routes.formats()[0].0)?;
                let (prepared, _) = prepare(&self.backend, &matrix, main, &self.routes)?;
                (self.prepared, *given) = (prepared, changed);
                return Ok(());
            }
        };
        self.prepared[0].set_values(&values).map_err(Into::into)
    }
}

/// Which given value each converted one is, found by converting a matrix that numbers its own.
/// The parts of edge blocks outside the matrix convert as 0, and so come out as past the end.
fn order(
    given: &Matrix<()>,
    count: usize,
    format: Format,
    options: &PlanOptions,
) -> Result<Vec<u32>> {
    let numbers = (1..=count as u32).map(f32::from_bits).collect();
    let converted = oriented(&given.refilled(numbers)?, options)?.convert(format)?;
    Ok(converted.values().iter().map(|number| number.to_bits().wrapping_sub(1)).collect())
}
