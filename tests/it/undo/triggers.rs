//! Triggers and rules that get to a row before the split or the undo does.

use super::shapes::{orgs, round_trips};
use super::{restorable, undo, undo_skipping};
use crate::shapes::shape::ACME;

const SHOPS: &str = "CREATE TABLE addresses (id int PRIMARY KEY, org_id int, street text);
    CREATE TABLE shops (id int PRIMARY KEY, org_id int, address_id int REFERENCES addresses);
    INSERT INTO addresses VALUES (1, 1, 'Mill Lane'), (2, 2, 'Quay Side');
    INSERT INTO shops VALUES (1, 1, 1), (2, 2, 2);";

#[test]
fn a_part_that_its_owners_trigger_deletes_comes_back() {
    let trigger = "CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM addresses WHERE id = OLD.address_id; RETURN OLD; END';
                   CREATE TRIGGER tidies AFTER DELETE ON shops FOR EACH ROW EXECUTE FUNCTION tidy()";
    for role in ["role = 'owned'", "role = 'object', retain = '1y'"] {
        let rules = format!(
            "{{ table = 'shops', {role}, triggers = ['tidies'] }}, {{ table = 'addresses', role = 'part', of = 'shops(address_id)' }}"
        );
        round_trips(&orgs(&format!("{SHOPS}{trigger}"), &rules));
    }
}

#[test]
fn a_trigger_that_swallows_or_renumbers_rows_is_named_and_keeps_none_of_them() {
    for (body, what) in [("RETURN NULL;", "refuses it"), ("NEW.id = 100; RETURN NEW;", "changed the keys")] {
        let w = orgs(SHOPS, "{ table = ['shops', 'addresses'], role = 'owned' }");
        let before = restorable(&w);
        let request = w.split(ACME);
        w.sql(&format!(
            "CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body} END';
             CREATE TRIGGER meddles BEFORE INSERT ON addresses FOR EACH ROW EXECUTE FUNCTION meddle()"
        ));

        undo(&w, request).exits(1).says(&format!("a trigger (meddles on addresses) {what}"));
        assert_eq!([w.ids("addresses"), w.ids("shops")], [[2], [2]]);

        w.sql("ALTER TABLE addresses DISABLE TRIGGER meddles");
        undo(&w, request).ok();
        restorable(&w).assert_same(&before);
    }
}

#[test]
fn a_rule_made_since_the_split_is_a_conflict() {
    let w = orgs(SHOPS, "{ table = ['shops', 'addresses'], role = 'owned' }");
    let request = w.split(ACME);
    w.sql("CREATE RULE tells AS ON INSERT TO shops DO ALSO NOTIFY changes");
    undo(&w, request).exits(1).says("CREATE RULE \"tells\"");
    assert_eq!((w.state(request), w.ids("addresses")), ("done".into(), vec![2]));
}

const SIGN_UP: &str = "CREATE TABLE users (id int PRIMARY KEY, email text UNIQUE);
    CREATE TABLE profiles (id int PRIMARY KEY REFERENCES users, email text NOT NULL);
    CREATE TABLE members (org_id int REFERENCES orgs, user_id int REFERENCES users, PRIMARY KEY (org_id, user_id));
    CREATE FUNCTION welcome() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO profiles VALUES (NEW.id, NEW.email); RETURN NEW; END';
    CREATE TRIGGER welcomes AFTER INSERT ON users FOR EACH ROW EXECUTE FUNCTION welcome();
    INSERT INTO users VALUES (1, 'ann@one.example'), (2, 'bob@two.example'), (3, 'cat@one.example');
    INSERT INTO members VALUES (1, 1), (2, 2), (1, 3);";
const PEOPLE: &str = "{ table = 'users', role = 'staff', through = 'members' }, { table = 'members', role = 'owned' }, \
    { table = 'profiles', role = 'follows', parent = 'id' }";

