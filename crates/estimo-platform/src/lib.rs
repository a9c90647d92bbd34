//! Internal to estimo: a self-hosted ML Engine.

mod api;
mod batch;
pub mod client;
mod deploy;
mod input;
mod machines;
mod models;
mod queue;
mod room;
mod settings;
mod store;
mod study;
mod submit;

use std::ffi::OsString;
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use estimo::{Error, ErrorKind, Result, Stop};
use estimo_jobs::ray::Resources;
use estimo_jobs::{JobFolder, unique_name};
use estimo_serve::embedded::Predictions;
use estimo_serve::{Limits, Log};
use estimo_storage::Storage;
pub use input::{read_config, read_version_config};
pub use settings::{Settings, default_buckets, default_state_folder};
use store::Store;

const TOKEN_FILE: &str = "token";
const URL_FILE: &str = "url";
/// They would tell a trainer of a token, or lead it to another Python's packages.
const WITHHELD: [&str; 8] = [
    "ESTIMO_TOKEN",
    "ESTIMO_SERVE_TOKEN",
    "ESTIMO_STATE_DIR",
    "CLOUDSDK_AUTH_ACCESS_TOKEN",
    "RAY_AUTH_TOKEN",
    "PYTHONPATH",
    "PYTHONHOME",
    "TF_CONFIG",
];
/// Those of `estimo serve` by default.
const PREDICTION_LIMITS: Limits = Limits {
    body_bytes: 16 << 20,
    instances: 100_000,
    time: Duration::from_secs(30),
    connections: 1024,
    waiting: 128,
};

/// Changes a spec as `estimo train` does for these flags. Returns each flag with a key that it replaces.
pub type ApplyFlags = fn(&[String], &mut estimo::Spec) -> Result<Vec<[&'static str; 2]>>;

/// What the platform needs of the program that carries it.
pub struct Host<'a> {
    /// The words that start it again.
    pub own_command: &'a [OsString],
    pub apply_flags: ApplyFlags,
    pub log: Log,
}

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
    apply_flags: ApplyFlags,
    log: Log,
    /// All that there is to run jobs on, as it was last seen.
    room: Mutex<Resources>,
    predictions: Predictions,
    slots: deploy::Slots,
    followed: api::Followed,
}

impl Platform {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The variables that users' code does not inherit.
    fn withheld(&self) -> Vec<OsString> {
        let holders = std::env::vars_os().filter(|(_, value)| value.to_string_lossy().contains(&self.token));
        holders.map(|(name, _)| name).chain(WITHHELD.map(Into::into)).collect()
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
    ray: Option<&str>,
    Host { own_command, apply_flags, log }: Host,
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
        (Settings::read(&folder, settings_file, ray)?, TcpListener::bind(address).map_err(failed)?);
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
    log(&format!("the state is in {}, and the token in its file `{TOKEN_FILE}`", folder.display()));

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(failed)?;
    let platform = Arc::new(Platform {
        predictions: Predictions::new(
            PREDICTION_LIMITS,
            runtime.metrics().num_workers(),
            runtime.handle().clone(),
            Arc::clone(&log),
        ),
        room: Mutex::default(),
        slots: deploy::Slots::default(),
        followed: api::Followed::default(),
        folder,
        settings,
        token,
        store,
        news: Condvar::new(),
        storage,
        own_command: own_command.into(),
        apply_flags,
        log: Arc::clone(&log),
    });
    platform.look_at_nodes()?;
    platform.find_versions()?;
    // No request may see a job as running that died while the platform was away.
    let mut queue = queue::Queue::new(Arc::clone(&platform));
    queue.advance(&mut platform.store())?;
    platform.storage.put_bytes(&platform.folder.join(URL_FILE), format!("http://{reached_at}").as_bytes())?;
    log(&format!("the console is at http://{reached_at}/?token={}", platform.token));
    // An upload may take long.
    let limits = Limits { time: Duration::from_secs(600), ..PREDICTION_LIMITS };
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
    runtime.shutdown_timeout(Duration::from_secs(1));
    match platform.store().unfinished()?.len() {
        0 => {}
        count => log(&format!(
            "{count} jobs have not ended. Those that run go on, and the next start finds them all again"
        )),
    }
    Ok(())
}
