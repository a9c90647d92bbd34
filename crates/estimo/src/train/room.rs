//! Refusing rows whose encoding would not fit, before the memory is taken.
//!
//! Training holds every row of its shuffle buffer, and a small compressed file may stand for gigabytes of lists.

use std::sync::{Mutex, PoisonError};

use estimo_error::{Error, ErrorKind, Result, human_bytes};
use estimo_kernels::system::{address_space_left, available_memory};

/// Lighter chunks are not worth a look at the system's files.
const HEAVY: usize = 4 << 20;
/// The memory that parsing and encoding may take for each byte of a chunk.
const GROWTH: u64 = 24;

pub struct Room {
    threads: u64,
    /// Held while a chunk is encoded, once there is no room for one on each thread.
    turn: Mutex<()>,
}

fn memory_left() -> u64 {
    available_memory().into_iter().chain(address_space_left()).min().unwrap_or(u64::MAX)
}

impl Room {
    pub fn new(threads: usize) -> Self {
        Self { threads: threads as u64, turn: Mutex::new(()) }
    }

    /// Calls `encode` for a chunk of this weight, if there is room.
    pub fn admit<T>(&self, weight: usize, encode: impl FnOnce() -> Result<T>) -> Result<T> {
        let needed = GROWTH * weight as u64;
        if weight < HEAVY || memory_left() / self.threads >= needed {
            return encode();
        }
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let left = memory_left();
        if left >= needed {
            return encode();
        }
        let message = format!("the rows being shuffled leave only {} of memory", human_bytes(left.into()));
        Err(Error::new(ErrorKind::Resources, message)
            .with_hint("lower `train.shuffle_buffer`, or shorten the rows"))
    }
}
