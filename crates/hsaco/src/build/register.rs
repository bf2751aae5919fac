//! The registers of a built instruction.

use std::ops::Range;

use gpuasm_amdgpu::File;

/// Registers in a row, of the file numbered `FILE`: fixed ones, or a named one or a part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterOf<const FILE: usize>(pub(super) Slot);

/// Vector registers.
pub type Reg = RegisterOf<{ File::Vector as usize }>;
/// Accumulation registers.
pub type AReg = RegisterOf<{ File::Accumulation as usize }>;
/// Scalar registers.
pub type UReg = RegisterOf<{ File::Scalar as usize }>;

/// The address of the kernel's parameters.
pub const KERNARG: UReg = UReg::given("kernarg", 2);
/// The work-group's place in the grid.
pub const WORKGROUP_ID: [UReg; 3] = [
    UReg::given("workgroup_id.x", 1),
    UReg::given("workgroup_id.y", 1),
    UReg::given("workgroup_id.z", 1),
];
/// The work-item's place in its work-group.
pub const WORKITEM_ID: [Reg; 3] = [
    Reg::given("workitem_id.x", 1),
    Reg::given("workitem_id.y", 1),
    Reg::given("workitem_id.z", 1),
];
/// The address of the dispatch packet.
pub const DISPATCH_PTR: UReg = UReg::given("dispatch_ptr", 2);
/// The address of the queue.
pub const QUEUE_PTR: UReg = UReg::given("queue_ptr", 2);
/// The number of the dispatch.
pub const DISPATCH_ID: UReg = UReg::given("dispatch_id", 2);
/// The buffer descriptor of the wave's scratch memory, on processors that have one.
pub const SCRATCH_BUFFER: UReg = UReg::given("scratch_buffer", 4);

/// What the numbers of a [`Slot`] count from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    File,
    /// The function's name with this number.
    Named(u32),
    /// A name that every kernel has, and its registers.
    Given(&'static str, u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub file: File,
    pub base: Base,
    pub index: u16,
    pub count: u16,
}

impl<const FILE: usize> RegisterOf<FILE> {
    const fn new(base: Base, index: u16, count: u16) -> Self {
        let file = [File::Vector, File::Accumulation, File::Scalar][FILE];
        Self(Slot {
            file,
            base,
            index,
            count,
        })
    }

    const fn given(name: &'static str, count: u16) -> Self {
        Self::new(Base::Given(name, count), 0, count)
    }

    /// The register with this number, which the allocator keeps clear of.
    pub const fn fixed(index: u16) -> Self {
        Self::new(Base::File, index, 1)
    }

    /// The one register `part` places further on.
    pub fn part(self, part: u16) -> Self {
        self.parts(part..part.saturating_add(1))
    }

    /// The registers that are so many places further on: `Reg::fixed(4).parts(0..2)` is `v[4:5]`.
    pub fn parts(self, parts: Range<u16>) -> Self {
        Self::new(
            self.0.base,
            self.0.index.saturating_add(parts.start),
            parts.len() as u16,
        )
    }

    /// How many registers these are.
    pub fn count(self) -> u16 {
        self.0.count
    }
}

/// The types of registers: [`Reg`], [`UReg`] and [`AReg`].
pub trait RegisterType: Copy {
    /// Its register file.
    const FILE: File;

    #[doc(hidden)]
    fn named(number: u32, count: u16) -> Self;
}

impl<const FILE: usize> RegisterType for RegisterOf<FILE> {
    const FILE: File = Self::fixed(0).0.file;

    fn named(number: u32, count: u16) -> Self {
        Self::new(Base::Named(number), 0, count)
    }
}
