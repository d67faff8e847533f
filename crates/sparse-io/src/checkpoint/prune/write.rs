//! Lays out a pruned checkpoint's files, and writes each from start to end, so that it may be a pipe.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use safetensors::Dtype as StoredType;
use safetensors::tensor::TensorInfo;
use serde_json::json;

use super::rewrite::Inputs;
use super::{PrunedTensor, Pruning};
use crate::checkpoint::folder::Folder;
use crate::checkpoint::names::bitmask_name;
use crate::checkpoint::shard::Shard;
use crate::output::{FolderDraft, write_whole};
use crate::{Error, Fault};

/// A tensor of the output.
struct Entry {
    name: String,
    dtype: StoredType,
    shape: Vec<usize>,
    /// The weight whose bitmask it is.
    masks: Option<String>,
}

impl Entry {
    fn byte_len(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.bitsize() / 8
    }
}

/// How far the job has come.
struct Tally<'a> {
    pruned: Vec<PrunedTensor>,
    advance: &'a mut dyn FnMut(usize),
    /// The place of a fault that is the input's, and not the output's.
    blamed: Option<Error>,
}

impl Pruning {
    /// Writes the output whole or not at all, on the current rayon pool. A file's output may be the
    /// input's path, and a folder's must be new or empty. `progress` gets the bytes of tensors written
    /// and to write in all, after each tensor.
    ///
    /// # Errors
    /// If the input cannot be read, the output cannot be written, a score is NaN, or a weight does not
    /// fit in memory.
    pub fn write(self, mut progress: impl FnMut(u64, u64)) -> Result<Vec<PrunedTensor>, Error> {
        let layouts: Vec<_> = self.checkpoint.shards.iter().map(|it| self.lay_out(it)).collect();
        let (total, mut done) = (total_bytes(&layouts) as u64, 0);
        let advance = &mut |bytes| {
            done += bytes as u64;
            progress(done, total);
        };
        let mut tally = Tally { pruned: Vec::new(), advance, blamed: None };
        let (output, so_far) = (self.output.clone(), &mut tally);
        let written = match &self.checkpoint.folder {
            Some(folder) => self.write_folder(folder, &layouts, so_far),
            // The closure owns the input and closes it, since Windows may not replace an open file.
            None => write_whole(&output, move |out| self.write_shard(0, &layouts[0], so_far, out)),
        };
        written.map(|()| tally.pruned).map_err(|error| tally.blamed.unwrap_or(error))
    }

    fn write_folder(
        &self,
        folder: &Folder,
        layouts: &[Vec<Entry>],
        tally: &mut Tally<'_>,
    ) -> Result<(), Error> {
        let mut draft = FolderDraft::new(&self.output)?;
        self.copied.iter().try_for_each(|name| draft.add_copy(name, folder.path.join(name)))?;
        let mut shard_of = BTreeMap::new();
        for (shard, (name, entries)) in folder.shards.iter().zip(layouts).enumerate() {
            draft.add(name, |out| self.write_shard(shard, entries, tally, out))?;
            shard_of.extend(entries.iter().map(|entry| (entry.name.clone(), name.as_path())));
        }
        if let Some(index) = &folder.index {
            let text = index.rewritten(shard_of, total_bytes(layouts));
            draft.add(&index.name, |out| out.write_all(text.as_bytes()))?;
        }
        draft.persist()
    }

