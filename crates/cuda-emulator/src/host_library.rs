//! Loads a module's host build, and finds its entry points and variables.

use std::ffi::c_void;
use std::ops::Range;
use std::path::Path;
use std::{fs, slice};

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

use crate::grid::{CALLBACKS, Callbacks, hopper};

const CONNECT_SYMBOL: &str = "emulator_connect";
/// Only in a module that includes `host/hopper.h`.
const CONNECT_HOPPER_SYMBOL: &[u8] = b"emulator_connect_hopper";
/// What `host/prelude.h` gives to `__shared__` variables, and to nothing else.
const SHARED_ALIGNMENT: u64 = 65536;

/// Mirrors `host/prelude.h`.
#[repr(C)]
struct RawEntry {
    call: unsafe extern "C" fn(*const *const c_void),
    parameter_count: usize,
    parameter_sizes: *const usize,
}

/// The host form of one kernel.
#[derive(Clone, Copy)]
pub struct Entry {
    /// Runs one thread, given a pointer to each argument.
    pub call: unsafe extern "C" fn(*const *const c_void),
    pub parameter_sizes: &'static [usize],
    pub library: &'static HostLibrary,
}

pub struct HostLibrary {
    handle: libloading::Library,
    /// Where each `__shared__` variable is. Blocks take turns, so one copy serves them all.
    pub shared_variables: Vec<Range<usize>>,
    pub constants: Range<usize>,
}

impl HostLibrary {
    /// Loads a result of `HostCompiler::compile`, for the rest of the process.
    pub fn load(path: &Path) -> Result<&'static Self> {
        let bytes = fs::read(path)?;
        let elf = object::File::parse(bytes.as_slice())?;
        // SAFETY: `HostCompiler` built the library, whose only initialiser is empty, and
        // `host/runtime.cpp` gives the connecting function this type.
        let (handle, connect) = unsafe {
            let handle = libloading::Library::new(path)?;
            let connect = *handle.get::<extern "C" fn(&Callbacks)>(CONNECT_SYMBOL.as_bytes())?;
            (handle, connect)
        };
        connect(&CALLBACKS);
        // SAFETY: `host/hopper.h` gives the function this type.
        if let Ok(connect) = unsafe {
            handle.get::<extern "C" fn(&'static hopper::Callbacks)>(CONNECT_HOPPER_SYMBOL)
        } {
            connect(&hopper::CALLBACKS);
        }

        let anchor = elf.symbol_by_name(CONNECT_SYMBOL).context("the library is stripped")?;
        let base = connect as usize - anchor.address() as usize;
        let loaded =
            |address: u64, size: u64| base + address as usize..base + (address + size) as usize;
        let is_shared = |symbol: &object::Symbol| {
            let section = symbol.section_index().and_then(|index| elf.section_by_index(index).ok());
            section.is_some_and(|section| section.kind() == SectionKind::UninitializedData)
                && symbol.address().is_multiple_of(SHARED_ALIGNMENT)
        };
        let shared_variables = (elf.symbols().filter(is_shared))
            .map(|symbol| loaded(symbol.address(), symbol.size()))
            .collect();
        let constants = elf.section_by_name(".rodata").context("the library has no constants")?;
        let constants = loaded(constants.address(), constants.size());
        Ok(Box::leak(Box::new(Self { handle, shared_variables, constants })))
    }

    pub fn entry(&'static self, kernel: &str) -> Option<Entry> {
        let name = format!("emulator_entry_{kernel}");
        // SAFETY: `EMULATOR_ENTRY` defines each symbol of this name as a constant `RawEntry` with
        // that many sizes, and `load` never lets the library go.
        unsafe {
            let raw = &**self.handle.get::<*const RawEntry>(name.as_bytes()).ok()?;
            let parameter_sizes = slice::from_raw_parts(raw.parameter_sizes, raw.parameter_count);
            Some(Entry { call: raw.call, parameter_sizes, library: self })
        }
    }
}
