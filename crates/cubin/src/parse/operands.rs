//! What the names in an instruction stand for.

use gpuasm_sass::{Named, Names};
use gpuasm_sass_hazards::StandIns;
use gpuasm_syntax::{Diagnostic, Result, Scope, Term, Value, is_name_byte, unescape_name};
use rustc_hash::FxHashMap;

use super::addresses::{PLACEHOLDER, Pending, settle};
use super::body::Body;
use super::declarations::{Declared, Draft};
use super::registers::require_room;
use crate::complete::{PLACEHOLDER_DESCRIPTOR, USUAL_DESCRIPTOR};
use crate::format::launch;
use crate::format::relocation::Half;
use crate::link::{dynamic_shared_symbol, shared_symbol};
use crate::{Function, Item, Program, Space, Tag};

/// What all functions of a source share.
pub struct Globals {
    pub raw: bool,
    relocatable: bool,
    pub address_bits: u32,
    constant_bank: u32,
    /// The space of each function and variable, and its offset if it is a constant defined here.
    names: FxHashMap<Vec<u8>, (Space, Option<u32>)>,
}

impl Globals {
    /// The space of a function or variable of the source.
    pub fn space(&self, name: &[u8]) -> Option<Space> {
        Some(self.names.get(name)?.0)
    }

    pub fn new<'f>(
        program: &Program,
        functions: impl Iterator<Item = &'f Function>,
        raw: bool,
    ) -> Self {
        let mut names: FxHashMap<_, _> = functions
            .map(|function| (function.name.clone(), (Space::Code, None)))
            .collect();
        names.extend(
            program
                .variables
                .iter()
                .map(|variable| (variable.name.clone(), (variable.space, None))),
        );
        for (variable, offset) in program.constant_offsets().filter(|_| !program.relocatable) {
            names.insert(variable.name.clone(), (Space::Constant, Some(offset)));
        }
        Globals {
            raw,
            relocatable: program.relocatable,
            address_bits: program.address_bits,
            constant_bank: program.constant_bank,
            names,
        }
    }
}

/// Whether the instruction parser would take `name` for a register.
pub fn is_register_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let rest = ["UR", "UP", "R", "P"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix));
    matches!(&*name, "RZ" | "URZ" | "PT" | "UPT" | "PR" | "UPR" | "SRZ")
        || name.starts_with("SR_")
        || rest.is_some_and(|digits| digits.parse::<u8>().is_ok())
}

/// The same, or for a barrier, which a declared name can stand in for but a label cannot.
fn is_register_like(name: &str) -> bool {
    let is_barrier = name
        .strip_prefix(['B', 'b'])
        .is_some_and(|digits| digits.parse::<u8>().is_ok());
    is_barrier || is_register_name(name)
}

impl Draft<'_> {
    /// Dynamic shared memory starts where the static part ends, so that end must be aligned.
    pub fn round_shared_memory(&mut self) {
        let is_dynamic = self
            .names
            .values()
            .any(|meaning| matches!(meaning, Declared::DynamicShared));
        if let Some(shared) = self.function.shared.as_mut().filter(|_| is_dynamic) {
            shared.size = shared
                .size
                .checked_next_multiple_of(shared.align)
                .unwrap_or(u32::MAX);
        }
    }
}

struct Resolver<'r, 's, 'a> {
    draft: &'r Draft<'a>,
    globals: &'r Globals,
    scope: Scope<'s, 'a>,
    line: &'a str,
    pending: Option<(&'a str, Pending<'a>)>,
    wants_descriptor: bool,
    stand_ins: Option<StandIns<'a>>,
    /// Whether the instruction parser has asked for anything.
    is_used: bool,
    /// Why an expression had no value, which may not be what the line got wrong.
    error: Option<Diagnostic>,
    /// A mistake that is certain.
    mistake: Option<Diagnostic>,
}

