//! The parameters, registers and code of one function.

use std::marker::PhantomData;

use super::Names;
use super::operands::{Operands, Register, stem};
use crate::description::{Shape, Traits, Value};
use crate::ir::{
    Argument, Comment, Declaration, Directive, DirectiveKind, Function, Guard, Instruction, Label,
    Linkage, Modifier, Name, Opcode, Operand, Position, Signature, StateSpace, Statement, Type,
};

/// Builds a kernel or device function, for [`ModuleBuilder::add`](super::ModuleBuilder::add).
#[derive(Clone, Debug, Default)]
pub struct FunctionBuilder<'m> {
    name: Name,
    is_entry: bool,
    names: Names,
    signature: Signature,
    statements: Vec<Statement>,
    /// What stands before each scope that is open.
    outer: Vec<Vec<Statement>>,
    /// How many registers of each type there are, in the order of first use.
    registers: Vec<(Type, u32)>,
    labels: u32,
    guard: Option<Guard>,
    module: PhantomData<&'m ()>,
}

impl FunctionBuilder<'_> {
    /// Starts a kernel.
    pub fn kernel(name: &str) -> Self {
        Self {
            is_entry: true,
            ..Self::device_function(name)
        }
    }

    /// Starts a device function.
    pub fn device_function(name: &str) -> Self {
        let mut builder = Self::default();
        builder.name = builder.names.take(name);
        builder
    }

    /// The function, with the registers declared at its top, and what is wrong with its names.
    pub(super) fn finish(mut self) -> (Function, Names) {
        while !self.outer.is_empty() {
            self.close_scope();
        }
        let declare = |(ty, count)| {
            let mut declaration = Declaration::new(StateSpace::Reg, ty, stem(ty));
            declaration.variables[0].count = Some(count);
            Statement::Declaration(Box::new(declaration))
        };
        let declarations = self.registers.into_iter().map(declare);
        let body = declarations
            .chain([Statement::Blank])
            .chain(self.statements);
        let function = Function {
            linkage: Some(Linkage::Visible),
            is_entry: self.is_entry,
            attributes: Vec::new(),
            name: self.name,
            signature: self.signature,
            body: Some(body.collect()),
            position: Position::default(),
        };
        (function, self.names)
    }

    /// The results, parameters and directives so far.
    pub fn signature(&mut self) -> &mut Signature {
        &mut self.signature
    }

    /// A new register that can hold `ty`.
    pub fn register(&mut self, ty: Type) -> Register {
        let ty = ty.register_type();
        let class = self
            .registers
            .iter()
            .position(|(class, _)| *class == ty)
            .unwrap_or_else(|| {
                self.registers.push((ty, 0));
                self.registers.len() - 1
            });
        self.registers[class].1 += 1;
        Register {
            ty,
            index: self.registers[class].1 - 1,
        }
    }

    /// `N` new registers that can hold `ty`.
    pub fn registers<const N: usize>(&mut self, ty: Type) -> [Register; N] {
        std::array::from_fn(|_| self.register(ty))
    }

    /// Adds a scalar parameter, and loads it into a new register.
    pub fn parameter(&mut self, ty: Type, name: &str) -> Register {
        let ty = if matches!(ty, Type::F16 | Type::F16x2) {
            Type::untyped(ty.bits())
        } else {
            ty.register_type()
        };
        let parameter = self.declare_parameter(Declaration::new(StateSpace::Param, ty, name));
        self.compute(
            Opcode::Ld,
            [Modifier::Param, ty.into()],
            [Operand::address(parameter, 0)],
        )
    }

    /// Adds any parameter, and returns its name as an operand.
    pub fn declare_parameter(&mut self, declaration: Declaration) -> Operand {
        let operand = self.names.declared(&declaration);
        self.signature.parameters.push(declaration);
        operand
    }

    /// Adds a result of a device function, and returns its name as an operand.
    pub fn declare_result(&mut self, declaration: Declaration) -> Operand {
        let operand = self.names.declared(&declaration);
        self.signature.results.push(declaration);
        operand
    }

    /// Declares a variable, such as a shared allocation, and returns its name as an operand.
    pub fn variable(&mut self, declaration: Declaration) -> Operand {
        let operand = self.names.declared(&declaration);
        self.statement(Statement::Declaration(Box::new(declaration)));
        operand
    }

    /// Adds a directive such as `.maxntid 256`.
    pub fn directive(&mut self, kind: DirectiveKind, numbers: impl IntoIterator<Item = u64>) {
        let arguments = numbers.into_iter().map(Argument::Number).collect();
        self.signature.directives.push(Directive {
            kind,
            arguments,
            position: Position::default(),
        });
    }

    /// Adds an instruction with all its operands given.
    pub fn emit(
        &mut self,
        opcode: Opcode,
        modifiers: impl IntoIterator<Item = Modifier>,
        operands: impl Operands,
    ) {
        let instruction = Instruction::new(opcode, modifiers, operands.into_operands());
        self.statement(Statement::Instruction(Instruction {
            guard: self.guard.clone(),
            ..instruction
        }));
    }

    /// Adds an instruction with one result, which goes to a new register of the type that the
    /// instruction's description gives.
    pub fn compute(
        &mut self,
        opcode: Opcode,
        modifiers: impl IntoIterator<Item = Modifier>,
        sources: impl Operands,
    ) -> Register {
        let modifiers: Vec<Modifier> = modifiers.into_iter().collect();
        // If there is no such type the instruction is wrong, and the validator will say why.
        let result = self.register(result_type(opcode, &modifiers).unwrap_or(Type::B32));
        let mut operands = sources.into_operands();
        operands.insert(0, result.into());
        self.emit(opcode, modifiers, operands);
        result
    }

    /// Puts `guard` on each instruction that `build` adds. An inner guard replaces an outer one.
    pub fn when<T>(&mut self, guard: impl Into<Guard>, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.set_guard(Some(guard.into()));
        let result = build(self);
        self.set_guard(outer);
        result
    }

    /// Puts `guard` on each instruction from here on, and returns the guard that it replaces.
    pub fn set_guard(&mut self, guard: Option<Guard>) -> Option<Guard> {
        std::mem::replace(&mut self.guard, guard)
    }

    /// Puts what `build` adds into a nested scope. Registers are still visible everywhere.
    pub fn scope<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        self.open_scope();
        let result = build(self);
        self.close_scope();
        result
    }

    /// Starts a nested scope.
    pub fn open_scope(&mut self) {
        self.outer.push(std::mem::take(&mut self.statements));
    }

    /// Ends the innermost scope, if one is open.
    pub fn close_scope(&mut self) {
        if let Some(outer) = self.outer.pop() {
            let inner = std::mem::replace(&mut self.statements, outer);
            self.statement(Statement::Block(inner));
        }
    }

    /// A new label, to branch to and to [`place`](Self::place).
    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label {
            name: ecow::eco_format!("$L{}", self.labels - 1),
            position: Position::default(),
        }
    }

    /// Puts `label` before the next instruction.
    pub fn place(&mut self, label: &Label) {
        self.statement(Statement::Label(label.clone()));
    }

    /// Adds a comment.
    pub fn comment(&mut self, text: &str) {
        self.statement(Statement::Comment(Comment::new(text)));
    }

    /// Adds any other statement, such as `.loc` or `.pragma`.
    pub fn statement(&mut self, statement: Statement) {
        self.statements.push(statement);
    }
}

impl From<&Label> for Operand {
    fn from(label: &Label) -> Self {
        Self::Symbol(label.name.clone())
    }
}

fn result_type(opcode: Opcode, modifiers: &[Modifier]) -> Option<Type> {
    let (form, fit) = opcode
        .forms()
        .iter()
        .map(|form| (form, form.fit(modifiers)))
        .find(|(_, fit)| fit.is_exact())?;
    match form.operands.first()?.shapes {
        [Shape::Scalar(Value { ty, traits, .. }) | Shape::Vectorized(Value { ty, traits, .. })]
            if traits.has(Traits::OUT) =>
        {
            Some(ty.resolve(&fit.placed))
        }
        _ => None,
    }
}
