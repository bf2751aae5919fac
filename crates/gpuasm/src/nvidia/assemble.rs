//! Cubins, fatbins and host objects from sources.

use gpuasm_cubin::Cubin;
use gpuasm_fatbin::{Attributes, Compression, Entry, FatbinWriter, Machine};
use gpuasm_sass::Target;
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;
use gpuasm_syntax::{Diagnostic, Sources};
use rayon::prelude::*;

use super::fatbin_source::{self, Body, ImageSource, Item, Properties, starts_with};
use super::{arch_of, target_named};
use crate::{AssembleOptions, Error, Format, Input, Output, Report, Result};

pub(super) fn assemble(inputs: &[Input], options: &AssembleOptions) -> Result<Output> {
    let sources = Sources::new();
    let targets = targets(options)?;
    let is_wrapped = matches!(options.format, Format::Fatbin | Format::Object);
    if let ([input], [target], false) = (inputs, &targets[..], is_wrapped) {
        if !crate::vendor::is_text(input.bytes()) && crate::vendor::of_binary(input).is_ok() {
            return Err(
                input.error("this is a binary, not a source; `gpuasm dis` writes its source")
            );
        }
        let text = sources.add(input.name(), input.bytes())?;
        if starts_with(text, ".version") {
            return Err(input.error("PTX has no bare code: make a cubin or a fatbin of it"));
        }
        if options.format == Format::Raw || !starts_with(text, ".fatbin") {
            let options_for_cubin = cubin_options(options, *target);
            let assembled = match options.format {
                Format::Raw => gpuasm_cubin::assemble_raw(&sources, text, &options_for_cubin)?,
                _ => gpuasm_cubin::assemble(&sources, text, &options_for_cubin)?,
            };
            return Ok(Output {
                bytes: assembled.bytes,
                warnings: assembled.warnings,
            });
        }
        return wrap(&sources, read_items(&sources, text, options)?, options);
    }
    if options.format == Format::Raw {
        return Err(Error::usage(
            "bare code is made from one source for one target",
        ));
    }
    let mut items = Vec::new();
    for input in inputs {
        items.extend(items_of(input, &sources, &targets, options)?);
    }
    wrap(&sources, items, options)
}

/// The targets to assemble each source for; `None` leaves it to the source.
pub(super) fn targets(options: &AssembleOptions) -> Result<Vec<Option<Target>>> {
    if options.archs.is_empty() {
        return Ok(vec![None]);
    }
    options
        .archs
        .iter()
        .map(|name| target_named(name).map(Some))
        .collect()
}

pub(super) fn cubin_options(
    options: &AssembleOptions,
    target: Option<Target>,
) -> gpuasm_cubin::AssembleOptions {
    gpuasm_cubin::AssembleOptions {
        target,
        syntax: options.syntax(),
        check: options.check,
        relocatable: options.relocatable,
    }
}

pub(super) fn read_items<'s>(
    sources: &'s Sources,
    text: &'s str,
    options: &AssembleOptions,
) -> Result<Vec<Item<'s>>> {
    Ok(fatbin_source::read(sources, text, &options.syntax())
        .map_err(|error| sources.error([error]))?)
}

/// What one input adds to a fatbin.
fn items_of<'s, 'i>(
    input: &'i Input,
    sources: &'s Sources<'i>,
    targets: &[Option<Target>],
    options: &AssembleOptions,
) -> Result<Vec<Item<'s>>> {
    let image = |at, body, arch| {
        let mut properties = Properties::default();
        properties.arch = arch;
        Item::Image(ImageSource {
            at,
            body,
            properties,
        })
    };
    if gpuasm_cubin::is_cubin(input.bytes()) {
        Cubin::parse(input.bytes()).map_err(|cause| input.error(cause))?;
        return Ok(vec![image("", Body::Cubin(input.bytes().to_vec()), None)]);
    }
    let text = sources.add(input.name(), input.bytes())?;
    let start = &text[..0];
    if starts_with(text, ".fatbin") {
        return read_items(sources, text, options);
    }
    if starts_with(text, ".version") {
        return Ok(vec![image(start, Body::Ptx(text.into()), None)]);
    }
    let for_target = |target: &Option<Target>| {
        image(
            start,
            Body::Sass(text),
            target.and_then(|t| t.name().parse().ok()),
        )
    };
    Ok(targets.iter().map(for_target).collect())
}

/// An image, ready to go into a fatbin.
struct Built {
    attributes: Attributes,
    content: Vec<u8>,
    compression: Compression,
    warnings: Vec<Report>,
}