impl<'a> Resolver<'_, '_, 'a> {
    /// `part`, which the instruction parser cut from the line, as a slice of the source.
    fn in_line(&self, part: &str) -> Option<&'a str> {
        let start = part
            .as_ptr()
            .addr()
            .checked_sub(self.line.as_ptr().addr())?;
        self.line.get(start..start + part.len())
    }

    fn wait(&mut self, text: &'a str, pending: Pending<'a>, value: i64) -> Result<i64> {
        match self.pending.replace((text, pending)) {
            Some((other, Pending::Code(..) | Pending::Symbol { .. } | Pending::CodeHalf(..)))
                if other.as_ptr() != text.as_ptr() =>
            {
                Err(Diagnostic::error(
                    text,
                    "an instruction can hold only one address",
                ))
            }
            _ => Ok(value),
        }
    }

    fn symbol(
        &mut self,
        text: &'a str,
        name: &[u8],
        addend: i64,
        half: Option<Half>,
    ) -> Result<i64> {
        self.wait(
            text,
            Pending::Symbol {
                name: name.into(),
                addend,
                half,
            },
            PLACEHOLDER,
        )
    }

    /// `32@lo(symbol + 4)`, `32@lo(label)`, or nvdisasm's `32@lo((function + label@srel))`.
    fn half(&mut self, text: &'a str, inside: &'a str, kind: Half) -> Result<i64> {
        let bare = inside.trim_matches(['(', ')', ' ']);
        let label = bare
            .strip_suffix("@srel")
            .map(|sum| sum.rsplit('+').next().unwrap_or(sum));
        let value = self.scope.evaluate(label.unwrap_or(inside))?;
        match (value.symbol, value.minus, value.modifier) {
            (Some(Term::Undefined(name)), None, None) => {
                self.symbol(text, &unescape_name(name), value.number, Some(kind))
            }
            _ => self.wait(text, Pending::CodeHalf(value, kind), PLACEHOLDER),
        }
    }

    /// The value of an expression that does more than add to the offsets of shared or local variables.
    fn with_offsets(&self, text: &str) -> Option<i64> {
        let ends_name = |letter: char| !letter.is_ascii() || !is_name_byte(letter as u8);
        let pieces = text.split_inclusive(ends_name).map(|piece| {
            let name = piece.trim_end_matches(ends_name);
            match self.draft.names.get(name) {
                Some(Declared::Shared(_)) if self.globals.relocatable => piece.into(),
                Some(Declared::Shared(offset) | Declared::Local(offset)) => {
                    format!("{offset}{}", &piece[name.len()..])
                }
                _ => piece.to_owned(),
            }
        });
        self.scope.constant(&pieces.collect::<String>()).ok()
    }

    fn evaluate(&mut self, text: &'a str) -> Result<i64> {
        // Nearly all that disassembled code leaves to this is the name of a label.
        if text.starts_with(".L_")
            && let Some((id, place)) = self.scope.placed_label(text)
        {
            let offset = place.offset as i64;
            let value = Value {
                number: 0,
                symbol: Some(Term::Label(id)),
                minus: None,
                modifier: None,
            };
            return self.wait(text, Pending::Code(value, offset), offset);
        }
        let after = |prefix: &str| {
            text.get(..prefix.len())
                .filter(|start| start.eq_ignore_ascii_case(prefix))
                .map(|_| &text[prefix.len()..])
        };
        for kind in [Half::Low, Half::High] {
            if let Some(inside) = after(kind.spelling()) {
                return self.half(text, inside, kind);
            }
        }
        let offset_of = after("offset(").map(|_| &text["offset".len()..]);
        let value = self.scope.evaluate(offset_of.unwrap_or(text))?;
        let name = match (value.symbol, value.minus, value.modifier) {
            (None, None, None) => return Ok(value.number),
            (Some(Term::Undefined(name)), None, None) => name,
            // nvdisasm writes the base of an indirect branch as `(.text.NAME - .) - 0x10`.
            (Some(Term::Undefined(name)), Some(Term::Here(here)), None)
                if name
                    .strip_prefix(".text.")
                    .is_some_and(|name| name.as_bytes() == self.draft.function.name) =>
            {
                return Ok(value.number.wrapping_sub_unsigned(here.offset));
            }
            (.., None) if let Some(number) = self.with_offsets(text) => return Ok(number),
            _ => {
                let (_, offset) = self.scope.address(text)?;
                return self.wait(text, Pending::Code(value, offset), offset);
            }
        };
        let function = &self.draft.function;
        let plus = |offset: u32| value.number.wrapping_add(offset.into());
        let bytes = unescape_name(name);
        // nvlink counts from the end of the driver's share, and leaves it to the code to add that.
        let reserved = launch::reserved_shared(self.draft.target.sm());
        let in_bank = match (self.draft.names.get(name), self.globals.names.get(&*bytes)) {
            (Some(&Declared::Parameter(index)), _) => {
                function.parameter_base(self.draft.target) + function.parameters[index].offset
            }
            (Some(Declared::Register { .. }), _) => {
                return Err(Diagnostic::error(
                    name,
                    format!("`{name}` is a register, and cannot be part of an expression"),
                ));
            }
            (Some(&Declared::Local(offset)), _) => return Ok(plus(offset)),
            (Some(&Declared::Shared(offset)), _) if self.globals.relocatable => {
                return self.symbol(
                    text,
                    &shared_symbol(&function.name),
                    plus(reserved + offset),
                    None,
                );
            }
            (Some(&Declared::Shared(offset)), _) => return Ok(plus(offset)),
            (Some(Declared::DynamicShared), _) if self.globals.relocatable => {
                return self.symbol(text, dynamic_shared_symbol(), plus(reserved), None);
            }
            (Some(Declared::DynamicShared), _) => {
                return Ok(plus(function.shared.map_or(0, |shared| shared.size)));
            }
            (None, Some(&(_, Some(offset)))) => offset,
            (None, Some((Space::Shared, _))) => {
                return self.symbol(text, &bytes, plus(reserved), None);
            }
            (None, _) => return self.symbol(text, &bytes, value.number, None),
        };
        if offset_of.is_some() {
            Ok(plus(in_bank))
        } else {
            self.wait(text, Pending::InBank, plus(in_bank))
        }
    }

    /// The error for `text` if it names a symbol that nothing declares.
    fn undefined(&self, text: &'a str, name: &[u8]) -> Option<Diagnostic> {
        let shared =
            name == dynamic_shared_symbol() || name == shared_symbol(&self.draft.function.name);
        if shared || self.globals.names.contains_key(name) {
            return None;
        }
        let error = self
            .scope
            .not_constant(self.scope.evaluate(text).ok()?, text);
        Some(if error.help().is_some() {
            error
        } else {
            error.with_nearest(text, self.draft.names.keys())
        })
    }
}

