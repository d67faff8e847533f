//! Where each of SciPy's formats puts the values of its `data` array.

use npyz::Order;
use sparse_format::Shape;

use super::archive::Archive;
use crate::fit::Fit;
use crate::limits::{Holding, extent, reserve};
use crate::npy::Header;
use crate::{Error, Fault};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Csr,
    Csc,
    Bsr,
    Coo,
    Dia,
}

/// Each format, and the number of dimensions of its `data`.
const KINDS: [(&str, Kind, usize); 5] = [
    ("csr", Kind::Csr, 1),
    ("csc", Kind::Csc, 1),
    ("bsr", Kind::Bsr, 3),
    ("coo", Kind::Coo, 1),
    ("dia", Kind::Dia, 2),
];

/// The row of a value that is stored, but is not part of the matrix.
pub(super) const OUTSIDE: u32 = u32::MAX;

pub(super) enum Positions {
    /// CSR arrays whose rows are sorted and free of duplicates.
    Sorted { offsets: Vec<u32>, columns: Vec<u32> },
    /// Each value's row and column, in the order of `data`.
    Listed { rows: Vec<u32>, columns: Vec<u32> },
}

/// What the headers say of a matrix. Nothing large is read to find it.
pub(super) struct Layout {
    pub(super) kind: Kind,
    pub(super) shape: Shape,
    pub(super) data: Header,
}

impl Layout {
    pub(super) fn read(archive: &mut Archive<'_>, holding: Holding) -> Result<Self, Error> {
        let path = archive.path;
        let name = archive.text("format")?;
        let known = KINDS.iter().find(|known| known.0.as_bytes() == name);
        let unknown = || Fault::unknown("format", &name, KINDS.map(|it| it.0)).in_file(path);
        let &(_, kind, rank) = known.ok_or_else(unknown)?;

        let dimensions = archive.header("shape")?.len();
        if dimensions != 2 {
            let found = format!("a {dimensions}-D sparse array");
            return Err(Fault::Unexpected { expected: "a 2-D matrix", found }.in_file(path));
        }
        let sizes = archive.indices("shape")?;
        let shape = Shape::new(sizes[0] as usize, sizes[1] as usize);

        let data = archive.header("data")?;
        let check = || {
            data.scalar()?;
            if data.shape.len() != rank {
                let expected = ["a 1-D", "a 2-D", "a 3-D"][rank - 1];
                return Err(Fault::Rank { expected, shape: data.shape.clone() });
            }
            if let [_, height, width] = data.shape[..] {
                let tiles = |size: usize, block| block > 0 && size.is_multiple_of(block as usize);
                if !tiles(shape.rows(), height) || !tiles(shape.cols(), width) {
                    let found = format!("{height} x {width} blocks in a {shape} matrix");
                    return Err(Fault::Unexpected {
                        expected: "blocks that divide the shape",
                        found,
                    });
                }
            }
            holding.entries(data.len() as u128)?;
            extent("blocks or diagonals", if rank > 1 { data.shape[0].into() } else { 0 })
        };
        check().map_err(|fault| fault.in_array(path, "data"))?;
        Ok(Self { kind, shape, data })
    }

    /// The memory to read it, if a CSR matrix's rows are sorted.
    pub(super) fn peak_bytes(&self, value_bytes: usize) -> u64 {
        let (entries, rows) = (self.data.len() as u64, self.shape.rows() as u64);
        let csr = 4 * rows + entries * (4 + value_bytes as u64);
        let listed = entries * (8 + value_bytes as u64);
        match self.kind {
            Kind::Csr => csr,
            Kind::Csc => csr + listed + 4 * self.shape.cols() as u64,
            Kind::Bsr | Kind::Coo => csr + listed,
            Kind::Dia => csr + listed + 8 * self.data.shape[0],
        }
    }

    /// A diagonal's zeros only fill it out, so SciPy drops them.
    pub(super) fn drops_zeros(&self) -> bool {
        self.kind == Kind::Dia
    }

    /// The lengths of the index arrays must agree with `data` and the shape.
    pub(super) fn check_lengths(&self, archive: &mut Archive<'_>) -> Result<(), Error> {
        let count = self.data.shape[0];
        let lines =
            |lines: usize| vec![("indptr", vec![lines as u64 + 1]), ("indices", vec![count])];
        let expected = match self.kind {
            Kind::Csr | Kind::Bsr => lines(self.shape.rows() / self.block()[0]),
            Kind::Csc => lines(self.shape.cols()),
            Kind::Coo if archive.has("coords") => vec![("coords", vec![2, count])],
            Kind::Coo => vec![("row", vec![count]), ("col", vec![count])],
            Kind::Dia => vec![("offsets", vec![count])],
        };
        for (name, expected) in expected {
            let found = archive.header(name)?.shape;
            if found != expected {
                return Err(Fault::WrongShape { expected, found }.in_array(archive.path, name));
            }
        }
        Ok(())
    }

