//! New values for a matrix that has been laid out.
//!
//! A structured layout takes them in its source's order. Any other has slots, and learns which value
//! goes in each from a twin whose values are their own places. So no packer needs a second form.

use tile_layout::{AsDense, DenseRef};

use super::matrix::ValuesJob;
use crate::backend::{Checked, Executor, check_vector};
use crate::{Dtype, Element, PackedMatrix, Takes};

impl<T: Takes<X>, B: Executor, X: Element> PackedMatrix<T, B, X> {
    /// Replaces the values with these, in the sorted order of [`Matrix::values`](crate::Matrix::values).
    /// On CUDA it returns once that is queued.
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length on this device, or the matrix is
    /// masked, or its format is not blocks, 2:4 or a bitmap. It must then be made anew.
    /// Also if the array that made the matrix had this length and another order.
    pub fn set_values(
        &mut self,
        values: &(impl AsDense<T, B::Memory> + ?Sized),
    ) -> Result<(), B::Error> {
        let values = values.as_dense();
        check_vector("values", self.stored, values.layout())?;
        self.refusal.clone().map_or(Ok(()), Err)?;
        self.write_values(values, values)
    }

    fn all_layouts(&mut self) -> impl Iterator<Item = &mut B::Layout<T, X>> {
        let mask = self.mask.as_mut().map(|mask| &mut mask.exact);
        self.layouts.iter_mut().chain(mask).map(|layout| &mut **layout)
    }
}

/// What plans use. It is not API.
#[doc(hidden)]
impl<T: Takes<X>, B: Executor, X: Element> PackedMatrix<T, B, X> {
    /// Learns where `count` values go in a matrix that was packed for changing values. `twin` packs
    /// the same pattern again, with the value that its argument gives for each entry's place.
    pub fn map_slots<E>(
        &mut self,
        count: usize,
        twin: impl Fn(&dyn Fn(u32) -> T) -> Result<Self, E>,
    ) -> Result<(), E>
    where
        B::Error: Into<E>,
    {
        let device = self.device.clone();
        let read = |matrix: &mut Self| -> Result<Vec<_>, E> {
            matrix
                .all_layouts()
                .map(|layout| device.read_slots::<T, X>(layout).map_err(Into::into))
                .collect()
        };
        let mut all = read(self)?;
        if all.iter().all(Option::is_none) {
            return Ok(());
        }
        // Places count from 1, so that padding comes out as past the end. A narrow type holds them a
        // digit at a time.
        all.iter_mut().flatten().flatten().for_each(|places| places.fill(u32::MAX));
        let bits = exact_bits(T::DTYPE);
        for shift in (0..usize::BITS - count.leading_zeros()).step_by(bits as usize) {
            let digit = |place: u32| (place + 1) >> shift & u32::MAX >> (u32::BITS - bits);
            let digits = read(&mut twin(&|place| T::from_f64(digit(place).into()))?)?;
            for (places, digits) in
                all.iter_mut().flatten().flatten().zip(digits.iter().flatten().flatten())
            {
                assert_eq!(places.len(), digits.len(), "the layout depends on its values");
                for (place, digit) in places.iter_mut().zip(digits) {
                    *place = place.wrapping_add(digit << shift);
                }
            }
        }
        let map = |places: Option<_>| {
            places.map(|places| device.slot_map(places, count).map_err(Into::into)).transpose()
        };
        (self.slots, self.mapped) = (all.into_iter().map(map).collect::<Result<_, E>>()?, count);
        Ok(())
    }

    /// Whether a layout takes values in its source's order.
    pub fn reads_source_order(&self) -> bool {
        self.slots.is_empty() || self.slots.iter().any(Option::is_none)
    }

    /// Gives `mapped` to the layouts whose slots were mapped, and `ordered` to the others.
    pub fn write_values(
        &mut self,
        mapped: DenseRef<'_, T, B::Memory>,
        ordered: DenseRef<'_, T, B::Memory>,
    ) -> Result<(), B::Error> {
        let mask = self.mask.as_mut().map(|mask| &mut mask.exact);
        for (index, layout) in self.layouts.iter_mut().chain(mask).enumerate() {
            let slots = self.slots.get(index).and_then(Option::as_ref);
            let (values, count) =
                if slots.is_some() { (mapped, self.mapped) } else { (ordered, self.stored) };
            check_vector("values", count, values.layout())?;
            self.device.write_values::<T, X>(Checked(ValuesJob { layout, slots, values }))?;
        }
        Ok(())
    }
}

/// The type holds every whole number of this many bits.
fn exact_bits(dtype: Dtype) -> u32 {
    match dtype {
        Dtype::F64 | Dtype::Cf64 => 32,
        Dtype::F32 | Dtype::Cf32 | Dtype::I32 => 24,
        Dtype::F16 => 11,
        Dtype::Bf16 => 8,
        Dtype::I8 => 7,
        Dtype::E4m3 => 4,
    }
}
