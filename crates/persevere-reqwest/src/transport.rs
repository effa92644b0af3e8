//! What carries an attempt: a client, or the rest of a stack of middleware.

use reqwest::{Client, Request, Response};

use crate::failure::Failure;

pub(crate) trait Transport: Sync {
    /// An error of reqwest still has its URL.
    fn send(&self, request: Request) -> impl Future<Output = Result<Response, Failure>> + Send;

    /// Whether it is certain to follow no redirect.
    fn ignores_redirects(&self) -> bool;
}

impl Transport for Client {
    async fn send(&self, request: Request) -> Result<Response, Failure> {
        self.execute(request).await.map_err(Failure::Send)
    }

    /// reqwest shows its redirect policy only in `Debug`. Should that text change, this says no,
    /// which costs a retry and never repeats a request.
    fn ignores_redirects(&self) -> bool {
        format!("{self:?}")
            .split_once("default_headers:")
            .is_some_and(|(settings, _)| settings.contains(r#"redirect_policy: "Policy(None)""#))
    }
}
