//! Values on their way into another order: the host side of `common/gather.cuh`.

use sparse_format::Dtype;
use sparse_format::assembly::ValueMap;
use sparse_format::backend::{check_vector, zeroed};
use tile_layout::{AsDense, DenseRef};

use super::*;

const THREADS: u32 = 256;

#[repr(C)]
struct Args {
    source: CUdeviceptr,
    target: CUdeviceptr,
    firsts: CUdeviceptr,
    other_offsets: CUdeviceptr,
    others: CUdeviceptr,
    pairs: CUdeviceptr,
    source_count: u64,
    count: u64,
}

/// Loads the kernel that reads values of one type, and writes them as the same or a wider one.
pub(super) fn load(cuda: &Cuda, from: Dtype, to: Dtype) -> Result<EntryPoint> {
    let name = if from == to { "gather".into() } else { format!("gather_{from}") };
    EntryPoint::load(cuda, &COMMON, &name, to, THREADS)
}

/// Which of some values each place of an array takes.
#[derive(Debug)]
pub struct Picks {
    pub(super) places: usize,
    /// Empty if each place takes the value of its own number.
    firsts: DeviceBuffer<u32>,
    /// Both are empty if no values meet.
    other_offsets: DeviceBuffer<u32>,
    others: DeviceBuffer<u32>,
}

impl Picks {
    /// Takes the fields of a [`ValueMap`].
    pub fn new(cuda: &Cuda, count: usize, firsts: &[u32], duplicates: &[[u32; 2]]) -> Result<Self> {
        let is_own = |(place, &from): (usize, &u32)| count.min(from as usize) == count.min(place);
        let is_identity = firsts.iter().enumerate().all(is_own);
        let mut offsets = zeroed::<u32>(if duplicates.is_empty() { 0 } else { firsts.len() + 1 })?;
        let mut others = zeroed::<u32>(duplicates.len())?;
        // The kernel does not check these, and takes each place's to be adjacent.
        assert!(duplicates.is_sorted_by_key(|[to, _]| to), "duplicates come in rising order");
        for (other, &[to, from]) in others.iter_mut().zip(duplicates) {
            assert!((from as usize) < count, "a duplicate is one of the values");
            *other = from;
            offsets[to as usize + 1] += 1;
        }
        for place in 1..offsets.len() {
            offsets[place] += offsets[place - 1];
        }
        Ok(Self {
            places: firsts.len(),
            firsts: cuda.upload_plain(if is_identity { &[] } else { firsts })?,
            other_offsets: cuda.upload_plain(&offsets)?,
            others: cuda.upload_plain(&others)?,
        })
    }

    pub fn bytes(&self) -> usize {
        self.firsts.bytes() + self.other_offsets.bytes() + self.others.bytes()
    }

    /// # Safety
    /// The context is current, `kernel` was loaded for the types of `source` and `target`, and `source`
    /// is a contiguous vector as long as `new` was told. `target` has every place, or all that
    /// `pairs` names if that is not null. They stay valid and unshared until the work ends.
    pub(super) unsafe fn launch<T>(
        &self,
        kernel: &EntryPoint,
        stream: CUstream,
        source: DenseRef<'_, T, Device>,
        [target, pairs]: [CUdeviceptr; 2],
    ) -> Result<()> {
        if self.places == 0 {
            return Ok(());
        }
        let args = Args {
            source: source.as_ptr() as CUdeviceptr,
            target,
            firsts: self.firsts.address(),
            other_offsets: self.other_offsets.address(),
            others: self.others.address(),
            pairs,
            source_count: source.layout().rows() as u64,
            count: self.places as u64,
        };
        let blocks = u32::try_from(self.places.div_ceil(THREADS as usize)).unwrap_or(u32::MAX);
        // SAFETY: the kernel checks the firsts and `new` the others. The caller vouches for the rest.
        unsafe { kernel.launch(stream, [blocks, 1], args) }
    }
}

/// A [`ValueMap`] on a GPU. It is not API.
#[doc(hidden)]
#[derive(Debug)]
pub struct DeviceValueMap {
    count: usize,
    picks: Picks,
    /// Loaded beforehand, so that a gather allocates nothing.
    kernels: Vec<(Dtype, EntryPoint)>,
}

impl DeviceValueMap {
    /// All that it has allocated on the device.
    pub fn bytes(&self) -> usize {
        self.picks.bytes()
    }
}

/// What plans use. It is not API.
#[doc(hidden)]
impl Cuda {
    /// Uploads a map.
    ///
    /// # Errors
    /// If memory runs out.
    pub fn value_map(&self, map: &ValueMap) -> Result<DeviceValueMap> {
        let kernels = Dtype::ALL
            .iter()
            .chain(Dtype::COMPLEX)
            .map(|&dtype| Ok((dtype, load(self, dtype, dtype)?)));
        Ok(DeviceValueMap {
            count: map.count,
            picks: Picks::new(self, map.count, &map.firsts, &map.duplicates)?,
            kernels: kernels.collect::<Result<_>>()?,
        })
    }

    /// Starts to write what [`ValueMap::apply`] gives, but for the payload of a sum that is NaN. A sum
    /// of 8-bit values saturates.
    ///
    /// # Errors
    /// If `source` is not a contiguous vector, a length is not the map's, or something is on another GPU.
    pub fn gather<T: Element>(
        &self,
        source: DenseRef<'_, T, Device>,
        map: &DeviceValueMap,
        target: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        check_vector("values", map.count, source.layout())?;
        check_vector("target", map.picks.places, target.as_dense().layout())?;
        let stream = self.stream_for(&[
            ("the values", Some(source.space())),
            ("the map", Some(map.picks.firsts.space())),
            ("the target", Some(target.space())),
        ])?;
        let own = map.kernels.iter().find(|(dtype, _)| *dtype == T::DTYPE);
        let (_, kernel) = own.expect("a plan holds a type that can be multiplied");
        // SAFETY: the lengths and devices were checked above, and `target` is borrowed exclusively.
        unsafe { map.picks.launch(kernel, stream, source, [target.address(), 0]) }
    }
}
