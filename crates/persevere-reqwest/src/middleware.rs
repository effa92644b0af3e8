//! [`HttpPolicy`] as a [`Middleware`] of reqwest-middleware 0.5. Needs the feature `middleware`.
//!
//! ```no_run
//! use persevere::Policy;
//! use persevere_reqwest::HttpPolicy;
//! use reqwest_middleware::ClientBuilder;
//!
//! # async fn run() -> reqwest_middleware::Result<()> {
//! let client = ClientBuilder::new(reqwest::Client::new()).with(HttpPolicy::default()).build();
//!
//! client.get("http://localhost:8080/prices").send().await?;
//! client.get("http://localhost:8080/health").with_extension(Policy::default().no_retry()).send().await?;
//! # Ok(()) }
//! ```
//!
//! The rules are those of [`send_with`](crate::SendWith::send_with). Middleware that is added after
//! the policy runs once for each attempt. A failed call is a
//! [`reqwest_middleware::Error::Middleware`] that downcasts to this crate's [`Error`](crate::Error).
//!
//! | Extension of the request | Effect |
//! |---|---|
//! | An [`HttpPolicy`] | Replaces the whole policy |
//! | A [`Policy`] | Replaces the deadlines, waits and guards, and keeps the settings for HTTP |
//! | [`Idempotent`], [`ReadBody`], [`LimitKey`], a [`Cost`] | As the methods of a [`Call`](crate::Call) |
//!
//! For a download or a stream of events, use [`StreamBody`].
//!
//! An error that inner middleware creates ends the call, and does not count against the breaker.
//! Change the URL in [`HttpPolicy::before_attempt`], because a change by inner middleware looks like
//! a redirect.
//!
//! A middleware cannot see its client. If that follows no redirects, say so with
//! [`HttpPolicy::assume_no_redirects`], and a POST is retried after a failure to connect. For the
//! same reason, failover needs [`HttpPolicy::assume_no_client_credentials`].
//!
//! A write that is not idempotent reaches inner middleware with its body as a stream, so that reqwest
//! cannot send it again by itself. To sign or copy the bytes there, see
//! [`HttpPolicy::assume_no_client_retries`].

use std::{io, sync::Arc, time::Duration};

use http::Extensions;
use persevere::{Cost, Policy};
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Error, Middleware, Next, RequestBuilder};
use tokio::sync::Mutex;

use crate::{
    download::{self, Resend, Source},
    exchange::{self, Reading, Settings},
    failure::Failure,
    policy::HttpPolicy,
    transport::Transport,
};

/// In a request's extensions, it does what [`Call::idempotent`](crate::Call::idempotent) does.
///
/// ```
/// # use persevere::schedule::*;
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/orders", listener.local_addr()?);
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// # let answer = || async { http::StatusCode::SERVICE_UNAVAILABLE };
/// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
/// use persevere_reqwest::{Error, HttpPolicy, middleware::Idempotent};
///
/// let policy = HttpPolicy::new(persevere::Policy::default().schedule(immediate()).retries(2));
/// let client = reqwest_middleware::ClientBuilder::new(client).with(policy).build();
///
/// // The server answers 503.
/// let result = client.post(url).with_extension(Idempotent(true)).send().await;
/// let Err(reqwest_middleware::Error::Middleware(error)) = result else { panic!("{result:?}") };
/// assert_eq!(error.downcast::<Error>()?.attempts(), 3);
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Idempotent(pub bool);

/// In a request's extensions, it does what [`Call::read_body`](crate::Call::read_body) does.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
/// # let url = format!("http://{}/orders", listener.local_addr()?);
/// # let client = reqwest::Client::builder().no_proxy().build()?;
/// # let answer = || async { "eleven long" };
/// # tokio::spawn(async move { axum::serve(listener, axum::Router::new().fallback(answer)).await });
/// use persevere_reqwest::{HttpPolicy, middleware::ReadBody};
///
/// let client = reqwest_middleware::ClientBuilder::new(client).with(HttpPolicy::default()).build();
///
/// // The body has 11 bytes.
/// assert!(client.get(&url).with_extension(ReadBody(1024)).send().await.is_ok());
/// assert!(client.get(&url).with_extension(ReadBody(10)).send().await.is_err());
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ReadBody(pub u32);

/// In a request's extensions, it does what [`Call::limit_key`](crate::Call::limit_key) does.
///
/// ```no_run
/// # async fn run(client: reqwest_middleware::ClientWithMiddleware) -> reqwest_middleware::Result<()> {
/// use persevere_reqwest::middleware::LimitKey;
///
/// let request = client.get("http://localhost:8080/search").with_extension(LimitKey("north".into()));
/// request.with_extension(persevere::Cost::from(25)).send().await?;
/// # Ok(()) }
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LimitKey(pub String);

