//! `check-install`: installs and uses the committed sources as a user would, outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cuda_emulator::Architecture;
use serde_json::{Value, json};

use crate::cuda::{Device, Environment};
use crate::{pip, python, shell, workspace};

const PROGRAM: &str = include_str!("../user-program/main.rs");
const PROGRAM_OUTPUT: &str = "[5.0, 6.0]\n";
const LICENCES: [&str; 2] = ["LICENSE-APACHE", "LICENSE-MIT"];

/// One way to get the crates.
struct Origin {
    /// Cargo runs in it.
    folder: PathBuf,
    /// What `cargo install` takes to find `sparse`.
    install_options: [String; 2],
    /// What a manifest takes to find `sparse-dispatch`.
    dependency: String,
}

struct Check {
    scratch: PathBuf,
    cuda: Environment,
}

pub fn check() -> Result<()> {
    let scratch = tempfile::Builder::new().prefix("sparse-install-").tempdir()?;
    let mut check = Check { scratch: scratch.path().into(), cuda: Environment::set_up()? };
    check.export_head()?;
    let origins = [("a git URL", check.git()?), ("packages", check.packages()?)];
    for (name, origin) in &origins {
        shell::step(&format!("The command and a CPU program, from {name}"));
        check.command(origin)?;
        check.cpu_program(origin)?;
    }
    check.python()?;
    check.cuda.run_on(Device::Emulated(Architecture::default()))?;
    for (name, origin) in &origins {
        shell::step(&format!("A CUDA program, from {name}"));
        check.cuda_program(origin)?;
    }
    eprintln!("Every way of installing works.");
    Ok(())
}

impl Check {
    fn repository(&self) -> PathBuf {
        self.scratch.join("repository")
    }

    /// A repository of its own, because Cargo cannot fetch from a shallow clone.
    fn export_head(&self) -> Result<()> {
        let archive = self.scratch.join("head.tar.gz");
        let mut git = Command::new("git");
        git.args(["archive", "--prefix=repository/", "HEAD", "--output"]).arg(&archive);
        shell::run(git.current_dir(shell::root()))?;
        unpack(&archive, &self.scratch)?;
        let git = |arguments: &[&str]| {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=xtask", "-c", "user.email=", "-c", "commit.gpgsign=false"]);
            shell::run(git.args(arguments).current_dir(self.repository()))
        };
        git(&["init", "--quiet"])?;
        git(&["add", "--all", "--force"])?;
        git(&["commit", "--quiet", "--no-verify", "--message=HEAD"])
    }

    fn git(&self) -> Result<Origin> {
        let (url, folder) =
            (format!("file://{}", self.repository().display()), self.scratch.join("git"));
        fs::create_dir(&folder)?;
        let dependency = format!("git = {}", json!(url));
        Ok(Origin {
            folder,
            dependency,
            install_options: [format!("--git={url}"), "sparse-cli".into()],
        })
    }

    /// Packages each published crate, and unpacks it where it stands in for the registry's copy.
    fn packages(&self) -> Result<Origin> {
        let published = workspace::published(&self.repository())?;
        let mut cargo = self.cargo(shell::cargo(), &self.repository());
        cargo.args(["package", "--quiet", "--locked", "--no-verify"]);
        shell::run(cargo.args(published.iter().map(|name| format!("--package={name}"))))?;

        let (folder, version) = (self.scratch.join("packages"), env!("CARGO_PKG_VERSION"));
        fs::create_dir_all(folder.join(".cargo"))?;
        let mut patches = String::from("[patch.crates-io]\n");
        for name in &published {
            let unpacked = format!("{name}-{version}");
            unpack(&self.scratch.join(format!("target/package/{unpacked}.crate")), &folder)?;
            for licence in LICENCES {
                ensure!(folder.join(&unpacked).join(licence).is_file(), "{name} lacks {licence}");
            }
            patches += &format!("{name} = {{ path = \"{unpacked}\" }}\n");
        }
        fs::write(folder.join(".cargo/config.toml"), patches)?;

        // The packaged lock file names the registry's copies, so it has to learn of the stand-ins.
        let command = format!("sparse-cli-{version}");
        let mut cargo = self.cargo(shell::cargo(), &folder.join(&command));
        shell::run(cargo.args(["update", "--quiet", "--workspace"]))?;
        let dependency = format!("version = \"{version}\"");
        Ok(Origin { folder, dependency, install_options: ["--path".into(), command] })
    }

    /// Installs `sparse`, and has it multiply and check.
    fn command(&self, origin: &Origin) -> Result<()> {
        let mut cargo = self.cargo(shell::cargo(), &origin.folder);
        cargo.args(["install", "--quiet", "--locked", "--root=."]);
        shell::run(cargo.args(&origin.install_options))?;
        let mut sparse = Command::new(origin.folder.join("bin/sparse"));
        sparse.args(["multiply", "poisson3d:8", "--repeat=10", "--check", "--json"]);
        let report: Value =
            serde_json::from_str(&shell::read(sparse.current_dir(&origin.folder))?)?;
        ensure!(
            report["rows"] == 512 && report["check"]["passed"] == true,
            "`sparse` gave {report}"
        );
        Ok(())
    }

