//! Reads the directives that put several cubins and PTX modules into one source.

use gpuasm_fatbin::{Arch, Attributes, Compression};
use gpuasm_syntax::{
    Cursor, Diagnostic, Dialect, Options, Reader, Result, Sources, Statement, data,
};

/// One thing in the source of a fatbin file.
pub(super) enum Item<'s> {
    /// `.fatbin`: the start of the next fatbin.
    Fatbin,
    Image(ImageSource<'s>),
    /// `.packed`: an entry that stands for so many of the images before it.
    Packed {
        at: &'s str,
        images: usize,
        bytes: Vec<u8>,
    },
    /// `.zero`: padding after a fatbin.
    Padding(Vec<u8>),
}

pub(super) struct ImageSource<'s> {
    /// The `.image` directive.
    pub at: &'s str,
    pub body: Body<'s>,
    pub properties: Properties,
}

pub(super) enum Body<'s> {
    Sass(&'s str),
    Cubin(Vec<u8>),
    Ptx(Vec<u8>),
}

/// What `.image` says. What it leaves out follows from the content.
#[derive(Default)]
pub(super) struct Properties {
    pub arch: Option<Arch>,
    /// Which cubin of its file it came from, and so which one `patch` puts it into.
    pub number: Option<usize>,
    pub compression: Option<Compression>,
    version: Option<(u16, u16)>,
    flags: Option<u64>,
    identifier: Vec<u8>,
    options: Option<Option<Vec<u8>>>,
}

impl Properties {
    pub fn over(&self, usual: Attributes) -> Attributes {
        Attributes {
            version: self.version.unwrap_or(usual.version),
            flags: self.flags.unwrap_or(usual.flags),
            identifier: self.identifier.clone(),
            extension: self.options.clone().unwrap_or(usual.extension),
            ..usual
        }
    }
}

/// Whether the first directive of `text` is `name`.
pub(super) fn starts_with(text: &str, name: &str) -> bool {
    let first = crate::vendor::directives(text.as_bytes()).next();
    first.is_some_and(|first| first.eq_ignore_ascii_case(name.as_bytes()))
}

pub(super) fn read<'s>(
    sources: &'s Sources,
    text: &'s str,
    options: &Options,
) -> Result<Vec<Item<'s>>> {
    const DIRECTIVES: [&str; 4] = [".fatbin", ".image", ".packed", ".zero"];
    let mut reader = Reader::new(sources, text, Dialect::SASS, options);
    let mut items = Vec::new();
    while let Some(statement) = reader.next_statement()? {
        let outside = |at| Diagnostic::error(at, "this stands outside `.image` and `.end_image`");
        let (name, arguments) = match statement {
            Statement::Directive { name, arguments } => (name, arguments),
            Statement::Label { name: at, .. } | Statement::Instruction(at) => {
                return Err(outside(at));
            }
        };
        items.push(match name.to_ascii_lowercase().as_str() {
            ".fatbin" => Cursor::new(arguments).end().map(|()| Item::Fatbin)?,
            ".image" => Item::Image(image(&mut reader, name, arguments)?),
            ".packed" => Item::Packed {
                at: name,
                images: natural(&reader, arguments)?,
                bytes: bytes_until(&mut reader, name, ".end_packed")?,
            },
            ".zero" => {
                let mut zeros = Vec::new();
                emit(&reader, name, arguments, &mut zeros)?;
                Item::Padding(zeros)
            }
            _ => return Err(outside(name).with_nearest(name, DIRECTIVES)),
        });
    }
    Ok(items)
}

