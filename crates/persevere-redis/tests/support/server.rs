//! A Redis server of one's own, to kill and to stop. For the tests and the example.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use tempfile::TempDir;

pub struct Server {
    process: Option<Child>,
    port: u16,
    pub password: String,
    folder: TempDir,
}

impl Server {
    pub fn start() -> Self {
        let password = format!("secret{:x}", fastrand::u128(..));
        let mut server = Self { process: None, port: 0, password, folder: TempDir::new().unwrap() };
        for _ in 0..20 {
            // Below the ports that the kernel hands out, so no client takes it during a restart.
            server.port = fastrand::u16(10_000..30_000);
            if TcpListener::bind(("127.0.0.1", server.port)).is_ok() && server.launch() {
                return server;
            }
        }
        panic!("the server does not start: {}", server.log());
    }

    pub fn url(&self) -> String {
        format!("redis://:{}@127.0.0.1:{}", self.password, self.port)
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    /// It comes back empty, on the same port.
    pub fn restart(&mut self) {
        self.kill();
        assert!(self.launch(), "the server does not start again: {}", self.log());
    }

    /// `STOP` makes it silent, with its connections open, and `CONT` ends that.
    #[allow(dead_code, reason = "the example does not use it")]
    pub fn signal(&self, name: &str) {
        let command = format!("kill -{name} {}", self.process.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", &command]).status().unwrap().success());
    }

    fn launch(&mut self) -> bool {
        let program = env::var("PERSEVERE_REDIS_SERVER").unwrap_or("redis-server".into());
        let mut process = Command::new(&program)
            .args(["--bind", "127.0.0.1", "--save", "", "--port", &self.port.to_string()])
            .args(["--requirepass", &self.password])
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(fs::File::create(self.folder.path().join("log")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("{program}: {error}; run this under .ci/redis"));
        while process.try_wait().unwrap().is_none() {
            if self.log().contains("Ready to accept") {
                self.process = Some(process);
                return true;
            }
            thread::sleep(Duration::from_millis(10));
        }
        false
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}
