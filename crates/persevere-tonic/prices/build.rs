//! Generates the client and the server with tonic's own generator, which needs no protoc this way.

use tonic_build::manual::{Builder, Method, Service};

fn main() {
    let method = |name, route| {
        Method::builder()
            .name(name)
            .route_name(route)
            .input_type("crate::Query")
            .output_type("crate::Quote")
            .codec_path("tonic_prost::ProstCodec")
    };
    let service = Service::builder()
        .package("shop")
        .name("Prices")
        .method(method("get", "Get").build())
        .method(method("watch", "Watch").server_streaming().build())
        .method(method("sum", "Sum").client_streaming().build())
        .method(method("echo", "Echo").client_streaming().server_streaming().build());
    Builder::new().compile(&[service.build()]);
}
