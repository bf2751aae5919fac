//! The events that may be unfinished at one place.

use crate::catalog::footprint;

/// An event that may be unfinished, with one run of the registers that it holds.
#[derive(Clone, Copy)]
pub struct Pending {
    pub event: u8,
    pub first: u16,
    pub end: u16,
    /// The fewest later events that end in order with it.
    pub younger: u8,
    pub cause: u32,
    /// Within a subroutine, the block that is returned to if the event is from before its call. Otherwise 0.
    pub resumes_at: u32,
}

impl Pending {
    /// The events of one caller stand together.
    #[inline]
    fn key(&self) -> u64 {
        u64::from(self.resumes_at) << 32
            | u64::from(self.event) << 24
            | u64::from(self.first) << 12
            | u64::from(self.end)
    }
}

#[derive(Default)]
pub struct State {
    /// In the order of their keys.
    pub pending: Vec<Pending>,
    pub footprint: u128,
    pub events: u32,
    /// Whether anything may have arrived in LDS.
    pub has_lds_data: bool,
}

impl Clone for State {
    fn clone(&self) -> Self {
        Self {
            pending: self.pending.clone(),
            ..*self
        }
    }

    fn clone_from(&mut self, other: &Self) {
        self.pending.clone_from(&other.pending);
        (self.footprint, self.events, self.has_lds_data) =
            (other.footprint, other.events, other.has_lds_data);
    }
}

impl State {
    /// Adds `new`, and tells whether it was not known, or known only as older.
    #[inline]
    pub fn add(&mut self, new: Pending) -> bool {
        match self.pending.binary_search_by_key(&new.key(), Pending::key) {
            Ok(index) if self.pending[index].younger <= new.younger => return false,
            Ok(index) => self.pending[index] = new,
            Err(index) => {
                self.pending.insert(index, new);
                self.footprint |= footprint(new.first, new.end);
                self.events |= 1 << new.event;
            }
        }
        true
    }

    /// Adds all of `other`, and tells whether any of it was news.
    pub fn merge(&mut self, other: &Self) -> bool {
        let (mut index, mut has_grown) = (0, false);
        for new in &other.pending {
            index += self.pending[index..]
                .iter()
                .take_while(|known| known.key() < new.key())
                .count();
            let known = self
                .pending
                .get(index)
                .filter(|known| known.key() == new.key());
            if known.is_none_or(|known| known.younger > new.younger) {
                has_grown |= self.add(*new);
            }
        }
        has_grown
    }

    pub fn retire(&mut self, is_over: impl Fn(&Pending) -> bool) {
        let (mut registers, mut events) = (0, 0);
        self.pending.retain(|pending| {
            let stays = !is_over(pending);
            if stays {
                registers |= footprint(pending.first, pending.end);
                events |= 1 << pending.event;
            }
            stays
        });
        (self.footprint, self.events) = (registers, events);
    }
}
