//! Fills in what a function leaves open: the stack pointer, memory descriptors, named registers and
//! control codes.

use gpuasm_sass::{File, Instruction, NumberKind, Register, Target};
use gpuasm_syntax::{Diagnostic, Result, Span};

use crate::format::launch;
use crate::layout::Layout;
use crate::trace::{self, Paths, STACK_POINTER};
use crate::{Function, Item, Line, Tag, analysis, encode};

/// The register that stands in an instruction until its default descriptor is known.
pub const PLACEHOLDER_DESCRIPTOR: u8 = 60;
/// The descriptor that ptxas most often uses, and that bare code is taken to have.
pub const USUAL_DESCRIPTOR: u8 = 4;

/// An instruction that the assembler adds, for address 0.
pub fn written(target: Target, text: &str) -> Result<Line> {
    let statement = target.parse(text, 0, &mut ()).map_err(|error| {
        Diagnostic::error(
            Span::NONE,
            format!("{target} has no `{text}`: {}", error.message),
        )
    })?;
    Ok(Line {
        has_control: statement.has_control,
        ..Line::new(statement.instruction)
    })
}

fn wants_descriptor(item: &Item) -> bool {
    matches!(item, Item::Tag(tag) if **tag == Tag::DefaultDescriptor)
}

/// Whether [`function`] would change `function`.
pub fn is_open(function: &Function) -> bool {
    wants_stack_pointer(function)
        || function.body.iter().any(|item| {
            wants_descriptor(item)
                || matches!(item, Item::Tag(tag) if matches!(**tag, Tag::Named(_)))
                || matches!(item, Item::Line(line) if !line.has_control)
        })
}

/// Completes `function`. Nothing is added to `raw` code. Returns what [`analysis::complete`] does.
pub fn function(target: Target, function: &mut Function, raw: bool) -> Result<Vec<bool>> {
    if function.body.iter().any(wants_descriptor) {
        match function.original {
            None => load_descriptor(target, function)?,
            Some(_) => trace_descriptors(target, function)?,
        }
        function.body.retain(|item| !wants_descriptor(item));
    }
    if !raw && wants_stack_pointer(function) {
        let sm = target.sm();
        let (bank, offset) = launch::stack_slot(sm);
        let load = if sm >= 90 { "LDC" } else { "MOV" };
        let mut lines = vec![written(
            target,
            &format!("{load} R1, c[{bank:#x}][{offset:#x}]"),
        )?];
        let frame = function.local;
        if frame > 0 {
            let lower = match sm {
                ..70 => format!("IADD32I R1, R1, -{frame:#x}"),
                70..100 => format!("IADD3 R1, R1, -{frame:#x}, RZ"),
                100.. => format!("IADD3 R1, PT, PT, R1, -{frame:#x}, RZ"),
            };
            lines.push(written(target, &lower)?);
        }
        function.body.splice(
            ..0,
            lines.into_iter().map(|line| {
                Item::Line(Line {
                    span: function.span,
                    ..line
                })
            }),
        );
    }
    analysis::complete(target, function)
}

fn is_call(line: &Line) -> bool {
    trace::is_absolute_call(&line.instruction) || line.instruction.mnemonic() == "PRET"
}

/// A kernel from scratch gets a stack pointer if it has a frame or calls, and sets none itself.
fn wants_stack_pointer(function: &Function) -> bool {
    let sets_it = |line: &Line| {
        line.instruction
            .registers()
            .any(|used| used.written && used.register == STACK_POINTER)
    };
    function.original.is_none()
        && function.is_kernel
        && function.bare != Some(crate::Label::START)
        && (function.local > 0 || function.lines().any(is_call))
        && !function.lines().any(sets_it)
}

/// The positions in the body of the instructions that want the default descriptor.
fn descriptor_users(function: &Function) -> Vec<usize> {
    let mut line = 0;
    let users = function
        .body
        .iter()
        .enumerate()
        .filter_map(|(index, item)| {
            if let Item::Line(_) = item {
                line = index;
            }
            wants_descriptor(item).then_some(line)
        });
    users.collect()
}

fn set_descriptor(item: &mut Item, index: u8) -> Result<()> {
    let Item::Line(line) = item else {
        return Ok(());
    };
    let placeholder = line
        .instruction
        .registers()
        .find(|used| used.register == uniform(PLACEHOLDER_DESCRIPTOR));
    let instruction = placeholder.and_then(|used| line.instruction.with_register(&used, index));
    line.instruction = instruction.ok_or_else(|| {
        Diagnostic::error(line.span, "this instruction takes no memory descriptor")
    })?;
    Ok(())
}

fn uniform(index: u8) -> Register {
    Register {
        file: File::Uniform,
        index,
    }
}

