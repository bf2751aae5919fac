//! The rules of every target, on bytes that nobody meant as code.

use gpuasm_amdgpu::Target;
use gpuasm_amdgpu_hazards::{Checker, Entry};

#[test]
fn any_bytes_are_checked_drawn_and_mended() {
    let mut random = fastrand::Rng::with_seed(1);
    let targets =
        Target::all().filter(|target| target.chip().name == target.chip().instruction_set);
    for mut target in targets
        .flat_map(|target| [32, 64].map(|lanes| target.with_wave_size(lanes)))
        .flatten()
    {
        target.xnack = Some(true);
        let Some(mut checker) = Checker::new(target) else {
            assert!(target.generation() < 8);
            continue;
        };
        let mut code = Vec::new();
        while code.len() < 4000 {
            let bytes = random.u128(..).to_le_bytes();
            code.extend(
                target
                    .decode(&bytes)
                    .iter()
                    .flat_map(|instruction| instruction.bytes()),
            );
        }
        for length in [0, 3, 6, code.len() - 1, code.len()] {
            let kernel = checker.read(&code[..length], Entry::Unknown);
            let (count, findings) = (kernel.offsets().len(), kernel.check());
            assert_eq!(kernel.pressure().len(), count);
            assert!(findings.iter().all(|finding| finding.at < count));
            assert!(
                length < code.len() || !findings.is_empty() && !kernel.mend().is_empty(),
                "{target}"
            );
        }
    }
}
