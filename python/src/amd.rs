//! The builder of AMD kernels.

use gpuasm::hsaco::build::{self, AReg, Decorate, Operate, Operation, Reg, UReg};
use gpuasm::hsaco::build::{Keyword, Modifier, Program, SettingValue, Symbolic, WithValue};
use gpuasm::hsaco::{Output, Target};
use pyo3::exceptions::{PyIndexError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PySlice};

use crate::errors::{bad_value, detached, unbuildable, warn};

/// Builds AMD kernels, instruction by instruction.
///
/// An operand is an ``Operand``, a number, LLVM's text for it such as ``"vcc"`` or ``"vmcnt(0)"``,
/// or a list of the registers of an image address. Registers are allocated, and waits and the
/// kernel's descriptor are supplied, when the code object is made.
#[pymodule(module = "gpuasm")]
pub mod amd {
    #[pymodule_export]
    use super::{Builder, Operand, a, bits, link, s, v};
    use super::{Kind, build};
    use pyo3::prelude::*;

    #[pymodule_init]
    fn given_registers(module: &Bound<PyModule>) -> PyResult<()> {
        let scalar = |register, name: &str| Operand::new(Kind::Scalar(register), name);
        let vector = |register| Operand::new(Kind::Vector(register), "WORKITEM_ID");
        let [x, y, z] = build::WORKGROUP_ID.map(|register| scalar(register, "WORKGROUP_ID"));
        module.add("WORKGROUP_ID", (x, y, z))?;
        let [x, y, z] = build::WORKITEM_ID.map(vector);
        module.add("WORKITEM_ID", (x, y, z))?;
        let others = [
            ("KERNARG", build::KERNARG),
            ("DISPATCH_PTR", build::DISPATCH_PTR),
            ("DISPATCH_ID", build::DISPATCH_ID),
            ("QUEUE_PTR", build::QUEUE_PTR),
            ("SCRATCH_BUFFER", build::SCRATCH_BUFFER),
        ];
        others
            .into_iter()
            .try_for_each(|(name, register)| module.add(name, scalar(register, name)))
    }
}

#[derive(Clone)]
enum Kind {
    Vector(Reg),
    Scalar(UReg),
    Accumulation(AReg),
    Parameter(build::Param),
    Label(build::Label),
    Other(build::Operand),
}

/// Registers, a parameter, a label or any other operand. ``-x`` and ``abs(x)`` add signs.
#[pyclass(module = "gpuasm.amd", frozen, from_py_object)]
#[derive(Clone)]
pub struct Operand {
    kind: Kind,
    text: String,
}

#[derive(FromPyObject)]
enum Argument {
    Operand(Operand),
    Integer(i64),
    Float(f64),
    Text(String),
    Address(Vec<Operand>),
}

/// What a keyword of `emit` may be set to.
#[derive(FromPyObject)]
enum Setting {
    Flag(bool),
    Number(i64),
    Text(String),
    Parameter(Operand),
    List(Vec<u32>),
}

impl Argument {
    fn operand(self) -> PyResult<build::Operand> {
        Ok(match self {
            Self::Operand(operand) => operand.built(),
            Self::Integer(value) => value.into(),
            Self::Float(value) => value.into(),
            Self::Text(text) => Keyword::named(&text).map_or(Symbolic(text).into(), Into::into),
            Self::Address(parts) => {
                let vector = |part: &Operand| match part.kind {
                    Kind::Vector(register) => Ok(register),
                    _ => Err(PyTypeError::new_err(
                        "an address is made of vector registers",
                    )),
                };
                build::address(&parts.iter().map(vector).collect::<PyResult<Vec<_>>>()?)
            }
        })
    }
}

fn operands(arguments: Vec<Argument>) -> PyResult<Vec<build::Operand>> {
    arguments.into_iter().map(Argument::operand).collect()
}

impl Operand {
    fn new(kind: Kind, text: impl Into<String>) -> Self {
        Self {
            kind,
            text: text.into(),
        }
    }

    fn changed(
        &self,
        change: fn(build::Operand) -> build::Operand,
        [open, close]: [&str; 2],
    ) -> Self {
        Self::new(
            Kind::Other(change(self.built())),
            [open, &self.text, close].concat(),
        )
    }

