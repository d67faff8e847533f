//! What a matrix does in its model. A checkpoint does not say, so this goes by names and by
//! `config.json`. The names are those of the architectures in transformers.

use super::{InputAxis, Unprunable};
use crate::Fault;
use crate::checkpoint::Checkpoint;

/// Embeddings whose names do not say so.
const EMBEDDINGS: [&str; 8] =
    ["codebook", "emb", "relative_attention_bias", "scale", "shared", "shift", "wpe", "wte"];
/// Every layer inside a module of one of these names is part of a head.
const HEADS: [&str; 9] = [
    "classifier",
    "cls",
    "embed_out",
    "lm_loss",
    "pred_layer",
    "predictions",
    "qa_outputs",
    "score",
    "vocab_projector",
];
/// So is a module with one of these words in its name, unless it lies within a numbered block.
const HEAD_WORDS: [&str; 5] = ["bbox", "class", "classifier", "head", "heads"];
/// Outside a model's numbered blocks, these are heads too.
const OUTER_HEADS: [&str; 5] = ["decoder", "logits", "output", "output_layer", "output_projection"];
/// In a model that has such blocks, so are these.
const LAST_LAYERS: [&str; 3] = ["fc", "out", "proj_out"];
const ROUTERS: [&str; 4] = ["gate", "gating", "shared_expert_gate", "wg"];
/// Outside the numbered blocks, a layer is taken for linear only if its name has one of these.
const LINEAR_HINTS: [&str; 7] = ["att", "dense", "fc", "ffn", "lin", "mlp", "proj"];

/// GPT-2's names for its `Conv1D` layers, which other models give to `Linear` ones.
const GPT2_LAYERS: [&str; 4] = ["c_attn", "c_fc", "c_proj", "q_attn"];
const CONV1D_MODELS: [&str; 8] = [
    "btlm",
    "clvp",
    "clvp_decoder",
    "decision_transformer",
    "gpt-sw3",
    "gpt2",
    "imagegpt",
    "openai-gpt",
];
const LINEAR_MODELS: [&str; 5] = ["exaone", "gpt_bigcode", "gpt_neo", "qwen", "starcoder2"];

/// What is known of the model as a whole.
pub(super) struct Model {
    /// Whether it repeats a block, as in `layers.0` and `layers.1`.
    has_blocks: bool,
    /// Whether it names tensors as PyTorch does. Otherwise it is just a set of matrices.
    has_layers: bool,
    vocabularies: Vec<u64>,
    /// That of the layers with GPT-2's names.
    gpt2_axis: Option<InputAxis>,
}

impl Model {
    pub(super) fn of(checkpoint: &Checkpoint) -> Result<Self, Fault> {
        let config = checkpoint.config()?;
        let names = || checkpoint.places.keys().chain(&checkpoint.elsewhere);
        let types = config.texts("model_type");
        let is_among = |models: &[&str]| types.iter().any(|kind| models.contains(kind));
        Ok(Self {
            has_blocks: names().any(|name| is_in_block(name)),
            has_layers: names().any(|name| name.contains(".weight") || modules(name).1),
            vocabularies: config.all("vocab_size").iter().filter_map(|it| it.as_u64()).collect(),
            gpt2_axis: match (is_among(&CONV1D_MODELS), is_among(&LINEAR_MODELS)) {
                (true, false) => Some(InputAxis::First),
                (false, true) => Some(InputAxis::Last),
                _ => None,
            },
        })
    }

    /// Checks that this matrix is the weight of a linear layer, and no head or router.
    pub(super) fn check_linear(&self, name: &str, rows: usize) -> Result<(), Unprunable> {
        let name = name.to_ascii_lowercase();
        let (modules, is_weight) = modules(&name);
        let layer = modules.last().copied().unwrap_or_default();
        let is_outer = !is_in_block(&name);
        // A head may have numbered layers of its own, but a block's `q_head` is no head.
        let outer_modules = parts(&name).take_while(|part| !is_number(part));
        let is_head = modules.iter().any(|it| HEADS.contains(it) || it.contains("lm_head"))
            || outer_modules.flat_map(|it| it.split('_')).any(|word| HEAD_WORDS.contains(&word));
        let is_last_layer =
            OUTER_HEADS.contains(&layer) || self.has_blocks && LAST_LAYERS.contains(&layer);
        let is_hinted = |module: &&str| LINEAR_HINTS.iter().any(|hint| module.contains(hint));
        if modules.iter().any(|it| it.contains("router")) || ROUTERS.contains(&layer) {
            Err(Unprunable::Router {})
        } else if is_head || (is_outer && is_last_layer) {
            Err(Unprunable::Head {})
        } else if layer.contains("embed")
            || layer.ends_with("_emb")
            || EMBEDDINGS.contains(&layer)
            || (is_outer && self.vocabularies.contains(&(rows as u64)))
        {
            Err(Unprunable::Embedding {})
        } else if layer.contains("norm")
            || (self.has_layers && !is_weight)
            || (self.has_blocks && is_outer && !is_hinted(&layer))
        {
            Err(Unprunable::NotLinear {})
        } else {
            Ok(())
        }
    }

    /// Which way the weight lies, if anything tells.
    pub(super) fn input_axis(&self, name: &str) -> Option<InputAxis> {
        match modules(name).0.last() {
            // Flax and Keras put the inputs first, but not in their ports of `Conv1D`.
            _ if name.ends_with("kernel") => None,
            Some(layer) if GPT2_LAYERS.contains(layer) => self.gpt2_axis,
            _ => Some(InputAxis::Last),
        }
    }
}

fn parts(name: &str) -> impl Iterator<Item = &str> {
    name.split(['.', '/'])
}

fn is_number(part: &str) -> bool {
    part.parse::<u32>().is_ok()
}

fn is_in_block(name: &str) -> bool {
    parts(name).any(is_number)
}

/// The modules that lead to a tensor, without their numbers, and whether it is the last one's weight.
fn modules(name: &str) -> (Vec<&str>, bool) {
    let mut modules: Vec<_> = parts(name).filter(|part| !is_number(part)).collect();
    let is_weight = modules.pop_if(|last| matches!(*last, "weight" | "kernel")).is_some();
    // `MultiheadAttention` holds its projections itself.
    (modules, is_weight || name.ends_with("_proj_weight"))
}
