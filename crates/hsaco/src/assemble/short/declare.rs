//! The declarations of a kernel: registers, parameters, memory and launch bounds.

use gpuasm_amdgpu::{File, NamedRegister};
use gpuasm_syntax::arguments::{Arguments, PARAMETER_TYPES, lookup};
use gpuasm_syntax::{Diagnostic, Result};

use super::Short;
use crate::assemble::Assembler;
use crate::frame::{MOST_WORK_ITEMS, Passing, parameter_unit};

/// The directives that stand only inside a kernel.
#[rustfmt::skip]
pub const DIRECTIVES: [&str; 18] = [
    ".param", ".implicit_params", ".shared", ".dynamic_shared", ".maxntid", ".reqntid", ".maxnreg", ".regcount",
    ".reg", ".reg64", ".reg128", ".ureg", ".ureg64", ".ureg128", ".areg", ".areg64", ".areg128", ".pred",
];

/// The file of each directive for registers, and the registers in one element. 0 is a lane mask.
const REGISTERS: &[((File, u8), &str)] = &[
    ((File::Vector, 1), ".reg"),
    ((File::Vector, 2), ".reg64"),
    ((File::Vector, 4), ".reg128"),
    ((File::Scalar, 1), ".ureg"),
    ((File::Scalar, 2), ".ureg64"),
    ((File::Scalar, 4), ".ureg128"),
    ((File::Accumulation, 1), ".areg"),
    ((File::Accumulation, 2), ".areg64"),
    ((File::Accumulation, 4), ".areg128"),
    ((File::Scalar, 0), ".pred"),
];

/// The names that a declaration has made, each with its value.
type Numbers<'a> = Vec<(&'a str, u32)>;

impl<'a> Assembler<'a> {
    /// Returns `false` if the directive `kind`, written as `name`, is no declaration.
    pub(super) fn declaration(
        &mut self,
        short: &mut Short<'a>,
        kind: &str,
        name: &'a str,
        text: &'a str,
    ) -> Result<bool> {
        let arguments = &mut Arguments::new(text, self.reader.scope());
        let mut numbers = Numbers::new();
        match kind {
            ".param" => numbers.push(short.parameter(arguments)?),
            ".implicit_params" if self.version < 5 => {
                return Err(Diagnostic::error(
                    name,
                    "this needs code object version 5 or later",
                ));
            }
            ".implicit_params" => {
                let unit = parameter_unit(short.target());
                let added = short.frame.add_implicit_parameters();
                let added = added.map_err(|message| Diagnostic::error(name, message))?;
                let reachable = added.iter().filter(|added| added.offset % unit == 0);
                numbers.extend(
                    reachable
                        .map(|added| (self.reader.derive(&added.name, name), added.offset / unit)),
                );
            }
            ".shared" | ".dynamic_shared" | ".local" => {
                numbers.extend(short.memory(kind, arguments)?)
            }
            ".maxntid" | ".reqntid" => short.bounds(kind == ".reqntid", arguments)?,
            ".maxnreg" => {
                short.frame.most_registers = Some(arguments.within(1..=256, "the limit")? as u16)
            }
            ".regcount" => {
                short.frame.least_registers = arguments.within(1..=1024, "the count")? as u16
            }
            _ => match lookup(REGISTERS, kind) {
                Some(class) => short.registers(class, arguments)?,
                None => return Ok(false),
            },
        }
        arguments.cursor.end()?;
        for (name, value) in numbers {
            let refusal = short.names.refusal(short.target(), name);
            refusal.map_or(Ok(()), |message| Err(Diagnostic::error(name, message)))?;
            self.reader
                .symbols_mut()
                .define_scoped_number(name, value.into())?;
            short.names.reserve(name);
        }
        Ok(true)
    }
}

/// Takes `[COUNT]`, if that is next.
fn elements(arguments: &mut Arguments) -> Result<Option<u32>> {
    if !arguments.cursor.eat(b'[') {
        return Ok(None);
    }
    let count = arguments.within(1..=1 << 20, "the number of elements")?;
    arguments.cursor.expect(b']').map(|()| Some(count))
}

