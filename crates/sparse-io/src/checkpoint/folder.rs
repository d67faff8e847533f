//! The files of a model's folder: its shards, their index, and what goes with them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::config::read_json;
use super::shard::Shard;
use crate::source::has_ending;
use crate::{Error, Fault};

pub(crate) const INDEX_ENDING: &str = ".safetensors.index.json";

/// The files in which other programs keep weights, and their indexes.
const WEIGHT_ENDINGS: [&str; 17] = [
    ".bin",
    ".ckpt",
    ".ggml",
    ".gguf",
    ".h5",
    ".index.json",
    ".keras",
    ".mlmodel",
    ".msgpack",
    ".npz",
    ".onnx",
    ".onnx_data",
    ".ot",
    ".pt",
    ".pth",
    ".safetensors",
    ".tflite",
];

#[derive(Debug)]
pub(super) struct Folder {
    pub(super) path: PathBuf,
    /// Names within the folder.
    pub(super) shards: Vec<PathBuf>,
    pub(super) index: Option<Index>,
}

/// Says which shard holds each tensor.
#[derive(Debug)]
pub(super) struct Index {
    pub(super) name: PathBuf,
    whole: Value,
    shard_of: BTreeMap<String, String>,
}

impl Folder {
    /// The model that `path` stands for, unless it is one file of tensors.
    pub(super) fn find(path: &Path) -> Result<Option<Self>, Error> {
        let main = match path.is_dir() {
            true => path.join(main_file(path).map_err(|fault| fault.in_file(path))?),
            false if has_ending(path, INDEX_ENDING) => path.to_owned(),
            false => return Ok(None),
        };
        let is_index = has_ending(&main, INDEX_ENDING);
        let index = is_index.then(|| Index::read(&main)).transpose();
        let index = index.map_err(|fault| fault.in_file(&main))?;
        let shards = match &index {
            Some(index) => index.shard_of.values().map(PathBuf::from).collect(),
            None => BTreeSet::from([file_name(&main)]),
        };
        Ok(Some(Self { path: folder_of(&main).into(), shards: Vec::from_iter(shards), index }))
    }

    pub(super) fn shard_paths(&self) -> Vec<PathBuf> {
        self.shards.iter().map(|name| self.path.join(name)).collect()
    }

    /// The files that a changed copy of the model keeps as they are, such as its configuration and
    /// tokenizer; and the files and folders that it leaves out, since they hold the old weights.
    pub(super) fn companions(&self) -> io::Result<(Vec<PathBuf>, Vec<PathBuf>)> {
        let is_weights = |name: &Path| WEIGHT_ENDINGS.iter().any(|it| has_ending(name, it));
        let (mut kept, mut left_out) = (Vec::new(), Vec::new());
        for name in list(&self.path)? {
            let path = self.path.join(&name);
            if self.shards.contains(&name) || self.index.as_ref().is_some_and(|it| it.name == name)
            {
                continue;
            }
            if !path.is_dir() {
                let is_kept = path.is_file() && !is_weights(&name);
                if is_kept { &mut kept } else { &mut left_out }.push(name);
                continue;
            }
            // sentence-transformers keeps a model's later stages in folders such as `2_Dense`.
            let number = name.to_str().and_then(|name| name.split_once('_'));
            let is_stage = number.is_some_and(|(number, _)| number.parse::<u8>().is_ok());
            let is_kept = |it: &PathBuf| path.join(it).is_file() && (is_stage || !is_weights(it));
            match list(&path).ok().filter(|inside| inside.iter().all(is_kept)) {
                Some(inside) => kept.extend(inside.iter().map(|file| name.join(file))),
                None => left_out.push(name),
            }
        }
        Ok((kept, left_out))
    }
}

