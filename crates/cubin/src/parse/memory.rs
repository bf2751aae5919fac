//! The declarations of a function's parameters, shared memory and stack.

use gpuasm_syntax::{Diagnostic, Result};

use super::arguments::{Arguments, PARAMETER_TYPES};
use super::declarations::{Declared, Draft};
use crate::Memory;
use crate::format::launch;

impl<'a> Draft<'a> {
    /// `.param TYPE NAME[COUNT], align=, offset=, flags=`
    pub fn parameter(&mut self, arguments: &mut Arguments<'_, 'a>) -> Result<()> {
        let element = arguments.keyword(PARAMETER_TYPES, "a parameter type")?;
        let name = arguments.cursor.name()?;
        let mut size = element;
        if arguments.cursor.eat(b'[') {
            size *= arguments.within(0..=launch::MAX_PARAMETER_BYTES, "the number of elements")?;
            arguments.cursor.expect(b']')?;
        }
        let [align, offset, flags] = arguments.options(["align", "offset", "flags"])?;
        let index = self.function.add_parameter(
            self.target,
            name,
            size,
            align.alignment()?.unwrap_or(element),
        );
        let parameter = &mut self.function.parameters[index];
        parameter.offset = offset.get()?.unwrap_or(parameter.offset);
        parameter.flags = flags.value()?;
        let limit = launch::max_parameter_bytes(self.target.sm());
        if parameter.offset.saturating_add(size) > limit {
            self.function.parameters.pop();
            return Err(Diagnostic::error(
                name,
                format!("the parameters pass the limit of {limit} bytes"),
            ));
        }
        self.declare(name, Declared::Parameter(index))
    }

    /// `.shared NAME, SIZE, align=` and `.local NAME, SIZE, align=`. With no name they state the
    /// size of all that has none.
    pub fn memory(&mut self, is_shared: bool, arguments: &mut Arguments<'_, 'a>) -> Result<()> {
        let mut ahead = arguments.cursor;
        let name = ahead
            .name()
            .ok()
            .filter(|_| ahead.eat(b',') && !ahead.argument().contains('='));
        if name.is_some() {
            arguments.cursor.name()?;
            arguments.comma()?;
        }
        let written = arguments.cursor.rest();
        let size: u32 = arguments.number()?;
        let [align] = arguments.options(["align"])?;
        let Some(name) = name else {
            if self.names.values().any(|meaning| {
                matches!(
                    (meaning, is_shared),
                    (Declared::Shared(_), true) | (Declared::Local(_), false)
                )
            }) {
                return Err(Diagnostic::error(
                    written,
                    "memory with no name must be declared before the variables in it",
                ));
            }
            match is_shared {
                true => {
                    self.function.shared = Some(Memory {
                        size,
                        align: align.get()?.unwrap_or(4),
                    })
                }
                false => self.function.local = size,
            }
            return Ok(());
        };
        let align = align.alignment()?.unwrap_or(4);
        let too_large = || Diagnostic::error(written, "this passes the limit of 8 MiB");
        if is_shared && !self.function.is_kernel {
            Err(
                Diagnostic::error(name, "only a kernel can have shared variables")
                    .with_help("pass their address to a device function"),
            )
        } else if is_shared {
            self.start_shared_memory();
            let start = self
                .function
                .add_shared(self.target, size, align)
                .ok_or_else(too_large)?;
            self.declare(name, Declared::Shared(start))
        } else if align > launch::STACK_ALIGNMENT {
            Err(Diagnostic::error(
                name,
                "a local variable can be aligned to 16 bytes at most",
            ))
        } else {
            let start = self.function.add_local(size, align).ok_or_else(too_large)?;
            self.declare(name, Declared::Local(start))
        }
    }

    /// In a relocatable file the linker makes room for the driver's share.
    pub fn start_shared_memory(&mut self) -> &mut Memory {
        let size = if self.relocatable {
            0
        } else {
            launch::reserved_shared(self.target.sm())
        };
        self.function
            .shared
            .get_or_insert(Memory { size, align: 1 })
    }
}
