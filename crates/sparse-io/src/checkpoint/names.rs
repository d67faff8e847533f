//! Finds a weight by its name, in any form, and suggests names when there is none.

use std::collections::BTreeSet;

use super::Checkpoint;
use super::quantisation::PACKED_NAMES;
use super::stored::{Compressed, Stored};
use crate::error::SHOWN;
use crate::{Error, Fault};

/// What follows a weight's name in that of its bitmask, and of its transpose's.
const BITMASK_ENDINGS: [&str; 2] = ["_bitmask", "_transposed_bitmask"];

/// What replaces `weight` in the names of the three tensors of compressed-tensors.
const PARTS: [&str; 3] = ["compressed", "bitmask", "shape"];

pub(super) fn bitmask_name(weight: &str, is_transposed: bool) -> String {
    format!("{weight}{}", BITMASK_ENDINGS[usize::from(is_transposed)])
}

/// The name of a tensor's layer with the dot after it, and the tensor's name within the layer.
pub(super) fn split(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('.').map_or(0, |dot| dot + 1))
}

impl Checkpoint {
    /// The name of every tensor, sorted. A compressed weight is named once, as a weight.
    pub fn names(&self) -> Vec<String> {
        let own_name = |name: &String| self.owner(name).unwrap_or_else(|| name.clone());
        let mut names: Vec<_> = self.places.keys().map(own_name).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The compressed weight that this tensor is a part of, unless the two have one name.
    pub(super) fn owner(&self, name: &str) -> Option<String> {
        let (layer, last) = split(name);
        let ours = BITMASK_ENDINGS.iter().filter_map(|ending| name.strip_suffix(ending));
        let theirs = PARTS.contains(&last).then(|| format!("{layer}weight"));
        let is_owner = |weight: &String| matches!(self.stored(weight), Some(Stored::Compressed(_)));
        ours.map(str::to_owned).chain(theirs).find(is_owner)
    }

    /// The tensors of one of the [`names`](Self::names).
    pub(super) fn stored(&self, weight: &str) -> Option<Stored<'_>> {
        let Some(values) = self.tensor(weight) else {
            let (layer, "weight") = split(weight) else { return None };
            let [values, bitmask, extents] = PARTS.map(|it| self.tensor(&format!("{layer}{it}")));
            let (values, bitmask, extents) = (values?, bitmask?, Some(extents?));
            let form = Compressed { values, bitmask, extents, is_transposed: false };
            return Some(Stored::Compressed(form));
        };
        let compressed = [false, true].into_iter().find_map(|is_transposed| {
            let bitmask = self.tensor(&bitmask_name(weight, is_transposed))?;
            let form = Compressed { values, bitmask, extents: None, is_transposed };
            matches!(values.shape(), [_, _, 2]).then_some(form)
        });
        Some(compressed.map_or(Stored::Dense(values), Stored::Compressed))
    }

    /// What a user means by this name, and its own name.
    pub(super) fn find(&self, name: &str) -> Result<(String, Stored<'_>), Fault> {
        // A part alone would pass for a matrix of the wrong width, so it stands for its weight.
        let own = self.owner(name).unwrap_or_else(|| name.to_owned());
        if let Some(stored) = self.stored(&own) {
            return Ok((own, stored));
        }
        let of_layer = format!("{name}.weight");
        if let Some(stored @ Stored::Compressed(_)) = self.stored(&of_layer) {
            return Ok((of_layer, stored));
        }
        if let (layer, "weight") = split(name) {
            for packed in PACKED_NAMES.map(|(last, _)| format!("{layer}{last}")) {
                self.stored(&packed)
                    .map_or(Ok(()), |stored| self.check_unpacked(&packed, stored))?;
            }
        }
        let mut names = self.names();
        names.sort_by_cached_key(|other| {
            // The distance takes memory in proportion to the lengths.
            let start = &other[..other.floor_char_boundary(256)];
            (!other.contains(name), strsim::damerau_levenshtein(name, start))
        });
        names.truncate(SHOWN);
        Err(Fault::NoSuchTensor { name: name.into(), nearest: names })
    }

    /// The name of the only matrix, not counting a quantised weight's scales.
    pub(crate) fn only_matrix(&self) -> Result<String, Error> {
        let mut names = self.names();
        names.retain(|name| self.stored(name).is_some_and(|stored| stored.rank() == 2));
        let parameters: BTreeSet<_> = names.iter().flat_map(|it| self.parameters_of(it)).collect();
        names.retain(|name| !parameters.contains(name.as_str()));
        match <[String; 1]>::try_from(names) {
            Ok([name]) => Ok(name),
            Err(names) => Err(Fault::TensorNotNamed { names }.in_file(&self.path)),
        }
    }
}
