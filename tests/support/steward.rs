//! Running the real `queue-steward` binary.

use std::{
    ffi::OsStr,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

pub fn binary() -> PathBuf {
    match option_env!("CARGO_BIN_EXE_queue-steward") {
        Some(path) => path.into(),
        // Cargo tells examples nothing. They are built one directory below the binary.
        None => std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("queue-steward"),
    }
}

/// The binary, unable to find any cluster but one that it is told of.
pub fn command() -> Command {
    command_of(&binary())
}

/// The same for another build of it.
pub fn command_of(binary: &Path) -> Command {
    let mut command = Command::new(binary);
    command.env("KUBECONFIG", "/dev/null").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The output of a run that must have succeeded.
    pub fn json(&self) -> serde_json::Value {
        assert_eq!(self.code, Some(0), "{self:?}");
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

/// Runs a subcommand to its end.
pub fn run<S: AsRef<OsStr>>(args: impl IntoIterator<Item = S>, stdin: impl AsRef<[u8]>) -> Outcome {
    let mut command = command();
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("queue-steward is built");
    let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.as_ref());
    let output = std::thread::scope(|scope| {
        // A command that refuses its input may close the pipe early.
        scope.spawn(move || pipe.write_all(stdin).is_ok());
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Outcome { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