/// Loads the descriptor at entry, and again after each call, into a pair that nothing else uses.
fn load_descriptor(target: Target, function: &mut Function) -> Result<()> {
    let mut taken = [false; 512];
    for used in function
        .lines()
        .flat_map(|line| line.instruction.registers())
        .filter(|used| used.register.file == File::Uniform)
    {
        taken[used.register.index.into()..][..used.count.into()].fill(true);
    }
    let pair = (USUAL_DESCRIPTOR..62)
        .step_by(2)
        .find(|&index| taken[index.into()..][..2] == [false; 2]);
    let pair = pair.ok_or_else(|| {
        Diagnostic::error(
            function.span,
            "no pair of uniform registers is left for the memory descriptor",
        )
        .with_help("name one with `desc[...]`")
    })?;
    for user in descriptor_users(function) {
        set_descriptor(&mut function.body[user], pair)?;
    }
    let mnemonic = if target.sm() >= 100 { "LDCU" } else { "ULDC" };
    let load = written(
        target,
        &format!(
            "{mnemonic}.64 UR{pair}, c[0x0][{:#x}]",
            launch::descriptor_offset(target.sm()).unwrap_or(0)
        ),
    )?;
    let load = Item::Line(Line {
        span: function.span,
        ..load
    });
    let mut body = vec![load.clone()];
    let mut after_call = false;
    for item in std::mem::take(&mut function.body) {
        if let Item::Line(line) = &item {
            body.extend(after_call.then(|| load.clone()));
            after_call = is_call(line);
        }
        body.push(item);
    }
    function.body = body;
    Ok(())
}

/// Gives each access the pair that holds the default descriptor on every path to it.
fn trace_descriptors(target: Target, function: &mut Function) -> Result<()> {
    let layout = Layout::usual(target);
    let (labels, count) = encode::place_labels(function, &layout)?;
    let position = |label: crate::Label| layout.index(labels.get(label.index()).copied()??.into());
    let mut code: Vec<(usize, Option<&Instruction>)> = Vec::with_capacity(count);
    let mut jumps = Vec::new();
    for (index, item) in function.body.iter().enumerate() {
        match item {
            Item::Line(line) => {
                let is_jump = matches!(line.instruction.mnemonic(), "BRA" | "CALL")
                    && line
                        .reference
                        .is_some_and(|(_, label)| label != crate::Label::START);
                jumps.extend(
                    line.reference
                        .filter(|_| is_jump)
                        .map(|(_, label)| (code.len(), label)),
                );
                code.push((index, Some(&line.instruction)));
            }
            Item::Word(_) => code.push((index, None)),
            Item::Tag(tag) => {
                if let Tag::Targets(targets) = &**tag {
                    jumps.extend(targets.iter().map(|&label| (code.len() - 1, label)));
                }
            }
            Item::Label(_) => {}
        }
    }
    let instruction = |at: usize| code.get(at)?.1;
    let mut paths = Paths::new(&instruction, code.len());
    for (from, to) in jumps
        .into_iter()
        .filter_map(|(from, label)| Some((from, position(label)?)))
    {
        paths.add_jump(from, to);
    }

    let slot = launch::descriptor_offset(target.sm()).map(i64::from);
    let loads_it = |load: &Instruction| {
        let value = |kind| trace::number(load, kind).map(|number| number.value);
        matches!(load.mnemonic(), "ULDC" | "LDCU")
            && value(NumberKind::Bank) == Some(0)
            && value(NumberKind::ConstantOffset) == slot
    };
    let loads = code
        .iter()
        .filter_map(|&(_, load)| load.filter(|load| loads_it(load)));
    let mut pairs: Vec<u8> = loads
        .filter_map(|load| {
            load.registers()
                .find(|used| used.written && used.count == 2)
        })
        .map(|used| used.register.index)
        .collect();
    pairs.sort_unstable();
    pairs.dedup();
    let mut found = Vec::new();
    for user in descriptor_users(function) {
        let at = code.partition_point(|&(index, _)| index < user);
        let mut holds_it = |index| {
            let origins = paths.origins(at, uniform(index));
            origins.is_some_and(|origins| {
                !origins.from_entry
                    && origins
                        .definitions
                        .iter()
                        .all(|&load| instruction(load).is_some_and(loads_it))
            })
        };
        let Some(&pair) = pairs
            .iter()
            .find(|&&pair| holds_it(pair) && holds_it(pair + 1))
        else {
            let span = if let Item::Line(line) = &function.body[user] {
                line.span
            } else {
                function.span
            };
            let help = format!(
                "load a pair from c[0x0][{:#x}] before this line, or name one with `desc[...]`",
                slot.unwrap_or(0)
            );
            return Err(Diagnostic::error(
                span,
                "no register is known to hold the memory descriptor here",
            )
            .with_help(help));
        };
        found.push((user, pair));
        paths.settle(at, uniform(pair));
        paths.settle(at, uniform(pair + 1));
        // The next access most likely has the same pair.
        pairs.sort_by_key(|&other| other != pair);
    }
    found
        .into_iter()
        .try_for_each(|(user, pair)| set_descriptor(&mut function.body[user], pair))
}
