//! Edge lists: on each line two zero-based node ids, and perhaps a weight.
//!
//! The lines up to the first edge fix the layout. The rest go through the chunked parser and the
//! assembler that Matrix Market files use.

mod columns;
mod edges;
mod fields;
mod lookalikes;
mod preamble;

use std::path::Path;

use sparse_format::{Csr, Element, Shape};

use self::edges::{Edges, Marks};
use self::lookalikes::Survey;
pub(crate) use self::preamble::Direction;
use crate::compression::{blame, open};
use crate::fit::Fit;
use crate::limits::{Holding, check_memory, csr_bytes};
use crate::matrix_market::{Entries, Field, Listing, Sink, Symmetry, parse_chunks};
use crate::{Error, Fault};

/// Reads a square matrix of the largest id + 1 rows. Repeated edges are summed.
pub(crate) fn read<T: Element>(path: &Path, fit: Fit) -> Result<(Csr<T>, Field), Error> {
    let mut blocks = Vec::new();
    let (listing, direction, field) = parse(path, fit, Holding::Small, &mut |entries, _| {
        blocks.push(entries.narrow()?);
        Ok(())
    })?;
    let matrix =
        assemble(listing, direction, true, &blocks).map_err(|fault| fault.in_file(path))?;
    Ok((matrix, field))
}

/// Only the ids tell the shape, so it is given for files that take no time to parse. A few bytes
/// of those can still ask for gigabytes of empty rows.
pub(crate) fn shape(path: &Path) -> Option<Shape> {
    const SMALL_BYTES: u64 = 256 << 10;
    path.metadata().ok().filter(|metadata| metadata.len() <= SMALL_BYTES)?;
    Some(parse(path, Fit::of::<f64>(), Holding::Large, &mut |_, _| Ok(())).ok()?.0.shape)
}

pub(crate) fn parse(
    path: &Path,
    fit: Fit,
    holding: Holding,
    sink: Sink<'_>,
) -> Result<(Listing, Direction, Field), Error> {
    let mut line = 0;
    let mut parse = || {
        let mut text = open(path)?;
        let (layout, first_lines) = preamble::read(&mut text, &mut line)?;
        let (mut survey, mut marks, mut checked_bytes) = (Survey::default(), Marks::default(), 0);
        let parse = |text: &[u8]| Edges::parse(&layout, fit, text);
        let mut accept = |_: &[u8], (lines, edges): (u64, Result<Edges, Fault>), line: &mut u64| {
            let before = std::mem::replace(line, *line + lines);
            let edges = edges?;
            marks.extend(edges.marks, before);
            survey.add(&edges.entries);
            // No header gives the size, so memory is checked whenever the need grows by a quarter.
            let entries = holding.entries(survey.edges as u128)?;
            let bytes =
                csr_bytes::<()>(survey.nodes(), entries) + (fit.dtype().size() * entries) as u64;
            if bytes > checked_bytes {
                holding.check_memory(bytes)?;
                checked_bytes = bytes + bytes / 4;
            }
            if edges.entries.values.is_empty() {
                Ok(())
            } else {
                sink(
                    edges.entries,
                    !matches!(layout.direction, Direction::Unstated | Direction::Directed),
                )
            }
        };
        for (number, text) in &first_lines {
            line = number - 1;
            accept(text, parse(text), &mut line)?;
        }
        parse_chunks(&mut text, &mut line, parse, accept)?;

        if let Some((number, fault)) = marks.doubt(layout.separator) {
            line = number;
            return Err(fault);
        }
        let is_weighted = layout.columns.weight.is_some() && !layout.has_attributes;
        if !layout.columns.are_named {
            line = first_lines[0].0;
            survey.check(is_weighted, layout.separator)?;
        }
        let listing = Listing {
            shape: Shape::new(survey.nodes(), survey.nodes()),
            symmetry: Symmetry::General,
            fit: Fit::Type(fit.dtype()),
            origin: 0,
        };
        Ok((listing, layout.direction, if is_weighted { Field::Real } else { Field::Pattern }))
    };
    parse().map_err(|fault| blame(fault, path, |fault| fault.at_line(path, line)))
}

/// `blocks` may be a part of the file, whose other pairs are listed both ways only if `may_be_symmetric`.
pub(crate) fn assemble<T: Element>(
    listing: Listing,
    direction: Direction,
    may_be_symmetric: bool,
    blocks: &[Entries<T>],
) -> Result<Csr<T>, Fault> {
    check_memory(csr_bytes::<T>(listing.shape.rows(), 0))?;
    let found = match direction {
        Direction::Unstated | Direction::Directed => return listing.to_csr(blocks),
        Direction::Undirected | Direction::EachUndirected => {
            match (Listing { symmetry: Symmetry::Symmetric, ..listing }).to_csr(blocks) {
                Err(Fault::BothTriangles { .. }) => {}
                mirrored => return mirrored,
            }
            "the graph is called undirected, but only some pairs are listed both ways alike"
        }
        Direction::Doubtful => "a comment has the word undirected, but the edges are not symmetric",
    };
    let matrix = listing.to_csr(blocks)?;
    if may_be_symmetric && is_symmetric(&matrix) {
        return Ok(matrix);
    }
    let remedy = "start the file with \"# Directed graph\" to read the edges as listed, or with \
                  \"# Undirected graph\" and list each pair one way to have them mirrored";
    Err(ambiguous(found, remedy))
}

fn is_symmetric<T: Element>(matrix: &Csr<T>) -> bool {
    matrix.triplets().all(|(row, col, value)| {
        let (columns, values) = matrix.row(col);
        let image = columns.binary_search(&(row as u32)).map(|at| values[at].to_f64().to_bits());
        image == Ok(value.to_f64().to_bits())
    })
}

fn ambiguous(found: impl Into<String>, remedy: &str) -> Fault {
    Fault::Ambiguous { found: found.into(), remedy: remedy.into() }
}
