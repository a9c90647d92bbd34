//! Internal to estimo: all reading, listing and committing of files.
//!
//! Callers see whole objects that appear at once, never a rename, so that an object store can stand behind
//! the same calls.

mod faults;
mod lock;
mod patterns;
mod reader;
mod writer;

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::Path;
use std::sync::Arc;

use estimo_error::{Error, Result};
pub use faults::Faults;
pub use lock::FolderLock;
pub use reader::{Reader, Version};
pub use writer::Writer;

/// The place where files live.
#[derive(Clone, Default)]
pub struct Storage {
    faults: Option<Arc<Faults>>,
}

impl Storage {
    pub fn with_faults(faults: Arc<Faults>) -> Self {
        Self { faults: Some(faults) }
    }

    pub fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    pub fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    /// Whether a file that exists is inside a folder, once links are followed.
    pub fn is_within(&self, file: &Path, folder: &Path) -> bool {
        file.canonicalize()
            .ok()
            .zip(folder.canonicalize().ok())
            .is_some_and(|(file, folder)| file.starts_with(folder))
    }

    /// The sorted names in a folder. A folder that does not exist has none.
    pub fn list(&self, folder: &Path) -> Result<Vec<String>> {
        let entries = match std::fs::read_dir(folder) {
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => return Ok(Vec::new()),
            entries => entries,
        };
        let names = entries.and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let names: Vec<std::ffi::OsString> = names.map_err(|cause| Error::io("list", folder, cause))?;
        let mut names: Vec<String> = names.into_iter().filter_map(|name| name.into_string().ok()).collect();
        names.sort();
        Ok(names)
    }

    /// Removes a file, or a folder with all that is in it, if it exists.
    pub fn remove(&self, path: &Path) -> Result<()> {
        let remove =
            || if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
        match self.change(remove) {
            Err(cause) if cause.kind() != NotFound => Err(Error::io("remove", path, cause)),
            _ => Ok(()),
        }
    }

    /// Every change to the disk passes through here, where a test can make it fail.
    fn change<T>(&self, action: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<T> {
        self.faults.as_deref().map_or(Ok(()), Faults::next_change)?;
        action()
    }
}
