//! Tables that keep another's earlier versions under its ids.

use super::{FAIRS, ONE, PEOPLE, world};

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
