//! Models, their versions, and the operations on them, as they are stored and shown.

use estimo::Result;
use estimo_error::{offer, quoted};
use estimo_jobs::{now, unique_name};
use estimo_serve::fault::{Fault, Outcome};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::store::Store;

pub const MODELS: &str = "models";
pub const OPERATIONS: &str = "operations";

#[derive(Serialize, Deserialize)]
pub struct Model {
    pub resource: Value,
    pub default: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Version {
    pub resource: Value,
    /// In the state's `versions`. It is also the name of the operation that creates it.
    pub folder: String,
    /// Whether that folder is whole, and has served.
    pub has_loaded: bool,
}

pub fn versions_of(model: &str) -> String {
    format!("models/{model}/versions")
}

/// A stored resource has no project, so that it shows under any.
pub fn in_project(project: &str, mut resource: Value) -> Value {
    for pointer in
        ["/name", "/defaultVersion/name", "/response/name", "/metadata/modelName", "/metadata/version/name"]
    {
        if let Some(Value::String(name)) = resource.pointer_mut(pointer) {
            *name = format!("projects/{project}/{name}");
        }
    }
    resource
}

impl Store {
    fn missing(&self, collection: &str, what: String, name: &str) -> Fault {
        let others = self.all::<Value>(collection).unwrap_or_default();
        Fault::new(
            404,
            format!("{what} {}; {}", quoted(name), offer(name, others.iter().map(|(name, _)| &**name))),
        )
    }

    pub fn model(&self, name: &str) -> Outcome<Model> {
        self.get(MODELS, name)?.ok_or_else(|| self.missing(MODELS, "there is no model".into(), name))
    }

    /// An empty name is the default's. Returns the name too.
    pub fn version(&self, model: &str, name: &str) -> Outcome<(String, Version)> {
        let (default, collection) = (self.model(model)?.default, versions_of(model));
        let name = Some(name.to_owned()).filter(|name| !name.is_empty()).or(default);
        let name = name.ok_or_else(|| {
            Fault::new(404, format!("the model {} has no version that is ready", quoted(model)))
        })?;
        let version = self.get(&collection, &name)?.ok_or_else(|| {
            self.missing(&collection, format!("the model {} has no version", quoted(model)), &name)
        })?;
        Ok((name, version))
    }

    pub fn show_version(&self, model: &str, name: &str) -> Outcome<Value> {
        let (name, Version { mut resource, .. }) = self.version(model, name)?;
        (self.model(model)?.default == Some(name)).then(|| resource["isDefault"] = true.into());
        Ok(resource)
    }

    pub fn show_model(&self, name: &str) -> Outcome<Value> {
        let Model { mut resource, default } = self.model(name)?;
        if let Some(default) = default {
            resource["defaultVersion"] = self.show_version(name, &default)?;
        }
        Ok(resource)
    }

    pub fn begin_operation(
        &self,
        id: &str,
        kind: &str,
        model: &str,
        version: Option<&Value>,
    ) -> Result<Value> {
        let mut metadata = json!({"@type": "type.googleapis.com/google.cloud.ml.v1.OperationMetadata", "operationType": kind, "modelName": format!("models/{model}"), "createTime": now()});
        version.into_iter().for_each(|version| metadata["version"] = version.clone());
        let operation = json!({"name": format!("operations/{id}"), "metadata": metadata});
        self.put(OPERATIONS, id, &operation).map(|()| operation)
    }

    /// One that has ended stays as it is.
    pub fn end_operation(&self, id: &str, outcome: Result<Value, String>) -> Result<Value> {
        let mut operation: Value = self.get(OPERATIONS, id)?.unwrap_or_default();
        if operation["done"] != true {
            (operation["done"], operation["metadata"]["endTime"]) = (true.into(), now().into());
            match outcome {
                Ok(response) => operation["response"] = response,
                // gRPC's code for an invalid argument.
                Err(message) => operation["error"] = json!({"code": 3, "message": message}),
            }
            self.put(OPERATIONS, id, &operation)?;
        }
        Ok(operation)
    }

    /// For a change that is done at once.
    pub fn record_operation(&self, kind: &str, model: &str, response: Value) -> Result<Value> {
        let id = unique_name(8)?;
        self.begin_operation(&id, kind, model, None).and_then(|_| self.end_operation(&id, Ok(response)))
    }
}
