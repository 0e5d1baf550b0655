//! What a database's own defaults must not do to offboard: its settings, its publications and its default privileges.

use crate::story_variants::tell;
use crate::support::clinic::{DATA, NORTH, POLICY, SCHEMA, SOUTH};
use crate::support::{Output, Session, World, install_as_owner, private_cluster, shared_cluster};

fn unmigrated_clinic(more: &str) -> World {
    let w = World::unmigrated(&format!("{SCHEMA}{DATA}{more}"), POLICY);
    w.put_clinic_files();
    w
}

#[test]
fn the_readmes_steps_work_for_an_owner_who_is_no_superuser() {
    install_as_owner(shared_cluster());
}

#[test]
fn no_setting_of_the_database_changes_a_result_or_weakens_a_commit() {
    let w = unmigrated_clinic(
        "CREATE FUNCTION insist() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
             ASSERT current_setting('synchronous_commit') = current_setting('test.commit');
             ASSERT current_setting('idle_in_transaction_session_timeout') = '0' AND current_setting('statement_timeout') = '0';
             ASSERT current_setting('session_replication_role') = 'origin' AND current_setting('gin_fuzzy_search_limit') = '0';
             RAISE LOG 'insisted in %', current_database();
         END $$;
         CREATE FUNCTION on_write() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.insist(); RETURN NULL; END';
         CREATE FUNCTION on_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.insist(); END';
         CREATE TRIGGER insist AFTER UPDATE ON clinics EXECUTE FUNCTION on_write(); ALTER TABLE clinics ENABLE ALWAYS TRIGGER insist;",
    );
    let set = |settings: &[&str]| {
        settings.iter().for_each(|setting| w.sql(&format!("ALTER DATABASE {} SET {setting}", w.database)))
    };
    w.sql("SET session_replication_role = replica; CREATE EVENT TRIGGER insist ON ddl_command_end EXECUTE FUNCTION on_ddl(); RESET session_replication_role");
    set(&[
        "synchronous_commit = off",
        "test.commit = 'on'",
        "idle_in_transaction_session_timeout = '1min'",
        "statement_timeout = '1min'",
    ]);
    set(&[
        "session_replication_role = replica",
        "gin_fuzzy_search_limit = 1",
        "array_nulls = off",
        "exit_on_error = on",
    ]);
    set(&[
        "standard_conforming_strings = off",
        "quote_all_identifiers = on",
        "transform_null_equals = on",
        "xmloption = document",
    ]);
    // Other tests' databases write to this log in their own encodings.
    let log = || String::from_utf8_lossy(&std::fs::read(w.cluster.log()).unwrap()).into_owned();
    let insisted = || log().matches(&format!("insisted in {}", w.database)).count();

    w.run(&["migrate"]).ok();
    assert!(insisted() > 0);
    w.split(NORTH);
    w.cleanup();
    assert_eq!((w.ids("pets"), w.blocks().len()), (vec![1, 2, 5, 6], 4));
    w.run(&["blocks", "restore", "pets", "3", "--to", SOUTH.0, "--reason", "asked"]).ok();
    assert_eq!(w.rows("SELECT owner_id FROM pets WHERE id = 3"), ["NULL"]);

    set(&["synchronous_commit = remote_apply", "test.commit = 'remote_apply'"]);
    let before = insisted();
    w.run(&["disable", SOUTH.0, "--reason", "unpaid"]).ok();
    assert!(insisted() > before);
}

#[test]
fn a_publication_for_all_tables_stops_nothing() {
    let cluster = private_cluster(&["wal_level = logical"]);
    let w = World::unmigrated_on(cluster, &format!("{SCHEMA}{DATA}CREATE PUBLICATION feed FOR ALL TABLES"), POLICY);
    w.put_clinic_files();
    w.run(&["migrate"]).ok();
    let tables =
        w.rows("SELECT oid::regclass FROM pg_class WHERE relnamespace = 'offboard'::regnamespace AND relkind = 'r'");
    assert!(tables.contains(&"offboard.vault".to_owned()));
    for table in tables.iter().filter(|table| *table != "offboard.audit_log") {
        w.sql(&format!("DELETE FROM {table} WHERE false"));
    }
    tell(&w, "pets");
}

