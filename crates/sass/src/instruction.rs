//! A decoded instruction.

use std::fmt;

use gpuasm_sass_engine::Decoded;
use gpuasm_sass_engine::control::{READ, REUSE, WRITE};

use crate::{Control, Guard, Number, OperandId, RegisterUse, Schedule, Target};

const FIRST_WITH_CONTROL_CODES: u32 = 50;

/// One instruction of one target.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Instruction {
    // The parts of a `Decoded`, so that the target fits into its padding.
    word: u128,
    reading: u32,
    target: Target,
}

impl Instruction {
    #[inline]
    pub(crate) fn new(target: Target, Decoded { word, reading }: Decoded) -> Self {
        Self {
            word,
            reading,
            target,
        }
    }

    #[inline]
    pub(crate) fn decoded(&self) -> Decoded {
        Decoded {
            word: self.word,
            reading: self.reading,
        }
    }

    /// Its encoding. A 64-bit instruction is the lower half; see [`Framing`](crate::Framing).
    #[inline]
    pub fn word(&self) -> u128 {
        self.word
    }

    /// The target that it was decoded or parsed for.
    #[inline]
    pub fn target(&self) -> Target {
        self.target
    }

    /// A small number that instructions of one target share if they have the same form, and so the
    /// same mnemonic and operands. It is an index for caches, and changes between releases.
    #[inline]
    pub fn form(&self) -> usize {
        self.reading as usize
    }

