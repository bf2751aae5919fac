//! Turns an operation and its operands into the items that the parser would make of the same line.

use gpuasm_sass::build::{Mark, Part, keyword};
use gpuasm_sass::{Control, Guard, Names, NumberKind, ParseError, Register, Target};
use gpuasm_sass_hazards::StandIns;
use smallvec::SmallVec;

use super::operand::{Piece, Slot};
use super::{BuildError, Operand, Operation, Symbol};
use crate::complete::PLACEHOLDER_DESCRIPTOR;
use crate::format::relocation::{self, Half};
use crate::forms::Relative;
use crate::parse::require_room;
use crate::{Addend, Function, Item, Line, Relocation, SymbolRef, Tag, trace};

/// Stands for an address until the instruction shows which of its numbers that is.
const PLACEHOLDER: i64 = 0x7ab0;

type Parts = SmallVec<[Part; 16]>;

/// Notes whether the instruction needs the default descriptor.
struct Descriptor(bool);

impl Names for Descriptor {
    fn value(&mut self, expression: &str) -> Result<i64, String> {
        ().value(expression)
    }

    fn descriptor(&mut self) -> Result<u8, String> {
        self.0 = true;
        Ok(PLACEHOLDER_DESCRIPTOR)
    }
}

/// One instruction on its way into `function`.
pub(super) struct Lowering<'a> {
    pub target: Target,
    pub function: &'a Function,
    pub operation: &'a Operation,
    pub operands: &'a [Operand],
}

fn fault(message: impl Into<String>) -> ParseError {
    ParseError {
        span: 0..0,
        message: message.into(),
        help: None,
    }
}