impl Names for Resolver<'_, '_, '_> {
    fn value(&mut self, expression: &str) -> Result<i64, String> {
        self.is_used = true;
        let text = self
            .in_line(expression)
            .ok_or("this cannot be an expression")?;
        self.evaluate(text)
            .map_err(|error| self.error.insert(error).message().into())
    }

    fn operand(&mut self, name: &str) -> Option<Named> {
        self.is_used = true;
        let function = &self.draft.function;
        let text = self.in_line(name)?;
        let part = self
            .draft
            .register_part(text, self.scope)
            .map_err(|mistake| self.mistake = Some(mistake));
        if let Ok(Some((register, part))) = part {
            return self
                .stand_ins
                .get_or_insert_with(|| StandIns::new(self.line))
                .register(function.named[register as usize].file, register, part)
                .map(Named::Register);
        }
        // Between brackets the name of a constant is its offset.
        let before = &self.line[..text.as_ptr().addr() - self.line.as_ptr().addr()];
        if before.bytes().rfind(|byte| matches!(byte, b'[' | b']')) == Some(b'[') {
            return None;
        }
        let (bank, offset) = match (
            self.draft.names.get(name),
            self.globals.names.get(name.as_bytes()),
        ) {
            (Some(&Declared::Parameter(index)), _) => (
                0,
                function.parameter_base(self.draft.target) + function.parameters[index].offset,
            ),
            (None, Some(&(Space::Constant, Some(offset)))) => (self.globals.constant_bank, offset),
            (None, Some((Space::Constant, None))) => {
                (0, self.symbol(text, name.as_bytes(), 0, None).ok()? as u32)
            }
            _ => (0, launch::dimension_offset(self.draft.target.sm(), name)?),
        };
        Some(Named::Constant {
            bank: bank as _,
            offset: offset as _,
        })
    }

    fn descriptor(&mut self) -> Result<u8, String> {
        (self.is_used, self.wants_descriptor) = (true, !self.globals.raw);
        Ok(if self.globals.raw {
            USUAL_DESCRIPTOR
        } else {
            PLACEHOLDER_DESCRIPTOR
        })
    }
}

