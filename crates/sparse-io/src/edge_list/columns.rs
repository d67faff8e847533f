//! Which columns of an edge list hold the two ends and the weight.

use super::ambiguous;
use super::fields::is_number;
use crate::Fault;
use crate::error::quote;

/// The names of the source and of the target. The first pair that a header has is taken.
const ENDS: [[&str; 2]; 5] = [
    ["source src from origin sender start", "target tgt trg dst dest destination to receiver end"],
    ["row rows", "col cols column"],
    ["node1 id1 vertex1", "node2 id2 vertex2"],
    ["i", "j"],
    ["u", "v"],
];

/// The names of the weight, and then names that stand for it if there is none of those.
const WEIGHTS: [&str; 2] = [
    "weight weights wt w",
    "value values val data v x count cost distance dist length capacity flow rating score sign \
     strength similarity probability prob frequency freq amount",
];

const TIMES: &str = "time times timestamp timestamps ts t unixts unixtime epoch date datetime year";

/// The names of columns that number the edges.
const LABELS: &str = "id index edgeid key unnamed0";

#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub(super) ends: [usize; 2],
    pub(super) weight: Option<usize>,
    /// Gephi's column that says "Directed" or "Undirected".
    pub(super) direction: Option<usize>,
    pub(super) count: usize,
    /// Whether the file says what its columns are, so that it is surely an edge list.
    pub(super) are_named: bool,
}

impl Columns {
    /// The columns of a file with no header, from its first edge.
    pub(super) fn unnamed(first: &[&[u8]]) -> Result<Self, Fault> {
        let (start, count) = (first.iter().take_while(|it| it.is_empty()).count(), first.len());
        match count - start {
            0 | 1 => Err(ambiguous(
                "the first line has one field, so it may be a size or part of a vector",
                "give two node ids on every line",
            )),
            2 | 3 => {
                let weight = (count - start == 3).then_some(start + 2);
                Ok(Self {
                    ends: [start, start + 1],
                    weight,
                    direction: None,
                    count,
                    are_named: false,
                })
            }
            fields => Err(ambiguous(
                format!("{fields} columns with no header may be a dense table or an edge list"),
                "name them in a header row, such as source,target,weight,time, or save a dense \
                 matrix as .npy",
            )),
        }
    }

    /// The columns that a header names, given the first edge.
    pub(super) fn named(header: &[&[u8]], first: &[&[u8]]) -> Result<Self, Fault> {
        let names: Vec<_> = header.iter().map(|name| simplified(name)).collect();
        let value = |column: usize| first.get(column).copied().unwrap_or_default();
        // pandas and R leave their index column unnamed.
        let is_index =
            |column: usize| header[column].is_empty() && (column == 0 || value(column).is_empty());
        let mut rest: Vec<_> = (0..names.len())
            .filter(|&column| !is_index(column) && !is_one_of(&names[column], TIMES))
            .collect();
        let named_ends = named_ends(&names);
        let ends = match (named_ends, &rest[..]) {
            (Some(ends), _) => ends,
            (None, &[left, right, ..])
                if ![left, right].iter().any(|&at| is_one_of(&names[at], WEIGHTS[0])) =>
            {
                let is_reversed =
                    is_one_of(&names[left], ENDS[0][1]) || is_one_of(&names[right], ENDS[0][0]);
                if is_reversed { [right, left] } else { [left, right] }
            }
            _ => return Err(no_ends()),
        };
        if named_ends.is_none() && rest.len() > 2 && is_one_of(&names[ends[0]], LABELS) {
            return Err(no_ends());
        }
        // Names such as V1, V2, V3 say no more than no header does.
        let last_letters: Vec<_> = rest.iter().map(|&at| names[at].bytes().last()).collect();
        let are_placeholders = named_ends.is_none()
            && matches!(last_letters[..], [Some(a), Some(b), Some(c)] if a + 1 == b && b + 1 == c);
        rest.retain(|column| !ends.contains(column) && !is_one_of(&names[*column], LABELS));

        let called =
            |choices| rest.iter().copied().filter(|&at| is_one_of(&names[at], choices)).collect();
        let weights = WEIGHTS.map(called).into_iter().find(|found: &Vec<_>| !found.is_empty());
        let may_be_number =
            |&at: &usize| is_number(value(at)) || value(at).first().is_none_or(u8::is_ascii_digit);
        let weight = match (weights.as_deref(), rest.iter().copied().find(may_be_number)) {
            (Some(&[only]), _) => Some(only),
            (None, _) if are_placeholders => rest.first().copied(),
            (None, None) => None,
            (Some(&[doubtful, ..]), _) | (_, Some(doubtful)) => {
                return Err(ambiguous(
                    format!("the column {} may or may not be the weight", quote(header[doubtful])),
                    "call the weight's column weight, or remove the columns after the two ids",
                ));
            }
            (Some(&[]), None) => None,
        };
        // Among several columns of numbers, the first two need not be the ids.
        if named_ends.is_none()
            && rest.iter().filter(|at| may_be_number(at)).count() > 1
            && weights.is_none_or(|found| !is_one_of(&names[found[0]], WEIGHTS[0]))
        {
            return Err(no_ends());
        }
        let direction = rest.iter().copied().find(|&at| {
            [&b"directed"[..], b"undirected"]
                .iter()
                .any(|word| value(at).eq_ignore_ascii_case(word))
        });
        Ok(Self { ends, weight, direction, count: names.len(), are_named: !are_placeholders })
    }
}

/// Whether these fields are surely the names of an edge list's columns.
pub(super) fn is_header(fields: &[&[u8]]) -> bool {
    named_ends(&fields.iter().map(|name| simplified(name)).collect::<Vec<_>>()).is_some()
}

/// Whether the last of three fields names a time.
pub(super) fn ends_in_time(fields: &[&[u8]]) -> bool {
    matches!(fields, [_, _, last] if is_one_of(&simplified(last), TIMES))
}

fn named_ends(names: &[String]) -> Option<[usize; 2]> {
    let find = |choices| names.iter().position(|name| is_one_of(name, choices));
    ENDS.iter().find_map(|&[source, target]| Some([find(source)?, find(target)?]))
}

fn no_ends() -> Fault {
    ambiguous(
        "the header does not say which columns hold the two node ids",
        "call them source and target, or save a dense matrix as .npy",
    )
}

fn simplified(name: &[u8]) -> String {
    let letters = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
    letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// Words such as those in `FromNodeId` and `edge_weight` are passed over.
fn is_one_of(name: &str, choices: &str) -> bool {
    let fillers = ["node", "vertex", "edge", "index", "idx", "id"];
    let core = fillers.iter().fold(name.to_owned(), |name, filler| name.replace(filler, ""));
    choices.split(' ').any(|choice| choice == name || choice == core)
}
