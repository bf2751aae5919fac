//! From a function's items to its bytes, and what the bytes need of the GPU.

use gpuasm_sass::{File, Instruction, NumberKind, Target};
use gpuasm_syntax::{Diagnostic, Result, Span};

use crate::format::WORD;
use crate::format::attribute::id;
use crate::forms::{Role, Roles};
use crate::{Function, Item, Label, Tag, trace};

/// `NOP` as ptxas pads with it.
const PADDING: u128 = 0x000f_c000_0000_0000_0000_0000_0000_7918;
/// Code is padded to a multiple of this.
pub const CODE_ALIGNMENT: usize = 128;
/// A thread has this many registers more than the highest one that it can name.
const HIDDEN_REGISTERS: u32 = 3;
/// The most registers that a thread can have.
pub const MAX_REGISTERS: u32 = 255;
/// The registers that the calling convention gives to every callee.
const CALL_REGISTERS: u32 = 24;
/// The named barriers of a block.
const BARRIERS: u32 = 16;

/// A function in bytes.
pub struct Encoded {
    pub code: Vec<u8>,
    /// The offset of each label that was placed.
    pub labels: Vec<Option<u32>>,
    /// Each tag, with the offset and the place of its instruction.
    pub tags: Vec<(u32, Span, Tag)>,
    /// The offset of each `EXIT`.
    pub exits: Vec<u32>,
    /// `None` for code that is as it was disassembled.
    pub needs: Option<Needs>,
}