#[test]
fn default_privileges_give_the_application_nothing_but_its_grant() {
    let w = unmigrated_clinic("");
    let [(app, url), (analyst, _), (backup, _)] = ["app", "analyst", "backup"].map(|stem| w.create_role(stem));
    for kind in ["TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"] {
        w.sql(&format!("ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {app}, {analyst}, PUBLIC"));
    }
    let reach = |role: &str| {
        w.rows(&format!(
            "SELECT relname || ' ' || privilege FROM pg_class, unnest('{{SELECT,INSERT,UPDATE,DELETE,TRUNCATE,TRIGGER}}'::text[]) privilege
             WHERE relnamespace = 'offboard'::regnamespace AND relkind <> 'i' AND has_table_privilege('{role}', oid, privilege)
             UNION ALL SELECT 'schema' WHERE has_schema_privilege('{role}', 'offboard', 'CREATE') ORDER BY 1"
        ))
    };
    let granted = vec!["decommission_requests SELECT".to_owned(), "erasure_requests SELECT".to_owned()];
    w.run(&["migrate", "--grant", &app]).ok();
    assert_eq!((reach(&app), reach(&analyst)), (granted.clone(), vec![]));

    // As an earlier release left it, with defaults that have since been withdrawn.
    w.sql(&format!(
        "GRANT ALL ON ALL TABLES IN SCHEMA offboard TO {app}, {analyst}; GRANT SELECT ON offboard.vault TO {backup};
         ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM {app}"
    ));
    w.run(&["migrate"]).ok();
    assert_eq!(
        [&app, &analyst, &backup].map(|role| reach(role).join(", ")),
        [granted.join(", ").as_str(), "", "vault SELECT"]
    );
    Session::open(&url)
        .sql("INSERT INTO offboard.decommission_requests (tenant_id, tenant_name, display_name) VALUES ('1', '', '')");
}

#[test]
fn a_rotated_password_needs_no_restart() {
    let w = World::clinic();
    let (role, _) = w.create_role("rotating");
    w.sql(&format!("ALTER ROLE {role} SUPERUSER PASSWORD 'first'"));
    w.write("password", "first");
    let url = format!("postgres://{role}@127.0.0.1:{}/{}", w.cluster.port(), w.database);
    w.configure(&format!("database = {{ url = '{url}', password_file = 'password' }}"));
    let daemon = w.daemon();
    daemon.wait_for_log("ready");

    w.write("password", "second");
    w.sql(&format!("ALTER ROLE {role} PASSWORD 'second'"));
    w.sql(&format!("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = '{role}'"));
    w.wait_for_state(w.request(NORTH), "done");
    daemon.terminate().ok().never_says("password=");
}

#[test]
fn a_day_will_do_for_a_time_and_a_name_in_another_unicode_form_is_told_so() {
    let w = World::clinic();
    w.sql("UPDATE clinics SET trade_name = 'Clínica Peña' WHERE slug = 'north'; ALTER TABLE breeds ADD año int");
    let request = |name: &str, day: &str| {
        Output::of(
            w.command(&["request", "--id", NORTH.0, "--name", NORTH.1, "--display-name", name])
                .args(["--not-before", day]),
        )
    };
    request("Clínica Peña", "01/02/2040").exits(2).says("year first");
    request("Cli\u{301}nica Pen\u{303}a", "2040-02-01").exits(1).says("another Unicode form");
    request("Clinica Pena", "2040-02-01").exits(1).never_says("Unicode");
    request("Clínica Peña", "2040-02-01").ok();
    w.run(&["status", "3"]).says("2040-02-01 00:00 UTC");
    w.run(&["audit", "--since", "1 Feb 2020 09:00"]).ok().says("request.created");
    w.run(&["blocks", "list", "--expires-before", "2040/2/1"]).ok();

    w.edit_policy("reason = ", "unlinked = ['an\u{303}o']\nreason = ");
    w.run(&["check"]).exits(1).says("another Unicode form");
}

