//! Constructors of chains whose attempts are gRPC calls.

use persevere::op::{Fork, FutureOp, Many, NoTotal, Restart, SingleAttempt, StreamOp};
use persevere::{Chain, defer_with, resume_stream, with_attempt};
use tonic::{IntoRequest, Response, Status, Streaming};

use crate::attempt::{call, copies, messages, send};
use crate::failure::Shape;
use crate::history::History;
use crate::method::{BoxFuture, ClientMethod, NotAStream};

/// Begins a chain whose attempts are unary calls, for a hedge or any other choice of operators.
///
/// Each attempt sends a copy of `request`, with the headers that [`call_with`](crate::call_with)
/// sends. Use [`retry_on`](crate::retry_on) as the filter, [`classify`](crate::classify) as the
/// classifier, and [`into_status`](crate::into_status) on the error.
///
/// ```
/// use persevere_tonic::{defer_call, into_status};
/// # use prices::{PricesClient, Query, Shop};
/// use std::time::Duration;
///
/// # #[tokio::main] async fn main() -> Result<(), tonic::Status> {
/// # let client = Shop::default().serve();
/// let quote = defer_call(&client, PricesClient::get, Query::of("tea"))
///     .hedge(Duration::from_millis(50), 1)
///     .timeout_total(Duration::from_secs(60))
///     .await
///     .map_err(into_status)?;
/// assert_eq!(quote.get_ref().cents, 120);
/// # Ok(()) }
/// ```
#[doc(alias = "hedgingPolicy")]
pub fn defer_call<C, M, R, Req, Res, UseSendStreamWithToSendAStream, UseResumeCallToReadAStream>(
    client: &C,
    method: M,
    request: R,
) -> Chain<
    impl FutureOp<Response<Res>, Status>
    + Fork
    + NoTotal
    + SingleAttempt
    + Send
    + use<C, M, R, Req, Res, UseSendStreamWithToSendAStream, UseResumeCallToReadAStream>,
    Response<Res>,
    Status,
>
where
    C: Clone + Send + 'static,
    M: ClientMethod<C, Req, Res>,
    R: IntoRequest<Req>,
    Req: NotAStream<UseSendStreamWithToSendAStream> + Clone + Send + 'static,
    Res: NotAStream<UseResumeCallToReadAStream> + Send + 'static,
{
    let (client, history, copy) =
        (client.clone(), History::default(), copies(request.into_request()));
    defer_with(move |attempt| {
        call(history.clone(), client.clone(), method.clone(), copy(), attempt, Shape::Unary)
    })
}

/// Begins a chain for a server stream that goes on from a cursor when it reconnects.
///
/// It is [`resume_stream`] for gRPC. `request` makes each connection's
/// request from the cursor, and `advance` moves the cursor as each message is delivered. All the
/// stream operators can follow. For a bidirectional method, `request` makes a new stream of requests.
///
/// The cursor makes it safe to reconnect, so a stream that breaks off in any way is `Unavailable`.
///
/// A stream sends only a total as its `grpc-timeout`, because the server would end the whole stream
/// at any shorter limit. It yields the messages and not the response's metadata. After a message,
/// the count of previous attempts starts again.
///
/// ```
/// use futures::{StreamExt, TryStreamExt};
/// use persevere::schedule::immediate;
/// use persevere_tonic::{into_status, resume_call, retry_on};
/// # use prices::{PricesClient, Query, Shop};
/// use tonic::Code;
///
/// # #[tokio::main] async fn main() -> Result<(), tonic::Status> {
/// # let client = Shop::default().serve();
/// let request = |from| Query { from, ..Query::of("tea") };
/// let quotes = resume_call(&client, PricesClient::watch, 0, request, |from, quote| *from = quote.cents + 1)
///     .retry_when(retry_on([Code::Unavailable]), immediate());
///
/// let seen: Vec<_> = quotes.map_ok(|it| it.cents).map_err(into_status).take(5).try_collect().await?;
/// assert_eq!(seen, [0, 1, 2, 3, 4]);
/// # Ok(()) }
/// ```
pub fn resume_call<C, M, K, F, R, A, Req, T>(
    client: &C,
    method: M,
    cursor: K,
    mut request: F,
    mut advance: A,
) -> Chain<
    impl StreamOp<T, Status> + Restart + NoTotal + SingleAttempt + use<C, M, K, F, R, A, Req, T>,
    T,
    Status,
    Many,
>
where
    C: Clone + Send + 'static,
    M: ClientMethod<C, Req, Streaming<T>>,
    K: Clone,
    F: FnMut(K) -> R,
    R: IntoRequest<Req>,
    A: FnMut(&mut K, &T),
    Req: Send + 'static,
    T: Send + 'static,
{
    let (client, history) = (client.clone(), History::default());
    let delivered = history.clone();
    let connect = move |cursor| {
        let request = request(cursor).into_request();
        let (history, client, method) = (history.clone(), client.clone(), method.clone());
        with_attempt(move |attempt| {
            let opening = send(history.clone(), client, method, request, attempt, Shape::Resumed);
            let opening: BoxFuture<'static, _> = Box::pin(opening);
            async move {
                let (response, deadlines) = opening.await?;
                history.stream_opened();
                Ok(messages(response.into_inner(), deadlines))
            }
        })
    };
    resume_stream(cursor, connect, move |cursor, message: &T| {
        // A request with a new cursor is a new call, not a retry.
        delivered.clear();
        advance(cursor, message);
    })
}
