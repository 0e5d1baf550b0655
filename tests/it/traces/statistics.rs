//! Deleted values in `pg_stats`.

use crate::shapes::{ACME, rule, with_orgs};
use crate::support::World;

/// Autovacuum would analyse it by itself.
fn hits(tenants: u32) -> World {
    let schema = format!(
        "CREATE TABLE hits (org_id int, email text) WITH (autovacuum_enabled = false);
         INSERT INTO hits SELECT n % {tenants} + 1, 'person' || n % {tenants} + 1 FROM generate_series(1, 80) n; ANALYZE hits"
    );
    let w = with_orgs(&schema, &rule("hits", "owned", ""));
    w.split(ACME);
    w
}

fn common_values(w: &World) -> String {
    w.value("SELECT most_common_vals::text FROM pg_stats WHERE tablename = 'hits' AND attname = 'email'")
}

/// PostgreSQL 14 takes up to half a second to show that a table has been analysed.
fn wait_until_it_counts_as_analysed(w: &World) {
    let since_the_split = "SELECT last_analyze > swept_at FROM pg_stat_user_tables, offboard.decommission_requests WHERE relname = 'hits'";
    w.wait_for_rows(since_the_split, &["true"]);
}

#[test]
fn the_cleanup_analyses_a_table_that_has_lost_rows() {
    let w = hits(2);
    w.run(&["verify", "1"]).ok().says("the next cleanup analyses");
    w.cleanup();
    assert_eq!(common_values(&w), "{person2}");
    wait_until_it_counts_as_analysed(&w);
    w.run(&["verify", "1"]).ok().says("Nothing remains");
}

#[test]
fn verify_says_so_if_the_role_cannot_until_the_owner_has() {
    let w = hits(2);
    let (role, url) = w.create_role("worker");
    w.sql(&format!(
        "GRANT USAGE ON SCHEMA offboard TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA offboard TO {role};
         GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role};
         GRANT ALL ON ALL SEQUENCES IN SCHEMA offboard TO {role}"
    ));
    w.configure(&format!("database.url = '{url}'"));
    w.cleanup();
    assert!(common_values(&w).contains("person1"));
    w.run(&["verify", "1"]).ok().says("cannot analyse").says(r#"ANALYZE "public"."hits""#);
    w.sql("ANALYZE hits");
    wait_until_it_counts_as_analysed(&w);
    w.run(&["verify", "1"]).ok().says("Nothing remains");
}

#[test]
fn and_if_the_table_is_empty_so_that_postgresql_keeps_what_it_had() {
    let w = hits(1);
    w.cleanup();
    assert_eq!(common_values(&w), "{person1}");
    wait_until_it_counts_as_analysed(&w);
    w.run(&["verify", "1"]).ok().says("only once the table has a row");
    w.sql("INSERT INTO hits VALUES (2, 'person2'), (2, 'person2')");
    w.cleanup();
    assert_eq!(common_values(&w), "{person2}");
}
