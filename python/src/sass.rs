//! The builder of SASS kernels.

use gpuasm::cubin::build::{self, Decorate, Keyword, Modifier, Operate, Operation};
use gpuasm::cubin::build::{Barrier, Pred, Reg, UPred, UReg};
use gpuasm::cubin::{Attribute, Label, Program, Target, attribute};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::errors::{bad_value, detached, unbuildable};

/// Builds NVIDIA kernels, instruction by instruction.
///
/// An operand is an ``Operand``, a number, the vendor's text for it, or a list of the terms of an
/// address. Registers are allocated and control codes computed when the cubin is made.
#[pymodule(module = "gpuasm")]
pub mod sass {
    #[pymodule_export]
    use super::{Builder, Operand, address, bits, link};
}

#[derive(Clone)]
enum Kind {
    General(Reg),
    Uniform(UReg),
    Predicate(Pred),
    Parameter(build::Param),
    Label(Label),
    Other(build::Operand),
}

/// A register, a parameter, a label or any other operand. ``-x``, ``abs(x)`` and ``~x`` add signs.
#[pyclass(module = "gpuasm.sass", frozen, from_py_object)]
#[derive(Clone)]
pub struct Operand {
    kind: Kind,
    text: String,
}

#[derive(FromPyObject)]
enum Term {
    Operand(Operand),
    Integer(i64),
    Float(f64),
    Text(String),
}

#[derive(FromPyObject)]
enum Argument {
    Term(Term),
    Address(Vec<Term>),
}

impl Argument {
    fn operand(self) -> PyResult<build::Operand> {
        match self {
            Self::Term(term) => term.operand(),
            Self::Address(terms) => sum(terms).map(Into::into),
        }
    }
}

impl Term {
    fn operand(self) -> PyResult<build::Operand> {
        Ok(match self {
            Self::Operand(operand) => operand.built(),
            Self::Integer(value) => value.into(),
            Self::Float(value) => value.into(),
            Self::Text(text) => text.parse().map_err(unbuildable)?,
        })
    }
}

fn sum(terms: Vec<Term>) -> PyResult<build::Address> {
    let mut terms = terms.into_iter().map(Term::operand);
    let base = terms
        .next()
        .ok_or_else(|| unbuildable("an address needs a term"))??;
    terms.try_fold(build::at(base), |sum, term| Ok(sum + term?))
}

impl Operand {
    fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
        }
    }

    fn other(operand: impl Into<build::Operand>, text: impl Into<String>) -> Self {
        Self::new(Kind::Other(operand.into()), text)
    }

    fn built(&self) -> build::Operand {
        match self.kind {
            Kind::General(register) => register.into(),
            Kind::Uniform(register) => register.into(),
            Kind::Predicate(register) => register.into(),
            Kind::Parameter(parameter) => parameter.into(),
            Kind::Label(label) => label.into(),
            Kind::Other(ref operand) => operand.clone(),
        }
    }
}

#[pymethods]
impl Operand {
    /// Return it with a modifier: ``p.dot("64")``, ``x.dot("H0_H0")``.
    fn dot(&self, modifier: &str) -> PyResult<Self> {
        let unknown = || unbuildable(format!("no target has the modifier `.{modifier}`"));
        let dotted = self
            .built()
            .dot(Modifier::named(modifier).ok_or_else(unknown)?);
        Ok(Self::other(dotted, format!("{}.{modifier}", self.text)))
    }

    /// Return the slot so many bytes further into a parameter.
    fn offset(&self, bytes: u32) -> PyResult<Self> {
        let Kind::Parameter(parameter) = self.kind else {
            return Err(PyTypeError::new_err("only a parameter has an offset"));
        };
        let text = format!("{}+{bytes}", self.text);
        Ok(Self::new(Kind::Parameter(parameter.offset(bytes)), text))
    }

    fn __getitem__(&self, part: u8) -> PyResult<Self> {
        let kind = match self.kind {
            Kind::General(register) => Kind::General(register.part(part)),
            Kind::Uniform(register) => Kind::Uniform(register.part(part)),
            Kind::Predicate(register) => Kind::Predicate(register.part(part)),
            _ => return Err(PyTypeError::new_err("only a register has parts")),
        };
        Ok(Self::new(kind, format!("{}[{part}]", self.text)))
    }

    fn __neg__(&self) -> Self {
        Self::other(-self.built(), format!("-{}", self.text))
    }

    fn __invert__(&self) -> Self {
        Self::other(!self.built(), format!("~{}", self.text))
    }

    fn __abs__(&self) -> Self {
        Self::other(self.built().magnitude(), format!("|{}|", self.text))
    }

    fn __repr__(&self) -> String {
        format!("<Operand {}>", self.text)
    }
}

/// Return an immediate with exactly these bits, such as a NaN or a float for ``MOV``.
#[pyfunction]
fn bits(value: u64) -> Operand {
    Operand::other(build::Bits(value), format!("{value:#x}"))
}

/// Return ``space[terms]`` or ``space[index][terms]``, as in ``c[0x3][i+0x8]`` or ``desc[u][p.64]``.
#[pyfunction]
#[pyo3(signature = (space, terms, *, index = None))]
fn address(space: &str, terms: Vec<Term>, index: Option<Term>) -> PyResult<Operand> {
    let unknown = || unbuildable(format!("no target has `{space}[...]`"));
    let (word, terms) = (Keyword::named(space).ok_or_else(unknown)?, sum(terms)?);
    let address = match index {
        Some(index) => terms.indexed(word, index.operand()?),
        None => terms.within(word),
    };
    Ok(Operand::other(address, format!("{space}[...]")))
}

