//! Finds a kernel's loops, and how often a stretch of code waits for global memory.

use std::collections::HashMap;
use std::ops::Range;

use regex_lite::Regex;

const INSTRUCTION_BYTES: usize = 16;

/// Loads that are in flight together: none is issued after an instruction that uses another.
#[derive(Debug, Default)]
pub struct RoundTrip<'a> {
    pub loads: Vec<&'a str>,
    /// For one thread.
    pub bytes: u32,
}

/// The innermost of the loops that hold an instruction like `pattern`.
pub fn innermost<'a>(code: &'a [String], pattern: &Regex) -> Vec<&'a [String]> {
    let back_edges = code.iter().enumerate().filter_map(|(index, text)| {
        let target = opcode(text).starts_with("BRA").then(|| text.rsplit_once("0x"))??.1;
        let target = usize::from_str_radix(target, 16).ok()? / INSTRUCTION_BYTES;
        (target < index).then_some(target..index + 1)
    });
    // The code for a warp that has diverged lies after the exit, and jumps back.
    let is_wanted = |body: &Range<usize>| {
        let body = &code[body.clone()];
        !body.iter().any(|text| text == "EXIT") && body.iter().any(|text| pattern.is_match(text))
    };
    let loops: Vec<_> = back_edges.filter(is_wanted).collect();
    let holds_another = |outer: &Range<usize>| {
        loops
            .iter()
            .any(|inner| inner != outer && outer.start <= inner.start && inner.end <= outer.end)
    };
    loops.iter().filter(|body| !holds_another(body)).map(|body| &code[body.clone()]).collect()
}

/// Leaves out the `NOP`s with which later cards wait for a slow unit, such as that for `f64`.
pub fn length(body: &[String]) -> usize {
    body.iter().filter(|text| opcode(text) != "NOP").count()
}

/// Reads `code` from top to bottom, as if no branch were taken.
pub fn round_trips(code: &[String]) -> Vec<RoundTrip<'_>> {
    let (mut trips, mut trip_of_register) = (Vec::<RoundTrip<'_>>::new(), HashMap::new());
    for text in code {
        let (opcode, mut registers) = (opcode(text), registers(text));
        let result = opcode.starts_with("LDG.").then(|| registers.next()).flatten();
        let waits = registers.any(|register| trip_of_register.get(&register) == Some(&trips.len()));
        if waits || trips.is_empty() {
            trips.push(RoundTrip::default());
        }
        let (number, bytes) = (trips.len(), bytes_of(opcode));
        if let Some((first, trip)) = result.zip(trips.last_mut()) {
            trip_of_register.extend((first..first + bytes.div_ceil(4)).map(|one| (one, number)));
            trip.loads.push(text);
            trip.bytes += bytes;
        }
    }
    trips.retain(|trip| !trip.loads.is_empty());
    trips
}

fn opcode(text: &str) -> &str {
    text.split(' ').find(|word| !word.starts_with('@')).unwrap_or_default()
}

fn registers(text: &str) -> impl Iterator<Item = u32> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
    words.filter_map(|word| word.strip_prefix('R')?.parse().ok())
}

fn bytes_of(opcode: &str) -> u32 {
    let bits = opcode.split('.').find_map(|part| part.trim_start_matches(['U', 'S']).parse().ok());
    bits.unwrap_or(32_u32) / 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_of_any_word_of_a_load_ends_its_round_trip() {
        for (between, expected) in [
            ("IMAD R9, R8, UR4, R3", &[18][..]),
            ("@P0 PRMT R9, R7, 0x7610, R9", &[16, 2]),
            ("FADD R9, -R4.reuse, R9", &[16, 2]),
        ] {
            let first = "@P0 LDG.E.EF.128 R4, desc[UR4][R2.64]";
            let code = [first, between, "LDG.E.U16 R10, [R2.64]", "FADD R1, R5, R10"];
            let code = code.map(String::from);
            let bytes: Vec<_> = round_trips(&code).iter().map(|trip| trip.bytes).collect();
            assert_eq!(bytes, expected, "{between}");
        }
    }

    #[test]
    fn outer_loops_and_jumps_from_past_the_exit_are_left_out() {
        let code = ["S2R", "LDS", "FFMA", "@P0 BRA 0x10", "@P1 BRA 0x0", "EXIT", "BRA 0x40"];
        let code = code.map(String::from);
        let found = |pattern| innermost(&code, &Regex::new(pattern).unwrap());
        assert_eq!(found("FFMA"), [&code[1..4]]);
        assert_eq!(found("S2R"), [&code[..5]]);
        assert!(found("EXIT").is_empty());
    }
}
