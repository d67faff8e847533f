//! The scales and zero points that turn a quantised weight's numbers into its values.

use safetensors::Dtype as StoredType;
use sparse_format::{Element, Shape};

use super::Checkpoint;
use super::tensor::Tensor;
use crate::fit::Fit;
use crate::limits::{check_memory, reserve};
use crate::scalars::Scalar;
use crate::{DenseArray, Fault};

/// A value is `(number - zero point) * scale`.
#[derive(Debug)]
pub struct Scales {
    name: String,
    result: Scalar,
    rows: usize,
    scales: Grid,
    /// It is absent if they are all zero.
    zero_points: Option<Grid>,
}

/// A number for each block of a weight. A block may be a row, or the whole weight.
#[derive(Debug)]
struct Grid {
    numbers: Vec<f64>,
    across: usize,
    block: [usize; 2],
}

impl Scales {
    pub(super) fn read(
        checkpoint: &Checkpoint,
        weight: Shape,
        name: String,
        divisor: f64,
        zero_point: &str,
    ) -> Result<Self, Fault> {
        let tensor = checkpoint.tensor(&name).expect("the scale was found by its name");
        let numbers = match tensor.info.dtype {
            StoredType::F8_E8M0 | StoredType::U8 => {
                let power = |byte: u8| match byte {
                    u8::MAX => f64::NAN,
                    _ => 2_f64.powi(i32::from(byte) - 127),
                };
                tensor.raw(0..tensor.byte_len())?.into_iter().map(power).collect()
            }
            _ if tensor.scalar()?.is_float() => tensor.to_vec(Fit::Exact)?,
            other => return Err(Fault::Quantised { cause: format!("{name:?} holds {other}") }),
        };
        let mut scales = Grid::new(checkpoint, weight, (&name, tensor), numbers)?;
        scales.numbers.iter_mut().for_each(|scale| *scale /= divisor);
        let mut zero_points = None;
        if let Some(tensor) = checkpoint.tensor(zero_point) {
            let grid =
                Grid::new(checkpoint, weight, (zero_point, tensor), tensor.to_vec(Fit::Exact)?)?;
            zero_points = grid.numbers.iter().any(|&number| number != 0.0).then_some(grid);
        }
        let result = if tensor.info.dtype == StoredType::F64 { Scalar::F64 } else { Scalar::F32 };
        Ok(Self { name, result, rows: weight.rows(), scales, zero_points })
    }

    /// The tensor that holds the scales.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Each row's scale, if nothing else sets a value apart from its number.
    pub fn by_row(&self) -> Option<Vec<f64>> {
        let Grid { numbers, across, block } = &self.scales;
        let is_by_row = *across == 1 && self.zero_points.is_none();
        is_by_row.then(|| (0..self.rows).map(|row| numbers[row / block[0]]).collect())
    }

    /// The type that the values are read as, unless the user names another.
    pub(super) fn result(&self) -> Scalar {
        self.result
    }

    /// Whether a stored zero stands for something else.
    pub(super) fn has_zero_points(&self) -> bool {
        self.zero_points.is_some()
    }

    /// Turns one row's numbers into its values.
    pub(super) fn apply_to_row(&self, row: usize, numbers: &mut [f64]) {
        if let Some(zero_points) = &self.zero_points {
            zero_points.combine(row, numbers, |number, zero_point| number - zero_point);
        }
        self.scales.combine(row, numbers, |number, scale| number * scale);
    }

    pub(super) fn apply<T: Element>(
        &self,
        numbers: &DenseArray<f64>,
        fit: Fit,
    ) -> Result<DenseArray<T>, Fault> {
        check_memory((numbers.values.len() * size_of::<T>()) as u64)?;
        let (mut values, mut line) = (Vec::new(), Vec::new());
        reserve(&mut values, numbers.values.len())?;
        for (row, numbers) in numbers.values.chunks(numbers.layout.cols().max(1)).enumerate() {
            numbers.clone_into(&mut line);
            self.apply_to_row(row, &mut line);
            Scalar::F64.decode(bytemuck::cast_slice(&line), fit, &mut values)?;
        }
        Ok(DenseArray { values, layout: numbers.layout, is_vector: false })
    }
}

impl Grid {
    fn new(
        checkpoint: &Checkpoint,
        weight: Shape,
        (name, tensor): (&str, Tensor<'_>),
        numbers: Vec<f64>,
    ) -> Result<Self, Fault> {
        let refuse = |why| {
            let cause = format!("{name:?} has shape {:?}, {why} {weight}", tensor.shape());
            Fault::Quantised { cause }
        };
        let counts = match *tensor.shape() {
            _ if numbers.len() == 1 => [1, 1],
            [down] if down == weight.rows() && down > 0 => [down, 1],
            [down, across] if !numbers.is_empty() => [down, across],
            _ => return Err(refuse("which does not fit a weight of")),
        };
        let extents = [weight.rows(), weight.cols()].map(|extent| extent.max(1));
        let mut blocks = likely_blocks(extents, counts);
        if counts != [1, 1] && counts != [extents[0], 1] {
            let config = checkpoint.config()?;
            let stated = [config.all("weight_block_size"), config.all("block_structure")].concat();
            let stated =
                stated.into_iter().filter_map(|it| serde_json::from_value(it.clone()).ok());
            let groups = config.all("group_size").into_iter().filter_map(|it| it.as_u64());
            let stated = stated.chain(groups.map(|size| [1, size as usize]));
            let fits = |block: &[usize; 2]| {
                [0, 1].iter().all(|&axis| covers(block[axis], extents[axis], counts[axis]))
            };
            let stated: Vec<_> = stated.filter(fits).collect();
            if !stated.is_empty() {
                blocks = stated;
            }
        }
        blocks.sort_unstable();
        blocks.dedup();
        match blocks[..] {
            [block] => Ok(Self { numbers, across: counts[1], block }),
            _ => Err(refuse("and no config.json beside it gives the size of its blocks in")),
        }
    }

    fn combine(&self, row: usize, line: &mut [f64], combine: impl Fn(f64, f64) -> f64) {
        let numbers = &self.numbers[row / self.block[0] * self.across..];
        for (piece, &number) in line.chunks_mut(self.block[1]).zip(numbers) {
            piece.iter_mut().for_each(|value| *value = combine(*value, number));
        }
    }
}

fn covers(size: usize, extent: usize, count: usize) -> bool {
    size > 0 && extent.div_ceil(size) == count
}

/// The block sizes that quantisers use for these counts: those that divide the weight evenly, and
/// powers of two with a short block at the edge.
fn likely_blocks(extents: [usize; 2], counts: [usize; 2]) -> Vec<[usize; 2]> {
    let [heights, widths] = [0, 1].map(|axis| {
        let (extent, count) = (extents[axis], counts[axis]);
        let even = extent.is_multiple_of(count).then_some(extent / count);
        let power = extent.div_ceil(count).next_power_of_two();
        let is_other = count > 1 && even != Some(power) && covers(power, extent, count);
        Vec::from_iter(even.into_iter().chain(is_other.then_some(power)))
    });
    heights.iter().flat_map(|&height| widths.iter().map(move |&width| [height, width])).collect()
}
