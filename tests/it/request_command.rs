//! `request`, with `--wait` and on a terminal.

use std::fs::File;
use std::io::{Read, Write};

use crate::support::clinic::NORTH;
use crate::support::{Background, World};

const REQUESTS: &str = "offboard.decommission_requests";

/// Runs a command on a pseudo-terminal, and types each answer once its question is there. Returns the exit code and
/// the screen.
fn converse(w: &World, args: &[&str], dialogue: &[(&str, &str)]) -> (i32, String) {
    let size = nix::pty::Winsize { ws_row: 50, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
    let pty = nix::pty::openpty(&size, None).unwrap();
    // `try_clone` sets close-on-exec, so that other tests' processes do not keep the terminal open.
    let (mut terminal, end) = (File::from(pty.master.try_clone().unwrap()), || pty.slave.try_clone().unwrap());
    let mut child = w.command(args).env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
    drop(pty);

    let (mut screen, mut chunk) = (Vec::new(), [0; 4096]);
    let mut dialogue = dialogue.iter().peekable();
    // Reading fails once the command has closed its end.
    while let Ok(length @ 1..) = terminal.read(&mut chunk) {
        screen.extend(&chunk[..length]);
        if let Some((_, answer)) = dialogue.next_if(|(question, _)| String::from_utf8_lossy(&screen).contains(question))
        {
            writeln!(terminal, "{answer}").unwrap();
        }
    }
    let screen = String::from_utf8_lossy(&screen).into_owned();
    assert_eq!(dialogue.next(), None, "{screen}");
    (child.wait().unwrap().code().unwrap(), screen)
}

#[test]
fn on_a_terminal_the_plan_is_shown_and_both_names_are_typed() {
    let w = World::clinic();
    let before = w.app_snapshot();
    let (code, screen) =
        converse(&w, &["request"], &[("id:", NORTH.0), ("(slug):", NORTH.1), ("(trade_name):", NORTH.2)]);
    assert_eq!(code, 0, "{screen}");
    let (plan, _) = screen.split_once("cannot be undone").unwrap();
    assert!(plan.contains("blocked") && plan.contains("pets") && screen.contains("Request 1 is queued"), "{screen}");
    assert_eq!(
        w.rows(&format!("SELECT tenant_name, display_name, state FROM {REQUESTS}")),
        ["north|North Clinic|pending"]
    );
    w.app_snapshot().assert_same(&before);
}

#[test]
fn a_mistyped_name_or_an_ended_input_queues_nothing() {
    let w = World::clinic();
    for (name, display_name, wrong) in [("north", "North clinic", "display_name"), ("\u{4}", "", "tenant_name")] {
        let (code, screen) =
            converse(&w, &["request", "--id", NORTH.0], &[("(slug):", name), ("(trade_name):", display_name)]);
        assert!(code == 1 && screen.contains(&format!("nothing was queued: {wrong} differs")), "{screen}");
    }
    assert_eq!(w.count(REQUESTS), 0);
}

#[test]
fn without_a_terminal_the_names_must_be_given() {
    let w = World::clinic();
    w.run(&["request", "--id", NORTH.0]).exits(2).says("--display-name");
    assert_eq!(w.count(REQUESTS), 0);
}

#[test]
fn waiting_shows_progress_and_ends_with_the_receipt() {
    let w = World::clinic();
    let args = ["request", "--id", NORTH.0, "--name", NORTH.1, "--display-name", NORTH.2, "--wait", "--json"];
    let waiting = Background::start(&mut w.command(&args));
    waiting.wait_for_log("request 1: pending");
    w.run_once();
    let request = waiting.wait().ok().json();
    assert_eq!((&request["state"], &request["receipt"]), (&"done".into(), &w.receipt(1)));
}

#[test]
fn waiting_on_a_terminal_shows_a_spinner_and_fails_with_the_request() {
    let w = World::clinic();
    let _daemon = w.daemon();
    let (code, screen) =
        converse(&w, &["request", "--id", NORTH.0, "--name", "x", "--display-name", "y", "--wait"], &[]);
    assert!(
        code == 1 && screen.contains("s request 1: pending") && screen.contains("rejected: tenant_name"),
        "{screen}"
    );
}

#[test]
fn a_wrong_name_is_told_at_once_and_the_request_is_kept() {
    let w = World::clinic();
    let request = |name| w.run(&["request", "--id", NORTH.0, "--name", name, "--display-name", NORTH.2]);
    request("nort").exits(1).says("tenant_name differs").never_says("queued");
    request("north").ok().says("Request 2 is queued");
    w.run_once();
    assert_eq!((w.state(1), w.state(2)), ("rejected".into(), "done".into()));

    w.run(&["status", "99"]).exits(1).says("offboard audit --action request.created");
    w.run(&["audit", "--action", "request.created"]).ok().says("request 2");
}

#[test]
fn a_requests_text_has_a_limit_at_every_door() {
    let w = World::clinic();
    let (longest, over) = ("é".repeat(10_000), "é".repeat(10_001));
    let request = |reason| w.run(&["request", "--id", "x", "--name", "x", "--display-name", "x", "--reason", reason]);
    request(&over).exits(1).says("the reason is over 10000 characters");
    let insert = format!("INSERT INTO {REQUESTS} (tenant_id, tenant_name, display_name) VALUES ('x', 'x', '{over}')");
    assert!(w.try_sql(&insert).unwrap_err().contains("at_most_10000_characters"));
    w.api().delete(crate::support::Tenant(NORTH.0, NORTH.1, &over)).is(400).says("over 10000 characters");
    assert_eq!(w.count(REQUESTS), 0);
    request(&longest).says("on record");
}