#[test]
fn a_sign_up_trigger_gets_the_values_from_before_the_wipe() {
    round_trips(&orgs(SIGN_UP, PEOPLE));
}

#[test]
fn so_does_one_that_makes_the_founder_a_member() {
    let founding = "ALTER TABLE orgs ADD founder int REFERENCES users; UPDATE orgs SET founder = nullif(id, 0);
        CREATE FUNCTION enrol() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO members VALUES (NEW.id, NEW.founder); RETURN NEW; END';
        CREATE TRIGGER enrols AFTER INSERT ON orgs FOR EACH ROW EXECUTE FUNCTION enrol()";
    round_trips(&orgs(&format!("{SIGN_UP}{founding}"), PEOPLE));
}

#[test]
fn a_wiped_reference_waits_for_its_target() {
    let homes = "CREATE TABLE homes (id int PRIMARY KEY, org_id int); INSERT INTO homes VALUES (1, 1);
        ALTER TABLE users ADD home_id int REFERENCES homes; UPDATE users SET home_id = 1 WHERE id = 1";
    round_trips(&orgs(&format!("{SIGN_UP}{homes}"), &format!("{PEOPLE}, {{ table = 'homes', role = 'owned' }}")));
}

#[test]
fn a_trigger_that_cannot_take_a_skipped_value_is_named() {
    let w = orgs(SIGN_UP, PEOPLE);
    let request = w.split(ACME);
    w.sql("INSERT INTO users VALUES (4, 'cat@one.example')");
    undo(&w, request).exits(1).says("a trigger (welcomes on users)").never_says("@one.example");

    w.sql("ALTER TABLE users DISABLE TRIGGER welcomes");
    undo_skipping(&w, request);
    assert_eq!(
        w.rows("SELECT coalesce(email, '-') FROM users WHERE id IN (1, 3) ORDER BY id"),
        ["ann@one.example", "-"]
    );
}

#[test]
fn a_swept_row_counts_once() {
    let w = orgs(SIGN_UP, PEOPLE);
    let request = w.split(ACME);
    assert_eq!(w.ids("users"), [2]);
    undo(&w, request).ok().says("rows put back: 2 in members, 1 in orgs, 2 in profiles, 2 in users");
}

pub(super) fn on_insert(table: &str, when: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION into_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN NEW; END $$;
         CREATE TRIGGER reacts {when} INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION into_{table}();"
    )
}

#[test]
fn a_balance_that_only_an_insert_changes_is_not_doubled_even_on_a_shared_row() {
    let schema = format!(
        "CREATE TABLE wallets (id int PRIMARY KEY, org_id int, balance numeric NOT NULL DEFAULT 0, note json);
         CREATE TABLE buyers (id int PRIMARY KEY, points int NOT NULL DEFAULT 0, twice int GENERATED ALWAYS AS (2 * points) STORED);
         CREATE TABLE postings (id int PRIMARY KEY, org_id int, wallet_id int REFERENCES wallets, amount int);
         {} INSERT INTO wallets VALUES (1, 1), (2, 2); INSERT INTO buyers VALUES (1), (2);
         INSERT INTO postings VALUES (1, 1, 1, 100), (2, 1, 1, 50), (3, 2, 2, 7)",
        on_insert(
            "postings",
            "AFTER",
            "UPDATE wallets SET balance = balance + NEW.amount WHERE id = NEW.wallet_id;
             UPDATE buyers SET points = points + NEW.amount WHERE id = 1"
        )
    );
    let rules =
        "{ table = ['wallets', 'postings'], role = 'owned' }, { table = 'buyers', role = 'shared', reason = 'ours' }";
    let w = orgs(&schema, rules);
    round_trips(&w);
    assert_eq!(w.receipt(1)["undone"]["written_by_triggers"], serde_json::json!({ "buyers": 2, "wallets": 2 }));
}

