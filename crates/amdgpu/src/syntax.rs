//! An instruction's text, part by part.

use gpuasm_amdgpu_description::{Kind, Operand as Described};
use gpuasm_syntax::{Error, Place, Sources, Symbols};

use crate::decode::{Source, is_set};
use crate::print::Spelling;
use crate::registers::Register;
use crate::tables::{Form, Signature};
use crate::{File, Instruction, Target, modifiers};

/// An instruction, or one half of a `v_dual` pair.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement {
    /// All of it as text.
    pub text: String,
    /// Its name.
    pub mnemonic: &'static str,
    /// Its operands.
    pub operands: Vec<Operand>,
    /// What follows them, such as `glc` and `offset:16`.
    pub modifiers: Vec<String>,
}

/// An operand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// All of it as text.
    pub text: String,
    /// What stands inside its signs.
    pub value: Value,
    /// `-v0` or `neg(1)`.
    pub negated: bool,
    /// `|v0|`.
    pub absolute: bool,
    /// `sext(v0)`.
    pub sign_extended: bool,
}

/// The kinds of operand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A register or a tuple, such as `v[0:3]` or `vcc`.
    Register(File, String),
    /// The registers of an image address that do not follow each other.
    List(Vec<String>),
    /// An integer, or the bits of a literal.
    Integer(i128),
    /// One of the floats that need no literal.
    Float(String),
    /// An expression that depends on a label.
    Label(String),
    /// Anything else: `off`, `vmcnt(0)`, `attr0.x`.
    Keyword(String),
}

fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut text = Vec::new();
    write(&mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// What the printer's text for a constant stands for.
fn constant(text: &str) -> Value {
    let inner = text.strip_prefix("lit(").or(text.strip_prefix("lit64("));
    let bare = inner.map_or(text, |inner| inner.trim_end_matches(')'));
    let integer = match bare.split_once("0x") {
        Some((sign @ ("" | "-"), digits)) => i128::from_str_radix(&[sign, digits].concat(), 16),
        _ => bare.parse(),
    };
    match integer {
        Ok(integer) => Value::Integer(integer),
        Err(_) if bare.parse::<f64>().is_ok() => Value::Float(bare.into()),
        Err(_) => Value::Keyword(text.into()),
    }
}

impl Target {
    /// The name of one register, by its number or, if it is scalar, its source code.
    pub fn register_name(self, file: File, index: u16) -> String {
        let register = Register {
            file,
            index,
            width: 1,
            half: None,
            name: None,
        };
        written(|out| self.write_register(register, out))
    }

    /// The instruction on a line of source, and its [statements](Instruction::statements). Labels count as 0.
    pub fn read_line(self, line: &str) -> Result<(Instruction, Vec<Statement>), Error> {
        let (sources, mut symbols) = (Sources::new(), Symbols::default());
        let text = sources.add("instruction", line.as_bytes())?;
        self.define_symbols(&mut symbols);
        let start = Place {
            section: 0,
            offset: 0,
        };
        let scope = symbols.at(symbols.moment()).with_dot(start);
        let encoded = self.parse(text.trim(), scope);
        let encoded = encoded.map_err(|error| sources.error([error]))?;
        let instruction = self.decode(encoded.bytes());
        let instruction = instruction.ok_or_else(|| Error::message("this does not decode"))?;
        let label = encoded.reference.map(|reference| reference.expression);
        Ok((instruction, instruction.statements_with(label)))
    }
}

impl Instruction {
    /// Its text in parts: two statements for a `v_dual` pair, and else one.
    pub fn statements(&self) -> Vec<Statement> {
        self.statements_with(None)
    }

    fn statements_with(&self, label: Option<&str>) -> Vec<Statement> {
        let spelling = Spelling {
            symbol: label.map(str::as_bytes),
            ..Spelling::default()
        };
        let statement = |form: Form| {
            let (signature, bits) = (form.signature(), self.bits());
            let is_shown = |it: &&Described| it.kind != Kind::Optional || it.field.get(bits) != 0;
            let operands = signature.operands().filter(is_shown);
            let modifiers = signature.modifiers().map(|modifier| {
                written(|out| modifiers::write(self.target, signature, modifier, bits, false, out))
            });
            Statement {
                text: written(|out| self.write_half(form, spelling, out, &mut |_, _| {})),
                mnemonic: form.mnemonic(),
                operands: operands
                    .map(|it| self.operand(signature, it, spelling))
                    .collect(),
                modifiers: modifiers
                    .filter_map(|text| Some(text.strip_prefix(' ')?.into()))
                    .collect(),
            }
        };
        self.forms().map(statement).collect()
    }

    fn operand(&self, signature: &Signature, operand: &Described, spelling: Spelling) -> Operand {
        let bits = self.bits();
        let spell = |operand| written(|out| self.write_operand(signature, operand, spelling, out));
        let name = |register| written(|out| self.target.write_register(register, out));
        let unsigned = Described {
            neg: None,
            abs: None,
            sext: None,
            ..*operand
        };
        let bare = spell(&unsigned);
        let value = match self.target.source(signature, operand, bits) {
            Some(Source::Register(register)) => Value::Register(register.file, bare),
            None if operand.kind == Kind::ImageAddress => match self.address(operand)[..] {
                [_] => Value::Register(File::Vector, bare),
                ref parts => Value::List(parts.iter().copied().map(name).collect()),
            },
            _ if spelling.symbol == Some(bare.as_bytes()) => Value::Label(bare),
            _ => constant(&bare),
        };
        Operand {
            text: spell(operand),
            value,
            negated: is_set(operand.neg, bits),
            absolute: is_set(operand.abs, bits),
            sign_extended: is_set(operand.sext, bits),
        }
    }
}
