//! Recognises quantised weights by the tensors that stand beside them.

use std::collections::BTreeSet;
use std::ops::Bound;

use safetensors::Dtype as StoredType;

use super::Checkpoint;
use super::names::split;
use super::scales::Scales;
use super::stored::Stored;
use crate::Fault;

/// What a layer calls a weight that has several values in each element, and who stores it so.
pub(super) const PACKED_NAMES: [(&str, &str); 7] = [
    ("qweight", "GPTQ or AWQ"),
    ("weight_packed", "compressed-tensors"),
    ("W_q", "HQQ"),
    ("q_weight", "EXL2"),
    ("trellis", "EXL3"),
    ("codes", "AQLM"),
    ("weight._data._data", "quanto"),
];

/// The words that name what quantisation adds to a layer.
const PARAMETER_WORDS: [&str; 17] = [
    "absmax",
    "biases",
    "codebooks",
    "idx",
    "offset",
    "qbiases",
    "qscale",
    "quant",
    "qzeros",
    "scale",
    "scales",
    "scb",
    "sf",
    "shift",
    "zero",
    "zeros",
    "zp",
];

/// The words that show such a tensor to be about something other than the weight.
const OTHER_OWNERS: [&str; 10] =
    ["act", "activation", "bias", "input", "k", "kv", "output", "prob", "q", "v"];

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split(['_', '.']).any(|word| words.iter().any(|known| word.eq_ignore_ascii_case(known)))
}

/// Whether this names a scale, a zero point or the like.
pub(super) fn is_parameter(name: &str) -> bool {
    has_word(split(name).1, &PARAMETER_WORDS)
}

fn is_wide_float(stored: StoredType) -> bool {
    matches!(stored, StoredType::F64 | StoredType::F32 | StoredType::F16 | StoredType::BF16)
}

impl Checkpoint {
    /// Refuses a weight whose elements are not its values, one for one.
    pub(super) fn check_unpacked(&self, name: &str, stored: Stored<'_>) -> Result<(), Fault> {
        let (kind, (layer, last)) = (stored.values().info.dtype, split(name));
        let beside = |other: &str| self.tensor(&format!("{layer}{other}")).map(|it| it.info.dtype);
        let is_named =
            |packed: &str| name.strip_suffix(packed).is_some_and(|it| split(it).1.is_empty());
        let named = PACKED_NAMES.iter().find(|(packed, _)| is_named(packed));
        // A byte that scales integers is the exponent of a block of 4-bit floats.
        let has_exponents = ["scale", "weight_scale", "weight_scale_inv"]
            .iter()
            .any(|scale| matches!(beside(scale), Some(StoredType::F8_E8M0 | StoredType::U8)));
        let scheme = match (kind, last) {
            (_, "weight") if beside("weight.absmax").is_some() => "bitsandbytes",
            _ if is_wide_float(kind) => return Ok(()),
            _ if let Some((_, scheme)) = named => scheme,
            (StoredType::U8, _) if last.ends_with("_blocks") && !layer.is_empty() => "MXFP4",
            (StoredType::I8 | StoredType::U8, "weight") if has_exponents => "MXFP4",
            (StoredType::U8, "weight") if beside("weight_scale_2").is_some() => "NVFP4",
            (StoredType::U32, "weight") if beside("scales").is_some() => "MLX",
            (StoredType::U8 | StoredType::I16 | StoredType::I32 | StoredType::U32, "weight")
                if !self.parameters_of(name).is_empty() =>
            {
                let cause = format!("each of its {kind} elements may be several packed values");
                return Err(Fault::Quantised { cause });
            }
            _ => return Ok(()),
        };
        Err(Fault::Packed { name: name.to_owned(), scheme })
    }

    /// The scales of a quantised weight. One that is quantised in a way that we cannot undo is an error.
    pub(super) fn read_scales(
        &self,
        name: &str,
        stored: Stored<'_>,
    ) -> Result<Option<Scales>, Fault> {
        self.check_unpacked(name, stored)?;
        if is_parameter(name) || stored.rank() != 2 {
            return Ok(None);
        }
        let (kind, (layer, last)) = (stored.values().info.dtype, split(name));
        let mut parameters = self.parameters_of(name);
        let refuse = |cause| Err(Fault::Quantised { cause });

        // Despite its name, `_scale_inv` multiplies too. `SCB` is each row's largest magnitude.
        let mut known = vec![(format!("{name}_scale"), 1.0), (format!("{name}_scale_inv"), 1.0)];
        let others: &[_] = match (kind, last) {
            (StoredType::F8_E4M3, "weight") => {
                &[("scale", 1.0), ("scale_weight", 1.0), ("qscale_weight", 1.0)]
            }
            (StoredType::I8, "weight") => &[("SCB", 127.0)],
            _ => &[],
        };
        known.extend(others.iter().map(|&(last, divisor)| (format!("{layer}{last}"), divisor)));
        let scale = known.into_iter().find(|(scale, _)| parameters.contains(scale.as_str()));

        if is_wide_float(kind) {
            // compressed-tensors can save the scales that it has chosen beside the original weights.
            return match scale {
                Some((scale, _)) if last == "weight" && !self.keeps_original_weights()? => refuse(
                    format!("nothing tells whether its {kind} values already include {scale:?}"),
                ),
                _ => Ok(None),
            };
        }
        if let Some(absent) = parameters.iter().find(|name| self.tensor(name).is_none()) {
            return refuse(format!("{absent:?} is in another shard, so name the model's folder"));
        }
        let zero_point = format!("{name}_zero_point");
        if let Some((scale, _)) = &scale {
            parameters.retain(|other| other != scale && *other != zero_point);
        }
        if let Some(unknown) = parameters.first() {
            return refuse(format!("{unknown:?} belongs to a method that is not supported"));
        }
        let Some((scale, divisor)) = scale else { return Ok(None) };
        Scales::read(self, stored.shape()?, scale, divisor, &zero_point).map(Some)
    }

    fn keeps_original_weights(&self) -> Result<bool, Fault> {
        let config = self.config()?;
        let is_unpacked = config.texts("quantization_status").iter().any(|&it| it != "compressed");
        let is_dense = |settings: &&serde_json::Value| settings["format"] == "dense";
        Ok(is_unpacked || config.all("quantization_config").iter().any(is_dense))
    }

    /// The tensors that quantisation added for this weight, in any shard.
    pub(super) fn parameters_of(&self, weight: &str) -> BTreeSet<&str> {
        // A layer's main weight owns the whole layer. Any other owns the names that extend its own.
        let (layer, last) = split(weight);
        let is_main = last == "weight"
            || (last.starts_with('_') && !is_parameter(last))
            || PACKED_NAMES.iter().any(|(packed, _)| last == *packed);
        let prefix = if is_main { layer } else { weight };
        let is_owned = |name: &&str| {
            let rest = &name[prefix.len()..];
            let is_near = match is_main {
                true => !rest.contains('.') || rest.starts_with("weight."),
                false => rest.starts_with(['_', '.']),
            };
            is_near && has_word(rest, &PARAMETER_WORDS) && !has_word(rest, &OTHER_OWNERS)
        };
        let from = (Bound::Included(prefix), Bound::Unbounded);
        let is_inside = |name: &&String| name.starts_with(prefix);
        let here = self.places.range::<str, _>(from).map(|it| it.0).take_while(is_inside);
        let elsewhere = self.elsewhere.range::<str, _>(from).take_while(is_inside);
        here.chain(elsewhere).map(String::as_str).filter(is_owned).collect()
    }
}