    /// What takes the place of a shard's tensors, in the order that it is written.
    fn lay_out(&self, shard: &Shard) -> Vec<Entry> {
        let mut entries = Vec::new();
        for name in shard.header.offset_keys() {
            let info = shard.header.info(&name).expect("the header lists it");
            let weight = self.checkpoint.owner(&name).unwrap_or_else(|| name.clone());
            let (dtype, bits) = (info.dtype, info.dtype.bitsize());
            let Some(rewrite) = self.rewrites.get(&weight) else {
                entries.push((bits, Entry { name, dtype, shape: info.shape.clone(), masks: None }));
                continue;
            };
            // A compressed weight is written where its values were.
            if !self
                .checkpoint
                .stored(&weight)
                .is_some_and(|it| std::ptr::eq(it.values().info, info))
            {
                continue;
            }
            let mut values = Entry { name: weight.clone(), dtype, shape: Vec::new(), masks: None };
            if !rewrite.is_compressed() {
                values.shape = vec![rewrite.shape.rows(), rewrite.shape.cols()];
                entries.push((bits, values));
                continue;
            }
            let (rows, cols) = (rewrite.grouped_shape().rows(), rewrite.grouped_shape().cols());
            values.shape = vec![rows, cols / 4, 2];
            let bitmask = Entry {
                name: bitmask_name(&weight, rewrite.is_transposed),
                dtype: StoredType::U8,
                shape: vec![rows, cols.div_ceil(8)],
                masks: Some(weight),
            };
            // A bitmask is held in memory until its turn, so it follows its values if it can.
            let keeps_alignment = bitmask.byte_len().is_multiple_of(bits / 8);
            entries.extend([(bits, values), (if keeps_alignment { bits } else { 8 }, bitmask)]);
        }
        // The format allows no gaps, so only this order aligns every tensor.
        entries.sort_by_key(|&(bits, _)| Reverse(bits));
        entries.into_iter().map(|(_, entry)| entry).collect()
    }

    fn write_shard(
        &self,
        shard: usize,
        entries: &[Entry],
        tally: &mut Tally<'_>,
        out: &mut dyn Write,
    ) -> Result<(), Fault> {
        let shard = &self.checkpoint.shards[shard];
        out.write_all(&header(shard, entries))?;
        let mut bitmasks = BTreeMap::<&str, Vec<u8>>::new();
        for entry @ Entry { name, masks, .. } in entries {
            if let Some(weight) = masks {
                out.write_all(&bitmasks.remove(weight.as_str()).expect("its values came first"))?;
            } else {
                match self.write_tensor(name, &mut tally.pruned, out) {
                    Ok(bitmask) => drop(bitmasks.insert(name, bitmask)),
                    // A failure to read is `Damaged`, so this one is the output's.
                    Err(fault @ Fault::Io(_)) => return Err(fault),
                    Err(fault) => {
                        tally.blamed = Some(fault.in_tensor(&shard.path, name));
                        return Err(io::Error::from(io::ErrorKind::InvalidInput).into());
                    }
                }
            }
            (tally.advance)(entry.byte_len());
        }
        Ok(())
    }

    /// Gives the bitmask, if the tensor has one.
    fn write_tensor(
        &self,
        name: &str,
        pruned: &mut Vec<PrunedTensor>,
        out: &mut dyn Write,
    ) -> Result<Vec<u8>, Fault> {
        let Some(rewrite) = self.rewrites.get(name) else {
            let tensor = self.checkpoint.tensor(name).expect("the header lists it");
            for piece in tensor.pieces(0..tensor.byte_len()) {
                out.write_all(&piece?)?;
            }
            return Ok(Vec::new());
        };
        let stored = self.checkpoint.stored(name).expect("it was chosen by this name");
        let mut inputs = Inputs { stored, scales: None, scores: None };
        if rewrite.is_chosen {
            inputs.scales = self.checkpoint.read_scales(name, stored)?;
            inputs.scores = self.scores.as_ref().and_then(|scores| scores.tensor(name));
        }
        let (loss, bitmask) = rewrite.run(&inputs, out)?;
        let (name, shape, dtype) = (name.to_owned(), rewrite.shape, rewrite.dtype);
        pruned.extend(rewrite.is_chosen.then_some(PrunedTensor { name, shape, dtype, loss }));
        Ok(bitmask)
    }
}

fn total_bytes(layouts: &[Vec<Entry>]) -> usize {
    layouts.iter().flatten().map(Entry::byte_len).sum()
}

/// The header of these tensors with the shard's metadata, and its length in front.
fn header(shard: &Shard, entries: &[Entry]) -> Vec<u8> {
    // The safetensors crate would write the metadata in another order on each run.
    let (mut header, mut end) = (json!({}), 0);
    for entry @ Entry { name, dtype, shape, .. } in entries {
        let data_offsets = (end, end + entry.byte_len());
        header[name] = json!(TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets });
        end = data_offsets.1;
    }
    if let Some(metadata) = shard.header.metadata() {
        header["__metadata__"] = json!(metadata.iter().collect::<BTreeMap<_, _>>());
    }
    let mut text = header.to_string().into_bytes();
    text.resize(text.len().next_multiple_of(8), b' ');
    [&(text.len() as u64).to_le_bytes(), &text[..]].concat()
}
