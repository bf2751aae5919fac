//! The `.nv.info` section of one function.

use gpuasm_elf::consts;
use gpuasm_syntax::{Diagnostic, Result};

use super::calls::Budget;
use super::editor::Editor;
use super::{Unit, declare};
use crate::format::attribute::{self, Format, LISTS, Record, id};
use crate::format::launch;
use crate::{Attribute, SymbolRef, Tag, Value};

/// The attributes that ptxas gives every function, in its order.
fn usual(sm: u32, is_kernel: bool) -> Vec<Attribute> {
    let mut list = vec![Attribute::new(id::CUDA_API_VERSION, [declare::release(sm)])];
    // Which faults of the hardware the code is marked for.
    let workarounds = match sm {
        ..80 => Some(1),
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
    if is_kernel {
        list.extend(
            [id::PARAM_CBANK, id::CBANK_PARAM_SIZE, id::KPARAM_INFO].map(Attribute::derived),
        );
        list.extend(matches!(sm, 101 | 110).then(|| Attribute::new(id::RESERVED_SMEM_USED, [])));
        list.push(Attribute::new(
            id::MAXREG_COUNT,
            [crate::encode::MAX_REGISTERS],
        ));
    }
    list.extend((sm >= 100).then(|| Attribute::new(id::VRC_CTA_INIT_COUNT, [0])));
    list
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
        usual(editor.target.sm(), function.is_kernel)
    });
    if function.original.is_none() {
        function
            .attributes
            .iter()
            .for_each(|attribute| list.set(attribute.clone()));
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
            Tag::Targets(_) => &[id::INDIRECT_BRANCH_TARGETS],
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
    // The hand-written kernels in cuBLAS list and announce no instruction, and are left that way.
    let keeps_lists = [id::EXIT_INSTR_OFFSETS, id::CUDA_API_VERSION]
        .into_iter()
        .any(|id| list.find(id).is_some());
    if function.is_kernel && keeps_lists {
        list.set(Attribute::derived(id::EXIT_INSTR_OFFSETS));
    }
    for &(id, value) in needs.announced.iter().filter(|_| keeps_lists) {
        list.require(Attribute::new(id, value));
        value.into_iter().for_each(|value| list.raise(id, value));
    }
    if function.original.is_some() {
        list.raise(id::MAXREG_COUNT, budget.registers.unwrap_or(0));
    }
    for &(_, span, ref tag) in &unit.encoded.tags {
        let Tag::Relocation(
            relocation @ crate::Relocation {
                symbol: SymbolRef::Name(name),
                ..
            },
        ) = tag
        else {
            continue;
        };
        let symbol = editor.symbols[editor.symbol(&relocation.symbol, span)?];
        if symbol.kind == consts::STT_FUNC && symbol.section == consts::SHN_UNDEF {
            list.require(Attribute::new(id::EXTERNS, []));
            let externs = list
                .find(id::EXTERNS)
                .and_then(|externs| externs.values.as_mut());
            let value = Value::Symbol(name.clone());
            externs
                .filter(|externs| !externs.contains(&value))
                .into_iter()
                .for_each(|externs| externs.push(value.clone()));
        }
    }
    Ok(list)
}

pub(super) fn records(
    editor: &Editor,
    unit: &Unit,
    budget: Budget,
) -> Result<Vec<Record<'static>>> {
    let function = unit.function;
    let mut records = Vec::new();
    for Attribute { id, format, values } in gather(editor, unit, budget)?.0 {
        let value = |value: &Value| match value {
            Value::Number(number) => Ok(*number),
            Value::Label(label) => unit.encoded.offset(*label, function.span),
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
    let size = launch::parameter_size(&function.parameters);
    if size > launch::MAX_PARAMETER_BYTES {
        return Err(Diagnostic::error(
            function.span,
            format!(
                "the parameters pass the limit of {} bytes",
                launch::MAX_PARAMETER_BYTES
            ),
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
        id::EXIT_INSTR_OFFSETS => values.clone_from(&unit.encoded.exits),
        _ => {
            for &(offset, span, ref tag) in &unit.encoded.tags {
                match tag {
                    Tag::Targets(targets) if id == id::INDIRECT_BRANCH_TARGETS => {
                        values.extend([offset, 0, targets.len() as u32]);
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
                        let list = list.ok_or_else(|| Diagnostic::error(span, format!("attribute {attribute:#x} is not a list of instructions with {} values", noted.len())))?;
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
