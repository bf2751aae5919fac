//! From a typed instruction to its line of source.

use std::fmt::Write;

use gpuasm_syntax::write_string;

use super::operand::Core;
use super::register::{Base, Slot};
use super::{BuildError, Function, Operand, Operation, Param, SettingValue, Symbol};
use crate::frame::parameter_unit;

pub struct Speller<'f> {
    function: &'f Function,
    /// Whether parameters are spelled as their offsets.
    is_numeric: bool,
    text: String,
    /// The first thing that no text can say.
    problem: Option<&'static str>,
}

impl<'f> Speller<'f> {
    /// `halves` are one instruction or the two of a pair.
    pub fn spell(
        function: &'f Function,
        halves: &[(Operation, Vec<Operand>)],
        is_numeric: bool,
    ) -> Result<String, BuildError> {
        let mut speller = Self {
            function,
            is_numeric,
            text: String::with_capacity(64),
            problem: None,
        };
        for (index, (operation, operands)) in halves.iter().enumerate() {
            speller.push(if index > 0 { " :: " } else { "" });
            speller.instruction(operation, operands);
        }
        match speller.problem {
            Some(problem) => Err(BuildError::new(&speller.text, problem)),
            None => Ok(speller.text),
        }
    }

    fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    fn write(&mut self, text: std::fmt::Arguments) {
        let _ = self.text.write_fmt(text);
    }

    fn require(&mut self, holds: bool, problem: &'static str) {
        self.problem = self.problem.or((!holds).then_some(problem));
    }

    fn instruction(&mut self, operation: &Operation, operands: &[Operand]) {
        self.push(operation.mnemonic.name());
        self.push(operation.mnemonic.suffix());
        for (index, operand) in operands.iter().enumerate() {
            let is_counter = matches!(operand.core, Core::Counter(..));
            self.push(if index == 0 || is_counter { " " } else { ", " });
            self.operand(operand);
        }
        for setting in &operation.settings {
            self.push(" ");
            self.push(setting.modifier.name());
            let Some(value) = &setting.value else {
                continue;
            };
            self.push(":");
            match value {
                SettingValue::Number(number) => self.write(format_args!("{number}")),
                SettingValue::List(list) => self.push(&format!("{list:?}").replace(' ', "")),
                SettingValue::Symbolic(text) => self.symbolic(text),
                SettingValue::Param(parameter) => self.parameter(*parameter),
            }
        }
    }

    fn operand(&mut self, operand: &Operand) {
        let is_register = matches!(operand.core, Core::Register(_) | Core::Keyword(_));
        // Before a number, `-` would be part of it.
        let negation = if is_register || operand.is_absolute {
            ["-", ""]
        } else {
            ["neg(", ")"]
        };
        let wrappers = [
            (operand.is_extended, ["sext(", ")"]),
            (operand.is_negated, negation),
            (operand.is_absolute, ["|", "|"]),
        ];
        let wrappers = wrappers
            .into_iter()
            .filter(|wrapper| wrapper.0)
            .map(|wrapper| wrapper.1);
        wrappers.clone().for_each(|[open, _]| self.push(open));
        self.core(&operand.core);
        self.require(
            operand.half.is_empty() || matches!(operand.core, Core::Register(_)),
            "only a register has halves",
        );
        self.push(operand.half);
        wrappers.rev().for_each(|[_, close]| self.push(close));
    }

