//! Registers that have names. Until a name is given its place, its parts are numbered from 0.

use gpuasm_syntax::arguments::{Arguments, register_part};
use gpuasm_syntax::{Cursor, Diagnostic, Result, Scope, Span, is_name_byte};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::registers::Register;
use crate::{File, Role, Target};

/// No operand is wider.
const WIDEST_TUPLE: u16 = 32;

/// What numbered registers start with.
const PREFIXES: [&str; 5] = ["v", "s", "a", "acc", "ttmp"];

/// Whether `name` is letters, digits, `_` and `$`, and starts with no digit.
pub fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| is_name_byte(byte) && byte != b'.')
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NamedRegister {
    /// Its register file.
    pub file: File,
    /// The registers in one element: 1, 2 or 4.
    pub element: u8,
    /// The elements, if it is an array.
    pub elements: Option<u16>,
    /// The number of its first register, once that is known.
    pub first: Option<u16>,
}

impl NamedRegister {
    /// The number of its registers.
    pub fn count(self) -> u16 {
        u16::from(self.element).saturating_mul(self.elements.unwrap_or(1))
    }
}

/// The named registers of one kernel, numbered in the order of their declarations.
#[derive(Clone, Debug, Default)]
pub struct Names {
    numbers: FxHashMap<Box<str>, u32>,
    registers: Vec<NamedRegister>,
    reserved: FxHashSet<Box<str>>,
    /// How many of the first are not the source's own, and so are read in either letter case.
    given: u32,
}

/// Registers that an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tuple {
    /// The number of its name, if that has no place yet.
    pub name: Option<u32>,
    /// The register file.
    pub file: File,
    /// Its first register, counted from the start of the name or else of the file.
    pub index: u16,
    /// The number of registers.
    pub count: u8,
}

impl From<Register> for Tuple {
    fn from(register: Register) -> Self {
        Self {
            name: register.name,
            file: register.file,
            index: register.index,
            count: register.width,
        }
    }
}

/// A register operand of a line.
#[derive(Clone, Copy, Debug)]
pub struct Mention {
    /// Its registers.
    pub tuple: Tuple,
    /// The name of the operand, such as `vdst`.
    pub operand: &'static str,
    /// What the form does with it, whatever its modifiers.
    pub role: Role,
    /// What the number of its first register must be a multiple of.
    pub alignment: u8,
}

/// What a line asks of the places of its named registers.
#[derive(Clone, Debug, Default)]
pub struct Demands {
    /// Its register operands, named or not.
    pub mentions: Vec<Mention>,
    /// Operands of a VOPD pair that must lie in different banks, and the number of banks.
    pub apart: Vec<([Tuple; 2], u16)>,
}

impl Names {
    /// Why `name` cannot be declared, if it cannot.
    pub fn refusal(&self, target: Target, name: &str) -> Option<String> {
        let lower = name.to_ascii_lowercase();
        let prefix = lower.trim_end_matches(|digit: char| digit.is_ascii_digit());
        let is_numbered = prefix != lower && PREFIXES.contains(&prefix);
        if is_numbered || lower == "off" || target.special_register(&lower).is_some() {
            return Some(format!("`{name}` is the name of a register"));
        }
        let is_taken = self.numbers.contains_key(name) || self.reserved.contains(name);
        is_taken.then(|| format!("`{name}` is already declared"))
    }

    /// Says that the names so far, which are in lower case, come with every kernel.
    pub fn end_given(&mut self) {
        self.given = self.registers.len() as u32;
    }

    /// Keeps `name` for something that is no register.
    pub fn reserve(&mut self, name: &str) {
        self.reserved.insert(name.into());
    }

    /// Adds a name and returns its number, or says why it cannot be one.
    pub fn declare(
        &mut self,
        target: Target,
        name: &str,
        register: NamedRegister,
    ) -> Result<u32, String> {
        self.refusal(target, name).map_or(Ok(()), Err)?;
        if register.elements.is_some() && matches!(name, "v" | "s") {
            return Err(format!("`{name}[0]` is the name of a register"));
        }
        let room = match register.file {
            File::Scalar => target.scalar_registers(),
            _ => 256,
        };
        if !(1..=room).contains(&register.count()) {
            return Err(format!("`{name}` must have 1 to {room} registers"));
        }
        let number = self.registers.len() as u32;
        self.numbers.insert(name.into(), number);
        self.registers.push(register);
        Ok(number)
    }

