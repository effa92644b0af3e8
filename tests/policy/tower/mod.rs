mod http;
mod readiness;
mod requests;

use persevere::{Policy, tower::PolicyLayer};
use tower::{Service, service_fn};

use crate::support::Calls;

fn repeatable(policy: Policy) -> PolicyLayer<fn(&()) -> Option<()>> {
    PolicyLayer::new(policy, |()| Some(()))
}

fn playing(script: &Calls) -> impl Service<(), Response = &'static str, Error = u16> + Clone {
    service_fn(|()| script.call())
}