#[test]
fn a_rollup_ends_as_it_was_whichever_comes_back_first() {
    for rollup in ["a_days", "z_days"] {
        let count = format!(
            "INSERT INTO {rollup} VALUES (NEW.org_id, NEW.day, 1) ON CONFLICT (org_id, day) DO UPDATE SET views = {rollup}.views + 1"
        );
        let schema = format!(
            "CREATE TABLE events (id serial PRIMARY KEY, org_id int, day int);
             CREATE TABLE {rollup} (org_id int, day int, views int, PRIMARY KEY (org_id, day));
             {} INSERT INTO events (org_id, day) VALUES (1, 1), (1, 1), (1, 2), (2, 1)",
            on_insert("events", "AFTER", &count)
        );
        round_trips(&orgs(&schema, &format!("{{ table = ['events', '{rollup}'], role = 'owned' }}")));
    }
}

fn numbered_bills() -> String {
    format!(
        "ALTER TABLE orgs ADD next int DEFAULT 1;
         CREATE TABLE bills (id serial PRIMARY KEY, org_id int REFERENCES orgs, number int, made timestamptz, UNIQUE (org_id, number));
         {} INSERT INTO bills (org_id) VALUES (1), (1), (2), (1); UPDATE orgs SET next = next + 10;",
        on_insert("bills", "BEFORE", "UPDATE orgs SET next = next + 1 WHERE id = NEW.org_id RETURNING next INTO NEW.number; NEW.made = now()")
    )
}

#[test]
fn rows_keep_the_numbers_that_a_trigger_once_gave_them() {
    round_trips(&orgs(&numbered_bills(), "{ table = 'bills', role = 'owned' }"));
}

#[test]
fn or_the_undo_stops_if_they_cannot() {
    let fixed = "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
                 CREATE TRIGGER fixed BEFORE UPDATE ON bills EXECUTE FUNCTION refuse()";
    let w = orgs(&(numbered_bills() + fixed), "{ table = 'bills', role = 'owned' }");
    let (before, request) = (restorable(&w), w.split(ACME));
    undo(&w, request).exits(1).says("a trigger (reacts on bills) gave them another `number`");
    assert_eq!(w.ids("bills"), [3]);
    w.sql("ALTER TABLE bills DISABLE TRIGGER reacts");
    undo(&w, request).ok();
    restorable(&w).assert_same(&before);
}

#[test]
fn what_a_trigger_computes_afresh_counts_the_rows_that_came_meanwhile() {
    let schema = format!(
        "CREATE TABLE apps (id int PRIMARY KEY, reviews int, stars int NOT NULL DEFAULT 0); INSERT INTO apps VALUES (1);
         CREATE TABLE reviews (id int PRIMARY KEY, org_id int, ob_id int UNIQUE);
         {} INSERT INTO reviews VALUES (1, 1), (2, 1), (3, 2)",
        on_insert("reviews", "AFTER", "UPDATE apps SET reviews = (SELECT count(*) FROM reviews), stars = stars + 1")
    );
    let w =
        orgs(&schema, "{ table = 'reviews', role = 'owned' }, { table = 'apps', role = 'shared', reason = 'ours' }");
    let request = w.split(ACME);
    w.sql("INSERT INTO reviews VALUES (4, 2)");
    undo(&w, request).ok();
    assert_eq!(w.value("SELECT reviews || ' ' || stars FROM apps"), "4 4");
}

