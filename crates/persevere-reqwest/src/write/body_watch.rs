//! Rules out a redirect of a POST whose body has to stay in plain bytes.

use std::{
    future::poll_fn,
    mem,
    pin::pin,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use reqwest::{Body, Request, Url};

/// Awaits `send`, and tells whether the client kept the body up to the end.
///
/// The client keeps a POST's body in case of a 307, by which a server declines the request, and
/// drops it when any other redirect turns the request into a GET. If it dropped the body at another
/// time, that would cost a retry and never repeat a request.
pub(super) async fn keeps_body<F: Future>(
    request: Request,
    send: impl FnOnce(Request) -> F,
) -> (F::Output, bool) {
    let (mut request, whole_request) = marked(request);
    let body = request.body_mut().take().unwrap_or_default();
    let alive = Arc::new(());
    let bytes = Arc::downgrade(&alive);
    *request.body_mut() = Some(Bytes::from_owner(Watched { body, _alive: alive }).into());

    let mut sending = pin!(send(request));
    poll_fn(|cx| {
        // Before the poll, since the one that ends the attempt drops the body anyway. A middleware's
        // copy of the request would keep the body too, and so proves nothing.
        let is_kept = bytes.strong_count() > 0 && whole_request.strong_count() == 0;
        sending.as_mut().poll(cx).map(|output| (output, is_kept))
    })
    .await
}

struct Watched {
    body: Body,
    _alive: Arc<()>,
}

impl AsRef<[u8]> for Watched {
    fn as_ref(&self) -> &[u8] {
        self.body.as_bytes().unwrap_or_default()
    }
}

/// Lives in a request's extensions, which its copies share and the client drops at once.
#[derive(Clone)]
struct Mark {
    _alive: Arc<()>,
}

fn marked(mut request: Request) -> (Request, Weak<()>) {
    // Only `http`'s type of request shows the extensions, and it takes fewer URLs.
    let stand_in = Url::parse("http://a").expect("it is a URL");
    let url = mem::replace(request.url_mut(), stand_in);
    let mut open = http::Request::<Body>::try_from(request).expect("the stand-in is a URI");
    let alive = Arc::new(());
    let mark = Arc::downgrade(&alive);
    open.extensions_mut().insert(Mark { _alive: alive });
    let mut request = Request::try_from(open).expect("the stand-in is a URL");
    *request.url_mut() = url;
    (request, mark)
}
