//! The lines that were assembled lately. Compiled code repeats itself.

use std::hash::BuildHasher;

use gpuasm_amdgpu::{Encoded, Target};
use gpuasm_syntax::{Result, Scope, is_all_name};

/// An instruction that needs nothing more than its bytes.
#[derive(Clone, Copy, Default)]
pub struct Finished<'a> {
    text: &'a str,
    /// The count of assignments and the wave size under which the text means this.
    state: (u32, u8),
    bytes: [u8; 12],
    size: u8,
    /// Bits of the text's hash. The text itself may lie far back, outside the processor's cache.
    tag: u16,
    /// One more than the highest vector and scalar register.
    pub registers: [u16; 2],
}

impl Finished<'_> {
    #[inline]
    pub fn append_to(&self, out: &mut Vec<u8>) {
        let end = out.len() + usize::from(self.size);
        // A copy of fixed length needs no call.
        out.extend_from_slice(&self.bytes);
        out.truncate(end);
    }
}

pub struct Recent<'a>(Vec<Finished<'a>>);

pub enum Assembled<'r, 'a> {
    Known(&'r Finished<'a>),
    /// A known branch, and its label.
    Branch(&'r Finished<'a>, &'a str),
    New(Encoded<'a>),
}

impl<'a> Recent<'a> {
    /// For a source of `text_bytes`.
    pub fn new(text_bytes: usize) -> Self {
        Self(vec![
            Finished::default();
            (text_bytes / 256).clamp(1, 1 << 16).next_power_of_two()
        ])
    }

    #[inline]
    pub fn assemble(
        &mut self,
        target: Target,
        text: &'a str,
        scope: Scope<'_, 'a>,
    ) -> Result<Assembled<'_, 'a>> {
        let (key, label) = without_label(text);
        let hash = rustc_hash::FxBuildHasher.hash_one(key.as_bytes());
        let (index, tag) = (hash as usize & (self.0.len() - 1), (hash >> 16) as u16);
        let (slot, state) = (
            &mut self.0[index],
            (scope.assignments(), target.wave_size() as u8),
        );
        if slot.tag == tag && slot.state == state && slot.text == key {
            // The nearer copy is likelier to be in the processor's cache next time.
            slot.text = key;
            return Ok(label.map_or(Assembled::Known(slot), |label| {
                Assembled::Branch(slot, label)
            }));
        }
        let encoded = target.parse(text, scope)?;
        let size = encoded.bytes().len();
        let reference = encoded
            .reference
            .map(|reference| (reference.expression, reference.size));
        if size <= slot.bytes.len()
            && reference == label.map(|label| (label, 2))
            && encoded.warning.is_none()
        {
            slot.bytes[..size].copy_from_slice(encoded.bytes());
            let registers = [encoded.vector_registers, encoded.scalar_registers];
            *slot = Finished {
                text: key,
                state,
                size: size as u8,
                tag,
                registers,
                ..*slot
            };
        }
        Ok(Assembled::New(encoded))
    }
}

/// What all branches of a kind to temporary labels start with, and the label. Any other line is whole.
#[inline]
fn without_label(text: &str) -> (&str, Option<&str>) {
    let is_branch = text.starts_with("s_cbranch") || text.starts_with("s_branch");
    match is_branch.then(|| text.split_once(' ')).flatten() {
        // No statement ends in a blank, so none is taken for this.
        Some((name, label)) if label.starts_with(".L") && is_all_name(label.as_bytes()) => {
            (&text[..=name.len()], Some(label))
        }
        _ => (text, None),
    }
}
