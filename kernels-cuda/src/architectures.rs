//! Turns a list such as `sm_80,sm_90a` into nvcc flags.

use crate::BuildError;

pub(crate) const DEFAULT: &str = "sm_80,sm_90a";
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

/// The architecture to which a module confines itself, with a line `// architecture: sm_90a`.
pub(crate) fn only_one_of(source: &str) -> Option<&str> {
    source.lines().find_map(|line| line.strip_prefix("// architecture:")).map(str::trim)
}

/// Machine code for `only`, if the list has it. No later card could run its PTX.
pub(crate) fn confined_flag(list: &str, only: &str) -> Option<String> {
    let version = version(names(list).find(|name| *name == only)?)?;
    Some(format!("-gencode=arch=compute_{version},code=[sm_{version}]"))
}

fn names(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';', ' ']).filter(|name| !name.is_empty())
}

fn version(name: &str) -> Option<&str> {
    let version = name.strip_prefix("sm_")?;
    let number: u32 = version.strip_suffix(['a', 'f']).unwrap_or(version).parse().ok()?;
    (number >= OLDEST_SUPPORTED).then_some(version)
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
            let flag = confined_flag(list, only).unwrap();
            assert_eq!(flag, "-gencode=arch=compute_90a,code=[sm_90a]");
        }
        assert_eq!(confined_flag("sm_80,sm_90,sm_100a", only), None);
        assert_eq!(only_one_of("// Kernels.\n"), None);
    }

    #[test]
    fn a_bad_item_is_named() {
        for (list, bad) in [("sm_80,sm_75", "`sm_75`"), ("8.0", "`8.0`"), ("", "``")] {
            assert!(flags(list).unwrap_err().to_string().starts_with(bad));
        }
    }
}
