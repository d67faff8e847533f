//! Tensor maps: the rules of `cuTensorMapEncodeTiled`, and what the emulator keeps in their bytes.

use crate::failure::{Result, require};

/// The first word of a map that the model can load through, and of any other.
const MODELLED: u64 = u64::from_le_bytes(*b"tiled 2d");
const UNMODELLED: u64 = u64::from_le_bytes(*b"tiled ..");
pub const MAX_RANK: u32 = 5;
/// Indexed by `CUtensorMapDataType`. The packed types after these are not Hopper's.
const ELEMENT_BYTES: [u32; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];
const FIRST_FLOAT_TYPE: u32 = 6;
/// A load rounds or flushes this type and the later ones.
const FIRST_CONVERTED_TYPE: u32 = 10;
const INTERLEAVE_32: u32 = 2;
const SWIZZLE_32: u32 = 1;

/// The arguments of `cuTensorMapEncodeTiled`. All slices but `strides` have one item a dimension.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    pub data_type: u32,
    pub address: u64,
    pub dimensions: &'a [u64],
    pub strides: &'a [u64],
    pub box_dimensions: &'a [u32],
    pub element_strides: &'a [u32],
    pub interleave: u32,
    pub swizzle: u32,
    pub l2_promotion: u32,
    pub fill: u32,
}

impl Arguments<'_> {
    fn check(&self) -> Result {
        let Self { data_type, address, dimensions, strides, interleave, swizzle, fill, .. } = *self;
        for (name, value, count) in [
            ("data type", data_type, ELEMENT_BYTES.len() as u32),
            ("interleave", interleave, 3),
            ("swizzle", swizzle, 4),
            ("L2 promotion", self.l2_promotion, 4),
            ("fill", fill, 2),
        ] {
            require!(value < count, InvalidValue, "sm_90 has no {name} {value}");
        }
        let is_float = data_type >= FIRST_FLOAT_TYPE;
        require!(
            fill == 0 || is_float,
            InvalidValue,
            "data type {data_type} has no NaN to fill with"
        );
        require!(
            interleave == 0 || dimensions.len() >= 3,
            InvalidValue,
            "interleaving needs rank 3"
        );
        require!(
            interleave != INTERLEAVE_32 || swizzle == SWIZZLE_32,
            InvalidValue,
            "interleaving by 32 bytes needs a swizzle of 32"
        );
        let alignment = if interleave == INTERLEAVE_32 { 32 } else { 16 };
        require!(
            address != 0 && address.is_multiple_of(alignment),
            InvalidValue,
            "the address {address:#x} is null or not a multiple of {alignment}"
        );
        require_within("dimension", dimensions, 1 << 32)?;
        require_within("box dimension", self.box_dimensions, 256)?;
        require_within("element stride", self.element_strides, 8)?;

        let element_bytes = ELEMENT_BYTES[data_type as usize];
        let mut inner = u64::from(element_bytes);
        for (&stride, &dimension) in strides.iter().zip(dimensions) {
            require!(
                stride.is_multiple_of(alignment) && stride < 1 << 40,
                InvalidValue,
                "the stride {stride} is not a multiple of {alignment} below 2^40"
            );
            let spanned = inner.saturating_mul(dimension);
            require!(
                stride >= spanned,
                InvalidValue,
                "the stride {stride} is less than the {spanned} bytes it steps over"
            );
            inner = stride;
        }
        let (row, width) = (self.box_dimensions[0] * element_bytes, 16 << swizzle);
        if interleave == 0 {
            require!(
                row.is_multiple_of(16),
                InvalidValue,
                "a box row of {row} bytes is not a multiple of 16"
            );
            require!(
                swizzle == 0 || row <= width,
                InvalidValue,
                "a box row of {row} bytes exceeds the swizzle of {width}"
            );
        }
        Ok(())
    }

    pub fn encode(&self) -> Result<[u8; TensorMap::BYTES]> {
        self.check()?;
        let mut words = [0; TensorMap::BYTES / 8];
        words[0] = UNMODELLED;
        if let (&[columns, rows], &[box_columns, box_rows], [_, 1], ..FIRST_CONVERTED_TYPE) =
            (self.dimensions, self.box_dimensions, self.element_strides, self.data_type)
        {
            let element_bytes = ELEMENT_BYTES[self.data_type as usize];
            words[..5].copy_from_slice(&[MODELLED, self.address, columns, rows, self.strides[0]]);
            let small = [element_bytes, box_columns, box_rows, self.swizzle, self.fill];
            words[5..10].copy_from_slice(&small.map(u64::from));
        }
        Ok(std::array::from_fn(|byte| words[byte / 8].to_le_bytes()[byte % 8]))
    }
}

