//! The metadata note: MessagePack in the file, YAML in the source.

mod parse;
mod print;

use gpuasm_amdgpu::Target;
use gpuasm_syntax::limits::MAX_EXPRESSION_DEPTH;
use rmpv::{Value, ValueRef};
use rustc_hash::FxHashMap;

pub use self::parse::from_yaml;
pub use self::print::write_yaml;

const OWNER: &[u8; 8] = b"AMDGPU\0\0";
const NT_AMDGPU_METADATA: u32 = 32;

/// Keys whose values are text, even if they look like numbers.
const TEXT_KEYS: [&str; 5] = [
    ".name",
    ".symbol",
    ".type_name",
    ".language",
    ".device_enqueue_symbol",
];

/// The notes of a section, each whole, and with its contents if it is metadata. Bytes that are no
/// note come last.
pub fn notes(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
    std::iter::from_fn(move || {
        let field = |index: usize| {
            Some(u32::from_le_bytes(*bytes.get(4 * index..)?.first_chunk()?) as usize)
        };
        let sizes = field(0)
            .zip(field(1))
            .map(|(name, contents)| (12 + name.next_multiple_of(4), contents));
        let (start, size) = sizes.unwrap_or((bytes.len(), 0));
        let is_metadata = field(0) == Some(7)
            && field(2) == Some(NT_AMDGPU_METADATA as usize)
            && bytes[12..].starts_with(OWNER);
        let (note, rest) = bytes.split_at(bytes.len().min(start + size.next_multiple_of(4)));
        bytes = rest;
        (!note.is_empty()).then(|| (note, note.get(start..start + size).filter(|_| is_metadata)))
    })
}

fn note(contents: &[u8]) -> Vec<u8> {
    let mut note = [7, contents.len() as u32, NT_AMDGPU_METADATA]
        .map(u32::to_le_bytes)
        .concat();
    note.extend(OWNER.iter().chain(contents));
    note.resize(note.len().next_multiple_of(4), 0);
    note
}

pub fn read(mut contents: &[u8]) -> Option<ValueRef<'_>> {
    rmpv::decode::read_value_ref_with_max_depth(&mut contents, MAX_EXPRESSION_DEPTH).ok()
}

pub fn text<'v>(value: &ValueRef<'v>) -> Option<&'v str> {
    if let ValueRef::String(text) = value {
        text.into_str()
    } else {
        None
    }
}

pub fn entry<'m, 'v>(map: &'m ValueRef<'v>, key: &str) -> Option<&'m ValueRef<'v>> {
    let ValueRef::Map(entries) = map else {
        return None;
    };
    entries
        .iter()
        .find(|entry| text(&entry.0) == Some(key))
        .map(|entry| &entry.1)
}

/// The items of the list that `map` has for `key`.
pub fn list<'m, 'v>(map: &'m ValueRef<'v>, key: &str) -> &'m [ValueRef<'v>] {
    match entry(map, key) {
        Some(ValueRef::Array(items)) => items,
        _ => &[],
    }
}

/// What a scalar that is not marked as text stands for.
fn scalar(text: &str) -> Value {
    let (negative, digits) = text
        .strip_prefix('-')
        .map_or((false, text), |digits| (true, digits));
    let number = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u64::from_str_radix(&digits[2..], 16).ok(),
        [b'0', _, ..] => u64::from_str_radix(digits, 8).ok(),
        [b'1'..=b'9' | b'0', ..] => digits.parse().ok(),
        _ => None,
    };
    match (number, text) {
        (Some(number), _) if negative => 0i64
            .checked_sub_unsigned(number)
            .map_or(text.into(), Value::from),
        (Some(number), _) => number.into(),
        (_, "true") => true.into(),
        (_, "false") => false.into(),
        _ => text.into(),
    }
}

/// A map with its keys in LLVM's order.
pub fn sorted_map(mut entries: Vec<(&str, Value)>) -> Value {
    entries.sort_by_key(|entry| entry.0);
    Value::Map(Vec::from_iter(
        entries.into_iter().map(|(key, value)| (key.into(), value)),
    ))
}

/// What the notes of `section` say about each kernel.
pub fn kernels(section: &[u8]) -> Vec<Value> {
    let roots = notes(section).filter_map(|note| read(note.1?));
    roots
        .flat_map(|root| {
            Vec::from_iter(list(&root, "amdhsa.kernels").iter().map(ValueRef::to_owned))
        })
        .collect()
}

/// The `notes` of a section with `kernels` in their metadata, which is made if there is none. A
/// kernel takes the place of one that has its symbol.
pub fn with_kernels(
    section: &[u8],
    kernels: Vec<Value>,
    target: Target,
    version: u8,
) -> Option<Vec<u8>> {
    let old = notes(section).find_map(|(whole, contents)| Some((whole, contents?)));
    let mut root = match old {
        Some((_, contents)) => read(contents)?.to_owned(),
        None => sorted_map(vec![
            ("amdhsa.kernels", Value::Array(Vec::new())),
            (
                "amdhsa.target",
                format!("amdgcn-amd-amdhsa--{}", target.id()).into(),
            ),
            (
                "amdhsa.version",
                Value::from_iter([1, 1 + u8::from(version > 4)]),
            ),
        ]),
    };
    let Value::Map(entries) = &mut root else {
        return None;
    };
    let (_, Value::Array(listed)) = entries
        .iter_mut()
        .find(|entry| entry.0.as_str() == Some("amdhsa.kernels"))?
    else {
        return None;
    };
    let symbol = |kernel: &Value| kernel[".symbol"].as_str().map(str::to_owned);
    let indices: FxHashMap<_, _> = listed.iter().map(symbol).zip(0..).collect();
    for kernel in kernels {
        match indices.get(&symbol(&kernel)) {
            Some(&index) => listed[index] = kernel,
            None => listed.push(kernel),
        }
    }
    let mut contents = Vec::new();
    rmpv::encode::write_value(&mut contents, &root).ok()?;
    let before = notes(section)
        .take_while(|note| note.1.is_none())
        .map(|note| note.0.len())
        .sum();
    let after = before + old.map_or(0, |old| old.0.len());
    Some([&section[..before], &note(&contents), &section[after..]].concat())
}
