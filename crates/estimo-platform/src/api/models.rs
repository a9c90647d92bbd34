//! `/models`, their `/versions`, `/operations` and `:predict`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Method;
use axum::response::Response;
use estimo_error::quoted;
use estimo_serve::fault::{Fault, Outcome, json_response};
use serde_json::{Value, json};

use super::{Call, reply};
use crate::Platform;
use crate::input::{checked_name, plain_model, plain_version};
use crate::models::{MODELS, Model, OPERATIONS, in_project, versions_of};
use crate::store::Store;

/// gcloud looks again only after five seconds, and most models load far sooner.
const WAIT_FOR_LOAD: Duration = Duration::from_secs(2);
const LARGEST_PAGE: usize = 100;

fn show(call: &Call, resource: Value) -> Outcome<Response> {
    reply(&in_project(call.value("project"), resource))
}

/// `key` names the list.
fn list(
    store: &Store,
    call: &Call,
    collection: &str,
    key: &str,
    shown: impl Fn(&str) -> Outcome<Value>,
) -> Outcome<Response> {
    let (all, mut page) = (store.all::<Value>(collection)?, json!({}));
    let (first, size) =
        (call.value("pageToken").parse().unwrap_or(0), call.page_size(LARGEST_PAGE, LARGEST_PAGE));
    let some = all
        .iter()
        .skip(first)
        .take(size)
        .map(|(name, _)| Ok(in_project(call.value("project"), shown(name)?)));
    if first < all.len() {
        page[key] = some.collect::<Outcome<_>>()?;
        (first + size < all.len()).then(|| page["nextPageToken"] = (first + size).to_string().into());
    }
    reply(&page)
}

/// Copies what `updateMask` names. Settings for machines are kept, though they mean nothing here.
fn patch(call: &Call, changes: &Value, resource: &mut Value) -> Outcome<()> {
    for key in call
        .value("updateMask")
        .split(',')
        .map(|path| path.split('.').next().unwrap_or(path))
        .filter(|key| *key != "etag")
    {
        if !["description", "labels", "autoScaling", "manualScaling", "requestLoggingConfig"].contains(&key) {
            return Err(Fault::bad(format!(
                "{} cannot be changed; `updateMask` takes `description` and `labels`",
                quoted(key)
            )));
        }
        resource[key] = changes[key].clone();
    }
    resource.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
    Ok(())
}

pub fn models(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (mut resource, store) = (plain_model(&call.json()?)?, platform.store());
    match call.method {
        Method::GET => list(&store, call, MODELS, "models", |name| store.show_model(name)),
        Method::POST => {
            let name = checked_name("model", &resource["name"])?;
            if store.get::<Model>(MODELS, &name)?.is_some() {
                return Err(Fault::new(409, format!("a model named {} exists already", quoted(&name))));
            }
            resource["name"] = format!("models/{name}").into();
            store.put(MODELS, &name, &Model { resource, default: None })?;
            show(call, store.show_model(&name)?)
        }
        _ => Err(call.wrong_method()),
    }
}

pub fn model(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let body = call.json()?;
    let (store, (name, verb)) = (platform.store(), call.with_verb("model"));
    let mut model = store.model(name)?;
    match (&call.method, verb) {
        (&Method::GET, "") => show(call, store.show_model(name)?),
        (&Method::PATCH, "") => {
            patch(call, &plain_model(&body)?, &mut model.resource)?;
            store.put(MODELS, name, &model)?;
            show(call, store.record_operation("UPDATE_MODEL", name, model.resource)?)
        }
        (&Method::DELETE, "") if !store.all::<Value>(&versions_of(name))?.is_empty() => {
            Err(Fault::bad(format!("the model {} has versions; delete them first", quoted(name))))
        }
        (&Method::DELETE, "") => {
            store.remove(MODELS, name)?;
            show(call, store.record_operation("DELETE_MODEL", name, json!({}))?)
        }
        _ => Err(call.wrong_method()),
    }
}

pub fn versions(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let body = call.json()?;
    let model = call.value("model");
    match call.method {
        Method::GET => {
            let store = platform.store();
            store.model(model).and_then(|_| {
                list(&store, call, &versions_of(model), "versions", |name| store.show_version(model, name))
            })
        }
        Method::POST => {
            let (id, started) = (platform.create_version(model, &body)?, Instant::now());
            loop {
                std::thread::sleep(Duration::from_millis(10));
                let operation = find_operation(&platform.store(), &id)?;
                if operation["done"] == true || started.elapsed() > WAIT_FOR_LOAD {
                    return show(call, operation);
                }
            }
        }
        _ => Err(call.wrong_method()),
    }
}

pub fn version(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let body = call.json()?;
    let (store, model, (name, verb)) = (platform.store(), call.value("model"), call.with_verb("version"));
    let (name, mut version) = store.version(model, name)?;
    match (&call.method, verb) {
        (&Method::GET, "") => show(call, store.show_version(model, &name)?),
        (&Method::POST, "setDefault") => platform
            .set_default(&store, model, &name)
            .and_then(|()| show(call, store.show_version(model, &name)?)),
        (&Method::PATCH, "") => {
            patch(call, &plain_version(&body)?, &mut version.resource)?;
            store.put(&versions_of(model), &name, &version)?;
            show(call, store.record_operation("UPDATE_VERSION", model, version.resource)?)
        }
        (&Method::DELETE, "") => show(call, platform.delete_version(&store, model, &name)?),
        _ => Err(call.wrong_method()),
    }
}

fn find_operation(store: &Store, id: &str) -> Outcome<Value> {
    store.get(OPERATIONS, id)?.ok_or_else(|| Fault::new(404, format!("there is no operation {}", quoted(id))))
}

pub fn operations(platform: &Arc<Platform>, call: &mut Call) -> Outcome<Response> {
    let (store, (id, verb)) = (platform.store(), call.with_verb("operation"));
    match (&call.method, verb) {
        (&Method::GET, "") if id.is_empty() => {
            list(&store, call, OPERATIONS, "operations", |id| find_operation(&store, id))
        }
        (&Method::GET, "") => show(call, find_operation(&store, id)?),
        (&Method::POST, "cancel") => {
            let operation = find_operation(&store, id)?;
            let name =
                operation["metadata"]["version"]["name"].as_str().filter(|_| operation["done"] != true);
            if let Some(["models", model, "versions", version]) =
                name.map(|name| Vec::from_iter(name.split('/'))).as_deref()
            {
                platform.delete_version(&store, model, version)?;
            }
            reply(&json!({}))
        }
        _ => Err(call.wrong_method()),
    }
}

/// An empty version is the default. One that is loaded costs no look at the store.
pub async fn predict(platform: &Arc<Platform>, model: &str, version: &str, body: Body) -> Outcome<Response> {
    let slot = platform.slots.find(model, version);
    if slot.as_ref().is_none_or(|slot| !matches!(slot.loaded.get(), Some(Ok(_)))) {
        tokio::task::block_in_place(|| {
            Platform::ready_version(&platform.store(), model, version)?;
            slot.iter().for_each(|slot| _ = platform.bring_up(slot));
            Outcome::Ok(())
        })?;
    }
    match slot.as_ref().and_then(|slot| slot.loaded.get()) {
        Some(Ok(loaded)) => platform.predictions.answer(loaded, body).await.map(json_response),
        Some(Err(cause)) => Err(Fault::bad(format!("the version did not load: {cause}"))),
        None => Err(Fault::new(503, "the version has only just been created; try again")),
    }
}
