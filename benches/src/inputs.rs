//! The matrices and operands that are multiplied, and the check of a result.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    Coo, Csr, DenseLayout, DenseMut, DenseRef, Dtype, Element, Gives, MatrixLayout, Plan,
    PlanOptions, Product, Shape,
};
use sparse_io::Source;

use crate::limit::Work;

/// The name and source of each matrix file in the folder, if one was given.
pub fn files(folder: Option<&Path>) -> Result<Vec<(String, Source)>> {
    let Some(folder) = folder else { return Ok(Vec::new()) };
    let mut files = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // An edge list's name does not tell it from a folder's notes, so those are left out.
        if [".mtx", ".smtx", ".npz", ".tar.gz"].iter().any(|kind| name.contains(kind)) {
            files.extend(Source::new(entry.path()).ok().map(|source| (name, source)));
        }
    }
    files.sort_by_key(|(name, _)| name.to_lowercase());
    Ok(files)
}

/// The name and source of each generator.
pub fn generated(specs: &[impl AsRef<str>]) -> Result<Vec<(String, Source)>> {
    let named = |spec: &str| Ok((spec.to_owned(), Source::new(spec)?));
    specs.iter().map(|spec| named(spec.as_ref())).collect()
}

/// Keeps the cases whose names contain one of the filters, or all if there are none. A name counts
/// as ending in a slash, so `/1/` takes width 1 and not 16.
///
/// # Errors
/// If a filter matches nothing, so that a typing mistake does not cost a whole run.
pub fn select<C>(cases: &mut Vec<C>, filters: &[String], name: fn(&C) -> String) -> Result<()> {
    let matches = |case: &C, filter: &String| (name(case) + "/").contains(filter);
    for filter in filters {
        let hint = if filter.contains("files") { "; files come from --matrices" } else { "" };
        let is_used = cases.iter().any(|case| matches(case, filter));
        ensure!(is_used, "no case's name contains {filter:?}{hint}");
    }
    cases.retain(|case| filters.is_empty() || filters.iter().any(|filter| matches(case, filter)));
    Ok(())
}

/// The same values on every call: between -0.5 and 0.5, or bytes from 0 to 127, as oneDNN needs.
pub fn random<T: Element>(len: usize) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(1);
    let (scale, shift) = if T::DTYPE == Dtype::I8 { (127.0, 0.0) } else { (1.0, -0.5) };
    let mut part = |is_there: bool| if is_there { random.f64() * scale + shift } else { 0.0 };
    (0..len).map(|_| T::from_parts([part(true), part(T::DTYPE.is_complex())])).collect()
}

/// A matrix's pattern with values that cannot be stored in a shorter form.
pub fn with_random_values<T: Element>(a: &Csr<f64>) -> Result<Csr<T>> {
    Ok(Csr::from_pattern(a.pattern().clone(), random(a.nnz()))?)
}

/// An X, and the layout of the Y that goes with it.
pub struct Operands<T> {
    /// X's elements.
    pub x: Vec<T>,
    order: MatrixLayout,
    x_layout: DenseLayout,
    y_layout: DenseLayout,
}

impl<T: Element> Operands<T> {
    /// A random X for a matrix of this shape.
    pub fn new(a: Shape, width: usize, order: MatrixLayout) -> Self {
        let layout = match order {
            MatrixLayout::RowMajor => DenseLayout::row_major,
            _ => DenseLayout::col_major,
        };
        let (x_layout, y_layout) = (layout(a.cols(), width), layout(a.rows(), width));
        Self { x: random(a.cols() * width), order, x_layout, y_layout }
    }

    /// The columns of X and of Y.
    pub fn width(&self) -> usize {
        self.x_layout.cols()
    }

    /// The options that announce these operands.
    pub fn options(&self) -> PlanOptions {
        PlanOptions::new().expected_width(self.width()).expected_layout(self.order)
    }

    /// A Y of NaNs, which expose what a product leaves unwritten.
    pub fn blank_y<Y: Element>(&self) -> Vec<Y> {
        vec![Y::from_f64(f64::NAN); self.y_len()]
    }

    /// The elements of Y.
    pub fn y_len(&self) -> usize {
        self.y_layout.rows() * self.y_layout.cols()
    }

