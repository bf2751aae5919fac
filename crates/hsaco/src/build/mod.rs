//! Builds and edits AMD kernels from typed operands.
//!
//! ```
//! use gpuasm_hsaco::build::{mnemonic::*, *};
//!
//! let mut k = Builder::kernel("gfx942".parse()?, "double");
//! let (data, base) = (k.pointer("data"), k.registers::<UReg>("base", 2));
//! let (at, x) = (k.register::<Reg>("at"), k.register::<Reg>("x"));
//! k.emit(S_LOAD_DWORDX2, (base, KERNARG, data))?;
//! k.emit(V_LSHLREV_B32, (at, 2, WORKITEM_ID[0]))?;
//! k.emit(GLOBAL_LOAD_DWORD, (x, at, base))?;
//! k.emit(V_ADD_F32, (x, x, x))?;
//! k.emit(GLOBAL_STORE_DWORD, (at, x, base))?;
//! k.emit(S_ENDPGM, ())?;
//! let program = k.into_program();
//! assert!(program.to_string().contains("v_lshlrev_b32 at, 2, workitem_id.x"));
//! let object = program.to_code_object()?;
//! # assert_eq!(gpuasm_hsaco::CodeObject::parse(&object)?.info()?.kernels[0].name, "double");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Operands stand in the order of LLVM's text. A program is its source: each instruction is checked
//! as it is added, and the assembler allocates the registers and derives the rest.

mod operand;
mod operation;
mod program;
mod register;
mod spell;

use gpuasm_amdgpu::chips::GFX125;
pub use gpuasm_amdgpu::words::{Mnemonic, Modifier, mnemonic, modifier};
use gpuasm_amdgpu::{File, NamedRegister, Target};
use gpuasm_syntax::Symbols;
pub use gpuasm_syntax::build::{Bits, BuildError, Param};
pub use operand::*;
pub use operation::{Operate, Operation, Setting, SettingValue, WithValue};
pub use program::{Function, Item, Label, Line, Program};
pub use register::*;
use spell::Speller;

use crate::frame::Passing;

/// Adds instructions to one function, at its end or before any of its lines.
///
/// A declaration that cannot be made is the error of every later [`emit`](Self::emit).
#[derive(Clone, Debug)]
pub struct Builder {
    function: Function,
    /// Where in the body the next item goes.
    cursor: usize,
}

impl Builder {
    /// Starts a kernel.
    pub fn kernel(target: Target, name: &str) -> Self {
        Self::edit(Function::kernel(target, name))
    }

    /// Goes on at the end of a function: a new one, or one of a decoded [`Program`].
    pub fn edit(function: Function) -> Self {
        Self {
            cursor: function.body.len(),
            function,
        }
    }

    /// The function so far, for its launch bounds, register limit and other settings.
    pub fn function(&mut self) -> &mut Function {
        &mut self.function
    }

    /// Appends a parameter of `size` bytes.
    pub fn param(&mut self, name: &str, size: u32, align: u32) -> Param {
        self.function
            .add_parameter(name, size, align, Passing::Value)
    }

    /// Appends a parameter that points to global memory.
    pub fn pointer(&mut self, name: &str) -> Param {
        self.function.add_parameter(name, 8, 8, Passing::Pointer)
    }

    /// A parameter that the runtime supplies, such as `hidden_block_count_x`, if there is one of
    /// that name. No other parameter can be added after this.
    pub fn implicit_param(&mut self, name: &str) -> Option<Param> {
        self.function.implicit_parameter(name)
    }

    /// Reserves LDS, and returns its address. `None` if there is too much.
    pub fn shared(&mut self, size: u32, align: u32) -> Option<u32> {
        let function = &mut self.function;
        let offset = function
            .frame
            .add_shared(function.target, Some(size), align)
            .ok()?;
        function
            .declare(format!(".shared {size}, align={align}"), Ok(()))
            .then_some(offset)
    }

    /// Reserves scratch memory for each work-item, and returns its offset. `None` if there is too much.
    pub fn local(&mut self, size: u32, align: u32) -> Option<u32> {
        let function = &mut self.function;
        let offset = function
            .frame
            .add_local(function.target, size, align)
            .ok()?;
        function
            .declare(format!(".local {size}, align={align}"), Ok(()))
            .then_some(offset)
    }

    /// A register that is allocated when the program is assembled. A name that is taken, or that no
    /// source could have, is changed.
    pub fn register<R: RegisterType>(&mut self, name: &str) -> R {
        self.registers(name, 1)
    }

    /// A pair, a quad or an array of them; see [`RegisterOf::part`].
    pub fn registers<R: RegisterType>(&mut self, name: &str, count: u16) -> R {
        let register = NamedRegister {
            file: R::FILE,
            element: 1,
            elements: (count != 1).then_some(count),
            first: None,
        };
        R::named(self.function.add_register(name, register), count)
    }

    /// Scalar registers with a bit for each lane of a wave.
    pub fn lane_mask(&mut self, name: &str) -> UReg {
        self.registers(name, self.function.target.wave_size() as u16 / 32)
    }

    /// `vcc`, or `vcc_lo` in wave32.
    pub fn vcc(&self) -> Keyword {
        if self.function.target.wave_size() == 32 {
            VCC_LO
        } else {
            VCC
        }
    }

    /// `exec`, or `exec_lo` in wave32.
    pub fn exec(&self) -> Keyword {
        if self.function.target.wave_size() == 32 {
            EXEC_LO
        } else {
            EXEC
        }
    }

