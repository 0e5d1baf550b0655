//! The policy and the settings as editors save them and as people type them.

use super::quiet_clinic;
use crate::support::{World, clinic};

fn as_windows_saves(text: &str) -> String {
    format!("\u{feff}{}", text.trim_end().replace('\n', " \t\r\n"))
}

#[test]
fn files_with_a_byte_order_mark_and_crlf_mean_the_same() {
    let w = World::clinic();
    let plan = || w.run_json(&["plan", clinic::NORTH.0]);
    let before = plan();
    w.edit_policy("\"role = 'client'\"", "\"\"\"\nrole = -- the customers\n'client'\n\"\"\"");
    for name in ["policy.toml", "offboard.toml"] {
        w.write(name, &as_windows_saves(&w.read(name)));
    }
    assert_eq!(plan(), before);
}

#[test]
fn line_numbers_are_right_in_a_file_from_windows() {
    let w = quiet_clinic("");
    w.set_policy(&as_windows_saves(&clinic::POLICY.replace("\"photo_key\"", "\"fötö_key\"")));
    w.run(&["check"]).exits(1).says("policy.toml:42:10").says("fötö_key");
}

#[test]
fn another_encoding_is_refused_with_the_remedy() {
    let w = quiet_clinic("");
    for name in ["policy.toml", "offboard.toml"] {
        let text = w.read(name);
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [utf16, [b"# caf\xe9\n", text.as_bytes()].concat()] {
            std::fs::write(w.path(name), bytes).unwrap();
            w.run(&["check"]).exits(1).says(name).says("save it with the encoding UTF-8");
        }
        w.write(name, &text);
    }
}

#[test]
fn every_spelling_of_a_retention_gives_the_same_expiry() {
    let w = World::clinic();
    let blocks = || w.run_json(&["plan", clinic::NORTH.0])["blocks"].clone();
    let expected = blocks();
    assert!(expected["first_expiry"].is_string(), "{expected}");
    for unit in ["{}y", "{} Years", "P{}Y", " {} yrs ", "{} YEAR", "{}\u{a0}years"] {
        let respelt = |text: &str, years: &str| text.replace(&format!("{years} years"), &unit.replace("{}", years));
        w.set_policy(&respelt(&respelt(clinic::POLICY, "5"), "6"));
        assert_eq!(blocks(), expected, "{unit}");
    }
}

#[test]
fn a_retention_that_could_be_misread_is_refused() {
    let w = quiet_clinic("");
    for (value, words) in [
        ("5", "a unit"),
        ("'5'", "a unit"),
        ("'5m'", "months or minutes"),
        ("'5 M'", "months or minutes"),
        ("'5 ms'", "keeps nothing"),
        ("'0 years'", "keeps nothing"),
        ("'-5 years'", "negative"),
        ("'5 years ago'", "negative"),
        ("'1,5 years'", "whole number"),
        ("''", "empty"),
    ] {
        w.set_policy(&clinic::POLICY.replace("\"5 years\"", value));
        w.finds(&[("bad-value", "retain =", words)]);
    }
}

#[test]
fn words_in_any_case_and_one_name_for_a_list_are_understood() {
    let w = quiet_clinic("");
    w.edit_policy("\"staff\"", "\" Staff\"");
    w.edit_policy("\"year-end\"", "\"Year-End\"");
    w.edit_policy("[\"photo_key\"]", "'photo_key'");
    w.edit_policy("yes = \"true\", no = \"false\"", "yes = true, no = false");
    w.finds(&[]);
}

#[test]
fn a_line_pasted_from_a_word_processor_is_refused_with_its_cause() {
    let w = quiet_clinic("");
    let settings = w.read("offboard.toml");
    for (line, cause) in [
        ("policy =\u{a0}'policy.toml'", "non-breaking space"),
        ("policy = “policy.toml”", "curly quotes"),
        ("policy = \"C:\\policy.toml\"", "backslash"),
    ] {
        w.write("offboard.toml", &format!("{line}\n{settings}"));
        w.run(&["check"]).exits(1).says("line 1").says(cause);
    }
}

#[test]
fn a_length_in_the_settings_needs_a_unit() {
    let w = quiet_clinic("");
    w.configure("worker.grace = '2 Days'");
    w.run(&["check"]).ok();
    w.configure("worker.grace = 30");
    w.run(&["check"]).exits(1).says("worker.grace").says("a unit");
}
