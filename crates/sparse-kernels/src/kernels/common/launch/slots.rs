//! The arrays in which a layout that is packed from CSR keeps its values, and new values for them.

use sparse_format::Dtype;
use sparse_format::backend::zeroed;
use tile_layout::{DenseLayout, DenseRef};

use super::gather::{self, Picks};
use super::*;

/// One array of values, which the layout's kernels own.
pub(crate) struct SlotArray {
    address: CUdeviceptr,
    len: usize,
    dtype: Dtype,
    /// Where each two adjacent slots lie, in an array that holds other things too.
    pairs: Option<DeviceBuffer<u64>>,
    read: unsafe fn(&Self, &Cuda) -> Result<Vec<u32>>,
}

impl SlotArray {
    pub fn of<T: Element>(buffer: &DeviceBuffer<T>) -> Self {
        Self::at::<T>(buffer.address(), buffer.len())
    }

    pub fn at<T: Element>(address: CUdeviceptr, len: usize) -> Self {
        Self { address, len, dtype: T::DTYPE, pairs: None, read: Self::read::<T> }
    }

    /// The same array, of which only the two elements from each of these on are slots.
    pub fn in_pairs(self, pairs: DeviceBuffer<u64>) -> Self {
        Self { pairs: Some(pairs), ..self }
    }

    fn slots(&self) -> usize {
        self.pairs.as_ref().map_or(self.len, |pairs| 2 * pairs.len())
    }

    /// # Safety
    /// The array is still allocated on this GPU, and holds `T`.
    unsafe fn read<T: Element>(&self, cuda: &Cuda) -> Result<Vec<u32>> {
        let (first, layout) = (self.address as *const T, DenseLayout::vector(self.len));
        // SAFETY: our caller vouches for the array, and the download waits for earlier writes.
        let array =
            cuda.download(&unsafe { DenseRef::from_raw_parts(first, layout, cuda.space()) })?;
        let pairs = self.pairs.as_ref().map(|pairs| cuda.download_plain(pairs)).transpose()?;
        let mut numbers = zeroed(self.slots())?;
        for (slot, number) in numbers.iter_mut().enumerate() {
            let place = pairs.as_ref().map_or(slot, |pairs| pairs[slot / 2] as usize + slot % 2);
            *number = array[place].to_f64() as u32;
        }
        Ok(numbers)
    }
}

/// A layout's arrays, each with the kernel that fills it.
pub(crate) struct Slots(Vec<(SlotArray, EntryPoint)>);

impl Slots {
    /// For new values of `dtype`.
    pub fn new(cuda: &Cuda, arrays: Vec<SlotArray>, dtype: Dtype) -> Result<Self> {
        let load =
            |array: SlotArray| gather::load(cuda, dtype, array.dtype).map(|own| (array, own));
        arrays.into_iter().map(load).collect::<Result<_>>().map(Self)
    }

    /// # Safety
    /// The layout is on this GPU.
    pub unsafe fn read(&self, cuda: &Cuda) -> Result<Vec<Vec<u32>>> {
        // SAFETY: the layout owns `self` and the arrays, and each was made with its own type.
        self.0.iter().map(|(array, _)| unsafe { (array.read)(array, cuda) }).collect()
    }

    /// # Safety
    /// The context is current, and no other stream uses the layout. `values` are of the type that
    /// `new` was given, as many as the map was made for, and stay valid until the work ends.
    pub unsafe fn write<T>(
        &self,
        stream: CUstream,
        map: &[Picks],
        values: DenseRef<'_, T, Device>,
    ) -> Result<()> {
        let lengths = self.0.iter().map(|(array, _)| array.slots());
        assert!(lengths.eq(map.iter().map(|picks| picks.places)), "the map is another layout's");
        self.0.iter().zip(map).try_for_each(|((array, kernel), picks)| {
            let pairs = array.pairs.as_ref().map_or(0, DeviceBuffer::address);
            // SAFETY: the array has a slot for each place, and the caller vouches for the rest.
            unsafe { picks.launch(kernel, stream, values, [array.address, pairs]) }
        })
    }
}
