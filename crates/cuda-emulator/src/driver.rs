//! The process-wide state. One lock guards it, so one kernel runs at a time.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::env;
use std::str::FromStr;
use std::sync::{Mutex, MutexGuard};

use crate::context::Context;
use crate::failure::{Failure, Result, Status, require};
use crate::host_library::HostLibrary;
use crate::order::Order;
use crate::{ARCHITECTURE_VARIABLE, Architecture, KERNELS_VARIABLE, controls};

const ORDER_VARIABLE: &str = "SPARSE_EMULATOR_ORDER";

/// An opaque pointer of the driver's interface. The upper half names a context, and the lower one
/// of its modules, functions, streams or events. None is ever reused, so a stale one is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Handle(pub u64);

impl Handle {
    pub const NULL: Self = Self(0);
    pub const PRIMARY_CONTEXT: Self = Self(1 << 32);

    pub fn context(self) -> Self {
        Self(self.0 >> 32 << 32)
    }
}

pub struct Driver {
    pub architecture: Architecture,
    pub order: Option<Order>,
    pub libraries: Vec<&'static HostLibrary>,
    pub contexts: BTreeMap<Handle, Context>,
    pub primary_references: u32,
    issued_handles: u64,
}

static DRIVER: Mutex<Option<Driver>> = Mutex::new(None);

thread_local! {
    pub static CURRENT_CONTEXT: Cell<Handle> = const { Cell::new(Handle::NULL) };
}

fn lock() -> MutexGuard<'static, Option<Driver>> {
    DRIVER.lock().expect("a panic in a driver call aborts the process")
}

pub fn initialise() -> Status {
    let mut driver = lock();
    if driver.is_some() {
        return Status::Success;
    }
    finish("cuInit", Driver::from_env().map(|started| *driver = Some(started)))
}

/// Runs the body of the exported function `name`, and prints why it failed.
pub fn call(name: &str, body: impl FnOnce(&mut Driver) -> Result) -> Status {
    let not_initialised = || Status::NotInitialized.because("cuInit has not succeeded");
    finish(name, lock().as_mut().ok_or_else(not_initialised).and_then(body))
}

fn finish(name: &str, result: Result) -> Status {
    let Err(Failure { status, message }) = result else { return Status::Success };
    if let Some(message) = message {
        controls::report(format!("{name}: {message}"));
    }
    status
}

impl Driver {
    fn from_env() -> Result<Self> {
        if env::var("CUDA_VISIBLE_DEVICES").is_ok_and(|list| list.is_empty() || list == "-1") {
            return Err(Status::NoDevice.quietly());
        }
        let paths = env::var_os(KERNELS_VARIABLE).unwrap_or_default();
        let libraries =
            env::split_paths(&paths).filter(|path| !path.as_os_str().is_empty()).map(|path| {
                HostLibrary::load(&path).map_err(|error| {
                    Status::NotInitialized.because(format!("{}: {error}", path.display()))
                })
            });
        Ok(Self {
            architecture: setting(ARCHITECTURE_VARIABLE)?.unwrap_or_default(),
            order: setting(ORDER_VARIABLE)?,
            libraries: libraries.collect::<Result<_>>()?,
            contexts: BTreeMap::new(),
            primary_references: 0,
            issued_handles: 1,
        })
    }

    pub fn new_context_handle(&mut self) -> Handle {
        self.issued_handles += 1;
        Handle(self.issued_handles << 32)
    }

    /// A handle for something in the current context.
    pub fn new_handle(&mut self) -> Handle {
        self.issued_handles += 1;
        Handle(CURRENT_CONTEXT.get().0 | self.issued_handles)
    }

    pub fn current(&mut self) -> Result<&mut Context> {
        let handle = CURRENT_CONTEXT.get();
        require!(handle != Handle::NULL, InvalidContext, "this thread has no current context");
        self.context(handle)
    }

    /// The context of a stream, event or function. The default streams are the current one's.
    pub fn owner(&mut self, handle: Handle) -> Result<&mut Context> {
        if handle.context() == Handle::NULL {
            self.current()
        } else {
            self.context(handle.context())
        }
    }

    fn context(&mut self, handle: Handle) -> Result<&mut Context> {
        let destroyed = || Status::ContextIsDestroyed.because("the context has been destroyed");
        self.contexts.get_mut(&handle).ok_or_else(destroyed)
    }
}

fn setting<T: FromStr<Err = String>>(variable: &str) -> Result<Option<T>> {
    let value = env::var(variable).ok().filter(|value| !value.is_empty());
    (value.map(|value| value.parse()).transpose())
        .map_err(|message| Status::InvalidValue.because(format!("{variable}: {message}")))
}
