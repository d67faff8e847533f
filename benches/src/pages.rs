//! Memory in huge pages, which our kernels ask for, so the peers and the limit get it too.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};

use anyhow::Result;
use bytemuck::Pod;
use memmap2::MmapMut;

const HUGE_PAGE: usize = 2 << 20;

/// A slice that starts at a huge page, if the system has them.
pub struct Pages<T> {
    mapping: MmapMut,
    used: Range<usize>,
    element: PhantomData<T>,
}

impl<T: Pod> Pages<T> {
    /// So many zeros. Until they are written, they are all one page.
    pub fn zeroed(len: usize) -> Result<Self> {
        let bytes = len * size_of::<T>();
        // The spare page makes room for a whole one, wherever the mapping starts.
        let mapping = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE) + HUGE_PAGE)?;
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::HugePage);
        let start = mapping.as_ptr().align_offset(HUGE_PAGE);
        Ok(Self { mapping, used: start..start + bytes, element: PhantomData })
    }

    /// Itself and its copies, `count` in all.
    pub fn repeated(self, count: usize) -> Result<Vec<Self>> {
        let mut all = vec![self];
        while all.len() < count {
            let mut copy = Self::zeroed(all[0].len())?;
            copy.copy_from_slice(&all[0]);
            all.push(copy);
        }
        Ok(all)
    }
}

impl<T: Pod> Deref for Pages<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.mapping[self.used.clone()])
    }
}

impl<T: Pod> DerefMut for Pages<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.mapping[self.used.clone()])
    }
}
