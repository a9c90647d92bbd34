//! A lock where there are none: an object that its holder keeps rewriting. No clocks are compared.

use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant};

use bytes::Bytes;
use estimo_error::{Error, Result};
use object_store::ObjectStoreExt;

use super::{Object, found};

/// Google allows one write a second to an object.
const BEAT: Duration = Duration::from_secs(2);
/// A lease that stays the same for so long was left by a process that died.
const STALE: Duration = Duration::from_secs(10);
/// Of two that start together, both have written by then, and only the later reads back its own.
const SETTLE: Duration = Duration::from_millis(250);

pub struct Lease(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

fn read(object: &Object) -> Result<Option<Bytes>> {
    object
        .call("read", |store, key| async move { found(async { store.get(&key).await?.bytes().await }.await) })
}

impl Lease {
    /// `None` if another holds it.
    pub fn take(object: Object) -> Result<Option<Self>> {
        let (first, started) = (read(&object)?, Instant::now());
        while first.is_some() && started.elapsed() < STALE {
            sleep(BEAT / 4);
            match read(&object)? {
                None => break,
                now if now != first => return Ok(None),
                _ => {}
            }
        }
        let holder = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        object.put(holder.clone().into())?;
        sleep(SETTLE);
        if read(&object)?.as_deref() != Some(holder.as_bytes()) {
            return Ok(None);
        }
        let ((end, ended), path) = (mpsc::channel(), object.path.clone());
        let hold = move || {
            for beat in 0u64.. {
                if ended.recv_timeout(BEAT) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
                // A store that stays away fails the next checkpoint, which says why.
                let _ = object.put(format!("{holder} {beat}").into());
            }
            let _ = object.call("remove", |store, key| async move { store.delete(&key).await });
        };
        let thread =
            std::thread::Builder::new().spawn(hold).map_err(|cause| Error::io("hold", &path, cause))?;
        Ok(Some(Self(Some((end, thread)))))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.0.take() {
            drop(end);
            let _ = thread.join();
        }
    }
}
