//! What the tests share.
#![allow(dead_code, reason = "each test file uses a part")]

use std::path::Path;

use gpuasm_cubin::{AssembleOptions, Cubin, assemble, assemble_raw, parse, write_raw_source};
use gpuasm_elf::Elf;
use gpuasm_syntax::Sources;

pub const FIXTURES: [&str; 8] = [
    "addresses.sm_35",
    "addresses-rdc.sm_35",
    "addresses.sm_52",
    "addresses.sm_70",
    "addresses.sm_80",
    "addresses.sm_120",
    "addresses-rdc.sm_90",
    "addresses-lineinfo.sm_90",
];
pub const KERNEL: &str = "_Z9addressesPii";
pub const NOP: &str = "[B------:R-:W-:-:S01] NOP ;\n";

pub fn read(path: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

pub fn fixture(name: &str) -> Vec<u8> {
    read(&format!("tests/fixtures/{name}.cubin"))
}

pub fn dis_kernels(bytes: &[u8], kernels: &[String]) -> String {
    let mut text = Vec::new();
    Cubin::parse(bytes)
        .unwrap()
        .write_source(kernels, &mut text)
        .unwrap();
    String::from_utf8(text).unwrap()
}

pub fn dis(bytes: &[u8]) -> String {
    dis_kernels(bytes, &[])
}

/// The cubin and the text of the warnings, or the text of the errors.
pub fn try_asm_with(text: &str, options: &AssembleOptions) -> Result<(Vec<u8>, String), String> {
    let sources = Sources::new();
    let text = sources.add("k.sass", text.as_bytes()).unwrap();
    let assembled = assemble(&sources, text, options).map_err(|error| error.to_string())?;
    Ok((
        assembled.bytes,
        assembled.warnings.iter().map(ToString::to_string).collect(),
    ))
}

pub fn try_asm(text: &str) -> Result<(Vec<u8>, String), String> {
    try_asm_with(
        text,
        &AssembleOptions {
            check: false,
            ..AssembleOptions::default()
        },
    )
}

pub fn asm(text: &str) -> Vec<u8> {
    try_asm(text).unwrap_or_else(|error| panic!("{error}")).0
}

#[track_caller]
pub fn assert_refused(text: &str, message: &str) {
    let error = try_asm(text)
        .err()
        .unwrap_or_else(|| panic!("accepted, but expected: {message}"));
    assert!(error.contains(message), "expected `{message}` in:\n{error}");
}

/// `text` with `lines` before the first line that contains `marker`.
#[track_caller]
pub fn insert_before(text: &str, marker: &str, lines: &str) -> String {
    let start = text[..text.find(marker).unwrap()].rfind('\n').unwrap() + 1;
    [&text[..start], lines, &text[start..]].concat()
}

/// The 32-bit words of a section.
pub fn words(bytes: &[u8], section: &str) -> Vec<u32> {
    let elf = Elf::parse_with(bytes, gpuasm_elf::cuda::is_nobits).unwrap();
    let (_, section) = elf.section_named(section).unwrap();
    section
        .bytes()
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word))
        .collect()
}

/// The words of the first attribute `id` of a function, read without the crate's help.
pub fn attribute(bytes: &[u8], function: &str, id: u8) -> Option<Vec<u32>> {
    let words = words(bytes, &format!(".nv.info.{function}"));
    let mut rest = &words[..];
    while let [head, after @ ..] = rest {
        let (values, next) = after.split_at(if head & 0xff == 4 {
            *head as usize >> 18
        } else {
            0
        });
        if (head >> 8) as u8 == id {
            return Some(if head & 0xff == 4 {
                values.into()
            } else {
                vec![head >> 16]
            });
        }
        rest = next;
    }
    None
}

/// The address and the text of each instruction of a function, as the listing prints them.
pub fn addressed_listing(bytes: &[u8], function: &str) -> Vec<(u32, String)> {
    let mut text = Vec::new();
    let cubin = Cubin::parse(bytes).unwrap();
    cubin.write_listing(&[function.into()], &mut text).unwrap();
    let instruction = |line: &str| {
        let (address, rest) = line.trim_start().strip_prefix("/*")?.split_once("*/")?;
        let address = u32::from_str_radix(address, 16).ok()?;
        Some((address, rest.split_once(';')?.0.trim().to_owned()))
    };
    let text = String::from_utf8(text).unwrap();
    text.lines().filter_map(instruction).collect()
}

/// The instructions of a function, as the listing prints them.
pub fn listing(bytes: &[u8], function: &str) -> Vec<String> {
    let lines = addressed_listing(bytes, function).into_iter();
    lines.map(|(_, text)| text).collect()
}

/// The source of bare code.
pub fn dis_raw(target: &str, code: &[u8]) -> String {
    let mut text = Vec::new();
    write_raw_source(target.parse().unwrap(), code, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The bare code of a source, or the text of the errors.
pub fn try_asm_raw(text: &str) -> Result<Vec<u8>, String> {
    let sources = Sources::new();
    let text = sources.add("k.sass", text.as_bytes()).unwrap();
    let options = AssembleOptions {
        check: false,
        ..AssembleOptions::default()
    };
    let assembled = assemble_raw(&sources, text, &options);
    Ok(assembled.map_err(|error| error.to_string())?.bytes)
}

/// `file` with the functions of a source, or the text of the errors.
pub fn patch(file: &[u8], text: &str) -> Result<Vec<u8>, String> {
    let sources = Sources::new();
    let text = sources.add("k.sass", text.as_bytes()).unwrap();
    let (program, _) = parse(&sources, text, &AssembleOptions::default()).unwrap();
    let patched = Cubin::parse(file).unwrap().patch(&program);
    patched.map_err(|error| error.to_string())
}
