//! Times gpuasm's parser and that of ptx-syntax on the files named, in CPU time.

use std::hint::black_box;

use cpu_time::ThreadTime;

const RUNS: usize = 3;

/// The median seconds that `parse` takes, its result dropped. `None` if it fails.
fn seconds(parse: impl Fn() -> bool) -> Option<f64> {
    let once = |_| {
        let start = ThreadTime::now();
        parse().then(|| start.elapsed().as_secs_f64())
    };
    let mut times: Vec<f64> = (0..RUNS).map(once).collect::<Option<_>>()?;
    times.sort_by(f64::total_cmp);
    Some(times[RUNS / 2])
}

fn main() -> std::io::Result<()> {
    let (mut megabytes, mut ours, mut theirs) = (0.0, 0.0, 0.0);
    let (mut compared, mut refused, mut least) = (0, 0, f64::INFINITY);
    for path in std::env::args().skip(1) {
        let text = std::fs::read_to_string(&path)?;
        let own = seconds(|| black_box(gpuasm_ptx::parse(&path, &text)).is_ok());
        let own = own.unwrap_or_else(|| panic!("gpuasm cannot parse {path}"));
        let Some(peer) = seconds(|| black_box(ptx_syntax::parse_ptx(&text)).is_ok()) else {
            refused += 1;
            continue;
        };
        megabytes += text.len() as f64 / 1e6;
        (ours, theirs, compared) = (ours + own, theirs + peer, compared + 1);
        if text.len() >= 100_000 {
            least = least.min(peer / own);
        }
    }
    println!("{compared} modules, {megabytes:.1} MB; left out: {refused} that ptx-syntax refuses");
    println!(
        "gpuasm {:.0} MB/s, ptx-syntax {:.1} MB/s",
        megabytes / ours,
        megabytes / theirs
    );
    println!(
        "{:.1} times faster (goal 20); at least {least:.1} on each module of 100 kB or more",
        theirs / ours
    );
    Ok(())
}
