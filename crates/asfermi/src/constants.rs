//! The constant bank that `!Constant2` declares and `!Constant` fills.

use gpuasm_cubin::{Space, Variable};
use gpuasm_syntax::{Diagnostic, Result, Span};

use crate::number;

/// The bank's bytes, and the names that some of them have.
pub struct Constants<'t> {
    pub bytes: Vec<u8>,
    pub names: Vec<(usize, &'t str)>,
    pub span: Span,
}

/// How the values of a `!Constant` are written.
#[derive(Clone, Copy)]
enum Kind {
    Int,
    Long,
    Float,
    Double,
    Mixed,
}

const KINDS: [(&str, Kind); 5] = [
    ("int", Kind::Int),
    ("long", Kind::Long),
    ("float", Kind::Float),
    ("double", Kind::Double),
    ("mixed", Kind::Mixed),
];

/// An open `!Constant`.
pub struct Block {
    kind: Kind,
    offset: usize,
    pub span: Span,
}

impl Block {
    pub fn new(kind: &str, offset: usize, span: Span) -> Result<Self> {
        let known = KINDS
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(kind));
        let &(_, kind) = known.ok_or_else(|| {
            Diagnostic::error(
                kind,
                "the types are `int`, `long`, `float`, `double` and `mixed`",
            )
        })?;
        Ok(Self { kind, offset, span })
    }

    /// Stores a line of values with commas between them. An empty one is zero, unless it is the last.
    pub fn fill(&mut self, line: &str, bank: &mut [u8]) -> Result<()> {
        for value in line
            .trim_end_matches(';')
            .split_terminator(',')
            .map(str::trim)
        {
            let size = if matches!(self.kind, Kind::Long | Kind::Double) {
                8
            } else {
                4
            };
            let bits = if value.is_empty() {
                0
            } else {
                self.bits(value)?
            };
            let declared = bank.len();
            let place = bank
                .get_mut(self.offset..self.offset + size)
                .ok_or_else(|| {
                    let message = format!("this lies past the {declared:#x} bytes of `!Constant2`");
                    Diagnostic::error(value, message)
                })?;
            place.copy_from_slice(&bits.to_le_bytes()[..size]);
            self.offset += size;
        }
        Ok(())
    }

    fn bits(&self, text: &str) -> Result<u64> {
        let integer =
            |bits| Ok(number::integer(text, bits)?.map(|(value, rest)| (value as u64, rest)));
        // C's suffix, as in `1.5f`.
        let float = || {
            number::float(
                text.strip_suffix(['f', 'F'])
                    .filter(|rest| !rest.ends_with(['n', 'N']))
                    .unwrap_or(text),
            )
        };
        let read: Result<_> = match self.kind {
            Kind::Int => integer(32),
            Kind::Long => integer(64),
            Kind::Float => float()
                .map(|(value, rest)| Ok((number::single(value, text)?.to_bits().into(), rest)))
                .transpose(),
            Kind::Double => Ok(float().map(|(value, rest)| (value.to_bits(), rest))),
            Kind::Mixed => Ok(number::read(text)?.map(|(value, rest)| (value.bits().into(), rest))),
        };
        match read? {
            Some((bits, "")) => Ok(bits),
            _ => Err(Diagnostic::error(
                text,
                format!("expected a value of type `{}`", KINDS[self.kind as usize].0),
            )),
        }
    }
}

impl Constants<'_> {
    /// One variable from the start, and one from each name on.
    pub fn into_variables(mut self) -> Vec<Variable> {
        self.names.sort_by_key(|&(offset, _)| offset);
        let is_start_named = matches!(self.names.first(), Some((0, _)));
        let unnamed = (!is_start_named).then_some((0, "constant2", self.span));
        let named = self
            .names
            .iter()
            .map(|&(offset, name)| (offset, name, name.into()));
        let mut starts = unnamed.into_iter().chain(named).peekable();
        let mut variables = Vec::new();
        while let Some((start, name, span)) = starts.next() {
            let end = starts.peek().map_or(self.bytes.len(), |&(next, ..)| next);
            variables.push(Variable {
                name: name.into(),
                space: Space::Constant,
                align: if start == 0 { 4 } else { 1 },
                bytes: Some(self.bytes[start..end].into()),
                relocations: Vec::new(),
                span,
            });
        }
        variables
    }
}
