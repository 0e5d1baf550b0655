//! Tables that keep another's earlier versions under its ids.

use super::{FAIRS, ONE, PEOPLE, ruled, world};

#[test]
fn a_history_follows_its_id_and_not_a_value_that_has_changed() {
    for (people, tenants) in [("users_aud", "org_aud"), ("historicaluser", "org_history")] {
        let histories = format!(
            "CREATE TABLE revinfo (rev int PRIMARY KEY); INSERT INTO revinfo VALUES (1), (2);
             CREATE TABLE {people} (id int, rev int REFERENCES revinfo, email text, PRIMARY KEY (id, rev));
             CREATE TABLE {tenants} (id int, rev int REFERENCES revinfo, slug text, PRIMARY KEY (id, rev));
             INSERT INTO {people} SELECT id, 2, email FROM users UNION SELECT 1, 1, 'maiden@one.example';
             INSERT INTO {tenants} SELECT id, 2, slug FROM org UNION SELECT 1, 1, 'former';"
        );
        let w = world(&[PEOPLE, &histories], &[]);
        w.accept_draft();
        w.split(ONE);
        assert_eq!([people, tenants].map(|table| w.ids(table)), [[2]; 2]);
    }
}

#[test]
fn an_id_that_is_the_rows_own_is_no_link() {
    for history in [
        "id int PRIMARY KEY, org_id int NOT NULL",
        "id serial, org_id int NOT NULL",
        "id int, org_id int NOT NULL, fair_id int REFERENCES fair",
    ] {
        let create =
            format!("CREATE TABLE fair_history ({history}); INSERT INTO fair_history VALUES (20, 1), (10, 2);");
        let w = world(&[FAIRS, &create], &[]);
        w.accept_draft();
        w.split(ONE);
        assert_eq!([w.ids("fair_history"), w.ids("fair")], [[10], [20]], "{history}");
    }
}

const ADDRESSES: &str = "CREATE TABLE address (id int PRIMARY KEY, street text);
    CREATE TABLE shop (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, address_id int UNIQUE REFERENCES address);
    CREATE TABLE revinfo (rev int PRIMARY KEY);
    INSERT INTO address VALUES (1, 'Mill Lane'), (2, 'Quay Side'); INSERT INTO shop VALUES (1, 1, 1), (2, 2, 2);
    INSERT INTO revinfo VALUES (1);";

#[test]
fn a_parts_history_or_details_follow_it_and_are_none_of_its_owners() {
    for (table, columns) in [
        ("address_aud", "id int, street text, rev int DEFAULT 1 REFERENCES revinfo, PRIMARY KEY (id, rev)"),
        (
            "address_aud",
            "id int, street text, rev int DEFAULT 1, changed_by int REFERENCES users, PRIMARY KEY (id, rev)",
        ),
        ("geocode", "id int PRIMARY KEY REFERENCES address"),
        ("address_note", "id int NOT NULL REFERENCES address, number serial PRIMARY KEY"),
    ] {
        let details = format!("CREATE TABLE {table} ({columns}); INSERT INTO {table} VALUES (1), (2);");
        let w = world(&[PEOPLE, ADDRESSES, &details], &[]);
        let draft = w.accept_draft();
        w.split(ONE);
        assert_eq!([w.ids("address"), w.ids(table)], [[2]; 2], "{draft}");
    }
}

#[test]
fn a_table_that_joins_a_part_to_a_person_is_an_owner() {
    let joins = "CREATE TABLE address_user (address_id int REFERENCES address, user_id int REFERENCES users, PRIMARY KEY (address_id, user_id));
        INSERT INTO address_user VALUES (1, 2);";
    let w = world(&[PEOPLE, ADDRESSES, joins], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!((w.ids("address"), w.count("address_user")), (vec![1, 2], 1));
}

#[test]
fn a_part_that_is_owned_by_its_follower_is_refused() {
    let rules = [
        ruled("address", "part", "of = ['shop(address_id)', 'geocode(id)']"),
        ruled("geocode", "follows", "parent = 'id'"),
        ruled("shop", "owned", ""),
        ruled("revinfo", "shared", ""),
    ];
    let w = world(&[ADDRESSES, "CREATE TABLE geocode (id int PRIMARY KEY REFERENCES address);"], &[&rules.concat()]);
    w.run(&["check"]).exits(1).says("`geocode` both owns and follows `address`").says("take `geocode` out of `of`");
    w.edit_policy(", 'geocode(id)'", "");
    assert_eq!(w.errors(), "");
}

#[test]
fn a_table_that_joins_a_catalogue_to_a_part_is_an_owner() {
    let joins = "CREATE TABLE venue (id int PRIMARY KEY); INSERT INTO venue VALUES (1);
        CREATE TABLE venue_address (venue_id int REFERENCES venue, address_id int REFERENCES address, PRIMARY KEY (venue_id, address_id));
        INSERT INTO venue_address VALUES (1, 1);";
    let w = world(&[ADDRESSES, joins], &[]);
    w.accept_draft();
    w.split(ONE);
    assert_eq!((w.ids("address"), w.count("venue_address")), (vec![1, 2], 1));
}
