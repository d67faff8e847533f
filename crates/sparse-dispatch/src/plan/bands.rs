//! A matrix of over two billion entries, as a plan for each band of its rows or columns.

use std::ops::Range;

use sparse_format::assembly::{Order, bands};
use sparse_format::backend::{Compressed, check_vector};
use sparse_format::{Dtype, Element, LargeCsr, Product, Shape, Takes};
use tile_layout::DenseRef;

use super::Plan;
use crate::compressed::copy;
use crate::workspace::{Spares, lend_bytes};
use crate::{Backend, Cpu, Error, PlanOptions, Result};

pub(super) struct Bands<T: Element, B: Backend, X: Element> {
    /// That of the whole matrix, as it multiplies.
    pub shape: Shape,
    /// Whether they are of that matrix's rows. Each is adjacent in the caller's arrays.
    are_rows: bool,
    /// Each one's rows or columns, and its part of the caller's values.
    spans: Vec<[Range<usize>; 2]>,
    /// All but the first.
    later: Vec<Plan<T, B, X>>,
}

impl<T: Takes<X>, B: Backend, X: Element> Plan<T, B, X> {
    pub(super) fn in_bands(
        backend: &B,
        arrays: Compressed<'_, T>,
        options: &PlanOptions,
    ) -> Result<Self> {
        arrays.check()?;
        let (lanes, offsets) = (arrays.rows().shape.rows(), arrays.rows().offsets);
        let span =
            |lanes: Range<usize>| [lanes.clone(), offsets.at(lanes.start)..offsets.at(lanes.end)];
        let spans = Vec::from_iter(bands(lanes, |lane| offsets.at(lane)).into_iter().map(span));
        let plan = |[lanes, _]: &[Range<usize>; 2]| {
            let given =
                arrays.with_band(lanes.clone(), |band| copy(band, options.changing_values))??;
            let spares = Spares::new(None, B::scratch_footprint);
            Self::whole(backend, given, options.clone()).map(|band| Self { spares, ..band })
        };
        let (mut first, later) =
            (plan(&spans[0])?, spans[1..].iter().map(plan).collect::<Result<_>>()?);
        first.routes.explain(Some(format!(
            "this is the first of {} bands, which are planned apart",
            spans.len()
        )));
        let shape = if options.transpose { arrays.shape().transposed() } else { arrays.shape() };
        let are_rows = arrays.is_by_columns() == options.transpose;
        Ok(Self { bands: Some(Box::new(Bands { shape, are_rows, spans, later })), ..first })
    }

    /// Itself, and then any later bands.
    pub(super) fn each_band(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.bands.iter().flat_map(|bands| &bands.later))
    }

    /// Calls `run` with each band's part of a product. If there are several, it first rehearses them all,
    /// so that none is refused after another has written.
    #[inline]
    pub(super) fn for_each_band(
        &self,
        mut product: Product<'_, X, B::Space>,
        mut run: impl FnMut(&Self, Product<'_, X, B::Space>, bool) -> Result<()>,
    ) -> Result<()> {
        let Some(bands) = &self.bands else { return run(self, product, false) };
        product.check(bands.shape)?;
        let (shares_y, y) = (bands.are_rows != product.is_transposed(), product.y().dtype());
        if !shares_y && (y != X::Accumulator::DTYPE || X::DTYPE == Dtype::I8) {
            return Err(Error::RoundedBands { input: X::DTYPE, output: y });
        }
        for is_rehearsal in [true, false] {
            for (band, [lanes, _]) in self.each_band().zip(&bands.spans) {
                let part = if shares_y {
                    product.for_rows(lanes.clone())
                } else {
                    product.for_terms(lanes.clone())
                };
                run(band, part, is_rehearsal)?;
            }
        }
        Ok(())
    }

    /// All bands use one scratch, so that none runs out of memory after another has written.
    pub(super) fn multiply_in_bands(&self, mut product: Product<'_, X, B::Space>) -> Result<()> {
        product.check(self.shape())?;
        let (mut bytes, rows) = (0, product.y().layout().rows());
        self.for_each_band(product.for_rows(0..rows), |band, part, _| {
            let (_, matrix, _, part) = band.resolve(part)?;
            let in_place = B::reads_in_place::<X>(part.x().layout(), part.x().as_ptr().addr());
            bytes = bytes.max(match part.is_transposed() {
                true => matrix.transposed_scratch_bytes(part.width())?,
                false => matrix.scratch_bytes_for(part.width(), in_place),
            });
            Ok(())
        })?;
        lend_bytes(&self.spares, (&self.backend, bytes), product, |product, scratch| {
            self.run_on(Some(&self.backend), product, scratch)
        })
    }

    pub(super) fn set_values_in_bands(&mut self, values: DenseRef<'_, T, B::Space>) -> Result<()> {
        if !self.options.changing_values {
            return Err(Error::FixedBands {});
        }
        let spans = &self.bands.as_ref().expect("it is in bands").spans;
        check_vector("values", spans[spans.len() - 1][1].end, values.layout())?;
        let (first, part) = (spans[0][1].clone(), |entries| values.block(entries, 0..1));
        // A sum of 8-bit duplicates may not fit, and then no band may change.
        for (band, [_, entries]) in self.each_band().zip(spans) {
            if let Order::Mapped(map) = &band.values.order {
                map.apply(&self.backend.download(&part(entries.clone())?)?)?;
            }
        }
        let Bands { spans, later, .. } = &mut **self.bands.as_mut().expect("it is in bands");
        for (band, [_, entries]) in later.iter_mut().zip(&spans[1..]) {
            band.set_own_values(part(entries.clone())?)?;
        }
        self.set_own_values(part(first)?)
    }
}

impl<T: Takes<X>, X: Element> Plan<T, Cpu, X> {
    /// [`to_csr`](Self::to_csr), for a matrix of any number of entries.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn to_large_csr(&self) -> Result<LargeCsr<T>> {
        let each = self.each_band().map(|band| band.layouts.read_back());
        match self.bands.as_deref() {
            None => self.layouts.read_back().map(LargeCsr::from),
            Some(&Bands { shape, are_rows: true, .. }) => {
                LargeCsr::stacked(shape, self.each_band().map(|band| band.nnz).sum(), each)
            }
            Some(bands) => {
                Ok(LargeCsr::side_by_side(bands.shape, &each.collect::<Result<Vec<_>>>()?)?)
            }
        }
    }
}