/// What code needs of the GPU.
#[derive(Default)]
pub struct Needs {
    pub registers: u32,
    /// The instruction that needs them.
    pub highest: Option<Span>,
    pub barriers: u32,
    /// Whether a register picks the barrier, which then may be any.
    pub picks_barrier: bool,
    /// The first instruction that keeps the register count from being derived.
    pub obscure: Option<(Span, &'static str)>,
    pub calls_indirectly: bool,
    /// The attributes that announce an instruction, each with its value.
    pub announced: Vec<(u8, Option<u32>)>,
}

impl Encoded {
    pub fn offset(&self, label: Label, user: Span) -> Result<u32> {
        offset(&self.labels, label, user)
    }
}

fn offset(labels: &[Option<u32>], label: Label, user: Span) -> Result<u32> {
    labels.get(label.index()).copied().flatten().ok_or_else(|| {
        Diagnostic::error(
            user,
            format!(
                "label {} is used but has no place in the code",
                label.index()
            ),
        )
    })
}

/// The offset of each label, and the size of the code.
pub fn place_labels(function: &Function) -> Result<(Vec<Option<u32>>, u32)> {
    if function.body.len() > gpuasm_syntax::limits::MAX_OUTPUT_BYTES / WORD as usize {
        return Err(Diagnostic::error(
            function.span,
            "the code would pass the limit of 1 GiB",
        ));
    }
    let mut labels = vec![None; function.labels.len()];
    labels[Label::START.index()] = Some(0);
    let mut size = 0u32;
    for item in &function.body {
        let (label, offset) = match item {
            Item::Line(_) | Item::Word(_) => {
                size += WORD;
                continue;
            }
            Item::Label(label) => (label, size),
            Item::Tag(tag) => match (&**tag, size.checked_sub(WORD)) {
                (_, None) => {
                    return Err(Diagnostic::error(
                        function.span,
                        "a tag stands before the first instruction",
                    ));
                }
                (Tag::Label(label), Some(offset)) => (label, offset),
                _ => continue,
            },
        };
        if labels
            .get_mut(label.index())
            .is_none_or(|place| place.replace(offset).is_some())
        {
            return Err(Diagnostic::error(
                function.span,
                format!(
                    "label {} is placed twice, or belongs to another function",
                    label.index()
                ),
            ));
        }
    }
    Ok((labels, size))
}

fn words(function: &Function) -> Result<Encoded> {
    let (labels, size) = place_labels(function)?;
    let (mut code, mut tags, mut span) =
        (Vec::with_capacity(size as usize), Vec::new(), function.span);
    let (mut roles, mut exits) = (Roles::new(), Vec::new());
    for item in &function.body {
        let word = match item {
            Item::Label(_) => continue,
            Item::Tag(tag) => {
                tags.push((code.len() as u32 - WORD, span, (**tag).clone()));
                continue;
            }
            Item::Word(word) => *word,
            Item::Line(line) => {
                span = line.span;
                if roles.of(&line.instruction) == Role::Exit {
                    exits.push(code.len() as u32);
                }
                line.resolved(code.len() as u32, &labels)?.word()
            }
        };
        code.extend_from_slice(&word.to_le_bytes());
    }
    Ok(Encoded {
        code,
        labels,
        tags,
        exits,
        needs: None,
    })
}

impl crate::Line {
    /// The instruction at `address`, with the offset of its label in it.
    pub(crate) fn resolved(&self, address: u32, labels: &[Option<u32>]) -> Result<Instruction> {
        let Some((number, label)) = self.reference else {
            return Ok(self.instruction);
        };
        let relative =
            trace::relative_number(&self.instruction).filter(|relative| relative.id == number);
        let origin = relative.map_or(0, |relative| {
            i64::from(address) + trace::origin_of(relative)
        });
        let value = i64::from(offset(labels, label, self.span)?) - origin;
        let mnemonic = self.instruction.mnemonic();
        self.instruction.with_number(number, value).ok_or_else(|| {
            Diagnostic::error(
                self.span,
                format!("the label is out of reach of this {mnemonic}"),
            )
        })
    }
}

/// The code alone.
pub fn raw(function: &Function) -> Result<Vec<u8>> {
    let encoded = words(function)?;
    match encoded
        .tags
        .iter()
        .find(|(.., tag)| matches!(tag, Tag::Relocation(_)))
    {
        Some(&(_, span, _)) if function.original.is_none() => Err(Diagnostic::error(
            span,
            "bare code cannot hold an address that is filled in at load time",
        )),
        _ => Ok(encoded.code),
    }
}

/// The code as it goes into a cubin.
pub fn function(target: Target, function: &Function) -> Result<Encoded> {
    let mut encoded = words(function)?;
    let size = encoded.code.len();
    if let Some(original) = &function.original {
        if let Some(reason) = &original.pinned {
            refuse_moves(function, &encoded, original.size, reason)?;
        }
        if size == original.size as usize && crc32fast::hash(&encoded.code) == original.checksum {
            return Ok(encoded);
        }
    }
    if function
        .original
        .as_ref()
        .is_none_or(|original| original.size as usize != size)
    {
        pad(target, function, &mut encoded.code)?;
    }
    Ok(Encoded {
        needs: Some(needs(target, function)),
        ..encoded
    })
}

fn refuse_moves(function: &Function, encoded: &Encoded, size: u32, reason: &str) -> Result<()> {
    let moved = function
        .labels
        .iter()
        .zip(&encoded.labels)
        .find_map(|(name, &now)| name.origin.zip(now).filter(|(origin, now)| origin != now));
    let what = match moved {
        Some((origin, now)) => format!("the instruction at {origin:#x} would move to {now:#x}"),
        None if encoded.code.len() != size as usize => format!(
            "its size would change from {size:#x} to {:#x}",
            encoded.code.len()
        ),
        None => return Ok(()),
    };
    let message = format!(
        "the code of `{}` cannot move, because {reason}, but {what}",
        function.name.escape_ascii()
    );
    Err(Diagnostic::error(function.span, message).with_help(
        "replace instructions one for one, or write every address as a label and remove `.pinned`",
    ))
}

/// Ends the code as ptxas does: a branch to itself, and `NOP`s for the prefetcher to read.
fn pad(target: Target, function: &Function, code: &mut Vec<u8>) -> Result<()> {
    let padding = code
        .rchunks(WORD as usize)
        .take_while(|word| *word == PADDING.to_le_bytes())
        .count()
        * WORD as usize;
    let mut end = code.len() - padding;
    if function.original.is_none() {
        let mut stop = crate::complete::written(target, "[B------:R-:W-:Y:S00] BRA 0x0")?
            .instruction
            .word()
            .to_le_bytes()
            .to_vec();
        if !code[..end].ends_with(&stop) {
            code.append(&mut stop);
            end = code.len();
        }
    }
    let prefetched = if target.sm() >= 80 { CODE_ALIGNMENT } else { 0 };
    while code.len() < end + prefetched || !code.len().is_multiple_of(CODE_ALIGNMENT) {
        code.extend_from_slice(&PADDING.to_le_bytes());
    }
    Ok(())
}

pub fn needs(target: Target, function: &Function) -> Needs {
    // The stack pointer counts even in code that never names it.
    let mut needs = Needs {
        registers: 1 + HIDDEN_REGISTERS,
        ..Needs::default()
    };
    let mut text = Vec::new();
    for item in &function.body {
        let line = match item {
            Item::Line(line) => line,
            Item::Word(_) => {
                needs
                    .obscure
                    .get_or_insert((function.span, "holds a word that is not understood"));
                continue;
            }
            _ => continue,
        };
        let instruction = &line.instruction;
        for used in instruction
            .registers()
            .filter(|used| used.register.file == File::General)
        {
            let count = (u32::from(used.register.index) + u32::from(used.count) - 1
                + HIDDEN_REGISTERS)
                .min(MAX_REGISTERS);
            if count > needs.registers {
                (needs.registers, needs.highest) = (count, Some(line.span));
            }
        }
        let mut operands = || {
            text.clear();
            instruction.write_listing(0, &mut text);
            let text = String::from_utf8_lossy(&text);
            text.split_whitespace()
                .skip(1 + usize::from(text.starts_with('@')))
                .collect::<String>()
        };
        let mut announce = |id, value| {
            if !needs.announced.contains(&(id, value)) {
                needs.announced.push((id, value));
            }
        };
        match instruction.mnemonic() {
            "BAR" => match operands().bytes().next() {
                Some(b'0') => {
                    needs.barriers = needs.barriers.max(
                        trace::number(instruction, NumberKind::Integer)
                            .map_or(0, |id| id.value as u32)
                            + 1,
                    )
                }
                Some(b'R' | b'U') => needs.picks_barrier = true,
                _ => {}
            },
            "CALL" if instruction.has_modifier("ABS") => {
                needs.registers = needs.registers.max(CALL_REGISTERS);
                needs.calls_indirectly |= trace::sources(instruction).next().is_some();
            }
            "USETMAXREG" => {
                needs.obscure = Some((line.span, "changes its register count with USETMAXREG"));
                announce(id::REG_RECONFIG, None);
            }
            "S2R" | "S2UR" | "CS2R" if target.sm() < 90 && operands().contains("SR_CTAID.Z") => {
                announce(id::CTAIDZ_USED, None)
            }
            "PREEXIT" => announce(id::PREEXIT_USED, Some(1)),
            "UGETNEXTWORKID" => announce(id::CLUSTER_LAUNCH_CONTROL_USED, None),
            _ => {}
        }
    }
    if needs.picks_barrier && function.original.is_none() {
        needs.barriers = BARRIERS;
    }
    needs
}
