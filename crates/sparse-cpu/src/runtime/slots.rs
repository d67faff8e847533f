//! Writes new values into the slots of a layout, or into any other order.

use std::sync::Mutex;

use bytemuck::Pod;
use sparse_format::assembly::ValueMap;
use sparse_format::{Dtype, Element, bf16, f16};

use crate::kernels::Prepared;
use crate::runtime::memory::{Shared, collect, held, push};
use crate::runtime::partition::MIN_THREAD_COST;
use crate::runtime::pool;
use crate::simd::{Index, Level, OCTET, on_octets};
use crate::{Cpu, CpuError};

/// One long array is shared among threads in stretches of this many values.
const STRETCH: usize = 8 << 10;

/// An array of a layout's values, padding included.
pub struct Slots<'a> {
    dtype: Dtype,
    bytes: &'a mut [u8],
}

impl<'a> Slots<'a> {
    pub(crate) fn new<T: Element>(values: &'a mut [T]) -> Self {
        Self { dtype: T::DTYPE, bytes: bytemuck::cast_slice_mut(values) }
    }
}

/// Evaluates an expression for the slots as a slice of their own type.
macro_rules! typed {
    ($slots:expr, $typed:ident => $body:expr) => {
        typed!($slots, $typed => $body, F64: f64, F32: f32, F16: f16, Bf16: bf16,
            #[cfg(feature = "complex")] Cf64: sparse_format::Complex<f64>,
            #[cfg(feature = "complex")] Cf32: sparse_format::Complex<f32>)
    };
    ($slots:expr, $typed:ident => $body:expr, $($(#[$condition:meta])? $dtype:ident: $type:ty),*) => {
        match $slots.dtype {
            $($(#[$condition])? Dtype::$dtype => {
                let $typed: &mut [$type] = bytemuck::cast_slice_mut($slots.bytes);
                $body
            })*
            other => unreachable!("no layout has slots of {other}"),
        }
    };
}

/// Something to do, on up to `threads`, with each of a layout's arrays, which count from 0.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    threads: usize,
    visit: &'a (dyn Fn(usize, Slots<'_>) + Sync),
}

impl Visit<'_> {
    /// For a layout whose tasks each have as many arrays. A thread gets the tasks that it multiplies.
    pub(crate) fn tasks<P: Send, const N: usize>(
        self,
        tasks: &mut [P],
        arrays: impl Fn(&mut P) -> [Slots<'_>; N] + Sync,
    ) {
        let first = Shared(tasks.as_mut_ptr());
        pool::run(self.threads, tasks.len(), &|task| {
            // SAFETY: the pool gives out each index once.
            let own = arrays(unsafe { &mut *first.at(task) });
            own.into_iter().zip(task * N..).for_each(|(slots, index)| (self.visit)(index, slots));
        });
    }

    /// For a layout with one array.
    pub(crate) fn stretches<T: Element>(self, values: &mut [T]) {
        let (first, len) = (Shared(values.as_mut_ptr()), values.len());
        pool::run(self.threads, len.div_ceil(STRETCH), &|index| {
            let start = index * STRETCH;
            // SAFETY: the stretch is within `values`, and the pool gives out each index once.
            let own = unsafe {
                std::slice::from_raw_parts_mut(first.at(start), STRETCH.min(len - start))
            };
            (self.visit)(index, Slots::new(own));
        });
    }
}

/// A layout's slots as whole numbers, if it has any.
pub(crate) fn read(
    cpu: &Cpu,
    layout: &mut dyn Prepared,
) -> Result<Option<Vec<Vec<u32>>>, CpuError> {
    let (arrays, threads) = (Mutex::new(Vec::new()), threads(cpu, layout.count()));
    let visit = |index, slots: Slots<'_>| {
        let numbers =
            typed!(slots, own => collect(own.iter().map(|&slot| Element::to_f64(slot) as u32)));
        arrays.lock().expect("nothing here panics").push((index, numbers));
    };
    let has_slots = layout.visit_slots(Visit { threads, visit: &visit });
    let mut arrays = arrays.into_inner().expect("nothing here panics");
    arrays.sort_unstable_by_key(|&(index, _)| index);
    has_slots.then(|| arrays.into_iter().map(|(_, numbers)| numbers).collect()).transpose()
}

fn threads(cpu: &Cpu, values: usize) -> usize {
    (values / MIN_THREAD_COST).clamp(1, cpu.threads())
}

