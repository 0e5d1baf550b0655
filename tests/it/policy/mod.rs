//! The policy and its tools: `init`, `check`, `graph`, and the pages that describe them.

mod discovery;
mod docs;
mod graph;
mod init;
mod mistakes;
mod misuse;
mod reads;
mod recipes;
mod report;
mod schema;
mod server;
mod spellings;
mod warnings;

use serde_json::Value;

use crate::support::{World, clinic};

/// The clinic with no rows, and with the indexes that leave `check` nothing to say.
fn quiet_clinic(more: &str) -> World {
    let indexes =
        "CREATE INDEX ON users (avatar_key); CREATE INDEX ON pets (photo_key); CREATE INDEX ON invoices (pdf_key);";
    World::unmigrated(&format!("{}{indexes}{more}", clinic::SCHEMA), clinic::POLICY)
}

impl World {
    fn add_to_policy(&self, text: &str) {
        self.set_policy(&format!("{}\n{text}\n", self.read("policy.toml")));
    }

    fn diagnostics(&self, flags: &[&str]) -> Vec<Value> {
        self.run(&[&["check", "--json"], flags].concat()).json()["diagnostics"].as_array().unwrap().clone()
    }

    /// Asserts all that `check` finds, in order: the code, a part of the line that it points at (empty for no
    /// line), and a part of its message or help.
    #[track_caller]
    fn finds(&self, expected: &[(&str, &str, &str)]) {
        let (found, policy) = (self.diagnostics(&[]), self.read("policy.toml"));
        let fits = |(diagnostic, (code, on_line, words)): (&Value, &(&str, &str, &str))| {
            let line = diagnostic["line"].as_u64().map(|line| policy.lines().nth(line as usize - 1).unwrap());
            let text = format!("{} {}", diagnostic["message"].as_str().unwrap(), diagnostic["help"].as_str().unwrap());
            diagnostic["code"] == *code
                && line.map_or(on_line.is_empty(), |line| !on_line.is_empty() && line.contains(on_line))
                && text.contains(words)
        };
        assert!(
            found.len() == expected.len() && found.iter().zip(expected).all(fits),
            "{}",
            self.run(&["check"]).text()
        );
    }

    /// Runs the statements that `check` gives as its help.
    pub fn follow_help(&self) {
        for diagnostic in self.diagnostics(&[]) {
            self.sql(diagnostic["help"].as_str().unwrap().lines().last().unwrap());
        }
    }
}
