//! `person erase`.

use super::{ask, erase, garage, practice};
use crate::shapes::assert_cleanup_is_idle;
use crate::shapes::shape::{BETA, reference, rule, with_orgs};
use crate::support::clinic::NORTH;
use crate::support::{World, literal};
use crate::undo::undo;

fn survivors(w: &World) -> [Vec<i64>; 5] {
    ["users", "sessions", "pets", "fosterings", "reports"].map(|table| w.ids(table))
}

#[test]
fn they_are_anonymised_and_their_objects_are_blocked_held_or_left_with_whoever_else_has_them() {
    for chunk in [20_000, 1] {
        let w = practice();
        w.configure(&format!("worker.rows_per_transaction = {chunk}"));
        w.sql("INSERT INTO reports VALUES (4, 0, 1, '2091-01-01')");
        let others = || {
            w.rows("SELECT u::text FROM users u WHERE id > 1 UNION ALL SELECT p::text FROM pets p WHERE id IN (2, 3, 4, 6, 7) ORDER BY 1")
        };
        let (before, planned) = (others(), w.run_json(&["plan", "--person", "users", "1"]));
        let receipt = w.receipt(erase(&w, 1));

        assert_eq!(survivors(&w), [vec![1, 2, 3, 4, 5], vec![2], vec![2, 3, 4, 6, 7], vec![3], vec![2, 3]]);
        assert_eq!((others(), w.blocks()), (before, ["bills 1", "pets 1", "pets 5"].map(String::from).to_vec()));
        assert_eq!(
            w.rows("SELECT email LIKE '%@%', kind, password_hash, photo, active FROM users WHERE id = 1"),
            ["false|client|NULL|NULL|false"]
        );
        assert_eq!(
            w.value("SELECT expires_at::date FROM offboard.blocks WHERE object_table = 'pets' AND object_key = '1'"),
            "2096-01-02"
        );
        assert_eq!(
            (w.files(), w.vault_files()),
            (
                ["pets/2", "pets/7", "users/2", "users/3", "users/4", "users/5"].map(String::from).to_vec(),
                vec!["pets/1".to_owned()]
            )
        );
        assert_eq!((&receipt["tables"]["users"], &receipt["held"]), (&planned["tables"]["users"], &planned["held"]));
        assert!(
            !w.has_anywhere("user1@") && w.count("offboard.decommission_requests WHERE confirm_hash IS NOT NULL") == 0
        );
        w.run(&["verify", "--person", "users", "1"]).ok().says("held by reports_pet_id_fkey");
        w.run(&["status"]).ok();
        assert_cleanup_is_idle(&w);
    }
}

#[test]
fn the_cleanup_takes_what_is_freed_later_and_sweeps_them_and_their_key_is_then_free() {
    let w = practice();
    erase(&w, 1);
    erase(&w, 2);
    w.sql("DELETE FROM reports WHERE id = 2; DELETE FROM pets WHERE id = 4; INSERT INTO sessions VALUES (9, 1)");
    w.cleanup();
    assert_eq!(survivors(&w), [vec![1, 2, 3, 4, 5], vec![], vec![7], vec![], vec![3]]);
    w.lapse_all();
    w.cleanup();
    assert_eq!((w.ids("users"), w.blocks(), w.vault_files()), (vec![3, 4, 5], vec![], vec![]));
    w.run(&["verify", "--person", "users", "1"]).ok().says("Nothing remains");

    w.sql("INSERT INTO users VALUES (1, 0, 'client', 'new@x.example'); INSERT INTO sessions VALUES (1, 1); INSERT INTO pets VALUES (1, 0, 1)");
    assert_cleanup_is_idle(&w);
}