#[test]
fn what_the_reset_sets_off_is_taken_back_too() {
    for (first, second) in [("a_sums", "z_sums"), ("z_sums", "a_sums")] {
        let schema = format!(
            "CREATE TABLE a_sums (id int PRIMARY KEY, org_id int, total int); INSERT INTO a_sums VALUES (1, 2, 0);
             CREATE TABLE z_sums (LIKE a_sums INCLUDING ALL); INSERT INTO z_sums VALUES (1, 2, 0);
             CREATE TABLE sales (id int PRIMARY KEY, org_id int); CREATE TABLE history (id serial PRIMARY KEY, org_id int, total int);
             CREATE FUNCTION pass_on() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 UPDATE {second} SET total = total + NEW.total - OLD.total; INSERT INTO history (org_id, total) VALUES (1, NEW.total);
                 RETURN NULL; END $$;
             CREATE TRIGGER passes_on AFTER UPDATE ON {first} FOR EACH ROW EXECUTE FUNCTION pass_on();
             {} INSERT INTO sales VALUES (1, 1), (2, 1), (3, 2)",
            on_insert("sales", "AFTER", &format!("UPDATE {first} SET total = total + 1"))
        );
        round_trips(&orgs(&schema, "{ table = ['a_sums', 'z_sums', 'sales', 'history'], role = 'owned' }"));
    }
}

#[test]
fn a_unique_stamp_that_every_write_renews_stops_nothing() {
    let schema = "CREATE SEQUENCE stamps; CREATE TABLE notes (id int PRIMARY KEY, org_id int, stamp bigint UNIQUE);
        CREATE FUNCTION renew() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.stamp = nextval('stamps'); RETURN NEW; END $$;
        CREATE TRIGGER renews BEFORE INSERT OR UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION renew();
        INSERT INTO notes VALUES (1, 1), (2, 2)";
    let w = orgs(schema, "{ table = 'notes', role = 'owned' }");
    undo(&w, w.split(ACME)).ok().says("rows written by triggers: 1 in notes");
    assert_eq!(w.ids("notes"), [1, 2]);
}

#[test]
fn a_neighbours_row_that_only_the_last_try_updates_is_not_taken_for_a_new_one() {
    let turn = "UPDATE desks SET load = load + 1 WHERE id = (SELECT nextval('turns')); INSERT INTO desks VALUES (100 + NEW.id, 1, 0) ON CONFLICT DO NOTHING";
    let schema = format!(
        "CREATE SEQUENCE turns; CREATE TABLE calls (id int PRIMARY KEY, org_id int); INSERT INTO calls VALUES (1, 1);
         CREATE TABLE desks (id int PRIMARY KEY, org_id int, load int); INSERT INTO desks VALUES (50, 1, 0);
         INSERT INTO desks SELECT n, 2, 0 FROM generate_series(1, 5) n; {}",
        on_insert("calls", "AFTER", turn)
    );
    let w = orgs(&schema, "{ table = ['calls', 'desks'], role = 'owned' }");
    undo(&w, w.split(ACME)).ok();
    assert_eq!(w.ids("desks"), [1, 2, 3, 4, 5, 50]);
}

pub(super) fn on_delete(table: &str, body: &str) -> String {
    format!(
        "CREATE FUNCTION from_{table}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {body}; RETURN OLD; END $$;
         CREATE TRIGGER notices AFTER DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION from_{table}();"
    )
}

#[test]
fn a_total_is_not_doubled_under_a_delete_trigger_that_does_not_take_it_off() {
    let adds = "UPDATE wallets SET balance = balance + NEW.amount, postings = postings + 1 WHERE id = NEW.wallet_id";
    let notifies = "PERFORM pg_notify('postings', '')";
    let counts = "UPDATE wallets SET postings = postings - 1 WHERE id = OLD.wallet_id";
    for (key, body) in [("PRIMARY KEY", notifies), ("PRIMARY KEY", counts), ("", counts)] {
        let schema = format!(
            "CREATE TABLE wallets (id int PRIMARY KEY, org_id int, balance int DEFAULT 0, postings int DEFAULT 0);
             CREATE TABLE postings (id int {key}, org_id int, wallet_id int REFERENCES wallets, amount int);
             {} {} INSERT INTO wallets VALUES (1, 1), (2, 2);
             INSERT INTO postings VALUES (1, 1, 1, 100), (2, 1, 1, 50), (3, 2, 2, 7), (4, 1, 2, 9)",
            on_insert("postings", "AFTER", adds),
            on_delete("postings", body),
        );
        round_trips(&orgs(
            &schema,
            "{ table = 'wallets', role = 'owned' }, { table = 'postings', role = 'owned', crosses = 'wallet_id' }",
        ));
    }
}

