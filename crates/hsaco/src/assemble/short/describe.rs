//! The descriptor and the metadata of a kernel whose registers have their places.

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu::chips::{GFX125, SGPR_INIT_BUG, UNIFIED_REGISTERS};
use gpuasm_elf::consts;
use gpuasm_syntax::{Diagnostic, Result, unescape_name};
use rmpv::Value;
use rustc_hash::FxHashSet;

use super::entry::Entry;
use super::{Placement, Short};
use crate::assemble::Assembler;
use crate::descriptor;
use crate::frame::{MOST_WORK_ITEMS, Parameter, Passing, registers_for_group};
use crate::metadata;

/// Whether a setting follows from the kernel's other directives and its code.
pub fn is_derived(setting: &str) -> bool {
    matches!(
        setting,
        "next_free_vgpr"
            | "next_free_sgpr"
            | "accum_offset"
            | "kernarg_size"
            | "wavefront_size32"
            | "group_segment_fixed_size"
            | "private_segment_fixed_size"
    )
}

impl Entry {
    /// Whether, from gfx10 on, a work-group keeps to one half of a work-group processor.
    pub fn is_in_one_unit(&self, target: Target) -> bool {
        let mode = self.setting("workgroup_processor_mode");
        !target.chip().has(GFX125) && mode.map_or(target.cu_mode, |mode| mode == 0)
    }
}

/// The registers of a kernel as its descriptor counts them.
struct Counts {
    /// The vector registers, and then with the accumulation registers.
    vectors: u32,
    all: u32,
}

impl<'a> Short<'a> {
    fn counts(&self, placement: &Placement) -> Result<Counts> {
        let (target, name) = (self.target(), self.descriptor.name);
        let [own, accumulation, _] = placement.counts.map(u32::from);
        let vectors = own.max(self.frame.least_registers.into());
        let all = descriptor::all_vectors(target, accumulation.into(), vectors.into()) as u32;
        let refuse = |limit, what| {
            Err(Diagnostic::error(
                name,
                format!("this kernel needs {all} vector registers, and {what} allows {limit}"),
            ))
        };
        let least = u32::from(self.frame.least_registers);
        let in_group =
            |items| registers_for_group(target, items, placement.entry.is_in_one_unit(target));
        match (
            self.frame.most_registers.map(u32::from),
            self.frame.work_items().map(in_group),
        ) {
            _ if (1..own).contains(&least) => refuse(least, "`.regcount`"),
            _ if vectors > 256 && !target.chip().has(GFX125) => refuse(256, target.chip().name),
            (Some(limit), _) if vectors > limit => refuse(limit, "`.maxnreg`"),
            (_, Some(limit)) if all > limit => refuse(limit, "the size of its work-groups"),
            _ => Ok(Counts { vectors, all }),
        }
    }

    fn settings(&self, placement: &Placement, counts: &Counts) -> Vec<(&'static str, u32)> {
        let mut settings = placement.entry.settings.clone();
        settings.extend([
            ("group_segment_fixed_size", self.frame.shared_bytes),
            ("private_segment_fixed_size", self.frame.local_bytes),
            (
                "kernarg_size",
                self.frame.parameter_bytes.next_multiple_of(4),
            ),
            ("next_free_vgpr", counts.all),
            ("next_free_sgpr", placement.counts[2].into()),
        ]);
        if self.target().chip().has(UNIFIED_REGISTERS) {
            settings.push(("accum_offset", counts.vectors.next_multiple_of(4)));
        }
        if placement.entry.setting("float_denorm_mode_32").is_none() {
            // As in compiled code. LLVM's assembler flushes denormals unless told otherwise.
            settings.push(("float_denorm_mode_32", 3));
        }
        settings
    }