#[test]
fn anyone_else_is_rejected_with_the_cause_and_nothing_is_touched() {
    let w = practice();
    erase(&w, 3);
    let before = w.app_snapshot();
    let wrong = [
        (["users", "9", "email", "user9@x.example"], "unknown key"),
        (["users", "1' OR true --", "email", "user1@x.example"], "unknown key"),
        (["users", "1", "email", "User1@x.example"], "differs from the person's `email`"),
        (["users", "1", "id", "1"], "other than its key"),
        (["users", "1", "mail", "user1@x.example"], "must name a column"),
        (["users", "4", "email", "user4@x.example"], "the tenant's decision"),
        (["users", "5", "email", "user5@x.example"], "is staff"),
        (["users", "3", "kind", "client"], "already been anonymised"),
        (["pets", "1", "photo", "pets/1"], "no `customer` rule"),
    ];
    let (role, url) = w.create_role("shop");
    w.run(&["migrate", "--grant", &role]).ok();
    let application = crate::support::Session::open(&url);
    let insert = "INSERT INTO offboard.erasure_requests (table_name, key, confirm_column, confirm_value)";
    let requests = wrong.map(|(values, _)| {
        application.value(&format!("{insert} VALUES ({}) RETURNING id", values.map(literal).join(", ")))
    });
    w.run_once();
    for (request, (_, why)) in requests.iter().zip(wrong) {
        let ended =
            application.value(&format!("SELECT state, error FROM offboard.erasure_requests WHERE id = {request}"));
        assert!(ended.starts_with("rejected|") && ended.contains(why) && !ended.contains("@x"), "{why}: {ended}");
    }
    w.app_snapshot().assert_same(&before);
    w.run(&["person", "erase", "users", "4", "--confirm", "email=user4@x.example", "--reason", "asked"])
        .exits(1)
        .says("tenant's decision");
}

#[test]
fn a_column_with_no_blank_is_named_and_a_second_request_for_one_person_is_rejected() {
    let w = practice();
    w.sql("ALTER TABLE users ADD age int NOT NULL DEFAULT 0");
    w.edit_policy("keep = 'kind'", "keep = ['kind', 'age']");
    w.run(&["person", "erase", "users", "1", "--confirm", "kind=client", "--reason", "asked"])
        .exits(1)
        .says("`users.age` cannot be wiped");
    w.run_once();
    w.sql("ALTER TABLE users DROP age");
    w.edit_policy("keep = ['kind', 'age']", "keep = 'kind'");
    w.configure("worker.grace = '1 day'");
    let first = ask(&w, 1);
    w.run_once();
    w.run(&["person", "erase", "users", "01", "--confirm", "kind=client", "--reason", "asked"])
        .exits(1)
        .says(&format!("by request {first}"));
    assert_eq!((w.ids("sessions"), w.count("users WHERE email = 'user1@x.example'")), (vec![2], 1));
    w.run(&["cancel", &first.to_string()]).ok();
}

#[test]
fn a_hold_on_their_block_keeps_that_alone_and_one_on_the_system_tenant_and_the_brake_keep_them_waiting() {
    let w = practice();
    w.run(&["hold", "add", "bills", "1", "--reason", "a lawsuit"]).ok();
    erase(&w, 1);
    w.lapse_all();
    w.cleanup();
    assert_eq!((w.blocks(), w.count("users WHERE email = 'user1@x.example'")), (vec!["bills 1".to_owned()], 0));

    w.configure("worker.max_per_hour = 2");
    let request = ask(&w, 3);
    w.run_once();
    assert!(w.error(request).contains("the brake"), "{}", w.error(request));
    w.run(&["approve", "--yes"]).ok();
    w.run(&["hold", "add", "--tenant", "0", "--reason", "a lawsuit"]).ok();
    w.run_once();
    assert!(w.error(request).contains("legal hold"), "{}", w.error(request));
    assert_eq!(w.count("users WHERE email = 'user3@x.example'"), 1);
}

#[test]
fn a_live_tenants_row_that_names_them_is_a_doubt_and_a_leftover_address_is_a_trace() {
    let w = practice();
    w.sql("INSERT INTO bills VALUES (2, 2, 3); CREATE TABLE mail (line text); INSERT INTO mail VALUES ('to <User3@x.example>'), ('to user2@x.example')");
    w.set_policy(&(w.read("policy.toml") + &crate::shapes::shape::rule("mail", "shared", "reason = 'ours'")));
    w.run(&["plan", "--person", "users", "3", "--rehearse"]).exits(1).says("doubt[crosses]").says("mail");
    let request = ask(&w, 3);
    w.run_once();
    assert!(w.error(request).contains("`client_id`"), "{}", w.error(request));
    w.run(&["approve", "--yes"]).ok();
    w.run_once();
    w.run(&["verify", "--person", "users", "3"]).exits(1).says("mail").never_says("user3@");
    w.sql("DELETE FROM mail WHERE line ~ 'User3'");
    w.run(&["verify", "--person", "users", "3"]).ok();
}

