//! A small gRPC service for the examples and tests of `persevere-tonic`.
//!
//! ```proto
//! package shop;
//!
//! service Prices {
//!   rpc Get(Query) returns (Quote);
//!   rpc Watch(Query) returns (stream Quote);
//!   rpc Sum(stream Query) returns (Quote);
//!   rpc Echo(stream Query) returns (stream Quote);
//! }
//! message Query { string item = 1; uint64 from = 2; }
//! message Quote { uint64 cents = 1; }
//! ```

use std::{fmt, sync::Arc};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use tonic::transport::{Channel, Server, server::TcpIncoming};
use tonic::{Request, Response, Status, Streaming};

#[allow(missing_docs)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/shop.Prices.rs"));
}
pub use generated::{prices_client::PricesClient, prices_server::PricesServer};

/// A request.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Query {
    /// What is to be priced.
    #[prost(string, tag = 1)]
    pub item: String,
    /// Where `Watch` begins.
    #[prost(uint64, tag = 2)]
    pub from: u64,
}

impl Query {
    /// Asks for the price of `item`.
    pub fn of(item: &str) -> Self {
        Self { item: item.to_owned(), from: 0 }
    }
}

/// An answer.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub struct Quote {
    /// The price.
    #[prost(uint64, tag = 1)]
    pub cents: u64,
}

/// What `Watch` answers with.
pub type Quotes = BoxStream<'static, Result<Quote, Status>>;

type Handler<I, O> = Arc<dyn Fn(Request<I>) -> BoxFuture<'static, Result<O, Status>> + Send + Sync>;

/// The service, with closures for its handlers.
///
/// By default every price is 120, `Watch` gives three quotes from `from` on and then fails with
/// `Unavailable`, and `Sum` adds up the `from` of its queries. `Echo` answers each with its `from`.
#[derive(Clone)]
pub struct Shop {
    get: Handler<Query, Quote>,
    watch: Handler<Query, Quotes>,
    sum: Handler<Streaming<Query>, Quote>,
}

fn handler<I, O, F>(handle: impl Fn(Request<I>) -> F + Send + Sync + 'static) -> Handler<I, O>
where
    F: Future<Output = Result<O, Status>> + Send + 'static,
{
    Arc::new(move |request| handle(request).boxed())
}

impl Default for Shop {
    fn default() -> Self {
        Self {
            get: handler(|_| async { Ok(Quote { cents: 120 }) }),
            watch: handler(|request: Request<Query>| async move {
                let quotes = (request.get_ref().from..).take(3).map(|cents| Ok(Quote { cents }));
                let cut = Err(Status::unavailable("moving to another node"));
                Ok(futures::stream::iter(quotes.chain([cut])).boxed())
            }),
            sum: handler(|mut request: Request<Streaming<Query>>| async move {
                let mut cents = 0;
                while let Some(query) = request.get_mut().message().await? {
                    cents += query.from;
                }
                Ok(Quote { cents })
            }),
        }
    }
}

impl Shop {
    /// Replaces the handler of `Get`.
    pub fn on_get<F>(self, get: impl Fn(Request<Query>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Quote, Status>> + Send + 'static,
    {
        Self { get: handler(get), ..self }
    }

    /// Replaces the handler of `Watch`.
    pub fn on_watch<F>(self, watch: impl Fn(Request<Query>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Quotes, Status>> + Send + 'static,
    {
        Self { watch: handler(watch), ..self }
    }

    /// Replaces the handler of `Sum`.
    pub fn on_sum<F>(
        self,
        sum: impl Fn(Request<Streaming<Query>>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Quote, Status>> + Send + 'static,
    {
        Self { sum: handler(sum), ..self }
    }

    /// Serves on loopback until the runtime ends, and gives a client.
    pub fn serve(self) -> PricesClient<Channel> {
        let (incoming, client) = listen();
        tokio::spawn(Server::builder().serve_with_incoming(PricesServer::new(self), incoming));
        client
    }
}

/// Listens on a free port of loopback, and gives a client for that port.
pub fn listen() -> (TcpIncoming, PricesClient<Channel>) {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).expect("a free port");
    let client = client_for(incoming.local_addr().expect("it is bound").port());
    (incoming.with_nodelay(Some(true)), client)
}

/// A client for `port` on loopback. It connects at its first call.
pub fn client_for(port: u16) -> PricesClient<Channel> {
    let endpoint = Channel::from_shared(format!("http://127.0.0.1:{port}")).expect("a valid URL");
    PricesClient::new(endpoint.connect_lazy())
}

#[tonic::async_trait]
impl generated::prices_server::Prices for Shop {
    type WatchStream = Quotes;
    type EchoStream = Quotes;

    async fn get(&self, request: Request<Query>) -> Result<Response<Quote>, Status> {
        (self.get)(request).await.map(Response::new)
    }

    async fn watch(&self, request: Request<Query>) -> Result<Response<Quotes>, Status> {
        (self.watch)(request).await.map(Response::new)
    }

    async fn sum(&self, request: Request<Streaming<Query>>) -> Result<Response<Quote>, Status> {
        (self.sum)(request).await.map(Response::new)
    }

    async fn echo(&self, request: Request<Streaming<Query>>) -> Result<Response<Quotes>, Status> {
        let quotes = request.into_inner().map(|query| query.map(|it| Quote { cents: it.from }));
        Ok(Response::new(quotes.boxed()))
    }
}

impl fmt::Debug for Shop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shop").finish_non_exhaustive()
    }
}
