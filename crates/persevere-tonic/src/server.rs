//! A server's layer that takes on its caller's deadline.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use http::{HeaderMap, Request, Response};
use http_body::Frame;
use http_body_util::{BodyStream, StreamBody};
use persevere::PersevereExt;
use tokio::time::Instant;
use tonic::{Status, body::Body};
use tower_layer::Layer;
use tower_service::Service;

use crate::{headers, method::BoxFuture};

/// Runs each call of a server under its caller's `grpc-timeout`, and
/// [propagates](persevere::deadline) that deadline to every chain and policy in the handler.
///
/// At the deadline the handler, or the stream that it returned, is dropped, and the call ends with
/// `DeadlineExceeded`. A call that arrives with no time left does not start. Nor does one whose
/// timeout cannot be read, which gets `InvalidArgument`.
///
/// If the client has stopped reading, a response stream is not polled, and is dropped only when the
/// client reads or leaves. A task that the handler spawns has the deadline only through
/// [`carry`](persevere::deadline::carry). A call on a bare client, with no chain or policy, sends
/// none.
///
/// Each call that times out resets its stream. A tonic server closes a connection on which more
/// than 20 calls are reset before it has accepted them, and all the other calls on it then fail
/// with `Unavailable`. If many callers with short deadlines share a channel, raise the server's
/// `http2_max_pending_accept_reset_streams`.
///
/// ```
/// use persevere_tonic::DeadlineLayer;
/// # use prices::{PricesServer, Query, Quote, Shop};
/// use std::time::Duration;
/// use tonic::transport::Server;
///
/// # #[tokio::main] async fn main() {
/// # let (incoming, mut client) = prices::listen();
/// let deadlines = DeadlineLayer::new()
///     .default_timeout(Duration::from_secs(10))
///     .max_timeout(Duration::from_secs(60))
///     .exempt("/shop.Prices/Watch");
///
/// let shop = Shop::default().on_get(|_| async {
///     assert!(persevere::deadline::current().is_some());
///     Ok(Quote { cents: 120 })
/// });
/// tokio::spawn(Server::builder().layer(deadlines).serve_with_incoming(PricesServer::new(shop), incoming));
/// assert!(client.get(Query::of("tea")).await.is_ok());
/// # }
/// ```
#[derive(Debug, Clone, Default)]
#[must_use = "a layer does nothing until it wraps a service"]
#[doc(alias = "grpc-timeout")]
pub struct DeadlineLayer {
    default_timeout: Option<Duration>,
    max_timeout: Option<Duration>,
    exempt: Arc<[Box<str>]>,
}

impl DeadlineLayer {
    /// A layer with no default and no ceiling.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the timeout of a call whose caller sends none. Zero and [`Duration::MAX`] mean no limit.
    pub fn default_timeout(self, timeout: Duration) -> Self {
        Self { default_timeout: Some(timeout).filter(|it| !it.is_zero()), ..self }
    }

    /// Sets the longest that any call may take, whatever its caller sends. Zero and
    /// [`Duration::MAX`] mean no limit.
    #[doc(alias = "ceiling")]
    pub fn max_timeout(self, timeout: Duration) -> Self {
        Self { max_timeout: Some(timeout).filter(|it| !it.is_zero()), ..self }
    }

    /// Frees a method, such as a stream that stays open for days, from the default and the ceiling.
    /// Its caller's own timeout still holds.
    ///
    /// Name it as `/package.Service/Method`. The first slash is optional.
    pub fn exempt(self, method: impl AsRef<str>) -> Self {
        let method = method.as_ref().trim().trim_start_matches('/').into();
        Self { exempt: self.exempt.iter().cloned().chain([method]).collect(), ..self }
    }

    fn deadline_of<B>(&self, request: &Request<B>) -> Result<Option<Instant>, Status> {
        let mut timeout = headers::timeout(request.headers())?;
        let method = request.uri().path().trim_start_matches('/');
        if !self.exempt.iter().any(|exempt| **exempt == *method) {
            timeout = timeout.or(self.default_timeout).into_iter().chain(self.max_timeout).min();
        }
        if timeout == Some(Duration::ZERO) {
            return Err(Status::deadline_exceeded("the call arrived with no time left"));
        }
        Ok(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }
}

impl<S> Layer<S> for DeadlineLayer {
    type Service = DeadlineService<S>;

    fn layer(&self, inner: S) -> Self::Service {
        DeadlineService { inner, layer: self.clone() }
    }
}

/// The service that a [`DeadlineLayer`] makes. It has the name of the service that it wraps, so one
/// service of a server can have limits of its own.
///
/// ```
/// use persevere_tonic::DeadlineLayer;
/// # use prices::{PricesServer, Query, Shop};
/// use tonic::transport::Server;
/// use tower::Layer;
///
/// # #[tokio::main] async fn main() {
/// # let (incoming, mut client) = prices::listen();
/// let prices = DeadlineLayer::new().layer(PricesServer::new(Shop::default()));
/// tokio::spawn(Server::builder().add_service(prices).serve_with_incoming(incoming));
/// assert!(client.get(Query::of("tea")).await.is_ok());
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct DeadlineService<S> {
    inner: S,
    layer: DeadlineLayer,
}

impl<S: tonic::server::NamedService> tonic::server::NamedService for DeadlineService<S> {
    const NAME: &'static str = S::NAME;
}

impl<S, In, Out> Service<Request<In>> for DeadlineService<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
    S::Future: Send + 'static,
    S::Error: Send + 'static,
    Out: http_body::Body<Data = Bytes> + Send + 'static,
    Out::Error: Into<Box<dyn std::error::Error + Send + Sync>>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let deadline = match self.layer.deadline_of(&request) {
            Ok(deadline) => deadline,
            Err(status) => return Box::pin(std::future::ready(Ok(status.into_http()))),
        };
        let handler = self.inner.call(request).timeout_total_at(deadline).propagate_deadline();
        Box::pin(async move {
            match handler.await.map_err(persevere::Error::into_failure) {
                Ok(response) => Ok(response.map(|body| bounded(Body::new(body), deadline))),
                Err(Ok(error)) => Err(error),
                Err(Err(_)) => Ok(expired().into_http()),
            }
        })
    }
}

fn expired() -> Status {
    Status::deadline_exceeded("the call's deadline passed")
}

/// A streaming handler does its work while the body is polled.
fn bounded(body: Body, deadline: Option<Instant>) -> Body {
    // A status that is in the headers must be the whole response.
    if deadline.is_none() || http_body::Body::is_end_stream(&body) {
        return body;
    }
    let frames = BodyStream::new(body).timeout_total_at(deadline).propagate_deadline();
    Body::new(StreamBody::new(frames.map(|frame| {
        frame.or_else(|error| match error.into_failure() {
            Ok(status) => Err(status),
            Err(_) => {
                let mut trailers = HeaderMap::new();
                expired().add_header(&mut trailers).map(|()| Frame::trailers(trailers))
            }
        })
    })))
}
