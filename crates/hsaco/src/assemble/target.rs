//! The target of a source, and the symbols and functions that come with it.

use gpuasm_amdgpu::Target;
use gpuasm_syntax::{Cursor, Diagnostic, Result};

use super::Assembler;
use crate::descriptor;

/// The target that `text` starts with, with its settings.
pub fn target_word(text: &str) -> &str {
    let is_other = |letter: char| !letter.is_ascii_alphanumeric() && !":+-".contains(letter);
    &text[..text.find(is_other).unwrap_or(text.len())]
}

/// The target of the first `.amdgcn_target` or `.target` in `text`, which conditions before it may ask about.
pub fn first_target(text: &str) -> Option<Target> {
    for mut line in text.lines().map(Cursor::new) {
        let directive = line.word().filter(|word| word.starts_with('.'));
        match directive.unwrap_or_default().to_ascii_lowercase().as_str() {
            ".amdgcn_target" => return line.quoted().ok()?.parse().ok(),
            ".target" => return target_word(line.rest()).parse().ok(),
            other if other.starts_with(".if") => break,
            _ => {}
        }
    }
    None
}

/// Whether the kernels of `text` are all wave64 and it leaves the wave size to their descriptors.
fn asks_for_wave64(text: &str) -> bool {
    let (mut has_descriptor, mut from) = (false, 0);
    // The rarest letter of both directives.
    while let Some(found) = memchr::memchr2(b'z', b'Z', &text.as_bytes()[from..]) {
        let (before, after) = text.as_bytes().split_at(from + found);
        from += found + 1;
        if !before
            .last_chunk::<3>()
            .is_some_and(|end| end.eq_ignore_ascii_case(b"_si"))
        {
            continue;
        }
        let start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        from = before.len() + memchr::memchr(b'\n', after).unwrap_or(after.len());
        let mut line = Cursor::new(text[start..from].trim());
        let (directive, value) = (line.word().unwrap_or_default(), line.word());
        if directive.eq_ignore_ascii_case(".amdhsa_wavefront_size32") {
            if value != Some("0") {
                return false;
            }
            has_descriptor = true;
        } else if directive.eq_ignore_ascii_case(".wavefront_size") && value == Some("32") {
            return false;
        }
    }
    has_descriptor
}

impl<'a> Assembler<'a> {
    pub(super) fn set_target(&mut self, mut target: Target) {
        if target.wave_size() == 32 && asks_for_wave64(self.text) {
            target = target.with_wave_size(64).unwrap_or(target);
        }
        self.target = Some(target);
        let symbols = self.reader.symbols_mut();
        target.define_symbols(symbols);
        symbols.set_functions(move |name, arguments| match (name, arguments) {
            // For HSA, LLVM leaves these undefined, and some sources define them unless they exist.
            (".option.machine_version_major", []) => Some(target.version()[0].into()),
            (".option.machine_version_minor", []) => Some(target.version()[1].into()),
            (".option.machine_version_stepping", []) => Some(target.version()[2].into()),
            ("alignto", &[value, boundary]) => {
                Some((value as u64).checked_next_multiple_of(boundary.max(1) as u64)? as i64)
            }
            ("extrasgprs", &[vcc, scratch, xnack]) => {
                Some(descriptor::extra_scalars(target, vcc != 0, scratch != 0, xnack != 0).into())
            }
            ("totalnumvgprs", &[accumulation, vector]) => {
                Some(descriptor::all_vectors(target, accumulation, vector))
            }
            _ => None,
        });
    }

    pub(super) fn declare_target(&mut self, id: &'a str) -> Result<()> {
        let mut declared: Target = id
            .parse()
            .map_err(|error| Diagnostic::error(id, format!("{error}")))?;
        let Some(mut given) = self.target else {
            self.set_target(declared);
            return Ok(());
        };
        (declared.xnack, declared.sramecc) = (
            declared.xnack.or(given.xnack),
            declared.sramecc.or(given.sramecc),
        );
        (given.xnack, given.sramecc) = (
            given.xnack.or(declared.xnack),
            given.sramecc.or(declared.sramecc),
        );
        if declared.id() != given.id() {
            self.reader.stop();
            return Err(Diagnostic::error(
                id,
                format!(
                    "this is not the target {} that is being assembled for",
                    given.id()
                ),
            ));
        }
        // Settings that no target ID has, such as the wave size, add up.
        self.target = Some(given.with_settings_of(declared));
        Ok(())
    }
}