/// Adds [`stream_body`](Self::stream_body) to reqwest-middleware's [`RequestBuilder`]. It is sealed.
///
/// ```no_run
/// # async fn run(client: reqwest_middleware::ClientWithMiddleware) -> reqwest_middleware::Result<()> {
/// use persevere_reqwest::middleware::StreamBody;
///
/// let silence = std::time::Duration::from_secs(30);
/// let download = client.get("http://localhost:8080/backup").stream_body(silence).send().await?;
/// # Ok(()) }
/// ```
pub trait StreamBody: sealed::Sealed {
    /// Makes the [`HttpPolicy`] in the client's stack do what
    /// [`Call::stream_body`](crate::Call::stream_body) does. It replaces [`ReadBody`].
    ///
    /// A request for the rest of a download passes through the whole stack. As with a retry, it
    /// keeps the changes that outer middleware made to the first request, and gets no new ones.
    #[must_use]
    fn stream_body(self, silence: Duration) -> Self;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for reqwest_middleware::RequestBuilder {}
}

impl StreamBody for RequestBuilder {
    fn stream_body(mut self, silence: Duration) -> Self {
        self.extensions().remove::<ReadBody>();
        let client = self.try_clone().map(|copy| copy.build_split().0);
        self.with_extension(Streamed { silence, client })
    }
}

#[derive(Clone)]
struct Streamed {
    silence: Duration,
    /// A middleware only borrows its stack, so it needs this to send anything once it has returned.
    client: Option<ClientWithMiddleware>,
}

/// One attempt at the rest of a download. It is already under the policy, which only passes it on.
#[derive(Clone)]
struct Resumption(Arc<Request>);

impl Resumption {
    fn request(&self) -> Request {
        self.0.try_clone().expect("only a request that can be copied is resumed")
    }
}

fn resend_by(client: ClientWithMiddleware, extensions: Extensions) -> Resend {
    Arc::new(move |request| {
        let (client, mut extensions) = (client.clone(), extensions.clone());
        // A hook may have put a stream in the place of the body.
        let copy = request.try_clone().map(Arc::new).map(Resumption);
        Box::pin(async move {
            let unfit = || Error::middleware(io::Error::other("the request cannot be copied"));
            extensions.insert(copy.ok_or_else(unfit).map_err(failure)?);
            client.execute_with_extensions(request, &mut extensions).await.map_err(failure)
        })
    })
}

#[async_trait::async_trait]
impl Middleware for HttpPolicy {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        if let Some(request) = extensions.get().map(Resumption::request) {
            return next.run(request, extensions).await;
        }
        let mut policy = extensions.get::<Self>().unwrap_or(self).clone();
        if let Some(base) = extensions.get::<Policy>() {
            policy.set_base(base);
        }
        let (key, cost) =
            (extensions.get::<LimitKey>().cloned(), extensions.get::<Cost>().cloned());
        let settings = Settings {
            policy: &policy,
            limit_key: key.as_ref().map(|LimitKey(key)| &**key),
            cost: cost.as_ref(),
            idempotent: extensions.get().map(|&Idempotent(idempotent)| idempotent),
            reading: match (extensions.get(), extensions.get()) {
                (Some(&ReadBody(limit)), _) => Reading::IntoMemory(limit),
                (None, Some(&Streamed { silence, .. })) => Reading::Stream(silence),
                (None, None) => Reading::WithinTotal,
            },
        };
        let resend = || {
            let client = extensions.get::<Streamed>()?.client.clone()?;
            Some(resend_by(client, extensions.clone()))
        };
        let source = Source::of(&request, &settings, None, resend).map(Box::new);
        let rest = RestOfStack { next, extensions: Mutex::new(extensions) };
        let result = exchange::run(&rest, request, settings, None).await;
        Ok(download::resumable(result.map_err(Error::middleware)?, source))
    }
}

struct RestOfStack<'a> {
    next: Next<'a>,
    /// Lent to one attempt at a time.
    extensions: Mutex<&'a mut Extensions>,
}

impl Transport for RestOfStack<'_> {
    async fn send(&self, request: Request) -> Result<Response, Failure> {
        let mut extensions = self.extensions.try_lock().expect("attempts do not overlap");
        self.next.clone().run(request, &mut extensions).await.map_err(failure)
    }
}

fn failure(error: Error) -> Failure {
    match error {
        Error::Reqwest(error) => Failure::Send(error),
        Error::Middleware(error) => {
            Failure::Foreign { origin: "a middleware", error: Box::new(error) }
        }
    }
}
