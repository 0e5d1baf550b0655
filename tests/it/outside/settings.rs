//! What `check` says of stores, containers and hooks. Every endpoint here is a closed port on loopback.

use crate::support::outside::{ONE, SCHEMA, policy};
use crate::support::{Output, World, free_port};

#[test]
fn a_misspelt_store_option_or_url_is_refused_by_name() {
    for (store, words) in [
        ("url = 's3://b', acess_key_id = 'hidden-value'", "did you mean `access_key_id`?"),
        ("url = 'az://c', acount_key = 'hidden-value'", "did you mean `account_key`?"),
        ("url = 'gs://b', service_acount = 'hidden-value'", "did you mean `service_account`?"),
        ("url = 'file:store', region = 'hidden-value'", "unknown option `region`"),
        ("url = 'ftp://hidden-value'", "url must look like"),
        ("url = 's3://key:hidden-value@bucket'", "url must look like"),
    ] {
        let w = World::orgs();
        w.configure(&format!("stores.default = {{ {store} }}"));
        w.run(&["check"]).exits(1).says("stores.default").says(words).never_says("hidden-value");
    }
}

#[test]
fn a_store_that_is_not_set_up_or_not_there_fails_the_check() {
    let w = World::new(SCHEMA, &policy("[]", "[{ key = 'file', store = 'defualt' }]"));
    w.run(&["check"]).exits(1).says("the store `defualt` is not set up").says("did you mean `default`?");

    w.configure("stores.defualt.url = 'file:nowhere'");
    w.run(&["check"]).exits(1).says("cannot open the folder");

    let closed = format!("http://127.0.0.1:{}", free_port().unwrap());
    w.configure(&format!(
        "stores.defualt = {{ url = 's3://b', endpoint = '{closed}', access_key_id = 'a', secret_access_key = 'b' }}"
    ));
    w.run(&["check"]).exits(1).says("cannot use store `defualt`").says("refused");
}

#[test]
fn two_stores_that_share_files_are_refused() {
    let w = World::new(SCHEMA, &policy("[]", "['file', { key = 'extra', store = 'inner' }]"));
    w.put_file("inner/a");
    w.configure("stores.inner.url = 'file:store/inner'");
    w.run(&["check"]).exits(1).says("overlap");
}

#[test]
fn a_template_that_is_not_one_tenant_s_folder_is_refused() {
    let w = World::orgs();
    for container in [
        "''",
        "'/'",
        "'tenants'",
        "'t/{nothing}/{id}'",
        "'t/{id}/..'",
        "'/{id}'",
        "'offboard-vault/{id}'",
        "{ bucket = 'a/{id}' }",
    ] {
        w.set_policy(&policy(&format!("[{container}]"), "['file']"));
        w.run(&["check"]).exits(1).says("container");
    }
    w.set_policy(&policy("['t/{id}/']", "['file']"));
    w.run(&["check"]).ok();
}

#[test]
fn a_key_that_would_change_when_its_row_moves_is_refused() {
    let w = World::clinic();
    w.edit_policy("[\"photo_key\"]", "[{ key = \"'clinics/' || clinic_id || '/' || photo_key\" }]");
    w.run(&["check"]).exits(1).says("built from `clinic_id`");
}

