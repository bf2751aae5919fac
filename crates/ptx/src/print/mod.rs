//! IR to text: `Display` for every node. Only a module ends with a line break.

mod debug;
mod instruction;
mod layout;
mod variable;

use std::fmt::{self, Display, Formatter};

pub(crate) use layout::ItemPrinter;

/// Items with `, ` between them.
struct Commas<'a, T>(&'a [T]);

impl<T: Display> Display for Commas<'_, T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, item) in self.0.iter().enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            item.fmt(f)?;
        }
        Ok(())
    }
}

/// `+N`, or nothing for zero. PTX writes a negative offset `+-N`.
struct Plus(i64);

impl Display for Plus {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            Ok(())
        } else {
            write!(f, "+{}", self.0)
        }
    }
}

/// A string in quotes. PTX has no escapes, so a quote inside would end it: it becomes `'`.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.replace('"', "'"))
    }
}
