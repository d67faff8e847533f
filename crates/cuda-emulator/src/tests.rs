//! Plants each fault in a kernel of `test-kernels` or in a driver call, beside a sound
//! twin that passes. These always use the emulator, even on a machine with a card.

mod addresses;
mod asynchrony;
mod barriers;
mod fragments;
mod hopper;
mod launches;
mod orders;
mod resources;

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, ptr};

use kernels_cuda::Recipe;

use crate::api::contexts::{cuCtxCreate_v2, cuCtxDestroy_v2, cuCtxSynchronize};
use crate::api::device::cuInit;
use crate::api::memory::{cuMemAlloc_v2, cuMemcpyDtoH_v2, cuMemcpyHtoD_v2};
use crate::api::modules::*;
use crate::controls::{sparse_emulator_last_message, sparse_emulator_set_order};
use crate::driver::{self, Handle};
use crate::failure::Status;
use crate::host_library::HostLibrary;
use crate::{Architecture, HostCompiler};

const POISON: i32 = 0x7FF7_7FF7;

/// The fatbin of each test family. Making them also hands their host builds to the driver.
static FATBINS: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let variable = |name| env::var(name).expect("run these tests through `cargo xtask cuda`");
    let (nvcc, cache) = (variable("NVCC"), variable("SPARSE_KERNEL_CACHE"));
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("test-kernels");
    let out = tempfile::tempdir().unwrap();
    let built = Recipe::from_env().architectures("sm_80,sm_90a").modules(sources).build(out.path());
    let fatbins = built.unwrap_or_else(|error| panic!("{error}"));

    assert_eq!(cuInit(0), Status::Success);
    let compiler = HostCompiler::new(nvcc.as_ref(), cache.as_ref(), architecture()).unwrap();
    for fatbin in fatbins.iter().filter(|each| each.has_code_for(&architecture().to_string())) {
        let library = HostLibrary::load(&compiler.compile(fatbin).unwrap()).unwrap();
        driver::call("tests", |driver| {
            driver.libraries.push(library);
            Ok(())
        });
    }
    fatbins.iter().map(|each| (each.module().into(), fs::read(each.path()).unwrap())).collect()
});

fn architecture() -> Architecture {
    env::var(crate::ARCHITECTURE_VARIABLE)
        .map_or(Architecture::default(), |name| name.parse().unwrap())
}

/// The answer of a call that must succeed.
#[track_caller]
fn ask<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> Status) -> T {
    let mut out = MaybeUninit::uninit();
    succeeds(call(Some(&mut out)));
    // SAFETY: a call that succeeds has written its answer.
    unsafe { out.assume_init() }
}

fn last_message() -> String {
    // SAFETY: the emulator returns a C string that lasts until this thread's next failing call.
    unsafe { CStr::from_ptr(sparse_emulator_last_message()) }.to_str().unwrap().into()
}

#[track_caller]
fn succeeds(status: Status) {
    assert_eq!(status, Status::Success, "{}", last_message());
}

#[track_caller]
fn fails(status: Status, expected: Status, phrases: &[&str]) {
    let message = last_message();
    assert_eq!(status, expected, "{message}");
    for phrase in phrases {
        assert!(message.contains(phrase), "`{phrase}` is not in: {message}");
    }
}

fn set_order(order: &CStr) {
    // SAFETY: `order` is a C string.
    succeeds(unsafe { sparse_emulator_set_order(order.as_ptr()) });
}

/// A context of its own, since a fault spoils it, with the test kernels and one buffer of words.
struct Rig {
    context: Handle,
    module: Handle,
    data: usize,
    words: usize,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
}

impl Rig {
    /// The buffer is left fresh.
    fn new(words: usize, blocks: u32, threads: u32) -> Self {
        Self::of_family("faulty", words, blocks, threads)
    }

    fn of_family(family: &str, words: usize, blocks: u32, threads: u32) -> Self {
        let image = FATBINS[family].as_ptr();
        Self {
            context: ask(|out| cuCtxCreate_v2(out, 0, 0)),
            // SAFETY: the image is a whole fatbin.
            module: ask(|out| unsafe { cuModuleLoadData(out, image) }),
            data: ask(|out| cuMemAlloc_v2(out, 4 * words)),
            words,
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            shared_bytes: 0,
            stream: Handle::NULL,
        }
    }

    fn holding(words: &[i32], blocks: u32, threads: u32) -> Self {
        let rig = Self::new(words.len(), blocks, threads);
        rig.write(words);
        rig
    }

    fn write(&self, words: &[i32]) {
        // SAFETY: the copy is done on return, and reads only `words`.
        succeeds(unsafe {
            cuMemcpyHtoD_v2(self.data, words.as_ptr().expose_provenance(), size_of_val(words))
        });
    }

    fn find(&self, out: Option<&mut MaybeUninit<Handle>>, kernel: &str) -> Status {
        let name = CString::new(kernel).unwrap();
        // SAFETY: `name` is a C string.
        unsafe { cuModuleGetFunction(out, self.module, name.as_ptr()) }
    }

    fn function(&self, kernel: &str) -> Handle {
        ask(|out| self.find(out, kernel))
    }

    /// Launches without waiting, passing `arguments` as a buffer of stated size.
    fn launch_with(&self, kernel: &str, arguments: &[i64]) -> Status {
        let size = size_of_val(arguments);
        let extra = [
            ptr::without_provenance(LAUNCH_PARAM_BUFFER_POINTER),
            arguments.as_ptr().cast(),
            ptr::without_provenance(LAUNCH_PARAM_BUFFER_SIZE),
            ptr::from_ref(&size).cast(),
            ptr::null(),
        ];
        // SAFETY: `extra` is a list of keys and values that ends in null.
        unsafe { self.launch_raw(kernel, ptr::null(), extra.as_ptr()) }
    }

    /// Launches without waiting, passing a pointer to each argument.
    fn launch(&self, kernel: &str, n: i64) -> Status {
        let args = [self.data as i64, n];
        // SAFETY: `args` mirrors the one parameter of every test kernel.
        unsafe { self.launch_raw(kernel, [args.as_ptr().cast()].as_ptr(), ptr::null()) }
    }

    unsafe fn launch_raw(
        &self,
        kernel: &str,
        list: *const *const u8,
        extra: *const *const u8,
    ) -> Status {
        let Self { grid: [gx, gy, gz], block: [x, y, z], shared_bytes, stream, .. } = *self;
        let function = self.function(kernel);
        // SAFETY: the caller vouches for the arguments.
        unsafe { cuLaunchKernel(function, gx, gy, gz, x, y, z, shared_bytes, stream, list, extra) }
    }

    #[track_caller]
    fn run(&self, kernel: &str, n: i64) -> Status {
        succeeds(self.launch(kernel, n));
        cuCtxSynchronize()
    }

    #[track_caller]
    fn result(&self, kernel: &str, n: i64) -> Vec<i32> {
        succeeds(self.run(kernel, n));
        self.read()
    }

    fn read(&self) -> Vec<i32> {
        let mut words = vec![0; self.words];
        // SAFETY: the copy is done on return, and `words` has room for it.
        succeeds(unsafe {
            cuMemcpyDtoH_v2(words.as_mut_ptr().expose_provenance(), self.data, 4 * self.words)
        });
        words
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        cuCtxDestroy_v2(self.context);
    }
}
