//! The builder of PTX modules.

use std::str::FromStr;

use gpuasm::ptx::ir::{self, Guard, Instruction, Label, Target, Type};
use gpuasm::ptx::{self as build, Error};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::errors::{bad_value, detached, exception};

/// Builds PTX modules, and validates them as ptxas would.
///
/// An operand is an ``Operand``, a number, its text such as ``"%tid.x"`` or ``"0f7FC00001"``, a
/// list for an address, ``[base]`` or ``[base, offset]``, or a tuple for a vector.
#[pymodule(module = "gpuasm")]
pub mod ptx {
    #[pymodule_export]
    use super::{Function, Module, Operand, arguments};
}

fn parse<T: FromStr<Err = Error>>(text: &str) -> PyResult<T> {
    text.parse().map_err(exception)
}

fn type_named(name: &str) -> PyResult<Type> {
    let ty = Type::from_name(name.trim_start_matches('.'));
    ty.ok_or_else(|| bad_value(format!("{name:?} is not a type of PTX")))
}

/// A register, a variable, a label or any other operand. ``~p`` is ``!p``, and ``d | p`` two results.
#[pyclass(module = "gpuasm.ptx", frozen)]
pub struct Operand(ir::Operand);

#[pymethods]
impl Operand {
    fn __invert__(&self) -> Self {
        Self(ir::Operand::Not(self.0.clone().into()))
    }

    fn __or__(&self, second: &Self) -> Self {
        Self(ir::Operand::pair(&self.0, &second.0))
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Operand {}>", self.0)
    }
}

/// Sequences hold operands, or once more a sequence: `[map, (x, y)]`.
const DEEPEST: usize = 2;

fn operands<'py>(
    items: impl IntoIterator<Item = Bound<'py, PyAny>>,
    depth: usize,
) -> PyResult<Vec<ir::Operand>> {
    items
        .into_iter()
        .map(|item| operand(&item, depth))
        .collect()
}

fn operand(value: &Bound<PyAny>, depth: usize) -> PyResult<ir::Operand> {
    if let Ok(operand) = value.cast::<Operand>() {
        Ok(operand.get().0.clone())
    } else if let Ok(text) = value.extract::<String>() {
        parse(&text)
    } else if let Ok(integer) = value.extract::<i128>() {
        let unsigned = |_| u64::try_from(integer).map(Into::into).map_err(bad_value);
        i64::try_from(integer).map_or_else(unsigned, |signed| Ok(signed.into()))
    } else if let Ok(float) = value.extract::<f64>() {
        Ok(float.into())
    } else if let (Ok(vector), ..DEEPEST) = (value.cast::<PyTuple>(), depth) {
        operands(vector, depth + 1).map(ir::Operand::Vector)
    } else if let (Ok(address), ..DEEPEST) = (value.cast::<PyList>(), depth) {
        let parts = operands(address, depth + 1)?;
        let offset = match &parts[..] {
            [_] => Some(0),
            [_, ir::Operand::Immediate(offset)] => offset.integer(),
            _ => None,
        };
        Ok(offset.map_or_else(
            || ir::Operand::Tuple(parts.clone()),
            |offset| ir::Operand::address(&parts[0], offset),
        ))
    } else {
        Err(PyTypeError::new_err(format!(
            "{} is not an operand",
            value.get_type()
        )))
    }
}

fn guard(value: &Bound<PyAny>) -> PyResult<Guard> {
    let (predicate, negated) = match operand(value, 0)? {
        ir::Operand::Not(inner) => (inner.name().cloned(), true),
        other => (other.name().cloned(), false),
    };
    let predicate = predicate.ok_or_else(|| PyTypeError::new_err("a guard is a predicate"))?;
    Ok(Guard { predicate, negated })
}

/// Return the results or the arguments of a ``call``, which stand in parentheses.
#[pyfunction]
#[pyo3(signature = (*operands))]
fn arguments(operands: &Bound<PyTuple>) -> PyResult<Operand> {
    Ok(Operand(ir::Operand::List(self::operands(operands, 0)?)))
}

/// A kernel, or with ``kernel=False`` a device function, for ``Module.add``.
#[pyclass(module = "gpuasm.ptx")]
pub struct Function {
    builder: build::FunctionBuilder<'static>,
    name: String,
}

impl Function {
    /// Has `add` add the instruction, under its guard.
    fn instruction<T>(
        &mut self,
        mnemonic: &str,
        more: &Bound<PyTuple>,
        when: Option<&Bound<PyAny>>,
        add: impl FnOnce(&mut build::FunctionBuilder, Instruction) -> T,
    ) -> PyResult<T> {
        let mut instruction: Instruction = parse(mnemonic)?;
        instruction.operands.extend(operands(more, 0)?);
        Ok(
            match when.map(guard).transpose()?.or(instruction.guard.take()) {
                Some(guard) => self
                    .builder
                    .when(guard, |builder| add(builder, instruction)),
                None => add(&mut self.builder, instruction),
            },
        )
    }
}

#[pymethods]
impl Function {
    #[new]
    #[pyo3(signature = (name, *, kernel = true))]
    fn new(name: String, kernel: bool) -> Self {
        let builder = match kernel {
            true => build::FunctionBuilder::kernel(&name),
            false => build::FunctionBuilder::device_function(&name),
        };
        Self { builder, name }
    }

