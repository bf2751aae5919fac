//! The `.nv.info` section of one function.

use gpuasm_elf::consts;
use gpuasm_sass::Target;
use gpuasm_syntax::{Diagnostic, Result};
use rustc_hash::FxHashSet;

use super::calls::Budget;
use super::editor::Editor;
use super::{Unit, skeleton};
use crate::format::attribute::{self, Format, LISTS, Record, id};
use crate::format::index::BARRIER_MASK;
use crate::format::launch;
use crate::needs::Needs;
use crate::{Attribute, Function, SymbolRef, Tag, Value};

/// The attributes that ptxas gives every function, in its order.
fn usual(sm: u32, function: &Function, registers: u32) -> Vec<Attribute> {
    let mut list = Vec::new();
    list.extend((sm > 30).then(|| Attribute::new(id::CUDA_API_VERSION, [skeleton::release(sm)])));
    // Which faults of the hardware the code is marked for.
    let workarounds = match sm {
        ..70 => None,
        70..80 => Some(1),
        87 => Some(2),
        80..90 => None,
        101 => Some(8),
        107 | 120.. => Some(0x20),
        _ => Some(0x28),
    };
    list.extend(workarounds.map(|mask| Attribute::new(id::SW_WAR, [mask])));
    list.extend((80..89).contains(&sm).then(|| Attribute {
        format: Format::Flag,
        ..Attribute::new(0x35, [])
    }));
    list.extend((sm >= 90).then(|| Attribute::new(id::SPARSE_MMA_MASK, [0])));
    if function.is_kernel {
        list.extend(
            [id::PARAM_CBANK, id::CBANK_PARAM_SIZE, id::KPARAM_INFO].map(Attribute::derived),
        );
        list.extend(matches!(sm, 101 | 110).then(|| Attribute::new(id::RESERVED_SMEM_USED, [])));
        if sm >= 30 {
            let most = launch::max_registers_in_block(sm, block_size(function));
            list.push(Attribute::new(id::MAXREG_COUNT, [most.max(registers)]));
        }
        if (30..70).contains(&sm) {
            list.extend(
                [id::S2RCTAID_INSTR_OFFSETS, id::EXIT_INSTR_OFFSETS].map(Attribute::derived),
            );
        }
    }
    list.extend((sm >= 100).then(|| Attribute::new(id::VRC_CTA_INIT_COUNT, [0])));
    list
}

/// The numbers that `function` states for attribute `id`.
fn stated(function: &Function, id: u8) -> impl Iterator<Item = u32> {
    let attribute = function
        .attributes
        .iter()
        .rfind(|attribute| attribute.id == id);
    let values = attribute.and_then(|attribute| attribute.values.as_deref());
    values
        .into_iter()
        .flatten()
        .filter_map(|value| match value {
            Value::Number(number) => Some(*number),
            _ => None,
        })
}

/// The threads of the largest block that `function` asks for; 1 if it names none.
fn block_size(function: &Function) -> u32 {
    let threads = |id| stated(function, id).fold(1, u32::saturating_mul);
    threads(id::REQNTID).max(threads(id::MAX_THREADS))
}

/// Whether the `num_barriers` of a function is only its way to state what the section's flags hold.
fn states_barriers(target: Target, function: &Function) -> bool {
    target.sm() < 70 && function.original.is_none()
}

/// The barrier count that a function wants in the flags of its section.
pub(super) fn stated_barriers(target: Target, function: &Function) -> u32 {
    let count = stated(function, id::NUM_BARRIERS).next();
    count
        .filter(|_| states_barriers(target, function))
        .map_or(0, |count| count.min(BARRIER_MASK as u32))
}

/// Before sm_70, the room for what overflows the warp's own stack, in the form of each target.
///
/// It is a bound: an entry for each thread that can wait in the kernel and in each call, and one for
/// each instruction that pushes an address.
fn warp_stack(sm: u32, needs: &Needs) -> Attribute {
    const THREADS: u32 = 32;
    const MOST_ENTRIES: u32 = 4096;
    let entries = (needs.calls.saturating_add(1).saturating_mul(THREADS))
        .saturating_add(needs.pushes)
        .min(MOST_ENTRIES);
    match sm {
        ..30 => Attribute::new(id::SYNC_STACK, [(entries << 16) | (12 * entries), THREADS]),
        _ => Attribute::new(id::CRS_STACK_SIZE, [16 * entries]),
    }
}

/// A function's attributes while they are brought up to date.
struct List(Vec<Attribute>);

impl List {
    fn find(&mut self, id: u8) -> Option<&mut Attribute> {
        self.0.iter_mut().find(|attribute| attribute.id == id)
    }

    fn require(&mut self, attribute: Attribute) {
        if self.find(attribute.id).is_none() {
            self.0.push(attribute);
        }
    }

    fn set(&mut self, attribute: Attribute) {
        match self.find(attribute.id) {
            Some(old) => *old = attribute,
            None => self.0.push(attribute),
        }
    }

