//! Builds and edits SASS kernels from typed operands, with no text in between.
//!
//! ```
//! use gpuasm_cubin::build::{mnemonic::*, modifier::{E, _64}, *};
//!
//! let mut k = Builder::kernel("sm_90".parse()?, "double");
//! let (data, p, x) = (k.param("data", 8, 8), k.registers::<Reg>("p", 2), k.register::<Reg>("x"));
//! k.emit(LDC.with(_64), (p, data))?;
//! k.emit(LDG.with(E), (x, at(p.dot(_64))))?;
//! k.emit(FADD, (x, x, x))?;
//! k.emit(STG.with(E), (at(p.dot(_64)), x))?;
//! k.emit(EXIT, ())?;
//! let cubin = k.into_program().to_cubin()?;
//! # assert_eq!(gpuasm_cubin::Cubin::parse(&cubin)?.info().kernels[0].name, "double");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Modifiers and operands stand in the order of the vendor's text. As in source, registers are
//! allocated, and control codes and the memory descriptor are supplied, where none are given.

mod lower;
mod operand;
mod operation;
mod spelled;

pub use gpuasm_sass::build::{Keyword, Mnemonic, Modifier, keyword, mnemonic, modifier};
use gpuasm_sass::{File, Target};
pub use gpuasm_syntax::build::{Bits, BuildError, Param};
pub use operand::{
    Address, Barrier, Decorate, Operand, Operands, PT, Pred, RZ, Reg, RegisterOf, Symbol, UPT,
    UPred, URZ, UReg, at, constant,
};
pub use operation::{Operate, Operation};

use crate::{Function, Item, Label, Line, NamedRegister, Program, Tag};
use lower::Lowering;
use operand::Slot;

/// The types of registers: [`Reg`], [`UReg`], [`Pred`], [`UPred`] and [`Barrier`].
pub trait RegisterType: Copy {
    /// Its register file.
    const FILE: File;

    #[doc(hidden)]
    fn named(index: u32) -> Self;
}

impl<const FILE: usize> RegisterType for RegisterOf<FILE> {
    const FILE: File = File::ALL[FILE];

    fn named(index: u32) -> Self {
        Self(Slot {
            named: Some(index),
            ..Self::fixed(0).0
        })
    }
}

/// Adds instructions to one function, at its end or before any of its lines.
#[derive(Clone, Debug)]
pub struct Builder {
    target: Target,
    function: Function,
    /// Where in the body the next item goes.
    cursor: usize,
    /// Items on their way into the body.
    staged: Vec<Item>,
}

impl Builder {
    /// Starts a kernel.
    pub fn kernel(target: Target, name: &str) -> Self {
        Self::edit(target, Function::kernel(name))
    }

    /// Goes on at the end of a function: a new one, or one of a decoded or parsed [`Program`].
    pub fn edit(target: Target, function: Function) -> Self {
        Self {
            target,
            cursor: function.body.len(),
            function,
            staged: Vec::new(),
        }
    }

    /// The function so far, for its launch bounds, register limit and other attributes.
    pub fn function(&mut self) -> &mut Function {
        &mut self.function
    }

    /// Appends a parameter of `size` bytes. Declare all before using any: their total size decides where they start.
    pub fn param(&mut self, name: &str, size: u32, align: u32) -> Param {
        Param {
            index: self.function.add_parameter(self.target, name, size, align),
            offset: 0,
        }
    }

    /// The parameters that the function has.
    pub fn params(&self) -> impl Iterator<Item = Param> + use<> {
        (0..self.function.parameters.len()).map(|index| Param { index, offset: 0 })
    }

    /// Reserves static shared memory, and returns its address. `None` if there is too much.
    pub fn shared(&mut self, size: u32, align: u32) -> Option<u32> {
        self.function.add_shared(self.target, size, align)
    }

