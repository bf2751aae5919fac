//! Builds a kernel that evaluates a polynomial, as a JIT would: `polynomial DEGREE COUNT`.
//!
//! The cubin is built COUNT times and written once to standard output. `cargo xtask bench` times it.

use std::error::Error;
use std::io::Write;

use gpuasm::cubin::build::keyword::SR_TID;
use gpuasm::cubin::build::mnemonic::{EXIT, FFMA, IMAD, LDC, LDG, S2R, STG};
use gpuasm::cubin::build::modifier::{_64, E, U32, WIDE, X};
use gpuasm::cubin::build::{Builder, Decorate, Operate, Reg, at};

fn polynomial(degree: u32) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut k = Builder::kernel("sm_90".parse()?, "polynomial");
    let data = k.param("data", 8, 8);
    let (i, x, p) = (
        k.register::<Reg>("i"),
        k.register::<Reg>("x"),
        k.registers::<Reg>("p", 2),
    );
    k.emit(S2R, (i, SR_TID.dot(X)))?;
    k.emit(LDC.with(_64), (p, data))?;
    k.emit(IMAD.with(WIDE).with(U32), (p, i, 4, p))?;
    k.emit(LDG.with(E), (x, at(p.dot(_64))))?;
    let mut sum = x;
    for coefficient in 1..=degree {
        let next = k.register::<Reg>("sum");
        k.emit(FFMA, (next, sum, x, f64::from(coefficient)))?;
        sum = next;
    }
    k.emit(STG.with(E), (at(p.dot(_64)), sum))?;
    k.emit(EXIT, ())?;
    // Completed in place, the program need not be copied.
    let mut program = k.into_program();
    program.complete()?;
    Ok(program.to_cubin()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let numbers: Vec<u32> = std::env::args()
        .skip(1)
        .map(|number| number.parse())
        .collect::<Result<_, _>>()?;
    let [degree, count] = numbers[..] else {
        return Err("usage: polynomial DEGREE COUNT".into());
    };
    let mut cubin = Vec::new();
    for _ in 0..count {
        cubin = polynomial(degree)?;
    }
    Ok(std::io::stdout().write_all(&cubin)?)
}