    fn built(&self) -> build::Operand {
        match self.kind {
            Kind::Vector(register) => register.into(),
            Kind::Scalar(register) => register.into(),
            Kind::Accumulation(register) => register.into(),
            Kind::Parameter(parameter) => parameter.into(),
            Kind::Label(label) => label.into(),
            Kind::Other(ref operand) => operand.clone(),
        }
    }

    fn parameter(&self) -> PyResult<build::Param> {
        match self.kind {
            Kind::Parameter(parameter) => Ok(parameter),
            _ => Err(PyTypeError::new_err("only a parameter has an offset")),
        }
    }
}

#[pymethods]
impl Operand {
    /// Its lower 16 bits: ``.l``.
    #[getter]
    fn low(&self) -> Self {
        self.changed(Decorate::low, ["", ".l"])
    }

    /// Its upper 16 bits: ``.h``.
    #[getter]
    fn high(&self) -> Self {
        self.changed(Decorate::high, ["", ".h"])
    }

    /// Return it in ``sext()``, for SDWA.
    fn sign_extended(&self) -> Self {
        self.changed(Decorate::sign_extended, ["sext(", ")"])
    }

    /// Return the place so many bytes further into a parameter.
    fn offset(&self, bytes: u32) -> PyResult<Self> {
        let further = Kind::Parameter(self.parameter()?.offset(bytes));
        Ok(Self::new(further, format!("{}+{bytes}", self.text)))
    }

    fn __getitem__(&self, index: &Bound<PyAny>) -> PyResult<Self> {
        let count = match self.kind {
            Kind::Vector(register) => register.count(),
            Kind::Scalar(register) => register.count(),
            Kind::Accumulation(register) => register.count(),
            _ => 0,
        };
        let (start, stop) = match index.cast::<PySlice>() {
            Ok(slice) => match slice.indices(count as isize)? {
                parts if parts.step == 1 => (parts.start, parts.stop),
                _ => return Err(bad_value("registers are taken in a row")),
            },
            Err(_) => index
                .extract()
                .map(|part: isize| (part, part.saturating_add(1)))?,
        };
        let parts = start as u16..stop as u16;
        let kind = match self.kind {
            _ if start < 0 || start >= stop || stop > count as isize => None,
            Kind::Vector(register) => Some(Kind::Vector(register.parts(parts))),
            Kind::Scalar(register) => Some(Kind::Scalar(register.parts(parts))),
            Kind::Accumulation(register) => Some(Kind::Accumulation(register.parts(parts))),
            _ => None,
        };
        let missing = || PyIndexError::new_err(format!("{} has no such registers", self.text));
        Ok(Self::new(
            kind.ok_or_else(missing)?,
            format!("{}[{start}:{stop}]", self.text),
        ))
    }

    fn __neg__(&self) -> Self {
        self.changed(std::ops::Neg::neg, ["-", ""])
    }

    fn __abs__(&self) -> Self {
        self.changed(Decorate::magnitude, ["|", "|"])
    }

    fn __repr__(&self) -> String {
        format!("<Operand {}>", self.text)
    }
}

/// Return ``count`` fixed vector registers from ``first`` on.
#[pyfunction]
#[pyo3(signature = (first, count = 1))]
fn v(first: u16, count: u16) -> Operand {
    Operand::new(
        Kind::Vector(Reg::fixed(first).parts(0..count)),
        format!("v{first}"),
    )
}

/// Return ``count`` fixed scalar registers from ``first`` on.
#[pyfunction]
#[pyo3(signature = (first, count = 1))]
fn s(first: u16, count: u16) -> Operand {
    Operand::new(
        Kind::Scalar(UReg::fixed(first).parts(0..count)),
        format!("s{first}"),
    )
}

/// Return ``count`` fixed accumulation registers from ``first`` on.
#[pyfunction]
#[pyo3(signature = (first, count = 1))]
fn a(first: u16, count: u16) -> Operand {
    Operand::new(
        Kind::Accumulation(AReg::fixed(first).parts(0..count)),
        format!("a{first}"),
    )
}

/// Return a constant with exactly these bits, such as a NaN or two halves.
#[pyfunction]
fn bits(value: u64) -> Operand {
    Operand::new(
        Kind::Other(build::Bits(value).into()),
        format!("{value:#x}"),
    )
}

/// One kernel. ``str`` gives its source. The last three keywords are its ``.maxntid``, ``.reqntid``
/// and ``.maxnreg``.
#[pyclass(module = "gpuasm.amd")]
pub struct Builder(build::Builder);

