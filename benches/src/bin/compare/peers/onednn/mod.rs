//! oneDNN's dense products, with the weights packed and everything allocated beforehand.

mod api;

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Result, bail};
use sparse_benches::machine::Machine;
use sparse_benches::pages::Pages;
use sparse_benches::rotation::copies;
use sparse_dispatch::{Dtype, Element};

use self::api::{Api, Argument, Handle, Owned, create, succeeded};
use super::Gemm;

/// The ways to ask for a layer's product. Each has its own kernels.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Matmul,
    /// The weights stay by rows, which the kernels for a vector want.
    UnpackedMatmul,
    InnerProduct,
    /// With a window of one, for a column-major X. Without VNNI, only this keeps bytes packed.
    Convolution,
}

/// Its handles last as long as the process.
pub struct OneDnn {
    api: Api,
    engine: Handle,
    stream: Handle,
    attributes: Handle,
}

impl OneDnn {
    pub fn load(path: &Path, threads: usize) -> Result<Self> {
        let api = Api::load(path)?;
        // SAFETY: each handle is passed on only after it was created.
        unsafe {
            (api.set_threads)(threads.try_into()?);
            let engine = create("start", |out| (api.create_engine)(out, api::CPU, 0))?;
            let stream = create("start", |out| (api.create_stream)(out, engine, api::IN_ORDER))?;
            let attributes = create("start", |out| (api.create_attributes)(out))?;
            succeeded("start", (api.set_scratchpad_mode)(attributes, api::USER_SCRATCHPAD))?;
            Ok(Self { api, engine, stream, attributes })
        }
    }

    pub fn version(&self) -> String {
        // SAFETY: it returns a static structure.
        let [major, minor, patch] = unsafe { *(self.api.version)() };
        format!("oneDNN {major}.{minor}.{patch}")
    }

