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

            /// The spelling in PTX, without a leading dot.
            pub fn name(self) -> &'static str {
                // One string: a table of pointers would have to be relocated at each start.
                static TEXT: &str = concat!($($name),*);
                static BOUNDS: [u16; $ty::ALL.len() + 1] = $crate::names::bounds(&[$($name),*]);
                &TEXT[BOUNDS[self as usize].into()..BOUNDS[self as usize + 1].into()]
            }

            /// The variant that is spelled `name`, without a leading dot.
            pub fn from_name(name: &str) -> Option<Self> {
                let index = Self::ALL.binary_search_by_key(&name, |known| known.name());
                index.ok().map(|index| Self::ALL[index])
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

/// Where each of `names` starts once they are joined, and where the last one ends.
pub(crate) const fn bounds<const N: usize>(names: &[&str]) -> [u16; N] {
    let (mut bounds, mut index) = ([0; N], 0);
    while index < names.len() {
        bounds[index + 1] = bounds[index] + names[index].len() as u16;
        index += 1;
    }
    bounds
}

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
