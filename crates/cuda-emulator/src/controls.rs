//! Exported switches for tests. Each concerns the calling thread alone, so tests may run at once.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::thread;

use crate::driver;
use crate::failure::Status;
use crate::order::Order;

thread_local! {
    static ALLOCATIONS_UNTIL_FAILURE: Cell<u64> = const { Cell::new(0) };
    static CHOSEN_ORDER: Cell<Option<Order>> = const { Cell::new(None) };
    static LAUNCH_COUNTS: RefCell<HashMap<String, u64>> = RefCell::default();
    static LAST_MESSAGE: RefCell<CString> = RefCell::default();
}

/// Makes this thread's `nth` allocation from now fail, counting from 1. Zero cancels that.
#[unsafe(no_mangle)]
pub extern "C" fn sparse_emulator_fail_allocation(nth: u64) {
    ALLOCATIONS_UNTIL_FAILURE.set(nth);
}

/// How many of the allocations that this thread made are not yet freed.
#[unsafe(no_mangle)]
pub extern "C" fn sparse_emulator_live_allocations() -> u64 {
    live_sizes("sparse_emulator_live_allocations").len() as u64
}

/// The bytes of those allocations.
#[unsafe(no_mangle)]
pub extern "C" fn sparse_emulator_live_bytes() -> u64 {
    live_sizes("sparse_emulator_live_bytes").into_iter().sum::<usize>() as u64
}

fn live_sizes(call: &'static str) -> Vec<usize> {
    let mut sizes = Vec::new();
    driver::call(call, |driver| {
        let contexts = driver.contexts.values();
        sizes.extend(
            contexts.flat_map(|context| context.memory.sizes_made_by(thread::current().id())),
        );
        Ok(())
    });
    sizes
}

/// Runs this thread's later launches in the order `ascending`, `descending`, or that of a decimal
/// seed. Null lets the order vary again.
///
/// # Safety
/// `order` must be null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sparse_emulator_set_order(order: *const c_char) -> Status {
    // SAFETY: the caller's promise.
    let text = (!order.is_null()).then(|| unsafe { CStr::from_ptr(order) }.to_string_lossy());
    match text.map(|text| text.parse()).transpose() {
        Ok(order) => {
            CHOSEN_ORDER.set(order);
            Status::Success
        }
        Err(message) => {
            report(message);
            Status::InvalidValue
        }
    }
}

/// What this thread's last failing call printed. It lasts until the thread's next failing call.
#[unsafe(no_mangle)]
pub extern "C" fn sparse_emulator_last_message() -> *const c_char {
    LAST_MESSAGE.with_borrow(|message| message.as_ptr())
}

/// Counts an allocation, and says whether it is the one to fail.
pub fn allocation_must_fail() -> bool {
    let remaining = ALLOCATIONS_UNTIL_FAILURE.get();
    ALLOCATIONS_UNTIL_FAILURE.set(remaining.saturating_sub(1));
    remaining == 1
}

/// Counts a launch. Counting by thread and kernel keeps a test's orders the same whatever runs
/// beside it.
pub fn next_order(kernel: &str, process_wide: Option<Order>) -> Order {
    CHOSEN_ORDER.get().or(process_wide).unwrap_or_else(|| {
        LAUNCH_COUNTS.with_borrow_mut(|counts| {
            let count = counts.entry(kernel.into()).or_default();
            *count += 1;
            Order::for_launch(*count - 1)
        })
    })
}

pub fn report(message: String) {
    eprintln!("CUDA emulator: {message}");
    // A call from a thread-local's destructor may come after this one is gone.
    let _ = LAST_MESSAGE.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
}
