//! Which sessions and tokens the draft takes for logins.

use super::{FAIRS, ONE, PEOPLE, rule, world};

/// Person 2 works for both tenants.
const BOTH: &str = "INSERT INTO memberships VALUES (1, 2);";

#[test]
fn other_sessions_and_tokens_stay_a_neighbours_and_come_back_in_an_undo() {
    let w = world(
        &[
            PEOPLE,
            FAIRS,
            BOTH,
            "CREATE TABLE chat_sessions (id int PRIMARY KEY, fair_id int REFERENCES fair, user_id int NOT NULL REFERENCES users, token_count int);
             CREATE TABLE chat_messages (id int PRIMARY KEY, chat_session_id int NOT NULL REFERENCES chat_sessions);
             CREATE TABLE sessions (id int PRIMARY KEY, org_id int NOT NULL REFERENCES org, user_id int REFERENCES users);
             CREATE TABLE oauth_tokens (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, refresh_token text);
             INSERT INTO chat_sessions VALUES (1, 10, 1), (2, 10, 2), (3, 20, 2);
             INSERT INTO chat_messages SELECT id, id FROM chat_sessions;
             INSERT INTO sessions VALUES (1, 1, 1), (2, 1, NULL), (3, 2, 2);
             INSERT INTO oauth_tokens VALUES (1, 1, 'a'), (3, 2, 'b');",
        ],
        &[],
    );
    w.configure("worker.undo = '7d'");
    w.accept_draft();
    let before = w.app_snapshot();
    w.split(ONE);
    assert_eq!(["chat_sessions", "chat_messages", "sessions", "oauth_tokens"].map(|table| w.ids(table)), [[3]; 4]);
    w.run(&["undo", "1", "--reason", "a test"]).ok();
    w.app_snapshot().assert_same(&before);
}

#[test]
fn a_login_is_known_by_its_plain_name_or_its_columns() {
    for (table, columns, role) in [
        ("sessions", "expires_at timestamptz", "session"),
        ("sessions", "org_id int REFERENCES org, user_agent text", "session"),
        ("kiosk_sessions", "sid text", "session"),
        ("user_refresh_tokens", "expires_at timestamptz", "session"),
        ("refresh_tokens", "provider text", "follows"),
        ("sessions", "title text, user_agent text", "follows"),
        ("work_sessions", "minutes int", "follows"),
    ] {
        let create =
            format!("CREATE TABLE {table} (id int PRIMARY KEY, user_id int NOT NULL REFERENCES users, {columns});");
        let drafted = rule(&world(&[PEOPLE, &create], &[]).accept_draft(), table);
        assert!(drafted.contains(&format!("role={role}")), "{table} ({columns}): {drafted}");
    }
}
