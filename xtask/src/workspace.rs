//! Which packages are published, and which features and tests they have.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell;

const FEATURE: &str = "cuda";

/// The Cargo option that turns on the features for other crates' types. Without the `?`, it would
/// also turn on the GPU kit's optional dependency on their package, and with that `cuda`.
pub const INTEROP_FEATURES: &str = "--features=sparse-dispatch?/faer,sparse-dispatch?/nalgebra,\
                                    sparse-dispatch?/ndarray,sparse-dispatch?/sprs";

/// The Cargo options that add the `cuda` feature, wherever there is one, to the CPU tests' features.
pub fn cuda_features() -> Result<Vec<String>> {
    let option =
        |package: &Value| Some(format!("--features={}/{FEATURE}", package["name"].as_str()?));
    Ok(packages_with_cuda()?.iter().filter_map(option).chain([INTEROP_FEATURES.into()]).collect())
}

/// The Cargo options that select the binaries, integration tests and examples that the feature changes.
pub fn cuda_tests() -> Result<Vec<String>> {
    let mut options = Vec::new();
    for package in packages_with_cuda()? {
        for target in package["targets"].as_array().context("a package lists no targets")? {
            let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
            let (kind, root) = (text(&target["kind"][0]), text(&target["src_path"]));
            let is_required = target["required-features"]
                .as_array()
                .is_some_and(|all| all.contains(&FEATURE.into()));
            let root = Path::new(&root);
            let sources = root.parent().filter(|_| root.ends_with("main.rs")).unwrap_or(root);
            let is_test =
                ["bin", "test", "example"].contains(&kind.as_str()) && target["test"] == true;
            if is_test && (is_required || tests_feature(sources)?) {
                options.push(format!("--{kind}={}", text(&target["name"])));
            }
        }
    }
    Ok(options)
}

fn tests_feature(sources: &Path) -> Result<bool> {
    if sources.is_dir() {
        return fs::read_dir(sources)?
            .try_fold(false, |found, entry| Ok(found || tests_feature(&entry?.path())?));
    }
    let text = String::from_utf8_lossy(&fs::read(sources)?).into_owned();
    let condition = format!("feature = \"{FEATURE}\"");
    Ok(text.contains(&condition) && !text.contains(&format!("#![cfg(not({condition}))]")))
}

/// The names of the published packages of the workspace at `root`, each of which must describe itself.
pub fn published(root: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for package in packages(root)?.iter().filter(|package| package["publish"].is_null()) {
        let name = package["name"].as_str().context("a package has no name")?;
        for field in ["description", "license", "readme", "keywords", "categories"] {
            let value = &package[field];
            ensure!(value.is_string() || value[0].is_string(), "{name} has no {field}");
        }
        names.push(name.to_owned());
    }
    Ok(names)
}

/// The names of the published packages that have a library.
pub fn published_libraries() -> Result<Vec<String>> {
    let is_library = |target: &Value| target["kind"][0] == "lib";
    let name = |package: Value| {
        let has_library = package["targets"].as_array()?.iter().any(is_library);
        (has_library && package["publish"].is_null()).then_some(package["name"].as_str()?.into())
    };
    Ok(packages(shell::root())?.into_iter().filter_map(name).collect())
}

fn packages_with_cuda() -> Result<Vec<Value>> {
    let has_feature = |package: &Value| package["features"][FEATURE].is_array();
    Ok(packages(shell::root())?.into_iter().filter(has_feature).collect())
}

fn packages(root: &Path) -> Result<Vec<Value>> {
    let mut cargo = shell::cargo();
    cargo.current_dir(root).args(["metadata", "--no-deps", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&shell::read(&mut cargo)?)?;
    metadata["packages"].as_array().cloned().context("cargo metadata lists no packages")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_tests_that_the_feature_changes_run_again() {
        let options = super::cuda_tests().unwrap();
        for (test, is_run) in [
            ("cuda", true),
            ("multiply", true),
            ("capture", true),
            ("cpu", false),
            ("supervisor", false),
        ] {
            assert_eq!(options.contains(&format!("--test={test}")), is_run, "{test}");
        }
        for option in ["--example=foreign_stream", "--bin=xtask"] {
            assert!(options.contains(&option.into()), "{option}");
        }
    }
}
