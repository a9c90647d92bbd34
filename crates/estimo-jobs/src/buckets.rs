//! What `gs://` means on a platform: a folder in its state, or a place that its settings name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use estimo_error::{Error, Result, is_url, quoted};
use estimo_storage::{Storage, Version};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

const LONGEST_NAME: usize = 1024;
const DEEPEST: usize = 64;

static URL: LazyLock<Regex> = LazyLock::new(|| crate::pattern(r"gs://([a-zA-Z0-9][a-zA-Z0-9_.-]*)"));

#[derive(Clone, Serialize, Deserialize)]
pub struct Buckets {
    pub folder: PathBuf,
    /// Each is a folder, or a URL of a real object store.
    pub mapped: BTreeMap<String, PathBuf>,
}

/// The bucket and the name.
pub fn split_url(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("gs://").map(|rest| rest.split_once('/').unwrap_or((rest, "")))
}

/// Whether it is a folder on disk with no file below it. A real bucket has none such.
pub fn is_hollow(folder: &Path) -> bool {
    let is_plain_folder = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    folder.read_dir().is_ok_and(|entries| {
        entries.flatten().all(|entry| is_plain_folder(&entry) && is_hollow(&entry.path()))
    })
}

impl Buckets {
    fn root(&self, bucket: &str) -> PathBuf {
        self.mapped.get(bucket).cloned().unwrap_or_else(|| self.folder.join(bucket))
    }

    pub fn has_real_store(&self) -> bool {
        self.mapped.values().chain([&self.folder]).any(|root| is_url(root))
    }

    /// Refuses a name that could lead out of its bucket.
    pub fn path(&self, bucket: &str, name: &str) -> Result<PathBuf> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
        if !bucket.starts_with(|first: char| first.is_ascii_alphanumeric())
            || !bucket.chars().all(is_plain)
            || bucket.len() > 222
        {
            return Err(Error::data(format!(
                "{} is no bucket's name, which has only letters, digits, `.`, `_` and `-`",
                quoted(bucket)
            )));
        }
        let (root, name) = (self.root(bucket), name.strip_suffix('/').unwrap_or(name));
        let is_odd = |part: &str| {
            ["", ".", ".."].contains(&part) || part.len() > 230 || part.contains(char::is_control)
        };
        if name.is_empty() {
            return Ok(root);
        } else if name.len() > LONGEST_NAME || name.split('/').any(is_odd) {
            return Err(Error::data(format!("an object cannot be called {}", quoted(name))).with_hint(
                format!(
                    "a name has at most {LONGEST_NAME} bytes, in parts of 1 to 230 that are not `.` or `..`"
                ),
            ));
        }
        let path = root.join(name);
        // A trainer may have left a link.
        let existing = path
            .ancestors()
            .take_while(|part| part.starts_with(&root))
            .find(|part| part.symlink_metadata().is_ok());
        match existing {
            Some(part) if !Storage::default().is_within(part, &root) => {
                Err(Error::data(format!("{} leads out of its bucket", quoted(name))))
            }
            _ => Ok(path),
        }
    }

    /// Of a `gs://` URL, or of an absolute path.
    pub fn resolve(&self, place: &str) -> Result<PathBuf> {
        split_url(place).map_or_else(|| Ok(place.into()), |(bucket, name)| self.path(bucket, name))
    }

    /// With `mirror`, a bucket in a real store stands for its copy there.
    pub fn translate(&self, text: &str, mirror: Option<&Path>) -> String {
        let replace = |found: &Captures| {
            let root = self.root(&found[1]);
            mirror
                .filter(|_| is_url(&root))
                .map_or(root, |mirror| mirror.join(&found[1]))
                .to_string_lossy()
                .trim_end_matches('/')
                .to_owned()
        };
        URL.replace_all(text, replace).into_owned()
    }

    /// The names that start with a prefix, in order. Without `is_deep`, a folder stands for its files, and ends in `/`.
    pub fn list(&self, storage: &Storage, bucket: &str, prefix: &str, is_deep: bool) -> Result<Vec<String>> {
        let (mut names, mut waiting) =
            (Vec::new(), vec![prefix[..prefix.rfind('/').map_or(0, |at| at + 1)].to_owned()]);
        while let Some(folder) = waiting.pop() {
            let (path, is_shown) = (self.path(bucket, &folder)?, |name: &String| {
                name.starts_with(prefix) && !estimo_storage::is_partial(name)
            });
            let files = storage.list_files(&path)?;
            for own in storage.list(&path)? {
                match format!("{folder}{own}") {
                    name if !is_shown(&name) || self.path(bucket, &name).is_err() => {}
                    name if files.binary_search(&own).is_ok() => names.push(name),
                    name if !is_deep => names.extend((!is_hollow(&path.join(&own))).then(|| name + "/")),
                    name => waiting.extend((name.matches('/').count() < DEEPEST).then(|| name + "/")),
                }
            }
        }
        names.sort();
        Ok(names)
    }
}

/// Local copies of what a trainer's arguments name in real stores, which few trainers can open themselves.
pub struct Mirror {
    real: Buckets,
    pub local: Buckets,
    /// Each file as it was when it was last copied, either way.
    copied: BTreeMap<PathBuf, Option<Version>>,
    storage: Storage,
}

impl Mirror {
    pub fn new(real: &Buckets, folder: PathBuf) -> Self {
        Self {
            real: real.clone(),
            local: Buckets { folder, mapped: BTreeMap::new() },
            copied: BTreeMap::new(),
            storage: Storage::default(),
        }
    }

    fn version(&self, path: &Path) -> Option<Version> {
        self.storage.open(path).ok()?.version()
    }

    pub fn fetch(&mut self, argument: &str) -> Result<()> {
        for (bucket, name) in argument.match_indices("gs://").filter_map(|(at, _)| split_url(&argument[at..]))
        {
            let (bucket, prefix) = (
                bucket.split([',', ' ']).next().unwrap_or(bucket),
                name.split([',', '*', '?', '[', '{', '@']).next().unwrap_or(name),
            );
            if !is_url(&self.real.root(bucket)) {
                continue;
            }
            for name in self.real.list(&self.storage, bucket, prefix, true)? {
                let copy_path = self.local.path(bucket, &name)?;
                // An earlier attempt's file is the newer.
                if !copy_path.exists() {
                    self.storage.copy(&self.real.path(bucket, &name)?, &copy_path)?;
                    self.copied.insert(copy_path.clone(), self.version(&copy_path));
                }
            }
        }
        Ok(())
    }

    /// Uploads what is new. The files that make a checkpoint or an export visible go last.
    pub fn send_back(&mut self) -> Result<()> {
        for bucket in self.storage.list(&self.local.folder)? {
            let mut names = self.local.list(&self.storage, &bucket, "", true)?;
            names.sort_by_key(|name| name.ends_with("checkpoint") || name.ends_with("saved_model.pb"));
            for name in names {
                let path = self.local.path(&bucket, &name)?;
                if self.copied.get(&path) != Some(&self.version(&path)) {
                    self.storage.copy(&path, &self.real.path(&bucket, &name)?)?;
                }
            }
        }
        Ok(())
    }
}
