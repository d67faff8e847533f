//! Finds a write to a register that a running `wgmma` may still read: its metadata, or its A.
//!
//! The emulator sees only variables. Which registers they get is up to ptxas, and PTX does not
//! promise that it keeps metadata until the wait.

use std::collections::{BTreeSet, HashSet};

const INSTRUCTION_BYTES: usize = 16;
/// Older groups are merged, so that a loop without a wait has finitely many states.
const MOST_GROUPS: usize = 4;

/// The inputs of each running group, newest first. The first is not yet committed.
type Groups = [BTreeSet<u32>; MOST_GROUPS];

/// The first such instruction that any path through a kernel reaches.
pub fn overwrite(instructions: &[String]) -> Option<&str> {
    if !instructions.iter().any(|instruction| instruction.contains("GMMA")) {
        return None;
    }
    let (mut seen, mut paths) = (HashSet::new(), vec![(0, Groups::default())]);
    while let Some((index, mut groups)) = paths.pop() {
        let Some(text) = instructions.get(index) else { continue };
        if !seen.insert((index, groups.clone())) {
            continue;
        }
        let is_predicated = text.starts_with('@');
        let words = text.split([' ', ',']).filter(|word| !word.is_empty());
        let words: Vec<_> = words.skip(is_predicated.into()).collect();
        let Some((&opcode, operands)) = words.split_first() else { continue };
        let number = operands.last().and_then(|word| word.strip_prefix("0x"));
        let number = number.and_then(|digits| usize::from_str_radix(digits, 16).ok());
        if opcode.contains("GMMA") {
            issue(&mut groups, opcode, operands);
        } else if opcode.starts_with("WARPGROUP.DEPBAR") {
            groups.iter_mut().skip(1 + number?).for_each(BTreeSet::clear);
        } else if written(opcode, operands).any(|one| groups.iter().any(|all| all.contains(&one))) {
            return Some(text);
        }
        let is_branch = opcode.starts_with("BRA");
        if let Some(target) = number.filter(|_| is_branch) {
            paths.push((target / INSTRUCTION_BYTES, groups.clone()));
        }
        let leaves = (is_branch && operands.len() == 1) || ["EXIT", "BPT.TRAP"].contains(&opcode);
        if is_predicated || !leaves {
            paths.push((index + 1, groups));
        }
    }
    None
}

/// The operands are the sums, A if it is in registers, the descriptors, the sums and any metadata.
fn issue(groups: &mut Groups, opcode: &str, operands: &[&str]) {
    if let Some(a) = operands.get(1).and_then(|word| register(word)) {
        groups[0].extend(a..a + 4);
    }
    if opcode.contains(".SP") {
        groups[0].extend(operands.iter().rev().find_map(|word| register(word)));
    }
    if operands.contains(&"gsb0") {
        let mut oldest = std::mem::take(&mut groups[MOST_GROUPS - 1]);
        groups.rotate_right(1);
        groups[MOST_GROUPS - 1].append(&mut oldest);
    }
}

/// A result comes first, or after a predicate in these two.
fn written(opcode: &str, operands: &[&str]) -> impl Iterator<Item = u32> {
    let follows_predicate = ["SHFL", "LOP3"].iter().any(|name| opcode.starts_with(name));
    let mut candidates = operands.iter().take(1 + usize::from(follows_predicate));
    let first = candidates.find_map(|word| register(word));
    let has = |suffixes: &[&str]| opcode.split('.').any(|part| suffixes.contains(&part));
    let count = match opcode {
        _ if has(&["BAR", "WARPSYNC"]) => 0,
        _ if has(&["128", "4"]) => 4,
        _ if has(&["64", "WIDE"]) || opcode == "CS2R" => 2,
        _ => 1,
    };
    first.map_or(0..0, |first| first..first + count)
}

fn register(word: &str) -> Option<u32> {
    word.strip_prefix('R')?.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_may_reload_an_input_only_after_the_wait_that_covers_it() {
        for (load, pending, is_found) in [
            ("LDS R8, [R2]", 0, false),
            ("LDS R8, [R2]", 1, true),
            ("LDS R9, [R8]", 1, false),
            ("LDS.64 R10, [R2]", 1, false),
            ("LDSM.16.M88.4 R12, [R2]", 1, true),
        ] {
            let code = [
                load,
                "HGMMA.SP.64x8x32.F32 R24, R12, gdesc[UR4], R24, R8, 0x0, gsb0",
                &format!("WARPGROUP.DEPBAR.LE gsb0, {pending:#x}"),
                "@P0 BRA 0x0",
                "EXIT",
            ];
            assert_eq!(overwrite(&code.map(String::from)), is_found.then_some(load), "{pending}");
        }
    }
}
