//! A policy of only `owned`, `follows` and `shared` deletes everything of the tenant.

use crate::support::{Tenant, World};

const SCHEMA: &str = "
    CREATE TABLE orgs (id int PRIMARY KEY, slug text NOT NULL UNIQUE, title text NOT NULL);
    CREATE TABLE users (id int PRIMARY KEY, email text NOT NULL);
    CREATE TABLE memberships (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs, user_id int NOT NULL REFERENCES users);
    CREATE TABLE projects (id int PRIMARY KEY, org_id int NOT NULL REFERENCES orgs);
    CREATE TABLE tasks (id int PRIMARY KEY, project_id int NOT NULL REFERENCES projects, assignee int REFERENCES users);

    INSERT INTO orgs VALUES (1, 'one', 'Org 1'), (10, 'ten', 'Org 10');
    INSERT INTO users VALUES (1, 'user1@example.com'), (2, 'user2@example.com');
    INSERT INTO memberships VALUES (1, 1, 1), (2, 1, 2), (3, 10, 2);
    INSERT INTO projects VALUES (1, 1), (2, 10);
    INSERT INTO tasks VALUES (1, 1, 1), (2, 1, 2), (3, 2, 2);";

const POLICY: &str = r#"
    [tenant]
    table = "orgs"
    column = "org_id"
    name = "slug"
    display_name = "title"
    containers = ["orgs/{id}"]

    [[rule]]
    table = ["memberships", "projects"]
    role = "owned"

    [[rule]]
    table = "tasks"
    role = "follows"
    parent = "project_id"

    [[rule]]
    table = "users"
    role = "shared"
    reason = "an account is its person's own"
"#;

#[test]
fn the_tenants_row_data_memberships_and_folder_are_gone_at_done_and_its_users_are_not() {
    let w = World::new(SCHEMA, POLICY);
    for key in ["orgs/1/a.txt", "orgs/1/deep/b.txt", "orgs/10/a.txt", "orgs/1.txt"] {
        w.put_file(key);
    }

    w.split(Tenant("1", "one", "Org 1"));

    assert_eq!(w.rows("TABLE orgs"), ["10|ten|Org 10"]);
    assert_eq!(w.rows("TABLE users ORDER BY id"), ["1|user1@example.com", "2|user2@example.com"]);
    assert_eq!(w.rows("TABLE memberships"), ["3|10|2"]);
    assert_eq!(w.rows("TABLE projects"), ["2|10"]);
    assert_eq!(w.rows("TABLE tasks"), ["3|2|2"]);
    assert_eq!(w.all_files(), ["orgs/1.txt", "orgs/10/a.txt"]);
    assert!(!w.store().join("orgs/1").exists());
    assert!(w.blocks().is_empty());
}
