//! Declarations and initializers.

use std::fmt::{self, Display, Formatter};

use super::{Commas, Plus};
use crate::ir::{Attribute, Declaration, Initializer, Pointer, SymbolAddress, Variable};

/// The values on each line of a long initializer.
const VALUES_IN_A_LINE: usize = 16;

/// Without the `;`, which a parameter does not have.
impl Display for Declaration {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(linkage) = self.linkage {
            write!(f, "{linkage} ")?;
        }
        write!(f, "{} {}", self.space, Attributes(&self.attributes))?;
        if let Some(align) = self.align {
            write!(f, ".align {align} ")?;
        }
        if let Some(length) = self.vector {
            write!(f, ".v{length} ")?;
        }
        write!(f, "{} ", self.ty)?;
        if let Some(pointer) = self.pointer {
            write!(f, "{pointer} ")?;
        }
        Commas(&self.variables).fmt(f)
    }
}

/// `.attribute(...) `, or nothing.
pub(super) struct Attributes<'a>(pub &'a [Attribute]);

impl Display for Attributes<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            Ok(())
        } else {
            write!(f, ".attribute({}) ", Commas(self.0))
        }
    }
}

impl Display for Attribute {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Managed => f.write_str(".managed"),
            Self::Unified(high, low) => write!(f, ".unified({high:#x}, {low:#x})"),
        }
    }
}

impl Display for Pointer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(".ptr")?;
        self.space
            .iter()
            .try_for_each(|space| write!(f, " {space}"))?;
        self.handle
            .iter()
            .try_for_each(|handle| write!(f, " {handle}"))?;
        self.align
            .iter()
            .try_for_each(|align| write!(f, " .align {align}"))
    }
}

impl Display for Variable {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.count
            .iter()
            .try_for_each(|count| write!(f, "<{count}>"))?;
        for dimension in &self.dimensions {
            match dimension {
                Some(length) => write!(f, "[{length}]")?,
                None => f.write_str("[]")?,
            }
        }
        self.initializer
            .iter()
            .try_for_each(|value| write!(f, " = {value}"))
    }
}

impl Display for Initializer {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(value) => value.fmt(f),
            Self::Address(address) => address.fmt(f),
            Self::Masked(mask, value) => write!(f, "{mask:#x}({value})"),
            Self::List(items) if items.len() <= VALUES_IN_A_LINE => {
                write!(f, "{{{}}}", Commas(items))
            }
            Self::List(items) => {
                for (index, line) in items.chunks(VALUES_IN_A_LINE).enumerate() {
                    write!(
                        f,
                        "{}\n\t{}",
                        if index == 0 { "{" } else { "," },
                        Commas(line)
                    )?;
                }
                f.write_str("\n}")
            }
            Self::Fields(fields) => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|(name, value)| format!("{name} = {value}"))
                    .collect();
                write!(f, "{{{}}}", Commas(&fields))
            }
        }
    }
}

impl Display for SymbolAddress {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.generic {
            true => write!(f, "generic({}){}", self.name, Plus(self.offset)),
            false => write!(f, "{}{}", self.name, Plus(self.offset)),
        }
    }
}
