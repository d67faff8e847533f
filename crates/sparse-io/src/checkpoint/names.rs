//! Finds a weight by its name, in either form, and suggests names when there is none.

use super::Checkpoint;
use super::tensor::Stored;
use crate::error::SHOWN;
use crate::{Error, Fault};

/// What replaces `weight` in the names of the bitmask form's three tensors.
pub(super) const PARTS: [&str; 3] = ["compressed", "bitmask", "shape"];

/// `name` without its last component, if that is `last`.
fn before<'a>(name: &'a str, last: &str) -> Option<&'a str> {
    name.strip_suffix(last).filter(|layer| layer.is_empty() || layer.ends_with('.'))
}

/// The names of the tensors that hold a weight in the bitmask form.
pub(super) fn part_names(weight: &str) -> [String; 3] {
    let layer = before(weight, "weight").map_or_else(|| format!("{weight}."), str::to_owned);
    PARTS.map(|part| format!("{layer}{part}"))
}

impl Checkpoint {
    /// The name of every tensor, sorted. A weight in the bitmask form is named once, as a weight.
    pub fn names(&self) -> Vec<String> {
        let stored = self.header.offset_keys().into_iter();
        let mut names: Vec<_> = stored.map(|name| self.owner(&name).unwrap_or(name)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The weight whose bitmask form this tensor is a part of.
    pub(super) fn owner(&self, name: &str) -> Option<String> {
        let weight = format!("{}weight", PARTS.iter().find_map(|part| before(name, part))?);
        self.bitmask_form(&weight).map(|_| weight)
    }

    fn bitmask_form(&self, weight: &str) -> Option<Stored<'_>> {
        let [values, bitmask, shape] = part_names(weight).map(|part| self.tensor(&part));
        Some(Stored::Bitmask { values: values?, bitmask: bitmask?, shape: shape? })
    }

    pub(super) fn find(&self, name: &str) -> Result<Stored<'_>, Fault> {
        // A part alone would pass for a matrix of the wrong width, so it stands for its weight.
        let whole = self.owner(name).and_then(|weight| self.bitmask_form(&weight));
        let found = whole.or_else(|| self.tensor(name).map(Stored::Dense));
        found.or_else(|| self.bitmask_form(name)).ok_or_else(|| {
            let mut names = self.names();
            names.sort_by_cached_key(|other| {
                // The distance takes memory in proportion to the lengths.
                let start = &other[..other.floor_char_boundary(256)];
                (!other.contains(name), strsim::damerau_levenshtein(name, start))
            });
            names.truncate(SHOWN);
            Fault::NoSuchTensor { name: name.into(), nearest: names }
        })
    }

    /// The name of the file's only matrix.
    pub(crate) fn only_matrix(&self) -> Result<String, Error> {
        let mut names = self.names();
        names.retain(|name| self.tensor(name).is_none_or(|tensor| tensor.shape().len() == 2));
        match <[String; 1]>::try_from(names) {
            Ok([name]) => Ok(name),
            Err(names) => Err(Fault::TensorNotNamed { names }.in_file(&self.path)),
        }
    }
}