#[test]
fn so_is_one_of_a_follower_or_through_a_subquery_a_generated_column_or_move() {
    let w = World::clinic();
    w.sql(
        "CREATE TABLE photos (id int PRIMARY KEY, clinic_id uuid REFERENCES clinics, pet_id bigint REFERENCES pets,
                              number int, path text GENERATED ALWAYS AS ('c/' || clinic_id::text) STORED)",
    );
    let clinic = w.read("policy.toml");
    let check = |files: &str| {
        let rule = "table = 'photos'\nrole = 'follows'\nparent = 'pet_id'\nmove = { number = 'id' }";
        w.set_policy(&format!("{clinic}\n[[rule]]\n{rule}\nfiles = [{files}]"));
        w.run(&["check", "--schema-only"])
    };
    for (files, column) in [
        (r#"{ key = "'c/' || clinic_id" }"#, "clinic_id"),
        (r#"{ prefix = "'c/' || number" }"#, "number"),
        (r#"{ key = "(SELECT 'c/' || p.clinic_id FROM pets p WHERE p.id = pet_id)" }"#, "pets.clinic_id"),
        ("'path'", "clinic_id"),
    ] {
        check(files).exits(1).says("cannot-move").says(&format!("built from `{column}`"));
    }
    check(r#"{ key = "'pets/number/' || (SELECT name FROM pets p WHERE p.id = pet_id)" }"#).ok();

    let through_pet =
        r#"[{ key = "(SELECT p.clinic_id FROM reports r JOIN pets p ON p.id = pet_id WHERE r.id = report_id)" }]"#;
    w.edit_policy("[\"storage_key\"]", through_pet);
    w.run(&["check"]).exits(1).says("built from `pets.clinic_id`");
}

#[test]
fn a_vault_folder_that_cannot_be_entered_is_named_by_check_and_by_verify() {
    let w = World::orgs();
    w.add_files("bills", ONE, &["bill"]);
    w.split(ONE);
    // Permissions do not stop root, and a link stops anyone.
    std::fs::rename(w.store().join("offboard-vault"), w.path("away")).unwrap();
    std::os::unix::fs::symlink(w.path("away"), w.store().join("offboard-vault")).unwrap();
    w.run(&["check"]).exits(1).says("cannot use store `default`: in its folder offboard-vault/");
    w.run(&["verify", "1"]).exits(1).says("cannot use store `default`");
}

#[test]
fn a_hook_needs_its_settings_and_a_real_secret() {
    let w = World::orgs();
    w.set_policy(&format!("{}\n[[hook]]\nname = 'billing'\nwhen = 'after'", w.read("policy.toml")));
    w.run(&["check"]).exits(1).says("the hook `billing` is not set up");

    w.configure("hooks.billing = { url = 'http://127.0.0.1:9/', secret_file = 'secret' }");
    w.write("secret", "not base64!\n");
    w.run(&["check"]).exits(1).says("secret must be whsec_").never_says("not base64!");
    w.write("secret", "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTI=");
    w.run(&["check"]).exits(1).says("under 24 bytes");
    w.write("secret", &format!("{}\n", super::receiver::SECRET));
    w.run(&["check"]).ok();
}

#[test]
fn localhost_in_a_file_url_is_the_host() {
    let w = World::orgs();
    w.configure(&format!("stores.default.url = 'file://localhost{}'", w.store().display()));
    w.run(&["check"]).ok();
}

#[test]
fn utf_16_without_a_byte_order_mark_is_named_as_a_wrong_encoding() {
    let w = World::orgs();
    let bytes: Vec<u8> = w.read("policy.toml").encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(w.path("policy.toml"), bytes).unwrap();
    w.run(&["check"]).exits(1).says("save it with the encoding UTF-8").never_says("syntax");
}

#[test]
fn a_variable_that_spells_a_setting_with_single_underscores_is_refused() {
    let w = World::orgs();
    let check = |names: &[&str]| {
        Output::of(w.command(&["check"]).envs(names.iter().map(|name| (format!("OFFBOARD_{name}"), "77s"))))
    };
    let settings = "WORKER__GRACE WORKER__MAX_PER_HOUR DATABASE__URL SEAL__KEY EXPORT__STORE HOOKS__MY_CRM__SECRET_FILE \
                    STORES__MY_FILES__URL STORES__DEFAULT__ACCESS_KEY_ID STORES__MY_FILES__REGION";
    for right in settings.split(' ') {
        check(&[&right.replace("__", "_")]).exits(1).says(&format!(" OFFBOARD_{right}")).never_says("77s");
    }
    let others = "PORT SERVICE_HOST PORT_80_TCP_ADDR HTTP_PORT WORKER_SERVICE_HOST STORES_PORT STORES_PORT_80_TCP \
                  STORES_SERVICE_HOST STORES_MINIO_PORT STORES_MINIO_SERVICE_HOST HOOKS_PORT POLICY_PORT PG_BIN WORKER_POLL WORKER__POLL";
    check(&others.split(' ').collect::<Vec<_>>()).ok();
}