/// Parses one instruction and appends it, with the tags that its operands imply.
#[inline(always)]
pub fn instruction<'t>(body: &mut Body, text: &'t str, scope: Scope<'_, 't>) -> Result<()> {
    let mut resolver = Resolver {
        draft: &body.draft,
        globals: body.globals,
        scope,
        line: text,
        pending: None,
        wants_descriptor: false,
        stand_ins: None,
        error: None,
        mistake: None,
        is_used: false,
    };
    let parsed = body.parser.parse(text, body.offset.into(), &mut resolver);
    if !resolver.is_used
        && let Ok(statement) = parsed
    {
        // It holds nothing, so there is nothing to drop.
        std::mem::forget(resolver);
        let line = body.line(statement, text);
        body.items.push(Item::Line(line));
        return Ok(());
    }
    if let Some(mistake) = resolver.mistake {
        return Err(mistake);
    }
    let undefined = match &resolver.pending {
        Some((
            text,
            Pending::Symbol {
                name, half: None, ..
            },
        )) => resolver.undefined(text, name),
        _ => None,
    };
    let statement = match parsed {
        Ok(statement) => statement,
        Err(error) => {
            let own = resolver
                .error
                .filter(|own| error.message.contains(own.message()))
                .or(undefined);
            let culprit = text.get(error.span).unwrap_or(text);
            let is_shadowed = scope.is_defined(culprit) && is_register_like(culprit);
            let help = match is_shadowed {
                true => Some(format!(
                    "`{culprit}` is read as a register: write `({culprit})` for the label or symbol"
                )),
                false => error.help,
            };
            let found = Diagnostic::error(culprit, error.message);
            return Err(own.unwrap_or(help.into_iter().fold(found, Diagnostic::with_help)));
        }
    };
    let Resolver {
        pending,
        wants_descriptor,
        stand_ins,
        ..
    } = resolver;
    let mut line = body.line(statement, text);
    let relocation = match pending {
        Some((text, pending)) => settle(body, &mut line, text, pending, undefined, scope)?,
        None => None,
    };
    body.items.push(Item::Line(line));
    if let Some(relocation) = relocation {
        body.items.push(Tag::Relocation(relocation).into());
    }
    if let Some(stand_ins) = stand_ins {
        for &(binding, count) in &stand_ins.operands(&line.instruction) {
            if count > 1 {
                require_room(&body.draft.function, &line.instruction, binding, text)?;
            }
            body.items.push(Tag::Named(binding).into());
        }
        body.is_open = true;
    }
    if wants_descriptor {
        body.items.push(Tag::DefaultDescriptor.into());
        body.is_open = true;
    }
    Ok(())
}
