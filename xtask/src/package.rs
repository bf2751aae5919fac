//! Vendor packages at pinned versions, installed into the cache on first use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cache, process};

/// Packages that are installed together into one folder of the cache.
pub enum Package {
    /// Wheels, each pinned as `name==version`. Their dependencies are not installed.
    Pip {
        folder: &'static str,
        pins: &'static [&'static str],
    },
    /// conda-forge packages, each pinned as `name=version`.
    Conda {
        folder: &'static str,
        pins: &'static [&'static str],
    },
    /// Packages of Debian's non-free component, each pinned as `name=version`. They are only unpacked.
    Debian {
        folder: &'static str,
        pins: &'static [&'static str],
    },
}

impl Package {
    /// The path of a file or folder of the package, which is installed first if need be.
    pub fn file(&self, relative: &str) -> Result<PathBuf> {
        let (Self::Pip { folder, pins }
        | Self::Conda { folder, pins }
        | Self::Debian { folder, pins }) = self;
        let root = cache::folder(folder, |empty| {
            eprintln!("fetching {}", pins.join(" "));
            self.install(empty)
        })?;
        for pin in *pins {
            ensure!(
                self.holds(&root, pin)?,
                "{} does not hold {pin}: remove that folder to fetch it again",
                root.display()
            );
        }
        let path = root.join(relative);
        ensure!(path.exists(), "{} is missing", path.display());
        Ok(path)
    }

    fn install(&self, empty: &Path) -> Result<()> {
        match self {
            Self::Pip { pins, .. } => process::output(
                Command::new("python3")
                    .args([
                        "-m",
                        "pip",
                        "install",
                        "--no-deps",
                        "--no-cache-dir",
                        "--target",
                    ])
                    .arg(empty)
                    .args(*pins),
            )?,
            Self::Conda { pins, .. } => {
                // micromamba refuses a folder that exists and is no environment.
                fs::remove_dir(empty)?;
                process::output(
                    Command::new("micromamba")
                        .args(["create", "--yes", "--channel", "conda-forge", "--prefix"])
                        .arg(empty)
                        .args(*pins),
                )?
            }
            Self::Debian { pins, .. } => return unpack_non_free(pins, empty),
        };
        Ok(())
    }

    /// Whether the installer's own records in `root` name the pinned version.
    fn holds(&self, root: &Path, pin: &str) -> Result<bool> {
        Ok(match self {
            Self::Pip { .. } => {
                let record = pin.replace('-', "_").replace("==", "-") + ".dist-info";
                root.join(record).exists()
            }
            Self::Conda { .. } => {
                let prefix = pin.replace('=', "-") + "-";
                cache::files_in(&root.join("conda-meta"))?
                    .iter()
                    .filter_map(|record| record.file_name()?.to_str())
                    .any(|record| record.starts_with(&prefix))
            }
            Self::Debian { .. } => root.join(pin).exists(),
        })
    }
}

/// Has `apt` download the packages that it knows as `requests`, and unpacks them in an empty folder.
pub fn unpack_debian(mut apt: Command, requests: &[&str], empty: &Path) -> Result<()> {
    process::output(apt.current_dir(empty).arg("download").args(requests))?;
    for archive in cache::files_in(empty)? {
        process::output(Command::new("dpkg").arg("-x").arg(&archive).arg(empty))?;
        fs::remove_file(archive)?;
    }
    Ok(())
}

/// Downloads with package lists of its own, so that the machine's sources stay as they are.
fn unpack_non_free(pins: &[&str], into: &Path) -> Result<()> {
    let sites = process::text(Command::new("apt-get").args([
        "indextargets",
        "--no-release-info",
        "--format",
        "$(REPO_URI)",
        "Release: bookworm",
    ]))?;
    let site = sites
        .lines()
        .next()
        .context("apt has no source for Debian 12")?;
    let scratch = tempfile::tempdir()?;
    let path = scratch.path();
    fs::create_dir_all(path.join("lists/partial"))?;
    fs::write(
        path.join("sources.list"),
        format!("deb {site} bookworm non-free\n"),
    )?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        for (option, name) in [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "none"),
            ("State::Lists", "lists"),
            ("Cache", "lists"),
        ] {
            apt.arg(format!(
                "--option=Dir::{option}={}",
                path.join(name).display()
            ));
        }
        apt
    };
    process::output(apt().arg("update"))?;
    unpack_debian(apt(), pins, into)?;
    pins.iter()
        .try_for_each(|pin| Ok(fs::write(into.join(pin), "")?))
}