    /// Return a new register that can hold a type, such as ``"f32"``.
    fn register(&mut self, r#type: &str) -> PyResult<Operand> {
        Ok(Operand(self.builder.register(type_named(r#type)?).into()))
    }

    /// Add a scalar parameter, and return a register that it is loaded into.
    fn parameter(&mut self, r#type: &str, name: &str) -> PyResult<Operand> {
        Ok(Operand(
            self.builder.parameter(type_named(r#type)?, name).into(),
        ))
    }

    /// Add any parameter, such as ``".param .align 8 .b8 record[24]"``, and return its name.
    fn declare_parameter(&mut self, declaration: &str) -> PyResult<Operand> {
        Ok(Operand(self.builder.declare_parameter(parse(declaration)?)))
    }

    /// Add a result of a device function, and return its name.
    fn declare_result(&mut self, declaration: &str) -> PyResult<Operand> {
        Ok(Operand(self.builder.declare_result(parse(declaration)?)))
    }

    /// Declare a variable, such as ``".shared .align 16 .b8 tile[1024]"``, and return its name.
    fn variable(&mut self, declaration: &str) -> PyResult<Operand> {
        Ok(Operand(self.builder.variable(parse(declaration)?)))
    }

    /// Add a directive, such as ``".maxntid 256"``.
    fn directive(&mut self, directive: &str) -> PyResult<()> {
        self.builder.signature().directives.push(parse(directive)?);
        Ok(())
    }

    /// Add an instruction, such as ``"st.global.f32"``, with all its operands. ``when`` is its guard.
    #[pyo3(signature = (mnemonic, *operands, when = None))]
    fn emit(
        &mut self,
        mnemonic: &str,
        operands: &Bound<PyTuple>,
        when: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        self.instruction(mnemonic, operands, when, |builder, it| {
            builder.emit(it.opcode, it.modifiers, it.operands)
        })
    }

    /// Add an instruction with one result, and return the new register that it goes to.
    #[pyo3(signature = (mnemonic, *sources, when = None))]
    fn compute(
        &mut self,
        mnemonic: &str,
        sources: &Bound<PyTuple>,
        when: Option<&Bound<PyAny>>,
    ) -> PyResult<Operand> {
        self.instruction(mnemonic, sources, when, |builder, it| {
            Operand(builder.compute(it.opcode, it.modifiers, it.operands).into())
        })
    }

    /// Return a label, to branch to and to ``place``.
    fn label(&mut self) -> Operand {
        Operand((&self.builder.label()).into())
    }

    /// Put a label before the next instruction.
    fn place(&mut self, label: &Operand) -> PyResult<()> {
        let ir::Operand::Symbol(name) = label.0.clone() else {
            return Err(PyTypeError::new_err("only a label can be placed"));
        };
        self.builder.place(&Label {
            name,
            position: Default::default(),
        });
        Ok(())
    }

    /// Start a nested scope, as the ``.param`` variables of a call need.
    fn open_scope(&mut self) {
        self.builder.open_scope();
    }

    /// End the innermost scope.
    fn close_scope(&mut self) {
        self.builder.close_scope();
    }

    /// Add a comment.
    fn comment(&mut self, text: &str) {
        self.builder.comment(text);
    }

    fn __repr__(&self) -> String {
        format!("<ptx.Function {}>", self.name.escape_debug())
    }
}

/// A module for a version such as ``"8.0"`` and a target such as ``"sm_80"``.
#[pyclass(module = "gpuasm.ptx")]
pub struct Module {
    builder: build::ModuleBuilder,
    heading: String,
}

#[pymethods]
impl Module {
    #[new]
    fn new(version: &str, arch: &str) -> PyResult<Self> {
        let unknown = || bad_value(format!("{arch:?} is not a target of PTX"));
        let target = Target::from_name(arch).ok_or_else(unknown)?;
        Ok(Self {
            builder: build::ModuleBuilder::new(version.parse().map_err(bad_value)?, target),
            heading: format!("{version} for {target}"),
        })
    }

    /// Declare a variable, such as ``".global .u32 counter = 0"``, and return its name.
    fn variable(&mut self, declaration: &str) -> PyResult<Operand> {
        Ok(Operand(self.builder.variable(parse(declaration)?)))
    }

    /// Add any other item, such as the declaration of an external function.
    fn item(&mut self, text: &str) -> PyResult<()> {
        self.builder.item(parse(text)?);
        Ok(())
    }

    /// Add a kernel or a device function as it is now, and return its name.
    fn add(&mut self, function: &Function) -> Operand {
        Operand(self.builder.add(function.builder.clone()))
    }

    /// Return the PTX. Unless ``check`` is false, what ptxas would refuse is a ``SourceError``.
    #[pyo3(signature = (*, check = true))]
    fn finish(&self, python: Python, check: bool) -> PyResult<String> {
        detached(python, || {
            let builder = self.builder.clone();
            let module = if check {
                builder.finish()?
            } else {
                builder.finish_unchecked()
            };
            Ok(module.to_string())
        })
    }

    fn __repr__(&self) -> String {
        format!("<ptx.Module {}>", self.heading)
    }
}
