//! Every limit on input. Past one of these comes a refusal that names it.

/// A fuzzer would spend all its time on the inputs that come near a limit, so it gets lower ones.
const fn or_fuzzing(limit: usize) -> usize {
    if cfg!(fuzzing) { limit >> 8 } else { limit }
}

/// Bytes in one source file.
pub const MAX_SOURCE_BYTES: usize = 2 << 30;
/// Bytes in one output file, and so in any one section of it.
pub const MAX_OUTPUT_BYTES: usize = or_fuzzing(1 << 30);
/// Bytes that one compressed entry of a fatbin or bundle may expand to.
pub const MAX_DECOMPRESSED_BYTES: usize = or_fuzzing(2 << 30);
/// The largest alignment that a directive may ask for.
pub const MAX_ALIGNMENT: u64 = 1 << 24;
/// Macros, repetitions and included files that are open inside one another.
pub const MAX_EXPANSION_DEPTH: usize = 256;
/// Included files that are open inside one another.
pub const MAX_INCLUDE_DEPTH: usize = 32;
/// Parameters of one macro.
pub const MAX_MACRO_PARAMETERS: usize = 1 << 10;
/// Macro calls, repetitions and inclusions in one assembly.
pub const MAX_EXPANSIONS: u64 = or_fuzzing(1 << 22) as u64;
/// Bytes of text that macros, repetitions and inclusions produce in one assembly.
pub const MAX_EXPANDED_BYTES: u64 = or_fuzzing(1 << 29) as u64;
/// Statements and labels in that text.
pub const MAX_EXPANDED_STATEMENTS: u64 = or_fuzzing(1 << 24) as u64;
/// Kernels and device functions that one source describes as blocks.
pub const MAX_FUNCTIONS: usize = 1 << 16;
/// Registers in all declarations and operands of one AMD kernel whose registers are allocated.
pub const MAX_REGISTER_USES: usize = 1 << 23;
/// Parentheses, operators and symbols defined by other symbols, nested in one expression.
pub const MAX_EXPRESSION_DEPTH: usize = 128;
/// Definitions of symbols that one expression may lead through, counting each use.
pub const MAX_EXPRESSION_STEPS: usize = 1 << 16;
/// Errors after which an assembler stops looking for more.
pub const MAX_ERRORS: usize = 20;
/// Bytes read from standard input or a pipe, which cannot be mapped as a file is.
pub const MAX_STREAM_BYTES: usize = 1 << 30;
/// Bytes of one demangled C++ name. A longer one is left mangled.
pub const MAX_DEMANGLED_BYTES: usize = 1 << 16;
/// Steps, for each instruction of a function, that tracing its code addresses may take.
pub const MAX_TRACE_STEPS_PER_INSTRUCTION: usize = 64;

/// The hazards that are shown for one kernel, and the `.warning`s for one source.
pub const MAX_FINDINGS: usize = 1000;
/// Scopes, initializers and parentheses that are open inside one another in PTX.
pub const MAX_PTX_NESTING: usize = 256;
/// Errors after which the check of a PTX module stops looking for more.
pub const MAX_PTX_ERRORS: usize = 1 << 15;
