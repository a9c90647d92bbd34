//! The job folder: its resolved spec and its checkpoints.

use std::path::{Path, PathBuf};

use estimo_data::read_text;
use estimo_error::{Error, ErrorKind, Result};
use estimo_formats::bundle::{Bundle, BundleWriter, index_path, write_sharded_bundle};
use estimo_formats::checkpoint_list;
use estimo_model::custom::Traced;
use estimo_model::spec::{Draft, Family, Spec};
use estimo_storage::Storage;

use crate::Context;

const GRAPHS_FILE: &str = "graphs.json";
pub const SPEC_FILE: &str = "spec.yaml";
const SPEC_HEADING: &str = "# Written by estimo: the spec that this folder's model was trained with.\n";
const PREFIX: &str = "model.ckpt-";

#[derive(Clone)]
pub struct JobFolder {
    storage: Storage,
    pub path: PathBuf,
}

/// The step in the name of a checkpoint or of one of its files.
pub fn step_of(path: &Path) -> Option<u64> {
    let numbered = path.file_name()?.to_str()?.strip_prefix(PREFIX)?;
    let (step, suffix) = numbered.split_once('.').unwrap_or((numbered, "index"));
    step.parse().ok().filter(|_| suffix == "index" || suffix.starts_with("data-"))
}

pub fn global_step(bundle: &Bundle) -> Result<u64> {
    Ok(bundle.read_number("global_step")?.unwrap_or_default() as u64)
}

/// The prefix that a path names, if it is one or is one of a checkpoint's files.
pub fn as_prefix(storage: &Storage, path: &Path) -> Result<Option<PathBuf>> {
    let is_part = path
        .extension()
        .and_then(|suffix| suffix.to_str())
        .is_some_and(|suffix| suffix == "index" || suffix == "meta" || suffix.starts_with("data-"));
    let prefix = if is_part { path.with_extension("") } else { path.to_owned() };
    Ok(storage.is_file(&index_path(&prefix))?.then_some(prefix))
}

impl JobFolder {
    pub fn new(storage: &Storage, path: &Path) -> Self {
        Self { storage: storage.clone(), path: path.to_owned() }
    }

    /// The folder that a path names or holds a checkpoint of, and that checkpoint.
    pub fn around(storage: &Storage, path: &Path) -> Result<(Self, Option<PathBuf>)> {
        match as_prefix(storage, path)? {
            Some(prefix) => Ok((Self::new(storage, prefix.parent().unwrap_or(Path::new(""))), Some(prefix))),
            None if storage.is_folder(path)? => Ok((Self::new(storage, path), None)),
            None if storage.exists(path)? => {
                Err(Error::io("load", path, "it is neither a folder nor a checkpoint"))
            }
            None => Err(Error::io("load", path, "there is no such folder or checkpoint")),
        }
    }

    /// The resolved spec, if estimo has written one here.
    pub fn draft(&self) -> Result<Option<Draft>> {
        let path = self.path.join(SPEC_FILE);
        if !self.storage.is_file(&path)? {
            return Ok(None);
        }
        let draft = Draft::from_file(&self.storage, &path)?;
        Ok(draft.is_resolved().then_some(draft))
    }

    /// That of a canned model.
    pub fn spec(&self) -> Result<Option<Spec>> {
        self.draft()?
            .filter(|draft| draft.family() == Family::Canned)
            .map(|draft| draft.check(&self.storage))
            .transpose()
    }

    /// Whether the spec's name is taken by a file that is the user's own.
    pub fn has_foreign_spec(&self) -> Result<bool> {
        Ok(self.storage.is_file(&self.path.join(SPEC_FILE))? && self.draft()?.is_none())
    }

    pub fn write_spec(&self, yaml: &str) -> Result<()> {
        self.write_text(SPEC_FILE, SPEC_HEADING.to_owned() + yaml)
    }

    pub fn write_graphs(&self, traced: &Traced) -> Result<()> {
        self.write_text(GRAPHS_FILE, traced.to_json())
    }

