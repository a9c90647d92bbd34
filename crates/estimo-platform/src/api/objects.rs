//! Reading, listing, copying and removing objects. Every bucket exists.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use axum::body::Body;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use estimo::Error;
use estimo_error::{is_url, quoted};
use estimo_serve::fault::{Fault, Outcome};
use estimo_storage::Reader;
use itertools::Itertools;
use md5::{Digest, Md5};
use serde_json::{Value, json};

use super::{Call, reply};
use crate::Platform;

const PIECE: usize = 1 << 20;
const LARGEST_PAGE: usize = 1000;

impl Platform {
    pub(super) fn open_object(&self, bucket: &str, name: &str) -> Outcome<(PathBuf, Reader)> {
        let path = self.settings.buckets.path(bucket, name)?;
        // A pipe would never open.
        match !name.ends_with('/')
            && if is_url(&path) { self.storage.is_file(&path)? } else { path.is_file() }
        {
            true => Ok((path.clone(), self.storage.open(&path)?)),
            false => Err(Fault::new(
                404,
                format!("there is no object {}", quoted(format!("gs://{bucket}/{name}"))),
            )),
        }
    }

    /// The checksums are not stored, so they cost a reading of the whole object.
    pub(super) fn describe_object(&self, call: &Call, bucket: &str, name: &str) -> Outcome<Value> {
        let (path, mut file) = self.open_object(bucket, name)?;
        let modified = file.version().and_then(|version| version.modified).unwrap_or(UNIX_EPOCH);
        let time = jiff::Timestamp::try_from(modified).unwrap_or_default();
        let mut object = json!({
            "kind": "storage#object", "bucket": bucket, "name": name, "size": file.length().to_string(),
            "generation": time.as_microsecond().max(1).to_string(), "metageneration": "1", "etag": format!("{}-{}", time.as_nanosecond(), file.length()),
            "timeCreated": format!("{time:.3}"), "updated": format!("{time:.3}"), "contentType": "application/octet-stream", "storageClass": "STANDARD",
        });
        // gcloud downloads from here.
        if let Ok(mut link) =
            reqwest::Url::parse(&format!("http://{}/download/storage/v1/b?alt=media", call.header("host")))
        {
            link.path_segments_mut().iter_mut().for_each(|path| _ = path.extend([bucket, "o", name]));
            object["mediaLink"] = link.as_str().into();
        }
        if call.value("fields").is_empty() || call.value("fields").contains("md5Hash") {
            let (mut md5, mut crc, mut buffer) = (Md5::new(), 0, vec![0; PIECE]);
            while let count @ 1.. = file.read(&mut buffer).map_err(|cause| Error::reading(&path, cause))? {
                md5.update(&buffer[..count]);
                crc = crc32c::crc32c_append(crc, &buffer[..count]);
            }
            (object["md5Hash"], object["crc32c"]) =
                (STANDARD.encode(md5.finalize()).into(), STANDARD.encode(crc.to_be_bytes()).into());
        }
        Ok(object)
    }

    /// On a disk, one name cannot be both a file and a folder.
    pub(super) fn place_for(&self, bucket: &str, name: &str) -> Outcome<PathBuf> {
        let path = self.settings.buckets.path(bucket, name)?;
        let is_blocked =
            path.exists() && !path.is_file() || path.ancestors().skip(1).any(|part| part.is_file());
        match name.is_empty() || name.ends_with('/') || is_blocked {
            true => Err(Fault::bad(format!(
                "an object cannot be called {}: here a name is either a file or a folder",
                quoted(name)
            ))),
            false => Ok(path),
        }
    }
}

fn describe_bucket(name: &str) -> Value {
    json!({"kind": "storage#bucket", "id": name, "name": name, "location": "LOCAL", "storageClass": "STANDARD", "metageneration": "1"})
}

pub fn buckets(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let buckets = &platform.settings.buckets;
    if call.method == Method::POST {
        let name = call.json()?["name"].as_str().unwrap_or_default().to_owned();
        let root = buckets.path(&name, "")?;
        if !is_url(&root) {
            std::fs::create_dir_all(&root).map_err(|cause| Error::io("create the folder", &root, cause))?;
        }
        return reply(&describe_bucket(&name));
    }
    let names = platform
        .storage
        .list(&buckets.folder)?
        .into_iter()
        .chain(buckets.mapped.keys().cloned())
        .sorted()
        .dedup();
    reply(&json!({"items": Vec::from_iter(names.map(|name| describe_bucket(&name)))}))
}

