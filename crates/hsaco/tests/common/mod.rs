//! What the tests of whole files share.
#![allow(dead_code)]

use gpuasm_elf::Elf;
use gpuasm_hsaco::{AssembleOptions, CodeObject, Output, assemble};
use gpuasm_syntax::Sources;

pub fn make(text: &str, output: Output) -> Result<Vec<u8>, String> {
    let (sources, options) = (
        Sources::new(),
        AssembleOptions {
            output,
            ..AssembleOptions::default()
        },
    );
    let assembled = assemble(
        &sources,
        sources.add("test.s", text.as_bytes()).unwrap(),
        &options,
    );
    assembled
        .map(|assembled| assembled.bytes)
        .map_err(|error| error.to_string())
}

pub fn load(text: &str) -> Vec<u8> {
    make(text, Output::Loadable).unwrap_or_else(|error| panic!("{error}"))
}

pub fn source(bytes: &[u8]) -> Option<String> {
    let mut text = Vec::new();
    CodeObject::parse(bytes)
        .ok()?
        .write_source(&[], &mut text)
        .ok()?;
    Some(String::from_utf8(text).unwrap())
}

pub fn section(bytes: &[u8], name: &str) -> (u64, Vec<u8>) {
    let elf = Elf::parse(bytes).unwrap();
    let (_, section) = elf.section_named(name).unwrap();
    (section.address, section.bytes().to_vec())
}

/// The instructions, labels and `.amdhsa_` directives of the function `name`, without indentation.
pub fn lines_of(bytes: &[u8], name: &str) -> Vec<String> {
    let mut text = Vec::new();
    let object = CodeObject::parse(bytes).unwrap();
    object.write_source(&[name.as_bytes()], &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    let lines = text
        .lines()
        .filter(|line| line.starts_with("  ") || line.starts_with(".L"));
    lines.map(|line| line.trim().to_owned()).collect()
}
