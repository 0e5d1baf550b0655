//! What is to come before the split, and is added while a request waits.

use std::fs;

use super::hooks::add_hook;
use super::receiver::Receiver;
use crate::support::World;
use crate::support::outside::{ONE, TEN};

#[test]
fn a_before_hook_and_an_export_that_are_added_meanwhile_still_come_first() {
    let (w, receiver) = (World::orgs(), Receiver::start());
    w.add_files("notes", ONE, &["t/1/a"]);
    w.add_files("notes", TEN, &["t/10/a"]);
    add_hook(&w, &receiver, "early", "when = 'before'");
    w.configure("worker.pause_when = 'SELECT true'");
    let request = w.request(ONE);
    w.run(&["run", "--once"]);
    assert_eq!((w.state(request), receiver.messages().len()), ("running".into(), 1));

    add_hook(&w, &receiver, "late", "when = 'before'");
    w.configure("stores.archives.url = 'file:archives'\nexport.store = 'archives'");
    w.unset("pause_when");
    w.run(&["run", "--once"]);
    assert_eq!((w.state(request), w.ids("notes")), ("running".into(), vec![1, 2]));

    fs::create_dir(w.path("archives")).unwrap();
    w.finish(request);
    assert!(w.path("archives").join(w.archive_of(request)).exists());
    assert_eq!(receiver.messages().iter().map(|message| &*message.path).collect::<Vec<_>>(), ["/early", "/late"]);
    assert_eq!((w.ids("notes"), w.files()), (vec![2], vec!["t/10/a".to_owned()]));
}

#[test]
fn an_export_that_fails_follows_its_setting_to_another_store() {
    let w = World::orgs();
    w.add_files("notes", ONE, &["t/1/a"]);
    w.add_files("notes", TEN, &["t/10/a"]);
    w.configure("stores.old.url = 'file:old'\nstores.new.url = 'file:new'\nexport.store = 'old'");
    fs::create_dir(w.path("new")).unwrap();
    let request = w.request(ONE);
    w.run(&["run", "--once"]);
    assert_eq!((w.state(request), w.ids("notes")), ("running".into(), vec![1, 2]));

    w.configure("export.store = 'new'");
    w.finish(request);
    assert!(w.path("new").join(w.archive_of(request)).exists());
    assert_eq!((w.ids("notes"), w.files()), (vec![2], vec!["t/10/a".to_owned()]));
}
