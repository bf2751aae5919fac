//! The second pass over a function: instructions, tags and attributes.

use gpuasm_sass::{Framing, Parser, Statement};
use gpuasm_syntax::limits::MAX_ERRORS;
use gpuasm_syntax::{Diagnostic, Place, Result, Scope, Symbols, Term, unescape_name};

use super::arguments::{Arguments, fitted};
use super::attributes;
use super::declarations::Draft;
use super::entries::{Entry, Kind};
use super::operands::{self, Globals};
use crate::format::attribute;
use crate::format::{launch, relocation};
use crate::program::LabelName;
use crate::{
    Addend, Function, Item, Label, Line, Relocation, SymbolRef, Tag, Value, complete, returns,
};

/// Parses and completes a function. Returns it with its warnings. `items` is empty, and becomes its body.
pub fn function<'a>(
    mut draft: Draft<'a>,
    mut items: Vec<Item>,
    parser: &mut Parser,
    symbols: &Symbols<'a>,
    globals: &Globals,
    check: bool,
) -> Result<(Function, Vec<Diagnostic>), Vec<Diagnostic>> {
    let entries = std::mem::take(&mut draft.entries);
    items.reserve(entries.len());
    draft.round_shared_memory();
    let mut body = Body {
        items,
        count: 0,
        offset: 0,
        unplaced: Vec::new(),
        is_open: false,
        has_returns: false,
        draft,
        globals,
        parser,
    };
    let mut errors = Vec::new();
    for entry in entries.unpack() {
        body.offset = body.draft.layout.address(body.count);
        let scope = symbols.at(entry.moment).with_dot(Place {
            section: body.draft.number,
            offset: body.offset.into(),
        });
        let outcome = match entry.kind {
            Kind::Instruction => operands::instruction(&mut body, entry.text, scope),
            _ => body.entry(&entry, scope),
        };
        if let Err(error) = outcome {
            errors.push(error);
            if errors.len() >= MAX_ERRORS {
                break;
            }
        }
        if matches!(entry.kind, Kind::Instruction | Kind::Word) {
            body.count += 1;
        }
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    body.finish(symbols, check).map_err(|error| vec![error])
}

pub struct Body<'g, 'a> {
    pub draft: Draft<'a>,
    pub globals: &'g Globals,
    pub parser: &'g mut Parser,
    pub items: Vec<Item>,
    /// The instructions before the statement that is being parsed, and the address of the next.
    pub count: usize,
    pub offset: u32,
    /// Whether a line leaves something to be filled in.
    pub is_open: bool,
    /// Whether a line has a `.return` tag.
    has_returns: bool,
    /// Labels for addresses that were written as a sum, with their positions.
    unplaced: Vec<(usize, Label)>,
}

impl<'a> Body<'_, 'a> {
    /// The line that the next instruction is.
    #[inline]
    pub fn line(&mut self, statement: Statement, text: &str) -> Line {
        // Bare code has no room for a computed control code.
        let has_control = statement.has_control || !self.draft.layout.keeps_control(self.count);
        self.is_open |= !has_control;
        Line {
            instruction: statement.instruction,
            has_control,
            reference: None,
            span: text.into(),
        }
    }

    #[inline(never)]
    fn entry(&mut self, entry: &Entry<'a>, scope: Scope<'_, 'a>) -> Result<()> {
        self.has_returns |= matches!(entry.kind, Kind::Return);
        let arguments = || Arguments::new(entry.text, scope);
        let item = match entry.kind {
            Kind::Instruction => return operands::instruction(self, entry.text, scope),
            Kind::Word => {
                let word = match self.draft.layout.framing {
                    Framing::Volta => word(entry.text, scope)?,
                    framing => widened_word(framing, &mut arguments())?,
                };
                let line = |instruction| {
                    Item::Line(Line {
                        has_control: true,
                        span: entry.text.into(),
                        ..Line::new(instruction)
                    })
                };
                self.draft
                    .target
                    .decode(word)
                    .map_or(Item::Word(word), line)
            }
            Kind::Label(label) => Item::Label(label),
            Kind::LabelTag(label) => Tag::Label(label).into(),
            Kind::Spare => {
                let mut arguments = arguments();
                let bits = arguments.number()?;
                arguments.cursor.end().map(|()| Tag::Spare(bits))?.into()
            }
            Kind::Listed => listed(&mut arguments())?.into(),
            Kind::Relocation => Tag::Relocation(self.relocation(&mut arguments())?).into(),
            Kind::Return if entry.text.is_empty() => Tag::Return(None).into(),
            Kind::Return => Tag::Return(Some(self.label(
                scope.evaluate(entry.text)?,
                scope,
                entry.text,
            )?))
            .into(),
            Kind::Targets if let Some(label) = self.own_label(entry.text, scope) => {
                Tag::Targets(vec![label]).into()
            }
            Kind::Targets => {
                let (mut arguments, mut targets) = (arguments(), Vec::new());
                while !arguments.cursor.is_empty() {
                    let text = arguments.cursor.argument();
                    targets.push(self.label(scope.evaluate(text)?, scope, text)?);
                    arguments.cursor.eat(b',');
                }
                Tag::Targets(targets).into()
            }
            Kind::Attribute(own) => {
                let attribute = match own {
                    Some(id) => {
                        attributes::own_directive(id, self.draft.target.sm(), &mut arguments())?
                    }
                    None => {
                        attributes::attribute(&mut arguments(), |arguments| self.value(arguments))?
                    }
                };
                self.draft.function.attributes.push(attribute);
                return Ok(());
            }
        };
        self.items.push(item);
        Ok(())
    }

    /// The label of this function that `text` is just the name of. It saves reading an expression.
    fn own_label(&self, text: &str, scope: Scope) -> Option<Label> {
        if !text.starts_with(".L") {
            return None;
        }
        self.draft.label_of(scope.placed_label(text)?.0)
    }

    /// The label that `value`, which was written as `text`, is.
    pub fn label(
        &mut self,
        value: gpuasm_syntax::Value,
        scope: Scope,
        text: &str,
    ) -> Result<Label> {
        let (Some(term), None, None) = (value.symbol, value.minus, value.modifier) else {
            return Err(Diagnostic::error(text, "expected a label"));
        };
        match term {
            Term::Undefined(name)
                if value.number == 0 && *unescape_name(name) == *self.draft.function.name =>
            {
                return Ok(Label::START);
            }
            Term::Label(id)
                if value.number == 0
                    && let Some(label) = self.draft.label_of(id) =>
            {
                return Ok(label);
            }
            _ => {}
        }
        let place = scope
            .place(term)
            .ok_or_else(|| scope.not_constant(value, text))?;
        let (layout, offset) = (
            &self.draft.layout,
            value.number.wrapping_add_unsigned(place.offset),
        );
        let position = layout.index(offset).filter(|_| {
            place.section == self.draft.number && offset <= layout.start(self.draft.count).into()
        });
        let position = position.ok_or_else(|| {
            Diagnostic::error(
                text,
                "this is not the address of an instruction of this function",
            )
        })?;
        let label = self.draft.function.add_label(LabelName {
            skips_control_word: layout.follows_control_word(offset as u32),
            ..LabelName::default()
        });
        self.unplaced.push((position, label));
        Ok(label)
    }

    /// A word of an attribute: a number, a label, or the name of a symbol.
    fn value(&mut self, arguments: &mut Arguments<'_, 'a>) -> Result<Value> {
        let text = arguments.cursor.argument();
        if let Some(label) = self.own_label(text, arguments.scope) {
            return Ok(Value::Label(label));
        }
        let value = arguments.scope.evaluate(text)?;
        Ok(match (value.constant(), value.symbol) {
            (Some(number), _) => Value::Number(fitted(number, text)?),
            (_, Some(Term::Undefined(name)))
                if value.number == 0 && value.minus.is_none() && !name.starts_with(".L") =>
            {
                Value::Symbol(unescape_name(name).into())
            }
            _ => Value::Label(self.label(value, arguments.scope, text)?),
        })
    }

    /// `.reloc TYPE, SYMBOL, addend=, offset=`
    fn relocation(&mut self, arguments: &mut Arguments<'_, 'a>) -> Result<Relocation> {
        let kind = arguments.keyword_or_number(relocation::NAMES, "a type of relocation")?;
        let symbol = match arguments.comma()?.cursor.peek() {
            Some(b'0'..=b'9') => SymbolRef::Index(arguments.number()?),
            _ => SymbolRef::Name(arguments.name()?),
        };
        let [addend, offset] = arguments.options(["addend", "offset"])?;
        let addend = addend.text.map(|text| {
            let value = arguments.scope.evaluate(text)?;
            value.constant().map_or_else(
                || self.label(value, arguments.scope, text).map(Addend::Label),
                |number| Ok(Addend::Number(number)),
            )
        });
        Ok(Relocation {
            kind,
            offset: offset.value::<u8>()?.into(),
            symbol,
            addend: addend.transpose()?,
        })
    }

    fn constants(&mut self, symbols: &Symbols<'a>) -> Result<()> {
        let Some(mut constants) = self.draft.function.constants.take() else {
            return Ok(());
        };
        for fixup in std::mem::take(&mut self.draft.fixups) {
            let scope = symbols.at(fixup.moment);
            let value = scope.evaluate(fixup.expression)?;
            match value.constant() {
                Some(number) => fixup.store(number, &mut constants.bytes)?,
                None if fixup.size >= 4 => constants.labels.push((
                    fixup.offset as u32,
                    self.label(value, scope, fixup.expression)?,
                )),
                None => {
                    return Err(Diagnostic::error(
                        fixup.expression,
                        "an address needs `.long` or `.quad`",
                    ));
                }
            }
        }
        self.draft.function.constants = Some(constants);
        Ok(())
    }

    fn finish(mut self, symbols: &Symbols<'a>, check: bool) -> Result<(Function, Vec<Diagnostic>)> {
        self.constants(symbols)?;
        let Body {
            draft:
                Draft {
                    target,
                    mut function,
                    counts,
                    ..
                },
            globals,
            items,
            mut unplaced,
            is_open,
            has_returns,
            ..
        } = self;
        function.body = items;
        if !unplaced.is_empty() {
            unplaced.sort_by_key(|&(position, _)| position);
            let (mut unplaced, mut position) = (unplaced.into_iter().peekable(), 0);
            for item in std::mem::take(&mut function.body) {
                if matches!(item, Item::Line(_) | Item::Word(_)) {
                    function.body.extend(
                        std::iter::from_fn(|| unplaced.next_if(|next| next.0 == position))
                            .map(|(_, label)| Item::Label(label)),
                    );
                    position += 1;
                }
                function.body.push(item);
            }
            function
                .body
                .extend(unplaced.map(|(_, label)| Item::Label(label)));
        }

        if has_returns {
            returns::equalise(target, &mut function)?;
        }
        // The count that the disassembler wrote gives way to one that was added.
        let original = function
            .original
            .as_ref()
            .and_then(|original| original.registers);
        let mut asked = counts.iter().filter(|count| Some(count.0) != original);
        let first = asked.next();
        if let (Some(first), Some(second)) = (first, asked.next()) {
            return Err(
                Diagnostic::error(second.1, "the register count is given twice")
                    .with_label(first.1, "first given here"),
            );
        }
        let most = launch::max_registers(target.sm());
        if let Some((count, text)) = first.filter(|count| count.0 > most) {
            return Err(Diagnostic::error(
                *text,
                format!("a thread has at most {most} registers, not {count}"),
            ));
        }
        function.registers = first.map(|count| count.0).or(original);
        let mut computed = Vec::new();
        if is_open || function.original.is_none() {
            computed = complete::function(target, &mut function, globals.raw)?;
        }
        let warnings = crate::analysis::warnings(target, &function, &computed, check, globals.raw)?;
        // The control codes may have taken NOPs between a LEPC and its return address.
        if has_returns && !returns::agree(target, &function) {
            returns::equalise(target, &mut function)?;
        }
        Ok((function, warnings))
    }
}

