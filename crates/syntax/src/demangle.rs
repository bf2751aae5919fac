//! C++ names.

use std::fmt;

use crate::limits::MAX_DEMANGLED_BYTES;
use cpp_demangle::{DemangleOptions, Symbol};

/// A string that refuses to grow without bound: substitutions can make a name explode.
struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_DEMANGLED_BYTES {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

fn with_options(name: &[u8], options: DemangleOptions) -> Option<String> {
    if !name.starts_with(b"_Z") {
        return None;
    }
    let mut out = Bounded(String::new());
    Symbol::new(name)
        .ok()?
        .structured_demangle(&mut out, &options)
        .ok()?;
    Some(out.0)
}

/// The declaration that `name` stands for, if it is a mangled name.
pub fn demangle(name: &[u8]) -> Option<String> {
    with_options(name, DemangleOptions::new())
}

/// Whether `selector` is the function `name`, its C++ declaration, or its C++ name alone.
pub fn selects(selector: &str, name: &[u8]) -> bool {
    let bare = DemangleOptions::new().no_params().no_return_type();
    selector.as_bytes() == name
        || (!selector.starts_with("_Z")
            && [bare, DemangleOptions::new()]
                .into_iter()
                .any(|options| with_options(name, options).as_deref() == Some(selector)))
}