    /// The product of weights given by rows, unless oneDNN has at most reference code for it.
    pub fn prepare<'a, T: Element, Y: Element>(
        &'a self,
        machine: &Machine,
        form: Form,
        gemm: Gemm,
        by_rows: &[T],
        x: &'a [T],
    ) -> Result<Option<Product<'a, Y>>> {
        let (Gemm { rows, cols, width, is_linear }, api) = (gemm, &self.api);
        assert_eq!([by_rows.len(), x.len()], [rows * cols, cols * width]);
        let (weight_type, y_type) = (data_type(T::DTYPE)?, data_type(Y::DTYPE)?);
        // Its fastest bytes are u8 by s8, as in PyTorch. Without VNNI that saturates unless one side
        // has 7 bits, so X is from 0 to 127, which also reads the same as either type.
        let x_type = if weight_type == api::S8 { api::U8 } else { weight_type };
        // It computes `Yᵀ = Xᵀ Aᵀ`.
        let order = if is_linear { api::ROW_MAJOR } else { api::COLUMN_MAJOR };
        let operand = |features, data_type| match form {
            Form::Convolution => self.layout(&[1, features, width], data_type, api::CHANNELS_LAST),
            _ => self.layout(&[width, features], data_type, order),
        };
        let (x_layout, y_layout) = (operand(cols, x_type)?, operand(rows, y_type)?);
        let (extents, order): (&[usize], _) = match form {
            Form::Matmul | Form::UnpackedMatmul => (&[cols, rows], api::COLUMN_MAJOR),
            Form::InnerProduct => (&[rows, cols], api::ROW_MAJOR),
            Form::Convolution => (&[rows, cols, 1], api::CHANNELS_LAST),
        };
        let given = self.layout(extents, weight_type, order)?;
        let order = if form == Form::UnpackedMatmul { order } else { api::ANY_ORDER };
        let wanted = self.layout(extents, weight_type, order)?;
        let Some((description, implementation)) =
            self.describe(form, [&x_layout, &wanted, &y_layout])?
        else {
            return Ok(None);
        };

        // SAFETY: the queried layouts live as long as the description. Each memory object has as
        // many bytes as its layout, for as long as it is used. X and the weights are only read.
        unsafe {
            let [packed_layout, scratch_layout] = [api::QUERY_WEIGHTS, api::QUERY_SCRATCHPAD]
                .map(|query| (api.query_layout)(description.0, query, 0));
            let mut packed = Pages::<u8>::zeroed((api.layout_bytes)(packed_layout))?;
            self.reorder((given.0, by_rows.as_ptr().cast()), (packed_layout, packed.as_mut_ptr()))?;
            let count = copies(machine, packed.len(), width);
            let with_memory = |layout, mut pages: Pages<u8>| {
                Ok((self.memory(layout, pages.as_mut_ptr())?, pages))
            };
            let weights = packed.repeated(count)?.into_iter();
            let scratch = Pages::zeroed((api.layout_bytes)(scratch_layout))?;
            Ok(Some(Product {
                onednn: self,
                implementation,
                primitive: self.primitive(&description)?,
                weights: weights
                    .map(|copy| with_memory(packed_layout, copy))
                    .collect::<Result<_>>()?,
                turn: 0,
                scratch: with_memory(scratch_layout, scratch)?,
                x: self.memory(x_layout.0, x.as_ptr().cast_mut().cast())?,
                y: self.memory(y_layout.0, null_mut())?,
                y_len: rows * width,
                y_type: PhantomData,
            }))
        }
    }

    fn layout(&self, extents: &[usize], data_type: c_int, order: c_int) -> Result<Owned> {
        let mut all = [0; api::MAX_DIMENSIONS];
        for (to, &extent) in all.iter_mut().zip(extents) {
            *to = extent.try_into()?;
        }
        let count = extents.len().try_into()?;
        // SAFETY: it reads the extents and writes the handle.
        let call = |out| unsafe { (self.api.create_layout)(out, count, &all, data_type, order) };
        Ok(Owned(create("describe an operand", call)?, self.api.destroy_layout))
    }

    /// The best implementation for these layouts of X, the weights and Y, with its name.
    fn describe(&self, form: Form, layouts: [&Owned; 3]) -> Result<Option<(Owned, String)>> {
        let Self { ref api, engine, attributes, .. } = *self;
        let [x, a, y] = layouts.map(|layout| layout.0);
        let (mut handle, bias, mut name) = (null_mut(), null_mut(), null::<c_char>());
        // SAFETY: the handles are live, the bias may be null, and the name ends in NUL.
        unsafe {
            let (out, kind) = (&raw mut handle, api::FORWARD_INFERENCE);
            let status = match form {
                Form::InnerProduct => {
                    (api.describe_inner_product)(out, engine, kind, x, a, bias, y, attributes)
                }
                Form::Convolution => {
                    let [ones, zeros] = &[1, 0].map(|step| [step; api::MAX_DIMENSIONS]);
                    let method = api::DIRECT_CONVOLUTION;
                    (api.describe_convolution)(
                        out, engine, kind, method, x, a, bias, y, ones, zeros, zeros, zeros,
                        attributes,
                    )
                }
                _ => (api.describe_matmul)(out, engine, x, a, bias, y, attributes),
            };
            if status == api::UNIMPLEMENTED {
                return Ok(None);
            }
            succeeded("describe a product", status)?;
            let description = Owned(handle, api.destroy_description);
            let status = (api.query)(handle, api::QUERY_IMPLEMENTATION, 0, (&raw mut name).cast());
            succeeded("name an implementation", status)?;
            let name = CStr::from_ptr(name).to_str()?;
            Ok((!name.contains("ref")).then(|| (description, name.to_owned())))
        }
    }

    fn primitive(&self, description: &Owned) -> Result<Owned> {
        // SAFETY: the description is live.
        let call = |out| unsafe { (self.api.create_primitive)(out, description.0) };
        Ok(Owned(create("create a primitive", call)?, self.api.destroy_primitive))
    }

    /// # Safety
    /// The layout is live, and `data` is null or holds it for as long as the result is used.
    unsafe fn memory(&self, layout: Handle, data: *mut u8) -> Result<Owned> {
        // SAFETY: the caller's promise.
        let call = |out| unsafe { (self.api.create_memory)(out, layout, self.engine, data.cast()) };
        Ok(Owned(create("wrap an operand", call)?, self.api.destroy_memory))
    }

    /// # Safety
    /// Each layout is live, and its pointer holds it.
    unsafe fn reorder(&self, from: (Handle, *const u8), to: (Handle, *mut u8)) -> Result<()> {
        let Self { ref api, engine, .. } = *self;
        // SAFETY: the caller's promise. The source is only read, and the attributes may be null.
        unsafe {
            let call = |out| (api.describe_reorder)(out, from.0, engine, to.0, engine, null_mut());
            let description = Owned(create("describe a reorder", call)?, api.destroy_description);
            let (from, to) = (self.memory(from.0, from.1.cast_mut())?, self.memory(to.0, to.1)?);
            let arguments = [Argument(api::SOURCE, from.0), Argument(api::DESTINATION, to.0)];
            self.execute(&self.primitive(&description)?, &arguments)
        }
    }

    /// # Safety
    /// The arguments are those that the primitive was described with, and hold valid data.
    unsafe fn execute(&self, primitive: &Owned, arguments: &[Argument]) -> Result<()> {
        let count = arguments.len().try_into()?;
        // SAFETY: the caller's promise.
        unsafe {
            succeeded(
                "run",
                (self.api.execute)(primitive.0, self.stream, count, arguments.as_ptr()),
            )?;
            succeeded("finish", (self.api.wait)(self.stream))
        }
    }
}

fn data_type(dtype: Dtype) -> Result<c_int> {
    Ok(match dtype {
        Dtype::F32 => api::F32,
        Dtype::Bf16 => api::BF16,
        Dtype::I8 => api::S8,
        _ => bail!("oneDNN is not set up for {dtype}"),
    })
}

/// `Y = A X` for one X, which it borrows.
pub struct Product<'a, Y> {
    onednn: &'a OneDnn,
    /// oneDNN's name for its kernel.
    pub implementation: String,
    primitive: Owned,
    /// The copies that take turns.
    weights: Vec<(Owned, Pages<u8>)>,
    turn: usize,
    scratch: (Owned, Pages<u8>),
    x: Owned,
    y: Owned,
    y_len: usize,
    y_type: PhantomData<Y>,
}

impl<Y> Product<'_, Y> {
    pub fn multiply(&mut self, y: &mut [Y]) {
        assert_eq!(y.len(), self.y_len);
        self.turn = (self.turn + 1) % self.weights.len();
        let arguments = [
            Argument(api::SOURCE, self.x.0),
            Argument(api::WEIGHTS, self.weights[self.turn].0.0),
            Argument(api::DESTINATION, self.y.0),
            Argument(api::SCRATCHPAD, self.scratch.0.0),
        ];
        // SAFETY: `prepare` made the arguments for this primitive, and Y's length was just checked.
        unsafe {
            assert_eq!((self.onednn.api.set_data)(self.y.0, y.as_mut_ptr().cast()), 0);
            self.onednn.execute(&self.primitive, &arguments).unwrap();
        }
    }
}