    /// The name before the first modifier, such as `LDG`.
    #[inline]
    pub fn mnemonic(&self) -> &'static str {
        self.target.set().mnemonic(&self.decoded())
    }

    /// The modifiers of the mnemonic without their dots, such as `E` and `128`.
    pub fn modifiers(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.target.set().modifiers(&self.decoded())
    }

    /// Whether `name` is among the [`modifiers`](Self::modifiers).
    pub fn has_modifier(&self, name: &str) -> bool {
        self.modifiers().any(|modifier| modifier == name)
    }

    /// Whether its text has a keyword such as `CC`, or a modifier such as `.CC`, on the mnemonic or on any operand.
    pub fn has_word(&self, word: &str) -> bool {
        self.target.set().has_word(&self.decoded(), word)
    }

    /// The bits of its word that choose its modifiers and keywords. Like [`form`](Self::form), it is for caches.
    pub fn spelling_bits(&self) -> u128 {
        self.target.set().spelling_bits(&self.decoded())
    }

    /// The predicate that it runs under, unless it always runs.
    #[inline]
    pub fn guard(&self) -> Option<Guard> {
        self.target.set().guard(&self.decoded())
    }

    /// The same instruction under another guard, if it can have that one.
    pub fn with_guard(self, guard: Option<Guard>) -> Option<Self> {
        Some(Self::new(
            self.target,
            self.target.set().with_guard(&self.decoded(), guard)?,
        ))
    }

    /// Its control code. Before sm_50 there are none, and this is [`Control::UNSCHEDULED`].
    #[inline]
    pub fn control(&self) -> Control {
        match self.target.sm() {
            ..FIRST_WITH_CONTROL_CODES => Control::UNSCHEDULED,
            _ => Control::of(self.word),
        }
    }

    /// Its scheduling byte, if it is for sm_30 to sm_37 and has been given one.
    #[inline]
    pub fn schedule(&self) -> Option<Schedule> {
        Schedule::of(self.word).filter(|_| self.target.framing().has_schedules())
    }

    /// The same instruction with another scheduling byte, if its target has them.
    pub fn with_schedule(self, schedule: Schedule) -> Option<Self> {
        self.target.framing().has_schedules().then(|| Self {
            word: schedule.apply(self.word),
            ..self
        })
    }

    /// The same instruction with another control code, unless that is out of range or names a scoreboard that it cannot have.
    #[inline]
    pub fn with_control(self, control: Control) -> Option<Self> {
        if self.target.sm() < FIRST_WITH_CONTROL_CODES {
            return (control == Control::UNSCHEDULED).then_some(self);
        }
        self.target
            .decode(control.apply(self.word))
            .filter(|_| control.is_valid())
    }

    /// Whether it can release a scoreboard once it has read its operands.
    #[inline]
    pub fn signals_read(&self) -> bool {
        READ.get(self.target.set().scoreboards(&self.decoded())) != 0
    }

    /// Whether it can release a scoreboard once it has written its results. Instructions of fixed latency cannot.
    #[inline]
    pub fn signals_write(&self) -> bool {
        WRITE.get(self.target.set().scoreboards(&self.decoded())) != 0
    }

    /// Its `.reuse` flags: bit `n` belongs to the operand with [`RegisterUse::reuse_slot`] `n`.
    #[inline]
    pub fn reuse(&self) -> u8 {
        REUSE.get(self.word) as u8
    }

    /// The same instruction with those of these `.reuse` flags that its operands can have.
    pub fn with_reuse(self, flags: u8) -> Option<Self> {
        let mask = REUSE.place(self.target.set().reusable(&self.decoded()).into());
        self.target
            .decode(self.word & !mask | REUSE.place(flags.into()) & mask)
    }

    /// The registers that its operands read and write. The guard is not among them, nor are `RZ`, `URZ`, `PT` and `UPT`.
    #[inline]
    pub fn registers(&self) -> impl Iterator<Item = RegisterUse> + use<> {
        self.target.set().registers(&self.decoded())
    }

    /// Those of its [`registers`](Self::registers) that it writes.
    #[inline]
    pub fn results(&self) -> impl Iterator<Item = RegisterUse> + use<> {
        self.target.set().results(&self.decoded())
    }

    /// The same instruction with another index for one register, if that fits and is aligned.
    ///
    /// Operand ids belong to a form, and `RZ` can change the form: it makes an `IMAD` an `IMAD.MOV`.
    pub fn with_register(self, register: &RegisterUse, index: u8) -> Option<Self> {
        Some(Self::new(
            self.target,
            self.target
                .set()
                .with_register(&self.decoded(), register.operand, index)?,
        ))
    }

    /// The same with other indexes for several registers, each named by its [`RegisterUse::operand`].
    pub fn with_registers(self, changes: &[(OperandId, u8)]) -> Option<Self> {
        let decoded = self.target.set().with_registers(&self.decoded(), changes)?;
        Some(Self::new(self.target, decoded))
    }

    /// The numbers among its operands. A number that makes an alias, such as the 1 of `IMAD.IADD`, is part of the form and not among them.
    #[inline]
    pub fn numbers(&self) -> impl Iterator<Item = Number> + use<> {
        self.target.set().numbers(&self.decoded())
    }

    /// The [`Number::value`] of one of its numbers.
    #[inline]
    pub fn number(&self, id: OperandId) -> Option<i64> {
        self.target.set().number(&self.decoded(), id)
    }

    /// The same instruction with another [`Number::value`], if that fits.
    pub fn with_number(self, id: OperandId, value: i64) -> Option<Self> {
        Some(Self::new(
            self.target,
            self.target.set().with_number(&self.decoded(), id, value)?,
        ))
    }

    /// The address that its relative operand names, if it has one and stands at `address`.
    #[inline]
    pub fn branch_target(&self, address: u64) -> Option<u64> {
        Some(address.wrapping_add_signed(self.target.set().branch_distance(&self.decoded())?))
    }

    /// Appends a statement that [`Target::parse`] turns into the same word, from the control code to
    /// the `;`. `symbol` is printed as `` `(symbol) `` in place of that integer.
    #[inline]
    pub fn write_source(&self, address: u64, symbol: Option<(OperandId, &str)>, out: &mut Vec<u8>) {
        self.target
            .set()
            .write_source(&self.decoded(), address, symbol, out);
    }

    /// Appends the text that nvdisasm prints for the bare word, through the `;`. For `F2FP` on sm_75 that is nothing.
    #[inline]
    pub fn write_listing(&self, address: u64, out: &mut Vec<u8>) {
        self.target
            .set()
            .write_listing(&self.decoded(), address, out);
    }
}

/// The vendor's text, as at address 0. With `{:#}`, the whole statement.
impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut text = Vec::new();
        if f.alternate() {
            self.write_source(0, None, &mut text);
        } else {
            self.write_listing(0, &mut text);
        }
        f.pad(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{self:#}")
    }
}
