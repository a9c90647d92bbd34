//! Copying a version's model, loading it, and finding it for a request.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use estimo::serving::copy_model;
use estimo::{Context, Error, Result};
use estimo_error::quoted;
use estimo_jobs::{now, unique_name};
use estimo_serve::RoutineSettings;
use estimo_serve::embedded::Loaded;
use estimo_serve::fault::{Fault, Outcome};
use serde_json::{Value, json};

use crate::Platform;
use crate::input::{checked_name, plain_version, texts};
use crate::models::{MODELS, Model, Version, versions_of};
use crate::store::Store;

const ROUTINE_WORKERS: usize = 2;

/// A version in this process. Whoever needs it first loads it.
pub struct Slot {
    model: String,
    name: String,
    folder: String,
    pub loaded: OnceLock<Result<Loaded, String>>,
}

/// By model and version. An empty version is the default.
#[derive(Default)]
pub struct Slots(RwLock<HashMap<(String, String), Arc<Slot>>>);

impl Slots {
    pub fn find(&self, model: &str, version: &str) -> Option<Arc<Slot>> {
        self.0
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&(model.to_owned(), version.to_owned()))
            .cloned()
    }

    fn set(&self, model: &str, version: &str, slot: Option<Arc<Slot>>) {
        let (mut all, key) =
            (self.0.write().unwrap_or_else(PoisonError::into_inner), (model.to_owned(), version.to_owned()));
        let before = if let Some(slot) = slot { all.insert(key, slot) } else { all.remove(&key) };
        // It is freed outside the lock.
        drop((all, before));
    }

    fn add(&self, model: &str, name: &str, version: &Version) -> Arc<Slot> {
        let slot = Arc::new(Slot {
            model: model.into(),
            name: name.into(),
            folder: version.folder.clone(),
            loaded: OnceLock::new(),
        });
        self.set(model, name, Some(Arc::clone(&slot)));
        slot
    }
}

fn run_to_end(purpose: &str, command: &mut Command) -> Result<()> {
    let done = command.output().map_err(|cause| Error::model(format!("could not {purpose}: {cause}")))?;
    let last = String::from_utf8_lossy(&done.stderr).trim().lines().last().unwrap_or_default().to_owned();
    if done.status.success() { Ok(()) } else { Err(Error::model(format!("could not {purpose}: {last}"))) }
}

impl Platform {
    fn version_folder(&self, name: &str) -> PathBuf {
        self.folder.join("versions").join(name)
    }

    fn copy_version(&self, resource: &Value, folder: &Path) -> Result<()> {
        self.storage.remove(folder)?;
        let origin = self.place("deploymentUri", resource["deploymentUri"].as_str().unwrap_or_default())?;
        if resource["predictionClass"].is_null() {
            return copy_model(&Context::default(), &origin, &folder.join("model"));
        }
        for (at, package) in texts(&resource["packageUris"]).iter().enumerate() {
            self.snapshot("packageUris", package, &folder.join(format!("packages/{at}")))?;
        }
        self.storage.copy_all(&origin, &folder.join("model"))
    }

    fn routine(&self, class: &str, resource: &Value, folder: &Path) -> Result<RoutineSettings> {
        let (runtime, packages) = (self.runtime(resource)?, folder.join("packages"));
        runtime.make_ready(&*self.log, &|| Ok(()), |purpose, words| {
            run_to_end(purpose, Command::new(&words[0]).args(&words[1..]))
        })?;
        let packages = self.storage.files_below(&packages)?.iter().map(|file| packages.join(file)).collect();
        let settings = RoutineSettings {
            class: class.to_owned(),
            packages,
            python: runtime.python,
            workers: ROUTINE_WORKERS,
            withheld: self.withheld(),
        };
        // Once, so that a restart needs no package index and finds the same versions.
        let installed = folder.join("installed");
        if !installed.exists() {
            self.storage.put_folder(&installed, |folder| settings.install(folder))?;
        }
        Ok(RoutineSettings { packages: vec![installed], ..settings })
    }

    fn load_version(&self, Version { resource, folder, has_loaded }: &Version) -> Result<Loaded> {
        let folder = self.version_folder(folder);
        if !has_loaded {
            self.copy_version(resource, &folder)?;
        }
        let routine = resource["predictionClass"]
            .as_str()
            .map(|class| self.routine(class, resource, &folder))
            .transpose()?;
        self.predictions.load(&folder.join("model"), routine)
    }

