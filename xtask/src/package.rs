//! Vendor packages at pinned versions, installed into the cache on first use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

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
}

impl Package {
    /// The path of a file or folder of the package, which is installed first if need be.
    pub fn file(&self, relative: &str) -> Result<PathBuf> {
        let (Self::Pip { folder, pins } | Self::Conda { folder, pins }) = self;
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
        })
    }
}
