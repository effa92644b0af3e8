use persevere::breaker::{CircuitBreaker, CircuitBreakers, Trip};
use persevere::{ErrorKind, Policy};
use persevere_reqwest::{HttpPolicy, SendWith};

use crate::{server::*, support::*};

#[test]
fn a_reload_reaches_an_http_policy_and_leaves_its_breakers_by_host() {
    on_a_held_clock(async {
        let (server, base) = (Server::start([reply(503, "")]), policy());
        let hosts = CircuitBreakers::new(CircuitBreaker::builder(Trip::consecutive(5)));
        let policy = HttpPolicy::new(base.clone()).circuit_breakers(&hosts);
        let call = || http().get(server.url()).send_with(&policy);

        base.reload(Policy::new(secs(10)).retries(1)).unwrap();
        assert_eq!(call().await.unwrap_err().attempts(), 2);
        assert_eq!(call().no_retry().await.unwrap_err().attempts(), 1);

        base.reload(Policy::new(secs(10))).unwrap();
        let error = call().await.unwrap_err();
        assert_eq!((error.kind(), server.count()), (ErrorKind::CircuitOpen, 5));
    });
}

#[cfg(feature = "middleware")]
#[test]
fn a_reload_reaches_the_middleware() {
    on_a_held_clock(async {
        let (server, base) = (Server::start([reply(503, "")]), policy());
        let client = reqwest_middleware::ClientBuilder::new(http());
        let client = client.with(HttpPolicy::new(base.clone())).build();

        base.reload(Policy::new(secs(10)).retries(1)).unwrap();
        client.get(server.url()).send().await.unwrap_err();
        assert_eq!(server.count(), 2);
    });
}
