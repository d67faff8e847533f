//! Turns a list such as `sm_80,sm_90a` into nvcc flags.

use crate::BuildError;

pub(crate) const DEFAULT: &str = "sm_80,sm_90a";
const OR_LATER: &str = " or later";
const OLDEST_SUPPORTED: u32 = 80;

/// Machine code for each architecture, and PTX of the first for cards later than any of them.
pub(crate) fn flags(list: &str) -> Result<Vec<String>, BuildError> {
    let mut flags = Vec::new();
    for name in names(list) {
        let version =
            version(name).ok_or_else(|| BuildError::Architecture { name: name.into() })?;
        let ptx = if flags.is_empty() { format!(",compute_{version}") } else { String::new() };
        flags.push(format!("-gencode=arch=compute_{version},code=[sm_{version}{ptx}]"));
    }
    if flags.is_empty() {
        return Err(BuildError::Architecture { name: list.into() });
    }
    Ok(flags)
}

/// What a module confines itself to, with a line `// architecture: sm_90a` or `sm_89 or later`.
pub(crate) fn only_one_of(source: &str) -> Option<&str> {
    source.lines().find_map(|line| line.strip_prefix("// architecture:")).map(str::trim)
}

/// Whether a module that confines itself to `only` is for this architecture.
pub(crate) fn admits(only: &str, name: &str) -> bool {
    only.strip_suffix(OR_LATER).map_or(name == only, |first| number(name) >= number(first))
}

/// For one architecture, its machine code if the list has it; no later card could run its PTX. Or else
/// the first one's code and PTX whatever the list, so that every later card can run the module.
pub(crate) fn confined_flags(list: &str, only: &str) -> Result<Vec<String>, BuildError> {
    let admitted = names(list).filter(|name| admits(only, name));
    let Some(first) = only.strip_suffix(OR_LATER) else {
        let flag = |version| format!("-gencode=arch=compute_{version},code=[sm_{version}]");
        return Ok(admitted.filter_map(version).take(1).map(flag).collect());
    };
    flags(
        &[first]
            .into_iter()
            .chain(admitted.filter(|&name| name != first))
            .collect::<Vec<_>>()
            .join(","),
    )
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';', ' ']).filter(|name| !name.is_empty())
}

fn version(name: &str) -> Option<&str> {
    name.strip_prefix("sm_").filter(|_| number(name) >= Some(OLDEST_SUPPORTED))
}

fn number(name: &str) -> Option<u32> {
    let version = name.strip_prefix("sm_")?;
    version.strip_suffix(['a', 'f']).unwrap_or(version).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_architecture_ships_as_ptx() {
        let expected = [
            "-gencode=arch=compute_80,code=[sm_80,compute_80]",
            "-gencode=arch=compute_90a,code=[sm_90a]",
        ];
        for list in [DEFAULT, "sm_80, sm_90a", "sm_80;sm_90a;"] {
            assert_eq!(flags(list).unwrap(), expected);
        }
    }

    #[test]
    fn a_confined_module_is_built_only_if_its_architecture_is_listed() {
        let only = only_one_of("// Kernels.\n// architecture: sm_90a\n").unwrap();
        for list in [DEFAULT, "sm_90a"] {
            let flags = confined_flags(list, only).unwrap();
            assert_eq!(flags, ["-gencode=arch=compute_90a,code=[sm_90a]"]);
        }
        assert!(confined_flags("sm_80,sm_90,sm_100a", only).unwrap().is_empty());
        assert_eq!(only_one_of("// Kernels.\n"), None);
    }

    #[test]
    fn a_module_for_later_cards_always_has_the_first_of_them() {
        for (list, built) in [("sm_80", "sm_89"), ("sm_120,sm_80,sm_89", "sm_89,sm_120")] {
            assert_eq!(confined_flags(list, "sm_89 or later").unwrap(), flags(built).unwrap());
        }
    }

    #[test]
    fn a_bad_item_is_named() {
        for (list, bad) in [("sm_80,sm_75", "`sm_75`"), ("8.0", "`8.0`"), ("", "``")] {
            assert!(flags(list).unwrap_err().to_string().starts_with(bad));
        }
    }
}
