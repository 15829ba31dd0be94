//! A per-test HTTP server, for behaviour that no sandbox seller has.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::response::Response;
use tokio::net::TcpListener;

/// Listens on loopback until the test ends.
pub struct MockSeller {
    pub host: String,
    request_headers: Arc<Mutex<Vec<HeaderMap>>>,
}

impl MockSeller {
    /// `handler` receives each request and its zero-based index.
    pub async fn start<HandlerFuture: Future<Output = Response> + Send + 'static>(
        handler: impl Fn(Request, usize) -> HandlerFuture + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let seller = Self { host: listener.local_addr().unwrap().to_string(), request_headers: Arc::default() };
        let request_headers = seller.request_headers.clone();
        let router = Router::new().fallback(move |request: Request| {
            let mut request_headers = request_headers.lock().unwrap();
            request_headers.push(request.headers().clone());
            handler(request, request_headers.len() - 1)
        });
        tokio::spawn(axum::serve(listener, router).into_future());
        seller
    }

    pub fn url(&self) -> String {
        format!("http://{}/", self.host)
    }

    /// The headers of each request, oldest first.
    pub fn list_request_headers(&self) -> Vec<HeaderMap> {
        self.request_headers.lock().unwrap().clone()
    }
}

/// A client for plain HTTP on loopback.
pub fn create_http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// Forwards `request`, without its body, to `url`.
pub async fn forward_request(request: Request, url: String) -> Response {
    let (request, _) = request.into_parts();
    let response = create_http_client().request(request.method, url).headers(request.headers).send().await.unwrap();
    Response::from(response).map(Body::new)
}
