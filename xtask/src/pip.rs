//! Installs Python wheels and conda packages under `target/`, leaving the user's own alone.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell;

/// Returns `target/tools/<name>`, having installed `requirements` there unless they already are.
pub fn install(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    install_with(&["--target"], name, requirements)
}

/// [`install`] for wheels whose libraries lie outside any package, which `--target` would drop.
pub fn install_with_libraries(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    let options = ["--ignore-installed", "--no-warn-script-location", "--prefix"];
    let prefix = install_with(&options, name, requirements)?;
    // Debian's pip puts `local` under any prefix.
    Ok(Some(prefix.join("local")).filter(|local| local.is_dir()).unwrap_or(prefix))
}

/// `pip install`, with these options.
pub fn command(options: &[&str]) -> Command {
    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]).args(options);
    pip.env("PIP_ROOT_USER_ACTION", "ignore").stdout(io::stderr());
    pip
}

/// The last of `options` takes the folder.
fn install_with(options: &[&str], name: &str, requirements: &[&str]) -> Result<PathBuf> {
    install_once(name, requirements, |folder| {
        shell::run(command(options).arg(folder).args(requirements))
            .with_context(|| format!("installing {name} needs Python 3 with pip"))
    })
}

/// [`install`] for conda-forge's packages, where there is no suitable wheel.
pub fn install_from_conda(name: &str, requirements: &[&str]) -> Result<PathBuf> {
    install_once(name, requirements, |folder| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--quiet", "--yes", "--override-channels"]);
        micromamba.args(["--channel", "conda-forge", "--prefix"]).arg(folder).args(requirements);
        shell::run(micromamba.stdout(io::stderr()))
            .with_context(|| format!("installing {name} needs micromamba on the PATH"))
    })
}

fn install_once(
    name: &str,
    requirements: &[&str],
    install: impl FnOnce(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let tools = shell::target_dir().join("tools");
    fs::create_dir_all(&tools)?;
    let lock = File::create(tools.join(format!("{name}.lock")))?;
    lock.lock()?;

    let folder = tools.join(name);
    let receipt = folder.join("requirements.txt");
    let wanted = requirements.join("\n");
    if fs::read_to_string(&receipt).is_ok_and(|installed| installed == wanted) {
        return Ok(folder);
    }
    eprintln!("Installing {} in {}", requirements.join(" "), folder.display());
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    install(&folder)?;
    fs::write(receipt, wanted)?;
    Ok(folder)
}
