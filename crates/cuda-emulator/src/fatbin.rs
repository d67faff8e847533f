//! Reads from a real fatbin what a card's driver would: its kernels, and their needs.
//!
//! NVIDIA does not document the format. The offsets here were matched against `cuobjdump -elf`.

use object::{Object, ObjectSection, ObjectSymbol};

use crate::Architecture;
use crate::architecture::{MAX_THREADS_PER_BLOCK, RESERVED_SHARED_BYTES};
use crate::failure::{Result, Status};

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
pub const HEADER_BYTES: usize = 16;
const MACHINE_CODE: usize = 2;
const ENTRY_POINT_FLAG: u8 = 0x10;
const VARIABLE_LENGTH_RECORD: u8 = 4;
const EIATTR_MAX_THREADS: u8 = 0x05;
const EIATTR_KPARAM_INFO: u8 = 0x17;
const EIATTR_REGCOUNT: u8 = 0x2f;
const EIATTR_CTA_PER_CLUSTER: u8 = 0x3d;

#[derive(Clone, Debug)]
pub struct KernelInfo {
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub max_threads: u32,
    pub registers: u32,
    /// The blocks of a cluster, along each axis.
    pub cluster: [u32; 3],
    pub static_shared_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parameter {
    pub offset: usize,
    pub size: usize,
}

/// The length of the fatbin that starts with `header`.
pub fn length(header: &[u8; HEADER_BYTES]) -> Option<usize> {
    HEADER_BYTES.checked_add(number(header, 8, 8)?)
}

/// The kernels that `image` holds as machine code for `architecture`.
pub fn kernels(image: &[u8], architecture: Architecture) -> Result<Vec<KernelInfo>> {
    let malformed = || Status::InvalidImage.because("the image is not an uncompressed fatbin");
    let cubins = cubins(image).ok_or_else(malformed)?;
    let Some((_, cubin)) = cubins.iter().find(|(version, _)| *version == architecture.version())
    else {
        let message = format!("the fatbin holds no machine code for {architecture}");
        return Err(Status::NoBinaryForGpu.because(message));
    };
    read_cubin(cubin, architecture).ok_or_else(malformed)
}

fn cubins(image: &[u8]) -> Option<Vec<(u32, &[u8])>> {
    let mut cubins = Vec::new();
    let mut rest = image.get(HEADER_BYTES..)?;
    while !rest.is_empty() {
        let (header, body) = rest.split_at_checked(number(rest, 4, 4)?)?;
        let (payload, next) = body.split_at_checked(number(header, 8, 8)?)?;
        if number(header, 0, 2)? == MACHINE_CODE {
            cubins.push((number(header, 28, 4)? as u32, payload));
        }
        rest = next;
    }
    Some(cubins)
}

fn read_cubin(cubin: &[u8], architecture: Architecture) -> Option<Vec<KernelInfo>> {
    let elf = object::File::parse(cubin).ok()?;
    let section = |name: &str| elf.section_by_name(name);
    let records = |name: &str| records(section(name)?.data().ok()?);
    // From sm_90 on, a kernel's shared section includes what the system reserves.
    let reserved = if architecture.version() >= 90 { RESERVED_SHARED_BYTES } else { 0 };

    let mut kernels = Vec::new();
    for symbol in elf.symbols().filter(is_entry_point) {
        let name = symbol.name().ok()?;
        let shared = section(&format!(".nv.shared.{name}")).map_or(0, |shared| shared.size());
        let mut kernel = KernelInfo {
            name: name.into(),
            parameters: Vec::new(),
            max_threads: MAX_THREADS_PER_BLOCK,
            registers: 0,
            cluster: [1; 3],
            static_shared_bytes: (shared as u32).saturating_sub(reserved),
        };
        for (attribute, value) in
            [records(".nv.info")?, records(&format!(".nv.info.{name}"))?].concat()
        {
            let word = |index: usize| number(value, 4 * index, 4);
            match attribute {
                EIATTR_MAX_THREADS => kernel.max_threads = (word(0)? * word(1)? * word(2)?) as u32,
                EIATTR_REGCOUNT if word(0)? == symbol.index().0 => {
                    kernel.registers = word(1)? as u32
                }
                EIATTR_CTA_PER_CLUSTER => {
                    kernel.cluster = [word(0)?, word(1)?, word(2)?].map(|size| size as u32)
                }
                EIATTR_KPARAM_INFO => {
                    kernel
                        .parameters
                        .push(Parameter { offset: word(1)? >> 16, size: word(2)? >> 18 });
                }
                _ => {}
            }
        }
        kernel.parameters.sort();
        kernels.push(kernel);
    }
    Some(kernels)
}

fn is_entry_point(symbol: &object::Symbol) -> bool {
    symbol.kind() == object::SymbolKind::Text
        && matches!(symbol.flags(), object::SymbolFlags::Elf { st_other, .. }
            if st_other & ENTRY_POINT_FLAG != 0)
}

/// Splits a `.nv.info` section into attributes and their values.
fn records(mut rest: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let mut records = Vec::new();
    while let Some((header, body)) = rest.split_first_chunk::<4>() {
        let length = if header[0] == VARIABLE_LENGTH_RECORD { number(header, 2, 2)? } else { 0 };
        let (value, next) = body.split_at_checked(length)?;
        records.push((header[1], value));
        rest = next;
    }
    Some(records)
}

fn number(bytes: &[u8], offset: usize, width: usize) -> Option<usize> {
    let bytes = bytes.get(offset..offset + width)?;
    Some(bytes.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}
