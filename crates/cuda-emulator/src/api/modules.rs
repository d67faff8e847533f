//! Loading fatbins, and launching their kernels.

use std::ffi::{CStr, c_char};
use std::slice;

use super::{Out, answer};
use crate::context::{Work, find};
use crate::driver::{Handle, call};
use crate::failure::{Result, Status, require};
use crate::grid::{Dim3, Launch};
use crate::launch::{Function, Shape};
use crate::memory::Buffer;
use crate::{controls, fatbin};

pub const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
const PREFERRED_SHARED_MEMORY_CARVEOUT: u32 = 9;
pub const LAUNCH_PARAM_BUFFER_POINTER: usize = 1;
pub const LAUNCH_PARAM_BUFFER_SIZE: usize = 2;
/// That of a tensor map, the most that any parameter needs.
const ARGUMENT_ALIGNMENT: usize = 128;

/// # Safety
/// `image` must point to a whole fatbin, or to at least four bytes of anything else.
unsafe fn fatbin_at<'a>(image: *const u8) -> Result<&'a [u8]> {
    // SAFETY: the caller's promise covers the magic number, and then the length after it.
    unsafe {
        let is_fatbin = !image.is_null() && *image.cast::<[u8; 4]>() == fatbin::MAGIC;
        let length = is_fatbin.then(|| fatbin::length(&*image.cast())).flatten();
        let length =
            length.ok_or_else(|| Status::InvalidImage.because("the image is no fatbin"))?;
        Ok(slice::from_raw_parts(image, length))
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoadData(out: Out<Handle>, image: *const u8) -> Status {
    call("cuModuleLoadData", |driver| {
        driver.current()?.check_health()?;
        // SAFETY: `cuda.h` asks the same of the caller.
        let kernels = fatbin::kernels(unsafe { fatbin_at(image) }?, driver.architecture)?;
        let module = driver.new_handle();
        let handles: Vec<_> = kernels.iter().map(|_| driver.new_handle()).collect();
        let context = driver.current()?;
        context
            .functions
            .extend(handles.iter().copied().zip(kernels.into_iter().map(Function::new)));
        context.modules.insert(module, handles);
        answer(out, module)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleUnload(module: Handle) -> Status {
    call("cuModuleUnload", |driver| {
        let context = driver.current()?;
        for function in find(&context.modules, module, "module")? {
            context.functions.remove(function);
        }
        context.modules.remove(&module);
        context.wait_for_all()
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetFunction(
    out: Out<Handle>,
    module: Handle,
    name: *const c_char,
) -> Status {
    call("cuModuleGetFunction", |driver| {
        require!(!name.is_null(), InvalidValue, "the name is null");
        // SAFETY: `cuda.h` asks the caller for a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        let architecture = driver.architecture;
        let context = driver.owner(module)?;
        let mut functions = find(&context.modules, module, "module")?.iter();
        let missing = || {
            Status::NotFound
                .because(format!("kernel {name} is not in the fatbin for {architecture}"))
        };
        let function = functions.find(|function| context.functions[function].info.name == name);
        answer(out, *function.ok_or_else(missing)?)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuFuncGetAttribute(out: Out<u32>, attribute: u32, function: Handle) -> Status {
    call("cuFuncGetAttribute", |driver| {
        let version = driver.architecture.version();
        let function = find(&driver.owner(function)?.functions, function, "function")?;
        let value = match attribute {
            0 => function.max_threads(),
            1 => function.info.static_shared_bytes,
            4 => function.info.registers,
            5 | 6 => version, // PTX_VERSION and BINARY_VERSION
            MAX_DYNAMIC_SHARED_SIZE_BYTES => function.max_dynamic_shared_bytes,
            _ => {
                return Err(
                    Status::InvalidValue.because(format!("attribute {attribute} is not emulated"))
                );
            }
        };
        answer(out, value)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: u32) -> Status {
    call("cuFuncSetAttribute", |driver| {
        let architecture = driver.architecture;
        let unknown = || Status::InvalidHandle.because("the context has no such function");
        let function = driver.owner(function)?.functions.get_mut(&function).ok_or_else(unknown)?;
        match attribute {
            MAX_DYNAMIC_SHARED_SIZE_BYTES => function.opt_in(value, architecture),
            PREFERRED_SHARED_MEMORY_CARVEOUT => Ok(()),
            _ => {
                Err(Status::InvalidValue.because(format!("attribute {attribute} is not emulated")))
            }
        }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    dynamic_shared_bytes: u32,
    stream: Handle,
    parameters: *const *const u8,
    extra: *const *const u8,
) -> Status {
    let (grid, block) = (Dim3([grid_x, grid_y, grid_z]), Dim3([block_x, block_y, block_z]));
    let shape = Shape { grid, block, dynamic_shared_bytes };
    call("cuLaunchKernel", |driver| {
        let (libraries, order) = (driver.libraries.clone(), driver.order);
        let context = driver.current()?;
        let function = find(&context.functions, function, "function")?;
        function.check_shape(shape)?;
        // SAFETY: `cuda.h` asks the same of the caller.
        let arguments = unsafe { copy_arguments(function, parameters, extra) }?;
        let launch = Launch {
            name: function.info.name.clone(),
            entry: function.host_entry(&libraries)?,
            shape,
            cluster: Dim3(function.info.cluster),
            registers: function.info.registers,
            order: controls::next_order(&function.info.name, order),
            arguments: Buffer::holding(&arguments, ARGUMENT_ALIGNMENT)
                .ok_or(Status::OutOfMemory.quietly())?,
            argument_offsets: function.info.parameters.iter().map(|each| each.offset).collect(),
        };
        context.enqueue(stream, Work::Run(Box::new(move |memory| launch.run(memory))))
    })
}

/// Only the `extra` form states its size, so only there can a driver refuse a wrong one.
///
/// # Safety
/// `parameters` must be null or point to a pointer to each argument. `extra` must be null or a
/// list of keys and their values that ends in null.
unsafe fn copy_arguments(
    function: &Function,
    parameters: *const *const u8,
    extra: *const *const u8,
) -> Result<Vec<u8>> {
    require!(
        parameters.is_null() || extra.is_null(),
        InvalidValue,
        "the arguments are given twice"
    );
    let mut bytes = vec![0; function.argument_bytes()];
    if !parameters.is_null() {
        for (index, parameter) in function.info.parameters.iter().enumerate() {
            let slot = &mut bytes[parameter.offset..][..parameter.size];
            // SAFETY: the caller's promise.
            unsafe {
                slot.as_mut_ptr().copy_from_nonoverlapping(*parameters.add(index), slot.len())
            };
        }
        return Ok(bytes);
    }
    // SAFETY: the caller's promise. The list is read no further than its null key, and the buffer
    // only once its stated size has matched.
    unsafe {
        let value_of = |wanted| {
            let keys = (0..)
                .map(|pair| extra.add(2 * pair))
                .take_while(|key| !key.is_null() && !(**key).is_null());
            keys.filter(|key| (**key).addr() == wanted).map(|key| *key.add(1)).next()
        };
        let (buffer, size) =
            (value_of(LAUNCH_PARAM_BUFFER_POINTER), value_of(LAUNCH_PARAM_BUFFER_SIZE));
        function.check_argument_bytes(buffer.and(size).map_or(0, |size| *size.cast()))?;
        if let Some(buffer) = buffer {
            bytes.as_mut_ptr().copy_from_nonoverlapping(buffer, bytes.len());
        }
    }
    Ok(bytes)
}
