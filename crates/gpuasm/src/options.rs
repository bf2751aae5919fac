//! What callers may ask for.

use std::path::PathBuf;

/// Which code in a file to work on. The default is all of it.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    /// Only code for this target, such as `sm_90a` or `gfx942`.
    pub arch: Option<String>,
    /// Only these kernels, by their mangled or demangled names.
    pub kernels: Vec<String>,
}

/// Options of [`disassemble`](crate::disassemble).
#[derive(Debug, Clone, Default)]
pub struct DisassembleOptions {
    /// Which code to disassemble. With `raw`, its `arch` names the target.
    pub selection: Selection,
    /// Write the vendor's listing, with addresses and encodings, in place of source.
    pub listing: bool,
    /// The input is bare code with no container.
    pub raw: bool,
}

/// The kind of file that [`assemble`](crate::assemble) makes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    /// What the sources describe: a cubin or code object, or a fatbin if they are several.
    #[default]
    Natural,
    /// Bare code with no container and no padding.
    Raw,
    /// A fatbin.
    Fatbin,
    /// An object file for a linker. For NVIDIA it is a host object with a fatbin in it.
    Object,
}

/// How the entries of a new fatbin are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Compression {
    /// As they are
    #[default]
    None,
    /// With LZ4
    Lz4,
    /// With zstd, which needs a driver of CUDA 12.4 or later
    Zstd,
}

/// Options of [`assemble`](crate::assemble) and [`patch`](crate::patch).
#[derive(Debug, Clone)]
pub struct AssembleOptions {
    /// The target of sources that name none. With several, each source is assembled for each.
    pub archs: Vec<String>,
    /// The kind of file to make.
    pub format: Format,
    /// Where `.include` looks, after the working directory and before the folder of its own file.
    pub include_dirs: Vec<PathBuf>,
    /// Symbols that are defined before the first line.
    pub symbols: Vec<(String, i64)>,
    /// Whether to look for hazards and warn of them. On by default.
    pub check: bool,
    /// Whether to add the waits and NOPs that AMD code lacks, and renew its `s_clause` and `s_delay_alu`.
    /// SASS needs no option: a control code that is left out is always computed.
    pub insert_waits: bool,
    /// Whether a cubin is to be linked by nvlink.
    pub relocatable: bool,
    /// How the entries of a new fatbin are stored.
    pub compression: Compression,
    /// The name under which a host object offers its fatbin. The default is `gpuasm_fatbin`.
    pub object_symbol: String,
}

impl Default for AssembleOptions {
    fn default() -> Self {
        Self {
            archs: Vec::new(),
            format: Format::default(),
            include_dirs: Vec::new(),
            symbols: Vec::new(),
            check: true,
            insert_waits: false,
            relocatable: false,
            compression: Compression::default(),
            object_symbol: "gpuasm_fatbin".into(),
        }
    }
}

impl AssembleOptions {
    pub(crate) fn syntax(&self) -> gpuasm_syntax::Options {
        gpuasm_syntax::Options {
            include_dirs: self.include_dirs.clone(),
            symbols: self.symbols.clone(),
        }
    }
}
