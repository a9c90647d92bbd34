//! One writer to a folder.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use estimo_error::{Error, Result};

use crate::Storage;
use crate::bucket::Lease;

/// The right to write to a folder. It ends with its process however that dies: at once on a disk, and within
/// seconds in a bucket.
pub struct FolderLock {
    _lease: Option<Lease>,
    _lock: Option<DiskLock>,
}

struct DiskLock {
    folder: File,
    /// The folders made for it, the innermost first.
    created: Vec<PathBuf>,
}

impl Storage {
    /// Makes the folder if need be and locks it. `None` if another holds it.
    pub fn lock(&self, folder: &Path) -> Result<Option<FolderLock>> {
        if let Some(object) = self.buckets.object(&folder.join(".estimo-lock"))? {
            return Ok(Lease::take(object)?.map(|lease| FolderLock { _lease: Some(lease), _lock: None }));
        }
        let created = folder.ancestors().take_while(|path| !path.exists()).map(Path::to_owned).collect();
        let opened = std::fs::create_dir_all(folder).and_then(|()| File::open(folder));
        let file = opened.map_err(|cause| Error::io("create the folder", folder, cause))?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            // Some network file systems have no locks on folders, which is no reason not to train there.
            Ok(()) | Err(TryLockError::Error(_)) => {
                Ok(Some(FolderLock { _lease: None, _lock: Some(DiskLock { folder: file, created }) }))
            }
        }
    }
}

impl Drop for DiskLock {
    fn drop(&mut self) {
        // Only empty folders go, so a run that was refused leaves nothing.
        for folder in &self.created {
            let _ = std::fs::remove_dir(folder);
        }
        // A forked child shares the descriptor, so closing it would not be enough.
        let _ = self.folder.unlock();
    }
}
