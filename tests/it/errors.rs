//! What is shown of the server's errors.

use crate::shapes::shape::{ACME, rule, with_orgs};

#[test]
fn a_trigger_s_message_is_not_shown_whatever_it_passes_for() {
    for statement in [
        "RAISE insufficient_privilege USING MESSAGE = 'permission denied for ' || OLD.body",
        "RAISE object_not_in_prerequisite_state USING MESSAGE = OLD.body",
        "RAISE query_canceled USING MESSAGE = OLD.body",
        "RAISE check_violation USING MESSAGE = OLD.body, CONSTRAINT = 'guard'",
        "EXECUTE 'SELECT ' || OLD.body",
    ] {
        let w = with_orgs(
            &format!(
                "CREATE TABLE notes (id int PRIMARY KEY, org_id int, body text); INSERT INTO notes VALUES (1, 1, 'diagnosis'), (2, 2, '');
                 CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN {statement}; END$$;
                 CREATE TRIGGER guard BEFORE DELETE ON notes FOR EACH ROW EXECUTE FUNCTION guard()"
            ),
            &rule("notes", "owned", ""),
        );
        let request = w.request(ACME);
        w.run(&["run", "--once"]).says("SQLSTATE").never_says("diagnosis");
        assert!(w.error(request).contains("see the PostgreSQL log"), "{}", w.error(request));
        assert!(!w.snapshot().without(&["public.notes"]).contains("diagnosis"), "{statement}");
        assert_eq!(w.ids("notes"), [1, 2]);
    }
}

#[test]
fn what_a_trigger_lacks_is_named() {
    for (lacking, name) in [("current_setting('app.user_id')", "app.user_id"), ("new_id(OLD.id)", "new_id(integer)")] {
        let w = with_orgs(
            &format!(
                "ALTER TABLE orgs ADD off boolean NOT NULL DEFAULT false; CREATE TABLE notes (id int PRIMARY KEY, org_id int);
                 CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN PERFORM {lacking}; RETURN NEW; END$$;
                 CREATE TRIGGER audit BEFORE UPDATE ON orgs FOR EACH ROW EXECUTE FUNCTION audit()"
            ),
            &format!("disabled = {{ column = 'off', yes = 'true', no = 'false' }}{}", rule("notes", "owned", "")),
        );
        w.request(ACME);
        w.run(&["run", "--once"]).says("cannot disable the tenant in `orgs`").says(name);
    }
}
