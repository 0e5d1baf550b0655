//! The SQL that the clinic's policy compiles to, so that each change to it is seen in review.
//!
//! `INSTA_UPDATE=always cargo test --test it statements` accepts a change.

use crate::support::World;
use crate::support::clinic::NORTH;

#[test]
fn the_clinics_split_runs_these_statements() {
    let w = World::clinic();
    let mut sql = w.run(&["plan", NORTH.0, "--sql"]).ok().stdout;
    for oid in w.rows("SELECT oid FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'") {
        sql = sql.replace(&format!("\"oid\":{oid},"), "\"oid\":OID,");
    }
    insta::assert_snapshot!("clinic", sql);
}
