//! Internal to estimo: a self-hosted ML Engine.

mod api;
pub mod client;
mod input;
mod machines;
mod queue;
mod settings;
mod store;
mod submit;

use std::ffi::OsString;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use estimo::{Error, ErrorKind, Result, Stop};
use estimo_jobs::{JobFolder, unique_name};
use estimo_serve::{Limits, Log};
use estimo_storage::Storage;
pub use input::read_config;
pub use settings::{Settings, default_state_folder};
use store::Store;

const TOKEN_FILE: &str = "token";
const URL_FILE: &str = "url";

struct Platform {
    folder: PathBuf,
    settings: Settings,
    token: String,
    /// Whoever holds it may change a job's state.
    store: Mutex<Store>,
    /// Wakes the queue.
    news: Condvar,
    storage: Storage,
    own_command: Vec<OsString>,
    log: Log,
}

impl Platform {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn job_folder(&self, name: &str) -> JobFolder {
        JobFolder(self.folder.join("jobs").join(name))
    }
}

fn read_token(folder: &Path) -> Result<String> {
    let path = folder.join(TOKEN_FILE);
    std::fs::read_to_string(&path)
        .map(|token| token.trim().to_owned())
        .map_err(|cause| Error::io("read", &path, cause))
}

/// It is made at the first start, for its owner's eyes only.
fn token(folder: &Path) -> Result<String> {
    if let Some(token) = read_token(folder).ok().filter(|token| !token.is_empty()) {
        return Ok(token);
    }
    let (path, token) = (folder.join(TOKEN_FILE), unique_name(24)?);
    let file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
    file.and_then(|mut file| file.write_all(token.as_bytes()))
        .map_err(|cause| Error::io("write", &path, cause))
        .map(|()| token)
}

/// Serves until `stop` is requested. Jobs go on without it.
pub fn run(
    folder: &Path,
    settings_file: Option<&Path>,
    address: &str,
    own_command: &[OsString],
    log: Log,
    stop: &Stop,
) -> Result<()> {
    let made = std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .and_then(|()| folder.canonicalize());
    let (folder, storage) =
        (made.map_err(|cause| Error::io("create the folder", folder, cause))?, Storage::default());
    let _lock = storage.lock(&folder)?.ok_or_else(|| {
        Error::io("use", &folder, "another platform is using it").with_hint("give another --state-dir")
    })?;
    let failed = |cause: std::io::Error| {
        Error::new(ErrorKind::Io, format!("cannot listen on {address}: {cause}"))
            .with_hint("give another with --listen HOST:PORT")
    };
    let (settings, listener) =
        (Settings::read(&folder, settings_file)?, TcpListener::bind(address).map_err(failed)?);
    let (store, token) = (Mutex::new(Store::open(&folder.join("platform.sqlite"))?), token(&folder)?);
    let mut reached_at = listener.local_addr().map_err(failed)?;
    if !reached_at.ip().is_loopback() {
        log(
            "warning: the token travels in plain HTTP, and whoever has it can run code here; put TLS in front of this address",
        );
    }
    if reached_at.ip().is_unspecified() {
        reached_at.set_ip([127, 0, 0, 1].into());
    }
    storage.put_bytes(&folder.join(URL_FILE), format!("http://{reached_at}").as_bytes())?;
    log(&format!("the state is in {}, and the token in its file `{TOKEN_FILE}`", folder.display()));

    let platform = Arc::new(Platform {
        folder,
        settings,
        token,
        store,
        news: Condvar::new(),
        storage,
        own_command: own_command.into(),
        log: Arc::clone(&log),
    });
    // No request may see a job as running that died while the platform was away.
    let mut queue = queue::Queue::new(Arc::clone(&platform));
    queue.advance(&mut platform.store())?;
    let limits = Limits {
        body_bytes: api::LARGEST_JSON,
        instances: 1,
        time: Duration::from_secs(600),
        connections: 1024,
        waiting: 0,
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(failed)?;
    std::thread::scope(|scope| {
        scope.spawn(|| queue.run(stop));
        let served = runtime.block_on(estimo_serve::connections::serve(
            vec![listener],
            None,
            api::routes(Arc::clone(&platform)),
            limits,
            stop,
            &log,
        ));
        stop.request();
        served.map_err(failed)
    })?;
    match platform.store().unfinished()?.len() {
        0 => {}
        count => log(&format!(
            "{count} jobs have not ended. Those that run go on, and the next start finds them all again"
        )),
    }
    Ok(())
}
