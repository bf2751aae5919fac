//! Macros, conditions, expressions and data, in both dialects.
#![no_main]

use gpuasm_syntax::{Dialect, Options, Reader, Result, Sources, Statement, data};

fn read(mut reader: Reader) -> Result<()> {
    let (mut bytes, mut fixups) = (Vec::new(), Vec::new());
    while let Some(statement) = reader.next_statement()? {
        match statement {
            Statement::Label { id, .. } => reader.symbols_mut().place(id, 0, bytes.len() as u64),
            Statement::Instruction(_) => {}
            Statement::Directive { name, arguments } => {
                if data::alignment(name, arguments, reader.scope())?.is_none() {
                    data::emit(name, arguments, reader.scope(), &mut bytes, &mut fixups)?;
                }
            }
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let sources = Sources::new();
    if let Ok(text) = sources.add("input.s", text)
        && !gpuasm_fuzz::reaches_outside(text.as_bytes())
    {
        for dialect in [Dialect::SASS, Dialect::AMD] {
            if let Err(error) = read(Reader::new(&sources, text, dialect, &Options::default())) {
                assert!(!sources.report(&error).to_string().is_empty());
            }
        }
    }
});