    /// Makes an attribute of one number at least `least`.
    fn raise(&mut self, id: u8, least: u32) {
        if let Some(Some([Value::Number(number)])) = self
            .find(id)
            .map(|attribute| attribute.values.as_deref_mut())
        {
            *number = least.max(*number);
        }
    }
}

/// The attributes that the function has or needs.
fn gather(editor: &Editor, unit: &Unit, budget: Budget) -> Result<List> {
    let function = unit.function;
    let mut list = List(if function.original.is_some() {
        function.attributes.clone()
    } else {
        usual(editor.target.sm(), function, budget.registers.unwrap_or(0))
    });
    if function.original.is_none() {
        function
            .attributes
            .iter()
            .for_each(|attribute| list.set(attribute.clone()));
        if states_barriers(editor.target, function) {
            list.0.retain(|attribute| attribute.id != id::NUM_BARRIERS);
        }
        if list.find(id::CTA_PER_CLUSTER).is_some() {
            list.require(Attribute::new(id::EXPLICIT_CLUSTER, []));
        }
    }
    if !function.parameters.is_empty()
        && list.find(id::KPARAM_INFO).is_none()
        && list.find(id::KPARAM_INFO_V2).is_none()
    {
        [id::PARAM_CBANK, id::CBANK_PARAM_SIZE, id::KPARAM_INFO]
            .into_iter()
            .for_each(|id| list.require(Attribute::derived(id)));
    }
    for &(_, span, ref tag) in &unit.encoded.tags {
        let ids: &[u8] = match tag {
            Tag::Listed {
                attribute: id::COOP_GROUP_INSTR_OFFSETS,
                ..
            } => &[id::COOP_GROUP_MASK_REGIDS, id::COOP_GROUP_INSTR_OFFSETS],
            Tag::Listed { attribute, .. } => &[*attribute],
            Tag::Targets(_) if editor.target.sm() >= 50 => &[id::INDIRECT_BRANCH_TARGETS],
            _ => &[],
        };
        for &id in ids {
            list.require(Attribute::derived(id));
            if list
                .find(id)
                .is_some_and(|attribute| attribute.values.is_some())
            {
                return Err(Diagnostic::error(
                    span,
                    "this instruction has a tag for an attribute that is written out",
                )
                .with_help("add it to that `.attribute` line"));
            }
        }
    }
    if budget.barriers > 0 {
        list.require(Attribute::new(id::NUM_BARRIERS, [0]));
        list.raise(id::NUM_BARRIERS, budget.barriers);
    }
    let Some(needs) = &unit.encoded.needs else {
        return Ok(list);
    };
    if function.is_kernel && function.original.is_none() && needs.calls + needs.pushes > 0 {
        list.require(warp_stack(editor.target.sm(), needs));
    }
    // The hand-written kernels in cuBLAS list and announce no instruction, and are left that way.
    let keeps_lists = [id::EXIT_INSTR_OFFSETS, id::CUDA_API_VERSION]
        .into_iter()
        .any(|id| list.find(id).is_some());
    if function.is_kernel && keeps_lists {
        list.set(Attribute::derived(id::EXIT_INSTR_OFFSETS));
        if !needs.block_index_reads.is_empty() {
            list.set(Attribute::derived(id::S2RCTAID_INSTR_OFFSETS));
        }
    }
    for &(id, value) in needs.announced.iter().filter(|_| keeps_lists) {
        list.require(Attribute::new(id, value));
        value.into_iter().for_each(|value| list.raise(id, value));
    }
    if function.original.is_some() {
        list.raise(id::MAXREG_COUNT, budget.registers.unwrap_or(0));
    }
    list_externs(editor, unit, &mut list)?;
    Ok(list)
}

/// Lists the functions that the code names and the file does not define.
fn list_externs(editor: &Editor, unit: &Unit, list: &mut List) -> Result<()> {
    let mut names = Vec::new();
    for &(_, span, ref tag) in &unit.encoded.tags {
        if let Tag::Relocation(relocation) = tag
            && let SymbolRef::Name(name) = &relocation.symbol
        {
            let symbol = editor.symbols[editor.symbol(&relocation.symbol, span)?];
            let is_extern = symbol.kind == consts::STT_FUNC && symbol.section == consts::SHN_UNDEF;
            names.extend(is_extern.then_some(name));
        }
    }
    if names.is_empty() {
        return Ok(());
    }
    list.require(Attribute::new(id::EXTERNS, []));
    if let Some(externs) = list.find(id::EXTERNS).and_then(|own| own.values.as_mut()) {
        let listed = externs.iter().filter_map(|value| match value {
            Value::Symbol(name) => Some(name),
            _ => None,
        });
        let mut listed: FxHashSet<_> = listed.collect();
        names.retain(|&name| listed.insert(name));
        let new: Vec<_> = names.into_iter().cloned().map(Value::Symbol).collect();
        externs.extend(new);
    }
    Ok(())
}

