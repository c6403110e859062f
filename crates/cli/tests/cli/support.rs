//! A scratch directory with a secret, and processes that run in it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use veilset::channel::Secret;

pub const VEILSET: &str = env!("CARGO_BIN_EXE_veilset");

pub fn get_repository_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Says so past the test harness's capture.
pub fn report_skipped(why: &str) {
    std::io::stderr().write_all(format!("skipped: {why}\n").as_bytes()).unwrap();
}

/// An unused address, below the ports that the system hands out by itself.
pub fn find_free_address() -> SocketAddr {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let port =
        || 10_000 + (std::process::id() * 100 + NEXT.fetch_add(1, Ordering::Relaxed)) % 20_000;
    let try_port = |_| TcpListener::bind(("127.0.0.1", port() as u16)).ok()?.local_addr().ok();
    (0..100).find_map(try_port).expect("a free port")
}

/// Polls `condition`, and fails if it does not hold within a minute.
#[track_caller]
pub fn wait_until(condition: impl Fn() -> bool) {
    let sleep = |_: &_| std::thread::sleep(std::time::Duration::from_millis(10));
    assert!((0..6000).inspect(sleep).any(|_| condition()), "the condition never held");
}

/// The numbers as a list of the kind `text`.
pub fn format_numbers(numbers: impl IntoIterator<Item = u32>) -> String {
    numbers.into_iter().map(|number| format!("{number:06}\n")).collect()
}

pub struct TestDirectory {
    root: tempfile::TempDir,
    /// For the environment of its processes.
    pub secret: Option<Secret>,
}

impl TestDirectory {
    /// Has a secret, and the lists `a` and `b` of 1,000 items, 500 of them shared.
    pub fn new() -> Self {
        let directory = Self { secret: Some(Secret::generate().unwrap()), ..Self::empty() };
        directory.write("a", format_numbers(0..1000));
        directory.write("b", format_numbers(500..1500));
        directory
    }

    pub fn empty() -> Self {
        Self { root: tempfile::tempdir().unwrap(), secret: None }
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.get_path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap()
    }

    pub fn read_json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The files that [`TestDirectory::new`] did not make, hidden ones included.
    pub fn list_new_files(&self) -> Vec<String> {
        let names = fs::read_dir(&self.root).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names = Vec::from_iter(names.map(|name| name.into_string().unwrap()));
        names.retain(|name| !["a", "b"].contains(&name.as_str()));
        names.sort();
        names
    }

    /// Starts a shell script, in which `veilset` is the command under test.
    pub fn spawn_shell(&self, script: &str) -> Process {
        let path = std::env::var("PATH").unwrap();
        let programs = Path::new(VEILSET).parent().unwrap().display();
        let mut command = Command::new("bash");
        command
            .args(["-c", script])
            .current_dir(&self.root)
            .env("TMPDIR", self.root.path())
            .env("PATH", format!("{programs}:{path}"));
        match &self.secret {
            Some(secret) => command.env("VEILSET_SECRET", secret.expose_text()),
            None => command.env_remove("VEILSET_SECRET"),
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let messages = BufReader::new(child.stderr.take().unwrap());
        Process { child, messages, seen: String::new() }
    }

    /// Starts `veilset` with these arguments, as the process itself.
    pub fn spawn(&self, args: &str) -> Process {
        self.spawn_shell(&format!("exec veilset {args}"))
    }

    /// Starts a listener, and returns its address too.
    pub fn spawn_listener(&self, args: &str) -> (Process, SocketAddr) {
        let mut process = self.spawn(&format!("{args} --listen 127.0.0.1:0"));
        let address = process.read_address();
        (process, address)
    }

    pub fn spawn_connector(&self, args: &str, address: SocketAddr) -> Process {
        self.spawn(&format!("{args} --connect {address}"))
    }

    /// Runs a listener against a connector.
    pub fn run_pair(&self, listener: &str, connector: &str) -> [ProcessOutput; 2] {
        let (listener, address) = self.spawn_listener(listener);
        // If the listener fails early, the test should not take the default ten minutes.
        wait_for_both(listener, self.spawn_connector(&format!("{connector} --wait 1m"), address))
    }

    /// Runs a pair that must succeed, and returns the listener's standard output.
    pub fn run_pair_for_stdout(&self, listener: &str, connector: &str) -> String {
        let [listener, connector] = self.run_pair(listener, connector);
        connector.assert_success();
        listener.assert_success()
    }
}

/// Side by side, since either may wait for its output to be read.
pub fn wait_for_both(first: Process, second: Process) -> [ProcessOutput; 2] {
    let second = std::thread::spawn(|| second.wait_for_exit());
    [first.wait_for_exit(), second.join().unwrap()]
}

/// A process that does not outlive its test.
pub struct Process {
    pub child: Child,
    messages: BufReader<ChildStderr>,
    seen: String,
}

impl Process {
    /// Waits for a line of standard error that holds `text`, and returns what follows that.
    pub fn wait_for_line(&mut self, text: &str) -> String {
        loop {
            let start = self.seen.len();
            let read = self.messages.read_line(&mut self.seen).unwrap();
            assert!(read > 0, "no {text:?} in:\n{}", self.seen);
            if let Some((_, rest)) = self.seen[start..].split_once(text) {
                return rest.trim_end().to_owned();
            }
        }
    }

    pub fn read_address(&mut self) -> SocketAddr {
        self.wait_for_line("Listening on ").parse().unwrap()
    }

    pub fn send_signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("bash").args(["-c", &script]).status().unwrap().success());
    }

    pub fn wait_for_exit(mut self) -> ProcessOutput {
        drop(self.child.stdin.take());
        let stdout = self.child.stdout.take().map(|out| std::io::read_to_string(out).unwrap());
        self.messages.read_to_string(&mut self.seen).unwrap();
        let status = self.child.wait().unwrap().code();
        ProcessOutput {
            status,
            stdout: stdout.unwrap_or_default(),
            stderr: std::mem::take(&mut self.seen),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

pub struct ProcessOutput {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl ProcessOutput {
    /// Returns standard output.
    #[track_caller]
    pub fn assert_success(self) -> String {
        assert_eq!(self.status, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn assert_stderr_contains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    /// Checks the status and message, and that no result came out.
    #[track_caller]
    pub fn assert_failure(self, status: i32, message: &str) -> Self {
        assert_eq!((self.status, self.stdout.as_str()), (Some(status), ""), "{}", self.stderr);
        self.assert_stderr_contains(message)
    }
}
