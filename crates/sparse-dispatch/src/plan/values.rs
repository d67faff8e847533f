//! New values for a plan's pattern.

use sparse_format::assembly::{Order, ValueMap};
use sparse_format::backend::{Footprint, check_vector, held, zeroed};
use sparse_format::{Dtype, Element, Format, Matrix, Takes};
use tile_layout::{AsDense, DenseRef};

use super::layouts::{Layouts, pack};
use super::make::oriented;
use super::{Plan, Routes};
use crate::{Backend, Error, PlanOptions, Result};

/// How new values reach the layouts.
pub(super) struct Values<T: Element, B: Backend> {
    /// How the caller has them, where that still matters when they arrive.
    pub order: Order,
    /// It adds up duplicates, before anything else reads them.
    sums: Option<Gather<T, B>>,
    /// How many there are after that.
    count: usize,
    way: Way<T, B>,
}

enum Way<T: Element, B: Backend> {
    /// They are written where the old ones lie, for each format through a gather if it needs one.
    InPlace(Vec<Option<Gather<T, B>>>),
    /// The same, but the gather has yet to be made from the given matrix's pattern.
    Unmapped(Matrix<()>),
    /// The layouts depend on them, so the matrix is converted again. A pattern that can be
    /// read back is not kept until it is needed.
    Converted(Option<Matrix<()>>),
}

/// A map of values, and room for what it gives.
struct Gather<T: Element, B: Backend> {
    map: B::ValueMap,
    reads: usize,
    writes: usize,
    target: B::Buffer<T>,
}

impl<T: Element, B: Backend> Gather<T, B> {
    fn new(backend: &B, map: &ValueMap) -> Result<Self> {
        let (reads, writes) = (map.count, map.firsts.len());
        Ok(Self { map: backend.value_map(map)?, reads, writes, target: backend.zeros(writes)? })
    }

    fn apply(
        &mut self,
        backend: &B,
        values: DenseRef<'_, T, B::Space>,
    ) -> Result<DenseRef<'_, T, B::Space>> {
        check_vector("values", self.reads, values.layout())?;
        backend.gather(values, &self.map, &mut self.target)?;
        Ok(self.target.as_dense())
    }

    fn footprint(&self) -> Footprint {
        B::gather_footprint(&self.map, self.writes * size_of::<T>())
    }
}

impl<T: Element, B: Backend> Values<T, B> {
    /// For a matrix whose kernels take this many values as they are.
    pub fn direct(count: usize) -> Self {
        Self { order: Order::Sorted, sums: None, count, way: Way::InPlace(Vec::new()) }
    }

    /// Under `changing_values`, the plan must then be [mapped](Plan::map_values).
    pub fn new(
        given: &Matrix<T>,
        input: Dtype,
        has_fill: bool,
        routes: &Routes,
        options: &PlanOptions,
    ) -> Result<Self> {
        let count = given.values().len();
        let pattern = || given.refilled(vec![(); count]);
        // An integer X needs no mask, so nothing tells its fill from its entries.
        let is_exact = !has_fill || input != Dtype::I8;
        let way = match *routes.formats() {
            _ if options.changing_values => return Ok(Self::direct(count)),
            [(format, _)] if format.takes_new_values() && !has_fill => {
                if keeps_order(given.format(), format, options) {
                    return Ok(Self::direct(count));
                }
                Way::Unmapped(pattern()?)
            }
            _ if B::READS_BACK && is_exact && given.format() == Format::Csr => Way::Converted(None),
            _ => Way::Converted(Some(pattern()?)),
        };
        Ok(Self { way, ..Self::direct(count) })
    }

    pub fn footprint(&self) -> Footprint {
        let (gathers, pattern): (&[_], _) = match &self.way {
            Way::InPlace(gathers) => (gathers, None),
            Way::Unmapped(pattern) => (&[], Some(pattern)),
            Way::Converted(pattern) => (&[], pattern.as_ref()),
        };
        let map = match &self.order {
            Order::Mapped(map) => held(&map.firsts) + held(&map.duplicates),
            _ => 0,
        };
        let list = if let Way::InPlace(gathers) = &self.way { held(gathers) } else { 0 };
        let gathers = gathers.iter().chain([&self.sums]).flatten().map(Gather::footprint);
        Footprint::on_host(map + list + pattern.map_or(0, Matrix::held_bytes)) + gathers.sum()
    }
}