pub(super) fn records(
    editor: &Editor,
    unit: &Unit,
    budget: Budget,
) -> Result<Vec<Record<'static>>> {
    let function = unit.function;
    let mut records = Vec::new();
    let mut list = gather(editor, unit, budget)?;
    let is_listed = list.find(id::CBANK_PARAM_OFFSETS).is_some();
    let (layout, is_changed) = (&unit.encoded.layout, unit.encoded.needs.is_some());
    for Attribute { id, format, values } in list.0 {
        let value = |value: &Value| match value {
            Value::Number(number) => Ok(*number),
            // An attribute lists the instruction itself, also one that has moved to the start of a group.
            Value::Label(label) => unit.encoded.offset(*label, function.span).map(|offset| {
                let index = layout.index(offset.into()).filter(|_| is_changed);
                index.map_or(offset, |index| layout.address(index))
            }),
            Value::Symbol(name) => {
                Ok(editor.symbol(&SymbolRef::Name(name.clone()), function.span)? as u32)
            }
        };
        match values {
            Some(values) => records.push(Record::new(
                id,
                format,
                values.iter().map(value).collect::<Result<Vec<_>>>()?,
            )),
            None if matches!(id, id::KPARAM_INFO | id::KPARAM_INFO_V2) => {
                let id = launch::parameter_attribute(&function.parameters);
                records.extend(
                    launch::describe(
                        id,
                        &function.parameters,
                        function
                            .original
                            .as_ref()
                            .is_some_and(|original| original.linked),
                        is_listed,
                    )
                    .map(|values| Record::new(id, format, values)),
                );
            }
            None => records.extend(
                Some(derive(editor, unit, id)?)
                    .filter(|values| !values.is_empty())
                    .map(|values| Record::new(id, format, values)),
            ),
        }
    }
    Ok(records)
}

/// The values of an attribute that follows from the rest of the function; none if it is not needed.
fn derive(editor: &Editor, unit: &Unit, id: u8) -> Result<Vec<u32>> {
    let function = unit.function;
    let (sm, size) = (
        editor.target.sm(),
        launch::parameter_size(&function.parameters),
    );
    let limit = launch::max_parameter_bytes(sm);
    if size > limit {
        return Err(Diagnostic::error(
            function.span,
            format!("the parameters pass the limit of {limit} bytes"),
        ));
    }
    let mut values = Vec::new();
    match id {
        id::PARAM_CBANK | id::CBANK_PARAM_SIZE if size == 0 => {}
        id::CBANK_PARAM_SIZE => values.push(size),
        id::PARAM_CBANK => {
            let symbol = unit.parts.parameters_symbol.ok_or_else(|| {
                Diagnostic::error(
                    function.span,
                    "the file has no constant bank for these parameters",
                )
            })?;
            values.extend([
                symbol as u32,
                size << 16 | function.parameter_base(editor.target),
            ]);
        }
        id::CBANK_PARAM_OFFSETS => {
            values.extend(function.parameters.iter().map(|parameter| parameter.offset))
        }
        id::EXIT_INSTR_OFFSETS => values.clone_from(&unit.encoded.exits),
        id::S2RCTAID_INSTR_OFFSETS
            if sm < 70
                && let Some(needs) = &unit.encoded.needs =>
        {
            let reads = needs.block_index_reads.iter();
            values.extend(reads.map(|&index| unit.encoded.layout.address(index)));
        }
        _ => {
            for &(offset, span, ref tag) in &unit.encoded.tags {
                match tag {
                    Tag::Targets(targets) if id == id::INDIRECT_BRANCH_TARGETS => {
                        let kind = attribute::branch_kind(sm, targets.len());
                        values.extend([offset, kind, targets.len() as u32]);
                        targets.iter().try_for_each(|&target| {
                            unit.encoded
                                .offset(target, span)
                                .map(|offset| values.push(offset))
                        })?;
                    }
                    Tag::Listed {
                        attribute,
                        values: noted,
                    } => {
                        let list = LISTS
                            .iter()
                            .find(|list| list.id == *attribute && list.tag_values() == noted.len());
                        let Some(list) = list else {
                            let count = noted.len();
                            let message = format!(
                                "attribute {attribute:#x} is not a list of instructions with {count} values"
                            );
                            return Err(Diagnostic::error(span, message));
                        };
                        if list.id == id {
                            values.extend(
                                list.prefix
                                    .iter()
                                    .chain([&offset])
                                    .chain(&noted[..list.values]),
                            );
                        } else if (id, list.id)
                            == (id::COOP_GROUP_MASK_REGIDS, id::COOP_GROUP_INSTR_OFFSETS)
                        {
                            values.extend(noted);
                        }
                    }
                    _ => {}
                }
            }
        }
    }
    if !attribute::is_derivable(id) {
        return Err(Diagnostic::error(
            function.span,
            format!("attribute {id:#x} needs a value"),
        ));
    }
    Ok(values)
}