    /// `None` once it has been deleted.
    fn stored(store: &Store, slot: &Slot) -> Result<Option<Version>> {
        Ok(store
            .get::<Version>(&versions_of(&slot.model), &slot.name)?
            .filter(|version| version.folder == slot.folder))
    }

    fn record_load(&self, slot: &Slot, outcome: Result<&Loaded, &String>) -> Outcome<()> {
        let store = self.store();
        let Some(mut version) = Self::stored(&store, slot)? else {
            return Ok(self.storage.remove(&self.version_folder(&slot.folder))?);
        };
        version.resource.as_object_mut().into_iter().for_each(|members| drop(members.remove("errorMessage")));
        match outcome {
            Ok(_) => (version.resource["state"], version.has_loaded) = ("READY".into(), true),
            Err(cause) => {
                (version.resource["state"], version.resource["errorMessage"]) =
                    ("FAILED".into(), json!(cause))
            }
        }
        store.at_once(|| {
            store.put(&versions_of(&slot.model), &slot.name, &version)?;
            if outcome.is_ok() && store.model(&slot.model)?.default.is_none() {
                self.set_default(&store, &slot.model, &slot.name)?;
            }
            store.end_operation(
                &slot.folder,
                outcome.map(|_| version.resource.clone()).map_err(String::clone),
            )?;
            Outcome::Ok(())
        })?;
        if !version.has_loaded {
            self.storage.remove(&self.version_folder(&slot.folder))?;
        }
        Ok(())
    }

