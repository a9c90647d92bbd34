//! Credentials and endpoints, from where the clouds' own tools keep them.

use std::env::var;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Google};
use object_store::{BackoffConfig, ClientConfigKey, Result, RetryConfig};

use super::Store;

/// Of one request, which carries at most a part of an upload.
const TIMEOUT: &str = "120s";

/// Enough for a blip, and little enough that a wrong endpoint shows within seconds.
fn retries() -> RetryConfig {
    let backoff = BackoffConfig { max_backoff: Duration::from_secs(5), ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: 12, retry_timeout: Duration::from_secs(180) }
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

pub fn s3(bucket: &str) -> Result<Store> {
    choose_ciphers();
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retries());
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
    Ok(Arc::new(builder.with_config(S3::Client(ClientConfigKey::Timeout), timeout).build()?))
}

pub fn gcs(bucket: &str) -> Result<Store> {
    choose_ciphers();
    let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket).with_retry(retries());
    if let Ok(host) = var("STORAGE_EMULATOR_HOST") {
        let url = if host.contains("://") { host } else { format!("http://{host}") };
        builder = builder
            .with_config(Google::BaseUrl, url.trim_end_matches('/'))
            .with_config(Google::Client(ClientConfigKey::AllowHttp), "true")
            .with_config(Google::SkipSignature, "true")
            // Some requests ask for credentials even so, and would look for a cloud machine's.
            .with_credentials(Arc::new(object_store::StaticCredentialProvider::new(
                object_store::gcp::GcpCredential { bearer: String::new() },
            )));
    }
    let timeout = var("GOOGLE_TIMEOUT").unwrap_or_else(|_| TIMEOUT.to_owned());
    Ok(Arc::new(builder.with_config(Google::Client(ClientConfigKey::Timeout), timeout).build()?))
}