impl Builder {
    fn operation(&self, mnemonic: &str, modifiers: Option<&Bound<PyDict>>) -> PyResult<Operation> {
        let mut operation = Operation::from(self.0.mnemonic(mnemonic).map_err(unbuildable)?);
        for (name, value) in modifiers.into_iter().flatten() {
            let unknown = || unbuildable(format!("`{name}` is not a modifier"));
            let modifier = Modifier::named(&name.to_string()).ok_or_else(unknown)?;
            operation = match value.extract()? {
                Setting::Flag(false) => operation,
                Setting::Flag(true) => operation.with(modifier),
                Setting::Number(number) => operation.with(modifier.of(number)),
                Setting::Text(text) => operation.with(modifier.of(&*text)),
                Setting::Parameter(operand) => operation.with(modifier.of(operand.parameter()?)),
                Setting::List(list) => operation.with(modifier.of(SettingValue::List(list))),
            };
        }
        Ok(operation)
    }
}

#[pymethods]
impl Builder {
    #[new]
    #[pyo3(signature = (arch, name, *, wave_size = None, max_threads = None, required_threads = None, max_registers = None))]
    fn new(
        arch: &str,
        name: &str,
        wave_size: Option<u32>,
        max_threads: Option<u32>,
        required_threads: Option<[u32; 3]>,
        max_registers: Option<u16>,
    ) -> PyResult<Self> {
        let mut target: Target = arch.parse().map_err(bad_value)?;
        if let Some(lanes) = wave_size {
            let refused = || bad_value(format!("{arch} has no waves of {lanes}"));
            target = target.with_wave_size(lanes).ok_or_else(refused)?;
        }
        let mut builder = build::Builder::kernel(target, name);
        let function = builder.function();
        (function.max_work_items, function.required_size) = (max_threads, required_threads);
        function.max_registers = max_registers;
        Ok(Self(builder))
    }

    /// Append a parameter of ``size`` bytes, aligned to its size unless ``align`` is given.
    #[pyo3(signature = (name, size, align = None))]
    fn param(&mut self, name: &str, size: u32, align: Option<u32>) -> Operand {
        let parameter = self.0.param(name, size, align.unwrap_or(size));
        Operand::new(Kind::Parameter(parameter), name)
    }

    /// Append a parameter that points to global memory.
    fn pointer(&mut self, name: &str) -> Operand {
        Operand::new(Kind::Parameter(self.0.pointer(name)), name)
    }

    /// Return a parameter that the runtime fills in, such as ``hidden_block_count_x``.
    fn implicit_param(&mut self, name: &str) -> PyResult<Operand> {
        let unknown = || unbuildable(format!("`{name}` is not an implicit parameter"));
        let parameter = self.0.implicit_param(name).ok_or_else(unknown)?;
        Ok(Operand::new(Kind::Parameter(parameter), name))
    }

    /// Return a vector register, or ``count`` in a row. ``x[1]`` and ``x[2:4]`` are parts of those.
    #[pyo3(signature = (name, count = 1))]
    fn register(&mut self, name: &str, count: u16) -> Operand {
        Operand::new(Kind::Vector(self.0.registers(name, count)), name)
    }

    /// Return a scalar register, or ``count`` in a row.
    #[pyo3(signature = (name, count = 1))]
    fn uniform(&mut self, name: &str, count: u16) -> Operand {
        Operand::new(Kind::Scalar(self.0.registers(name, count)), name)
    }

    /// Return an accumulation register, or ``count`` in a row.
    #[pyo3(signature = (name, count = 1))]
    fn accumulation(&mut self, name: &str, count: u16) -> Operand {
        Operand::new(Kind::Accumulation(self.0.registers(name, count)), name)
    }

    /// Return scalar registers with a bit for each lane.
    fn lane_mask(&mut self, name: &str) -> Operand {
        Operand::new(Kind::Scalar(self.0.lane_mask(name)), name)
    }

    /// ``vcc``, or in a wave of 32 ``vcc_lo``.
    #[getter]
    fn vcc(&self) -> Operand {
        Operand::new(Kind::Other(self.0.vcc().into()), "vcc")
    }

    /// ``exec``, or in a wave of 32 ``exec_lo``.
    #[getter]
    fn exec(&self) -> Operand {
        Operand::new(Kind::Other(self.0.exec().into()), "exec")
    }

