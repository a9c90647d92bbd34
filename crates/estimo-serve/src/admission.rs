//! The limits on requests, and the room that they share: memory for bodies, and threads for long work.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use estimo_error::human_bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::fault::{Fault, Outcome};

/// Bodies up to this size are bounded by the count of connections alone, so that large ones cannot crowd them out.
pub const SMALL_BODY: usize = 16 << 10;
/// The memory for the larger bodies and answers holds so many of the largest.
const LARGEST_HELD: usize = 16;
/// Of a body that is too large, so much more is read and dropped. A client that is still sending would miss the refusal.
const MOST_DROPPED: usize = 64 << 20;

#[derive(Clone, Copy)]
pub struct Limits {
    pub body_bytes: usize,
    pub instances: usize,
    /// To send a body, and again to be answered.
    pub time: Duration,
    pub connections: usize,
    /// The requests that may wait for one lane.
    pub waiting: usize,
}

/// A share of the memory, in KiB, until it is dropped.
type Share = Option<OwnedSemaphorePermit>;

struct Held(Vec<u8>, #[allow(dead_code, reason = "it is held for its drop")] Share);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub struct Room {
    pub limits: Limits,
    memory: Arc<Semaphore>,
    all_memory: usize,
    pub threads: usize,
    /// For the requests that are not small, of all models.
    pub large: Lane,
}

/// Some threads, and a queue for them.
pub struct Lane {
    threads: Arc<Semaphore>,
    places: Arc<Semaphore>,
}

/// When a request's time is up.
#[derive(Clone, Copy)]
pub struct Deadline(Instant, Duration);

fn busy(lack: &str) -> Fault {
    Fault::new(429, format!("the server is overloaded: {lack}; try again shortly"))
}

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time, time)
    }

    fn passed(self) -> Fault {
        Fault::new(504, format!("the request was not answered within the limit of {:?}", self.1))
    }

    pub fn check(self) -> Outcome<()> {
        if Instant::now() < self.0 { Ok(()) } else { Err(self.passed()) }
    }
}

impl Limits {
    pub fn check_instances(&self, count: usize) -> Outcome<()> {
        match count {
            0 => Err(Fault::bad("the request has no instances")),
            _ if count > self.instances => Err(Fault::new(
                413,
                format!("the request has over the limit of {} instances (--max-instances)", self.instances),
            )),
            _ => Ok(()),
        }
    }

    pub fn too_large(&self) -> Fault {
        Fault::new(
            413,
            format!(
                "the request is over the limit of {} (--max-body-bytes)",
                human_bytes(self.body_bytes as u128)
            ),
        )
    }
}

impl Lane {
    pub fn new(threads: usize, waiting: usize) -> Self {
        Self {
            threads: Arc::new(Semaphore::new(threads)),
            places: Arc::new(Semaphore::new(threads + waiting)),
        }
    }

    pub async fn run<T: Send + 'static>(
        &self,
        deadline: Deadline,
        work: impl FnOnce() -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let place = Arc::clone(&self.places)
            .try_acquire_owned()
            .map_err(|_| busy("too many requests are waiting"))?;
        let done = async {
            let thread = Arc::clone(&self.threads).acquire_owned().await;
            // The work keeps its thread even if its client has left.
            tokio::task::spawn_blocking(move || (work(), place, thread).0).await
        };
        let done = tokio::time::timeout_at(deadline.0.into(), done).await.map_err(|_| deadline.passed())?;
        done.unwrap_or_else(|cause| Err(Fault::new(500, format!("the model failed: {cause}"))))
    }
}

impl Room {
    pub fn new(limits: Limits, threads: usize) -> Self {
        let all_memory = (LARGEST_HELD * limits.body_bytes.max(1 << 20)) >> 10;
        // One core is left to the small requests.
        let large = Lane::new((threads - 1).max(1), limits.waiting);
        Self { limits, memory: Arc::new(Semaphore::new(all_memory)), all_memory, threads, large }
    }

    fn grow(&self, share: &mut Share, bytes: usize) -> Outcome<()> {
        let more = bytes
            .div_ceil(1 << 10)
            .min(self.all_memory)
            .saturating_sub(share.as_ref().map_or(0, |share| share.num_permits()));
        if bytes > SMALL_BODY && more > 0 {
            let mut permit = Arc::clone(&self.memory)
                .try_acquire_many_owned(more as u32)
                .map_err(|_| busy("large requests fill its memory"))?;
            share.take().into_iter().for_each(|before| permit.merge(before));
            *share = Some(permit);
        }
        Ok(())
    }

    /// Counts an answer against the memory until its client has read it.
    pub fn hold(&self, answer: Vec<u8>) -> Outcome<Bytes> {
        let mut share = None;
        self.grow(&mut share, answer.len())?;
        Ok(if share.is_some() { Bytes::from_owner(Held(answer, share)) } else { answer.into() })
    }

    /// Memory is taken as the bytes come, and not for what a client only announces.
    pub async fn read(&self, mut body: Body) -> Outcome<Bytes> {
        let read = async {
            let (mut all, mut share, announced) = (Vec::new(), None, body.size_hint().lower() as usize);
            let mut outcome =
                if announced > self.limits.body_bytes { Err(self.limits.too_large()) } else { Ok(()) };
            while outcome.is_ok()
                && let Some(frame) = body.frame().await
            {
                let bytes = frame
                    .map_err(|cause| Fault::bad(format!("the request's body is cut short: {cause}")))?
                    .into_data()
                    .unwrap_or_default();
                let length = all.len() + bytes.len();
                if all.is_empty() && length == announced && length <= SMALL_BODY {
                    return Ok(bytes);
                }
                outcome = if length > self.limits.body_bytes {
                    Err(self.limits.too_large())
                } else {
                    self.grow(&mut share, length)
                };
                all.extend_from_slice(&bytes);
            }
            outcome.map(|()| Bytes::from_owner(Held(all, share)))
        };
        let late = |_| {
            Fault::new(
                408,
                format!("the request's body did not come within the limit of {:?}", self.limits.time),
            )
        };
        let outcome = {
            let mut read = std::pin::pin!(read);
            // Most bodies have come with their headers, and need no timer.
            match read.as_mut().now_or_never() {
                Some(outcome) => outcome,
                None => tokio::time::timeout(self.limits.time, read).await.map_err(late)?,
            }
        };
        if outcome.is_err() {
            tokio::spawn(tokio::time::timeout(self.limits.time, drop_rest(body)));
        }
        outcome
    }
}

async fn drop_rest(mut body: Body) {
    let mut dropped = 0;
    while dropped < MOST_DROPPED
        && let Some(Ok(frame)) = body.frame().await
    {
        dropped += frame.data_ref().map_or(0, Bytes::len);
    }
}