#[test]
fn an_undo_lists_the_conflicts_of_their_own_row() {
    let w = practice();
    w.configure("worker.undo = '7 days'");
    let (address, request) = (w.value("SELECT email FROM users WHERE id = 1"), erase(&w, 1).to_string());
    let undo = || w.run(&["undo", &request, "--reason", "the wrong person"]);
    w.sql(&format!("UPDATE users SET email = '{address}' WHERE id = 2"));
    undo().exits(1).says("users_email_key").says("Nothing was changed");
    w.sql("UPDATE users SET email = 'new' || id WHERE id < 3");
    let item = format!("tenant:{}", w.value("SELECT tenant_id FROM offboard.tombstones WHERE tenant_id <> '1'"));
    undo().exits(1).says(&format!("`offboard approve {item}`"));
    w.run(&["approve", &item, "--yes"]).ok();
    undo().ok();
    assert_eq!(w.rows("SELECT email FROM users WHERE id < 3 ORDER BY id"), [address, "new2".into()]);
}

#[test]
fn it_can_be_undone_and_an_undo_of_their_tenant_does_not_bring_them_back() {
    let w = World::clinic();
    w.configure("worker.undo = '7 days'");
    let tenant = w.split(NORTH).to_string();
    let (before, files) = (w.app_snapshot().without(&["public.sessions"]), w.files());
    let erase = || {
        let request = w.run_json(&[
            "person",
            "erase",
            "users",
            "15",
            "--confirm",
            "email=user15@example.com",
            "--reason",
            "asked",
        ]);
        w.run_once();
        assert_eq!(
            (w.state(request["id"].as_i64().unwrap()), w.count("users WHERE email = 'user15@example.com'")),
            ("done".into(), 0)
        );
        request["id"].to_string()
    };
    w.run(&["undo", &erase(), "--reason", "the wrong person"]).ok();
    w.run_once();
    w.app_snapshot().without(&["public.sessions"]).assert_same(&before);
    assert_eq!(w.files(), files);

    let request = erase();
    w.run(&["certificate", &request, "--to", "proof"]).ok();
    assert!(!w.read("proof/certificate.json").contains("user15@"));
    w.run(&["undo", &tenant, "--reason", "the wrong tenant", "--skip-conflicts"]).ok();
    w.run_once();
    w.cleanup();
    assert_eq!((w.count("users WHERE email = 'user15@example.com'"), w.count("pets WHERE owner_id = 15")), (0, 0));
    assert_eq!(w.count(&format!("users WHERE id = 15 AND clinic_id = '{}'", NORTH.0)), 0);
}

#[test]
fn it_is_repeated_after_a_backup_is_restored_unless_the_key_is_then_someone_elses() {
    let w = practice();
    let backup = w.dump();
    erase(&w, 1);
    erase(&w, 3);
    w.load(&backup);
    w.sql("UPDATE users SET email = 'new@x.example' WHERE id = 3");
    w.replay().says("Do not repeat request 3 (person users 3)");
    assert_eq!(w.rows("SELECT state FROM offboard.erasure_requests ORDER BY id"), ["done", "rejected"]);
    assert_eq!((w.ids("users WHERE email LIKE '%@%'"), w.ids("pets")), (vec![2, 3, 4, 5], vec![2, 3, 4, 6, 7]));

    // It was the same person after all, whose blocked file is in the vault already.
    w.sql("UPDATE users SET email = 'user3@x.example' WHERE id = 3");
    w.finish_past_doubts(ask(&w, 3));
    assert_eq!((w.ids("pets"), w.count("offboard.blocked_files WHERE NOT uncopied")), (vec![2, 3, 4, 6], 2));
    w.run(&["blocks", "check"]).ok();
}

#[test]
fn a_replay_repeats_it_after_the_departure_that_brought_them_to_the_system_tenant() {
    let w = World::clinic();
    let backup = w.dump();
    w.split(NORTH);
    w.run(&["person", "erase", "users", "15", "--confirm", "email=user15@example.com", "--reason", "asked"]).ok();
    w.run_once();
    w.load(&backup);
    w.replay();
    assert_eq!(
        (w.state(1), w.state(2), w.count("users WHERE email = 'user15@example.com'")),
        ("done".into(), "done".into(), 0)
    );
}

