//! Lets many lines of inquiry share each run of nvdisasm, which takes a quarter of a second to start.
//!
//! Each inquiry is an `async` function. When all of them wait for answers, one batch is run.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use anyhow::Result;

use super::generation::Generation;
use super::nvdisasm::{Answer, Remembering};

/// Gathers questions into batches.
pub struct Prober {
    nvdisasm: RefCell<Remembering>,
    waiting: RefCell<Vec<u128>>,
    /// That of the target.
    pub generation: &'static Generation,
}

impl Prober {
    /// A prober for `target`.
    pub fn new(target: &str) -> Result<Self> {
        Ok(Self {
            nvdisasm: RefCell::new(Remembering::new(target)?),
            waiting: RefCell::default(),
            generation: Generation::of(crate::nvidia::sm_number(target)?),
        })
    }

    /// Drives `inquiry` to its end.
    pub fn run<T>(&self, inquiry: impl Future<Output = T>) -> Result<T> {
        let mut inquiry = pin!(inquiry);
        loop {
            if let Poll::Ready(result) = inquiry
                .as_mut()
                .poll(&mut Context::from_waker(Waker::noop()))
            {
                return Ok(result);
            }
            self.nvdisasm.borrow_mut().ask(self.waiting.take())?;
        }
    }

    /// One answer for each word.
    pub async fn ask(&self, words: &[u128]) -> Vec<Answer> {
        poll_fn(|_| {
            let nvdisasm = self.nvdisasm.borrow();
            let answers: Option<Vec<Answer>> = words
                .iter()
                .map(|&word| nvdisasm.get(word).cloned())
                .collect();
            answers.map_or_else(
                || {
                    self.waiting.borrow_mut().extend(words);
                    Poll::Pending
                },
                Poll::Ready,
            )
        })
        .await
    }
}

/// All that has been asked about one opcode. Every answer is a test of its forms.
pub struct Evidence<'a> {
    prober: &'a Prober,
    opcode: u64,
    /// That of the target.
    pub generation: &'static Generation,
    /// The answers so far.
    pub samples: RefCell<BTreeMap<u128, Answer>>,
}

impl<'a> Evidence<'a> {
    /// No answers yet.
    pub fn new(prober: &'a Prober, opcode: u64) -> Self {
        Self {
            prober,
            opcode,
            generation: prober.generation,
            samples: RefCell::default(),
        }
    }

    /// One answer for each word. A word of another opcode counts as refused.
    pub async fn ask(&self, words: &[u128]) -> Vec<Answer> {
        let mut answers = self.prober.ask(words).await;
        for (&word, answer) in words.iter().zip(&mut answers) {
            answer.take_if(|printed| self.generation.opcode(word, &printed.text) != self.opcode);
        }
        self.samples
            .borrow_mut()
            .extend(words.iter().copied().zip(answers.iter().cloned()));
        answers
    }
}

/// Runs inquiries side by side.
pub async fn all<F: Future>(inquiries: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    let mut running: Vec<_> = inquiries
        .into_iter()
        .map(|inquiry| (Box::pin(inquiry), None))
        .collect();
    poll_fn(|context| {
        for (inquiry, result) in running.iter_mut().filter(|(_, result)| result.is_none()) {
            if let Poll::Ready(value) = inquiry.as_mut().poll(context) {
                *result = Some(value);
            }
        }
        if running.iter().any(|(_, result)| result.is_none()) {
            return Poll::Pending;
        }
        Poll::Ready(running.drain(..).filter_map(|(_, result)| result).collect())
    })
    .await
}
