//! Finds the vendor that a binary, a source or a target belongs to.

use std::io::Write;
use std::path::Path;

use gpuasm_host::Patched;

use crate::draw::Picture;
use crate::tree::Tree;
use crate::{
    AssembleOptions, CheckOptions, Checked, DisassembleOptions, Error, Info, Input, Output, Report,
    Result, Selection, Sink,
};

const VENDORS: &[&dyn Vendor] = &[
    #[cfg(feature = "amd")]
    &crate::amd::Amd,
    #[cfg(feature = "nvidia")]
    &crate::nvidia::Nvidia,
];

/// One maker's instruction sets and files. The functions at the crate's root describe the methods.
pub(crate) trait Vendor: Sync {
    /// What the names of its targets start with.
    fn target_prefix(&self) -> &'static str;
    /// The directives by which its sources name their target.
    fn target_directives(&self) -> &'static [&'static str];
    /// The usual endings of its sources.
    fn source_endings(&self) -> &'static [&'static str];
    /// Whether the binary is its own, or a host file with its code inside. If the binary could be
    /// but is too damaged to tell, the error says how.
    fn recognises(&self, input: &Input) -> Result<bool>;

    fn disassemble(
        &self,
        input: &Input,
        options: &DisassembleOptions,
        out: &mut dyn Write,
    ) -> Result<Vec<Report>>;
    fn write_trees(
        &self,
        input: &Input,
        options: &DisassembleOptions,
        out: &mut dyn Write,
    ) -> Result<Vec<Report>>;
    /// The tree of a line of source.
    fn tree_of(&self, line: &str, arch: &str) -> Result<Tree>;
    /// Whether two lines of source are known to compute the same in either order.
    fn are_independent(&self, _lines: [&str; 2], _arch: &str) -> Result<bool> {
        Err(Error::usage(
            "only in SASS can independent instructions be told",
        ))
    }
    fn assemble(&self, sources: &[Input], options: &AssembleOptions) -> Result<Output>;
    fn info(&self, input: &Input, selection: &Selection) -> Result<Info>;
    fn extract(&self, input: &Input, selection: &Selection, sink: &Sink) -> Result<()>;
    fn patch<'i>(
        &self,
        input: &'i Input,
        source: &Input,
        options: &AssembleOptions,
    ) -> Result<(Patched<'i>, Vec<Report>)>;
    fn check_source(&self, input: &Input, options: &CheckOptions) -> Result<Checked>;
    fn check_binary(&self, input: &Input, options: &CheckOptions) -> Result<Checked>;
    fn pictures(&self, input: &Input, options: &CheckOptions) -> Result<Vec<Picture>>;
}

pub(crate) fn of_target(arch: &str) -> Result<&'static dyn Vendor> {
    let arch_lowercase = arch.to_ascii_lowercase();
    let owner = VENDORS
        .iter()
        .find(|vendor| arch_lowercase.starts_with(vendor.target_prefix()));
    owner.copied().ok_or_else(|| {
        let prefixes: Vec<_> = VENDORS
            .iter()
            .map(|vendor| vendor.target_prefix())
            .collect();
        let prefixes = prefixes.join("` or `");
        Error::usage(format!(
            "unknown target `{arch}`: the name of a target starts with `{prefixes}`"
        ))
    })
}

pub(crate) fn of_binary(input: &Input) -> Result<&'static dyn Vendor> {
    let mut damage = None;
    for &vendor in VENDORS {
        match vendor.recognises(input) {
            Ok(true) => return Ok(vendor),
            Ok(false) => {}
            Err(error) => damage = damage.or(Some(error)),
        }
    }
    Err(damage.unwrap_or_else(|| input.error(what_else(input.bytes()))))
}

