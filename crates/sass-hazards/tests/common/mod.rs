//! Kernels from one line of text.

use gpuasm_sass::Target;
use gpuasm_sass_hazards::{Kernel, Rule};

/// The kernel of `lines`, which `;` separates, and which of them have no control code.
pub fn parse(target: Target, lines: &str) -> (Kernel, Vec<bool>) {
    let parse = |(at, line): (usize, &str)| {
        target
            .parse(line.trim(), target.framing().address(at), &mut ())
            .unwrap_or_else(|error| panic!("{line}: {error}"))
    };
    let statements: Vec<_> = lines.split(';').enumerate().map(parse).collect();
    let kernel = Kernel::new(
        target,
        statements.iter().map(|statement| statement.instruction),
    );
    (
        kernel,
        statements
            .iter()
            .map(|statement| !statement.has_control)
            .collect(),
    )
}

pub fn rules(kernel: &Kernel) -> Vec<Rule> {
    kernel.check().iter().map(|finding| finding.rule).collect()
}