impl<'a> Short<'a> {
    /// `NAME, NAME[COUNT], ...`
    fn registers(
        &mut self,
        (file, element): (File, u8),
        arguments: &mut Arguments<'_, 'a>,
    ) -> Result<()> {
        loop {
            let name = arguments.cursor.name()?;
            if !gpuasm_amdgpu::is_plain_name(name) {
                return Err(Diagnostic::error(
                    name,
                    "the name of a register is letters, digits, `_` and `$`",
                ));
            }
            let register = NamedRegister {
                file,
                element: if element == 0 {
                    self.target().wave_size() as u8 / 32
                } else {
                    element
                },
                elements: elements(arguments)?.map(|count| count.min(u16::MAX.into()) as u16),
                first: None,
            };
            self.declare(name, name, register)?;
            if !arguments.cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    /// `TYPE NAME[COUNT], align=`
    fn parameter(&mut self, arguments: &mut Arguments<'_, 'a>) -> Result<(&'a str, u32)> {
        let types = [PARAMETER_TYPES, &[(0, "ptr")]].concat();
        let (element, passing) = match arguments.keyword(&types, "a parameter type")? {
            0 => (8, Passing::Pointer),
            size => (size, Passing::Value),
        };
        let (name, count) = (arguments.cursor.name()?, elements(arguments)?);
        let [align] = arguments.options(["align"])?;
        let (size, align) = (
            element * count.unwrap_or(1),
            align.alignment()?.unwrap_or(element),
        );
        let passing = if count.is_some() {
            Passing::Value
        } else {
            passing
        };
        let offset = self
            .frame
            .add_parameter(self.target(), name, size, align, passing);
        let offset = offset.map_err(|message| Diagnostic::error(name, message))?;
        Ok((name, offset / parameter_unit(self.target())))
    }

    /// `NAME, SIZE, align=`. Dynamic shared memory has no size, and other memory may have no name.
    fn memory(
        &mut self,
        kind: &str,
        arguments: &mut Arguments<'_, 'a>,
    ) -> Result<Option<(&'a str, u32)>> {
        let (text, mut ahead) = (arguments.cursor.rest(), arguments.cursor);
        let is_dynamic = kind == ".dynamic_shared";
        let has_name = is_dynamic
            || ahead.name().is_ok() && ahead.eat(b',') && !ahead.argument().contains('=');
        let name = has_name.then(|| arguments.cursor.name()).transpose()?;
        let size = match (is_dynamic, has_name) {
            (true, _) => None,
            (false, true) => Some(arguments.comma()?.number()?),
            (false, false) => Some(arguments.number()?),
        };
        let [align] = arguments.options(["align"])?;
        let (target, align) = (
            self.target(),
            align
                .alignment()?
                .unwrap_or(if is_dynamic { 16 } else { 4 }),
        );
        let offset = match kind {
            ".local" => self.frame.add_local(target, size.unwrap_or(0), align),
            _ => self.frame.add_shared(target, size, align),
        };
        let offset = offset.map_err(|message| Diagnostic::error(text, message))?;
        Ok(name.map(|name| (name, offset)))
    }

    /// `X, Y, Z`, of which those left out are 1.
    fn bounds(&mut self, is_required: bool, arguments: &mut Arguments<'_, 'a>) -> Result<()> {
        let (text, mut size) = (arguments.cursor.rest(), [1; 3]);
        for (index, extent) in size.iter_mut().enumerate() {
            if index == 0 || arguments.cursor.eat(b',') {
                *extent = arguments.within(1..=MOST_WORK_ITEMS, "a work-group's extent")?;
            }
        }
        if size.iter().product::<u32>() > MOST_WORK_ITEMS {
            return Err(Diagnostic::error(
                text,
                format!("a work-group has at most {MOST_WORK_ITEMS} work-items"),
            ));
        }
        if self.frame.work_items().is_some() {
            return Err(Diagnostic::error(
                text,
                "the kernel already has a `.maxntid` or a `.reqntid`",
            ));
        }
        match is_required {
            true => self.frame.required_size = Some(size),
            false => self.frame.most_work_items = Some(size.iter().product()),
        }
        Ok(())
    }
}
