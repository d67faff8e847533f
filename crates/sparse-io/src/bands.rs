//! Reads a matrix a band of rows at a time: because it is large, or because only one band is wanted.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use sparse_format::assembly::{bands, small_limit};
use sparse_format::{Csr, Dtype, Element, LargeCsr};

use crate::edge_list::{self, Direction};
use crate::fit::Fit;
use crate::limits::{Holding, check_memory, csr_bytes, reserve};
use crate::matrix_market::{self, Entries, Listing, Sink, Symmetry};
use crate::scalars::Scalar;
use crate::source::{FileType, Origin};
use crate::{Error, Fault, Source, npz};

/// How a source's entries make its matrix.
#[derive(Clone, Copy)]
struct Rules {
    listing: Listing,
    direction: Direction,
    /// Whether an edge list has each pair as often one way as the other.
    is_balanced: bool,
    /// In NumPy, true and true add up to true.
    is_boolean: bool,
}

impl Rules {
    /// A matrix of the whole shape, whose rows are right where all their entries are given.
    fn assemble<T: Element>(self, blocks: &[Entries<T>]) -> Result<Csr<T>, Fault> {
        let mut matrix =
            edge_list::assemble(self.listing, self.direction, self.is_balanced, blocks)?;
        if self.is_boolean {
            matrix
                .values_mut()
                .iter_mut()
                .for_each(|value| *value = T::from_f64(value.to_f64().min(1.0)));
        }
        Ok(matrix)
    }
}

/// For each row, how many entries are listed in it or mirrored into it.
#[derive(Default)]
struct Tally(Vec<u64>);

impl Tally {
    fn add(&mut self, cells: &[[u32; 2]], mirrors: bool) -> Result<(), Fault> {
        let rows =
            cells.iter().flat_map(|cell| &cell[..1 + usize::from(mirrors && cell[0] != cell[1])]);
        self.reach(rows.clone().max().map_or(0, |&last| last as usize + 1))?;
        rows.for_each(|&row| self.0[row as usize] += 1);
        Ok(())
    }

    fn reach(&mut self, rows: usize) -> Result<(), Fault> {
        if let Some(more @ 1..) = rows.checked_sub(self.0.len()) {
            reserve(&mut self.0, more)?;
            self.0.resize(rows, 0);
        }
        Ok(())
    }

    /// The entries before each of so many rows, and then all of them.
    fn into_offsets(mut self, rows: usize) -> Result<Vec<u64>, Fault> {
        self.reach(rows + 1)?;
        self.0.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        Ok(self.0)
    }
}

/// The entries that lie in these rows, or may be mirrored into them.
fn within<T: Element>(
    all: &Entries<T>,
    rows: &Range<usize>,
    mirrors: bool,
) -> Result<Entries<T>, Fault> {
    let is_inside = |cell: &[u32; 2]| {
        cell[..1 + usize::from(mirrors)].iter().any(|&row| rows.contains(&(row as usize)))
    };
    let (count, mut cells, mut values) =
        (all.cells.iter().filter(|cell| is_inside(cell)).count(), Vec::new(), Vec::new());
    reserve(&mut cells, count)?;
    reserve(&mut values, count)?;
    for (&cell, &value) in
        all.cells.iter().zip(&all.values).filter(|own| count > 0 && is_inside(own.0))
    {
        cells.push(cell);
        values.push(value);
    }
    Ok(Entries { cells, values, imaginary: Vec::new() })
}

/// A number that only this cell's mirror image cancels, but for a chance of one in 2⁶⁴.
fn imbalance(&[row, col]: &[u32; 2]) -> u64 {
    let hash = |cell: [u32; 2]| BuildHasherDefault::<DefaultHasher>::new().hash_one(cell);
    hash([row, col]).wrapping_sub(hash([col, row]))
}

pub(crate) fn whole_only() -> Fault {
    Fault::Unsupported {
        found: "this kind of file can be read only whole".into(),
        remedy: "rewrite it with `sparse convert`, as .npz or .mtx".into(),
    }
}

impl Source {
    /// [`read_csr`](Self::read_csr), for a matrix of any number of entries.
    ///
    /// Matrix Market files, edge lists, and `.npz` files of CSR, CSC or COO may have over two billion.
    ///
    /// # Errors
    /// As for `read_csr`.
    pub fn read_large<T: Element>(&self) -> Result<LargeCsr<T>, Error> {
        let whole = match self.checked_origin()? {
            Origin::File(_, FileType::MatrixMarket | FileType::EdgeList) => None,
            Origin::File(path, FileType::Npz) => npz::read_in_one_piece(path)?,
            _ => Some(self.read_csr()?.into()),
        };
        if let Some(matrix) = whole {
            return Ok(matrix);
        }
        let (mut blocks, mut mirrors) = (Vec::new(), false);
        let rules =
            self.stream::<T>(Fit::of::<T>(), Holding::Large, 0..0, &mut |entries, may_mirror| {
                mirrors = may_mirror;
                entries.narrow::<T>().map(|own| blocks.push(own))
            })?;
        let (shape, listed) =
            (rules.listing.shape, blocks.iter().map(|own| own.cells.len()).sum::<usize>());
        let assemble = || {
            if listed << u32::from(mirrors) <= small_limit() {
                return Rules { is_balanced: true, ..rules }.assemble(&blocks).map(LargeCsr::from);
            }
            let mut tally = Tally::default();
            blocks.iter().try_for_each(|block| tally.add(&block.cells, mirrors))?;
            let offsets = tally.into_offsets(shape.rows())?;
            let band = |rows: Range<usize>| {
                let own = blocks.iter().map(|block| within(block, &rows, mirrors));
                Ok(rules.assemble(&own.collect::<Result<Vec<_>, _>>()?)?.slice_rows(rows)?)
            };
            let most = offsets[shape.rows()] as usize;
            check_memory(csr_bytes::<T>(shape.rows(), most))?;
            LargeCsr::stacked(
                shape,
                most,
                bands(shape.rows(), |row| offsets[row] as usize).into_iter().map(band),
            )
        };
        assemble().map_err(|fault| self.blame(fault))
    }