/// As it is for a role named `offboard`, whose own schema comes first.
#[test]
fn offboards_tables_hide_none_of_the_applications_from_a_trigger_or_the_policy() {
    let w = World::clinic();
    w.sql(&format!(
        "CREATE TABLE blocks (id int PRIMARY KEY); INSERT INTO blocks VALUES (1), (2);
         CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM blocks WHERE id = 1; RETURN NULL; END';
         CREATE TRIGGER tidy AFTER DELETE ON appointments EXECUTE FUNCTION tidy();
         ALTER DATABASE {} SET search_path = offboard, public",
        w.database
    ));
    w.set_policy(&format!("{POLICY}\n[[rule]]\ntable = 'blocks'\nrole = 'shared'\nreason = 'ours'"));
    w.edit_policy(r#"date = "issued_on""#, r#"date = "issued_on + (SELECT max(blocks.id) FROM blocks)""#);
    w.split(NORTH);
    assert_eq!((w.ids("public.blocks"), w.blocks().len()), (vec![2], 5));
}

/// The schema of a role named `offboard` joins its path as soon as it is made, and has an `audit_log` too.
#[test]
fn migrate_leaves_an_event_trigger_the_applications_path() {
    for path in ["public", "offboard, public"] {
        let w = World::unmigrated(
            "CREATE TABLE audit_log (tag text);
             CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO audit_log (tag) VALUES (tg_tag); END';
             CREATE EVENT TRIGGER log_ddl ON ddl_command_end EXECUTE FUNCTION log_ddl()",
            "",
        );
        w.sql(&format!("ALTER DATABASE {} SET search_path = {path}", w.database));
        w.run(&["migrate"]).ok();
        assert!(w.count("public.audit_log WHERE tag = 'CREATE TABLE'") > 0);
        let outside = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace";
        assert_eq!(w.rows(outside), ["audit_log"]);
    }
}

#[test]
fn a_trigger_that_runs_as_its_owner_keeps_its_path_under_a_role_named_offboard() {
    let w = World::clinic_on(private_cluster(&[]));
    w.sql(&format!(
        r#"CREATE ROLE offboard LOGIN PASSWORD 'secret'; CREATE ROLE app; CREATE SCHEMA app AUTHORIZATION app;
           CREATE SCHEMA "Tools, etc" AUTHORIZATION app; GRANT USAGE ON SCHEMA offboard TO offboard;
           GRANT ALL ON ALL TABLES IN SCHEMA public, offboard TO offboard; GRANT ALL ON ALL SEQUENCES IN SCHEMA offboard TO offboard;
           CREATE FUNCTION app.own() RETURNS int LANGUAGE sql RETURN 1;
           CREATE FUNCTION "Tools, etc".tool() RETURNS int LANGUAGE sql RETURN 1;
           CREATE FUNCTION as_owner() RETURNS trigger SECURITY DEFINER LANGUAGE plpgsql AS 'BEGIN PERFORM own(), tool(); RETURN NULL; END';
           CREATE FUNCTION as_caller() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ASSERT to_regclass('blocks') IS NULL; RETURN NULL; END $$;
           ALTER FUNCTION as_owner OWNER TO app;
           CREATE TRIGGER as_owner AFTER DELETE ON appointments EXECUTE FUNCTION as_owner();
           CREATE TRIGGER as_caller AFTER DELETE ON appointments EXECUTE FUNCTION as_caller();
           ALTER DATABASE {} SET search_path = "$user", public, "Tools, etc" "#,
        w.database
    ));
    w.configure(&format!("database.url = 'postgres://offboard:secret@127.0.0.1:{}/{}'", w.cluster.port(), w.database));
    w.split(NORTH);
    assert_eq!(w.blocks().len(), 5);
}

#[test]
fn check_gives_the_grants_for_echoes_and_for_types_in_another_schema() {
    let w = World::clinic();
    let (role, url) = w.create_role("worker");
    w.sql(&format!(
        "CREATE SCHEMA kinds; CREATE TYPE kinds.mood AS ENUM ('calm'); ALTER TABLE pets ADD mood kinds.mood;
         GRANT USAGE ON SCHEMA offboard TO {role}; GRANT ALL ON ALL TABLES IN SCHEMA public, offboard TO {role};
         REVOKE DELETE ON breeds FROM {role}"
    ));
    w.edit_policy(r#"table = "breeds""#, "table = 'breeds'\nechoes = 'delete'");
    w.configure(&format!("database.url = '{url}'"));
    w.run(&["check"]).exits(1).says(r#"GRANT DELETE ON "public"."breeds""#).says("GRANT USAGE ON SCHEMA kinds");
}
