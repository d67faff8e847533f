//! `api`: holds each published library to the listing of its public items in `api/`.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use regex_lite::Regex;
use serde_json::Value;
use similar::TextDiff;

use crate::cuda::Environment;
use crate::{shell, workspace};

/// No user on stable Rust can name these.
const UNSTABLE_TRAITS: [&str; 3] = ["Freeze", "UnsafeUnpin", "StructuralPartialEq"];
/// Standard modules whose items are known by name alone.
const FAMILIAR_MODULES: &str = r"\b(?:core|alloc|std)::(?:borrow|boxed|clone|cmp|convert|default|ffi|hash|iter|marker|ops|option|panic|path|result|string|sync|vec)::(?:[a-z_]+::)*";

/// Fails on a rustdoc warning. Then fails on a change of the API, or with `accept` records it.
pub fn run(accept: bool) -> Result<()> {
    let json_dir = shell::target_dir().join("api");
    let mut cargo = Environment::set_up()?.cargo_on_workspace("doc")?;
    cargo.env("RUSTDOC", shell::root().join("xtask/rustdoc-json"));
    cargo.env("CARGO_BUILD_TARGET_DIR", &json_dir);
    shell::run(cargo.args(["--all-features", "--lib", "--no-deps", "--keep-going"]))?;

    let mut changed = Vec::new();
    for package in workspace::published_libraries()? {
        let library = package.replace('-', "_");
        let actual = listing(&json_dir.join(format!("doc/{library}.json")), &library)?;
        let name = format!("api/{package}.txt");
        let path = shell::root().join(&name);
        let recorded = if path.exists() { fs::read_to_string(&path)? } else { String::new() };
        if actual == recorded {
            continue;
        }
        if accept {
            fs::write(&path, actual).with_context(|| format!("cannot write {name}"))?;
            eprintln!("Wrote {name}");
        } else {
            let diff = TextDiff::from_lines(&recorded, &actual);
            print!("{}", diff.unified_diff().context_radius(1).header(&name, &package));
            changed.push(package);
        }
    }
    ensure!(
        changed.is_empty(),
        "the public API of {} has changed. If that is meant, run `cargo xtask api --accept`",
        changed.join(", ")
    );
    Ok(())
}

fn listing(json: &Path, library: &str) -> Result<String> {
    let text = fs::read(json).with_context(|| format!("cannot read {}", json.display()))?;
    let (written, known) =
        (&serde_json::from_slice::<Value>(&text)?["format_version"], rustdoc_types::FORMAT_VERSION);
    ensure!(
        written == known,
        "rustdoc writes format {written}, but `public-api` reads {known}: change its version"
    );
    let api = public_api::Builder::from_rustdoc_json(json)
        .omit_blanket_impls(true)
        .include_function_parameter_names(true)
        .build()?;

    let trait_impls = api.items().filter(|item| is_trait_impl(&item.to_string()));
    let trait_impls: HashSet<_> = trait_impls.map(|item| item.id()).collect();
    // A trait fixes the signatures of its methods, so the line of the `impl` says it all.
    let lines =
        api.items().map(|item| (item.parent_id(), item.to_string())).filter(|(id, line)| {
            !(line.contains("fn ") && id.is_some_and(|id| trait_impls.contains(&id)))
        });
    tidy(lines.map(|(_, line)| line), library)
}

fn is_trait_impl(line: &str) -> bool {
    line.starts_with("impl") && line.contains(" for ")
}

/// Shortens paths, which also keeps another crate's private modules out of the listing.
fn tidy(lines: impl Iterator<Item = String>, library: &str) -> Result<String> {
    let needless = Regex::new(&format!(r"{FAMILIAR_MODULES}|\b{library}::"))?;
    let inner_modules = Regex::new(r"\b([a-z][a-z0-9_]*::)(?:[a-z][a-z0-9_]*::)+?([A-Z]|b?f16)")?;
    let mut listing = String::new();
    for line in lines {
        let line = needless.replace_all(&line, "");
        let line = inner_modules.replace_all(&line, |path: &regex_lite::Captures| {
            let is_standard = ["core::", "alloc::", "std::"].contains(&&path[1]);
            if is_standard { path[0].to_owned() } else { format!("{}{}", &path[1], &path[2]) }
        });
        if !UNSTABLE_TRAITS.iter().any(|name| line.contains(&format!("{name} for "))) {
            listing.extend([&line, "\n"]);
        }
    }
    Ok(listing)
}

#[cfg(test)]
mod tests {
    #[test]
    fn paths_are_shortened_and_unstable_traits_left_out() {
        let lines = [
            "impl !core::marker::Freeze for ours::Plan",
            "impl !core::panic::unwind_safe::UnwindSafe for ours::Plan",
            "impl core::fmt::Debug for ours::Plan",
            "pub fn ours::plan(a: other::csr::Csr) -> core::option::Option<ours::Plan>",
        ];
        let tidied = super::tidy(lines.map(String::from).into_iter(), "ours").unwrap();
        let expected = "impl !UnwindSafe for Plan\n\
                        impl core::fmt::Debug for Plan\n\
                        pub fn plan(a: other::Csr) -> Option<Plan>\n";
        assert_eq!(tidied, expected);
    }
}
