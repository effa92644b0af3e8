//! The manual. Each module is one page, and holds no code.
//!
//! Start with [`chains`], or copy a program from the [`recipes`].

/// A page's examples are tests where `tested` holds. `any()` never does: a companion crate tests
/// its own page.
///
/// The pages link to each other's files. `links.md` comes first, so its definitions win here.
macro_rules! pages {
    ($($name:ident: $file:literal, $tested:meta;)*) => {$(
        #[cfg_attr(
            all(doc, any(not(doctest), $tested)),
            doc = concat!(include_str!("links.md"), "\n", include_str!(concat!("../../docs/", $file)))
        )]
        #[allow(missing_docs, reason = "an ordinary build does not read the pages")]
        pub mod $name {}
    )*};
}

pages! {
    chains: "chains.md", doctest;
    compatibility: "compatibility.md", doctest;
    compiler_errors: "compiler-errors.md", doctest;
    configuration: "configuration.md", feature = "serde";
    durable: "durable.md", any();
    durable_format: "durable-format.md", any();
    failover: "failover.md", doctest;
    gateway: "gateway.md", feature = "serde";
    grpc: "grpc.md", any();
    guards: "guards.md", doctest;
    http: "http.md", any();
    limits: "limits.md", doctest;
    performance: "performance.md", doctest;
    pipelines: "pipelines.md", doctest;
    reactor: "reactor.md", doctest;
    recipes: "recipes.md", doctest;
    simulation: "simulation.md", doctest;
    redis: "redis.md", any();
    redis_format: "redis-format.md", any();
    streams: "streams.md", doctest;
    telemetry: "telemetry.md", any();
    testing: "testing.md", doctest;
    tower: "tower.md", feature = "tower";
    traps: "traps.md", doctest;
}
