//! Results that several threads make and one passes on, in order and as they come.

use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};

/// The size in which text goes from one thread to another.
const PIECE_BYTES: usize = 256 << 10;
/// How many pieces a job, and how many jobs a thread, may be ahead of the output.
const PIECES_AHEAD: usize = 128;
const JOBS_AHEAD: usize = 4;
/// More would make text faster than one thread can pass it on, and so only fill memory.
const MOST_THREADS: usize = 8;

/// The buffers that jobs pass on to later ones: fresh pages cost more than filling them does.
pub struct Spare<T>(Mutex<Vec<T>>);

impl<T> Default for Spare<T> {
    fn default() -> Self {
        Spare(Mutex::default())
    }
}

impl<T> Spare<T> {
    /// Some that a job has left, if there are any.
    pub fn take(&self) -> Option<T> {
        self.0.lock().ok()?.pop()
    }

    /// Leaves them for another job.
    pub fn keep(&self, buffers: T) {
        if let Ok(mut all) = self.0.lock() {
            all.push(buffers);
        }
    }
}

/// What a job writes to.
struct Pipe<'p, E> {
    piece: Vec<u8>,
    sender: &'p SyncSender<Result<Vec<u8>, E>>,
    /// Pieces that have been passed on.
    spare: &'p Spare<Vec<u8>>,
}

impl<E> Write for Pipe<'_, E> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() + bytes.len() > PIECE_BYTES {
            self.flush()?;
        }
        if self.piece.capacity() == 0 {
            let spare = self.spare.take();
            self.piece = spare.unwrap_or_else(|| Vec::with_capacity(PIECE_BYTES));
        }
        let taken = bytes.len().min(PIECE_BYTES);
        self.piece.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        let sent = self.sender.send(Ok(std::mem::take(&mut self.piece)));
        sent.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

/// Whether work may be shared among threads here. A thread of a pool must not wait for them, since
/// they may in turn wait for the pool.
fn can_share() -> bool {
    rayon::current_thread_index().is_none() && rayon::current_num_threads() > 1
}

/// Has `work` write about each of `jobs`, and passes that on to `out`. It stops at the first error.
pub fn write<J, E: From<io::Error> + Send>(
    mut jobs: impl Iterator<Item = J> + Send,
    wants_threads: bool,
    out: &mut dyn Write,
    work: impl Fn(J, &mut dyn Write) -> Result<(), E> + Sync,
) -> Result<(), E> {
    if !(wants_threads && can_share()) {
        return jobs.try_for_each(|job| work(job, out));
    }
    let spare = &Spare::default();
    let in_pieces = |job, sender: &_| {
        let mut pipe = Pipe {
            piece: Vec::new(),
            sender,
            spare,
        };
        work(job, &mut pipe).map(|()| pipe.piece)
    };
    share(jobs, in_pieces, |mut piece| {
        out.write_all(&piece)?;
        piece.clear();
        spare.keep(piece);
        Ok(())
    })
}

/// Does `work` on each of `jobs`, and gives the results to `take`. It stops at the first error.
pub fn run<J, T: Send, E: Send>(
    mut jobs: impl Iterator<Item = J> + Send,
    wants_threads: bool,
    work: impl Fn(J) -> Result<T, E> + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    match wants_threads && can_share() {
        true => share(jobs, |job, _| work(job), take),
        false => jobs.try_for_each(|job| take(work(job)?)),
    }
}

/// Does `work` on `jobs` with as many threads as rayon's pool has, up to the first error. `take`
/// gets what each job sends, and then what it returns. The threads are its own, since they wait for
/// the caller.
fn share<J, T: Send, E: Send>(
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J, &SyncSender<Result<T, E>>) -> Result<T, E> + Sync,
    mut take: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    let threads = rayon::current_num_threads().min(MOST_THREADS);
    let (jobs, work) = (&Mutex::new(jobs.fuse()), &work);
    std::thread::scope(|scope| {
        let (queue, outputs) = sync_channel(JOBS_AHEAD * threads);
        for queue in std::iter::repeat_n(queue, threads) {
            let next = move || {
                let (mut jobs, (sender, output)) = (jobs.lock().ok()?, sync_channel(PIECES_AHEAD));
                let job = jobs.next()?;
                queue.send(output).ok()?;
                Some((job, sender))
            };
            scope.spawn(move || {
                while let Some((job, sender)) = next() {
                    // If nobody listens any more, the next job is refused.
                    let _ = sender.send(work(job, &sender));
                }
            });
        }
        outputs
            .into_iter()
            .flatten()
            .try_for_each(|result| take(result?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_keeps_its_order_up_to_the_first_error() {
        let text = |job: u8| vec![job; usize::from(job % 4) * (PIECE_BYTES - 1)];
        for wants_threads in [false, true] {
            let mut out = Vec::new();
            let outcome = write(0..40, wants_threads, &mut out, |job, out| match job {
                30 | 31 => Err(io::Error::other(job.to_string())),
                _ => out.write_all(&text(job)),
            });
            assert_eq!(outcome.unwrap_err().to_string(), "30");
            assert!(out == Vec::from_iter((0..30).flat_map(text)));
        }
    }
}