/// Says what a file is that holds no GPU code.
fn what_else(bytes: &[u8]) -> &'static str {
    match bytes {
        [] => "the file is empty",
        [0x7f, b'E', b'L', b'F', ..] => "this ELF file holds no GPU code",
        [b'!', b'<', b'a', b'r', b'c', b'h', b'>', ..] => "this archive holds no GPU code",
        [b'M', b'Z', ..] if !is_text(bytes) => {
            "this Windows program holds no GPU code, or is truncated"
        }
        [b'P', b'K', 3, 4, ..]
        | [0x1f, 0x8b, ..]
        | [0xfd, b'7', b'z', b'X', b'Z', ..]
        | [0x28, 0xb5, 0x2f, 0xfd, ..] => "this is a compressed file: unpack it first",
        _ if is_text(bytes) => "this is text, not a binary; `gpuasm asm` takes sources",
        _ => "not a cubin, fatbin, code object or host file; for bare code give --raw and --arch",
    }
}

pub(crate) fn is_text(bytes: &[u8]) -> bool {
    !bytes
        .iter()
        .take(512)
        .any(|&byte| byte < b'\t' || byte == 0x7f)
}

pub(crate) fn is_source(input: &Input) -> bool {
    let is_utf16 = matches!(input.bytes(), [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    !input.bytes().is_empty() && (is_utf16 || is_text(input.bytes())) && of_binary(input).is_err()
}

pub(crate) fn of_sources(
    sources: &[Input],
    options: &AssembleOptions,
) -> Result<&'static dyn Vendor> {
    let first = sources
        .first()
        .ok_or_else(|| Error::usage("there is no source to assemble"))?;
    if let Some(arch) = options.archs.first() {
        return of_target(arch);
    }
    if !is_text(first.bytes())
        && let Ok(vendor) = of_binary(first)
    {
        return Ok(vendor);
    }
    let by_directive = |(directive, rest): (&[u8], &[u8])| {
        let is_it = |name: &&str| directive.eq_ignore_ascii_case(name.as_bytes());
        let is_named = |vendor: &&&dyn Vendor| {
            let prefix = vendor.target_prefix().as_bytes();
            let start = rest.trim_ascii_start().get(..prefix.len());
            is_it(&".target") && start.is_some_and(|start| start.eq_ignore_ascii_case(prefix))
        };
        let is_own = |vendor: &&&dyn Vendor| vendor.target_directives().iter().any(is_it);
        (VENDORS.iter().find(is_named)).or_else(|| VENDORS.iter().find(is_own))
    };
    // The directive may stand in an included file.
    let by_ending = || {
        let ending = Path::new(first.name()).extension()?;
        let is_it = |usual: &&str| ending.eq_ignore_ascii_case(usual);
        VENDORS
            .iter()
            .find(|vendor| vendor.source_endings().iter().any(is_it))
    };
    let vendor = directive_lines(first.bytes())
        .find_map(by_directive)
        .or_else(by_ending);
    vendor.copied().ok_or_else(|| match first.bytes() {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
            first.error("the text is UTF-16; save the file as UTF-8")
        }
        _ => first.error(
            "the source names no target: start it with one, as in `.target sm_90`, or give --arch",
        ),
    })
}

/// The directives that start lines: a quick look at a source, before it is known whose it is.
#[cfg(feature = "nvidia")]
pub(crate) fn directives(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    directive_lines(text).map(|(directive, _)| directive)
}

/// The same, each with all the text after it.
fn directive_lines(text: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    let mut rest = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    std::iter::from_fn(move || {
        loop {
            let line = rest.trim_ascii_start();
            if let Some(comment) = line.strip_prefix(b"/*") {
                rest = &comment[memchr::memmem::find(comment, b"*/")? + 2..];
                continue;
            }
            rest = &line[memchr::memchr(b'\n', line).unwrap_or(line.len())..];
            if *line.first()? == b'.' {
                let name = line
                    .iter()
                    .take_while(|&&byte| gpuasm_syntax::is_name_byte(byte));
                return Some(line.split_at(name.count()));
            }
        }
    })
}