    pub(super) fn positions(&self, archive: &mut Archive<'_>) -> Result<Positions, Error> {
        self.check_lengths(archive)?;
        let positions = match self.kind {
            Kind::Coo if archive.has("coords") => {
                let (order, coords) = (archive.header("coords")?.order, archive.indices("coords")?);
                let count = self.data.len();
                let (step, second) = if order == Order::C { (1, count) } else { (2, 1) };
                self.list(|[entry, ..]| (coords[entry * step], coords[entry * step + second]))
            }
            Kind::Coo => {
                let (rows, columns) = (archive.indices("row")?, archive.indices("col")?);
                Ok(Positions::Listed { rows, columns })
            }
            Kind::Dia => {
                let integers = archive.header("offsets")?.integers();
                integers.map_err(|fault| fault.in_array(archive.path, "offsets"))?;
                let offsets = archive.values::<f64>("offsets", Fit::Exact)?;
                let rows = 0.0..self.shape.rows() as f64;
                self.list(|[diagonal, col, _]| match col as f64 - offsets[diagonal] {
                    row if rows.contains(&row) && col < self.shape.cols() => {
                        (row as u32, col as u32)
                    }
                    _ => (OUTSIDE, 0),
                })
            }
            _ => self.compressed(archive.indices("indptr")?, archive.indices("indices")?),
        };
        positions.map_err(|fault| fault.in_file(archive.path))
    }

    fn block(&self) -> [usize; 2] {
        match self.data.shape[..] {
            [_, height, width] => [height as usize, width as usize],
            _ => [1, 1],
        }
    }

    fn compressed(&self, offsets: Vec<u32>, indices: Vec<u32>) -> Result<Positions, Fault> {
        let (first, last) = (offsets[0], offsets[offsets.len() - 1] as usize);
        let fall = offsets.windows(2).find(|span| span[0] > span[1]);
        if first != 0 || last > indices.len() || fall.is_some() {
            let found = match fall {
                Some(span) => format!("{} followed by {}", span[0], span[1]),
                None => format!("{first} to {last} for {}", indices.len()),
            };
            let expected = "indptr to rise from 0 to the number of indices";
            return Err(Fault::Unexpected { expected, found });
        }
        let mut spans = offsets.windows(2).map(|span| &indices[span[0] as usize..span[1] as usize]);
        let is_whole = self.kind == Kind::Csr && last == indices.len();
        if is_whole && spans.all(|span| span.is_sorted_by(|left, right| left < right)) {
            return Ok(Positions::Sorted { offsets, columns: indices });
        }

        let mut lines = Vec::new();
        reserve(&mut lines, indices.len())?;
        for (line, &end) in (0..).zip(&offsets[1..]) {
            lines.resize(end as usize, line);
        }
        // SciPy allows spare room after the last line.
        lines.resize(indices.len(), OUTSIDE);
        match self.kind {
            Kind::Csr => Ok(Positions::Listed { rows: lines, columns: indices }),
            Kind::Csc => {
                let mut rows = indices;
                rows[last..].fill(OUTSIDE);
                Ok(Positions::Listed { rows, columns: lines })
            }
            _ => self.blocks(&lines, &indices),
        }
    }

    fn blocks(&self, rows: &[u32], columns: &[u32]) -> Result<Positions, Fault> {
        let [height, width] = self.block();
        let grid = Shape::new(self.shape.rows() / height, self.shape.cols() / width);
        let is_outside =
            |&(&row, &col): &(&u32, &u32)| row != OUTSIDE && col as usize >= grid.cols();
        if let Some((_, &col)) = rows.iter().zip(columns).find(is_outside) {
            return Err(Fault::IndexOutOfRange {
                axis: "block column",
                index: col.into(),
                shape: self.shape,
            });
        }
        self.list(|[block, row, col]| match rows[block] {
            OUTSIDE => (OUTSIDE, 0),
            first => (
                (first as usize * height + row) as u32,
                (columns[block] as usize * width + col) as u32,
            ),
        })
    }

    /// Asks `place` for the row and column of each index into `data`, in the order stored.
    fn list(&self, place: impl Fn([usize; 3]) -> (u32, u32)) -> Result<Positions, Fault> {
        let (mut rows, mut columns) = (Vec::new(), Vec::new());
        reserve(&mut rows, self.data.len())?;
        reserve(&mut columns, self.data.len())?;
        let fastest_first = if self.data.order == Order::C { [2, 1, 0] } else { [0, 1, 2] };
        let extents = [0, 1, 2].map(|axis| self.data.shape.get(axis).map_or(1, |&it| it as usize));
        let mut index = [0; 3];
        for _ in 0..self.data.len() {
            let (row, col) = place(index);
            rows.push(row);
            columns.push(col);
            for axis in fastest_first {
                index[axis] += 1;
                if index[axis] < extents[axis] {
                    break;
                }
                index[axis] = 0;
            }
        }
        Ok(Positions::Listed { rows, columns })
    }
}
