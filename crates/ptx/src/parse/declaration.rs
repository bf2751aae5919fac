//! Variables, parameters and initializers.

use gpuasm_syntax::{Diagnostic, Result};

use super::cursor::{Cursor, starts_name};
use crate::ir::{
    Attribute, Declaration, Immediate, Initializer, Linkage, Name, Pointer, StateSpace,
    SymbolAddress, Type, Variable,
};

/// Whether a declaration of variables can start with this directive.
pub(super) fn starts_declaration(directive: &str) -> bool {
    StateSpace::from_name(directive).is_some() || ["align", "attribute"].contains(&directive)
}

impl Cursor<'_> {
    /// A declaration of variables, through its `;`.
    pub(super) fn declaration(&mut self, linkage: Option<Linkage>) -> Result<Declaration> {
        let mut declaration = self.declared_type(linkage)?;
        declaration.variables = self.commas(Self::variable)?;
        self.expect(b';')?;
        Ok(declaration)
    }

    /// One parameter of a function or prototype.
    pub(super) fn parameter(&mut self) -> Result<Declaration> {
        let mut declaration = self.declared_type(None)?;
        if self.eat_directive("ptr") || self.peek_directive() == "align" {
            declaration.pointer = Some(Pointer {
                space: self.directive(StateSpace::from_name),
                handle: self.directive(Type::from_name),
                align: self.alignment()?,
            });
        }
        let position = self.position();
        let name = if self.eat_word("_") {
            "_"
        } else {
            self.name()?
        };
        let dimensions = self.dimensions()?;
        declaration.variables = vec![Variable {
            dimensions,
            position,
            ..Variable::new(name)
        }];
        Ok(declaration)
    }

    /// All that stands before the names.
    fn declared_type(&mut self, linkage: Option<Linkage>) -> Result<Declaration> {
        let position = self.position();
        let (mut space, mut align, mut attributes) = (None, None, Vec::new());
        loop {
            match self.peek_directive() {
                "align" => align = align.max(self.alignment()?),
                "attribute" => attributes.extend(self.attributes()?),
                name if space.is_none() && starts_declaration(name) => {
                    space = self.directive(StateSpace::from_name);
                }
                _ => break,
            }
        }
        let space =
            space.ok_or_else(|| self.expected("a state space such as `.param` or `.reg`"))?;
        let vector =
            self.directive(|name| [("v2", 2), ("v4", 4)].into_iter().find(|(v, _)| *v == name));
        let Some(ty) = self.directive(Type::from_name) else {
            let types = Type::ALL.iter().map(|ty| ty.to_string());
            return Err(self.expected("a type").with_nearest(self.token(), types));
        };
        let vector = vector.map(|(_, length)| length);
        let (pointer, variables) = Default::default();
        Ok(Declaration {
            linkage,
            space,
            attributes,
            align,
            vector,
            ty,
            pointer,
            variables,
            position,
        })
    }

    fn alignment(&mut self) -> Result<Option<u64>> {
        self.eat_directive("align")
            .then(|| self.number())
            .transpose()
    }

    /// The items of `.attribute(...)`, if it comes next.
    pub(super) fn attributes(&mut self) -> Result<Vec<Attribute>> {
        if !self.eat_directive("attribute") {
            return Ok(Vec::new());
        }
        self.expect(b'(')?;
        let attributes = self.commas(|cursor| {
            if cursor.eat_directive("managed") {
                return Ok(Attribute::Managed);
            }
            if !cursor.eat_directive("unified") {
                return Err(cursor.expected("`.managed` or `.unified`"));
            }
            cursor.expect(b'(')?;
            let high = cursor.number()?;
            cursor.expect(b',')?;
            let low = cursor.number()?;
            cursor.expect(b')').map(|()| Attribute::Unified(high, low))
        })?;
        self.expect(b')').map(|()| attributes)
    }

    /// A name, and the N of the `<N>` after it.
    pub(super) fn counted_name(&mut self) -> Result<(Name, Option<u32>)> {
        let name = self.name()?.into();
        if !self.eat(b'<') {
            return Ok((name, None));
        }
        let count = self.number()?;
        self.expect(b'>').map(|()| (name, Some(count)))
    }

    fn variable(&mut self) -> Result<Variable> {
        if self.peek_directive() == "align" {
            return Err(self
                .expected("a name")
                .with_help("`.align` goes before the type"));
        }
        let position = self.position();
        let (name, count) = self.counted_name()?;
        let mut variable = Variable {
            count,
            position,
            ..Variable::new(name)
        };
        if count.is_none() {
            variable.dimensions = self.dimensions()?;
            variable.initializer = self.eat(b'=').then(|| self.initializer()).transpose()?;
        }
        Ok(variable)
    }

    fn dimensions(&mut self) -> Result<Vec<Option<u64>>> {
        let mut dimensions = Vec::new();
        while self.eat(b'[') {
            let is_open = dimensions.is_empty() && self.peek() == b']';
            dimensions.push(if is_open { None } else { Some(self.number()?) });
            self.expect(b']')?;
        }
        Ok(dimensions)
    }

    #[inline]
    fn initializer(&mut self) -> Result<Initializer> {
        match self.peek() {
            b'{' => self.nested(Self::braced_initializer),
            byte if starts_name(byte) && self.token() != "WARP_SZ" => {
                Ok(Initializer::Address(Box::new(self.symbol_address()?)))
            }
            _ => match self.constant()? {
                mask if self.peek() == b'(' => self.nested(|cursor| cursor.masked(mask)),
                value => Ok(Initializer::Value(value)),
            },
        }
    }

    fn masked(&mut self, mask: Immediate) -> Result<Initializer> {
        let mask = mask.integer().ok_or_else(|| self.expected("`,` or `;`"))?;
        self.expect(b'(')?;
        let value = Box::new(self.initializer()?);
        self.expect(b')')
            .map(|()| Initializer::Masked(mask.cast_unsigned(), value))
    }

    fn braced_initializer(&mut self) -> Result<Initializer> {
        self.expect(b'{')?;
        if self.eat(b'}') {
            return Ok(Initializer::List(Vec::new()));
        }
        let first = self.token();
        let initializer = match self.rest()[first.len()..].trim_ascii_start().as_bytes() {
            [b'=', next, ..] if *next != b'=' => Initializer::Fields(self.commas(|cursor| {
                let name = cursor.name()?.into();
                cursor.expect(b'=')?;
                Ok((name, cursor.initializer()?))
            })?),
            _ => Initializer::List(self.commas(Self::initializer)?),
        };
        self.expect(b'}').map(|()| initializer)
    }

    fn symbol_address(&mut self) -> Result<SymbolAddress> {
        let mut name = self.name()?;
        let generic = name == "generic" && self.eat(b'(');
        if generic {
            name = self.name()?;
            self.expect(b')')?;
        }
        if self.peek() == b'-' {
            return Err(Diagnostic::error(
                self.token(),
                "a negative offset is written `+-`",
            ));
        }
        Ok(SymbolAddress {
            name: name.into(),
            generic,
            offset: self.offset()?,
        })
    }

    /// The N of `+N`, or zero.
    pub(super) fn offset(&mut self) -> Result<i64> {
        if self.eat(b'+') {
            self.integer()
        } else {
            Ok(0)
        }
    }
}