    fn metadata(&self, placement: &Placement, counts: &Counts, version: u8) -> Result<Value> {
        let (target, frame, entry) = (self.target(), &self.frame, &placement.entry);
        let name = String::from_utf8(unescape_name(self.descriptor.name).into()).map_err(|_| {
            Diagnostic::error(self.descriptor.name, "the name of a kernel must be UTF-8")
        })?;
        let extra = descriptor::reserved_scalars(target, |name| entry.setting(name));
        let scalars = if target.chip().has(SGPR_INIT_BUG) {
            96
        } else {
            u32::from(placement.counts[2]) + extra
        };
        let fits = |&items: &u32| {
            registers_for_group(target, items, entry.is_in_one_unit(target)) >= counts.all
        };
        let largest = (1..=MOST_WORK_ITEMS / 64)
            .rev()
            .map(|waves| 64 * waves)
            .find(fits);
        let mut entries = vec![
            (".symbol", format!("{name}.kd").into()),
            (".name", name.into()),
            (".args", frame.parameters.iter().map(argument).collect()),
            (
                ".kernarg_segment_size",
                frame.parameter_bytes.next_multiple_of(4).into(),
            ),
            (
                ".kernarg_segment_align",
                frame.parameter_alignment.max(4).into(),
            ),
            (".group_segment_fixed_size", frame.shared_bytes.into()),
            (".private_segment_fixed_size", frame.local_bytes.into()),
            (".wavefront_size", target.wave_size().into()),
            (".sgpr_count", scalars.into()),
            (".vgpr_count", counts.all.into()),
            (".sgpr_spill_count", 0.into()),
            (".vgpr_spill_count", 0.into()),
            (
                ".max_flat_workgroup_size",
                frame.work_items().or(largest).unwrap_or(64).into(),
            ),
        ];
        if target.chip().has(UNIFIED_REGISTERS) || target.chip().name == "gfx908" {
            entries.push((".agpr_count", placement.counts[1].into()));
        }
        if let Some(size) = frame.required_size {
            entries.push((".reqd_workgroup_size", size.into_iter().collect()));
        }
        if version >= 5 {
            entries.push((
                ".uses_dynamic_stack",
                (entry.setting("uses_dynamic_stack") == Some(1)).into(),
            ));
        }
        if version >= 5 && target.generation() >= 10 && !target.chip().has(GFX125) {
            entries.push((
                ".workgroup_processor_mode",
                u32::from(!entry.is_in_one_unit(target)).into(),
            ));
        }
        Ok(metadata::sorted_map(entries))
    }
}

fn argument(parameter: &Parameter) -> Value {
    let mut entries = vec![
        (".offset", parameter.offset.into()),
        (".size", parameter.size.into()),
    ];
    let name = Value::from(&*parameter.name);
    entries.extend(match parameter.passing {
        Passing::Value => vec![(".name", name), (".value_kind", "by_value".into())],
        Passing::Pointer => vec![
            (".name", name),
            (".value_kind", "global_buffer".into()),
            (".address_space", "global".into()),
        ],
        Passing::Implicit => vec![(".value_kind", name)],
    });
    metadata::sorted_map(entries)
}

impl<'a> Assembler<'a> {
    /// Writes the descriptor of a kernel, and keeps its metadata.
    pub(super) fn describe(&mut self, short: &Short<'a>, placement: &Placement) -> Result<()> {
        let (counts, mut descriptor) = (short.counts(placement)?, short.descriptor.clone());
        let own = descriptor.settings.len();
        for (setting, value) in short.settings(placement, &counts).into_iter().skip(own) {
            let text = self.reader.derive(&value.to_string(), descriptor.name);
            descriptor.settings.push((text, setting, self.later(text)));
        }
        self.derived_metadata
            .push(short.metadata(placement, &counts, self.version)?);
        self.directive(".pushsection", ".rodata")?;
        self.directive(".p2align", "6")?;
        let placed = self.place_descriptor(descriptor);
        self.directive(".popsection", "").and(placed)
    }

    /// Adds what the short kernels need once all is read: their metadata, and room to prefetch from.
    pub(in crate::assemble) fn finish_short_kernels(&mut self) -> Result<()> {
        let (kernels, Some(first)) = (
            std::mem::take(&mut self.derived_metadata),
            self.shorts.closed.first(),
        ) else {
            return Ok(());
        };
        if kernels.is_empty() {
            return Ok(());
        }
        let (target, opener) = (first.target(), first.opener);
        let sections: FxHashSet<_> = self
            .shorts
            .closed
            .iter()
            .map(|short| short.start.section)
            .collect();
        for section in sections {
            let code = self.sections[section as usize].data.get_or_insert_default();
            descriptor::pad_code_end(target, code.to_mut());
        }
        let index = self.note_section();
        let notes = self.sections[index].data.get_or_insert_default().to_mut();
        *notes = metadata::with_kernels(notes, kernels, target, self.version).ok_or_else(|| {
            Diagnostic::error(
                opener,
                "this kernel cannot be added to the metadata that the source has",
            )
        })?;
        Ok(())
    }

    /// The index of the section for the metadata.
    pub(in crate::assemble) fn note_section(&mut self) -> usize {
        let index = self.section(b".note", 0);
        let section = &mut self.sections[index];
        section.flags |= u64::from(consts::SHF_ALLOC);
        section.align = section.align.max(4);
        index
    }
}
