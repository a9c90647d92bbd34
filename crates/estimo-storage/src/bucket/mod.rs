//! `s3://` and `gs://` paths. A folder there is the objects whose keys start with its name.

mod connect;
mod download;
mod lease;
mod upload;

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};

pub use download::Download;
use estimo_error::{Error, Result, is_url};
use futures_util::{StreamExt, TryStreamExt};
pub use lease::Lease;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
pub use upload::Upload;

type Store = Arc<dyn ObjectStore>;

/// The thread that talks to the stores. It starts with the first request.
struct Network(Option<tokio::runtime::Runtime>);

impl Drop for Network {
    fn drop(&mut self) {
        // Waiting for it would panic if the caller is itself an asynchronous task.
        self.0.take().into_iter().for_each(tokio::runtime::Runtime::shutdown_background);
    }
}

type Stores = HashMap<PathBuf, Store>;

#[derive(Default)]
pub struct Buckets(Mutex<(Option<Arc<Network>>, Stores)>);

/// A key in a bucket, whether or not it names anything.
#[derive(Clone)]
pub struct Object {
    network: Arc<Network>,
    store: Store,
    key: Key,
    path: PathBuf,
}

/// A request under way.
struct Pending<T>(mpsc::Receiver<object_store::Result<T>>);

impl Buckets {
    /// `None` for a path on this machine.
    pub fn object(&self, path: &Path) -> Result<Option<Object>> {
        if !is_url(path) {
            return Ok(None);
        }
        let wrong = |cause: &dyn std::fmt::Display| Error::io("open", path, cause);
        let mut names = Vec::new();
        for part in path.components() {
            match part {
                Component::ParentDir if names.len() > 2 => drop(names.pop()),
                _ => names.push(part.as_os_str().to_string_lossy()),
            }
        }
        let [scheme, bucket, key @ ..] = &names[..] else { return Err(wrong(&"it names no bucket")) };
        let key = Key::parse(key.join("/")).map_err(|cause| wrong(&cause))?;

        let (network, stores) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let network = match network {
            Some(network) => Arc::clone(network),
            None => {
                let runtime =
                    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
                Arc::clone(network.insert(Arc::new(Network(Some(runtime.map_err(|cause| wrong(&cause))?)))))
            }
        };
        let root = Path::new(&**scheme).join(&**bucket);
        let store = match stores.get(&root) {
            Some(store) => Arc::clone(store),
            None => {
                let store = match &**scheme {
                    "s3:" => connect::s3(bucket),
                    "gs:" => connect::gcs(bucket),
                    _ => {
                        return Err(wrong(&"estimo reads local files, s3:// and gs://")
                            .with_hint("download it first"));
                    }
                };
                Arc::clone(stores.entry(root).or_insert(store.map_err(|cause| wrong(&cause))?))
            }
        };
        Ok(Some(Object { network, store, key, path: path.to_owned() }))
    }
}

impl Object {
    fn start<T: Send + 'static, F>(&self, request: impl FnOnce(Store, Key) -> F) -> Pending<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let ((sender, receiver), request) =
            (mpsc::channel(), request(Arc::clone(&self.store), self.key.clone()));
        if let Some(runtime) = &self.network.0 {
            runtime.spawn(async move { drop(sender.send(request.await)) });
        }
        Pending(receiver)
    }

    fn wait<T>(&self, action: &str, pending: Pending<T>) -> Result<T> {
        let answer =
            pending.0.recv().map_err(|_| Error::io(action, &self.path, "the request was abandoned"))?;
        answer.map_err(|cause| self.error(action, &cause))
    }

    fn call<T: Send + 'static, F>(&self, action: &str, request: impl FnOnce(Store, Key) -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        self.wait(action, self.start(request))
    }

    fn error(&self, action: &str, cause: &object_store::Error) -> Error {
        let mut text = cause.to_string();
        let deepest =
            std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source()).last();
        if let Some(deepest) = deepest.map(ToString::to_string).filter(|deepest| !text.contains(deepest)) {
            text = format!("{text}: {deepest}");
        }
        let text: String = text.chars().filter(|letter| !letter.is_control()).take(700).collect();
        let settings = match self.path.starts_with("s3:") {
            true => {
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (or AWS_PROFILE), AWS_REGION and AWS_ENDPOINT_URL"
            }
            false => "GOOGLE_APPLICATION_CREDENTIALS, or `gcloud auth application-default login`",
        };
        match cause {
            object_store::Error::Precondition { .. } => {
                Error::io(action, &self.path, "it changed while it was read")
            }
            _ => Error::io(action, &self.path, text)
                .with_hint(format!("check the bucket's name, the network, and {settings}")),
        }
    }

    /// `None` if no object has just this key.
    pub fn about(&self) -> Result<Option<ObjectMeta>> {
        if self.key.as_ref().is_empty() {
            return Ok(None);
        }
        self.call("read", |store, key| async move { found(store.head(&key).await) })
    }

    /// The names below it, each with whether it is a folder.
    pub fn entries(&self) -> Result<Vec<(String, bool)>> {
        let listing =
            self.call("list", |store, key| async move { store.list_with_delimiter(Some(&key)).await })?;
        let files = listing.objects.iter().map(|object| (&object.location, false));
        let all = files.chain(listing.common_prefixes.iter().map(|prefix| (prefix, true)));
        // Consoles mark a folder by an empty object that has its own name.
        let below = all.filter(|(key, _)| **key != self.key);
        Ok(below.filter_map(|(key, is_folder)| Some((key.filename()?.to_owned(), is_folder))).collect())
    }

    pub fn put(&self, bytes: Vec<u8>) -> Result<()> {
        self.call("write", |store, key| async move { store.put(&key, bytes.into()).await.map(drop) })
    }

    /// Removes it, and all that is below it.
    pub fn remove(&self) -> Result<()> {
        self.call("remove", |store, key| async move {
            let mut keys: Vec<Key> =
                store.list(Some(&key)).map_ok(|object| object.location).try_collect().await?;
            keys.push(key);
            let mut removals = store.delete_stream(futures_util::stream::iter(keys).map(Ok).boxed());
            while let Some(removed) = removals.next().await {
                found(removed)?;
            }
            Ok(())
        })
    }
}

fn found<T>(answer: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match answer {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        answer => answer.map(Some),
    }
}