/// The argument of `.inst`: a number of up to 128 bits, or an expression of 64.
fn word<'a>(text: &'a str, scope: Scope<'_, 'a>) -> Result<u128> {
    let digits = text
        .strip_prefix("0x")
        .or(text.strip_prefix("0X"))
        .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    match digits {
        Some(digits) => u128::from_str_radix(digits, 16)
            .map_err(|_| Diagnostic::error(text, "an instruction has 1 to 32 hexadecimal digits")),
        None => Ok((scope.constant(text)? as u64).into()),
    }
}

/// The arguments of `.inst` where instructions have 64 bits: those, and their share of a control word.
fn widened_word(framing: Framing, arguments: &mut Arguments) -> Result<u128> {
    let instruction = arguments.number()?;
    let word = if framing != Framing::BARE && arguments.cursor.eat(b',') {
        let (_, most) = framing.split(u128::MAX);
        framing.widen(instruction, arguments.within(0..=most, "the control bits")?)
    } else {
        framing.unscheduled(instruction)
    };
    arguments.cursor.end().map(|()| word)
}

/// `.tag NAME, VALUE, ...`
fn listed(arguments: &mut Arguments) -> Result<Tag> {
    let word = arguments
        .cursor
        .word()
        .ok_or_else(|| arguments.cursor.expected("the name of a tag"))?;
    let Some(list) = attribute::LISTS
        .iter()
        .find(|list| list.tag.eq_ignore_ascii_case(word))
    else {
        return Err(Diagnostic::error(word, format!("`{word}` is not a tag"))
            .with_nearest(word, attribute::LISTS.iter().map(|list| list.tag)));
    };
    let values = (0..list.tag_values())
        .map(|_| arguments.comma()?.number())
        .collect::<Result<_>>()?;
    arguments.cursor.end().map(|()| Tag::Listed {
        attribute: list.id,
        values,
    })
}