    /// Cuts the rows into so many ranges of nearly equal entries. It reads through the source, and
    /// holds only a count for each row.
    ///
    /// # Errors
    /// As for [`read_rows`](Self::read_rows).
    pub fn divide_rows(&self, parts: usize) -> Result<Vec<Range<usize>>, Error> {
        if matches!(self.checked_origin()?, Origin::File(path, _) if path.exists() && !path.is_file())
        {
            return Err(self.blame(Fault::Unsupported {
                found: "dividing it takes a plain file, which can be read twice".into(),
                remedy: "save it as one first".into(),
            }));
        }
        let mut tally = Tally::default();
        let sink: Sink<'_> = &mut |entries, mirrors| tally.add(&entries.cells, mirrors);
        let rows = self
            .stream::<f64>(Fit::Type(Dtype::Cf64), Holding::Part, 0..usize::MAX, sink)?
            .listing
            .shape
            .rows();
        let mut before = tally.into_offsets(rows).map_err(|fault| self.blame(fault))?;
        // A row counts as an entry too, so that empty ones are shared out.
        before.iter_mut().zip(0..).for_each(|(entries, row)| *entries += row);
        let edge = |part: usize| {
            let due = (u128::from(before[rows]) * part as u128 / parts as u128) as u64;
            let row = before.partition_point(|&own| own < due);
            row - usize::from(row > 0 && due - before[row - 1] < before[row] - due)
        };
        Ok((0..parts).map(|part| edge(part)..edge(part + 1)).collect())
    }

    /// Some of the matrix's rows, with all of its columns. It reads through the source, and holds only
    /// the entries that belong in those rows.
    ///
    /// # Errors
    /// As for [`read_csr`](Self::read_csr), and if the matrix lacks such rows. It takes generators,
    /// Matrix Market files, edge lists, and `.npz` files of CSR, CSC or COO, and refuses the others.
    pub fn read_rows<T: Element>(&self, rows: Range<usize>) -> Result<Csr<T>, Error> {
        let mut blocks = Vec::new();
        let rules = self.stream::<T>(
            Fit::of::<T>(),
            Holding::Part,
            rows.clone(),
            &mut |entries, mirrors| {
                blocks.push(within(&entries.narrow::<T>()?, &rows, mirrors)?);
                Ok(())
            },
        )?;
        let matrix = rules.assemble(&blocks).map_err(|fault| self.blame(fault))?;
        drop(blocks);
        matrix.slice_rows(rows).map_err(|error| self.blame(error.into()))
    }

    /// Hands over every entry of a file, or a generator's for `T` in these rows.
    fn stream<T: Element>(
        &self,
        fit: Fit,
        holding: Holding,
        rows: Range<usize>,
        sink: Sink<'_>,
    ) -> Result<Rules, Error> {
        let plain = |listing| Rules {
            listing,
            direction: Direction::Directed,
            is_balanced: true,
            is_boolean: false,
        };
        Ok(match self.checked_origin()? {
            Origin::File(path, FileType::MatrixMarket) => {
                plain(matrix_market::stream(path, fit, holding, sink)?.0)
            }
            Origin::File(path, FileType::EdgeList) => {
                let mut balance = 0_u64;
                let (listing, direction, _) =
                    edge_list::parse(path, fit, holding, &mut |entries, mirrors| {
                        let cells = entries.cells.iter().filter(|_| mirrors);
                        balance = cells.map(imbalance).fold(balance, u64::wrapping_add);
                        sink(entries, mirrors)
                    })?;
                Rules { direction, is_balanced: balance == 0, ..plain(listing) }
            }
            Origin::File(path, FileType::Npz) => Rules {
                is_boolean: npz::scalar(path)? == Scalar::Bool,
                ..plain(npz::stream(path, fit, sink)?)
            },
            Origin::File(..) => return Err(self.blame(whole_only())),
            Origin::Generator(generator) => {
                let shape = generator.stream::<T>(rows, sink).map_err(|fault| self.blame(fault))?;
                plain(Listing { shape, symmetry: Symmetry::General, fit, origin: 0 })
            }
        })
    }
}
