//! Plain tables lose their rows without being locked first, so the application can still get at those rows.

use super::ONCE;
use crate::support::clinic::{self, NORTH, SOUTH};
use crate::support::{Proxy, World};

/// Commits `write` once the split has decided everything, just before the first statement with `words`.
fn split_around(schema: &str, words: &str, write: &str) -> World {
    let w = World::new(&format!("{schema}{}", clinic::DATA), clinic::POLICY);
    let (request, proxy) = (w.request(NORTH), Proxy::to(&w));
    w.put_clinic_files();
    let mut process = proxy.start(&w, ONCE);
    let stop = proxy.reach(&mut process, |stop| stop.is_exclusive && stop.is_before(words));
    w.sql(&format!("SET lock_timeout = '1s'; {}", write.replace("SOUTH", SOUTH.0)));
    drop(stop);
    proxy.finish(process).ok();
    assert_eq!((w.state(request), w.error(request)), ("done".into(), "".into()));
    w
}

const DETACH: &str = "SET \"appointment_id\" = NULL";
const DELETE: &str = "DELETE FROM ONLY \"public\".\"appointments\"";

#[test]
fn a_row_that_changes_hands_keeps_its_parent_even_under_a_cascade() {
    let pet_key = "pet_id    bigint NOT NULL REFERENCES pets ON DELETE ";
    let schema = clinic::SCHEMA.replace(&format!("{pet_key}RESTRICT"), &format!("{pet_key}CASCADE"));
    // Without a key on the tenant column another row can come the other way, so that the count is the same.
    let schema = schema + "ALTER TABLE appointments DROP CONSTRAINT appointments_clinic_id_fkey;";
    let swap = "UPDATE appointments SET clinic_id = (SELECT clinic_id FROM appointments WHERE id = 1) WHERE id = 3;
                UPDATE appointments SET clinic_id = 'SOUTH' WHERE id = 2";
    let w = split_around(&schema, DETACH, swap);
    assert_eq!((w.ids("appointments"), w.ids("pets")), (vec![2], vec![1, 2, 3, 5, 6]));
}

#[test]
fn a_row_that_changes_hands_after_its_references_were_detached_gets_them_back() {
    let w = split_around(clinic::SCHEMA, DELETE, "UPDATE appointments SET clinic_id = 'SOUTH' WHERE id = 1");
    assert_eq!((w.ids("appointments"), w.ids("reports WHERE appointment_id = 1")), (vec![1, 3], vec![11]));
}

#[test]
fn a_reference_that_comes_after_the_detaching_is_detached_too() {
    let w = split_around(clinic::SCHEMA, DELETE, "UPDATE reports SET appointment_id = 2 WHERE id = 22");
    assert_eq!((w.ids("appointments"), w.ids("reports WHERE id = 22 AND appointment_id IS NULL")), (vec![3], vec![22]));
}
