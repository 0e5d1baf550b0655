//! Runs the real binary, and other programs, in the foreground or the background.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait::poll;

/// The binary, with none of the caller's settings, proxies or cloud credentials.
pub fn offboard(args: &[&str]) -> Command {
    let inherited = ["PATH", "TMPDIR", "OFFBOARD_PG_BIN", "LD_LIBRARY_PATH", "LLVM_PROFILE_FILE"];
    let mut command = Command::new(env!("CARGO_BIN_EXE_offboard"));
    command.args(args).env_clear().stdin(Stdio::null());
    command.envs(inherited.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Runs `command` to its end.
    #[track_caller]
    pub fn of(command: &mut Command) -> Output {
        Background::start(command).wait()
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Output {
        assert_eq!(self.code, Some(code), "{}", self.text());
        self
    }

    #[track_caller]
    pub fn ok(self) -> Output {
        self.exits(0)
    }

    /// Asserts that either stream has `words`.
    #[track_caller]
    pub fn says(self, words: &str) -> Output {
        assert!(self.text().contains(words), "expected {words:?} in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Output {
        assert!(!self.text().contains(words), "did not expect {words:?} in:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("{error} in:\n{}", self.text()),
        }
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// A daemon or a server. It is killed when this is dropped, or when the test binary dies.
pub struct Background {
    child: Child,
    watcher: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Background {
    #[track_caller]
    pub fn start(command: &mut Command) -> Background {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let watcher = Command::new("/bin/sh")
            .args(["-c", r#"read -r ended || kill -KILL "$1"; rm -f "$2" "$3""#, "watcher", &child.id().to_string()])
            .args([stdout.path(), stderr.path()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .unwrap();
        Background { child, watcher, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Its standard error so far.
    pub fn logs(&self) -> String {
        read(&self.stderr)
    }

    #[track_caller]
    pub fn wait_for_log(&self, words: &str) {
        assert!(poll(|| self.logs().contains(words).then_some(())).is_some(), "{words:?} was never logged");
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.is_running() {
            kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
        }
    }

    /// Sends SIGTERM, and waits.
    #[track_caller]
    pub fn terminate(mut self) -> Output {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    /// Sends SIGKILL, and waits.
    #[track_caller]
    pub fn kill(mut self) -> Output {
        self.signal(Signal::SIGKILL);
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        let status: ExitStatus = poll(|| self.child.try_wait().unwrap()).expect("the process never ended");
        Output { code: status.code(), stdout: read(&self.stdout), stderr: self.logs() }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- logs of process {}\n{}", self.pid(), self.logs());
        }
        let _ = self.child.kill();
        let _ = writeln!(self.watcher.stdin.as_mut().unwrap(), "ended");
        let _ = self.child.wait();
        let _ = self.watcher.wait();
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned()
}