#[test]
fn an_account_that_is_written_to_afterwards_is_wiped_again_on_an_operators_word() {
    let w = practice();
    let leaver = w.value(&format!("SELECT tenant_id FROM offboard.decommission_requests WHERE id = {}", erase(&w, 1)));
    w.sql("UPDATE users SET email = 'user1@x.example' WHERE id = 1");
    w.run(&["status"]).says(&format!("approve tenant:{leaver}"));
    w.run(&["approve", &format!("tenant:{leaver}"), "--yes"]).ok();
    assert_eq!(w.ids("users WHERE email LIKE '%@%'"), [2, 3, 4, 5]);
}

#[test]
fn status_and_the_console_name_the_person_and_forget_a_rejection_that_was_put_right() {
    let w = practice();
    w.sql("INSERT INTO offboard.erasure_requests (table_name, key, confirm_column, confirm_value) VALUES ('users', '1', 'email', 'x')");
    w.run_once();
    w.run(&["status"]).says("request 2, person users 1: rejected: the confirmation differs");
    assert_eq!((erase(&w, 1), w.problems()), (3, String::new()));
    let api = w.api();
    api.get("/requests?q=users+1").says("<bdi>person users 1</bdi>").says("/requests/3").never_says("person:");
    api.get("/requests/2").says("Erasure request").never_says("Decommission");
}

#[test]
fn the_api_queues_one_and_stores_none_that_it_refuses() {
    let w = practice();
    let api = w.api();
    let post = |key: u32, email: &str| {
        let body = serde_json::json!({ "table": "users", "key": key, "confirmColumn": "email", "confirmValue": email });
        api.send(api.prepare("POST", "/api/erasures").bearer_auth(&api.key).json(&body))
    };
    post(3, "user2@x.example").is(400).never_says("user3@");
    post(4, "user4@x.example").is(409);
    post(9, "user9@x.example").is(404);
    assert_eq!(w.count("offboard.erasure_requests"), 0);
    w.wait_for_state(post(3, "user3@x.example").is(202).json()["requestId"].as_i64().unwrap(), "done");
    assert_eq!(
        (w.ids("users"), w.value("SELECT api_key FROM offboard.erasure_requests")),
        (vec![1, 2, 3, 4, 5], "tests".into())
    );
    assert_eq!(w.ids("users WHERE email LIKE '%@%'"), [1, 2, 4, 5]);
    assert_eq!(api.get("/api/tenant").is(200).json()["tenants"].as_array().unwrap().len(), 3);
}

#[test]
fn the_tenant_whose_record_held_their_object_can_leave_and_their_certificate_has_the_blocks_that_name_them() {
    let w = practice();
    let request = erase(&w, 1).to_string();
    w.run(&["certificate", &request, "--to", "proof"]).ok();
    let proof: serde_json::Value = serde_json::from_str(&w.read("proof/certificate.json")).unwrap();
    assert_eq!(
        proof["kept"].as_array().unwrap().iter().map(|kept| &kept["table"]).collect::<Vec<_>>(),
        ["bills", "pets"]
    );

    w.split(BETA);
    w.cleanup();
    assert_eq!(survivors(&w)[2..], [vec![2, 6, 7], vec![3], vec![3]]);
    // Pet 3's retention had lapsed.
    assert_eq!(w.blocks(), ["bills 1", "pets 1", "pets 4", "pets 5"]);
    assert_cleanup_is_idle(&w);
}

#[test]
fn an_object_that_they_claim_by_a_column_of_its_own_is_blocked() {
    let w = garage();
    erase(&w, 1);
    assert_eq!(
        (w.ids("cars"), w.blocks()),
        (vec![3], ["addresses 1", "addresses 2", "cars 1", "cars 2"].map(String::from).to_vec())
    );
}

#[test]
fn an_undo_lists_their_object_that_a_later_leaver_has_blocked() {
    let w = with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, kind text, email text);
         CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs, owner_id int REFERENCES users);
         CREATE TABLE reports (id int PRIMARY KEY, org_id int REFERENCES orgs, pet_id int NOT NULL REFERENCES pets);
         INSERT INTO users VALUES (1, 0, 'client', 'user1@x.example');
         INSERT INTO pets VALUES (1, 0, 1); INSERT INTO reports VALUES (1, 2, 1)",
        &[
            rule("users", "customer", "where = \"kind = 'client'\"; keep = 'kind'"),
            rule("users", "staff", ""),
            rule("pets", "object", "owner = 'owner_id'; retain = '5 years'"),
            rule("reports", "record", "object = 'pet_id'"),
        ]
        .concat(),
    );
    w.configure("worker.undo = '7 days'");
    let (before, erasure, departure) = (w.app_snapshot(), erase(&w, 1), w.split(BETA));
    assert_eq!(w.blocks(), ["pets 1"]);
    undo(&w, erasure).exits(1).says("undo that tenant's request first");
    undo(&w, departure).ok();
    undo(&w, erasure).ok();
    w.app_snapshot().assert_same(&before);
}

