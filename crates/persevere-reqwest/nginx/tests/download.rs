//! Downloads from nginx through a proxy that cuts and stalls. It is a program of its own, so that
//! no other test adds to its memory.

#[expect(dead_code, reason = "the other tests use the rest")]
#[path = "nginx/server.rs"]
mod server;

use std::{
    fs::{self, File, Permissions},
    io::{BufReader, Read, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::{Duration, SystemTime},
};

use persevere::Policy;
use persevere_reqwest::SendWith;
use reqwest::{Response, Url};
use server::{Nginx, Protocol};
use tempfile::TempDir;
use tokio::{
    io::{self, AsyncReadExt},
    net::{TcpListener, TcpStream},
};

const MIB: u64 = 1 << 20;
const SILENCE: Duration = Duration::from_millis(500);

fn write_file(path: &Path, mebibytes: u64, seed: u64) {
    let (mut file, mut random) = (File::create(path).unwrap(), fastrand::Rng::with_seed(seed));
    let mut block = vec![0; MIB as usize];
    for _ in 0..mebibytes {
        random.fill(&mut block);
        file.write_all(&block).unwrap();
    }
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seed)).unwrap();
    file.set_permissions(Permissions::from_mode(0o644)).unwrap();
}

fn folder() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    // nginx's worker may run as another user.
    fs::set_permissions(dir.path(), Permissions::from_mode(0o755)).unwrap();
    dir
}

fn serve(protocol: Protocol, dir: &TempDir) -> Nginx {
    Nginx::start(protocol, &format!("location = /file {{ root {}; }}", dir.path().display()))
}

/// Each connection passes up to 8 MiB, and every fifth less than a response's head. Then every
/// third stalls, and the others are cut.
async fn proxy(nginx: &Nginx) -> Url {
    let mut url = Url::parse(&nginx.url("file")).unwrap();
    let upstream = ("127.0.0.1", url.port().unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    tokio::spawn(async move {
        let mut random = fastrand::Rng::with_seed(1);
        for number in 1.. {
            let (mut from_client, mut to_client) = listener.accept().await.unwrap().0.into_split();
            let (from_nginx, mut to_nginx) =
                TcpStream::connect(upstream).await.unwrap().into_split();
            let most = if number % 5 == 0 { random.u64(..100) } else { random.u64(MIB..8 * MIB) };
            let answer = async move {
                let mut from_nginx = from_nginx.take(most);
                let _ = io::copy(&mut from_nginx, &mut to_client).await;
                if number % 3 == 0 {
                    std::future::pending::<()>().await;
                }
            };
            tokio::spawn(async move {
                tokio::select! {
                    () = answer => {}
                    _ = io::copy(&mut from_client, &mut to_nginx) => {}
                }
            });
        }
    });
    url
}

async fn download_through_proxy(nginx: &Nginx) -> Response {
    // Only the client's pings can take a stalled HTTP/2 connection out of its pool.
    let client = nginx.client_builder().http2_keep_alive_interval(SILENCE);
    let client = client.http2_keep_alive_timeout(2 * SILENCE).http2_keep_alive_while_idle(true);
    let request = client.build().unwrap().get(proxy(nginx).await);
    request.send_with(Policy::default()).stream_body(SILENCE).await.unwrap()
}

/// Compares the body with the file as it comes, and gives its length and how it ended.
async fn compare(mut response: Response, file: File) -> (u64, reqwest::Result<()>) {
    let (mut file, mut length) = (BufReader::new(file), 0);
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) => {
                let mut expected = vec![0; chunk.len()];
                file.read_exact(&mut expected).unwrap();
                assert!(chunk == expected, "the bytes after {length} differ");
                length += chunk.len() as u64;
            }
            end => return (length, end.map(drop)),
        }
    }
}

/// Linux's record of the most memory that this process has held.
fn peak_memory() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hundred_mebibytes_arrive_byte_for_byte_in_flat_memory() {
    let dir = folder();
    let path = dir.path().join("file");
    write_file(&path, 100, 1);
    let before = peak_memory();
    for protocol in [Protocol::Http1, Protocol::Http2, Protocol::Tls] {
        let nginx = serve(protocol, &dir);
        let response = download_through_proxy(&nginx).await;
        let (length, end) = compare(response, File::open(&path).unwrap()).await;
        end.unwrap();
        assert_eq!(length, 100 * MIB, "{protocol:?}");

        let resumed = nginx.into_log().await.iter().filter(|entry| entry.status == 206).count();
        let grown = (peak_memory() - before) / MIB;
        println!("{protocol:?}: resumed {resumed} times; peak memory grew by {grown} MiB");
        assert!(resumed >= 12 && grown < 32);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_file_that_is_replaced_during_its_download_is_not_joined_to_the_old_one() {
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let dir = folder();
        let (path, newer) = (dir.path().join("file"), dir.path().join("newer"));
        write_file(&path, 10, 1);
        write_file(&newer, 10, 2);
        let (nginx, old) = (serve(protocol, &dir), File::open(&path).unwrap());

        let response = download_through_proxy(&nginx).await;
        fs::rename(newer, path).unwrap();
        let (length, end) = compare(response, old).await;
        let error = format!("{:?}", end.unwrap_err());
        assert!(length < 10 * MIB && error.contains("the file has changed"), "{error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn without_pings_a_stalled_http2_connection_ends_the_download_in_a_timeout() {
    let dir = folder();
    let path = dir.path().join("file");
    write_file(&path, 25, 1);
    let nginx = serve(Protocol::Http2, &dir);

    let call = nginx.client().get(proxy(&nginx).await).send_with(Policy::new(10 * SILENCE));
    let response = call.stream_body(SILENCE).await.unwrap();
    let (_, end) = compare(response, File::open(&path).unwrap()).await;
    assert!(end.unwrap_err().is_timeout());
}
