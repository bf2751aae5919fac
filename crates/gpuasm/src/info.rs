//! What a binary holds.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;

/// What [`info`](crate::info) finds. It displays as `gpuasm info` prints it.
#[derive(Debug, Clone, Serialize)]
pub struct Info {
    /// The kind of file, such as `cubin`, `fatbin` or `ELF host file`.
    pub format: &'static str,
    /// The targets of the modules, each once.
    pub targets: Vec<String>,
    /// The cubins, code objects and PTX modules, in the order of the file.
    pub modules: Vec<Module>,
}

/// One cubin, code object or PTX module.
#[derive(Debug, Clone, Serialize)]
pub struct Module {
    /// The name that [`extract`](crate::extract) gives it.
    pub name: String,
    /// `cubin`, `ptx` and the like.
    pub kind: &'static str,
    /// Its target.
    pub target: String,
    /// Its size in bytes, once it is decompressed.
    pub size: u64,
    /// How it is compressed, if it is.
    pub compression: Option<&'static str>,
    /// In an archive, the object that holds it.
    pub member: Option<String>,
    /// Its kernels and their resources.
    #[serde(flatten)]
    pub contents: Option<Contents>,
}

/// The kernels of a module, in its vendor's terms.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Contents {
    /// Of a cubin.
    #[cfg(feature = "nvidia")]
    Cubin(gpuasm_cubin::Info),
    /// Of a PTX module.
    #[cfg(feature = "nvidia")]
    Ptx(crate::PtxInfo),
    /// Of an AMD code object.
    #[cfg(feature = "amd")]
    CodeObject(gpuasm_hsaco::Info),
}

impl Info {
    pub(crate) fn new(format: &'static str, modules: Vec<Module>) -> Self {
        let targets = modules.iter().map(|module| &module.target);
        Self {
            format,
            targets: distinct_targets(targets),
            modules,
        }
    }
}

/// Each name once, with sm_90 before sm_100.
pub(crate) fn distinct_targets(targets: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let mut names: Vec<_> = targets.into_iter().map(|name| name.to_string()).collect();
    let stem_length = |name: &str| name.trim_end_matches(['a', 'f']).len();
    names.sort_unstable_by(|a, b| (stem_length(a), a).cmp(&(stem_length(b), b)));
    names.dedup();
    names
}

impl fmt::Display for Info {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{} for {}", self.format, self.targets.join(", "))?;
        self.modules
            .iter()
            .try_for_each(|module| write!(out, "\n{module}"))
    }
}

impl fmt::Display for Module {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{}: {} for {}, {} bytes",
            self.name, self.kind, self.target, self.size
        )?;
        if let Some(compression) = self.compression {
            write!(out, ", {compression}")?;
        }
        if let Some(member) = &self.member {
            write!(out, ", in {}", member.escape_debug())?;
        }
        writeln!(out)?;
        self.contents
            .iter()
            .try_for_each(|contents| contents.fmt(out))
    }
}

impl fmt::Display for Contents {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            #[cfg(feature = "nvidia")]
            Self::Cubin(ref cubin) => crate::nvidia::describe(cubin, out),
            #[cfg(feature = "nvidia")]
            Self::Ptx(ref ptx) => ptx.fmt(out),
            #[cfg(feature = "amd")]
            Self::CodeObject(ref object) => crate::amd::describe(object, out),
        }
    }
}

/// A name from a file, safe for a terminal. Few need escapes, and those take long to look for.
pub(crate) fn escaped(name: &str) -> Cow<'_, str> {
    let is_plain = |byte| matches!(byte, b' '..=b'~') & !matches!(byte, b'"' | b'\'' | b'\\');
    match name.bytes().fold(true, |all, byte| all & is_plain(byte)) {
        true => name.into(),
        false => name.escape_debug().to_string().into(),
    }
}
