//! The types that cross between the driver and a host build. Each mirrors one in `host/`.

use std::ffi::{CStr, c_char, c_void};
use std::fmt;

use crate::architecture::WARP_SIZE;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    pub fn volume(self) -> u64 {
        self.0.into_iter().map(u64::from).product()
    }

    /// The coordinates of element `index`, with x varying fastest.
    pub fn unravel(self, index: u64) -> Self {
        let [x, y, _] = self.0.map(u64::from);
        let coordinates =
            if index < x { [index, 0, 0] } else { [index % x, index / x % y, index / x / y] };
        Self(coordinates.map(|coordinate| coordinate as u32))
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [x, y, z] = self.0;
        write!(formatter, "({x}, {y}, {z})")
    }
}

#[derive(Clone, Copy)]
#[repr(u32)]
#[expect(dead_code, reason = "the host build makes these")]
pub enum Coordinate {
    ThreadIndex,
    BlockIndex,
    BlockSize,
    GridSize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Space {
    Any,
    Global,
    Shared,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Instruction {
    name: Literal,
    file: Literal,
    line: u32,
    aligned: bool,
}

impl Instruction {
    /// Whether threads at the two execute one instruction together.
    pub fn joins(&self, other: &Self) -> bool {
        self.name == other.name
            && (!self.aligned || (self.line == other.line && self.file == other.file))
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (name, file) = (self.name.text().to_string_lossy(), self.file.text().to_string_lossy());
        let file = file.rsplit('/').next().unwrap_or_default();
        write!(formatter, "{name} at {file}:{}", self.line)
    }
}

/// A string literal of a host build.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Literal(*const c_char);

impl Literal {
    fn text(self) -> &'static CStr {
        // SAFETY: only a host build makes these, from literals, and it is never unloaded.
        unsafe { CStr::from_ptr(self.0) }
    }
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 || self.text() == other.text()
    }
}

/// `size` consecutive threads, less the lanes that `mask` leaves out.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Team {
    pub size: u32,
    pub mask: u32,
}

impl Team {
    pub fn has(self, thread: u32) -> bool {
        self.mask >> (thread % WARP_SIZE) & 1 == 1
    }

    pub fn count(self) -> u32 {
        if self.mask == u32::MAX {
            self.size
        } else {
            self.size / WARP_SIZE * self.mask.count_ones()
        }
    }

    pub fn members(self, first: u32) -> impl Iterator<Item = u32> {
        (first..first + self.size).filter(move |&thread| self.has(thread))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Work {
    pub run: unsafe extern "C" fn(*const c_void),
    pub state: [u64; 7],
}

pub type Apply = Option<unsafe extern "C" fn(*const *mut c_void, Team)>;

/// `emulator::Driver`. `host/model.h` documents the functions.
#[repr(C)]
pub struct Callbacks {
    pub access: extern "C" fn(usize, usize, usize, Space, bool),
    pub coordinate: extern "C" fn(Coordinate) -> Dim3,
    pub thread: extern "C" fn() -> u32,
    pub dynamic_shared: extern "C" fn() -> usize,
    pub meet: unsafe extern "C" fn(&Instruction, Team, *mut c_void, Apply),
    pub poll: extern "C" fn(),
    pub order_accesses: extern "C" fn(),
    pub enqueue: extern "C" fn(u32, &Work),
    pub commit: extern "C" fn(u32),
    pub wait: extern "C" fn(u32, u32),
    pub poison: unsafe extern "C" fn(usize, usize),
    pub fault: unsafe extern "C" fn(*const c_char, bool) -> !,
}
