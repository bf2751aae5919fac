//! A code object that is being read.

use gpuasm_amdgpu::Target;
use gpuasm_elf::{Class, Elf, Symbol, consts};
use rmpv::ValueRef;
use serde::Serialize;

use crate::metadata::{self, entry, list, text};
use crate::{Error, header};

/// Whether `bytes` start like an ELF file for an AMD GPU.
pub fn is_code_object(bytes: &[u8]) -> bool {
    bytes.starts_with(&consts::ELFMAG)
        && bytes.get(18..20) == Some(&consts::EM_AMDGPU.to_le_bytes())
}

/// A loadable or relocatable code object.
pub struct CodeObject<'a> {
    pub(crate) elf: Elf<'a>,
    pub(crate) target: Target,
}

/// What a code object holds.
#[derive(Debug, Clone, Serialize)]
pub struct Info {
    /// The version of the code object format.
    pub code_object_version: u8,
    /// Whether it must be linked before it can be loaded.
    pub relocatable: bool,
    /// Its kernels, as its metadata describes them.
    pub kernels: Vec<KernelInfo>,
}

/// One kernel. Sizes are in bytes.
#[derive(Debug, Clone, Serialize)]
pub struct KernelInfo {
    /// The name of its symbol.
    pub name: String,
    /// The size of its code.
    pub code_size: u64,
    /// Its vector registers.
    pub vgprs: u64,
    /// Its accumulation registers.
    pub agprs: u64,
    /// Its scalar registers.
    pub sgprs: u64,
    /// The LDS that each work-group has from the start.
    pub shared_memory: u64,
    /// The scratch memory of each lane.
    pub local_memory: u64,
    /// The lanes of its waves.
    pub wave_size: u64,
    /// The most lanes in a work-group.
    pub max_threads: u64,
    /// Its arguments, with the hidden ones.
    pub parameters: Vec<Argument>,
}

/// One argument of a kernel.
#[derive(Debug, Clone, Serialize)]
pub struct Argument {
    /// Its place in the kernel's arguments.
    pub offset: u64,
    /// Its size.
    pub size: u64,
    /// `global_buffer`, `by_value` and so on.
    pub kind: String,
}

impl<'a> CodeObject<'a> {
    /// Reads the headers.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let elf = Elf::parse(bytes)?;
        if !is_code_object(bytes) || elf.header.class != Class::Elf64 {
            return Err(Error::Invalid(
                "this is not a code object for GCN, CDNA or RDNA".into(),
            ));
        }
        Ok(Self {
            target: header::target_of(&elf.header)?,
            elf,
        })
    }

    /// What it was made for.
    pub fn target(&self) -> Target {
        self.target
    }

    pub(crate) fn is_relocatable(&self) -> bool {
        self.elf.header.kind == consts::ET_REL
    }

    /// The full symbol table, or else the dynamic one.
    pub(crate) fn symbols(&self) -> Result<Vec<Symbol<'_>>, Error> {
        let table = self
            .elf
            .section_of_kind(consts::SHT_SYMTAB)
            .or(self.elf.section_of_kind(consts::SHT_DYNSYM));
        Ok(table
            .map(|(_, table)| self.elf.symbols(table))
            .transpose()?
            .unwrap_or_default())
    }

    /// The names of its kernels and other functions.
    pub fn function_names(&self) -> Result<Vec<&[u8]>, Error> {
        let functions = self
            .symbols()?
            .into_iter()
            .filter(|symbol| symbol.kind == consts::STT_FUNC && symbol.section != 0);
        Ok(functions.map(|symbol| symbol.name).collect())
    }

    /// What `read` makes of the metadata of each kernel.
    pub(crate) fn described_kernels<T>(
        &self,
        mut read: impl FnMut(&ValueRef) -> T,
    ) -> Result<Vec<T>, Error> {
        let (sections, mut kernels) = (self.elf.sections.iter(), Vec::new());
        let notes = sections
            .filter(|section| section.kind == consts::SHT_NOTE)
            .flat_map(|section| metadata::notes(section.bytes()));
        for contents in notes.filter_map(|note| note.1) {
            let root = metadata::read(contents)
                .ok_or_else(|| Error::Invalid("the metadata is damaged".into()))?;
            kernels.extend(list(&root, "amdhsa.kernels").iter().map(&mut read));
        }
        Ok(kernels)
    }

    /// Its kernels and their resources.
    pub fn info(&self) -> Result<Info, Error> {
        let sizes: rustc_hash::FxHashMap<_, _> = self
            .symbols()?
            .iter()
            .map(|symbol| (symbol.name, symbol.size))
            .collect();
        let number = |map: &ValueRef, key| entry(map, key).and_then(ValueRef::as_u64).unwrap_or(0);
        let string = |map: &ValueRef, key| {
            entry(map, key)
                .and_then(text)
                .unwrap_or_default()
                .to_owned()
        };
        let kernels = self.described_kernels(|kernel| {
            let name = string(kernel, ".symbol")
                .strip_suffix(".kd")
                .map_or_else(|| string(kernel, ".name"), str::to_owned);
            KernelInfo {
                code_size: sizes.get(name.as_bytes()).copied().unwrap_or(0),
                name,
                vgprs: number(kernel, ".vgpr_count"),
                agprs: number(kernel, ".agpr_count"),
                sgprs: number(kernel, ".sgpr_count"),
                shared_memory: number(kernel, ".group_segment_fixed_size"),
                local_memory: number(kernel, ".private_segment_fixed_size"),
                wave_size: number(kernel, ".wavefront_size"),
                max_threads: number(kernel, ".max_flat_workgroup_size"),
                parameters: Vec::from_iter(list(kernel, ".args").iter().map(|argument| Argument {
                    offset: number(argument, ".offset"),
                    size: number(argument, ".size"),
                    kind: string(argument, ".value_kind"),
                })),
            }
        })?;
        Ok(Info {
            code_object_version: header::version_of(&self.elf.header),
            relocatable: self.is_relocatable(),
            kernels,
        })
    }
}
