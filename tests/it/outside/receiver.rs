//! A webhook receiver on loopback, which checks each message with the Standard Webhooks project's own library.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use bytes::Bytes;
use serde_json::Value;
use standardwebhooks::Webhook;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

pub const SECRET: &str = "whsec_b2ZmYm9hcmQtdGVzdC1zZWNyZXQtMDEyMzQ1Njc4OQ==";

#[derive(Clone, Debug)]
pub struct Message {
    pub path: String,
    pub id: String,
    pub is_signed: bool,
    pub body: Value,
}

/// A status and headers. The status 0 never answers.
type Answer = (u16, &'static [(&'static str, &'static str)]);

pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<(Answer, Vec<Message>)>>,
    _runtime: Runtime,
}

impl Receiver {
    pub fn start() -> Receiver {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state: Arc<Mutex<(Answer, Vec<Message>)>> = Arc::new(Mutex::new(((204, &[]), Vec::new())));
        let shared = state.clone();
        let receive = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let (status, extra) = {
                let mut state = shared.lock().unwrap();
                state.1.push(Message {
                    path: uri.path().to_owned(),
                    id: headers["webhook-id"].to_str().unwrap().to_owned(),
                    is_signed: Webhook::new(SECRET).unwrap().verify(&body, &headers).is_ok(),
                    body: serde_json::from_slice(&body).unwrap(),
                });
                state.0
            };
            if status == 0 {
                std::future::pending::<()>().await;
            }
            (StatusCode::from_u16(status).unwrap(), axum::response::AppendHeaders(extra.to_vec()), ())
        };
        runtime.spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());
        Receiver { url, state, _runtime: runtime }
    }

    pub fn answer(&self, status: u16, headers: &'static [(&'static str, &'static str)]) {
        self.state.lock().unwrap().0 = (status, headers);
    }

    pub fn messages(&self) -> Vec<Message> {
        self.state.lock().unwrap().1.clone()
    }
}