pub fn bucket(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (buckets, name) = (&platform.settings.buckets, call.value("bucket"));
    let root = buckets.path(name, "")?;
    match call.method {
        Method::GET => reply(&describe_bucket(name)),
        Method::DELETE if !buckets.list(&platform.storage, name, "", true)?.is_empty() => {
            Err(Fault::new(409, "the bucket is not empty"))
        }
        Method::DELETE => {
            (!buckets.mapped.contains_key(name)).then(|| platform.storage.remove(&root)).transpose()?;
            Ok(StatusCode::NO_CONTENT.into_response())
        }
        _ => Err(call.wrong_method()),
    }
}

pub fn list(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (bucket, prefix, is_deep) =
        (call.value("bucket"), call.value("prefix"), call.value("delimiter").is_empty());
    if !is_deep && call.value("delimiter") != "/" {
        return Err(Fault::bad("the only `delimiter` is `/`"));
    }
    let names = platform.settings.buckets.list(&platform.storage, bucket, prefix, is_deep)?;
    let size = call
        .value("maxResults")
        .parse()
        .ok()
        .filter(|size| *size > 0)
        .map_or(LARGEST_PAGE, |size| LARGEST_PAGE.min(size));
    let rest = &names[names.partition_point(|name| **name <= *call.value("pageToken"))..];
    let (folders, files): (Vec<_>, Vec<_>) = rest.iter().take(size).partition(|name| name.ends_with('/'));
    // One may have been removed since it was listed.
    let items = Vec::from_iter(files.iter().flat_map(|name| platform.describe_object(call, bucket, name)));
    let mut page = json!({"kind": "storage#objects", "items": items, "prefixes": folders});
    if rest.len() > size {
        page["nextPageToken"] = json!(rest[size - 1]);
    }
    reply(&page)
}

fn download(file: Reader, range: &str) -> Outcome<Response> {
    let (length, bounds) =
        (file.length(), range.strip_prefix("bytes=").and_then(|range| range.split_once('-')));
    let (start, end) = match bounds.map(|(first, last)| (first.parse::<u64>().ok(), last.parse::<u64>().ok()))
    {
        Some((Some(first), last)) => (first, last.map_or(length, |last| length.min(last.saturating_add(1)))),
        Some((None, Some(last))) => (length.saturating_sub(last), length),
        _ => (0, length),
    };
    if start >= end && length > 0 {
        return Err(Fault::new(416, format!("the object has {length} bytes")));
    }
    let next = move |(file, at): (Reader, u64)| async move {
        let read = move || {
            let mut piece = vec![0; (end - at).min(PIECE as u64) as usize];
            file.read_at(at, &mut piece).map(|()| (piece, (file, at + PIECE as u64)))
        };
        if at >= end {
            Ok(None)
        } else {
            tokio::task::spawn_blocking(read).await.map_err(|cause| Error::data(cause.to_string()))?.map(Some)
        }
    };
    let is_part = bounds.is_some() && length > 0;
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, end.saturating_sub(start).to_string()),
    ];
    let part = is_part.then(|| [(header::CONTENT_RANGE, format!("bytes {start}-{}/{length}", end - 1))]);
    let body = Body::from_stream(futures_util::stream::try_unfold((file, start), next));
    Ok((if is_part { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK }, headers, part, body)
        .into_response())
}

pub fn one(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (bucket, name) = (call.value("bucket"), call.value("name"));
    let (path, file) = platform.open_object(bucket, name)?;
    match call.method {
        Method::GET if call.value("alt") == "media" => download(file, call.header("range")),
        Method::GET => reply(&platform.describe_object(call, bucket, name)?),
        // In a real store, removing it would take all that is under its name too.
        Method::DELETE if platform.storage.is_folder(&path)? => {
            Err(Fault::bad("the name is also that of a folder; remove what is in that first"))
        }
        Method::DELETE => {
            platform.storage.remove(&path)?;
            // A bucket has no empty folders.
            let root = platform.settings.buckets.path(bucket, "")?;
            let _ = path
                .ancestors()
                .skip(1)
                .take_while(|folder| *folder != root && !is_url(folder))
                .try_for_each(std::fs::remove_dir);
            Ok(StatusCode::NO_CONTENT.into_response())
        }
        _ => Err(call.wrong_method()),
    }
}

pub fn rewrite(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    if call.method != Method::POST {
        return Err(call.wrong_method());
    }
    let (bucket, name) = (call.value("new_bucket"), call.value("new_name"));
    platform.storage.copy(
        &platform.open_object(call.value("bucket"), call.value("name"))?.0,
        &platform.place_for(bucket, name)?,
    )?;
    let object = platform.describe_object(call, bucket, name)?;
    reply(
        &json!({"done": true, "totalBytesRewritten": object["size"], "objectSize": object["size"], "resource": object}),
    )
}