    /// Hands `call` the product into this Y.
    pub fn with_product<Y: Element, R>(
        &self,
        y: &mut [Y],
        call: impl FnOnce(Product<'_, T>) -> R,
    ) -> R
    where
        T: Gives<Y>,
    {
        let x = DenseRef::new(&self.x, self.x_layout).expect("X was made for its layout");
        call(Product::new(&x, &mut DenseMut::new(y, self.y_layout).expect("Y is from `blank_y`")))
    }

    /// `Y = A X`.
    pub fn multiply<Y: Element>(&self, plan: &Plan<T>, y: &mut [Y])
    where
        T: Gives<Y>,
    {
        self.with_product(y, |product| plan.multiply(product)).expect("the operands fit the plan");
    }

    /// The kernel that `plan` runs on these operands, and what it must do for `nnz` entries.
    pub fn describe<Y: Element>(&self, plan: &Plan<T>, nnz: usize) -> (String, Work)
    where
        T: Gives<Y>,
    {
        let (width, written_bytes) = (self.width(), self.y_len() * size_of::<Y>());
        self.with_product(&mut vec![Y::default(); self.y_len()], |product| {
            let read_bytes = plan.bytes_for(&product) - written_bytes;
            let kernel = plan.decision_for(&product).kernel().to_owned();
            (kernel, Work::new::<T>(read_bytes, written_bytes, nnz, width))
        })
    }

    /// How much of its converted matrix `plan` reads for these operands.
    pub fn matrix_bytes(&self, plan: &Plan<T>) -> usize {
        let mut y = self.blank_y::<T>();
        let operand_bytes = (self.x.len() + y.len()) * size_of::<T>();
        self.with_product(&mut y, |product| plan.bytes_for(&product)) - operand_bytes
    }

    /// Checks that all of a Y was written, and compares about so many of its rows with the
    /// reference, which is slow.
    pub fn checker<Y: Element>(
        &self,
        a: &Csr<T>,
        rows: usize,
    ) -> Result<impl Fn(&[Y]) -> Result<()> + use<T, Y>>
    where
        T: Gives<Y>,
    {
        let (y, width) = (self.y_layout, self.y_layout.cols());
        // An odd step meets each row of a tile.
        let step = (y.rows() / rows) | 1;
        let rows = y.rows().div_ceil(step);
        let x = DenseRef::new(&self.x, self.x_layout)?;
        let mut unread = vec![Y::default(); rows * width];
        let mut unread = DenseMut::new(&mut unread, DenseLayout::row_major(rows, width))?;
        let product = Product::new(&x, &mut unread);
        let expected = if step == 1 {
            Expected::new(a, &product)?
        } else {
            let kept = (0..rows).flat_map(|row| {
                let (columns, values) = a.row(row * step);
                columns.iter().zip(values).map(move |(&col, &value)| (row, col as usize, value))
            });
            Expected::new(&Coo::from_triplets((rows, a.shape().cols()), kept)?.to_csr()?, &product)?
        };
        let checked = DenseLayout::strided(rows, width, step * y.row_stride(), y.col_stride());
        Ok(move |y: &[Y]| {
            ensure!(!y.iter().any(|y| y.to_f64().is_nan()), "part of Y was not written");
            let deviation = expected.deviation(DenseRef::new(y, checked)?);
            let (row, col) = deviation.position();
            ensure!(deviation.is_within_bound(), "element ({}, {col}) is off", row * step);
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_folders_notes_are_not_taken_for_matrices() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["a.mtx.gz", "b.smtx", "SOURCES.tsv", "notes.txt"] {
            std::fs::write(folder.path().join(name), "").unwrap();
        }
        let names = super::files(Some(folder.path())).unwrap().into_iter().map(|(name, _)| name);
        assert_eq!(names.collect::<Vec<_>>(), ["a.mtx.gz", "b.smtx"]);
    }

    #[test]
    fn several_filters_add_up_and_an_idle_one_is_refused() {
        let select = |filters: &[&str]| {
            let mut cases = vec!["spmv/a", "spmm/a", "2:4/b"];
            let filters: Vec<_> = filters.iter().map(ToString::to_string).collect();
            super::select(&mut cases, &filters, ToString::to_string).map(|()| cases)
        };
        assert_eq!(select(&[]).unwrap().len(), 3);
        assert_eq!(select(&["2:4", "spmv", "v/a"]).unwrap(), ["spmv/a", "2:4/b"]);
        assert_eq!(select(&["/b/"]).unwrap(), ["2:4/b"]);
        let error = select(&["spmv", "blocks"]).unwrap_err();
        assert_eq!(error.to_string(), "no case's name contains \"blocks\"");
    }
}