    /// `error`, with what an undeclared operand of `line` may have to do with it.
    #[cold]
    pub fn explain(
        &self,
        target: Target,
        error: Diagnostic,
        line: &str,
        scope: Scope,
    ) -> Diagnostic {
        let mut cursor = Cursor::new(line);
        cursor.word();
        let operands = std::iter::from_fn(|| {
            let operand = (!cursor.is_empty()).then(|| cursor.argument());
            cursor.eat(b',');
            operand
        });
        let words = operands.map(|operand| Cursor::new(operand.trim_start_matches(['-', '|'])));
        let words =
            words.filter_map(|mut operand| operand.word().filter(|_| operand.peek() != Some(b'(')));
        let is_unknown = |word: &&str| {
            let name = word.split('.').next().unwrap_or(word);
            is_plain_name(name)
                && !PREFIXES.contains(&name)
                && !scope.is_defined(word)
                && [name, word]
                    .iter()
                    .all(|name| self.refusal(target, name).is_none())
        };
        match words
            .filter(is_unknown)
            .min_by_key(|word| Span::from(*word) != error.span())
        {
            Some(word)
                if Span::from(word) == error.span()
                    && error.message().starts_with("expected a") =>
            {
                Diagnostic::error(word, format!("`{word}` is not declared"))
                    .with_help("`.reg`, `.ureg` and `.pred` declare registers")
                    .with_nearest(word, self.numbers.keys())
            }
            Some(word) if Span::from(word) != error.span() => {
                error.with_label(word, "this is not declared, so it is taken for an address")
            }
            _ => error,
        }
    }

    /// What `name` stands for.
    pub fn get(&self, name: &str) -> Option<NamedRegister> {
        Some(self.registers[*self.numbers.get(name)? as usize])
    }

    /// What each name stands for, by its number.
    pub fn registers(&self) -> &[NamedRegister] {
        &self.registers
    }

    /// Takes `name`, `name[index]` or `name[first:last]`, with any part such as `.hi` and any half.
    pub(crate) fn read<'a>(
        &self,
        cursor: &mut Cursor<'a>,
        scope: Scope<'_, 'a>,
    ) -> Result<Option<Register>> {
        let (start, word) = (*cursor, cursor.token());
        // The names that a kernel starts with have dots of their own.
        let find = |word: &str| {
            let ends = word.match_indices('.').map(|(at, _)| at).take(2);
            (ends.chain([word.len()])).find_map(|end| Some((end, *self.numbers.get(&word[..end])?)))
        };
        let in_lower_case = || {
            let may_be = word.starts_with(|first: char| first.is_ascii_uppercase())
                && !scope.is_defined(word);
            may_be
                .then(|| find(&word.to_ascii_lowercase()))?
                .filter(|found| found.1 < self.given)
        };
        let found = find(word)
            .or_else(in_lower_case)
            .map(|(end, number)| (&word[..end], number));
        let Some((name, number)) = found else {
            return Ok(None);
        };
        let named = self.registers[number as usize];
        let mut arguments = Arguments {
            cursor: start,
            scope,
        };
        let mut suffix = &arguments.cursor.take(word.len())[name.len()..];
        let (mut index, mut count) = (0, named.count());
        if suffix.is_empty() && arguments.cursor.eat(b'[') {
            let Some(elements) = named.elements.map(u32::from) else {
                return match name {
                    _ if PREFIXES.contains(&name) => Ok(None),
                    _ => Err(Diagnostic::error(name, format!("`{name}` is not an array"))),
                };
            };
            let first = arguments.within(0..=elements - 1, format_args!("an index of `{name}`"))?;
            let last = match arguments.cursor.eat(b':') {
                true => arguments.within(first..=elements - 1, "the end of this range")?,
                false => first,
            };
            let is_followed = arguments.cursor.rest().starts_with("].");
            arguments.cursor.expect(b']')?;
            if is_followed {
                suffix = arguments.cursor.word().unwrap_or_default();
            }
            let element = u16::from(named.element);
            (index, count) = (element * first as u16, element * (last - first + 1) as u16);
        }
        let mut half = None;
        for part in suffix.split('.').skip(1) {
            let is = |name: &str| part.eq_ignore_ascii_case(name);
            match register_part(named.element, part).filter(|_| count == named.element.into()) {
                Some(offset) => {
                    index += u16::from(offset);
                    count = if part.len() == 2 { count / 2 } else { 1 };
                }
                None if count == 1 && half.is_none() && (is("l") || is("h")) => {
                    half = Some(is("h"))
                }
                None => {
                    return Err(Diagnostic::error(part, format!("this has no part `{part}`"))
                        .with_help("a pair or a quad has `.lo`, `.hi`, `.x` and so on, and one register `.l` and `.h`"));
                }
            }
        }
        *cursor = arguments.cursor;
        if count > WIDEST_TUPLE {
            let message =
                format!("an operand has at most {WIDEST_TUPLE} registers, and this has {count}");
            return Err(Diagnostic::error(cursor.since(start), message)
                .with_help(format!("name some of them, as in `{name}[0:3]`")));
        }
        Ok(Some(Register {
            file: named.file,
            index: named.first.unwrap_or(0) + index,
            width: count as u8,
            half,
            name: named.first.is_none().then_some(number),
        }))
    }
}
