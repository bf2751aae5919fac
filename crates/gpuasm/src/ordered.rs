//! Results that several threads make and one passes on, in order and as they come.

use std::io::{self, Write};
use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};

use crate::Result;

/// The size in which text goes from one thread to another.
const PIECE_BYTES: usize = 256 << 10;
/// How many pieces a job, and how many jobs a thread, may be ahead of the output.
const PIECES_AHEAD: usize = 64;
const JOBS_AHEAD: usize = 4;
/// More would make text faster than one thread can pass it on, and so only fill memory.
const MOST_THREADS: usize = 8;

/// What a job writes to.
struct Pipe<'p> {
    piece: Vec<u8>,
    sender: &'p SyncSender<Result<Vec<u8>>>,
    /// Pieces that have been passed on. Fresh memory would cost more than filling it does.
    spare: &'p Mutex<Vec<Vec<u8>>>,
}

impl Write for Pipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.piece.len() + bytes.len() > PIECE_BYTES {
            self.flush()?;
        }
        if self.piece.capacity() == 0 {
            let spare = self.spare.lock().ok().and_then(|mut spare| spare.pop());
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
pub(crate) fn can_share() -> bool {
    rayon::current_thread_index().is_none() && rayon::current_num_threads() > 1
}

/// Has `work` write about each of `jobs` in parallel, and passes that on to `out`.
pub(crate) fn write<J>(
    jobs: impl Iterator<Item = J> + Send,
    out: &mut dyn Write,
    work: impl Fn(J, &mut dyn Write) -> Result<()> + Sync,
) -> Result<()> {
    let spare = &Mutex::new(Vec::new());
    let in_pieces = |job, sender: &_| {
        let mut pipe = Pipe {
            piece: Vec::new(),
            sender,
            spare,
        };
        work(job, &mut pipe).map(|()| pipe.piece)
    };
    run(jobs, in_pieces, |mut piece| {
        out.write_all(&piece)?;
        piece.clear();
        if let Ok(mut spare) = spare.lock() {
            spare.push(piece);
        }
        Ok(())
    })
}

/// Does `work` on `jobs` with as many threads as the current pool has, up to the first error. `take`
/// gets what each job sends, and then what it returns. The threads are its own, since they wait for
/// the caller.
pub(crate) fn run<J, T: Send>(
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J, &SyncSender<Result<T>>) -> Result<T> + Sync,
    mut take: impl FnMut(T) -> Result<()>,
) -> Result<()> {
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