    /// Writes a package that holds our program and the README's, and runs both.
    fn cpu_program(&self, origin: &Origin) -> Result<()> {
        let folder = origin.folder.join("program");
        fs::create_dir_all(folder.join("src/bin"))?;
        let manifest = format!(
            "[package]\nname = \"program\"\nedition = \"2024\"\n\
             [features]\ncuda = [\"sparse-dispatch/cuda\"]\n\
             [dependencies]\nsparse-dispatch = {{ {} }}\n",
            origin.dependency
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        // With the same versions, every build here shares its dependencies.
        fs::copy(self.repository().join("Cargo.lock"), folder.join("Cargo.lock"))?;
        fs::write(folder.join("src/main.rs"), PROGRAM)?;
        fs::write(folder.join("src/bin/readme.rs"), self.readme_program("rust")?)?;

        shell::run(&mut self.run(shell::cargo(), origin, "readme"))?;
        expect_product(&mut self.run(shell::cargo(), origin, "program"))
    }

    fn readme_program(&self, language: &str) -> Result<String> {
        let readme = fs::read_to_string(self.repository().join("README.md"))?;
        let rest = readme.split_once(&format!("```{language}\n")).map(|(_, rest)| rest);
        let listing = rest.and_then(|rest| rest.split_once("```"));
        Ok(listing.with_context(|| format!("the README has no {language}"))?.0.into())
    }

    /// Installs the Python package in each way, and runs the README's program.
    fn python(&self) -> Result<()> {
        let maturin = || {
            Ok::<_, anyhow::Error>(
                self.cargo(python::maturin(&self.cuda, &self.repository())?, &self.repository()),
            )
        };
        let (wheel, source) = (self.scratch.join("wheel"), self.scratch.join("source"));
        python::build_wheel(maturin()?, &wheel)?;
        shell::run(maturin()?.args(["sdist", "--out"]).arg(&source))?;
        let only_file = |folder: &Path| -> Result<_> {
            Ok(folder.read_dir()?.next().context("maturin wrote nothing")??.path())
        };
        let url = format!("git+file://{}", self.repository().display());
        for (name, package) in [
            ("the wheel with CUDA", only_file(&wheel)?),
            ("the source distribution", only_file(&source)?),
            ("a git URL", url.into()),
        ] {
            shell::step(&format!("A Python program, from {name}"));
            let site = self.scratch.join(name);
            let mut pip = self.cargo(pip::command(&["--no-deps", "--target"]), &self.scratch);
            shell::run(pip.arg(&site).arg(package))?;
            for file in ["py.typed", "_native.pyi", "torch/__init__.py"] {
                ensure!(site.join("sparse_dispatch").join(file).is_file(), "{name} lacks {file}");
            }
            let mut python = Command::new("python3");
            python.env("PYTHONPATH", python::scipy()?).current_dir(&site);
            let output = shell::read(python.arg("-c").arg(self.readme_program("python")?))?;
            ensure!(output.starts_with("[3. 3.] from "), "the program printed {output:?}");
        }
        Ok(())
    }

    fn cuda_program(&self, origin: &Origin) -> Result<()> {
        let run = || {
            let mut cargo = self.run(self.cuda.cargo(), origin, "program");
            cargo.arg("--features=cuda");
            cargo
        };
        let without_nvcc = run().env("NVCC", self.scratch.join("no-nvcc")).output()?;
        let log = String::from_utf8_lossy(&without_nvcc.stderr);
        let is_helpful = !without_nvcc.status.success() && log.contains("Install the CUDA toolkit");
        ensure!(is_helpful, "without nvcc, the build must say what to install:\n{log}");
        expect_product(&mut run())
    }

    fn run(&self, cargo: Command, origin: &Origin, binary: &str) -> Command {
        let mut cargo = self.cargo(cargo, &origin.folder.join("program"));
        cargo.args(["run", "--quiet", "--release", "--bin", binary]);
        cargo
    }

    /// Optimising would take minutes, and show nothing about installing.
    fn cargo(&self, mut cargo: Command, folder: &Path) -> Command {
        cargo.current_dir(folder).env("CARGO_TARGET_DIR", self.scratch.join("target"));
        cargo.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0");
        cargo
    }
}

fn expect_product(program: &mut Command) -> Result<()> {
    let output = shell::read(program)?;
    ensure!(output == PROGRAM_OUTPUT, "the program printed {output:?}, not {PROGRAM_OUTPUT:?}");
    Ok(())
}

fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    shell::run(Command::new("tar").arg("-xzf").arg(archive).current_dir(folder))
}
