//! The forms in which the compiled kernels are run.

use anyhow::{Context, Result, ensure};
use gpuasm::fatbin::{Container, Kind};
use gpuasm::{AssembleOptions, Compression, DisassembleOptions, Format, Input};

use crate::expected::{KERNELS, MARK};
use crate::nops;

const NEW_MARK: u32 = 0x0bad_cafe;

/// A fatbin from nvcc, and the cubin in it that suits the GPU.
pub struct Compiled {
    fatbin: &'static [u8],
    pub arch: String,
    cubin: Vec<u8>,
}

/// What to load, and the mark that its results must then bear.
type Case = fn(&Compiled) -> Result<(Vec<u8>, u32)>;

pub const CASES: &[(&str, Case)] = &[
    ("as compiled", |compiled| Ok((compiled.cubin.clone(), MARK))),
    ("rebuilt", |compiled| {
        Ok((
            assemble(&compiled.source()?, &AssembleOptions::default())?,
            MARK,
        ))
    }),
    ("with NOPs", |compiled| {
        let cubin = assemble(
            &nops::insert(&compiled.source()?),
            &AssembleOptions::default(),
        )?;
        ensure!(cubin.len() > compiled.cubin.len(), "the code has not grown");
        Ok((cubin, MARK))
    }),
    ("with a changed constant", |compiled| {
        Ok((
            assemble(&remark(&compiled.source()?), &AssembleOptions::default())?,
            NEW_MARK,
        ))
    }),
    ("with computed control codes", |compiled| {
        Ok((
            assemble(
                &without_control_codes(&compiled.source()?),
                &AssembleOptions::default(),
            )?,
            MARK,
        ))
    }),
    ("edited, in a new plain fatbin", |compiled| {
        compiled.in_new_fatbin(Compression::None)
    }),
    ("edited, in a new LZ4 fatbin", |compiled| {
        compiled.in_new_fatbin(Compression::Lz4)
    }),
    ("edited, in a new zstd fatbin", |compiled| {
        compiled.in_new_fatbin(Compression::Zstd)
    }),
    ("edited, patched into nvcc's fatbin", Compiled::patched),
];

impl Compiled {
    pub fn for_gpu(fatbin: &'static [u8], sm: u32) -> Result<Self> {
        ensure!(
            !fatbin.is_empty(),
            "this build holds no kernels: make it with `cargo xtask hardware`"
        );
        let container = Container::parse(fatbin)?;
        let images = container
            .entries()
            .flat_map(|entry| entry.images.iter().map(move |image| (entry, image)));
        let (entry, image) = images
            .filter(|(_, image)| {
                image.attributes.kind == Kind::Cubin && image.attributes.arch.cubin_runs_on(sm)
            })
            .max_by_key(|(_, image)| image.attributes.arch)
            .with_context(|| format!("this build holds no kernels for sm_{sm}"))?;
        Ok(Self {
            fatbin,
            arch: image.attributes.arch.to_string(),
            cubin: entry.unpack()?.content(image)?.to_vec(),
        })
    }

    pub fn source(&self) -> Result<String> {
        self.source_of(Vec::new())
    }

    fn source_of(&self, kernels: Vec<String>) -> Result<String> {
        let mut options = DisassembleOptions::default();
        options.selection.kernels = kernels;
        let mut text = Vec::new();
        gpuasm::disassemble(
            &Input::new("kernels.cubin", &self.cubin),
            &options,
            &mut text,
        )?;
        Ok(String::from_utf8(text)?)
    }

    fn in_new_fatbin(&self, compression: Compression) -> Result<(Vec<u8>, u32)> {
        let options = AssembleOptions {
            format: Format::Fatbin,
            compression,
            ..AssembleOptions::default()
        };
        Ok((
            assemble(&nops::insert(&remark(&self.source()?)), &options)?,
            NEW_MARK,
        ))
    }

    fn patched(&self) -> Result<(Vec<u8>, u32)> {
        let source = self.source_of(KERNELS.map(|(name, _)| name.to_owned()).into())?;
        let source = nops::insert(&remark(&source));
        let (fatbin, source) = (
            Input::new("kernels.fatbin", self.fatbin),
            Input::new("kernels.sass", &source),
        );
        Ok((
            gpuasm::patch(&fatbin, &source, &AssembleOptions::default())?.bytes,
            NEW_MARK,
        ))
    }
}

pub fn without_control_codes(source: &str) -> String {
    let strip = |line: &str| match line.split_once(']') {
        Some((_, rest)) if nops::is_instruction(line) => rest.replace(".reuse", ""),
        _ => line.to_owned(),
    };
    source.split_inclusive('\n').map(strip).collect()
}

fn remark(source: &str) -> String {
    source.replace(&format!("{MARK:#x}"), &format!("{NEW_MARK:#x}"))
}

pub fn assemble(source: &str, options: &AssembleOptions) -> Result<Vec<u8>> {
    Ok(gpuasm::assemble(&[Input::new("kernels.sass", source)], options)?.bytes)
}