/// One kernel. The keywords are its ``.maxntid``, ``.reqntid`` and ``.maxnreg``.
#[pyclass(module = "gpuasm.sass")]
pub struct Builder {
    builder: build::Builder,
    target: Target,
    name: String,
}

#[pymethods]
impl Builder {
    #[new]
    #[pyo3(signature = (arch, name, *, max_threads = None, required_threads = None, max_registers = None))]
    fn new(
        arch: &str,
        name: String,
        max_threads: Option<u32>,
        required_threads: Option<[u32; 3]>,
        max_registers: Option<u32>,
    ) -> PyResult<Self> {
        let target = arch.parse().map_err(bad_value)?;
        let mut builder = build::Builder::kernel(target, &name);
        let attributes = [
            max_threads.map(|count| Attribute::new(attribute::MAX_THREADS, [count, 1, 1])),
            required_threads.map(|size| Attribute::new(attribute::REQNTID, size)),
            max_registers.map(|count| Attribute::new(attribute::MAXREG_COUNT, [count])),
        ];
        builder
            .function()
            .attributes
            .extend(attributes.into_iter().flatten());
        Ok(Self {
            builder,
            target,
            name,
        })
    }

    /// Append a parameter of ``size`` bytes, aligned to its size unless ``align`` is given.
    #[pyo3(signature = (name, size, align = None))]
    fn param(&mut self, name: &str, size: u32, align: Option<u32>) -> Operand {
        let parameter = self.builder.param(name, size, align.unwrap_or(size));
        Operand::new(Kind::Parameter(parameter), name)
    }

    /// Return a register, or ``count`` in a row. ``x[1]`` is the second.
    #[pyo3(signature = (name, count = 1))]
    fn register(&mut self, name: &str, count: u8) -> Operand {
        Operand::new(Kind::General(self.builder.registers(name, count)), name)
    }

    /// Return a uniform register, or ``count`` in a row.
    #[pyo3(signature = (name, count = 1))]
    fn uniform(&mut self, name: &str, count: u8) -> Operand {
        Operand::new(Kind::Uniform(self.builder.registers(name, count)), name)
    }

    /// Return a predicate, or ``count`` of them.
    #[pyo3(signature = (name, count = 1))]
    fn predicate(&mut self, name: &str, count: u8) -> Operand {
        Operand::new(Kind::Predicate(self.builder.registers(name, count)), name)
    }

    /// Return a uniform predicate.
    fn uniform_predicate(&mut self, name: &str) -> Operand {
        Operand::other(self.builder.register::<UPred>(name), name)
    }

    /// Return a convergence barrier.
    fn barrier(&mut self, name: &str) -> Operand {
        Operand::other(self.builder.register::<Barrier>(name), name)
    }

    /// Reserve static shared memory, and return its address.
    #[pyo3(signature = (size, align = 16))]
    fn shared(&mut self, size: u32, align: u32) -> PyResult<u32> {
        let address = self.builder.shared(size, align);
        address.ok_or_else(|| unbuildable("this does not fit into shared memory"))
    }

    /// Reserve local memory, and return its distance from the stack pointer, R1.
    #[pyo3(signature = (size, align = 16))]
    fn local(&mut self, size: u32, align: u32) -> PyResult<u32> {
        let offset = self.builder.local(size, align);
        offset.ok_or_else(|| unbuildable("this does not fit into local memory"))
    }

    /// Return a label, to branch to and to ``place``.
    fn label(&mut self) -> Operand {
        Operand::new(Kind::Label(self.builder.label()), "label")
    }

    /// Put a label before the next instruction.
    fn place(&mut self, label: &Operand) -> PyResult<()> {
        let Kind::Label(label) = label.kind else {
            return Err(PyTypeError::new_err("only a label can be placed"));
        };
        self.builder.place(label);
        Ok(())
    }

    /// Add an instruction, such as ``"LDG.E.64"``, perhaps after a control code.
    ///
    /// ``when`` is its guard. After a ``BuildError`` the kernel is as it was.
    #[pyo3(signature = (operation, *operands, when = None))]
    fn emit(
        &mut self,
        operation: &str,
        operands: Vec<Argument>,
        when: Option<Term>,
    ) -> PyResult<()> {
        let mut operation: Operation = operation.parse().map_err(unbuildable)?;
        if let Some(guard) = when {
            operation = operation.when(guard.operand()?);
        }
        let operands = operands.into_iter().map(Argument::operand);
        let operands = operands.collect::<PyResult<Vec<_>>>()?;
        self.builder.emit(operation, operands).map_err(unbuildable)
    }

    /// Return a cubin with this kernel alone.
    fn to_cubin(this: PyRef<Self>) -> PyResult<Vec<u8>> {
        link(this.py(), vec![this])
    }

    fn __repr__(&self) -> String {
        format!(
            "<sass.Builder {} for {}>",
            self.name.escape_debug(),
            self.target
        )
    }
}

/// Return one cubin with several kernels, which must be for one target.
#[pyfunction]
fn link(python: Python, kernels: Vec<PyRef<Builder>>) -> PyResult<Vec<u8>> {
    let first = kernels.first().map(|kernel| kernel.target);
    let target = first.filter(|&target| kernels.iter().all(|kernel| kernel.target == target));
    let mut program =
        Program::new(target.ok_or_else(|| bad_value("a cubin needs kernels for one target"))?);
    program
        .functions
        .extend(kernels.iter().map(|kernel| kernel.builder.clone().finish()));
    detached(python, || Ok(program.to_cubin()?))
}