/// Whether a matrix without fill has its values in the same order in both formats.
fn keeps_order(given: Format, format: Format, options: &PlanOptions) -> bool {
    let by_rows = |format| matches!(format, Format::Csr | Format::TwoFour | Format::Bitmap);
    !options.transpose && (format == given || by_rows(format) && by_rows(given))
}

impl<T: Takes<X>, B: Backend, X: Element> Plan<T, B, X> {
    /// Replaces the values, keeping the pattern and the decisions. Workspaces stay valid, since
    /// their size never depends on the values.
    ///
    /// `values` lie on the back end, and are those of the matrix before any transposition.
    ///
    /// Under [`changing_values`](PlanOptions::changing_values) they are in the order of the array that
    /// made the matrix, and duplicates are summed. They are written in place, with nothing allocated,
    /// and on CUDA it returns once that is queued. Only duplicates of an 8-bit type are summed on the
    /// host, which checks that they fit.
    ///
    /// Otherwise they are in the sorted order of [`Matrix::values`], and are refused if that array had
    /// the same length and another order. A block, 2:4 or bitmap plan without fill still takes them in
    /// place. Any other converts the matrix again on the host, into new memory, so a CUDA graph that
    /// captured it must be captured again.
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length, their order is in doubt, or memory
    /// runs out. The plan is then unchanged.
    pub fn set_values(&mut self, values: &(impl AsDense<T, B::Space> + ?Sized)) -> Result<()> {
        match self.bands {
            Some(_) => self.set_values_in_bands(values.as_dense()),
            None => self.set_own_values(values.as_dense()),
        }
    }

    pub(super) fn set_own_values(&mut self, values: DenseRef<'_, T, B::Space>) -> Result<()> {
        let len = values.layout().rows();
        match self.values.order {
            Order::Unmapped { count } if count == len => Err(Error::AmbiguousValueOrder { count }),
            Order::Packed { format, count } if count == len => {
                Err(Error::AmbiguousPackedOrder { format })
            }
            Order::Mapped(ref map) => {
                check_vector("values", map.count, values.layout())?;
                let sorted = self.backend.upload(&map.apply(&self.backend.download(&values)?)?)?;
                self.replace(sorted.as_dense())
            }
            _ => {
                let Some(mut sums) = self.values.sums.take() else { return self.replace(values) };
                let outcome = sums.apply(&self.backend, values).and_then(|sums| self.replace(sums));
                self.values.sums = Some(sums);
                outcome
            }
        }
    }

    /// Whatever can run out of memory comes first, for both orientations.
    fn replace(&mut self, values: DenseRef<'_, T, B::Space>) -> Result<()> {
        check_vector("values", self.values.count, values.layout())?;
        let own = self.convert_again(values)?;
        if let Some(transpose) = &mut self.transpose {
            let converted = transpose.convert_again(values)?;
            transpose.write(converted, values)?;
        }
        self.write(own, values)
    }

    /// New layouts, unless the values can be written in place.
    fn convert_again(
        &mut self,
        values: DenseRef<'_, T, B::Space>,
    ) -> Result<Option<Layouts<T, B, X>>> {
        let changed = match &self.values.way {
            Way::InPlace(_) => return Ok(None),
            Way::Unmapped(pattern) => {
                let gather = self.gather_for(
                    self.routes.formats()[0].0,
                    pattern,
                    (None, self.values.count),
                )?;
                self.values.way = Way::InPlace(vec![gather]);
                return Ok(None);
            }
            Way::Converted(Some(pattern)) => pattern.refilled(self.backend.download(&values)?)?,
            Way::Converted(None) => {
                // Reading back costs as much as converting, and values that change once will change again.
                let held = self.layouts.read_back()?;
                let given =
                    Matrix::from(if self.options.transpose { held.transposed()? } else { held });
                self.values.way =
                    Way::Converted(Some(given.refilled(vec![(); self.values.count])?));
                return self.convert_again(values);
            }
        };
        let matrix = oriented(&changed, &self.options)?;
        let main = matrix.convert(self.routes.formats()[0].0)?;
        Layouts::new(
            &self.backend,
            &matrix,
            main,
            &self.routes,
            &self.options,
            self.layouts.is_whole(),
        )
        .map(Some)
    }

