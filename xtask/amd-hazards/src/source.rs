//! A code object as source, to be edited line by line as a user would.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;

use anyhow::Result;
use gpuasm_amdgpu::{Instruction, Target};
use gpuasm_hsaco::{AssembleOptions, Assembled, CodeObject, assemble};
use gpuasm_syntax::Sources;

pub struct Source {
    pub target: Target,
    pub lines: Vec<String>,
    /// The lines of each function, from its label to its `.size`, and its wave size.
    pub functions: Vec<(Range<usize>, Target)>,
    instructions: RefCell<HashMap<usize, Option<Instruction>>>,
}

impl Source {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        let (object, mut text) = (CodeObject::parse(bytes)?, Vec::new());
        object.write_source(&[], &mut text)?;
        let lines: Vec<_> = String::from_utf8(text)?
            .lines()
            .map(str::to_owned)
            .collect();
        let (mut functions, mut at) = (Vec::new(), 0);
        for function in object.functions()? {
            let label = format!("{}:", function.name.escape_ascii());
            let Some(start) = (at..lines.len()).find(|&at| lines[at].starts_with(&label)) else {
                continue;
            };
            let is_code = |line: &&String| {
                line.starts_with("  ") && !line.starts_with("  .") || line.starts_with(".L")
            };
            at = start + 1 + lines[start + 1..].iter().take_while(is_code).count();
            functions.push((start + 1..at, function.target));
        }
        Ok(Self {
            target: object.target(),
            lines,
            functions,
            instructions: RefCell::default(),
        })
    }

    /// The instruction on a line, unless it has none or needs a label.
    pub fn instruction(&self, target: Target, at: usize) -> Option<Instruction> {
        let read = || {
            let text = self.lines[at]
                .strip_prefix("  ")
                .filter(|text| !text.contains(".L"))?;
            target.decode(target.assemble(text.split(" //").next()?).ok()?.bytes())
        };
        *self
            .instructions
            .borrow_mut()
            .entry(at)
            .or_insert_with(read)
    }
}

pub fn mnemonic(line: &str) -> &str {
    line.split_whitespace().next().unwrap_or_default()
}

/// Whether the mnemonic is that of a wait for a counter of memory operations.
pub fn is_wait(mnemonic: &str) -> bool {
    mnemonic.starts_with("s_wait") && (mnemonic.ends_with("cnt") || mnemonic == "s_wait_idle")
}

/// Assembles `lines`, and checks them.
pub fn build<'l>(lines: impl Iterator<Item = &'l str>, insert_waits: bool) -> Result<Assembled> {
    let (sources, text) = (
        Sources::new(),
        String::from_iter(lines.flat_map(|line| [line, "\n"])),
    );
    let options = AssembleOptions {
        check: true,
        insert_waits,
        ..AssembleOptions::default()
    };
    let mut assembled = assemble(
        &sources,
        sources.add("edited.s", text.into_bytes())?,
        &options,
    )?;
    assembled.hazards.retain(|hazard| !hazard.is_advice);
    Ok(assembled)
}