/// Which of `count` values each slot of some arrays takes.
pub struct SlotMap {
    count: usize,
    arrays: Vec<Sources>,
    slots: usize,
}

/// The values that one array takes. Each lies within the map's `count`.
struct Sources {
    len: usize,
    base: usize,
    distances: Distances,
    /// The slots of padding. They are filled like the others, and then cleared, so that no loop branches.
    zeros: Vec<u32>,
}

enum Distances {
    /// 0, 1, 2 and so on.
    Consecutive,
    Narrow(Vec<u16>),
    Wide(Vec<u32>),
    /// Every slot is padding.
    None,
}

impl SlotMap {
    pub(crate) fn new(
        cpu: &Cpu,
        arrays: &[impl AsRef<[u32]> + Sync],
        count: usize,
    ) -> Result<Self, CpuError> {
        let slots = arrays.iter().map(|sources| sources.as_ref().len()).sum();
        let each = |index: usize| Sources::new(arrays[index].as_ref(), count);
        Ok(Self { count, arrays: pool::try_map(threads(cpu, slots), arrays.len(), each)?, slots })
    }

    pub(crate) fn held_bytes(&self) -> usize {
        let own = |Sources { distances, zeros, .. }: &Sources| {
            held(zeros)
                + match distances {
                    Distances::Narrow(distances) => held(distances),
                    Distances::Wide(distances) => held(distances),
                    Distances::Consecutive | Distances::None => 0,
                }
        };
        held(&self.arrays) + self.arrays.iter().map(own).sum::<usize>()
    }

    /// Fills the arrays that `walk` visits, which must be those that the map was made for.
    pub(crate) fn write<T: Element>(&self, cpu: &Cpu, values: &[T], walk: impl FnOnce(Visit<'_>)) {
        assert_eq!(values.len(), self.count);
        let visit = |index: usize, slots: Slots<'_>| {
            let sources = &self.arrays[index];
            if slots.dtype == T::DTYPE {
                return sources.copy(
                    cpu.level,
                    size_of::<T>(),
                    bytemuck::cast_slice(values),
                    slots.bytes,
                );
            }
            typed!(slots, own => sources.convert(values, own, |value| Element::from_parts(value.to_parts())));
        };
        walk(Visit { threads: threads(cpu, self.slots), visit: &visit });
    }
}

impl Sources {
    fn new(places: &[u32], count: usize) -> Result<Self, CpuError> {
        let is_real = |place: u32| (place as usize) < count;
        let (mut zeros, mut least, mut most) = (Vec::new(), u32::MAX, 0);
        for (&place, slot) in places.iter().zip(0..) {
            match is_real(place) {
                true => (least, most) = (least.min(place), most.max(place)),
                false => push(&mut zeros, slot)?,
            }
        }
        let all = || places.iter().map(|&place| if is_real(place) { place - least } else { 0 });
        let distances = match most.checked_sub(least) {
            None => Distances::None,
            _ if zeros.is_empty() && all().eq(0..places.len() as u32) => Distances::Consecutive,
            Some(0..=0xffff) => Distances::Narrow(collect(all().map(|distance| distance as u16))?),
            Some(_) => Distances::Wide(collect(all())?),
        };
        if matches!(distances, Distances::None) {
            (zeros, least) = (Vec::new(), 0);
        }
        zeros.shrink_to_fit();
        Ok(Self { len: places.len(), base: least as usize, distances, zeros })
    }

    /// Moves values of this size. They are as many as the map's `count`.
    fn copy(&self, level: Level, size: usize, values: &[u8], slots: &mut [u8]) {
        use bytemuck::{cast_slice, cast_slice_mut};
        on_octets!(level, _simd => match size {
            16 => self.convert::<[u64; 2], _>(cast_slice(values), cast_slice_mut(slots), |bits| bits),
            // A complex number is aligned only as its parts are.
            8 => self.convert::<[u32; 2], _>(cast_slice(values), cast_slice_mut(slots), |bits| bits),
            4 => self.convert::<u32, _>(cast_slice(values), cast_slice_mut(slots), |bits| bits),
            2 => self.convert::<u16, _>(cast_slice(values), cast_slice_mut(slots), |bits| bits),
            _ => self.convert(values, slots, |bits| bits),
        });
    }