    fn core(&mut self, core: &Core) {
        match *core {
            Core::Register(slot) => self.register(slot),
            Core::Address(ref parts) => {
                self.push("[");
                for (index, &part) in parts.iter().enumerate() {
                    self.push(if index > 0 { ", " } else { "" });
                    self.register(part);
                }
                self.push("]");
            }
            Core::Integer(value @ ..=4096) => self.write(format_args!("{value}")),
            Core::Integer(value) => self.write(format_args!("{value:#x}")),
            Core::Bits(bits) => self.write(format_args!("{bits:#x}")),
            Core::Single(value) => {
                // The assembler reads a double, and rounds that.
                let short = value
                    .to_string()
                    .parse()
                    .ok()
                    .filter(|&short: &f64| short as f32 == value);
                self.core(&Core::Double(short.unwrap_or(value.into())));
            }
            Core::Double(value) => {
                self.require(
                    value.is_finite(),
                    "an infinity or a NaN must be given as `Bits`",
                );
                self.write(format_args!("{value:?}"));
            }
            Core::Keyword(keyword) => self.push(keyword.0),
            Core::Counter(name, count) => self.write(format_args!("{name}({count})")),
            Core::Label(label) => self.write(format_args!("{}", self.function.label_name(label))),
            Core::Param(parameter) => self.parameter(parameter),
            Core::Symbol(Symbol::Low(ref name)) => self.symbol(name, "@rel32@lo+4"),
            Core::Symbol(Symbol::High(ref name)) => self.symbol(name, "@rel32@hi+12"),
            Core::Symbolic(ref text) => self.symbolic(text),
        }
    }

    fn symbol(&mut self, name: &str, relocation: &str) {
        let mut quoted = Vec::new();
        write_string(name.as_bytes(), &mut quoted);
        self.write(format_args!(
            "{}{relocation}",
            String::from_utf8_lossy(&quoted)
        ));
    }

    fn symbolic(&mut self, text: &str) {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" _.,|&+-()[]\"".contains(&byte);
        self.require(
            !text.is_empty() && text.bytes().all(is_plain),
            "this is not the notation of an operand",
        );
        self.push(text);
    }

    fn parameter(&mut self, Param { index, offset }: Param) {
        let Some(parameter) = self.function.frame.parameters.get(index) else {
            return self.require(false, "the parameter belongs to another kernel");
        };
        let unit = parameter_unit(self.function.target);
        self.require(
            offset < parameter.size,
            "this lies past the end of its parameter",
        );
        self.require(
            offset % unit == 0 && parameter.offset % unit == 0,
            "before gfx8, a scalar load starts at a multiple of 4 bytes",
        );
        match offset {
            _ if self.is_numeric => self.write(format_args!(
                "{}",
                parameter.offset.saturating_add(offset) / unit
            )),
            0 => self.push(&parameter.name),
            _ => self.write(format_args!("{}+{}", parameter.name, offset / unit)),
        }
    }

    fn register(
        &mut self,
        Slot {
            file,
            base,
            index,
            count,
        }: Slot,
    ) {
        self.require(count > 0, "a range of registers cannot be empty");
        let last = u32::from(index) + u32::from(count.max(1)) - 1;
        match base {
            Base::File if count == 1 => {
                return self.write(format_args!("{}{index}", file.prefix()));
            }
            Base::File => {
                self.require(
                    !self.function.has_array(file.prefix()),
                    "a named register hides this file",
                );
                self.push(file.prefix());
            }
            Base::Named(number) => {
                let Some((name, all)) = self
                    .function
                    .register(number)
                    .filter(|named| named.1.file == file)
                else {
                    return self.require(false, "the register belongs to another kernel");
                };
                self.push(name);
                if (index, count) == (0, all.count()) {
                    return;
                }
            }
            Base::Given(name, all) => {
                self.require(
                    self.function.decoded.is_none(),
                    "decoded code has no named registers",
                );
                self.push(name);
                return match (index, count) {
                    (0, _) if count == all => {}
                    (_, 1) if index < all => {
                        self.push([".x", ".y", ".z", ".w"][usize::from(index)])
                    }
                    (0 | 2, 2) if all == 4 => self.push(if index == 0 { ".lo" } else { ".hi" }),
                    _ => self.require(false, "this register has no such part"),
                };
            }
        }
        match count {
            1 => self.write(format_args!("[{index}]")),
            _ => self.write(format_args!("[{index}:{last}]")),
        }
    }
}
