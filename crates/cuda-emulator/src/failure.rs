//! The driver's error codes, and the explanations that the emulator adds to them.

use std::ffi::CStr;

macro_rules! statuses {
    ($($variant:ident = $code:literal, $text:literal;)*) => {
        /// A `CUresult`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        pub enum Status {
            $($variant = $code,)*
        }

        /// The description of an error code.
        pub fn describe(code: u32) -> Option<&'static CStr> {
            match code {
                $($code => Some($text),)*
                _ => None,
            }
        }
    };
}

statuses! {
    Success = 0, c"no error";
    InvalidValue = 1, c"invalid argument";
    OutOfMemory = 2, c"out of memory";
    NotInitialized = 3, c"initialization error";
    NoDevice = 100, c"no CUDA-capable device is detected";
    InvalidDevice = 101, c"invalid device ordinal";
    InvalidImage = 200, c"device kernel image is invalid";
    InvalidContext = 201, c"invalid device context";
    NoBinaryForGpu = 209, c"no kernel image for the device";
    InvalidHandle = 400, c"invalid resource handle";
    NotFound = 500, c"named symbol not found";
    IllegalAddress = 700, c"illegal memory access";
    LaunchOutOfResources = 701, c"too many resources";
    ContextIsDestroyed = 709, c"context is destroyed";
    MisalignedAddress = 716, c"misaligned address";
    LaunchFailed = 719, c"unspecified launch failure";
    NotSupported = 801, c"operation not supported";
    InvalidClusterSize = 912, c"invalid cluster size";
}

/// Why a driver call fails.
#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    /// Printed by the call. An ordinary outcome, or a fault already reported, has none.
    pub message: Option<String>,
}

impl Status {
    pub fn because(self, message: impl ToString) -> Failure {
        Failure { status: self, message: Some(message.to_string()) }
    }

    pub fn quietly(self) -> Failure {
        Failure { status: self, message: None }
    }
}

pub type Result<T = ()> = std::result::Result<T, Failure>;

/// Returns a [`Failure`] with a formatted message unless a condition holds.
macro_rules! require {
    ($condition:expr, $status:ident, $($message:tt)+) => {
        if !$condition {
            return Err($crate::failure::Status::$status.because(format!($($message)+)));
        }
    };
}
pub(crate) use require;
