//! One safetensors file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use safetensors::tensor::Metadata;

use crate::limits::check_memory;
use crate::{Error, Fault};

#[derive(Debug)]
pub(super) struct Shard {
    pub(super) path: PathBuf,
    // It is not mapped, since safe code could then shorten it and crash the process.
    pub(super) file: Mutex<File>,
    pub(super) data_start: u64,
    pub(super) header: Metadata,
}

impl Shard {
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let open = || {
            if !path.metadata()?.is_file() {
                let (found, remedy) = ("is a pipe or a device", "save it to a file first");
                return Err(Fault::Encoding { found, remedy });
            }
            let file = File::open(path)?;
            let (data_start, header) = read_header(&file)?;
            Ok(Self { path: path.to_owned(), file: file.into(), data_start, header })
        };
        open().map_err(|fault: Fault| fault.in_file(path))
    }
}

/// Where the data starts, and the header.
fn read_header(file: &File) -> Result<(u64, Metadata), Fault> {
    let mut start = Vec::new();
    file.take(8).read_to_end(&mut start)?;
    parse_header(file, &start).map_err(|fault| {
        let (found, remedy) = match &start[..] {
            b"version " => ("is a Git LFS pointer", "fetch its contents with `git lfs pull`"),
            [b'P', b'K', 3, 4, ..] => (
                "is a zip archive, such as `torch.save` writes",
                "save it with the safetensors package",
            ),
            _ => return fault,
        };
        Fault::Encoding { found, remedy }
    })
}

fn parse_header(file: &File, start: &[u8]) -> Result<(u64, Metadata), Fault> {
    // The parser aborts if it runs out of memory, and takes 32 bytes for each digit in a list.
    const BYTES_PER_BYTE: u64 = 48;
    const MAX_BYTES: u64 = 100_000_000;
    const WRONG_LENGTH: Fault = Fault::Encoding {
        found: "is not as long as its header says",
        remedy: "its download or copy may be incomplete",
    };
    let invalid = |cause| Fault::Damaged { what: "this is not a valid safetensors file", cause };
    let length =
        start.try_into().map(u64::from_le_bytes).ok().filter(|&length| length <= MAX_BYTES);
    let length = length.ok_or_else(|| invalid("it has no header of up to 100 MB".to_owned()))?;
    let data_bytes = file.metadata()?.len().checked_sub(8 + length).ok_or(WRONG_LENGTH)?;
    check_memory(length * BYTES_PER_BYTE)?;
    let mut text = Vec::new();
    file.take(length).read_to_end(&mut text)?;
    // Deserialising checks that the tensors lie back to back, and are as long as their shapes.
    let header: Metadata =
        serde_json::from_slice(&text).map_err(|error| invalid(error.to_string()))?;
    if header.data_len() as u64 == data_bytes {
        Ok((8 + length, header))
    } else {
        Err(WRONG_LENGTH)
    }
}
