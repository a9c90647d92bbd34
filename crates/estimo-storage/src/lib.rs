//! Internal to estimo: all reading, listing and committing of files.
//!
//! Callers see whole objects that appear at once, never a rename, so a bucket stands behind the same calls as a disk.

mod bucket;
mod copying;
mod faults;
mod lock;
mod patterns;
mod reader;
mod writer;

use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use estimo_error::{Error, Result, is_url};
pub use faults::Faults;
pub use lock::FolderLock;
pub use reader::{Reader, Version};
pub use writer::{Log, Writer, is_partial};

/// The places where files live. It and its clones share their connections.
#[derive(Clone, Default)]
pub struct Storage {
    faults: Option<Arc<Faults>>,
    buckets: Arc<bucket::Buckets>,
}

/// What a path means in a file that lies in `folder`.
pub fn resolve(folder: &Path, path: impl AsRef<Path>) -> PathBuf {
    if is_url(path.as_ref()) { path.as_ref().to_owned() } else { folder.join(path) }
}

impl Storage {
    pub fn with_faults(faults: Arc<Faults>) -> Self {
        Self { faults: Some(faults), ..Self::default() }
    }

    pub fn exists(&self, path: &Path) -> Result<bool> {
        Ok(self.is_file(path)? || self.is_folder(path)?)
    }

    /// A pipe or a device is one too.
    pub fn is_file(&self, path: &Path) -> Result<bool> {
        match self.buckets.object(path)? {
            Some(object) => Ok(object.about()?.is_some()),
            None => Ok(path.metadata().is_ok_and(|about| !about.is_dir())),
        }
    }

    pub fn is_folder(&self, path: &Path) -> Result<bool> {
        match self.buckets.object(path)? {
            Some(object) => Ok(!object.entries()?.is_empty()),
            None => Ok(path.is_dir()),
        }
    }

    /// A path that exists, once links are followed.
    pub fn real_path(&self, path: &Path) -> Option<PathBuf> {
        match is_url(path) {
            true => path.iter().all(|part| part != "..").then(|| path.to_owned()),
            false => path.canonicalize().ok(),
        }
    }

    /// Whether a file that exists is inside a folder.
    pub fn is_within(&self, file: &Path, folder: &Path) -> bool {
        self.real_path(file)
            .zip(self.real_path(folder))
            .is_some_and(|(file, folder)| file.starts_with(folder))
    }

    /// The sorted names in a folder. A folder that does not exist has none.
    pub fn list(&self, folder: &Path) -> Result<Vec<String>> {
        Ok(self.entries(folder)?.into_iter().map(|(name, _)| name).collect())
    }

    /// As [`Self::list`], without the folders.
    pub fn list_files(&self, folder: &Path) -> Result<Vec<String>> {
        Ok(self
            .entries(folder)?
            .into_iter()
            .filter(|(_, is_folder)| !is_folder)
            .map(|(name, _)| name)
            .collect())
    }

    /// As [`Self::list`], with whether each is a folder.
    pub fn entries(&self, folder: &Path) -> Result<Vec<(String, bool)>> {
        let mut entries = match self.buckets.object(folder)? {
            Some(object) => object.entries()?,
            None => local_entries(folder).map_err(|cause| Error::io("list", folder, cause))?,
        };
        entries.sort();
        Ok(entries)
    }

    /// Removes a file, or a folder with all that is in it, if it exists.
    pub fn remove(&self, path: &Path) -> Result<()> {
        if let Some(object) = self.buckets.object(path)? {
            return object.remove();
        }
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

fn local_entries(folder: &Path) -> std::io::Result<Vec<(String, bool)>> {
    let entries: Vec<_> = match std::fs::read_dir(folder) {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => Vec::new(),
        entries => entries?.collect::<Result<_, _>>()?,
    };
    let described =
        |entry: &std::fs::DirEntry| Some((entry.file_name().into_string().ok()?, entry.path().is_dir()));
    Ok(entries.iter().filter_map(described).collect())
}
