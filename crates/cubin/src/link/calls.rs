//! The registers, barriers and stack that each function needs, its callees included.

use gpuasm_elf::consts;
use gpuasm_syntax::{Diagnostic, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Unit;
use super::editor::Editor;
use crate::format::attribute::id;
use crate::format::{section, word_bytes, words};
use crate::{Program, SymbolRef, Tag};

/// The stack of a function that can call itself.
const UNKNOWN: u32 = u32::MAX;

/// What a function is given.
#[derive(Clone, Copy, Default)]
pub struct Budget {
    pub registers: Option<u32>,
    /// What its code and its callees' were found to need; a declared count may be higher.
    pub barriers: u32,
    /// The whole stack: its own frame and its callees'.
    pub stack: u32,
}

/// Whether the function's register count was asked for, and so is not to be derived.
fn is_exact(unit: &Unit) -> bool {
    let function = unit.function;
    function.registers.is_some()
        && function.registers
            != function
                .original
                .as_ref()
                .and_then(|original| original.registers)
}

fn own_budget(unit: &Unit) -> Result<Budget> {
    let function = unit.function;
    let stack = if function.call_stack == UNKNOWN {
        UNKNOWN
    } else {
        function.local.wrapping_add(function.call_stack)
    };
    let Some(needs) = &unit.encoded.needs else {
        return Ok(Budget {
            registers: function.registers,
            barriers: 0,
            stack,
        });
    };
    let registers = match (function.registers, needs.obscure) {
        (None, Some((span, reason))) => {
            let message = format!(
                "the register count of `{}` cannot be derived, because it {reason}",
                function.name.escape_ascii()
            );
            return Err(Diagnostic::error(span, message).with_help("state it with `.regcount`"));
        }
        (Some(count), _)
            if is_exact(unit) || needs.announced.contains(&(id::REG_RECONFIG, None)) =>
        {
            count
        }
        (None, _)
            if function
                .register_limit()
                .is_some_and(|limit| limit < needs.registers) =>
        {
            let message = format!(
                "this needs {} registers, which is more than `.maxnreg` allows",
                needs.registers
            );
            return Err(Diagnostic::error(
                needs.highest.unwrap_or(function.span),
                message,
            ));
        }
        (count, _) => count.unwrap_or(0).max(needs.registers),
    };
    Ok(Budget {
        registers: Some(registers),
        barriers: needs.barriers,
        stack,
    })
}

/// The budget of each unit. Also adds new calls to the file's call graph.
pub(super) fn budgets(
    editor: &mut Editor,
    program: &Program,
    units: &[Unit],
) -> Result<Vec<Budget>> {
    let mut budgets = units.iter().map(own_budget).collect::<Result<Vec<_>>>()?;
    if units.iter().all(|unit| unit.encoded.needs.is_none()) {
        return Ok(budgets);
    }
    let calls = call_graph(editor, program, units)?;
    // The linker adds up what a relocatable file leaves open.
    if editor.is_relocatable() {
        return Ok(budgets);
    }

    // Functions with a section of their own, by symbol: what they need, and their own frame.
    let mut nodes: FxHashMap<usize, (Budget, u32)> = FxHashMap::default();
    for &symbol in calls.iter().flat_map(|(caller, callee)| [caller, callee]) {
        let frame = editor.count(id::FRAME_SIZE, symbol).unwrap_or(0);
        let stack = editor.count(id::MIN_STACK_SIZE, symbol).unwrap_or(frame);
        nodes.insert(
            symbol,
            (
                Budget {
                    registers: editor.count(id::REGCOUNT, symbol),
                    barriers: 0,
                    stack,
                },
                frame,
            ),
        );
    }
    nodes.extend(
        units.iter().zip(&budgets).filter_map(|(unit, &budget)| {
            Some((unit.parts.symbol?, (budget, unit.function.local)))
        }),
    );
    add_callees(&mut nodes, &calls);

    for (unit, budget) in units
        .iter()
        .zip(&mut budgets)
        .filter(|(unit, _)| unit.function.is_kernel)
    {
        let Some((total, _)) = unit.parts.symbol.and_then(|symbol| nodes.remove(&symbol)) else {
            continue;
        };
        *budget = Budget {
            registers: if is_exact(unit) {
                budget.registers
            } else {
                total.registers
            },
            ..total
        };
    }
    // What is left of the kernels are callers that a patch does not hold.
    for (symbol, (total, _)) in nodes {
        if let Some(&entry) = editor
            .symbols
            .get(symbol)
            .filter(|entry| entry.other & crate::format::symbol::ENTRY != 0)
        {
            super::install::counts(editor, symbol, entry.section.into(), total, false);
        }
    }
    Ok(budgets)
}

/// Raises each node to what its callees need, callees first.
fn add_callees(nodes: &mut FxHashMap<usize, (Budget, u32)>, calls: &[(usize, usize)]) {
    let (mut waiting, mut callers) = (
        FxHashMap::<usize, usize>::default(),
        FxHashMap::<usize, Vec<usize>>::default(),
    );
    for &(caller, callee) in calls {
        *waiting.entry(caller).or_default() += 1;
        callers.entry(callee).or_default().push(caller);
    }
    let raise = |node: &mut (Budget, u32), callee: Budget| {
        node.0 = Budget {
            registers: node.0.registers.max(callee.registers),
            barriers: node.0.barriers.max(callee.barriers),
            stack: if callee.stack == 0 {
                node.0.stack
            } else {
                node.0.stack.max(node.1.saturating_add(callee.stack))
            },
        };
    };
    let mut ready: Vec<_> = nodes
        .keys()
        .copied()
        .filter(|symbol| !waiting.contains_key(symbol))
        .collect();
    while let Some(callee) = ready.pop() {
        let needed = nodes[&callee].0;
        for &caller in callers.get(&callee).into_iter().flatten() {
            nodes.entry(caller).and_modify(|node| raise(node, needed));
            let left = waiting
                .entry(caller)
                .and_modify(|left| *left -= 1)
                .or_default();
            ready.extend((*left == 0).then_some(caller));
        }
    }
    // The rest reach a recursion. What passes along it can only rise a few hundred times.
    let mut changed: Vec<_> = waiting
        .into_iter()
        .filter(|&(_, left)| left > 0)
        .map(|(symbol, _)| symbol)
        .collect();
    while let Some(callee) = changed.pop() {
        let needed = Budget {
            stack: 0,
            ..nodes[&callee].0
        };
        for &caller in callers.get(&callee).into_iter().flatten() {
            let Some(node) = nodes.get_mut(&caller) else {
                continue;
            };
            let before = node.0;
            raise(
                node,
                Budget {
                    stack: UNKNOWN,
                    ..needed
                },
            );
            changed.extend(
                ((before.registers, before.barriers) != (node.0.registers, node.0.barriers))
                    .then_some(caller),
            );
        }
    }
}

/// The calls between functions, as pairs of symbols.
///
/// `.nv.callgraph` has four lists, each after a marker: calls, functions whose address is taken,
/// functions that call through an address, and who takes whose address.
fn call_graph(
    editor: &mut Editor,
    program: &Program,
    units: &[Unit],
) -> Result<Vec<(usize, usize)>> {
    let section = editor
        .elf
        .section_of_kind(section::CALL_GRAPH)
        .map(|(index, _)| index);
    let mut entries: Vec<u32> = section
        .iter()
        .flat_map(|&index| words(editor.elf.sections[index].bytes()))
        .collect();
    let (mut list, mut calls, mut end_of_calls) = (0, FxHashSet::default(), 0);
    let (mut taken, mut indirect) = (Vec::new(), Vec::new());
    for (index, &[first, second]) in entries.as_chunks().0.iter().enumerate() {
        match (first, list) {
            (0, _) => list = second.wrapping_neg(),
            (_, 1) => drop(calls.insert((first as usize, second as usize))),
            (_, 2) => taken.push((first as usize, second)),
            (_, 3) => indirect.push((first as usize, second)),
            _ => {}
        }
        if list == 1 {
            end_of_calls = 2 * index + 2;
        }
    }
    let is_function = |symbol: &usize| editor.symbols[*symbol].kind == consts::STT_FUNC;
    let mut stored = Vec::new();
    for variable in &program.variables {
        for relocation in &variable.relocations {
            stored.extend(
                Some(editor.symbol(&relocation.symbol, variable.span)?).filter(is_function),
            );
        }
    }
    let mut added = Vec::new();
    for (unit, needs) in units
        .iter()
        .filter_map(|unit| Some((unit, unit.encoded.needs.as_ref()?)))
    {
        let Some(caller) = unit.parts.symbol else {
            continue;
        };
        let mut callees = if needs.calls_indirectly {
            stored.clone()
        } else {
            Vec::new()
        };
        for &(_, span, ref tag) in &unit.encoded.tags {
            let Tag::Relocation(relocation) = tag else {
                continue;
            };
            let is_call = relocation.kind == crate::format::relocation::call(editor.target.sm());
            let callee = editor.symbol(&relocation.symbol, span)?;
            // In code from scratch, to take another function's address counts as calling it.
            let takes_address = unit.function.original.is_none()
                && callee != caller
                && matches!(relocation.symbol, SymbolRef::Name(_));
            callees.extend(
                Some(callee).filter(|callee| (is_call || takes_address) && is_function(callee)),
            );
        }
        added.extend(
            callees
                .into_iter()
                .filter(|&callee| calls.insert((caller, callee)))
                .flat_map(|callee| [caller as u32, callee as u32]),
        );
    }
    if let Some(section) = section.filter(|_| !added.is_empty() && end_of_calls > 0) {
        entries.splice(end_of_calls..end_of_calls, added);
        editor.set(section, word_bytes(entries));
    }
    // A call through an address can reach any function of its prototype. Such calls meet in a node
    // that is no symbol, so that the pairs grow no faster than the lists.
    let prototypes = |list: &[(usize, u32)]| FxHashSet::from_iter(list.iter().map(|entry| entry.1));
    let shared = &prototypes(&taken) & &prototypes(&indirect);
    let meeting = |prototype: u32| shared.contains(&prototype).then_some(!(prototype as usize));
    calls.extend(
        indirect
            .iter()
            .filter_map(|&(caller, prototype)| Some((caller, meeting(prototype)?))),
    );
    calls.extend(
        taken
            .iter()
            .filter_map(|&(callee, prototype)| Some((meeting(prototype)?, callee))),
    );
    Ok(calls.into_iter().collect())
}
