//! Triggers and rules that get to a row before the split or the undo does.

use super::shapes::{orgs, round_trips};
use super::{restorable, undo};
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
    for (body, what) in [("RETURN NULL;", "swallowed"), ("NEW.id = 100; RETURN NEW;", "changed the keys")] {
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