impl Index {
    fn read(path: &Path) -> Result<Self, Fault> {
        let whole = read_json(path)?;
        let shard_of: BTreeMap<String, String> =
            serde_json::from_value(whole["weight_map"].clone()).unwrap_or_default();
        if shard_of.is_empty() {
            let expected = "a \"weight_map\" from tensors to their files";
            return Err(Fault::Unexpected { expected, found: "none".to_owned() });
        }
        // A copy of the model writes files of these names, so none may lead out of the folder.
        if let Some(name) =
            shard_of.values().find(|&it| file_name(it.as_ref()).as_os_str() != &**it)
        {
            return Err(Fault::unexpected("a shard in the index's own folder", name.as_bytes()));
        }
        Ok(Self { name: file_name(path), whole, shard_of })
    }

    /// The text of this index for other tensors, which take `bytes` in all.
    pub(super) fn rewritten(&self, shard_of: BTreeMap<String, &Path>, bytes: usize) -> String {
        let mut whole = self.whole.clone();
        whole["weight_map"] = json!(shard_of);
        if !whole["metadata"].is_object() {
            whole["metadata"] = json!({});
        }
        whole["metadata"]["total_size"] = json!(bytes);
        format!("{whole:#}\n")
    }
}

/// Each tensor's place among the shards.
pub(super) fn place_tensors(
    shards: &[Shard],
    folder: Option<&Folder>,
) -> Result<BTreeMap<String, usize>, Error> {
    let disagreement = |cause| Fault::Damaged { what: "the shards do not make one model", cause };
    let mut places = BTreeMap::new();
    for (place, shard) in shards.iter().enumerate() {
        for name in shard.header.offset_keys() {
            if let Some(other) = places.insert(name.clone(), place) {
                let cause = format!("{name:?} is also in {:?}", shards[other].path);
                return Err(disagreement(cause).in_file(&shard.path));
            }
        }
    }
    if let Some(Folder { path, index: Some(index), .. }) = folder
        && let Some((name, shard)) = index.shard_of.iter().find(|it| !places.contains_key(it.0))
    {
        let cause = format!("the index lists {name:?}, which is not in this file");
        return Err(disagreement(cause).in_file(&path.join(shard)));
    }
    Ok(places)
}

/// If an index beside this file lists it as a shard, the tensors of the other shards.
pub(super) fn other_shards(shard: &Path) -> BTreeSet<String> {
    // Shards are named like `model-00001-of-00002.safetensors`.
    let name = file_name(shard).to_string_lossy().into_owned();
    let stem = name.split_once("-0").map_or("model", |(stem, _)| stem);
    match Index::read(&shard.with_file_name(format!("{stem}{INDEX_ENDING}"))) {
        Ok(Index { shard_of, .. }) if shard_of.values().any(|other| *other == name) => {
            shard_of.into_iter().filter(|(_, other)| *other != name).map(|it| it.0).collect()
        }
        _ => BTreeSet::new(),
    }
}

/// The index or lone file of the folder's model. transformers' own names come first, in its order.
fn main_file(folder: &Path) -> Result<PathBuf, Fault> {
    let names = list(folder)?;
    let ending_in = |ending| Vec::from_iter(names.iter().filter(|name| has_ending(name, ending)));
    let (indexes, files) = (ending_in(INDEX_ENDING), ending_in(".safetensors"));
    let usual = ["model.safetensors", "model.safetensors.index.json"].map(PathBuf::from);
    if let Some(name) = usual.into_iter().find(|name| names.contains(name)) {
        return Ok(name);
    }
    match (&indexes[..], &files[..]) {
        ([only], _) | ([], [only]) => Ok(only.to_path_buf()),
        _ => {
            let candidates = if indexes.is_empty() { files } else { indexes };
            let files = candidates.iter().map(|name| name.display().to_string()).collect();
            Err(Fault::NoModel { files })
        }
    }
}

/// The names in a folder that are not hidden, sorted.
fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(PathBuf::from(entry?.file_name())));
    let mut names = entries.collect::<io::Result<Vec<_>>>()?;
    names.retain(|name| !name.as_os_str().as_encoded_bytes().starts_with(b"."));
    names.sort_unstable();
    Ok(names)
}

fn file_name(path: &Path) -> PathBuf {
    path.file_name().unwrap_or_default().into()
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref())
}
