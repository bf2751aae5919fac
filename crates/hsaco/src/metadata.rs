//! The metadata note: MessagePack in the file, YAML in the source.

use std::borrow::Cow;
use std::io::Write;

use gpuasm_amdgpu::Target;
use gpuasm_syntax::limits::MAX_EXPRESSION_DEPTH;
use gpuasm_syntax::{Diagnostic, Result};
use rmpv::{Value, ValueRef};
use rustc_hash::FxHashMap;
use saphyr_parser::{Event, Parser};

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
#[rustfmt::skip]
const KERNEL_KEYS: [&str; 10] = [
    ".name", ".symbol", ".kernarg_segment_size", ".group_segment_fixed_size", ".private_segment_fixed_size",
    ".kernarg_segment_align", ".wavefront_size", ".sgpr_count", ".vgpr_count", ".max_flat_workgroup_size",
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
        (Some(number), _) if negative => (number as i64).wrapping_neg().into(),
        (Some(number), _) => number.into(),
        (_, "true") => true.into(),
        (_, "false") => false.into(),
        _ => text.into(),
    }
}

/// `yaml` with the assembler's comments blanked, so that every character keeps its line and column.
fn without_comments(yaml: &str) -> Cow<'_, str> {
    if memchr::memchr3(b';', b'/', b'\t', yaml.as_bytes()).is_none() {
        return yaml.into();
    }
    let lines = yaml.lines().map(|line| {
        let (mut quoted, mut escaped) = (false, false);
        let end = line.char_indices().find(|&(at, character)| {
            quoted ^= character == '"' && !escaped;
            escaped = character == '\\' && !escaped;
            !quoted && (character == ';' || line[at..].starts_with("//"))
        });
        line[..end.map_or(line.len(), |end| end.0)].replace('\t', " ")
    });
    lines.collect::<Vec<_>>().join("\n").into()
}

/// The note for the YAML document `yaml`. If `is_checked`, each kernel must have the keys that
/// the runtime needs.
pub fn from_yaml(yaml: &str, is_checked: bool) -> Result<Vec<u8>> {
    let cleaned = without_comments(yaml);
    let refuse = |marker: &saphyr_parser::Marker, message: &str| {
        let line = yaml
            .lines()
            .nth(marker.line().saturating_sub(1))
            .unwrap_or(yaml);
        let start = line
            .char_indices()
            .nth(marker.col())
            .map_or(line.len(), |(at, _)| at);
        Diagnostic::error(&line[start..], format!("in the metadata: {message}"))
    };
    // Each open collection: whether it is a map, its items so far, and where it starts.
    let mut open = vec![(false, Vec::<Value>::new(), saphyr_parser::Marker::default())];
    for event in Parser::new_from_str(&cleaned) {
        let (event, span) = event.map_err(|error| refuse(error.marker(), error.info()))?;
        let value = match event {
            Event::Scalar(text, _, _, tag) => {
                let is_text = open
                    .last()
                    .is_some_and(|(is_map, items, _)| match items.last() {
                        Some(key) if items.len() % 2 == 1 => {
                            *is_map && key.as_str().is_some_and(|key| TEXT_KEYS.contains(&key))
                        }
                        _ => *is_map,
                    });
                if is_text || tag.is_some_and(|tag| tag.suffix == "str") {
                    text.into_owned().into()
                } else {
                    scalar(&text)
                }
            }
            Event::SequenceStart(..) | Event::MappingStart(..)
                if open.len() < MAX_EXPRESSION_DEPTH =>
            {
                open.push((
                    matches!(event, Event::MappingStart(..)),
                    Vec::new(),
                    span.start,
                ));
                continue;
            }
            Event::SequenceStart(..) | Event::MappingStart(..) => {
                return Err(refuse(&span.start, "this nests too deep"));
            }
            Event::Alias(_) => return Err(refuse(&span.start, "aliases are not supported")),
            Event::SequenceEnd | Event::MappingEnd => match open.pop().unwrap_or_default() {
                (true, items, start) => {
                    let needed: &[&str] = match open
                        .iter()
                        .map(|(_, items, _)| items.last().and_then(Value::as_str))
                        .nth(1)
                    {
                        _ if !is_checked => &[],
                        None => &["amdhsa.version", "amdhsa.kernels"],
                        Some(Some("amdhsa.kernels")) if open.len() == 3 => &KERNEL_KEYS,
                        Some(Some("amdhsa.kernels")) if open.len() == 5 => {
                            &[".size", ".offset", ".value_kind"]
                        }
                        _ => &[],
                    };
                    map(items, needed).map_err(|message| refuse(&start, &message))?
                }
                (false, items, _) => Value::Array(items),
            },
            _ => continue,
        };
        open.last_mut()
            .into_iter()
            .next()
            .map(|(_, items, _)| items.push(value))
            .unwrap_or_default();
    }
    let Some(root @ Value::Map(_)) = open
        .pop()
        .and_then(|(_, items, _)| items.into_iter().next())
    else {
        return Err(Diagnostic::error(yaml, "the metadata must be a YAML map"));
    };
    let mut contents = Vec::new();
    rmpv::encode::write_value(&mut contents, &root)
        .map_err(|error| Diagnostic::error(yaml, error.to_string()))?;
    Ok(note(&contents))
}

