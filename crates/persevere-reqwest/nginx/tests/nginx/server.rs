//! An nginx of the test's own, on loopback, in a temporary folder.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::Path,
    process::{Child, Command},
    sync::atomic::{AtomicU16, Ordering},
    thread::sleep,
    time::Duration,
};

use reqwest::{Certificate, Client, ClientBuilder};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
    /// HTTP/2, as the handshake settles it.
    Tls,
}

pub struct Nginx {
    process: Child,
    dir: TempDir,
    port: u16,
    protocol: Protocol,
}

/// A line of the access log.
pub struct Entry {
    pub worker: String,
    pub connection: String,
    pub protocol: String,
    pub path: String,
    pub status: u16,
    /// `-` unless nginx has read one.
    pub body: String,
}

impl Nginx {
    /// Apart from `settings`, which go into the server's block, its limits are the default ones.
    /// It acts on a request's headers alone, except under `/whole`, where `mirror` makes it read the
    /// body first. That answer comes through `error_page`, because `return` would run too early.
    pub fn start(protocol: Protocol, settings: &str) -> Self {
        let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
        let listen = match protocol {
            Protocol::Http1 => "",
            Protocol::Http2 => "http2",
            Protocol::Tls => {
                make_certificates(dir.path());
                "ssl http2; ssl_certificate server.pem; ssl_certificate_key server.key"
            }
        };
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let config = format!(
            "daemon off; pid nginx.pid; events {{}}
            http {{
                {temp_paths}
                log_format plain '$pid $connection $server_protocol $request_uri $status $request_body';
                access_log access.log plain;
                limit_req_zone $server_port zone=all:1m rate=50r/s;
                server {{
                    listen 127.0.0.1:{port} {listen};
                    location / {{ return 200 ok; }}
                    location /whole {{ mirror /unused; log_not_found off; error_page 404 405 = @ok; }}
                    location @ok {{ return 200 ok; }}
                    {settings}
                }}
            }}"
        );
        fs::write(dir.path().join("nginx.conf"), config).unwrap();
        let process = command(dir.path()).spawn().expect("needs nginx: run it under .ci/nginx");
        let mut nginx = Self { process, dir, port, protocol };
        for _ in 0..3000 {
            if nginx.dir.path().join("nginx.pid").exists()
                && TcpStream::connect(("127.0.0.1", port)).is_ok()
            {
                return nginx;
            }
            if nginx.process.try_wait().unwrap().is_some() {
                break;
            }
            sleep(Duration::from_millis(10));
        }
        panic!("nginx did not start: {}", nginx.read("error.log"));
    }

    pub fn url(&self, path: impl std::fmt::Display) -> String {
        let scheme = if self.protocol == Protocol::Tls { "https" } else { "http" };
        format!("{scheme}://127.0.0.1:{}/{path}", self.port)
    }

    /// It follows redirects and retries by itself, as `Client::new()` does.
    pub fn client(&self) -> Client {
        self.client_builder().build().unwrap()
    }

    pub fn client_builder(&self) -> ClientBuilder {
        let builder = client_that_trusts_nobody();
        match self.protocol {
            Protocol::Http1 => builder,
            Protocol::Http2 => builder.http2_prior_knowledge(),
            Protocol::Tls => {
                builder.tls_certs_only(Certificate::from_pem(self.read("ca.pem").as_bytes()))
            }
        }
    }

    pub fn signal(&self, signal: &str) {
        assert!(command(self.dir.path()).args(["-s", signal]).status().unwrap().success());
    }

    /// Stops it gracefully, so that the log is complete.
    pub async fn into_log(mut self) -> Vec<Entry> {
        let stop = move || {
            self.signal("quit");
            self.process.wait().unwrap();
            self.read("access.log")
        };
        let entry = |line: &str| {
            let fields: Vec<_> = line.splitn(6, ' ').map(str::to_owned).collect();
            let [worker, connection, protocol, path, status, body] = fields.try_into().unwrap();
            Entry { worker, connection, protocol, path, status: status.parse().unwrap(), body }
        };
        tokio::task::spawn_blocking(stop).await.unwrap().lines().map(entry).collect()
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.path().join(file)).unwrap()
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            // Killing the master would leave its worker running.
            if !command(self.dir.path()).args(["-s", "stop"]).status().is_ok_and(|it| it.success())
            {
                let _ = self.process.kill();
            }
            let _ = self.process.wait();
        }
    }
}

pub fn client_that_trusts_nobody() -> ClientBuilder {
    #[expect(deprecated, reason = "ring builds much faster than the other provider")]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if another test has done it.
    let _ = provider.install_default();
    Client::builder().no_proxy().tls_certs_only([])
}

fn command(dir: &Path) -> Command {
    let mut command = Command::new("nginx");
    command.arg("-p").arg(dir).args(["-c", "nginx.conf", "-e", "error.log"]);
    command
}

/// It lies below the ports that the kernel hands out, so no client takes it before nginx does.
fn free_port() -> u16 {
    static TRIED: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 9_000) as u16;
    (0..1000)
        .map(|_| first + TRIED.fetch_add(1, Ordering::Relaxed))
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("no port is free")
}

fn make_certificates(dir: &Path) {
    for arguments in [
        "-subj /CN=authority -keyout ca.key -out ca.pem",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    ] {
        let common = "req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
        let arguments = common.split(' ').chain(arguments.split_whitespace());
        let output = Command::new("openssl").args(arguments).current_dir(dir).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
