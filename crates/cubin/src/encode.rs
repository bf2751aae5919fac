//! From a function's items to its bytes.

use gpuasm_sass::{Instruction, Target};
use gpuasm_syntax::{Diagnostic, Result, Span};

use crate::forms::{Relative, Role};
use crate::layout::Layout;
use crate::needs::{self, Needs};
use crate::{Function, Item, Label, Tag, padding};

/// A function in bytes.
pub struct Encoded {
    pub code: Vec<u8>,
    pub layout: Layout,
    /// The offset of each label that was placed.
    pub labels: Vec<Option<u32>>,
    /// Each tag, with the offset and the place of its instruction.
    pub tags: Vec<(u32, Span, Tag)>,
    /// The offset of each `EXIT`.
    pub exits: Vec<u32>,
    /// `None` for code that is as it was disassembled.
    pub needs: Option<Needs>,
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

/// The offset of each label, and the number of instructions.
pub fn place_labels(function: &Function, layout: &Layout) -> Result<(Vec<Option<u32>>, usize)> {
    if layout.framing.size(function.body.len()) > gpuasm_syntax::limits::MAX_OUTPUT_BYTES {
        return Err(Diagnostic::error(
            function.span,
            "the code would pass the limit of 1 GiB",
        ));
    }
    let mut labels = vec![None; function.labels.len()];
    labels[Label::START.index()] = Some(0);
    let mut count = 0usize;
    for item in &function.body {
        let (label, offset) = match item {
            Item::Line(_) | Item::Word(_) => {
                count += 1;
                continue;
            }
            Item::Label(label) => match function.labels.get(label.index()) {
                Some(name) if name.skips_control_word => (label, layout.address(count)),
                _ => (label, layout.start(count)),
            },
            Item::Tag(tag) => match (&**tag, count.checked_sub(1)) {
                (_, None) => {
                    return Err(Diagnostic::error(
                        function.span,
                        "a tag stands before the first instruction",
                    ));
                }
                (Tag::Label(label), Some(index)) => (label, layout.address(index)),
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
    Ok((labels, count))
}

fn words(function: &Function, layout: Layout) -> Result<Encoded> {
    let (labels, count) = place_labels(function, &layout)?;
    let mut code = Vec::with_capacity(layout.start(count) as usize);
    let (mut tags, mut exits) = (Vec::new(), Vec::new());
    let (mut index, mut span, mut failure) = (0, function.span, None);
    let bare = layout.first_bare().unwrap_or(usize::MAX);
    let words = function.body.iter().filter_map(
        #[inline(always)]
        |item| {
            let word = match item {
                Item::Label(_) => return None,
                Item::Tag(tag) => {
                    tags.push((layout.address(index - 1), span, (**tag).clone()));
                    return None;
                }
                Item::Word(word) => *word,
                Item::Line(line) => {
                    span = line.span;
                    if Role::of(&line.instruction) == Role::Exit {
                        exits.push(layout.address(index));
                    }
                    match line
                        .reference
                        .map(|_| line.resolved(layout.address(index), &labels))
                    {
                        None => line.instruction.word(),
                        Some(Ok(resolved)) => resolved.word(),
                        Some(Err(error)) => {
                            failure.get_or_insert(error);
                            0
                        }
                    }
                }
            };
            if index >= bare && !layout.keeps_control(index) && !layout.is_unscheduled(word) {
                failure.get_or_insert_with(|| lost_control(span));
            }
            index += 1;
            Some(word)
        },
    );
    layout.write(words, &mut code);
    if let Some(error) = failure {
        return Err(error);
    }
    for (address, _, tag) in &tags {
        if let Tag::Spare(bits) = tag {
            layout.flip_spare_bits(&mut code, *address, *bits);
        }
    }
    Ok(Encoded {
        code,
        layout,
        labels,
        tags,
        exits,
        needs: None,
    })
}

#[cold]
fn lost_control(span: Span) -> Diagnostic {
    Diagnostic::error(span, "this code has no control words to hold what stands before this instruction")
        .with_help("code has none after `.bare`, and for sm_30 if it starts with SCHI or, with --raw, with no `[...]`")
}

impl crate::Line {
    /// The instruction at `address`, with the offset of its label in it.
    #[inline]
    pub(crate) fn resolved(&self, address: u32, labels: &[Option<u32>]) -> Result<Instruction> {
        let Some((number, label)) = self.reference else {
            return Ok(self.instruction);
        };
        let place = i64::from(offset(labels, label, self.span)?);
        let resolved =
            match Relative::of(&self.instruction).filter(|relative| relative.id == number) {
                Some(relative) => relative.pointed(self.instruction, place - i64::from(address)),
                None => self.instruction.with_number(number, place),
            };
        resolved.ok_or_else(|| {
            let mnemonic = self.instruction.mnemonic();
            Diagnostic::error(
                self.span,
                format!("the label is out of reach of this {mnemonic}"),
            )
        })
    }
}

/// The code alone.
pub fn raw(target: Target, function: &Function) -> Result<Vec<u8>> {
    let encoded = words(function, Layout::of_function(target, function))?;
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
    let mut encoded = words(function, Layout::of_function(target, function))?;
    let original = function.original.as_ref();
    let has_old_size = |encoded: &Encoded| {
        original.is_some_and(|original| original.size as usize == encoded.code.len())
    };
    let is_pinned = original.is_some_and(|original| original.pinned.is_some());
    if let Some(original) = original {
        if let Some(reason) = &original.pinned {
            refuse_moves(function, &encoded, original.size, reason)?;
        }
        if has_old_size(&encoded) && crc32fast::hash(&encoded.code) == original.checksum {
            return Ok(encoded);
        }
    }
    let is_verbatim = is_pinned || function.bare == Some(Label::START);
    // Groups of both kinds that still fit are as their author formed them.
    let paired = match is_verbatim || encoded.layout.is_mixed() && has_old_size(&encoded) {
        true => None,
        false => padding::keep_pairs(target, function)?,
    };
    let function = paired.as_ref().unwrap_or(function);
    if paired.is_some() || !(is_verbatim || has_old_size(&encoded)) {
        if paired.is_some() || encoded.layout.first_bare().is_some() {
            encoded = words(function, Layout::usual(target))?;
        }
        padding::end(target, function, &mut encoded.code)?;
    }
    let needs = needs::of(target, function);
    if let Some(span) = needs.scheduling_word.filter(|_| !is_verbatim) {
        return Err(Diagnostic::error(
            span,
            "SCHI is a control word, and this code gets those from the assembler",
        )
        .with_help(
            "write `.bare` before the first instruction, or `[S03]` before each in place of SCHI",
        ));
    }
    Ok(Encoded {
        needs: Some(needs),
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
