//! The time and memory that a program takes.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::process::command_line;

/// What one run took.
#[derive(Clone, Copy)]
pub struct Usage {
    /// Seconds of user and system time, over all threads and child processes.
    pub cpu: f64,
    /// Seconds on the clock.
    pub wall: f64,
    /// The most memory that was resident, in MB. It is never below that of this program.
    pub peak: f64,
}

/// The median of each figure over `runs` runs of `command`, whose output is dropped.
pub fn median(command: &mut Command, runs: usize) -> Result<Usage> {
    let all = (0..runs)
        .map(|_| once(command))
        .collect::<Result<Vec<_>>>()?;
    let middle = |figure: fn(&Usage) -> f64| {
        let mut figures: Vec<_> = all.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[runs / 2]
    };
    Ok(Usage {
        cpu: middle(|usage| usage.cpu),
        wall: middle(|usage| usage.wall),
        peak: middle(|usage| usage.peak),
    })
}

#[cfg(unix)]
fn once(command: &mut Command) -> Result<Usage> {
    let start = Instant::now();
    let child = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn();
    let id = child
        .with_context(|| format!("cannot run {}", command_line(command)))?
        .id();
    let mut status = 0;
    // SAFETY: all zeros are a valid `rusage`, and both pointers are to live values.
    let (waited, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (
            libc::wait4(id as libc::pid_t, &mut status, 0, &mut usage),
            usage,
        )
    };
    ensure!(
        waited > 0 && status == 0,
        "{} failed",
        command_line(command)
    );
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Usage {
        cpu: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        wall: start.elapsed().as_secs_f64(),
        peak: usage.ru_maxrss as f64 * 1024.0 / 1e6,
    })
}

#[cfg(not(unix))]
fn once(_: &mut Command) -> Result<Usage> {
    anyhow::bail!("measuring needs Linux")
}
