//! How long replicas have been without progress.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

pub struct Stillness {
    lines: u64,
    since: Instant,
    has_warned: bool,
}

fn newest_change(folder: &Path, depth: usize) -> Option<SystemTime> {
    let change = |entry: std::fs::DirEntry| {
        let within =
            (depth > 0 && entry.path().is_dir()).then(|| newest_change(&entry.path(), depth - 1)).flatten();
        entry.metadata().and_then(|about| about.modified()).ok().max(within)
    };
    folder.read_dir().ok()?.flatten().take(10_000).filter_map(change).max()
}

/// Of a folder's files, or of those one level down.
pub fn since_last_change(folder: &Path) -> Option<Duration> {
    newest_change(folder, 1)?.elapsed().ok()
}

impl Stillness {
    pub fn new() -> Self {
        Self { lines: 0, since: Instant::now(), has_warned: false }
    }

    /// True once for each stall. `other_sign` gives the age of a sign of life that is not a line, and may be slow.
    pub fn has_lasted(
        &mut self,
        seconds: f64,
        lines: u64,
        other_sign: impl FnOnce() -> Option<Duration>,
    ) -> bool {
        if lines != self.lines {
            *self = Self { lines, ..Self::new() };
        }
        if self.has_warned || self.since.elapsed().as_secs_f64() < seconds {
            return false;
        }
        let recent = other_sign().filter(|age| age.as_secs_f64() < seconds);
        match recent.and_then(|age| Instant::now().checked_sub(age)) {
            Some(since) => self.since = since,
            None => self.has_warned = true,
        }
        self.has_warned
    }
}
