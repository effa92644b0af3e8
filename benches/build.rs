//! What call sites cost to compile, beside the same program with backon and two tokio timeouts.
//!
//! `cargo bench --bench build [CHECKOUT]` measures this checkout of the library, or another one.
//! It reads CPU time from `/proc`, so it needs Linux.

mod support;

use std::{
    env,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

const CALL_SITES: u32 = 100;
const ROUNDS: u32 = 3;

/// Each program's name, and its call site around `CALL`. The first is the peer.
const PROGRAMS: [(&str, &str); 4] = [
    (
        "backon",
        "use backon::Retryable;
        let attempt = || async { timeout(ATTEMPT, CALL).await? };
        let waits = backon::ExponentialBuilder::new().with_min_delay(WAIT).with_max_times(3);
        timeout(TOTAL, attempt.retry(waits).when(|error| error.kind() != NotFound)).await?",
    ),
    (
        "chain",
        "Ok(persevere::defer(|| CALL)
            .timeout_each(ATTEMPT)
            .retry_when(
                |error| !error.failed_with(|error| error.kind() == NotFound),
                persevere::schedule::exponential(WAIT).retries(3),
            )
            .timeout_total(TOTAL)
            .await?)",
    ),
    ("policy_run", "Ok(POLICY.run(|| CALL).await?)"),
    (
        "policy_apply",
        "Ok(POLICY
            .apply(persevere::defer(|| CALL), |error| !error.failed_with(|error| error.kind() == NotFound))
            .await?)",
    ),
];

const PRELUDE: &str = "
    #![allow(unused)]
    use std::{io::{self, ErrorKind::NotFound}, sync::LazyLock, time::Duration};
    use persevere::Policy;
    use tokio::time::timeout;

    const ATTEMPT: Duration = Duration::from_secs(3);
    const TOTAL: Duration = Duration::from_secs(8);
    const WAIT: Duration = Duration::from_millis(100);
    static POLICY: LazyLock<Policy> =
        LazyLock::new(|| Policy::new(TOTAL).attempt_timeout(ATTEMPT).retries(3));
";

fn source(call_site: &str) -> String {
    let (mut source, mut calls) = (PRELUDE.to_owned(), String::new());
    for n in 0..CALL_SITES {
        let call_site = call_site.replace("CALL", &format!("operation_{n}(input)"));
        write!(
            source,
            "async fn operation_{n}(input: u64) -> io::Result<u64> {{
                tokio::task::yield_now().await;
                if input == {n} {{ Err(NotFound.into()) }} else {{ Ok(input + {n}) }}
            }}
            async fn site_{n}(input: u64) -> io::Result<u64> {{ {call_site} }}\n"
        )
        .unwrap();
        writeln!(calls, "Box::pin(site_{n}(input)),").unwrap();
    }
    // Not spawned, or tokio's task would be compiled for each call site too, and hide the difference.
    format!(
        "{source}
        #[tokio::main(flavor = \"current_thread\")]
        async fn main() -> io::Result<()> {{
            let (input, mut sum) = (std::hint::black_box(1000), 0);
            let calls: [std::pin::Pin<Box<dyn Future<Output = io::Result<u64>>>>; {CALL_SITES}] = [{calls}];
            for call in calls {{ sum += call.await?; }}
            println!(\"{{sum}}\");
            Ok(())
        }}"
    )
}

fn write_project(project: &Path, library: &Path) {
    let manifest = format!(
        "[package]\nname = 'programs'\nedition = '2024'\n[workspace]\n[dependencies]
        backon = {{ version = '1', default-features = false, features = ['tokio-sleep'] }}
        persevere.path = {library:?}
        tokio = {{ version = '1', features = ['macros', 'rt', 'time'] }}"
    );
    fs::create_dir_all(project.join("src/bin")).unwrap();
    fs::write(project.join("Cargo.toml"), manifest).unwrap();
    fs::copy(library.join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    for (name, call_site) in PROGRAMS {
        fs::write(project.join(format!("src/bin/{name}.rs")), source(call_site)).unwrap();
    }
}

/// Runs cargo, and gives the user CPU time that it and the compiler took.
fn cargo(project: &Path, arguments: &[&str]) -> Duration {
    let before = support::children_user_time();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(arguments).args(["--quiet", "--target-dir", "target"]).current_dir(project);
    assert!(cargo.status().unwrap().success(), "cargo {arguments:?} failed");
    support::children_user_time() - before
}

fn main() {
    let library = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let library = PathBuf::from(library.as_deref().unwrap_or(env!("CARGO_MANIFEST_DIR")));
    let project = &Path::new(env!("CARGO_TARGET_TMPDIR")).join("build");
    write_project(project, &library.canonicalize().unwrap());

    for (profile, folder) in [("release", "release"), ("dev", "debug")] {
        // The dependencies are built first, and are not in the figures.
        cargo(project, &["build", "--profile", profile, "--bin", "backon"]);
        let mut best = [Duration::MAX; PROGRAMS.len()];
        for _ in 0..ROUNDS {
            cargo(project, &["clean", "--profile", profile, "--package", "programs"]);
            for ((name, _), best) in PROGRAMS.iter().zip(&mut best) {
                *best = cargo(project, &["build", "--profile", profile, "--bin", name]).min(*best);
            }
        }

        println!("\n{CALL_SITES} call sites, {folder}");
        let binary = |name| project.join("target").join(folder).join(name);
        let kib = |name| fs::metadata(binary(name)).unwrap().len() as f64 / 1024.0;
        let output = |name| Command::new(binary(name)).output().unwrap().stdout;
        for ((name, _), time) in PROGRAMS.iter().zip(best) {
            assert_eq!(output(*name), output("backon"), "{name} computes something else");
            let (seconds, ratio) = (time.as_secs_f64(), time.div_duration_f64(best[0]));
            let (size, size_ratio) = (kib(*name), kib(*name) / kib("backon"));
            println!(
                "  {name:<14} {seconds:>6.2} s {ratio:>6.2} {size:>8.0} KiB {size_ratio:>6.2}"
            );
        }
    }
}