impl Lowering<'_> {
    /// Appends the line and its tags to `items`. After an error, some may be there.
    pub fn append(&self, items: &mut Vec<Item>) -> Result<(), BuildError> {
        self.lower(items)
            .map_err(|ParseError { message, help, .. }| BuildError {
                instruction: self.describe(),
                message,
                help,
            })
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.operation
            .guard
            .iter()
            .chain(self.operands)
            .flat_map(|operand| &operand.0)
    }

    fn lower(&self, items: &mut Vec<Item>) -> Result<(), ParseError> {
        let fixed = self.pieces().filter_map(|piece| {
            if let Piece::Register(slot) = piece {
                fixed(slot)
            } else {
                None
            }
        });
        let mut stand_ins = StandIns::avoiding(fixed);
        let guard = match self.operation.guard.as_ref().map(|guard| &guard.0[..]) {
            None => None,
            Some([Piece::Register(slot)]) => Some(Guard {
                register: self.register(slot, &mut stand_ins)?,
                negated: false,
            }),
            Some([Piece::Part(Part::Mark(Mark::Not)), Piece::Register(slot)]) => Some(Guard {
                register: self.register(slot, &mut stand_ins)?,
                negated: true,
            }),
            Some(_) => return Err(fault("a guard must be a predicate")),
        };
        let mut parts = Parts::new();
        let has_address = self.push_parts(&mut parts, &mut stand_ins)?;
        let control = self.operation.control.unwrap_or(Control::UNSCHEDULED);
        let mut descriptor = Descriptor(false);
        // These alone have no comma between their register and their number.
        if matches!(
            self.operation.mnemonic.name(),
            "BRX" | "BRXU" | "CALL" | "JMX" | "JMXU" | "RET"
        ) && let [
            ..,
            Part::Register(register),
            Part::Mark(Mark::Comma),
            Part::Integer(_) | Part::Bits(_),
        ] = parts[..]
            && register.file <= gpuasm_sass::File::Uniform
        {
            parts.remove(parts.len() - 2);
        }
        let instruction = self
            .target
            .build(&parts, guard, control, 0, &mut descriptor)?;
        let instruction = match self.operation.schedule {
            Some(schedule) => instruction
                .with_schedule(schedule)
                .ok_or_else(|| fault("only sm_30 to sm_37 have scheduling bytes"))?,
            None => instruction,
        };
        let mut line = Line {
            has_control: self.operation.control.is_some() || self.operation.schedule.is_some(),
            ..Line::new(instruction)
        };
        let relocation = if has_address {
            self.settle_address(&mut line)?
        } else {
            None
        };

        items.push(Item::Line(line));
        if let Some(relocation) = relocation {
            items.push(Tag::Relocation(relocation).into());
        }
        for &(binding, count) in &stand_ins.operands(&line.instruction) {
            if count > 1 {
                require_room(self.function, &line.instruction, binding, "")
                    .map_err(|error| fault(error.message()))?;
            }
            items.push(Tag::Named(binding).into());
        }
        if descriptor.0 {
            items.push(Tag::DefaultDescriptor.into());
        }
        Ok(())
    }

    /// Tells whether a label or a symbol is among them.
    fn push_parts(&self, parts: &mut Parts, stand_ins: &mut StandIns) -> Result<bool, ParseError> {
        let mut has_address = false;
        parts.push(Part::Mnemonic(self.operation.mnemonic));
        for &modifier in &self.operation.modifiers {
            parts.push(Part::Modifier(modifier));
        }
        for (index, operand) in self.operands.iter().enumerate() {
            if index > 0 {
                parts.push(Part::Mark(Mark::Comma));
            }
            for piece in &operand.0 {
                match piece {
                    Piece::Part(part) => parts.push(*part),
                    Piece::Register(slot) => {
                        parts.push(Part::Register(self.register(slot, stand_ins)?))
                    }
                    Piece::Label(label) if label.index() >= self.function.labels.len() => {
                        return Err(fault("this label belongs to another function"));
                    }
                    Piece::Label(_) | Piece::Symbol(_) => {
                        has_address = true;
                        parts.push(Part::Integer(PLACEHOLDER));
                    }
                    Piece::Param(param) => {
                        let parameter = self
                            .function
                            .parameters
                            .get(param.index)
                            .filter(|parameter| param.offset < parameter.size);
                        let parameter = parameter.ok_or_else(|| {
                            fault("this is past the end of the parameter, or of another function")
                        })?;
                        let offset = i64::from(self.function.parameter_base(self.target))
                            + i64::from(parameter.offset)
                            + i64::from(param.offset);
                        parts.push(Part::Keyword(keyword::C));
                        parts.extend([0, offset].into_iter().flat_map(|value| {
                            [
                                Part::Mark(Mark::Open),
                                Part::Integer(value),
                                Part::Mark(Mark::Close),
                            ]
                        }));
                    }
                }
            }
        }
        Ok(has_address)
    }

    fn register(&self, slot: &Slot, stand_ins: &mut StandIns) -> Result<Register, ParseError> {
        let Some(index) = slot.named else {
            return fixed(slot).ok_or_else(|| fault("this is past the last register"));
        };
        let named = self
            .function
            .named
            .get(index as usize)
            .filter(|named| named.file == slot.file);
        let named = named.ok_or_else(|| fault("this register belongs to another function"))?;
        if slot.part >= named.count.into() {
            return Err(fault(format!("`{}` has no part {}", named.name, slot.part)));
        }
        stand_ins
            .register(slot.file, index, slot.part as u8)
            .ok_or_else(|| fault("too many registers for any instruction"))
    }

    /// Ties the line to its label, or returns the relocation for its symbol.
    fn settle_address(&self, line: &mut Line) -> Result<Option<Relocation>, ParseError> {
        let mut addresses = self
            .pieces()
            .filter(|piece| matches!(piece, Piece::Label(_) | Piece::Symbol(_)));
        let Some(address) = addresses.next() else {
            return Ok(None);
        };
        if addresses.next().is_some() {
            return Err(fault("an instruction can hold only one address"));
        }
        let instruction = line.instruction;
        let holding = instruction
            .numbers()
            .filter(|number| number.value == PLACEHOLDER && number.kind == NumberKind::Integer)
            .last();
        let misplaced = || fault("this address cannot stand here");
        let symbol = match address {
            Piece::Symbol(symbol) => symbol,
            Piece::Label(label) => {
                line.reference = Some((
                    Relative::of(&instruction)
                        .map(|relative| relative.id)
                        .or(holding.map(|number| number.id))
                        .ok_or_else(misplaced)?,
                    *label,
                ));
                return Ok(None);
            }
            _ => return Ok(None),
        };
        line.instruction = holding
            .and_then(|number| instruction.with_number(number.id, 0))
            .ok_or_else(misplaced)?;
        let is_call = trace::takes_function(&instruction);
        let own = || self.function.name.clone();
        let (half, name, label) = match symbol {
            Symbol::Callee(name) => (None, name.clone().into_bytes(), None),
            Symbol::Low(name) => (Some(Half::Low), name.clone().into_bytes(), None),
            Symbol::High(name) => (Some(Half::High), name.clone().into_bytes(), None),
            Symbol::LowOf(label) => (Some(Half::Low), own(), Some(*label)),
            Symbol::HighOf(label) => (Some(Half::High), own(), Some(*label)),
        };
        let kind = match (half, holding) {
            (None, _) if is_call => Some(relocation::call(self.target.sm())),
            (Some(_), Some(number)) if !is_call => {
                relocation::for_operand(&instruction, number, half)
            }
            _ => None,
        };
        let kind = kind.ok_or_else(misplaced)?;
        Ok(Some(Relocation {
            kind,
            offset: 0,
            symbol: SymbolRef::Name(name),
            addend: label.map(Addend::Label),
        }))
    }

    /// The instruction as it would be written, for an error.
    fn describe(&self) -> String {
        let piece = |piece: &Piece| match piece {
            Piece::Part(part) => part.to_string(),
            Piece::Register(slot) => match slot
                .named
                .and_then(|index| self.function.named.get(index as usize))
            {
                Some(named) if slot.part == 0 => named.name.clone(),
                Some(named) => format!("{}[{}]", named.name, slot.part),
                None => fixed(slot).map_or_else(|| "?".into(), |register| register.to_string()),
            },
            Piece::Label(_) => "label".into(),
            Piece::Param(param) => self
                .function
                .parameters
                .get(param.index)
                .map_or("?", |parameter| &parameter.name)
                .into(),
            Piece::Symbol(symbol) => format!("{symbol:?}"),
        };
        let operand = |operand: &Operand| operand.0.iter().map(piece).collect::<String>();
        let guard: String = self
            .operation
            .guard
            .iter()
            .map(|guard| format!("@{} ", operand(guard)))
            .collect();
        let modifiers: String = self
            .operation
            .modifiers
            .iter()
            .map(|&modifier| Part::Modifier(modifier).to_string())
            .collect();
        let operands: Vec<String> = self.operands.iter().map(operand).collect();
        format!(
            "{guard}{}{modifiers} {}",
            self.operation.mnemonic.name(),
            operands.join(", ")
        )
        .trim_end()
        .into()
    }
}

/// The register of a slot that is fixed and exists.
fn fixed(slot: &Slot) -> Option<Register> {
    let index = match slot.index {
        _ if slot.named.is_some() => return None,
        Register::CONSTANT => Register::CONSTANT,
        index => u8::try_from(slot.part.saturating_add(index.into()))
            .ok()
            .filter(|&index| index != Register::CONSTANT)?,
    };
    Some(Register {
        file: slot.file,
        index,
    })
}
