//! The hand-kept layouts of `encodings.txt`, which that file explains.

use std::ops::RangeInclusive;

use crate::{Field, Modifier, Operand, SUFFIXES, number, read_lines};

/// Some bits and their values, written `26:6=0x34 9=1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pattern {
    /// The bits.
    pub mask: u128,
    /// Their values.
    pub bits: u128,
}

impl Pattern {
    fn extend<'t>(&mut self, settings: impl IntoIterator<Item = &'t str>) -> Option<()> {
        for setting in settings {
            let (field, value) = setting.split_once('=')?;
            let field = Field::parse(field)?;
            self.mask |= field.mask();
            self.bits = field.set(self.bits, number(value)? as u32);
        }
        Some(())
    }

    /// `word` with these bits.
    pub fn apply(self, word: u128) -> u128 {
        word & !self.mask | self.bits
    }

    /// Whether `word` has these bits.
    #[inline]
    pub fn matches(self, word: u128) -> bool {
        word & self.mask == self.bits
    }
}

/// Bits to start probing from.
#[derive(Clone, Debug, Default)]
pub struct Start {
    /// The bits.
    pub pattern: Pattern,
    /// The mnemonics for which this start is the only right one, if any.
    pub mnemonics: Option<&'static str>,
    /// Whether the hardware ignores the bits, though LLVM's disassembler insists on them.
    pub ignored: bool,
}

/// One layout of instructions.
#[derive(Clone, Debug)]
pub struct Encoding {
    /// Its name. Encodings of different generations may share one.
    pub name: &'static str,
    /// The generations that have it.
    pub generations: RangeInclusive<u8>,
    /// Its bytes, without a literal.
    pub size: u8,
    /// The bits that tell it from others.
    pub fixed: Pattern,
    /// Where the opcode is.
    pub opcode: Field,
    /// The opcodes that belong to it.
    pub opcodes: RangeInclusive<u32>,
    /// The index in [`SUFFIXES`] of the suffix that selects it.
    pub suffix: usize,
    /// For one half of a pair: the other half's bits, set to a harmless instruction.
    pub other_half: Pattern,
    /// The fields that can hold operands.
    pub slots: Vec<Operand>,
    /// The modifiers that flipping single bits cannot find.
    pub modifiers: Vec<Modifier>,
    /// What is set in every probe.
    pub always: Pattern,
    /// Alternative bits to start from.
    pub starts: Vec<Start>,
    /// Values of operand fields that make a different form.
    pub variants: Vec<Pattern>,
}

impl Encoding {
    /// The bits of an instruction of this size.
    pub fn size_mask(&self) -> u128 {
        u128::MAX >> (128 - 8 * u32::from(self.size))
    }

    /// Whether it is the second half of a pair.
    pub fn is_second_half(&self) -> bool {
        self.other_half.mask != 0 && self.name.ends_with('Y')
    }

    fn read(&mut self, line: &'static str) -> Option<()> {
        let (keyword, rest) = line.split_once(' ')?;
        let words = rest.split_whitespace();
        match keyword {
            "size" => self.size = rest.parse().ok()?,
            "fixed" => self.fixed.extend(words)?,
            "opcode" => {
                self.opcode = Field::parse(rest)?;
                self.opcodes = 0..=(1 << self.opcode.width()) - 1;
            }
            "opcodes" => self.opcodes = range(rest)?,
            "suffix" => self.suffix = SUFFIXES.iter().position(|suffix| *suffix == rest)?,
            "other_half" => self.other_half.extend(words)?,
            "always" => self.always.extend(words)?,
            "slot" => {
                let slot = Operand::parse(rest)?;
                match self.slots.iter_mut().find(|known| known.name == slot.name) {
                    Some(known) => *known = slot,
                    None => self.slots.push(slot),
                }
            }
            "modifier" => self.modifiers.push(Modifier::parse(rest)?),
            "variant" => self.variants.push_mut(Pattern::default()).extend(words)?,
            "start" => {
                let (rest, ignored) = rest
                    .strip_suffix(" ignored")
                    .map_or((rest, false), |rest| (rest, true));
                let (settings, mnemonics) = rest.split_once(" for ").unzip();
                let start = self.starts.push_mut(Start {
                    mnemonics,
                    ignored,
                    ..Start::default()
                });
                start
                    .pattern
                    .extend(settings.unwrap_or(rest).split_whitespace())?;
            }
            _ => return None,
        }
        Some(())
    }
}

fn range(text: &str) -> Option<RangeInclusive<u32>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(number(first)? as u32..=number(last)? as u32)
}

/// Reads `encodings.txt`.
pub fn parse(text: &'static str) -> Result<Vec<Encoding>, String> {
    // Each block is a name, the generations if it is an encoding, and its statements.
    let mut blocks: Vec<(_, Option<_>, Vec<_>)> = Vec::new();
    read_lines(text, |line| {
        let words: Vec<_> = line.split_whitespace().collect();
        match words[..] {
            ["part", name] => blocks.push((name, None, Vec::new())),
            ["encoding", name, generations] => {
                blocks.push((
                    name,
                    Some(range(generations.strip_prefix("gfx")?)?),
                    Vec::new(),
                ));
            }
            _ => {
                for statement in line.split(';').map(str::trim) {
                    let statements = match statement.strip_prefix("use ") {
                        Some(name) => blocks.iter().find(|block| block.0 == name)?.2.clone(),
                        None => vec![statement],
                    };
                    blocks.last_mut()?.2.extend(statements);
                }
            }
        }
        Some(())
    })?;
    let mut encodings = Vec::new();
    for (name, generations, statements) in blocks {
        let Some(generations) = generations else {
            continue;
        };
        let encoding = encodings.push_mut(Encoding {
            name,
            generations: *generations.start() as u8..=*generations.end() as u8,
            size: 4,
            fixed: Pattern::default(),
            opcode: Field::default(),
            opcodes: 0..=0,
            suffix: 0,
            other_half: Pattern::default(),
            slots: Vec::new(),
            modifiers: Vec::new(),
            always: Pattern::default(),
            starts: Vec::new(),
            variants: Vec::new(),
        });
        for statement in statements {
            encoding
                .read(statement)
                .ok_or_else(|| format!("{name}: `{statement}` is not understood"))?;
        }
    }
    Ok(encodings)
}
