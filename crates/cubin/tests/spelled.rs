//! Operations and operands that are chosen at run time, against nvdisasm's text.

use gpuasm_cubin::build::{Builder, Operand, Operation};
use gpuasm_sass::syntax::{Value, parse_line};

#[test]
fn spelled_parts_build_the_instruction_that_their_line_is() {
    let target: gpuasm_sass::Target = "sm_90".parse().unwrap();
    let mut built = 0;
    for line in include_str!("../../sass/tests/nvdisasm/sm_90.txt").lines() {
        let text = &line[33..];
        let mut statement = parse_line(text).unwrap().remove(0);
        let operands = std::mem::take(&mut statement.operands);
        let is_nan = |value: &Value| matches!(value, Value::Float(text) if text.contains("NAN"));
        // The others have registers that are not aligned.
        let Ok(expected) = target.parse(text, 0, &mut ()) else {
            continue;
        };
        if operands.iter().any(|operand| is_nan(&operand.value)) {
            continue;
        }
        let operation: Operation = statement.to_string().parse().unwrap();
        let operands = operands
            .iter()
            .map(|operand| operand.to_string().parse::<Operand>());
        let mut builder = Builder::kernel(target, "k");
        builder
            .emit(operation, operands.collect::<Result<Vec<_>, _>>().unwrap())
            .unwrap();
        let found = builder.finish().lines().next().unwrap().instruction;
        assert_eq!(found.to_string(), expected.instruction.to_string());
        built += 1;
    }
    assert!(built > 150, "{built}");
}

#[test]
fn anything_more_or_unknown_is_refused() {
    for text in ["", "FROB", "FADD.FROB", "FADD R0", "NOP ; EXIT"] {
        assert!(text.parse::<Operation>().is_err(), "{text}");
    }
    for text in ["", "R0, R1", "R0 ; EXIT", "`(again)", "nowhere", "+QNAN"] {
        assert!(text.parse::<Operand>().is_err(), "{text}");
    }
}
