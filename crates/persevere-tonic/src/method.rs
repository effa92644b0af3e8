//! A generated client's method as a value.

use std::pin::Pin;

use futures_util::Stream;
use tonic::{Request, Response, Status};

pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// A method of the generated client `C`, such as `PricesClient::get`, that takes a request of `Req`
/// and gives a response of `Res`.
///
/// Any `async fn(&mut C, Request<Req>) -> Result<Response<Res>, Status>` is one, so a function of
/// your own can change each attempt. So can an async closure whose arguments have their types written out.
/// The trait is sealed.
///
/// Such a function makes one call and does not turn a message into a stream. Its error is read as that
/// of the whole attempt, so a refused connection repeats all that the function did before it.
///
/// ```
/// use prices::{PricesClient, Query, Quote, Shop};
/// use tonic::{Request, Response, Status, transport::Channel};
///
/// async fn signed_get(
///     client: &mut PricesClient<Channel>,
///     mut request: Request<Query>,
/// ) -> Result<Response<Quote>, Status> {
///     request.metadata_mut().insert("authorization", "Bearer fresh".parse().unwrap());
///     client.get(request).await
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), Status> {
/// # let (policy, client) = (persevere::Policy::default(), Shop::default().serve());
/// let quote = persevere_tonic::call_with(&policy, &client, signed_get, Query::of("tea")).await?;
/// assert_eq!(quote.get_ref().cents, 120);
/// # Ok(()) }
/// ```
#[diagnostic::on_unimplemented(
    message = "this is not a method of the client `{C}` that takes this request",
    note = "name the method without calling it, as in `PricesClient::get`, or give an `async fn(&mut Client, Request<_>)`",
    note = "a method that takes a stream goes with `send_stream_with`"
)]
pub trait ClientMethod<C, Req, Res>:
    for<'a> Borrowing<'a, C, Req, Res> + Clone + Send + 'static
{
}

impl<F, C, Req, Res> ClientMethod<C, Req, Res> for F where
    F: for<'a> Borrowing<'a, C, Req, Res> + Clone + Send + 'static
{
}

/// `AsyncFn` would do, if a bound could say that its future is `Send`. The last parameter limits
/// `'a` to lifetimes that the client outlives.
pub trait Borrowing<'a, C, Req, Res, Outlives = &'a C> {
    #[doc(hidden)]
    fn start(self, client: &'a mut C, request: Request<Req>) -> BoxFuture<'a, Reply<Res>>;
}

pub(crate) type Reply<Res> = Result<Response<Res>, Status>;

impl<'a, F, Fut, C, Req, Res> Borrowing<'a, C, Req, Res> for F
where
    F: FnOnce(&'a mut C, Request<Req>) -> Fut,
    Fut: Future<Output = Reply<Res>> + Send + 'a,
{
    fn start(self, client: &'a mut C, request: Request<Req>) -> BoxFuture<'a, Reply<Res>> {
        Box::pin(self(client, request))
    }
}

/// Any type but a stream. Rust has no negative bounds, so a stream gets two impls, and the compiler
/// cannot infer `Hint`. Its error names the caller's type parameter, so that name says what to do.
pub trait NotAStream<Hint> {}

impl<T> NotAStream<()> for T {}

impl<T: Stream> NotAStream<AStreamDoesNotFitHere> for T {}

#[derive(Debug)]
pub enum AStreamDoesNotFitHere {}
