//! Writes fatbins as source, which [`fatbin_source`](super::fatbin_source) reads.

use std::io::Write;

use gpuasm_cubin::Cubin;
use gpuasm_fatbin::{Arch, Attributes, Compression, Entry, Fatbin, FatbinWriter, Image, Kind};
use gpuasm_sass::Target;
use gpuasm_syntax::{data, write_string};

use super::library::Library;
use crate::Result;

pub(super) const END_IMAGE: &[u8] = b".end_image\n";

pub(super) fn is_known(arch: Arch) -> bool {
    arch.without_family().to_string().parse::<Target>().is_ok()
}

/// Writes a fatbin file so that it assembles to the same bytes.
pub(super) fn write_whole(library: &Library, out: &mut dyn Write) -> Result<()> {
    let fatbins = &library.container.fatbins;
    let has_long_header = |fatbin: &&Fatbin| {
        let entries = fatbin.entries.iter().map(|entry| entry.bytes().len());
        fatbin.range.len() != FatbinWriter::default().finish().len() + entries.sum::<usize>()
    };
    if let Some(fatbin) = fatbins.iter().find(has_long_header) {
        return Err(library.input.error(format_args!(
            "the fatbin at byte {} has a longer header than source can describe; --arch selects its code",
            fatbin.range.start
        )));
    }
    let next_starts = fatbins.iter().skip(1).map(|next| next.range.start);
    for (fatbin, next_start) in fatbins
        .iter()
        .zip(next_starts.chain([library.input.bytes().len()]))
    {
        write_fatbin_line(fatbin, out)?;
        for entry in &fatbin.entries {
            write_entry(library, entry, out)?;
        }
        if next_start > fatbin.range.end {
            writeln!(out, "\n.zero {}", next_start - fatbin.range.end)?;
        }
    }
    Ok(())
}

pub(super) fn write_fatbin_line(fatbin: &Fatbin, out: &mut dyn Write) -> Result<()> {
    match &fatbin.member {
        Some(member) => writeln!(out, ".fatbin // in {}", member.escape_debug())?,
        None => writeln!(out, ".fatbin")?,
    }
    Ok(())
}

fn write_entry(library: &Library, entry: &Entry, out: &mut dyn Write) -> Result<()> {
    let is_other = |image: &Image| matches!(image.attributes.kind, Kind::Other(_));
    let Some(compression) = entry
        .compression()
        .filter(|_| !entry.images.iter().any(is_other))
    else {
        return write_packed(entry, 0, out);
    };
    let failed = |cause| library.input.error(cause);
    let unpacked = entry.unpack().map_err(failed)?;
    // A cubin for an unknown target is written as data, but `asm` must still read its header.
    let is_opaque = |image: &Image| {
        let Attributes { kind, arch, .. } = image.attributes;
        let has_no_header = |content| Attributes::for_cubin(arch, content).is_err();
        kind == Kind::Cubin && !is_known(arch) && unpacked.content(image).is_ok_and(has_no_header)
    };
    if entry.images.iter().any(is_opaque) {
        return write_packed(entry, 0, out);
    }
    let mut rebuilt = FatbinWriter::default();
    for image in &entry.images {
        let content = unpacked.content(image).map_err(failed)?;
        write_image(library, entry, image, content, out)?;
        // A compressed stream is always kept: another release of a compressor may make another.
        if compression == Compression::None {
            rebuilt
                .add(&image.attributes, content, compression)
                .map_err(failed)?;
        }
    }
    if rebuilt.entries() != entry.bytes() {
        write_packed(entry, entry.images.len(), out)?;
    }
    Ok(())
}

/// The cubin of an image, if its instructions are known and it is for the target that its header names.
fn readable<'c>(
    image: &Image,
    content: &'c [u8],
) -> Result<Option<Cubin<'c>>, gpuasm_cubin::Error> {
    let arch = image.attributes.arch;
    let cubin = is_known(arch).then(|| Cubin::parse(content)).transpose()?;
    Ok(cubin.filter(|cubin| cubin.arch() == arch.without_family().to_string()))
}

pub(super) fn write_image(
    library: &Library,
    entry: &Entry,
    image: &Image,
    content: &[u8],
    out: &mut dyn Write,
) -> Result<()> {
    let (mut text, failed) = (Vec::new(), |cause| library.error_in(image, cause));
    if image.attributes.kind == Kind::Ptx {
        write_image_line("ptx", entry, image, content, out)?;
        for line in content.split_inclusive(|&byte| byte == b'\n') {
            text.extend(b"  .ascii ");
            write_string(line, &mut text);
            text.push(b'\n');
        }
    } else if let Some(cubin) = readable(image, content).map_err(failed)? {
        write_image_line("sass", entry, image, content, out)?;
        cubin.write_source(&[], out).map_err(failed)?;
    } else {
        write_image_line("cubin", entry, image, content, out)?;
        data::write(content, &mut text);
    }
    text.extend(END_IMAGE);
    Ok(out.write_all(&text)?)
}

/// Writes `.image`, with only the properties that do not follow from the content.
pub(super) fn write_image_line(
    form: &str,
    entry: &Entry,
    image: &Image,
    content: &[u8],
    sink: &mut dyn Write,
) -> Result<()> {
    let (attributes, out) = (&image.attributes, &mut Vec::new());
    write!(out, "\n.image {form}, arch={}", attributes.arch)?;
    let usual = match attributes.kind {
        Kind::Cubin => {
            write!(out, ", number={}", image.number)?;
            Attributes::for_cubin(attributes.arch, content).ok()
        }
        _ => Some(Attributes::for_ptx(attributes.arch, (0, 0))),
    };
    let usual = usual.as_ref();
    if let Some(compression) = entry
        .compression()
        .filter(|&method| method != Compression::None)
    {
        write!(out, ", compression={}", compression.name())?;
    }
    // Without it, `asm` would look for the version of PTX in its text.
    if attributes.kind == Kind::Ptx || usual.map(|usual| usual.version) != Some(attributes.version)
    {
        write!(
            out,
            ", version={}.{}",
            attributes.version.0, attributes.version.1
        )?;
    }
    if usual.map(|usual| usual.flags) != Some(attributes.flags) {
        write!(out, ", flags={:#x}", attributes.flags)?;
    }
    if !attributes.identifier.is_empty() {
        out.extend(b", identifier=");
        write_string(&attributes.identifier, out);
    }
    if usual.map(|usual| &usual.extension) != Some(&attributes.extension) {
        out.extend(b", options=");
        match &attributes.extension {
            Some(extension) => write_string(extension, out),
            None => out.extend(b"none"),
        }
    }
    out.push(b'\n');
    Ok(sink.write_all(out)?)
}

fn write_packed(entry: &Entry, images: usize, out: &mut dyn Write) -> Result<()> {
    let mut text = Vec::new();
    match images {
        0 => writeln!(text, "\n.packed 0 // an entry that is not understood")?,
        _ => writeln!(
            text,
            "\n.packed {images} // as it was stored; unused once the above is edited"
        )?,
    }
    data::write(entry.bytes(), &mut text);
    text.extend(b".end_packed\n");
    Ok(out.write_all(&text)?)
}
