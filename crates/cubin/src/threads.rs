//! When the functions of one cubin are shared among threads.

/// A tenth of a second of work or so. Each further thread has its own buffers and caches to fill,
/// which for less than this costs a tenth more CPU time and saves little waiting.
const FEWEST_INSTRUCTIONS: usize = 1 << 19;

/// Whether to work on so many instructions in parallel. Within a pool the threads are running anyway.
pub fn are_worth_it(instructions: usize) -> bool {
    instructions >= FEWEST_INSTRUCTIONS || rayon::current_thread_index().is_some()
}