#[test]
fn verify_and_the_certificate_tell_of_an_earlier_archive_that_may_have_them() {
    let w = World::clinic();
    w.configure("export.store = 'default'");
    w.split(NORTH);
    w.run(&["person", "erase", "users", "15", "--confirm", "email=user15@example.com", "--reason", "asked"]).ok();
    w.run_once();
    w.run(&["verify", "--person", "users", "15"]).ok().says("a tenant's export, which may include them");
    w.run(&["certificate", "2", "--to", "proof"]).ok();
    assert!(w.read("proof/certificate.html").contains("which may include them"));
}

/// Nothing keeps `kind` from being wiped, and the system tenant has a row of its own that refers to user 1.
fn shop() -> World {
    let w = with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, kind text NOT NULL, email text, friend text);
         CREATE TABLE mails (id int PRIMARY KEY, org_id int REFERENCES orgs, user_id int REFERENCES users, sent_to text);
         INSERT INTO users VALUES (1, 0, 'client', 'user1@x.example', NULL), (2, 0, 'client', 'user2@x.example', 'see user1@x.example'),
             (3, 2, 'vet', 'user3@x.example', NULL);
         INSERT INTO mails VALUES (1, 0, 1, 'user1@x.example'), (2, 3, NULL, 'user1@x.example')",
        &[rule("users", "customer", "where = \"kind = 'client'\""), rule("users", "staff", ""), rule("mails", "owned", "")].concat(),
    );
    w.finish_past_doubts(ask(&w, 1));
    w
}

#[test]
fn they_are_not_taken_for_the_system_tenants_staff_once_their_kind_is_wiped() {
    let w = shop();
    w.split(BETA);
    assert_eq!((w.ids("users"), w.ids("users WHERE kind = 'client'")), (vec![1, 2], vec![2]));
}

#[test]
fn their_address_is_a_trace_in_the_system_tenants_own_rows_and_in_nobody_elses() {
    let w = shop();
    w.run(&["verify", "--person", "users", "1"]).exits(1).says("it owes the erasure").never_says("user1@");
    w.sql("UPDATE mails SET sent_to = NULL WHERE id = 1");
    w.run(&["verify", "--person", "users", "1"]).ok().says("in the system tenant's rows").says("own mentions");
}

#[test]
fn a_second_request_is_rejected_before_the_daemon_has_seen_the_first() {
    let w = practice();
    let first = ask(&w, 1);
    w.run(&["person", "erase", "users", "1", "--confirm", "kind=client", "--reason", "asked"])
        .exits(1)
        .says(&format!("by request {first}"));
    w.run_once();
    assert_eq!(w.rows("SELECT state FROM offboard.erasure_requests ORDER BY id"), ["done", "rejected"]);
}

#[test]
fn a_replay_undoes_it_before_it_repeats_the_second() {
    let w = practice();
    w.configure("worker.undo = '7 days'");
    let first = erase(&w, 3);
    let backup = w.dump();
    w.run(&["undo", &first.to_string(), "--reason", "too early"]).ok();
    erase(&w, 3);
    w.load(&backup);
    w.replay();
    assert_eq!(w.rows("SELECT state FROM offboard.erasure_requests ORDER BY id"), ["undone", "done"]);
    assert_eq!(w.ids("users WHERE email LIKE '%@%'"), [1, 2, 4, 5]);
}