/// The map of keys and values that alternate in `items`, sorted as LLVM sorts it.
fn map(items: Vec<Value>, needed: &[&str]) -> Result<Value, String> {
    let mut items = items.into_iter();
    let mut entries: Vec<_> = std::iter::from_fn(|| items.next().zip(items.next())).collect();
    entries.sort_by(|a, b| a.0.as_str().cmp(&b.0.as_str()));
    if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        return Err(format!("this map has the key {} twice", pair[0].0));
    }
    for key in needed {
        let value = entries
            .iter()
            .find(|entry| entry.0.as_str() == Some(key))
            .map(|entry| &entry.1);
        let value = value.ok_or_else(|| format!("this map lacks the key `{key}`"))?;
        if ["size", "count", "align", "offset"]
            .iter()
            .any(|end| key.ends_with(end))
            && !value.is_u64()
        {
            return Err(format!("in this map, `{key}` must be a number"));
        }
    }
    Ok(Value::Map(entries))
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
    let listed = roots.filter_map(|root| {
        Some(Vec::from_iter(
            entry(&root, "amdhsa.kernels")?
                .as_array()?
                .iter()
                .map(ValueRef::to_owned),
        ))
    });
    listed.flatten().collect()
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

/// The YAML for the `contents` of the note `whole`, if it gives that note back.
pub fn to_yaml(whole: &[u8], contents: &[u8]) -> Option<Vec<u8>> {
    let root = read(contents)
        .filter(|root| matches!(root, ValueRef::Map(entries) if !entries.is_empty()))?;
    let mut again = Vec::with_capacity(contents.len());
    rmpv::encode::write_value_ref(&mut again, &root).ok()?;
    let mut yaml = b"---\n".to_vec();
    write_value(&root, "", 0, &mut yaml)?;
    yaml.extend(b"...\n");
    (note(&again) == whole).then_some(yaml)
}

/// Writes the value of `key`, whose first line has been started.
fn write_value(value: &ValueRef, key: &str, indent: usize, out: &mut Vec<u8>) -> Option<()> {
    let start_line = |out: &mut Vec<u8>, index: usize| {
        out.resize(out.len() + if index > 0 { indent } else { 0 }, b' ')
    };
    match value {
        ValueRef::String(string) => write_text(string.as_str()?, TEXT_KEYS.contains(&key), out),
        _ if TEXT_KEYS.contains(&key) => return None,
        ValueRef::Boolean(value) => write!(out, "{value}").ok()?,
        ValueRef::Integer(value) => match value.as_i64() {
            Some(value) => gpuasm_amdgpu::write_decimal(value, out),
            None => write!(out, "{}", value.as_u64()?).ok()?,
        },
        ValueRef::Array(items) if items.is_empty() => out.extend(b"[]"),
        ValueRef::Map(entries) if entries.is_empty() => out.extend(b"{}"),
        ValueRef::Array(items) => {
            return items.iter().enumerate().try_for_each(|(index, item)| {
                start_line(out, index);
                out.extend(b"- ");
                write_value(item, "", indent + 2, out)
            });
        }
        ValueRef::Map(entries) => {
            entries
                .is_sorted_by(|a, b| text(&a.0) < text(&b.0))
                .then_some(())?;
            return entries
                .iter()
                .enumerate()
                .try_for_each(|(index, (key, value))| {
                    let key = text(key).filter(|key| key.len() < 128)?;
                    start_line(out, index);
                    write_text(key, true, out);
                    let is_block = match value {
                        ValueRef::Array(items) => !items.is_empty(),
                        ValueRef::Map(entries) => !entries.is_empty(),
                        _ => false,
                    };
                    out.extend(if is_block { b":\n" } else { b": " });
                    out.resize(out.len() + if is_block { indent + 2 } else { 0 }, b' ');
                    write_value(value, key, indent + 2, out)
                });
        }
        _ => return None,
    }
    out.push(b'\n');
    Some(())
}

fn write_text(text: &str, is_always_text: bool, out: &mut Vec<u8>) {
    if !is_always_text
        && text.starts_with(|first: char| "-tf".contains(first) || first.is_ascii_digit())
        && !scalar(text).is_str()
    {
        out.extend(b"!str ");
    }
    let is_plain = text
        .bytes()
        .all(|byte| gpuasm_syntax::is_name_byte(byte) || byte == b'-')
        && !(text.is_empty()
            || text.starts_with(['-'])
            || text.starts_with("..")
            || text
                .get(..5)
                .is_some_and(|start| start.eq_ignore_ascii_case(".end_")));
    if is_plain {
        return out.extend_from_slice(text.as_bytes());
    }
    out.push(b'"');
    for character in text.chars() {
        let _ = match character {
            '"' | '\\' => write!(out, "\\{character}"),
            ' '..='~' => write!(out, "{character}"),
            _ => write!(out, "\\U{:08x}", u32::from(character)),
        };
    }
    out.push(b'"');
}
