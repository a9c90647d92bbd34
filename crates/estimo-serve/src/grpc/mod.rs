//! TensorFlow Serving's `PredictionService` and `ModelService`.

mod messages;
mod methods;

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::response::Response;
use bytes::{Buf, BufMut, Bytes};
use estimo_error::quoted;
use messages::{Addressed, ModelSpec, Tasks};
use tonic::Status;
use tonic::codec::{Codec, CompressionEncoding, DecodeBuf, Decoder, EncodeBuf, Encoder};

use crate::Server;
use crate::catalog::Choice;
use crate::fault::{Api, Fault, Outcome};
use crate::inference::{Call, Method};

/// Passes messages on as bytes, so that a large one is decoded on the thread that answers it.
struct Undecoded;

impl Codec for Undecoded {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, message: Bytes, out: &mut EncodeBuf) -> Result<(), Status> {
        out.put(message);
        Ok(())
    }
}

impl Decoder for Undecoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}

fn decode<M: prost::Message + Default>(message: &Bytes) -> Outcome<M> {
    M::decode(message.clone()).map_err(|cause| Fault::bad(format!("this is not a valid request: {cause}")))
}

pub async fn call(
    State(server): State<Arc<Server>>,
    Path(method): Path<String>,
    request: Request,
) -> Response {
    let (started, (head, body)) = (Instant::now(), request.into_parts());
    // It is kept to the end, for its share of the memory.
    let body = match server.room.read(body).await {
        Ok(body) => body,
        Err(fault) => {
            server.metrics.count("", Api::Grpc, fault.status, None);
            return fault.response(Api::Grpc);
        }
    };
    let (server, method) = (&*server, &*method);
    let service = tower::service_fn(move |request: tonic::Request<Bytes>| async move {
        let (message, mut name) = (request.into_inner(), String::new());
        let outcome = answer(server, method, message, &mut name).await;
        let status = outcome.as_ref().map_or_else(|fault| fault.status, |_| 200);
        server.metrics.count(&name, Api::Grpc, status, (!method.starts_with("Get")).then_some(started));
        outcome.map(tonic::Response::new).map_err(Status::from)
    });
    let framing = tonic::server::Grpc::new(Undecoded).accept_compressed(CompressionEncoding::Gzip);
    let request = Request::from_parts(head, Body::from(body.clone()));
    framing
        .max_decoding_message_size(server.room.limits.body_bytes)
        .unary(service, request)
        .await
        .map(Body::new)
}

fn choice(spec: &ModelSpec) -> Choice<'_> {
    match spec.version {
        Some(number) => Choice::Number(number as u64),
        None if spec.version_label.is_empty() => Choice::Newest,
        None => Choice::Label(&spec.version_label),
    }
}

/// Sets `name` once it is known to be a model's.
async fn answer(server: &Server, method: &str, message: Bytes, name: &mut String) -> Outcome<Bytes> {
    let spec = match method {
        "Predict" | "Classify" | "Regress" | "GetModelStatus" | "GetModelMetadata" => {
            decode::<Addressed>(&message)?.model_spec
        }
        "MultiInference" => {
            decode::<Tasks>(&message)?.tasks.into_iter().next().unwrap_or_default().model_spec
        }
        "HandleReloadConfigRequest" => {
            return Err(Fault::new(
                405,
                "clients cannot change the models; edit the --model_config_file, which is watched",
            ));
        }
        _ => return Err(Fault::new(405, format!("there is no method {}", quoted(method)))),
    };
    let model = server.catalog.find(&spec.name)?;
    name.clone_from(&model.name);
    let work = match method {
        "GetModelStatus" => return methods::status(&model, choice(&spec)).map(Into::into),
        "GetModelMetadata" => return methods::metadata(model.choose(choice(&spec))?, &spec).map(Into::into),
        "Predict" => methods::predict,
        "Classify" => |call: Call, message| methods::examples(call, Method::Classify, message),
        "Regress" => |call: Call, message| methods::examples(call, Method::Regress, message),
        _ => methods::several,
    };
    model.choose(choice(&spec))?.run(&server.room, message, work).await
}
