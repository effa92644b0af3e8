//! The control plane's agent, on a loopback port. An empty result is a 200 with no body.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    net::SocketAddr,
    time::Duration,
};

use axum::{
    Router,
    extract::State,
    http::{Method, StatusCode, Uri},
};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

type Reply = (StatusCode, String);

pub struct Agent {
    address: SocketAddr,
    database: watch::Sender<Database>,
    _stop: DropGuard,
}

struct Database {
    topics: BTreeSet<String>,
    templates: BTreeSet<String>,
    leader: Leader,
}

#[derive(Clone, Copy)]
enum Leader {
    Healthy,
    Dying { refusals: u32 },
    Electing { refusals: u32 },
}

impl Agent {
    pub async fn start() -> io::Result<Self> {
        let database = watch::Sender::new(Database {
            topics: BTreeSet::new(),
            templates: BTreeSet::from(["welcome".to_owned()]),
            leader: Leader::Healthy,
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, stop) = (listener.local_addr()?, CancellationToken::new());
        let app = Router::new().fallback(handle).with_state(database.clone());
        let server =
            axum::serve(listener, app).with_graceful_shutdown(stop.clone().cancelled_owned());
        tokio::spawn(server.into_future());
        Ok(Self { address, database, _stop: stop.drop_guard() })
    }

    pub fn url(&self) -> Url {
        format!("http://{}", self.address).parse().expect("an address makes a URL")
    }

    /// The next write is committed but answered with a 500. The `refusals` writes after it find
    /// the database read-only.
    pub fn fail_over(&self, refusals: u32) {
        self.database.send_modify(|database| database.leader = Leader::Dying { refusals });
    }
}

async fn handle(
    State(database): State<watch::Sender<Database>>,
    method: Method,
    uri: Uri,
    body: String,
) -> Reply {
    let Ok(url) = Url::parse(&format!("http://agent{uri}")) else {
        return error(StatusCode::BAD_REQUEST, "unreadable URL");
    };
    let query: HashMap<_, _> = url.query_pairs().collect();
    let argument = |name: &str| query.get(name).map_or("", |value| value);
    match (method.as_str(), url.path()) {
        ("GET", "/topics") => {
            let topics = &database.borrow().topics;
            list(topics.iter().filter(|name| name.starts_with(argument("prefix"))))
        }
        ("POST", "/watch") => match (serde_json::from_str(&body), argument("window_ms").parse()) {
            (Ok(names), Ok(window)) => {
                long_poll(database.subscribe(), names, Duration::from_millis(window)).await
            }
            _ => error(StatusCode::BAD_REQUEST, "expected a list of names and window_ms"),
        },
        (method, path) => {
            let mut reply = Reply::default();
            database.send_modify(|database| reply = database.write(method, path, argument("name")));
            reply
        }
    }
}

/// Answers with those of `names` that exist, as soon as there is one.
async fn long_poll(
    mut database: watch::Receiver<Database>,
    names: BTreeSet<String>,
    window: Duration,
) -> Reply {
    let one_exists = database.wait_for(|database| !database.topics.is_disjoint(&names));
    let _ = tokio::time::timeout(window, one_exists).await;
    list(database.borrow().topics.intersection(&names))
}

impl Database {
    fn write(&mut self, method: &str, path: &str, name: &str) -> Reply {
        match self.leader {
            Leader::Dying { refusals } => {
                self.leader = Leader::Electing { refusals };
                self.commit(method, path, name);
                error(StatusCode::INTERNAL_SERVER_ERROR, "lost the connection to the leader")
            }
            Leader::Electing { refusals: refusals @ 1.. } => {
                self.leader = Leader::Electing { refusals: refusals - 1 };
                error(StatusCode::METHOD_NOT_ALLOWED, "the database is read-only")
            }
            Leader::Electing { refusals: 0 } | Leader::Healthy => self.commit(method, path, name),
        }
    }

    fn commit(&mut self, method: &str, path: &str, name: &str) -> Reply {
        let delete = |names: &mut BTreeSet<String>| match names.take(name) {
            Some(deleted) => list([&deleted].into_iter()),
            None => error(StatusCode::NOT_FOUND, "no such name"),
        };
        match (method, path) {
            ("POST", "/topics") if self.topics.contains(name) => {
                error(StatusCode::CONFLICT, "the topic exists")
            }
            ("POST" | "PUT", "/topics") => {
                self.topics.insert(name.to_owned());
                (StatusCode::OK, json!({ "name": name }).to_string())
            }
            ("DELETE", "/topics") => delete(&mut self.topics),
            ("DELETE", "/templates") => delete(&mut self.templates),
            _ => error(StatusCode::METHOD_NOT_ALLOWED, "no such operation"),
        }
    }
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> Reply {
    let items: Vec<_> = names.map(|name| json!({ "name": name })).collect();
    (StatusCode::OK, if items.is_empty() { String::new() } else { Value::from(items).to_string() })
}

fn error(status: StatusCode, reason: &str) -> Reply {
    (status, json!({ "error": status.canonical_reason(), "reason": reason }).to_string())
}
