//! What a cubin holds, found without decoding its code.

use gpuasm_elf::{Symbol, consts};
use serde::Serialize;

use crate::demangle::demangle;
use crate::format::attribute::id;
use crate::format::index::{BARRIER_MASK, BARRIER_SHIFT, Parts};
use crate::format::{self, launch};
use crate::{Cubin, Parameter, Space};

/// A summary of a cubin.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Info {
    /// The target, such as `sm_90a`.
    pub arch: String,
    /// The version of the file format.
    pub abi_version: u8,
    /// Whether the file still has to be linked.
    pub relocatable: bool,
    /// The kernels, and the device functions that have a section of their own.
    pub kernels: Vec<KernelInfo>,
    /// The global and constant variables.
    pub variables: Vec<VariableInfo>,
}

/// A summary of a kernel or a device function. Sizes are in bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct KernelInfo {
    /// The name in the file.
    pub name: String,
    /// The C++ declaration, if the name is mangled.
    pub demangled: Option<String>,
    /// Whether it is a kernel.
    pub is_entry: bool,
    /// The size of the code.
    pub code_size: u64,
    /// Registers per thread.
    pub registers: u32,
    /// Named barriers.
    pub barriers: u32,
    /// Static shared memory per block, with the driver's share from sm_90 on.
    pub shared_memory: u64,
    /// Stack and other local memory per thread.
    pub local_memory: u32,
    /// The constant banks of this function alone, parameters included.
    pub constant_memory: u64,
    /// The parameters, in order.
    pub parameters: Vec<Parameter>,
    /// The largest block that it can be launched with.
    pub max_threads: Option<[u32; 3]>,
    /// The block that it must be launched with.
    pub required_threads: Option<[u32; 3]>,
    /// The blocks in its cluster.
    pub cluster: Option<[u32; 3]>,
}

/// A summary of a variable.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct VariableInfo {
    /// The name in the file.
    pub name: String,
    /// Where it lives.
    pub space: Space,
    /// Its size in bytes.
    pub size: u64,
}

impl Cubin<'_> {
    /// Summarises the file.
    pub fn info(&self) -> Info {
        Info {
            arch: self.arch(),
            abi_version: self.elf.header.abi_version,
            relocatable: self.is_relocatable(),
            kernels: self
                .functions
                .iter()
                .map(|parts| self.kernel_info(parts))
                .collect(),
            variables: self
                .symbols
                .iter()
                .filter_map(|symbol| self.variable_info(symbol))
                .collect(),
        }
    }

    fn kernel_info(&self, parts: &Parts) -> KernelInfo {
        let name = parts.name(&self.elf);
        let code = &self.elf.sections[parts.code];
        let size = |index: Option<usize>| index.map_or(0, |index| self.elf.sections[index].size);
        let records = self.attributes(parts).unwrap_or_default();
        let find = |id| records.iter().find(|record| record.id == id);
        let shape = |id| {
            find(id).and_then(|record| Some([record.word(0)?, record.word(1)?, record.word(2)?]))
        };
        // Recursion makes the size of the stack unknown, which is written as all ones.
        let stack = self
            .count(parts, id::MIN_STACK_SIZE)
            .filter(|&size| size != u32::MAX);
        KernelInfo {
            name: String::from_utf8_lossy(name).into(),
            demangled: demangle(name),
            is_entry: self.is_kernel(parts),
            code_size: code.size,
            registers: self.registers(parts).unwrap_or(0),
            barriers: find(id::NUM_BARRIERS).map_or(
                (code.flags >> BARRIER_SHIFT & BARRIER_MASK) as u32,
                |record| record.first(),
            ),
            shared_memory: size(parts.shared),
            local_memory: (stack.or(self.count(parts, id::FRAME_SIZE)).unwrap_or(0))
                .saturating_add(size(parts.local) as u32),
            constant_memory: size(parts.parameters) + size(parts.constants),
            parameters: launch::parameters(&records),
            max_threads: shape(id::MAX_THREADS),
            required_threads: shape(id::REQNTID),
            cluster: shape(id::CTA_PER_CLUSTER),
        }
    }

    fn variable_info(&self, symbol: &Symbol) -> Option<VariableInfo> {
        let space = match &*self.elf.sections.get(usize::from(symbol.section))?.name {
            _ if !matches!(symbol.kind, consts::STT_OBJECT | format::symbol::VARIABLE) => {
                return None;
            }
            b".nv.global" | b".nv.global.init" => Space::Global,
            // Files for Fermi keep their constant variables in bank 2.
            b".nv.constant3" | b".nv.constant2" => Space::Constant,
            _ => return None,
        };
        Some(VariableInfo {
            name: String::from_utf8_lossy(symbol.name).into(),
            space,
            size: symbol.size,
        })
    }
}
