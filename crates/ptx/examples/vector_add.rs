//! Prints a kernel that adds two vectors of floats.

use gpuasm_ptx::ir::{Modifier::*, Opcode as Op, SpecialRegister::*, Target, Type, Version};

fn main() -> Result<(), gpuasm_ptx::Error> {
    let mut module = gpuasm_ptx::ModuleBuilder::new(Version::new(8, 0), Target::Sm80);
    module.kernel("vector_add", |k| {
        let arrays = ["a", "b", "sum"].map(|name| k.parameter(Type::U64, name));
        let length = k.parameter(Type::U32, "length");
        let ids = [Ctaid.x(), Ntid.x(), Tid.x()].map(|id| k.compute(Op::Mov, [U32], [id]));
        let index = k.compute(Op::MadLo, [U32], ids);
        let outside = k.compute(Op::Setp, [Ge, U32], (index, length));
        k.when(outside, |k| k.emit(Op::Ret, [], ()));
        let [a, b, sum] = arrays.map(|array| k.compute(Op::MadWide, [U32], (index, 4, array)));
        let terms = [a, b].map(|element| k.compute(Op::Ld, [Global, F32], [element.at(0)]));
        let total = k.compute(Op::Add, [F32], terms);
        k.emit(Op::St, [Global, F32], (sum.at(0), total));
        k.emit(Op::Ret, [], ());
    });
    print!("{}", module.finish()?);
    Ok(())
}