fn image<'s>(reader: &mut Reader<'s>, at: &'s str, arguments: &'s str) -> Result<ImageSource<'s>> {
    let mut cursor = Cursor::new(arguments);
    let expected_form = cursor.expected("`sass`, `cubin` or `ptx`");
    let form = cursor.word().unwrap_or_default().to_ascii_lowercase();
    let mut properties = Properties::default();
    while cursor.eat(b',') {
        let key = cursor.name()?;
        cursor.expect(b'=')?;
        set(&mut properties, reader, key, cursor.argument())?;
    }
    cursor.end()?;
    let body = match form.as_str() {
        "sass" => Body::Sass(reader.raw_until(at, ".end_image")?),
        "cubin" => Body::Cubin(bytes_until(reader, at, ".end_image")?),
        "ptx" => Body::Ptx(bytes_until(reader, at, ".end_image")?),
        _ => return Err(expected_form),
    };
    Ok(ImageSource {
        at,
        body,
        properties,
    })
}

fn set<'s>(
    properties: &mut Properties,
    reader: &Reader<'s>,
    key: &'s str,
    value: &'s str,
) -> Result<()> {
    const KEYS: [&str; 7] = [
        "arch",
        "number",
        "compression",
        "version",
        "flags",
        "identifier",
        "options",
    ];
    let expected = |what: &str| Cursor::new(value).expected(what);
    let string = || {
        let mut cursor = Cursor::new(value);
        let bytes = cursor.string()?;
        cursor.end().map(|()| bytes)
    };
    match key.to_ascii_lowercase().as_str() {
        "arch" => {
            properties.arch = Some(
                value
                    .parse()
                    .map_err(|cause: String| Diagnostic::error(value, cause))?,
            )
        }
        "number" => properties.number = Some(natural(reader, value)?),
        "compression" => {
            let mut methods = Compression::ALL.into_iter();
            let method = methods.find(|method| value.eq_ignore_ascii_case(method.name()));
            properties.compression =
                Some(method.ok_or_else(|| expected("`none`, `zlib`, `lz4` or `zstd`"))?);
        }
        "version" => {
            properties.version =
                Some(version(value).ok_or_else(|| expected("a version such as 8.5"))?)
        }
        "flags" => properties.flags = Some(reader.scope().constant(value)? as u64),
        "identifier" => properties.identifier = string()?,
        "options" if value.eq_ignore_ascii_case("none") => properties.options = Some(None),
        "options" => properties.options = Some(Some(string()?)),
        _ => {
            return Err(
                Diagnostic::error(key, format!("an image has no property `{key}`"))
                    .with_nearest(key, KEYS),
            );
        }
    }
    Ok(())
}

pub(super) fn version(text: &str) -> Option<(u16, u16)> {
    let (major, minor) = text.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

fn natural<'s>(reader: &Reader<'s>, text: &'s str) -> Result<usize> {
    let number = reader.scope().constant(text)?;
    usize::try_from(number).map_err(|_| Diagnostic::error(text, "this must not be negative"))
}

/// The bytes of the data directives up to `end`.
fn bytes_until<'s>(reader: &mut Reader<'s>, opener: &'s str, end: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        match reader.next_statement()? {
            Some(Statement::Directive { name, .. }) if name.eq_ignore_ascii_case(end) => {
                return Ok(bytes);
            }
            Some(Statement::Directive { name, arguments }) => {
                emit(reader, name, arguments, &mut bytes)?
            }
            Some(Statement::Label { name: at, .. } | Statement::Instruction(at)) => {
                return Err(not_data(at));
            }
            None => return Err(Diagnostic::error(opener, format!("this has no `{end}`"))),
        }
    }
}

fn emit<'s>(
    reader: &Reader<'s>,
    name: &'s str,
    arguments: &'s str,
    out: &mut Vec<u8>,
) -> Result<()> {
    let mut fixups = Vec::new();
    if !data::emit(name, arguments, reader.scope(), out, &mut fixups)? {
        return Err(not_data(name));
    }
    match fixups.first() {
        Some(fixup) => Err(Diagnostic::error(fixup.expression, "this must be a number")),
        None => Ok(()),
    }
}

fn not_data(at: &str) -> Diagnostic {
    Diagnostic::error(at, "expected data, such as `.ascii` or `.long`")
}
