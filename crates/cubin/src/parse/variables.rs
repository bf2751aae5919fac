//! `.variable` and `.extern`, and the data directives.

use gpuasm_syntax::data::{self, Fixup};
use gpuasm_syntax::limits::MAX_OUTPUT_BYTES;
use gpuasm_syntax::{Diagnostic, Result, Scope, Symbols, Term, unescape_name};

use super::arguments::Arguments;
use crate::format::relocation;
use crate::{Addend, Relocation, Space, SymbolRef, Variable};

/// Counts the data of many variables or sections, which together must fit the output.
#[derive(Default)]
pub struct Total(usize);

impl Total {
    /// Does what [`emit`] does, unless the data so far is past the limit.
    pub fn emit<'a>(
        &mut self,
        name: &'a str,
        text: &'a str,
        scope: Scope<'_, 'a>,
        out: &mut Vec<u8>,
        fixups: &mut Vec<Fixup<'a>>,
    ) -> Result<bool> {
        if self.0 <= MAX_OUTPUT_BYTES {
            let before = out.len();
            let known = emit(name, text, scope, out, fixups)?;
            self.0 += out.len() - before;
            if self.0 <= MAX_OUTPUT_BYTES {
                return Ok(known);
            }
        }
        Err(Diagnostic::error(
            name,
            "the output would pass the limit of 1 GiB",
        ))
    }
}

/// Carries out a directive that lays down data. Returns `false` if `name` is not one.
pub fn emit<'a>(
    name: &'a str,
    text: &'a str,
    scope: Scope<'_, 'a>,
    out: &mut Vec<u8>,
    fixups: &mut Vec<Fixup<'a>>,
) -> Result<bool> {
    if name.eq_ignore_ascii_case(".hex") {
        return hex(text, out).map(|()| true);
    }
    if let Some(alignment) = data::alignment(name, text, scope)? {
        alignment.pad(out);
        return Ok(true);
    }
    data::emit(name, text, scope, out, fixups)
}

fn hex(text: &str, out: &mut Vec<u8>) -> Result<()> {
    // Without branches, so that both loops work on many bytes at once.
    let is_digit =
        |byte: &u8| (byte.wrapping_sub(b'0') < 10) | ((byte | 0x20).wrapping_sub(b'a') < 6);
    let nibble = |digit: u8| (digit & 15) + 9 * (digit >> 6);
    let (pairs, odd) = text.as_bytes().as_chunks::<2>();
    if !odd.is_empty()
        || !text
            .as_bytes()
            .iter()
            .fold(true, |all, byte| all & is_digit(byte))
    {
        return Err(Diagnostic::error(
            text,
            "expected pairs of hexadecimal digits",
        ));
    }
    out.extend(
        pairs
            .iter()
            .map(|&[high, low]| nibble(high) << 4 | nibble(low)),
    );
    Ok(())
}

/// A variable whose addresses are not known yet.
pub struct VariableDraft<'a> {
    variable: Variable,
    fixups: Vec<Fixup<'a>>,
}

impl<'a> VariableDraft<'a> {
    /// `.variable NAME, SPACE, align=` if it `is_defined`, else `.extern NAME, SPACE`.
    pub fn new(arguments: &mut Arguments<'_, 'a>, is_defined: bool) -> Result<Self> {
        let span = arguments.cursor.token().into();
        let name = arguments.name()?;
        let space = match is_defined {
            true => arguments
                .comma()?
                .keyword(&Space::NAMES[..2], "a space that a variable can be in")?,
            false if arguments.cursor.is_empty() => Space::Code,
            false => arguments.comma()?.keyword(Space::NAMES, "a space")?,
        };
        let [align] = arguments.options(["align"])?;
        let variable = Variable {
            name,
            space,
            align: align.alignment()?.unwrap_or(8),
            bytes: is_defined.then(Vec::new),
            relocations: Vec::new(),
            span,
        };
        Ok(VariableDraft {
            variable,
            fixups: Vec::new(),
        })
    }

    pub fn directive(
        &mut self,
        name: &'a str,
        text: &'a str,
        scope: Scope<'_, 'a>,
        total: &mut Total,
    ) -> Result<bool> {
        total.emit(
            name,
            text,
            scope,
            self.variable.bytes.get_or_insert_default(),
            &mut self.fixups,
        )
    }

    pub fn finish(mut self, symbols: &Symbols<'a>, address_bits: u32) -> Result<Variable> {
        let (kind, directive) = match address_bits {
            32 => (relocation::ABS32, ".long"),
            _ => (relocation::ABS64, ".quad"),
        };
        for fixup in self.fixups {
            let scope = symbols.at(fixup.moment);
            let value = scope.evaluate(fixup.expression)?;
            match (value.constant(), value.symbol, value.minus, value.modifier) {
                (Some(number), ..) => {
                    fixup.store(number, self.variable.bytes.get_or_insert_default())?
                }
                (_, Some(Term::Undefined(name)), None, None)
                    if fixup.size as u32 * 8 == address_bits =>
                {
                    self.variable.relocations.push(Relocation {
                        kind,
                        offset: fixup.offset as u32,
                        symbol: SymbolRef::Name(unescape_name(name).into()),
                        addend: Some(Addend::Number(value.number)),
                    })
                }
                _ => {
                    return Err(scope
                        .not_constant(value, fixup.expression)
                        .with_help(format!(
                            "the address of a variable or a function needs `{directive}`"
                        )));
                }
            }
        }
        Ok(self.variable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_nothing_more_is_laid_down() {
        let (mut total, symbols) = (Total(MAX_OUTPUT_BYTES - 4), Symbols::default());
        let mut zeros = || {
            let (mut out, scope) = (Vec::new(), symbols.at(symbols.moment()));
            let outcome = total.emit(".zero", "4", scope, &mut out, &mut Vec::new());
            (outcome.is_ok(), out.len())
        };
        assert_eq!(
            [zeros(), zeros(), zeros()],
            [(true, 4), (false, 4), (false, 0)]
        );
    }
}