    /// Waits until it is loaded.
    pub fn bring_up<'s>(&self, slot: &'s Slot) -> &'s Result<Loaded, String> {
        slot.loaded.get_or_init(|| {
            let version = Self::stored(&self.store(), slot)
                .map_err(|cause| cause.to_string())?
                .ok_or("the version has been deleted")?;
            let (own, origin) = (
                self.version_folder(&slot.folder).join("model"),
                version.resource["deploymentUri"].as_str().unwrap_or_default(),
            );
            let named = |cause: Error| {
                self.as_callers(&cause).message().replace(
                    &*own.to_string_lossy(),
                    if version.has_loaded { "its copy" } else { origin.trim_end_matches('/') },
                )
            };
            let outcome = self.load_version(&version).map_err(named);
            self.record_load(slot, outcome.as_ref()).map_err(|fault| fault.message)?;
            let state =
                outcome.as_ref().map_or_else(|cause| format!("FAILED: {cause}"), |_| "READY".to_owned());
            (self.log)(&format!("version {}/{}: {state}", slot.model, slot.name));
            outcome
        })
    }

    /// At a start. A version that has served before is tried again even if it has failed since.
    pub fn find_versions(self: &Arc<Self>) -> Result<()> {
        let (store, mut slots) = (self.store(), Vec::new());
        for (model, Model { default, .. }) in store.all(MODELS)? {
            for (name, version) in store.all::<Version>(&versions_of(&model))? {
                slots.extend(
                    (version.has_loaded || version.resource["state"] == "CREATING")
                        .then(|| self.slots.add(&model, &name, &version)),
                );
            }
            self.slots.set(&model, "", default.and_then(|name| self.slots.find(&model, &name)));
        }
        for stray in self
            .storage
            .list(&self.version_folder(""))?
            .iter()
            .filter(|name| slots.iter().all(|slot| slot.folder != **name))
        {
            self.storage.remove(&self.version_folder(stray))?;
        }
        let platform = Arc::clone(self);
        std::thread::spawn(move || slots.into_iter().for_each(|slot| _ = platform.bring_up(&slot)));
        Ok(())
    }

    /// Returns the name of its operation.
    pub fn create_version(self: &Arc<Self>, model: &str, given: &Value) -> Outcome<String> {
        let mut resource = plain_version(given)?;
        let name = checked_name("version", &resource["name"])?;
        let origin = resource["deploymentUri"].as_str().filter(|_| resource["container"].is_null());
        self.place(
            "deploymentUri",
            origin.ok_or_else(|| {
                Fault::bad("a version needs a `deploymentUri`, and estimo cannot run a container image")
            })?,
        )?;
        match resource["framework"].as_str() {
            _ if resource["predictionClass"].is_string() => drop(self.runtime(&resource)?),
            None | Some("TENSORFLOW" | "PADDLE" | "FRAMEWORK_UNSPECIFIED") => {}
            Some(other) => {
                return Err(Fault::bad(format!(
                    "estimo does not run models of {}; wrap it in a `predictionClass`",
                    quoted(other)
                )));
            }
        }
        (resource["name"], resource["state"], resource["createTime"]) =
            (format!("{}/{name}", versions_of(model)).into(), "CREATING".into(), now().into());
        let (store, version) =
            (self.store(), Version { resource, folder: unique_name(8)?, has_loaded: false });
        store.model(model)?;
        if let Some(taken) = store.get::<Version>(&versions_of(model), &name)? {
            let advice = if taken.resource["state"] == "FAILED" {
                ", which failed; delete it to use its name again"
            } else {
                ""
            };
            return Err(Fault::new(
                409,
                format!("the model {} has a version {} already{advice}", quoted(model), quoted(&name)),
            ));
        }
        store.at_once(|| {
            store.put(&versions_of(model), &name, &version).and_then(|()| {
                store.begin_operation(&version.folder, "CREATE_VERSION", model, Some(&version.resource))
            })
        })?;
        let (platform, slot) = (Arc::clone(self), self.slots.add(model, &name, &version));
        std::thread::spawn(move || _ = platform.bring_up(&slot));
        Ok(version.folder)
    }

    pub fn ready_version(store: &Store, model: &str, name: &str) -> Outcome<(String, Version)> {
        let (name, version) = store.version(model, name)?;
        let state = match version.resource["errorMessage"].as_str() {
            _ if version.resource["state"] == "READY" => return Ok((name, version)),
            Some(cause) => format!("did not load: {cause}"),
            None => "is still being created".to_owned(),
        };
        Err(Fault::bad(format!("the version {} of {} {state}", quoted(name), quoted(model))))
    }

    pub fn set_default(&self, store: &Store, model: &str, name: &str) -> Outcome<()> {
        store.put(
            MODELS,
            model,
            &Model { default: Some(Self::ready_version(store, model, name)?.0), ..store.model(model)? },
        )?;
        self.slots.set(model, "", self.slots.find(model, name));
        Ok(())
    }

    /// Returns its operation. Requests in hand keep the model until they are answered.
    pub fn delete_version(&self, store: &Store, model: &str, name: &str) -> Outcome<Value> {
        let ((_, version), mut owner, collection) =
            (store.version(model, name)?, store.model(model)?, versions_of(model));
        let was_default = owner.default.take_if(|default| default == name).is_some();
        if was_default
            && store
                .all::<Version>(&collection)?
                .iter()
                .any(|(other, version)| other != name && version.has_loaded)
        {
            return Err(Fault::bad(format!(
                "{} is the default version; make another the default first, or delete it last",
                quoted(name)
            )));
        }
        let operation = store.at_once(|| {
            store.remove(&collection, name).and_then(|()| store.put(MODELS, model, &owner))?;
            store.end_operation(&version.folder, Err("the version was deleted".into()))?;
            store.record_operation("DELETE_VERSION", model, json!({}))
        })?;
        [name].into_iter().chain(was_default.then_some("")).for_each(|key| self.slots.set(model, key, None));
        // What is left is removed at the next start.
        let _ = self.storage.remove(&self.version_folder(&version.folder));
        Ok(operation)
    }

    /// Links a model's or a version's files into a job's folder, which then does not mind its deletion.
    pub fn lend_version(&self, full_name: &str, to: &Path) -> Outcome<PathBuf> {
        let name = full_name.split_once("models/").map_or(full_name, |(_, rest)| rest);
        let ((model, name), store) = (name.split_once("/versions/").unwrap_or((name, "")), self.store());
        let Version { resource, folder, .. } = Self::ready_version(&store, model, name)?.1;
        if resource["predictionClass"].is_string() {
            return Err(Fault::bad("a custom prediction routine cannot do batch prediction"));
        }
        let from = self.version_folder(&folder).join("model");
        for file in self.storage.files_below(&from)? {
            let (old, new) = (from.join(&file), to.join(&file));
            let linked = std::fs::create_dir_all(new.parent().unwrap_or(to))
                .and_then(|()| std::fs::hard_link(&old, &new));
            linked.or_else(|_| self.storage.copy(&old, &new))?;
        }
        Ok(to.to_owned())
    }
}