fn require_within<T: Copy + Into<u64>>(name: &str, values: &[T], limit: u64) -> Result {
    for value in values.iter().map(|&value| value.into()) {
        require!(
            (1..=limit).contains(&value),
            InvalidValue,
            "the {name} {value} is outside 1 to {limit}"
        );
    }
    Ok(())
}

/// A map of rank 2.
pub struct TensorMap {
    pub address: u64,
    pub row_bytes: u64,
    pub rows: u64,
    pub stride: u64,
    pub element_bytes: u32,
    pub box_row_bytes: u32,
    pub box_rows: u32,
    /// 16 for none.
    pub swizzle_bytes: u32,
    pub fills_with_nan: bool,
}

impl TensorMap {
    pub const BYTES: usize = 128;
    pub const ALIGNMENT: usize = 64;

    pub fn from_bytes(bytes: [u8; Self::BYTES]) -> Result<Self> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        require!(
            word(0) != UNMODELLED,
            LaunchFailed,
            "a tensor map is modelled only with rank 2, an element stride of 1 and no conversion"
        );
        require!(word(0) == MODELLED, LaunchFailed, "the tensor map was never encoded");
        let [element_bytes, box_columns, box_rows, swizzle, fill] =
            [5, 6, 7, 8, 9].map(|index| word(index) as u32);
        Ok(Self {
            address: word(1),
            row_bytes: word(2) * u64::from(element_bytes),
            rows: word(3),
            stride: word(4),
            element_bytes,
            box_row_bytes: box_columns * element_bytes,
            box_rows,
            swizzle_bytes: 16 << swizzle,
            fills_with_nan: fill == 1,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 100 x 7 elements of u16, in boxes of 64 x 8 with a swizzle of 128 bytes.
    const SOUND: Arguments = Arguments {
        data_type: 1,
        address: 0x1010,
        dimensions: &[100, 7],
        strides: &[208],
        box_dimensions: &[64, 8],
        element_strides: &[1, 1],
        interleave: 0,
        swizzle: 3,
        l2_promotion: 3,
        fill: 0,
    };
    const CUBE: Arguments = Arguments {
        dimensions: &[16, 4, 4],
        strides: &[32, 128],
        box_dimensions: &[16, 4, 4],
        element_strides: &[1, 1, 1],
        ..SOUND
    };

    #[test]
    fn each_rule_of_encoding_is_enforced() {
        assert!(SOUND.encode().is_ok() && CUBE.encode().is_ok());
        for (arguments, phrase) in [
            (Arguments { data_type: 13, ..SOUND }, "no data type 13"),
            (Arguments { swizzle: 4, ..SOUND }, "no swizzle 4"),
            (Arguments { interleave: 3, ..CUBE }, "no interleave 3"),
            (Arguments { l2_promotion: 4, ..SOUND }, "no L2 promotion 4"),
            (Arguments { fill: 2, ..SOUND }, "no fill 2"),
            (Arguments { fill: 1, ..SOUND }, "no NaN"),
            (Arguments { interleave: 1, ..SOUND }, "needs rank 3"),
            (Arguments { interleave: 2, ..CUBE }, "needs a swizzle of 32"),
            (Arguments { interleave: 2, swizzle: 1, ..CUBE }, "not a multiple of 32"),
            (Arguments { address: 0x1008, ..SOUND }, "0x1008"),
            (Arguments { dimensions: &[100, 0], ..SOUND }, "dimension 0"),
            (Arguments { dimensions: &[100, (1 << 32) + 1], ..SOUND }, "dimension 4294967297"),
            (Arguments { strides: &[200], ..SOUND }, "stride 200"),
            (Arguments { strides: &[1 << 40], ..SOUND }, "below 2^40"),
            (Arguments { strides: &[192], ..SOUND }, "200 bytes"),
            (Arguments { strides: &[32, 112], ..CUBE }, "128 bytes"),
            (Arguments { box_dimensions: &[64, 257], ..SOUND }, "box dimension 257"),
            (Arguments { box_dimensions: &[60, 8], ..SOUND }, "120 bytes"),
            (Arguments { swizzle: 2, ..SOUND }, "exceeds the swizzle of 64"),
            (Arguments { element_strides: &[1, 9], ..SOUND }, "element stride 9"),
        ] {
            let message = arguments.encode().unwrap_err().message.unwrap();
            assert!(message.contains(phrase), "`{phrase}` is not in: {message}");
        }
    }

    #[test]
    fn only_a_map_that_is_modelled_can_be_used() {
        let refusal = |bytes| TensorMap::from_bytes(bytes).err().and_then(|fault| fault.message);
        assert_eq!(refusal(SOUND.encode().unwrap()), None);
        assert!(refusal(CUBE.encode().unwrap()).unwrap().contains("rank 2"));
        assert!(refusal([0; TensorMap::BYTES]).unwrap().contains("never encoded"));
    }
}