#[test]
fn a_total_that_a_triggers_own_rows_keep_is_taken_off_once() {
    let schema = format!(
        "CREATE TABLE totals (id int PRIMARY KEY, entries int, sales int); INSERT INTO totals VALUES (1, 0, 0);
         CREATE TABLE sales (id int PRIMARY KEY, org_id int);
         CREATE TABLE entries (sale_id int PRIMARY KEY REFERENCES sales, org_id int);
         {} {} {} {} INSERT INTO sales VALUES (1, 1), (2, 1), (3, 2)",
        on_insert(
            "sales",
            "AFTER",
            "INSERT INTO entries VALUES (NEW.id, NEW.org_id); UPDATE totals SET sales = sales + 1"
        ),
        on_delete("sales", "PERFORM pg_notify('sales', '')"),
        on_insert("entries", "AFTER", "UPDATE totals SET entries = entries + 1"),
        on_delete("entries", "UPDATE totals SET entries = entries - 1"),
    );
    let rules =
        "{ table = ['sales', 'entries'], role = 'owned' }, { table = 'totals', role = 'shared', reason = 'ours' }";
    round_trips(&orgs(&schema, rules));
}

#[test]
fn a_counter_over_a_self_reference_ends_where_it_began() {
    let schema = format!(
        "CREATE TABLE posts (id int PRIMARY KEY, org_id int, parent_id int REFERENCES posts, replies int DEFAULT 0);
         {} {} INSERT INTO posts VALUES (1, 1, NULL), (2, 1, 1), (3, 1, 1), (4, 1, 2), (5, 2, NULL), (6, 2, 5)",
        on_insert("posts", "AFTER", "UPDATE posts SET replies = replies + 1 WHERE id = NEW.parent_id"),
        on_delete("posts", "UPDATE posts SET replies = replies - 1 WHERE id = OLD.parent_id"),
    );
    round_trips(&orgs(&schema, "{ table = 'posts', role = 'owned' }"));
}

#[test]
fn a_row_that_a_trigger_deletes_ahead_of_its_chunk_comes_back() {
    for (notes, key) in [("a_notes", "PRIMARY KEY"), ("z_notes", "PRIMARY KEY"), ("z_notes", "")] {
        let schema = format!(
            "CREATE TABLE docs (id int PRIMARY KEY, org_id int); INSERT INTO docs VALUES (1, 1), (2, 1), (3, 2);
             CREATE TABLE {notes} (id int {key}, org_id int, about int);
             INSERT INTO {notes} VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3), (4, 1, NULL); {}",
            on_delete("docs", &format!("DELETE FROM {notes} WHERE about = OLD.id"))
        );
        let w = orgs(&schema, &format!("{{ table = ['docs', '{notes}'], role = 'owned' }}"));
        // Within one chunk, the split refuses a trigger that gets to a keyless row first.
        if key.is_empty() {
            let (before, w) = (restorable(&w), w.in_chunks_of(1));
            undo(&w, w.split(ACME)).ok();
            restorable(&w).assert_same(&before);
        } else {
            round_trips(&w);
        }
    }
}

