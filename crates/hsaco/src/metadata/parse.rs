//! From YAML to the metadata note.

use std::borrow::Cow;

use gpuasm_syntax::limits::MAX_EXPRESSION_DEPTH;
use gpuasm_syntax::{Diagnostic, Result};
use rmpv::Value;
use saphyr_parser::{Event, Parser};

use super::{TEXT_KEYS, note, scalar};

#[rustfmt::skip]
const KERNEL_KEYS: [&str; 10] = [
    ".name", ".symbol", ".kernarg_segment_size", ".group_segment_fixed_size", ".private_segment_fixed_size",
    ".kernarg_segment_align", ".wavefront_size", ".sgpr_count", ".vgpr_count", ".max_flat_workgroup_size",
];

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
        match &mut open[..] {
            [(_, documents, _)]
                if !documents.is_empty() && !matches!(value.as_str(), Some("" | "~")) =>
            {
                return Err(refuse(&span.start, "this is a second document"));
            }
            [.., (_, items, _)] => items.push(value),
            [] => {}
        }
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
