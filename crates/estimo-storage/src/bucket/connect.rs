//! The connection to a bucket: its endpoint, its region and its retries.

use std::env::var;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use estimo_error::{Error, ErrorKind, Result, quoted};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Google};
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig, StaticCredentialProvider};

use super::Store;
use super::transport::{Service, describe};
use crate::host::locked;

/// Of one try, which carries at most a part of an upload.
const TIMEOUT: &str = "120s";
/// A request is signed once for all its tries, and credentials may be as near as five minutes to their end.
const RETRY_PERIOD: Duration = Duration::from_secs(180);

pub struct Connection {
    store: Mutex<Store>,
    /// For connecting again in another region.
    s3: Option<AmazonS3Builder>,
    pub retry_period: Duration,
}

fn retry_period() -> Result<Duration> {
    let Ok(text) = var("ESTIMO_RETRY_SECONDS") else { return Ok(RETRY_PERIOD) };
    let seconds: u32 = text.parse().map_err(|_| {
        Error::spec(format!("ESTIMO_RETRY_SECONDS is {}, which is no whole number of seconds", quoted(&text)))
    })?;
    Ok(Duration::from_secs(seconds.into()))
}

/// Only time limits the tries.
fn retries(period: Duration) -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(200),
        max_backoff: Duration::from_secs(4),
        base: 3.0,
    };
    RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: period }
}

fn wrong_setting(cause: object_store::Error) -> Error {
    Error::new(ErrorKind::Io, describe(&cause))
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds far faster than what has")]
fn choose_ciphers() {
    // It fails if the host program has chosen some, which are as good.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// A setting of the profile in `~/.aws/credentials` or `~/.aws/config`.
fn profile_setting(name: &str) -> Option<String> {
    let profile = var("AWS_PROFILE").unwrap_or_else(|_| "default".to_owned());
    [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")].iter().find_map(
        |(moved, file)| {
            let path = var(moved)
                .ok()
                .map(PathBuf::from)
                .or_else(|| Some(std::env::home_dir()?.join(".aws").join(file)));
            let settings = ini::Ini::load_from_file_noescape(path?).ok()?;
            let sections = [profile.clone(), format!("profile {profile}")];
            sections.into_iter().find_map(|section| settings.get_from(Some(section), name).map(str::to_owned))
        },
    )
}

impl Connection {
    pub fn s3(bucket: &str) -> Result<Self> {
        choose_ciphers();
        let retry_period = retry_period()?;
        let mut builder = AmazonS3Builder::from_env()
            .with_bucket_name(bucket)
            .with_retry(retries(retry_period))
            .with_http_connector(Service::S3);
        let has_keys = builder.get_config_value(&S3::AccessKeyId).is_some();
        let settings = [
            (S3::Region, "region"),
            (S3::Endpoint, "endpoint_url"),
            (S3::AccessKeyId, "aws_access_key_id"),
            (S3::SecretAccessKey, "aws_secret_access_key"),
            (S3::Token, "aws_session_token"),
        ];
        // Credentials all come from one place.
        for (key, name) in settings.into_iter().take(if has_keys { 2 } else { 5 }) {
            if let Some(value) = builder.get_config_value(&key).or_else(|| profile_setting(name)) {
                builder = builder.with_config(key, value);
            }
        }
        let endpoint = builder.get_config_value(&S3::S3Endpoint).or(builder.get_config_value(&S3::Endpoint));
        if endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")) {
            builder = builder.with_allow_http(true);
        }
        let timeout = var("AWS_TIMEOUT").unwrap_or_else(|_| TIMEOUT.to_owned());

        builder = builder.with_config(S3::Client(ClientConfigKey::Timeout), timeout);
        let store = Arc::new(builder.clone().build().map_err(wrong_setting)?);
        Ok(Self { store: Mutex::new(store), s3: Some(builder), retry_period })
    }

    pub fn gcs(bucket: &str) -> Result<Self> {
        choose_ciphers();
        let retry_period = retry_period()?;
        let timeout = var("GOOGLE_TIMEOUT").unwrap_or_else(|_| TIMEOUT.to_owned());
        let mut builder = GoogleCloudStorageBuilder::from_env()
            .with_bucket_name(bucket)
            .with_retry(retries(retry_period))
            .with_config(Google::Client(ClientConfigKey::Timeout), timeout)
            .with_http_connector(Service::Google);
        if let Ok(host) = var("STORAGE_EMULATOR_HOST") {
            let url = if host.contains("://") { host } else { format!("http://{host}") };
            builder = builder
                .with_http_connector(Service::GoogleEmulator)
                .with_config(Google::BaseUrl, url.trim_end_matches('/'))
                .with_config(Google::Client(ClientConfigKey::AllowHttp), "true")
                .with_config(Google::SkipSignature, "true")
                // Some requests ask for credentials even so, and would look for a cloud machine's.
                .with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential {
                    bearer: String::new(),
                })));
        }
        let store = Arc::new(builder.build().map_err(wrong_setting)?);
        Ok(Self { store: Mutex::new(store), s3: None, retry_period })
    }

    pub fn store(&self) -> Store {
        Arc::clone(&locked(&self.store))
    }

    pub fn move_to(&self, region: &str) -> Result<()> {
        if let Some(builder) = &self.s3 {
            *locked(&self.store) =
                Arc::new(builder.clone().with_region(region).build().map_err(wrong_setting)?);
        }
        Ok(())
    }
}
