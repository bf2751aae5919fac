//! Enums whose variants are words of PTX.

/// Declares an enum from its documentation, its name, the prefix that `Display` writes, and each
/// variant's spelling. The spellings must be sorted.
macro_rules! names {
    ($doc:literal $ty:ident $prefix:literal $($variant:ident = $name:literal),* $(,)?) => {
        #[doc = $doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $ty {
            $(#[doc = concat!("`", $prefix, $name, "`")] $variant),*
        }

        impl $ty {
            /// Every variant, in alphabetical order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];
            const NAMES: &[&str] = &[$($name),*];

            /// The spelling in PTX, without a leading dot.
            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }

            /// The variant that is spelled `name`, without a leading dot.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::NAMES.binary_search(&name).ok().map(|index| Self::ALL[index])
            }
        }

        impl std::fmt::Display for $ty {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($prefix)?;
                f.write_str(self.name())
            }
        }
    };
}

pub(crate) use names;

/// `a`, `a or b`, `a, b or c`; a long list loses its middle.
pub(crate) fn alternatives(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    let last = items.pop().unwrap_or_default();
    if items.len() > 20 {
        items.splice(3.., ["...".into()]);
    }
    match items.is_empty() {
        true => last,
        false => format!("{} or {last}", items.join(", ")),
    }
}