    /// Those of a custom model.
    pub fn graphs(&self) -> Result<Traced> {
        let path = self.path.join(GRAPHS_FILE);
        Traced::from_json(&self.storage.read(&path, 1 << 30)?).map_err(|cause| cause.at(path.display()))
    }

    fn write_text(&self, name: &str, text: String) -> Result<()> {
        let path = self.path.join(name);
        match read_text(&self.storage, &path, text.len() as u64) {
            Ok(stored) if stored == text => Ok(()),
            _ => self.storage.put_bytes(&path, text.as_bytes()),
        }
    }

    /// Their prefixes, oldest first. Without the list, they are found by their indexes, which are written last.
    pub fn checkpoints(&self) -> Result<Vec<PathBuf>> {
        let mut prefixes = checkpoint_list::read(&self.storage, &self.path)?;
        if prefixes.is_empty() {
            let names = self.storage.list(&self.path)?;
            prefixes
                .extend(names.iter().filter_map(|name| Some(self.path.join(name.strip_suffix(".index")?))));
            prefixes.sort_by_key(|prefix| step_of(prefix));
        }
        Ok(prefixes)
    }

    /// Calls `load` on the checkpoints from the newest back, until one is whole. `None` if there are none.
    pub fn load_newest<T>(
        &self,
        context: &Context,
        mut load: impl FnMut(Bundle) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut prefixes = self.checkpoints()?;
        let (mut left, mut failures) = (prefixes.clone(), Vec::new());
        while let Some(prefix) = left.pop() {
            match Bundle::open(&self.storage, &prefix).and_then(&mut load) {
                Err(cause) if matches!(cause.kind(), ErrorKind::Damaged | ErrorKind::Io) => {
                    failures.push(cause)
                }
                loaded => {
                    for failure in failures.iter().filter(|_| loaded.is_ok()) {
                        context.warn(format!("{}; using {} instead", failure.message(), prefix.display()));
                    }
                    return loaded.map(Some);
                }
            }
            // A trainer may have pruned it in the meantime.
            let now = self.checkpoints()?;
            if now != prefixes {
                (prefixes, left, failures) = (now.clone(), now, Vec::new());
            }
        }
        failures.into_iter().next().map_or(Ok(None), |newest| {
            Err(newest
                .with_hint("no checkpoint in this folder is whole; restore one, or train in a new folder"))
        })
    }

    /// As [`Self::load_newest`], but takes `chosen` if there is one, and fails if there is nothing to load.
    pub fn load<T>(
        &self,
        context: &Context,
        chosen: Option<&Path>,
        mut load: impl FnMut(Bundle) -> Result<T>,
    ) -> Result<T> {
        match chosen {
            Some(prefix) => load(Bundle::open(&self.storage, prefix)?),
            None => self.load_newest(context, load)?.ok_or_else(|| self.no_model()),
        }
    }

    pub fn no_model(&self) -> Error {
        let path = estimo_error::resolved(&self.path);
        Error::model(format!("{} holds no trained model: it has no checkpoint", path.display()))
            .with_hint("give the folder that `estimo train` had as its --job-dir; that of a study's trial N is JOB_DIR/N")
    }

    pub fn prefix(&self, step: u64) -> PathBuf {
        self.path.join(format!("{PREFIX}{step}"))
    }

    /// Writes a checkpoint, lists it after those of the steps in `kept`, and then removes all others.
    pub fn commit(
        &self,
        step: u64,
        kept: &[u64],
        shards: usize,
        fill: impl FnOnce(&mut BundleWriter) -> Result<()>,
    ) -> Result<()> {
        let listed: Vec<PathBuf> = kept.iter().chain([&step]).map(|&step| self.prefix(step)).collect();
        write_sharded_bundle(&self.storage, &self.prefix(step), shards, fill)?;
        checkpoint_list::write(&self.storage, &self.path, &listed)?;
        // In reverse, an index goes before its data, so a checkpoint that can be found is whole.
        for path in self.storage.list(&self.path)?.iter().rev().map(|name| self.path.join(name)) {
            if step_of(&path).is_some_and(|old| old != step && !kept.contains(&old)) {
                self.storage.remove(&path)?;
            }
        }
        self.storage.sweep(&self.path)
    }
}
