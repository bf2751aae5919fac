//! The commands and their options.

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum};

use crate::{AssembleOptions, CheckOptions, Compression, Drawing, Selection};

/// An assembler and disassembler for GPU machine code
#[derive(Parser)]
#[command(
    name = "gpuasm",
    version,
    after_help = "A file named - is standard input or output."
)]
pub enum Command {
    /// Disassemble a binary into source that `asm` accepts
    Dis(Dis),
    /// Assemble source into a loadable binary
    Asm(Asm),
    /// Find hazards and mistakes in a binary or a source; exit with 1 if there is one
    Check(Check),
    /// Draw the control-flow graph of a kernel, as Graphviz DOT or an HTML page
    Cfg(Cfg),
    /// Print PTX in a regular layout, with its comments
    #[cfg(feature = "nvidia")]
    Fmt {
        /// The PTX
        file: PathBuf,
        /// Where to write the text; it may be FILE
        #[arg(short, long, value_name = "OUT", default_value = "-")]
        output: PathBuf,
    },
    /// List the targets, kernels, parameters, registers and memory of a binary
    Info(Info),
    /// Write out the cubins, code objects and PTX inside a library, fatbin or bundle
    Extract(Extract),
    /// Replace kernels in a binary
    Patch(Patch),
    /// Assemble for sm_20, sm_21 or sm_30 with asfermi's flags and source dialect
    #[cfg(feature = "nvidia")]
    #[command(
        override_usage = super::asfermi::USAGE,
        after_help = super::asfermi::FLAGS,
        arg_required_else_help = true
    )]
    Asfermi {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true, hide = true)]
        arguments: Vec<std::ffi::OsString>,
    },
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Dis {
    /// The binary
    pub file: PathBuf,
    /// Where to write the text
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    pub output: PathBuf,
    /// Print the vendor's listing, with addresses and encodings
    #[arg(long)]
    pub listing: bool,
    /// Print the syntax tree of each instruction as a line of JSON
    #[arg(long, conflicts_with = "listing")]
    pub json: bool,
    /// The file is bare code with no container
    #[arg(long, requires = "arch", conflicts_with = "kernel")]
    pub raw: bool,
    #[command(flatten)]
    pub selection: SelectionArguments,
}

#[derive(Args)]
pub struct Asm {
    /// The source. Several make a fatbin, and may then also be cubins or PTX
    #[arg(required = true, value_name = "SOURCE")]
    pub sources: Vec<PathBuf>,
    /// Where to write the binary
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    /// Write bare code with no container and no padding
    #[arg(long, conflicts_with = "format")]
    pub raw: bool,
    /// The kind of file to write [default: by the ending of OUT, .fatbin or .o]
    #[arg(long)]
    pub format: Option<Wrapping>,
    /// How to store the entries of a fatbin
    #[arg(long, value_name = "METHOD", default_value = "none")]
    pub compress: Compression,
    /// The name of the pointer to the fatbin in a host object [default: NAME_fatbin for NAME.o]
    #[arg(long, value_name = "NAME")]
    pub symbol: Option<String>,
    #[command(flatten)]
    pub source: SourceArguments,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Wrapping {
    /// What the source describes: a cubin or a code object
    Plain,
    /// A fatbin
    Fatbin,
    /// An object for a linker; for NVIDIA, a host object with a fatbin in it
    Object,
}

#[derive(Args)]
pub struct Check {
    /// The binary or the source
    pub file: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub options: CheckArguments,
}

#[derive(Args)]
pub struct Cfg {
    /// The binary or the source
    pub file: PathBuf,
    /// Where to write the drawing
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    pub output: PathBuf,
    /// What to write [default: html if OUT ends in .html, else dot]
    #[arg(long)]
    pub format: Option<Drawing>,
    /// The same as --format html
    #[arg(long, conflicts_with = "format")]
    pub html: bool,
    #[command(flatten)]
    pub options: CheckArguments,
}

#[derive(Args)]
pub struct CheckArguments {
    /// Also give advice on register bank conflicts
    #[arg(long, alias = "bank-conflicts")]
    pub banks: bool,
    #[command(flatten)]
    pub selection: SelectionArguments,
    /// Also look for included files in this folder
    #[arg(short = 'I', value_name = "DIR")]
    pub include: Vec<PathBuf>,
    /// Define a symbol
    #[arg(long, value_name = "NAME=VALUE", value_parser = crate::parse_defsym)]
    pub defsym: Vec<(String, i64)>,
}

impl From<CheckArguments> for CheckOptions {
    fn from(arguments: CheckArguments) -> Self {
        Self {
            selection: arguments.selection.into(),
            include_dirs: arguments.include,
            symbols: arguments.defsym,
            banks: arguments.banks,
        }
    }
}

#[derive(Args)]
pub struct Info {
    /// The binary
    pub file: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub selection: SelectionArguments,
}

#[derive(Args)]
pub struct Extract {
    /// The binary
    pub file: PathBuf,
    /// The folder to write to, which is made if need be
    #[arg(short, long, value_name = "DIR")]
    pub output: PathBuf,
    #[command(flatten)]
    pub selection: SelectionArguments,
}

#[derive(Args)]
pub struct Patch {
    /// The binary: a cubin, code object, fatbin, bundle or host file
    pub file: PathBuf,
    /// The new kernels, as `dis --arch A --kernel K` writes them
    #[arg(value_name = "SOURCE")]
    pub kernels: PathBuf,
    /// Where to write the patched binary; it may be FILE
    #[arg(short, long, value_name = "OUT")]
    pub output: PathBuf,
    #[command(flatten)]
    pub source: SourceArguments,
}

#[derive(Args)]
pub struct SelectionArguments {
    /// Only code for this target, such as sm_90a or gfx942
    #[arg(long)]
    pub arch: Option<String>,
    /// Only this kernel, by its mangled or demangled name; may be repeated
    #[arg(long, value_name = "NAME")]
    pub kernel: Vec<String>,
}

impl From<SelectionArguments> for Selection {
    fn from(arguments: SelectionArguments) -> Self {
        Self {
            arch: arguments.arch,
            kernels: arguments.kernel,
        }
    }
}

#[derive(Args)]
pub struct SourceArguments {
    /// The target, if the source names none; `asm` makes a fatbin for several
    #[arg(long, value_delimiter = ',')]
    pub arch: Vec<String>,
    /// Also look for included files in this folder
    #[arg(short = 'I', value_name = "DIR")]
    pub include: Vec<PathBuf>,
    /// Define a symbol
    #[arg(long, value_name = "NAME=VALUE", value_parser = crate::parse_defsym)]
    pub defsym: Vec<(String, i64)>,
    /// Do not look for hazards
    #[arg(long)]
    pub no_check: bool,
    /// Add the waits and NOPs that AMD code lacks, and renew its s_clause and s_delay_alu
    #[arg(long)]
    pub insert_waits: bool,
    /// Write a relocatable cubin or code object, for nvlink or ld.lld
    #[arg(short = 'c', long)]
    pub relocatable: bool,
}

impl From<SourceArguments> for AssembleOptions {
    fn from(arguments: SourceArguments) -> Self {
        Self {
            archs: arguments.arch,
            include_dirs: arguments.include,
            symbols: arguments.defsym,
            check: !arguments.no_check,
            insert_waits: arguments.insert_waits,
            relocatable: arguments.relocatable,
            ..Self::default()
        }
    }
}
