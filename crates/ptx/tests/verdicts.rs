//! `check` against recorded verdicts of ptxas.

mod cases;

#[test]
fn verdicts_are_those_of_ptxas() {
    let mut wrong = Vec::new();
    for case in cases::all() {
        let checked = gpuasm_ptx::check("case.ptx", &case.text);
        let verdict = gpuasm_ptx::validate("case.ptx", &case.text).err();
        assert_eq!(
            verdict.map(|error| error.to_string()),
            checked.as_ref().err().map(ToString::to_string)
        );
        match (checked, case.refusal) {
            (Ok(module), None) => assert_eq!(
                module.to_string().parse().ok(),
                Some(module),
                "{}",
                case.line
            ),
            (Err(error), Some(words)) if error.to_string().contains(words) => {}
            (Ok(_), Some(_)) => wrong.push(format!("{}\nis accepted", case.line)),
            (Err(error), _) => wrong.push(format!("{}\n{error}", case.line)),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
}

#[test]
fn every_mistake_is_reported_at_its_own_column() {
    let text = "\
.version 8.0
.target sm_80
.entry k() {
  .reg .b32 %r<2>;
  .reg .f32 %f;
  add.s32 %r0, %r1, %f;
  ad.s32 %r0, %r1, {1 2};
  @%p ret;
  st.shared.v2.u32 [%r0], {%r1, %r12};
  add.sat.u16 %r0, %r0, 1;
  ret
}
";
    let reports = gpuasm_ptx::check("k.ptx", text).unwrap_err().reports;
    let places: Vec<_> = reports
        .iter()
        .map(|report| report.location.as_ref().unwrap().to_string())
        .collect();
    let expected =
        ["6:21", "7:3", "8:4", "9:33", "10:7", "11:6"].map(|place| format!("k.ptx:{place}"));
    assert_eq!(places, expected);
}
