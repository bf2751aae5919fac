//! The descriptors and the metadata of a code object whose kernels a source replaces.

use gpuasm_amdgpu::Target;
use gpuasm_syntax::{Diagnostic, Result, unescape_name};
use rmpv::Value;
use rustc_hash::FxHashMap;

use crate::assemble::Assembler;
use crate::{descriptor, metadata};

type Settings = Vec<(&'static str, u32)>;

impl<'a> Assembler<'a> {
    /// Gives the kernels of `object` the descriptors and the metadata that the source has for
    /// them. Where it has only a descriptor, the metadata follows what that changes.
    pub(super) fn move_descriptors(&mut self, object: &mut Self) -> Result<()> {
        let mut described = std::mem::take(&mut self.derived_metadata);
        for section in self
            .sections
            .iter()
            .filter(|section| *section.name == *b".note")
        {
            described.extend(metadata::kernels(section.bytes()));
        }
        let mut described = by_symbol(described);
        let notes = object.section_indices.get(&(b".note".to_vec(), 0)).copied();
        let before = by_symbol(notes.map_or(Vec::new(), |index| {
            metadata::kernels(object.sections[index].bytes())
        }));
        let indices: FxHashMap<_, _> = object
            .kernels
            .iter()
            .map(|kernel| unescape_name(kernel.name))
            .zip(0..)
            .collect();
        let mut changed = Vec::new();
        for kernel in &self.kernels {
            let index: usize = *indices.get(&unescape_name(kernel.name)).ok_or_else(|| {
                Diagnostic::error(
                    kernel.name,
                    "the code object has no descriptor of this name to replace",
                )
            })?;
            let (old, new) = (
                object.descriptor(&object.kernels[index])?,
                self.descriptor(kernel)?,
            );
            object.kernels[index].replacement = Some(new);
            let symbol = String::from_utf8_lossy(&unescape_name(kernel.symbol)).into_owned();
            let Some(before) = before.get(&symbol) else {
                continue;
            };
            let after = described.remove(&symbol).unwrap_or_else(|| {
                let stored = [old, new].map(|stored| descriptor::decode(kernel.target, &stored));
                renewed(
                    kernel.target,
                    before,
                    &stored,
                    &self.values(kernel).unwrap_or_default(),
                )
            });
            if !parameters(before).eq(parameters(&after)) {
                let layout =
                    parameters(before).map(|(offset, size)| format!("{size} bytes at {offset}"));
                let help = format!(
                    "it had {}",
                    Some(layout.collect::<Vec<_>>().join(", "))
                        .filter(|list| !list.is_empty())
                        .unwrap_or("none".into())
                );
                object.warnings.push(
                    Diagnostic::warning(
                        kernel.name,
                        "this kernel now has other parameters than its callers pass",
                    )
                    .with_help(help),
                );
            }
            changed.extend((after != *before).then_some(after));
        }
        if let (Some(index), Some(kernel)) =
            (notes.filter(|_| !changed.is_empty()), self.kernels.first())
        {
            let section = object.sections[index].data.get_or_insert_default().to_mut();
            *section = metadata::with_kernels(section, changed, kernel.target, object.version)
                .ok_or_else(|| {
                    Diagnostic::error(
                        kernel.name,
                        "the metadata of the code object cannot be changed",
                    )
                })?;
        }
        Ok(())
    }
}

fn by_symbol(kernels: Vec<Value>) -> FxHashMap<String, Value> {
    let named = kernels
        .into_iter()
        .filter_map(|kernel| Some((kernel[".symbol"].as_str()?.to_owned(), kernel)));
    named.collect()
}

/// The offset and the size of each parameter that a caller passes.
fn parameters(kernel: &Value) -> impl Iterator<Item = (u64, u64)> {
    let is_passed = |argument: &&Value| {
        !argument[".value_kind"]
            .as_str()
            .is_some_and(|kind| kind.starts_with("hidden_"))
    };
    let arguments = kernel[".args"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(is_passed);
    arguments.filter_map(|argument| argument[".offset"].as_u64().zip(argument[".size"].as_u64()))
}

/// The metadata of a kernel whose descriptor held `old` and holds `new`, which was `written` so.
fn renewed(
    target: Target,
    kernel: &Value,
    [old, new]: &[Settings; 2],
    written: &Settings,
) -> Value {
    let find = |settings: &Settings, name: &str| {
        settings
            .iter()
            .find(|setting| setting.0 == name)
            .map(|setting| setting.1)
    };
    let value = |name| find(written, name).or(find(new, name)).unwrap_or(0);
    let differs = |name| find(old, name) != find(new, name);
    let scalars = value("next_free_sgpr")
        .saturating_add(descriptor::reserved_scalars(target, |name| {
            find(written, name)
        }));
    let mut kernel = kernel.clone();
    let Value::Map(entries) = &mut kernel else {
        return kernel;
    };
    for (key, stored) in entries {
        let copy = |name| differs(name).then(|| value(name));
        let number = match key.as_str().unwrap_or_default() {
            ".group_segment_fixed_size" => copy("group_segment_fixed_size"),
            ".private_segment_fixed_size" => copy("private_segment_fixed_size"),
            ".kernarg_segment_size" => copy("kernarg_size"),
            ".vgpr_count" => copy("next_free_vgpr"),
            ".agpr_count"
                if find(new, "accum_offset").is_some()
                    && (differs("accum_offset") || differs("next_free_vgpr")) =>
            {
                Some(value("next_free_vgpr").saturating_sub(value("accum_offset")))
            }
            ".sgpr_count" => copy("next_free_sgpr").map(|_| scalars),
            ".wavefront_size" => copy("wavefront_size32").map(|is_narrow| 64 >> is_narrow),
            ".workgroup_processor_mode" => differs("workgroup_processor_mode").then(|| {
                find(new, "workgroup_processor_mode").unwrap_or(u32::from(!target.cu_mode))
            }),
            ".uses_dynamic_stack" if differs("uses_dynamic_stack") => {
                *stored = (value("uses_dynamic_stack") == 1).into();
                None
            }
            _ => None,
        };
        if let Some(number) = number {
            *stored = number.into();
        }
    }
    kernel
}
