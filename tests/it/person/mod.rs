//! The system tenant's customers: one person's erasure, and their export.

mod erasure;
mod export;

use crate::shapes::shape::{ACME, reference, rule, with_orgs};
use crate::support::World;

/// Acme has left, so customers 1 to 3 are the system tenant's; 4 is beta's customer, and 5 its staff.
///
/// Customer 1 owns pet 1 alone, 2 with customer 2, 3 on which beta has written, 4 which beta looks after, and by
/// their fostering 5 alone and 6 with customer 2. Pet 7 is customer 3's. Acme's blocked bill 1 names customer 1.
fn practice() -> World {
    let w = with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, kind text NOT NULL CHECK (kind IN ('client', 'vet')),
             email text NOT NULL UNIQUE, password_hash text, photo text, active boolean NOT NULL DEFAULT true);
         CREATE TABLE sessions (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users);
         CREATE TABLE pets (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, owner_id int REFERENCES users, partner_id int REFERENCES users, photo text);
         CREATE TABLE fosterings (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, pet_id int NOT NULL REFERENCES pets);
         CREATE TABLE reports (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, pet_id int NOT NULL REFERENCES pets, at date);
         CREATE TABLE likes (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, pet_id int);
         CREATE TABLE comments (id int PRIMARY KEY, reply_to int REFERENCES comments, pet_id int, by_id int REFERENCES users ON DELETE SET NULL);
         CREATE TABLE bills (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, client_id int REFERENCES users);
         INSERT INTO users SELECT n, CASE WHEN n < 4 THEN 1 ELSE 2 END, CASE n WHEN 5 THEN 'vet' ELSE 'client' END,
             'user' || n || '@x.example', 'sesame', 'users/' || n FROM generate_series(1, 5) n;
         INSERT INTO sessions VALUES (1, 1), (2, 2);
         INSERT INTO pets VALUES (1, 1, 1, NULL, 'pets/1'), (2, 1, 1, 2, 'pets/2'), (3, 1, 1, NULL, NULL), (4, 2, 1, NULL, NULL),
             (5, 1, NULL, NULL, NULL), (6, 1, NULL, NULL, NULL), (7, 1, 3, NULL, 'pets/7');
         INSERT INTO fosterings VALUES (1, 1, 5), (2, 1, 6), (3, 2, 6);
         INSERT INTO reports VALUES (1, 1, 1, '2090-01-01'), (2, 2, 3, '2020-01-01'), (3, 1, 7, '2020-01-01');
         INSERT INTO comments VALUES (1, NULL, 2, 1), (2, NULL, 2, 2), (3, 1, 2, 1), (4, 3, 2, 2);
         INSERT INTO likes VALUES (1, 1, 7);
         INSERT INTO bills VALUES (1, 1, 1)",
        &[
            rule("users", "customer", "where = \"kind = 'client'\"; files = 'photo'; secret = 'password_hash'; set = { active = 'false' }"),
            rule("users", "staff", "keep = 'kind'; files = 'photo'"),
            rule("sessions", "session", "parent = 'user_id'"),
            rule("pets", "object", "owner = ['owner_id', 'partner_id']; retain = '5 years'; files = 'photo'; \
                                    claimed = 'EXISTS (SELECT FROM fosterings WHERE pet_id = pets.id)'"),
            rule("fosterings", "follows", "parent = 'user_id'; crosses = 'pet_id'"),
            rule("reports", "record", "object = 'pet_id'; date = 'at'"),
            rule("likes", "follows", "parent = 'user_id'"),
reference("likes(pet_id)", "pets(id)"),
rule("comments", "follows", "parent = ['reply_to', 'pet_id']; holds = 'by_id'"),
            rule("bills", "object", "retain = '6 years'"),
            reference("comments(pet_id)", "pets(id)"),
        ]
        .concat(),
    );
    w.rows("SELECT photo FROM users UNION SELECT photo FROM pets WHERE photo IS NOT NULL")
        .iter()
        .for_each(|key| w.put_file(key));
    w.configure("worker.max_per_hour = 100");
    w.split(ACME);
    w
}

/// Customer 1 has bought car 1 from customer 2, and drives car 2. Car 3 is driven by customer 2.
fn garage() -> World {
    let w = with_orgs(
        "CREATE TABLE users (id int PRIMARY KEY, org_id int REFERENCES orgs, email text, active boolean NOT NULL DEFAULT true);
         CREATE TABLE cars (id int PRIMARY KEY, org_id int REFERENCES orgs, owner_id int REFERENCES users, driver_id int REFERENCES users);
         CREATE TABLE addresses (id int PRIMARY KEY);
         CREATE TABLE services (id int PRIMARY KEY, org_id int REFERENCES orgs, car_id int NOT NULL REFERENCES cars,
             client_id int REFERENCES users, address_id int REFERENCES addresses);
         INSERT INTO users VALUES (1, 1, 'user1@x.example'), (2, 1, 'user2@x.example');
         INSERT INTO cars VALUES (1, 1, 1, NULL), (2, 1, NULL, 1), (3, 1, NULL, 2);
         INSERT INTO addresses VALUES (1), (2); INSERT INTO services VALUES (1, 1, 1, 2, 1), (2, 1, 1, 1, 2)",
        &[
            rule("users", "customer", "set = { active = 'false' }"),
            rule("cars", "object", "owner = 'owner_id'; retain = '5 years'; \
                                    claimed = 'EXISTS (SELECT FROM users WHERE id = driver_id AND active)'"),
            rule("services", "record", "object = 'car_id'"),
            rule("addresses", "part", "of = 'services(address_id)'"),
        ]
        .concat(),
    );
    w.split(ACME);
    w
}

/// Queues the erasure of a user, and returns the request's id.
#[track_caller]
fn ask(w: &World, id: u32) -> i64 {
    let confirm = format!("email=user{id}@x.example");
    w.run_json(&["person", "erase", "users", &id.to_string(), "--confirm", &confirm, "--reason", "ticket 7"])["id"]
        .as_i64()
        .unwrap()
}

#[track_caller]
fn erase(w: &World, id: u32) -> i64 {
    let request = ask(w, id);
    w.run_once();
    assert_eq!(w.state(request), "done", "{}", w.error(request));
    request
}