    /// Add the instructions that describe ``size`` bytes at ``base`` as a buffer, and return that.
    fn buffer(&mut self, name: &str, base: &Operand, size: Argument) -> PyResult<Operand> {
        let Kind::Scalar(base) = base.kind else {
            return Err(PyTypeError::new_err(
                "the base is a pair of scalar registers",
            ));
        };
        let buffer = self
            .0
            .buffer(name, base, size.operand()?)
            .map_err(unbuildable)?;
        Ok(Operand::new(Kind::Scalar(buffer), name))
    }

    /// Reserve LDS, and return its address.
    #[pyo3(signature = (size, align = 16))]
    fn shared(&mut self, size: u32, align: u32) -> PyResult<u32> {
        let address = self.0.shared(size, align);
        address.ok_or_else(|| unbuildable("this does not fit into LDS"))
    }

    /// Reserve scratch memory, and return its offset.
    #[pyo3(signature = (size, align = 16))]
    fn local(&mut self, size: u32, align: u32) -> PyResult<u32> {
        let offset = self.0.local(size, align);
        offset.ok_or_else(|| unbuildable("this does not fit into scratch memory"))
    }

    /// Return a label, to branch to and to ``place``.
    fn label(&mut self) -> Operand {
        Operand::new(Kind::Label(self.0.label()), "label")
    }

    /// Put a label before the next instruction.
    fn place(&mut self, label: &Operand) -> PyResult<()> {
        let Kind::Label(label) = label.kind else {
            return Err(PyTypeError::new_err("only a label can be placed"));
        };
        self.0.place(label);
        Ok(())
    }

    /// Add an instruction. Modifiers are keywords: ``offset=16``, ``glc=True``, ``op_sel=[0, 1]``.
    ///
    /// After a ``BuildError`` the kernel is as it was.
    #[pyo3(signature = (mnemonic, /, *operands, **modifiers))]
    fn emit(
        &mut self,
        mnemonic: &str,
        operands: Vec<Argument>,
        modifiers: Option<&Bound<PyDict>>,
    ) -> PyResult<()> {
        let operation = self.operation(mnemonic, modifiers)?;
        self.0
            .emit(operation, self::operands(operands)?)
            .map_err(unbuildable)
    }

    /// Add a ``v_dual`` pair, each half as its mnemonic and a list of its operands.
    fn emit_pair(
        &mut self,
        first: (String, Vec<Argument>),
        second: (String, Vec<Argument>),
    ) -> PyResult<()> {
        let first = (self.operation(&first.0, None)?, operands(first.1)?);
        let second = (self.operation(&second.0, None)?, operands(second.1)?);
        self.0.emit_pair(first, second).map_err(unbuildable)
    }

    /// Return a code object with this kernel alone.
    #[pyo3(signature = (*, insert_waits = true))]
    fn to_code_object(this: PyRef<Self>, insert_waits: bool) -> PyResult<Vec<u8>> {
        link(this.py(), vec![this], insert_waits)
    }

    fn __str__(&self) -> String {
        self.0.clone().into_program().to_string()
    }

    fn __repr__(&mut self) -> String {
        let function = self.0.function();
        format!(
            "<amd.Builder {} for {}>",
            function.name().escape_debug(),
            function.target()
        )
    }
}

/// Return one code object with several kernels, which must be for one target.
///
/// Hazards that are left are issued as ``GpuasmWarning``.
#[pyfunction]
#[pyo3(signature = (kernels, *, insert_waits = true))]
fn link(python: Python, kernels: Vec<PyRef<Builder>>, insert_waits: bool) -> PyResult<Vec<u8>> {
    let functions: Vec<_> = kernels
        .iter()
        .map(|kernel| kernel.0.clone().finish())
        .collect();
    let first = functions.first().map(build::Function::target);
    let target = first.filter(|first| {
        functions
            .iter()
            .all(|other| other.target().id() == first.id())
    });
    let mut program = Program::new(
        target.ok_or_else(|| bad_value("a code object needs kernels for one target"))?,
    );
    (program.functions, program.insert_waits) = (functions, insert_waits);
    let assembled = detached(python, || Ok(program.assemble(Output::Loadable)?))?;
    warn(python, &assembled.warnings).map(|()| assembled.bytes)
}