#[test]
fn an_undo_lists_the_object_that_went_with_its_other_owner_however_they_had_it() {
    let by_columns = "owner = ['owner_id', 'partner_id']";
    let by_sharing = "claimed = 'EXISTS (SELECT FROM shares WHERE pet_id = pets.id)'";
    for (claim, pet, shares) in [
        (by_columns.to_owned(), "1, 2", "(3, 3, 2)"),
        (format!("{by_columns}; detach = ['owner_id', 'partner_id']"), "1, 2", "(3, 3, 2)"),
        (by_sharing.to_owned(), "NULL, NULL", "(1, 1, 1), (2, 2, 1), (3, 3, 2)"),
    ] {
        let w = with_orgs(
            &format!(
                "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, email text);
                 CREATE TABLE pets (id int PRIMARY KEY, org_id int REFERENCES orgs, owner_id int REFERENCES users, partner_id int REFERENCES users);
                 CREATE TABLE shares (id int PRIMARY KEY, user_id int REFERENCES users, pet_id int);
                 INSERT INTO users SELECT n, 0, 'user' || n || '@x.example' FROM generate_series(1, 3) n;
                 INSERT INTO pets VALUES (1, 0, {pet}), (2, 0, 3, NULL); INSERT INTO shares VALUES {shares}"
            ),
            &[
                rule("users", "customer", ""),
                rule("pets", "object", &format!("retain = '5 years'; {claim}")),
                rule("shares", "follows", "parent = 'user_id'; crosses = 'pet_id'"),
                reference("shares(pet_id)", "pets(id)"),
            ]
            .concat(),
        );
        w.configure("worker.undo = '7 days'");
        w.configure("worker.max_per_hour = 100");
        let (before, first, second) = (w.app_snapshot(), erase(&w, 1), erase(&w, 2));
        undo(&w, first).exits(1).says("a person who has been erased since");
        undo(&w, second).ok();
        undo(&w, first).ok();
        w.app_snapshot().assert_same(&before);

        let (first, _) = (erase(&w, 1).to_string(), erase(&w, 2));
        w.run(&["undo", &first, "--reason", "a mistake", "--skip-conflicts"]).ok().says("skipped: 1 in blocks");
        assert_eq!((w.ids("users WHERE email LIKE '%@%'"), w.ids("pets")), (vec![1, 3], vec![2]));
        assert_eq!((w.blocks(), w.count("shares WHERE user_id = 2")), (vec!["pets 1".to_owned()], 0));
    }
}

const SHOPPERS: &str =
    "CREATE TABLE users (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, email text, phone text);
    INSERT INTO users VALUES (1, 0, 'user1@x.example', '+4412345678901'), (2, 0, 'user2@x.example', NULL);";

#[test]
fn they_are_logged_out_at_every_tenant_whatever_the_sessions_follow() {
    let sessions =
        "CREATE TABLE sessions (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, user_id int REFERENCES users);
        INSERT INTO sessions VALUES (1, 0, 1), (2, 2, 1), (3, 2, 2), (4, 2, NULL)";
    for parent in ["", "parent = 'user_id'"] {
        let w = with_orgs(
            &[SHOPPERS, sessions].concat(),
            &(rule("users", "customer", "") + &rule("sessions", "session", parent)),
        );
        erase(&w, 1);
        assert_eq!([w.ids("sessions"), w.ids("users")], [vec![3, 4], vec![2]]);
    }
}

#[test]
fn their_own_order_does_not_clear_their_number_elsewhere() {
    let more = "CREATE TABLE orders (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, phone text);
        CREATE TABLE texts (id int PRIMARY KEY, line text);
        INSERT INTO orders VALUES (1, 2, '+4412345678901'); INSERT INTO texts VALUES (1, 'to +4412345678901: it is on its way')";
    let rules =
        [rule("users", "customer", ""), rule("orders", "owned", ""), rule("texts", "shared", "reason = 'a log'")];
    let w = with_orgs(&[SHOPPERS, more].concat(), &rules.concat());
    erase(&w, 1);
    w.run(&["verify", "--person", "users", "1"]).exits(1).says("texts.line");
}

#[test]
fn a_trigger_may_take_them_out_of_the_system_tenants_index() {
    let index = "CREATE TABLE lookups (id int PRIMARY KEY, org_id int, words text); INSERT INTO lookups SELECT id, org_id, email FROM users;
        CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM lookups WHERE id = OLD.id; RETURN NULL; END';
        CREATE TRIGGER forgets AFTER UPDATE ON users FOR EACH ROW EXECUTE FUNCTION forget()";
    let w = with_orgs(&[SHOPPERS, index].concat(), &(rule("users", "customer", "") + &rule("lookups", "owned", "")));
    erase(&w, 1);
    assert_eq!([w.ids("lookups"), w.ids("users")], [[2], [2]]);
}