    /// Reserves local memory, and returns its distance from the stack pointer. `None` if there is too much.
    pub fn local(&mut self, size: u32, align: u32) -> Option<u32> {
        self.function.add_local(size, align)
    }

    /// A register that is allocated when the function is complete.
    pub fn register<R: RegisterType>(&mut self, name: &str) -> R {
        self.registers(name, 1)
    }

    /// A pair, a quad or an array of them; see [`RegisterOf::part`].
    pub fn registers<R: RegisterType>(&mut self, name: &str, count: u8) -> R {
        self.function.named.push(NamedRegister {
            name: name.into(),
            file: R::FILE,
            count,
        });
        R::named(self.function.named.len() as u32 - 1)
    }

    /// A label that [`place`](Self::place) has yet to put somewhere.
    pub fn label(&mut self) -> Label {
        self.function.new_label()
    }

    /// Puts a label before the next instruction.
    pub fn place(&mut self, label: Label) {
        self.staged.push(Item::Label(label));
        self.insert();
    }

    /// Adds an instruction. After an error the function is as it was.
    pub fn emit(
        &mut self,
        operation: impl Into<Operation>,
        operands: impl Operands,
    ) -> Result<(), BuildError> {
        operands.with_slice(|operands| self.emit_operands(&operation.into(), operands))
    }

    fn emit_operands(
        &mut self,
        operation: &Operation,
        operands: &[Operand],
    ) -> Result<(), BuildError> {
        let lowering = Lowering {
            target: self.target,
            function: &self.function,
            operation,
            operands,
        };
        lowering
            .append(&mut self.staged)
            .inspect_err(|_| self.staged.clear())?;
        self.insert();
        Ok(())
    }

    /// Adds a fact about the last instruction, such as the targets of an indirect branch.
    pub fn tag(&mut self, tag: Tag) {
        self.staged.push(tag.into());
        self.insert();
    }

    fn insert(&mut self) {
        let body = &mut self.function.body;
        let (cursor, count) = (self.cursor.min(body.len()), self.staged.len());
        if cursor == body.len() {
            body.append(&mut self.staged);
        } else {
            body.splice(cursor..cursor, self.staged.drain(..));
        }
        self.cursor = cursor + count;
    }

    /// Moves to just before the next line that `is_wanted`, from the start or from where the builder
    /// stands, and returns it. What is emitted then runs before that line, also on branches to it.
    pub fn seek(
        &mut self,
        from_start: bool,
        mut is_wanted: impl FnMut(&Line) -> bool,
    ) -> Option<Line> {
        let start = if from_start { 0 } else { self.cursor };
        let mut lines = self.function.body.iter().enumerate().skip(start);
        let (cursor, line) = lines.find_map(|(index, item)| match item {
            Item::Line(line) if is_wanted(line) => Some((index, *line)),
            _ => None,
        })?;
        self.cursor = cursor;
        Some(line)
    }

    /// Where the line that the builder stands before ends, with its tags.
    fn line_end(&self) -> Option<usize> {
        let (Item::Line(_), rest) = self.function.body.get(self.cursor..)?.split_first()? else {
            return None;
        };
        Some(
            self.cursor
                + 1
                + rest
                    .iter()
                    .take_while(|item| matches!(item, Item::Tag(_)))
                    .count(),
        )
    }

    /// Steps over the line that [`seek`](Self::seek) found.
    pub fn skip(&mut self) {
        self.cursor = self.line_end().unwrap_or(self.cursor);
    }

    /// Removes the line that [`seek`](Self::seek) found. Its labels go to what comes next.
    pub fn remove(&mut self) {
        if let Some(end) = self.line_end() {
            self.function.body.drain(self.cursor..end);
        }
    }

    /// The function, to be put into a [`Program`].
    pub fn finish(self) -> Function {
        self.function
    }

    /// A program with this function alone.
    pub fn into_program(self) -> Program {
        Program {
            functions: vec![self.function],
            ..Program::new(self.target)
        }
    }
}
