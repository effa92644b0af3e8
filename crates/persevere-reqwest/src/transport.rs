//! What carries an attempt: a client, or the rest of a stack of middleware.

use reqwest::{Client, Request, Response};

use crate::failure::Failure;

pub(crate) trait Transport: Sync {
    /// An error of reqwest still has its URL.
    fn send(&self, request: Request) -> impl Future<Output = Result<Response, Failure>> + Send;

    /// The client, if requests go straight to it.
    fn client(&self) -> Option<&Client> {
        None
    }
}

impl Transport for Client {
    async fn send(&self, request: Request) -> Result<Response, Failure> {
        self.execute(request).await.map_err(Failure::Send)
    }

    fn client(&self) -> Option<&Client> {
        Some(self)
    }
}
