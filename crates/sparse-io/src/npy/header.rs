//! The header of a `.npy` file.

use std::io::{self, Read};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr};

use crate::Fault;
use crate::scalars::Scalar;

/// NumPy's own limit.
const MAX_HEADER_BYTES: u64 = 10_000;

const NUMBERS: &str = "floats, integers or booleans of up to 64 bits, or pairs of such floats";

const SCALARS: [(TypeChar, Scalar); 14] = [
    (TypeChar::Complex, Scalar::Cf64),
    (TypeChar::Complex, Scalar::Cf32),
    (TypeChar::Float, Scalar::F64),
    (TypeChar::Float, Scalar::F32),
    (TypeChar::Float, Scalar::F16),
    (TypeChar::Int, Scalar::I64),
    (TypeChar::Int, Scalar::I32),
    (TypeChar::Int, Scalar::I16),
    (TypeChar::Int, Scalar::I8),
    (TypeChar::Uint, Scalar::U64),
    (TypeChar::Uint, Scalar::U32),
    (TypeChar::Uint, Scalar::U16),
    (TypeChar::Uint, Scalar::U8),
    (TypeChar::Bool, Scalar::Bool),
];

pub(crate) struct Header {
    pub(crate) shape: Vec<u64>,
    pub(crate) order: Order,
    pub(crate) stored: TypeStr,
}

impl Header {
    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product::<u64>() as usize
    }

    pub(crate) fn is_big_endian(&self) -> bool {
        self.stored.endianness() == Endianness::Big
    }

    pub(crate) fn integers(&self) -> Result<Scalar, Fault> {
        let found = format!("the type {}", self.stored);
        let scalar = self.scalar().ok().filter(|scalar| !scalar.is_float());
        scalar.ok_or(Fault::Unexpected { expected: "integers", found })
    }

    pub(crate) fn scalar(&self) -> Result<Scalar, Fault> {
        let (kind, size) = (self.stored.type_char(), self.stored.size_field());
        let known = SCALARS.iter().find(|known| (known.0, known.1.size() as u64) == (kind, size));
        let refuse = |found| Fault::Unexpected { expected: NUMBERS, found };
        known.map(|known| known.1).ok_or_else(|| match kind {
            TypeChar::RawData if size <= 2 => untyped(size),
            TypeChar::Object => refuse("pickled Python objects".into()),
            _ => refuse(format!("the type {}", self.stored)),
        })
    }
}

/// NumPy's name for a type that it has.
pub(crate) fn type_name(scalar: Scalar) -> String {
    let known = SCALARS.iter().find(|known| known.1 == scalar).expect("NumPy has this type");
    let order = if scalar.size() == 1 { '|' } else { '<' };
    format!("{order}{}{}", known.0.to_str(), scalar.size())
}

/// Reads up to the first element.
pub(crate) fn read_header(reader: &mut dyn Read) -> Result<Header, Fault> {
    let mut bytes = Vec::new();
    reader.take(8).read_to_end(&mut bytes)?;
    let [b'\x93', b'N', b'U', b'M', b'P', b'Y', major_version, _] = bytes[..] else {
        return Err(Fault::unexpected("the signature of a NumPy .npy file", &bytes));
    };
    let mut length = [0; 8];
    let length_bytes = if major_version == 1 { 2 } else { 4 };
    read_exact(reader, &mut length[..length_bytes])?;
    bytes.extend(&length[..length_bytes]);
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        let found = format!("one of {length}");
        return Err(Fault::Unexpected { expected: "a header of at most 10000 bytes", found });
    }
    let mut text = vec![0; length as usize];
    read_exact(reader, &mut text)?;
    screen(&text)?;
    // ml_dtypes' float8_e5m2 is saved under this name, which not even NumPy reads.
    if memchr::memmem::find(&text, b"f1'").is_some() {
        return Err(untyped(1));
    }
    let header = NpyHeader::from_reader(bytes.chain(&text[..]))
        .map_err(|_| Fault::unexpected("a valid .npy header", text.trim_ascii()))?;
    match header.dtype() {
        DType::Plain(stored) => {
            Ok(Header { shape: header.shape().into(), order: header.order(), stored })
        }
        _ => Err(structured()),
    }
}

fn read_exact(reader: &mut dyn Read, buffer: &mut [u8]) -> Result<(), Fault> {
    reader.read_exact(buffer).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => {
            Fault::Unexpected { expected: "a whole header", found: "the end of the file".into() }
        }
        _ => error.into(),
    })
}

/// Keeps from npyz what it handles badly: nested brackets take it exponential time, and it
/// multiplies the extents unchecked.
fn screen(text: &[u8]) -> Result<(), Fault> {
    if text.iter().filter(|byte| b"{[(".contains(byte)).count() > 2 {
        return Err(structured());
    }
    let shape = text.split(|byte| b"[()]".contains(byte)).nth(1).unwrap_or_default();
    let mut elements = 1_u64;
    for word in shape.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
        let extent = if word.is_empty() { Ok(1) } else { String::from_utf8_lossy(word).parse() };
        elements = extent
            .ok()
            .and_then(|extent: u64| elements.checked_mul(extent.max(1)))
            .filter(|&elements| elements <= isize::MAX as u64 / 16)
            .ok_or_else(|| Fault::unexpected("a shape that memory could hold", shape))?;
    }
    Ok(())
}

/// NumPy saves the types that ml_dtypes adds as bare bytes.
fn untyped(size: u64) -> Fault {
    let likely = if size == 2 { "bfloat16" } else { "float8" };
    Fault::Unsupported {
        found: format!("NumPy saved no type for these {size}-byte values, as it does for {likely}"),
        remedy: "save the array again with numpy.save(name, x.astype(\"float32\")), which is exact"
            .into(),
    }
}

fn structured() -> Fault {
    Fault::Unexpected { expected: NUMBERS, found: "a structured type".into() }
}
