//! Colour and progress, which only a terminal gets.

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    os::fd::OwnedFd,
    process::{Child, Stdio},
    sync::mpsc,
    thread,
};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use super::world::{World, cpu};
use crate::support::{steward, wait::PATIENCE};

const COLOUR: &str = "\x1b[";
const WIPE_LINE: &str = "\r\x1b[2K";
const COMMANDS: [&[&str]; 2] = [&["usage"], &["explain", "-A"]];

fn dump() -> String {
    World::new("v1beta2").job_in("mian", "train", cpu(1)).dump()
}

/// Starts a command that waits for its input, with both outputs on the terminal that is returned.
fn start(args: &[&str], no_color: &str) -> (Child, BufReader<File>) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let terminal = openpt(flags).unwrap();
    unlockpt(&terminal).unwrap();
    let peer = || -> OwnedFd { ioctl_tiocgptpeer(&terminal, flags).unwrap() };
    let mut command = steward::command();
    command.args(args).args(["-f", "-"]).env("TERM", "xterm").env("NO_COLOR", no_color);
    let child = command.stdin(Stdio::piped()).stdout(peer()).stderr(peer()).spawn().unwrap();
    (child, BufReader::new(terminal.into()))
}

/// Gives the command its input, and returns what it shows from then on.
fn finish((mut child, mut terminal): (Child, BufReader<File>)) -> String {
    child.stdin.take().unwrap().write_all(dump().as_bytes()).unwrap();
    let mut shown = Vec::new();
    // A terminal ends with an error.
    let _ = terminal.read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap()
}

#[test]
fn there_is_colour_on_a_terminal_and_none_in_a_pipe_or_under_no_color() {
    for args in COMMANDS {
        let piped = steward::run([args, &["-f", "-"]].concat(), dump());
        let shown = [finish(start(args, "")), finish(start(args, "1")), piped.stdout];

        assert_eq!(
            shown.each_ref().map(|it| it.contains(COLOUR)),
            [true, false, false],
            "{shown:?}"
        );
    }
}

#[test]
fn slow_reading_shows_progress_which_is_wiped_before_the_answer() {
    for (child, mut terminal) in COMMANDS.map(|args| start(args, "1")) {
        let (sender, shown) = mpsc::channel();
        thread::spawn(move || {
            let mut before = Vec::new();
            terminal.read_until(b':', &mut before).unwrap();
            sender.send((before, terminal))
        });
        let (before, terminal) = shown.recv_timeout(PATIENCE).expect("progress");
        let after = finish((child, terminal));

        assert_eq!(before, b"Reading:");
        let (_, answer) = after.rsplit_once(WIPE_LINE).expect("a wiped line");
        assert!(!answer.trim().is_empty() && !answer.contains("Reading"), "{after:?}");
    }
}