    fn write(
        &mut self,
        converted: Option<Layouts<T, B, X>>,
        values: DenseRef<'_, T, B::Space>,
    ) -> Result<()> {
        let Way::InPlace(gathers) = &mut self.values.way else {
            self.layouts = converted.expect("it was converted again");
            return Ok(());
        };
        for (index, matrix) in self.layouts.iter_mut().enumerate() {
            let ordered = match gathers.get_mut(index) {
                Some(Some(gather)) => gather.apply(&self.backend, values)?,
                _ => values,
            };
            matrix.write_values(values, ordered).map_err(Into::into)?;
        }
        Ok(())
    }

    /// Prepares for values in the caller's order. `given` is the matrix that the plan was made from.
    pub(super) fn map_values(&mut self, given: &Matrix<T>, order: Order) -> Result<()> {
        let (mut places, mut count) = (None, given.values().len());
        match order {
            // Without duplicates, the layouts can pick from the caller's array itself.
            Order::Mapped(map) if map.duplicates.is_empty() => {
                (places, count) = (Some(map.firsts), map.count)
            }
            Order::Mapped(map) if size_of::<T>() > 1 => {
                self.values.sums = Some(Gather::new(&self.backend, &map)?)
            }
            order => self.values.order = order,
        }
        let places = (places.as_deref(), count);
        self.transpose.iter_mut().try_for_each(|transpose| transpose.map_layouts(given, places))?;
        self.map_layouts(given, places)
    }

    fn map_layouts(&mut self, given: &Matrix<T>, places @ (_, count): Places<'_>) -> Result<()> {
        let mut gathers = Vec::new();
        for (index, (format, kernels)) in self.routes.formats().iter().enumerate() {
            let twin = |value: &dyn Fn(u32) -> T| {
                let matrix = numbered(given, places, value, &self.options)?;
                pack(
                    &self.backend,
                    &matrix,
                    &matrix.convert(*format)?,
                    kernels,
                    *format,
                    &self.options,
                )
            };
            let matrix =
                self.layouts.iter_mut().nth(index).expect("changing values keep every layout");
            matrix.map_slots(count, twin)?;
            gathers.push(if matrix.reads_source_order() {
                self.gather_for(*format, given, places)?
            } else {
                None
            });
        }
        (self.values.way, self.values.count) = (Way::InPlace(gathers), count);
        Ok(())
    }

    /// What puts values in a format's own order, unless they come in that. It is found by converting
    /// a matrix that numbers its values from 1, so that fill comes out as past the end.
    fn gather_for<U>(
        &self,
        format: Format,
        given: &Matrix<U>,
        places @ (_, count): Places<'_>,
    ) -> Result<Option<Gather<T, B>>> {
        let converted = numbered(given, places, &|place| f32::from_bits(place + 1), &self.options)?
            .convert(format)?;
        let mut firsts = zeroed(converted.values().len())?;
        for (first, number) in firsts.iter_mut().zip(converted.values()) {
            *first = number.to_bits().wrapping_sub(1);
        }
        if firsts.iter().copied().eq(0..count as u32) {
            return Ok(None);
        }
        Gather::new(&self.backend, &ValueMap { count, firsts, duplicates: Vec::new() }).map(Some)
    }
}

/// For each of the given matrix's values its place among the new ones, unless that is its own, and
/// how many of those there are.
type Places<'a> = (Option<&'a [u32]>, usize);

/// The matrix as it multiplies, with the value that each entry's place stands for.
fn numbered<U, V: Element>(
    given: &Matrix<U>,
    (places, count): Places<'_>,
    value: &dyn Fn(u32) -> V,
    options: &PlanOptions,
) -> Result<Matrix<V>> {
    let mut values = zeroed(places.map_or(count, <[_]>::len))?;
    for (own, index) in values.iter_mut().zip(0..) {
        *own = value(places.map_or(index, |places| places[index as usize]));
    }
    oriented(&given.refilled(values)?, options)
}