fn build(sources: &Sources, image: &ImageSource, options: &AssembleOptions) -> Result<Built> {
    let failed =
        |message: String| Error::from(sources.error([Diagnostic::error(image.at, message)]));
    let arch = image.properties.arch;
    let (content, warnings, target) = match &image.body {
        Body::Sass(text) => {
            let target = arch.map(|arch| arch.without_family().to_string().parse::<Target>());
            let target = target
                .transpose()
                .map_err(|cause| failed(cause.to_string()))?;
            let cubin = gpuasm_cubin::assemble(sources, text, &cubin_options(options, target))?;
            (
                cubin.bytes,
                cubin.warnings,
                cubin.target.name().parse().ok(),
            )
        }
        Body::Cubin(bytes) | Body::Ptx(bytes) => (bytes.clone(), Vec::new(), None),
    };
    let usual = if let Body::Ptx(_) = image.body {
        let arch = arch.or_else(|| ptx_argument(&content, ".target")?.parse().ok());
        let arch = arch.ok_or_else(|| failed("the PTX has no `.target`".into()))?;
        let version = ptx_argument(&content, ".version").and_then(fatbin_source::version);
        Attributes::for_ptx(arch, version.unwrap_or_default())
    } else {
        let arch = match arch.or(target) {
            Some(arch) => arch,
            None => arch_of(&Cubin::parse(&content).map_err(|cause| failed(cause.to_string()))?)?,
        };
        Attributes::for_cubin(arch, &content).map_err(|cause| failed(cause.to_string()))?
    };
    let compression = image
        .properties
        .compression
        .unwrap_or(match options.compression {
            crate::Compression::None => Compression::None,
            crate::Compression::Lz4 => Compression::Lz4,
            crate::Compression::Zstd => Compression::Zstd,
        });
    Ok(Built {
        attributes: image.properties.over(usual),
        content,
        compression,
        warnings,
    })
}

/// The word after the first `directive` that starts a line.
fn ptx_argument<'t>(ptx: &'t [u8], directive: &str) -> Option<&'t str> {
    let mut lines = ptx.split(|&byte| byte == b'\n');
    let rest = lines.find_map(|line| line.trim_ascii_start().strip_prefix(directive.as_bytes()))?;
    gpuasm_syntax::Cursor::new(str::from_utf8(rest).ok()?).word()
}

/// Makes the fatbins that `items` describe, and a host object of them if that is asked for.
fn wrap(sources: &Sources, items: Vec<Item>, options: &AssembleOptions) -> Result<Output> {
    let built = items.par_iter().filter_map(|item| match item {
        Item::Image(image) => Some(build(sources, image, options)),
        _ => None,
    });
    let mut built = built.collect::<Vec<_>>().into_iter();
    let mut file = FatbinFile::default();
    let mut warnings = Vec::new();
    for item in items {
        match item {
            Item::Fatbin => {
                file.end_fatbin()?;
                file.writer();
            }
            Item::Image(_) => {
                if let Some(mut image) = built.next().transpose()? {
                    warnings.append(&mut image.warnings);
                    file.pending.push(image);
                }
            }
            Item::Packed { at, images, bytes } => {
                let failed = |message| sources.error([Diagnostic::error(at, message)]);
                let entry = Entry::parse(&bytes, 0).map_err(|cause| failed(cause.to_string()))?;
                file.add_packed(&entry, images)?;
            }
            Item::Padding(zeros) => {
                file.end_fatbin()?;
                file.bytes.extend(zeros);
            }
        }
        if file.bytes.len() > MAX_OUTPUT_BYTES {
            return Err(refused(format_args!(
                "the output would pass the limit of {} MiB",
                MAX_OUTPUT_BYTES >> 20
            )));
        }
    }
    file.end_fatbin()?;
    let bytes = match options.format {
        Format::Object => {
            gpuasm_fatbin::host_object(&file.bytes, &options.object_symbol, Machine::default())
                .map_err(refused)?
        }
        _ => file.bytes,
    };
    Ok(Output { bytes, warnings })
}

fn refused(cause: impl ToString) -> Error {
    gpuasm_syntax::Error::message(cause.to_string()).into()
}

/// Fatbins in a row, the last of which may still be open.
#[derive(Default)]
struct FatbinFile {
    bytes: Vec<u8>,
    open: Option<FatbinWriter>,
    /// Images that a `.packed` may yet stand for.
    pending: Vec<Built>,
}

impl FatbinFile {
    fn writer(&mut self) -> &mut FatbinWriter {
        self.open.get_or_insert_default()
    }

    fn flush(&mut self) -> Result<()> {
        for image in std::mem::take(&mut self.pending) {
            self.writer()
                .add(&image.attributes, &image.content, image.compression)
                .map_err(refused)?;
        }
        Ok(())
    }

    fn end_fatbin(&mut self) -> Result<()> {
        self.flush()?;
        self.bytes.extend(
            self.open
                .take()
                .map(FatbinWriter::finish)
                .unwrap_or_default(),
        );
        Ok(())
    }

    /// Puts `entry` in the place of the last `count` images, if it holds just what they hold.
    fn add_packed(&mut self, entry: &Entry, count: usize) -> Result<()> {
        let start = self.pending.len().saturating_sub(count);
        let is_current = count == 0 || holds(entry, &self.pending[start..]);
        if is_current {
            self.pending.truncate(start);
        }
        self.flush()?;
        if is_current {
            self.writer().copy(entry);
        }
        Ok(())
    }
}

fn holds(entry: &Entry, images: &[Built]) -> bool {
    let Ok(unpacked) = entry.unpack() else {
        return false;
    };
    entry.images.len() == images.len()
        && entry.images.iter().zip(images).all(|(stored, built)| {
            stored.attributes == built.attributes
                && entry.compression() == Some(built.compression)
                && unpacked
                    .content(stored)
                    .is_ok_and(|content| content == built.content)
        })
}
