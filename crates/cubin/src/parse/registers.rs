//! Named registers: their declarations, and the names of their parts.

use gpuasm_sass::{File, Instruction};
use gpuasm_sass_hazards::{Binding, NamedRegister, Place};
use gpuasm_syntax::{Cursor, Diagnostic, Result, Scope};

use super::arguments::{Arguments, register_part};
use super::declarations::{Declared, Draft};
use crate::Function;

/// Each directive's file, and the registers in one of its elements.
pub const DIRECTIVES: &[((File, u8), &str)] = &[
    ((File::General, 1), ".reg"),
    ((File::General, 2), ".reg64"),
    ((File::General, 4), ".reg128"),
    ((File::Uniform, 1), ".ureg"),
    ((File::Uniform, 2), ".ureg64"),
    ((File::Uniform, 4), ".ureg128"),
    ((File::Predicate, 1), ".pred"),
    ((File::UniformPredicate, 1), ".upred"),
    ((File::Barrier, 1), ".barrier"),
];

impl<'a> Draft<'a> {
    /// `NAME, NAME[COUNT], ...` after one of the [`DIRECTIVES`].
    pub fn registers(
        &mut self,
        (file, element): (File, u8),
        arguments: &mut Arguments<'_, 'a>,
    ) -> Result<()> {
        loop {
            let name = arguments.cursor.name()?;
            if name.contains('.') {
                return Err(Diagnostic::error(
                    name,
                    "the name of a register cannot have a dot",
                ));
            }
            let mut count = element;
            if arguments.cursor.eat(b'[') {
                count *= arguments
                    .within(1..=(u8::MAX / element).into(), "the number of elements")?
                    as u8;
                arguments.cursor.expect(b']')?;
            }
            self.declare(
                name,
                Declared::Register {
                    index: self.function.named.len() as u32,
                    element,
                },
            )?;
            self.function.named.push(NamedRegister {
                name: name.into(),
                file,
                count,
            });
            if !arguments.cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    /// The register and the part of it that `text` is: `name`, `name[index]`, or either with a
    /// part such as `.hi`. `None` if it is something else.
    pub fn register_part(&self, text: &'a str, scope: Scope<'_, 'a>) -> Result<Option<(u32, u8)>> {
        let (name, mut rest) = text.split_at(
            text.bytes()
                .position(|byte| matches!(byte, b'.' | b'['))
                .unwrap_or(text.len()),
        );
        let Some(&Declared::Register { index, element }) = self.names.get(name) else {
            return Ok(None);
        };
        let mut part = 0;
        if let Some(inside) = rest.strip_prefix('[') {
            let mut arguments = Arguments {
                cursor: Cursor::new(inside),
                scope,
            };
            let elements = self.function.named[index as usize].count / element;
            part = element
                * arguments.within(
                    0..=u32::from(elements) - 1,
                    format_args!("an index of `{name}`"),
                )? as u8;
            arguments.cursor.expect(b']')?;
            rest = arguments.cursor.rest();
        }
        let within = if rest.is_empty() {
            Some(0)
        } else {
            rest.strip_prefix('.')
                .and_then(|word| register_part(element, word))
        };
        Ok(within.map(|within| (index, part + within)))
    }
}

/// Refuses an operand that reaches past the end of its named register.
pub fn require_room(
    function: &Function,
    instruction: &Instruction,
    binding: Binding,
    text: &str,
) -> Result<()> {
    let named = &function.named[binding.register as usize];
    let used = instruction
        .registers()
        .find(|used| Place::Operand(used.position) == binding.place);
    let (needed, left) = (
        used.map_or(1, |used| used.count),
        named.count - binding.part,
    );
    if needed <= left {
        return Ok(());
    }
    let from = if binding.part > 0 {
        " from that part on"
    } else {
        ""
    };
    let message = format!(
        "this operand is {needed} registers wide, but `{}` has {left}{from}",
        named.name
    );
    Err(Diagnostic::error(text, message)
        .with_help("`.reg64` declares a pair, `.reg128` a quad, and `.reg NAME[N]` an array"))
}