    /// Makes the descriptor of a raw buffer of `bytes` at the address in the pair `base`. Loads
    /// past its end give 0, and stores there are dropped.
    pub fn buffer(
        &mut self,
        name: &str,
        base: UReg,
        bytes: impl Into<Operand>,
    ) -> Result<UReg, BuildError> {
        // The four channels in order, of 32-bit floats. From gfx10 on: bounds are checked by offset.
        let format: u32 = match self.function.target {
            target if target.chip().has(GFX125) => {
                return Err(BuildError::new(
                    name,
                    format!(
                        "the buffer descriptor of {} is not known",
                        target.chip().name
                    ),
                ));
            }
            target if target.generation() < 10 => 0x0002_7fac,
            _ => 0x3101_6fac,
        };
        let descriptor = self.registers::<UReg>(name, 4);
        let lines = [
            self.line(&[(
                mnemonic::S_MOV_B64.into(),
                (descriptor.parts(0..2), base).into_vec(),
            )])?,
            self.line(&[(
                mnemonic::S_MOV_B32.into(),
                (descriptor.part(2), bytes).into_vec(),
            )])?,
            self.line(&[(
                mnemonic::S_MOV_B32.into(),
                (descriptor.part(3), format).into_vec(),
            )])?,
        ];
        lines
            .into_iter()
            .for_each(|line| self.insert(Item::Line(line)));
        Ok(descriptor)
    }

    /// A label that [`place`](Self::place) has yet to put somewhere.
    pub fn label(&mut self) -> Label {
        self.function.new_label()
    }

    /// Puts a label before the next instruction.
    pub fn place(&mut self, label: Label) {
        self.insert(Item::Label(label));
    }

    /// The mnemonic of that spelling. The error names the nearest one that the target has.
    pub fn mnemonic(&self, name: &str) -> Result<Mnemonic, BuildError> {
        let unknown = || BuildError::diagnosed(name, &self.function.target.unknown_mnemonic(name));
        Mnemonic::named(name).ok_or_else(unknown)
    }

    /// Adds an instruction. After an error the function is as it was.
    pub fn emit(
        &mut self,
        operation: impl Into<Operation>,
        operands: impl Operands,
    ) -> Result<(), BuildError> {
        let line = self.line(&[(operation.into(), operands.into_vec())])?;
        self.insert(Item::Line(line));
        Ok(())
    }

    /// Adds two `v_dual_` instructions as one.
    pub fn emit_pair(
        &mut self,
        first: (impl Into<Operation>, impl Operands),
        second: (impl Into<Operation>, impl Operands),
    ) -> Result<(), BuildError> {
        let line = self.line(&[
            (first.0.into(), first.1.into_vec()),
            (second.0.into(), second.1.into_vec()),
        ])?;
        self.insert(Item::Line(line));
        Ok(())
    }

    /// The line for an instruction or a pair, if it can be encoded.
    fn line(&self, halves: &[(Operation, Vec<Operand>)]) -> Result<Line, BuildError> {
        let function = &self.function;
        function.refused.clone().map_or(Ok(()), Err)?;
        let text = Speller::spell(function, halves, false)?;
        let has_parameter = |(operation, operands): &(Operation, Vec<Operand>)| {
            operation.has_parameter() || operands.iter().any(Operand::is_parameter)
        };
        // Only the assembler knows the parameters by their names.
        let numeric = halves
            .iter()
            .any(has_parameter)
            .then(|| Speller::spell(function, halves, true))
            .transpose()?;
        let symbols = Symbols::default();
        let encoded = function.target.parse_named(
            numeric.as_ref().unwrap_or(&text),
            symbols.at(symbols.moment()),
            &function.names,
            None,
        );
        encoded.map_err(|error| BuildError::diagnosed(&text, &error))?;
        Ok(Line(text.into()))
    }

    fn insert(&mut self, item: Item) {
        let body = &mut self.function.body;
        self.cursor = self.cursor.min(body.len());
        body.insert(self.cursor, item);
        self.cursor += 1;
    }

    /// Moves to just before the next line that `is_wanted`, from the start or from where the builder
    /// stands, and returns it. What is emitted then runs before that line, also on branches to it.
    pub fn seek(
        &mut self,
        from_start: bool,
        mut is_wanted: impl FnMut(&Line) -> bool,
    ) -> Option<Line> {
        let start = if from_start { 0 } else { self.cursor };
        let mut items = self.function.body.iter().enumerate().skip(start);
        let (cursor, line) = items.find_map(|(index, item)| match item {
            Item::Line(line) if is_wanted(line) => Some((index, line.clone())),
            _ => None,
        })?;
        self.cursor = cursor;
        Some(line)
    }

    fn is_before_line(&self) -> bool {
        matches!(self.function.body.get(self.cursor), Some(Item::Line(_)))
    }

    /// Steps over the line that [`seek`](Self::seek) found.
    pub fn skip(&mut self) {
        self.cursor += usize::from(self.is_before_line());
    }

    /// Removes the line that [`seek`](Self::seek) found. Its labels go to what comes next.
    pub fn remove(&mut self) {
        if self.is_before_line() {
            self.function.body.remove(self.cursor);
        }
    }

    /// The function, to be put into a [`Program`].
    pub fn finish(self) -> Function {
        self.function
    }

    /// A program with this kernel alone.
    pub fn into_program(self) -> Program {
        let mut program = Program::new(self.function.target);
        program.functions.push(self.function);
        program
    }
}

/// What declares one register of `file`.
fn directive(file: File) -> &'static str {
    match file {
        File::Vector => ".reg",
        File::Accumulation => ".areg",
        File::Scalar => ".ureg",
    }
}