#[test]
fn but_one_that_is_to_be_retained_stops_the_split() {
    let schema = format!(
        "CREATE TABLE docs (id int PRIMARY KEY, org_id int); INSERT INTO docs VALUES (1, 1), (2, 1), (3, 2);
         CREATE TABLE fees (id int PRIMARY KEY, org_id int, about int); INSERT INTO fees VALUES (1, 1, 1), (2, 1, 2), (3, 2, 3); {}",
        on_delete("docs", "DELETE FROM fees WHERE about = OLD.id")
    );
    let w = orgs(
        &schema,
        "{ table = 'docs', role = 'object', retain = '1y', triggers = 'notices' }, { table = 'fees', role = 'object', retain = '5y' }",
    );
    let w = w.in_chunks_of(1);
    let request = w.request(ACME);
    w.run_once();
    w.run(&["status", &request.to_string()]).says("(notices on docs) would delete rows of `fees` that are to be kept");
    assert_eq!([w.ids("docs"), w.ids("fees")], [[1, 2, 3], [1, 2, 3]]);

    w.sql("CREATE OR REPLACE FUNCTION from_docs() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END'");
    w.split(ACME);
    assert_eq!((w.ids("docs"), w.ids("fees"), w.count("offboard.blocks")), (vec![3], vec![3], 4));
}

#[test]
fn a_row_that_a_trigger_deletes_from_its_own_table_comes_back() {
    let schema = format!(
        "CREATE TABLE docs (id int PRIMARY KEY, org_id int, twin int); INSERT INTO docs VALUES (1, 1, 2), (2, 1, 1), (3, 2, NULL); {}",
        on_delete("docs", "DELETE FROM docs WHERE id = OLD.twin")
    );
    round_trips(&orgs(&schema, "{ table = 'docs', role = 'owned' }"));
}

#[test]
fn a_rollup_that_a_trigger_deletes_at_zero_comes_back_once() {
    for days in ["a_days", "z_days"] {
        let up = format!(
            "INSERT INTO {days} VALUES (NEW.day, NEW.org_id, 1) ON CONFLICT (day) DO UPDATE SET views = {days}.views + 1"
        );
        let down =
            format!("UPDATE {days} SET views = views - 1 WHERE day = OLD.day; DELETE FROM {days} WHERE views = 0");
        let schema = format!(
            "CREATE TABLE events (id serial PRIMARY KEY, org_id int, day int); CREATE TABLE {days} (day int PRIMARY KEY, org_id int, views int);
             {} {} INSERT INTO events (org_id, day) VALUES (1, 1), (1, 1), (1, 2), (2, 3)",
            on_insert("events", "AFTER", &up),
            on_delete("events", &down),
        );
        round_trips(&orgs(&schema, &format!("{{ table = ['events', '{days}'], role = 'owned' }}")));
    }
}

#[test]
fn a_parent_that_goes_with_its_last_child_comes_back_before_it() {
    let schema = format!(
        "CREATE TABLE carts (id int PRIMARY KEY, org_id int); INSERT INTO carts VALUES (1, 1), (2, 2);
         CREATE TABLE items (id int PRIMARY KEY, cart_id int NOT NULL REFERENCES carts); INSERT INTO items VALUES (1, 1), (2, 1), (3, 2); {}",
        on_delete("items", "DELETE FROM carts WHERE id = OLD.cart_id AND id NOT IN (SELECT cart_id FROM items)")
    );
    round_trips(&orgs(
        &schema,
        "{ table = 'carts', role = 'owned' }, { table = 'items', role = 'follows', parent = 'cart_id' }",
    ));
}

#[test]
fn a_flag_that_follows_a_total_ends_as_it_was() {
    let pays =
        "UPDATE bills SET paid = paid + NEW.amount, is_settled = paid + NEW.amount >= due WHERE id = NEW.bill_id";
    let schema = format!(
        "CREATE TABLE bills (id int PRIMARY KEY, org_id int, due int, paid int DEFAULT 0, is_settled bool);
         CREATE TABLE payments (id int PRIMARY KEY, org_id int, bill_id int REFERENCES bills, amount int);
         {} INSERT INTO bills VALUES (1, 1, 100), (2, 1, 100), (3, 2, 100);
         INSERT INTO payments VALUES (1, 1, 1, 60), (2, 1, 2, 50), (3, 1, 2, 50), (4, 2, 3, 60)",
        on_insert("payments", "AFTER", pays)
    );
    round_trips(&orgs(&schema, "{ table = ['bills', 'payments'], role = 'owned' }"));
}
