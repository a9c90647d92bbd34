//! A client of the platform, for `estimo jobs`.

use std::path::Path;
use std::time::Duration;

use estimo::{Error, ErrorKind, Result};
use reqwest::blocking::{Body, RequestBuilder};
use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::{URL_FILE, default_state_folder, read_token};

pub struct Client {
    url: Url,
    token: String,
    http: reqwest::blocking::Client,
}

impl Client {
    /// Of `ESTIMO_URL` and `ESTIMO_TOKEN`, or else of the default state folder.
    #[allow(deprecated, reason = "see the choice of ring in estimo-storage")]
    pub fn find() -> Result<Self> {
        let (state, variable) =
            (default_state_folder(), |name| std::env::var(name).ok().filter(|value| !value.is_empty()));
        let own = std::fs::read_to_string(state.join(URL_FILE)).ok();
        let text = variable("ESTIMO_URL").or(own.clone()).ok_or_else(|| {
            Error::new(ErrorKind::Io, format!("no platform has run in {}", state.display()))
                .with_hint("start one with `estimo platform`, or set ESTIMO_URL and ESTIMO_TOKEN")
        })?;
        let url = Url::parse(&if text.contains("://") { text.clone() } else { format!("http://{text}") })
            .map_err(|cause| Error::spec(format!("the platform's URL is wrong: {cause}")))?;
        // This machine's token is not for any other server.
        let is_own =
            own.is_some_and(|own| own == text.trim_end_matches('/').replace("localhost", "127.0.0.1"));
        let token = match variable("ESTIMO_TOKEN") {
            Some(token) => token.trim().to_owned(),
            None if is_own => read_token(&state)?,
            None => {
                return Err(Error::spec("ESTIMO_URL is set, but ESTIMO_TOKEN is not")
                    .with_hint("set it to the file `token` in that platform's state folder"));
            }
        };
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder =
            reqwest::blocking::Client::builder().timeout(None).connect_timeout(Duration::from_secs(10));
        // Plain HTTP needs no certificates, which a small container may lack.
        let builder = if url.scheme() == "http" { builder.no_proxy().tls_certs_only([]) } else { builder };
        Ok(Self {
            url,
            token,
            http: builder.build().map_err(|cause| Error::new(ErrorKind::Resources, cause.to_string()))?,
        })
    }

    fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut().iter_mut().for_each(|segments| _ = segments.pop_if_empty().extend(path));
        url.query_pairs_mut().extend_pairs(query);
        self.http.request(method, url).bearer_auth(&self.token)
    }

    fn send(&self, request: RequestBuilder) -> Result<Value> {
        let (status, text) =
            request.send().and_then(|reply| Ok((reply.status(), reply.text()?))).map_err(|cause| {
                let root =
                    std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source())
                        .last()
                        .map(ToString::to_string);
                Error::new(
                    ErrorKind::Io,
                    format!("cannot reach the platform at {}: {}", self.url, root.unwrap_or_default()),
                )
                .with_hint("start it with `estimo platform`")
            })?;
        match serde_json::from_str::<Value>(&text) {
            Ok(answer) if status.is_success() => Ok(answer),
            answer => Err(Error::spec(
                answer.unwrap_or_default()["error"]["message"]
                    .as_str()
                    .map_or_else(|| format!("{} answered {status}", self.url), String::from),
            )),
        }
    }

    fn jobs(&self, method: Method, job: Option<&str>, query: &[(&str, &str)], body: &Value) -> Result<Value> {
        let request =
            self.request(method, &[&["v1", "projects", "default", "jobs"], job.as_slice()].concat(), query);
        self.send(if body.is_null() { request } else { request.body(body.to_string()) })
    }

    pub fn submit(&self, job: &Value) -> Result<Value> {
        self.jobs(Method::POST, None, &[], job)
    }

    pub fn describe(&self, id: &str) -> Result<Value> {
        self.jobs(Method::GET, Some(id), &[], &Value::Null)
    }

    pub fn page(&self, token: &str) -> Result<Value> {
        self.jobs(Method::GET, None, &[("pageSize", "100"), ("pageToken", token)], &Value::Null)
    }

    pub fn cancel(&self, id: &str) -> Result<()> {
        self.jobs(Method::POST, Some(&format!("{id}:cancel")), &[], &json!({})).map(drop)
    }

    pub fn set_labels(&self, id: &str, labels: &Value) -> Result<Value> {
        self.jobs(Method::PATCH, Some(id), &[("updateMask", "labels")], &json!({"labels": labels}))
    }

    /// A page of the entries after the one with the id `after`.
    pub fn logs(&self, id: &str, task: Option<&str>, after: &str) -> Result<Vec<Value>> {
        let task = task.map(|task| format!(" AND labels.task_name={}", json!(task))).unwrap_or_default();
        let filter = format!("resource.labels.job_id={}{task} AND insertId>{}", json!(id), json!(after));
        let page = self.send(
            self.request(Method::POST, &["v2", "entries:list"], &[])
                .body(json!({"filter": filter}).to_string()),
        )?;
        Ok(page["entries"].as_array().cloned().unwrap_or_default())
    }

    pub fn upload(&self, file: &Path, bucket: &str, name: &str) -> Result<()> {
        let body = Body::from(std::fs::File::open(file).map_err(|cause| Error::io("read", file, cause))?);
        self.send(
            self.request(
                Method::POST,
                &["upload", "storage", "v1", "b", bucket, "o"],
                &[("uploadType", "media"), ("name", name)],
            )
            .body(body),
        )
        .map(drop)
    }
}
