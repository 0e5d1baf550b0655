//! What `init` and `check` learn from a sample of the rows.

mod accounts;
mod columns;
mod draft;
mod frameworks;
mod histories;
mod last_resorts;
mod links;
mod people;
mod proofs;
mod screen;
mod sessions;
mod siblings;
mod slips;
mod unusual;
mod update;

use itertools::Itertools;

use super::init::{answered, rule};
use crate::support::{Tenant, World};

const ORGS: &str = "CREATE TABLE org (id int PRIMARY KEY, slug text NOT NULL UNIQUE);
    INSERT INTO org VALUES (1, 'one'), (2, 'two');";
const FAIRS: &str = "CREATE TABLE fair (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org);
    INSERT INTO fair VALUES (10, 1), (20, 2);";
const DOCS: &str = "CREATE TABLE doc (id uuid PRIMARY KEY, org_id int NOT NULL REFERENCES org);
    INSERT INTO doc SELECT md5('doc' || id)::uuid, id FROM org;";
/// One person for each tenant.
const PEOPLE: &str = "CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL UNIQUE);
    CREATE TABLE memberships (org_id int REFERENCES org, user_id int REFERENCES users, PRIMARY KEY (org_id, user_id));
    INSERT INTO users VALUES (1, 'first@one.example'), (2, 'second@two.example');
    INSERT INTO memberships VALUES (1, 1), (2, 2);";
const TENANT: &str = "[tenant]\ntable = 'org'\ncolumn = 'org_id'\nname = 'slug'\ndisplay_name = 'slug'\n";
const ONE: Tenant = Tenant("1", "one", "one");

fn world(schema: &[&str], rules: &[&str]) -> World {
    World::new(&format!("{ORGS}{}", schema.concat()), &format!("{TENANT}{}", rules.concat()))
}

fn ruled(table: &str, role: &str, more: &str) -> String {
    let reason = if role == "shared" { "reason = 'everyone uses it'\n" } else { "" };
    format!("[[rule]]\ntable = '{table}'\nrole = '{role}'\n{reason}{more}\n")
}

impl World {
    /// Takes the draft as a user in a hurry does, with yes to every question, and returns it as it was.
    #[track_caller]
    fn accept_draft(&self) -> String {
        let draft = self.run(&["init", "--tenant-table", "org"]).ok().stdout;
        self.set_policy(&answered(&draft));
        assert_eq!(self.errors(), "", "{draft}");
        draft
    }

    /// The codes of `check`'s errors.
    fn errors(&self) -> String {
        let errors = self.diagnostics(&[]).into_iter().filter(|found| found["severity"] == "error");
        errors.map(|error| error["code"].as_str().unwrap().to_owned()).join(" ")
    }

    /// The lines of TOML in the help of `check`'s one error.
    #[track_caller]
    fn lines_to_paste(&self, code: &str) -> String {
        assert_eq!(self.errors(), code, "{}", self.run(&["check"]).text());
        let help = self.diagnostics(&[])[0]["help"].as_str().unwrap().to_owned();
        help.lines().filter(|line| line.parse::<toml::Table>().is_ok()).map(|line| format!("{line}\n")).collect()
    }
}