    /// `values` are as many as the map's `count`.
    #[inline(always)]
    fn convert<T: Copy, S: Pod>(
        &self,
        values: &[T],
        slots: &mut [S],
        convert: impl Fn(T) -> S + Copy,
    ) {
        assert_eq!(slots.len(), self.len);
        let values = &values[self.base..];
        // SAFETY: `new` kept every distance within the `count`.
        unsafe {
            match &self.distances {
                Distances::Consecutive => {
                    slots.iter_mut().zip(values).for_each(|(slot, &value)| *slot = convert(value));
                }
                Distances::Narrow(distances) => pick(values, distances, slots, convert),
                Distances::Wide(distances) => pick(values, distances, slots, convert),
                Distances::None => slots.fill(S::zeroed()),
            }
        }
        self.zeros.iter().for_each(|&slot| slots[slot as usize] = S::zeroed());
    }
}

/// # Safety
/// Each distance indexes `values`.
#[inline(always)]
unsafe fn pick<T: Copy, I: Index, S>(
    values: &[T],
    distances: &[I],
    slots: &mut [S],
    convert: impl Fn(T) -> S,
) {
    let ((octets, last), (slots, last_slots)) =
        (distances.as_chunks(), slots.as_chunks_mut::<OCTET>());
    // SAFETY: our caller vouches for each distance.
    let at = |distance: usize| convert(unsafe { *values.get_unchecked(distance) });
    for (octet, slots) in octets.iter().zip(slots) {
        let [a, b, c, d, e, f, g, h] = I::unpack(octet);
        *slots = [at(a), at(b), at(c), at(d), at(e), at(f), at(g), at(h)];
    }
    last_slots
        .iter_mut()
        .zip(last)
        .for_each(|(slot, &distance)| *slot = at(distance.into() as usize));
}

/// A [`ValueMap`], laid out for the CPU's threads. It is not API.
pub struct CpuValueMap {
    firsts: SlotMap,
    /// For each stretch, its duplicates' places within it and among the values, in rising order.
    duplicates: Vec<Vec<[u32; 2]>>,
}

impl CpuValueMap {
    /// Lays it out.
    pub fn new(cpu: &Cpu, map: &ValueMap) -> Result<Self, CpuError> {
        let stretches = collect(map.firsts.chunks(STRETCH))?;
        let mut rest = &map.duplicates[..];
        let mut duplicates = Vec::new();
        for index in 0..stretches.len() {
            let own;
            (own, rest) =
                rest.split_at(rest.partition_point(|&[to, _]| to as usize / STRETCH == index));
            push(
                &mut duplicates,
                collect(own.iter().map(|&[to, from]| [to % STRETCH as u32, from]))?,
            )?;
        }
        Ok(Self { firsts: SlotMap::new(cpu, &stretches, map.count)?, duplicates })
    }

    /// The bytes that it has allocated.
    pub fn bytes(&self) -> usize {
        self.firsts.held_bytes()
            + held(&self.duplicates)
            + self.duplicates.iter().map(held).sum::<usize>()
    }

    /// Writes what [`ValueMap::apply`] gives, for a type whose sums cannot saturate.
    pub fn apply<T: Element>(&self, cpu: &Cpu, values: &[T], target: &mut [T]) {
        self.firsts.write(cpu, values, |Visit { threads, visit }| {
            let both = |index: usize, Slots { dtype, bytes }: Slots<'_>| {
                visit(index, Slots { dtype, bytes });
                add_duplicates(&self.duplicates[index], values, bytemuck::cast_slice_mut(bytes));
            };
            Visit { threads, visit: &both }.stretches(target);
        });
    }
}

fn add_duplicates<T: Element>(duplicates: &[[u32; 2]], values: &[T], sums: &mut [T]) {
    if T::DTYPE == T::Accumulator::DTYPE {
        // Nothing is rounded between the terms, so they need no loop of their own, with its exit. Some are
        // read before the first is stored, since a load may wait for the address of each earlier store.
        let (groups, last) = duplicates.as_chunks::<4>();
        let term = |&[to, from]: &[u32; 2]| (to as usize, values[from as usize].widen());
        let mut add =
            |(to, term): (usize, T::Accumulator)| sums[to] = T::narrow(sums[to].widen() + term);
        for [a, b, c, d] in groups {
            [term(a), term(b), term(c), term(d)].into_iter().for_each(&mut add);
        }
        last.iter().map(term).for_each(add);
        return;
    }
    for terms in duplicates.chunk_by(|left, right| left[0] == right[0]) {
        let sum = &mut sums[terms[0][0] as usize];
        *sum = T::narrow(
            terms.iter().fold(sum.widen(), |sum, &[_, from]| sum + values[from as usize].widen()),
        );
    }
}
