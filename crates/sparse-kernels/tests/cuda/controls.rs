//! The emulator's switches for tests.

use sparse_kernels::Cuda;

pub struct Controls {
    pub fail_allocation: extern "C" fn(u64),
    pub live_allocations: extern "C" fn() -> u64,
    pub live_bytes: extern "C" fn() -> u64,
}

impl Controls {
    /// A card has none.
    pub fn of(cuda: &Cuda) -> Option<Self> {
        // SAFETY: the emulator is already loaded under this name, stays so, and exports these signatures.
        cuda.info().is_emulated().then(|| unsafe {
            let driver = libloading::Library::new("libcuda.so.1").unwrap();
            Self {
                fail_allocation: *driver.get(b"sparse_emulator_fail_allocation").unwrap(),
                live_allocations: *driver.get(b"sparse_emulator_live_allocations").unwrap(),
                live_bytes: *driver.get(b"sparse_emulator_live_bytes").unwrap(),
            }
        })
    }
}
